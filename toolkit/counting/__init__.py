"""Answers and checks become figures. We count; the model never does."""

from toolkit.counting.answers import BLANK, UNKNOWN, Answers, Audit, Checks, Field
from toolkit.counting.correction import ENOUGH_CHECKS
from toolkit.counting.estimates import crosstab, shares
from toolkit.counting.scores import Match, Score, compare, score

__all__ = [
    "BLANK",
    "ENOUGH_CHECKS",
    "UNKNOWN",
    "Answers",
    "Audit",
    "Checks",
    "Field",
    "Match",
    "Score",
    "compare",
    "crosstab",
    "score",
    "shares",
]
