"""The table that every figure is counted from: answers, a person's checks, and their segments."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.counting.choices import choices_in
from toolkit.counting.correction import ENOUGH_CHECKS
from toolkit.counting.fields import Coded, Ints, Variable, flattened, variables_in
from toolkit.counting.statistics import Flags, Floats, ratio
from toolkit.errors import ToolkitError, unknown
from toolkit.mentions import UNKNOWN, Spec
from toolkit.messages import Message, Option, bare
from toolkit.presets import means_other
from toolkit.tables import (
    in_order,
    matching,
    numbers_in,
    plain_value,
    segment_codes,
    segment_column,
    segment_period,
    value_labels_of,
)

Where = Mapping[Any, Any] | None
Names = Mapping[Any, Any] | Callable[[str], str]
"""New names for the segments of one column: by old name, or as a function of it."""

BLANK = "(blank)"
_EACH = ":each"
_MEASURES = ("number", "integer", "date", "datetime")


@dataclass(frozen=True, eq=False)
class Checks:
    """A person's checks of one answer column. Rows are given by position.

    Attributes:
        values: The right value of each checked row.
        drawn: The checked rows that were drawn at random. Only these correct the figures.
        unsure: Rows that were drawn, but were skipped or could not be told.
        draws: For each row of the table, the number of the random sample that could have picked
            it, or -1. By default, one sample covers all rows.
        least: How many drawn and unsure rows a correction needs.
        unjudged: For a code that was added or redefined, the rows that were checked before that.
            They are no evidence for that code.
        unjudged_parts: The same for a part of a mention, such as "tone", that was added later.
    """

    values: Mapping[int, Any]
    drawn: Sequence[int] = ()
    unsure: Sequence[int] = ()
    draws: Ints | None = None
    least: int = ENOUGH_CHECKS
    unjudged: Mapping[Any, Collection[int]] = field(default_factory=dict)
    unjudged_parts: Mapping[str, Collection[int]] = field(default_factory=dict)

    def sample(self, done: Flags) -> tuple[Ints, Ints]:
        """Return the positions of the answered rows in the random review sample, as two arrays.

        The first has the rows that the reviewer gave a value, and the second those left unsure.
        """
        rows = np.unique(np.array([*self.drawn, *self.unsure], np.intp))
        rows = rows[done[rows]]
        has_value = np.isin(rows, list(self.values))
        return rows[has_value], rows[~has_value]

    def draw_of_each(self, size: int) -> Ints:
        """For each of the `size` rows, the number of the random sample that could have picked it.

        It is -1 for a row that no sample covers.
        """
        return np.zeros(size, np.intp) if self.draws is None else self.draws

    def stands_for(self, done: Flags) -> Floats:
        """For each row, the sampling weight: rows per checked row in the random sample that covers
        it.

        It is 0 if that sample has no checks.
        """
        draws = self.draw_of_each(len(done)) + 1
        sizes = np.bincount(draws, done)
        checked = np.bincount(draws[np.concatenate(self.sample(done))], minlength=len(sizes))
        return ratio(sizes, checked)[draws]


class Audit(NamedTuple):
    """A random spot check of rows that a classifier or the semantic cache answered, not the LLM.

    Attributes:
        rows: The positions of the rows that the shortcut answered.
        guesses: By column and position, what it would have answered for the audited rows. The
            language model answered those.
    """

    rows: Sequence[int]
    guesses: Mapping[str, Mapping[int, Any]]


@dataclass(frozen=True, eq=False)
class Answers:
    """A run's answers and checks, with the ways to select and segment its rows.

    Attributes:
        frame: The model's answers, each row's `status`, and the kept columns.
        fields: The schema of each answer column.
        numbers: Each row's number, as the user sees it.
        checks: A person's checks, by answer column.
        audit: The audit of a cascade or of the semantic cache, if the run used one.
        population: If the rows are a random sample, the number of rows in the whole table.
        keys: A digest of each row's sent cells, to recognise the rows of an earlier run.
        by_matcher: Whether the matcher gave the answers, and not a language model.
        text_lengths: The number of characters that were sent for each row.
        value_labels: For a kept column whose values are labels, the number behind each label.
        renamed: By kept column, new names for its segments. Segments with one name are merged.
    """

    frame: pd.DataFrame
    fields: Mapping[str, Spec]
    numbers: NDArray[np.int64]
    checks: Mapping[str, Checks] = field(default_factory=dict)
    audit: Audit | None = None
    population: int | None = None
    keys: NDArray[np.int64] | None = None
    by_matcher: bool = False
    text_lengths: NDArray[np.int64] | None = None
    value_labels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    renamed: Mapping[Any, Names] = field(default_factory=dict)

    @cached_property
    def done(self) -> Flags:
        """Which rows have an answer. Only these are in the base of any figure."""
        return (self.frame["status"] == "done").to_numpy(dtype=bool, na_value=False)

    @cached_property
    def final(self) -> pd.DataFrame:
        """The frame, with a person's values in place of the model's."""
        frame = self.frame.copy(deep=False)
        for name, checks in self.checks.items():
            cells = self.cells(name, checks.values)
            frame[name] = pd.Series(cells, frame.index, object).astype(frame[name].dtype)
        return frame

    @cached_property
    def paths(self) -> dict[str, Variable]:
        """Every field that can be counted, by its name, such as `mentions.code` or `complaints`."""
        return variables_in(self.fields)

    @property
    def listed(self) -> dict[str, list[Any]]:
        """The fields that have a closed list of values, with those values."""
        return {name: each.listed for name, each in self.paths.items() if each.listed}

    def find(self, name: object) -> Variable:
        """Return the answer field with this name, or raise an error that lists the known fields.

        The name of a list of objects stands for the objects' first enum or boolean.
        """
        if found := self._answer(name) or self._answer(f"answer.{name}"):
            return found
        has_tones = any(each.tone for each in self.paths.values())
        if not has_tones and str(name).lower().removesuffix(":net") in ("complaints", "praise"):
            raise ToolkitError(
                f"Counting {name} needs a tone for each code, but these answers have none. "
                "Make the preset with ",
                Option("tone", True),
                ".",
            )
        raise unknown("answer field", name, self.paths)

    def column(self, name: object) -> str:
        """The answer column that holds the field of this name."""
        return self.find(name).column

    def cells(self, column: str, changes: Mapping[int, Any] | None = None) -> Any:
        """Return an answer column's cells, with those in `changes` (by row position) replaced.

        By default, the reviewer's checked values are put in.
        """
        cells = self.frame[column].to_numpy(dtype=object, copy=True)
        if changes is None:
            changes = self.checks[column].values if column in self.checks else {}
        for row, value in changes.items():
            cells[row] = None if isinstance(value, str) and value == UNKNOWN else value
        return cells

    def source_of(self, variable: Variable) -> "Answers":
        """Return the `Answers` from which to count a field. Usually that is this object.

        Complaints and praise are the exception, if the tone is in a column of its own. They are
        counted from a copy that has a row's code only if the row has the right tone. A row of that
        copy is a random check only if both its code and its tone were checked.
        """
        column, tone = variable.column, variable.tone_column
        if not tone or not variable.only:
            return self

        def lists(codes: Any, tones: Any) -> Any:
            counts = pd.Series(tones).isin(variable.only[1] if variable.only else ())
            kept = counts & pd.notna(codes)
            return np.fromiter(
                ([x] if ok else [] for x, ok in zip(codes, kept, strict=True)), object
            )

        frame = self.frame.assign(**{column: lists(self.cells(column, {}), self.cells(tone, {}))})
        one, two = (self.checks.get(name, Checks({})) for name in (column, tone))
        final = lists(self.cells(column), self.cells(tone))
        drawn = {*one.drawn, *one.unsure} & {*two.drawn, *two.unsure}
        unsure = drawn - (one.values.keys() & two.values.keys())
        values = {row: final[row] for row in {*one.values, *two.values} - unsure}
        checks = replace(one, values=values, drawn=sorted(drawn - unsure), unsure=sorted(unsure))
        return replace(self, frame=frame, checks={column: checks}, audit=None)

    def coded(self, variable: Variable) -> Coded:
        """Which rows have which of a field's values, by the final answers."""
        cells = self.source_of(variable).cells(variable.column)
        return variable.coded(np.where(self.done, cells, None))

    def as_field(self, spec: object) -> Variable | None:
        """Return the answer field named `spec`, or None if it names an input column or nothing."""
        found = None if f"source.{spec}" in self.frame else self._answer(spec)
        return None if found and found.tone and spec in self.frame else found

    def kept(self, spec: Hashable) -> tuple[Hashable, "pd.Series[Any]"]:
        """Look up an input column that was kept in the result, such as "region" or "date:month".

        Returns `spec` as the frame spells it, and the column.

        A kept column with the name of one of the result's own is stored as `source.<name>`.
        """
        name, _, part = str(spec).partition(":")
        if part == "net" and self._answer(name):
            raise ToolkitError(
                f"{name!r} has no nets, which are broader headings that group codes. Add them in "
                "the codebook's column 'net', and run the analysis again."
            )
        if f"source.{name}" in self.frame:
            spec = f"source.{spec}"
        spec = spec.removesuffix(_EACH) if isinstance(spec, str) else spec
        try:
            return spec, self.final[segment_column(self.frame, spec)]
        except ToolkitError as error:
            error.args = (
                Message(error, " To break down by a column, add it to ", bare("passthrough"), "."),
            )
            raise

    def name_of(self, spec: Hashable) -> Hashable:
        """The name of a `by` column or field, spelled as in the table, with any period."""
        if found := self.as_field(spec):
            return found.name
        spec, column = self.kept(spec)
        period = segment_period(self.frame, spec)
        return f"{column.name}:{period}" if period else column.name

    def value_labels_of(self, column: "pd.Series[Any]") -> Mapping[str, float] | None:
        """The number behind each label of a kept column, if its file or its categories gave any."""
        known = self.value_labels.get(str(column.name).removeprefix("source."))
        return known or value_labels_of(column.to_frame(), [column.name]).get(str(column.name))

    def cut(self, spec: Hashable, *, bands: bool = False) -> Coded:
        """Divide the rows into segments by the column or answer field `spec`, in display order.

        A tick-all-that-apply cell, such as "App, Phone", puts its row in several segments. With
        `bands`, a column of many different numbers is grouped into ranges. A spec that ends in
        ":each" turns both off.
        """
        if (spec, bands) not in self._cuts:
            cut = self._cut(spec, bands)
            for column, names in self.renamed.items():
                if self.name_of(column) == self.name_of(spec):
                    cut = _renamed(cut, names)
            self._cuts[spec, bands] = cut
        return self._cuts[spec, bands]

    @cached_property
    def _cuts(self) -> dict[tuple[Hashable, bool], Coded]:
        """The cache of `cut`'s results, since a search for findings asks for each many times."""
        return {}

    def _cut(self, spec: Hashable, bands: bool) -> Coded:
        if (found := self.as_field(spec)) and found.spec["type"] not in _MEASURES:
            coded = self.coded(found)
            return coded._replace(labels=[BLANK if x == UNKNOWN else x for x in coded.labels])
        exact, column = self.kept(spec)
        whole_cells = str(spec).endswith(_EACH)
        codes, values = segment_codes(self.final, exact, bands=bands and not whole_cells)
        scale = self.value_labels_of(column)
        if column.dtype.kind == "O" and not scale and not whole_cells:
            counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
            if choices := choices_in(values, counts):
                return _by_choice(codes, choices)
        are_bands = column.dtype.kind in "iuf" and all(isinstance(band, str) for band in values)
        labels = values if are_bands else in_order(values, scale)
        place = {label: at for at, label in enumerate(labels)}
        codes = np.array([*map(place.get, values), len(labels)], np.intp)[codes]
        return Coded(np.arange(len(codes)), codes, [*labels, BLANK])

    def with_names(self, names: Mapping[Any, Names]) -> "Answers":
        """The same table with some segments renamed. Every old name must be that of a segment."""
        if not isinstance(names, Mapping) or not all(
            isinstance(x, Mapping) or callable(x) for x in names.values()
        ):
            raise ToolkitError(
                "To rename segments, give a dict of old to new names for each column, as in ",
                Option("rename", {"region": {"N": "North"}}),
                ".",
            )
        for column, new_names in names.items():
            self.cut_for_filter(column, [] if callable(new_names) else list(new_names))
        return replace(self, renamed=names)

    def meeting(self, where: Where) -> Flags:
        """Return a mask of the rows that pass the filter `where`, a dict of columns to wanted
        values.
        """
        if not isinstance(where, Mapping | None):
            raise ToolkitError(f'where must be a dict, such as {{"plan": "pro"}}, not {where!r}.')
        meets = np.ones(len(self.frame), dtype=bool)
        for spec, wanted in (where or {}).items():
            cut = self.cut_for_filter(spec, wanted)
            meets &= cut.having(_codes(wanted, cut.labels), len(meets))
            if (found := self.as_field(spec)) and found.is_part:
                rows, _ = self.objects(found.column, self.cells(found.column), where)
                meets &= np.bincount(rows, minlength=len(meets)) > 0
        return meets

    def rows(self, where: Where = None) -> Ints:
        """The positions of the `done` rows that meet `where`."""
        return np.flatnonzero(self.done & self.meeting(where))

    def numbers_in(self, name: Hashable) -> Floats:
        """A column as numbers. A cell that holds no number gives NaN."""
        numbers = numbers_in(self.kept(name)[1])
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def weights(self, name: Hashable, needed: Flags, *, unanswered: bool = False) -> Floats:
        """Return each row's survey weight from the column `name`, or 1 if that is None.

        Rows without an answer get 0, unless `unanswered` is set. A bad weight is an error only in
        the `needed` rows that have an answer, and elsewhere counts as 0.
        """
        counted = self.done | unanswered
        if name is None:
            return counted.astype(float)
        weights = self.numbers_in(name)
        if (bad := ~(weights >= 0) & needed & self.done).any():
            more = f" The same goes for {bad.sum() - 1:,} more." if bad.sum() > 1 else ""
            raise ToolkitError(
                f"The weight {name!r} of row {self.numbers[bad][0]} is blank, negative or not a "
                f"number.{more} Give every row a weight of 0 or more."
            )
        weights = np.where(counted & (weights >= 0), weights, 0)
        if (needed & self.done).any() and not weights[needed].any():
            raise ToolkitError(f"The weight {name!r} is 0 in every row that is counted.")
        # Scaled so that they add up to Kish's base.
        return weights * float(weights.sum() / ((weights**2).sum() or 1))

    def objects(self, column: str, cells: Any, where: Where) -> tuple[Ints, Any]:
        """Return the row positions and the objects, such as mentions, in `cells` that
        pass `where`.
        """
        rows, items = flattened(np.arange(len(cells)), cells)
        keep = self.done[rows]
        for spec, wanted in (where or {}).items():
            if (part := self.as_field(spec)) and part.column == column and part.is_part:
                coded = part.coded(items)
                keep &= coded.having(_codes(wanted, coded.labels), len(items))
        return rows[keep], items[keep]

    def cut_for_filter(self, spec: Hashable, wanted: Any) -> Coded:
        """Segment the rows by `spec` in a way that has every `wanted` value as a label.

        It tries single values, then numeric ranges, then whole cells, and otherwise raises an
        error.
        """

        def missing_from(cut: Coded) -> list[Any]:
            return [value for value in several(wanted) if not _alike(value, [*cut.labels, BLANK])]

        plain = self.cut(spec)
        if not (missing := missing_from(plain)):
            return plain
        if not missing_from(banded := self.cut(spec, bands=True)):
            return banded
        if not self.as_field(spec) and not str(spec).endswith(_EACH):
            whole_cells = self.cut(f"{spec}{_EACH}")
            if not missing_from(whole_cells):
                return whole_cells
        raise unknown(f"{spec} value", missing[0], plain.labels)

    def _answer(self, name: object) -> Variable | None:
        if found := matching(name, self.paths):
            return self.paths[found[0]]
        parts = [each for each in self.paths.values() if matching(name, [each.column])]
        return next((each for each in parts if each.listed), parts[0] if parts else None)


def several(given: Any) -> list[Any]:
    """Return `given` as a list, wrapping it if it is a single value."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def is_vague(label: object) -> bool:
    """Whether a value or a segment is a remainder, such as "other" or a blank."""
    return label in (UNKNOWN, BLANK) or means_other(str(label))


def _by_choice(codes: Ints, choices: list[list[str]]) -> Coded:
    """Make a segment for each option of a tick-all-that-apply column.

    `codes` numbers each row's distinct cell, and `choices` lists the options ticked in each such
    cell.
    """
    labels = [*in_order(list({choice for cell in choices for choice in cell})), BLANK]
    place = {label: at for at, label in enumerate(labels)}
    cells = [[place[choice] for choice in cell or [BLANK]] for cell in [*choices, []]]
    cell_numbers, places = flattened(np.arange(len(cells)), cells)
    by_cell = Coded(cell_numbers, places.astype(np.intp), labels)
    return Coded(*by_cell.joined(np.where(codes < 0, len(choices), codes)), labels)


def _renamed(cut: Coded, names: Names) -> Coded:
    """Return the segments under new names. Those given one name merge, where the first
    one stood.
    """
    if callable(names):
        new = {label: names(str(label)) for label in cut.labels if label != BLANK}
    else:
        new = {label: name for old, name in names.items() for label in _alike(old, cut.labels)}
    labels = [new.get(label, label) for label in cut.labels]
    merged = list(dict.fromkeys(labels))
    if BLANK in cut.labels[-1:]:  # periods and tables rely on the blank segment coming last
        merged = [*(label for label in merged if label != BLANK), BLANK]
    place = {label: at for at, label in enumerate(merged)}
    codes = np.array([place[label] for label in labels], np.intp)[cut.codes]
    rows, codes = np.divmod(np.unique(cut.rows * len(merged) + codes), len(merged))
    return Coded(rows, codes, merged)


def _alike(value: object, labels: list[Any]) -> list[Any]:
    """The labels that a value in a filter stands for. None stands for a blank."""
    plain = plain_value(value)
    if plain is None or plain in (BLANK, UNKNOWN):
        return [label for label in labels if label in (BLANK, UNKNOWN)]
    return matching(plain, labels)


def _codes(wanted: object, labels: list[Any]) -> list[int]:
    return [labels.index(label) for value in several(wanted) for label in _alike(value, labels)]
