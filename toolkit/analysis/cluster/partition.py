"""What a worker does with one partition."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from toolkit.analysis.cluster import parts
from toolkit.analysis.cluster.splitting import GROUP, ROW
from toolkit.analysis.job import Job
from toolkit.analysis.plan import Plan, make_plan
from toolkit.models import Usage, key_from_env
from toolkit.tables import plain_values

if TYPE_CHECKING:
    from toolkit.analysis.recipe import Analysis

_LOST = (
    "A worker was lost, and with it the count of what its partition had spent. To keep the "
    "budget, that partition was not started again: run again to finish it."
)


@dataclass(frozen=True, slots=True)
class Order:
    """What every partition is told. It holds no key."""

    analysis: "Analysis"
    folder: parts.Folder
    api_key_env: str | None


class Survey(NamedTuple):
    """`load` is the characters still to send, or None if the partition's file is complete."""

    number: int
    fingerprint: str
    written: bool
    counts: dict[str, int]
    load: int | None


class BlockSheet(NamedTuple):
    number: int
    counts: dict[str, int]
    usage: Usage | None = None
    stopped: str = ""


def survey(order: Order, table: pd.DataFrame, number: int) -> Survey:
    order.folder.check_visible()
    _with_key(order).model.key()
    fingerprint = _fingerprint(order.analysis, table)
    counts = order.folder.counts(number, fingerprint)
    if counts and not counts["error"]:
        return Survey(number, fingerprint, True, counts, None)
    plan = _plan(order, table, number, resuming=bool(counts))
    fixed = len(plan.prompt.template)
    load = sum(fixed + sum(map(len, question.rows)) for question in plan.questions)
    return Survey(number, fingerprint, bool(counts), counts or {"pending": len(plan.slots)}, load)


def answer(
    order: Order, table: pd.DataFrame, survey: Survey, portion: float, max_usd: float | None
) -> BlockSheet:
    folder, number = order.folder, survey.number
    if folder.is_halted():
        return BlockSheet(number, survey.counts)
    if not folder.claim(number):  # Dask runs a task again when it loses the worker
        if (counts := folder.counts(number, survey.fingerprint)) and counts != survey.counts:
            return BlockSheet(number, counts)
        if max_usd is not None:
            return BlockSheet(number, survey.counts, stopped=_LOST)
    plan = _plan(order, table, number, resuming=survey.written)
    job = Job(plan, max_usd=max_usd, portion=portion)
    while (result := job.wait(0.2)) is None:
        if folder.is_halted():
            job.cancel()
    if job.progress.state == "cancelled":
        return BlockSheet(number, survey.counts, result.usage)
    if reason := result.about.stopped:
        folder.halt()
        whose = " That budget is one partition's share." if "max_usd" in reason else ""
        return BlockSheet(number, survey.counts, result.usage, reason + whose)
    counts = folder.write(number, survey.fingerprint, result, table.dtypes, add=survey.written)
    return BlockSheet(number, counts, result.usage)


def _with_key(order: Order) -> "Analysis":
    key = key_from_env(order.api_key_env) if order.api_key_env else None
    return replace(order.analysis, model=replace(order.analysis.model, api_key=key))


def _plan(order: Order, table: pd.DataFrame, number: int, *, resuming: bool) -> Plan:
    grouped = GROUP in table
    if resuming:
        table = table[table[GROUP if grouped else ROW].isin(order.folder.failed(number))]
    table = table.set_index(ROW).rename_axis("row_number")
    return make_plan(_with_key(order), table, None, table[GROUP].to_numpy() if grouped else None)


def _fingerprint(analysis: "Analysis", table: pd.DataFrame) -> str:
    recipe = analysis.to_dict() | {"model": analysis.model.identity()}
    digest = hashlib.sha256(json.dumps(recipe).encode())
    for label, column in table.items():
        digest.update(json.dumps([str(label), str(column.dtype), plain_values(column)]).encode())
    return digest.hexdigest()
