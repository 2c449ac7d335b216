"""The random audit that certifies a shortcut's answers.

It is a test by betting. Each audited row is drawn with a chance in proportion to its weight, so
if more rows are wrong than allowed, a draw misses at least as often as `tolerated`. We bet that
it misses less often. Such bets cannot gain on average, and by Ville's inequality the purse ever
grows from 1 to 1 / (1 - confidence) with a chance of at most 1 - confidence. The forecasts that
size the bets decide only how soon that happens, never whether the guarantee holds.

A draw counts 1 for a miss, and -1 where the model missed its own answer and the shortcut did not.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Odds(NamedTuple):
    """How often a draw is expected to count 1 and -1, and the mean that must not be certified."""

    misses: float
    tolerated: float
    excuses: float = 0.0

    def payout(self, count: int) -> float:
        return 1 + self._stake() * (self.tolerated - count)

    def growth(self) -> float:
        """Of the purse's logarithm, for each draw."""
        chances = {1: self.misses, -1: self.excuses, 0: 1 - self.misses - self.excuses}
        return sum(p * math.log(self.payout(count)) for count, p in chances.items() if p > 0)

    def _stake(self) -> float:
        """Kelly's: exact without excuses, and near enough with them."""
        edge = max(0.0, self.tolerated - self.misses + self.excuses)
        return edge / (self.tolerated * (1 - self.tolerated) + 2 * self.excuses * (1 + edge))


class Purse:
    """The one error allowance that all the audits of a run share."""

    def __init__(self, confidence: float) -> None:
        self._goal = -math.log(1 - confidence)
        self._log_wealth = 0.0
        self._lowest = 0.0

    @property
    def certifies(self) -> bool:
        return self._log_wealth >= self._goal

    def bet(self, count: int, odds: Odds) -> None:
        """Settle one draw. The odds must have been fixed before its outcome was known."""
        self._log_wealth += math.log(odds.payout(count))
        self._lowest = min(self._lowest, self._log_wealth)

    def forfeit_gains(self) -> None:
        """End an audit. Its losses carry over; its gains say nothing of the next classifier.

        Even a recovery is forfeit: it may date from after the audit had mended enough rows.
        """
        self._log_wealth = self._lowest

    def draws_needed(self, odds: Odds) -> float:
        """How many more draws it takes on average to certify, if the odds are right."""
        growth = odds.growth()
        return (self._goal - self._log_wealth) / growth if growth > 0 else math.inf


def tolerated(agreement: float, rows: int, rows_left: int) -> float:
    """The lowest miss rate among the rows left that must not be certified.

    The allowance of all `rows` falls to those, but it is not there to be filled with blind guesses.
    """
    allowed = math.floor((1 - agreement) * rows + 1e-9)
    return min((allowed + 1) / rows_left, max(0.25, 1 - agreement))


def draw(
    numbers: NDArray[np.intp], weights: NDArray[np.int64], random: np.random.Generator
) -> list[int]:
    """These questions, in the order in which picking rows at random comes upon them."""
    arrivals = random.exponential(size=len(numbers)) / weights[numbers]
    return [int(number) for number in numbers[np.argsort(arrivals)]]
