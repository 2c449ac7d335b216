"""`Crosstab`, a DataFrame of answer shares by segment that displays as a wide table."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.charts import render
from toolkit.counting import Answers, Search, Where
from toolkit.files import StrPath, check_not_input
from toolkit.reporting.charts import line_chart
from toolkit.reporting.drawing import line_image
from toolkit.reporting.names import SIGNS, heading, period_name, scope_of, words
from toolkit.tables import Block, BlockSheet, Coverage, write_workbook

_MOST_SHOWN = 16


class Crosstab(pd.DataFrame):
    """A DataFrame of shares by segment and value, from `Result.crosstab`.

    It displays as a wide table. Selecting from it gives a plain DataFrame.
    """

    @classmethod
    def of(
        cls,
        answers: Answers,
        field: str,
        by: Any,
        *,
        weight: Hashable = None,
        where: Where = None,
        min_base: float = 30,
        respondent: Hashable = None,
        source: StrPath | None = None,
        labels: Mapping[Any, str] | None = None,
        coverage: Coverage | None = None,
    ) -> "Crosstab":
        found = counting.crosstab(answers, field, by, weight, where, min_base, respondent)
        table = cls(found)
        scope = "; ".join([found.attrs["note"], *scope_of(weight, where)])
        *columns, counted = found.index.names
        title = f"{words(counted)} by {' and '.join(heading(c, labels) for c in columns)}"
        table.attrs = found.attrs | {"title": title, "scope": scope}
        table.attrs |= {"min_base": min_base, "file": source, "coverage": coverage}
        return table

    @classmethod
    def of_search(
        cls, search: Search, field: str, by: Hashable, labels: Mapping[Any, str] | None = None
    ) -> "Crosstab":
        """Make a crosstab of the answer field `field` by the column `by`.

        It uses the weights and filter of `search`. A cell is marked as higher or lower only if the
        search reported that difference as a finding.
        """
        scope, column = search.scope, search.answers.name_of(by)
        how: dict[str, Any] = {"weight": scope.weight, "where": scope.where}
        table = cls.of(search.answers, field, by, **how, min_base=scope.min_base, labels=labels)
        marks = {
            (found.segment, found.value): "higher" if found.is_higher else "lower"
            for found in search.findings
            if (found.kind, found.field, found.by) == ("segment", field, column)
        }
        table["mark"] = [marks.get(cell, "") for cell in table.index]
        return table

    def lines(self) -> list[dict[str, Any]]:
        """Return the crosstab as a list with one dict for each segment.

        A dict has the segment's index values (`key`), display `name` and sample size (`base`), and
        whether that is too `small` to test. Its `cells` map each answer value to that value's
        figures.
        """
        lines: dict[tuple[Any, ...], dict[str, Any]] = {}
        for (*key, value), cell in zip(self.index, self.itertuples(index=False), strict=True):
            name, small = " · ".join(map(period_name, key)), cell.base < self.attrs["min_base"]
            line = {"key": key, "name": name, "base": cell.base, "small": small, "cells": {}}
            lines.setdefault(tuple(key), line)["cells"][value] = cell
        return list(lines.values())

    def block(self) -> Block:
        """Lay out the crosstab for Excel, with a row per answer value and a column per segment.

        A segment with significant differences is followed by a column of ▲ and ▼ marks.
        """
        overall = self.attrs["all"]
        columns = [(words(self.index.names[-1]), [*overall])]
        columns += [(f"All\nbase {self.attrs['base']:,.0f}", [*overall.values()])]
        for line in self.lines():
            cells = [line["cells"].get(value) for value in overall]
            title = f"{fill(line['name'], 24)}\nbase {line['base']:,.0f}{'*' * line['small']}"
            columns += [(title, [cell.share if cell else 0.0 for cell in cells])]
            if any(marks := [SIGNS[cell.mark] if cell else "" for cell in cells]):
                columns += [("", marks)]
        frame = pd.concat([pd.Series(cells, name=name) for name, cells in columns], axis=1)
        shares = [name for name, _ in columns[1:] if name]
        return Block(self.attrs["title"], frame, percent=shares, note=self._key())

    def to_excel(self, path: StrPath) -> Path:  # type: ignore[misc, override]
        """Write the crosstab to Excel, with sample sizes and significance marks. Return the path.

        Args:
            path: The .xlsx file to write.

        Example:
            result.crosstab("codes", "store").to_excel("codes-by-store.xlsx")
        """
        check_not_input(path, self.attrs["file"])
        sheet = BlockSheet("crosstab", [self.block()])
        return write_workbook(path, [sheet], coverage=self.attrs["coverage"])

    def trend(self, value: object, width: int = 330) -> str:
        """Draw one answer value's share over time, and return the image as a data URI.

        The crosstab's segments must be periods. The image is an SVG line chart with its interval.
        """
        periods = pd.DataFrame(self)[[each == value for each in self.index.get_level_values(-1)]]
        return line_image(line_chart("", periods.droplevel(-1), self.attrs["min_base"]), width, 96)

    def _repr_html_(self) -> str:
        if "all" not in self.attrs or not {"share", "base", "mark"} <= {*self.columns}:
            return str(pd.DataFrame(self).to_html(max_rows=60))
        lines = self.lines()
        largest = np.argsort([-line["base"] for line in lines], kind="stable")[:_MOST_SHOWN]
        shown = {"lines": [lines[at] for at in sorted(largest)], "segments": len(lines)}
        return str(render("crosstab.html", key=self._key(), attrs=self.attrs, signs=SIGNS, **shown))

    def _key(self) -> str:
        scope, least = self.attrs["scope"], self.attrs["min_base"]
        return (
            f"{scope[0].upper()}{scope[1:]}. ▲ and ▼ mark findings: higher or lower than in all "
            "other rows, beyond chance. A gap that only follows from another is not marked. "
            f"* Base under {least:g}: not tested."
        )
