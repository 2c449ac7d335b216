"""Step 7: check some of the answers, to measure how accurate the rest are."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.analysis import Result, open_run
from toolkit.checks import Review
from toolkit.question import CANNOT_TELL
from toolkit.results import run_of, summary_of, words
from toolkit.ui.controls import Menu, Pager, Screen, Upload, box, number, row, show, stack
from toolkit.ui.pane import Notice, Pane
from toolkit.ui.report import past_runs
from toolkit.ui.wording import render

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
        self._listing = Notice().background
        self._scoring = Notice()
        self._comparison = Notice()
        self._importing = Notice()
        self.answer = self._on(Menu("Answer field"), self._draw_sample)
        self.order = self._on(Menu("Which rows", _ORDERS, "broad"), self._draw_sample)
        self.size = self._on(box("How many", str(size), "narrow", live=False), self._draw_sample)
        self.rival = Menu("Compare with another run of the same table", style="full")
        self.upload = Upload(self._importing, "Upload corrections from Excel", self._import)
        self._pager = Pager(self.notice, 1, self._draw)
        # Each click carries its row's position, so a late click cannot check the next row by
        # mistake.
        self.card = Screen(self.notice, record=self._record, mend=self._mend)
        self.scores = Screen(self._importing, take=self._import)
        self._top = row(self.answer, self.order, self.size, self.upload, self._pager)
        comparison = stack(self._on(self.rival, self._compare), self._comparison, style="section")
        self._view = stack(
            self.card, stack(self._scoring, self.scores, style="section"), comparison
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
            self.result = result
            fields = run_of(result).checkable if result else []
            self.answer.offer((words(name), name) for name in fields)
            self.order.offer(_ORDERS if result and result.analysis.uses_matcher else _ORDERS[:1])
            self._importing.clear()
            show(self.order.options[1:], self.order)
            show(fields, self._top, self._view)
            if fields:
                self._listing.start(past_runs, self._listed)
                self._draw_sample()
            else:
                self.notice.draw("check.nothing", result)

    def _listed(self, runs: dict[str, str]) -> None:
        own = self.result and self.result.run_id
        self.rival.offer([("", None), *((title, run) for run, title in runs.items() if run != own)])

    def _draw_sample(self) -> None:
        assert self.result
        self.card.html = self.scores.html = ""
        size = number(self.size, least=1, whole=True) or int(self.size.placeholder)
        review = partial(self.result.review, self.answer.value, size, self._seed)
        self._background.start(
            partial(review, least_sure=self.order.value), self._drawn, "Drawing…"
        )

    def _drawn(self, review: Review) -> None:
        self.review = review
        # Lists that the user has edited but not yet confirmed.
        self._lists: dict[int, list[Any]] = {}
        self._pager.rewind(review.next_unchecked() or 0)
        self._draw()
        self._score()

    def _mend(self, at: int, items: str) -> None:
        self._lists[at] = json.loads(items)
        self._draw()

    def _record(self, at: int, value: object) -> None:
        self.review.record(at, value)
        self._lists.pop(at, None)
        if value is not None and (following := self.review.next_unchecked()) is not None:
            self._pager.rewind(following)
        self._draw()
        self._score()

    def _draw(self) -> None:
        assert self.result
        at = self._pager.page(len(self.review)).start
        self.card.draw(
            "check.card", summary_of(self.result), self.review, at, self._lists.get(at), CANNOT_TELL
        )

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
