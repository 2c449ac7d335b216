"""Finding themes with a language model, which reads the rows itself.

It reads a sample in chunks and proposes themes for each, then merges them into one list. It codes a
fresh sample with that list, and reads again the rows that the list did not cover. We count the
sizes, and verify the examples. The method follows TnT-LLM and ThemeFinder.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

from toolkit.asking import Asker, Estimate
from toolkit.asking.chunks import Answer, Chunker, RequestsFailed, size_of
from toolkit.asking.estimate import estimate_calls
from toolkit.codebook import Code
from toolkit.codebook.code import one_line
from toolkit.discovery.queries import EXAMPLES, Evidence, Proposal, Queries
from toolkit.discovery.samples import Row, Samples
from toolkit.errors import warn
from toolkit.models import Model
from toolkit.presets import find_quote, means_other
from toolkit.question import OTHER
from toolkit.redact import redact

USUAL_SIZE = 20

# With up to four merges, and two rounds of coding, that makes at most 54 calls.
_CALLS_TO_READ, _CALLS_TO_CODE, _CALLS_TO_READ_AGAIN, _CALLS_FOR_EXAMPLES = 10, 16, 3, 5
_FEWEST_UNCOVERED = 3  # rows, to be worth a second look
_LEAST_SUPPORT = 2  # texts, for a theme that only the second look finds
_MOST_ADDED = 8  # themes, by the second look
_LARGE_PROPOSAL = 0.5  # of the texts that raised the commonest one
_LONG_LIST = 4  # themes. Two random rows seldom have so many, and all the same.
_MOST_COPIES = 0.25  # of the rows
_EXAMPLE_BYTES = range(8, 240)
_ANSWER_BYTES = 2000  # as a rule


class ThemeReader:
    """One discovery.

    Args:
        known: The codes that the user already has. Themes that they cover are left out.
        size: The most themes to return.
    """

    def __init__(
        self,
        samples: Samples,
        asker: Asker,
        *,
        size: int,
        about: str | None,
        known: Sequence[Code],
        language: str | None,
    ) -> None:
        self._samples, self._size, self._known = samples, size, list(known)
        self._chunker = Chunker(asker.model, asker)
        self._queries = Queries(self._chunker, about, language)
        self._themes: list[Code] = []
        self._coded: dict[Row, set[str]] = {}

    async def themes(self, on_progress: Callable[[str], object]) -> list[Code]:
        """The themes, the largest first. Only the first step must succeed."""
        on_progress("Reading the rows")
        proposals = await self._propose(self._samples.to_read, _CALLS_TO_READ)
        on_progress("Merging the themes")
        # Asked for only a few themes, a model lumps subjects together. The counts choose instead.
        await self._add_themes(proposals, max(self._size, USUAL_SIZE))
        if not self._themes:
            return []
        on_progress("Counting the themes in other rows")
        with _unless_it_fails("The themes have no sizes or examples."):
            await self._code(self._samples.to_count)
        if not self._coded:
            return self._themes[: self._size]
        on_progress("Reading the rows that no theme covers")
        with _unless_it_fails("Some small themes may be missing."):
            await self._look_again()
        on_progress("Choosing examples")
        return await self._with_examples(self._largest())

    async def _propose(self, rows: Sequence[Row], calls: int) -> list[Proposal]:
        """The themes of all chunks, the best supported first. Namesakes are added together."""
        job = self._queries.proposing(rows, self._covered, self._size, calls)
        found: dict[str, Proposal] = {}
        for chunk, answer in await self._chunker.ask(job):
            for name, theme in self._new_entries(answer):
                support = len(set(theme["ids"]).intersection(range(1, len(chunk) + 1)))
                first = Proposal(name, _tidy(theme["definition"]), 0)
                first = found.get(name.casefold(), first)
                found[name.casefold()] = first._replace(support=first.support + support)
        return sorted(found.values(), key=lambda proposal: -proposal.support)

    async def _add_themes(self, proposals: list[Proposal], size: int) -> None:
        """Merge proposals into themes. The model is asked again about large ones that it forgot."""
        left_out = await self._merge(proposals, size)
        large = [p for p in left_out if p.support >= _LARGE_PROPOSAL * proposals[0].support]
        await self._merge(large, min(size, _MOST_ADDED))

    async def _merge(self, proposals: list[Proposal], size: int) -> list[Proposal]:
        """Add the themes that the model makes of these proposals, and return those it left out."""
        job = self._queries.merging(proposals, self._covered, size)
        with _unless_it_fails("The themes were not merged, so they may overlap, and have no nets."):
            used: set[str] = set()
            for _, answer in await self._chunker.ask(job):
                for name, theme in self._new_entries(answer):
                    definition = _definition(name, theme, proposals)
                    self._themes.append(Code(name, definition, net=_tidy(theme["net"])))
                    used.update(_sources(name, theme))
            return [proposal for proposal in proposals if proposal.name.casefold() not in used]
        self._themes += [Code(proposal.name, proposal.definition) for proposal in proposals[:size]]
        return []

    async def _code(self, rows: Sequence[Row]) -> None:
        job = self._queries.coding(rows, self._themes, self._known, _CALLS_TO_CODE)
        coded: dict[Row, set[str]] = {}
        for chunk, answer in await self._chunker.ask(job):
            for entry in answer["texts"]:  # if an id is repeated, its first entry counts
                coded.setdefault(chunk[entry["id"] - 1], set(entry["themes"]))
        _refuse_copies(list(coded.values()))
        self._coded |= coded

    async def _look_again(self) -> None:
        """Find themes in the rows that were coded "other" or not at all, and code those again."""
        rows = [row for row in self._samples.to_count if OTHER in self._coded.get(row, ())]
        rows += [row for row in self._samples.to_count if self._coded.get(row) == set()]
        if len(rows) < _FEWEST_UNCOVERED:
            return
        proposals = await self._propose(rows, _CALLS_TO_READ_AGAIN)
        supported = [proposal for proposal in proposals if proposal.support >= _LEAST_SUPPORT]
        before = len(self._themes)
        await self._add_themes(supported, _MOST_ADDED)
        if len(self._themes) > before:
            await self._code(rows)

    def _largest(self) -> list[Code]:
        """The themes with their sizes. One that no row of the sample has is left out."""
        weights = self._samples.rows_for_each(self._coded)
        sized = [
            replace(theme, size=round(sum(weights[row] for row in rows)))
            for theme in self._themes
            if (rows := self._rows_with(theme))
        ]
        return sorted(sized, key=lambda theme: (-(theme.size or 0), theme.name))[: self._size]

    async def _with_examples(self, themes: list[Code]) -> list[Code]:
        """Return the themes with examples added.

        A short row that has only one theme is used whole. From other rows, the model is asked to
        quote the passage that shows the theme.
        """
        examples = {theme.name: self._short_rows_with(theme) for theme in themes}
        lacking = [
            Evidence(theme, self._rows_with(theme)[: EXAMPLES + 1])
            for theme in themes
            if len(examples[theme.name]) < EXAMPLES
        ]
        with _unless_it_fails("Some themes have few examples."):
            job = self._queries.illustrating(lacking, _CALLS_FOR_EXAMPLES)
            for chunk, answer in await self._chunker.ask(job):
                rows = {each.theme.name: each.rows for each in chunk}
                for entry in answer["themes"]:
                    _add_verified(examples[entry["theme"]], entry["passages"], rows[entry["theme"]])
        return [_illustrated(theme, examples[theme.name]) for theme in themes]

    def _rows_with(self, theme: Code) -> list[Row]:
        """The coded rows that have a theme, those with the fewest other themes first."""
        rows = (row for row in self._samples.to_count if theme.name in self._coded.get(row, ()))
        return sorted(rows, key=lambda row: len(self._coded[row]))

    def _short_rows_with(self, theme: Code) -> dict[str, str]:
        """Each such row's text, with its column."""
        return {
            cell: column
            for row in self._rows_with(theme)
            if len(self._coded[row]) == len(row.cells) == 1
            for column, cell in row.cells.items()
            if size_of(cell) in _EXAMPLE_BYTES
        }

    @property
    def _covered(self) -> list[Code]:
        return [*self._themes, *self._known]

    def _new_entries(self, answer: Answer) -> Iterator[tuple[str, Answer]]:
        """An answer's themes, without any whose name is empty, repeated, taken or "other"."""
        taken = {code.name.casefold() for code in self._covered}
        for theme in answer["themes"]:
            name = _tidy(theme["name"]).strip('*#.:"“” ')
            if (
                any(map(str.isalnum, name))
                and not means_other(name)
                and name.casefold() not in taken
            ):
                taken.add(name.casefold())
                yield name, theme


def estimate_reading(samples: Samples, model: Model, size: int) -> Estimate:
    """Plan the requests with placeholder themes, as if a third of the rows had none of them."""
    chunker = Chunker(model)
    queries, definition = Queries(chunker, None, None), "A sentence on what belongs here. " * 4
    themes = [Code(f"Theme number {number}", definition) for number in range(15)]
    to_count = samples.to_count
    uncovered = to_count[: len(to_count) // 3]
    proposals = [Proposal(theme.name, definition, 1) for theme in themes]
    evidence = [Evidence(theme, to_count[: EXAMPLES + 1]) for theme in themes]
    reading = queries.proposing(samples.to_read, (), size, _CALLS_TO_READ)
    jobs: list[Any] = [
        reading,
        queries.merging(proposals * len(chunker.chunks(reading)), (), size),
        queries.coding(to_count, themes, (), _CALLS_TO_CODE),
        queries.proposing(uncovered, themes, size, _CALLS_TO_READ_AGAIN),
        queries.merging(proposals, themes, size),
        queries.coding(uncovered, themes, (), _CALLS_TO_CODE),
        queries.illustrating(evidence, _CALLS_FOR_EXAMPLES),
    ]
    sizes = [job.query(chunk).size for job in jobs for chunk in chunker.chunks(job)]
    calls = len(sizes)
    return estimate_calls(model, samples.table_size, calls, sum(sizes), calls * _ANSWER_BYTES)


@contextmanager
def _unless_it_fails(consequence: str) -> Iterator[None]:
    """If the block's requests fail, warn and go on: the earlier steps are paid for."""
    try:
        yield
    except RequestsFailed as error:
        warn(f"{consequence} ", error)


def _refuse_copies(lists: list[set[str]]) -> None:
    """A small model tends to give row after row one long list of themes, whatever the rows say."""
    copies = sum(len(this) >= _LONG_LIST and this == last for last, this in pairwise(lists))
    if copies > _MOST_COPIES * len(lists):
        raise RequestsFailed(
            f"The model gave {copies} of {len(lists)} rows the same themes as the row before, so "
            "its counts cannot be trusted. A larger model should do better."
        )


def _add_verified(examples: dict[str, str], passages: Iterable[str], rows: Sequence[Row]) -> None:
    """Add the passages that are really in these rows, in the rows' own spelling."""
    cells = [{column: cell} for row in rows for column, cell in row.cells.items()]
    for passage in passages:
        at, own = find_quote(passage, cells) or (0, "")
        if size_of(own) in _EXAMPLE_BYTES and not any(own in example for example in examples):
            examples[own] = next(iter(cells[at]))


def _illustrated(theme: Code, examples: dict[str, str]) -> Code:
    texts = tuple(examples)[:EXAMPLES]
    return replace(theme, examples=texts, examples_from=tuple(examples[text] for text in texts))


def _definition(name: str, theme: Answer, proposals: Sequence[Proposal]) -> str:
    """What a merged theme covers, and what it does not.

    A small model may write a mere name for either, or repeat itself. Then the theme is defined as
    its proposal was, and rules nothing out: a bare name would read as a part of the theme.
    """
    first_definitions = {proposal.name.casefold(): proposal.definition for proposal in proposals}
    names = {name.casefold(), *first_definitions}
    covers, excludes = _tidy(theme["definition"]), _tidy(theme["excludes"])
    if _says_nothing(covers, names):
        covers = next(filter(None, map(first_definitions.get, _sources(name, theme))), "")
    if _says_nothing(excludes, {*names, f"not {name}".casefold()}):
        excludes = ""
    parts = dict.fromkeys(filter(None, (covers, excludes)))
    return " ".join(part + "." * part[-1].isalnum() for part in parts)


def _sources(name: str, theme: Answer) -> list[str]:
    """The names, in lower case, of the proposals that a merged theme may have been made of."""
    return [each.casefold() for each in (name, *theme.get("group", ()))]


def _says_nothing(text: str, names: set[str]) -> bool:
    """Whether a text is empty, is only one of the names, or is mostly the same words over again."""
    words = text.casefold().rstrip(".").split()
    return not words or " ".join(words) in names or len(set(words)) < len(words) / 3


def _tidy(text: str) -> str:
    return redact(one_line(text))
