"""Finds the rows that have each theme, so that a user can judge a codebook by its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from toolkit.asking import Selection, Table, make_plan
from toolkit.asking.matcher import match_plan
from toolkit.checks import lessons_of
from toolkit.mentions import layouts
from toolkit.models import Usage
from toolkit.presets import Preset
from toolkit.recipe import MATCHER, Columns, Recipe
from toolkit.results import About, Result, result_of, run_of, summary_of
from toolkit.run import Run
from toolkit.store import user_store

MOST_ROWS = 3000


class ThemeRow(NamedTuple):
    """A row that was given a certain theme: its row number, its cells, and its `quotes`.

    The quotes are the parts of the row's text that are about the theme. They may be missing.
    """

    number: int
    cells: Mapping[str, Any]
    quotes: Sequence[str]


@dataclass(frozen=True, eq=False)
class ThemeRows:
    """Lists the rows that were given each code (theme) of a codebook, for a user to read.

    Attributes:
        base: The number of rows that were coded.
        population: The number of rows in the whole table if only a random sample was coded, and
            otherwise None.
        quotes: Maps each code to the rows that have it. Those are a dict from a row's position to
            the parts of its text that are about the code.
    """

    run: Run
    base: int
    population: int | None
    quotes: Mapping[Any, Mapping[int, Sequence[str]]]

    @classmethod
    def of(cls, result: Result) -> Self:
        """Collect each code's rows from the `result` of coding a table with a codebook.

        Where a person has reviewed a row and changed its codes, the person's codes are used.
        """
        run, answers = run_of(result), summary_of(result).answers
        (layout,) = layouts(run.fields).values()
        quotes: dict[Any, dict[int, list[str]]] = {code: {} for code in layout.codes}
        cells = answers.cells(layout.column)
        for row in np.flatnonzero(answers.done).tolist():
            for mention in layout.read(cells[row]):
                own = quotes.setdefault(mention.code, {}).setdefault(row, [])
                own += [mention.quote] if mention.quote else []
        return cls(run, int(answers.done.sum()), run.about.source.get("population"), quotes)

    @classmethod
    def matched(cls, preset: Preset, table: Table, columns: Columns, redact: Columns) -> Self:
        """Find each theme's rows by coding a sample of the table with the matcher.

        No language model is called, and no run is saved.
        """
        recipe, store = Recipe(preset, columns, model=MATCHER, redact=redact), user_store()
        plan = make_plan(recipe, table, Selection(sample=MOST_ROWS))
        outcomes = match_plan(plan, lessons_of(plan, store), store)
        about = About("", "", plan.source, "", plan.prompt.template, None, False)
        return cls.of(result_of(plan, outcomes, about, Usage(), store))

    @property
    def sizes(self) -> dict[Any, int]:
        """The number of rows that have each code.

        If only a random sample was coded, the numbers are scaled up to the whole table.
        """
        scale = self.population / len(self.run.frame) if self.population else 1
        return {code: round(scale * len(rows)) for code, rows in self.quotes.items()}

    def rows(self, code: Any, page: slice) -> list[ThemeRow]:
        """Return the slice `page` of the list of rows that have `code`, in the table's order."""
        places = list(self.quotes[code])[page]
        return [
            ThemeRow(int(self.run.numbers[place]), cells, self.quotes[code][place])
            for place, cells in zip(places, self.run.sent(places), strict=True)
        ]
