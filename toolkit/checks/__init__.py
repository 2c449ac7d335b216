"""People's checks of a run's answers: storing, sampling, reviewing and importing them."""

from toolkit.checks.export_format import STAMP_COLUMN, check_columns, stamp
from toolkit.checks.importing import Changes, from_run, import_checks
from toolkit.checks.labels import Checked, given_checks
from toolkit.checks.lessons import lessons_of
from toolkit.checks.pairing import shared_rows
from toolkit.checks.review import Item, Review
from toolkit.checks.sampling import evidence
from toolkit.checks.storage import ColumnChecks, Offer, PassageAnswer, correct, last_entries
from toolkit.checks.teacher import Teacher
from toolkit.checks.tuning import mark_of, tuned_on
from toolkit.checks.values import NO_VALUES, as_cell

__all__ = [
    "NO_VALUES",
    "STAMP_COLUMN",
    "Changes",
    "Checked",
    "ColumnChecks",
    "Item",
    "Offer",
    "PassageAnswer",
    "Review",
    "Teacher",
    "as_cell",
    "check_columns",
    "correct",
    "evidence",
    "from_run",
    "given_checks",
    "import_checks",
    "last_entries",
    "lessons_of",
    "mark_of",
    "shared_rows",
    "stamp",
    "tuned_on",
]
