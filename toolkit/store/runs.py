"""Past runs: one file each, holding its description and then its tables, column by column."""

import base64
import gzip
import json
import secrets
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolkit.errors import ToolkitError, check_format, unknown
from toolkit.files import atomic_write, make_private_folder
from toolkit.store import migrations
from toolkit.store.records import Description, Tables

FORMAT = 1
SUFFIX = ".jsonl.gz"
READ_ERRORS = (OSError, EOFError, zlib.error, ValueError, LookupError, StopIteration)
_TIME_IN_ID = "%Y%m%d-%H%M%S"
_TAG = "__rowsight__"
# How to write and read the types that JSON lacks. A subclass must come before its parent.
_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "duration": (timedelta, lambda value: str(pd.Timedelta(value)), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
}


def new_run_id() -> str:
    """Make a unique run id that sorts by time.

    It is the date and time in UTC, then the microsecond and three random digits in hexadecimal.
    """
    now = datetime.now(UTC)
    return f"{now:{_TIME_IN_ID}}-{now.microsecond:05x}{secrets.randbits(12):03x}"


def start_time(run_id: str) -> float:
    """The second in which a run started, in Unix time. 0 if the id does not say."""
    with suppress(ValueError):
        started = datetime.strptime(run_id.rpartition("-")[0], _TIME_IN_ID)
        return started.replace(tzinfo=UTC).timestamp()
    return 0.0


class RunFiles:
    """A `RunStore` that keeps each run in a compressed file of JSON lines."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(
        self, run_id: str, description: Description, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        make_private_folder(self.folder)
        write_tables(self.folder / f"{run_id}{SUFFIX}", description, tables)

    def load(self, run_id: str) -> tuple[Description, Tables]:
        path = self.path(run_id)
        with _reporting_damage(path):
            return migrations.upgrade_run(*read_tables(path))

    def describe(self) -> Iterator[Description]:
        for path in reversed(self.paths().values()):
            with suppress(ToolkitError), _reporting_damage(path):
                yield migrations.upgrade_description(read_description(path))

    def paths(self) -> dict[str, Path]:
        """Each run's file by its id, oldest first."""
        found = []
        for path in self.folder.glob(f"*{SUFFIX}"):
            run_id = path.name.removesuffix(SUFFIX)
            with suppress(FileNotFoundError):  # another process may be pruning
                # Copying a store changes the files' dates, so these only break ties.
                found.append((migrations.time_in(run_id), path.stat().st_mtime_ns, run_id, path))
        return {run_id: path for *_, run_id, path in sorted(found)}

    def path(self, run_id: str) -> Path:
        paths = self.paths()
        if run_id not in paths:
            raise unknown("run", run_id, reversed(paths))
        return paths[run_id]


def write_tables(path: Path, description: Description, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write a description and some tables to one compressed file, completely or not at all."""
    head = {"format": FORMAT, "about": description, "tables": list(tables)}
    with (
        atomic_write(path) as draft,
        gzip.open(draft, "wt", encoding="ascii", compresslevel=1) as file,
    ):
        print(json.dumps(head), file=file)
        for table in tables.values():
            file.writelines(encode_table(table))


def read_tables(path: Path) -> tuple[Description, Tables]:
    """Read what `write_tables` wrote. A missing or damaged file raises one of `READ_ERRORS`."""
    with _opened(path) as (head, lines):
        return head["about"], {name: decode_table(lines) for name in head["tables"]}


def read_description(path: Path) -> Description:
    """Like `read_tables`, but only the description, which is quick to read."""
    with _opened(path) as (head, _):
        return dict(head["about"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Iterator[str]]]:
    with gzip.open(path, "rt", encoding="ascii") as lines:
        head = json.loads(lines.readline())
        check_format(f"The file {path}", head["format"], FORMAT)
        yield head, lines


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise ToolkitError(
            f"The saved run {path} is damaged ({error}). Run its analysis again: "
            "the answers in the cache cost nothing."
        ) from error


def encode_table(frame: pd.DataFrame) -> Iterator[str]:
    """A table as lines of JSON that keep its index and the types of its cells."""
    index = frame.index
    yield _line({"index": list(index.names), "columns": list(frame.columns)})
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns: list[Any] = [*levels, *(column for _, column in frame.items())]
    for values in columns:
        yield _line({"dtype": str(values.dtype), "values": values.tolist()})


def decode_table(lines: Iterator[str]) -> pd.DataFrame:
    """Read the lines that `encode_table` wrote."""
    head = json.loads(next(lines))
    levels = [_column(next(lines)) for _ in head["index"]]
    index = pd.MultiIndex.from_arrays(levels, names=head["index"])
    frame = pd.DataFrame({name: _column(next(lines)) for name in head["columns"]}, levels[0].index)
    return frame.set_axis(index if len(levels) > 1 else pd.Index(levels[0], name=index.names[0]))


def _line(content: dict[str, Any]) -> str:
    return json.dumps(content, default=_tagged, skipkeys=True) + "\n"


def _column(line: str) -> "pd.Series[Any]":
    content = json.loads(line, object_hook=_untagged)
    column = pd.Series(content["values"], dtype=object)
    with suppress(TypeError, ValueError, ImportError):  # then the cells stay plain objects
        return column.astype(content["dtype"])
    return column


def _tagged(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {_TAG: name, "text": write(value)}
    return str(value)


def _untagged(content: dict[str, Any]) -> Any:
    return _TYPES[content[_TAG]][2](content["text"]) if _TAG in content else content
