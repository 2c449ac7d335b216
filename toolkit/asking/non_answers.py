"""Decides which rows of a codebook run are non-answers. They get no code, and cost no call."""

from collections.abc import Iterable
from typing import Any

from toolkit.mentions import layouts
from toolkit.presets import Preset
from toolkit.text.non_answers import is_non_answer


def sets_non_answers_aside(preset: Preset) -> bool:
    """Whether the preset was made from a codebook that has no code of its own for non-answers.

    An analyst who has a code such as "Don't know" or "No" wants those rows to be coded.
    """
    enums = (layout.spec_of("code") for layout in layouts(preset.schema.columns).values())
    codes = [code for enum in enums if "origins" in enum for code in enum["values"]]
    return bool(codes) and not any(map(is_non_answer, codes))


def says_nothing(cells: Iterable[Any]) -> bool:
    """Whether a row has text, and all of it is non-answers. Blanks and numbers do not count."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and all(map(is_non_answer, texts))
