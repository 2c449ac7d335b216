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
from toolkit.files import atomic_write, home

FORMAT = 1
_SUFFIX = ".jsonl.gz"
_TAG = "__rowsight__"
# A subclass comes before its parent.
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
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def save_run(run_id: str, about: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
    with (
        atomic_write(_folder() / f"{run_id}{_SUFFIX}") as draft,
        gzip.open(draft, "wt", encoding="ascii", compresslevel=1) as file,
    ):
        print(json.dumps({"format": FORMAT, "about": about, "tables": list(tables)}), file=file)
        for table in tables.values():
            file.writelines(_encode(table))


def load_run(run_id: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    with _opened(_path(run_id)) as (head, lines):
        return head["about"], {name: _decode(lines) for name in head["tables"]}


def describe_runs() -> Iterator[dict[str, Any]]:
    """What each readable run says of itself, newest first."""
    for path in reversed(run_files()):
        with suppress(ToolkitError), _opened(path) as (head, _):
            yield head["about"]


def delete_run(run_id: str) -> None:
    """Delete a past run. Its answers stay in the cache.

    Args:
        run_id: As `toolkit.history()` lists it.

    Example:
        toolkit.store.delete_run(result.run_id)
    """
    _path(run_id).unlink()


def run_files() -> list[Path]:
    """Oldest first."""
    dated = []
    for path in _folder().glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # another kernel may be pruning
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated)]


def _folder() -> Path:
    folder = home() / "runs"
    with suppress(OSError):  # a full disk is reported by the write that follows
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _path(run_id: str) -> Path:
    paths = {path.name.removesuffix(_SUFFIX): path for path in reversed(run_files())}
    if run_id not in paths:
        raise unknown("run", run_id, paths)
    return paths[run_id]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Iterator[str]]]:
    try:
        with gzip.open(path, "rt", encoding="ascii") as lines:
            head = json.loads(next(lines))
            check_format(f"The run {path}", head["format"], FORMAT)
            yield head, lines
    except (OSError, EOFError, zlib.error, ValueError, LookupError, StopIteration) as error:
        raise ToolkitError(
            f"The saved run {path} is damaged ({error}). Run its analysis again: "
            "the answers in the cache cost nothing."
        ) from error


def _encode(frame: pd.DataFrame) -> Iterator[str]:
    """As lines of JSON, with its index and its cells' types. No pickle."""
    index = frame.index
    yield _line({"index": list(index.names), "columns": list(frame.columns)})
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns: list[Any] = [*levels, *(column for _, column in frame.items())]
    for values in columns:
        yield _line({"dtype": str(values.dtype), "values": values.tolist()})


def _decode(lines: Iterator[str]) -> pd.DataFrame:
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
    with suppress(TypeError, ValueError, ImportError):  # such a dtype's cells stay as they are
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
