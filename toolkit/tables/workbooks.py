"""Excel and OpenDocument sheets as grids."""

from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from toolkit.tables.layout import Grid, Merge, filled_rows


class Workbook:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._book = CalamineWorkbook.from_filelike(file)
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.visible = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
        self.hidden = [s.name for s in sheets if s.name not in self.visible]
        self._has_merges = path.suffix != ".ods"

    def grid(self, name: str) -> Grid:
        sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._has_merges)
        cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        ranges = sheet.merged_cell_ranges if self._has_merges else []
        merges = [
            Merge(top + 1, left, bottom + 1, right) for (top, left), (bottom, right) in ranges
        ]
        return Grid(filled_rows(enumerate(cells, 1)), merges=merges)
