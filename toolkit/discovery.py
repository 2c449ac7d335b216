"""`discover`: read a table, find its themes, name them, and return them as a codebook."""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from toolkit.asking import Asker, Plan, Table, converse, make_plan
from toolkit.asking.naming import name_themes
from toolkit.codebook import Code, Codebook
from toolkit.embeddings import AUTO, Embedder, Passages, Space, in_own_order
from toolkit.errors import RunStopped, ToolkitError, check_number, warn
from toolkit.messages import Message, Option, bare
from toolkit.models import Budget, Meter, Model
from toolkit.presets import MAX_CODES
from toolkit.recipe import MATCHER, Columns, Recipe
from toolkit.redact import redact as mask_contact_details
from toolkit.store import user_store
from toolkit.text.non_answers import is_non_answer
from toolkit.text.reader import CELL_BREAK
from toolkit.themes.describing import Theme
from toolkit.themes.discovery import count_rows, find_themes

_FEWEST_TEXTS = 10


def discover(
    table: Table,
    columns: Columns,
    model: str | Model | None = None,
    *,
    size: int | None = None,
    about: str | None = None,
    known: Codebook | None = None,
    max_usd: float | Budget | None = None,
    seed: int = 0,
    redact: Columns = None,
    on_progress: Callable[[str], object] = str,
    cancel: threading.Event | None = None,
) -> Codebook:
    """Find the themes in a table's text, and return them as a codebook, the largest first.

    E-mail addresses and phone, card and account numbers are always masked before the text is read.

    Args:
        table: A DataFrame, or the path of a file. From a large table, a random sample is read.
        columns: The column that holds the text, or a list of columns.
        model: What names the themes. "local:match" names them by their keywords, on this machine.
            A language model is sent eight passages of each theme, and also groups the themes
            into nets. The book's `usage` then has the cost.
        size: The most themes to return. By default, all but the slightest, up to 20.
        about: What the study is about, such as "complaints". A language model leaves out themes
            that have nothing to do with it. "local:match" cannot use it.
        known: A codebook that you already have. Only themes that it does not cover are returned,
            so the result may be empty.
        max_usd: The most that the language model may cost, in US dollars.
        seed: Random seed for the sample. The same rows and seed give the same book.
        redact: Columns to mask, as in `Analysis`. It changes nothing, since all are masked.
        on_progress: Called with a short description of each stage, as the stage begins.
        cancel: An event that another thread can set to stop the work.

    Example:
        book = toolkit.discover("data/synthetic_reviews.csv", "text", model="local:match")
    """
    _check_options(size, about, known, seed)
    recipe = Recipe(Codebook(["theme"]), columns, model=model, redact=redact)
    texts, meter = _Texts(make_plan(recipe, table)), Meter(recipe.model, max_usd)
    if about and recipe.uses_matcher:
        warn(
            bare("about"),
            " is ignored, because only a language model can follow it. With ",
            Option("model", MATCHER, python=MATCHER),
            " you get all the themes.",
        )

    async def work(asker: Asker) -> list[Code]:
        on_progress("Reading the rows")
        shuffled = in_own_order(texts.copies, seed)
        embedder = Embedder(
            AUTO, shuffled, recipe.model, meter, cache=asker.vectors, say=on_progress
        )
        space = await Space.of(shuffled, embedder, split=True)
        on_progress("Finding the themes")
        themes = await find_themes(space, texts.columns_of(space.sample), size=size, known=known)
        if themes and not recipe.uses_matcher:
            on_progress("Naming the themes")
            themes = await name_themes(themes, asker, about)
        return await _as_codes([t for t in themes if t.name not in (known or ())], space, texts)

    try:
        codes = converse(recipe.model, user_store(), work, meter, cancel)
    except ToolkitError as error:
        if meter.usage.requests:  # the empty book tells the caller what was spent
            raise RunStopped(Message(error), Codebook._discovered([], meter.usage)) from None
        raise
    if not codes:
        warn(f"No {'new ' if known else ''}theme was found, so the codebook is empty.")
    return Codebook._discovered(codes, meter.usage)


def _check_options(size: int | None, about: str | None, known: Codebook | None, seed: int) -> None:
    check_number("seed", seed, least=0, whole=True)
    if (check_number("size", size, least=1, whole=True) or 0) > MAX_CODES:
        raise ToolkitError(bare("size"), f" can be at most {MAX_CODES}, not {size}.")
    if not isinstance(about, str | None):
        raise ToolkitError(bare("about"), f' must be text, such as "complaints", not {about!r}.')
    if not isinstance(known, Codebook | None):
        raise ToolkitError(
            bare("known"), ' must be a codebook, such as Codebook.read("codes.xlsx").'
        )


class _Texts:
    """The distinct texts of a table's rows, masked, and without non-answers such as "n/a".

    A row's text is its cells joined together, as the matcher reads it.

    Attributes:
        copies: The number of rows that have each text.
    """

    def __init__(self, plan: Plan) -> None:
        self.copies = Counter[str]()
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


async def _as_codes(themes: list[Theme], space: Space, texts: _Texts) -> list[Code]:
    """Make a code of each theme, sized by coding the sample, and put the largest first."""
    if not themes:
        return []
    book = Codebook(theme.as_code() for theme in themes)
    copies = np.array([texts.copies[text] for text in space.sample.wholes])
    sizes = await count_rows(book, space, copies * texts.copies.total() / copies.sum())
    codes = [replace(code, size=round(size)) for code, size in zip(book, sizes, strict=True)]
    return sorted(codes, key=lambda code: (-(code.size or 0), code.name))
