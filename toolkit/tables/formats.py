"""Detecting a file's format, and reading HTML, JSON and Parquet."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import lxml.html
import pandas as pd

from toolkit.errors import needs_extra
from toolkit.tables import limits
from toolkit.tables.columns import listed, unique_names
from toolkit.tables.grid import Grid, Merge, filled_rows
from toolkit.tables.inference import is_text
from toolkit.tables.limits import UnreadableError
from toolkit.tables.source import Format, Source

SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".html", ".htm"), "html"),
    **dict.fromkeys((".sav", ".zsav"), "spss"),
    ".parquet": "parquet",
}
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "workbook": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "parquet": (b"PAR1\x15",),
    "spss": (b"$FL2", b"$FL3"),
}
_FOREIGN = {
    "a PDF": (b"%pdf-",),
    "compressed": (b"\x1f\x8b", b"7z\xbc\xaf", b"rar!\x1a"),
    "a picture": (b"\x89png", b"\xff\xd8\xff"),
    "a web page": (b"<!doctype", b"<html", b"<table", b"<head", b"<meta", b"mime-version:"),
    "XML": (b"<?xml",),
}


def format_of(path: Path) -> Format:
    """The format that the file's suffix names, checked against its content. The default is CSV."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise UnreadableError("it is empty.")
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
    named = SUFFIXES.get(path.suffix.lower(), "delimited")
    is_loose = path.suffix.lower() == ".xls"  # many systems give this name to whatever Excel opens
    if named == "html" or (is_loose and text.startswith(b"<") and b"<workbook" not in text):
        return "html"
    for kind, signatures in _FOREIGN.items():
        if text.startswith(signatures) or start.startswith(signatures):
            raise UnreadableError(f"it is {kind}. Save its table as .xlsx or .csv.")
    found = next((kind for kind, marks in _SIGNATURES.items() if start.startswith(marks)), None)
    if found == (named if named in _SIGNATURES else None) or (is_loose and not found):
        return found or ("delimited" if is_loose else named)
    if found:
        suffix = next(suffix for suffix, kind in SUFFIXES.items() if kind == found)
        raise UnreadableError(f"its content does not match its name. Rename it to end in {suffix}.")
    raise UnreadableError("it is damaged. If it is really a CSV, rename it to end in .csv.")


def html_grid(text: str) -> Grid:
    """Read the largest table in an HTML page, joined with any other tables that have its header.

    No linked resource is fetched, and no script is run.
    """
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = lxml.html.document_fromstring(b"<p>" + text.encode(), parser)
    tables = [lines for table in page.iter("table") if (lines := table.xpath("tr|*/tr"))]
    if not tables:
        raise UnreadableError("it is a web page with no table. Save it from Excel as .xlsx.")
    for line_break in page.iter("br", "p", "div", "li"):
        line_break.tail = "\u2028" + (line_break.tail or "")
    grid, rows, width = Grid([], is_text), [], 0
    header = [*map(str.strip, max(tables, key=len)[0].xpath("*//text()"))]
    alike = [t for t in tables if [*map(str.strip, t[0].xpath("*//text()"))] == header]
    if others := sum(len(table) > 2 for table in tables if table not in alike):
        grid.notes.append(f"The page's largest table is read. Others left out: {others}.")
    spanned: dict[int, int] = {}  # the last row that a column's latest cell covers
    for number, row in enumerate(chain(*alike), 1):
        cells: list[Any] = []
        for cell in row.iterchildren("td", "th"):
            while spanned.get(len(cells), 0) >= number:
                cells.append(None)
            down, across = _span(cell.get("rowspan", "")), _span(cell.get("colspan", ""))
            if down or across:
                grid.merges.append(Merge(number, len(cells), number + down, len(cells) + across))
                spanned |= dict.fromkeys(range(len(cells), len(cells) + across + 1), number + down)
            lines = (" ".join(line.split()) for line in cell.text_content().split("\u2028"))
            cells += ["\n".join(lines).strip() or None, *[None] * across]
            limits.check_cells(number, width := max(width, len(cells)))
        rows.append(cells)
        if "display:none" in row.get("style", "").replace(" ", ""):
            grid.hidden.add(number)
    grid.rows = filled_rows(enumerate((row + [None] * (width - len(row)) for row in rows), 1))
    return grid


def _span(text: str) -> int:
    return max(0, int(text) - 1) if text.isdecimal() and len(text) < 5 else 0


def json_records(text: str, source: Source) -> dict[int, dict[str, Any]]:
    """Parse `text` as a JSON array of objects, or as JSON Lines, and return the objects in a dict.

    Each key is the object's position in the array, or its line number, counted from 1.
    """
    array = _parsed(text, "it") if text.lstrip().startswith("[") else _unwrapped(text, source)
    if array is not None:
        unit, items = "item", dict(enumerate(array, 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        unit, items = "line", {n: _parsed(line, f"line {n}") for n, line in lines if line.strip()}
    for number, item in items.items():
        if not isinstance(item, dict):
            raise UnreadableError(f'{unit} {number} is not an object, such as {{"text": "..."}}.')
    return items


def _unwrapped(text: str, source: Source) -> list[Any] | None:
    """The array of rows inside a JSON object such as `{"data": [...]}`, or None for JSON Lines."""
    first, _, rest = text.strip().partition("\n")
    if not source["path"].lower().endswith(".json") or (rest and first.rstrip().endswith("}")):
        return None  # JSON Lines
    arrays = dict(_arrays_of_objects(_parsed(text, "it")))
    if len(arrays) > 1:
        raise UnreadableError(f"it holds several tables, {listed([*arrays])}. Save one by itself.")
    source["notes"] += [f"The rows are those under {place!r}." for place in arrays]
    return next(iter(arrays.values()), [] if rest else None)


def _arrays_of_objects(value: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict) and path.count(".") < 8:
        for key, member in value.items():
            yield from _arrays_of_objects(member, f"{path}.{key}")
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield path[1:], value


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        advice = "Give one array of objects, or one whole object on each line."
        raise UnreadableError(f"{what} is not valid JSON ({error}). {advice}") from error


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file. If its index has a name, it becomes a column."""
    with needs_extra("dask"):
        import pyarrow.parquet
    with limits.blaming_the_file():
        about = pyarrow.parquet.read_metadata(path)
        limits.check_cells(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_unpacked_size(sum(group.total_byte_size for group in groups))
        frame = pd.read_parquet(path, engine="pyarrow", dtype_backend="numpy_nullable")
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return frame.set_axis(unique_names([str(label) for label in frame.columns]), axis="columns")
