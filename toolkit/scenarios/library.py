"""A folder of sources, steps and scenarios."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.config import explain, read_config
from toolkit.errors import RunInterrupted, ToolkitError, check_format, warn, within
from toolkit.files import StrPath
from toolkit.progress import progress_bar
from toolkit.scenarios.call import Context
from toolkit.scenarios.parameters import Caller
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.run import Run
from toolkit.scenarios.scenario import OUTERVISION, Scenario
from toolkit.scenarios.shapes import choose, expect
from toolkit.scenarios.source import Source
from toolkit.scenarios.step import Parameters, Step, Task

FORMAT = 1
MAX_DEPTH = 8
KINDS = ("source", "step", "scenario")


def load(folder: StrPath) -> "Library":
    """The library in `folder`. Files are read when they are used, so an edit counts at once."""
    path = Path(folder).expanduser().resolve()
    if not (path / "steps").is_dir():
        raise ToolkitError(
            f"{path} is not a library: it needs the folders sources, steps and scenarios."
        )
    return Library(path)


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(
        self,
        scenario: str,
        parameters: Parameters = None,
        *,
        client_ip: str = "127.0.0.1",
        on_change: Callable[[Run], object] | None = None,
    ) -> Run:
        """Run a scenario. If a step fails, this warns and returns all that was finished.

        `on_change` takes the progress bar's place. It gets the run, in this thread, whenever a
        step starts or ends, and a few times a second between.
        """
        run = Run(self.scenario(scenario), parameters or {}, self._context(client_ip))
        try:
            with progress_bar(
                scenario, total=len(run.states), unit="step", disable=bool(on_change), miniters=0
            ) as bar:
                run.finish(on_change or partial(_show, bar))
        except KeyboardInterrupt:
            raise RunInterrupted(f"Scenario {scenario!r} was interrupted.", run) from None
        if run.failure:
            warn(run.failure)
        return run

    def run_step(
        self, step: str, parameters: Parameters = None, *, client_ip: str = "127.0.0.1"
    ) -> pd.DataFrame:
        """Run one step. The parameter `__outervision__` gives the data sets that it needs."""
        found, supplied = self.step(step), dict(parameters or {})
        context = self._context(client_ip)
        try:
            data = _outer_data(supplied.pop(OUTERVISION, {}))
            task = Task(found, supplied, context, data.keys())
            if missing := [name for name in task.needs if name not in data]:
                raise ToolkitError(f"It needs {missing[0]!r}. Give its rows in {OUTERVISION}.")
            return task.run(data).frame()
        except Exception as error:
            # Without its cause, whose text may hold a secret.
            raise ToolkitError(f"Step {step!r}: {explain(error)}") from None
        finally:
            context.stopping.set()

    def check(self) -> pd.DataFrame:
        """Read every file, and run each step that has `test_parameters`. One row a file."""
        files = [(kind, name) for kind in KINDS for name in self._files(kind)]
        with ThreadPoolExecutor() as pool:
            lines = pool.map(lambda file: self._check(*file), files)
            report = Rows(lines, ["kind", "name", "status", "rows", "error"]).frame()
        if failed := list(report["name"][report["status"] == "failed"]):
            warn(f"These failed the check: {', '.join(failed)}. The report says why.")
        return report

    def defaults(self, scenario: str) -> dict[str, Any]:
        """What to ask a person for, each with its default or None."""
        fields, caller = self.scenario(scenario).fields, self._context().caller
        return {name: parameter.default_for(caller) for name, parameter in fields.items()}

    def source(self, name: str) -> Source:
        file, content = self._read("source", name)
        with within(f"sources/{file.name}"):
            return Source.parse(file, content)

    def step(self, name: str) -> Step:
        file, content = self._read("step", name)
        with within(f"steps/{file.name}"):
            return Step.parse(name, content)

    def scenario(self, name: str) -> Scenario:
        file, content = self._read("scenario", name)
        with within(f"scenarios/{file.name}"):
            return Scenario.parse(name, content, self.step)

    def nested(self, scenario: str, parameters: Mapping[str, Any], outer: Context) -> Run:
        """The run, not yet started, of a scenario that is a step of another."""
        if outer.depth >= MAX_DEPTH:
            raise ToolkitError(
                f"Scenarios nest over {MAX_DEPTH} deep. Does {scenario!r} run itself?"
            )
        return Run(self.scenario(scenario), parameters, replace(outer, depth=outer.depth + 1))

    def __repr__(self) -> str:
        listed = (f"  {kind}s: {', '.join(self._files(kind)) or 'none'}" for kind in KINDS)
        return "\n".join([f"Library {self.folder}", *listed])

    def _context(self, client_ip: str = "127.0.0.1") -> Context:
        return Context(self, Caller(datetime.now(UTC), client_ip))

    def _files(self, kind: str) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for file in sorted((self.folder / f"{kind}s").glob("[!.]*")):
            if file.suffix.lower() in (".json", ".yaml", ".yml"):
                files.setdefault(file.stem, []).append(file)
        return files

    def _read(self, kind: str, name: str) -> tuple[Path, dict[str, Any]]:
        file, *twins = choose(kind, name, self._files(kind))
        if twins:
            raise ToolkitError(f"{file.name} and {twins[0].name} name the same {kind}. Keep one.")
        content = read_config(file)
        check_format(str(file), content.pop("format", FORMAT), FORMAT)
        return file, content

    def _check(self, kind: str, name: str) -> dict[str, Any]:
        line: dict[str, Any] = {"kind": kind, "name": name, "status": "valid", "error": ""}
        try:
            if kind == "source":
                self.source(name)
            elif kind == "scenario":
                self.scenario(name).plan(None, self._context())
            elif (parameters := self.step(name).test_parameters) is not None:
                line |= {"status": "done", "rows": len(self.run_step(name, parameters))}
            else:
                Task(self.step(name), None, self._context())
        except ToolkitError as error:
            line |= {"status": "failed", "error": explain(error)}
        return line


def _show(bar: Any, run: Run) -> None:
    states = run.states.values()
    running = (f"{s.data_name} {s.progress}".strip() for s in states if s.status == "running")
    bar.set_postfix_str(", ".join(running), refresh=False)
    bar.update(sum(state.status == "done" for state in states) - bar.n)


def _outer_data(given: Any) -> dict[str, Rows]:
    expect(OUTERVISION, given, dict)
    return {name: Rows.of(data) for name, data in given.items()}
