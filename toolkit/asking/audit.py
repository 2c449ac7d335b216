"""The random audit that packing, the cascade and the semantic cache must pass.

Each of these shortcuts answers rows without asking the model about them one by one. An audit asks
the model about random rows anyway, and compares. It passes once it has shown, with the chosen
confidence, that the shortcut disagrees with the model on no more rows than the user allows.

The method is a sequential test by betting. We start with a wealth of 1, and bet a part of it that
the next random row will agree. If the shortcut disagrees too often, such bets cannot gain on
average. By Ville's inequality, the wealth then reaches 1 / (1 - confidence) with a probability of
at most 1 - confidence. Reaching that goal is passing. A forecast sets the size of each bet: a poor
forecast makes the audit longer, but does not weaken its guarantee.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# What comparing one row can show.
AGREED = 0
MISSED = 1  # the shortcut's answer is not the model's
OFFSET = -1  # the shortcut agreed, but the model's second answer differed from its first

# Takes the numbers of some payloads, and gives the result of each one that it could compare.
Compare = Callable[[list[int]], Awaitable[Mapping[int, int]]]

_PRIOR_DRAWS = 10  # a forecast starts as if this many rows had been seen, nearly all agreeing
_HIGHEST_LIMIT = 0.25


class Rates(NamedTuple):
    """The expected shares of audited rows whose result is `MISSED` and `OFFSET`.

    A miss is a row on which the cheaper method and the model disagree. An offset is a row on which
    the model disagrees with itself, which cancels one miss.

    An audit must not pass if the true rate of misses, less that of offsets, is `limit` or more.
    """

    misses: float
    limit: float
    offsets: float = 0.0

    def payout(self, result: int) -> float:
        """Return the factor by which one audited row's result multiplies the test's wealth.

        The wealth is the evidence collected so far. The audit passes when it is high enough.
        """
        return 1 + self._stake() * (self.limit - result)

    def growth(self) -> float:
        """Return the expected gain in evidence (the log of the wealth) for each audited row."""
        agreed = 1 - self.misses - self.offsets
        chances = {MISSED: self.misses, OFFSET: self.offsets, AGREED: agreed}
        return sum(p * math.log(self.payout(result)) for result, p in chances.items() if p > 0)

    def _stake(self) -> float:
        """Return how much to bet on the next audited row, by the Kelly criterion.

        The formula is exact if no `OFFSET` results are expected, and approximate otherwise.
        """
        edge = max(0.0, self.limit - self.misses + self.offsets)
        return edge / (self.limit * (1 - self.limit) + 2 * self.offsets * (1 + edge))


class BettingTest:
    """A sequential statistical test that collects evidence ("wealth") by betting on rows.

    It passes when the wealth reaches 1 / (1 - confidence). If several audits use one test, the
    chance that any of them passes wrongly is at most 1 - confidence.
    """

    def __init__(self, confidence: float) -> None:
        self._goal = -math.log(1 - confidence)
        self._log_wealth = 0.0
        self._lowest = 0.0

    @property
    def passed(self) -> bool:
        return self._log_wealth >= self._goal

    def bet(self, result: int, rates: Rates) -> None:
        """Update the evidence with the result of one audited row.

        `rates` sets the size of the bet, and must have been chosen before that result was known.
        """
        self._log_wealth += math.log(rates.payout(result))
        self._lowest = min(self._lowest, self._log_wealth)

    def forfeit_gains(self) -> None:
        """After a failed audit, go back to the lowest wealth so far.

        The next audit tests other answers, so what this one won is no evidence for it.
        """
        self._log_wealth = self._lowest

    def draws_needed(self, rates: Rates) -> float:
        """Estimate how many more rows must be audited to pass, if `rates` are right."""
        growth = rates.growth()
        return (self._goal - self._log_wealth) / growth if growth > 0 else math.inf


class Forecast(Protocol):
    """Predicts how often an audit's next rows will disagree, and learns from each result."""

    def rates(self, limit: float) -> Rates: ...

    def record(self, result: int) -> None: ...


class ObservedRates:
    """A forecast that expects the next audited rows to disagree as often as earlier ones."""

    def __init__(self) -> None:
        self._results = Counter[int]()

    def record(self, result: int) -> None:
        self._results[result] += 1

    def rates(self, limit: float, *, optimistic: bool = False) -> Rates:
        """Return the expected rates of disagreement, estimated from the results so far.

        If `optimistic`, the count of misses is lowered by one standard error.
        """
        missed, offset = self._results[MISSED], self._results[OFFSET]
        misses = max(0.0, missed - optimistic * math.sqrt(missed + offset)) + limit
        draws = self._results.total() + _PRIOR_DRAWS
        return Rates(misses / draws, limit, min(offset, misses) / draws)


class Audit:
    """Tests on random rows whether a cheaper method gives the same answers as the model.

    A payload is the data of one distinct row. It is identified here by its position in the plan.

    Args:
        test: The test by betting that decides whether the audit passes.
        order: The payloads that the shortcut would answer, in the order given by `random_order`.
        weights: For each payload, how many rows of the table share it.
        rows: How many rows the guarantee covers, including any that the model answers itself.
        agreement: The share of those rows that must end with the model's answer.
        forecast: Sets the size of the bets.

    Attributes:
        drawn: The payloads that were sent to the model for comparison.
        undrawn: The others, still in random order.
        results: How many compared payloads were `AGREED`, `MISSED` and `OFFSET`.
    """

    def __init__(
        self,
        test: BettingTest,
        order: list[int],
        weights: NDArray[np.int64],
        *,
        rows: int,
        agreement: float,
        forecast: Forecast,
    ) -> None:
        self.drawn: list[int] = []
        self.undrawn = order
        self.results = Counter[int]()
        self._test, self._forecast, self._weights = test, forecast, weights
        self._rows, self._agreement = rows, agreement
        self._rows_left = int(weights[order].sum())

    @property
    def limit(self) -> float:
        """The rate of disagreement, among rows not yet compared, at which the audit must fail."""
        return miss_limit(self._agreement, self._rows, self._rows_left)

    async def run(self, compare: Compare, next_batch_size: Callable[[], int]) -> bool:
        """Compare random rows, a batch at a time, and return whether the audit passed.

        `next_batch_size` says how many to draw next. It returns 0 to give up.
        """
        while self.undrawn and (size := next_batch_size()):
            batch, self.undrawn = self.undrawn[:size], self.undrawn[size:]
            self.drawn += batch
            for number, result in (await compare(batch)).items():
                self._test.bet(result, self._forecast.rates(self.limit))
                self._forecast.record(result)
                self.results[result] += 1
                if self._test.passed:
                    return True
                self._rows_left -= int(self._weights[number])
        self._test.forfeit_gains()
        return False


class LimitedAudit(Audit):
    """An audit that gives up if passing would take more than `most_draws` random rows.

    It shares its `BettingTest` with no other audit.
    """

    def __init__(
        self,
        order: list[int],
        weights: NDArray[np.int64],
        *,
        rows: int,
        agreement: float,
        confidence: float,
        most_draws: float,
    ) -> None:
        self._observed, self._most_draws = ObservedRates(), most_draws
        test = BettingTest(confidence)
        super().__init__(
            test, order, weights, rows=rows, agreement=agreement, forecast=self._observed
        )

    def next_batch_size(self) -> int:
        """How many rows to draw next, or 0 if the audit would be too long even with luck."""
        compared = self.results.total()
        needed = self._test.draws_needed(self._observed.rates(self.limit, optimistic=True))
        if compared + needed > self._most_draws:
            return 0
        # Small batches at first, so that a bad shortcut is given up after few calls.
        return 10 if compared < 20 else max(10, min(50, int(needed)))


def miss_limit(agreement: float, rows: int, rows_left: int) -> float:
    """Return the lowest error rate among `rows_left` that would break the `agreement`.

    The other rows have the model's own answer, so all the allowed misses may fall among the rows
    left. When those are few, the rate is capped, so that mere guessing cannot pass.
    """
    allowed = math.floor((1 - agreement) * rows + 1e-9)
    return min((allowed + 1) / rows_left, max(_HIGHEST_LIMIT, 1 - agreement))


def fewest_draws(confidence: float, agreement: float, rows: int) -> int:
    """How many of `rows` distinct rows an audit draws before it passes, if all of them agree."""
    test, forecast = BettingTest(confidence), ObservedRates()
    for drawn in range(rows):
        if test.passed:
            return drawn
        test.bet(AGREED, forecast.rates(miss_limit(agreement, rows, rows - drawn)))
        forecast.record(AGREED)
    return rows


def random_order(
    numbers: NDArray[np.intp], weights: NDArray[np.int64], random: np.random.Generator
) -> list[int]:
    """Shuffle the positions `numbers`, so that those with more weight tend to come first.

    A weight is the number of identical table rows, so this is like picking table rows at random.
    """
    arrivals = random.exponential(size=len(numbers)) / weights[numbers]
    return [int(number) for number in numbers[np.argsort(arrivals)]]
