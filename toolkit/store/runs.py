"""Past runs: one file each, holding its description and then its tables, column by column."""

import gzip
import json
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.errors import ToolkitError, check_format, unknown
from toolkit.files import atomic_write, home
from toolkit.store import frames

FORMAT = 1
_SUFFIX = ".jsonl.gz"


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def save_run(run_id: str, about: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
    with (
        atomic_write(_folder() / f"{run_id}{_SUFFIX}") as draft,
        gzip.open(draft, "wt", encoding="ascii", compresslevel=1) as file,
    ):
        print(json.dumps({"format": FORMAT, "about": about, "tables": list(tables)}), file=file)
        for table in tables.values():
            file.writelines(frames.encode(table))


def load_run(run_id: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    with _opened(_path(run_id)) as (head, lines):
        return head["about"], {name: frames.decode(lines) for name in head["tables"]}


def describe_runs() -> Iterator[dict[str, Any]]:
    """What each readable run says of itself, newest first."""
    for path in reversed(run_files()):
        with suppress(ToolkitError), _opened(path) as (head, _):
            yield head["about"]


def delete_run(run_id: str) -> None:
    """Delete a past run. Its answers stay in the cache."""
    _path(run_id).unlink()


def run_files() -> list[Path]:
    """Oldest first."""
    dated = []
    for path in _folder().glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # another kernel may be pruning
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated)]


def _folder() -> Path:
    folder = home() / "runs"
    with suppress(OSError):  # a full disk is reported by the write that follows
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _path(run_id: str) -> Path:
    paths = {path.name.removesuffix(_SUFFIX): path for path in reversed(run_files())}
    if run_id not in paths:
        raise unknown("run", run_id, paths)
    return paths[run_id]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Iterator[str]]]:
    try:
        with gzip.open(path, "rt", encoding="ascii") as lines:
            head = json.loads(next(lines))
            check_format(f"The run {path}", head["format"], FORMAT)
            yield head, lines
    except (OSError, EOFError, zlib.error, ValueError, LookupError, StopIteration) as error:
        raise ToolkitError(
            f"The saved run {path} is damaged ({error}). Run its analysis again: "
            "the answers in the cache cost nothing."
        ) from error
