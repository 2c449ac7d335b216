"""Where Rowsight's own files are, and how any file is written safely."""

import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil

from toolkit.errors import ToolkitError

StrPath = str | os.PathLike[str]

# A draft's name says which machine and process is writing it. Earlier releases left those out.
_DRAFT_NAME = re.compile(
    r"\.(?:(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-)?[0-9a-f]{12}\.draft"
)
_LONGEST_WRITE = 86_400  # seconds after which any draft counts as abandoned


def bundled(folder: str) -> Path:
    """Return the path of the `presets`, `notebooks` or `data` folder that Rowsight ships.

    It is inside the installed package, or at the top of a source checkout.
    """
    package = Path(__file__).parent
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parent) / folder


def project() -> Path:
    """Return the user's project folder, which holds data, presets and output.

    It is the working directory, or its parent if the working directory is named `notebooks`.
    """
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def shown(path: Path) -> str:
    """Format a path for display: relative to the project folder, if it is inside it."""
    return path.relative_to(project()).as_posix() if path.is_relative_to(project()) else str(path)


def home() -> Path:
    """Return the folder in which Rowsight keeps the user's cached answers, past runs and reviews.

    It is the platform's folder for application data, unless `ROWSIGHT_HOME` names another.
    """
    default = platformdirs.user_data_dir("rowsight", appauthor=False)
    return Path(os.environ.get("ROWSIGHT_HOME") or default).expanduser()


def make_private_folder(folder: Path) -> None:
    """Create a folder of the store, and any missing parents, so that only the user can read it."""
    try:
        for each in (*reversed(folder.parents), folder):
            if not each.is_dir():
                each.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ToolkitError(
            f"Cannot make the store folder {folder}: {error.strerror}. "
            "Set ROWSIGHT_HOME to a folder that you can write to."
        ) from error


def check_writable(path: StrPath) -> None:
    """Fail now, before any work is paid for, if `path` could not be written later."""
    target = Path(path).expanduser()
    with _draft_beside(target) as draft:
        draft.touch()
        if target.exists():
            target.open("ab").close()


def check_not_input(path: StrPath, source: StrPath | None) -> None:
    """Refuse to write over the file that the table was read from."""
    with suppress(OSError):  # one of them does not exist
        if source and Path(path).expanduser().samefile(Path(source).expanduser()):
            raise ToolkitError(f"{path} is the input file. Choose another name for the output.")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary file to write to. It replaces `path` only if the block succeeds."""
    target = Path(path).expanduser()
    with _draft_beside(target) as draft:
        yield draft
        draft.replace(target)


def write_text(path: StrPath, text: str) -> Path:
    """Write a UTF-8 text file completely or not at all, and return its path.

    A character that UTF-8 cannot encode, such as half of an emoji, is written as a backslash
    escape.
    """
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    return Path(path).expanduser()


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the temporary files that were left in a folder by processes that were killed."""
    for path in folder.glob(".*.draft"):
        with suppress(OSError):
            if _is_abandoned(path):
                path.unlink()


def _is_abandoned(path: Path) -> bool:
    name = _DRAFT_NAME.fullmatch(path.name)
    if not name:
        return False
    if name["machine"] == _this_machine() and not psutil.pid_exists(int(name["process"])):
        return True
    return path.stat().st_mtime < time.time() - _LONGEST_WRITE


def _this_machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    draft = target.parent / f".{_this_machine()}-{os.getpid()}-{secrets.token_hex(6)}.draft"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(target.parent)
        yield draft
    except OSError as error:
        advice = "Choose another path."
        if isinstance(error, PermissionError) and target.is_file():
            advice = "If it is open in Excel, close it; otherwise choose another path."
        raise ToolkitError(f"Cannot write {target}: {error.strerror or error}. {advice}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
