"""Codes as the rows of a table, which is how a codebook is saved and read."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

import pandas as pd

from toolkit.codebook.code import Code, distinct_lines, one_line
from toolkit.errors import ToolkitError, warn
from toolkit.tables import matching

# Each column of a codebook file, with the headings that it may have, in order of preference.
_HEADINGS = {
    "code": ("code", "codes", "name", "names", "tag", "tags", "label"),
    "definition": ("definition", "definitions", "description", "label"),
    "guidance": ("guidance",),
    "examples": ("examples", "example"),
    "net": ("net", "nets"),
    "size": ("size", "sizes"),
    "origin": ("origin", "origins"),
    "number": ("number",),
    "examples_from": ("examples_from",),
    "definition_from": ("definition_from",),
    "tuned_on": ("tuned_on",),
}
_SAVED_ONLY_IF_USED = ("guidance", "number", "examples_from", "definition_from", "tuned_on")


def as_table(codes: Iterable[Code]) -> pd.DataFrame:
    table = pd.DataFrame(map(_as_row, codes), columns=list(_HEADINGS))
    unused = [column for column in _SAVED_ONLY_IF_USED if not any(table[column])]
    return table.drop(columns=unused).astype({"size": "Int64"})


def codes_in_table(table: pd.DataFrame) -> list[Code]:
    labels = _find_columns(table)
    codes, net_above = [], ""  # a net on a row of its own applies to the codes below it
    for row_number, cells in table[list(labels.values())].iterrows():
        row = dict.fromkeys(_HEADINGS) | dict(zip(labels, cells, strict=True))
        code = _from_row(row)
        if code.name:
            codes.append(replace(code, net=code.net or net_above))
        elif code.definition or code.examples:
            raise ToolkitError(f"Row {row_number} has no code. Add its name, or delete the row.")
        else:
            net_above = code.net or net_above
    return _numbered_where_alike(codes)


def _find_columns(table: pd.DataFrame) -> dict[str, Hashable]:
    """Find which of the table's columns holds each part of a codebook.

    Returns a dict such as {"code": "Name", "definition": "Description"}. Raises an error if no
    column holds the codes' names, and warns about columns that are not recognised.
    """
    if not table.columns.is_unique:
        raise ToolkitError("Two columns of the codebook have the same name. Rename or drop one.")
    labels = _numbered_layout(table)
    for column, headings in _HEADINGS.items():
        free = [label for label in table.columns if label not in labels.values()]
        if found := _headed(headings, free):
            labels.setdefault(column, found[0])
    if "code" not in labels:
        raise ToolkitError(
            f"There is no column 'code', only {', '.join(map(repr, table.columns[:10]))}. "
            "Give the column with the names of the codes the heading code, name or tag."
        )
    if unused := [label for label in table.columns if label not in labels.values()]:
        warn(
            f"These columns of the codebook are ignored: {unused}. The columns that are read are "
            "code, number, definition, guidance, examples and net."
        )
    return labels


def _numbered_layout(table: pd.DataFrame) -> dict[str, Hashable]:
    """Detect a codebook table whose "Code" column holds numbers, with the names in another column.

    Returns the two columns' labels under the keys "number" and "code", or {} for any other table.
    """
    if not (numbers := _headed(("code", "codes"), table.columns)):
        return {}
    names = []
    if _headed(("definition", "definitions", "description"), table.columns):
        names = _headed(("label",), table.columns)
    if all(any(map(str.isdigit, code)) for code in distinct_lines(table[numbers[0]])):
        names += _headed(("name", "tag"), table.columns)
    return {"number": numbers[0], "code": names[0]} if names else {}


def _headed(headings: Iterable[str], labels: Iterable[Hashable]) -> list[Hashable]:
    return [label for heading in headings for label in matching(heading, labels)]


def _numbered_where_alike(codes: list[Code]) -> list[Code]:
    """Append the code's number to each name that several codes share, as in "Other (12)"."""
    uses = Counter(code.name.casefold() for code in codes)
    return [
        replace(code, name=f"{code.name} ({code.number})")
        if code.number and uses[code.name.casefold()] > 1
        else code
        for code in codes
    ]


def _as_row(code: Code) -> dict[str, Any]:
    suffix = _checksum_suffix(code.definition)
    return {
        "code": code.name,
        "definition": code.definition,
        "guidance": code.guidance,
        "examples": "\n".join(code.examples),
        "net": code.net,
        "size": code.size,
        "origin": "\n".join(code.origins),
        "number": code.number,
        "examples_from": "\n".join(code.examples_from),
        "definition_from": "\n".join(column + suffix for column in code.definition_from),
        "tuned_on": code.tuned_on,
    }


def _from_row(row: dict[str, Any]) -> Code:
    definition, size = one_line(row["definition"]), one_line(row["size"])
    suffix = _checksum_suffix(definition)
    still_valid = [line for line in distinct_lines(row["definition_from"]) if line.endswith(suffix)]
    return Code(
        name=one_line(row["code"]) or one_line(row["number"]),
        definition=definition,
        examples=distinct_lines(row["examples"]),
        net=one_line(row["net"]),
        size=int(size) if size.isdecimal() else None,
        origins=distinct_lines(row["origin"]),
        number=one_line(row["number"]),
        examples_from=distinct_lines(row["examples_from"]),
        definition_from=tuple(line.removesuffix(suffix) for line in still_valid),
        guidance=one_line(row["guidance"]),
        tuned_on=one_line(row["tuned_on"]),
    )


def _checksum_suffix(definition: str) -> str:
    """Return a short hash of a definition, such as " #1a2b3c", to save in the codebook file.

    When the file is read, the hash shows whether someone has rewritten the definition.
    """
    return f" #{sha256(definition.encode(errors='replace')).hexdigest()[:6]}"
