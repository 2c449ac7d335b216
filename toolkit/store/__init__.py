"""What Rowsight keeps on disk: answers that were paid for, past runs and a person's checks."""

from toolkit.store.answers import AnswerCache
from toolkit.store.batches import Batches
from toolkit.store.claims import Claims
from toolkit.store.databases import EMBEDDINGS, PACKS, SPELLINGS, key_of
from toolkit.store.runs import delete_run
from toolkit.store.upkeep import cap, prune, size

__all__ = [
    "EMBEDDINGS",
    "PACKS",
    "SPELLINGS",
    "AnswerCache",
    "Batches",
    "Claims",
    "cap",
    "delete_run",
    "key_of",
    "prune",
    "size",
]
