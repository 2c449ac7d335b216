"""Load a folder of sources, steps and scenarios, and run them."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import pandas as pd

from toolkit import charts
from toolkit.config import blamed_on, choose, expand_env, explain, read_config, validated
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, check_format, warn, within
from toolkit.files import StrPath
from toolkit.progress import progress_bar
from toolkit.scenarios.call import STOPPED, Connector, Context, Rows
from toolkit.scenarios.functions import TYPES
from toolkit.scenarios.parameters import special_defaults_for
from toolkit.scenarios.planning import OUTERVISION, Parameters, PlannedStep, Scenario, Step
from toolkit.sql import expand_address
from toolkit.waiting import in_thread

FORMAT = 1
MAX_DEPTH = 8
KINDS = ("source", "step", "scenario")
_TICK = 0.25
_REPORTED = ["data_name", "step_name", "status", "rows", "started", "finished", "seconds", "error"]


@dataclass
class StepState:
    """The state of one step, as shown in `run.steps`. Some steps report `progress` as they run."""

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
    """A dict of the steps' output DataFrames, by the name that the scenario gives each output.

    Asking for a missing name raises an error that says why it is missing.
    """

    def __init__(self, states: Mapping[str, StepState]) -> None:
        self._states = states

    def __missing__(self, name: str) -> NoReturn:
        if not (state := self._states.get(name)):
            raise MissingFrame(
                f"There is no data set {name!r}. The data names are {list(self._states)}."
            )
        if state.status == "done":
            raise MissingFrame(
                f"The rows of {name!r} were not kept. To keep them, give its step show: true."
            )
        raise MissingFrame(
            f"There is no data set {name!r}: its step is {state.status}. {state.error}"
        )


class ScenarioRun:
    """One run of a scenario, as returned by `Library.run`.

    `frames` holds the rows of each finished step that has `show: true`. `results` holds the
    `Result` of each `analyze` step, even of one that failed or was cancelled. Both are keyed by the
    step's data name. A step that runs once for each row (`apply`) has numbered results, such as
    "answers 1".
    """

    def __init__(self, scenario: Scenario, parameters: Mapping[str, Any], context: Context) -> None:
        self.scenario = scenario
        self.states = {e.data_name: StepState(e.data_name, e.step_name) for e in scenario.entries}
        self.frames = Frames(self.states)
        self.results: dict[str, Any] = {}
        self._planned = scenario.plan(parameters, context)
        self._stopping = context.stopping

    @property
    def status(self) -> str:
        """The run's status: `running`, `done` if every step succeeded, `failed` or `cancelled`."""
        statuses = {state.status for state in self.states.values()}
        if statuses & {"waiting", "running"}:
            return "running"
        if statuses <= {"done"}:
            return "done"
        return "failed" if "failed" in statuses else "cancelled"

    @property
    def steps(self) -> pd.DataFrame:
        """A table of each step's status, rows, times and error, in the scenario's order."""
        lines = (asdict(state) | {"seconds": state.seconds} for state in self.states.values())
        return Rows(lines, _REPORTED).frame()[_REPORTED]

    @property
    def failure(self) -> str:
        """A message that lists the steps that failed or were cancelled. Empty if there are none."""
        ended = (s for s in self.states.values() if s.status in ("failed", "cancelled"))
        reasons = "\n".join(f"{s.data_name} (step {s.step_name}): {s.error}" for s in ended)
        fate = "was cancelled" if self.status == "cancelled" else "failed"
        return f"Scenario {self.scenario.name!r} {fate}.\n{reasons}" if reasons else ""

    def raise_for_status(self) -> None:
        """Raise `RunStopped` if any step failed. Call it in a scheduled job, so that the job fails.

        Example:
            run = library.run("monthly", {"period": "202610", "model": "gpt-4.1-mini"})
            run.raise_for_status()
        """
        if self.failure:
            raise RunStopped(self.failure, self)

    def cancel(self) -> None:
        """Stop the run once the calls under way have finished. It can be called from any thread."""
        self._stopping.set()

    def _finish(self, on_change: Callable[[Self], object] | None = None) -> dict[str, Rows]:
        """Run all the remaining steps, and return the rows of each one that succeeded, by name.

        Unlike `frames`, this includes the steps that have `show: false`.
        """
        data: dict[str, Rows] = {}
        running: dict[Future[Rows], str] = {}
        try:
            while True:
                for name in self._start_ready(data):
                    running[in_thread(self._planned[name].run, data)] = name
                if on_change:
                    on_change(self)
                if not running:
                    return data
                done = wait(running, _TICK, FIRST_COMPLETED).done
                for name in running.values():
                    self.states[name].progress = self._planned[name].progress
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
            if state.status == "waiting" and data.keys() >= set(self._planned[name].needs):
                state.status, state.started = "running", datetime.now(UTC)
                yield name

    def _record(self, name: str, future: Future[Rows], data: dict[str, Rows]) -> None:
        state = self.states[name]
        state.finished, state.progress = datetime.now(UTC), ""
        if error := future.exception():
            state.status = "cancelled" if self._stopping.is_set() else "failed"
            state.error = explain(error)
            self._keep_results(name, self._planned[name].results)
            self._skip_dependants(name, name)
            return
        rows = data[name] = future.result()
        if any(entry.show and entry.data_name == name for entry in self.scenario.entries):
            self.frames[name] = rows.frame()
        self._keep_results(name, rows.results)
        state.status, state.rows = "done", len(rows)

    def _keep_results(self, name: str, results: list[Any]) -> None:
        for number, result in enumerate(results, 1):
            self.results[f"{name} {number}" if results[1:] else name] = result

    def _skip_dependants(self, name: str, cause: str) -> None:
        for dependant, state in self.states.items():
            if name in self._planned[dependant].needs and state.status == "waiting":
                fate = "failed" if self.states[cause].status == "failed" else "was cancelled"
                state.status, state.error = "skipped", f"It needs {cause!r}, which {fate}."
                self._skip_dependants(dependant, cause)

    def _abandon(self) -> None:
        self.cancel()
        for state in self.states.values():
            if state.status in ("waiting", "running"):
                state.status = "cancelled" if state.started else "skipped"
                state.error = STOPPED
                state.finished = state.started and datetime.now(UTC)


def load(folder: StrPath) -> "Library":
    """Open a folder of sources, steps and scenarios.

    The files are read each time they are used, so your edits take effect at once.

    Args:
        folder: The folder that holds `sources`, `steps` and `scenarios`.

    Example:
        library = toolkit.scenarios.load("data/monthly")
    """
    path = Path(folder).expanduser().resolve()
    if not (path / "steps").is_dir():
        raise ToolkitError(
            f"{path} is not a library: it needs the folders sources, steps and scenarios."
        )
    return Library(path)


class Library:
    """A folder of sources, steps and scenarios, opened by `load`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(
        self,
        scenario: str,
        parameters: Parameters = None,
        *,
        client_ip: str = "127.0.0.1",
        on_change: Callable[[ScenarioRun], object] | None = None,
    ) -> ScenarioRun:
        """Run a scenario. If a step fails, this warns and returns all that was finished.

        Args:
            scenario: The name of the scenario's file, without the extension.
            parameters: The parameters' values by name. To set one for a single step, use the key
                "<step index>:<name>".
            client_ip: The IP address to use for a parameter whose default is `client_ip`.
            on_change: A callback to use instead of the progress bar. It is called with the run when
                a step starts or ends, and a few times a second in between, on the calling thread.

        Example:
            run = library.run("monthly", {"period": "202610", "model": "gpt-4.1-mini"})
            run.frames["answers"]
        """
        run = ScenarioRun(self.scenario(scenario), parameters or {}, self._context(client_ip))
        try:
            with progress_bar(
                scenario, total=len(run.states), unit="step", disable=bool(on_change), miniters=0
            ) as bar:
                run._finish(on_change or partial(_show, bar))
        except KeyboardInterrupt:
            raise RunInterrupted(f"Scenario {scenario!r} was interrupted.", run) from None
        if run.failure:
            warn(run.failure)
        return run

    def run_step(
        self, step: str, parameters: Parameters = None, *, client_ip: str = "127.0.0.1"
    ) -> pd.DataFrame:
        """Run one step, and return its rows.

        Args:
            step: The name of the step's file, without the extension.
            parameters: The parameters' values by name. If the step reads other data sets, pass them
                under the key `__outervision__`, as a dict of DataFrames by data name.
            client_ip: The IP address to use for a parameter whose default is `client_ip`.

        Example:
            library.run_step("read_visits")
        """
        supplied, context = dict(parameters or {}), self._context(client_ip)
        try:
            with blamed_on(f"Step {step!r}"):
                outer = validated(dict[str, Any], supplied.pop(OUTERVISION, {}), OUTERVISION)
                data = {name: Rows.of(rows) for name, rows in outer.items()}
                planned = PlannedStep(step, self._step(step), supplied, context, data)
                if missing := [name for name in planned.needs if name not in data]:
                    raise ToolkitError(
                        f"It needs the data set {missing[0]!r}. Give its rows in the parameter "
                        f"{OUTERVISION}."
                    )
                return planned.run(data).frame()
        finally:
            context.stopping.set()

    def check(self) -> pd.DataFrame:
        """Check every file in the library, and return a table with the status of each.

        A step that has `test_parameters` is also run with them.

        Example:
            library.check().query("status == 'failed'")
        """
        files = [(kind, name) for kind in KINDS for name in self._files(kind)]
        with ThreadPoolExecutor() as pool:
            lines = pool.map(lambda file: self._check(*file), files)
            report = Rows(lines, ["kind", "name", "status", "rows", "error"]).frame()
        if failed := list(report["name"][report["status"] == "failed"]):
            warn(f"These failed the check: {', '.join(failed)}. The report says why.")
        return report

    def defaults(self, scenario: str) -> dict[str, Any]:
        """Return a scenario's parameters with their default values, or None where there is none.

        Args:
            scenario: The name of the scenario's file, without the extension.

        Example:
            print(library.defaults("monthly"))
        """
        fields, special_defaults = self.scenario(scenario).fields, self._context().special_defaults
        return {name: parameter.default_for(special_defaults) for name, parameter in fields.items()}

    def _source(self, name: str) -> Connector:
        where, content = self._read("source", name)
        with within(where):
            shape, _ = choose("type", content.get("type"), TYPES)
            for key in content.keys() - Connector.model_fields.keys():
                if isinstance(content[key], str):
                    is_address = (content["type"], key) == ("sql", "url")
                    content[key] = (expand_address if is_address else expand_env)(content[key])
        return validated(shape, content, where)

    def _step(self, name: str) -> Step:
        where, content = self._read("step", name)
        return validated(Step, content, where)

    def scenario(self, name: str) -> Scenario:
        """Load and check a scenario, together with its steps.

        Args:
            name: The name of the scenario's file, without the extension.

        Example:
            library.scenario("monthly").fields
        """
        where, content = self._read("scenario", name)
        with within(where):
            return Scenario(name, content, self._step)

    def __repr__(self) -> str:
        listed = (f"  {kind}s: {', '.join(self._files(kind)) or 'none'}" for kind in KINDS)
        return "\n".join([f"Library {self.folder}", *listed])

    def _context(self, client_ip: str = "127.0.0.1") -> Context:
        return Context(self.folder, special_defaults_for(client_ip), self._source, self._nest)

    def _nest(
        self, scenario: str, parameters: Mapping[str, Any], wanted: str, outer: Context
    ) -> Callable[[], Rows]:
        if outer.depth >= MAX_DEPTH:
            raise ToolkitError(
                f"Scenarios are nested over {MAX_DEPTH} deep. Does {scenario!r} run itself?"
            )
        run = ScenarioRun(
            self.scenario(scenario), parameters, replace(outer, depth=outer.depth + 1)
        )
        choose("result_data_name", wanted, run.states)

        def finish() -> Rows:
            data = run._finish()
            run.raise_for_status()
            return data[wanted]

        return finish

    def _files(self, kind: str) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for file in sorted((self.folder / f"{kind}s").glob("[!.]*")):
            if file.suffix.lower() in (".json", ".yaml", ".yml"):
                files.setdefault(file.stem, []).append(file)
        return files

    def _read(self, kind: str, name: str) -> tuple[str, dict[str, Any]]:
        file, *twins = choose(kind, name, self._files(kind))
        if twins:
            raise ToolkitError(f"{file.name} and {twins[0].name} name the same {kind}. Keep one.")
        content = read_config(file)
        check_format(str(file), content.pop("format", FORMAT), FORMAT)
        return f"{kind}s/{file.name}", content

    def _check(self, kind: str, name: str) -> dict[str, Any]:
        line: dict[str, Any] = {"kind": kind, "name": name, "status": "valid", "error": ""}
        try:
            if kind == "source":
                self._source(name)
            elif kind == "scenario":
                self.scenario(name).plan(None, self._context())
            elif (parameters := self._step(name).test_parameters) is not None:
                line |= {"status": "done", "rows": len(self.run_step(name, parameters))}
            else:
                PlannedStep(name, self._step(name), None, self._context(), ())
        except ToolkitError as error:
            line |= {"status": "failed", "error": explain(error)}
        return line


def _show(bar: Any, run: ScenarioRun) -> None:
    states = run.states.values()
    running = (f"{s.data_name} {s.progress}".strip() for s in states if s.status == "running")
    bar.set_postfix_str(", ".join(running), refresh=False)
    bar.update(sum(state.status == "done" for state in states) - bar.n)
