"""Which kind of file this is, by its name and its first bytes."""

from pathlib import Path
from typing import Literal

from toolkit.tables.limits import UnreadableError

Format = Literal["workbook", "parquet", "jsonl", "delimited"]

_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    ".parquet": "parquet",
}
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "workbook": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "parquet": (b"PAR1\x15",),
}
_FOREIGN = {
    "a PDF": (b"%pdf-",),
    "compressed": (b"\x1f\x8b", b"7z\xbc\xaf", b"rar!\x1a"),
    "a picture": (b"\x89png", b"\xff\xd8\xff"),
    "a web page": (b"<!doctype", b"<html", b"<table", b"<head", b"<meta", b"mime-version:"),
    "XML": (b"<?xml",),
}
_RENAME = {
    "workbook": "is a workbook or a zip archive. Rename it to end in .xlsx, or unpack it",
    "parquet": "is a Parquet file. Rename it to end in .parquet",
    None: "is damaged or of another kind. If it is really a CSV, rename it to end in .csv",
}


def format_of(path: Path) -> Format:
    """The format that the name promises, once the content agrees. Any other name means CSV."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise UnreadableError("it is empty.")
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for kind, signatures in _FOREIGN.items():
        if text.startswith(signatures):
            raise UnreadableError(f"it is {kind}. Save its table as .xlsx or .csv.")
    named = _BY_SUFFIX.get(path.suffix.lower(), "delimited")
    found = next((kind for kind, marks in _SIGNATURES.items() if start.startswith(marks)), None)
    if found != (named if named in _SIGNATURES else None):
        raise UnreadableError(f"its content does not match its name: it {_RENAME[found]}.")
    return named
