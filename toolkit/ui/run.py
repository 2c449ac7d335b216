"""Step 5: the estimate, the run and its progress."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import ipywidgets as widgets
import pandas as pd

from toolkit.analysis import Analysis, Estimate, Job, Progress, Result
from toolkit.errors import RunStopped, ToolkitError
from toolkit.progress import duration, money
from toolkit.ui import markup
from toolkit.ui.controls import button, field, number, row, show, stack
from toolkit.ui.rows import rows_html
from toolkit.ui.savings import Savings
from toolkit.ui.step import Notice, Step, Task
from toolkit.waiting import in_thread

TRIAL = 5
_REFRESH_SECONDS = 0.2
_ACTIVE = ("running", "paused")


@dataclass(frozen=True, eq=False)
class Order:
    """All that decides a run."""

    analysis: Analysis
    table: pd.DataFrame
    limit: int | None
    max_usd: float | None
    batch: bool

    def continues(self, earlier: "Order") -> bool:
        """Whether a retry of the earlier run is what the choices now say."""
        return (
            self.table is earlier.table
            and (self.analysis, self.batch) == (earlier.analysis, earlier.batch)
            and self.analysis.model.api_key == earlier.analysis.model.api_key
            and (self.max_usd is not None or earlier.max_usd is None)
        )


class RunPanel(Step):
    """Runs what `recipe` gives, in the background. `result` is the last run's, once it ends."""

    def __init__(self, recipe: Callable[[], tuple[Analysis, pd.DataFrame]]) -> None:
        super().__init__()
        self._recipe = recipe
        self.job: Job | None = None
        self.ran: Order | None = None
        self.result: Result | None = None
        self._state = "idle"
        self._forecast = Notice()
        self._estimating, self._starting = Task(self._forecast), Task(self.notice)
        self._ending = Task(self.notice)
        self.limit = widgets.Text(placeholder="all")
        self.budget = widgets.Text(placeholder="no limit")
        self.savings = Savings(self.notice, self.refresh)
        self.start = button("Start", "play", "primary")
        self.trial = button(f"Try on {TRIAL} rows", "flask")
        self.pause, self.resume = button("Pause", "pause"), button("Resume", "play", "primary")
        self.cancel, self.retry = button("Cancel", "stop"), button("Retry failed", "repeat")
        self._estimate, self._progress, self._latest = (widgets.HTML() for _ in range(3))
        self._limit_field = field("Only the first … rows", self.limit)
        actions = row(self.start, self.trial, self.pause, self.resume, self.cancel, self.retry)
        self._lay_out(
            self._forecast,
            self._estimate,
            row(
                self._limit_field, field("Budget, in US dollars", self.budget), *self.savings.fields
            ),
            self.savings.about,
            stack(actions, self.notice, self._progress, self._latest, style="section"),
        )
        self.on(self.limit, self.refresh)
        self.on(self.start, lambda: self._start(self.order))
        self.on(self.trial, lambda: self._start(replace(self.order, limit=TRIAL, batch=False)))
        self.on(self.pause, partial(self._signal, Job.pause))
        self.on(self.resume, self._resume)
        self.on(self.cancel, partial(self._signal, Job.cancel))
        self.on(self.retry, self._retry)
        self._enter("idle")

    @property
    def order(self) -> Order:
        limit, budget = number(self.limit, "The number of rows"), number(self.budget, "The budget")
        return Order(*self._recipe(), limit, budget, self.savings.batch)

    @property
    def active(self) -> bool:
        return self._state in _ACTIVE

    def refresh(self) -> None:
        """Estimate the run that the choices now describe."""
        with self._forecast.acting():
            self._estimating.drop()
            self._estimate.value = ""
            try:
                order = self.order
            except ToolkitError as error:
                self._forecast.say(str(error), "warning")
                return
            unit = _unit(order.analysis)
            self.trial.description = f"Try on {TRIAL} {unit}s"
            self._limit_field.children[0].value = markup.text(f"Only the first … {unit}s", "label")
            work = partial(order.analysis.estimate, order.table, order.limit, batch=order.batch)
            self._estimating.start(work, partial(self._estimated, unit), "Estimating…")

    def _estimated(self, unit: str, estimate: Estimate) -> None:
        self._estimate.value = _estimate_html(estimate, unit)

    def _start(self, order: Order) -> None:
        def launch() -> Job:
            try:
                return order.analysis.start(
                    order.table, order.limit, order.max_usd, batch=order.batch
                )
            except Exception:
                self._enter(before)
                raise

        before = self._state
        if before not in (*_ACTIVE, "starting"):  # a double click must not pay twice
            self._enter("starting")
            self._starting.start(launch, partial(self._follow, order), "Preparing the rows…")

    def _retry(self) -> None:
        order = self.order
        if self.job and self.ran and self._state == "unfinished":
            if not order.continues(self.ran):
                raise ToolkitError(
                    "The choices have changed since this run. Press Start: answers that still "
                    "apply come from the cache, at no cost."
                )
            self.job.retry(order.max_usd)
            self._follow(replace(order, limit=self.ran.limit), self.job)

    def _resume(self) -> None:
        order = self.order
        if self.ran and not (order.continues(self.ran) and order.max_usd == self.ran.max_usd):
            raise ToolkitError(
                "The choices have changed since this run began. Undo that, or Cancel and Start: "
                "answers that still apply come from the cache, at no cost."
            )
        self._signal(Job.resume)

    def _signal(self, action: Callable[[Job], None]) -> None:
        if self.job and self.active:
            action(self.job)
            self._draw(self.job)

    def _follow(self, order: Order, job: Job) -> None:
        self.job, self.ran = job, order
        self._estimating.drop()
        self._forecast.clear()
        self._enter("running")
        in_thread(self._watch, job)

    def _watch(self, job: Job) -> None:
        while job.progress.state in _ACTIVE:
            with self.notice.acting():
                self._draw(job)
            time.sleep(_REFRESH_SECONDS)
        self._ending.start(partial(self._collect, job), partial(self._ended, job))

    def _collect(self, job: Job) -> Result:
        try:
            return job.result()
        except RunStopped as stop:
            finished: Result = stop.result
            return finished
        except Exception:
            self._enter("unfinished")
            raise

    def _ended(self, job: Job, result: Result) -> None:
        self.result, now = result, job.progress
        self._draw(job)
        self._enter("unfinished" if now.failed or now.pending else "idle")
        self.retry.description = "Go on" if now.pending else "Retry failed"
        if now.reason:
            kind = "error" if now.state == "stopped" else "info"
            self.notice.say(f"{now.reason} Finished answers are kept.", kind)
        self.refresh()
        self._changed()

    def _draw(self, job: Job) -> None:
        assert self.ran
        now, analysis = job.progress, self.ran.analysis
        if now.state in _ACTIVE:
            self._enter(now.state)
        self._progress.value = _progress_html(now, analysis)
        latest = job.latest(5)
        title = markup.text("Finished last", "label")
        self._latest.value = title + rows_html(latest, longest=110) if len(latest) else ""

    def _enter(self, state: str) -> None:
        self._state = state
        for control in (self.start, self.trial):
            show(control, not self.active)
            control.disabled = state == "starting"
        show(self.pause, state == "running")
        show(self.resume, state == "paused")
        show(self.cancel, self.active)
        show(self.retry, state == "unfinished")


def _unit(analysis: Analysis) -> str:
    return "group" if analysis.group_by else "row"


def _estimate_html(estimate: Estimate, unit: str) -> str:
    def span(ends: tuple[float, float] | None, shown: Callable[[float], str]) -> str:
        return " – ".join(dict.fromkeys(map(shown, ends))) if ends else "unknown"

    tokens = f"about {estimate.input_tokens + estimate.output_tokens:,} tokens"
    seconds = span(estimate.seconds, duration) if estimate.requests else "none"
    return markup.tiles(
        [
            (f"{unit.title()}s", f"{estimate.rows:,}", f"{estimate.skipped:,} blank, not sent"),
            ("Requests to make", f"{estimate.requests:,}", f"{estimate.cached:,} are in the cache"),
            (
                "Estimated cost",
                span(estimate.cost_usd, money),
                tokens if estimate.cost_usd else "give prices under Model",
            ),
            ("Estimated time", seconds, "" if estimate.seconds else "a trial will tell"),
        ]
    )


def _progress_html(now: Progress, analysis: Analysis) -> str:
    usage, total = now.usage, now.total or 1
    loading = analysis.model.is_local and now.state == "running" and not usage.requests
    facts = [
        "loading the model" if loading else "",
        f"{now.failed:,} failed" if now.failed else "",
        f"{now.skipped:,} blank" if now.skipped else "",
        f"{duration(now.seconds_left)} left" if now.seconds_left else "",
        "" if now.state in _ACTIVE else f"took {duration(usage.seconds)}",
        markup.count(usage.requests, "request"),
        "cost unknown" if usage.cost_usd is None else f"{money(usage.cost_usd)} spent",
    ]
    headline = (
        f"{now.state.title()}: {now.done:,} of {markup.count(now.total, _unit(analysis))} done"
    )
    words = markup.text(headline, "title") + markup.text(" · ".join(filter(None, facts)), "muted")
    parts = ((now.done, "done"), (now.failed, "failed"), (now.skipped, "skipped"))
    bar = markup.meter(*((rows / total, style) for rows, style in parts))
    return markup.box("progress", markup.box("spread", words), bar)
