"""Reading Excel and OpenDocument sheets into grids.

The reading library does not report hidden rows, and loads a sheet of any size. So both are first
read from the file's raw contents.
"""

import io
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import python_calamine as calamine
from olefile import OleFileIO
from openpyxl.utils import column_index_from_string

from toolkit.messages import Message, Option
from toolkit.tables import limits
from toolkit.tables.columns import find_name, listed, matching_names
from toolkit.tables.grid import Grid, Merge, filled_rows
from toolkit.tables.limits import UnreadableError

_COVER_ROWS = 10
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]+)"[^<>]*+(?<!/)>(?!</)')
_UNCALCULATED = re.compile(
    rb' r="([A-Z]+[0-9]+)"(?P<text>[^<>]* t="str")?+[^<>]*+>\s*'
    rb"<(?:\w+:)?f\b[^<>]*+(?:(?<=/)>|>[^<]*+</[\w:]+>)\s*"
    rb"(?(text)|(?:<(?:\w+:)?v ?(?:/>|></[\w:]+>)\s*)?)</"  # an empty text is a value
)
_ROW = re.compile(rb'[<:]row ([^<>]*(?:hidden="[1t]|outlineLevel="[1-7]|collapsed="[1t])[^<>]*)')
_ODS_TAG = re.compile(rb"<(/?)table:(table|table-row(?:-group)?|[\w-]*table-cell)([\s/][^<>]*+)?>")
_ODS_REPEATS = re.compile(rb'-repeated="([0-9]+)"')
_XLS_SHEET = b"\x09\x08\x10\x00\x00\x06\x10\x00"
_XLS_ROW = re.compile(rb"\x08\x02\x10\x00(..).[\0\1].[\0\1]..\0\0..(.)\x01", re.DOTALL)
_XLSB_SIZE = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)
_LEVEL, _COLLAPSED, _HIDDEN = 0x07, 0x10, 0x20  # a row's flags, as an .xls has them


class Extent(NamedTuple):
    """The numbers of rows and columns that a sheet uses."""

    rows: int
    columns: int

    def is_short_list(self) -> bool:
        return self.columns <= 1 and self.rows <= _COVER_ROWS


class Workbook:
    """An open workbook. `names` lists its sheets, and `visible` those that are not hidden."""

    def __init__(self, path: Path, archive: ZipFile | None) -> None:
        self._path, self._archive = path, archive
        self._hidden_in_ods = _check_archive(archive) if archive else []
        self._parts = sheet_parts(archive) if archive else {}
        self.book = _load(path, archive)
        sheets = [s for s in self.book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        self.names = [s.name for s in sheets]
        self.visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]

    def table(self, sheet: str | int | None, find: Callable[[Grid], None]) -> tuple[str, Grid]:
        """Read one sheet, and return its name and its `Grid` of rows.

        `sheet` is a name or a position. If it is None, the first visible sheet with data is read.
        `find` is called with the grid, to pick out the header and remove titles, notes and totals.
        """
        if not matching_names(sheet, self.names):
            sheet = dict[object, str](enumerate(self.names)).get(sheet, sheet)
        names = self.visible if sheet is None else [find_name("sheet", sheet, self.names)]
        sizes = {name: self._least_size(name) for name in names} if len(names) > 1 else {}
        tried, notes, met_header = [], [], False
        for name in sorted(names, key=lambda name: _is_cover(name, sizes)):
            if met_header and sizes[name].is_short_list():
                continue  # if the export is empty, do not read its "about" sheet instead
            find(grid := self._grid(name))
            if grid.rows:
                grid.notes += _other_sheets(name, sizes)
                return name, grid
            tried.append(name)
            notes += grid.notes
            met_header |= len(grid.headings) > 1
        if sheet is None and (others := [name for name in self.names if name not in tried]):
            advice = Message(
                "To read a hidden sheet, or a sheet of notes, name it with ", Option("sheet")
            )
            notes.append(Message(advice, f": {listed(others)}."))
        raise UnreadableError(
            Message.joined(" ", [f"there are no data rows in {listed(tried)}.", *notes])
        )

    def _xml(self, name: str) -> Iterator[bytes]:
        if self._archive and name in self._parts:
            yield from _chunks(self._archive, self._parts[name])

    def _sheet(self, name: str, merges: bool) -> calamine.CalamineSheet:
        try:
            return self.book.get_sheet_by_name(name, load_merged_cells=merges)
        except calamine.ZipError:
            self.book.close()
            self.book = _load(self._path, self._archive, repack=True)
            return self.book.get_sheet_by_name(name, load_merged_cells=merges)

    def _least_size(self, name: str) -> Extent:
        """A lower bound on a sheet's size. Only the top of a long .xlsx sheet is read."""
        with limits.blaming_the_file():
            for extent in map(_extent, self._xml(name)):
                if extent.rows * extent.columns > 1000:
                    return extent
            sheet = self._sheet(name, merges=False)
        return Extent(sheet.height, sheet.width)

    def _grid(self, name: str) -> Grid:
        grid, position = Grid([]), self.names.index(name)
        with limits.blaming_the_file():
            if name in self._parts:
                _scan_xlsx(self._xml(name), grid)
            elif self._hidden_in_ods:
                grid.hidden = self._hidden_in_ods[position]
            elif not self._archive:
                grid.hidden = _hidden_in_xls(self._path, position)
            else:
                grid.notes.append("Hidden rows are read too. To leave them out, save it as .xlsx.")
            sheet = self._sheet(name, merges=not self._hidden_in_ods)
            cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        for (top, left), (bottom, right) in [] if self._hidden_in_ods else sheet.merged_cell_ranges:
            grid.merges.append(Merge(top + 1, left, bottom + 1, right))
        grid.rows = filled_rows(enumerate(cells, 1))
        return grid


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    with path.open("rb") as file:
        with limits.blaming_the_file():
            workbook = Workbook(path, ZipFile(file) if file.read(2) == b"PK" else None)
        try:
            yield workbook
        finally:
            workbook.book.close()


def _load(path: Path, archive: ZipFile | None, repack: bool = False) -> calamine.CalamineWorkbook:
    """Open a workbook, from a copy in memory if the library cannot open the file itself.

    The library is misled by a wrong suffix, and by flawed zip headers that Excel ignores. A
    repacked copy has neither.
    """
    if not archive:
        with suppress(calamine.CalamineError), path.open("rb") as file:
            return calamine.load_workbook(file)
        raise UnreadableError("it is password-protected or damaged. Save a copy with no password.")
    with suppress(calamine.CalamineError):
        if not repack:
            return calamine.load_workbook(path)
    with ZipFile(repacked := io.BytesIO(), "w") as copy:
        for part in archive.namelist():
            copy.writestr(part, archive.read(part))
    repacked.seek(0)
    return calamine.load_workbook(repacked)


def _is_cover(name: str, sizes: dict[str, Extent]) -> bool:
    """Whether the sheet `name` is a cover page: a few lines, while another sheet has a table."""
    tables = (size for size in sizes.values() if size.columns > 1 and size.rows >= sizes[name].rows)
    return any(tables) and sizes[name].is_short_list()


def _other_sheets(chosen: str, sizes: dict[str, Extent]) -> list[str]:
    """Return a list with one note that tells the user which other sheets were not read.

    It names each non-empty sheet before the `chosen` one, and each later sheet with more than three
    cells. The list is empty if there are none.
    """
    order, cells = list(sizes), {name: rows * columns for name, (rows, columns) in sizes.items()}
    others = [n for n in order if cells[n] > (0 if order.index(n) < order.index(chosen) else 3)]
    names = listed([name for name in others if name != chosen])
    note = Message(f"Read sheet {chosen!r}, and not {names}. Use ", Option("sheet"), " to choose.")
    return [note] if names else []


def _check_archive(archive: ZipFile) -> list[set[int]]:
    """Raise an error if a zipped workbook is too large or is password-protected.

    For an .ods file, return the hidden row numbers of each sheet, which the same scan finds. For
    other formats, return an empty list.
    """
    limits.check_unpacked_size(sum(member.file_size for member in archive.infolist()))
    if _is_encrypted_ods(archive):
        raise UnreadableError("it is password-protected. Save a copy with no password.")
    cells = 0
    for part in archive.namelist():
        if part == "content.xml":
            return _scan_ods(_chunks(archive, part))
        if part.endswith(".bin") and "worksheets/" in part:
            for size in _XLSB_SIZE.findall(next(_chunks(archive, part))[:1024]):
                limits.check_cells(*(last + 1 for last in struct.unpack("<4xI4xI", size)))
        for chunk in _chunks(archive, part) if part.endswith(".xml") else ():
            cells += chunk.count(b"</c>" if b"</c>" in chunk else b":c>")
            limits.check_cell_count(cells)
    return []


def _is_encrypted_ods(archive: ZipFile) -> bool:
    manifest = "META-INF/manifest.xml"
    return manifest in archive.namelist() and b":encryption-data" in archive.read(manifest)


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """The path of each sheet's XML inside an .xlsx, by sheet name. Empty for other formats."""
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


def _chunks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """Read a file inside the archive in pieces, each of which ends at the end of a row."""
    rest = b""
    with archive.open(part) as file:
        while more := file.read(limits.CHUNK_BYTES):
            rows, end, rest = (rest + more).rpartition(b"row>")
            if not end:
                rows, rest = rest, b""
            yield rows + end
    yield rest


def _extent(chunk: bytes) -> Extent:
    """Return the last row number and last column number with content, in a piece of sheet XML."""
    cells = _FILLED_CELL.findall(chunk) or [(b"A", 0)]
    columns = (column_index_from_string(letters.decode()) for letters in dict(cells))
    return Extent(int(cells[-1][1]), max(columns))


def _scan_xlsx(chunks: Iterator[bytes], grid: Grid) -> None:
    """Refuse a sheet that is too large. Record its hidden rows, and formulas that have no value."""
    flags, blank, width, is_filtered = {}, [], 0, False
    for chunk in chunks:
        rows, columns = _extent(chunk)
        limits.check_cells(rows, width := max(width, columns))
        if b"<f" in chunk or b":f" in chunk:
            blank += [address.decode() for address, _ in _UNCALCULATED.findall(chunk)]
            is_filtered |= b"filterColumn" in chunk
        for attributes in _ROW.findall(chunk) if b'hidden="' in chunk or b"Level" in chunk else ():
            pairs = re.findall(rb'(\w+)="(\d+)"', attributes.replace(b'"true"', b'"1"'))
            said = Counter({name.decode(): int(value) for name, value in pairs})
            shown = said["hidden"] * _HIDDEN | said["collapsed"] * _COLLAPSED
            flags[said["r"]] = said["outlineLevel"] | shown
    grid.hidden = _hidden(flags, is_filtered)
    if blank:
        advice = "Open the workbook in Excel and save it to calculate them."
        grid.notes.append(f"Formulas with no stored value are blank: {listed(blank)}. {advice}")


def _hidden_in_xls(path: Path, position: int) -> set[int]:
    with OleFileIO(str(path)) as file:
        stream = file.openstream("Workbook").read() if file.exists("Workbook") else b""
    rows = _XLS_ROW.findall(b"".join(stream.split(_XLS_SHEET)[position + 1 : position + 2]))
    return _hidden({int.from_bytes(row, "little") + 1: flags[0] for row, flags in rows})


def _hidden(flags: dict[int, int], is_filtered: bool = False) -> set[int]:
    """Return the numbers of the rows to leave out as hidden, given each row's bit `flags`.

    Rows that are hidden only because their outline group is collapsed still count as data, and are
    not returned. `is_filtered` says whether the sheet has a filter that could have hidden them.
    """
    hidden = {row for row in flags if flags[row] & _HIDDEN}
    for level in range(1, _LEVEL + 1):
        inside = sorted(row for row in flags if flags[row] & _LEVEL >= level)
        for _, run in groupby(enumerate(inside), lambda pair: pair[1] - pair[0]):
            group = [row for _, row in run]
            ends = flags.get(group[0] - 1, 0) | flags.get(group[-1] + 1, 0)
            if all(flags[n] & _HIDDEN for n in group) and (ends & _COLLAPSED or not is_filtered):
                hidden.difference_update(group)
    return hidden


def _scan_ods(chunks: Iterator[bytes]) -> list[set[int]]:
    """Refuse an .ods with too many cells, and return each sheet's hidden rows."""
    sheets: list[set[int]] = []
    row = column = widest = 0
    folded: list[bool] = []  # for each open group of rows, whether it is collapsed
    for closing, tag, attributes in (found for c in chunks for found in _ODS_TAG.findall(c)):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if tag == b"table-row-group":
            folded = folded[:-1] if closing else [*folded, b'display="false"' in attributes]
        elif tag == b"table" and not closing:
            sheets.append(set())
            row = widest = 0
        elif tag == b"table-row" and not closing:
            if b'="filter"' in attributes or (b'="collapse"' in attributes and not any(folded)):
                sheets[-1].update(range(row + 1, min(row + repeats, 2**20) + 1))
            row, column = row + repeats, 0
        elif not closing:
            column += repeats
            if b"value-type" in attributes:
                limits.check_cells(row, widest := max(widest, column))
    return sheets
