"""The `rowsight` command."""

import inspect
import io
import shutil
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit import messages, store
from toolkit.analysis import Result, wait_for_calls
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, ToolkitWarning
from toolkit.files import atomic_write, bundled, check_writable
from toolkit.messages import Message
from toolkit.tables import Sheet, write_workbook
from toolkit.task import Task
from toolkit.version import __version__

SOME_FAILED, BAD_INPUT, STOPPED = 1, 2, 3
_LARGEST_UPLOAD = 512 * 2**20

# A traceback with its locals would show the key.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
Option, Argument = typer.Option, typer.Argument


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Ask a language model the same question about every row of a table."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log's code page may lack a finding's letters
        sys.stdout.reconfigure(errors="replace")
    if version:
        typer.echo(__version__)
        raise typer.Exit


def run(**options: Any) -> None:
    """Analyse a file. Exit status: 0 all done, 1 some rows failed, 2 bad input, 3 stopped."""
    with _plain_messages(_flag):
        task = Task(**options)
        if task.estimate and not task.dask:
            return typer.echo(task.forecast().message().spelled(_flag))
        result = task.run_on_dask() if task.dask else task.run()
    typer.echo(f"{result.headline()}.")
    if isinstance(result, Result):
        usage = result.usage
        if not result.analysis.uses_matcher:
            asked = f"{usage.requests:,} requests, {usage.cache_hits:,} answers from the cache"
            typer.echo(f"{asked}. Cost: {usage.cost_text()}.")
        typer.echo(f"The run's id is {result.run_id}.")
    if task.findings:
        typer.echo(f"\n{task.findings!r}\n")
    for path in [Path(str(task.output)).expanduser().resolve()] if task.dask else task.written:
        typer.echo(path)
    raise typer.Exit(SOME_FAILED if result.counts["error"] else 0)


run.__signature__ = inspect.signature(Task)  # type: ignore[attr-defined]
app.command()(run)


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
            typer.echo(write_workbook(output, [Sheet(*shown) for shown in ran.frames.items()]))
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
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options, *context.args]) as server:
        _wait_for(server)
    raise typer.Exit(server.returncode)


def _wait_for(server: "subprocess.Popen[bytes]") -> None:
    """Pass on a request to end, and repeat it: JupyterLab may miss one while it is starting."""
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
    cap_mb: Annotated[float | None, Option(help="Prune to this after every run; 0: never.")] = None,
    prune_days: Annotated[float | None, Option(help="Delete what is older than this.")] = None,
    prune_mb: Annotated[float | None, Option(help="Delete the oldest, down to this.")] = None,
    delete_run: Annotated[str | None, Option(help="Delete this past run.")] = None,
) -> None:
    """Show the size of the cached answers and past runs; cap, prune or delete them."""
    with _plain_messages():
        if delete_run:
            store.delete_run(delete_run)
        if cap_mb is not None:
            store.cap(cap_mb or None)
        if prune_days is not None or prune_mb is not None:
            store.prune(older_than_days=prune_days, max_mb=prune_mb)
        typer.echo(store.size())


@contextmanager
def _plain_messages(spell: Callable[[messages.Option], str] = str) -> Iterator[None]:
    """Errors and warnings as one line each, with no traceback."""

    def say(message: object, *_: object, **__: object) -> None:
        typer.echo(Message(message).spelled(spell), err=True)

    try:
        with warnings.catch_warnings(action="always", category=ToolkitWarning):
            warnings.showwarning = say
            yield
    except (RunStopped, KeyboardInterrupt) as stop:
        say(Message("Stopped. ", stop))
        with suppress(KeyboardInterrupt):
            if not isinstance(stop.__context__, RunInterrupted):  # or it is the second Ctrl-C
                wait_for_calls(say)
        raise typer.Exit(STOPPED) from None
    except ToolkitError as error:
        say(Message("Error: ", error))
        raise typer.Exit(BAD_INPUT) from None


def _flag(option: messages.Option) -> str:
    """An option as it is typed after `rowsight run`, such as `--header-row 3`."""
    if option == messages.Option("day_first", False):
        return "--month-first"
    name = {"api_key": "api_key_env"}.get(option.name, option.name)
    if name not in Task.model_fields:
        return str(option)
    flag = "--" + {"output": "out", "columns": "column"}.get(name, name).replace("_", "-")
    if option.value is None or option.value is True:
        return flag
    values = option.value if isinstance(option.value, list) else [option.value]
    return " ".join(f"{flag} {value}" for value in values)


def _shipped_files() -> Iterator[tuple[str, Path]]:
    for part in ("notebooks", "presets", "data"):
        for path in sorted(bundled(part).rglob("*")):
            file = path.relative_to(bundled(part))
            hidden = any(name.startswith((".", "__")) or name == "output" for name in file.parts)
            if path.is_file() and not hidden:
                yield part, file


def _copy(part: str, file: Path, folder: Path) -> bool:
    target = folder / part / file
    if target.exists():
        return False
    with atomic_write(target) as draft:
        shutil.copyfile(bundled(part) / file, draft)
    return True
