"""Decides which rows are non-answers, such as "n/a", when a table is coded with a codebook.

Such rows get no code, and are not sent to the model.
"""

from collections.abc import Iterable
from typing import Any

from toolkit.mentions import layouts
from toolkit.presets import Preset
from toolkit.text.non_answers import is_non_answer


def sets_non_answers_aside(preset: Preset) -> bool:
    """Return whether a run of this preset should leave out replies such as "n/a" or "don't know".

    It should if the preset was made from a codebook, unless one of the codes is itself such a
    reply. An analyst who has a code "Don't know" or "No" wants those rows to be coded.
    """
    enums = (layout.spec_of("code") for layout in layouts(preset.schema.columns).values())
    codes = [code for enum in enums if "origins" in enum for code in enum["values"]]
    return bool(codes) and not any(map(is_non_answer, codes))


def says_nothing(cells: Iterable[Any]) -> bool:
    """Return whether every text cell of a row is a reply such as "n/a" or "no comment".

    Cells that are not strings are ignored. A row with no text cell at all gives False.
    """
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and all(map(is_non_answer, texts))
