"""A record of the cache entries that each run used, so that erasing a run can find them."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from toolkit.digests import Keys
from toolkit.errors import check_format
from toolkit.files import atomic_write, make_private_folder
from toolkit.store.databases import reporting

FORMAT = 1


class UsedKeys:
    """Collects the keys that one run looks up or writes. Any thread may add to it."""

    def __init__(self) -> None:
        self._keys = array("q")

    def add(self, keys: Iterable[int]) -> None:
        self._keys.extend(keys)

    def distinct(self) -> Keys:
        return np.unique(np.frombuffer(self._keys.tobytes(), np.int64))


class UseFiles:
    """Stores which cache entries each run used, in one file for each run or other work.

    A file is an array of 64-bit numbers: the format version, and then the entries' keys.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, run_id: str, keys: Keys) -> None:
        make_private_folder(self.folder)
        with atomic_write(self._path(run_id)) as draft:
            draft.write_bytes(np.append(FORMAT, keys).astype("<i8").tobytes())

    def load(self, run_id: str) -> set[int]:
        path = self._path(run_id)
        with reporting("read what a run used", path):
            version, *keys = np.fromfile(path, "<i8").tolist() or [FORMAT]
        check_format(str(path), version, FORMAT)
        return set(keys)

    def run_ids(self) -> set[str]:
        return {path.stem for path in self.folder.glob("*.keys")}

    def delete(self, run_id: str) -> None:
        self._path(run_id).unlink(missing_ok=True)

    def _path(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.keys"
