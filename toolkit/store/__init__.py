"""What Rowsight keeps on disk: answers that were paid for, past runs, and people's checks."""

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
