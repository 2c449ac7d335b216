"""The rows that a language model reads: some to find themes in, and others to count them in."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from toolkit.digests import key_of, random_order
from toolkit.discovery.texts import Texts
from toolkit.embeddings import words_of
from toolkit.redact import redact
from toolkit.text.emails import message_only
from toolkit.text.markup import without_markup

_ROWS_TO_COUNT = 400  # which gives a theme's share to within 5 points
_POOL = 2000  # the texts from which those to read are picked
_FEWEST_TO_DIVIDE = 100  # fewer different texts are all read, and all counted
_FAMILIAR = 2  # the uses after which a word adds no variety


@dataclass(frozen=True)
class Row:
    """What a person wrote, masked, and without markup or the formal parts of an e-mail.

    Attributes:
        text: The row on one line. If it has several cells, each follows its column's name.
        cells: The same by column.
    """

    text: str
    cells: dict[str, str] = field(compare=False)


class Samples(NamedTuple):
    """Two samples of a table.

    Attributes:
        to_read: Different rows, in a random order, but with those that say something new first.
        draws: Other rows, drawn at random, each with the number of draws that it stands for.
        table_size: The number of rows in the table, without blanks and non-answers.
    """

    to_read: list[Row]
    draws: list[tuple[Row, int]]
    table_size: int

    @property
    def to_count(self) -> list[Row]:
        return list(dict.fromkeys(row for row, _ in self.draws))

    def rows_for_each(self, coded: Collection[Row]) -> dict[Row, float]:
        """How many of the table's rows each coded row stands for.

        There may have been no room for the last rows. The draws from there on do not count, or a
        text with many copies would count for too much.
        """
        order = self.to_count
        left_out = order[max(map(order.index, coded), default=-1) + 1 :]
        counts = Counter[Row]()
        for row, count in self.draws:
            if left_out and row == left_out[0]:
                break
            counts[row] += count * (row in coded)
        return {row: counts[row] * self.table_size / counts.total() for row in coded}


def draw_samples(texts: Texts, seed: int) -> Samples:
    """Draw both samples. They depend on the rows' cells and the seed, not on the rows' order."""

    @cache
    def row_of(text: str) -> Row:
        return _cleaned(texts.cells_of(text), labelled=len(texts.columns) > 1)

    distinct, total = list(texts.copies), texts.copies.total()
    rows = np.repeat(np.arange(len(distinct)), list(texts.copies.values()))
    keys = np.array([key_of(text) for text in distinct], np.int64)
    shuffled = [distinct[at] for at in rows[random_order(keys[rows], f"themes {seed}")].tolist()]
    if len(distinct) < _FEWEST_TO_DIVIDE:
        to_read = list(dict.fromkeys(shuffled))
        draws = [(row_of(text), texts.copies[text]) for text in to_read]
    else:
        count = min(total // 2, _ROWS_TO_COUNT)
        to_read = list(dict.fromkeys(shuffled[count:]))[:_POOL]
        draws = [(row_of(text), 1) for text in shuffled[:count]]
    return Samples(_varied_first(dict.fromkeys(map(row_of, to_read))), draws, total)


def _varied_first(rows: Iterable[Row]) -> list[Row]:
    """Move the rows that only repeat familiar words to the end, so that rare subjects are read."""
    uses, varied, familiar = Counter[str](), list[Row](), list[Row]()
    for row in rows:
        words = set(words_of(row.text))
        (varied if any(uses[word] < _FAMILIAR for word in words) else familiar).append(row)
        uses.update(words)
    return varied + familiar


def _cleaned(cells: dict[str, str], *, labelled: bool) -> Row:
    # Masked again, since markup can hide an address from the first masking.
    plain = {name: redact(message_only(without_markup(cell).text)) for name, cell in cells.items()}
    plain = {name: " ".join(cell.split()) for name, cell in plain.items()}
    parts = (f"{name}: {cell}" if labelled else cell for name, cell in plain.items())
    return Row(" | ".join(parts), plain)
