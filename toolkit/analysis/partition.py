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
    "A worker was lost, and with it the count of what its partition had spent. To keep the "
    "budget, that partition was not started again: run again to finish it."
)


@dataclass(frozen=True, slots=True)
class Order:
    """What every partition is told. It holds no key.

    A budget may take several rounds to share out. Only the first asks failed rows again.
    """

    recipe: Recipe
    folder: Folder
    api_key_env: str | None
    round: int = 0

    @property
    def statuses_due(self) -> list[str]:
        return ["pending"] if self.round else ["pending", "error"]


class Survey(NamedTuple):
    """`load` is the characters still to send, or None if the partition's `part` is complete."""

    number: int
    fingerprints: list[str]
    part: Part | None
    counts: dict[str, int]
    load: int | None


class Receipt(NamedTuple):
    """What became of a partition."""

    number: int
    counts: dict[str, int]
    usage: Usage | None = None
    stop: Stop | None = None
    reason: str = ""


def survey(order: Order, table: pd.DataFrame, number: int) -> Survey:
    order.folder.check_visible()
    _with_key(order).model.key()
    fingerprints = _fingerprints(order.recipe, table)
    part = order.folder.find(number, fingerprints)
    if part and not any(part.counts[status] for status in order.statuses_due):
        return Survey(number, fingerprints, part, part.counts, None)
    plan = _plan(order, table, part)
    fixed = len(plan.prompt.template)
    load = sum(fixed + sum(map(len, payload.rows)) for payload in plan.payloads)
    counts = part.counts if part else {"pending": len(plan.slots)}
    return Survey(number, fingerprints, part, counts, load)


def answer(
    order: Order, table: pd.DataFrame, survey: Survey, portion: float, max_usd: float | None
) -> Receipt:
    folder, number = order.folder, survey.number
    if folder.is_halted():
        return Receipt(number, survey.counts)
    if not folder.claim(f"{number}-{order.round}"):  # Dask reruns a task when it loses the worker
        part = folder.find(number, survey.fingerprints)
        if part and part != survey.part and not part.counts["pending"] and max_usd is None:
            return Receipt(number, part.counts)
        if max_usd is not None:
            return Receipt(number, (part or survey).counts, None, Stop.FAULT, _LOST)
        survey = survey._replace(part=part)
    job = Job(_plan(order, table, survey.part), user_store(), max_usd=max_usd, portion=portion)
    while job.wait(0.2) is None:
        if folder.is_halted():
            job.cancel()
    if job.progress.stop is Stop.FAULT:
        folder.halt()
    result, stop = job.settled(), job.progress.stop
    earlier = survey.part and (survey.part, order.statuses_due)
    counts = folder.write(number, survey.fingerprints[0], result, table.dtypes, earlier)
    return Receipt(number, counts, result.usage, stop, result.about.stopped)


def _with_key(order: Order) -> Recipe:
    key = key_from_env(order.api_key_env) if order.api_key_env else None
    return replace(order.recipe, model=replace(order.recipe.model, api_key=key))


def _plan(order: Order, table: pd.DataFrame, part: Part | None) -> Plan:
    grouped = GROUP in table
    if part:  # by their places, as row numbers may repeat
        units = pd.factorize(table[GROUP])[0] if grouped else np.arange(len(table))
        table = table[part.has_status(order.statuses_due)[units]]
    table = table.set_index(ROW).rename_axis("row_number")
    return make_plan(_with_key(order), table, None, table[GROUP].to_numpy() if grouped else None)


def _fingerprints(recipe: Recipe, table: pd.DataFrame) -> list[str]:
    """Ours, and then the one that a part may have from when the output cap counted."""
    settings = recipe.to_dict()
    exported = {*(find_column(table, name) for name in recipe.passthrough), *recipe.group_by}
    if exported & {find_column(table, name) for name in recipe.redact}:
        settings["kept"] = "masked"  # a part without this mark holds them as they were
    identities = [identity_with_cap(recipe.model, cap) for cap in (None, recipe.model.max_tokens)]
    digests = [hashlib.sha256(json.dumps(settings | {"model": i}).encode()) for i in identities]
    for label, column in table.items():
        cells = json.dumps([str(label), str(column.dtype), plain_values(column)]).encode()
        for digest in digests:
            digest.update(cells)
    return [digest.hexdigest() for digest in digests]
