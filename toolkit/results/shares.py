"""Counts of the answers' values, overall or by segment. We count; the model never does."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.recipe import OUR_COLUMNS
from toolkit.tables import find_column, segment, segment_column

if TYPE_CHECKING:
    from toolkit.recipe import Columns
    from toolkit.results.result import Result

BLANK, UNKNOWN = "(blank)", "(unknown)"
_UNANSWERED = {"failed": "error", "skipped": "skipped", "pending": "pending"}


def count(
    result: "Result", field: str, by: "Columns", values: Iterable[Hashable] = ()
) -> pd.DataFrame:
    """A row's list counts once for each value in it, so such shares may add up to more than 1."""
    name, parts = find_field(result, field), segments(result, by)
    spec, frame = result.fields[name], result.frame
    keys = list(zip(*parts, strict=True)) if parts else [()] * len(frame)
    statuses = frame["status"].tolist()
    sizes = Counter(zip(keys, statuses, strict=True))
    found: defaultdict[tuple[Any, ...], Counter[Hashable]] = defaultdict(Counter)
    for key, status, value in zip(keys, statuses, answer_values(frame[name]), strict=True):
        if status == "done":
            for item in _items(value):
                found[key][item] += 1
    rows = {
        (*key, value): (times, sizes[key, "done"], *(sizes[key, s] for s in _UNANSWERED.values()))
        for key in (sorted(set(keys), key=_order) if parts else [()])
        for value, times in _every_value(values or listed_values(spec), found[key])
    }
    table = pd.DataFrame([*rows.values()], columns=["count", "share", *_UNANSWERED], dtype="int64")
    table["share"] = table["count"] / table["share"]
    return table.set_axis(_index(list(rows), [*(part.name for part in parts), name]))


def find_field(result: "Result", field: str) -> str:
    """The frame's name for an answer field."""
    if f"answer.{field}" in result.fields and field not in result.fields:
        return f"answer.{field}"
    try:
        return str(find_column(result.frame[list(result.fields)], field))
    except ToolkitError as error:
        raise ToolkitError(str(error).replace("column", "answer field", 1)) from None


def listed_values(spec: dict[str, Any]) -> list[Any]:
    """All that a field can be, or hold, if that is a closed list."""
    if spec["type"] == "array":
        return listed_values(spec["items"]) if isinstance(spec.get("items"), dict) else []
    return [True, False] if spec["type"] == "boolean" else list(spec.get("values", ()))


def listed_fields(result: "Result") -> list[str]:
    return [name for name, spec in result.fields.items() if listed_values(spec)]


def number_fields(result: "Result") -> list[str]:
    return [name for name, spec in result.fields.items() if spec["type"] in ("number", "integer")]


def answer_values(column: "pd.Series[Any]") -> list[Any]:
    """An answer column's values as the model gave them."""
    return column.astype(object).where(column.notna(), None).tolist()


def segments(result: "Result", by: "Columns") -> "list[pd.Series[Any]]":
    specs: list[Any] = [] if by is None else [*by] if pd.api.types.is_list_like(by) else [by]  # type: ignore[misc]
    return [_segment(result, spec).fillna(BLANK) for spec in dict.fromkeys(specs)]


def _segment(result: "Result", spec: Hashable) -> "pd.Series[Any]":
    frame, name = result.frame, str(spec).partition(":")[0]
    if name in (*OUR_COLUMNS, *result.fields) and f"source.{name}" in frame:
        spec = f"source.{spec}"  # a kept column goes by its own name, even where ours took that
    try:
        segment_column(frame, spec)
    except ToolkitError as error:
        raise ToolkitError(f"{error} To break down by a column, add it to passthrough.") from None
    return segment(frame, spec)


def _items(value: Any) -> list[Hashable]:
    if not isinstance(value, list):
        return [UNKNOWN if value is None else value]
    nested = (dict, list)
    items = (json.dumps(i, ensure_ascii=False) if isinstance(i, nested) else i for i in value)
    return [UNKNOWN if item is None else item for item in dict.fromkeys(items)]


def _every_value(
    listed: Iterable[Hashable], found: Counter[Hashable]
) -> list[tuple[Hashable, int]]:
    """Listed values in their order, even at zero; then the rest, the commonest first."""
    counts = dict.fromkeys(listed, 0) | dict(found.most_common())
    return list(counts.items()) or [(UNKNOWN, 0)]


def _order(key: tuple[Any, ...]) -> list[tuple[bool, bool, Any]]:
    return [(part == BLANK, isinstance(part, str), part) for part in key]


def _index(keys: list[tuple[Any, ...]], names: list[Hashable]) -> pd.Index:
    if len(names) == 1:
        values: pd.Index = pd.Index([value for (value,) in keys], name=names[0], dtype=object)
        return values
    return pd.MultiIndex.from_tuples(keys, names=names)
