"""Writing an export over an existing file without losing anything that the file held.

The store keeps a receipt for each file that Rowsight writes, named after the file's hash. A file
with no receipt was made or edited by someone else. A receipt also says how many rows were answered,
so that a trial on five rows does not destroy the export of a full run.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from toolkit.errors import warn
from toolkit.files import StrPath, atomic_write, check_writable, home
from toolkit.tables.limits import digest

_RECEIPT_FORMAT = 1


class Coverage(NamedTuple):
    """How complete an exported result is, used to decide whether it may overwrite an older export.

    Attributes:
        answered: The number of rows, or groups of rows, that have an answer.
        is_partial: Whether some rows were never processed, because of a row limit, a sample, a
            selection of rows or a stopped run.
        has_failures: Whether any row failed.
        input_digest: The hash of the file that the table was read from, if there was one.
    """

    answered: int
    is_partial: bool = False
    has_failures: bool = False
    input_digest: str | None = None

    def is_less_than(self, old: "Coverage | None") -> bool:
        """Whether overwriting an older export with this one could lose answers.

        `old` describes the older export, or is None if nothing is known about it. Fewer answers do
        not count as a loss if this is a complete run on a different input file, since next month's
        file may simply be shorter.
        """
        is_incomplete = self.is_partial or self.has_failures
        if old is None:
            return is_incomplete
        if self.is_partial and not old.is_partial:
            return True
        is_same_input = self.input_digest == old.input_digest
        return self.answered < old.answered and (is_incomplete or is_same_input)


@contextmanager
def replacing(path: StrPath, coverage: Coverage | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to, and move that file to `path` if the block succeeds.

    A file that is already at `path` is overwritten only if Rowsight wrote it, nobody has edited it,
    and `coverage` shows that no answers would be lost. Otherwise it is renamed and kept, as in
    `answers.old-1.xlsx`.
    """
    target, receipts, kept = Path(path).expanduser(), home() / "exports", None
    check_writable(target)
    with atomic_write(target) as draft:
        yield draft
        must_keep = _must_keep(target, receipts, coverage)
        _write_receipt(receipts / digest(draft), coverage)
        if must_keep:
            names = (target.with_stem(f"{target.stem}.old-{number}") for number in count(1))
            kept = target.replace(next(name for name in names if not name.exists()))
    if kept:
        warn(f"The file that was at {target} is kept beside it, as {kept.name}.")


def _must_keep(target: Path, receipts: Path, coverage: Coverage | None) -> bool:
    if not target.exists() or not target.stat().st_size:
        return False
    receipt = receipts / digest(target)
    if not receipt.exists():
        return True
    return coverage is not None and coverage.is_less_than(_read_receipt(receipt))


def _read_receipt(receipt: Path) -> Coverage | None:
    """Read the `Coverage` from a receipt, the small file that records an earlier export.

    Returns None if it has none, as for a plain table or an export by version 0.2.0.
    """
    with suppress(ValueError, KeyError, TypeError):
        content = json.loads(receipt.read_bytes())
        if content["format"] == _RECEIPT_FORMAT:
            return Coverage(**content["coverage"])
    return None


def _write_receipt(receipt: Path, coverage: Coverage | None) -> None:
    content = {"format": _RECEIPT_FORMAT, "coverage": coverage._asdict()} if coverage else None
    # A full store must not cost the user the export. Without a receipt, the file is only kept
    # once more than it needs to be.
    with suppress(OSError):
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(json.dumps(content) if content else "", encoding="utf-8")
