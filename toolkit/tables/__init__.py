"""Files to DataFrames and back: read, inspect, segment and write tables."""

from toolkit.tables.columns import describe_columns, find_column
from toolkit.tables.dates import to_dates
from toolkit.tables.reading import list_sheets, read_delimited, read_table
from toolkit.tables.reports import Block, Report
from toolkit.tables.segments import segment, segment_column
from toolkit.tables.values import plain_values
from toolkit.tables.writing import Sheet, write_workbook

__all__ = [
    "Block",
    "Report",
    "Sheet",
    "describe_columns",
    "find_column",
    "list_sheets",
    "plain_values",
    "read_delimited",
    "read_table",
    "segment",
    "segment_column",
    "to_dates",
    "write_workbook",
]
