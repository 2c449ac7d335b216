"""Defines `Run`, the data behind a result, and builds its table from the rows' answers."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.asking import NON_ANSWER, Outcome, Payload, Plan, make_plan
from toolkit.counting import Answers
from toolkit.digests import Keys
from toolkit.errors import ToolkitError, listening
from toolkit.files import StrPath
from toolkit.models import Usage
from toolkit.question import Question
from toolkit.recipe import Recipe
from toolkit.store import Store
from toolkit.tables import Source, matching, plain_values, read_table
from toolkit.version import __version__

Places = NDArray[np.intp]

STATUSES = ("done", "error", "skipped", "pending")
NON_ANSWER_STATUS = "non-answer"
_DTYPES = {"number": "float64", "integer": "Int64", "boolean": "boolean", "array": "object"}
_SKIPPED, _PENDING = Outcome(None), Outcome(None)


@dataclass(frozen=True)
class About:
    """The facts about a run: its id, start time, input, model address, prompt and budget.

    `stopped` says why the run ended early, if it did. `pace` is the lowest and the highest number
    of seconds that a request is expected to take, as measured in this run.
    """

    run_id: str
    started: str
    source: Source
    address: str
    prompt: str
    max_usd: float | None
    batch: bool
    stopped: str = ""
    pace: list[float] | None = None
    version: str = __version__
    notes: list[str] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        """The input file's name. The folder is left out, so that exports do not reveal it."""
        return Path(self.source.get("path", "")).name


@dataclass(eq=False, repr=False)
class Run:
    """The data of one run of an analysis: its answers, settings and usage.

    `frame` has one row for each source row or group, with its answers and its `status`. Users may
    sort or filter it. `units` keeps those rows in their original order, and holds each one's row or
    group number. In a run with `group_by`, `members` lists the source rows of each group.

    `plan` holds what was sent to the model, and is None in a reopened run. `store` is where
    people's reviews of the answers are kept. `searches` is the number of survey questions that are
    analysed together with this one, itself included. Tests of significance allow for it, since more
    questions give more chances of a false finding.
    """

    frame: pd.DataFrame
    analysis: Recipe
    about: About
    usage: Usage
    units: pd.DataFrame
    store: Store
    members: pd.DataFrame | None = None
    plan: Plan | None = None
    searches: int = 1

    def __post_init__(self) -> None:
        self._as_made = self.frame.copy(deep=False)

    @classmethod
    def saved(cls, run_id: str, store: Store, recipe_class: type[Recipe] = Recipe) -> Self:
        saved, tables = store.runs.load(run_id)
        recipe, usage = recipe_class.from_dict(saved["analysis"]), Usage(**saved["usage"])
        about, members = About(**saved["about"]), tables.get("members")
        return cls(tables["frame"], recipe, about, usage, tables["units"], store, members)

    def stored(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """Return what is saved for this run: a dict of its settings and counts, and its tables."""
        description = {
            "about": asdict(self.about),
            "analysis": self.analysis.to_dict(),
            "usage": asdict(self.usage),
            "counts": self.counts,
        }
        units = self.units.assign(key=self.row_keys)
        if self.plan:
            units["length"] = _text_lengths(self.plan)
        tables = {"frame": self.frame, "units": units, "members": self.members}
        return description, {name: table for name, table in tables.items() if table is not None}

    @property
    def run_id(self) -> str:
        return self.about.run_id

    @property
    def partial(self) -> bool:
        """Whether a limit or a sample left out some of the table's rows."""
        return bool(self.about.source.get("partial"))

    @property
    def sheet_id(self) -> tuple[str, Any] | None:
        """Identifies the run's input, as a hash of the file's content and the sheet's name.

        It is None if the input was not a file, or if the frame's index no longer holds that file's
        row numbers.
        """
        source = self.about.source
        if "digest" in source and self.frame.index.name == "row_number":
            return source["digest"], source.get("sheet")
        return None

    @property
    def fields(self) -> dict[str, dict[str, Any]]:
        """Map the name of each answer column in the frame to its schema from `expected_json`."""
        names, _ = self.analysis.column_names()
        return {names[name]: spec for name, spec in self.analysis.preset.schema.columns.items()}

    @property
    def checkable(self) -> list[str]:
        """The answer columns that a person can review: those with a fixed set of values."""
        return [name for name in self.fields if self.question(name).codes]

    @property
    def kept(self) -> dict[Hashable, Hashable]:
        """Map each input column that was copied to the result to its name in `frame`.

        The two differ if the column was renamed to avoid a clash, as in "source.status".
        """
        _, names = self.analysis.column_names(self.analysis.passthrough)
        labels = [label for label in self.frame.columns if label not in self.fields]
        return {name: at[0] for name, label in names.items() if (at := matching(label, labels))}

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        return status_counts(self.frame["status"].value_counts().to_dict())

    @property
    def answered_by(self) -> dict[Any, int]:
        """Count the rows by what answered them, such as "model", "classifier" or "pack".

        It is empty unless the run used packing, a cascade, the semantic cache or the matcher.
        """
        shortcut = self.analysis.origin_columns
        return self.frame["answered_by"].value_counts().to_dict() if shortcut else {}

    @property
    def numbers(self) -> Keys:
        """The number of each row or group of the frame."""
        return self.units["number"].to_numpy()[self.places()]

    @property
    def done(self) -> NDArray[np.bool_]:
        return (self.frame["status"] == "done").to_numpy(dtype=bool, na_value=False)

    @property
    def keys(self) -> Keys:
        """For each row of `frame`, a hash of the cells that were sent to the model."""
        return self.row_keys[self.places()]

    @cached_property
    def row_keys(self) -> Keys:
        """For each row or group, a hash of the cells sent to the model, or 0 if it is blank.

        Unlike `keys`, these are in the run's original order, even if `frame` was sorted or
        filtered.
        """
        return unit_keys(self.plan) if self.plan else self.units["key"].to_numpy()

    @property
    def text_lengths(self) -> Keys:
        """How many characters were sent for each row of the frame; 0 if that is not known."""
        if self.plan:
            return _text_lengths(self.plan)[self.places()]
        if "length" in self.units:
            return self.units["length"].to_numpy()[self.places()]
        rows = self.sent(range(len(self.frame)))
        return np.array([sum(len(str(cell or "")) for cell in row.values()) for row in rows], int)

    def question(self, field: str) -> Question:
        """Return the `Question` (the prompt and the field's schema) behind an answer column."""
        names = {column: name for name, column in self.analysis.column_names()[0].items()}
        return Question.of(self.analysis.preset, names[self.column(field)])

    def column(self, field: str) -> str:
        """The frame's name for the column that holds an answer field."""
        if field in self.fields:
            return field
        return Answers(self.frame, self.fields, self.numbers).column(field)

    def places(self) -> Places:
        """Return, for each row of `frame`, the position that it had when the run was made.

        The positions differ from 0, 1, 2, ... if the user has sorted or filtered the frame. An
        error is raised if its rows can no longer be recognised.
        """
        frame, made = self.frame, self._as_made
        same = frame.index.equals(made.index)
        if same or made.index.is_unique:
            places = np.arange(len(made)) if same else made.index.get_indexer(frame.index)
            shared = made.columns.intersection(frame.columns)
            if frame.index.is_(made.index) or (
                (places >= 0).all() and frame[shared].equals(made[shared].iloc[places])
            ):
                return places
        raise ToolkitError(
            "result.frame was replaced by one whose rows cannot be matched to the run's. "
            "Keep its index and its cells when you sort or filter it, or work on a copy."
        )

    def sent(self, rows: Sequence[int] | Places) -> list[dict[str, Any]]:
        """Return the cells that were sent to the model for the rows at these positions.

        A row's dict is empty if the run did not keep its cells and the input file no longer has
        them.
        """
        kept = self.kept
        names = {str(name): matching(name, kept) for name in self.analysis.columns}
        if not self.plan and not self.analysis.group_by and all(names.values()):
            columns = {name: self.frame[kept[found[0]]] for name, found in names.items()}
            cells = zip(*(plain_values(c.iloc[list(rows)]) for c in columns.values()), strict=True)
            return [dict(zip(names, row, strict=True)) for row in cells]
        keys = self.keys[list(rows)].tolist()
        return [_cells(self._payloads[key]) if key in self._payloads else {} for key in keys]

    def read_again(self, path: StrPath) -> pd.DataFrame:
        """Read the file at `path` with the options, such as the sheet, used for this run's input.

        Rows that are hidden in the spreadsheet are included, unless the run left hidden rows out.
        """
        source = self.about.source
        options: dict[str, Any] = source.get(
            "options", {"sheet": source.get("sheet"), **source.get("read_with", {})}
        )
        options = options | {"hidden_rows": not source.get("hidden_rows")}
        with listening():
            return read_table(path, **options)

    def plan_for(self, table: pd.DataFrame) -> Plan:
        """Build the `Plan` of what this run's analysis would send to a model for `table`."""
        ours = self.analysis
        recipe = Recipe(ours.preset, ours.columns, None, ours.group_by, model="any")
        recipe.redact = ours.redact
        with listening():
            return make_plan(recipe, table)

    @cached_property
    def _payloads(self) -> dict[int, Payload]:
        plan = self.plan
        if not plan and (path := self.about.source.get("path")):
            with suppress(ToolkitError):
                plan = self.plan_for(self.read_again(path))
        return dict(zip(plan.keys.tolist(), plan.payloads, strict=True)) if plan else {}


def saved_runs(store: Store, wanted: Callable[[dict[str, Any]], object]) -> Iterator[Run]:
    """Yield the saved runs for whose description `wanted` is true, newest first.

    Runs that cannot be read are skipped.
    """
    for saved in filter(wanted, store.runs.describe()):
        with suppress(ToolkitError):
            yield Run.saved(saved["about"]["run_id"], store)


def status_counts(found: Mapping[Any, int]) -> dict[str, int]:
    """Return the number of rows with each status, given the counts that were `found`.

    "done", "error", "skipped" and "pending" are always present, with 0 if need be. "non-answer" is
    present only if some row has that status.
    """
    statuses = (*STATUSES, NON_ANSWER_STATUS) if found.get(NON_ANSWER_STATUS) else STATUSES
    return {status: int(found.get(status, 0)) for status in statuses}


def unit_keys(plan: Plan) -> Keys:
    return np.append(plan.keys, 0)[plan.slots]


def _text_lengths(plan: Plan) -> Keys:
    """Estimate the characters of text that are sent for each row or group.

    This is the length of its JSON without the column names. Parsing the JSON would be much slower.
    """
    names = len(json.dumps(dict.fromkeys(map(str, plan.recipe.columns), ""), ensure_ascii=False))
    lengths = [sum(len(row) - names for row in payload.rows) for payload in plan.payloads]
    return np.array([*lengths, 0], np.int64).clip(0)[plan.slots]


def _cells(payload: Payload) -> dict[str, Any]:
    """Return the sent cells by column name. For a group, each column has a list of values."""
    rows = payload.cells()
    if isinstance(payload.data, str):
        return rows[0]
    return {name: [row[name] for row in rows] for name in rows[0]}


def answer_values(column: "pd.Series[Any]") -> list[Any]:
    """Convert an answer column to a list of plain Python values, with None for missing ones."""
    return column.astype(object).where(column.notna(), None).tolist()


def units_of(plan: Plan, outcomes: Sequence[Outcome | None]) -> pd.DataFrame:
    """Build the table `Run.units`, whose column `number` has each row's or group's number.

    If the run used a cascade or a semantic cache, there is also a column `guess`. For the random
    rows that were sent to the model to test that method, it holds the answer that the method would
    have given. If several rows are identical, only the first has a `guess`.
    """
    units = pd.DataFrame({"number": plan.numbers})
    if plan.recipe.cascade or plan.recipe.semantic_cache:
        guesses = np.array([*(outcome and outcome.guess for outcome in outcomes), None], object)
        units["guess"] = guesses[np.where(pd.Index(plan.slots).duplicated(), -1, plan.slots)]
    return units


def assemble(
    plan: Plan, outcomes: Sequence[Outcome | None], units: slice | list[int]
) -> pd.DataFrame:
    """Build the result's frame for the rows or groups at the positions `units`."""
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
    if outcome is NON_ANSWER:
        return NON_ANSWER_STATUS
    return "error" if outcome.error else "skipped" if outcome is _SKIPPED else "pending"


def _as_is(cells: Any) -> "pd.Series[Any]":
    """Wrap values in a Series of the same dtype, so that pandas does not infer another."""
    plain = isinstance(cells, pd.arrays.NumpyExtensionArray)
    return pd.Series(cells, dtype=cells.to_numpy().dtype if plain else cells.dtype, copy=False)


def members_of(plan: Plan) -> pd.DataFrame | None:
    """Return a table of the source rows of a grouped run, or None if the run has no groups.

    It has each row's number, its group's number, and its passthrough columns, except for those that
    the rows were grouped by.
    """
    if not plan.groups:
        return None
    kept = plan.groups.kept.drop(columns=plan.kept.columns, errors="ignore")
    _, names = plan.recipe.column_names(kept.columns)
    members = kept.rename(columns=names).reset_index(drop=True)
    members.insert(0, "row_number", plan.groups.row_numbers)
    members["group_number"] = plan.numbers[plan.groups.units]
    return members
