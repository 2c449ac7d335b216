"""Opens an exported file, finds the run that wrote it, and matches its lines to that run's rows."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from openpyxl.utils import get_column_letter

from toolkit.checks.export_format import STAMP_COLUMN, STAMP_NAMES, fingerprint
from toolkit.checks.pairing import shared_column, shared_rows
from toolkit.checks.storage import rows_numbered
from toolkit.checks.values import as_cell
from toolkit.digests import key_of
from toolkit.errors import ToolkitError, listening
from toolkit.files import StrPath
from toolkit.messages import Option
from toolkit.run import Run, saved_runs
from toolkit.tables import csv_value, list_sheets, matching, plain_value, plain_values, read_table

Stamp = dict[str, Any]

_COMPARED_CHARACTERS = 9_000  # a longer text may have been cut to fit its cell
_RECENT_RUNS = 20
_LEAST_UNEDITED = 0.75  # a file with fewer lines like the run's is taken for another table's


class ExportFile:
    """An exported workbook, CSV or JSON file that is being imported into `run`.

    Attributes:
        origin: The run that wrote the file, or `run` itself if that one cannot be found.
        knows_answers: Whether `origin` holds the answers that were written to the file. If not,
            edits to them cannot be detected, and only the `.checked` columns are read.
        exported: When the file was written, in Unix time.
        origin_rows: For each line, the position of its row in `origin`.
        run_rows: For each line, the position of its row in `run`, or -1.
        export_id: An id that all copies of one exported file share. It is empty if the file no
            longer says which run wrote it.
        file_id: Identifies this copy of the export, by its path.
        problems: A sentence for each bad cell that has been found so far.
    """

    def __init__(self, run: Run, path: StrPath) -> None:
        self._number = "group_number" if run.analysis.group_by else "row_number"
        self.problems: list[str] = []
        self._table, stamp = _read_export(path, self._number)
        self.export_id = ascii([stamp.get(name) for name in STAMP_NAMES]) if stamp else ""
        self.file_id = f"{self.export_id}{key_of(str(Path(path).expanduser().resolve()))}"
        self.exported = np.inf
        with suppress(ValueError):  # not every export has a time
            self.exported = datetime.fromisoformat(str(stamp.get("Exported"))).timestamp()
        origin = _find_origin(run, stamp)
        self.origin, self.knows_answers = origin or run, bool(origin) or not stamp
        self.origin_rows = rows_numbered(self.origin, self._table[self._number])
        rows_digest = stamp.get("Fingerprint", "").partition("-")[0]
        self.is_same_table = rows_digest == fingerprint(run).partition("-")[0]
        if not origin and not self.is_same_table and not self._looks_like(run, bool(rows_digest)):
            raise ToolkitError(
                "It holds different rows: it is an export of another table. "
                "Import it into the result that it was exported from."
            )
        if (self.origin_rows < 0).any():
            cell = self.cell_name(self._number, int(self.origin_rows.argmin()))
            raise ToolkitError(f"{cell} names a row that this result does not have.")
        if not any(shared_column(run, column, self.origin) for column in run.fields):
            raise ToolkitError(f"It has none of this result's fields: {', '.join(run.fields)}.")
        if not stamp:
            self._refuse_answers_of_other_runs(run)
        self.run_rows = shared_rows(self.origin, run)[self.origin_rows]

    @property
    def column_names(self) -> list[str]:
        return [str(name) for name in self._table]

    def column(self, name: str, default: Any = None) -> list[Any]:
        """A column's cells, or `default` for every line if the file has no such column."""
        found = name in self._table
        return plain_values(self._table[name]) if found else [default] * len(self._table)

    def cell_name(self, column: str, line: int) -> str:
        """How a message names a cell, such as "Cell C21"."""
        number, names = self._table.index[line], list(self._table)
        if "width" not in self._table.attrs:
            return f"{column!r} of row {self._table[self._number].iloc[line]}"
        if self._table.attrs["width"] != len(names):  # a blank column was not read
            return f"Line {number} of column {column!r}"
        return f"Cell {get_column_letter(names.index(column) + 1)}{number}"

    def _looks_like(self, run: Run, has_fingerprint: bool) -> bool:
        """Whether the file seems to be an export of `run`, judging by the contents of its cells.

        At least three quarters of its lines must match. `has_fingerprint` means that the file
        records a hash of other rows than these. It can then pass only if it includes the analysed
        text.
        """
        shows_sent_cells = all(matching(name, run.kept) for name in run.analysis.columns)
        if has_fingerprint and not shows_sent_cells:
            return False
        labels = [*run.kept.values(), *(() if shows_sent_cells else run.fields)]
        return self._share_alike(run, labels) >= _LEAST_UNEDITED

    def _refuse_answers_of_other_runs(self, run: Run) -> None:
        """Raise an error if the file's answers match another recent run better than this one.

        This is for a file that does not say which run wrote it. Another run's answers would
        otherwise be mistaken for a person's edits.
        """
        ours = self._share_alike(run, run.fields)
        recent = saved_runs(run.store, lambda saved: saved["counts"]["done"])
        for other in islice(recent, _RECENT_RUNS):
            if self._share_alike(other, run.fields.keys() & other.fields.keys()) > ours:
                raise ToolkitError(
                    "The file names no run as its source, and its answers are more like "
                    f"those of {other.run_id} than this result's. Edit an export that still has "
                    f"the sheet named 'run', or the column {STAMP_COLUMN}."
                )

    def _share_alike(self, run: Run, labels: Iterable[Any]) -> float:
        """Return the share of the file's lines that match `run` in all the columns `labels`."""
        try:
            rows = rows_numbered(run, self._table[self._number])
        except ToolkitError:  # its row numbers are not unique
            return 0.0
        same = [
            list(map(is_unedited, self.column(str(label)), run.frame[label].iloc[rows]))
            for label in labels
            if str(label) in self._table
        ]
        return float(np.all(same, axis=0).mean()) if same else 0.0


def is_unedited(cell: Any, written: Any) -> bool:
    """Whether a cell still holds the value that was written to it."""
    written = plain_value(written)
    return bool(cell == written) or _as_saved(cell) == _as_saved(written)


def _as_saved(value: Any) -> str:
    """Normalise a cell to text that stays the same when a spreadsheet program saves it.

    Saving may change line ends, a number's last digits, and the apostrophe before a formula.
    """
    shown = plain_value(csv_value(as_cell(value)))
    text = "" if shown is None else f"{shown:.14g}" if isinstance(shown, float) else str(shown)
    return "".join(text.lstrip("'").split())[:_COMPARED_CHARACTERS]


def _find_origin(run: Run, stamp: Stamp) -> Run | None:
    """Return the run that wrote an export, or None if it cannot be found.

    `stamp` holds the run id and the hash of the answers that were written into the file. The hash
    is compared too, because a retried run keeps its id although its answers change.
    """
    signs = [stamp.get("Run") == run.run_id, stamp.get("Fingerprint") == fingerprint(run)]
    if all(signs):
        return run
    with suppress(ToolkitError):
        return Run.saved(stamp.get("Run", ""), run.store)
    return run if any(signs) else None


def _read_export(path: StrPath, number: str) -> tuple[pd.DataFrame, Stamp]:
    """Read an exported file, and return its rows and a dict that identifies the run that wrote it.

    `number` names the column of row numbers. Lines where it is blank are dropped.
    """
    if Path(path).suffix.lower() in (".sav", ".zsav"):
        raise ToolkitError(
            "Edits in an SPSS file cannot be imported. Edit a file that to_excel or to_csv wrote."
        )
    is_json = Path(path).suffix.lower() == ".json"
    table, stamp = _read_json(path) if is_json else _read_spreadsheet(path)
    if number not in table:
        raise ToolkitError(
            f"It has no column {number}. Edit a file that ",
            Option("to_excel", python="to_excel, to_csv or to_json"),
            " wrote.",
        )
    return table[table[number].notna()], stamp


def _read_json(path: StrPath) -> tuple[pd.DataFrame, Stamp]:
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        metadata, table = content["metadata"], pd.DataFrame(content["rows"], dtype=object)
        return table, dict(metadata.get("export") or {"Run": metadata["run_id"]})
    except OSError as error:
        raise ToolkitError(f"It cannot be read: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ToolkitError(
            'It is not valid JSON with "metadata" and "rows". Edit a file that to_json wrote.'
        ) from error


def _read_spreadsheet(path: StrPath) -> tuple[pd.DataFrame, Stamp]:
    """Read an exported workbook or CSV file, and return its rows and the facts about its run.

    The rows come from the sheet `results` and its continuation sheets, or else the only table.
    """
    sheets = list_sheets(path)
    parts = [_read_sheet(path, name) for name in sheets if name.partition(" (")[0] == "results"]
    parts = parts or [_read_sheet(path, None)]
    table = pd.concat(parts)
    table.attrs = {"width": parts[0].attrs["source"].get("last_column")}
    if "run" in sheets:
        return table, dict(_read_sheet(path, "run", 0).iloc[:, :2].to_numpy())
    stamps = table[STAMP_COLUMN].dropna().unique() if STAMP_COLUMN in table else []
    if len(stamps) > 1:
        raise ToolkitError(
            "The file combines rows from several exports. Import each exported file separately."
        )
    return table, dict(zip(STAMP_NAMES, " ".join(map(str, stamps)).split(), strict=False))


def _read_sheet(path: StrPath, sheet: str | None, header_row: int = 1) -> pd.DataFrame:
    with listening():
        return read_table(path, sheet, header_row, hidden_rows=True, all_rows=True)
