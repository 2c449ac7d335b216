"""The table that every share and mean is counted from: a run's answers and people's checks."""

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
    """The values that a person confirmed or corrected in one answer column.

    Rows are given by position.

    Attributes:
        values: The right value of each checked row.
        drawn: The checked rows that were picked at random. Only these are used to estimate the
            model's errors in the unchecked rows.
        unsure: Rows that were picked at random, but that the person skipped or marked "can't tell".
        draws: For each row of the table, the number of the random sample that could have picked
            it, or -1. By default, one sample covers all rows.
        least: How many randomly picked rows (`drawn` plus `unsure`) are needed before shares are
            corrected for the model's errors.
        unjudged: For each code that was added or redefined, the rows that were checked before that
            change. Those checks are ignored when that code's errors are estimated.
        unjudged_parts: For each key of a mention that was added later, such as "tone", the rows
            that were checked before it existed.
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
        """Return, for each row, how many answered rows one checked row of its sample represents.

        If 50 of 1,000 rows were checked at random, that is 20. It is 0 if the random sample that
        covers the row has no checks. `done` marks the rows that have an answer.
        """
        draws = self.draw_of_each(len(done)) + 1
        sizes = np.bincount(draws, done)
        checked = np.bincount(draws[np.concatenate(self.sample(done))], minlength=len(sizes))
        return ratio(sizes, checked)[draws]


class Audit(NamedTuple):
    """A random spot check of rows that a classifier or the semantic cache answered, not the LLM.

    Attributes:
        rows: The positions of the rows that the classifier or the cache answered.
        guesses: What the classifier or the cache would have answered for the spot-checked rows, by
            column and row position. The language model answered those rows, so the two can be
            compared.
    """

    rows: Sequence[int]
    guesses: Mapping[str, Mapping[int, Any]]


@dataclass(frozen=True, eq=False)
class Answers:
    """A run's answers and checks, with the ways to select and segment its rows.

    Attributes:
        frame: The model's answers, each row's `status`, and the input columns kept beside them.
        fields: The schema of each answer column.
        numbers: Each row's number, as the user sees it.
        checks: A person's checks, by answer column.
        audit: The spot check of rows that a classifier or the semantic cache answered in place of
            the language model, if the run used either.
        population: If the rows are a random sample, the number of rows in the whole table.
        keys: For each row, a hash of the cells that were sent to the model. It is used to recognise
            duplicates, and the rows of an earlier run.
        by_matcher: Whether the local matcher (`local:match`) gave the answers, and not a language
            model.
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
        """A mask of the rows that have an answer. Shares of answers are counted over these only."""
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

        If the name is that of a list of objects, such as "mentions", the result is the first enum
        or boolean field inside those objects, such as "mentions.code".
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

        The exception is counting complaints or praise when a row's code and its tone are in two
        separate columns. The result is then a copy in which a row keeps its code only if its tone
        fits, such as negative for complaints. In that copy, a row counts as randomly checked only
        if a person checked both its code and its tone.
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
        """Return which rows have which values of a field, with a person's corrections applied."""
        cells = self.source_of(variable).cells(variable.column)
        return variable.coded(np.where(self.done, cells, None))

    def as_field(self, spec: object) -> Variable | None:
        """Return the answer field named `spec`, or None if it names an input column or nothing."""
        found = None if f"source.{spec}" in self.frame else self._answer(spec)
        return None if found and found.tone and spec in self.frame else found

    def kept(self, spec: Hashable) -> tuple[Hashable, "pd.Series[Any]"]:
        """Look up an input column that was kept in the result, such as "region" or "date:month".

        Returns `spec` and the column's cells. If the input column's name clashes with a column that
        the result adds, such as "status", it is stored as `source.<name>`, and the returned `spec`
        has that prefix too.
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
        """Return the table's own spelling of the column or answer field that `spec` names.

        A date's period is kept, so "Date:month" may give "date:month".
        """
        if found := self.as_field(spec):
            return found.name
        spec, column = self.kept(spec)
        period = segment_period(self.frame, spec)
        return f"{column.name}:{period}" if period else column.name

    def value_labels_of(self, column: "pd.Series[Any]") -> Mapping[str, float] | None:
        """Return a column's labels with their numbers, such as {"Poor": 1, "Good": 2}, or None.

        They come from the input file, as with SPSS value labels, or from the column's categories.
        """
        known = self.value_labels.get(str(column.name).removeprefix("source."))
        return known or value_labels_of(column.to_frame(), [column.name]).get(str(column.name))

    def cut(self, spec: Hashable, *, bands: bool = False) -> Coded:
        """Divide the rows into segments by the column or answer field `spec`, in display order.

        A tick-all-that-apply cell, such as "App, Phone", puts its row in several segments. With
        `bands`, a column of many different numbers is grouped into ranges. If `spec` ends in
        ":each", neither happens, and each distinct cell is a segment of its own.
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
        """Return a copy with some segments renamed, as in {"region": {"N": "North"}}.

        Raises an error if an old name is not a segment of its column.
        """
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
        """Return the positions of the rows that have an answer and pass the filter `where`."""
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
        """Flatten cells that hold lists of objects, keeping the objects that pass `where`.

        Returns two arrays of equal length: each object's row position, and the object. For example,
        {"mentions.tone": "negative"} keeps only the negative mentions.
        """
        rows, items = flattened(np.arange(len(cells)), cells)
        keep = self.done[rows]
        for spec, wanted in (where or {}).items():
            if (part := self.as_field(spec)) and part.column == column and part.is_part:
                coded = part.coded(items)
                keep &= coded.having(_codes(wanted, coded.labels), len(items))
        return rows[keep], items[keep]

    def cut_for_filter(self, spec: Hashable, wanted: Any) -> Coded:
        """Divide the rows into segments by `spec`, so that each `wanted` value names a segment.

        It tries the usual segments first, then ranges of numbers, then whole tick-all-that-apply
        cells such as "App, Phone". If none of those has all the wanted values, it raises an error.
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
    """Return the segments in `cut` under new names.

    Segments that get the same name are merged, and take the position of the first of them.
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
    """Return those of `labels` that match a value given in a filter. None matches the blanks."""
    plain = plain_value(value)
    if plain is None or plain in (BLANK, UNKNOWN):
        return [label for label in labels if label in (BLANK, UNKNOWN)]
    return matching(plain, labels)


def _codes(wanted: object, labels: list[Any]) -> list[int]:
    return [labels.index(label) for value in several(wanted) for label in _alike(value, labels)]
