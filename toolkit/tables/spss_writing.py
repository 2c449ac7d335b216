"""Writing SPSS files, within that format's limits on names, labels and texts."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from itertools import count
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from toolkit.errors import ToolkitError, needs_extra, warn
from toolkit.files import StrPath
from toolkit.tables.cells import excel_value
from toolkit.tables.replacing import Coverage, replacing
from toolkit.tables.values import SURROGATE, as_text, cells_of, plain_value

# SPSS counts these lengths in bytes of UTF-8.
_LONGEST_NAME, _LONGEST_LABEL, _LONGEST_TEXT = 64, 255, 32_767
LONGEST_VALUE_LABEL = 120

_KEYWORDS = {"all", "and", "by", "eq", "ge", "gt", "le", "lt", "ne", "not", "or", "to", "with"}
_MOST_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class SpssVariable:
    """One variable of an SPSS file.

    Attributes:
        name: The name that it should have. The nearest valid and unused one is written.
        cells: Its value in each case: numbers, dates or texts.
        label: The variable's label. By default it is the name, if that had to be changed.
        value_labels: The label of each number that has one.
        measure: Its level of measurement. By default, "scale" for numbers and dates.
        missing: The lowest and highest value of the range that SPSS should treat as missing.
    """

    name: str
    cells: "pd.Series[Any]"
    label: str = ""
    value_labels: Mapping[float, str] = field(default_factory=dict)
    measure: Literal["nominal", "ordinal", "scale"] | None = None
    missing: tuple[float, float] | None = None


def check_spss_path(path: StrPath) -> None:
    """Raise now if no SPSS file could be written under this name."""
    if Path(path).suffix.lower() not in (".sav", ".zsav"):
        raise ToolkitError(f"Cannot write an SPSS file to {path}: end the name with .sav.")
    with needs_extra("spss"):
        import pyreadstat  # noqa: F401


def write_spss(
    path: StrPath, variables: Sequence[SpssVariable], *, coverage: Coverage | None = None
) -> Path:
    """Write a .sav file, or a compressed .zsav file, and return its path.

    Args:
        path: Where to write. An existing file is treated as in `write_workbook`.
        variables: The variables, in order. Their cells are matched by position.
        coverage: When a result is exported, how many of its rows have answers. If an earlier export
            at `path` has more, it is renamed and kept.
    """
    check_spss_path(path)
    import pyreadstat

    target = Path(path).expanduser()
    named = dict(zip(spss_names([each.name for each in variables]), variables, strict=True))
    frame = pd.DataFrame({name: _storable(each) for name, each in named.items()})
    is_zipped = target.suffix.lower() == ".zsav"
    dictionary = _dictionary(named, frame)
    with replacing(target, coverage) as draft:
        try:
            pyreadstat.write_sav(
                frame, draft, compress=is_zipped, row_compress=not is_zipped, **dictionary
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise ToolkitError(f"Cannot write {target}: {error}.") from error
    return target


def spss_names(wanted: Sequence[str]) -> list[str]:
    """Turn the `wanted` names into valid, unique SPSS variable names, in the same order.

    SPSS ignores letter case, so a name that clashes in that way gets a suffix such as "_2". Names
    that are already valid have first choice.
    """
    valid = [_valid_name(name) for name in wanted]
    unchanged_first = sorted(range(len(wanted)), key=lambda at: valid[at] != wanted[at])
    names, taken = {}, set(_KEYWORDS)
    for at in unchanged_first:
        numbered = (_with_suffix(valid[at], f"_{n}" if n > 1 else "") for n in count(1))
        names[at] = next(name for name in numbered if name.casefold() not in taken)
        taken.add(names[at].casefold())
    return [names[at] for at in range(len(wanted))]


def _valid_name(name: str) -> str:
    """Convert a name to a valid SPSS variable name.

    That starts with a letter, of any alphabet, and does not end in a full stop.
    """
    signs = (
        sign if _may_be_in_a_name(sign) else " " for sign in unicodedata.normalize("NFC", name)
    )
    valid = re.sub("_* [ _]*", "_", "".join(signs).strip()).rstrip("._")
    if not valid[:1].isalpha() or valid.casefold() in _KEYWORDS:
        valid = f"v_{valid.lstrip('_')}"
    return _with_suffix(valid, "")


def _may_be_in_a_name(sign: str) -> bool:
    kind = unicodedata.category(sign)
    is_emoji_mark = "\ufe00" <= sign <= "\ufe0f"
    # The vowels of Hindi and Thai are marks, and not letters.
    return sign in "_.@#$" or sign.isalpha() or (kind in ("Nd", "Mn", "Mc") and not is_emoji_mark)


def _with_suffix(name: str, suffix: str) -> str:
    return _cut(name, _LONGEST_NAME - len(suffix)).rstrip("._") + suffix


def _cut(text: str, most_bytes: int) -> str:
    return text.encode("utf-8")[:most_bytes].decode("utf-8", "ignore")


def _encodable(text: str) -> str:
    """Replace the characters that an SPSS file cannot hold: nulls, and lone surrogates."""
    return SURROGATE.sub("\ufffd", text).replace("\0", "\ufffd")


def _label(text: str, most_bytes: int) -> str:
    line = " ".join(_encodable(text).split())
    return line if _cut(line, most_bytes) == line else f"{_cut(line, most_bytes - 3)}…"


def _storable(variable: SpssVariable) -> "pd.Series[Any]":
    """Convert a variable's cells to one type that SPSS can store.

    They become numbers or dates if every cell can be stored exactly in that type, and otherwise
    text. Text beyond SPSS's length limit is cut, with a warning.
    """
    column = variable.cells.reset_index(drop=True)
    if column.dtype.kind in "biuf" and not (column.astype(float).abs() >= 1e15).any():
        return column.astype(float)
    cells = [None if plain_value(cell) is None else excel_value(cell) for cell in cells_of(column)]
    filled = [cell for cell in cells if cell is not None]
    if filled and all(isinstance(cell, int | float) for cell in filled):
        return pd.Series(cells, dtype=float)
    if {type(cell) for cell in filled} in ({date}, {time}):
        return pd.Series(cells, dtype=object)
    if filled and all(isinstance(cell, date) for cell in filled):
        return pd.Series(cells, dtype="datetime64[us]")
    texts = ["" if cell is None else _encodable(as_text(plain_value(cell))) for cell in cells]
    fitted = [_cut(text, _LONGEST_TEXT) for text in texts]
    if fitted != texts:
        warn(f"Texts in {variable.name!r} were cut to SPSS's limit of {_LONGEST_TEXT:,} bytes.")
    return pd.Series(fitted, dtype=object)


def _dictionary(named: Mapping[str, SpssVariable], frame: pd.DataFrame) -> dict[str, Any]:
    """Return the keyword arguments that give pyreadstat each variable's metadata.

    That is its label, value labels, level of measurement, missing values and number format.
    """
    labels, value_labels, measures, missing, formats = {}, {}, {}, {}, {}
    for name, variable in named.items():
        column = frame[name]
        if label := variable.label or (variable.name if variable.name != name else ""):
            labels[name] = _label(label, _LONGEST_LABEL)
        is_text = pd.api.types.infer_dtype(column) == "string"
        measures[name] = variable.measure or ("nominal" if is_text else "scale")
        if column.dtype.kind != "f":
            continue
        formats[name] = _number_format(column)
        if variable.value_labels:
            pairs = variable.value_labels.items()
            value_labels[name] = {float(n): _label(text, LONGEST_VALUE_LABEL) for n, text in pairs}
        if variable.missing:
            missing[name] = [{"lo": float(variable.missing[0]), "hi": float(variable.missing[1])}]
    return {
        "column_labels": labels,
        "variable_value_labels": value_labels,
        "variable_measure": measures,
        "missing_ranges": missing,
        "variable_format": formats,
    }


def _number_format(column: "pd.Series[float]") -> str:
    """A format such as F8.2, with just the decimals that the numbers need."""
    numbers = column.dropna().drop_duplicates()
    exact = (n for n in range(_MOST_DECIMALS) if (numbers.round(n) == numbers).all())
    decimals = next(exact, _MOST_DECIMALS)
    widest = len(f"{-max(numbers.abs(), default=0):.{decimals}f}")
    return f"F{min(max(widest, 8), 40)}.{decimals}"
