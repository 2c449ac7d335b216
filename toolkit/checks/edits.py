"""Finding a person's edits in an export: the cells that differ from what was written there."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from toolkit.checks.carrying import Check
from toolkit.checks.export_file import ExportFile, is_unedited
from toolkit.checks.export_format import TONES_UNCHECKED, exported_value
from toolkit.checks.indicators import Flip, names_a_code, with_flips
from toolkit.checks.storage import ColumnChecks
from toolkit.checks.values import parse_value
from toolkit.counting.fields import Variable, variables_in
from toolkit.errors import ToolkitError, warn
from toolkit.mentions import UNKNOWN
from toolkit.question import CANNOT_TELL, Question
from toolkit.store.records import Entry
from toolkit.tables import listed

_FEW_EDITS = 3


class _Edit(NamedTuple):
    """A cell that a person changed in an exported file: its `line`, `column` and new `value`.

    A `value` of None means that the row's check is to be removed.
    """

    line: int
    column: str
    value: Any


def final_value(check: Check | None, answer: Any) -> Any:
    """Return the value to count for a row: the person's `check` if usable, else the `answer`."""
    if check is None or check.value in (None, CANNOT_TELL):
        return answer
    return None if check.value == UNKNOWN else check.value


class ColumnEdits:
    """Finds the edits that a person made to one answer column in an exported file.

    `now` holds the checks of the run that the file is being imported into. `then` holds the checks
    of the run that wrote the file, as they stood when it was written. A cell is an edit if it
    differs from what that run wrote.
    """

    def __init__(self, file: ExportFile, now: ColumnChecks, then: ColumnChecks) -> None:
        self._file, self._now, self._then = file, now, then
        self._marks = file.column(f"{then.column}.review")
        self._reviewed_tones = cache(lambda column: file.column(f"{column}.review"))
        self._is_done = [status == "done" for status in file.column("status", "done")]
        self._lines = {
            int(now.keys[row]): line for line, row in enumerate(file.run_rows.tolist()) if row >= 0
        }
        self.edits = self._one_edit_per_row()

    def exported_checks(self) -> list[Entry]:
        """List the checks that the file held when it was exported, except those edited since."""
        found = (self._exported_entry(key) for key in self._lines if key not in self.edits)
        return [entry for entry in found if entry.value is not None]

    def new_entries(self) -> list[Entry]:
        """List the checks to store for this file's edits, except edits that were imported before.

        If a cell was imported as an edit earlier and has since been changed back, the list includes
        a check that undoes that edit.
        """
        stored = {key: entry.value for key, entry in self._now.entries.items()}
        changed = {key: e for key, e in self.edits.items() if e.value != stored.get(key)}
        imported = self._imported_before()
        # Taking an edit a second time would undo whatever was corrected in between.
        repeated = [key for key in changed.keys() & imported if self._is_in_file(imported[key])]
        if repeated:
            self._warn(
                "Some edits were not imported again, because you have corrected their rows since "
                "you first imported this file.",
                repeated,
            )
        new = [entry for key, entry in changed.items() if key not in repeated]
        return new + self._changed_back(imported)

    def _imported_before(self) -> dict[int, Entry]:
        """Return the latest check of each row that came from an earlier import of this export.

        Any copy of the exported file counts. The dict is keyed by the hash of the row's text.
        """
        export = self._file.export_id
        return {e.row: e for e in self._now.log if export and e.export.startswith(export)}

    def _is_in_file(self, entry: Entry) -> bool:
        return entry.row in self.edits and self.edits[entry.row].value == entry.value

    def _changed_back(self, imported: dict[int, Entry]) -> list[Entry]:
        """Return checks that undo imported edits which are no longer in the file."""
        by_file = defaultdict(list)
        for key in imported.keys() & self._lines.keys():
            entry = imported[key]
            if entry == self._now.entries[key] and entry.value != self._exported_entry(key).value:
                by_file[entry.export].append(entry)
        undoing = []
        for file_id, earlier in by_file.items():
            gone = [entry.row for entry in earlier if entry.row not in self.edits]
            if self._is_later_version(file_id, len(earlier), len(gone)):
                undoing += [
                    self._exported_entry(k)._replace(export=self._file.file_id) for k in gone
                ]
            elif gone:
                self._warn(
                    "This file lacks some edits that you imported from another copy of this "
                    "export.",
                    gone,
                )
        return undoing

    def _is_later_version(self, file_id: str, edits: int, gone: int) -> bool:
        """Whether this file is a newer version of one imported earlier, and not a colleague's copy.

        The earlier file, `file_id`, had `edits` edited rows. Of those, `gone` are not edited in
        this file.
        """
        if 2 * gone < edits:
            return True
        has_same_path = file_id == self._file.file_id
        if edits <= _FEW_EDITS:
            return has_same_path or gone < edits or not self.edits
        return has_same_path and (gone < edits or not self.edits)

    def _exported_entry(self, key: int) -> Entry:
        """Return the check that the row with this `key` (hash) had when the file was written.

        The returned entry's value is None if the row had no check.
        """
        line = self._lines[key]
        entry = self._then.entries.get(int(self._then.keys[self._file.origin_rows[line]]))
        if entry is None or not self._marks[line]:
            return Entry(key, None, self._then.question.text)
        return entry._replace(row=key)

    def _one_edit_per_row(self) -> dict[int, Entry]:
        """Collect the file's edits as checks, keyed by the hash of each row's text.

        Rows with identical text share one check. If their edits disagree, a message is added to the
        file's list of problems.
        """
        file, question = self._file, self._then.question
        edits: dict[int, _Edit] = {}
        for edit in (*self._edited_values(), *self._edited_indicators()):
            cell, row = file.cell_name(edit.column, edit.line), file.run_rows[edit.line]
            if row < 0:
                warn(f"{cell} is left out, as this result no longer has its row.")
                continue
            if not (key := int(self._now.keys[row])):
                file.problems.append(f"{cell} is on a blank row.")
                continue
            first = edits.get(key)
            if first is None or first.value is None:
                edits[key] = edit
            elif edit.value is not None and not question.agree(first.value, edit.value):
                other = file.cell_name(first.column, first.line)
                file.problems.append(
                    f"{other} and {cell} are on rows with the same text, but differ. Make them "
                    "agree."
                )
        return {key: self._entry(key, edit) for key, edit in edits.items()}

    def _entry(self, key: int, edit: _Edit) -> Entry:
        question, source = self._then.question, self._file.file_id if self._file.export_id else ""
        # A check that came from another machine looks like an edit of `<field>.checked`.
        is_transfer = self._exported_entry(key).value is None
        if is_transfer and self._marks[edit.line] == TONES_UNCHECKED:
            question = question.without_tones()
        return Entry(key, edit.value, question.text, source)

    def _as_written(self, line: int) -> tuple[Any, Any, Any]:
        """Return what the export originally wrote on a line, before any edits.

        That is the model's answer, the person's checked value, and the final value of the two.
        """
        row = int(self._file.origin_rows[line])
        answer = self._then.answers[row] if self._is_done[line] else None
        check = self._then.check(row) if self._marks[line] else None
        return answer, exported_value(check), final_value(check, answer)

    def _edited_values(self) -> Iterator[_Edit]:
        """Yield the edits in the columns `<field>`, `<field>.checked` and `<field>.final`."""
        file, question, own = self._file, self._then.question, self._then.column
        names = (own, f"{own}.checked", f"{own}.final")
        readable = names if file.knows_answers else names[1:2]
        if not file.knows_answers:
            warn(f"The run that wrote this export is not here, so only {own}.checked was read.")
        columns = {name: file.column(name) for name in readable if name in file.column_names}
        for line in range(len(file.origin_rows)):
            written = dict(zip(names, self._as_written(line), strict=True))
            for name, cells in columns.items():
                cell, was = cells[line], written[name]
                if name == names[1] and cell is None and was is not None:
                    yield _Edit(line, name, None)
                elif not is_unedited(cell, was):
                    with self._noting_problems(name, line):
                        value = _typed_value(question, cell, written[names[2]])
                        if was is None or not question.agree(value, was):
                            yield _Edit(line, name, value)

    def _edited_indicators(self) -> Iterator[_Edit]:
        """Yield the edits in the file's 0/1 columns, which `indicators=True` adds for each code."""
        file, question, own = self._file, self._then.question, self._then.column
        fields = variables_in(self._then.run.fields).values()
        columns = {
            field.name: {
                value: file.column(name)
                for value in field.listed
                if (name := f"{field.name}={value}") in file.column_names
            }
            for field in fields
            if field.column == own
        }
        if not any(columns.values()) or not file.knows_answers:
            return
        fields_shown = [field for field in fields if columns.get(field.name)]
        checked = file.column(f"{own}.checked")
        for line in range(len(file.origin_rows)):
            _, exported, final = self._as_written(line)
            if exported is None and self._marks[line] and checked[line] is not None:
                continue  # the 0/1 cells follow a check that was made on another machine
            flips = [
                flip
                for field in fields_shown
                for flip in self._flips(field, columns[field.name], line, final)
            ]
            if flips:
                first = next(filter(names_a_code, flips), flips[0])
                with self._noting_problems(first.column, line):
                    yield _Edit(line, first.column, with_flips(question, final, flips))

    def _flips(
        self, field: Variable, columns: dict[Any, list[Any]], line: int, final: Any
    ) -> Iterator[Flip]:
        """Yield each of a field's 0/1 cells on this `line` that a person has changed.

        `columns` maps each value to its column's cells. `final` is the row's value as exported.
        """
        had = set() if final is None else set(map(field.label_of, field.items([final])[1]))
        if field.only and field.tone_column:
            if self._reviewed_tones(field.tone_column)[line]:
                return  # the tone that was written is not known here
            tone = self._then.run.frame[field.tone_column].iloc[self._file.origin_rows[line]]
            had = had if tone in field.only[1] else set()
        for value, cells in columns.items():
            flip = Flip(field, value, is_now_one=value not in had)
            if self._is_flipped(cells[line], value in had, flip.column, line):
                yield flip

    def _is_flipped(self, cell: Any, was_one: bool, column: str, line: int) -> bool:
        if cell in (None, 0, 1, "0", "1"):
            return (cell in (1, "1")) != was_one
        name = self._file.cell_name(column, line)
        self._file.problems.append(f"{name} must be 0 or 1, not {cell!r}.")
        return False

    @contextmanager
    def _noting_problems(self, column: str, line: int) -> Iterator[None]:
        """Catch a `ToolkitError` about one cell, and add it to the file's list of problems.

        The import then goes on, so that the user is told of all the bad cells at once.
        """
        try:
            yield
        except ToolkitError as error:
            self._file.problems.append(f"{self._file.cell_name(column, line)}: {error}")

    def _warn(self, reason: str, keys: list[int]) -> None:
        numbers = self._now.run.numbers[np.isin(self._now.keys, keys)].tolist()
        warn(f"{reason} The value of {self._now.column} is kept in these rows: {listed(numbers)}.")


def _typed_value(question: Question, cell: Any, final: Any) -> Any:
    """Parse an edited cell into a value of the field, or None to withdraw the row's check.

    An empty cell means "no codes" in a list, and "unknown" in a nullable field. In any other field
    it withdraws the check.

    A code that is typed without a tone keeps its tone from `final`, the row's exported value.
    """
    if cell is None and not question.is_list and UNKNOWN not in question.values:
        return None
    return parse_value(question, cell, final)
