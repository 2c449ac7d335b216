"""From a table to its distinct questions, and the way back to its rows."""

import json
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath
from toolkit.models import local
from toolkit.presets import Prompt
from toolkit.redact import redact_value
from toolkit.tables import find_column, plain_values, read_table, segment

if TYPE_CHECKING:
    from toolkit.analysis.recipe import Analysis

_to_json = json.JSONEncoder(ensure_ascii=False).encode
_ROWS_AT_ONCE = 50_000


class Question(NamedTuple):
    """A row's JSON, or those of a group's rows. `number` is set only if the prompt uses it."""

    data: str | tuple[str, ...]
    number: int | None

    @property
    def rows(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else self.data

    def cells(self) -> list[dict[str, Any]]:
        return [json.loads(row) for row in self.rows]

    def text(self) -> str:
        """The cells' own words, without the names of their columns."""
        values = (value for row in self.cells() for value in row.values())
        return "\n".join(str(value) for value in values if value is not None)


@dataclass
class Plan:
    """All that a run needs of a table. A unit is a row or, with `group_by`, a group.

    For each unit, `kept` holds its source columns, `numbers` its number, and `slots` the place of
    its question in `questions`, or -1 if it is blank. Prompts are rendered only as they are sent.
    """

    analysis: "Analysis"
    prompt: Prompt
    source: dict[str, Any]
    kept: pd.DataFrame
    numbers: NDArray[np.int64]
    slots: NDArray[np.int64]
    questions: list[Question]
    remarks: dict[int, str] = field(default_factory=dict)
    groups: "Groups | None" = None

    def messages(self, question: Question) -> list[dict[str, str]]:
        data = question.data
        text = data if isinstance(data, str) else f"[{', '.join(data)}]"
        return self.prompt.messages(text, question.number)

    def refusal(self, question: Question) -> str | None:
        """Why this question must not be sent, if so."""
        analysis = self.analysis
        if self.groups and len(question.rows) > analysis.max_group_rows:
            return (
                f"The group has {len(question.rows):,} rows, above max_group_rows "
                f"({analysis.max_group_rows:,}), so it was not sent."
            )
        if analysis.model.is_local:
            return local.unreadable(analysis.model.name, question.text())
        return None


@dataclass
class Groups:
    """The source rows behind the groups: their passthrough columns, numbers and groups."""

    kept: pd.DataFrame
    row_numbers: NDArray[np.int64]
    units: NDArray[np.int64]


def make_plan(
    analysis: "Analysis",
    table: pd.DataFrame,
    limit: int | None = None,
    group_numbers: NDArray[np.int64] | None = None,
) -> Plan:
    """`group_numbers`, one a row, are given where the table is one part of a larger one."""
    prompt = Prompt(analysis.preset, analysis.language, grouped=bool(analysis.group_by))
    if analysis.group_by:
        plan = _plan_groups(analysis, prompt, table, limit, group_numbers)
    else:
        plan = _plan_rows(analysis, prompt, table, limit)
    if analysis.preset.for_groups and not analysis.group_by:
        warn(f"The preset {analysis.preset.name!r} is written for groups; give group_by.")
    if analysis.model.is_local:
        local.check_language(analysis.model.name, [analysis.preset.prompt])
        local.check_language(analysis.model.name, map(Question.text, plan.questions))
    return plan


def _plan_rows(
    analysis: "Analysis", prompt: Prompt, table: pd.DataFrame, limit: int | None
) -> Plan:
    source, table = source_of(table) | {"limit": limit}, table.iloc[:limit]
    kept, numbers = _select(table, analysis.passthrough), row_numbers(table)
    slots, questions = _distinct(_row_json(analysis, table), numbers, prompt)
    return Plan(analysis, prompt, source, kept, numbers, slots, questions)


def _plan_groups(
    analysis: "Analysis",
    prompt: Prompt,
    table: pd.DataFrame,
    limit: int | None,
    group_numbers: NDArray[np.int64] | None,
) -> Plan:
    units, keys = _group(table, analysis.group_by)
    keys = keys.iloc[:limit]
    chosen = units < len(keys)
    rows, units = table.iloc[chosen], units[chosen]
    groups = Groups(_select(rows, analysis.passthrough), row_numbers(table)[chosen], units)
    members: list[list[str]] = [[] for _ in range(len(keys))]
    for unit, row in zip(units.tolist(), _row_json(analysis, rows), strict=True):
        if row:
            members[unit].append(row)
    numbers = np.arange(1, len(keys) + 1)
    if group_numbers is not None:
        numbers[units] = group_numbers[chosen]
    slots, questions = _distinct(map(tuple, members), numbers, prompt)
    source, remarks = source_of(table) | {"limit": limit}, _blank_keys(keys)
    return Plan(analysis, prompt, source, keys, numbers, slots, questions, remarks, groups)


def _group(table: pd.DataFrame, specs: list[Hashable]) -> tuple[NDArray[np.int64], pd.DataFrame]:
    """Each row's group, and each group's key, in order of first appearance."""
    segments = {keys.name: keys for keys in (segment(table, spec) for spec in specs)}
    places: dict[tuple[Any, ...], int] = {}
    units = [places.setdefault(key, len(places)) for key in zip(*segments.values(), strict=True)]
    keys = pd.DataFrame(list(places), columns=list(segments), dtype=object)
    return np.array(units, dtype=np.int64), keys


def _blank_keys(keys: pd.DataFrame) -> dict[int, str]:
    blank = keys.isna()
    remarks = {
        unit: f"These rows have no {' or '.join(map(repr, keys.columns[blank.iloc[unit]]))}."
        for unit in np.flatnonzero(blank.any(axis=1)).tolist()
    }
    if remarks:
        warn("Rows with a blank group key form a group of their own; see the warnings column.")
    return remarks


def _distinct(
    data: Iterable[str | tuple[str, ...] | None], numbers: NDArray[np.int64], prompt: Prompt
) -> tuple[NDArray[np.int64], list[Question]]:
    places: dict[Question, int] = {}
    slots = [
        places.setdefault(Question(item, number if prompt.numbered else None), len(places))
        if item
        else -1
        for item, number in zip(data, numbers.tolist(), strict=True)
    ]
    return np.array(slots, dtype=np.int64), list(places)


def _row_json(analysis: "Analysis", table: pd.DataFrame) -> Iterator[str | None]:
    """Each row as the model sees it, or None if all its chosen cells are blank."""
    sent, masked = _select(table, analysis.columns), _select(table, analysis.redact).columns
    if stray := [label for label in masked if label not in sent.columns]:
        raise ToolkitError(f"redact names {stray[0]!r}, which is not among the columns to send.")
    names = [str(label) for label in sent.columns]
    if len(set(names)) < len(names):
        raise ToolkitError(f"Two of the columns {names} would be sent under one name. Rename one.")
    for start in range(0, len(sent), _ROWS_AT_ONCE):
        columns = [
            [*map(redact_value, plain_values(column))] if label in masked else plain_values(column)
            for label, column in sent.iloc[start : start + _ROWS_AT_ONCE].items()
        ]
        for cells in zip(*columns, strict=True):
            blank = cells.count(None) == len(cells)
            yield None if blank else _to_json(dict(zip(names, cells, strict=True)))


def _select(table: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    chosen: pd.DataFrame = table.loc[:, [*dict.fromkeys(find_column(table, n) for n in names)]]
    chosen.attrs = {}
    return chosen


def row_numbers(table: pd.DataFrame) -> NDArray[np.int64]:
    index = table.index
    if index.name == "row_number" and index.dtype.kind in "iu" and not index.hasnans:
        return index.to_numpy(dtype=np.int64)
    return np.arange(1, len(table) + 1)


def read_source(path: StrPath, **options: Any) -> pd.DataFrame:
    """A table that nobody edits before it is run, so that reading its file again repeats it."""
    table = read_table(path, **options)
    given = {name: value for name, value in options.items() if value is not None}
    # pandas hands attrs on to every frame made from this one, but not its identity.
    table.attrs["source"] |= {"options": given, "id": id(table)}
    return table


def source_of(table: pd.DataFrame) -> dict[str, Any]:
    """The file that a table came from, with the `options` that read it if it is that very table."""
    source = table.attrs.get("source")
    if not isinstance(source, dict) or "path" not in source:
        return {}
    place = {"path": str(source["path"]), "sheet": source.get("sheet")}
    return place | {"options": source["options"]} if source.get("id") == id(table) else place
