"""The control with which a language model rewrites a prompt to fit the user's corrections."""

import threading
from collections.abc import Callable
from functools import partial

import ipywidgets as widgets

from toolkit.analysis import Estimate, Result
from toolkit.improving import Improvement
from toolkit.models import Budget, Model
from toolkit.ui.controls import Screen, show, stack
from toolkit.ui.pane import Notice


class Improver(widgets.VBox):
    """Lets a language model improve a prompt or codebook from the answers that the user checked.

    The estimated cost is shown first. The resulting `Improvement` is stored in `better`.

    Attributes:
        budget_for: A function that returns the budget to use for a given model.
        use: A callback that applies an improvement. If it is None, no button offers to apply one.
    """

    def __init__(self) -> None:
        self.notice = Notice()
        self.better: Improvement | None = None
        self.budget_for: Callable[[Model], Budget | None] = lambda model: None
        self.use: Callable[[Improvement], object] | None = None
        self._subject: tuple[Result, str] | None = None
        self._state = "idle"
        self._stopping = threading.Event()
        self.screen = Screen(
            self.notice,
            estimate=self._estimate,
            improve=self._improve,
            cancel=self._cancel,
            use=lambda: self.use and self.better and self.use(self.better),
        )
        super().__init__([stack(self.screen, self.notice, style="section")])

    def load(self, result: Result, field: str) -> None:
        show(not result.analysis.uses_matcher, self)
        if (result, field) != self._subject:
            self._subject, self.better = (result, field), None
            self._cancel()

    def _estimate(self) -> None:
        assert self._subject
        result, field = self._subject
        work = partial(result.estimate_improvement, field)
        self.notice.background.start(work, partial(self._enter, "estimated"), "Estimating…")

    def _improve(self) -> None:
        if self._state != "estimated" or not self._subject:  # a double click must not pay twice
            return
        result, field = self._subject
        stopping = self._stopping = threading.Event()

        def hear(stage: str) -> None:
            if not stopping.is_set():
                self.notice.say(f"{stage}…", "busy")

        budget = self.budget_for(result.analysis.model)
        work = partial(result.improve, field, max_usd=budget, on_progress=hear, cancel=stopping)
        self.notice.background.start(work, self._ended, "Starting…", lambda _: self._enter("idle"))
        self._enter("working")

    def _ended(self, better: Improvement) -> None:
        self.better = better
        self._enter("idle")

    def _cancel(self) -> None:
        self._stopping.set()
        self.notice.background.drop()
        self._enter("idle")

    def _enter(self, state: str, estimate: Estimate | None = None) -> None:
        self._state = state
        self.screen.draw("check.improver", state, estimate, self.better, bool(self.use))
