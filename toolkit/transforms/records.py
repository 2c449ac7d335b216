"""Records, the paths to their fields, and conversion between records and DataFrames."""

import json
import math
import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from copy import deepcopy
from itertools import repeat
from operator import is_
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables import cells_of, column_of

Record = dict[str, Any]

MAX_COLUMNS = 16_384  # A worksheet's width.
MAX_GAPS = 50_000_000
MAX_NESTING = 100
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
SCALARS = frozenset({str, int, float, bool, type(None), pd.Timestamp})


class Failed(ValueError):
    """A transformer's failure on one record.

    `count` is the number of errors to count. `records`, if given, replace the failed record.
    """

    def __init__(self, message: str, count: int = 1, records: list[Record] | None = None) -> None:
        super().__init__(message)
        self.count = count
        self.records = records


class Field:
    """The path to a field in a record, such as "customer.city".

    Dots and spaces separate the levels. If the record has a top-level field whose name is the whole
    path, that field is used.

    Args:
        key: The path, such as "customer.city".

    Example:
        city = toolkit.transforms.Field("customer.city")
        city.write({"customer": {}}, "Leeds")
    """

    # Whether the chain that is being loaded will run on a table: a frame, or a scenario's rows.
    in_frame = ContextVar("in_frame", default=False)

    def __init__(self, key: str) -> None:
        self.key = key
        self._whole = (key,)
        self._pieces = tuple(key.replace(".", " ").split()) or self._whole
        self._is_plain = self._pieces == self._whole
        # In a table, "Order date" means a column, and not `date` inside a new object `Order`.
        self._is_column = self.in_frame.get() and " " in key.strip()
        if len(self._pieces) > MAX_NESTING:
            raise ValueError(f"The path {show(key)} is {TOO_DEEP}.")

    @classmethod
    def listed(cls, keys: str) -> list[Self]:
        """Make a `Field` for each path in a comma-separated list."""
        return [cls(key.strip()) for key in keys.split(",") if key.strip()]

    def path(self, record: Record) -> tuple[str, ...]:
        is_column = self._is_column and not isinstance(record.get(self._pieces[0]), dict)
        return self._whole if is_column or self.key in record else self._pieces

    def find(self, record: Record) -> tuple[Record, str] | None:
        """Return the dict that holds the field and the field's key in it, or None if absent."""
        if self.key in record:
            return record, self.key
        if self._is_plain:
            return None
        holder: Any = record
        for piece in self._pieces[:-1]:
            if not isinstance(holder := holder.get(piece), dict):
                return None
        name = self._pieces[-1]
        return (holder, name) if name in holder else None

    def locate(self, record: Record) -> tuple[Record, str]:
        """Like `find`, but raises ValueError if the field is absent."""
        if found := self.find(record):
            return found
        raise ValueError(f"there is no field {self.key!r}")

    def text(self, record: Record) -> tuple[Record, str, str]:
        """Return the dict that holds the field, the field's key in that dict, and its text.

        Args:
            record: The record to read. Raises ValueError if the field is absent or is not text.

        Example:
            city = toolkit.transforms.Field("customer.city")
            holder, name, text = city.text({"customer": {"city": "Leeds"}})
        """
        holder, name = (record, self.key) if self.key in record else self.locate(record)
        if not isinstance(value := holder[name], str):
            raise ValueError(f"{self.key!r} holds {show(value)}, not text")
        return holder, name, value

    def write(self, record: Record, value: Any) -> None:
        """Set the field's value, creating any missing parent dicts."""
        if self._is_plain:
            record[self.key] = value
        else:
            write_at(record, self.path(record), value)


def write_at(record: Record, path: Sequence[str], value: Any) -> None:
    holder = record if len(path) == 1 else descend(record, path[:-1])
    holder[path[-1]] = value


def descend(record: Record, path: Sequence[str]) -> Record:
    """Return the dict at `path`, creating it if it is missing."""
    holder: Any = record
    for piece in path:
        if not isinstance(holder := holder.setdefault(piece, {}), dict):
            raise ValueError(f"cannot write inside {piece!r}: it holds {show(holder)}")
    return holder  # type: ignore[no-any-return]


def add(holder: Record, name: str, value: Any, suffixes: Iterable[object]) -> None:
    """Store `value` in the dict `holder` under `name`, adding a suffix if that key is taken."""
    if name in holder:
        name = next(free for suffix in suffixes if (free := f"{name}{suffix}") not in holder)
    holder[name] = value


def clone(value: Any, depth: int = 1) -> Any:
    """Make a deep copy in which numpy numbers and pandas blanks become plain Python values."""
    if type(value) in SCALARS:
        return value
    if depth > MAX_NESTING:
        raise ToolkitError(f"A record is {TOO_DEEP}, or contains itself. Flatten it first.")
    if type(value) is dict and SCALARS.issuperset(map(type, value.values())):
        return value.copy()
    if isinstance(value, Mapping):
        return {name: clone(member, depth + 1) for name, member in value.items()}
    if isinstance(value, list | np.ndarray):
        return [clone(item, depth + 1) for item in value]
    if isinstance(value, np.floating):
        return float(str(value))  # item() would make 0.10000000149 of a float32's 0.1
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return value.item()
    if isinstance(value, tuple) or not isinstance(value, Hashable):
        return deepcopy(value)
    return None if value is pd.NA or value is pd.NaT else value


def finite(number: Any) -> float:
    if not math.isfinite(result := float(number)):
        raise ValueError(f"{show(number)} is too large a number, or not a number")
    return result


_JSON = json.JSONDecoder(parse_float=finite, parse_constant=finite)


def parse_json(text: str) -> Any:
    try:
        value = _JSON.decode(text.strip())
        # `clone` checks the depth. Only a text with that many brackets can be too deep.
        return clone(value) if text.count("{") + text.count("[") > MAX_NESTING else value
    except json.JSONDecodeError as error:
        raise ValueError(f"{show(text)} is not JSON: {error.msg}") from error
    except (RecursionError, ToolkitError):
        raise ValueError(f"the JSON is {TOO_DEEP}") from None


def show(value: object) -> str:
    """Write a value briefly, for an error message."""
    return "a blank" if value is None else reprlib.repr(value)


class SourceFrame:
    """The input DataFrame, kept so that the output can have the same index and dtypes."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if twice := [name for name, n in Counter(map(str, frame.columns)).items() if n > 1]:
            raise ToolkitError(f"Several columns are named {twice[0]!r}. Rename or drop them.")
        self.frame = frame.copy(deep=False)
        self._labels = {str(label): label for label in frame.columns}
        self._values = {str(label): _cells(column) for label, column in frame.items()}

    def records(self) -> list[Record]:
        names = list(self._values)
        columns = [_copied(values) for values in self._values.values()]
        rows = zip(*columns, strict=True) if names else [()] * len(self.frame)
        return list(map(dict, map(zip, repeat(names), rows)))

    def rebuild(self, records: list[Record], origins: Sequence[int]) -> pd.DataFrame:
        """Build a DataFrame of `records`. `origins` gives the input row that each came from."""
        rows = self.frame if isinstance(origins, range) else self.frame.iloc[list(origins)]
        if not records:
            return rows.copy()
        if len(set(origins)) < len(origins):
            rows = rows.reset_index(drop=True)
        names = _column_order(records)
        gone = [name for name in self._values if name not in names]
        columns = {}
        for name in names:
            values = list(map(dict.get, records, repeat(name)))
            same = (old for old in [name, *gone] if self._holds(old, values, origins))
            old = next(same, None)
            column = column_of(values, nullable=True) if old is None else rows[self._labels[old]]
            columns[self._labels.get(name, name)] = column.reset_index(drop=True)
        frame = pd.DataFrame(columns, index=range(len(records))).set_axis(rows.index)
        frame.columns.names = self.frame.columns.names[: frame.columns.nlevels]
        frame.attrs = dict(self.frame.attrs)
        return frame

    def _holds(self, name: str, values: list[Any], origins: Sequence[int]) -> bool:
        if (old := self._values.get(name)) is None:
            return False
        old = old if isinstance(origins, range) else [old[origin] for origin in origins]
        return all(map(is_, values, old)) or all(map(_same, values, old))


def _same(new: Any, old: Any) -> bool:
    # == would treat 1, 1.0 and True as the same. Only containers are copied, so any other unchanged
    # value is the identical object.
    return new is old or (isinstance(old, dict | list | tuple | set) and repr(new) == repr(old))


def _cells(column: "pd.Series[Any]") -> list[Any]:
    cells = cells_of(column)
    for position in np.flatnonzero(column.isna()).tolist():
        cells[position] = None
    return _copied(cells)


def _copied(values: list[Any]) -> list[Any]:
    return values if SCALARS.issuperset(map(type, values)) else [clone(one, 2) for one in values]


def _column_order(records: list[Record]) -> list[str]:
    """List all field names in order.

    A field that first appears in a later record is placed before the field that follows it there.
    """
    width = len(set().union(*records))
    if width > MAX_COLUMNS or width * len(records) - sum(map(len, records)) > MAX_GAPS:
        raise ToolkitError(
            f"The records have {width:,} different fields, and a DataFrame is limited to "
            f"{MAX_COLUMNS:,} columns and {MAX_GAPS:,} absent cells. "
            "Use .records, or end the chain with a 'pick'."
        )
    order: list[str] = []
    known: set[str] = set()
    for names in dict.fromkeys(map(tuple, records)):
        waiting: list[str] = []
        for name in names:
            if name not in known:
                waiting.append(name)
            elif waiting:
                position = order.index(name)
                order[position:position], waiting = waiting, []
        order += waiting
        known.update(names)
    return order
