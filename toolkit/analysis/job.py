"""A run in the background, on a thread and an event loop of its own."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from toolkit.asking import (
    CANCELLED,
    Answerer,
    Asker,
    Engine,
    Outcome,
    Plan,
    Stop,
    Tally,
    answerers,
    by_matcher,
    fields_to_match,
    pace_of,
    stopped_askers,
)
from toolkit.checks import ColumnChecks, lessons_of
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, listening, warn
from toolkit.messages import Message
from toolkit.models import Account, Budget, Meter, Usage
from toolkit.progress import money, progress_bar
from toolkit.results import About, Result, assemble, result_of, run_of
from toolkit.store import Store, runs, upkeep
from toolkit.waiting import in_thread, off_loop

_alive: dict["Job", None] = {}  # the jobs that are running, or still have calls in flight


@dataclass(frozen=True)
class Progress:
    """How far a job has got. The counts are of rows, or of groups.

    Attributes:
        state: "running", "paused", "finished", "cancelled" or "stopped".
        skipped: The number of blank rows, which are not sent.
        non_answers: The number of rows such as "n/a", which are not sent and get no code.
        rate: The rows finished per second, recently.
        reason: Why the job ended early, as a sentence, or "".
        stop: Why the job ended early, as a `Stop` value (cancelled, out of budget, or an error), or
            None.
        waiting: What the job is waiting for, as a sentence, or "".
        budget: The most that the job may spend, in US dollars.
    """

    state: str
    total: int
    done: int
    failed: int
    skipped: int
    non_answers: int
    pending: int
    rate: float
    seconds_left: float | None
    usage: Usage
    reason: str
    stop: Stop | None
    waiting: str
    budget: float | None


class Job:
    """A run in the background, made by `Analysis.start`. Call its methods from any thread.

    `warnings` lists the run's warnings so far.

    Example:
        job = analysis.start("data/reviews.xlsx")
        print(job.progress)
    """

    def __init__(
        self,
        plan: Plan,
        store: Store,
        *,
        max_usd: float | Budget | None = None,
        cache: bool = True,
        batch: bool = False,
        portion: float | None = None,
        answerers: list[Answerer] | None = None,
    ) -> None:
        """Start getting the answers for the rows in `plan`, on a background thread.

        `portion` is given only if the rows are one partition of a run on Dask. It is the fraction
        of the provider's rate limit that this job may use. Such a job is not saved to the history
        of runs. `answerers` replaces the default list of functions that get the answers.
        """
        self.plan, model = plan, plan.recipe.model
        model.key()
        self._answerers = answerers or _answerers_for(plan)
        if batch:
            _check_batch(plan)
        self.warnings: list[str] = []
        self._store = store.for_one_run()
        self._cache, self._batch, self._portion = cache, batch, portion
        self._tally, self._meter = Tally(plan), Meter(model, max_usd)
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        where = (plan.source, model.address, plan.prompt.template)
        self._about = About(runs.new_run_id(), started, *where, self._meter.max_usd, batch)
        self._engines: list[Engine] = []  # a retry may start while earlier calls are in flight
        self._lock = threading.Lock()
        self._launch()

    @property
    def run_id(self) -> str:
        return self._about.run_id

    @property
    def account(self) -> Account:
        """The record of spending and budget that this job's model calls are charged to.

        Other work that was given the same budget shares it.
        """
        return self._meter.account

    def pause(self) -> None:
        """Start no more calls until `resume`. Calls that were already sent still finish.

        Example:
            job.pause()
        """
        self._paused = True
        self._signal(self._engine.asker.pause)

    def resume(self) -> None:
        """Continue after a pause.

        Example:
            job.resume()
        """
        self._paused = False
        self._signal(self._tally.restart_clock)
        self._signal(self._engine.asker.resume)

    def cancel(self) -> None:
        """Stop the job within a second. Use `retry` to continue it later.

        Calls that were already sent are billed, so their answers are still counted and cached.

        Example:
            job.cancel()
        """
        self._engine.cancels_batches = True
        self._stop()

    def retry(self, max_usd: float | Budget | None = None) -> None:
        """Continue a job that has ended, asking only about its failed and pending rows.

        Args:
            max_usd: A new budget for the whole job. What it has already spent counts towards it.

        Example:
            job.retry(max_usd=2)
        """
        if self._engine.asker.stopped.is_set() or self._stopping:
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
        """How far the job has got, and what it has spent."""
        state, tally, asker = self._state(), self._tally, self._engine.asker
        done, failed = tally.done, tally.failed
        pending = tally.total - tally.skipped - tally.non_answers - done - failed
        rate = tally.rate() if state == "running" else 0.0
        return Progress(
            state=state,
            total=tally.total,
            done=done,
            failed=failed,
            skipped=tally.skipped,
            non_answers=tally.non_answers,
            pending=pending,
            rate=rate,
            seconds_left=pending / rate if rate else None,
            usage=self._usage(),
            reason=asker.reason,
            stop=asker.cause,
            waiting=self._engine.waiting if state == "running" else "",
            budget=self._meter.max_usd,
        )

    def snapshot(self) -> Result:
        """Return the result so far, without waiting. Unanswered rows have the status `pending`.

        Example:
            job.snapshot().to_excel("so-far.xlsx")
        """
        about = replace(self._about, stopped=self._engine.asker.reason, notes=[*self._tally.notes])
        return result_of(self.plan, self._tally.outcomes.copy(), about, self._usage(), self._store)

    def latest(self, count: int = 10) -> pd.DataFrame:
        """The most recently finished rows, newest first. It is fast enough to call often.

        Args:
            count: How many rows to return, up to 100.

        Example:
            job.latest(5)
        """
        slots = list(dict.fromkeys(reversed(self._tally.latest.copy())))[:count]
        units = np.flatnonzero(np.isin(self.plan.slots, slots))[::-1]
        firsts = dict(zip(self.plan.slots[units].tolist(), units.tolist(), strict=True))
        return assemble(self.plan, self._tally.outcomes, [firsts[slot] for slot in slots])

    def wait(self, timeout: float | None = None) -> Result | None:
        """Wait for the job to end, and return its result even if it was stopped early.

        Args:
            timeout: The most seconds to wait. If the job is still running then, None is returned.

        Example:
            result = job.wait()
        """
        return self._ending.result() if wait([self._ending], timeout).done else None

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the job to end, and return its result. If it ended early, raise `RunStopped`.

        Args:
            timeout: The most seconds to wait, after which TimeoutError is raised.

        Example:
            result = job.result()
        """
        result = self._ending.result(timeout)
        for message in self.warnings:
            warn(message)
        if result.about.stopped:
            raise RunStopped(Message(result.about.stopped, f" {result.headline()}."), result)
        if self._tally.failed:
            cause = result.frame["error"][result.frame["status"] == "error"].iloc[0]
            warn(f"{result.headline()}. The first failure: {cause}")
        return result

    def follow(self) -> Result:
        """Show a progress bar until the job ends, and return its result, as `result` does.

        Ctrl-C stops the job.

        Example:
            result = job.follow()
        """
        try:
            show_progress(self)
        except KeyboardInterrupt:
            self._stop()  # batches are not cancelled, since a kernel restart also interrupts
            result = self._ending.result()
            raise RunInterrupted(f"{result.headline()}. Run again to go on.", result) from None
        return self.result()

    def settled(self) -> Result:
        """Wait until the job and all the requests that it sent have ended, and return its result.

        Unlike `wait`, after a cancel this includes the answers that were still on their way.

        Example:
            job.cancel()
            result = job.settled()
        """
        while self in _alive:
            time.sleep(0.02)
        return self._ending.result()

    def __repr__(self) -> str:
        now = self.progress
        return f"<Job {now.state}: {now.done:,} of {now.total:,} done, {now.failed:,} failed>"

    def _launch(self) -> None:
        recipe = self.plan.recipe
        options = {"cache": self._cache, "batch": self._batch}
        with closing(
            Asker(recipe.model, self._meter, self._store, portion=self._portion or 1, **options)
        ) as asker:
            engine = Engine(self.plan, self._tally, asker)
            engine.check_not_submitted()
        with self._lock, listening(self.warnings):
            if not self._engines:
                self._loop = asyncio.new_event_loop()
                in_thread(_serve, self._loop)
            self._engines.append(engine)
            self._engine, self._paused, self._stopping = engine, False, False
            self._since: float | None = time.monotonic()
            self._ending: Future[Result] = Future()
            _alive[self] = None
            asyncio.run_coroutine_threadsafe(self._attempt(engine, self._ending), self._loop)

    async def _attempt(self, engine: Engine, ending: Future[Result]) -> None:
        requests = self._meter.usage.requests

        async def hand_over() -> None:
            if engine is self._engine:
                self._note_end(engine, self._meter.usage.requests - requests)
                self._deliver(engine, await off_loop(self._saved_snapshot))

        try:
            await engine.run(self._answerers, hand_over)
            await hand_over()
        except BaseException as error:
            if not ending.done():
                ending.set_exception(error)
        finally:
            with self._lock:
                self._engines.remove(engine)
                if not self._engines:
                    del _alive[self]
                    self._loop.stop()

    def _note_end(self, engine: Engine, calls: int) -> None:
        asker, usage = engine.asker, self._meter.usage
        usage.seconds, self._since = self._usage().seconds, None
        if asker.cause is Stop.CANCELLED and not self._tally.pending():
            asker.cause, asker.reason = None, ""
        if asker.client:
            pace = pace_of(asker.client, usage, calls, engine.calling_seconds)
            self._about = replace(self._about, pace=pace or self._about.pace)

    def _deliver(self, engine: Engine, result: Result) -> None:
        """Make `result` available to whoever is waiting for the job.

        After a stop, this is called again if answers arrive for calls that were already sent.
        """
        with self._lock:
            if engine is self._engine:
                ending: Future[Result] = Future() if self._ending.done() else self._ending
                ending.set_result(result)
                self._ending = ending

    def _saved_snapshot(self) -> Result:
        result = self.snapshot()
        run = run_of(result)
        try:
            if not self._portion:
                self._store.save_run(run.run_id, *run.stored())
                for column in run.checkable:
                    ColumnChecks(run, column).save_extended_draws()
                upkeep.keep_within_cap(self._store)
        except ToolkitError as error:
            warn("This run could not be saved to the history. ", error)
        return result

    def _state(self) -> str:
        if not self._ending.done():
            return "paused" if self._paused else "running"
        cause = self._engine.asker.cause
        if cause is Stop.CANCELLED:
            return "cancelled"
        return "stopped" if cause or self._ending.exception() else "finished"

    def _usage(self) -> Usage:
        usage, since = self._meter.usage, self._since
        return replace(usage, seconds=usage.seconds + (time.monotonic() - since if since else 0))

    def _stop(self) -> None:
        self._stopping = True
        self._signal(partial(self._engine.asker.stop, Stop.CANCELLED, CANCELLED))

    def _signal(self, action: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop is closed: the job has ended
            if not self._ending.done():
                self._loop.call_soon_threadsafe(action)


def show_progress(job: Job) -> None:
    """Show a progress bar until the job ends."""
    tally, unit = job._tally, "group" if job.plan.groups else "row"
    with progress_bar(job.plan.recipe.preset.name, total=tally.total, unit=unit) as bar:
        ended, was_waiting = False, ""
        while not ended:
            ended = job.wait(0.1) is not None
            now = job.progress
            failed = f"{now.failed:,} failed" if now.failed else ""
            cost = money(now.usage.cost_usd) if now.usage.cost_usd else ""
            notes = ", ".join(filter(None, (failed, cost, now.waiting)))
            bar.set_postfix_str(notes, refresh=now.waiting != was_waiting)
            bar.update(now.total - now.pending - bar.n)
            was_waiting = now.waiting


def outcomes_of(job: Job) -> list[Outcome | None]:
    """Return the outcome so far of each distinct row of a job, or None where it is pending."""
    return job._tally.outcomes.copy()


def running_jobs() -> list[Job]:
    """The jobs of this process that are running or paused, oldest first.

    Example:
        for job in toolkit.analysis.running_jobs():
            job.cancel()
    """
    return [job for job in list(_alive) if not job._ending.done()]


def wait_for_calls(on_waiting: Callable[[str], object] = print) -> None:
    """Wait for the model calls that stopped jobs had already sent, so their answers are cached.

    The provider bills those calls in any case. Use this before a script ends, so that the answers
    are not lost.

    Args:
        on_waiting: Called once with a message that says how many calls are being waited for. It is
            not called if there are none.

    Example:
        job.cancel()
        toolkit.analysis.wait_for_calls()
    """
    ending = [job for job in list(_alive) if job._stopping or job._ending.done()]
    askers = [*stopped_askers, *(engine.asker for job in ending for engine in job._engines)]
    if calls := sum(asker.calls_in_flight for asker in askers):
        on_waiting(f"Waiting for {calls:,} calls that were already sent. Press Ctrl-C to quit now.")
    for job in ending:
        job.settled()
    while stopped_askers:
        time.sleep(0.02)


def _answerers_for(plan: Plan) -> list[Answerer]:
    if not plan.recipe.uses_matcher:
        return answerers(plan.recipe)
    fields_to_match(plan.recipe)  # refuses other fields before any work
    return [_by_taught_matcher]


async def _by_taught_matcher(engine: Engine) -> None:
    await by_matcher(engine, await off_loop(lessons_of, engine.plan, engine.asker.store))


def _check_batch(plan: Plan) -> None:
    if plan.recipe.model.is_local:
        raise ToolkitError(
            "The embedded model has no Batch API, as it runs on this machine. Run without batch."
        )
    if plan.recipe.shortcut:
        raise ToolkitError(
            "Provider batches cannot be combined with a cascade, a semantic cache or packing. "
            "Those need many rounds of calls, and each batch may take a day."
        )


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
