"""The step that trains the matcher, which codes rows on this machine without a language model.

The user sees one passage and one code at a time, and presses a key to say whether they match.
"""

from functools import partial
from typing import Any

from toolkit.analysis import Result
from toolkit.checks.teacher import Teacher, TeachingItem, teachable_fields
from toolkit.results import run_of, words
from toolkit.ui.controls import Screen, show
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Listener, Pane


class TeachPane(Pane):
    """The Teach step, which asks the user whether a passage of text is about a code (theme).

    The answers train the matcher, which codes rows without a language model. `run_again` is called
    to code the rows again with what it has learned.
    """

    def __init__(self, run_again: Listener) -> None:
        super().__init__()
        self.result: Result | None = None
        self.teacher: Teacher | None = None
        self.item: TeachingItem | None = None
        # The code that the user has chosen to be asked about, if any.
        self._code: Any = None
        # Counts the questions shown. An answer carries its question's number, so that a key which
        # is pressed too soon cannot answer a question that the user has not seen.
        self.asked = 0
        self.field = self._on(Menu("Answer field"), self._prepare)
        self.card = Screen(
            self.notice, answer=self._answer, undo=self._undo, choose=self._choose, apply=run_again
        )
        self._lay_out(self.field, self.notice, self.card)
        self.load(None)

    def load(self, result: Result | None) -> None:
        with self.notice.acting():
            if result and result is self.result and (self.teacher or self._background.wanted):
                return
            self.result, self.teacher, self.card.html = result, None, ""
            self._background.drop()
            fields = [*teachable_fields(run_of(result))] if result else []
            self.field.offer((words(name), name) for name in fields)
            show(fields[1:], self.field)
            if fields:
                self._prepare()
            else:
                self.notice.draw("teach.nothing", result)

    def _prepare(self) -> None:
        assert self.result
        self.teacher, self.card.html = None, ""
        work = partial(self.result.teach, self.field.value)
        self._background.start(work, self._prepared, "Choosing the first question…")

    def _prepared(self, teacher: Teacher) -> None:
        self.teacher = teacher
        self._choose(None)

    def _answer(self, asked: int, answer: bool | None) -> None:
        if self.teacher and asked == self.asked:
            self.teacher.record(answer)
            self._choose(self._code)

    def _undo(self, asked: int) -> None:
        if self.teacher and asked == self.asked and (item := self.teacher.undo()):
            self._show(item)

    def _choose(self, code: Any) -> None:
        assert self.teacher
        item = self.teacher.next(code)
        self._code = code if item else None
        self._show(item or self.teacher.next())

    def _show(self, item: TeachingItem | None) -> None:
        assert self.teacher
        self.item = item
        self.asked += 1
        progress = self.teacher.progress.to_dict("records")
        self.card.draw("teach.card", item, self.asked, progress, self._code)
