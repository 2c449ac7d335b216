"""Imports checks that were made elsewhere: in an exported file, or for another prompt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.checks.carrying import Check
from toolkit.checks.edits import ColumnEdits, final_value
from toolkit.checks.export_file import ExportFile
from toolkit.checks.export_format import draws_in
from toolkit.checks.pairing import shared_column, shared_rows
from toolkit.checks.storage import ColumnChecks, last_entries, read_log, related_questions
from toolkit.checks.values import as_cell
from toolkit.errors import ToolkitError, within
from toolkit.files import StrPath
from toolkit.question import CANNOT_TELL, Question
from toolkit.run import Places, Run
from toolkit.store.migrations import UNASSIGNED, unassigned_checks
from toolkit.store.records import Draw, Entry
from toolkit.tables import listed

_SHOWN_CORRECTIONS = 10
_SHOWN_PROBLEMS = 50


class Found(NamedTuple):
    """What an import adds to one answer column.

    `entries` are people's checks. `draws` are the random orders in which rows were offered for
    review, which show which of those checks form a random sample.
    """

    entries: list[Entry]
    draws: list[Draw]


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """A report of the checks that `import_checks` added, changed or removed.

    `frame` has one line for each imported check: its `row_number` and `field`, the row's final
    value before (`was`) and after (`now`), and the kind of `change`.
    """

    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        if self.frame.empty:
            return "There were no new checks or edits to import."
        counts = [f"{n:,} {word}" for word, n in self.frame["change"].value_counts().items()]
        changed = self.frame[self.frame["change"].isin(["corrected", "withdrawn"])]
        lines = [
            f"Row {number}, {field}: {_change_in_words(was, now)}."
            for number, field, was, now, _ in changed.head(_SHOWN_CORRECTIONS).to_numpy()
            if was != now
        ]
        return "\n".join([f"Imported checks: {', '.join(counts)}.", *lines])


def import_checks(run: Run, source: Run | StrPath) -> Changes:
    """Import people's checks into `run` from an exported file or another run.

    Returns what changed. If any check is invalid, an error is raised and nothing is saved.
    """
    columns = [ColumnChecks(run, column) for column in run.fields]
    found = _find(run, columns, source)
    lines = [line for pair in zip(columns, found, strict=True) for line in _save(*pair)]
    return Changes(pd.DataFrame(lines, columns=["row_number", "field", "was", "now", "change"]))


def from_run(checks: ColumnChecks, other: Run, rows: Places) -> Found:
    """Collect another run's checks for the rows that have no check in this run yet.

    `rows` gives each of this run's rows' position in `other`, or -1 if it is not there.
    """
    column = shared_column(checks.run, checks.column, other)
    if column is None:
        return Found([], [])
    theirs, shared = ColumnChecks(other, column), np.flatnonzero(rows >= 0)
    keys = dict(zip(theirs.keys[rows[shared]].tolist(), checks.keys[shared].tolist(), strict=True))
    pairs = zip(checks.keys[shared].tolist(), theirs.keys[rows[shared]].tolist(), strict=True)
    entries = {
        ours: theirs.entries[key]._replace(row=ours) for ours, key in pairs if key in theirs.entries
    }
    # A passage is known by its place in the text, so it only fits a row with the same cells.
    passages = [entry for entry in theirs.log if entry.passage and keys.get(entry.row) == entry.row]
    ids = dict(zip(theirs.ids[rows[shared]], checks.ids[shared], strict=True))
    draws = [
        Draw.of(seed, np.array([ids.get(row, row) for row in order.tolist()]), reach, population)
        for seed, _, order, reach, population in theirs.draws
    ]
    return Found(_not_yet_checked(checks, [*entries.values(), *passages]), draws)


def _find(run: Run, columns: list[ColumnChecks], source: Run | StrPath) -> list[Found]:
    if isinstance(source, Run):
        rows = shared_rows(run, source)
        return [from_run(checks, source, rows) for checks in columns]
    if not isinstance(source, str | Path):
        raise ToolkitError(f"Give an export's path or a result, not a {type(source).__name__}.")
    if source == UNASSIGNED:
        return [_from_unassigned(checks) for checks in columns]
    if isinstance(source, str) and not Path(source).suffix:
        offered = [_from_offer(checks, source) for checks in columns]
        if any(entries or draws for entries, draws in offered):
            return offered
        return _find(run, columns, Run.saved(source, run.store))
    with within(f"Nothing was imported from {Path(source).name}"):
        file = ExportFile(run, source)
        found = [_from_export(checks, file) for checks in columns]
        if file.problems:
            raise ToolkitError(_problems_in_words(file.problems))
        return found


def _problems_in_words(problems: list[str]) -> str:
    if len(problems) == 1:
        return problems[0]
    more = len(problems) - _SHOWN_PROBLEMS
    lines = [f"{len(problems):,} cells need correcting.", *problems[:_SHOWN_PROBLEMS]]
    return "\n".join(lines + [f"There are {more:,} more."] * (more > 0))


def _change_in_words(was: Any, now: Any) -> str:
    """Describe how a value changed. For a list, name only the added and removed items."""
    if not (isinstance(was, list) and isinstance(now, list)):
        return f"{as_cell(was)!r} is now {as_cell(now)!r}"
    before, after = ([_item_in_words(item) for item in items] for items in (was, now))
    changes = {
        "added": [item for item in after if item not in before],
        "removed": [item for item in before if item not in after],
    }
    parts = [f"{verb} {listed(items)}" for verb, items in changes.items() if items]
    return "; ".join(parts) or "the same items"


def _item_in_words(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    shown = as_cell([{key: value for key, value in item.items() if key != "quote"}])
    return shown if isinstance(shown, str) else item


def _from_export(checks: ColumnChecks, file: ExportFile) -> Found:
    """Collect what to import from an exported file for one answer column.

    That is the person's edits, any checks that the file already held when it was exported, and the
    record of which rows were sampled at random for review.
    """
    column = shared_column(checks.run, checks.column, file.origin)
    if column is None:
        return Found([], [])
    edits = ColumnEdits(file, checks, ColumnChecks(file.origin, column, file.exported))
    exported, draws = _not_yet_checked(checks, edits.exported_checks()), []
    if exported:
        draws = from_run(checks, file.origin, shared_rows(checks.run, file.origin)).draws
    reached = {row for draw in (*checks.draws, *draws) for row in draw.rows[: draw.reach].tolist()}
    labels = file.column(f"{column}.sample")
    for draw in draws_in(labels, file.run_rows, checks, file.is_same_table):
        if not reached.issuperset(draw.rows[: draw.reach].tolist()):
            draws.append(draw)
    return Found([*exported, *edits.new_entries()], draws)


def _from_offer(checks: ColumnChecks, run_id: str) -> Found:
    """Collect the stored checks that were made in run `run_id` for a similar answer field.

    Such checks were made under a different prompt, so they count only once they are imported. This
    works even if that run has since been deleted.
    """
    ours = set(checks.keys.tolist())
    for text, last_run in checks.store.questions().items():
        other = Question.from_text(text)
        if last_run != run_id or not checks.question.could_import_checks_of(other):
            continue
        if log := [entry for entry in read_log(checks.store, other) if entry.row in ours]:
            entries = [*last_entries(log).values(), *(entry for entry in log if entry.passage)]
            draws = checks.store.draws(related_questions(checks.store, other))
            return Found(_not_yet_checked(checks, entries), draws)
    return Found([], [])


def _from_unassigned(checks: ColumnChecks) -> Found:
    run = checks.run
    entries, draws = unassigned_checks(
        checks.store, checks.column, checks.question, run.keys[run.done], run.row_keys
    )
    return Found(_not_yet_checked(checks, entries.values()), draws)


def _not_yet_checked(checks: ColumnChecks, entries: Iterable[Entry]) -> list[Entry]:
    """Keep only the imported checks of rows and passages that were never checked here.

    An import thus never replaces a check made here, or brings back one that was withdrawn here.
    """
    known = {(entry.row, entry.passage) for entry in checks.log}
    known |= {(row, None) for row in checks.entries}
    return [
        entry
        for entry in entries
        if (entry.passage or entry.value is not None) and (entry.row, entry.passage) not in known
    ]


def _save(checks: ColumnChecks, found: Found) -> Iterator[tuple[Any, ...]]:
    """Save the imported checks in `found`, and yield a tuple for each row that they affect.

    Each has the row's number, the column, the value before and after, and the kind of change.
    """
    if not found.entries and not found.draws:
        return
    rows = np.flatnonzero(np.isin(checks.keys, list(last_entries(found.entries)))).tolist()
    before = [checks.check(row) for row in rows]
    checks.save(*found)
    for row, number, old in zip(rows, checks.run.numbers[rows].tolist(), before, strict=True):
        new, answer = checks.check(row), checks.answers[row]
        was, now = final_value(old, answer), final_value(new, answer)
        yield number, checks.column, was, now, _kind_of_change(new, checks.question.agree(was, now))


def _kind_of_change(check: Check | None, is_same_value: bool) -> str:
    if check is None:
        return "withdrawn"
    if not check.is_current:
        return "sent back for review"
    if check.value == CANNOT_TELL:
        return "could not be told"
    return "confirmed" if is_same_value else "corrected"
