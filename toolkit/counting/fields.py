"""The answer fields that can be counted, and tables of which rows have which values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.counting.statistics import Flags, Floats
from toolkit.mentions import PARTS, UNKNOWN, Layout, Part, Spec, is_tone_scale
from toolkit.presets import items_of, values_of

Ints = NDArray[np.intp]
Cells = Sequence[Any] | NDArray[np.object_]
Tone = Literal["complaints", "praise"]

_THEME_NAMES = ("code", "category", "topic", "theme")
# A mixed mention is both a complaint and praise.
_TONES: dict[Tone, set[str]] = {
    "complaints": {"negative", "mixed"},
    "praise": {"positive", "mixed"},
}


class Coded(NamedTuple):
    """Which rows have which labels. A row may have no label, or several.

    Row `rows[n]` has the label `labels[codes[n]]`. The pairs are in the order of the rows.
    """

    rows: Ints
    codes: Ints
    labels: list[Any]

    @classmethod
    def of_all(cls, size: int) -> "Coded":
        """Return a `Coded` that gives all `size` rows the same label, the empty tuple."""
        return cls(np.arange(size), np.zeros(size, np.intp), [()])

    def having(self, codes: Iterable[int], size: int) -> Flags:
        """Return a mask of the table's `size` rows: True where a row has any of these `codes`.

        A code is a position in `labels`.
        """
        found = np.zeros(size, dtype=bool)
        found[self.rows[np.isin(self.codes, list(codes))]] = True
        return found

    def joined(self, keys: Ints) -> tuple[Ints, Ints]:
        """Look up the labels of the rows whose positions are in `keys`, as a database join does.

        A row with two labels gives two matches, and a row with none gives no match.

        Returns:
            For each match, the position of the key and the code that it matched.
        """
        sizes = np.bincount(self.rows, minlength=keys.max(initial=0) + 1)
        matches = sizes[keys]
        offsets = (sizes.cumsum()[keys] - matches.cumsum()).repeat(matches)
        return np.arange(len(keys)).repeat(matches), self.codes[offsets + np.arange(len(offsets))]

    def crossed(self, other: "Coded") -> "Coded":
        """Combine two labellings of the same rows, such as region and plan, into one.

        This object's labels must be tuples. A row labelled ("North",) here and "pro" in `other`
        gets ("North", "pro"). Only combinations that occur in some row are listed.
        """
        ours, theirs = other.joined(self.rows)
        width = len(other.labels)
        codes, pairs = pd.factorize(self.codes[ours] * width + theirs, sort=True)
        labels = [(*self.labels[pair // width], other.labels[pair % width]) for pair in pairs]
        return Coded(self.rows[ours], codes, labels)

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
    """An answer field that can be counted, such as `codes`, `mentions.tone` or `codes:net`.

    Attributes:
        column: The answer column that holds it.
        keys: If the column holds objects, the path of keys to the field, such as ("tone",).
        spec: The schema of one value.
        several: Whether a row can have several values.
        nets: If codes are counted under broader headings (nets), a map from code to heading.
        part: If the column holds mentions, which of a mention's items this is, such as its "code"
            or its "tone".
        tone: "complaints" if codes are counted only in negative or mixed mentions, "praise" if only
            in positive or mixed ones, and otherwise None.
        only: For complaints or praise, the key under which the tone is stored, and the set of tones
            that count.
        tone_column: For complaints or praise, the answer column that holds the tone, if each row
            has a single tone in a column of its own.
    """

    name: str
    column: str
    keys: tuple[str, ...]
    spec: Spec
    several: bool
    nets: Mapping[Any, Any] | None = None
    part: Part | None = None
    tone: Tone | None = None
    only: tuple[str, frozenset[Any]] | None = None
    tone_column: str | None = None

    @property
    def is_part(self) -> bool:
        """Whether the field is one key of a column of objects, such as `mentions.code`."""
        return bool(self.keys) and not self.tone

    @property
    def untoned_name(self) -> str:
        """For complaints or praise, the name of the field that counts those codes in any tone."""
        return ".".join((self.column, *self.keys)) + ":net" * bool(self.nets)

    @property
    def is_tone(self) -> bool:
        """Whether the field holds sentiment, such as positive or negative, and not a topic."""
        return self.part == "tone" or is_tone_scale(self.spec)

    @property
    def listed(self) -> list[Any]:
        """All its possible values. Empty for a field with no closed list, such as free text."""
        return list(dict.fromkeys(map(self.label_of, values_of(self.spec))))

    def label_of(self, value: Any) -> Any:
        """Return the label under which a value is counted.

        That is the value itself, unless this field groups codes under broader headings (nets).
        """
        return self.nets.get(value, value) if self.nets else value

    def pairs_with(self, other: "Variable | None") -> bool:
        """Whether the two are parts of the same objects, as a mention's code and its tone are."""
        if not other or self.tone or other.tone:
            return False
        return other.column == self.column and other.keys != self.keys

    def items(self, cells: Cells) -> tuple[Ints, NDArray[np.object_]]:
        """Extract the field's values from answer cells, each of which may hold several.

        Returns two arrays of equal length: the position of each value's cell, and the value.
        """
        rows, items = np.arange(len(cells)), np.fromiter(cells, object, len(cells))
        if self.several:
            rows, items = flattened(rows, items)
        if self.only and not self.tone_column:
            key, tones = self.only
            keep = np.fromiter(map(tones.__contains__, _parts(items, key)), bool, len(items))
            rows, items = rows[keep], items[keep]
        for key in self.keys:
            rows, items = flattened(rows, np.fromiter(_parts(items, key), object, len(items)))
        return rows, items

    def coded(self, cells: Cells, labels: Sequence[Any] = ()) -> Coded:
        """Return which cells have which values.

        The labels start with `labels`, followed by the schema's values and then any others found.
        """
        rows, items = self.items(cells)
        if self.spec["type"] in ("array", "object"):
            items = np.array([json.dumps(item, ensure_ascii=False) for item in items], object)
        codes, values = pd.factorize(items)
        names = [self.label_of(value) for value in values]
        if (codes < 0).any():  # pandas codes a null as -1, which then picks this last name
            names.append(UNKNOWN)
        place = {name: at for at, name in enumerate(dict.fromkeys([*labels, *self.listed, *names]))}
        return Coded(rows, np.array([place[name] for name in names], np.intp)[codes], list(place))


def variables_in(fields: Mapping[str, Spec]) -> dict[str, Variable]:
    """Everything in these answer columns that can be counted, by name."""
    found: dict[str, Variable] = {}
    variables = [each for column, spec in fields.items() for each in _variables_of(column, spec)]
    for variable in [*variables, *_with_row_tone(variables)]:
        name = variable.name
        if variable.tone and (name in found or name in fields):
            name = f"{variable.column}:{name}"
        found[name] = variable._replace(name=name)
        if nets := variable.spec.get("nets"):
            found[f"{name}:net"] = variable._replace(name=f"{name}:net", nets=nets)
    return found


def _with_row_tone(variables: list[Variable]) -> Iterator[Variable]:
    """Yield "complaints" and "praise" fields, if rows have one theme and one tone in two columns.

    Nothing is yielded if a row can have several themes, since the row's single tone need not apply
    to each of them.
    """
    columns = [each for each in variables if each.part == "code" and not each.several]
    themes = [each for each in columns if each.name in _THEME_NAMES and not each.is_tone]
    tones = [each for each in columns if is_tone_scale(each.spec)]
    if len(themes) == len(tones) == 1 and not any(each.tone for each in variables):
        for each in _by_tone(themes[0], tones[0].column, tones[0].listed):
            yield each._replace(several=True, tone_column=tones[0].column)


def _by_tone(codes: Variable, key: str, tones: list[Any]) -> Iterator[Variable]:
    for name, words in _TONES.items():
        counted = frozenset(tone for tone in tones if str(tone).lower() in words)
        yield codes._replace(name=name, tone=name, only=(key, counted))


def _variables_of(column: str, spec: Spec) -> Iterator[Variable]:
    layout = Layout.of(column, spec)
    parts = {layout.field_name(part): part for part in PARTS} if layout else {}
    for keys, leaf, several in _leaves((), spec, several=False):
        name = ".".join((column, *keys))
        variable = Variable(name, column, keys, leaf, several, part=parts.get(name))
        yield variable
        if layout and variable.part == "code" and is_tone_scale(layout.spec_of("tone")):
            yield from _by_tone(variable, layout.keys["tone"], layout.tones)


def _leaves(
    keys: tuple[str, ...], spec: Spec, *, several: bool
) -> Iterator[tuple[tuple[str, ...], Spec, bool]]:
    if spec["type"] == "array":
        spec, several = items_of(spec), True
    if spec["type"] == "object":
        for key, part in spec["properties"].items():
            yield from _leaves((*keys, key), part, several=several)
    else:
        yield keys, spec, several


def _parts(items: Cells, key: str) -> Iterable[Any]:
    """The value under a key in each object. None for an item that is no object."""
    if set(map(type, items)) == {dict}:  # the usual case, and twice as quick
        return map(dict.get, items, repeat(key))
    return (item.get(key) if isinstance(item, dict) else None for item in items)


def flattened(rows: Ints, cells: Any) -> tuple[Ints, NDArray[np.object_]]:
    """Expand cells that are lists.

    Return the row of each item, and the items. A cell that is not a list counts as one item.
    """
    kinds = set(map(type, cells))
    if not any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return rows, np.fromiter(cells, object, len(cells))
    if kinds != {list}:
        cells = [cell if isinstance(cell, list | tuple | np.ndarray) else (cell,) for cell in cells]
    sizes = np.fromiter(map(len, cells), np.intp, len(cells))
    return rows.repeat(sizes), np.fromiter(chain.from_iterable(cells), object, sizes.sum())


def segment_sums(members: Any, weights: Any, values: Any = None) -> Floats:
    """Add up the weights of the rows in each segment.

    With `values`, the result has a column for each value, and sums only the rows that have it.

    Args:
        members: A sparse table of rows by segments.
        weights: One weight for each row.
        values: A sparse table of rows by values. Without it, the result has a single column.
    """
    segments, memberships = members.shape[1], np.diff(members.indptr)
    weights = weights.astype(float).repeat(memberships)
    if values is None:
        return np.bincount(members.indices, weights, segments).astype(float)[:, None]
    if (memberships == 1).all():  # the usual case, and much quicker than a sparse product
        width, per_row = values.shape[1], np.diff(values.indptr)
        cells = (members.indices * width).repeat(per_row) + values.indices
        sums = np.bincount(cells, weights.repeat(per_row) * values.data, segments * width)
        return sums.astype(float).reshape(segments, width)
    weighted = type(members)((weights, members.indices, members.indptr), members.shape)
    return np.asarray((weighted.T @ values).toarray())
