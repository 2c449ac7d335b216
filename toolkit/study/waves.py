"""Stores a study's waves, each of which is the input table of one round of the survey.

Only the columns that the questions use are stored. In columns that a question redacts, contact
details are replaced with placeholders before the text is stored.
"""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from toolkit.asking import FileTable, Payload, Plan, Table, make_plan, masked, row_numbers
from toolkit.embeddings.languages import needs_multilingual_encoder
from toolkit.embeddings.passages import in_own_order
from toolkit.errors import ToolkitError, listening
from toolkit.recipe import Recipe
from toolkit.store.records import Description
from toolkit.store.runs import (
    READ_ERRORS,
    SUFFIX,
    decode_table,
    encode_table,
    read_description,
    read_tables,
    write_tables,
)
from toolkit.study.folder import WAVES, StudyFolder, WaveEntry, digest_of
from toolkit.tables import (
    Source,
    cells_of,
    column_of,
    matching_names,
    plain_values,
    value_labels_of,
)
from toolkit.text.reader import Reader

WAVE = "wave"  # the column of a result that names each row's wave
_ROW_NUMBERS_A_WAVE = 100_000
_READING_OPTIONS = ("sheet", "header_row", "encoding", "separator", "all_rows", "day_first")
_STYLE_SAMPLE = 400  # rows


@dataclass(frozen=True, eq=False)
class Wave:
    """One wave (round) of a survey in a study. Its rows are read only when they are needed.

    Attributes:
        description: A dict of the wave's metadata. `size` is its number of rows, `last_row` is its
            highest row number, and `source` describes its input file. `masked` lists the columns
            from which contact details were removed. `columns` gives each column's label, a hash of
            its cells, and whether its text is multilingual or has boilerplate.
    """

    name: str
    description: Description
    read_rows: Callable[[], pd.DataFrame]

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, source: Source, masks: Sequence[Hashable]) -> Self:
        """Make a wave from a table, redacting contact details in the columns named in `masks`.

        `source` describes the file that the rows were read from.
        """
        hidden = [label for label in rows.columns if matching_names(label, masks)]
        rows = rows.set_axis(_unique_row_numbers(rows))
        source = _portable(source, rows, hidden)
        # Whatever is coded now must equal what is read from the file later.
        stored = decode_table(encode_table(masked(rows, hidden)))
        description = {
            "size": len(stored),
            "last_row": int(stored.index.max()),
            "source": source,
            "masked": hidden,
            "columns": [_describe(stored[[label]]) for label in stored.columns],
        }
        return cls(name, description, lambda: stored)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The stored columns, indexed by the rows' numbers in the wave's own file."""
        return self.read_rows()

    @cached_property
    def id(self) -> str:
        return digest_of(self.description)

    @property
    def size(self) -> int:
        return int(self.description["size"])

    @property
    def source(self) -> Source:
        return cast(Source, self.description["source"])

    @property
    def columns(self) -> list[Hashable]:
        return [column["label"] for column in self.description["columns"]]

    def has(self, names: Sequence[Hashable]) -> bool:
        return all(matching_names(name, self.columns) for name in names)

    def id_of(self, names: Sequence[Hashable]) -> str:
        """Return a hash of the content of the named columns. Other columns do not affect it."""
        return digest_of([column["digest"] for column in self._described(names)])

    def style_of(self, names: Sequence[Hashable]) -> frozenset[str]:
        """Return a set that describes the text in the named columns.

        It contains "multilingual" if the text needs a multilingual embedding model, and "template"
        if the rows share boilerplate. Both affect how codes are matched to the text.
        """
        return frozenset(trait for column in self._described(names) for trait in column["style"])

    def has_rows_of(self, other: "Wave") -> bool:
        """Return whether this wave and `other` appear to hold the same respondents.

        They do if the columns that both have are identical. If they have no column in common, they
        must be of the same size and come from the same file and sheet.
        """
        if shared := [label for label in self.columns if other.has([label])]:
            return self.id_of(shared) == other.id_of(shared)
        files = [(each.source.get("digest"), each.source.get("sheet")) for each in (self, other)]
        return bool(files[0][0]) and files[0] == files[1] and self.size == other.size

    def share_in(self, other: "Wave", names: Sequence[Hashable]) -> float:
        """The share of this wave's distinct values in these columns that also occur in `other`."""
        shared = [label for label in self.columns if matching_names(label, names)]
        ours, theirs = (
            {str(cell) for label in shared if label in wave.rows for cell in wave.rows[label]}
            for wave in (self, other)
        )
        return len(ours & theirs) / len(ours) if ours else 1.0

    def with_rows(self, rows: pd.DataFrame, masks: Sequence[Hashable] = ()) -> "Wave":
        return Wave.of(self.name, rows, self.source, [*self.description["masked"], *masks])

    def masking(self, masks: Sequence[Hashable]) -> "Wave":
        """Return a copy of the wave with contact details redacted in the columns named in `masks`.

        If there is no such column left to redact, the wave itself is returned.
        """
        open_columns = [label for label in self.columns if label not in self.description["masked"]]
        if not any(matching_names(label, masks) for label in open_columns):
            return self
        return self.with_rows(self.rows, masks)

    def plan(self, recipe: Recipe, numbers: Sequence[int] | None = None) -> Plan:
        """Build the `Plan` that lists the inputs to send to the model for this wave.

        `recipe` is the analysis's settings. If `numbers` is given, only the rows with those row
        numbers are included. If the wave lacks the analysis's input columns, every row is treated
        as blank.
        """
        rows = self.rows if numbers is None else self.rows.loc[list(numbers)]
        if not self.has(recipe.columns):
            rows = pd.DataFrame(None, rows.index, recipe.columns, dtype=object)
        # The stored text is masked already.
        sending = replace(recipe, passthrough=[], redact=[])
        return make_plan(sending, rows)

    def _described(self, names: Sequence[Hashable]) -> list[Description]:
        by_label = dict(zip(self.columns, self.description["columns"], strict=True))
        return [by_label[label] for name in names for label in matching_names(name, by_label)]


class WaveFiles:
    """Reads, writes and deletes the files that hold the rows of a study's waves.

    Each file is named after a hash of its content, and is never changed once written.
    """

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder

    def open(self, entry: WaveEntry) -> Wave:
        path = self._path(entry.rows)
        with _reporting_damage(entry.name, path):
            description = read_description(path)
        return Wave(entry.name, description, partial(_read_rows, entry.name, path))

    def save(self, wave: Wave) -> WaveEntry:
        write_tables(self._path(wave.id), wave.description, {"rows": wave.rows})
        return WaveEntry(name=wave.name, rows=wave.id)

    def ids(self) -> set[str]:
        files = self._folder.files(WAVES, pattern=f"{'[0-9a-f]' * 16}*{SUFFIX}")
        return {file.name.removesuffix(SUFFIX) for file in files}

    def delete(self, ids: set[str]) -> None:
        for each in ids:
            self._path(each).unlink(missing_ok=True)

    def _path(self, wave_id: str) -> Path:
        return self._folder.path(WAVES, f"{wave_id}{SUFFIX}")


def as_file_table(table: Table) -> FileTable:
    if isinstance(table, str | os.PathLike):
        return FileTable.read(table)
    if isinstance(table, pd.DataFrame):
        return FileTable(table, {})
    if not isinstance(table, FileTable):
        raise ToolkitError(f"The table must be a DataFrame or a path, not {type(table).__name__}.")
    return table


def labelled_like(waves: Sequence[Wave], rows: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns of `rows` to match earlier waves, where only case or spacing differs.

    Column names are sent to the model with the cells. If "comment" became "Comment", no row would
    match its saved answer, and all would be paid for again.
    """
    plain = [label if type(label) in (str, int) else str(label) for label in rows.columns]
    known = [label for label in labels_of(waves) if label not in plain]
    labels = [
        label if label in labels_of(waves) else next(iter(matching_names(label, known)), label)
        for label in plain
    ]
    return rows.set_axis(labels, axis="columns")


def labels_of(waves: Sequence[Wave], names: Sequence[Hashable] | None = None) -> list[Hashable]:
    """Return the column labels of all the waves, or only the labels that match `names`."""
    every = list(dict.fromkeys(label for wave in waves for label in wave.columns))
    if names is None:
        return every
    return list(dict.fromkeys(label for name in names for label in matching_names(name, every)))


def first_numbers(waves: Sequence[Wave]) -> list[int]:
    """Return the offset that is added to each wave's row numbers to make them unique in a study.

    For example, row 17 of the second wave becomes row 100017.
    """
    last_row = max((wave.description["last_row"] for wave in waves), default=0)
    step = max(_ROW_NUMBERS_A_WAVE, 10 ** len(str(last_row)))
    return [step * place for place in range(len(waves))]


def stacked(plans: Sequence[Plan], offsets: Sequence[int] | None = None) -> Plan:
    """Concatenate several waves' plans (their inputs for the model) into one plan.

    Rows with identical cells share one input, so they are sent only once. Each of `offsets` is
    added to the row numbers of the matching plan. Columns that are only copied to the output are
    dropped.
    """
    places: dict[Payload, int] = {}
    slots = []
    for plan in plans:
        own = [places.setdefault(payload, len(places)) for payload in plan.payloads]
        slots.append(np.array([*own, -1], np.int64)[plan.slots])
    pairs = zip(plans, offsets or [0] * len(plans), strict=True)
    numbers = np.concatenate([plan.numbers + offset for plan, offset in pairs])
    kept = pd.DataFrame(index=pd.Index(numbers, name="row_number"))
    last = plans[-1]
    return Plan(last.recipe, last.prompt, kept, numbers, np.concatenate(slots), list(places))


def kept_columns(waves: Sequence[Wave], names: Sequence[Hashable]) -> pd.DataFrame:
    """Concatenate the named columns of all waves into one table, after a `wave` column.

    That column names each row's wave. A wave that lacks one of the columns has blanks in it.
    """
    order = pd.CategoricalDtype([wave.name for wave in waves], ordered=True)
    codes = np.repeat(np.arange(len(waves)), [wave.size for wave in waves])
    columns: dict[Hashable, Any] = {WAVE: pd.Categorical.from_codes(codes, dtype=order)}
    for label in labels_of(waves, names):
        columns[shown_label(label)] = _joined(waves, label)
    return pd.DataFrame(columns)


def shown_label(label: Hashable) -> Hashable:
    """Return the name that an input column gets in a study's result.

    It is unchanged, except that "wave" becomes "source.wave", because the study adds a `wave`
    column of its own.
    """
    return f"source.{label}" if matching_names(WAVE, [label]) else label


def source_of_all(waves: Sequence[Wave], name: str) -> Source:
    """Merge the descriptions of the waves' input files into one, whose path is `name`.

    Where the waves' value labels or question texts differ, the later wave's are used.
    """
    sources = [wave.source for wave in waves]
    value_labels = {WAVE: {wave.name: place + 1.0 for place, wave in enumerate(waves)}}
    for source in sources:
        for column, labels in source.get("value_labels", {}).items():
            shown = str(shown_label(column))
            value_labels[shown] = value_labels.get(shown, {}) | labels
    return {
        "path": name,
        "options": sources[-1].get("options", {}),
        "hidden_rows": sum(source.get("hidden_rows", 0) for source in sources),
        "questions": {c: text for each in sources for c, text in each.get("questions", {}).items()},
        "value_labels": value_labels,
    }


def _joined(waves: Sequence[Wave], label: Hashable) -> "pd.Series[Any]":
    parts = [wave.rows[label] if label in wave.columns else None for wave in waves]
    whole = [part for part in parts if part is not None]
    if len(whole) == len(parts) and len({part.dtype for part in whole}) == 1:
        return pd.concat(whole, ignore_index=True)
    cells: list[Any] = []
    for wave, part in zip(waves, parts, strict=True):
        if part is None:
            cells += [None] * wave.size
        else:
            pairs = zip(cells_of(part), part.isna(), strict=True)
            cells += [None if is_blank else cell for cell, is_blank in pairs]
    return column_of(cells)


def _unique_row_numbers(rows: pd.DataFrame) -> pd.Index:
    """Return the rows' numbers in their file, or 1, 2, 3... if any are repeated or negative."""
    numbers = pd.Index(row_numbers(rows), name="row_number")
    is_usable = numbers.is_unique and numbers.min() >= 0
    return numbers if is_usable else pd.RangeIndex(1, len(rows) + 1, name="row_number")


def _portable(source: Source, rows: pd.DataFrame, hidden: Sequence[Hashable]) -> Source:
    """Return a copy of an input file's description (`source`) that is safe in a shared study.

    It leaves out the file's folder, everything about columns that are not in `rows`, and the value
    labels of the redacted columns, which `hidden` names.
    """
    options = {"sheet": source.get("sheet"), **source.get("read_with", {})}
    options |= source.get("options", {})
    open_columns = [label for label in rows.columns if label not in hidden]
    labels = source.get("value_labels", {}) | value_labels_of(rows, open_columns)
    return {
        "path": Path(source.get("path", "")).name,
        "digest": source.get("digest", ""),
        "sheet": source.get("sheet"),
        "options": {name: options[name] for name in _READING_OPTIONS if name in options},
        "hidden_rows": source.get("hidden_rows", 0),
        "questions": {c: text for c, text in source.get("questions", {}).items() if c in rows},
        "value_labels": {c: of for c, of in labels.items() if matching_names(c, open_columns)},
    }


def _describe(column: pd.DataFrame) -> Description:
    (label,) = column.columns.tolist()
    cells = plain_values(column[label])
    style = _style([cell for cell in cells if isinstance(cell, str)])
    return {
        "label": label,
        "digest": digest_of(label, column.index.tolist(), cells),
        "style": style,
    }


def _style(texts: list[str]) -> list[str]:
    if not (sample := in_own_order(texts)[:_STYLE_SAMPLE]):
        return []
    reader = Reader(sample)
    with listening():
        is_multilingual = needs_multilingual_encoder([reader.text(text) for text in sample])
    traits = {"multilingual": is_multilingual, "template": any(reader.template)}
    return [trait for trait, applies in traits.items() if applies]


def _read_rows(name: str, path: Path) -> pd.DataFrame:
    with _reporting_damage(name, path):
        return read_tables(path)[1]["rows"]


@contextmanager
def _reporting_damage(name: str, path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS:
        raise ToolkitError(
            f"The rows of the wave {name!r} cannot be read: {path} is missing or incomplete. If "
            "the folder is still being copied or synced, wait for that to finish. Otherwise, run "
            "that wave again from its file, or remove it."
        ) from None
