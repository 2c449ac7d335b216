"""The record of where a table came from, which `read_table` puts in `table.attrs["source"]`."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, TypedDict, cast

import pandas as pd

Format = Literal["workbook", "delimited", "html", "json", "parquet", "spss"]


class Source(TypedDict, total=False):
    """Which file was read, how it was read, and which of its rows a run took.

    Saved runs store this as JSON, so a key may be added but never renamed. Any key may be missing:
    a DataFrame that the user built has no file, and older runs lack the newer keys.
    """

    path: str
    """The file's absolute path."""
    format: Format
    digest: str
    """The SHA-256 hash of the file's bytes when it was read."""
    sheet: str | None
    encoding: str | None
    separator: str | None
    """A CSV file's separator, or None if the file has a single column."""
    header_row: int | None
    """The header's row number, counted from 1; 0 if there is no header."""
    name_rows: list[int]
    """The rows in which an added column gets its name: the header, and any repeats of it."""
    last_column: int
    """The position of the table's last column in the sheet, counted from 1."""
    hidden_rows: int
    """How many hidden rows were left out."""
    questions: dict[str, str]
    """The full text of a survey's questions, by column name."""
    value_labels: dict[str, dict[str, float]]
    """By column name, the number of each label: from an SPSS file, `order=` or a categorical."""
    notes: list[str]
    """The warnings of `read_table`. They quote the file, so a run does not keep them."""
    read_with: dict[str, Any]
    """The arguments of `read_table` that the user gave, other than `sheet` and `hidden_rows`."""

    # A run adds the keys below.
    options: dict[str, Any]
    """The arguments of `read_table`. Present only if the run read the file itself."""
    limit: int | None
    """The run took only this many rows or groups from the top."""
    sample: int
    """The run took a random sample of this many rows."""
    seed: int
    """The random seed of that sample."""
    population: int
    """The number of non-blank rows that the sample was drawn from."""
    partial: bool
    """Whether a limit or a sample left out any rows."""


def table_source(table: pd.DataFrame) -> Source:
    """The record that `read_table` left on a table. It is empty for any other DataFrame."""
    source = table.attrs.get("source")
    return cast(Source, source) if isinstance(source, dict) and "path" in source else {}


def value_labels_of(table: pd.DataFrame, names: Iterable[Hashable]) -> dict[str, dict[str, float]]:
    """Return, for each named column that has value labels, the number behind each label.

    The categories of an ordered categorical column are numbered from 1.
    """
    known, found = table_source(table).get("value_labels", {}), {}
    for name in names:
        dtype = table[name].dtype
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            found[str(name)] = {str(label): at + 1.0 for at, label in enumerate(dtype.categories)}
        elif name in known:
            found[str(name)] = known[str(name)]
    return found
