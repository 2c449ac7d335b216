"""Small files for the tests, and a table's content in a form that is easy to compare."""

import struct
import zipfile

import openpyxl

from toolkit.tables import plain_values


def workbook(path, *sheets, merge=(), hidden=()):
    """Each sheet is a list of rows; the sheets are named s1, s2 and so on."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"s{number}")
        sheet.sheet_state = "hidden" if sheet.title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for area in merge:
        book.worksheets[0].merge_cells(area)
    book.save(path)
    return path


def repack(path, change):
    """Pass every part of a zip through `change(name, content)`."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: change(name, archive.read(name)) for name in archive.namelist()}
    return packed(path, parts)


def packed(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def xlsb(path, rows, last_cell=(0, 0)):
    """A minimal binary workbook of texts and numbers, since no library writes one."""
    cells = b""
    for number, row in enumerate(rows):
        cells += _record(0, struct.pack("<I", number) + bytes(13))
        for place, value in enumerate(row):
            is_text = isinstance(value, str)
            body = _wide(value) if is_text else struct.pack("<d", value)
            cells += _record(6 if is_text else 5, struct.pack("<II", place, 0) + body)
    size = _record(148, struct.pack("<4I", 0, last_cell[0], 0, last_cell[1]))
    sheet = _record(129) + size + _record(145) + cells + _record(146) + _record(130)
    entry = _record(156, struct.pack("<II", 0, 1) + _wide("rId1") + _wide("s1"))
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    parts = {
        "_rels/.rels": link.format("rId1", kinds + "officeDocument", "xl/workbook.bin"),
        "xl/workbook.bin": _record(131) + _record(143) + entry + _record(144) + _record(132),
        "xl/_rels/workbook.bin.rels": link.format("rId1", kinds + "worksheet", "worksheets/1.bin"),
        "xl/worksheets/1.bin": sheet,
    }
    return packed(path, parts)


def _record(kind, body=b""):
    number = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
    return bytes([*number, len(body)]) + body


def _wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def content(frame):
    """The header, then the rows, as they would go into prompts."""
    columns = [plain_values(column) for _, column in frame.items()]
    return [list(frame.columns), *map(list, zip(*columns, strict=True))]


def notes(frame):
    return " ".join(frame.attrs["source"]["notes"])
