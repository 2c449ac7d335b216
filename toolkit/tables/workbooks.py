"""Excel and OpenDocument sheets as grids."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import ZipFile

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from toolkit.errors import ToolkitError
from toolkit.tables import archives, limits
from toolkit.tables.archives import Extent
from toolkit.tables.columns import find_name, matching
from toolkit.tables.frames import listed
from toolkit.tables.layout import Grid, Merge, filled_rows
from toolkit.tables.limits import UnreadableError

_UNLOCK = "Save a copy without the password."


class Workbook:
    def __init__(self, book: CalamineWorkbook, archive: ZipFile | None) -> None:
        self._book, self._archive = book, archive
        self._parts = archives.sheet_parts(archive) if archive else {}
        self._has_merges = archive is None or "content.xml" not in archive.namelist()
        sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.names = [s.name for s in sheets]
        self.visible = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
        self.hidden = [name for name in self.names if name not in self.visible]

    def find(self, sheet: str | int) -> str:
        """The sheet of that name or, for a number that names none, at that position from 0."""
        if sheet in range(len(self.names)) and not matching(sheet, self.names):
            return self.names[int(sheet)]
        return find_name("sheet", sheet, self.names)

    def glance(self, name: str) -> Extent:
        """At least how large a sheet is. Of a long xlsx sheet, only the top is looked at."""
        with _blaming_the_file():
            if self._archive and name in self._parts:
                extent = next(archives.extents(self._archive, self._parts[name]), None)
                if extent and extent.rows * extent.columns > 1000:
                    return extent
                self._check_extent(name)
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            return Extent(sheet.height, sheet.width)

    def grid(self, name: str) -> Grid:
        with _blaming_the_file():
            self._check_extent(name)
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._has_merges)
            cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
            ranges = sheet.merged_cell_ranges if self._has_merges else []
            notes = self._formula_notes(name)
        merges = [
            Merge(top + 1, left, bottom + 1, right) for (top, left), (bottom, right) in ranges
        ]
        return Grid(filled_rows(enumerate(cells, 1)), merges=merges, notes=notes)

    def _check_extent(self, name: str) -> None:
        if self._archive and name in self._parts:
            for extent in archives.extents(self._archive, self._parts[name]):
                limits.check_cells(*extent)

    def _formula_notes(self, name: str) -> list[str]:
        if not self._archive or name not in self._parts:
            return []
        addresses = archives.uncalculated(self._archive, self._parts[name])
        if not addresses:
            return []
        return [
            f"Formulas with no stored value are read as blank: {listed(addresses)}. "
            "Open the workbook in Excel and save it to calculate them."
        ]


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        with _blaming_the_file():
            archive = stack.enter_context(ZipFile(file)) if file.read(2) == b"PK" else None
            if archive:
                archives.check_archive(archive)
            book = Workbook(stack.enter_context(_load(path, is_zip=bool(archive))), archive)
        yield book


def _load(path: Path, is_zip: bool) -> CalamineWorkbook:
    try:
        return CalamineWorkbook.from_path(path)
    except PasswordError as error:
        raise UnreadableError(f"it is password-protected. {_UNLOCK}") from error
    except CalamineError:
        pass  # from_path trusts the suffix, and many an .xls is really an .xlsx
    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file)
    except CalamineError as error:
        if is_zip:
            raise
        raise UnreadableError(f"it is password-protected or damaged. {_UNLOCK}") from error


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Broken bytes raise errors of any kind; the Rust reader's panic is not even an Exception."""
    try:
        yield
    except (ToolkitError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise UnreadableError(
            f"it is damaged, or no workbook ({error}). Open it in Excel and save it again."
        ) from error
