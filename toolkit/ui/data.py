"""Step 1: choose the table."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from toolkit.asking import FileTable, row_numbers
from toolkit.files import StrPath, bundled, project, shown
from toolkit.tables import SUFFIXES, describe_columns, list_sheets, table_source
from toolkit.ui.controls import (
    Fold,
    Pager,
    Upload,
    box,
    button,
    number,
    row,
    show,
    stack,
    tick,
    typed_path,
)
from toolkit.ui.menus import Menu, Options
from toolkit.ui.pane import Choices, Notice, Pane

_SEPARATORS = [("as found", None), ("comma", ","), ("semicolon", ";"), ("tab", "\t"), ("bar", "|")]
_DATES = [("as found", None), ("day first", True), ("month first", False)]


class DataPicker(Pane):
    """Lets the user pick, type or upload a file, or use the sample. The rows are in `table`.

    Args:
        table: A DataFrame or the path of a file to start with.
        beside: Widgets to show above the table's first rows.

    Example:
        picker = toolkit.ui.DataPicker("data/reviews.xlsx")
    """

    _SAVED = ("sheet", "header", "separator", "encoding", "dates", "hidden", "all_rows")

    def __init__(
        self, table: pd.DataFrame | StrPath | None = None, *beside: widgets.Widget
    ) -> None:
        super().__init__()
        self.table: pd.DataFrame | None = None
        self.source: pd.DataFrame | FileTable | None = None
        self._file: Path | None = None
        self._facts: pd.DataFrame | None = None
        self._headers: dict[str, str] = {}
        on = self._on
        self.files = on(Menu("Pick a file", style="wide"), lambda: self.load(self.files.value))
        self.path = box("or type its path", "data/export.csv, then Enter", "wide", live=False)
        self.upload = Upload(self.notice, "Upload", self.load)
        self.sample = button("Use the sample")
        self.sheet = on(Menu("Sheet"), self._turn_sheet)
        self.header = on(box("Header row", style="narrow", live=False), self._read)
        self.separator = on(Menu("Separator", _SEPARATORS, "narrow"), self._read)
        self.encoding = on(box("Encoding", live=False), self._read)
        self.dates = on(Menu("Dates", _DATES, "narrow"), self._read)
        self.hidden = on(tick("Read hidden rows"), self._read)
        self.all_rows = on(tick("Read notes and totals as rows"), self._read)
        on(self.path, self._load_typed)
        on(self.sample, lambda: self.load(bundled("data") / "synthetic_reviews.csv"))
        options = row(*(getattr(self, name) for name in self._SAVED[1:]))
        self.misread = Fold("Is the file misread? Set how to read it", options)
        self._rows = Notice()
        self._counting = Notice().background
        self._pager = Pager(self.notice, 5, self._draw)
        self._view = stack(self._pager, self._rows, style="paged")
        sources = row(self.files, self.path, self.upload, self.sample, self.sheet)
        self._lay_out(sources, self.notice, *beside, self._view, self.misread)
        self._unset = super().choices()
        self.load(table)

    def load(self, table: pd.DataFrame | StrPath | None) -> None:
        """Load another table.

        Args:
            table: A DataFrame, or the path of a file. A file is read in the background.

        Example:
            picker = toolkit.ui.DataPicker()
            picker.load("data/reviews.xlsx")
        """
        with self.notice.acting():
            self._background.drop()
            self._file = None
            self._headers = {}
            self.path.value = ""
            super().restore(self._unset)
            show(False, self.sheet, self.misread)
            self.misread.is_open = False
            self.is_users_choice = table is not None
            if table is None or isinstance(table, pd.DataFrame):
                self._take(table)
            else:
                self._open(Path(table).expanduser().absolute())
            if table is None:
                self.notice.say("Start with a spreadsheet: Excel, CSV, SPSS or Parquet.", "empty")
            self.catch_up()

    def choices(self) -> Choices:
        return super().choices() | {"file": str(self._file or "")}

    def restore(self, choices: Mapping[str, Any]) -> None:
        if choices["file"]:
            self.load(choices["file"])
            super().restore(choices)
            self.is_users_choice = False

    def catch_up(self) -> None:
        with self.notice.acting():
            self.files.wanted = self._file
            self.files.offer(nearby_files())
            if self._file and self._stamp != stamp(self._file):
                self._open(self._file)

    def _load_typed(self) -> None:
        if path := typed_path(self.path.value):
            self.load(path)

    def _open(self, file: Path) -> None:
        self._file, self.path.value = file, shown(file)
        self._stamp: object = stamp(file)
        self._take(None)
        self._background.start(partial(list_sheets, file), self._opened, f"Opening {file.name}…")

    def _opened(self, sheets: list[str]) -> None:
        self.sheet.offer([("as found", None), *((sheet, sheet) for sheet in sheets)])
        show(sheets[1:], self.sheet)
        show(sheets, self.hidden)
        show(not sheets, self.separator, self.encoding)
        show(True, self.misread)
        self._read()

    def _turn_sheet(self) -> None:
        self.header.value = self._headers.get(self.sheet.value, "")
        self._read()

    def _read(self) -> None:
        assert self._file
        self._background.drop()
        self._take(None)
        self._headers[self.sheet.value] = self.header.value
        options = {
            "sheet": self.sheet.value,
            "header_row": number(self.header, whole=True),
            "separator": self.separator.value,
            "encoding": self.encoding.value.strip() or None,
            "day_first": self.dates.value,
            "hidden_rows": self.hidden.value or None,
            "all_rows": self.all_rows.value or None,
        }
        read = partial(FileTable.read, self._file, **options)
        if any(value is not None for name, value in options.items() if name != "sheet"):
            self._unfold()
        self._background.start(read, self._was_read, f"Reading {self._file.name}…", self._unfold)

    def _unfold(self, _: object = None) -> None:
        self.misread.is_open = True

    def _was_read(self, source: FileTable) -> None:
        found = table_source(source.frame)
        self.sheet.wanted = found["sheet"]
        self.sheet.offer(option for option in self.sheet.options if option[1])
        self._headers[self.sheet.value] = self.header.value
        self.header.placeholder = f"found: {found['header_row'] or 'none'}"
        self.encoding.placeholder = f"found: {found['encoding']}" if found["encoding"] else ""
        if self.notice.value:  # a warning, which may name one of the options
            self._unfold()
        self._take(source)

    def _take(self, source: pd.DataFrame | FileTable | None) -> None:
        table = source.frame if isinstance(source, FileTable) else source
        self.source, self.table = source, table
        self._counting.drop()
        show(table is not None, self._view)
        if table is not None:
            self._pager.rewind()
            self._counted(None)
            self._counting.start(partial(describe_columns, table), self._counted)
        self._changed()

    def _counted(self, facts: pd.DataFrame | None) -> None:
        self._facts = facts
        self._draw()

    def _draw(self) -> None:
        assert self.table is not None
        table = self.table
        page = self._pager.page(len(self.table))
        rows = table.iloc[page].set_axis(row_numbers(table)[page])
        self._rows.draw("setup.rows", len(table), rows, questions_of(table), self._facts)


def questions_of(table: pd.DataFrame) -> dict[Any, str]:
    """Return the text of a survey's questions, by column name."""
    return dict(table_source(table).get("questions") or {})


def stamp(file: Path) -> tuple[int, int] | None:
    """Return a file's modification time and size, to tell later whether it has changed."""
    with suppress(OSError):
        return file.stat().st_mtime_ns, file.stat().st_size
    return None


def nearby_files() -> Options:
    places = dict.fromkeys([project() / "data", project() / "uploads", project(), Path.cwd()])
    found = (file for place in places for file in sorted(place.glob("[!.~]*")))
    return [("", None), *((shown(file), file) for file in found if file.suffix.lower() in SUFFIXES)]
