"""The table of mentions (row, code, tone, quote), and the ways an answer column can hold it.

A mention says that a row raises one code, perhaps with a tone and the row's own words for it.
An answer column holds a row's mentions in one of three layouts:

    code        "delivery"
    codes       ["delivery", "price"]
    mentions    [{"code": "delivery", "tone": "negative", "quote": "two weeks late"}]

Those are the names that a codebook gives its columns. A preset may use any other names, so
`Layout` recognises a column by its shape.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.presets import held_by, values_of

Spec = dict[str, Any]
Part = Literal["code", "tone", "quote"]

UNKNOWN = "(unknown)"  # how a null answer is shown, checked and counted
PARTS: tuple[Part, ...] = ("code", "tone", "quote")
_TONE_WORDS = {"positive", "negative", "neutral", "mixed"}


class Mention(NamedTuple):
    """Says that a row talks about one code (a theme).

    `tone` is how it talks about it, such as "negative", and `quote` is the row's own words for it.
    Either is None if it is not known.
    """

    code: Any
    tone: Any = None
    quote: str | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """Describes how an answer column stores a row's codes, and converts its cells to and from them.

    A cell may hold one code, a list of codes, or a list of objects that each have a code and
    perhaps a tone and a quote. All three are read as a list of `Mention`.

    Attributes:
        column: The name of the answer column.
        spec: The column's schema, from the preset's `expected_json`.
        keys: If cells are lists of objects, this maps "code", "tone" and "quote" to the keys that
            those objects use for them. It is empty if the column holds plain codes.
    """

    column: str
    spec: Spec
    keys: Mapping[Part, str]

    @classmethod
    def of(cls, column: str, spec: Spec) -> "Layout | None":
        """Return the `Layout` of a column with the schema `spec`, or None if it holds no codes.

        A column holds codes if it is an enum, a list of enums, or a list of objects that have one
        code, at most one tone, at most one quote, and nothing else.
        """
        item = held_by(spec)
        if item["type"] == "enum":
            return cls(column, spec, {})
        properties = item.get("properties", {})
        found = [(part_played_by(key, inner), key) for key, inner in properties.items()]
        keys = {part: key for part, key in found if part}
        if spec["type"] == "array" and "code" in keys and len(keys) == len(properties):
            return cls(column, spec, keys)
        return None

    @property
    def is_list(self) -> bool:
        """Whether a cell is a list, even one that is limited to a single item."""
        return bool(self.spec["type"] == "array")

    @property
    def several(self) -> bool:
        """Whether a cell may hold more than one code."""
        return self.is_list and self.spec.get("max_items") != 1

    @cached_property
    def codes(self) -> list[Any]:
        """All the codes that the column allows, in the preset's order."""
        return values_of(self.spec_of("code"))

    @cached_property
    def tones(self) -> list[Any]:
        """All the tones that a mention may have. Empty if the column has no tones."""
        return values_of(self.spec_of("tone"))

    def spec_of(self, part: Part) -> Spec:
        """Return the schema of a mention's code, tone or quote. Empty if the column has none."""
        item = held_by(self.spec)
        if part in self.keys:
            return dict(item["properties"][self.keys[part]])
        return item if part == "code" else {}

    def field_name(self, part: Part) -> str | None:
        """Return the name by which to count codes, tones or quotes, such as `mentions.tone`.

        Returns None if the column does not store that part of a mention.
        """
        if part in self.keys:
            return f"{self.column}.{self.keys[part]}"
        return self.column if part == "code" else None

    def read(self, cell: Any) -> list[Mention]:
        """Convert one cell of this column to a list of `Mention`, one for each code in it.

        A missing value gives an empty list.
        """
        items = cell if isinstance(cell, list | tuple | np.ndarray) else [cell]
        if not self.keys:
            return [Mention(item) for item in items if not pd.isna(item)]
        code, tone, quote = (self.keys.get(part) for part in PARTS)
        return [
            Mention(item[code], item.get(tone), item.get(quote))
            for item in items
            if isinstance(item, dict) and item.get(code) is not None
        ]

    def can_hold(self, mentions: Iterable[Mention]) -> bool:
        """Return whether one cell of this column can store all of `mentions`.

        It cannot if there are two or more different ones, and the column allows only one code.
        """
        return self.several or len(self._distinct(mentions)) <= 1

    def write(self, mentions: Iterable[Mention]) -> Any:
        """Build the cell that holds these mentions.

        Repeated mentions are dropped, and so are tones or quotes if the column does not store them.
        """
        distinct = self._distinct(mentions)
        if not self.can_hold(distinct):
            raise ToolkitError(
                f"The field {self.column} takes one value, but {len(distinct)} were given."
            )
        items = [self._item(mention) for mention in distinct]
        if self.is_list:
            return items
        return items[0] if items else None

    def to_table(self, cells: Iterable[Any]) -> pd.DataFrame:
        """A column as a table with one line for each mention: `row`, `code`, `tone`, `quote`.

        `row` is the position of the cell that the mention came from, counted from 0.
        """
        lines = [(row, *mention) for row, cell in enumerate(cells) for mention in self.read(cell)]
        return pd.DataFrame(lines, columns=["row", *PARTS], dtype=object).astype({"row": np.intp})

    def from_table(self, table: pd.DataFrame, size: int) -> list[Any]:
        """Convert a table with one line for each mention back into the `size` cells of this column.

        This is the inverse of `to_table`.
        """
        rows: list[list[Mention]] = [[] for _ in range(size)]
        for row, *parts in table[["row", *PARTS]].itertuples(index=False):
            rows[row].append(Mention(*parts))
        return [self.write(mentions) for mentions in rows]

    def _distinct(self, mentions: Iterable[Mention]) -> Sequence[Mention]:
        """Remove repeated mentions, keeping the first of each code.

        If the column stores tones, the first of each combination of code and tone is kept.
        """
        first: dict[tuple[Any, Any], Mention] = {}
        for mention in mentions:
            first.setdefault((mention.code, mention.tone if self.tones else None), mention)
        return list(first.values())

    def _item(self, mention: Mention) -> Any:
        if not self.keys:
            return mention.code
        return {key: getattr(mention, part) for part, key in self.keys.items()}


def layouts(fields: Mapping[str, Spec]) -> dict[str, Layout]:
    """Return the `Layout` of each answer column that holds codes, by the column's name.

    `fields` maps the name of every answer column to its schema.
    """
    found = {column: Layout.of(column, spec) for column, spec in fields.items()}
    return {column: layout for column, layout in found.items() if layout}


def part_played_by(key: str, spec: Spec) -> Part | None:
    """Say what a property of an answer's object holds: "code", "tone", "quote", or None.

    It is judged from the property's name (`key`) and its schema (`spec`).
    """
    if spec["type"] == "enum":
        return "tone" if key == "tone" or (key != "code" and is_tone_scale(spec)) else "code"
    if spec["type"] == "string" and (key == "quote" or spec.get("quote")):
        return "quote"
    return None


def is_tone_scale(spec: Spec) -> bool:
    """Whether an enum's values are positive and negative, perhaps with neutral, mixed or other."""
    values = {str(value).lower() for value in spec.get("values", ())} - {"other"}
    return {"positive", "negative"} <= values <= _TONE_WORDS
