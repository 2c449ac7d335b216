"""The random audit that certifies a classifier's answers.

It is a test by betting. Each audited row is drawn with a chance in proportion to its weight, so
if more rows are wrong than allowed, a draw misses at least as often as `tolerated`. We bet that
it misses less often. Such bets cannot gain on average, and by Ville's inequality the purse ever
grows from 1 to 1 / (1 - confidence) with a chance of at most 1 - confidence. The forecasts that
size the bets decide only how soon that happens, never whether the guarantee holds.
"""

import math


class Purse:
    """The one error allowance that all the audits of a run share."""

    def __init__(self, confidence: float) -> None:
        self._goal = -math.log(1 - confidence)
        self._log_wealth = 0.0
        self._lowest = 0.0

    @property
    def certifies(self) -> bool:
        return self._log_wealth >= self._goal

    def bet(self, *, missed: bool, expected: float, tolerated: float) -> None:
        """Settle one draw. Both rates must have been fixed before its outcome was known."""
        if expected < tolerated:
            payout = expected / tolerated if missed else (1 - expected) / (1 - tolerated)
            self._log_wealth += math.log(payout)
            self._lowest = min(self._lowest, self._log_wealth)

    def forfeit_gains(self) -> None:
        """End an audit. Its losses carry over; its gains say nothing of the next classifier.

        Even a recovery is forfeit: it may date from after the audit had mended enough rows.
        """
        self._log_wealth = self._lowest

    def draws_needed(self, *, expected: float, tolerated: float) -> float:
        """How many more draws it takes on average to certify, if `expected` is right."""
        if expected >= tolerated:
            return math.inf
        gain = expected * math.log(expected / tolerated)
        gain += (1 - expected) * math.log((1 - expected) / (1 - tolerated))
        return (self._goal - self._log_wealth) / gain if gain > 0 else math.inf
