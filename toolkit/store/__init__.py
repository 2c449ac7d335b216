"""What Rowsight keeps on disk: answers that were paid for, and past runs."""

from toolkit.store.answers import Answers
from toolkit.store.runs import delete_run
from toolkit.store.upkeep import cap, prune, size

__all__ = ["Answers", "cap", "delete_run", "prune", "size"]
