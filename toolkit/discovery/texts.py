"""The texts of a table in which to find themes."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate

import numpy as np

from toolkit.asking import Plan
from toolkit.embeddings import Passages
from toolkit.errors import ToolkitError
from toolkit.redact import redact as mask_contact_details
from toolkit.text.non_answers import is_non_answer
from toolkit.text.reader import CELL_BREAK

_FEWEST_TEXTS = 10


class Texts:
    """The distinct texts of a table's rows, masked, and without non-answers such as "n/a".

    A row's text is its cells joined together, as the matcher reads it.

    Attributes:
        copies: The number of rows that have each text.
        columns: The names of the columns that were read.
    """

    def __init__(self, plan: Plan) -> None:
        self.copies = Counter[str]()
        self.columns = tuple(map(str, plan.recipe.columns))
        self._layouts: dict[str, list[tuple[int, str]]] = {}
        counts = np.bincount(plan.slots[plan.slots >= 0], minlength=len(plan.payloads))
        for payload, count in zip(plan.payloads, counts.tolist(), strict=True):
            cells = {
                column: mask_contact_details(str(cell))
                for column, cell in payload.cells()[0].items()
                if cell is not None and not is_non_answer(str(cell))
            }
            if cells:
                self._add(cells, count)
        if len(self.copies) < _FEWEST_TEXTS:
            raise ToolkitError(
                f"There are {len(self.copies)} different texts, and finding themes needs at least "
                f"{_FEWEST_TEXTS}. Choose a column of free text, or write the codebook yourself."
            )

    def cells_of(self, text: str) -> dict[str, str]:
        """The cells that were joined to make a text, by column."""
        starts, names = zip(*self._layouts[text], strict=True)
        ends = [*(start - len(CELL_BREAK) for start in starts[1:]), len(text)]
        return {name: text[start:end] for name, start, end in zip(names, starts, ends, strict=True)}

    def columns_of(self, passages: Passages) -> list[str]:
        """The table column that each passage comes from."""
        columns = []
        for row, offset in zip(passages.rows, passages.offsets, strict=True):
            starts, names = zip(*self._layouts[passages.wholes[row]], strict=True)
            columns.append(names[max(bisect_right(starts, offset) - 1, 0)])
        return columns

    def _add(self, cells: dict[str, str], count: int) -> None:
        text = CELL_BREAK.join(cells.values())
        starts = accumulate((len(cell + CELL_BREAK) for cell in cells.values()), initial=0)
        layout = list(zip(starts, cells, strict=False))
        self.copies[text] += count
        # Different columns can hold the same text. Which one counts must not depend on row order.
        self._layouts[text] = min(layout, self._layouts.get(text, layout))
