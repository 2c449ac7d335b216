"""A plan becomes answers: from the cache, the model, or whoever answers in its place."""

from toolkit.asking.asker import Asker, Stop, converse
from toolkit.asking.engine import Answerer, Engine, Tally, by_model
from toolkit.asking.estimate import Estimate, estimate, pace_of
from toolkit.asking.memory import Outcome
from toolkit.asking.plan import (
    FileTable,
    Plan,
    Question,
    Selection,
    make_plan,
    masked,
    random_order,
    row_numbers,
    source_of,
)

__all__ = [
    "Answerer",
    "Asker",
    "Engine",
    "Estimate",
    "FileTable",
    "Outcome",
    "Plan",
    "Question",
    "Selection",
    "Stop",
    "Tally",
    "by_model",
    "converse",
    "estimate",
    "make_plan",
    "masked",
    "pace_of",
    "random_order",
    "row_numbers",
    "source_of",
]
