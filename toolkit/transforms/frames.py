"""Frames to records and back, with every value kept as it was typed."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.transforms.records import SCALARS, Record, clone

MAX_COLUMNS = 16_384  # A worksheet's width.
MAX_GAPS = 50_000_000

_DTYPES: dict[type, Any] = {
    int: "Int64",
    float: "Float64",
    bool: "boolean",
    str: "str",
    datetime: None,
    pd.Timestamp: None,
}


class SourceFrame:
    """The caller's frame, remembered so that the result can have its index and its dtypes."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if twice := [name for name, n in Counter(map(str, frame.columns)).items() if n > 1]:
            raise ToolkitError(
                f"Several columns are named {twice[0]!r}. Rename or drop the extras."
            )
        self.frame = frame.copy(deep=False)
        self._labels = {str(label): label for label in frame.columns}
        self._values = {str(label): _cells(column) for label, column in frame.items()}

    def records(self) -> list[Record]:
        names = list(self._values)
        columns = [_copied(values) for values in self._values.values()]
        rows = zip(*columns, strict=True) if names else [()] * len(self.frame)
        return [dict(zip(names, row, strict=False)) for row in rows]

    def rebuild(self, records: list[Record], origins: Sequence[int]) -> pd.DataFrame:
        """A frame of `records`, each of which came from the row at its position in `origins`."""
        rows = self.frame if isinstance(origins, range) else self.frame.iloc[list(origins)]
        if not records:
            return rows.copy()
        if len(set(origins)) < len(origins):
            rows = rows.reset_index(drop=True)
        names = _column_order(records)
        gone = [name for name in self._values if name not in names]
        columns = {}
        for name in names:
            values = [record.get(name) for record in records]
            same = (old for old in [name, *gone] if self._holds(old, values, origins))
            old = next(same, None)
            column = _column(values) if old is None else rows[self._labels[old]]
            columns[self._labels.get(name, name)] = column.reset_index(drop=True)
        frame = pd.DataFrame(columns, index=range(len(records))).set_axis(rows.index)
        frame.columns.names = self.frame.columns.names[: frame.columns.nlevels]
        frame.attrs = dict(self.frame.attrs)
        return frame

    def _holds(self, name: str, values: list[Any], origins: Sequence[int]) -> bool:
        old = self._values.get(name)
        return old is not None and all(map(_same, values, map(old.__getitem__, origins)))


def _same(new: Any, old: Any) -> bool:
    # Not ==, since 1 == 1.0 == True. Only what was copied can be the same without being identical.
    return new is old or (isinstance(old, dict | list | tuple | set) and repr(new) == repr(old))


def to_frame(records: list[Record]) -> pd.DataFrame:
    names = _column_order(records)
    columns = {name: _column([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, index=range(len(records)))


def _cells(column: "pd.Series[Any]") -> list[Any]:
    # Through object first: with blanks, some dtypes would hand over their integers as floats.
    cells = column.array.astype(object, copy=True)
    cells[column.isna().to_numpy()] = None
    return _copied(list(cells))


def _copied(values: list[Any]) -> list[Any]:
    return values if SCALARS.issuperset(map(type, values)) else [clone(one, 2) for one in values]


def _column(values: list[Any]) -> "pd.Series[Any]":
    """A nullable column where the values are of one type; otherwise the values as they are."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} and all(abs(one) <= 2**53 for one in values if type(one) is int):
        kinds = {float}
    if len(kinds) == 1:
        with suppress(OverflowError, TypeError, ValueError):
            return pd.Series(values, dtype=_DTYPES.get(kinds.pop(), object))
    return pd.Series(values, dtype=object)


def _column_order(records: list[Record]) -> list[str]:
    """Every field name. One that the first records lack goes before the name that follows it."""
    width = len(set().union(*records))
    if width > MAX_COLUMNS or width * len(records) - sum(map(len, records)) > MAX_GAPS:
        raise ToolkitError(
            f"The records have {width:,} different fields, and a frame may have {MAX_COLUMNS:,} "
            f"columns and {MAX_GAPS:,} absent cells. Use .records, or end the chain with a 'pick'."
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
