"""Running a scenario's tasks, each as soon as those that it needs are done."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, NoReturn

import pandas as pd

from toolkit import charts
from toolkit.config import explain
from toolkit.errors import RunStopped, ToolkitError, unknown
from toolkit.scenarios.call import STOPPED, Context
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.scenario import Scenario
from toolkit.waiting import in_thread

_TICK = 0.25


@dataclass
class State:
    """One line of `run.steps`. `progress` says how far a running step is, where it can tell."""

    data_name: str
    step_name: str
    status: str = "waiting"
    rows: int | None = None
    started: datetime | None = None
    finished: datetime | None = None
    error: str = ""
    progress: str = ""

    @property
    def seconds(self) -> float | None:
        end = self.finished or datetime.now(UTC)
        return (end - self.started).total_seconds() if self.started else None


class MissingFrame(ToolkitError, KeyError):
    __str__ = ToolkitError.__str__


class Frames(dict[str, pd.DataFrame]):
    """Asked for a frame that it lacks, it says why."""

    def __init__(self, states: Mapping[str, State]) -> None:
        self._states = states

    def __missing__(self, name: str) -> NoReturn:
        if not (state := self._states.get(name)):
            raise MissingFrame(str(unknown("data_name", name, self._states)))
        if state.status == "done":
            raise MissingFrame(f"{name!r} is not kept. Set show: true on it in the scenario.")
        raise MissingFrame(f"There is no {name!r}: its step is {state.status}. {state.error}")


class Run:
    """One run of a scenario. `frames` holds the finished steps that have `show: true`."""

    def __init__(self, scenario: Scenario, parameters: Mapping[str, Any], context: Context) -> None:
        self.scenario = scenario
        self.states = {e.data_name: State(e.data_name, e.step.name) for e in scenario.entries}
        self.frames = Frames(self.states)
        self._tasks = scenario.plan(parameters, context)
        self._stopping = context.stopping

    @property
    def status(self) -> str:
        """`running`, then `done` if every step is, else `failed`."""
        statuses = {state.status for state in self.states.values()}
        if statuses & {"waiting", "running"}:
            return "running"
        return "done" if statuses <= {"done"} else "failed"

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's status, rows, times and error, in the scenario's order."""
        lines = (asdict(state) | {"seconds": state.seconds} for state in self.states.values())
        columns = ["data_name", "step_name", "status", "rows"]
        columns += ["started", "finished", "seconds", "error"]
        return Rows(lines, columns).frame()[columns]

    @property
    def failure(self) -> str:
        """What went wrong, in words; empty if nothing did."""
        failed = (state for state in self.states.values() if state.status == "failed")
        reasons = "\n".join(f"{s.data_name} (step {s.step_name}): {s.error}" for s in failed)
        return f"Scenario {self.scenario.name!r} failed.\n{reasons}" if reasons else ""

    def raise_for_status(self) -> None:
        """Raise `RunStopped` if any step failed, as an unattended job should."""
        if self.failure:
            raise RunStopped(self.failure, self)

    def cancel(self) -> None:
        """Start no more calls. It is safe from any thread; calls under way are waited for."""
        self._stopping.set()

    def finish(self, on_change: Callable[["Run"], object] | None = None) -> dict[str, Rows]:
        """Run to the end, and return the rows of every step that is done, shown or not."""
        data: dict[str, Rows] = {}
        running: dict[Future[Rows], str] = {}
        try:
            while True:
                for name in self._start_ready(data):
                    running[in_thread(self._tasks[name].run, data)] = name
                if on_change:
                    on_change(self)
                if not running:
                    return data
                done = wait(running, _TICK, FIRST_COMPLETED).done
                for name in running.values():
                    self.states[name].progress = self._tasks[name].progress
                for future in done:
                    self._record(running.pop(future), future, data)
        except BaseException:
            self._abandon()
            raise

    def __repr__(self) -> str:
        return self._summary().to_string(index=False)

    def _repr_html_(self) -> str:
        failed = [state.status == "failed" for state in self.states.values()]
        return charts.panel(charts.table(self._summary(), longest=2000, failed=failed))

    def _summary(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "data": state.data_name,
                "step": state.step_name,
                "status": state.status,
                "rows": "" if state.rows is None else f"{state.rows:,}",
                "time": "" if state.seconds is None else f"{state.seconds:.1f} s",
                "note": " ".join(state.error.split()) if state.error else state.progress,
            }
            for state in self.states.values()
        )

    def _start_ready(self, data: Mapping[str, Rows]) -> Iterator[str]:
        for name, state in self.states.items():
            if state.status == "waiting" and data.keys() >= set(self._tasks[name].needs):
                state.status, state.started = "running", datetime.now(UTC)
                yield name

    def _record(self, name: str, future: Future[Rows], data: dict[str, Rows]) -> None:
        state = self.states[name]
        state.finished, state.progress = datetime.now(UTC), ""
        if error := future.exception():
            state.status, state.error = "failed", explain(error)
            self._skip_dependants(name, name)
            return
        rows = data[name] = future.result()
        if any(entry.show and entry.data_name == name for entry in self.scenario.entries):
            self.frames[name] = rows.frame()
        state.status, state.rows = "done", len(rows)

    def _skip_dependants(self, name: str, cause: str) -> None:
        for dependant, state in self.states.items():
            if name in self._tasks[dependant].needs and state.status == "waiting":
                state.status, state.error = "skipped", f"It needs {cause!r}, which failed."
                self._skip_dependants(dependant, cause)

    def _abandon(self) -> None:
        self.cancel()
        for state in self.states.values():
            if state.status in ("waiting", "running"):
                state.status, state.error = "failed" if state.started else "skipped", STOPPED
                state.finished = state.started and datetime.now(UTC)
