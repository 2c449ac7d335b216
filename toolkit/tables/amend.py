"""Copying the user's own file, with new columns added to the right of its table.

A workbook's XML is edited directly. Loading and saving it with a library would lose the stored
values of formulas, charts and more.
"""

import codecs
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from lxml import etree
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, check_not_input, check_writable
from toolkit.messages import Option
from toolkit.tables import delimited
from toolkit.tables.cells import MAX_COLUMNS, cell_xml, excel_value, fit_text, shown_width
from toolkit.tables.columns import listed, matching_names, unique_names
from toolkit.tables.limits import digest
from toolkit.tables.replacing import Coverage, replacing
from toolkit.tables.source import Source, table_source
from toolkit.tables.values import cells_of, plain_value
from toolkit.tables.workbooks import sheet_parts
from toolkit.tables.writing import csv_value

Additions = dict[int, Sequence[Any]]  # the new cells of each row, by its number
Element = Any

_SHEET_DATA = re.compile(rb"(<(\w+:)?sheetData\s*>)(.*)(</(?:\w+:)?sheetData\s*>)", re.DOTALL)
_ROW, _CELL = (
    re.compile(rb"(<(?:\w+:)?%b\b[^>]*+)>(?:(?<=/>)|(.*?)</(?:\w+:)?%b\s*>)" % (tag, tag), re.S)
    for tag in (b"row", b"c")
)
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]*)([0-9]+)""")
_STYLE = re.compile(rb"""\ss=["']([0-9]+)""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*.""")
_CONTENT = re.compile(rb"<(?:\w+:)?f\b|>[^<\s]|>\s+[^<\s]")
_PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True)


def amend(
    table: pd.DataFrame, out: StrPath, columns: pd.DataFrame, *, coverage: Coverage | None = None
) -> Path:
    """Copy the file that `table` was read from, with `columns` added, and return the copy's path.

    Args:
        table: The DataFrame that `read_table` returned for an .xlsx, .xlsm or CSV file.
        out: Where to write. An existing file is treated as in `write_workbook`.
        columns: The new columns, indexed by row numbers of `table`. Other rows stay blank.
        coverage: When a result is exported, how many of its rows have answers. If an earlier export
            at `out` has more, it is renamed and kept.

    Example:
        from toolkit.tables import amend

        amend(table, "reviews-long.xlsx", pd.DataFrame({"long": table["text"].str.len() > 80}))
    """
    names = list(map(str, columns.columns))
    check_amendable(table, out, names)
    source = table_source(table)
    path = Path(source["path"])
    if digest(path) != source["digest"]:
        raise ToolkitError(f"{path} has changed since it was read. Read it again.")
    if not (names and columns.index.is_unique and columns.index.isin(table.index).all()):
        raise ToolkitError("Give at least one new column, indexed by the table's own row numbers.")
    rows: Additions = dict.fromkeys(table.index, (None,) * len(names))
    cells = (map(_cell, cells_of(column)) for _, column in columns.items())
    rows |= zip(columns.index, zip(*cells, strict=True), strict=True)
    is_workbook = source["format"] != "delimited"
    names = _without_twins(names, table.columns) if is_workbook else names
    rows |= dict.fromkeys(source["name_rows"], names)
    with replacing(out, coverage) as draft:
        (_amend_workbook if is_workbook else _amend_csv)(source, rows, draft)
    if not source["name_rows"]:
        warn(f"{path.name} has no header. The new columns are, in order, {listed(names, 99)}.")
    return Path(out).expanduser()


def check_amendable(table: pd.DataFrame, out: StrPath, names: Iterable[str]) -> None:
    """Check that columns called `names` could be added to a copy of `table`'s file at `out`.

    This raises the errors that `amend` would, so that they come before any model request is paid
    for.
    """
    source = table_source(table)
    path = Path(source.get("path", "The table"))
    if source.get("format") != "delimited" and path.suffix.lower() not in (".xlsx", ".xlsm"):
        raise ToolkitError(f"{path.name} cannot take new columns. Save it as .xlsx or .csv first.")
    check_not_input(out, path)
    if Path(out).suffix.lower() != path.suffix.lower():
        raise ToolkitError(f"{out} is a copy of {path.name}: end its name with {path.suffix}.")
    if taken := [name for name in names if matching_names(name, table.columns)]:
        raise ToolkitError(
            f"{path.name} already has {listed(taken)}. Give the new columns a prefix, as in ",
            Option("prefix", "q2_"),
            ".",
        )
    check_writable(out)


def _without_twins(names: list[str], existing: Iterable[object]) -> list[str]:
    """Add a number to each new column name that differs from another only in letter case.

    An Excel table does not allow two such names.
    """
    folded = unique_names([str(name).casefold() for name in (*existing, *names)])[-len(names) :]
    unique = [name + new[len(name.casefold()) :] for name, new in zip(names, folded, strict=True)]
    for name, new_name in zip(names, unique, strict=True):
        if new_name != name:
            warn(f"The column {name!r} is added as {new_name!r}, as Excel ignores letter case.")
    return unique


def _cell(cell: object) -> Any:
    """Convert a new cell's value. A date becomes text, since a date cell would need a new style."""
    value = excel_value(cell)
    if not isinstance(value, str):
        return plain_value(value)
    text, change = fit_text(value)
    if change:
        warn(f"The text that starts {text[:40]!r} {change}.")
    return text


def _amend_csv(source: Source, rows: Additions, draft: Path) -> None:
    data = Path(source["path"]).read_bytes()
    encoding = "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else str(source["encoding"])
    text = "".join(_csv_lines(data.decode(encoding), source, rows))
    if data.isascii() and not text.isascii() and encoding == "utf-8":
        encoding = "utf-8-sig"  # or Excel would take it for the local code page
    try:
        draft.write_bytes(text.encode(encoding))
    except UnicodeEncodeError:
        draft.write_bytes(text.encode("utf-8-sig"))
        warn(f"The copy is in UTF-8, since {encoding} cannot hold all of the new text.")


def _csv_lines(text: str, source: Source, rows: Additions) -> Iterator[str]:
    """Yield the lines of the CSV `text`, with new cells added after the table's last column.

    `rows` maps a row's number to its new cells. The existing cells keep their text. Empty cells
    that trail beyond the table stay at the end of the line.
    """
    file = io.StringIO(text, newline="")
    file.seek(int(text.startswith("\ufeff")))
    dialect, records, start = delimited.split(file, source["separator"] or delimited.ONE_COLUMN)
    separator = source["separator"] or ("\t" if source["path"].endswith(".tsv") else ",")
    gap = separator + " " * dialect.spaced
    point = "," if separator == ";" and not re.search(r";-?\d+\.\d+[;\r\n]", text) else "."
    width, count = max(map(len, records)), len(rows[min(rows)])
    yield text[: file.seek(start)]
    for number, cells in enumerate(dialect.records(file), 1):
        typed = text[start : file.tell()]
        start += len(typed)
        line = typed.rstrip("\r\n")
        end = typed[len(line) :]
        if not source["separator"]:  # the only column needed no quotes
            line = "".join(_quoted(cell, separator) for cell in cells)
        if number in rows:
            surplus = len(cells) - source["last_column"]
            line, *empty = line.rsplit(separator, max(surplus, 0))
            texts = (_csv_text(cell, point) for cell in rows[number])
            new = [_quoted(cell, separator, can_quote=bool(dialect.quote)) for cell in texts]
            line = gap.join([line + gap * -surplus, *new])
            line = separator.join([line, *empty])
        elif len(cells) == width:
            line += gap * count
        yield line + end


def _csv_text(cell: object, point: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", point)
    return "" if cell is None else str(csv_value(cell))


def _quoted(text: str, separator: str, can_quote: bool = True) -> str:
    if not can_quote:
        return re.sub(f"[\r\n{re.escape(separator)}]", " ", text)
    is_plain = not set(text) & set(f'{separator}"\r\n')
    return text if is_plain else '"' + text.replace('"', '""') + '"'


class Area(NamedTuple):
    """A range of cells. Columns and rows count from 1, and the ends are included."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, element: Element) -> "Area":
        left, top, right, bottom = range_boundaries(element.get("ref"))
        return cls(left or 1, top or 1, right or MAX_COLUMNS, bottom or 2**20)

    def shares_rows(self, other: "Area") -> bool:
        return self.top <= other.bottom and other.top <= self.bottom

    def overlaps(self, other: "Area") -> bool:
        return self.shares_rows(other) and self.left <= other.right and other.left <= self.right

    def widened_to(self, other: "Area") -> "Area":
        return self._replace(right=max(self.right, other.right))


def _amend_workbook(source: Source, rows: Additions, draft: Path) -> None:
    with ZipFile(source["path"]) as archive, ZipFile(draft, "w") as copy:
        part = sheet_parts(archive).get(str(source["sheet"]))
        if not part or not (found := _SHEET_DATA.search(archive.read(part))):
            raise ToolkitError(f"Save {source['path']} from Excel as .xlsx, and try again.")
        changed = _Sheet(archive, part, found, source).amended(rows)
        for member in archive.infolist():
            content = changed.get(member.filename) or archive.read(member)
            copy.writestr(member.filename, content, ZIP_DEFLATED)


class _Sheet:
    """Edits one sheet. Its many rows are handled as bytes for speed, and the rest as XML trees."""

    def __init__(self, archive: ZipFile, part: str, found: re.Match[bytes], source: Source) -> None:
        self.archive, self.part, self.source = archive, part, source
        self.data = found[3]
        shell = found.string[: found.end(1)] + b"<!--rows-->" + found.string[found.start(4) :]
        self.root = etree.fromstring(shell, _PARSER)
        self.namespace = etree.QName(self.root).namespace
        self.declaration = f' xmlns="{self.namespace}"' if found[2] else ""
        self.changed = {part: self.root}

    def amended(self, rows: Additions) -> dict[str, bytes]:
        """Add the new cells in `rows` to the sheet, without writing anything to disk.

        A workbook is a zip archive of XML files. This returns the new content of each one that
        changed.
        """
        body = Area(1, min(rows), self.source["last_column"], max(rows))
        tables = dict(self._linked("table"))
        ranges = [*tables.values(), *self.root.iterfind("{*}autoFilter[@ref]")]
        filled, headed = self._filled_columns(body)
        own = _range_of_the_data(ranges, body, min(headed))
        others = [Area.of(element) for element in ranges if element is not own]
        edge = max(headed) if own is None else min(max(headed), Area.of(own).right)
        reserved = [*others, *map(Area.of, tables.values())]
        new = self._free_area(body, edge, len(rows[body.top]), filled, reserved)
        for part in (part for part, table in tables.items() if table is own):
            self._grow_table(part, own, new, rows, others)
        if own is not None and own not in tables.values():
            self._grow_filter(own, new, others)
        self._set_widths(new, rows)
        self._move_drawings(new)
        for dimension in self.root.iterfind("{*}dimension"):
            _widen(dimension, new)
        parts = {part: _bytes(tree) for part, tree in self.changed.items()}
        data = b"".join(self._rows(new, rows, set(self.source["name_rows"])))
        return parts | {self.part: parts[self.part].replace(b"<!--rows-->", data, 1)}

    def _linked(self, kind: str) -> Iterator[tuple[str, Element]]:
        """The path and XML of each table or drawing that belongs to this sheet."""
        folder, name = posixpath.split(self.part)
        links = f"{folder}/_rels/{name}.rels"
        for link in self._tree(links) if links in self.archive.namelist() else ():
            if link.get("Type", "").endswith(f"/{kind}"):
                part = posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
                yield part, self._tree(part)

    def _tree(self, part: str) -> Element:
        return etree.fromstring(self.archive.read(part), _PARSER)

    def _filled_columns(self, body: Area) -> tuple[set[int], set[int]]:
        """Return two sets of numbers of the columns that have content in the rows of `body`.

        The first set covers all of those rows. The second covers only the first row that has any
        content, which is normally the header.
        """
        filled, headed = set[int](), set[int]()
        for number, row in _numbered(_ROW.finditer(self.data)):
            if body.top <= number <= body.bottom:
                cells = _numbered(_CELL.finditer(row[2] or b""), skip=filled)
                filled.update(at for at, cell in cells if _CONTENT.search(cell[2] or b""))
                headed = headed or filled.copy()
        return filled, headed

    def _free_area(
        self, body: Area, edge: int, count: int, filled: set[int], reserved: list[Area]
    ) -> Area:
        """Return an empty range of cells for `count` new columns, over the same rows as `body`.

        The range is directly to the right of column `edge` if there is room, or else after the last
        column in use. In use are the `filled` columns, merged cells and the `reserved` ranges.
        """
        taken = set(filled)
        for area in [*map(Area.of, self.root.iter("{*}mergeCell")), *reserved]:
            if area.shares_rows(body):
                taken.update(range(area.left, area.right + 1))
        if taken.intersection(range(edge + 1, edge + count + 1)):
            edge = max(taken)
        if edge + count > MAX_COLUMNS:
            raise ToolkitError(f"Sheet {self.source['sheet']!r} has no room for more columns.")
        return Area(edge + 1, body.top, edge + count, body.bottom)

    def _grow_table(
        self, part: str, table: Element, new: Area, rows: Additions, others: list[Area]
    ) -> None:
        """Extend an Excel table over the new columns, or warn that it cannot be extended."""
        area, columns = Area.of(table), table.find("{*}tableColumns")
        is_named = area.top in self.source["name_rows"]
        # A table must be contiguous, and one that a query fills would drop the columns on refresh.
        is_blocked = area.right + 1 != new.left or any(map(area.widened_to(new).overlaps, others))
        if is_blocked or table.get("tableType") or not is_named:
            warn(
                f"The Excel table {table.get('displayName')!r} could not take in the new columns, "
                f"which start at {get_column_letter(new.left)}. Sorting it will not move them."
            )
            return
        first = max(int(column.get("id")) for column in columns) + 1
        for number, name in enumerate(rows[area.top], first):
            escaped = re.sub(
                r"[\0-\x1f]|_(?=x[\da-fA-F]{4})", lambda m: f"_x{ord(m[0]):04x}_", name
            )
            etree.SubElement(columns, columns[0].tag, id=str(number), name=escaped)
        columns.set("count", str(len(columns)))
        for element in table.iter("{*}table", "{*}autoFilter", "{*}sortState"):
            if element.get("ref"):
                _widen(element, new)
        self.changed[part] = table

    def _grow_filter(self, auto_filter: Element, new: Area, tables: list[Area]) -> None:
        """Widen the sheet's filter over the new columns, so that sorting moves them too."""
        if any(map(Area.of(auto_filter).widened_to(new).overlaps, tables)):
            warn(
                "An Excel table stands between the sheet's filter and the new columns, which "
                f"start at {get_column_letter(new.left)}. Sorting by the filter will not move "
                "them. Sort the whole sheet instead, or the answers will be beside the wrong rows."
            )
            return
        for element in [auto_filter, *self.root.iterfind(".//{*}sortState[@ref]")]:
            _widen(element, new)
        book = self._tree("xl/workbook.xml")
        place = [sheet.get("name") for sheet in book.find("{*}sheets")].index(self.source["sheet"])
        path = f".//{{*}}definedName[@name='_xlnm._FilterDatabase'][@localSheetId='{place}']"
        for name in book.iterfind(path):
            letter = get_column_letter(Area.of(auto_filter).right)
            name.text = re.sub(r"(?<=:\$)[A-Z]+(?=[$\d]*$)", letter, name.text)
            self.changed["xl/workbook.xml"] = book

    def _set_widths(self, new: Area, rows: Additions) -> None:
        """Give the new columns their own widths, so that they show even in a hidden range."""
        tag = f"{{{self.namespace}}}col"
        runs = [dict(run.attrib) for run in self.root.iter(tag)]
        spans = [
            (low, high, run)
            for run in runs
            for low, high in (
                (int(run["min"]), min(int(run["max"]), new.left - 1)),
                (max(int(run["min"]), new.right + 1), int(run["max"])),
            )
            if low <= high
        ]
        for at, cells in enumerate(zip(*rows.values(), strict=True), new.left):
            width = min(max(map(shown_width, cells)) + 4, 50)
            spans.append((at, at, {"width": str(width), "customWidth": "1"}))
        etree.strip_elements(self.root, f"{tag}s")
        columns = etree.Element(f"{tag}s")
        self.root.find("{*}sheetData").addprevious(columns)
        for low, high, run in sorted(spans, key=lambda span: span[0]):
            etree.SubElement(columns, tag, {**run, "min": str(low), "max": str(high)})

    def _move_drawings(self, new: Area) -> None:
        """Move charts and pictures to the right if they would cover the new cells."""
        for part, drawing in self._linked("drawing"):
            corners = [c for c in drawing.iterfind("*/{*}from") if _place(c, "col") >= new.left]
            hiding = [_place(c, "col") for c in corners if _place(c, "row") <= new.bottom]
            distance = new.right + 1 - min(hiding, default=new.right + 1)
            for corner in corners if distance > 0 else ():
                for column in corner.getparent().iterfind("*/{*}col"):
                    column.text = str(int(column.text) + distance)
                self.changed[part] = drawing

    def _rows(self, new: Area, rows: Additions, name_rows: set[int]) -> Iterator[bytes]:
        letters = [get_column_letter(at) for at in range(new.left, new.right + 1)]
        for number, row in _numbered(_ROW.finditer(self.data)):
            if number not in rows:
                yield row[0]
                continue
            cells = {at: cell[0] for at, cell in _numbered(_CELL.finditer(row[2]))}
            before = [cells[at] for at in cells if at < new.left]
            look = _STYLE.search(before[-1].partition(b">")[0]) if number in name_rows else None
            more = self.declaration + (f' s="{int(look[1])}"' if look else "")
            added = (
                cell_xml(f'r="{letter}{number}"{more}', value).encode()
                for letter, value in zip(letters, rows[number], strict=True)
            )
            after = [cells[at] for at in cells if at > new.right]
            end = row.string[row.end(2) : row.end()]
            yield b"".join([_SPANS.sub(b"", row[1]), b">", *before, *added, *after, end])


def _range_of_the_data(ranges: list[Element], body: Area, first_column: int) -> Element | None:
    """Choose the Excel table or filter range that holds the data, or return None if none does.

    `body` is the area of the data that was read. A range qualifies if it starts in or before
    `first_column` and shares rows with `body`, or if it reaches the lower half of `body`'s rows.
    This rules out a small lookup table that stands beside the data.
    """
    lower_half = body._replace(top=(body.top + body.bottom + 1) // 2)

    def holds_data(area: Area) -> bool:
        return area.shares_rows(body if area.left <= first_column else lower_half)

    return min((each for each in ranges if holds_data(Area.of(each))), key=Area.of, default=None)


def _numbered(
    found: Iterable[re.Match[bytes]], skip: Iterable[int] = ()
) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each regex match of a sheet's XML rows or cells, with its row or column number.

    The number is read from the element's address, such as "B7". An element without an address gets
    the previous number plus one. Numbers in `skip` are left out.
    """
    number = 0
    for match in found:
        if not (address := _ADDRESS.search(match[1])):
            number += 1
        else:
            number = (
                column_index_from_string(address[1].decode()) if address[1] else int(address[2])
            )
        if number not in skip:
            yield number, match


def _place(corner: Element, axis: str) -> int:
    return int(corner.findtext(f"{{*}}{axis}")) + 1


def _widen(element: Element, new: Area) -> None:
    left, top, right, bottom = Area.of(element)
    last = get_column_letter(max(right, new.right))
    element.set("ref", f"{get_column_letter(left)}{top}:{last}{bottom}")


def _bytes(tree: Element) -> bytes:
    return bytes(etree.tostring(tree, xml_declaration=True, encoding="UTF-8", standalone=True))
