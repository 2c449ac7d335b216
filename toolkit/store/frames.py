"""A DataFrame as lines of JSON and back, with its index and its cells' types. No pickle."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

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


def encode(frame: pd.DataFrame) -> Iterator[str]:
    index = frame.index
    yield _line({"index": list(index.names), "columns": list(frame.columns)})
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns: list[Any] = [*levels, *(column for _, column in frame.items())]
    for values in columns:
        yield _line({"dtype": str(values.dtype), "values": values.tolist()})


def decode(lines: Iterator[str]) -> pd.DataFrame:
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
