"""Finding, naming and describing columns."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import TypeVar

import pandas as pd

from toolkit.errors import ToolkitError, unknown
from toolkit.tables.values import as_text, plain_values

Label = TypeVar("Label", bound=Hashable)


def find_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """The label of the one column called `name`, forgiving letter case and stray spaces."""
    label: Hashable = find_name("column", name, list(frame.columns))
    return label


def column_position(frame: pd.DataFrame, name: Hashable) -> int:
    labels: list[Hashable] = list(frame.columns)
    return labels.index(find_column(frame, name))


def find_name(kind: str, name: object, labels: Sequence[Label]) -> Label:
    found = matching(name, labels)
    if not found:
        raise unknown(kind, name, labels)
    if len(found) > 1:
        advice = "Give the exact name." if len(set(found)) > 1 else "Rename all but one."
        raise ToolkitError(
            f"{len(found)} {kind}s match {name!r}: {', '.join(map(repr, found))}. {advice}"
        )
    return found[0]


def matching(name: object, labels: Iterable[Label]) -> list[Label]:
    """The labels that equal `name`; failing that, those that look the same."""
    wanted = _folded(name)
    alike = [label for label in labels if _folded(label) == wanted]
    return [label for label in alike if repr(label) == repr(name)] or alike


def unique_names(headers: Sequence[str]) -> list[str]:
    """Number the repeats (`a`, `a_2`), never taking a name that another column really has."""
    taken, names = set(headers), dict[str, None]()
    numbers = {header: count(2) for header in headers}
    for header in headers:
        name = header
        while name in names or (name != header and name in taken):
            name = f"{header}_{next(numbers[header])}"
        names[name] = None
    return list(names)


def describe_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """One row a column, indexed by its label: a `sample` value, `blanks` and `distinct` values."""
    rows = []
    for _, column in frame.items():
        filled = [as_text(value) for value in plain_values(column) if value is not None]
        rows.append((filled[0] if filled else "", len(column) - len(filled), len(set(filled))))
    index = pd.Index(list(frame.columns), name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index=index, columns=["sample", "blanks", "distinct"])


def _folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
