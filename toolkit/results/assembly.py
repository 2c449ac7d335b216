"""From questions' outcomes back to one row a unit, in the table's own order."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from toolkit.asking.memory import Outcome
from toolkit.asking.plan import Plan
from toolkit.models import Usage
from toolkit.results.result import About, Result

_DTYPES = {"number": "float64", "integer": "Int64", "boolean": "boolean", "array": "object"}
_SKIPPED, _PENDING = Outcome(None), Outcome(None)


def result_of(plan: Plan, outcomes: list[Outcome | None], about: About, usage: Usage) -> Result:
    frame = assemble(plan, outcomes, slice(None))
    units = pd.DataFrame({"number": plan.numbers})
    return Result(frame, plan.recipe, about, usage, units, _members(plan), plan)


def assemble(
    plan: Plan, outcomes: Sequence[Outcome | None], units: slice | list[int]
) -> pd.DataFrame:
    """The result's rows for these units."""
    positions = np.arange(len(plan.slots))[units]
    found = [
        _SKIPPED if slot < 0 else outcomes[slot] or _PENDING for slot in plan.slots[units].tolist()
    ]
    kept = plan.kept.iloc[units]
    answer_names, kept_names = plan.recipe.column_names(kept.columns)
    columns: dict[Hashable, Any] = {kept_names[label]: cells.array for label, cells in kept.items()}
    if plan.groups:
        sizes = np.bincount(plan.groups.units, minlength=len(plan.slots))[units]
        columns = {"group_number": plan.numbers[units], **columns, "group_size": sizes}
    columns |= zip(answer_names.values(), _answers(plan, found), strict=True)
    if plan.groups and plan.recipe.preset.schema.has_quotes:
        pairs = zip(positions.tolist(), found, strict=True)
        rows = [outcome.answer and plan.quote_rows(unit, outcome.answer) for unit, outcome in pairs]
        columns["quote_rows"] = pd.Series(rows, dtype=object).array
    columns |= {name: _origins(name, found) for name in plan.recipe.origin_columns}
    remarks = plan.groups.blank_keys if plan.groups else {}
    columns |= _verdicts(found, (remarks.get(unit) for unit in positions.tolist()))
    frame = pd.DataFrame({name: _as_is(cells) for name, cells in columns.items()})
    return frame.set_axis(kept.index)


def _answers(plan: Plan, found: list[Outcome]) -> list[Any]:
    schema = plan.recipe.preset.schema
    cells = np.full((len(schema.columns), len(found)), None, dtype=object)
    for unit, outcome in enumerate(found):
        if outcome.answer is not None:
            for column, value in enumerate(schema.flatten(outcome.answer)):
                cells[column, unit] = value
    return [_typed(*column) for column in zip(cells, schema.columns.values(), strict=True)]


def _typed(values: Any, spec: dict[str, Any]) -> Any:
    if not all(isinstance(value, str) for value in spec.get("values", ())):
        return values
    try:
        return pd.Series(values, dtype=object).astype(_DTYPES.get(spec["type"], "str")).array  # type: ignore[call-overload]
    except (OverflowError, TypeError):  # an integer beyond 64 bits
        return values


def _origins(name: str, found: list[Outcome]) -> Any:
    if name != "answered_by":
        return np.array([outcome.score for outcome in found], dtype=float).round(4)
    return pd.array([outcome.by if outcome.answer else None for outcome in found], dtype="str")


def _verdicts(found: list[Outcome], remarks: Iterable[str | None]) -> dict[Hashable, Any]:
    verdicts = {
        "status": [_status(outcome) for outcome in found],
        "warnings": [
            " ".join((remark, *outcome.warnings) if remark else outcome.warnings)
            for outcome, remark in zip(found, remarks, strict=True)
        ],
        "error": [outcome.error for outcome in found],
    }
    return {name: pd.array(texts, dtype="str") for name, texts in verdicts.items()}


def _status(outcome: Outcome) -> str:
    if outcome.answer is not None:
        return "done"
    return "error" if outcome.error else "skipped" if outcome is _SKIPPED else "pending"


def _as_is(cells: Any) -> "pd.Series[Any]":
    """Left to itself, pandas would infer another type for a column of objects."""
    plain = isinstance(cells, pd.arrays.NumpyExtensionArray)
    return pd.Series(cells, dtype=cells.to_numpy().dtype if plain else cells.dtype, copy=False)


def _members(plan: Plan) -> pd.DataFrame | None:
    """The groups' source rows, with the passthrough columns that are not group keys."""
    if not plan.groups:
        return None
    kept = plan.groups.kept.drop(columns=plan.kept.columns, errors="ignore")
    _, names = plan.recipe.column_names(kept.columns)
    members = kept.rename(columns=names).reset_index(drop=True)
    members.insert(0, "row_number", plan.groups.row_numbers)
    members["group_number"] = plan.numbers[plan.groups.units]
    return members
