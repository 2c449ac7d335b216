"""What to tell the user when the store's disk or one of its databases fails."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import diskcache

from toolkit.errors import ToolkitError

DISK_ERRORS = (OSError, sqlite3.Error, diskcache.Timeout)


@contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except DISK_ERRORS as error:
        damaged = type(error) is sqlite3.DatabaseError
        advice = "Move it away" if damaged else "Free some disk space"
        raise ToolkitError(
            f"Cannot {action} in {path}: {error}. {advice}, or set ROWSIGHT_HOME to another folder."
        ) from error
