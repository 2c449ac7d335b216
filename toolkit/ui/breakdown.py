"""The report's breakdown: one field by segment and over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.counting import Answers
from toolkit.reporting import Crosstab, words
from toolkit.results import Result, run_of
from toolkit.results.earlier import answers_to_test
from toolkit.ui.controls import Pager, Screen, row, show, stack
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Choices, Listener, Notice

_MOST_TRENDS = 30
_SEGMENTS_A_PAGE = 12


class Breakdown(widgets.VBox):
    """A report view that shows one answer field by segment (group of rows) and over time.

    The counts are computed once, and reused when the user sorts or turns a page.
    """

    def __init__(self, notice: Notice, changed: Listener, behind: Callable[..., object]) -> None:
        self._table: dict[str, Any] = {}
        self.field = notice.on(Menu("Showing"), changed)
        self.segments = notice.on(Menu("For each", style="broad"), changed)
        self._pager = Pager(notice, _SEGMENTS_A_PAGE, self._draw)
        self.cells = Screen(notice, behind=behind, sort=self._sort, slide=self._slide)
        super().__init__([stack(row(self.field, self.segments, self._pager), self.cells)])

    def counting(self, result: Result, settings: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        by = settings.get("by", [])
        cuts = [(spec,) for spec in [*by, settings.get("over")] if spec is not None]
        cuts += [tuple(by[:2])] * (len(by) > 1)
        self.segments.offer((" and ".join(map(words, cut)), cut) for cut in cuts)
        if not (cuts and self.field.options and result.counts["done"]):
            return dict
        return partial(_breakdown, result, self.field.value, [*self.segments.value], settings)

    def take(self, table: dict[str, Any]) -> None:
        if any(table.get(key) != self._table.get(key) for key in ("field", "by")):
            many = len(table.get("lines", ())) > _SEGMENTS_A_PAGE and ":" not in str(table["by"])
            self._order: tuple[Any, bool] = ("base" if many else None, True)
            self._first_value = 0
            self._pager.rewind()
        self._table = table
        show(table, self.field, self.segments, self._pager)
        self._draw()

    def _sort(self, key: Any) -> None:
        self._order = (key, self._order != (key, True))
        self._pager.rewind()
        self._draw()

    def _slide(self, first: int) -> None:
        self._first_value = first
        self._draw()

    def _draw(self) -> None:
        """Draw the current page of segments (groups of rows), in the order that the user chose.

        They are sorted by the share of one answer, by their number of rows, or in their natural
        order. When sorted by a share, segments with too few rows to rank come last.
        """
        if not self._table:
            return self.cells.draw("report.no_breakdown")
        (key, falling) = self._order
        lines = self._table["lines"]
        if key is None:
            lines = lines if falling else lines[::-1]
        elif key == "base":
            lines = sorted(lines, key=lambda line: line["base"], reverse=falling)
        else:
            (value,) = key
            sign = -1 if falling else 1
            lines = sorted(lines, key=lambda n: (n["small"], sign * n["figures"].get(value, 0)))
        page = lines[self._pager.page(len(lines))]
        return self.cells.draw(
            "report.breakdown", self._table, page, self._order, self._first_value
        )


def means_of(shares: pd.DataFrame) -> list[dict[Any, float]]:
    """Return `{"mean": value}` for each segment (group of rows) in a table of a numeric field.

    `shares` gives the share of each value in each segment. A segment with no numbers gives `{}`.
    """
    return [{} if np.isnan(mean) else {"mean": mean} for mean in counting.means(shares)["mean"]]


def _breakdown(result: Result, field: str, by: list[Any], settings: dict[str, Any]) -> Choices:
    how = {key: settings[key] for key in ("weight", "where", "min_base") if key in settings}
    answers = answers_to_test(run_of(result))
    if field in answers.listed and len(by) == 1:
        # The other columns are held constant too, so that the marks are those of the findings.
        search = result.findings(**settings, new_topics=False).search
        table = Crosstab.of_search(search, field, by[0])
    else:
        table = Crosstab.of(answers, field, by, **how, respondent=settings.get("respondent"))
    is_number = countable(answers)[field]
    lines = table.lines()
    if is_number:
        figures = means_of(table)
        whole = counting.shares(answers, field, None, how.get("weight"), how.get("where"))
        (overall,) = means_of(whole)
    else:
        figures = [{value: cell.share for value, cell in line["cells"].items()} for line in lines]
        overall = dict(sorted(table.attrs["all"].items(), key=lambda pair: -pair[1]))
    lines = [line | {"figures": found} for line, found in zip(lines, figures, strict=True)]
    trends = {}
    if "over" in settings and field in answers.listed:
        dated, _ = counting.without_stray_dates(answers, settings["over"])
        periods = Crosstab.of(dated, field, settings["over"], **how)
        trends = {value: periods.trend(value, 280) for value in [*overall][:_MOST_TRENDS]}
    counted = {"field": field, "by": by, "is_mean": is_number}
    return counted | {"lines": lines, "all": overall, "trends": trends}


def countable(answers: Answers) -> dict[str, bool]:
    """Map the name of each answer field that can be charted to whether it is numeric.

    Fields that count complaints or praise come first.
    """
    kinds = {
        name: path.spec["type"] in ("number", "integer") for name, path in answers.paths.items()
    }
    names = [n for n, kind in kinds.items() if kind or n in answers.listed or n == "category"]
    names.sort(key=lambda name: not answers.paths[name].tone)
    return {name: kinds[name] for name in names}
