"""Checks that were made elsewhere: in an export, under other wording, or in a column."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from openpyxl.utils import get_column_letter

from toolkit.counting import UNKNOWN, Checks
from toolkit.errors import ToolkitError, listening, unknown, warn, within
from toolkit.files import StrPath
from toolkit.redact import redact_value
from toolkit.results.checks import UNNAMED, Book, family, unnamed
from toolkit.results.run import Places, Run, row_ids, saved_runs
from toolkit.results.wording import CANNOT_TELL, Wording, as_cell
from toolkit.store import reviews
from toolkit.store.reviews import Draw, Entry
from toolkit.tables import (
    csv_value,
    list_sheets,
    listed,
    matching,
    plain_value,
    plain_values,
    read_table,
)

Checked = str | pd.Series | Mapping[Any, Any]
Found = tuple[dict[int, Entry], list[Draw]]

STAMP_COLUMN = "rowsight_export"  # a CSV has no sheet `run`, so each line carries the stamp
_STAMP = ("Run", "Exported", "Fingerprint")
_COMPARED = 9_000  # letters of a text: a longer one may have been cut to fit its cell
_RECENT_RUNS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """What an import did. `frame` has each check's `row_number` and `field`, the final value that
    the row had (`was`) and has (`now`), and the `change` in a word.
    """

    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        if self.frame.empty:
            return "There were no new checks or edits to import."
        counts = [f"{n:,} {word}" for word, n in self.frame["change"].value_counts().items()]
        changed = self.frame[self.frame["change"] == "corrected"].head(10).to_numpy()
        lines = [f"Row {n}, {field}: {was!r} is now {now!r}." for n, field, was, now, _ in changed]
        return "\n".join([f"Imported checks: {', '.join(counts)}.", *lines])


def import_checks(run: Run, source: Run | StrPath) -> Changes:
    books = [Book(run, column) for column in run.fields]
    found = _found(run, books, source)  # in full before anything is saved
    lines = [line for book, part in zip(books, found, strict=True) for line in _take(book, *part)]
    return Changes(pd.DataFrame(lines, columns=["row_number", "field", "was", "now", "change"]))


def _found(run: Run, books: list[Book], source: Run | StrPath) -> list[Found]:
    if isinstance(source, Run):
        rows = shared_rows(run, source)
        return [from_run(book, source, rows) for book in books]
    if not isinstance(source, str | Path):
        raise ToolkitError(f"Give an export's path or a result, not a {type(source).__name__}.")
    if source == UNNAMED:
        return [_unnamed(book) for book in books]
    if isinstance(source, str) and not Path(source).suffix:
        offered = [_offered(book, source) for book in books]
        if any(entries or draws for entries, draws in offered):
            return offered
        return _found(run, books, Run.saved(source))
    with within(f"Nothing was imported from {Path(source).name}"):
        export = _Export(run, source)
        return [export.checks(book) for book in books]


def _take(book: Book, entries: dict[int, Entry], draws: list[Draw]) -> Iterator[tuple[Any, ...]]:
    """Save the checks, and give a line of `Changes` for each of their rows."""
    if not entries and not draws:
        return
    rows = np.flatnonzero(np.isin(book.keys, list(entries))).tolist()
    before = [book.value(row) for row in rows]
    book.save(entries, draws)
    for row, number, was in zip(rows, book.run.numbers[rows].tolist(), before, strict=True):
        yield number, book.column, *_change(book, row, was)


def from_run(book: Book, other: Run, rows: Places) -> Found:
    """Another run's checks of rows that have none here. `rows` says where it has each of ours."""
    if book.column not in other.fields:
        return {}, []
    theirs = Book(other, book.column)
    shared = np.flatnonzero(rows >= 0)
    keys = zip(book.keys[shared].tolist(), theirs.keys[rows[shared]].tolist(), strict=True)
    entries = {ours: theirs.entries[key] for ours, key in keys if key in theirs.entries}
    ids = dict(zip(theirs.ids[rows[shared]], book.ids[shared], strict=True))
    draws = []
    for draw in theirs.draws:
        order = np.array([ids.get(row, row) for row in draw.rows.tolist()])
        draws.append(Draw.of(draw.seed, order, draw.reach, draw.population))
    return _new(book, entries), draws


def shared_rows(run: Run, other: Run, least: float = 0.5) -> Places:
    """Where each row of a run is in another, or -1. `least` of the shorter must be in both."""
    if _sending(run) == _sending(other):
        rows = row_ids(other.keys).get_indexer(row_ids(run.keys))
    elif run.sheet_id and run.sheet_id == other.sheet_id:
        rows = pd.Index(other.numbers).get_indexer(pd.Index(run.numbers))
    else:
        rows = _by_shared_columns(run, other)
    filled = [np.count_nonzero(each.keys) for each in (run, other)]
    shared = np.count_nonzero(run.keys[rows >= 0])  # any two tables have blank rows in common
    if shared < least * min(filled) or (least == 1 and (rows < 0).any()):
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    return rows


def given_checks(book: Book, checked: Checked) -> Checks:
    """The right answers in `checked` as the random sample, beside the values of stored checks."""
    given = _series(book.run, checked)
    done = book.run.done
    values = {}
    for row, (label, cell) in zip(_positions(book.run, given), given.items(), strict=True):
        if plain_value(cell) is not None:
            with within(f"In checked, at {label!r}"):
                values[int(row)] = book.wording.parse(cell, book.answers[row])
    if left := sum(not done[row] for row in values):
        warn(f"{left:,} checked rows have no answer, and are left out.")
    if left == len(values):
        warn("checked holds no value for an answered row, so these are plain counts.")
    unsure = [row for row, value in values.items() if value == CANNOT_TELL]
    known = {r: v for r, v in (book.values() | values).items() if v not in (None, CANNOT_TELL)}
    return Checks(known, [row for row in values if row in known], unsure, least=1)


def stamp(run: Run) -> dict[str, str]:
    """What an export says of itself, so that its edits can be told from its answers."""
    facts = (run.run_id, datetime.now().astimezone().isoformat(), _fingerprint(run))
    return dict(zip(_STAMP, facts, strict=True))


def _fingerprint(run: Run) -> str:
    """Digests of the rows and of their answers, by which an export is known without its run."""
    rows = pd.DataFrame({"number": run.numbers, "key": run.keys}, run.frame.index)
    answers = run.frame[list(run.fields)].astype(str).assign(row_number=run.numbers)
    hashes = (pd.util.hash_pandas_object(x, index=False).to_numpy() for x in (rows, answers))
    return "-".join(f"{each.sum():016x}" for each in hashes)


class _Export:
    """An edited export. An edit is a cell that differs from what its own run wrote there."""

    def __init__(self, run: Run, path: StrPath) -> None:
        sheets = list_sheets(path)
        self._number = "group_number" if run.analysis.group_by else "row_number"
        self._table = _results_in(path, sheets, self._number)
        facts = _stamp_in(path, sheets, self._table)
        self._id = ascii([facts.get(name) for name in _STAMP]) if facts else ""
        self._until = np.inf
        with suppress(ValueError):  # 0.1.0 wrote no time
            self._until = datetime.fromisoformat(str(facts.get("Exported"))).timestamp()
        origin = _origin(run, facts)
        self._origin = origin or run
        self._answers_known = bool(origin) or not facts
        self._rows = self._rows_in(self._origin)
        if not origin and not self._holds_rows_of(run, facts.get("Fingerprint", "")):
            raise ToolkitError("It holds different rows: it is an export of another table.")
        if (self._rows < 0).any():
            cell = self._cell(self._number, int(self._rows.argmin()))
            raise ToolkitError(f"{cell} names a row that this result does not have.")
        if not run.fields.keys() & self._origin.fields.keys():
            raise ToolkitError(f"It has none of this result's fields: {', '.join(run.fields)}.")
        if not facts:
            self._refuse_answers_of_others(run)
        self._ours = shared_rows(self._origin, run)[self._rows]

    def checks(self, book: Book) -> Found:
        """The edits of a column, and the checks in the file that its rows lack here."""
        if book.column not in self._origin.fields:
            return {}, []
        then = Book(self._origin, book.column, self._until)
        marks = self._column(f"{book.column}.review")
        shown = {
            int(book.keys[ours]): then.entries[key]
            for ours, key, mark in zip(
                self._ours, then.keys[self._rows].tolist(), marks, strict=True
            )
            if mark and ours >= 0 and key in then.entries
        }
        edits = self._one_a_row(book, then)
        changed = self._not_yet_taken(book, edits)
        taken = _new(book, {key: shown[key] for key in shown.keys() - edits.keys()})
        if not taken:
            return changed, []
        _, draws = from_run(book, self._origin, shared_rows(book.run, self._origin))
        return taken | changed, draws

    def _not_yet_taken(self, book: Book, edits: dict[int, Entry]) -> dict[int, Entry]:
        """An edit counts once. Imported again, it would undo what was corrected in between."""
        stored = {key: entry.value for key, entry in book.entries.items()}
        changed = {key: entry for key, entry in edits.items() if entry.value != stored.get(key)}
        taken = reviews.entries(family(book.wording), export=self._id) if self._id else {}
        if old := [key for key in changed.keys() & taken if taken[key].value == edits[key].value]:
            rows = listed(book.run.numbers[np.isin(book.keys, old)].tolist())
            warn(f"Rows corrected since this file was imported keep that {book.column}: {rows}.")
        return {key: changed[key] for key in changed.keys() - old}

    def _one_a_row(self, book: Book, then: Book) -> dict[int, Entry]:
        """Rows with the same cells share a check, so their edits must agree."""
        values: dict[int, Any] = {}
        cells: dict[int, str] = {}
        for line, name, value in self._edits(then):
            cell = self._cell(name, line)
            if self._ours[line] < 0:
                warn(f"{cell} is left out, as this result no longer has its row.")
                continue
            key = int(book.keys[self._ours[line]])
            if not key:
                raise ToolkitError(f"{cell} is on a blank row.")
            if values.get(key) is None:
                values[key], cells[key] = value, cell
            elif value is not None and not then.wording.agree(values[key], value):
                raise ToolkitError(f"{cells[key]} and {cell} give one text two values.")
        return {key: Entry(value, then.wording.text, self._id) for key, value in values.items()}

    def _edits(self, then: Book) -> Iterator[tuple[int, str, Any]]:
        """Each edit's line, column and value."""
        own, checked, final = then.column, f"{then.column}.checked", f"{then.column}.final"
        columns = {
            name: self._column(name) for name in (own, checked, final) if name in self._table
        }
        if not self._answers_known:
            warn(f"The run of this export is gone, so only {checked} was read.")
            columns = {name: cells for name, cells in columns.items() if name == checked}
        statuses, marks = self._column("status", "done"), self._column(f"{own}.review")
        for line, row in enumerate(self._rows.tolist()):
            answer = then.answers[row] if statuses[line] == "done" else None
            check = then.value(row) if marks[line] else None
            written = {own: answer, checked: check, final: _final(check, answer)}
            for name, cells in columns.items():
                cell, was = cells[line], written[name]
                if name == checked and cell is None and was is not None:
                    yield line, name, None
                elif not _is_as_written(cell, was):
                    with within(self._cell(name, line)):
                        value = _typed(then.wording, cell, written[final])
                    if was is None or not then.wording.agree(value, was):
                        yield line, name, value

    def _column(self, name: str, default: Any = None) -> list[Any]:
        found = name in self._table
        return plain_values(self._table[name]) if found else [default] * len(self._table)

    def _cell(self, name: str, line: int) -> str:
        number, names = self._table.index[line], list(self._table)
        if self._table.attrs["width"] != len(names):  # a blank column was not read
            return f"Line {number} of column {name!r}"
        return f"Cell {get_column_letter(names.index(name) + 1)}{number}"

    def _holds_rows_of(self, run: Run, digest: str) -> bool:
        """By its fingerprint, or else by its cells, of which a person may have edited some."""
        if digest.partition("-")[0] == _fingerprint(run).partition("-")[0]:
            return True
        shows_sent = all(matching(name, run.kept) for name in run.analysis.columns)
        if digest and not shows_sent:
            return False
        labels = [*run.kept.values(), *(() if shows_sent else run.fields)]
        return self._likeness(run, labels) >= 0.75

    def _refuse_answers_of_others(self, run: Run) -> None:
        """In a file that names no run, another run's answers would pass for a person's edits."""
        ours = self._likeness(run, run.fields)
        for other in islice(saved_runs(lambda saved: saved["counts"]["done"]), _RECENT_RUNS):
            if self._likeness(other, run.fields.keys() & other.fields.keys()) > ours:
                raise ToolkitError(
                    f"It names no run, and its answers are more like those of {other.run_id}. "
                    f"Edit an export that still has its sheet run, or its column {STAMP_COLUMN}."
                )

    def _likeness(self, run: Run, labels: Iterable[Any]) -> float:
        """The share of lines whose cells in these columns are those of a run."""
        rows = self._rows_in(run)
        same = [
            list(map(_is_as_written, self._column(str(label)), run.frame[label].iloc[rows]))
            for label in labels
            if str(label) in self._table
        ]
        return float(np.all(same, axis=0).mean()) if same else 0.0

    def _rows_in(self, run: Run) -> Places:
        return pd.Index(run.numbers).get_indexer(pd.Index(self._table[self._number]))


def _results_in(path: StrPath, sheets: list[str], number: str) -> pd.DataFrame:
    """The numbered lines of the sheet `results` and of any that continue it, or of the only one."""
    parts = [_read(path, name) for name in sheets if name.partition(" (")[0] == "results"]
    parts = parts or [_read(path, None)]
    table = pd.concat(parts)
    if number not in table:
        raise ToolkitError(f"It has no column {number}. Edit a file that to_excel wrote.")
    table.attrs = {"width": parts[0].attrs["source"]["last_column"]}
    return table[table[number].notna()]


def _stamp_in(path: StrPath, sheets: list[str], table: pd.DataFrame) -> dict[str, Any]:
    if "run" in sheets:
        return dict(_read(path, "run", 0).iloc[:, :2].to_numpy())
    found = table[STAMP_COLUMN].dropna().unique() if STAMP_COLUMN in table else []
    if len(found) > 1:
        raise ToolkitError("It holds the lines of several exports. Import each by itself.")
    return dict(zip(_STAMP, str(found[0]).split(), strict=False)) if len(found) else {}


def _origin(run: Run, facts: dict[str, Any]) -> Run | None:
    """The run that wrote an export. Its id does not settle that, as a retry keeps the id."""
    signs = [facts.get("Run") == run.run_id, facts.get("Fingerprint") == _fingerprint(run)]
    if all(signs):
        return run
    with suppress(ToolkitError):
        return Run.saved(facts.get("Run", ""))
    return run if any(signs) else None


def _read(path: StrPath, sheet: str | None, header_row: int = 1) -> pd.DataFrame:
    with listening():
        return read_table(path, sheet, header_row, hidden_rows=True, all_rows=True)


def _is_as_written(cell: Any, value: Any) -> bool:
    value = plain_value(value)
    return bool(cell == value) or _gist(cell) == _gist(value)


def _gist(value: Any) -> str:
    """A spreadsheet may change line ends, the last digits, and the apostrophe before a formula."""
    shown = plain_value(csv_value(as_cell(value)))
    text = "" if shown is None else f"{shown:.14g}" if isinstance(shown, float) else str(shown)
    return "".join(text.lstrip("'").split())[:_COMPARED]


def _final(check: Any, answer: Any) -> Any:
    if check in (None, CANNOT_TELL):
        return answer
    return None if check == UNKNOWN else check


def _typed(wording: Wording, cell: Any, final: Any) -> Any:
    """A cleared answer says that nothing fits, if the field allows that, or else withdraws."""
    if cell is None and not wording.several and UNKNOWN not in wording.values:
        return None
    return wording.parse(cell, final)


def _change(book: Book, row: int, was: Any) -> tuple[Any, Any, str]:
    now = book.value(row)
    before, after = _final(was, book.answers[row]), _final(now, book.answers[row])
    if now is None:
        withdrawn = book.entries[int(book.keys[row])].value is None
        return before, after, "withdrawn" if withdrawn else "sent back for review"
    if now == CANNOT_TELL:
        return before, after, "could not be told"
    return before, after, "confirmed" if book.wording.agree(before, after) else "corrected"


def _unnamed(book: Book) -> Found:
    entries, draws = unnamed(book.run, book.column)
    fitting = {key: entry for key, entry in entries.items() if entry.value in book.wording.values}
    return _new(book, fitting), draws


def _offered(book: Book, run_id: str) -> Found:
    """The checks that an offer names by their run, which may have been pruned since."""
    for text, last_run in reviews.wordings(book.wording.field).items():
        if last_run == run_id:
            kin = family(Wording.read(text))
            entries = reviews.entries(kin)
            if ours := np.intersect1d(book.keys, np.fromiter(entries, np.int64)).tolist():
                return _new(book, {key: entries[key] for key in ours}), reviews.draws(kin)
    return {}, []


def _new(book: Book, entries: dict[int, Entry]) -> dict[int, Entry]:
    return {k: e for k, e in entries.items() if e.value is not None and k not in book.entries}


def _sending(run: Run) -> tuple[set[str], set[str]]:
    return set(map(str, run.analysis.columns)), set(map(str, run.analysis.redact))


def _by_shared_columns(run: Run, other: Run) -> Places:
    """Unless both are in the same order, only rows that these columns tell apart are matched."""
    private = {*run.analysis.redact, *other.analysis.redact}
    ours, theirs = _known_cells(run, private), _known_cells(other, private)
    names = ours.columns.intersection(theirs.columns)
    if names.empty:
        raise ToolkitError(
            "These results share no column to match rows by. Keep one, such as an id, in both."
        )
    one = pd.util.hash_pandas_object(ours[names], index=False)
    two = pd.util.hash_pandas_object(theirs[names], index=False)
    if one.equals(two):
        return np.arange(len(one))
    distinct = two.drop_duplicates(keep=False)
    rows = np.append(distinct.index, -1)[pd.Index(distinct).get_indexer(pd.Index(one))]
    return np.where(one.duplicated(keep=False), -1, rows)


def _known_cells(run: Run, private: set[Any]) -> pd.DataFrame:
    """The sent and the kept cells as text, masked wherever one of two runs has masked them."""
    columns: dict[Any, Any] = {str(n): run.frame[label] for n, label in run.kept.items()}
    columns |= dict(pd.DataFrame(run.sent(range(len(run.frame))), dtype=object).items())
    for name, column in columns.items():
        cells = plain_values(column)
        if matching(name, private):
            cells = [redact_value(cell) for cell in cells]
        columns[name] = [ascii(cell) for cell in cells]
    return pd.DataFrame(columns)


def _series(run: Run, checked: Checked) -> "pd.Series[Any]":
    if isinstance(checked, str):
        if not (found := matching(checked, run.kept)):
            raise ToolkitError(
                f"{unknown('kept column', checked, run.kept)} Add it to passthrough."
            )
        return pd.Series(run.frame[run.kept[found[0]]])
    if isinstance(checked, Mapping):
        return pd.Series(checked, dtype=object)
    if not isinstance(checked, pd.Series):
        raise ToolkitError(
            'checked must be the name of a kept column, as in checked="gold", or a Series of '
            f"right answers indexed like result.frame; not a {type(checked).__name__}."
        )
    by_file = run.frame.index.name == "row_number"
    if by_file != (checked.index.name == "row_number") and not checked.index.equals(
        run.frame.index
    ):
        ours, theirs = ("result.frame", "checked") if by_file else ("checked", "result.frame")
        raise ToolkitError(
            f"{ours} is indexed by the file's row numbers, and {theirs} is not: pandas counts from "
            "0, so each check would land on another row. Add the column to passthrough, and name "
            'it, as in checked="gold".'
        )
    return checked


def _positions(run: Run, given: "pd.Series[Any]") -> Places:
    if given.index.equals(run.frame.index):
        return np.arange(len(given))
    for name, index in {"result.frame": run.frame.index, "checked": given.index}.items():
        if not index.is_unique:
            raise ToolkitError(
                f"The index of {name} holds {index[index.duplicated()].tolist()[0]!r} twice, "
                "so checks cannot be matched to rows. Give each row a label of its own."
            )
    rows = run.frame.index.get_indexer(given.index)
    if len(lacking := given.index[(rows < 0) & given.notna()]):
        raise ToolkitError(
            f"checked has the row {lacking.tolist()[0]!r}, which result.frame lacks. Index it like "
            "result.frame: a table from read_table goes by the sheet's rows."
        )
    return rows
