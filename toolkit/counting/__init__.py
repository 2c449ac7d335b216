"""Turns answers and checks into figures. All counting is done here, and never by a model."""

from toolkit.counting.accuracy import Match, Score, can_score, compare, score
from toolkit.counting.answers import BLANK, Answers, Audit, Checks, Where, is_vague, several
from toolkit.counting.correction import ENOUGH_CHECKS
from toolkit.counting.drivers import driver_means
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Variable
from toolkit.counting.findings import Period, findings, last_period, period_since, seen_before
from toolkit.counting.shown import percent, share_caption
from toolkit.counting.tables import crosstab, means, overview, shares, sizes
from toolkit.mentions import UNKNOWN
