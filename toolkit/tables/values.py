"""Converting the cells of a DataFrame to plain Python and JSON values, and back."""

import json
import math
import re
import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

EXCEL_DIGITS = 15
SURROGATE = re.compile(r"[\ud800-\udfff]")
# Digits and letters as East Asian keyboards type them, and spaces that were pasted from a page.
LOOKALIKES = {ord(sign) + 0xFEE0: sign for sign in f"{string.digits}{string.ascii_letters}.-"}
LOOKALIKES |= dict.fromkeys((0xA0, 0x202F), " ")
_DTYPES: dict[type, tuple[str, str]] = {
    int: ("int64", "Int64"),
    float: ("float64", "Float64"),
    bool: ("bool", "boolean"),
    str: ("str", "str"),
}


def plain_values(series: pd.Series) -> list[Any]:
    """The cells as they go into prompts and JSON: blank is None, 5.0 is 5, a date is ISO text."""
    if series.dtype.kind in "iub":
        return [None if cell is pd.NA else cell for cell in cells_of(series)]
    if series.dtype.kind in "Mm":
        codes, moments = series.factorize()
        texts = [*_moment_texts(pd.Index(moments)), None]
        return [texts[code] for code in codes.tolist()]
    return [
        (cell if cell and not cell.isspace() else None) if type(cell) is str else plain_value(cell)
        for cell in cells_of(series)
    ]


def _moment_texts(moments: pd.Index) -> list[str]:
    stamps = moments.to_numpy()
    if stamps.dtype.kind == "M" and isinstance(moments.dtype, np.dtype):
        seconds = stamps.astype("datetime64[s]")
        if (seconds == stamps).all():
            return [text.removesuffix("T00:00:00") for text in seconds.astype(str).tolist()]
    return [plain_value(moment) for moment in moments]


def distinct_values(series: pd.Series) -> tuple[NDArray[np.intp], list[Any]]:
    """Factorize a column: return each row's position in a list of its values, and that list.

    Work on the list is done once for each distinct value, not once for each row.
    """
    if series.dtype != object or infer_dtype(series) in ("string", "integer", "boolean"):
        with suppress(NotImplementedError, UnicodeError):  # cells that are lists, or broken Unicode
            codes, cells = series.factorize()
            return codes % (len(cells) + 1), [*plain_values(pd.Series(cells)), None]
    return np.arange(len(series)), plain_values(series)  # pandas would take True for 1


def cells_of(series: pd.Series | pd.Index) -> list[Any]:
    """A column's cells as Python objects, without any change to their precision."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = [*cells_of(dtype.categories), None]
        return [categories[code] for code in pd.Categorical(series).codes.tolist()]
    if dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8:
        return list(series.to_numpy(dtype=f"f{dtype.itemsize}", na_value=np.nan))  # type: ignore[union-attr]
    cells: list[Any] = series.astype(object).to_numpy().tolist()
    return cells


def column_of(cells: Sequence[Any], *, nullable: bool = False) -> "pd.Series[Any]":
    """Build a column from Python values, in the narrowest dtype that changes none of them.

    None is a blank. With `nullable`, numbers and booleans get pandas' nullable dtypes even if no
    cell is blank.
    """
    kinds = set(map(type, cells))
    has_blanks, kinds = NoneType in kinds, kinds - {NoneType}
    if kinds == {int, float} and all(abs(cell) <= 2**53 for cell in cells if type(cell) is int):
        kinds = {float}
    # Not convert_dtypes, which rounds long ids on their way through a float.
    if len(kinds) == 1 and (dtypes := _DTYPES.get(next(iter(kinds)))):
        with suppress(OverflowError, TypeError, UnicodeError):
            return pd.Series(cells, dtype=dtypes[nullable or (has_blanks and float not in kinds)])
    column = pd.Series(cells, dtype=object)
    is_time = all(issubclass(kind, datetime | timedelta) for kind in kinds)
    return column.infer_objects() if is_time else column


def plain_value(cell: object) -> Any:
    """One cell as a JSON value."""
    if type(cell) is float and math.isfinite(cell):
        return whole(cell)
    match value := scalar(cell):
        case None | int():
            return value
        case str():
            return value if value.strip() else None
        case float():
            return value if math.isfinite(value) else str(value)
        case datetime() if value.tzinfo is None:
            return value.isoformat().removesuffix("T00:00:00")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _duration(value)
        case _:
            return _collection(value)


def scalar(cell: object) -> Any:
    """Convert a numpy, pandas or decimal value to a built-in one. Any null becomes None."""
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    match cell:
        case float():
            return whole(float(cell)) if cell == cell else None
        case Decimal():
            return _decimal(cell)
        case bytes() | bytearray():
            return cell.decode("utf-8", "backslashreplace")
        case np.generic():
            return scalar(_unwrapped(cell))
        case _:
            return cell


def whole(number: float) -> float:
    """Turn 5.0 into 5. A float with a fraction, or too large to be exact, stays as it is."""
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def as_text(value: object) -> str:
    """A plain value as text; lists and objects as JSON."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def _unwrapped(cell: np.generic) -> object:
    match cell:
        case np.datetime64():
            return pd.Timestamp(cell)
        case np.timedelta64():
            return pd.Timedelta(cell)
        case np.floating():
            return float(str(cell))  # item() would make 0.10000000149 of a float32's 0.1
        case _:
            return cell.item()


def _decimal(cell: Decimal) -> object:
    if not cell.is_finite():
        return None if cell.is_nan() else float(cell)
    if cell == cell.to_integral_value():
        return int(cell)
    return float(cell) if Decimal(str(float(cell))) == cell else str(cell)


def _duration(span: timedelta) -> str:
    minutes, rest = divmod(abs(span), timedelta(minutes=1))
    seconds = f"{rest.total_seconds():09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' if span < timedelta(0) else ''}{minutes // 60}:{minutes % 60:02}:{seconds}"


def _collection(value: object) -> Any:
    match value:
        case Mapping():
            return {str(key): plain_value(item) for key, item in value.items()}
        case set() | frozenset():
            return sorted(map(plain_value, value), key=str)
        case np.ndarray() if value.ndim == 0:
            return plain_value(value[()])
        case list() | tuple() | np.ndarray() | pd.Series():
            return [plain_value(item) for item in value]
        case _:
            return str(value)
