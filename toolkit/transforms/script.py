"""The `script` transformer, which runs a program for each record."""

import base64
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import unquote_to_bytes

from toolkit.errors import check_number
from toolkit.transforms.options import Option
from toolkit.transforms.records import Field, Record, fields
from toolkit.transforms.registry import Step, transformer


@transformer(
    "script", sample={"key": "text", "new": "words", "interpreter": "python", "scriptpath": "n.py"}
)
def run_script(
    new: Annotated[str, "The path for the output. A failure is written to `<new>_error`."],
    key: Annotated[str, "The paths of the text arguments, separated by commas."] = "",
    interprepter: Annotated[str, Option("The program to run.", alias="interpreter")] = "bash",
    scriptpath: Annotated[str, "The script's file."] = "",
    script: Annotated[str, "The script itself, percent-encoded, then in URL-safe base64."] = "",
    timeout: Annotated[float, "The seconds that one run may take."] = 30,
) -> Step:
    """Run `interpreter script arguments...` for each record, with no shell, and keep its standard
    output. It needs `allow_scripts=True`.
    """
    code = _decode(script) if script else _existing(scriptpath)
    arguments, target, failure = fields(key), Field(new), Field(f"{new}_error")
    check_number("The timeout", timeout, least=0.01)

    def step(record: Record) -> None:
        values = [argument.text(record)[2] for argument in arguments]
        try:
            with _as_file(code) as path:
                output = _run([interprepter, str(path), *values], timeout)
        except ValueError as error:
            failure.write(record, str(error))
            raise
        target.write(record, output)

    return step


def _decode(script: str) -> bytes:
    try:
        return unquote_to_bytes(base64.b64decode(script, altchars="-_", validate=True))
    except ValueError as error:
        raise ValueError(
            "The 'script' must be percent-encoded and then in URL-safe base64. "
            "For plain text, save it in a file and give 'scriptpath'."
        ) from error


def _existing(scriptpath: str) -> Path:
    if not (path := Path(scriptpath).expanduser().resolve()).is_file():
        raise ValueError(f"Give a 'script', or a 'scriptpath' that is a file, not {scriptpath!r}.")
    return path


@contextmanager
def _as_file(code: bytes | Path) -> Iterator[Path]:
    if isinstance(code, Path):
        yield code
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "script")).write_bytes(code)
        yield path


def _run(command: list[str], timeout: float) -> str:
    try:
        run = subprocess.run(command, input=b"", capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise ValueError(f"the script timed out after {timeout:g} s") from None
    except OSError as error:
        raise ValueError(f"cannot start {command[0]!r}: {error.strerror}") from error
    if run.returncode:
        complaint = run.stderr.decode("utf-8", "replace").strip()[-500:]
        raise ValueError(f"the script ended with status {run.returncode}. {complaint}".strip())
    return run.stdout.decode("utf-8")
