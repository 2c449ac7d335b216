"""Teach the matcher with quick questions: is this passage about this code?"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.asking.matcher import space_for
from toolkit.checks.storage import ColumnChecks
from toolkit.embeddings import Passages, in_own_order
from toolkit.errors import ToolkitError, unknown
from toolkit.question import CANNOT_TELL
from toolkit.run import Run
from toolkit.themes.columns import Column, columns_to_match
from toolkit.themes.matcher import Lessons, passage_at, span_of
from toolkit.themes.scoring import Flags
from toolkit.themes.teaching import ROUND, ActiveLearner, Evidence
from toolkit.waiting import in_thread


@dataclass(frozen=True)
class TeachingItem:
    """One yes-or-no question that teaches the matcher: is `passage` about `code`?

    Attributes:
        code: The code that is being taught.
        passage: A sentence or clause of a row, without any markup.
        row_number: The row that the passage is from.
        definition: The code's definition, or "" if it has none.
        context: All that the person wrote in that row.
    """

    code: Any
    passage: str
    row_number: int
    definition: str
    context: str

    def __repr__(self) -> str:
        code = f"“{self.code}” ({self.definition})" if self.definition else f"“{self.code}”"
        return f"Is this about {code}?\nRow {self.row_number}: {self.passage}"


class CodeProgress(NamedTuple):
    """How far the teaching of one code has come.

    Attributes:
        code: The code.
        answers: How many questions about it have been answered, "can't tell" included.
        settled: Whether more answers about this code are unlikely to change the matcher's coding.
    """

    code: Any
    answers: int
    settled: bool

    def __repr__(self) -> str:
        state = "has settled" if self.settled else "has not settled yet"
        return f"“{self.code}” {state} ({self.answers} answered)."


class _Asked(NamedTuple):
    """A pending or answered question, "is this passage about this code?".

    `passage` is a position in the teacher's list of passages.
    """

    code: Any
    passage: int


class Teacher:
    """Asks yes-or-no questions that teach the matcher. Made by `Result.teach`.

    Each answer is saved at once, and the next run of the analysis learns from it. A new teacher
    goes on from the saved answers. `field` is the answer column, and `codes` are its codes, the
    commonest first.

    Example:
        matching = toolkit.Analysis(book.preset(several=True), ["text"], model="local:match")
        teacher = matching.run(table).teach()
        print(teacher.next())
        teacher.record(True)
    """

    def __init__(self, run: Run, field: str | None = None) -> None:
        self.field, self._column = _column_to_teach(run, field)
        self._checks = ColumnChecks(run, self.field)
        texts = _texts_of_answered_rows(run)
        stored = self._stored_answers(texts)
        reading = _read(run, self._column, texts.values(), [text for text, *_ in stored])
        self._passages, evidence = in_thread(asyncio.run, reading).result()
        first_row = {text: row for row, text in reversed(texts.items())}
        self._rows = np.array([first_row[text] for text in self._passages.wholes])
        self._numbers = run.numbers[self._rows]
        self._learners = {
            code: ActiveLearner(own, self._passages.rows)
            for code, own in zip(self._column.codes, evidence, strict=True)
        }
        sizes = {code: learner.rows_with_code().sum() for code, learner in self._learners.items()}
        self.codes = sorted(sizes, key=lambda code: -sizes[code])
        self._checked = self._checks.by_row()
        self._current: _Asked | None = None
        self._history: list[tuple[_Asked, tuple[int, int]]] = []
        self._replay(stored)
        self._settled = {code: self._has_settled(code) for code in self.codes}

    def next(self, code: Any = None) -> TeachingItem | None:
        """Return the most informative yes-or-no question to answer next, or None if done.

        Teaching is done when every code has settled, which means that more answers would change
        little.

        It asks five questions about one code, then moves to another. Until you record an answer,
        it gives the same question.

        Args:
            code: Ask about this code, even if it has settled.

        Example:
            matching = toolkit.Analysis(book.preset(), ["text"], model="local:match")
            item = matching.run(table).teach().next("price")
            print(item.code, item.passage, item.row_number)
        """
        if code is not None and code not in self.codes:
            raise unknown("code", code, self.codes)
        if self._current is None or code not in (None, self._current.code):
            self._current = self._choose(self._next_code() if code is None else code)
        return self._item(self._current) if self._current else None

    def record(self, answer: bool | None) -> CodeProgress:
        """Save your answer to the current yes-or-no question, and return its code's progress.

        The result's `settled` is True once more answers about that code would change little.

        Args:
            answer: True if the passage is about the code, False if not, None if you can't tell.

        Example:
            matching = toolkit.Analysis(book.preset(), ["text"], model="local:match")
            teacher = matching.run(table).teach()
            teacher.next()
            print(teacher.record(False).settled)
        """
        if not isinstance(answer, bool | np.bool_ | None):
            raise ToolkitError(f"Answer True, False, or None if you can't tell, not {answer!r}.")
        if not (asked := self._current):
            raise ToolkitError("There is no question to answer. Call teacher.next() first.")
        answer = None if answer is None else bool(answer)
        span = span_of(self._passages, asked.passage)
        self._save(asked, span, CANNOT_TELL if answer is None else answer)
        self._learners[asked.code].answers[asked.passage] = answer
        self._history.append((asked, span))
        self._current, self._settled[asked.code] = None, self._has_settled(asked.code)
        return self._progress_of(asked.code)

    def undo(self) -> TeachingItem | None:
        """Withdraw your last answer, and return its question so that you can answer it again.

        Returns None if there is no answer to withdraw.

        Example:
            matching = toolkit.Analysis(book.preset(), ["text"], model="local:match")
            teacher = matching.run(table).teach()
            teacher.next()
            teacher.record(True)
            print(teacher.undo())
        """
        if not self._history:
            return None
        asked, span = self._history[-1]
        self._save(asked, span, None)
        self._history.pop()
        self._learners[asked.code].answers.pop(asked.passage, None)
        self._current, self._settled[asked.code] = asked, self._has_settled(asked.code)
        return self._item(asked)

    @property
    def settled(self) -> list[Any]:
        """The codes that need no more teaching, because more answers would change little."""
        return [code for code in self.codes if self._settled[code]]

    @property
    def progress(self) -> pd.DataFrame:
        """A table with each `code`, its number of `answers`, and whether it has `settled`.

        A code has settled when more answers about it are unlikely to change much.
        """
        return pd.DataFrame(map(self._progress_of, self.codes))

    def __repr__(self) -> str:
        return (
            f"<Teacher of {self.field}: {len(self._history):,} answered, "
            f"{len(self.settled)} of {len(self.codes)} codes settled>"
        )

    def _stored_answers(self, texts: dict[int, str]) -> list[tuple[str, Any, int, int, Any]]:
        """List the saved yes-or-no answers about passages of the rows in `texts`.

        Each is a tuple of the row's text, the code, the passage's start and end, and the answer.
        """
        text_of = {int(self._checks.keys[row]): text for row, text in texts.items()}
        return [
            (text_of[row], code, start, end, answer)
            for row, code, start, end, answer in self._checks.passage_answers()
            if row in text_of and code in self._column.codes
        ]

    def _replay(self, stored: list[tuple[str, Any, int, int, Any]]) -> None:
        row_of = {text: row for row, text in enumerate(self._passages.wholes)}
        for text, code, start, end, answer in stored:
            passage = passage_at(self._passages, row_of[text], start, end)
            self._learners[code].answers[passage] = None if answer == CANNOT_TELL else answer
            self._history.append((_Asked(code, passage), (start, end)))

    def _save(self, asked: _Asked, span: tuple[int, int], answer: Any) -> None:
        row = self._rows[self._passages.rows[asked.passage]]
        self._checks.add_passage_answer(int(self._checks.keys[row]), asked.code, *span, answer)

    def _next_code(self) -> Any:
        """Choose the code to ask about next, or None if no code needs more answers.

        Questions come in rounds of five about one code. The code with the fewest finished rounds is
        next.
        """
        unsettled = (code for code in self.codes if not self._settled[code])
        return min(unsettled, key=lambda c: len(self._learners[c].answers) // ROUND, default=None)

    def _choose(self, code: Any) -> _Asked | None:
        if code is None:
            return None
        passage = self._learners[code].most_doubtful(self._askable(code))
        return None if passage is None else _Asked(code, passage)

    def _askable(self, code: Any) -> Flags:
        """Return a mask of the passages that may be asked about for `code`.

        A passage is left out if it is empty, or if a person has already checked its row for that
        code.
        """
        judged = [row for row, check in self._checked.items() if code not in check.unjudged]
        is_open = ~np.isin(self._rows, judged)[self._passages.rows]
        return np.asarray(is_open & self._passages.vectors.any(axis=1))

    def _has_settled(self, code: Any) -> bool:
        learner = self._learners[code]
        return learner.has_settled() or self._choose(code) is None

    def _progress_of(self, code: Any) -> CodeProgress:
        return CodeProgress(code, len(self._learners[code].answers), self._settled[code])

    def _item(self, asked: _Asked) -> TeachingItem:
        passages, row = self._passages, self._passages.rows[asked.passage]
        definitions = self._column.layout.spec_of("code").get("definitions", {})
        return TeachingItem(
            asked.code,
            passages.texts[asked.passage],
            int(self._numbers[row]),
            definitions.get(str(asked.code)) or "",
            passages.row_texts[row],
        )


def teachable_fields(run: Run) -> dict[str, Column]:
    """Return, by name, the answer columns whose codes the matcher can be taught.

    Columns of tones are left out. The dict is empty if a language model made the run.
    """
    columns = columns_to_match(run.fields) if run.analysis.uses_matcher else {}
    return {name: column for name, column in columns.items() if not column.is_tone}


def _column_to_teach(run: Run, field: str | None) -> tuple[str, Column]:
    if not run.analysis.uses_matcher:
        raise ToolkitError(
            "Only the matcher can be taught. Run the analysis with the model local:match, or check "
            "this model's answers with result.review."
        )
    if not (columns := teachable_fields(run)):
        raise ToolkitError(
            "This result has no codes to teach, only tones, which cannot be taught. "
            "Check its tones with result.review."
        )
    if field is None and len(columns) > 1:
        raise ToolkitError(f"Say which field to teach: {' or '.join(map(repr, columns))}.")
    name = next(iter(columns)) if field is None else run.column(field)
    if name not in columns:
        raise unknown("field of codes", name, list(columns))
    return name, columns[name]


def _texts_of_answered_rows(run: Run) -> dict[int, str]:
    """The text that the matcher coded, by the row's position in the frame."""
    rows = np.flatnonzero(run.done)
    if not len(rows):
        raise ToolkitError("No row has an answer yet, so there is nothing to ask about.")
    if plan := run.plan:
        slots = plan.slots[run.places()[rows]]
    elif all(cells := run.sent(rows)):
        plan = run.plan_for(pd.DataFrame(cells, dtype=object))
        slots = plan.slots
    else:
        raise ToolkitError(
            "This saved run does not hold the rows' text, and its file has changed or gone. Run "
            "the analysis on the table again, and teach that result."
        )
    return {row: plan.payloads[slot].text() for row, slot in zip(rows.tolist(), slots, strict=True)}


async def _read(
    run: Run, column: Column, texts: Iterable[str], answered: list[str]
) -> tuple[Passages, list[Evidence]]:
    """Split texts into passages to ask about, and score how well each passage fits each code.

    Returns the passages, and for each code the untaught matcher's scores of them. They come from a
    sample of `texts`, and from all the texts in `answered`, about which a person has already
    answered a question.
    """
    space = await space_for(run.analysis, texts, run.store.vectors)
    passages = await space.read(in_own_order([*space.sample.wholes, *answered]))
    matcher = await column.matcher(space, Lessons())
    return passages, await matcher.evidence(passages)
