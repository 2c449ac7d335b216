"""Keeps private text in a codebook out of prompts, exports and saved runs.

When themes are discovered automatically, their examples and definitions are taken from the user's
rows, and then become part of the prompt. So they must obey the same rules as the rows. Text from a
column that is not sent to the model is left out. If contact details are masked in the rows, they
are masked in the examples too.

A preset that needs no change is returned as it is, so its cached answers stay valid.
"""

import copy
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from toolkit.errors import warn
from toolkit.presets import Preset, closed_parts
from toolkit.redact import redact
from toolkit.tables import matching

_Enum = dict[str, Any]

# A shorter example, such as "Late delivery", can appear in a column by coincidence.
_FEWEST_BYTES_TO_TRACE = 20
# Guidance is written from the same rows as the examples, so the two share a recorded source.
_TEXTS_BY_SOURCE = {"definitions": ("definitions",), "examples": ("examples", "guidance")}
_MASK = re.compile(r"\[\w+\]")


def with_masked_examples(preset: Preset) -> Preset:
    """Return the preset with contact and payment details masked in its examples."""
    fields = copy.deepcopy(preset.expected_json)
    for enum in closed_parts(fields.values()):
        for examples in enum.get("examples", {}).values():
            examples[:] = map(redact, examples)
    return _with_fields(preset, fields)


def without_unsent_sources(preset: Preset, sent: Sequence[Hashable]) -> Preset:
    """Return the preset without any examples and definitions taken from unsent columns.

    A codebook records which column each text came from. `sent` lists the columns that go to the
    model.
    """
    fields = copy.deepcopy(preset.expected_json)
    unsent = [
        column for enum in closed_parts(fields.values()) for column in _drop_unsent(enum, sent)
    ]
    if unsent:
        warn(
            f"Examples and definitions that were taken from {_listed(unsent)} are left out of the "
            "codebook, because only text from the columns that you send may be used. The names of "
            "the codes are still used. To use all of it, clear the codebook's columns "
            "examples_from and definition_from."
        )
    return _with_fields(preset, fields)


def without_unsent_quotations(
    preset: Preset, table: pd.DataFrame, sent: Sequence[Hashable]
) -> Preset:
    """Return the preset without the examples that quote a column which is not sent to the model.

    An example is removed if its text occurs in `table`, but in none of the columns `sent`. Only
    examples that do not record which column they came from are searched for, such as those that a
    user pasted in.
    """
    fields = copy.deepcopy(preset.expected_json)
    untraced = [
        examples
        for enum in closed_parts(fields.values())
        for code, examples in enum.get("examples", {}).items()
        if "examples" not in enum.get("sources", {}).get(code, {})
    ]
    found = _only_in_unsent({text for examples in untraced for text in examples}, table, sent)
    for examples in untraced:
        examples[:] = [text for text in examples if text not in found]
    if found:
        warn(
            f"Examples that quote {_listed(found.values())} are left out of the codebook, because "
            "only text from the columns that you send may be used."
        )
    return _with_fields(preset, fields)


def _drop_unsent(enum: _Enum, sent: Sequence[Hashable]) -> list[str]:
    """Delete from `enum` the examples and definitions taken from columns that are not in `sent`.

    `enum` is the schema of a codebook's codes, and `sent` lists the columns that go to the model.
    Returns the names of the columns whose text was deleted.
    """
    dropped = []
    for code, sources in enum.get("sources", {}).items():
        for part, columns in list(sources.items()):
            if unsent := [column for column in columns if not matching(column, sent)]:
                del sources[part]
                texts = [enum.get(key, {}).pop(code, None) for key in _TEXTS_BY_SOURCE[part]]
                if any(texts):
                    dropped += unsent
    return dropped


def _only_in_unsent(
    examples: set[str], table: pd.DataFrame, sent: Sequence[Hashable]
) -> dict[str, Hashable]:
    """Find the `examples` that occur in `table`, but in none of the columns that are `sent`.

    Returns a dict from each such example to a column that contains it.
    """
    longest_parts = {text: max(_MASK.split(" ".join(text.split())), key=len) for text in examples}
    wanted = {
        text: part
        for text, part in longest_parts.items()
        if len(part.encode(errors="replace")) >= _FEWEST_BYTES_TO_TRACE
    }
    sent_labels = [label for name in sent for label in matching(name, table.columns)]
    found: dict[str, Hashable] = {}
    for label, column in table.items():
        if wanted and label not in sent_labels:
            found |= dict.fromkeys(_contained(wanted, column), label)
    for label, column in table.items():
        if found and label in sent_labels:
            for text in _contained({text: wanted[text] for text in found}, column):
                del found[text]
    return found


def _contained(parts: dict[str, str], column: "pd.Series[Any]") -> list[str]:
    """Return the keys of `parts` whose values occur in some cell of the column."""
    if column.dtype.kind not in "OU":
        return []
    cells = {cell for cell in column.tolist() if isinstance(cell, str)}
    whole = "\n".join(" ".join(cell.split()) for cell in cells)
    return [text for text, part in parts.items() if part in whole]


def _with_fields(preset: Preset, fields: dict[str, Any]) -> Preset:
    return preset if fields == preset.expected_json else replace(preset, expected_json=fields)


def _listed(columns: Iterable[Hashable]) -> str:
    return " and ".join(map(repr, dict.fromkeys(columns)))
