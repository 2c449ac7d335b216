"""Formats that name and type their own columns: JSON Lines and Parquet."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.errors import needs_extra
from toolkit.tables import limits
from toolkit.tables.columns import unique_names
from toolkit.tables.frames import frame_of
from toolkit.tables.limits import UnreadableError


def read_json_lines(file: Iterable[str]) -> pd.DataFrame:
    """One object a line, numbered by its line. A key that a line lacks is blank there."""
    records, keys = {}, dict[str, Any]()
    for number, line in enumerate(file, 1):
        if line.strip():
            records[number] = _record(number, line)
            keys |= records[number]
            limits.check_cells(len(records), len(keys))
    columns = {key: [record.get(key) for record in records.values()] for key in keys}
    return frame_of(columns, list(records)) if keys else pd.DataFrame()


def _record(number: int, line: str) -> dict[str, Any]:
    advice = 'JSON Lines has one whole object, such as {"text": "..."}, on each line.'
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise UnreadableError(f"line {number} is not valid JSON ({reason}). {advice}") from error
    if not isinstance(record, dict):
        raise UnreadableError(f"line {number} is not an object. {advice}")
    return record


def read_parquet(path: Path) -> pd.DataFrame:
    """Rows are numbered from 1. A named index becomes a column."""
    with needs_extra("dask"):
        import pyarrow
        import pyarrow.parquet
    try:
        about = pyarrow.parquet.read_metadata(path)
        limits.check_cells(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_unpacked_size(sum(group.total_byte_size for group in groups))
        frame = pd.read_parquet(path, engine="pyarrow", dtype_backend="numpy_nullable")
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UnreadableError(f"it is damaged ({error}). Export it again.") from error
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    frame.columns = pd.Index(unique_names([str(label) for label in frame.columns]))
    return frame.set_axis(pd.Index(range(1, len(frame) + 1), dtype="int64", name="row_number"))
