"""Reading and saving the checks of one answer column of a run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.checks.carrying import Check, carry, code_changes
from toolkit.checks.tuning import mark_of, tuned_on
from toolkit.checks.values import parse_value
from toolkit.digests import Keys, random_order, row_ids
from toolkit.errors import ToolkitError, unknown, within
from toolkit.messages import Message, Option
from toolkit.question import CANNOT_TELL, CHOOSE_ONE_CODE, Question
from toolkit.run import Places, Run, answer_values
from toolkit.store.migrations import UNASSIGNED, unassigned_question
from toolkit.store.records import CheckStore, Draw, Entry, Passage
from toolkit.tables import scalar


class Offer(NamedTuple):
    """A suggestion to import checks that were made for another prompt, and do not count here.

    `rows` is how many of this run's rows have such a check, and `prompt` is that other prompt.

    Pass `source` to `import_checks` to take them.
    """

    field: str
    rows: int
    prompt: str
    source: str

    @property
    def text(self) -> str:
        """A message that tells the user that these checks exist, and how to import them."""
        made = "that were made for a differently worded question"
        if self.source == UNASSIGNED:
            made = "from Rowsight 0.1.0"
        elif CHOOSE_ONE_CODE in self.prompt and self.field != "code":
            made = "that give only one code for each row"
        call = f'result.import_checks("{self.source}")'
        return Message(
            f"{self.rows:,} of these rows have checks of {self.field} {made}. If they answer this "
            "question too, take them with ",
            Option("import_checks", self.source, python=call),
            ".",
        )


class PassageAnswer(NamedTuple):
    """A person's answer to whether the span `start` to `end` of a row's text is about a code.

    `row` is the row's key. `answer` is True, False or `CANNOT_TELL`.
    """

    row: int
    code: Any
    start: int
    end: int
    answer: Any


class ColumnChecks:
    """Reads and saves people's checks of one answer column of a run.

    Checks made after the Unix time `until` are ignored. `entries` has each row's latest stored
    check, keyed by the hash of the row's text (its key). An argument `row` is a position in the
    run's frame, except in `add_passage_answer`. `tuned_on` identifies the rows that
    `Result.improve` used to write or choose the prompt.
    """

    def __init__(self, run: Run, field: str, until: float = np.inf) -> None:
        self.run, self.store = run, run.store.checks
        self.column, self.question = run.column(field), run.question(field)
        self.log = [entry for entry in read_log(self.store, self.question) if entry.made <= until]
        self.entries = last_entries(self.log)
        self.tuned_on = tuned_on(run.fields[self.column])

    @cached_property
    def keys(self) -> Keys:
        return self.run.keys

    @cached_property
    def ids(self) -> pd.Index:
        return row_ids(self.run.row_keys)[self.run.places()]

    @cached_property
    def answers(self) -> list[Any]:
        """The model's answer for each row."""
        return answer_values(self.run.frame[self.column])

    @cached_property
    def draws(self) -> list[Draw]:
        return [self._extended(draw) for draw in self._stored_draws]

    def check(self, row: int) -> Check | None:
        """Return the check of the row at this position, in the current codes, or else None."""
        entry = self.entries.get(int(self.keys[row]))
        if entry is None or entry.value is None:
            return None
        return carry(entry, self.question, self.answers[row])

    def were_used_for_tuning(self, rows: Iterable[int]) -> list[int]:
        """Return those of `rows` that `improve` used to write or choose the run's prompt.

        The prompt was fitted to those rows, so they cannot be used to measure its accuracy.
        """
        return [row for row in rows if mark_of(self.keys[row]) in self.tuned_on]

    def by_row(self) -> dict[int, Check]:
        """Return a dict from row position to check, for every row that has been checked."""
        if not self.entries:
            return {}
        rows = np.flatnonzero(np.isin(self.keys, list(self.entries))).tolist()
        return {row: check for row in rows if (check := self.check(row))}

    def entry(self, row: int, typed: object) -> Entry:
        """Parse the value that a person typed for a row into a check that is ready to save.

        If `typed` is None, saving the result withdraws the row's check.
        """
        if not self.keys[row]:
            raise ToolkitError("The row is blank, so it has no answer to check.")
        value = None
        if scalar(typed) is not None:
            value = parse_value(self.question, typed, self.answers[row])
        return Entry(int(self.keys[row]), value, self.question.text)

    def save(self, entries: Iterable[Entry], draws: Iterable[Draw] = ()) -> None:
        """Save checks, and the review's progress through its random samples, in one transaction."""
        stored = [
            entry._replace(value=Question.from_text(entry.made_for).without_quotes(entry.value))
            for entry in entries
        ]
        self.store.add(self.question.text, self.run.run_id, stored, draws)
        self.log += stored
        self.entries |= last_entries(stored)

    def reload(self, rows: Places) -> None:
        """Read these rows' checks again, in case they were changed elsewhere."""
        self.entries |= last_entries(read_log(self.store, self.question, self.keys[rows].tolist()))

    def add_passage_answer(self, row: int, code: Any, start: int, end: int, answer: Any) -> None:
        """Save a person's yes-or-no answer to whether a passage of a row is about a code.

        Such answers train the matcher, and are not used to measure its accuracy.

        Args:
            row: The key of the passage's row, which is a hash of its text.
            code: One of the field's codes.
            start: The position of the passage's first character in the row's text.
            end: The position after its last character.
            answer: True, False or `CANNOT_TELL`. None withdraws an earlier answer.
        """
        if code not in self.question.codes:
            raise unknown(f"{self.column} value", code, self.question.codes)
        if not isinstance(answer, bool | None) and answer != CANNOT_TELL:
            raise ToolkitError(f"The answer must be True or False, not {answer!r}.")
        passage = Passage(code, int(start), int(end))
        self.save([Entry(int(row), answer, self.question.text, passage=passage)])

    def passage_answers(self) -> list[PassageAnswer]:
        """List people's yes-or-no answers on whether a passage is about a code, oldest first.

        Answers about rows that are not in this run are included.
        """
        return passage_answers(self.store, self.question)

    def offers(self) -> Iterator[Offer]:
        """Yield a suggestion to import each set of checks that was made under a similar prompt.

        Each says how many of this run's unchecked rows would get a check from it.
        """
        seen = set(related_questions(self.store, self.question))
        unassigned = unassigned_question(self.column).text
        for text, run_id in self.store.questions().items():
            other = Question.from_text(text)
            if text in seen or not (
                text == unassigned or self.question.could_import_checks_of(other)
            ):
                continue
            seen.update(related_questions(self.store, other))
            found = last_entries(read_log(self.store, other)).values()
            new = [e.row for e in found if e.value is not None and e.row not in self.entries]
            if rows := int(np.isin(self.keys, new).sum()):
                prompt = other.prompt.replace("{row_json}", "").strip()
                yield Offer(self.column, rows, prompt, run_id)

    def save_extended_draws(self) -> None:
        """Save the review's random orders that were extended to cover all of this run's rows.

        That happens when a sample of a table was reviewed, and this run is on the whole table.
        Saving keeps those checks valid as a random sample when rows are later added to the table.
        """
        pairs = zip(self._stored_draws, self.draws, strict=True)
        if extended := [now for stored, now in pairs if now is not stored]:
            self.save([], extended)

    @cached_property
    def _stored_draws(self) -> list[Draw]:
        return self.store.draws(related_questions(self.store, self.question))

    def _extended(self, draw: Draw) -> Draw:
        """Extend a review's random order of rows from a sample of a table to the whole table.

        If `draw` was made in a run on a random sample, and this run is on the whole table, the
        other rows are appended in random order. The earlier checks then count as a random sample of
        the whole table. Otherwise `draw` is returned unchanged.
        """
        size = self.run.about.source.get("population") or np.count_nonzero(self.run.row_keys)
        if draw.population == size and np.isin(draw.rows, self.ids).all():
            rest = np.setdiff1d(self.ids[self.run.done], draw.rows)
            if len(rest) and len(self.ids) == len(self.run.units):
                return draw._replace(rows=np.append(draw.rows, shuffled(rest, draw.seed)))
        return draw


def correct(run: Run, field: str, values: Mapping[int, Any]) -> None:
    """Save a person's right values for rows that they chose, given by row number in `values`.

    If any value or row number is invalid, an error is raised and nothing is saved.
    """
    checks = ColumnChecks(run, field)
    entries: dict[int, Entry] = {}
    rows = rows_numbered(run, [*values.keys()])
    for row, (number, value) in zip(rows.tolist(), values.items(), strict=True):
        if row < 0:
            raise ToolkitError(f"This result has no row with the row_number {number!r}.")
        with within(f"Row {number}"):
            entry = checks.entry(row, value)
            if entries.setdefault(entry.row, entry) != entry:
                raise ToolkitError(
                    "Another row with the same cells is given another value. Identical rows share "
                    "one check, so give them the same value."
                )
    checks.save(entries.values())


def rows_numbered(run: Run, numbers: Any) -> Places:
    """The position of the row with each of these row numbers, or -1 if there is none."""
    ours, wanted = pd.Index(run.numbers), pd.Index(numbers)
    repeated = ours.duplicated(keep=False)
    if len(ambiguous := wanted.intersection(ours[repeated])):
        raise ToolkitError(
            f"Several rows have the row_number {ambiguous[0]}, as happens when files are joined. "
            "Join them with pd.concat(tables, ignore_index=True), and run the analysis again: "
            "the cached answers cost nothing."
        )
    return np.append(np.flatnonzero(~repeated), -1)[ours[~repeated].get_indexer(wanted)]


def related_questions(store: CheckStore, question: Question) -> list[str]:
    """List the stored versions of an answer field whose checks also count for `question`.

    A `Question` describes one answer field, with its prompt and codes. Each version is returned as
    the text under which the store keeps its checks.
    """
    return [t for t in store.questions() if question.accepts_checks_of(Question.from_text(t))]


def read_log(
    store: CheckStore, question: Question, rows: Collection[int] | None = None
) -> list[Entry]:
    """Read all the stored checks that count for the answer field `question`, oldest first.

    If `rows` is given, only the checks of the rows with those keys (hashes) are read.
    """
    related = related_questions(store, question)
    return store.entries(related, rows) if related else []


def last_entries(log: Iterable[Entry]) -> dict[int, Entry]:
    """Map each row's key (the hash of its text) to its latest check in `log`.

    Yes-or-no answers about single passages, which teach the matcher, are left out.
    """
    return {entry.row: entry for entry in log if not entry.passage}


def passage_answers(
    store: CheckStore, question: Question, until: float = np.inf
) -> list[PassageAnswer]:
    """List people's yes-or-no answers on whether a passage is about a code, oldest first.

    Only the latest answer for each passage and code is kept, under the code's current name. Answers
    given after the Unix time `until` are ignored, as are those about a code that was dropped or
    redefined. If codes were merged, a yes for one still counts, but a no does not.

    Answers are shared between fields that allow one code per row and fields that allow several.
    """
    stored = map(Question.from_text, store.questions())
    related = [
        other.text
        for other in stored
        if question.accepts_checks_of(other) or other.accepts_checks_of(question)
    ]
    latest: dict[tuple[int, Any, int, int], Any] = {}
    for entry in store.entries(related):
        if not entry.passage or entry.made > until:
            continue
        names, unjudged = code_changes(Question.from_text(entry.made_for), question)
        code = names.get(entry.passage.code)
        was_merged = list(names.values()).count(code) > 1
        if code is not None and code not in unjudged and not (was_merged and entry.value is False):
            key = (entry.row, code, entry.passage.start, entry.passage.end)
            latest.pop(key, None)  # so that it moves to the end
            latest[key] = entry.value
    return [PassageAnswer(*key, answer) for key, answer in latest.items() if answer is not None]


def shuffled(ids: Keys, seed: str) -> Keys:
    return ids[random_order(ids, seed)]
