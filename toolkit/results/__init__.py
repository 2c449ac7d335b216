"""What the user holds after a run, and its exports."""

from toolkit.results.assembly import assemble, result_of
from toolkit.results.result import STATUSES, About, Result, headline
from toolkit.results.review import Review
from toolkit.results.shares import answer_values

__all__ = [
    "STATUSES",
    "About",
    "Result",
    "Review",
    "answer_values",
    "assemble",
    "headline",
    "result_of",
]
