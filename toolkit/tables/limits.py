"""Limits on a file's size, checked before it is loaded, and the error for unreadable files."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolkit.errors import ToolkitError

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_CELLS = 25_000_000
CHUNK_BYTES = 1 << 21


class UnreadableError(ToolkitError):
    """Raised when a file cannot be read. Its message gives only the reason.

    The caller later puts "Cannot read FILE: " in front of that reason.
    """


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Report any error in the block as a damaged file.

    A damaged file can raise any kind of error. A panic in the Rust workbook reader is not even an
    `Exception`.
    """
    try:
        yield
    except (ToolkitError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise UnreadableError(f"it is damaged ({error}). Save or export it again.") from error


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def digest(path: Path) -> str:
    """The SHA-256 hash of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_file_size(size: int) -> None:
    _check_bytes("it takes", size, MAX_FILE_BYTES)


def check_unpacked_size(size: int) -> None:
    _check_bytes("it unpacks to", size, MAX_UNPACKED_BYTES)


def check_cells(rows: int, columns: int) -> None:
    """Refuse a table whose rows times columns exceed the limit."""
    if rows * columns > MAX_CELLS:
        raise UnreadableError(
            f"it spans at least {rows:,} rows by {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Split it, or delete stray cells far from the table."
        )


def check_cell_count(cells: int) -> None:
    """Refuse a file with more cells than the limit."""
    if cells > MAX_CELLS:
        raise UnreadableError(f"it holds more than the limit of {MAX_CELLS:,} cells. Split it.")


def _check_bytes(verb: str, size: int, limit: int) -> None:
    if size > limit:
        sizes = f"{size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB"
        raise UnreadableError(f"{verb} {sizes}. Split it into smaller files.")
