"""The cascade: the model answers some rows, and a classifier that learned from it answers the rest.

It asks the model in rounds, each time about the rows that the classifier is least sure of (active
learning). When an audit of random rows shows that the classifier agrees often enough with the
model, the classifier takes over.

In this module, identical rows of the table count as one "row", which is known by its position. Its
"weight" is the number of those identical rows. A "label" is a row's whole answer, and a "guess" is
a label that the classifier predicted.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toolkit.asking.audit import AGREED, MISSED, Audit, BettingTest, Rates, random_order
from toolkit.asking.classifier import FieldValue, Guesses, Label, classify, values_in
from toolkit.asking.engine import Engine
from toolkit.asking.memory import Outcome
from toolkit.embeddings import Embedder, Vectors, centred
from toolkit.presets import Schema, held_by, values_of
from toolkit.recipe import Cascade
from toolkit.themes.coder import MOST_EXAMPLES
from toolkit.waiting import off_loop

Ask = Callable[[list[int]], Awaitable[Sequence[Label | None]]]

CLASSIFIER = "classifier"

# These numbers decide which rows are asked. Changing one makes a stored run cost money again.
FIRST_BATCH = 100
_SMALLEST_BATCH = 50
_AUDIT_BATCH = 20
_MISS_DECAY = 4  # the chance of a wrong guess falls about as exp(-4 * margin)
# An audit starts if its extra cost is at most this share of the rows asked so far. Once it has
# started, it may cost three times that.
_AUDIT_ALLOWANCE = 0.3
_RARE_SHARE = 0.05  # a value that fewer rows have is searched for after the audit
_SEARCH_SHARE, _LONGEST_SEARCH = 0.02, 100  # how many rows that search may ask without a find
_EXPLORATION_SHARE, _LONGEST_EXPLORATION = 0.06, 300  # the same, for values that no answer has had
_UNUSUAL_PER_ROUND, _RANDOM_PER_ROUND = 20, 10  # the rows of one round of exploration
_EXPLORATION_POOL = 5000
_SMALLEST_GROUP = 6  # rows that must be alike to count as an unexplored topic


class Verdict(NamedTuple):
    """The classifier's answers, by the row's position. Both are empty if no audit passed.

    Attributes:
        labels: The classifier's answers for the rows that the model was not asked about.
        audited: The classifier's answers for the random rows that the model also answered.
            Comparing the two lets reported percentages be adjusted for the classifier's errors.
    """

    labels: dict[int, Label]
    audited: dict[int, Label]


async def by_cascade(engine: Engine, settings: Cascade) -> None:
    """Answer a run's rows with a classifier trained on the model's answers for a few of them.

    A retry of a stopped run repeats the same steps, with the model's answers read from the cache.
    This does nothing if the table is small, or if the classifier has already given its answers. The
    model then answers the rows that are left.
    """
    plan, tally, asker, schema = engine.plan, engine.tally, engine.asker, engine.schema
    slots = await off_loop(plan.sendable)
    if len(slots) <= FIRST_BATCH or any(o and o.by == CLASSIFIER for o in tally.outcomes):
        return

    async def ask(rows: list[int]) -> list[Label | None]:
        answers = await engine.answers([slots[row] for row in rows])
        return [None if values is None else _label(schema, values) for values in answers]

    texts = [text for slot in slots for text in plan.payloads[slot].texts()]
    embedder = Embedder(settings.embeddings, texts, asker.model, asker.meter, cache=asker.vectors)
    vectors = (await embedder.embed(texts)).reshape(len(slots), -1)
    weights = [tally.weights[slot] for slot in slots]
    verdict = await run_cascade(vectors, weights, ask, settings, _allowed_values(schema))
    _record(verdict, slots, engine)
    if verdict.labels:
        tally.note(
            f"A classifier answered some rows. With {settings.confidence:.0%} confidence, at least "
            f"{settings.agreement:.0%} of all rows have the answer that the model would give."
        )
    else:
        tally.note("No classifier passed the audit, so the model answered every row.")


async def run_cascade(
    vectors: Vectors,
    weights: ArrayLike,
    ask: Ask,
    settings: Cascade,
    allowed: Collection[FieldValue] = (),
) -> Verdict:
    """Train a classifier on the model's answers, and have it label the rest of the rows.

    The returned `Verdict` holds the classifier's labels. Every row that has no label in it was
    passed to `ask`, and so has the model's own answer.

    Args:
        vectors: The embedding of each row.
        weights: For each row, how many identical rows the table has.
        ask: Takes the positions of some rows, and returns the model's answer for each, or None
            where the model failed.
        settings: How often the classifier must agree with the model on random rows before it is
            used, and with what statistical confidence.
        allowed: Every value that an answer may have, as (position of the field, value). If the
            model has not given one of them yet, it is asked about unusual rows, which may have it.
    """
    return await _Rounds(centred(vectors), np.asarray(weights), ask, settings).run({*allowed})


def _record(verdict: Verdict, slots: Sequence[int], engine: Engine) -> None:
    """Store the classifier's answers as outcomes of the run.

    Audited rows keep the model's answer, with the classifier's guess noted beside it.
    """
    tally = engine.tally
    labels = {*verdict.labels.values(), *verdict.audited.values()}
    answers = {label: _answer(engine.schema, label) for label in labels}
    for row, label in verdict.labels.items():
        if tally.outcomes[slots[row]] is None and answers[label]:
            tally.settle(slots[row], Outcome(answers[label], by=CLASSIFIER))
    for row, label in verdict.audited.items():
        if outcome := tally.outcomes[slots[row]]:
            tally.settle(slots[row], outcome._replace(guess=answers[label]))


def _allowed_values(schema: Schema) -> list[FieldValue]:
    specs = enumerate(schema.columns.values())
    return [(field, value) for field, spec in specs for value in values_of(held_by(spec))]


def _label(schema: Schema, values: list[Any]) -> Label:
    lists = (spec["type"] == "array" for spec in schema.columns.values())
    pairs = zip(values, lists, strict=True)
    return tuple(frozenset([None] if v is None else v) if is_list else v for v, is_list in pairs)


def _answer(schema: Schema, label: Label) -> dict[str, Any] | None:
    """Convert a classifier's label to an answer dict, or None if the schema rejects it."""
    return schema.check(schema.nest(map(_cell, label, schema.columns.values()))).answer


def _cell(held: Any, spec: dict[str, Any]) -> Any:
    if not isinstance(held, frozenset):
        return held
    return None if held == {None} else [v for v in values_of(held_by(spec)) if v in held]


@dataclass
class _Forecast:
    """Predicts how often the classifier is wrong on the rows that the model has not answered.

    `batch_error_rate` is its error rate on the latest training batch. That batch holds the rows
    that it was least sure of, so the rate is too high for random rows, and is multiplied by `misses
    / expected_misses`. These are the errors that the audits found on random rows, and the errors
    that the batch's rate predicted for them. The ratio starts at one sixth.
    """

    batch_error_rate: float = 1.0
    misses: float = 3.0
    expected_misses: float = 18.0

    def rates(self, limit: float) -> Rates:
        return Rates(self.batch_error_rate * self.misses / self.expected_misses, limit)

    def record_batch(self, misses: list[bool]) -> None:
        self.batch_error_rate = (sum(misses) + 1) / (len(misses) + 2)

    def record(self, result: int) -> None:
        self.misses += result == MISSED
        self.expected_misses += self.batch_error_rate


class _Rounds:
    """The state of one cascade: which rows were asked, and what the model said."""

    def __init__(
        self, vectors: Vectors, weights: NDArray[np.int64], ask: Ask, settings: Cascade
    ) -> None:
        self.vectors, self.weights, self.ask_model, self.settings = vectors, weights, ask, settings
        self.random = np.random.default_rng(settings.seed)
        self.test = BettingTest(settings.confidence)
        self.forecast = _Forecast()
        self.is_unasked = np.ones(len(vectors), dtype=bool)
        self.examples: dict[int, Label] = {}
        self.failed_rows = 0

    async def run(self, allowed: set[FieldValue]) -> Verdict:
        while self.is_unasked.any() and not self.examples:
            await self.ask(self.random_order()[:FIRST_BATCH])
        guesses: Guesses | None = None
        while self.is_unasked.any():
            if guesses is None or len(self.examples) <= MOST_EXAMPLES:
                guesses = await off_loop(classify, self.vectors, self.examples)
            if audited := await self.audit(guesses):
                return await self.finish(guesses, audited, allowed)
            await self.ask_least_sure(guesses)
        return Verdict({}, {})

    async def finish(
        self, guesses: Guesses, audited: list[int], allowed: set[FieldValue]
    ) -> Verdict:
        """Ask the model about rows that may have rare values, then return the classifier's answers.

        This follows a passed audit, whose random sample is too small to notice mistakes on rare
        values. `audited` lists the rows of that sample. Asking about more rows can only remove
        errors, so the agreement that the audit showed still holds.
        """
        await self.explore(allowed)
        found = await self.search_rare(guesses)
        labels = {row: guesses.labels[row] for row in self.unasked().tolist()}
        # Where the search has put a value right, the audit's misses must not correct it again.
        kept = (row for row in audited if not self.missed_values(guesses, row) & found)
        return Verdict(labels, {row: guesses.labels[row] for row in kept})

    def unasked(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.is_unasked)

    def asked_count(self) -> int:
        return int((~self.is_unasked).sum())

    def random_order(self) -> list[int]:
        """Shuffle the rows not yet asked. A row with many duplicates tends to come earlier."""
        return random_order(self.unasked(), self.weights, self.random)

    async def ask(self, rows: list[int]) -> dict[int, Label | None]:
        labels = dict(zip(rows, await self.ask_model(rows), strict=True))
        self.is_unasked[rows] = False
        for row, label in labels.items():
            if label is None:
                self.failed_rows += int(self.weights[row])
            else:
                self.examples[row] = label
        return labels

    async def ask_least_sure(self, guesses: Guesses) -> None:
        """Ask the model about the rows on which the classifier is likely to do most harm.

        Rows are ranked by the chance of a wrong guess times their number of duplicates.
        """
        rows = self.unasked()
        log_error = np.log(self.weights[rows]) - _MISS_DECAY * guesses.margins[rows]
        size = max(_SMALLEST_BATCH, self.asked_count() // 10)
        labels = await self.ask(rows[np.argsort(-log_error, kind="stable")[:size]].tolist())
        self.forecast.record_batch([label != guesses.labels[row] for row, label in labels.items()])

    async def audit(self, guesses: Guesses) -> list[int]:
        """Test the classifier's `guesses` by asking the model about random rows, and comparing.

        The test is given up, or never started, if more training looks like the cheaper way to
        finish. Returns the positions of the compared rows if the test passed, and an empty list if
        not.
        """
        audit = Audit(
            self.test,
            self.random_order(),
            self.weights,
            rows=int(self.weights.sum()) - self.failed_rows,
            agreement=self.settings.agreement,
            forecast=self.forecast,
        )

        async def compare(batch: list[int]) -> dict[int, int]:
            labels = await self.ask(batch)  # a row that the model fails on counts as a miss
            return {row: AGREED if labels[row] == guesses.labels[row] else MISSED for row in labels}

        def next_batch_size() -> int:
            allowance = 3 * _AUDIT_ALLOWANCE if audit.drawn else _AUDIT_ALLOWANCE
            rates = self.forecast.rates(audit.limit)
            return _AUDIT_BATCH if self.is_worth_auditing(rates, allowance) else 0

        if await audit.run(compare, next_batch_size):
            return [row for row in audit.drawn if row in self.examples]
        return []

    def is_worth_auditing(self, rates: Rates, allowance: float) -> bool:
        """Return whether to test the classifier on random rows now, rather than train it further.

        Even a nearly perfect classifier needs a certain number of test rows to pass. Testing is
        worthwhile if, at the expected error `rates`, the extra rows needed beyond that are at most
        `allowance` times the number of rows asked so far.
        """
        unavoidable = self.test.draws_needed(rates._replace(misses=rates.limit / 20))
        affordable = min(unavoidable + allowance * self.asked_count(), int(self.is_unasked.sum()))
        return self.test.draws_needed(rates) <= affordable

    async def explore(self, allowed: set[FieldValue]) -> None:
        """Ask the model about unusual and random rows, to find `allowed` values not seen yet.

        The classifier cannot predict a value that it has never seen. This stops when every value
        has been seen, or after a limited number of rows.
        """
        budget = int(min(_EXPLORATION_SHARE * len(self.vectors), _LONGEST_EXPLORATION))
        for _ in range(budget // (_UNUSUAL_PER_ROUND + _RANDOM_PER_ROUND)):
            seen = {value for label in self.examples.values() for value in values_in(label)}
            if allowed <= seen or not (order := self.random_order()):
                return
            pool = order[:_EXPLORATION_POOL]
            unusual = await off_loop(_unusual_rows, self.vectors, pool, list(self.examples))
            await self.ask(list(dict.fromkeys([*unusual, *order[:_RANDOM_PER_ROUND]])))

    async def search_rare(self, guesses: Guesses) -> set[FieldValue]:
        """Look for rows in which the classifier overlooked a rare value, by asking the model.

        For each value that under 5% of rows have, the model is asked about the rows that most
        likely have it, although their entry in `guesses` does not. That is repeated until a round
        finds no overlooked row. Returns the values for which any overlooked row was found.
        """
        wanted = self.rare_values(guesses)
        budget = np.clip(_SEARCH_SHARE * len(self.vectors), 10, _LONGEST_SEARCH)
        per_value = max(1, round(budget / max(1, len(wanted))))
        found: set[FieldValue] = set()
        while wanted and self.is_unasked.any():
            latest = await off_loop(classify, self.vectors, self.examples_for(wanted))
            rows = {
                row for value in wanted for row in self.likeliest(value, latest, guesses, per_value)
            }
            await self.ask(sorted(rows))
            wanted &= {value for row in rows for value in self.missed_values(guesses, row)}
            found |= wanted
        return found

    def rare_values(self, guesses: Guesses) -> set[FieldValue]:
        counts = Counter[FieldValue]()
        for row, weight in enumerate(self.weights.tolist()):
            label = self.examples.get(row) or guesses.labels[row]
            counts.update(dict.fromkeys(values_in(label), weight))
        limit = _RARE_SHARE * self.weights.sum()
        return {value for value, count in counts.items() if count < limit}

    def examples_for(self, wanted: set[FieldValue]) -> dict[int, Label]:
        """Choose up to `MOST_EXAMPLES` labelled rows to train on.

        Rows that have a value in `wanted` are preferred, and then those labelled most recently.
        """
        ranked = sorted(self.examples.items(), key=lambda e: not wanted.isdisjoint(values_in(e[1])))
        return dict(ranked[-MOST_EXAMPLES:])

    def likeliest(
        self, value: FieldValue, latest: Guesses, guesses: Guesses, count: int
    ) -> list[int]:
        """Return the `count` unasked rows in which the classifier most likely overlooked `value`.

        Only rows whose prediction in `guesses` lacks the value are considered. They are ranked by
        their scores in `latest`, which comes from a classifier that was trained on more answers.
        """
        rows = self.unasked()
        scores = latest.scores[value][rows] if value in latest.scores else np.zeros(len(rows))
        ranked = rows[np.argsort(-scores, kind="stable")].tolist()
        without = (row for row in ranked if value not in values_in(guesses.labels[row]))
        return list(islice(without, count))

    def missed_values(self, guesses: Guesses, row: int) -> set[FieldValue]:
        """The values that the model gave this row and the classifier did not."""
        return {*values_in(self.examples.get(row, ()))} - {*values_in(guesses.labels[row])}


def _unusual_rows(vectors: Vectors, pool: list[int], asked: list[int]) -> list[int]:
    """Pick rows from `pool` whose topics the model has not been asked about yet.

    A row is picked if several other rows are similar to it, but no row in `asked` is. Each picked
    row then counts as asked, so that the next one comes from a different topic. Rows are given as
    positions in `vectors`.
    """
    similarity = vectors[pool] @ vectors[pool].T
    to_own_group = np.sort(similarity, axis=1)[:, -min(_SMALLEST_GROUP, len(pool))]
    to_asked = (vectors[pool] @ vectors[asked].T).max(axis=1)
    picks = []
    for _ in range(_UNUSUAL_PER_ROUND):
        best = int((to_own_group - to_asked).argmax())
        picks.append(pool[best])
        to_asked = np.maximum(to_asked, similarity[best])
    return picks
