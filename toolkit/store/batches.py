"""Records of the provider batches whose answers are still awaited, one small file each."""

import json
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import AsyncFileLock

from toolkit.errors import ToolkitError, check_format
from toolkit.files import make_private_folder, write_text

FORMAT = 1
_KEPT_FOR = 31 * 86_400  # seconds; by then the provider has deleted the results


class Batches:
    """Files that record the jobs submitted to a provider's Batch API, so a run can resume them.

    One object covers one `owner`: a hash of the model, its settings and the answer schema. Each
    record has a `name`, the provider's ids for the uploaded `file` and for the batch (`id`), and
    the ids of its `requests`. `booked` lists the requests whose cost a run has already counted, and
    `cancelled` says whether the batch was cancelled.
    """

    def __init__(self, folder: Path, owner: str) -> None:
        self._folder, self._owner = folder, owner[:32]

    def load(self) -> list[dict[str, Any]]:
        """The records that have not expired, oldest first."""
        paths = sorted(self._folder.glob(f"{self._owner}-*.json"))
        return [record for path in paths if not _has_expired(path) and (record := _read(path))]

    def save(self, record: dict[str, Any]) -> None:
        make_private_folder(self._folder.parent)
        for path in filter(_has_expired, self._folder.glob("*.json")):
            with suppress(OSError):
                path.unlink()
        record.setdefault("name", f"{self._owner}-{time.time_ns()}-{secrets.token_hex(3)}")
        write_text(self._path(record), json.dumps({**record, "format": FORMAT}))

    def delete(self, record: dict[str, Any]) -> None:
        self._path(record).unlink(missing_ok=True)

    def lock(self) -> AsyncFileLock:
        """The lock to hold while submitting. The system releases it if the process is killed."""
        return AsyncFileLock(self._folder / f"{self._owner}.lock", run_in_executor=False)

    def _path(self, record: dict[str, Any]) -> Path:
        return self._folder / f"{record['name']}.json"


def _has_expired(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_mtime < time.time() - _KEPT_FOR
    return False


def _read(path: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:  # another run has just collected the batch
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise ToolkitError(
            f"The record of a submitted batch, {path}, is damaged ({error}). "
            "Delete it to submit its rows again."
        ) from error
    check_format(str(path), record.get("format"), FORMAT)
    return record | {"name": path.stem}
