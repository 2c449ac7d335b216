"""Step 5: the estimate, the budget, the run and its progress."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from toolkit.analysis import Analysis, FileTable, Job, Result
from toolkit.errors import ToolkitError
from toolkit.models import Model, prices_of
from toolkit.recipe import Cascade, Packing, SemanticCache
from toolkit.ui.controls import Menu, Screen, box, number, row, show, stack, styled
from toolkit.ui.pane import Choices, Listener, Notice, Pane
from toolkit.ui.wording import part, render, told
from toolkit.waiting import in_thread

TRIAL = 5
_REFRESH_SECONDS = 0.2
_ACTIVE = ("running", "paused")
_SCOPES = [("all", None), ("a random sample of", "sample"), ("the first", "limit")]
_SHORTCUTS: dict[str, Callable[[float], dict[str, Any]]] = {
    "packing": lambda share: {"pack": Packing(agreement=share)},
    "a cascade": lambda share: {"cascade": Cascade(agreement=share)},
    "similar rows": lambda share: {"semantic_cache": SemanticCache(threshold=share)},
}


@dataclass(frozen=True, eq=False)
class RunOrder:
    """All that decides a run's answers. `options` are those of `Analysis.start`."""

    analysis: Analysis
    table: pd.DataFrame | FileTable
    options: dict[str, Any]

    def repeats(self, other: "RunOrder | None") -> bool:
        return (
            other is not None
            and self.table is other.table
            and (self.analysis, self.options) == (other.analysis, other.options)
            and self.analysis.model.api_key == other.analysis.model.api_key
        )


class Budget(widgets.HBox):
    """One budget for all that the panel asks: trials, runs, retries and the naming of themes."""

    def __init__(self, notice: Notice, changed: Listener) -> None:
        self._costs: dict[object, float] = {}
        self.limit = notice.on(box("Budget, in US dollars", "no limit"), changed)
        self.account = Screen(notice, reset=partial(self.start_from, 0))
        self._changed = changed
        super().__init__([self.limit, self.account])

    @property
    def spent(self) -> float:
        return max(0.0, round(sum(self._costs.values()), 10))

    def start_from(self, usd: float) -> None:
        self.book(object(), usd - self.spent)
        self._changed()

    def book(self, work: object, usd: float | None) -> None:
        """What this piece of work has cost in all, so far."""
        self._costs[work] = usd or 0.0
        self.draw()

    def left_for(self, model: Model) -> float | None:
        if (usd := number(self.limit)) is None or model.is_local:
            return None
        if prices_of(model) is None:
            raise ToolkitError(
                f"A budget cannot be kept, as the prices of {model.name} are unknown. Type “Price "
                "in” and “Price out” under Model, or clear “Budget” under Run."
            )
        return max(0.0, float(usd) - self.spent)

    def draw(self) -> None:
        with suppress(ToolkitError):  # the estimate tells of it
            self.account.draw("run.budget", self.spent, number(self.limit), self.limit.disabled)


class RunPane(Pane):
    """Runs what `recipe` gives, in the background. `result` is the last run's, once it ends."""

    _SAVED = ("scope", "size", "saving", "level", "limit")

    def __init__(self, recipe: Callable[[], RunOrder], to_report: Listener) -> None:
        super().__init__()
        self.job: Job | None = None
        self.result: Result | None = None
        self.ran: RunOrder | None = None
        self.chosen_then: RunOrder | None = None  # it differs from `ran` after a trial
        self._recipe, self.state = recipe, "idle"
        self.scope = Menu("Rows", _SCOPES)
        self.size = box("How many", "400", "narrow")
        self.saving = Menu("Pay less with", [(way, way) for way in part("run.SAVINGS")])
        self.level = box("", "95", "narrow")
        self.budget = Budget(self.notice, self._edited)
        self.limit = self.budget.limit
        actions: dict[str, Any] = {"start": lambda: self._start(self.order), "trial": self._try}
        self.buttons = Screen(self.notice, signal=self._signal, report=to_report, **actions)
        self._estimate, self._about, self._progress, self._latest = (Notice() for _ in range(4))
        settings = [self._on(getattr(self, name), self._edited) for name in self._SAVED[:-1]]
        outcome = stack(self.buttons, self.notice, self._progress, self._latest, style="section")
        self._lay_out(
            row(*settings, styled(self.budget, "row")), self._about, self._estimate, outcome
        )
        self._enter("idle")

    @property
    def order(self) -> RunOrder:
        order = self._recipe()
        way = self.saving.value
        options: dict[str, Any] = {"batch": True} if way == "provider batches" else {}
        if self.scope.value:
            options[self.scope.value] = number(self.size, least=1, whole=True) or 400
        if way != "nothing" and order.analysis.uses_matcher:
            raise ToolkitError("The matcher costs nothing: set “Pay less with” to nothing.")
        if way not in _SHORTCUTS:
            return replace(order, options=options)
        if order.analysis.group_by:
            raise ToolkitError(f"Set “Pay less with” to nothing: {way} does not go with groups.")
        if (share := (number(self.level, least=50) or 95) / 100) >= 1:
            raise ToolkitError(f"“{self.level.description}” must be below 100, such as 95.")
        return RunOrder(replace(order.analysis, **_SHORTCUTS[way](share)), order.table, options)

    @property
    def active(self) -> bool:
        return self.state in (*_ACTIVE, "starting")

    def choices(self) -> Choices:
        return super().choices() | {"spent": self.budget.spent}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self.budget.start_from(float(choices["spent"]))

    def refresh(self) -> None:
        """Estimate the run that the choices now describe, and drop what was said of another."""
        self.level.description, about = part("run.SAVINGS")[self.saving.value]
        self._about.draw("parts.text", about, "muted")
        show(self.level.description, self.level)
        show(self.scope.value, self.size)
        self.budget.draw()
        if self.active:
            return
        try:
            order = self.order
            if self.ran and not order.repeats(self.chosen_then):
                self._forget()
            self.budget.left_for(order.analysis.model)
            self._estimate.fill(partial(_estimate_html, order), "Estimating…")
        except ToolkitError as error:
            self._estimate.background.drop()
            self._estimate.say(told(error), "warning")

    def follow(self, order: RunOrder | None, job: Job) -> None:
        """Show a job until it ends. One that was started elsewhere has no `order`."""
        self.job, self.ran = job, order
        self._estimate.background.drop()
        self._enter("running")
        self._changed()
        in_thread(self._watch, job)

    def _edited(self) -> None:
        self.refresh()
        self._changed()

    def _forget(self) -> None:
        for said in (self._progress, self._latest, self.notice):
            said.clear()
        self._enter("idle")

    def _try(self) -> None:
        order = self._recipe()
        self._start(
            replace(order, options={"limit" if order.analysis.group_by else "sample": TRIAL})
        )

    def _start(self, order: RunOrder) -> None:
        if self.active:  # a double click must not pay twice
            return
        job = self.job
        before = self.state
        self.chosen_then = self.order
        if job and self.ran:  # answers may have come since it was cancelled
            self.budget.book(job.run_id, job.progress.usage.cost_usd)
        left = self.budget.left_for(order.analysis.model)

        def launch() -> Job:
            again = before in ("pending", "failed") and order.repeats(self.ran)
            if job and again and (left is not None or job.progress.budget is None):
                job.retry(None if left is None else left + (job.progress.usage.cost_usd or 0))
                return job
            return order.analysis.start(order.table, max_usd=left, **order.options)

        self._enter("starting")
        follow = partial(self.follow, order)
        self._background.start(launch, follow, "Preparing the rows…", lambda _: self._enter(before))

    def _signal(self, action: str) -> None:
        if action == "resume" and self.ran and not self.order.repeats(self.chosen_then):
            raise ToolkitError(
                "The choices have changed since this run began. Undo that, or Cancel and Start: "
                "answers that still apply come from the cache, at no cost."
            )
        if self.job and self.state in _ACTIVE:
            getattr(self.job, action)()
            self._draw(self.job)

    def _watch(self, job: Job) -> None:
        while job.progress.state in _ACTIVE:
            with self.notice.acting():
                self._draw(job)
            time.sleep(_REFRESH_SECONDS)
        self._background.start(
            job.wait, partial(self._ended, job), "", lambda _: self._enter("idle")
        )

    def _ended(self, job: Job, result: Result) -> None:
        self.result, now = result, job.progress
        state = "pending" if now.pending else "failed" if now.failed else "done"
        was_trial = self.ran and not self.ran.repeats(self.chosen_then)
        self._enter("idle" if was_trial else state)
        self._draw(job)
        self.notice.draw("run.ending", now, result.summary.causes)
        self._edited()

    def _draw(self, job: Job) -> None:
        now = job.progress
        recipe = job.plan.recipe
        spent = self.budget.spent
        if now.state in _ACTIVE:
            self._enter(now.state)
        beat = int(time.monotonic()) if now.state in _ACTIVE else None
        self._progress.draw("run.progress", now, recipe, job.warnings, beat)
        self._latest.draw("run.latest", job.latest(5), recipe)
        self.budget.book(job.run_id, now.usage.cost_usd)
        if self.budget.spent != spent:
            self._changed()

    def _enter(self, state: str) -> None:
        self.state = state
        self.buttons.draw("run.buttons", state, TRIAL)
        for name in self._SAVED:
            getattr(self, name).disabled = self.active


def _estimate_html(order: RunOrder) -> str:
    """The estimate, beside that of asking about every row alone if this run does not."""
    analysis = order.analysis
    saves = analysis.pack or order.options.keys() & {"sample", "batch"}
    plain = replace(analysis, pack=None).estimate(order.table) if saves else None
    return render("run.estimate", analysis.estimate(order.table, **order.options), plain, analysis)
