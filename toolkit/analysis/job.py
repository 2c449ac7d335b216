"""A run in the background, on a thread and an event loop of its own."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from toolkit.analysis.asker import Asker
from toolkit.analysis.assembly import assemble, result_of
from toolkit.analysis.engine import Engine
from toolkit.analysis.estimate import pace_of
from toolkit.analysis.memory import Memory
from toolkit.analysis.plan import Plan
from toolkit.analysis.result import About, Result
from toolkit.analysis.tally import Tally
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, warn
from toolkit.models import Meter, Usage
from toolkit.progress import money, progress_bar
from toolkit.store import runs, upkeep
from toolkit.waiting import in_thread

_CANCELLED = "The run was cancelled."


@dataclass(frozen=True)
class Progress:
    """Counts of rows or groups. `state` is running, paused, finished, cancelled or stopped."""

    state: str
    total: int
    done: int
    failed: int
    skipped: int
    pending: int
    rate: float
    seconds_left: float | None
    usage: Usage
    reason: str


class Job:
    """Made by `Analysis.start`. Its methods may be called from any thread."""

    def __init__(
        self,
        plan: Plan,
        *,
        max_usd: float | None = None,
        cache: bool = True,
        batch: bool = False,
        portion: float | None = None,
    ) -> None:
        """With a `portion` of the rate limit, it is a part of a larger run, and not in history."""
        analysis = plan.analysis
        analysis.model.key()
        if batch and analysis.model.is_local:
            raise ToolkitError("The embedded model has no Batch API. Run without batch.")
        self._batch, self._portion = batch, portion
        self._plan, self._tally = plan, Tally(plan)
        self._meter = Meter(analysis.model, max_usd)
        self._memory = Memory(analysis.model, analysis.preset.expected_json, enabled=cache)
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        address, prompt = analysis.model.address, plan.prompt.template
        self._about = About(
            runs.new_run_id(), started, plan.source, address, prompt, self._meter.max_usd, batch
        )
        self._launch()

    def pause(self) -> None:
        """Start no more calls. Those in flight still bring their answers."""
        self._paused = True
        self._signal(self._engine.asker.pause)

    def resume(self) -> None:
        self._paused = False
        self._signal(self._tally.restart_clock)
        self._signal(self._engine.asker.resume)

    def cancel(self) -> None:
        """Stop within a second. What was finished is kept, and `retry` goes on from there."""
        self._engine.cancelled = True
        self._stop(_CANCELLED)

    def retry(self, max_usd: float | None = None) -> None:
        """Ask again for just the failed and pending rows. `max_usd` is a new budget for all."""
        if self._engine.asker.stopped.is_set() or self._engine.cancelled:
            wait([self._ending])
        if not self._ending.done():
            raise ToolkitError("The job is still running. Wait for it, or cancel it first.")
        if max_usd is not None:
            self._meter.set_budget(max_usd)
            self._about = replace(self._about, max_usd=self._meter.max_usd)
        self._tally.forget_failures()
        self._launch()

    @property
    def progress(self) -> Progress:
        state, tally = self._state(), self._tally
        done, failed = tally.done, tally.failed
        pending = tally.total - tally.skipped - done - failed
        rate = tally.rate() if state == "running" else 0.0
        counts = (tally.total, done, failed, tally.skipped, pending)
        left = pending / rate if rate else None
        return Progress(state, *counts, rate, left, self._usage(), self._engine.asker.reason)

    def snapshot(self) -> Result:
        """The result so far, with the unanswered rows `pending`."""
        about = replace(self._about, stopped=self._engine.asker.reason)
        return result_of(self._plan, self._tally.outcomes.copy(), about, self._usage())

    def latest(self, count: int = 10) -> pd.DataFrame:
        """The rows finished last, newest first: cheap enough to show many times a second."""
        slots = list(self._tally.latest.copy())[::-1][:count]
        units = np.flatnonzero(np.isin(self._plan.slots, slots))
        firsts = dict(
            zip(self._plan.slots[units[::-1]].tolist(), units[::-1].tolist(), strict=True)
        )
        return assemble(self._plan, self._tally.outcomes, [firsts[slot] for slot in slots])

    def wait(self, timeout: float | None = None) -> Result | None:
        """The result once the job has ended, however it did. None if it is still going."""
        return self._ending.result() if wait([self._ending], timeout).done else None

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the end, as a Future does. A run that ended early raises `RunStopped`."""
        result = self._ending.result(timeout)
        if self._unsaved:
            warn(f"This run is not in the history. {self._unsaved}")
        if result.about.stopped:
            raise RunStopped(f"{result.about.stopped} {result.headline()}.", result)
        if self._tally.failed:
            cause = result.frame["error"][result.frame["status"] == "error"].iloc[0]
            warn(f"{result.headline()}. The first failure: {cause}")
        return result

    def follow(self) -> Result:
        """`result`, with a progress bar meanwhile. An interrupt stops the job."""
        try:
            self._show_progress()
        except KeyboardInterrupt:
            self._stop(_CANCELLED)  # not at the provider: restarting a kernel interrupts it too
            result = self._ending.result()
            raise RunInterrupted(f"{result.headline()}. Run again to go on.", result) from None
        return self.result()

    def __repr__(self) -> str:
        now = self.progress
        return f"<Job {now.state}: {now.done:,} of {now.total:,} done, {now.failed:,} failed>"

    def _show_progress(self) -> None:
        tally, unit = self._tally, "group" if self._plan.groups else "row"
        with progress_bar(self._plan.analysis.preset.name, total=tally.total, unit=unit) as bar:
            ended = False
            while not ended:
                ended = self.wait(0.1) is not None
                cost, failed = self._meter.usage.cost_usd, tally.failed
                notes = [f"{failed:,} failed" if failed else "", money(cost) if cost else ""]
                bar.set_postfix_str(", ".join(filter(None, notes)), refresh=False)
                bar.update(tally.done + failed + tally.skipped - bar.n)

    def _launch(self) -> None:
        model, portion = self._plan.analysis.model, self._portion or 1
        asker = Asker(model, self._memory, self._meter, portion=portion, batch=self._batch)
        engine = Engine(self._plan, self._tally, asker)
        with closing(self._memory):
            engine.check_not_submitted()
        self._engine = engine
        self._loop = asyncio.new_event_loop()
        self._paused, self._unsaved = False, ""
        self._since: float | None = time.monotonic()
        self._ending: Future[Result] = in_thread(self._attempt, self._engine)

    def _attempt(self, engine: Engine) -> Result:
        requests = self._meter.usage.requests
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(engine.run())
        self._meter.usage.seconds, self._since = self._usage().seconds, None
        if engine.asker.reason == _CANCELLED and not self._tally.pending():
            engine.asker.reason = ""
        if engine.asker.client:
            calls = self._meter.usage.requests - requests
            pace = pace_of(engine.asker.client, self._meter.usage, calls, engine.calling_seconds)
            self._about = replace(self._about, pace=pace or self._about.pace)
        return self.snapshot() if self._portion else self._saved(self.snapshot())

    def _saved(self, result: Result) -> Result:
        try:
            runs.save_run(result.run_id, *result.stored())
            upkeep.keep_within_cap()
        except ToolkitError as error:
            self._unsaved = str(error)
        return result

    def _state(self) -> str:
        if not self._ending.done():
            return "paused" if self._paused else "running"
        reason = self._engine.asker.reason
        if reason.startswith(_CANCELLED):
            return "cancelled"
        return "stopped" if reason or self._ending.exception() else "finished"

    def _usage(self) -> Usage:
        usage, since = self._meter.usage, self._since
        return replace(usage, seconds=usage.seconds + (time.monotonic() - since if since else 0))

    def _stop(self, reason: str) -> None:
        self._signal(partial(self._engine.asker.stop, reason))

    def _signal(self, action: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop is closed: the job has ended
            self._loop.call_soon_threadsafe(action)
