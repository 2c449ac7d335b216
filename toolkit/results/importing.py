"""Checks that were made elsewhere: in an export, under other wording, or in a column."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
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
from toolkit.results.run import Places, Run, row_ids
from toolkit.results.wording import CANNOT_TELL, Wording, as_cell
from toolkit.store import reviews
from toolkit.store.reviews import Draw, Entry
from toolkit.tables import csv_value, list_sheets, matching, plain_value, plain_values, read_table

Checked = str | pd.Series | Mapping[Any, Any]
Found = tuple[dict[int, Entry], list[Draw]]

_CUT_AT = 30_000  # a cell holds little more, so a longer text is not compared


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
    books, lines = [Book(run, column) for column in run.fields], []
    if isinstance(source, Run):
        found = [from_run(book, source, shared_rows(run, source)) for book in books]
    elif not isinstance(source, str | Path):
        raise ToolkitError(f"Give an export's path or a result, not a {type(source).__name__}.")
    elif source == UNNAMED or (isinstance(source, str) and not Path(source).suffix):
        found = _from_store(books, source)
    else:
        with within(f"Nothing was imported from {Path(source).name}"):
            export = _Export(run, source)
            found = [(export.checks(book), []) for book in books]
    for book, (entries, draws) in zip(books, found, strict=True):
        rows = np.flatnonzero(np.isin(book.keys, [*entries])).tolist() if entries else []
        before = [book.value(row) for row in rows]
        if entries or draws:
            book.save(entries, draws)
        numbers = run.numbers[rows].tolist()
        for row, number, was in zip(rows, numbers, before, strict=True):
            lines.append((number, book.column, *_change(book, row, was)))
    return Changes(pd.DataFrame(lines, columns=["row_number", "field", "was", "now", "change"]))


def from_run(book: Book, other: Run, rows: Places) -> Found:
    """Another run's checks of rows that have none here. `rows` says where it has each of ours."""
    if book.column not in other.fields:
        return {}, []
    theirs, both = Book(other, book.column), np.flatnonzero(rows >= 0)
    keys = zip(book.keys[both].tolist(), theirs.keys[rows[both]].tolist(), strict=True)
    entries = {ours: theirs.entries[key] for ours, key in keys if key in theirs.entries}
    ids = dict(zip(theirs.ids[rows[both]], book.ids[both], strict=True))
    orders = [np.array([ids.get(row, row) for row in d.rows.tolist()]) for d in theirs.draws]
    pairs = zip(theirs.draws, orders, strict=True)
    return _new(book, entries), [
        Draw.of(d.seed, order, d.reach, d.population) for d, order in pairs
    ]


def shared_rows(run: Run, other: Run, least: float = 0.5) -> Places:
    """Where each row of a run is in another, or -1. `least` of the shorter must be in both."""
    sent = [({*map(str, r.analysis.columns)}, {*r.analysis.redact}) for r in (run, other)]
    digests = {r.about.source.get("digest") for r in (run, other)}
    numbered = all(r.frame.index.name == "row_number" for r in (run, other))
    if numbered and len(digests) == 1 and None not in digests and _sheet(run) == _sheet(other):
        rows = pd.Index(other.numbers).get_indexer(pd.Index(run.numbers))
        if sent[0] != sent[1] or (other.keys[rows] == run.keys)[rows >= 0].all():
            return _enough(rows, other, least)
    if sent[0] == sent[1]:
        return _enough(row_ids(other.keys).get_indexer(row_ids(run.keys)), other, least)
    ours, theirs = (_known_cells(r, sent[0][1] | sent[1][1]) for r in (run, other))
    if not (names := sorted({*ours} & {*theirs})):
        raise ToolkitError(
            "These results share no column to match rows by. Keep one, such as an id, in both."
        )
    one, two = (pd.util.hash_pandas_object(f[names], index=False) for f in (ours, theirs))
    if one.equals(two):
        return np.arange(len(one))
    distinct = two.drop_duplicates(keep=False)
    rows = np.append(distinct.index, -1)[pd.Index(distinct).get_indexer(pd.Index(one))]
    return _enough(np.where(one.duplicated(keep=False), -1, rows), other, least)


def given_checks(book: Book, checked: Checked) -> Checks:
    """The right answers in `checked` as the random sample, beside the values of stored checks."""
    given, done, values = _series(book.run, checked), book.run.done, {}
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


def fingerprint(run: Run) -> str:
    """Digests of the rows and of their answers, by which an export is known without its run."""
    rows = pd.DataFrame({"number": run.numbers, "key": run.keys}, run.frame.index)
    answers = run.frame[list(run.fields)].astype(str).assign(row_number=run.numbers)
    hashes = (pd.util.hash_pandas_object(x, index=False).to_numpy() for x in (rows, answers))
    return "-".join(f"{each.sum():016x}" for each in hashes)


class _Export:
    """An edited export. An edit is a cell that differs from what its own run wrote there."""

    def __init__(self, run: Run, path: StrPath) -> None:
        sheets = list_sheets(path)
        parts = [name for name in sheets if name.partition(" (")[0] == "results"]
        tables = [_read(path, name) for name in parts] or [_read(path, None)]
        self._width, self._table = tables[0].attrs["source"]["last_column"], pd.concat(tables)
        number = "group_number" if run.analysis.group_by else "row_number"
        if number not in self._table:
            raise ToolkitError(f"It has no column {number}. Edit a file that to_excel wrote.")
        self._table = self._table[self._table[number].notna()]
        facts = dict(_read(path, "run", 0).iloc[:, :2].to_numpy()) if "run" in sheets else {}
        exported = facts.get("Exported")
        self._until = datetime.fromisoformat(exported).timestamp() if exported else np.inf
        self._run, origin = run, _origin(run, facts)
        self._origin, self._answers_known = origin or run, bool(origin) or not facts
        self._rows = pd.Index(self._origin.numbers).get_indexer(pd.Index(self._table[number]))
        if not (origin or self._holds_our_rows(facts.get("Fingerprint", ""))):
            raise ToolkitError("It holds different rows: it is an export of another table.")
        if (self._rows < 0).any():
            cell = self._cell(number, int(self._rows.argmin()))
            raise ToolkitError(f"{cell} names a row that this result does not have.")
        if not run.fields.keys() & self._origin.fields.keys() & {*self._table}:
            raise ToolkitError(f"It has none of this result's columns {', '.join(run.fields)}.")
        self._ours = shared_rows(self._origin, run)[self._rows]

    def checks(self, book: Book) -> dict[int, Entry]:
        """The edits of a column, and the checks in the file that its rows lack here."""
        if book.column not in self._origin.fields:
            return {}
        then, edits = Book(self._origin, book.column, self._until), dict[int, tuple[Entry, str]]()
        shown = {}
        for at, name, value in self._values(then):
            if self._ours[at] < 0:
                warn(f"{self._cell(name, at)} is left out, as this result no longer has its row.")
                continue
            key, entry = int(book.keys[self._ours[at]]), Entry(value, then.wording.text)
            if not key:
                raise ToolkitError(f"{self._cell(name, at)} is on a blank row.")
            if not name:
                shown[key] = then.entries.get(int(then.keys[self._rows[at]]), entry)
                continue
            first, cell = edits.setdefault(key, (entry, self._cell(name, at)))
            if first.value is None:
                edits[key] = (entry, self._cell(name, at))
            elif value is not None and not then.wording.agree(first.value, value):
                raise ToolkitError(f"{cell} and {self._cell(name, at)} give one text two values.")
        old = {key: entry.value for key, entry in book.entries.items()}
        changed = {key: e for key, (e, _) in edits.items() if e.value != old.get(key)}
        return _new(book, {key: shown[key] for key in shown.keys() - edits.keys()}) | changed

    def _values(self, then: Book) -> Iterator[tuple[int, str, Any]]:
        """Each edit's line, column and value; and, with no column, each check that was exported."""
        own, done = then.column, self._column("status", "done")
        marks, names = self._column(f"{own}.review"), (own, f"{own}.checked", f"{own}.final")
        columns = {name: self._column(name) for name in names if name in self._table}
        for at, row in enumerate(self._rows.tolist()):
            answer = then.answers[row] if done[at] == "done" else None
            check = then.value(row) if marks[at] else None
            final = answer if check in (None, CANNOT_TELL) else check
            for name, written in zip(names, (answer, check, final), strict=True):
                if name not in columns or _is_as_written(cell := columns[name][at], written):
                    continue
                if name != names[1] and not self._answers_known:
                    warn(f"The run of this export is gone, so only {names[1]} was read.")
                    continue
                with within(self._cell(name, at)):
                    value = _typed(then.wording, cell, final, withdraws=name == names[1])
                if not then.wording.agree(value, written):
                    yield at, name, value
            if check is not None and self._ours[at] >= 0:
                yield at, "", check

    def _column(self, name: str, default: Any = None) -> list[Any]:
        found = name in self._table
        return plain_values(self._table[name]) if found else [default] * len(self._table)

    def _cell(self, name: str, at: int) -> str:
        line, names = self._table.index[at], [*self._table]
        if name not in names or self._width != len(names):  # a blank column was not read
            return f"Line {line}" + f" of column {name!r}" * bool(name)
        return f"Cell {get_column_letter(names.index(name) + 1)}{line}"

    def _holds_our_rows(self, digest: str) -> bool:
        """By its fingerprint, or else by its cells, of which a person may have edited some."""
        run, same = self._run, list[list[bool]]()
        shows_sent = all(matching(name, run.kept) for name in run.analysis.columns)
        if digest and (digest[:16] == fingerprint(run)[:16] or not shows_sent):
            return digest[:16] == fingerprint(run)[:16]
        for label in [*run.kept.values(), *(() if shows_sent else run.fields)]:
            cells = self._column(str(label)), run.frame[label].iloc[self._rows]
            same += [[*map(_is_as_written, *cells)]] * (str(label) in self._table)
        return bool(same and np.all(same, axis=0).mean() >= 0.75)


def _origin(run: Run, facts: dict[str, Any]) -> Run | None:
    if facts.get("Run") == run.run_id or facts.get("Fingerprint") == fingerprint(run):
        return run
    with suppress(ToolkitError):
        return Run.saved(facts.get("Run", ""))
    return None


def _read(path: StrPath, sheet: str | None, header_row: int = 1) -> pd.DataFrame:
    with listening():
        return read_table(path, sheet, header_row, hidden_rows=True, all_rows=True)


def _is_as_written(cell: Any, value: Any) -> bool:
    """A spreadsheet may change line ends, the last digits, and the apostrophe before a formula."""
    if cell == (value := plain_value(value)) or (cell is None and value in (UNKNOWN, [])):
        return True
    both = (plain_value(csv_value(as_cell(each))) for each in (cell, value))
    texts = [f"{each:.14g}" if isinstance(each, float) else str(each) for each in both]
    return len({"".join(text[:_CUT_AT].lstrip("'").split())[:9000] for text in texts}) == 1


def _typed(wording: Wording, cell: Any, final: Any, *, withdraws: bool) -> Any:
    """A cleared cell says that nothing fits, if the field allows that, or else withdraws."""
    if cell is None and (withdraws or not (wording.several or UNKNOWN in wording.values)):
        return None
    return wording.parse(cell, final)


def _change(book: Book, row: int, was: Any) -> tuple[Any, Any, str]:
    now = book.value(row)
    before, after = (book.answers[row] if v in (None, CANNOT_TELL) else v for v in (was, now))
    if now is None:
        withdrawn = book.entries[int(book.keys[row])].value is None
        return before, after, "withdrawn" if withdrawn else "sent back for review"
    if now == CANNOT_TELL:
        return before, after, "could not be told"
    return before, after, "confirmed" if book.wording.agree(before, after) else "corrected"


def _from_store(books: list[Book], source: str) -> list[Found]:
    """The checks that an offer names, whose run may have been pruned; else those of a saved run."""
    found: list[Found] = []
    for book in books:
        entries, draws = unnamed(book.run, book.column) if source == UNNAMED else ({}, [])
        entries = {key: e for key, e in entries.items() if e.value in book.wording.values}
        for text, run_id in reviews.wordings(book.wording.field).items():
            if run_id == source:
                kin = family(Wording.read(text))
                entries, draws = reviews.entries(kin), reviews.draws(kin)
        ours = np.intersect1d(book.keys, np.fromiter(entries, np.int64)).tolist()
        found.append((_new(book, {key: entries[key] for key in ours}), draws if ours else []))
    if source == UNNAMED or any(entries or draws for entries, draws in found):
        return found
    other = Run.saved(source)
    return [from_run(book, other, shared_rows(book.run, other)) for book in books]


def _new(book: Book, entries: dict[int, Entry]) -> dict[int, Entry]:
    return {k: e for k, e in entries.items() if e.value is not None and k not in book.entries}


def _sheet(run: Run) -> object:
    return run.about.source.get("sheet")


def _enough(rows: Places, other: Run, least: float) -> Places:
    if (rows >= 0).sum() < least * min(len(rows), len(other.frame)):
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    return rows


def _known_cells(run: Run, private: set[Any]) -> pd.DataFrame:
    """The sent and the kept cells as text, masked wherever one of two runs has masked them."""
    columns: dict[Any, Any] = {str(n): run.frame[label] for n, label in run.kept.items()}
    columns |= dict(pd.DataFrame(run.sent(range(len(run.frame))), dtype=object).items())
    for name, column in columns.items():
        cells = plain_values(column)
        columns[name] = [
            *map(ascii, map(redact_value, cells) if matching(name, private) else cells)
        ]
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
    named = [index.name == "row_number" for index in (checked.index, run.frame.index)]
    if named[0] != named[1] and not checked.index.equals(run.frame.index):
        ours, theirs = ("checked", "result.frame")[:: 1 if named[0] else -1]
        raise ToolkitError(
            f"{ours} is indexed by the file's row numbers, and {theirs} is not: pandas counts from "
            "0, so each check would land on another row. Add the column to passthrough, and name "
            'it, as in checked="gold".'
        )
    return checked


def _positions(run: Run, given: "pd.Series[Any]") -> Places:
    if given.index is run.frame.index or given.index.equals(run.frame.index):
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
