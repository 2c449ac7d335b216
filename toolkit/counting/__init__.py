"""Computes shares, means and significance tests from a run's answers and people's checks.

All counting is done in this package, and never by a model.
"""

from toolkit.counting.accuracy import Match, Score, can_score, compare, score
from toolkit.counting.answers import BLANK, Answers, Audit, Checks, Where, is_vague, several
from toolkit.counting.correction import ENOUGH_CHECKS
from toolkit.counting.drivers import driver_means
from toolkit.counting.estimates import FieldCounter, Figure, Figures
from toolkit.counting.fields import Variable
from toolkit.counting.findings import Scope, Search, is_about_leftovers
from toolkit.counting.measures import Measure
from toolkit.counting.pairwise import pairwise
from toolkit.counting.periods import without_stray_dates
from toolkit.counting.records import Finding, Withheld
from toolkit.counting.shown import percent, share_caption
from toolkit.counting.tables import crosstab, means, overview, shares, sizes
from toolkit.counting.waves import Baseline, overlap_of
from toolkit.mentions import UNKNOWN
