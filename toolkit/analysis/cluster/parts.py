"""The output folder: one Parquet file a partition, and the marks by which workers keep in step."""

import json
import secrets
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from toolkit.analysis.result import STATUSES, Result
from toolkit.analysis.shares import answer_values
from toolkit.errors import ToolkitError, check_format
from toolkit.files import StrPath, atomic_write, check_writable
from toolkit.presets import items_of
from toolkit.tables import as_text, plain_values

FORMAT = 1
_TYPES = {"number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}


@dataclass(frozen=True)
class Folder:
    """`marks` is a hidden folder that lasts as long as the run."""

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

    def check_visible(self) -> None:
        if not self.marks.is_dir():
            raise ToolkitError(f"A worker cannot see {self.path}. Choose a folder that all share.")

    def halt(self) -> None:
        with suppress(OSError):
            (self.marks / "halt").touch()

    def is_halted(self) -> bool:
        return (self.marks / "halt").exists() or not self.marks.is_dir()

    def claim(self, number: int) -> bool:
        """False if this partition was started before in this run."""
        try:
            (self.marks / str(number)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def counts(self, number: int, fingerprint: str) -> dict[str, int] | None:
        """The statuses in a partition's file, if it has one for this input and analysis."""
        about = _about(self._file(number)) if self._file(number).exists() else {}
        return about["counts"] if about.get("fingerprint") == fingerprint else None

    def failed(self, number: int) -> list[int]:
        rows = pq.read_table(self._file(number), filters=pc.field("status") == "error")
        return list(rows.column(0).to_pylist())

    def keep_only(self, numbers: set[int]) -> None:
        """Answers to another input or analysis must not stay among the new ones."""
        for file in set(self.path.glob("part-*.parquet")) - set(map(self._file, numbers)):
            file.unlink()

    def write(
        self, number: int, fingerprint: str, result: Result, dtypes: Any, *, add: bool
    ) -> dict[str, int]:
        """With `add`, the result replaces just the file's failed rows."""
        table = _arrow(result, dtypes)
        if add:
            kept = pq.read_table(self._file(number), filters=pc.field("status") != "error")
            table = pa.concat_tables([kept, table.cast(kept.schema)]).sort_by(table.field(0).name)
        found = Counter(table["status"].to_pylist())
        counts = {status: found[status] for status in STATUSES}
        about = {"format": FORMAT, "fingerprint": fingerprint, "counts": counts}
        with atomic_write(self._file(number)) as draft:
            pq.write_table(table.replace_schema_metadata({"rowsight": json.dumps(about)}), draft)
        return counts

    def _file(self, number: int) -> Path:
        return self.path / f"part-{number:06}.parquet"


def _about(file: Path) -> dict[str, Any]:
    try:
        about: dict[str, Any] = json.loads(pq.read_metadata(file).metadata[b"rowsight"])
    except (OSError, pa.ArrowException, LookupError, TypeError, ValueError):
        raise ToolkitError(
            f"{file} is damaged, or no result of ours. Move it away, or choose another folder."
        ) from None
    check_format(str(file), about.get("format"), FORMAT)
    return about


def _arrow(result: Result, dtypes: Any) -> Any:
    """Types come from the schema and the input, never from values: all files must agree."""
    columns = {}
    for name, column in result.numbered().items():
        if name in result.fields:
            columns[name] = pa.array(answer_values(column), _type(result.fields[str(name)]))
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
