"""The estimate, the budget, the run and its progress."""

import threading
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
from toolkit.models import Account, Budget, Model, prices_of
from toolkit.recipe import Cascade, Packing, SemanticCache
from toolkit.results import summary_of
from toolkit.ui.controls import Screen, box, number, row, show, stack, styled
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Choices, Listener, Notice, Pane, Taker
from toolkit.ui.rendering import error_text, part, render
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
    """The inputs of one run: the analysis, the table, and `options` for `Analysis.start`."""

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


class BudgetBox(widgets.HBox):
    """The control that sets one spending limit for all the model calls that the workbench makes.

    That covers runs, trial runs, connection tests and naming themes. They all add to one total, so
    a call is counted even if it ends after the user has clicked Cancel.
    """

    def __init__(self, notice: Notice, edited: Listener, charged: Listener) -> None:
        self.limit = notice.on(box("Budget, in US dollars", "no limit"), edited)
        self.balance = Screen(notice, reset=partial(self.start_from, 0))
        self._notice, self._edited, self._charged = notice, edited, charged
        self._redraw_due = threading.Lock()
        self.use(Account())
        super().__init__([self.limit, self.balance])

    @property
    def spent(self) -> float:
        return max(0.0, round(self.account.spent, 10))

    def use(self, account: Account) -> None:
        """Record further spending in `account`, and update the amount shown after each call."""
        self.account = account
        account.listeners.append(self._call_ended)

    def start_from(self, usd: float) -> None:
        self.account.charge(usd - self.account.spent)
        self._edited()

    @property
    def shared(self) -> Budget:
        """Return the workbench's budget, to pass as `max_usd` to work with several models."""
        return Budget(number(self.limit), self.account)

    def for_model(self, model: Model) -> Budget | None:
        """Return the budget to pass as `max_usd` for this model, or None for a local one."""
        limit = number(self.limit)
        if model.is_local:
            return None
        if limit is not None and prices_of(model) is None:
            raise ToolkitError(
                f"The budget cannot be enforced, as the prices of {model.name} are unknown. Type "
                "“Price in” and “Price out” under Model, or clear “Budget” under Run."
            )
        return Budget(limit, self.account)

    def draw(self) -> None:
        with suppress(ToolkitError):  # the estimate reports a budget that is not a number
            self.balance.draw("run.budget", self.spent, number(self.limit), self.limit.disabled)

    def _call_ended(self) -> None:
        """Schedule a redraw of the amount spent, after a model call has ended.

        The redraw happens later, so that the run's thread does not wait for the widgets.
        """
        if self._redraw_due.acquire(blocking=False):
            in_thread(self._redraw_soon)

    def _redraw_soon(self) -> None:
        time.sleep(_REFRESH_SECONDS)
        self._redraw_due.release()
        with self._notice.acting():
            self.draw()
            self._charged()


class RunPane(Pane):
    """The Run step: it shows a cost estimate, and runs the analysis in the background.

    `recipe` is a function that returns the analysis, table and options that the user has chosen.
    `result` holds the result of the last run.
    """

    _SAVED = ("scope", "size", "saving", "level", "limit")

    def __init__(
        self, recipe: Callable[[], RunOrder], to_report: Listener, to_failed: Taker
    ) -> None:
        super().__init__()
        self.job: Job | None = None
        self.result: Result | None = None
        self.ran: RunOrder | None = None
        # The user's choices when the run started. After a trial, they differ from `ran`.
        self.chosen_then: RunOrder | None = None
        self.budget_then: float | None = None
        # The choices that the estimate on screen is for.
        self._estimated: RunOrder | None = None
        self._recipe, self.state = recipe, "idle"
        self.scope = Menu("Rows", _SCOPES)
        self.size = box("How many", "400", "narrow")
        self.saving = Menu("Pay less with", [(way, way) for way in part("run.SAVINGS")])
        self.level = box("", "95", "narrow")
        self.budget = BudgetBox(self.notice, self._edited, self._changed)
        self.limit = self.budget.limit
        self.buttons = Screen(
            self.notice,
            start=self.start,
            trial=self._try,
            estimate=self.refresh,
            signal=self._signal,
            report=to_report,
        )
        self.failures = Screen(self.notice, failed=to_failed)
        self._estimate, self._about, self._progress, self._latest = (Notice() for _ in range(4))
        settings = [self.scope, self.size, self.saving, self.level]
        for control in settings:
            self._on(control, self._edited)
        outcome = stack(
            self.buttons, self.notice, self._progress, self.failures, self._latest, style="section"
        )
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
            raise ToolkitError(
                "The matcher costs nothing, so there is no cost to reduce. Under Run, set "
                "“Pay less with” to nothing."
            )
        if way not in _SHORTCUTS:
            return replace(order, options=options)
        if order.analysis.group_by:
            raise ToolkitError(
                f"You cannot use {way} when rows are grouped. Set “Pay less with” to nothing, or "
                "turn grouping off under Columns."
            )
        if (share := (number(self.level, least=50) or 95) / 100) >= 1:
            raise ToolkitError(f"“{self.level.description}” must be below 100, such as 95.")
        return RunOrder(replace(order.analysis, **_SHORTCUTS[way](share)), order.table, options)

    @property
    def active(self) -> bool:
        return self.state in (*_ACTIVE, "starting")

    def choices(self) -> Choices:
        # Calls in flight count as spent, since they are billed even if the kernel dies.
        return super().choices() | {"spent": max(0.0, round(self.budget.account.committed, 10))}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self.budget.start_from(max(float(choices["spent"]), self.budget.spent))

    def refresh(self) -> None:
        """Update the estimate, and clear the progress of an earlier run with other choices."""
        self.level.description, about = part("run.SAVINGS")[self.saving.value]
        self._about.draw("parts.text", about, "muted")
        show(self.level.description, self.level)
        show(self.scope.value, self.size)
        self.budget.draw()
        if self.active:
            return
        self._estimated = None
        self._enter(self.state)
        try:
            order = self.order
            if self.ran and not order.repeats(self.chosen_then):
                self._forget()
            self.budget.for_model(order.analysis.model)
            self._estimate.fill(partial(_estimate_html, order), "Estimating…")
            self._estimated = order
        except ToolkitError as error:
            self._estimate.background.drop()
            self._estimate.say(error_text(error), "warning")

    def check_estimate(self) -> None:
        """Remove the cost estimate from the screen if it is outdated, as after a file edit.

        A new estimate is not put in its place, since the user might click Start without noticing
        that the price has changed.
        """
        if self.active:
            return
        if not self._estimated or self._estimated.analysis.model.is_local:
            self.refresh()
        elif not self._is_estimated():
            self._estimate.background.drop()
            self._estimate.draw("run.stale")
            self.buttons.draw("run.buttons", "stale", TRIAL)

    def leave(self) -> None:
        """Forget the cost estimate, because the user has moved to another step."""
        self._estimated = None

    def start(self) -> None:
        if self._may_start():
            self._start(self.order)

    def follow(self, order: RunOrder | None, job: Job) -> None:
        """Show the progress of a running `job` until it ends.

        `order` holds the job's analysis, table and options. It is None if the job was started
        outside this panel.
        """
        self.job, self.ran = job, order
        if order is None:
            self.budget.use(job.account)
        self._estimate.background.drop()
        self._enter("running")
        self._changed()
        in_thread(self._watch, job)

    def _edited(self) -> None:
        self.refresh()
        self._changed()

    def _is_estimated(self) -> bool:
        with suppress(ToolkitError):
            return self.order.repeats(self._estimated)
        return False

    def _may_start(self) -> bool:
        if not self._estimated or self._estimated.analysis.model.is_local or self._is_estimated():
            return True
        self.check_estimate()
        return False

    def _forget(self) -> None:
        self.failures.html = ""
        for said in (self._progress, self._latest, self.notice):
            said.clear()
        self._enter("idle")

    def _try(self) -> None:
        if self._may_start():
            order = self._recipe()
            option = "limit" if order.analysis.group_by else "sample"
            self._start(replace(order, options={option: TRIAL}))

    def _start(self, order: RunOrder) -> None:
        if self.active:  # a double click must not pay twice
            return
        job = self.job
        before = self.state
        self.chosen_then, self.budget_then = self.order, number(self.limit)
        budget = self.budget.for_model(order.analysis.model)

        def launch() -> Job:
            if job and before in ("pending", "failed") and order.repeats(self.ran):
                job.retry(budget)
                return job
            return order.analysis.start(order.table, max_usd=budget, **order.options)

        self._enter("starting")
        self.failures.html = ""
        follow = partial(self.follow, order)
        self._background.start(launch, follow, "Preparing the rows…", lambda _: self._enter(before))

    def _signal(self, action: str) -> None:
        if action == "resume" and self.ran and not self.order.repeats(self.chosen_then):
            raise ToolkitError(
                "The choices have changed since this run began. Change them back to continue it, "
                "or choose Cancel and then Start. In a new run, "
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
        self.notice.draw("run.ending", now)
        self.failures.draw("parts.failures", summary_of(result).causes)
        self._edited()

    def _draw(self, job: Job) -> None:
        now = job.progress
        recipe = job.plan.recipe
        if now.state in _ACTIVE:
            self._enter(now.state)
        beat = int(time.monotonic()) if now.state in _ACTIVE else None
        self._progress.draw("run.progress", now, recipe, job.warnings, beat)
        self._latest.draw("run.latest", job.latest(5), recipe)
        self.budget.draw()

    def _enter(self, state: str) -> None:
        self.state = state
        self.buttons.draw("run.buttons", state, TRIAL)
        for name in self._SAVED:
            getattr(self, name).disabled = self.active


def _estimate_html(order: RunOrder) -> str:
    """Return the estimated cost and time of a run as HTML.

    If the run saves money by packing rows, sampling or the Batch API, the cost without those is
    shown too.
    """
    analysis = order.analysis
    saves = analysis.pack or order.options.keys() & {"sample", "batch"}
    estimate = analysis.estimate(order.table, **order.options)
    plain = replace(analysis, pack=None).estimate(order.table) if saves else None
    saved = estimate.saving_against(plain) if plain else 0
    return render("run.estimate", estimate, plain, saved, analysis)
