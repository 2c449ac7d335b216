"""Check some of the answers, to measure how accurate the rest are."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.analysis import Result, open_run
from toolkit.checks import Review
from toolkit.checks.toggling import toggled, with_tones
from toolkit.question import CANNOT_TELL, Question
from toolkit.results import run_of, summary_of, words
from toolkit.results.related import rival_runs
from toolkit.ui.controls import Pager, Screen, Upload, box, number, row, show, stack
from toolkit.ui.improve import Improver
from toolkit.ui.menus import Menu, past_runs
from toolkit.ui.pane import Notice, Pane
from toolkit.ui.rendering import render

_ORDERS = [("at random, to measure", False), ("least sure first, to teach", True)]


class Reviewer(Pane):
    """Lets the user confirm or correct a sample of answers, and compare with other runs.

    Args:
        result: The result to check.
        size: How many rows to draw.
        seed: Random seed for the sample. The same seed draws the same rows.

    Example:
        toolkit.ui.Reviewer(result, size=60)
    """

    def __init__(self, result: Result | None = None, *, size: int = 100, seed: int = 0) -> None:
        super().__init__()
        self._seed = seed
        self.result: Result | None = None
        # Lists that the user has edited but not yet confirmed, by field and row number.
        self._lists: dict[tuple[str, int], list[Any]] = {}
        self._listing = Notice().background
        self._marking = Notice().background
        self._scoring = Notice()
        self._comparison = Notice()
        self._importing = Notice()
        self.answer = self._on(Menu("Answer field"), self._draw_sample)
        self.order = self._on(Menu("Which rows", _ORDERS, "broad"), self._draw_sample)
        self.size = self._on(box("How many", str(size), "narrow", live=False), self._draw_sample)
        self.rival = Menu("Compare with another run of the same question and table", style="full")
        self.upload = Upload(self._importing, "Upload corrections from Excel", self._import)
        self._pager = Pager(self.notice, 1, self._draw)
        # Each click carries its row's position, so a late click cannot check the next row by
        # mistake.
        self.card = Screen(
            self.notice,
            record=self._record,
            confirm=self._confirm,
            toggle=self._toggle,
            tone=self._set_tone,
        )
        self.scores = Screen(self._importing, take=self._import)
        self.improver = Improver()
        self._top = row(self.answer, self.order, self.size, self.upload, self._pager)
        self._on(self.rival, self._compare)
        self._comparing = stack(self.rival, self._comparison, style="section")
        show(False, self._comparing)
        self._view = stack(
            self.card,
            stack(self._scoring, self.scores, style="section"),
            self.improver,
            self._comparing,
        )
        self._lay_out(self._top, self._importing, self.notice, self._view)
        self.load(result)

    def load(self, result: Result | None) -> None:
        """Check another result.

        Args:
            result: The result whose answers to check.

        Example:
            reviewer = toolkit.ui.Reviewer()
            reviewer.load(result)
        """
        with self.notice.acting():
            if result is not self.result:
                self.result, self._lists = result, {}
            fields = run_of(result).checkable if result else []
            self.answer.offer((words(name), name) for name in fields)
            self.order.offer(_ORDERS if result and result.analysis.uses_matcher else _ORDERS[:1])
            self._importing.clear()
            show(fields[1:], self.answer)
            show(self.order.options[1:], self.order)
            show(fields, self._top, self._view)
            if fields:
                self._draw_sample()
            else:
                self.notice.draw("check.nothing", result)

    def _listed(self, runs: dict[str, str]) -> None:
        self.rival.offer([("", None), *((title, run) for run, title in runs.items())])
        show(runs, self._comparing)
        self._compare()

    def _draw_sample(self) -> None:
        assert self.result
        self.card.html = self.scores.html = ""
        self._marking.drop()
        self.improver.load(self.result, self.answer.value)
        self._listing.start(partial(_rivals, self.result, self.answer.value), self._listed)
        size = number(self.size, least=1, whole=True) or int(self.size.placeholder)
        review = partial(self.result.review, self.answer.value, size, self._seed)
        self._background.start(
            partial(review, least_sure=self.order.value), self._drawn, "Drawing…"
        )

    def _drawn(self, review: Review) -> None:
        self.review, self._has_passages = review, False
        if len(review):  # the first call may have the matcher read the rows, which takes a while
            self._marking.start(partial(review.passages, 0), self._found_passages)
        edited = (at for at in range(len(review)) if self._key(at) in self._lists)
        unconfirmed = next(edited, None) if self._lists else None
        self._pager.rewind((review.next_unchecked() or 0) if unconfirmed is None else unconfirmed)
        self._draw()
        self._score()

    def _found_passages(self, _: object) -> None:
        self._has_passages = True
        self._draw()

    def _key(self, at: int) -> tuple[str, int]:
        return self.review.field, self.review.item(at).row_number

    def _list(self, at: int) -> list[Any]:
        """Return the values to show as selected, for the row at position `at` in the review sample.

        They are the user's unsaved edit if there is one, or else the user's saved answer, or else
        the model's answer.
        """
        item = self.review.item(at)
        lists = (self._lists.get(self._key(at)), item.checked, item.earlier, item.answer)
        return next((each for each in lists if isinstance(each, list)), [])

    @property
    def _question(self) -> Question:
        assert self.result
        return run_of(self.result).question(self.review.field)

    def _toggle(self, at: int, code: Any) -> None:
        self._lists[self._key(at)] = toggled(self._question, self._list(at), code)
        self._draw()

    def _set_tone(self, at: int, code: Any, tones: str) -> None:
        edited = with_tones(self._question, self._list(at), code, json.loads(tones))
        self._lists[self._key(at)] = edited
        self._draw()

    def _confirm(self, at: int) -> None:
        self._record(at, self._list(at))

    def _record(self, at: int, value: object) -> None:
        self.review.record(at, value)
        self._lists.pop(self._key(at), None)
        if value is not None and (following := self.review.next_unchecked()) is not None:
            self._pager.rewind(following)
        self._draw()
        self._score()

    def _draw(self) -> None:
        assert self.result
        at = self._pager.page(len(self.review)).start
        listed = self._list(at) if len(self.review) else []
        passages = self.review.passages(at) if self._has_passages else {}
        summary = summary_of(self.result)
        self.card.draw("check.card", summary, self.review, at, listed, passages, CANNOT_TELL)

    def _score(self) -> None:
        assert self.result
        scores = partial(
            render, "check.scores", self.result, summary_of(self.result), self.answer.value
        )
        self._scoring.background.start(scores, partial(setattr, self.scores, "html"))
        self._compare()

    def _import(self, source: Path | str) -> None:
        def imported(changes: object) -> None:
            self._importing.value += render("parts.notice", str(changes), "success")
            self._draw_sample()

        assert self.result
        self._importing.background.start(
            partial(self.result.import_checks, source), imported, "Reading…"
        )

    def _compare(self) -> None:
        result = self.result
        rival = self.rival.value
        name = self.answer.value
        self._comparison.background.drop()
        if result and rival:
            compare = partial(result.compare, field=name)
            self._comparison.fill(lambda: render("check.comparison", compare(open_run(rival))))


def _rivals(result: Result, field: str) -> dict[str, str]:
    """Map the id of each saved run that can be compared with `result` on `field` to its title."""
    titles = past_runs()
    return {run: titles[run] for run in rival_runs(run_of(result), field) if run in titles}
