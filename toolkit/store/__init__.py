"""What Rowsight keeps on disk: cached model answers, past runs, and people's checks.

A check is a person's confirmation or correction of one of the model's answers.
"""

from toolkit.store.answers import AnswerCache
from toolkit.store.batches import Batches
from toolkit.store.caches import VectorCache
from toolkit.store.erasing import erase
from toolkit.store.folder import Store, user_store
from toolkit.store.upkeep import cap, delete_run, prune, size

__all__ = [
    "AnswerCache",
    "Batches",
    "Store",
    "VectorCache",
    "cap",
    "delete_run",
    "erase",
    "prune",
    "size",
    "user_store",
]
