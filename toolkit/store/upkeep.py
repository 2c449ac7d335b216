"""The store's size, and the ways to reduce it: deleting a run, pruning, and a cap."""

import json
import math
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from toolkit.config import read_config
from toolkit.errors import ToolkitError, check_format, check_number
from toolkit.files import make_private_folder, remove_abandoned_drafts, write_text
from toolkit.messages import bare
from toolkit.store.erasing import remove_damaged_files, schema_in
from toolkit.store.folder import Store, user_store
from toolkit.store.runs import start_time
from toolkit.store.saved import schema_of

FORMAT = 1
_SETTINGS = "settings.json"


@dataclass(frozen=True)
class Size:
    """How much a store holds, and its cap if it has one."""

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


def size(*, store: Store | None = None) -> Size:
    """Count the cached answers and past runs, and the disk space that they take.

    Args:
        store: The store to measure. By default, your own.

    Example:
        print(toolkit.store.size())
    """
    store = store or user_store()
    with closing(store.answers(read_only=True)) as answers:
        count = len(answers)
    runs = len(store.run_files.paths())
    return Size(store.folder, count, runs, _megabytes(store), _saved_cap(store))


def delete_run(run_id: str, *, store: Store | None = None) -> None:
    """Remove a run from the history. Its answers and checks stay; `erase` removes those too.

    Args:
        run_id: The run's id, as `toolkit.history()` lists it.
        store: The store that holds the run. By default, your own.

    Example:
        toolkit.store.delete_run(result.run_id)
    """
    store = store or user_store()
    store.run_files.path(run_id)  # refuses an unknown id
    _delete_runs(store, [run_id])


def cap(max_mb: float | None, *, store: Store | None = None) -> Size:
    """From now on, prune the store to this size after every run.

    Args:
        max_mb: The size in megabytes. None removes the cap.
        store: The store to cap. By default, your own.

    Example:
        toolkit.store.cap(2000)
    """
    store = store or user_store()
    check_number("max_mb", max_mb, least=0)
    make_private_folder(store.folder)
    write_text(store.folder / _SETTINGS, json.dumps({"format": FORMAT, "max_mb": max_mb}))
    keep_within_cap(store)
    return size(store=store)


def prune(
    *,
    older_than_days: float | None = None,
    max_mb: float | None = None,
    store: Store | None = None,
) -> Size:
    """Delete old answers, runs and vectors. Your checks always stay.

    Args:
        older_than_days: Delete everything that was stored more than this many days ago.
        max_mb: Then delete the oldest things until the store is no larger than this.
        store: The store to prune. By default, your own.

    Example:
        toolkit.store.prune(older_than_days=90)
    """
    store = store or user_store()
    check_number("older_than_days", older_than_days, least=0)
    check_number("max_mb", max_mb, least=0)
    if older_than_days is None and max_mb is None:
        raise ToolkitError(
            "Say what to prune: give ", bare("older_than_days"), ", ", bare("max_mb"), " or both."
        )
    if older_than_days is not None:
        _drop_before(store, time.time() - older_than_days * 86_400)
    if max_mb is not None:
        _shrink(store, max_mb)
    if max_mb is not None and not store.run_files.paths() and _megabytes(store) >= max_mb:
        _drop_before(store, math.inf)  # also the small files that the size does not count
    _drop_unused_wordings(store)
    return size(store=store)


def keep_within_cap(store: Store) -> None:
    """Prune the store if it has a cap and has outgrown it."""
    max_mb = _saved_cap(store)
    if max_mb is not None and _megabytes(store) > max_mb:
        _shrink(store, max_mb)


def _delete_runs(store: Store, run_ids: list[str]) -> None:
    store.check_database.upgrade()  # which may need these runs, to tell whose the old checks are
    paths = store.run_files.paths()
    for run_id in paths.keys() & run_ids:
        paths[run_id].unlink(missing_ok=True)
        store.uses.delete(run_id)


def _drop_before(store: Store, moment: float) -> None:
    _delete_runs(store, [run for run in store.run_files.paths() if start_time(run) < moment])
    with closing(store.answers()) as answers:
        answers.drop_before(moment)
    store.embeddings.drop_before(moment)
    store.packs.drop_before(moment)
    remove_damaged_files(store, moment)
    for path in (*store.workbench.glob("*.json"), *store.other_uses.folder.glob("*.keys")):
        if path.stat().st_mtime < moment:
            path.unlink(missing_ok=True)


def _shrink(store: Store, max_mb: float) -> None:
    if _megabytes(store) <= max_mb:
        return
    with closing(store.answers()) as answers:
        answers.compact()  # which may be enough
    # Runs go first, since the cache can make them again for free. The newest stays.
    for run_id in list(store.run_files.paths())[:-1]:
        if _megabytes(store) > max_mb:
            _delete_runs(store, [run_id])
    if _megabytes(store) > max_mb:
        store.embeddings.drop_before(math.inf)
    while (now := size(store=store)).answers and now.megabytes > max_mb:
        with closing(store.answers()) as answers:
            excess = max(0.05, 1 - max_mb / now.megabytes)
            answers.drop_oldest(math.ceil(now.answers * excess))


def _drop_unused_wordings(store: Store) -> None:
    """Delete the stored schemas and prompts that no run, cached answer or check needs any more.

    A stored schema includes a codebook's examples, which may be the user's private text.
    """
    schemas = [schema_of(run).canonical for run in store.run_files.describe()]
    with closing(store.answers()) as answers:
        found = (entry.get("answer") for _, entry, _ in answers.entries())
        answered_fields = {frozenset(answer) for answer in found if isinstance(answer, dict)}

    def is_unused(spelling: str) -> bool:
        schema = schema_in(spelling)
        if schema is None:
            return not answered_fields
        has_answers = frozenset(schema.expected_json) in answered_fields
        return not has_answers and schema.canonical not in schemas

    store.spellings.delete(is_unused)
    store.check_database.compact()
    for folder in (store.run_files.folder, store.uses.folder, store.workbench):
        remove_abandoned_drafts(folder)


def _megabytes(store: Store) -> float:
    with closing(store.answers(read_only=True)) as answers:
        total = answers.size_in_bytes()
    runs = store.run_files.paths().values()
    for path in (*runs, *store.uses.folder.glob("*"), store.embeddings.path):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def _saved_cap(store: Store) -> float | None:
    path = store.folder / _SETTINGS
    if not path.exists():
        return None
    settings = read_config(path)
    check_format(str(path), settings.get("format"), FORMAT)
    return settings.get("max_mb")
