"""What a Dask worker does with one partition."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.analysis.job import Job
from toolkit.analysis.parts import Folder, Part
from toolkit.analysis.splitting import GROUP, ROW
from toolkit.asking import Plan, Stop, make_plan
from toolkit.asking.memory import identity_with_cap
from toolkit.models import Usage, key_from_env
from toolkit.recipe import Recipe
from toolkit.store import user_store
from toolkit.tables import find_column, plain_values

_LOST = (
    "A Dask worker was lost, so the cost of its partition is unknown. To stay within the budget, "
    "that partition was not restarted. Run again to finish it."
)


@dataclass(frozen=True, slots=True)
class RunSettings:
    """The settings that are sent to every Dask worker. They contain no API key.

    `recipe` holds the analysis's settings. A partition that uses up its share of the budget is run
    again with a new share, and `round` counts those passes from 0. Only the first pass retries the
    rows that failed in an earlier run.
    """

    recipe: Recipe
    folder: Folder
    api_key_env: str | None
    round: int = 0

    @property
    def statuses_due(self) -> list[str]:
        return ["pending"] if self.round else ["pending", "error"]


class PartitionState(NamedTuple):
    """Describes one partition of a run on Dask, before a worker answers its rows.

    Attributes:
        fingerprints: Hashes of the partition's rows and the analysis's settings. An output file
            that records one of them was made from the same input, and can be reused.
        part: The partition's output file from an earlier run, or None if none can be reused.
        load: How many characters must still be sent to the model, or None if no row needs an
            answer.
    """

    number: int
    fingerprints: list[str]
    part: Part | None
    counts: dict[str, int]
    load: int | None


class PartitionOutcome(NamedTuple):
    """A Dask worker's report on one partition of the table.

    It says how many rows have each status (`counts`), what the requests cost (`usage`), and why the
    worker stopped early, if it did (`stop` and `reason`).
    """

    number: int
    counts: dict[str, int]
    usage: Usage | None = None
    stop: Stop | None = None
    reason: str = ""


def inspect(settings: RunSettings, table: pd.DataFrame, number: int) -> PartitionState:
    settings.folder.check_visible()
    _with_key(settings).model.key()
    fingerprints = _fingerprints(settings.recipe, table)
    part = settings.folder.find(number, fingerprints)
    if part and not any(part.counts[status] for status in settings.statuses_due):
        return PartitionState(number, fingerprints, part, part.counts, None)
    plan = _plan(settings, table, part)
    fixed = len(plan.prompt.template)
    load = sum(fixed + sum(map(len, payload.rows)) for payload in plan.payloads)
    counts = part.counts if part else {"pending": len(plan.slots)}
    return PartitionState(number, fingerprints, part, counts, load)


def answer(
    settings: RunSettings,
    table: pd.DataFrame,
    state: PartitionState,
    portion: float,
    max_usd: float | None,
) -> PartitionOutcome:
    folder, number = settings.folder, state.number
    if folder.is_halted():
        return PartitionOutcome(number, state.counts)
    if not folder.claim(
        f"{number}-{settings.round}"
    ):  # Dask reruns a task when it loses the worker
        part = folder.find(number, state.fingerprints)
        if part and part != state.part and not part.counts["pending"] and max_usd is None:
            return PartitionOutcome(number, part.counts)
        if max_usd is not None:
            return PartitionOutcome(number, (part or state).counts, None, Stop.FAULT, _LOST)
        state = state._replace(part=part)
    job = Job(_plan(settings, table, state.part), user_store(), max_usd=max_usd, portion=portion)
    while job.wait(0.2) is None:
        if folder.is_halted():
            job.cancel()
    if job.progress.stop is Stop.FAULT:
        folder.halt()
    result, stop = job.settled(), job.progress.stop
    earlier = state.part and (state.part, settings.statuses_due)
    counts = folder.write(number, state.fingerprints[0], result, table.dtypes, earlier)
    return PartitionOutcome(number, counts, result.usage, stop, result.about.stopped)


def _with_key(settings: RunSettings) -> Recipe:
    key = key_from_env(settings.api_key_env) if settings.api_key_env else None
    return replace(settings.recipe, model=replace(settings.recipe.model, api_key=key))


def _plan(settings: RunSettings, table: pd.DataFrame, part: Part | None) -> Plan:
    grouped = GROUP in table
    if part:  # by their places, as row numbers may repeat
        units = pd.factorize(table[GROUP])[0] if grouped else np.arange(len(table))
        table = table[part.has_status(settings.statuses_due)[units]]
    table = table.set_index(ROW).rename_axis("row_number")
    return make_plan(_with_key(settings), table, None, table[GROUP].to_numpy() if grouped else None)


def _fingerprints(recipe: Recipe, table: pd.DataFrame) -> list[str]:
    """Hash a partition's rows together with the analysis's settings (`recipe`).

    An output file that records the same hash is up to date. Two hashes are returned: the one that
    is written now, and the one that earlier releases wrote, which also covered `max_tokens`.
    """
    settings = recipe.to_dict()
    exported = {*(find_column(table, name) for name in recipe.passthrough), *recipe.group_by}
    if exported & {find_column(table, name) for name in recipe.redact}:
        settings["kept"] = "masked"  # older files have these columns unmasked, so must not match
    identities = [identity_with_cap(recipe.model, cap) for cap in (None, recipe.model.max_tokens)]
    digests = [hashlib.sha256(json.dumps(settings | {"model": i}).encode()) for i in identities]
    for label, column in table.items():
        cells = json.dumps([str(label), str(column.dtype), plain_values(column)]).encode()
        for digest in digests:
            digest.update(cells)
    return [digest.hexdigest() for digest in digests]
