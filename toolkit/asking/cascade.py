"""Ask the model about some rows, and let an audited classifier answer the rest."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toolkit.asking.audit import Purse
from toolkit.asking.classifier import Guesses, Label, classify
from toolkit.embeddings import Vectors, centred
from toolkit.recipe import Cascade
from toolkit.waiting import off_loop

Ask = Callable[[list[int]], Awaitable[Sequence[Label | None]]]

FIRST_BATCH = 100
_SMALLEST_BATCH = 50
_AUDIT_BATCH = 20
_MOST_EXAMPLES = 4000  # a fit takes time in the cube of this
_WORST_USEFUL_MISS_RATE = 0.25  # the allowance is not there to be filled with blind guesses
_PATIENCE = 0.3


async def run_cascade(
    vectors: Vectors, weights: ArrayLike, ask: Ask, settings: Cascade
) -> dict[int, Label]:
    """The classifier's certified labels, by question number. All other questions were asked.

    A question has a vector, and a weight: the number of rows that share it. `ask` gives the
    model's label for each number, or None where the model failed.
    """
    run = _Run(centred(vectors), np.asarray(weights), ask, settings)
    return await run.finish()


@dataclass
class _Forecast:
    """How often the classifier misses among all unasked rows, judging by its least sure ones."""

    doubt: float = 1.0  # the miss rate in the last batch of least sure rows
    # Until audits show otherwise, the other rows are taken to miss a sixth as often.
    misses: float = 3.0
    exposure: float = 18.0

    @property
    def miss_rate(self) -> float:
        return self.doubt * self.misses / self.exposure

    def note_batch(self, misses: list[bool]) -> None:
        self.doubt = (sum(misses) + 1) / (len(misses) + 2)

    def note_draw(self, missed: bool) -> None:
        self.misses += missed
        self.exposure += self.doubt


class _Run:
    def __init__(
        self, vectors: Vectors, weights: NDArray[np.int64], ask: Ask, settings: Cascade
    ) -> None:
        self.vectors, self.weights, self.ask_model, self.settings = vectors, weights, ask, settings
        self.random = np.random.default_rng(settings.seed)
        self.purse = Purse(settings.confidence)
        self.forecast = _Forecast()
        self.unasked = np.ones(len(vectors), dtype=bool)
        self.examples: dict[int, Label] = {}
        self.failed_rows = 0

    async def finish(self) -> dict[int, Label]:
        while self.unasked.any() and not self.examples:
            await self.ask(self.random_order()[:FIRST_BATCH])
        guesses: Guesses | None = None
        while self.unasked.any():
            if guesses is None or len(self.examples) <= _MOST_EXAMPLES:
                guesses = await off_loop(classify, self.vectors, self.examples)
            if await self.audit(guesses):
                return {number: guesses.labels[number] for number in self.rest().tolist()}
            await self.ask_least_sure(guesses)
        return {}

    def rest(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.unasked)

    def asked(self) -> int:
        return int((~self.unasked).sum())

    def random_order(self) -> list[int]:
        """The unasked questions, as drawn by picking rows at random."""
        rest = self.rest()
        arrivals = self.random.exponential(size=len(rest)) / self.weights[rest]
        return [int(number) for number in rest[np.argsort(arrivals)]]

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

    async def audit(self, guesses: Guesses) -> bool:
        """Ask random rows for as long as that looks like the cheapest way to finish."""
        answered_rows = int(self.weights.sum()) - self.failed_rows
        allowed = math.floor((1 - self.settings.agreement) * answered_rows + 1e-9)
        rows_left = int(self.weights[self.unasked].sum())
        order = self.random_order()
        patience = _PATIENCE
        while order and self.worth_auditing(self.tolerated(allowed, rows_left), patience):
            batch, order = order[:_AUDIT_BATCH], order[_AUDIT_BATCH:]
            for number, label in (await self.ask(batch)).items():
                # A row that the model fails on counts against the classifier.
                self.settle(label != guesses.labels[number], self.tolerated(allowed, rows_left))
                if self.purse.certifies:
                    return True
                rows_left -= int(self.weights[number])
            patience = 3 * _PATIENCE
        self.purse.forfeit_gains()
        return False

    def tolerated(self, allowed: int, rows_left: int) -> float:
        """The lowest miss rate among the rows left that must not be certified."""
        useless = max(_WORST_USEFUL_MISS_RATE, 1 - self.settings.agreement)
        return min((allowed + 1) / rows_left, useless)

    def worth_auditing(self, tolerated: float, patience: float) -> bool:
        needed = self.purse.draws_needed(expected=self.forecast.miss_rate, tolerated=tolerated)
        unavoidable = self.purse.draws_needed(expected=tolerated / 20, tolerated=tolerated)
        return needed <= min(unavoidable + patience * self.asked(), int(self.unasked.sum()))

    def settle(self, missed: bool, tolerated: float) -> None:
        self.purse.bet(missed=missed, expected=self.forecast.miss_rate, tolerated=tolerated)
        self.forecast.note_draw(missed)
