"""The provider batches that were submitted and not yet used up, one small file each."""

import json
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock

from toolkit.errors import ToolkitError, check_format
from toolkit.files import home, write_text

FORMAT = 1
_KEPT_FOR = 31 * 86_400  # seconds; by then the provider has deleted the results


class Batches:
    """The records of one `owner`: a digest of the model, its settings and the schema.

    A record has its `name`, the batch's `file` and `id`, its `requests`, those that a run has
    `booked`, and whether it was `cancelled`. Whoever submits holds the `lock`.
    """

    def __init__(self, owner: str) -> None:
        self._owner, self._folder = owner[:32], home() / "batches"

    def load(self) -> list[dict[str, Any]]:
        """Oldest first."""
        for path in self._folder.glob("*.json"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _KEPT_FOR:
                    path.unlink()
        paths = sorted(self._folder.glob(f"{self._owner}-*.json"))
        return [record for path in paths if (record := _read(path))]

    def save(self, record: dict[str, Any]) -> None:
        record.setdefault("name", f"{self._owner}-{time.time_ns()}-{secrets.token_hex(3)}")
        write_text(self._path(record), json.dumps({**record, "format": FORMAT}))

    def delete(self, record: dict[str, Any]) -> None:
        self._path(record).unlink(missing_ok=True)

    def lock(self) -> AsyncFileLock:
        """Held by one run at a time, and given up by the system if that is killed."""
        return AsyncFileLock(self._folder / f"{self._owner}.lock", run_in_executor=False)

    def _path(self, record: dict[str, Any]) -> Path:
        return self._folder / f"{record['name']}.json"


def _read(path: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:  # another run has just used it up
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise ToolkitError(
            f"The record of a submitted batch, {path}, is damaged ({error}). "
            "Delete it to submit its questions again."
        ) from error
    check_format(str(path), record.get("format"), FORMAT)
    return record | {"name": path.stem}
