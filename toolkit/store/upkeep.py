"""The store's size, and the only two ways in which anything leaves it: a cap and a pruning."""

import json
import math
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from toolkit.config import read_config
from toolkit.errors import ToolkitError, check_format, check_number
from toolkit.files import home, write_text
from toolkit.store.answers import AnswerCache
from toolkit.store.databases import EMBEDDINGS, PACKS
from toolkit.store.runs import run_files

FORMAT = 1


@dataclass(frozen=True)
class Size:
    folder: Path
    answers: int
    runs: int
    megabytes: float
    cap_mb: float | None

    def __str__(self) -> str:
        cap = "no cap" if self.cap_mb is None else f"capped at {self.cap_mb:g} MB"
        return (
            f"{self.folder}: {self.answers:,} answers and {self.runs:,} runs "
            f"in {self.megabytes:.1f} MB, {cap}"
        )


def size() -> Size:
    """How much the cached answers and past runs take.

    Example:
        print(toolkit.store.size())
    """
    with closing(AnswerCache()) as answers:
        count = len(answers)
    return Size(home(), count, len(run_files()), _megabytes(), _saved_cap())


def cap(max_mb: float | None) -> Size:
    """From now on, prune to this size after every run.

    Args:
        max_mb: The size in megabytes. None lifts the cap.

    Example:
        toolkit.store.cap(2000)
    """
    check_number("max_mb", max_mb, least=0)
    write_text(home() / "settings.json", json.dumps({"format": FORMAT, "max_mb": max_mb}))
    keep_within_cap()
    return size()


def prune(*, older_than_days: float | None = None, max_mb: float | None = None) -> Size:
    """Delete old answers, runs and embeddings. A person's checks always stay.

    Args:
        older_than_days: Delete what was stored longer ago.
        max_mb: Then delete the oldest, down to this many megabytes.

    Example:
        toolkit.store.prune(older_than_days=90)
    """
    check_number("older_than_days", older_than_days, least=0)
    check_number("max_mb", max_mb, least=0)
    if older_than_days is None and max_mb is None:
        raise ToolkitError("Say what to prune: give older_than_days, max_mb or both.")
    if older_than_days is not None:
        _drop_before(time.time() - older_than_days * 86_400)
    if max_mb is not None:
        _shrink(max_mb)
    return size()


def keep_within_cap() -> None:
    if (max_mb := _saved_cap()) is not None:
        _shrink(max_mb)


def _drop_before(moment: float) -> None:
    for path in run_files():
        if path.stat().st_mtime < moment:
            path.unlink(missing_ok=True)
    with closing(AnswerCache()) as answers:
        answers.drop_before(moment)
    EMBEDDINGS.drop_before(moment)
    PACKS.drop_before(moment)


def _shrink(max_mb: float) -> None:
    if _megabytes() <= max_mb:
        return
    with closing(AnswerCache()) as answers:
        answers.compact()  # which may be enough
    # Runs go first, since the cache makes them again for nothing; the newest stays.
    for path in run_files()[:-1]:
        if _megabytes() > max_mb:
            path.unlink(missing_ok=True)
    if _megabytes() > max_mb:
        EMBEDDINGS.drop_before(math.inf)
    while (now := size()).answers and now.megabytes > max_mb:
        with closing(AnswerCache()) as answers:
            excess = max(0.05, 1 - max_mb / now.megabytes)
            answers.drop_oldest(math.ceil(now.answers * excess))


def _megabytes() -> float:
    with closing(AnswerCache()) as answers:
        total = answers.size_in_bytes()
    for path in (*run_files(), EMBEDDINGS.path):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def _saved_cap() -> float | None:
    path = home() / "settings.json"
    if not path.exists():
        return None
    settings = read_config(path)
    check_format(str(path), settings.get("format"), FORMAT)
    return settings.get("max_mb")
