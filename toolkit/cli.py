"""The `rowsight` command."""

import inspect
import io
import json
import shutil
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolkit import messages, store
from toolkit.analysis import Result, wait_for_calls
from toolkit.config import Whole, validated
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, ToolkitWarning
from toolkit.files import atomic_write, bundled, check_writable
from toolkit.messages import Message
from toolkit.models import Usage
from toolkit.reporting.exports import joint_coverage
from toolkit.results import run_of
from toolkit.tables import Sheet, write_workbook
from toolkit.task import STUDY_OPTIONS, Declaration, StudyTask, Task, TaskOptions, declarations
from toolkit.version import __version__

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

_DECLARED = declarations() | STUDY_OPTIONS
_ARGUMENTS = {"study": "FOLDER", "input": "INPUT"}
SOME_FAILED, BAD_INPUT, STOPPED = 1, 2, 3
_LARGEST_UPLOAD = 512 * 2**20

# A traceback with its locals would show the key.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Option, Argument = typer.Option, typer.Argument


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Ask a language model the same question about every row of a table."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log's encoding may lack some characters
        sys.stdout.reconfigure(errors="replace")
    if version:
        typer.echo(__version__)
        raise typer.Exit


def run(**options: Any) -> None:
    """Analyse a file. Exit status: 0 all done, 1 some rows failed, 2 bad input, 3 stopped."""
    with _plain_messages(_as_typed):
        task = validated(Task, {n: v for n, v in options.items() if v != []}, "In the options")
        if task.estimate and not task.dask:
            return typer.echo(task.forecast().message().spelled(_as_typed))
        try:
            result = task.run_on_dask() if task.dask else task.run()
        except (RunStopped, RunInterrupted):
            _show_paths(task.written)
            raise
    _show_outcome(task, result)
    _show_paths([Path(str(task.output)).expanduser().resolve()] if task.dask else task.written)
    raise typer.Exit(SOME_FAILED if result.counts["error"] else 0)


def _show_outcome(task: Task, result: "Result | Totals") -> None:
    typer.echo(f"{result.headline()}.")
    if isinstance(result, Result):
        if not result.analysis.uses_matcher:
            _show_usage(result.usage)
        typer.echo(f"The run's id is {result.run_id}.")
    if task.imported:
        typer.echo(task.imported)
    if task.findings:
        typer.echo(f"\n{task.findings!r}\n")


def study(**options: Any) -> None:
    """Run a wave of a study, and write its brief and answers. Exit status: as for run."""
    with _plain_messages(_as_typed):
        task = validated(StudyTask, {n: v for n, v in options.items() if v != []}, "In the options")
        if task.estimate:
            return typer.echo(task.forecast().message().spelled(_as_typed))
        try:
            opened = task.run()
        except RunStopped:
            _show_paths(task.written)
            raise
        typer.echo(f"Waves: {', '.join(opened.waves)}.")
        _show_usage(task.usage)
        for note in opened.notes:
            typer.echo(Message(note).spelled(_as_typed))
    if task.findings:
        typer.echo(f"\n{task.findings!r}\n")
    _show_paths(task.written)
    raise typer.Exit(SOME_FAILED if task.failures else 0)


def _show_usage(usage: Usage) -> None:
    asked = f"{usage.requests:,} requests, {usage.cache_hits:,} answers from the cache"
    typer.echo(f"{asked}. Cost: {usage.cost_text()}.")


def _show_paths(paths: list[Path]) -> None:
    for path in paths:
        typer.echo(path)


def _parameter(options: type[TaskOptions], name: str, declared: Declaration) -> inspect.Parameter:
    """A declared option, in the form from which typer builds the command line."""
    field = options.model_fields[name]
    kind = declared.typed_as or field.annotation
    if name in _ARGUMENTS:
        argument = Annotated[kind, Argument(help=declared.help, metavar=_ARGUMENTS[name])]  # type: ignore[valid-type]
        default = inspect.Parameter.empty if field.is_required() else None
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=argument
        )
    option = Option(
        _flag(name),
        help=declared.help + " Repeat it for more." * (kind == list[str] | None),
        metavar=declared.metavar,
        rich_help_panel=declared.group,
        show_default=False,
    )
    kind = int if kind == Whole | None else kind
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[kind, option],
    )


def _flag(name: str) -> str:
    return _DECLARED[name].flag or f"--{name.replace('_', '-')}"


def _as_typed(option: messages.Option) -> str:
    """Spell an option as typed on the command line, such as `--header-row 3`, for a message."""
    name = "api_key_env" if option.name == "api_key" else option.name
    if name in _ARGUMENTS:
        return "a file" if name == "input" else "a study"
    if name not in _DECLARED:
        return "rowsight study FOLDER" if name == "run_study" else str(option)
    flag, _, opposite = _flag(name).partition("/")
    match option.value:
        case False if opposite:
            return opposite
        case None | True:
            return flag
        case dict():
            return f"{flag} '{json.dumps(option.value, ensure_ascii=False)}'"
        case tuple((low, high)):
            return f"{flag} {low}-{high}"
    values = option.value if isinstance(option.value, list) else [option.value]
    return " ".join(f'{flag} "{v}"' if " " in str(v) else f"{flag} {v}" for v in values)


run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [_parameter(Task, name, declared) for name, declared in declarations().items()]
)
app.command()(run)
study.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [_parameter(StudyTask, name, STUDY_OPTIONS[name]) for name in _ARGUMENTS | STUDY_OPTIONS]
)
app.command()(study)


@app.command()
def scenario(
    library: Annotated[Path, Argument(help="The folder with sources, steps and scenarios.")],
    name: Annotated[str, Argument(help="The scenario to run.")],
    parameters: Annotated[
        list[str] | None, Option("--param", "-p", help="NAME=VALUE; repeatable.")
    ] = None,
    output: Annotated[str | None, Option("--out", help="An .xlsx for the shown steps.")] = None,
) -> None:
    """Run a scenario. Exit status: 0 all done, 1 a step failed, 2 bad input, 3 stopped."""
    with _plain_messages():
        from toolkit import scenarios  # needs an extra

        if bad := [text for text in parameters or [] if "=" not in text]:
            raise ToolkitError(f"Write a parameter as NAME=VALUE, not as {bad[0]!r}.")
        if output and Path(output).suffix.lower() != ".xlsx":
            raise ToolkitError(f"The output {output} is a workbook: end its name with .xlsx.")
        if output:
            check_writable(output)
        ran = scenarios.load(library).run(name, dict(p.split("=", 1) for p in parameters or []))
        typer.echo(repr(ran))
        if output and ran.frames and not ran.failure:
            sheets = [Sheet(*shown) for shown in ran.frames.items()]
            coverage = joint_coverage(map(run_of, ran.results.values()))
            try:
                path = write_workbook(output, sheets, coverage=coverage)
            except ToolkitError as error:  # the steps have run, so this is not bad input
                raise RunStopped(Message(error)) from None
            typer.echo(path)
    raise typer.Exit(SOME_FAILED if ran.failure else 0)


@app.command()
def init(folder: Annotated[Path, Argument(help="Where to work.")] = Path()) -> None:
    """Copy the notebooks, presets and sample data into a folder. Overwrites nothing."""
    with _plain_messages():
        copied = [_copy(part, file, folder) for part, file in _shipped_files()]
    kept = f", and left {copied.count(False)} that were there" if not all(copied) else ""
    typer.echo(f"Copied {sum(copied)} files to {folder.resolve()}{kept}.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context) -> None:
    """Open the workbench in JupyterLab, in this folder. Other options go to JupyterLab."""
    with _plain_messages():
        _copy("notebooks", Path("workbench.ipynb"), Path())
    options = [
        "--LabApp.default_url=/lab/tree/notebooks/workbench.ipynb",
        # By default, JupyterLab contacts its news feed and PyPI.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        f"--ServerApp.tornado_settings={{'websocket_max_message_size': {_LARGEST_UPLOAD}}}",
    ]
    # If an option is given twice, JupyterLab silently ignores all of its own.
    given = {argument.partition("=")[0] for argument in context.args}
    options = [option for option in options if option.partition("=")[0] not in given]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options, *context.args]) as server:
        _wait_for(server)
    raise typer.Exit(server.returncode)


def _wait_for(server: "subprocess.Popen[bytes]") -> None:
    """Wait for JupyterLab, and end it if this process is told to end.

    The request is repeated, because JupyterLab may miss one while it is starting.
    """
    signals: list[int] = []

    def pass_on(number: int, _: object) -> None:
        signals.append(number)
        server.terminate()

    signal.signal(signal.SIGTERM, pass_on)
    while server.returncode is None:
        try:
            with suppress(KeyboardInterrupt):  # JupyterLab gets it too, and asks before it ends
                server.wait(10)
        except subprocess.TimeoutExpired:
            if signals:
                server.terminate()


@app.command("store")
def manage_store(
    cap_mb: Annotated[
        float | None, Option(help="Keep the store under this size. 0: no cap.")
    ] = None,
    prune_days: Annotated[float | None, Option(help="Delete all older than so many days.")] = None,
    prune_mb: Annotated[float | None, Option(help="Delete the oldest, down to this size.")] = None,
    delete_run: Annotated[str | None, Option(help="Delete this past run.")] = None,
    erase: Annotated[
        str | None, Option(help="Delete this run with its answers and checks.")
    ] = None,
) -> None:
    """Show the size of the cached answers and past runs; cap, prune or delete them."""
    with _plain_messages(_as_typed_for_store):
        if delete_run:
            store.delete_run(delete_run)
        if erase:
            store.erase(erase)
        if cap_mb is not None:
            store.cap(cap_mb or None)
        if prune_days is not None or prune_mb is not None:
            store.prune(older_than_days=prune_days, max_mb=prune_mb)
        typer.echo(store.size())


@contextmanager
def _plain_messages(spell: Callable[[messages.Option], str] = str) -> Iterator[None]:
    """Print errors and warnings without a traceback, and exit with the status that fits."""

    def say(message: object, *_: object, **__: object) -> None:
        typer.echo(Message(message).spelled(spell), err=True)

    try:
        with warnings.catch_warnings(action="always", category=ToolkitWarning):
            warnings.showwarning = say
            yield
    except (RunStopped, KeyboardInterrupt) as stop:
        say(Message("Stopped. ", stop))
        with suppress(KeyboardInterrupt):
            if not isinstance(stop.__context__, RunInterrupted):  # else Ctrl-C was pressed twice
                wait_for_calls(say)
        raise typer.Exit(STOPPED) from None
    except ToolkitError as error:
        say(Message("Error: ", error))
        raise typer.Exit(BAD_INPUT) from None


def _as_typed_for_store(option: messages.Option) -> str:
    return {"older_than_days": "--prune-days", "max_mb": "the size"}.get(option.name, str(option))


def _shipped_files() -> Iterator[tuple[str, Path]]:
    for part in ("notebooks", "presets", "data"):
        for path in sorted(bundled(part).rglob("*")):
            file = path.relative_to(bundled(part))
            hidden = any(name.startswith((".", "__")) or name == "output" for name in file.parts)
            if path.is_file() and not hidden:
                yield part, file


def _copy(part: str, file: Path, folder: Path) -> bool:
    """Copy one shipped file into `folder`, unless it is there. Return whether it was copied."""
    target = folder / part / file
    if target.exists():
        return False
    with atomic_write(target) as draft:
        shutil.copyfile(bundled(part) / file, draft)
    return True
