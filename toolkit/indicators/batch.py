"""A frame as it goes to a warehouse: named columns of text, each with its SQL type."""

import hashlib
import json
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables import as_text, cells_of, plain_value

_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "floating": "DOUBLE PRECISION",
    "mixed-integer-float": "DOUBLE PRECISION",
    "date": "DATE",
}
_MOST_DIGITS = 38


class Field(NamedTuple):
    type: str
    texts: list[str | None]


def fields_of(frame: pd.DataFrame) -> dict[str, Field]:
    """The columns, with those levels of the index that are data, as a groupby's keys are."""
    levels = [name for name in frame.index.names if name not in (None, "row_number", *frame)]
    fields: dict[str, Field] = {}
    seen = set()
    for label, column in (frame.reset_index(levels) if levels else frame).items():
        if not (name := str(label).strip()) or name.casefold() in seen:
            raise ToolkitError(f"The column name {label!r} is blank or used twice. Rename it.")
        seen.add(name.casefold())
        fields["period" if name.casefold() == "period" else name] = _field(column)
    return fields


def fingerprints(fields: dict[str, Field], periods: list[str | None]) -> dict[str | None, str]:
    """A digest of each period's rows, whatever the order of rows and columns."""
    names = sorted(fields, key=str.casefold)
    rows = defaultdict(list)
    for period, *cells in zip(periods, *(fields[name].texts for name in names), strict=True):
        rows[period].append(json.dumps(cells))
    # 5 and 5.0 are the same value, but "5" sorts and adds differently.
    header = [(n.casefold(), fields[n].type == "TEXT" and any(fields[n].texts)) for n in names]
    return {period: digest([header, sorted(lines)]) for period, lines in rows.items()}


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, default=str).encode()).hexdigest()


def _field(column: "pd.Series[Any]") -> Field:
    cells = [
        None if blank else cell for cell, blank in zip(cells_of(column), column.isna(), strict=True)
    ]
    kind = _type([cell for cell in cells if cell is not None])
    return Field(
        kind,
        [
            cell if cell is None or type(cell) is str else as_text(plain_value(cell))
            for cell in cells
        ],
    )


def _type(cells: list[Any]) -> str:
    kind = pd.api.types.infer_dtype(cells)
    if kind == "decimal" or (kind == "integer" and max(map(abs, cells)) >= 2**63):
        numbers = [Decimal(str(cell)) for cell in cells]
        scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
        fits = max(number.adjusted() for number in numbers) + scale < _MOST_DIGITS
        return f"DECIMAL({_MOST_DIGITS}, {scale})" if fits and scale <= _MOST_DIGITS else "TEXT"
    if kind in ("date", "datetime") and any(isinstance(cell, datetime) for cell in cells):
        return (
            "TIMESTAMPTZ" if any(getattr(cell, "tzinfo", None) for cell in cells) else "TIMESTAMP"
        )
    return _TYPES.get(kind, "TEXT")
