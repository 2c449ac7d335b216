"""Sheets of small titled tables, stacked, with charts beside them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from openpyxl.chart import BarChart, Reference
from openpyxl.utils import get_column_letter

from toolkit.errors import warn
from toolkit.tables.cells import HEADER, Look, Pen, excel_value, excel_values, fit_text, shown_width
from toolkit.tables.columns import find_column


@dataclass(frozen=True)
class Block:
    """A small titled table. `chart` names a column to draw as bars, labelled by the first."""

    title: str
    frame: pd.DataFrame
    percent: Sequence[str] = ()
    chart: str | None = None
    header: bool = True
    note: str = ""


@dataclass(frozen=True)
class Report:
    """A sheet of blocks, one under another."""

    name: str
    blocks: Sequence[Block]


def write_report(sheet: Any, report: Report) -> None:
    for block in report.blocks:
        sheet.append([Pen(sheet, Look(bold=True))(block.title)])
        pen = Pen(sheet, Look())
        for row in zip(*(excel_values(c) for _, c in block.frame.items()), strict=True):
            sheet.append(map(pen, row).__iter__() and (pen(v) for v in row))
        sheet.append([])
