"""Splits the cells of a tick-all-that-apply column, such as "App, Phone", into their choices."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

# A separator within brackets is part of a choice, and a comma between digits part of a number.
_OUTSIDE_BRACKETS = r"(?![^()]*\))"
_SEPARATORS = {
    ";": re.compile(f";{_OUTSIDE_BRACKETS}"),
    "|": re.compile(rf"\|{_OUTSIDE_BRACKETS}"),
    "\n": re.compile("\n"),
    ",": re.compile(rf"(?:(?<!\d),|,(?!\d)){_OUTSIDE_BRACKETS}"),
}


def choices_in(cells: Sequence[Any], counts: Sequence[int]) -> list[list[str]] | None:
    """Split each distinct cell of a tick-all-that-apply column into the options that were ticked.

    Returns None if the column is not of that kind.

    Args:
        cells: The column's distinct values. A list is given as its text, such as `["App"]`.
        counts: For each of those values, the number of rows that have it.
    """
    texts = [str(cell) for cell in cells]
    if lists := _as_lists(texts):
        return lists
    for mark, separator in _SEPARATORS.items():
        if any(mark in text for text in texts):
            pieces = [_tidied(separator.split(text)) for text in texts]
            pieces = _rejoined(pieces, mark)
            if _are_combinations(pieces, counts):
                return pieces
    return None


def _as_lists(texts: list[str]) -> list[list[str]] | None:
    """Parse texts such as '["App", "Phone"]' into lists, or return None if none is a list.

    If only some are lists, each of the others becomes a list of one item.
    """
    lists = [_parsed(text) for text in texts]
    if all(items is None for items in lists):
        return None
    return [[text] if items is None else items for text, items in zip(texts, lists, strict=True)]


def _parsed(text: str) -> list[str] | None:
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = ast.literal_eval(text)
            if isinstance(items, list) and all(isinstance(x, str | int | float) for x in items):
                return _tidied([str(item) for item in items])
    return None


def _tidied(pieces: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, pieces))))


def _rejoined(cells: list[list[str]], mark: str) -> list[list[str]]:
    """Undo the splitting of an option that itself contains the separator `mark`.

    Two pieces are joined again if they only ever occur next to each other. So "Friends" and "family
    or colleagues" become the one option "Friends, family or colleagues".
    """
    alone = Counter(piece for pieces in cells for piece in pieces)
    together = Counter(pair for pieces in cells for pair in pairwise(pieces))
    inseparable = {pair for pair, n in together.items() if n == alone[pair[0]] == alone[pair[1]]}
    joined = []
    for pieces in cells:
        choices = pieces[:1]
        for pair in pairwise(pieces):
            if pair in inseparable:
                choices[-1] += f"{mark} {pair[1]}"
            else:
                choices.append(pair[1])
        joined.append(choices)
    return joined


def _are_combinations(cells: list[list[str]], counts: Sequence[int]) -> bool:
    """Whether cells that were split at a separator really are lists of ticked options.

    A piece looks like an option if it is the whole of some cell, or if it comes first in one cell
    and later in another. The result is True if over a third of the rows with several pieces have at
    least two such options. A column of "Portland, OR" or "Smith, Jane" fails this test. `counts` is
    the number of rows that have each cell.
    """
    first = {pieces[0] for pieces in cells if pieces}
    later = {piece for pieces in cells for piece in pieces[1:]}
    standalone = {pieces[0] for pieces in cells if len(pieces) == 1} | (first & later)
    several = [(pieces, n) for pieces, n in zip(cells, counts, strict=True) if len(pieces) > 1]
    combined = sum(n for pieces, n in several if len(standalone.intersection(pieces)) > 1)
    return 3 * combined > sum(n for _, n in several)
