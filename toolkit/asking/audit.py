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
    """The expected results of an audit, which compares a cheaper method's answers with the model's.

    `misses` is the expected share of audited rows on which the two disagree. `offsets` is the
    expected share on which the model, asked twice, disagrees with itself. Each such row cancels one
    miss. The audit must not pass if the true value of `misses - offsets` is `limit` or more.
    """

    misses: float
    limit: float
    offsets: float = 0.0

    def payout(self, result: int) -> float:
        """Return the factor by which one audited row multiplies the audit's running score.

        The score (the "wealth" of a test by betting) starts at 1, and the audit passes when it is
        high enough. If `result` is `AGREED` or `OFFSET`, the score tends to rise. If it is
        `MISSED`, the score tends to fall.
        """
        return 1 + self._stake() * (self.limit - result)

    def growth(self) -> float:
        """Return how much the log of the audit's running score is expected to rise with each row.

        The larger this is, the fewer rows the audit must compare before it passes.
        """
        agreed = 1 - self.misses - self.offsets
        chances = {MISSED: self.misses, OFFSET: self.offsets, AGREED: agreed}
        return sum(p * math.log(self.payout(result)) for result, p in chances.items() if p > 0)

    def _stake(self) -> float:
        """Return the size of the bet that the next audited row will agree, by the Kelly criterion.

        A larger bet moves the audit's running score further, up or down. The formula is exact if
        `offsets` is 0, and approximate otherwise.
        """
        edge = max(0.0, self.limit - self.misses + self.offsets)
        return edge / (self.limit * (1 - self.limit) + 2 * self.offsets * (1 + edge))


class BettingTest:
    """A sequential statistical test of whether two ways of answering rows agree often enough.

    It keeps a score (the "wealth") that starts at 1, rises with each random row on which they
    agree, and falls with each on which they differ. It passes when the score reaches 1 / (1 -
    confidence). If several audits share one test, the chance that any of them passes wrongly is at
    most 1 - confidence.
    """

    def __init__(self, confidence: float) -> None:
        self._goal = -math.log(1 - confidence)
        self._log_wealth = 0.0
        self._lowest = 0.0

    @property
    def passed(self) -> bool:
        return self._log_wealth >= self._goal

    def bet(self, result: int, rates: Rates) -> None:
        """Update the test's score with one compared row's `result`: `AGREED`, `MISSED` or `OFFSET`.

        `rates` decides how far the score moves. For the test to be valid, it must have been chosen
        before the result was known.
        """
        self._log_wealth += math.log(rates.payout(result))
        self._lowest = min(self._lowest, self._log_wealth)

    def forfeit_gains(self) -> None:
        """Reset the test's score to the lowest value that it has had, after a failed audit.

        The next audit tests different answers, so it must not profit from the rows that agreed in
        this one.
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
        """Estimate how often the next audited rows will disagree, from the results recorded so far.

        `limit` is the rate of disagreement at which the audit must fail. If `optimistic`, the
        number of disagreements seen is first lowered by one standard error.
        """
        missed, offset = self._results[MISSED], self._results[OFFSET]
        misses = max(0.0, missed - optimistic * math.sqrt(missed + offset)) + limit
        draws = self._results.total() + _PRIOR_DRAWS
        return Rates(misses / draws, limit, min(offset, misses) / draws)


class Audit:
    """Tests on random rows whether a cheaper method gives the same answers as the model.

    Identical rows of the table are treated as one distinct row, which is known by its position.

    Args:
        test: The test by betting that decides whether the audit passes.
        order: The positions of the distinct rows that the cheaper method would answer, shuffled by
            `random_order`.
        weights: For each distinct row, how many rows of the table are identical to it.
        rows: The number of table rows that `agreement` applies to, including those that the model
            answers itself.
        agreement: The share of those rows whose final answer must be the one that the model would
            give.
        forecast: Predicts how often rows will disagree, which decides how much the test bets on
            each.

    Attributes:
        drawn: The positions of the rows that were sent to the model for comparison.
        undrawn: The positions of the rows that were not sent yet, still in random order.
        results: How many of the compared rows gave each result: `AGREED`, `MISSED` or `OFFSET`.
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

        `compare` takes the positions of some rows, and says for each whether the cheaper method
        agreed with the model. `next_batch_size` returns how many rows to compare next, or 0 to give
        up.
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
    """An audit that gives up once it expects to need more than `most_draws` random rows to pass.

    An audit compares a cheaper method's answers with the model's. This one creates its own
    statistical test, so earlier audits have no effect on it.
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
        """Return how many random rows the audit should compare next, or 0 to give up.

        It gives up if even an optimistic estimate says that passing would take more than
        `most_draws` rows in all.
        """
        compared = self.results.total()
        needed = self._test.draws_needed(self._observed.rates(self.limit, optimistic=True))
        if compared + needed > self._most_draws:
            return 0
        # Small batches at first, so that a bad shortcut is given up after few calls.
        return 10 if compared < 20 else max(10, min(50, int(needed)))


def miss_limit(agreement: float, rows: int, rows_left: int) -> float:
    """Return the error rate, among the rows not yet compared, at which an audit must fail.

    Of all `rows`, the share `agreement` must end with the model's answer. Only `rows_left` of them
    can still be wrong, since the model answered the others. For example, 95% of 1,000 rows allows
    50 errors, so with 500 rows left the limit is 51 / 500.

    The limit is capped at 25%, or at 1 - agreement if that is higher, so that mere guessing cannot
    pass when few rows are left.
    """
    allowed = math.floor((1 - agreement) * rows + 1e-9)
    return min((allowed + 1) / rows_left, max(_HIGHEST_LIMIT, 1 - agreement))


def fewest_draws(confidence: float, agreement: float, rows: int) -> int:
    """Return the fewest rows that an audit must compare with the model before it passes.

    This is the best case, for a table of `rows` distinct rows in which every compared row agrees.
    """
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
