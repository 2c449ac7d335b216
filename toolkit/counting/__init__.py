"""Answers and checks become figures. We count; the model never does."""

from toolkit.counting.accuracy import Match, Score, compare, score
from toolkit.counting.answers import (
    BLANK,
    Answers,
    Audit,
    Checks,
    Variable,
    Where,
    several,
)
from toolkit.counting.correction import ENOUGH_CHECKS
from toolkit.counting.estimates import FieldCounter, crosstab, means, shares, sizes
from toolkit.counting.findings import (
    Period,
    findings,
    is_vague,
    last_period,
    period_since,
    seen_before,
)
from toolkit.mentions import UNKNOWN
