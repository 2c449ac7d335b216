"""The output folder of a run on Dask, with one Parquet file for each partition."""

import json
import secrets
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from toolkit.errors import ToolkitError, check_format
from toolkit.files import StrPath, atomic_write, check_writable
from toolkit.presets import items_of
from toolkit.results import Result, answer_values, run_of
from toolkit.run import Run, status_counts
from toolkit.tables import as_text, plain_values

FORMAT = 1
_DRAFTS = ".drafts"
_TYPES = {"number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}


class Part(NamedTuple):
    """A partition's file, and how many of its rows have each status."""

    file: Path
    counts: dict[str, int]

    def has_status(self, statuses: list[str]) -> NDArray[np.bool_]:
        return np.isin(pq.read_table(self.file, columns=["status"])[0].to_pylist(), statuses)


@dataclass(frozen=True)
class Folder:
    """The output folder of a run on Dask, which gets one Parquet file for each partition.

    Workers write their files as drafts in a hidden subfolder. The main process moves ("publishes")
    each complete draft into `path`.

    `marks` is another hidden subfolder, which is deleted after the run. Empty files in it say which
    tasks have started, and whether all workers must stop.
    """

    path: Path
    marks: Path

    @classmethod
    @contextmanager
    def for_run(cls, out: StrPath) -> Iterator[Self]:
        path = Path(out).expanduser().resolve()
        folder = cls(path, path / f".run-{secrets.token_hex(6)}")
        for file in path.rglob("*.parquet"):
            _about(file)
        check_writable(folder.marks / "halt")
        try:
            yield folder
        finally:
            shutil.rmtree(folder.marks, ignore_errors=True)
            with suppress(OSError):  # if drafts are left, the next run continues from them
                (path / _DRAFTS).rmdir()

    def check_visible(self) -> None:
        if not self.marks.is_dir():
            raise ToolkitError(
                f"A Dask worker cannot reach {self.path}. Choose a folder that all workers share."
            )

    def halt(self) -> None:
        with suppress(OSError):
            (self.marks / "halt").touch()

    def is_halted(self) -> bool:
        return (self.marks / "halt").exists() or not self.marks.is_dir()

    def claim(self, task: str) -> bool:
        """Mark a task as started. Returns False if this run had already started it."""
        try:
            (self.marks / task).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def find(self, number: int, fingerprints: list[str]) -> Part | None:
        """Return the output file that already exists for partition `number`, or None.

        A file counts only if it records one of `fingerprints`, the hashes of the current rows and
        settings.
        """
        for file in filter(Path.exists, (self._draft(number), self._file(number))):
            if (about := _about(file)).get("fingerprint") in fingerprints:
                return Part(file, about["counts"])
        return None

    def outdated(self, fingerprints: dict[int, list[str]]) -> list[Path]:
        """List the output files that were made from other rows or settings than the current ones.

        `fingerprints` has the hashes of the current rows and settings, by partition number. As a
        side effect, any draft of such a file, left by an interrupted run, is deleted.
        """
        wanted = {self._file(number): found for number, found in fingerprints.items()}
        for number, found in fingerprints.items():
            draft = self._draft(number)
            if draft.exists() and _about(draft)["fingerprint"] not in found:
                draft.unlink()
        files = self.path.glob("part-*.parquet")
        return [file for file in files if _about(file)["fingerprint"] not in wanted.get(file, ())]

    def publish(self, numbers: Iterable[int], outdated: Iterable[Path] = ()) -> None:
        for file in outdated:
            file.unlink()
        for number in numbers:
            with suppress(FileNotFoundError):  # it is published already
                self._draft(number).replace(self._file(number))

    def write(
        self,
        number: int,
        fingerprint: str,
        result: Result,
        dtypes: Any,
        earlier: tuple[Part, list[str]] | None,
    ) -> dict[str, int]:
        """Write the `result` of partition `number` to a hidden draft of its output file.

        `earlier` is given when only some rows were run again. It holds the partition's existing
        file, and the statuses of those rows, such as "error". They are replaced by the rows of
        `result`, and the file's other rows are kept. Returns how many rows of the new file have
        each status.
        """
        table = _arrow(run_of(result), dtypes)
        if earlier:
            part, statuses = earlier
            places = np.arange(sum(part.counts.values()))
            places[part.has_status(statuses)] = len(places) + np.arange(len(table))
            before = pq.read_table(part.file).select(table.column_names).cast(table.schema)
            table = pa.concat_tables([before, table]).take(places)
        counts = status_counts(Counter(table["status"].to_pylist()))
        about = {"format": FORMAT, "fingerprint": fingerprint, "counts": counts}
        with atomic_write(self._draft(number)) as draft:
            pq.write_table(table.replace_schema_metadata({"rowsight": json.dumps(about)}), draft)
        return counts

    def _draft(self, number: int) -> Path:
        return self.path / _DRAFTS / f"part-{number:06}"

    def _file(self, number: int) -> Path:
        return self.path / f"part-{number:06}.parquet"


def _about(file: Path) -> dict[str, Any]:
    try:
        about: dict[str, Any] = json.loads(pq.read_metadata(file).metadata[b"rowsight"])
    except (OSError, pa.ArrowException, LookupError, TypeError, ValueError):
        raise ToolkitError(
            f"{file} is damaged, or is not a Rowsight result. Move it, or choose another folder."
        ) from None
    check_format(str(file), about.get("format"), FORMAT)
    return about


def _arrow(run: Run, dtypes: Any) -> Any:
    """Convert a run's result to an Arrow table, to be written as one partition's Parquet file.

    The column types come from the answer's schema and the input's `dtypes`, not from the values, so
    that the files of all partitions have the same types.
    """
    # Checks are left out, since each worker's store may hold different ones.
    columns = {} if run.analysis.group_by else {"row_number": pa.array(run.units["number"])}
    for name, column in run.frame.items():
        if name in run.fields:
            columns[name] = pa.array(answer_values(column), _type(run.fields[str(name)]))
        elif name == "quote_rows" and run.analysis.group_by:
            columns[name] = pa.array(column, pa.list_(pa.int64()))
        else:
            columns[str(name)] = _source_column(column, dtypes.get(name))
    return pa.table(columns)


def _source_column(column: "pd.Series[Any]", source_dtype: Any) -> Any:
    if column.dtype != object:
        return pa.array(column)
    if source_dtype is not None and source_dtype.kind in "biuf":  # a group's key
        with suppress(TypeError, ValueError):
            return pa.array(column.astype(source_dtype))
    texts = [None if value is None else as_text(value) for value in plain_values(column)]
    return pa.array(texts, pa.string())


def _type(spec: dict[str, Any]) -> Any:
    if spec["type"] == "array":
        return pa.list_(_type(items_of(spec)))
    if spec["type"] == "object":
        return pa.struct({name: _type(field) for name, field in spec["properties"].items()})
    if "values" in spec:
        return pa.infer_type(spec["values"])
    return _TYPES.get(spec["type"], pa.string())
