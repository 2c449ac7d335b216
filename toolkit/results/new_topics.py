"""Makes findings about new topics: those that recent rows raise and earlier rows did not.

`themes.novelty` detects the topics. This module chooses the rows to give it, and counts how many
rows raise each topic.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.asking.matcher import fields_to_match
from toolkit.codebook import Code
from toolkit.counting import Search
from toolkit.counting.answers import is_vague
from toolkit.counting.estimates import FieldCounter, Figure
from toolkit.counting.fields import Ints
from toolkit.counting.records import Finding, Window
from toolkit.counting.statistics import Flags, Floats, wilson
from toolkit.counting.voices import respondents_in
from toolkit.embeddings import AUTO, NGRAMS, Embedder, Space
from toolkit.errors import ToolkitError, listening, warn
from toolkit.mentions import is_tone_scale, layouts
from toolkit.messages import Option, bare
from toolkit.models import Meter
from toolkit.redact import redact
from toolkit.run import Run
from toolkit.text.reader import CELL_BREAK
from toolkit.themes.novelty import NewTopic, code_for, is_covered, new_topics_in
from toolkit.themes.scoring import Description
from toolkit.waiting import in_thread

# The search reads a sample of each side, of at most so many rows and about so many characters.
_RECENT_SAMPLE, _EARLIER_SAMPLE = (1000, 200_000), (2000, 300_000)
_FEWEST_LONG_ROWS = 200  # are read, however many characters they have
_FEWEST_ROWS = 30  # on each side
_ROWS_AT_ONCE = 2000
_USUAL_CODE_SHARE = 0.02  # of a topic's rows
_CODEBOOK_FIELDS = ("code", "codes", "mentions")


class _Side(NamedTuple):
    """One of the two sets of rows that are compared to find new topics: recent, or earlier.

    Attributes:
        run: The run that has the rows.
        counter: The counter of that run's field of topic codes.
        rows: The positions of the counted rows in the run.
    """

    run: Run
    counter: FieldCounter
    rows: Ints

    def distinct_rows(self, respondent: Hashable = None) -> Ints:
        """Return the position of one row for each distinct text, sorted by the text's hash.

        If `respondent` names a column that says who wrote each row, at most one row of each person
        is returned.
        """
        _, first = np.unique(self.run.keys[self.rows], return_index=True)
        rows = self.rows[first]
        if respondent is None:
            return rows
        return rows[~pd.Index(respondents_in(self.counter.answers, respondent)[rows]).duplicated()]

    def texts(self, rows: Ints) -> list[str]:
        """Return the text of each of these rows: the cells that were sent to the model, joined.

        The text is empty if the row's cells are no longer available.
        """
        return [
            CELL_BREAK.join(str(cell) for cell in cells.values() if cell is not None)
            for cells in self.run.sent(rows)
        ]

    def sample(self, limits: tuple[int, int], respondent: Hashable = None) -> pd.DataFrame:
        """Return a random sample of rows with distinct texts, in columns `row`, `key` and `text`.

        `row` is a position in the run, and `key` the text's hash. `limits` gives the most rows, and
        roughly the most characters, that the sample may have.
        """
        most_rows, most_characters = limits
        rows = self.distinct_rows(respondent)[:most_rows]
        texts = self.texts(rows)
        fitting = np.searchsorted(np.cumsum([len(text) for text in texts]), most_characters)
        sample = pd.DataFrame({"row": rows, "key": self.run.keys[rows], "text": texts})
        return sample[sample["text"] != ""].head(max(int(fitting), _FEWEST_LONG_ROWS))

    def rows_with(self, value: Any) -> Ints:
        """Return the positions of the run's counted rows that were given the code `value`."""
        labels = self.counter.labels
        return self.counter.rows_with(labels.index(value)) if value in labels else self.rows[:0]

    def spread(self, rows: Ints, values: Floats) -> Floats:
        """Give every row of this set the value of the row in `rows` that has the same text.

        `values` has one number for each of `rows`. A row whose text is not among them gets NaN.
        """
        keys = self.run.keys
        return np.asarray(pd.Series(values, keys[rows]).reindex(keys[self.rows]), float)

    def figure(self, depths: Floats) -> tuple[Figure, float]:
        """Return the weighted share of this set's rows that raise a topic, and its effective base.

        `depths` says how typical of the topic each row is. It is 0 or more for a row that raises
        the topic, negative for one that does not, and NaN for one that was not examined.
        """
        known = ~np.isnan(depths)
        weights = self.counter.weights[self.rows][known]
        share = weights @ (depths[known] >= 0) / weights.sum()
        base = weights.sum() ** 2 / (weights @ weights)
        return Figure(float(share), *map(float, wilson(share, base))), float(base)


def finder_of_new_topics(
    run: Run, earlier: Run | str | None, wanted: bool | None
) -> Callable[[Search], list[Finding]] | None:
    """Return the function that looks for new topics during `findings`, or None if that is off.

    Args:
        run: The run whose findings these are.
        earlier: The run that it is compared with, or that run's id.
        wanted: The `new_topics` option of `Result.findings`.
    """
    if not isinstance(wanted, bool | None):
        raise ToolkitError(bare("new_topics"), f" must be True, False or None, not {wanted!r}.")
    if wanted is False:
        return None

    def find(search: Search) -> list[Finding]:
        comparison = _comparison_in(search, run, earlier, by_meaning=bool(wanted))
        if isinstance(comparison, _Comparison):
            findings: list[Finding] = in_thread(asyncio.run, comparison.findings()).result()
            return findings
        if wanted:
            warn("New topics were not looked for. ", *comparison)
        return []

    return find


def _comparison_in(
    search: Search, run: Run, earlier: Run | str | None, *, by_meaning: bool
) -> "_Comparison | tuple[Any, ...]":
    """Choose the recent and earlier rows to compare when looking for new topics.

    If there is nothing to compare, return the parts of a message that says why.

    `by_meaning` makes the comparison use sentence embeddings, even for a language model's run.
    """
    waves, timeline, scope = search.waves, search.timeline, search.scope
    counter = next((each for each in search.counters if _has_topics(each, run)), None)
    if counter is None or run.analysis.group_by:
        return ("That needs single rows, coded with a codebook or a list of topics.",)

    def side(rows: Flags) -> _Side:
        return _Side(run, counter, np.flatnonzero(rows[: counter.size] & counter.inside))

    if waves and earlier is not None and search.baseline:
        by, window = None, Window([waves.label], ["the earlier run"])
        recent, old = side(waves.new), side(waves.old)
        if waves.stacked:
            other = earlier if isinstance(earlier, Run) else Run.saved(str(earlier), run.store)
            theirs = FieldCounter(
                search.baseline.answers, counter.field.name, scope.weight, scope.where
            )
            old = _Side(other, theirs, np.flatnonzero(theirs.inside))
    elif timeline:
        now = timeline.steps[-1]
        before = [period for step in timeline.steps[:-1] for period in step]
        by, window = timeline.column, Window(timeline.labels(now), timeline.labels(before))
        recent, old = side(timeline.rows_in(now)), side(timeline.rows_in(before))
    else:
        return "That needs ", Option("over"), " or ", Option("since"), "."
    # An earlier run need not have kept the column of respondents.
    samples = recent.sample(_RECENT_SAMPLE, scope.respondent), old.sample(_EARLIER_SAMPLE)
    if min(map(len, samples)) < _FEWEST_ROWS:
        return (
            f"That needs the texts of {_FEWEST_ROWS} different rows on each side. A reopened run "
            "has them if it kept them, or if its file is still there.",
        )
    sample = pd.concat([samples[0].assign(is_recent=True), samples[1].assign(is_recent=False)])
    # The sides are shuffled together, so that the reader learns the templates of both.
    return _Comparison(
        recent, old, sample.sort_values("key", kind="stable"), by, window, by_meaning
    )


def _has_topics(counter: FieldCounter, run: Run) -> bool:
    """Whether a field's values are topics, and not tones or levels such as "urgent"."""
    field = counter.field
    layout = layouts(run.fields).get(field.column)
    if not layout or field.tone or field.name != layout.field_name("code"):
        return False
    spec = layout.spec_of("code")
    is_open_ended = field.column in _CODEBOOK_FIELDS or any(map(is_vague, spec["values"]))
    return (is_open_ended or layout.several) and not is_tone_scale(spec)


@dataclass(eq=False)
class _Comparison:
    """Finds the topics that the `recent` rows raise and the `earlier` rows do not.

    Attributes:
        sample: A sample of both sets of rows. It has each row's position (`row`), its `text`, and
            whether it `is_recent`.
        by: The name of the column of periods, or None if two runs are compared.
        window: The labels of the recent periods and of the earlier ones, for the report.
        by_meaning: Whether to compare texts by sentence embeddings even if a language model coded
            the rows. Otherwise the texts of such a run are compared by spelling.
    """

    recent: _Side
    earlier: _Side
    sample: pd.DataFrame
    by: Hashable
    window: Window
    by_meaning: bool

    async def findings(self) -> list[Finding]:
        space = await self._space()
        found = await new_topics_in(space, self._is_recent)
        topics = [topic for topic in found if not await self._has_a_code(topic, space)]
        if not topics:
            return []
        findings: list[Finding] = []
        old_names = {str(value).casefold() for value in self._codes["values"]}
        for topic, depths in zip(topics, await self._recent_depths(topics, space), strict=True):
            code = await code_for(topic, space, self._is_recent)
            if code.name.casefold() in old_names:  # only the wording is new, not the topic
                continue
            taken = [finding.value for finding in findings]
            findings.append(self._finding(topic, self._ready(code, taken), depths, space))
        return findings

    @cached_property
    def _is_recent(self) -> Flags:
        return self.sample["is_recent"].to_numpy(bool)

    @cached_property
    def _codes(self) -> dict[str, Any]:
        return layouts(self.recent.run.fields)[self.recent.counter.field.column].spec_of("code")

    async def _space(self) -> Space:
        """Embed the sampled texts as vectors, in which to look for topics.

        They are split and embedded as in the run, so that vectors from the cache are reused.
        """
        run, recipe = self.recent.run, self.recent.run.analysis
        texts = self.sample["text"].tolist()
        name = AUTO if self.by_meaning or recipe.uses_matcher else NGRAMS
        embedder = Embedder(name, texts, recipe.model, Meter(recipe.model), cache=run.store.vectors)
        columns = fields_to_match(recipe).values() if recipe.uses_matcher else ()
        split = any(column.reads_sentences for column in columns)
        with listening():  # the run has said all that there is to say about its texts
            return await Space.of(texts, embedder, split=split, size=sum(map(len, texts)))

    async def _has_a_code(self, topic: NewTopic, space: Space) -> bool:
        rows = self.sample["row"].to_numpy()
        for value in (value for value in self._codes["values"] if not is_vague(value)):
            now, before = (np.isin(rows, x.rows_with(value)) for x in (self.recent, self.earlier))
            has_code = np.where(self._is_recent, now, before)
            description = Description.of(value, self._codes)
            if await is_covered(topic, space, self._is_recent, description, has_code):
                return True
        return False

    async def _recent_depths(self, topics: list[NewTopic], space: Space) -> list[Floats]:
        """For each topic, return an array that says how typical of it each recent row is.

        A number of 0 or more means that the row raises the topic. All recent rows get a number, and
        not only the sampled ones.
        """
        rows = self.recent.distinct_rows()
        depths = np.full((len(topics), len(rows)), -np.inf)
        to_read = np.flatnonzero(self._may_belong(rows, topics, space))
        for batch in np.split(to_read, range(_ROWS_AT_ONCE, len(to_read), _ROWS_AT_ONCE)):
            passages = await space.read(self.recent.texts(rows[batch]))
            depths[:, batch] = [topic.depths(passages) for topic in topics]
        return [self.recent.spread(rows, own) for own in depths]

    def _may_belong(self, rows: Ints, topics: list[NewTopic], space: Space) -> Flags:
        """Return a mask of the `rows` that could be in a new topic, and so are worth embedding.

        Up to 2,000 rows are all kept. If there are more, a row is kept if it has no code, or has a
        code that is common among the sampled rows which raise the new topics.
        """
        if len(rows) <= _ROWS_AT_ONCE:
            return np.ones(len(rows), bool)
        has_code = self.recent.counter.final
        in_a_topic = np.any([topic.depths(space.sample) >= 0 for topic in topics], axis=0)
        sampled = self.sample["row"].to_numpy()[in_a_topic & self._is_recent]
        is_usual = np.ravel(has_code[sampled].mean(axis=0)) >= _USUAL_CODE_SHARE
        has_no_code = np.diff(has_code.indptr) == 0
        return np.asarray(((has_code @ is_usual.astype(float) > 0) | has_no_code)[rows])

    def _ready(self, code: Code, taken: list[Any]) -> Code:
        """Prepare a new topic's code for the codebook.

        It gets a name that is not in `taken`, a definition with contact details masked, and a
        record of the columns that its texts came from.
        """
        name, names = code.name, {str(each).casefold() for each in taken}
        while name.casefold() in names:
            name += " (new)"
        columns = tuple(map(str, self.recent.run.analysis.columns))
        return replace(
            code,
            name=name,
            definition=redact(code.definition),
            examples_from=columns,
            definition_from=columns,
        )

    def _finding(self, topic: NewTopic, code: Code, depths: Floats, space: Space) -> Finding:
        recent, earlier = self.recent, self.earlier
        sampled = self.sample.assign(depth=topic.depths(space.sample))[~self._is_recent]
        against, _ = earlier.figure(
            earlier.spread(*(sampled[x].to_numpy() for x in ("row", "depth")))
        )
        figure, base = recent.figure(depths)
        rows = recent.rows[np.argsort(-depths, kind="stable")[: np.count_nonzero(depths >= 0)]]
        return Finding(
            "new",
            recent.counter.field.name,
            code.name,
            figure,
            base,
            rows,
            by=self.by,
            segment=self.window.now[-1],
            against=against,
            q=topic.p_value,
            effect=(figure.value - against.value) * len(recent.rows),
            window=self.window,
            code=replace(code, size=len(rows)),
        )
