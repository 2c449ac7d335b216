"""Reading tables from files, inspecting and segmenting their columns, and writing them back."""

from toolkit.tables.amend import amend, check_amendable
from toolkit.tables.columns import (
    describe_columns,
    find_column,
    listed,
    matching_names,
    segment,
    segment_codes,
    segment_column,
    segment_period,
    unique_names,
)
from toolkit.tables.dates import DateError, holds_dates, looks_like_date, to_dates
from toolkit.tables.formats import SUFFIXES
from toolkit.tables.inference import numbers_in
from toolkit.tables.limits import check_unpacked_size
from toolkit.tables.reading import list_sheets, read_delimited, read_table
from toolkit.tables.replacing import Coverage, replacing
from toolkit.tables.scales import in_order
from toolkit.tables.source import Source, table_source, value_labels_of
from toolkit.tables.spss_writing import SpssVariable, check_spss_path, write_spss
from toolkit.tables.values import as_text, cells_of, column_of, plain_value, plain_values, scalar
from toolkit.tables.writing import (
    AnySheet,
    Block,
    BlockSheet,
    Sheet,
    StyledSheet,
    csv_value,
    write_csv,
    write_workbook,
)

Report = BlockSheet  # the name that users' copies of the monthly notebook import

__all__ = [
    "SUFFIXES",
    "AnySheet",
    "Block",
    "BlockSheet",
    "Coverage",
    "DateError",
    "Report",
    "Sheet",
    "Source",
    "SpssVariable",
    "StyledSheet",
    "amend",
    "as_text",
    "cells_of",
    "check_amendable",
    "check_spss_path",
    "check_unpacked_size",
    "column_of",
    "csv_value",
    "describe_columns",
    "find_column",
    "holds_dates",
    "in_order",
    "list_sheets",
    "listed",
    "looks_like_date",
    "matching_names",
    "numbers_in",
    "plain_value",
    "plain_values",
    "read_delimited",
    "read_table",
    "replacing",
    "scalar",
    "segment",
    "segment_codes",
    "segment_column",
    "segment_period",
    "table_source",
    "to_dates",
    "unique_names",
    "value_labels_of",
    "write_csv",
    "write_spss",
    "write_workbook",
]

matching = matching_names
