"""Step 1: the table."""

from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from toolkit.asking import FileTable, row_numbers
from toolkit.files import StrPath, bundled, project, shown
from toolkit.tables import describe_columns, list_sheets
from toolkit.ui import markup
from toolkit.ui.browser import Upload
from toolkit.ui.controls import Pager, button, field, number, offer, row, show, stack
from toolkit.ui.step import Notice, Step, Task

_SUFFIXES = ".xlsx .xlsm .xls .xlsb .ods .csv .tsv .jsonl .ndjson .parquet".split()  # noqa: SIM905


class DataPicker(Step):
    """Pick a file, type its path, upload it or take the sample. It becomes `table`."""

    def __init__(self, table: pd.DataFrame | StrPath | None = None) -> None:
        super().__init__()
        self.table: pd.DataFrame | None = None
        self._file = Path()
        self._headings: list[str] = []
        self._reading, self._counting = Task(self.notice), Task(Notice())
        self.files = widgets.Dropdown()
        self.path = widgets.Text(placeholder="data/export.csv, then Enter", continuous_update=False)
        self.upload = Upload(self.notice, "Upload", self.load)
        self.sample = button("Use the sample", "table")
        self.sheet = widgets.Dropdown()
        self.header = widgets.Text(continuous_update=False, tooltip="0 if there is no header")
        self._size, self._rows = widgets.HTML(), widgets.HTML()
        self._pager = Pager(self.notice, 6, self._draw)
        self._sheet_field = field("Sheet", self.sheet)
        self.encoding = widgets.Text(continuous_update=False, placeholder="detected; or cp1251")
        self._encoding_field = field("Encoding", self.encoding)
        header = field("Header row", self.header, "narrow")
        self._layout_row = row(self._sheet_field, header, self._encoding_field)
        self._view = stack(row(self._size, self._pager), self._rows)
        choices = (field("Pick a file", self.files), field("or type its path", self.path, "wide"))
        self._lay_out(
            row(*choices, self.upload, self.sample), self._layout_row, self.notice, self._view
        )
        self.on(self.files, self._load_picked)
        self.on(self.path, self._load_typed)
        self.on(self.sample, lambda: self.load(bundled("data") / "reviews.xlsx"))
        self.on(self.sheet, self._read_afresh)
        self.on(self.header, self._read)
        self.on(self.encoding, self._read_afresh)
        self.load(table)

    def load(self, table: pd.DataFrame | StrPath | None) -> None:
        """Take a frame as it is, or start to read a file."""
        with self.notice.acting():
            self._reading.drop()
            self._take(None)
            show(self._layout_row, False)
            offer(self.files, [("", None), *((shown(file), file) for file in _nearby())])
            self.files.index = 0
            self.path.value = self.header.value = self.encoding.value = ""
            if table is None:
                self.notice.say(
                    "Start with a spreadsheet: xlsx, xls, ods, CSV or Parquet.", "empty"
                )
            elif isinstance(table, pd.DataFrame):
                self.notice.clear()
                self._take(table)
            else:
                self._open(Path(table).expanduser().absolute())

    def _load_picked(self) -> None:
        if self.files.value:
            self.load(self.files.value)

    def _load_typed(self) -> None:
        typed = Path(self.path.value.strip().strip("\"'")).expanduser()  # Windows copies quotes
        if typed.name:
            self.load(typed if typed.exists() else project() / typed)

    def _open(self, file: Path) -> None:
        self._file, self.path.value = file, shown(file)
        if (self.path.value, file) in self.files.options:
            self.files.value = file
        self._reading.start(partial(list_sheets, file), self._opened, f"Opening {file.name}…")

    def _opened(self, sheets: list[str]) -> None:
        self.sheet.options, self.sheet.index = sheets, None
        show(self._sheet_field, sheets)
        show(self._encoding_field, not sheets)
        show(self._layout_row, True)
        self._read()

    def _read_afresh(self) -> None:
        self.header.value = ""
        self._read()

    def _read(self) -> None:
        self._reading.drop()
        self._take(None)
        header_row = number(self.header, "The header row")
        sheet, encoding = self.sheet.value, self.encoding.value.strip() or None
        read = partial(
            FileTable.read, self._file, sheet=sheet, header_row=header_row, encoding=encoding
        )
        self._reading.start(read, self._was_read, f"Reading {self._file.name}…")

    def _was_read(self, file: FileTable) -> None:
        table = file.frame
        source = table.attrs["source"]
        self.sheet.value = source["sheet"]
        self.header.value = "" if source["header_row"] is None else str(source["header_row"])
        self._take(table)

    def _take(self, table: pd.DataFrame | None) -> None:
        self.table = table
        self._counting.drop()
        show(self._view, table is not None)
        if table is not None:
            size = f"{markup.count(len(table), 'row')}, {markup.count(table.shape[1], 'column')}"
            self._size.value = markup.text(size, "title")
            self._headings = [f"{name}\ncounting…" for name in table.columns]
            self._pager.rewind()
            self._draw()
            self._counting.start(partial(describe_columns, table), self._counted)
        self._changed()

    def _counted(self, columns: pd.DataFrame) -> None:
        facts = zip(columns.index, columns["blanks"], columns["distinct"], strict=True)
        self._headings = [
            f"{name}\n{blanks:,} blank\n{distinct:,} distinct" for name, blanks, distinct in facts
        ]
        self._draw()

    def _draw(self) -> None:
        if self.table is not None:
            page = self._pager.page(len(self.table))
            rows = self.table.iloc[page].set_axis(self._headings, axis="columns")
            rows.insert(0, "row", row_numbers(self.table)[page])
            self._rows.value = markup.box("profile", markup.table(rows, longest=90))


def _nearby() -> list[Path]:
    places = dict.fromkeys([project() / "data", project() / "uploads", project(), Path.cwd()])
    found = (file for place in places for file in sorted(place.glob("[!.~]*")))
    return [file for file in found if file.suffix.lower() in _SUFFIXES]
