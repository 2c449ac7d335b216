"""Turn JSON rows and downloaded files into DataFrames."""

import fnmatch
import re
import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.sources.settings import LoadParams
from toolkit.tables import check_unpacked_size, column_of, read_delimited, read_table

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")


def from_records(rows: list[Any]) -> pd.DataFrame:
    records = [flatten(row) if isinstance(row, dict) else {"value": row} for row in rows]
    names = dict.fromkeys(name for record in records for name in record)
    frame = pd.DataFrame({name: column_of([row.get(name) for row in records]) for name in names})
    parents = {name[:at] for name in names for at, letter in enumerate(name) if letter == "."}
    return frame.drop(columns=[name for name in parents & set(names) if frame[name].isna().all()])


def flatten(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested objects, so that `{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        name, is_nested = f"{prefix}{key}", isinstance(value, dict) and value
        cells = flatten(value, f"{name}.") if is_nested else {name: None if value == {} else value}
        for twice in cells.keys() & flat.keys():
            raise ToolkitError(
                f"Two keys of a row both give the column {twice!r}. "
                "Rename one in response_map.data."
            )
        flat |= cells
    return flat


def read_file(path: Path, params: LoadParams) -> pd.DataFrame:
    with path.open("rb") as file:
        start = file.read(100_000)
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise ToolkitError(f"{path} is a web page, not a table. Check the endpoint and key.")
    if re.match(rb'[\s\[]*\{\s*"', start):
        raise ToolkitError(f"{path} is JSON, not a table. Check the format, endpoint and key.")
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _read_zip(path, params)
    header_row = None if params.header is None else params.header + 1
    if suffix in (".xlsx", ".xls"):
        frame = read_table(path, sheet=params.sheet, header_row=header_row)
        return frame.iloc[: -params.skipfooter or None]
    return read_delimited(
        path,
        separator=params.separator or _separator(start, params.header),
        header_row=header_row,
        skip_footer=params.skipfooter,
        encoding=params.encoding,
    )


def _separator(start: bytes, header: int | None) -> str | None:
    """Choose the separator for a CSV file, or return None to have it detected.

    If the header line has no separator, the file has one column, and its commas are text.
    """
    line = next(filter(bytes.strip, start.splitlines()[header:]), b"")
    return None if set(line) & set(b";,\t|") else ";"


def _read_zip(path: Path, params: LoadParams) -> pd.DataFrame:
    if not zipfile.is_zipfile(path):
        raise ToolkitError(f"{path} is not a zip file. Check the source's format.")
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        # An .xlsx workbook is a zip file, and some catalogues list it as one.
        if "xl/workbook.xml" in archive.namelist():
            return read_file(shutil.copyfile(path, Path(folder, f"{path.stem}.xlsx")), params)
        members = _members(archive, params.member)
        frames = [read_file(Path(archive.extract(name, folder)), params) for name in members]
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        raise ToolkitError(
            f"{path} holds tables with different columns: {', '.join(members)}. "
            "Name one in load_params.member (* matches any text)."
        )
    return pd.concat(frames, ignore_index=True)


def _members(archive: zipfile.ZipFile, pattern: str) -> list[str]:
    members = [
        name
        for name in archive.namelist()
        if name.lower().endswith(_TABLES)
        and not (base := PurePosixPath(name).name).startswith(".")
        and fnmatch.filter([name.lower(), base.lower()], pattern.lower())
    ]
    if not members:
        raise ToolkitError(
            f"No table in {archive.filename} matches load_params.member, {pattern!r}. "
            f"It holds {', '.join(archive.namelist()[:20]) or 'nothing'}."
        )
    check_unpacked_size(sum(archive.getinfo(name).file_size for name in members))
    return members
