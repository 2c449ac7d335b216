"""The `rowsight` command."""

import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from toolkit import store
from toolkit.errors import RunStopped, ToolkitError, ToolkitWarning
from toolkit.files import atomic_write, bundled, check_writable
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
    if version:
        typer.echo(__version__)
        raise typer.Exit


@app.command()
def run(
    input: Annotated[str, Argument(help="A workbook, CSV, JSON Lines or Parquet file.")],
    output: Annotated[str, Option("--out", help="The .xlsx to write; with --dask, a folder.")],
    preset: Annotated[str | None, Option(help="A preset's name or file.")] = None,
    columns: Annotated[list[str] | None, Option("--column", help="Send it; repeatable.")] = None,
    passthrough: Annotated[list[str] | None, Option(help="Keep it, unsent; repeatable.")] = None,
    group_by: Annotated[list[str] | None, Option(help="One answer a group; repeatable.")] = None,
    redact: Annotated[list[str] | None, Option(help="Mask its contact details.")] = None,
    language: Annotated[str | None, Option(help="The language of free-text answers.")] = None,
    analysis: Annotated[str | None, Option(help="A saved analysis, in place of these.")] = None,
    model: Annotated[str | None, Option(help='A model\'s name, or "local".')] = None,
    base_url: Annotated[str | None, Option(help="An OpenAI-compatible endpoint.")] = None,
    api_key_env: Annotated[str | None, Option(help="The variable that holds its key.")] = None,
    prices: Annotated[tuple[float, float] | None, Option(help="USD a million: IN OUT.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet to read.")] = None,
    header_row: Annotated[int | None, Option(help="The header's row, from 1.")] = None,
    encoding: Annotated[str | None, Option(help="A CSV file's encoding.")] = None,
    limit: Annotated[int | None, Option(help="Only the first rows or groups.")] = None,
    max_usd: Annotated[float | None, Option(help="The most to spend.")] = None,
    by: Annotated[list[str] | None, Option(help="Break down by it; repeatable.")] = None,
    raw_json: Annotated[str | None, Option(help="Also write the raw JSON here.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use the provider's Batch API.")] = False,
    dask: Annotated[str | None, Option(help='"local", or a scheduler\'s address.')] = None,
) -> None:
    """Analyse a file. Exit status: 0 all done, 1 some rows failed, 2 bad input, 3 stopped."""
    task = Task.model_validate(locals() | {"prices": prices and list(prices)})
    with _plain_messages():
        result = task.run_on_dask(dask) if dask else task.run()
    typer.echo(f"{result.headline()}.\n{Path(output).expanduser().resolve()}")
    raise typer.Exit(SOME_FAILED if result.counts["error"] else 0)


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
        f"--ServerApp.tornado_settings={{'websocket_max_message_size': {_LARGEST_UPLOAD}}}",
    ]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options, *context.args]) as server:
        while server.returncode is None:
            with suppress(KeyboardInterrupt):  # JupyterLab gets it too, and asks before it ends
                server.wait()
    raise typer.Exit(server.returncode)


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
def _plain_messages() -> Iterator[None]:
    """Errors and warnings as one line each, with no traceback."""
    try:
        with warnings.catch_warnings(action="always", category=ToolkitWarning):
            warnings.showwarning = lambda message, *_, **__: typer.echo(message, err=True)
            yield
    except (RunStopped, KeyboardInterrupt) as stop:
        typer.echo(f"Stopped. {stop}", err=True)
        raise typer.Exit(STOPPED) from None
    except ToolkitError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None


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
