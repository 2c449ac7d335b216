"""The table that every figure is counted from: answers, a person's checks, and ways to cut them."""

import json
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.counting.correction import ENOUGH_CHECKS, Flags, Floats, ratio
from toolkit.errors import ToolkitError, unknown
from toolkit.mentions import UNKNOWN
from toolkit.messages import Message, bare
from toolkit.presets import items_of, values_of
from toolkit.tables import (
    matching,
    numbers_in,
    plain_value,
    segment_codes,
    segment_column,
    segment_period,
)

Ints = NDArray[np.intp]
Cells = Sequence[Any] | NDArray[np.object_]
Spec = dict[str, Any]
Where = Mapping[Any, Any] | None

BLANK = "(blank)"
_EACH = ":each"
_POINT_OF_A_SCALE = r"(?i)^\s*\+?(-?\d\d?(?:[.,]\d\d?)?)\b(?:\D* of \d+\D*|\D*[^\W\d]\D*)$"
_MEASURES = ("number", "integer", "date", "datetime")


@dataclass(frozen=True, eq=False)
class Checks:
    """A person's `values` of one answer column, by row position.

    Those `drawn` at random are a sample, and correct totals from `least` of them on. `unsure` rows
    were drawn, and could not be told. `draws` numbers the draw that covers each row, or has -1.
    """

    values: Mapping[int, Any]
    drawn: Sequence[int] = ()
    unsure: Sequence[int] = ()
    draws: Ints | None = None
    least: int = ENOUGH_CHECKS
    unjudged: Mapping[Any, Collection[int]] = field(default_factory=dict)
    unjudged_parts: Mapping[str, Collection[int]] = field(default_factory=dict)

    def sample(self, done: Flags) -> tuple[Ints, Ints]:
        """The answered rows that were drawn: those with a value, and those without."""
        rows = np.unique(np.array([*self.drawn, *self.unsure], np.intp))
        rows = rows[done[rows]]
        told = np.isin(rows, list(self.values))
        return rows[told], rows[~told]

    def draw_of_each(self, size: int) -> Ints:
        return np.zeros(size, np.intp) if self.draws is None else self.draws

    def stands_for(self, done: Flags) -> Floats:
        """For each row, how many rows a check of its draw stands for; 0 if that has none."""
        draws = self.draw_of_each(len(done)) + 1
        sizes = np.bincount(draws, done)
        checked = np.bincount(draws[np.concatenate(self.sample(done))], minlength=len(sizes))
        return ratio(sizes, checked)[draws]


class Audit(NamedTuple):
    """The `rows` that a classifier answered, and by column its `guesses` for the audited ones."""

    rows: Sequence[int]
    guesses: Mapping[str, Mapping[int, Any]]


class Coded(NamedTuple):
    """Which rows have which labels, as pairs in row order. A row may have none, or several."""

    rows: Ints
    codes: Ints
    labels: list[Any]

    @classmethod
    def of_all(cls, size: int) -> "Coded":
        return cls(np.arange(size), np.zeros(size, np.intp), [()])

    def having(self, codes: Iterable[int], size: int) -> Flags:
        found = np.zeros(size, dtype=bool)
        found[self.rows[np.isin(self.codes, list(codes))]] = True
        return found

    def crossed(self, other: "Coded") -> "Coded":
        """The combinations that occur. Our labels are tuples, and each grows by one of theirs."""
        sizes = np.bincount(other.rows, minlength=self.rows.max(initial=0) + 1)
        times = sizes[self.rows]
        theirs = (sizes.cumsum()[self.rows] - times.cumsum()).repeat(times) + np.arange(times.sum())
        width = len(other.labels)
        codes, met = pd.factorize(self.codes.repeat(times) * width + other.codes[theirs], sort=True)
        labels = [(*self.labels[code // width], other.labels[code % width]) for code in met]
        return Coded(self.rows.repeat(times), codes, labels)

    def matrix(self, size: int) -> Any:
        """A sparse table of ones, with a line for each row and a column for each label."""
        from scipy.sparse import csr_array

        starts = np.append(0, np.bincount(self.rows, minlength=size).cumsum())
        table = csr_array((np.ones(len(self.rows)), self.codes, starts), (size, len(self.labels)))
        table = table.copy()  # the next line sorts in place
        table.sum_duplicates()
        table.data[:] = 1
        return table


class Variable(NamedTuple):
    """What is counted: a `column`, the `keys` that lead into its objects, and the `spec` there."""

    name: str
    column: str
    keys: tuple[str, ...]
    spec: Spec
    several: bool
    nets: Mapping[Any, Any] | None = None

    @property
    def listed(self) -> list[Any]:
        """All that it can be, if that is a closed list."""
        return list(dict.fromkeys((self.nets or {}).get(v, v) for v in values_of(self.spec)))

    def pairs_with(self, other: "Variable | None") -> bool:
        """Whether the two are parts of the same objects, as a mention's code and its tone are."""
        return bool(other and other.column == self.column and other.keys != self.keys)

    def items(self, cells: Cells) -> tuple[Ints, NDArray[np.object_]]:
        """Each value in the cells, and the position of its cell."""
        rows, items = np.arange(len(cells)), np.fromiter(cells, object, len(cells))
        if self.several:
            rows, items = _flattened(rows, items)
        for key in self.keys:
            parts = (item.get(key) if isinstance(item, dict) else None for item in items)
            rows, items = _flattened(rows, np.fromiter(parts, object, len(items)))
        return rows, items

    def coded(self, cells: Cells, labels: Sequence[Any] = ()) -> Coded:
        """Labels start with `labels` and the listed values, and go on as they are met."""
        rows, items = self.items(cells)
        if self.spec["type"] in ("array", "object"):
            items = np.array([json.dumps(item, ensure_ascii=False) for item in items], object)
        codes, met = pd.factorize(items)
        names = [(self.nets or {}).get(value, value) for value in met]
        names += [UNKNOWN] * bool((codes < 0).any())
        place = {name: at for at, name in enumerate(dict.fromkeys([*labels, *self.listed, *names]))}
        return Coded(rows, np.array([place[name] for name in names], np.intp)[codes], list(place))


@dataclass(frozen=True, eq=False)
class Answers:
    """The model's `frame`, with each answer column's spec in `fields` and its row `numbers`.

    `checks` go by column. If the rows are a random sample, `population` is the whole table's size.
    `keys` are digests of the rows, by which those of an earlier run are known again.
    """

    frame: pd.DataFrame
    fields: Mapping[str, Spec]
    numbers: NDArray[np.int64]
    checks: Mapping[str, Checks] = field(default_factory=dict)
    audit: Audit | None = None
    population: int | None = None
    keys: NDArray[np.int64] | None = None
    by_matcher: bool = False

    @cached_property
    def done(self) -> Flags:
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
        """Every field that can be counted, by its name, such as `mentions.code` or `codes:net`."""
        found = (_fields(name, (), spec, False) for name, spec in self.fields.items())
        return {each.name: each for each in chain.from_iterable(found)}

    @property
    def listed(self) -> dict[str, list[Any]]:
        """The fields that have a closed list of values, with those values."""
        return {name: each.listed for name, each in self.paths.items() if each.listed}

    def find(self, name: object) -> Variable:
        """The field of this name. A list of objects stands for its first closed part."""
        if found := self._answer(name) or self._answer(f"answer.{name}"):
            return found
        raise unknown("answer field", name, self.paths)

    def column(self, name: object) -> str:
        return self.find(name).column

    def cells(self, column: str, changes: Mapping[int, Any] | None = None) -> Any:
        """An answer column as objects, with `changes` made, or else the checks."""
        cells = self.frame[column].to_numpy(dtype=object, copy=True)
        if changes is None:
            changes = self.checks[column].values if column in self.checks else {}
        for row, value in changes.items():
            cells[row] = None if isinstance(value, str) and value == UNKNOWN else value
        return cells

    def as_field(self, spec: object) -> Variable | None:
        """The answer field that a `by` or a `where` names, unless a kept column has that name."""
        return None if f"source.{spec}" in self.frame else self._answer(spec)

    def kept(self, spec: Hashable) -> tuple[Hashable, "pd.Series[Any]"]:
        """A spec as the frame knows it, and its column, whose name one of ours may have taken."""
        name, _, part = str(spec).partition(":")
        if part == "net" and self._answer(name):
            raise ToolkitError(f"{name!r} has no nets. Fill in the codebook's column net.")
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
        """A `by` as the table spells it."""
        if found := self.as_field(spec):
            return found.name
        spec, column = self.kept(spec)
        period = segment_period(self.frame, spec)
        return f"{column.name}:{period}" if period else column.name

    def cut(self, spec: Hashable, *, bands: bool = False) -> Coded:
        """The segments of a kept column or an answer field, in the order that they are shown."""
        if (found := self.as_field(spec)) and found.spec["type"] not in _MEASURES:
            coded = found.coded(np.where(self.done, self.cells(found.column), None))
            return coded._replace(labels=[BLANK if x == UNKNOWN else x for x in coded.labels])
        exact, column = self.kept(spec)
        codes, met = segment_codes(self.final, exact, bands=bands and _EACH not in str(spec))
        labels = sorted(met, key=_natural)
        if getattr(column.dtype, "ordered", False):
            order = {str(name).strip(): at for at, name in enumerate(column.cat.categories)}
            labels.sort(key=lambda label: order.get(str(label), 0))
        elif column.dtype.kind in "iuf" and all(isinstance(band, str) for band in met):
            labels = met
        place = {label: at for at, label in enumerate(labels)}
        codes = np.array([*map(place.get, met), len(labels)], np.intp)[codes]
        return Coded(np.arange(len(codes)), codes, [*labels, BLANK])

    def meeting(self, where: Where) -> Flags:
        """The rows that have one of the wanted values in each column or field of `where`."""
        if not isinstance(where, Mapping | None):
            raise ToolkitError(f'where must be a dict, such as {{"plan": "pro"}}, not {where!r}.')
        meets = np.ones(len(self.frame), dtype=bool)
        for spec, wanted in (where or {}).items():
            cut = self.cut(spec)
            if not all(_alike(value, cut.labels) for value in several(wanted)):
                banded = self.cut(spec, bands=True)
                cut = banded if _codes(wanted, banded.labels) else cut
            for value in several(wanted):
                if not _alike(value, [*cut.labels, BLANK]):
                    raise unknown(f"{spec} value", value, cut.labels)
            meets &= cut.having(_codes(wanted, cut.labels), len(meets))
            if (found := self.as_field(spec)) and found.keys:
                rows, _ = self._objects(found.column, self.cells(found.column), where)
                meets &= np.bincount(rows, minlength=len(meets)) > 0
        return meets

    def rows(self, where: Where = None) -> Ints:
        """The positions of the `done` rows that meet `where`."""
        return np.flatnonzero(self.done & self.meeting(where))

    def paired(self, counted: Variable, by: Sequence[Hashable], where: Where) -> "Answers":
        """The objects that `where` asks for, and a row for each part of them that `by` names.

        So a mention's tone is counted with its own code, and not with all the codes of its row.
        """
        parts = [part for spec in by if (part := self.as_field(spec)) and counted.pairs_with(part)]
        asked = {k: v for k, v in (where or {}).items() if counted.pairs_with(self.as_field(k))}
        if not parts and not asked:
            return self
        column, old = counted.column, self.checks.get(counted.column, Checks({}))
        model, final = (self._grouped(column, c, parts, asked) for c in ({}, old.values))
        keys = list(final) if parts else [(row, ()) for row in range(len(self.frame))]
        rows = np.array([row for row, _ in keys], np.intp)
        cells = np.fromiter((model.get(key) or final.get(key, []) for key in keys), object)
        frame = self.final.iloc[rows].assign(**{column: cells})
        frame["status"] = ["done" if key in final else "left out" for key in keys]
        values = {at: final.get(key, []) for at, key in enumerate(keys) if key[0] in old.values}
        # A mention that the model missed says nothing of how well it tells their tone.
        both = np.array([key in model and key in final for key in keys], bool)
        sample = old.sample(self.done)
        drawn, unsure = (np.flatnonzero(np.isin(rows, some) & both).tolist() for some in sample)
        least = len(drawn) + max(old.least - len(sample[0]), 0)
        new = Checks(values, drawn, unsure, old.draw_of_each(len(self.frame))[rows], least)
        population = self.population and self.population * len(rows) // len(self.frame)
        return Answers(frame, self.fields, self.numbers[rows], {column: new}, None, population)

    def numbers_in(self, name: Hashable) -> Floats:
        """A column as numbers, also where a scale says "10 - Very likely"; NaN for the rest."""
        column = self.kept(name)[1]
        if column.dtype.kind == "O":
            column = column.astype(object).replace(_POINT_OF_A_SCALE, r"\1", regex=True)
        numbers = numbers_in(column)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def no_numbers(self, name: Hashable, among: Flags) -> "pd.Series[Any]":
        """The cells of a column that hold something else than a number."""
        return self.kept(name)[1][among & np.isnan(self.numbers_in(name))].dropna()

    def weights(self, name: Hashable, needed: Flags) -> Floats:
        """Each row's weight: 0 without an answer, and else 1 if no column is named."""
        if name is None:
            return self.done.astype(float)
        weights = self.numbers_in(name)
        if (bad := ~(weights >= 0) & needed & self.done).any():
            more = f" The same goes for {bad.sum() - 1:,} more." * bool(bad.sum() > 1)
            raise ToolkitError(
                f"The weight {name!r} of row {self.numbers[bad][0]} is blank, negative or no "
                f"number.{more} Give every row a weight of 0 or more."
            )
        weights = np.where(self.done & (weights >= 0), weights, 0)
        if (needed & self.done).any() and not weights[needed].any():
            raise ToolkitError(f"The weight {name!r} is 0 in every row that is counted.")
        # Scaled so that they add up to Kish's base.
        return weights * float(weights.sum() / ((weights**2).sum() or 1))

    def _objects(self, column: str, cells: Any, where: Where) -> tuple[Ints, Any]:
        """The objects in these cells that meet all that `where` asks of their parts."""
        rows, items = _flattened(np.arange(len(cells)), cells)
        keep = self.done[rows]
        for spec, wanted in (where or {}).items():
            if (part := self.as_field(spec)) and part.column == column:
                coded = part.coded(items)
                keep &= coded.having(_codes(wanted, coded.labels), len(items))
        return rows[keep], items[keep]

    def _grouped(
        self, column: str, changes: Mapping[int, Any], parts: list[Variable], where: Where
    ) -> dict[tuple[int, Any], list[Any]]:
        rows, items = self._objects(column, self.cells(column, changes), where)
        kinds = reduce(Coded.crossed, (p.coded(items) for p in parts), Coded.of_all(len(items)))
        groups: dict[tuple[int, Any], list[Any]] = {}
        for at, code in zip(kinds.rows.tolist(), kinds.codes.tolist(), strict=True):
            groups.setdefault((int(rows[at]), kinds.labels[code]), []).append(items[at])
        return groups

    def _answer(self, name: object) -> Variable | None:
        if found := matching(name, self.paths):
            return self.paths[found[0]]
        parts = [each for each in self.paths.values() if matching(name, [each.column])]
        return next((each for each in parts if each.listed), parts[0] if parts else None)


def several(given: Any) -> list[Any]:
    """One name or value, or a list of them, as a list."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _fields(column: str, keys: tuple[str, ...], spec: Spec, many: bool) -> Iterator[Variable]:
    name = ".".join((column, *keys))
    if spec["type"] == "array":
        spec, many = items_of(spec), True
    if spec["type"] == "object":
        for key, part in spec["properties"].items():
            yield from _fields(column, (*keys, key), part, many)
        return
    yield Variable(name, column, keys, spec, many)
    if spec.get("nets"):
        yield Variable(f"{name}:net", column, keys, spec, many, spec["nets"])


def _flattened(rows: Ints, cells: Any) -> tuple[Ints, NDArray[np.object_]]:
    """Lists give their items, and anything else itself."""
    if set(map(type, cells)) != {list}:
        cells = [cell if isinstance(cell, list | tuple | np.ndarray) else (cell,) for cell in cells]
    sizes = np.fromiter(map(len, cells), np.intp, len(cells))
    return rows.repeat(sizes), np.fromiter(chain.from_iterable(cells), object, sizes.sum())


def _natural(label: Any) -> tuple[bool, Any]:
    """Numbers before texts, and "wave 9" before "wave 10"."""
    if isinstance(label, str):
        return True, re.sub(r"\d+", lambda digits: digits[0].zfill(20), label)
    return False, label


def _alike(value: object, labels: list[Any]) -> list[Any]:
    plain = plain_value(value)
    if plain is None or plain in (BLANK, UNKNOWN):
        return [label for label in labels if label in (BLANK, UNKNOWN)]
    return matching(plain, labels)


def _codes(wanted: object, labels: list[Any]) -> list[int]:
    return [labels.index(label) for value in several(wanted) for label in _alike(value, labels)]
