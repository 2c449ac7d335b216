"""A look inside a zipped workbook, before the reader allocates a sheet's whole rectangle."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from openpyxl.utils import column_index_from_string

from toolkit.tables import limits

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]+)"[^<>]*+(?<!/)>(?!</)')
_UNCALCULATED = re.compile(
    rb' r="([A-Z]+[0-9]+)"(?P<text>[^<>]* t="str")?+[^<>]*+>\s*'
    rb"<(?:\w+:)?f\b[^<>]*+(?:(?<=/)>|>[^<]*+</[\w:]+>)\s*"
    rb"(?(text)|(?:<(?:\w+:)?v ?(?:/>|></[\w:]+>)\s*)?)</"  # an empty text is a value
)
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([\s/][^<>]*+)?>")
_ODS_REPEATS = re.compile(rb'-repeated="([0-9]+)"')
_XLSB_DIMENSIONS = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)


class Extent(NamedTuple):
    rows: int
    columns: int


def check_archive(archive: ZipFile) -> None:
    """Refuse a workbook that, as a whole, is past a limit."""
    limits.check_unpacked_size(sum(member.file_size for member in archive.infolist()))
    cells = 0
    for part in archive.namelist():
        if part == "content.xml":
            _check_ods(_chunks(archive, part))
        elif re.fullmatch(r"xl/worksheets/[^/]+\.bin", part):
            _check_xlsb(next(_chunks(archive, part), b""))
        elif part.endswith(".xml"):
            for chunk in _chunks(archive, part):
                cells += chunk.count(b"</c>" if b"</c>" in chunk else b":c>")
                limits.check_cell_count(cells)


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """Where an xlsx keeps each sheet, by the sheet's name. Other formats give nothing."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.get("name", ""): "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id") and link in targets
    }


def extents(archive: ZipFile, part: str) -> Iterator[Extent]:
    """How far from A1 an xlsx sheet's filled cells reach, chunk after chunk."""
    rows = columns = 0
    for chunk in _chunks(archive, part):
        if cells := _FILLED_CELL.findall(chunk):
            rows = max(rows, int(cells[-1][1]))
            columns = max(columns, *(column_index_from_string(key.decode()) for key in dict(cells)))
            yield Extent(rows, columns)


def uncalculated(archive: ZipFile, part: str) -> list[str]:
    """The addresses of an xlsx sheet's formulas that have no stored value."""
    return [
        address.decode()
        for chunk in _chunks(archive, part)
        if b"<f" in chunk or b":f" in chunk
        for address, _ in _UNCALCULATED.findall(chunk)
    ]


def _chunks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """A part in pieces that end where a row does."""
    rest = b""
    with archive.open(part) as file:
        while more := file.read(limits.CHUNK_BYTES):
            rows, end, rest = (rest + more).rpartition(b"row>")
            if not end:
                rows, rest = rest, b""
            yield rows + end
    yield rest


def _check_ods(chunks: Iterator[bytes]) -> None:
    row = column = widest = 0
    for chunk in chunks:
        for tag, attributes in _ODS_TAG.findall(chunk):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = widest = 0
            elif tag == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"value-type" in attributes:
                    widest = max(widest, column)
                    limits.check_cells(row, widest)


def _check_xlsb(start: bytes) -> None:
    if found := _XLSB_DIMENSIONS.search(start[:1024]):
        _, last_row, _, last_column = struct.unpack("<4I", found[1])
        limits.check_cells(last_row + 1, last_column + 1)
