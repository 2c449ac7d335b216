"""A crosstab, which shows itself as the wide table that researchers know."""

import re
from base64 import b64encode
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import date
from itertools import dropwhile
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.charts import render
from toolkit.counting import BLANK, Answers, Where
from toolkit.files import StrPath, check_not_input
from toolkit.tables import Block, BlockSheet, Coverage, write_workbook

_SIGNS = {"higher": "▲", "lower": "▼", "": ""}
_MOST_SHOWN = 16
_PERIOD = re.compile(r"\d{4}(-Q\d|-W\d\d|(-\d\d){1,2})?")


class Crosstab(pd.DataFrame):
    """A frame by segment and value, made by `Result.crosstab`. Any part of it is a plain frame."""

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
        source: StrPath | None = None,
        labels: Mapping[Any, str] | None = None,
        coverage: Coverage | None = None,
    ) -> "Crosstab":
        found = counting.crosstab(answers, field, by, weight, where, min_base)
        table = cls(found)
        scope = "; ".join([found.attrs["note"], *scope_of(weight, where)])
        *columns, counted = found.index.names
        title = f"{words(counted)} by {' and '.join(heading(c, labels) for c in columns)}"
        table.attrs = found.attrs | {"title": title, "scope": scope}
        table.attrs |= {"min_base": min_base, "file": source, "coverage": coverage}
        return table

    def lines(self) -> list[dict[str, Any]]:
        """Each segment's `key`, `name` and `base`, whether that is `small`, and its `cells`."""
        lines: dict[tuple[Any, ...], dict[str, Any]] = {}
        for (*key, value), cell in zip(self.index, self.itertuples(index=False), strict=True):
            name, small = " · ".join(map(period_name, key)), cell.base < self.attrs["min_base"]
            line = {"key": key, "name": name, "base": cell.base, "small": small, "cells": {}}
            lines.setdefault(tuple(key), line)["cells"][value] = cell
        return list(lines.values())

    def block(self) -> Block:
        """The wide table for a workbook: each segment has its shares, and any marks beside them."""
        overall = self.attrs["all"]
        columns = [(words(self.index.names[-1]), [*overall])]
        columns += [(f"All\nbase {self.attrs['base']:,.0f}", [*overall.values()])]
        for line in self.lines():
            cells = [line["cells"].get(value) for value in overall]
            title = f"{fill(line['name'], 24)}\nbase {line['base']:,.0f}{'*' * line['small']}"
            columns += [(title, [cell.share if cell else 0.0 for cell in cells])]
            if any(marks := [_SIGNS[cell.mark] if cell else "" for cell in cells]):
                columns += [("", marks)]
        frame = pd.concat([pd.Series(cells, name=name) for name, cells in columns], axis=1)
        shares = [name for name, _ in columns[1:] if name]
        return Block(self.attrs["title"], frame, percent=shares, note=self._key())

    def to_excel(self, path: StrPath) -> Path:  # type: ignore[misc, override]
        """Write the wide table, with its bases and marks, and return the path.

        Args:
            path: The .xlsx file to write.

        Example:
            >>> result.crosstab("codes", "region").to_excel("codes-by-region.xlsx")
        """
        check_not_input(path, self.attrs["file"])
        sheet = BlockSheet("crosstab", [self.block()])
        return write_workbook(path, [sheet], coverage=self.attrs["coverage"])

    def trend(self, value: object, width: int = 330) -> str:
        """For a crosstab by period: one value's line and interval, as the `src` of an image."""
        lines = [line for line in self.lines() if line["key"] != [BLANK]]
        if sum(not line["small"] for line in lines) > 2:  # a thin start is only noise
            lines = list(dropwhile(lambda line: line["small"], lines))
        cells = [line["cells"][value] for line in lines]
        cells = [c._replace(low=c.share, high=c.share) if np.isnan(c.low) else c for c in cells]
        sound = [cell for cell, line in zip(cells, lines, strict=True) if not line["small"]]
        top = min(np.ceil(max(cell.high for cell in sound or cells) * 10) / 10, 1) or 0.1
        times = _times([line["key"][0] for line in lines])
        xs = (40 + (width - 84) * (times - times[0]) / (np.ptp(times) or 1)).round(1)
        ys = (76 - 68 * np.array([(c.share, c.low, c.high) for c in cells]).clip(0, top) / top).T
        points = [[*zip(xs.tolist(), y.round(1).tolist(), strict=True)] for y in ys]
        image = render(
            "trend.svg", lines=lines, points=points, last=cells[-1].share, top=top, width=width
        )
        return "data:image/svg+xml;base64," + b64encode(image.encode("utf-8")).decode()

    def _repr_html_(self) -> str:
        if "all" not in self.attrs or not {"share", "base", "mark"} <= {*self.columns}:
            return str(pd.DataFrame(self).to_html(max_rows=60))
        lines = self.lines()
        largest = np.argsort([-line["base"] for line in lines], kind="stable")[:_MOST_SHOWN]
        shown = {"lines": [lines[at] for at in sorted(largest)], "segments": len(lines)}
        return str(
            render("crosstab.html", key=self._key(), attrs=self.attrs, signs=_SIGNS, **shown)
        )

    def _key(self) -> str:
        return (
            f"{self.attrs['scope'][0].upper()}{self.attrs['scope'][1:]}. ▲ higher or ▼ lower than "
            f"in all other rows, beyond chance. * Base under {self.attrs['min_base']:g}: untested."
        )


def _times(periods: list[Any]) -> np.ndarray:
    """Where periods lie on an axis, on which one without rows keeps its room."""
    if all(isinstance(label, str) and _PERIOD.fullmatch(label) for label in periods):
        with suppress(ValueError):  # a column's own labels, such as Excel's week 53
            days = (date.fromisoformat(p) if "W" in p else pd.Period(p).start_time for p in periods)
            return np.array([day.toordinal() for day in days])
    return np.arange(len(periods))


def percent(share: float, beside: float = np.nan) -> str:
    """Whole points, unless they would hide a small share or the gap to another."""
    fine = 0 < share < 0.095 or 0.995 <= share < 1 or f"{share:.0%}" == f"{beside:.0%}"
    return f"{share:.{int(fine)}%}"


def words(name: object, within: bool = False) -> str:
    """A field or a column as people say it: `sentiment_label` is Sentiment, `date:month` Month.

    `within` a sentence, it gets no capital that it did not have.
    """
    text = re.sub(r"^(answer|source|mentions)\.|_(label|name)$", "", str(name))
    text = re.sub(r"^.*:(?=(net|day|week|month|quarter|year)\??$)|:each$|\?$", "", text)
    text = " ".join(re.sub(r"_|\.(?=\w)", " ", text).split()) or str(name)
    return text if within else text[:1].upper() + text[1:]


def heading(column: Hashable, labels: Mapping[Any, str] | None) -> str:
    """A column within a heading: the wording of its question, if the file has one."""
    label = (labels or {}).get(column, column)
    return words(column, within=True) if label == column else f"“{label}”"


def period_name(label: object) -> str:
    """A segment's label, with a week, a month or a quarter spelled out."""
    month = re.fullmatch(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])", str(label))
    if month and int(month[2]) != (int(month[1]) + 1) % 100:  # 2011-12 may be a school year
        return f"{pd.Timestamp(int(month[1]), int(month[2]), 1).month_name()} {month[1]}"
    week = re.sub(r"^(\d{4})-W0?(\d+)$", r"week \2 of \1", str(label))
    return re.sub(r"^(\d{4})-(Q[1-4])$", r"\2 \1", week)


def scope_of(weight: Hashable, where: Where) -> list[str]:
    """Which rows count and how, in words."""
    parts = [
        f"only where {words(name, True)} is {' or '.join(map(str, counting.several(values)))}"
        for name, values in (where or {}).items()
    ]
    return parts + [f"weighted by {weight}, with effective bases"] * (weight is not None)
