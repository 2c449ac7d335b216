"""Ask the model about some rows, and let an audited classifier answer the rest."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toolkit.asking.audit import AGREED, MISSED, Audit, BettingTest, Rates, random_order
from toolkit.asking.classifier import Choice, Guesses, Label, choices_in, classify
from toolkit.asking.engine import Engine
from toolkit.asking.memory import Outcome
from toolkit.embeddings import Embedder, Vectors, centred
from toolkit.presets import Schema, held_by, values_of
from toolkit.recipe import Cascade
from toolkit.waiting import off_loop

Ask = Callable[[list[int]], Awaitable[Sequence[Label | None]]]

CLASSIFIER = "classifier"
FIRST_BATCH = 100
_SMALLEST_BATCH = 50
_AUDIT_BATCH = 20
_MOST_EXAMPLES = 4000  # a fit takes time in the cube of this
_PATIENCE = 0.3
_RARE = 0.05  # of the rows
_SEARCH, _LONGEST_SEARCH = 0.02, 100  # rows asked in vain for rare values: their share, and most
_EXPLORATION, _LONGEST_EXPLORATION = 0.06, 300  # the same, for values that no answer has shown


class Verdict(NamedTuple):
    """By question number: the certified `labels`, and the classifier's for the `audited`."""

    labels: dict[int, Label]
    audited: dict[int, Label]


async def by_cascade(engine: Engine, settings: Cascade) -> None:
    """A retry goes the same way again, for nothing, unless the classifier has answered."""
    plan, tally, asker, schema = engine.plan, engine.tally, engine.asker, engine.schema
    slots = await off_loop(plan.sendable)
    if len(slots) <= FIRST_BATCH or any(o and o.by == CLASSIFIER for o in tally.outcomes):
        return

    async def ask(numbers: list[int]) -> list[Label | None]:
        answers = await engine.answers([slots[number] for number in numbers])
        return [None if values is None else _label(schema, values) for values in answers]

    texts = [text for slot in slots for text in plan.payloads[slot].texts()]
    embedder = Embedder(settings.embeddings, texts, asker.model, asker.meter, cache=asker.cache)
    vectors = (await embedder.embed(texts)).reshape(len(slots), -1)
    weights = [tally.weights[slot] for slot in slots]
    verdict = await run_cascade(vectors, weights, ask, settings, _listed(schema))
    answers = {label: _answer(schema, label) for part in verdict for label in {*part.values()}}
    for number, label in verdict.labels.items():
        if tally.outcomes[slots[number]] is None and answers[label]:
            tally.settle(slots[number], Outcome(answers[label], by=CLASSIFIER))
    for number, label in verdict.audited.items():
        if outcome := tally.outcomes[slots[number]]:
            tally.settle(slots[number], outcome._replace(guess=answers[label]))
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
    listed: Collection[Choice] = (),
) -> Verdict:
    """All questions without a certified label were asked.

    A question has a vector, and a weight: the number of rows that share it. `ask` gives the
    model's label for each number, or None where the model failed. `listed` is all that it may say.
    """
    return await _Rounds(centred(vectors), np.asarray(weights), ask, settings).finish({*listed})


def _listed(schema: Schema) -> list[Choice]:
    specs = enumerate(schema.columns.values())
    return [(at, value) for at, spec in specs for value in values_of(held_by(spec))]


def _label(schema: Schema, values: list[Any]) -> Label:
    lists = (spec["type"] == "array" for spec in schema.columns.values())
    pairs = zip(values, lists, strict=True)
    return tuple(frozenset([None] if v is None else v) if is_list else v for v, is_list in pairs)


def _answer(schema: Schema, label: Label) -> dict[str, Any] | None:
    """None if the label makes no valid answer, such as a list that is too long."""
    return schema.check(schema.nest(map(_value, label, schema.columns.values()))).answer


def _value(held: Any, spec: dict[str, Any]) -> Any:
    if not isinstance(held, frozenset):
        return held
    return None if held == {None} else [v for v in values_of(held_by(spec)) if v in held]


@dataclass
class _Forecast:
    """How often the classifier misses among all unasked rows, judging by its least sure ones."""

    doubt: float = 1.0  # the miss rate in the last batch of least sure rows
    # Until audits show otherwise, the other rows are taken to miss a sixth as often.
    misses: float = 3.0
    exposure: float = 18.0

    def rates(self, limit: float) -> Rates:
        return Rates(self.doubt * self.misses / self.exposure, limit)

    def note_batch(self, misses: list[bool]) -> None:
        self.doubt = (sum(misses) + 1) / (len(misses) + 2)

    def record(self, result: int) -> None:
        self.misses += result == MISSED
        self.exposure += self.doubt


class _Rounds:
    def __init__(
        self, vectors: Vectors, weights: NDArray[np.int64], ask: Ask, settings: Cascade
    ) -> None:
        self.vectors, self.weights, self.ask_model, self.settings = vectors, weights, ask, settings
        self.random = np.random.default_rng(settings.seed)
        self.test = BettingTest(settings.confidence)
        self.forecast = _Forecast()
        self.unasked = np.ones(len(vectors), dtype=bool)
        self.examples: dict[int, Label] = {}
        self.failed_rows = 0

    async def finish(self, listed: set[Choice]) -> Verdict:
        while self.unasked.any() and not self.examples:
            await self.ask(self.random_order()[:FIRST_BATCH])
        guesses: Guesses | None = None
        while self.unasked.any():
            if guesses is None or len(self.examples) <= _MOST_EXAMPLES:
                guesses = await off_loop(classify, self.vectors, self.examples)
            if audited := await self.audit(guesses):
                await self.explore(listed)
                mended = await self.search_rare(guesses)
                labels = {number: guesses.labels[number] for number in self.rest().tolist()}
                # The audit's misses of a value that was since searched out would count twice.
                kept = (n for n in audited if not self.overlooked(guesses, n) & mended)
                return Verdict(labels, {number: guesses.labels[number] for number in kept})
            await self.ask_least_sure(guesses)
        return Verdict({}, {})

    def rest(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.unasked)

    def asked(self) -> int:
        return int((~self.unasked).sum())

    def random_order(self) -> list[int]:
        """The unasked questions, as drawn by picking rows at random."""
        return random_order(self.rest(), self.weights, self.random)

    async def ask(self, numbers: list[int]) -> dict[int, Label | None]:
        labels = dict(zip(numbers, await self.ask_model(numbers), strict=True))
        self.unasked[numbers] = False
        for number, label in labels.items():
            if label is None:
                self.failed_rows += int(self.weights[number])
            else:
                self.examples[number] = label
        return labels

    async def ask_least_sure(self, guesses: Guesses) -> None:
        rest = self.rest()
        # A miss grows rarer about as exp(-4 * margin), and costs as many rows as share it.
        harm = np.log(self.weights[rest]) - 4 * guesses.margins[rest]
        size = max(_SMALLEST_BATCH, self.asked() // 10)
        labels = await self.ask(rest[np.argsort(-harm, kind="stable")[:size]].tolist())
        self.forecast.note_batch([label != guesses.labels[n] for n, label in labels.items()])

    async def audit(self, guesses: Guesses) -> list[int]:
        """Audit while that looks like the cheapest way to finish. If it passes, give its rows."""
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
            return {n: AGREED if labels[n] == guesses.labels[n] else MISSED for n in labels}

        def next_batch_size() -> int:
            patience = 3 * _PATIENCE if audit.drawn else _PATIENCE
            rates = self.forecast.rates(audit.limit)
            return _AUDIT_BATCH if self.worth_auditing(rates, patience) else 0

        if await audit.run(compare, next_batch_size):
            return [number for number in audit.drawn if number in self.examples]
        return []

    def worth_auditing(self, rates: Rates, patience: float) -> bool:
        unavoidable = self.test.draws_needed(rates._replace(misses=rates.limit / 20))
        affordable = min(unavoidable + patience * self.asked(), int(self.unasked.sum()))
        return self.test.draws_needed(rates) <= affordable

    # Asking more rows after the audit can only mend answers, so the certificate still holds.

    async def explore(self, listed: set[Choice]) -> None:
        """Look for values that no answer has shown: in rows unlike all so far, and at random."""
        for _ in range(int(min(_EXPLORATION * len(self.vectors), _LONGEST_EXPLORATION)) // 30):
            seen = {choice for label in self.examples.values() for choice in choices_in(label)}
            if listed <= seen or not (order := self.random_order()):
                return
            novel = await off_loop(_novel, self.vectors, order[:5000], list(self.examples), 20)
            await self.ask(list(dict.fromkeys([*novel, *order[:10]])))

    async def search_rare(self, guesses: Guesses) -> set[Choice]:
        """Ask the rows likeliest to hold each rare value unnoticed, until that finds no more.

        Returns the values of which it found any.
        """
        rows = Counter[Choice]()
        for number, weight in enumerate(self.weights.tolist()):
            label = self.examples.get(number) or guesses.labels[number]
            rows.update(dict.fromkeys(choices_in(label), weight))
        wanted = {choice for choice, count in rows.items() if count < _RARE * self.weights.sum()}
        in_vain = np.clip(_SEARCH * len(self.vectors), 10, _LONGEST_SEARCH)
        step, mended = max(1, round(in_vain / max(1, len(wanted)))), set[Choice]()
        while wanted and self.unasked.any():
            latest = await off_loop(classify, self.vectors, self.examples_of(wanted))
            picks = {n for c in wanted for n in self.likeliest(c, latest, guesses, step)}
            await self.ask(sorted(picks))
            wanted &= {choice for number in picks for choice in self.overlooked(guesses, number)}
            mended |= wanted
        return mended

    def examples_of(self, wanted: set[Choice]) -> dict[int, Label]:
        """As many as a fit can take: those that hold these values, then the latest."""
        ranked = sorted(
            self.examples.items(), key=lambda e: not wanted.isdisjoint(choices_in(e[1]))
        )
        return dict(ranked[-_MOST_EXAMPLES:])

    def likeliest(self, choice: Choice, latest: Guesses, guesses: Guesses, count: int) -> list[int]:
        rest = self.rest()
        scores = latest.scores[choice][rest] if choice in latest.scores else np.zeros(len(rest))
        ranked = rest[np.argsort(-scores, kind="stable")].tolist()
        return list(
            islice((n for n in ranked if choice not in choices_in(guesses.labels[n])), count)
        )

    def overlooked(self, guesses: Guesses, number: int) -> set[Choice]:
        """What the model gave this question, and the classifier did not."""
        return {*choices_in(self.examples.get(number, ()))} - {*choices_in(guesses.labels[number])}


def _novel(vectors: Vectors, pool: list[int], known: list[int], count: int) -> list[int]:
    """Rows that are much more like a few neighbours than like any known row, or each other."""
    alike = vectors[pool] @ vectors[pool].T
    company = np.sort(alike, axis=1)[:, -min(6, len(pool))]
    covered = (vectors[pool] @ vectors[known].T).max(axis=1)
    picks = []
    for _ in range(count):
        picks.append(best := int((company - covered).argmax()))
        covered = np.maximum(covered, alike[best])
    return [pool[best] for best in picks]
