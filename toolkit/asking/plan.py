"""Turns a table into a plan: the distinct data to send, and which rows share each item.

A payload is the data that is sent for one row or group. Identical rows share one payload, so they
are paid for once.
"""

import copy
import json
import os
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from toolkit.asking.non_answers import says_nothing, sets_non_answers_aside
from toolkit.config import Whole, settings_class
from toolkit.digests import key_of, random_order
from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath
from toolkit.messages import Option, bare
from toolkit.models import local
from toolkit.presets import Prompt
from toolkit.recipe import Recipe
from toolkit.redact import redact_value
from toolkit.tables import (
    Source,
    find_column,
    plain_values,
    read_table,
    segment,
    table_source,
    value_labels_of,
)
from toolkit.text.non_answers import LONGEST
from toolkit.text.reader import CELL_BREAK
from toolkit.withholding import without_unsent_quotations

Numbers = NDArray[np.int64]

_to_json = json.JSONEncoder(ensure_ascii=False).encode
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class FileTable:
    """An unedited table from a file, with the options that were used to read it."""

    frame: pd.DataFrame
    options: dict[str, Any]

    @classmethod
    def read(cls, path: StrPath, **options: Any) -> Self:
        given = {name: value for name, value in options.items() if value is not None}
        return cls(read_table(path, **given), given)


Table = pd.DataFrame | FileTable | StrPath


@settings_class
class Selection:
    """Which rows or groups to answer: the first `limit`, a random `sample`, or all."""

    limit: Annotated[Whole, Field(ge=1)] | None = None
    sample: Annotated[Whole, Field(ge=1)] | None = None
    seed: Annotated[Whole, Field(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.limit and self.sample:
            raise ToolkitError(
                "Use ",
                bare("limit"),
                " for the first rows or ",
                bare("sample"),
                " for random ones, not both.",
            )


class Payload(NamedTuple):
    """The data that is sent for one row or group.

    Attributes:
        data: The row's cells as a JSON object, or one such object for each row of a group.
        number: The row's or group's number, if the prompt uses it. Otherwise None.
    """

    data: str | tuple[str, ...]
    number: int | None

    @property
    def rows(self) -> tuple[str, ...]:
        return (self.data,) if isinstance(self.data, str) else self.data

    def cells(self) -> list[dict[str, Any]]:
        return [json.loads(row) for row in self.rows]

    def text(self) -> str:
        """Return the values of the cells as one text, without the names of their columns."""
        values = (value for row in self.cells() for value in row.values())
        return CELL_BREAK.join(str(value) for value in values if value is not None)

    def texts(self) -> list[str]:
        """Return the row's cells as a list of texts, so that each column is embedded separately."""
        return ["(blank)" if value is None else str(value) for value in self.cells()[0].values()]

    def key(self, columns: int) -> int:
        """Return a digest of the cells that does not depend on the order of rows or columns.

        `columns` is the number of columns that are sent.
        """
        ordered = (repr(sorted(row.items())) for row in self.cells()) if columns > 1 else self.rows
        return key_of(*sorted(ordered))


@dataclass
class Plan:
    """What a run will send to the model for a table, and what it copies to the result.

    A unit is a row or, with `group_by`, a group. A payload is the data that is sent for a unit.
    Identical units share one payload.

    Attributes:
        kept: For each unit, the source columns that are copied to the result.
        numbers: For each unit, its row number or group number.
        slots: For each unit, the position of its payload in `payloads`, or -1 if it is blank.
        payloads: The distinct payloads. Prompts are made from them only as they are sent.
        source: The file that the table was read from, and any `limit` or `sample` that was applied
            to it.
    """

    recipe: Recipe
    prompt: Prompt
    kept: pd.DataFrame
    numbers: Numbers
    slots: Numbers
    payloads: list[Payload]
    groups: "Groups | None" = None
    source: Source = field(default_factory=Source)

    @cached_property
    def non_answers(self) -> frozenset[int]:
        """The positions in `payloads` of replies such as "n/a", which are not sent to the model.

        It is empty unless single rows are being coded with a codebook.
        """
        if self.groups or not sets_non_answers_aside(self.recipe.preset):
            return frozenset()
        longest = sum(len(str(name)) + LONGEST + 10 for name in self.recipe.columns)
        return frozenset(
            slot
            for slot, payload in enumerate(self.payloads)
            if len(payload.data) <= longest and says_nothing(payload.cells()[0].values())
        )

    @cached_property
    def keys(self) -> Numbers:
        """A 64-bit hash of the cells of each distinct row, in the order of `payloads`.

        It identifies the row across runs. People's reviews are stored under it, and random samples
        are based on it.
        """
        return np.array([q.key(len(self.recipe.columns)) for q in self.payloads], dtype=np.int64)

    def sendable(self) -> list[int]:
        """List the positions in `payloads` that may be sent to the model.

        Non-answers and groups that are too large are left out. The rest are sorted by digest, so
        the result does not depend on the order of the table's rows.
        """
        order = np.argsort(self.keys, kind="stable").tolist()
        return [slot for slot in order if self.is_sendable(slot)]

    def is_sendable(self, slot: int) -> bool:
        return slot not in self.non_answers and not self.refusal(self.payloads[slot])

    def cells(self, payload: Payload) -> list[dict[str, Any]] | None:
        """Return the cells of a row or group, against which the quotes in its answer are verified.

        Returns None if the answer's schema has no quotes.
        """
        return payload.cells() if self.recipe.preset.schema.has_quotes else None

    def quote_rows(self, unit: int, answer: dict[str, Any]) -> list[int | None]:
        """For each quote in a group's `answer`, return the number of the row that it comes from.

        `unit` is the group's position. A quote that is found in none of its rows gives None.
        """
        cells, numbers = self.payloads[self.slots[unit]].cells(), self._sent_numbers[unit]
        places = self.recipe.preset.schema.quoted_rows(answer, cells)
        return [None if place is None else numbers[place] for place in places]

    @cached_property
    def _sent_numbers(self) -> dict[Any, list[int]]:
        if not self.groups:
            return {}
        numbers = pd.Series(self.groups.row_numbers[self.groups.sent])
        return numbers.groupby(self.groups.units[self.groups.sent]).agg(list).to_dict()

    def messages(self, payload: Payload) -> list[dict[str, str]]:
        data = payload.data
        text = data if isinstance(data, str) else f"[{', '.join(data)}]"
        return self.prompt.messages(text, payload.number)

    def refusal(self, payload: Payload) -> str | None:
        """Return an error message if this row or group must not be sent, or else None."""
        recipe = self.recipe
        if self.groups and len(payload.rows) > recipe.max_group_rows:
            return (
                f"The group has {len(payload.rows):,} rows, above max_group_rows "
                f"({recipe.max_group_rows:,}), so it was not sent."
            )
        if recipe.model.is_local and not recipe.uses_matcher:
            return local.unreadable(recipe.model.name, payload.text())
        return None


@dataclass
class Groups:
    """Describes the table's individual rows, in a run that gives one answer for each group of rows.

    Attributes:
        units: For each row, the position of its group in the list of groups.
        sent: For each row, False if it is blank and so left out of the prompt.
        blank_keys: Maps the position of each group whose `group_by` value is blank to a warning
            about that.
    """

    kept: pd.DataFrame
    row_numbers: Numbers
    units: Numbers
    sent: NDArray[np.bool_]
    blank_keys: dict[int, str]


def make_plan(
    recipe: Recipe,
    table: Table,
    selection: Selection | None = None,
    group_numbers: Numbers | None = None,
) -> Plan:
    """Work out what to send to the model for a table, and return it as a `Plan`.

    `recipe` holds the analysis's settings, such as its prompt and columns. `selection` can limit
    the plan to the first rows or a random sample. If the table is one partition of a larger one,
    `group_numbers` gives the number that each row's group has in the whole table.
    """
    if isinstance(table, str | os.PathLike):
        table = FileTable.read(table)
    if not isinstance(table, pd.DataFrame | FileTable):
        raise ToolkitError(f"The table must be a DataFrame or a path, not {type(table).__name__}.")
    selection, source = selection or Selection(), source_of(table)
    frame = table.frame if isinstance(table, FileTable) else table
    recipe = copy.copy(recipe)
    recipe.preset = without_unsent_quotations(recipe.preset, frame, recipe.columns)
    prompt = Prompt(recipe.preset, recipe.language, grouped=bool(recipe.group_by))
    if recipe.group_by:
        plan = _plan_groups(recipe, prompt, frame, selection.limit, group_numbers)
    else:
        plan = _plan_rows(recipe, prompt, frame.iloc[: selection.limit])
    taken = len(plan.groups.units if plan.groups else plan.slots)
    plan.source = source | {"limit": selection.limit, "partial": taken < len(frame)}
    if labels := _kept_value_labels(plan, frame):
        plan.source["value_labels"] = labels
    if selection.sample:
        plan = _sampled(plan, selection.sample, selection.seed)
    _check_fit(plan)
    return plan


def _kept_value_labels(plan: Plan, table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Return the value labels, such as {"Poor": 1, "Good": 2}, of the columns copied to the result.

    They are saved with the run, so that it can still show a rating scale's labels in their order.
    Columns that are redacted are left out.
    """
    redacted = _select(table, plan.recipe.redact).columns
    names = [name for name in plan.kept.columns if name in table and name not in redacted]
    return value_labels_of(table, names)


def _check_fit(plan: Plan) -> None:
    recipe = plan.recipe
    if recipe.preset.for_groups and not recipe.group_by:
        warn(
            f"The preset {recipe.preset.name!r} is meant for groups of rows. Use ",
            bare("group_by"),
            ".",
        )
    if recipe.pack and plan.prompt.numbered:
        raise ToolkitError(
            "Packing cannot be used with {row_number} in the prompt, because the rows of a pack "
            "share one prompt. Remove {row_number}, or turn packing off."
        )
    if recipe.language and recipe.uses_matcher:
        warn(
            "The matcher cannot translate, so ",
            bare("language"),
            " changes none of its answers. To translate a brief's quotes, use ",
            Option("translate", python="findings(translate=...)"),
            ".",
        )
    if advice := recipe.preset.prompt_advice():
        warn(advice)
    if plan.groups and plan.groups.blank_keys:
        warn("Rows with a blank group key form a group of their own. See the warnings column.")
    if recipe.model.is_local and not recipe.uses_matcher:
        local.check_language(recipe.model.name, [recipe.preset.prompt])
        answers = (p for slot, p in enumerate(plan.payloads) if slot not in plan.non_answers)
        local.check_language(recipe.model.name, map(Payload.text, answers))


def _plan_rows(recipe: Recipe, prompt: Prompt, table: pd.DataFrame) -> Plan:
    numbers = row_numbers(table)
    slots, payloads = _distinct(_row_json(recipe, table), numbers, prompt)
    kept = masked(_select(table, recipe.passthrough), _select(table, recipe.redact).columns)
    return Plan(recipe, prompt, kept, numbers, slots, payloads)


def _plan_groups(
    recipe: Recipe,
    prompt: Prompt,
    table: pd.DataFrame,
    limit: int | None,
    group_numbers: Numbers | None,
) -> Plan:
    units, keys = _group(table, recipe.group_by)
    keys = keys.iloc[:limit]
    chosen = units < len(keys)
    rows, units = table.iloc[chosen], units[chosen]
    sent = list(_row_json(recipe, rows))
    members: list[list[str]] = [[] for _ in range(len(keys))]
    for unit, row in zip(units.tolist(), sent, strict=True):
        if row:
            members[unit].append(row)
    numbers = np.arange(1, len(keys) + 1)
    if group_numbers is not None:
        numbers[units] = group_numbers[chosen]
    slots, payloads = _distinct(map(tuple, members), numbers, prompt)
    private = _select(table, recipe.redact).columns
    kept = masked(_select(rows, recipe.passthrough), private)
    were_sent = np.array([row is not None for row in sent], dtype=bool)
    groups = Groups(kept, row_numbers(table)[chosen], units, were_sent, _blank_keys(keys))
    return Plan(recipe, prompt, masked(keys, private), numbers, slots, payloads, groups)


def _sampled(plan: Plan, size: int, seed: int) -> Plan:
    """Reduce a plan to a random sample of `size` rows that are not blank.

    With the same seed, a larger sample contains every smaller one.
    """
    if plan.groups:
        raise ToolkitError(
            "Groups cannot be sampled. To try the first few groups, use ", bare("limit"), "."
        )
    filled = np.flatnonzero(plan.slots >= 0)
    if size >= len(filled):
        return plan
    order = random_order(plan.keys[plan.slots[filled]], f"sample {seed}")
    units = np.sort(filled[order[:size]])
    slots, used = pd.factorize(plan.slots[units])
    payloads = [plan.payloads[slot] for slot in used]
    source = plan.source | {"sample": size, "seed": seed, "population": len(filled)}
    rows = (plan.kept.iloc[units], plan.numbers[units], slots.astype(np.int64))
    return Plan(plan.recipe, plan.prompt, *rows, payloads, source=source | {"partial": True})


def masked(frame: pd.DataFrame, labels: Iterable[Hashable]) -> pd.DataFrame:
    """A copy of `frame` with contact and payment details masked in the columns `labels`."""
    frame = frame.copy(deep=False)
    for label in (label for label in labels if label in frame.columns):
        cells = plain_values(frame[label])
        hidden = [redact_value(cell) for cell in cells]
        if hidden != cells:
            cells = [
                o if a == b else b for o, a, b in zip(frame[label], cells, hidden, strict=True)
            ]
            is_text = isinstance(frame[label].dtype, pd.StringDtype)
            frame[label] = pd.Series(cells, frame.index, frame[label].dtype if is_text else object)
    return frame


def _group(table: pd.DataFrame, specs: list[Hashable]) -> tuple[Numbers, pd.DataFrame]:
    """Group the table's rows by the columns `specs`, with the groups in order of first appearance.

    Returns the position of each row's group, and a frame with each group's values in those columns.
    """
    segments = {keys.name: keys for keys in (segment(table, spec) for spec in specs)}
    places: dict[tuple[Any, ...], int] = {}
    units = [places.setdefault(key, len(places)) for key in zip(*segments.values(), strict=True)]
    keys = pd.DataFrame(list(places), columns=list(segments), dtype=object)
    return np.array(units, dtype=np.int64), keys


def _blank_keys(keys: pd.DataFrame) -> dict[int, str]:
    blank = keys.isna()
    return {
        unit: f"These rows have no {' or '.join(map(repr, keys.columns[blank.iloc[unit]]))}."
        for unit in np.flatnonzero(blank.any(axis=1)).tolist()
    }


def _distinct(
    data: Iterable[str | tuple[str, ...] | None], numbers: Numbers, prompt: Prompt
) -> tuple[Numbers, list[Payload]]:
    places: dict[Payload, int] = {}
    slots = [
        places.setdefault(Payload(item, number if prompt.numbered else None), len(places))
        if item
        else -1
        for item, number in zip(data, numbers.tolist(), strict=True)
    ]
    return np.array(slots, dtype=np.int64), list(places)


def _row_json(recipe: Recipe, table: pd.DataFrame) -> Iterator[str | None]:
    """Yield each row as the JSON object that is sent to the model, or None if it is blank.

    The object has only the columns that the analysis sends, with any redaction applied.
    """
    sent, private = _select(table, recipe.columns), _select(table, recipe.redact).columns
    if stray := [label for label in private if label not in sent.columns]:
        raise ToolkitError(
            bare("redact"), f" names {stray[0]!r}, which is not among the columns to send."
        )
    names = [str(label) for label in sent.columns]
    if len(set(names)) < len(names):
        raise ToolkitError(f"Two of the columns {names} would be sent under one name. Rename one.")
    for start in range(0, len(sent), _ROWS_AT_ONCE):
        columns = [
            [*map(redact_value, plain_values(column))] if label in private else plain_values(column)
            for label, column in sent.iloc[start : start + _ROWS_AT_ONCE].items()
        ]
        for cells in zip(*columns, strict=True):
            blank = cells.count(None) == len(cells)
            yield None if blank else _to_json(dict(zip(names, cells, strict=True)))


def _select(table: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    chosen: pd.DataFrame = table.loc[:, [*dict.fromkeys(find_column(table, n) for n in names)]]
    chosen.attrs = {}
    return chosen


def row_numbers(table: pd.DataFrame) -> Numbers:
    index = table.index
    if index.name == "row_number" and index.dtype.kind in "iu" and not index.hasnans:
        return index.to_numpy(dtype=np.int64)
    return np.arange(1, len(table) + 1)


def source_of(table: pd.DataFrame | FileTable) -> Source:
    """Return a dict that describes the file that a table was read from, such as its path and sheet.

    For a `FileTable`, it includes the options that the file was read with. For a frame that came
    from no file, it is empty.
    """
    if isinstance(table, FileTable):
        return {**source_of(table.frame), "options": table.options}
    if not (source := table_source(table)):
        return {}
    source = source | {"path": str(source["path"])}
    # The notes are left out: they quote the file, and a saved run holds only kept columns' text.
    source.pop("notes", None)
    source.pop("value_labels", None)
    return source
