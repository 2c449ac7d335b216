"""SPSS files: their cells, value labels, weight and missing values."""

import struct
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

from toolkit.errors import needs_extra
from toolkit.messages import Message, Option
from toolkit.tables import limits
from toolkit.tables.limits import UnreadableError
from toolkit.tables.source import Source
from toolkit.tables.values import plain_value

_HEADER_BYTES = 176
_VARIABLE_RECORD = 2


def read_spss(path: Path, source: Source) -> dict[str, list[Any]]:
    """Read an SPSS file's columns, replacing each numeric code with its value label if it has one.

    The questions, the labels' numbers and any notes are added to `source`.
    """
    encoding = source["encoding"]
    _, about = _read(path, encoding, metadataonly=True)
    limits.check_cells(about.number_rows or 0, about.number_columns or 0)
    columns, _ = _read(path, encoding)
    source["questions"] = {
        name: text for name, text in about.column_names_to_labels.items() if text
    }
    source["value_labels"] = _numbers_of_labels(about.variable_value_labels)
    source["notes"] += _missing_notes(path, encoding, columns)
    if weight := _weight_variable(path, about.readstat_variable_types):
        advice = Message("Figures are unweighted unless you use ", Option("weight", weight), ".")
        source["notes"].append(Message(f"The file names {weight!r} as its weight. ", advice))
    for name, cells in columns.items():
        labels = {"": None} | about.variable_value_labels.get(name, {})
        columns[name] = [labels.get(cell, cell) if cell == cell else None for cell in cells]
    return dict(columns)


def _read(path: Path, encoding: str | None, **options: Any) -> tuple[Any, Any]:
    with needs_extra("spss"):
        import pyreadstat
    with limits.blaming_the_file():
        try:
            return pyreadstat.read_sav(
                str(path), encoding=encoding, output_format="dict", **options
            )
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if not any(word in str(error) for word in ("encoding", "character set", "codec")):
                raise
            raise UnreadableError(
                f"its text is not in {encoding or 'the encoding that it declares'}. Choose the "
                "right ",
                Option("encoding"),
                ", such as 'cp1252'.",
            ) from error


def _numbers_of_labels(labels: dict[str, dict[Any, str]]) -> dict[str, dict[str, float]]:
    # Variables with the same labels share one dict, since pandas copies `attrs` at every step.
    shared: dict[tuple[tuple[Any, str], ...], dict[str, float]] = {}
    numbers = {}
    for name, by_code in labels.items():
        if pairs := tuple(pair for pair in by_code.items() if not isinstance(pair[0], str)):
            numbers[name] = shared.setdefault(pairs, {label: code for code, label in pairs})
    return numbers


def _missing_notes(path: Path, encoding: str | None, columns: dict[str, list[Any]]) -> list[str]:
    """Write a note for the user about cells that were read as blank in an SPSS file.

    These are the cells whose values, such as 99, the file declares to be missing values.
    """
    _, about = _read(path, encoding, metadataonly=True, user_missing=True)
    if not (names := list(about.missing_ranges)):
        return []
    raw, _ = _read(
        path, encoding, usecols=names, user_missing=True, disable_datetime_conversion=True
    )
    found = []
    for name in names:
        labels = about.variable_value_labels.get(name, {})
        pairs = zip(map(plain_value, columns[name]), map(plain_value, raw[name]), strict=True)
        hidden = Counter(code for cell, code in pairs if cell is None and code is not None)
        found += [f"{labels.get(code, code)!r} in {name} ({n:,})" for code, n in hidden.items()]
    more = f", and {len(found) - 5:,} more" if len(found) > 5 else ""
    note = f"Values that the file marks as missing are read as blank: {', '.join(found[:5])}{more}."
    return [note] if found else []


def _weight_variable(path: Path, types: dict[str, str]) -> str | None:
    """Return the name of the survey weight variable of an SPSS file, or None if it has none.

    pyreadstat does not report it, so it is read from the file's header. The header gives a position
    among the variable records. A long string variable takes several records and a numeric one
    exactly one, so the numeric records up to that position are counted.
    """
    with limits.blaming_the_file(), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        order = "<" if struct.unpack_from("<i", header, 64)[0] in (2, 3) else ">"
        (position,) = struct.unpack_from(f"{order}i", header, 76)
        widths = _variable_widths(file, order, position)
    if position < 1 or len(widths) < position or widths[-1] != 0:
        return None
    return [name for name, kind in types.items() if kind != "string"][widths.count(0) - 1]


def _variable_widths(file: BinaryIO, order: str, count: int) -> list[int]:
    """Read the width field of the next `count` variable records in an open SPSS file.

    A numeric variable has the width 0. `order` is the byte order, "<" or ">".
    """
    widths = []
    for _ in range(count):
        kind, width, has_label, missing_values = struct.unpack(f"{order}4i16x", file.read(32))
        if kind != _VARIABLE_RECORD:
            break
        label_bytes = struct.unpack(f"{order}i", file.read(4))[0] if has_label else 0
        file.seek(-(-label_bytes // 4) * 4 + 8 * abs(missing_values), 1)  # padded to 4 bytes
        widths.append(width)
    return widths
