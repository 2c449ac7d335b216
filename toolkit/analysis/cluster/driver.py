"""Divides the work, the rate limit and the budget, and adds up what comes back."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
import distributed
from dask.delayed import delayed

from toolkit.analysis.cluster import partition, parts, splitting
from toolkit.analysis.cluster.partition import BlockSheet, Order
from toolkit.analysis.result import STATUSES, headline
from toolkit.errors import RunStopped, ToolkitError, warn
from toolkit.files import StrPath
from toolkit.models import Meter, Model, Usage
from toolkit.progress import progress_bar

if TYPE_CHECKING:
    from toolkit.analysis.recipe import Analysis


@dataclass(frozen=True)
class Totals:
    """The `counts` of all that is in `folder`, and the `usage` of this run."""

    folder: Path
    counts: dict[str, int]
    usage: Usage
    grouped: bool

    def headline(self) -> str:
        return headline(self.counts, grouped=self.grouped)


def run(
    analysis: "Analysis",
    table: Any,
    out: StrPath,
    cluster: Any,
    max_usd: float | None,
    api_key_env: str | None,
) -> Totals:
    usage = Meter(analysis.model, max_usd).usage
    analysis = replace(analysis, model=_without_key(analysis.model, api_key_env))
    # Dask would turn every column of objects, lists and numbers too, into text.
    with (
        dask.config.set({"dataframe.convert-string": False}),
        _connected(cluster, analysis.model) as client,
        parts.Folder.for_run(out) as folder,
    ):
        order = Order(analysis, folder, api_key_env)
        reports = _work(client, order, splitting.partitions(analysis, table, client), max_usd)
    counts = sum((Counter(report.counts) for report in reports), Counter[str]())
    usage = _total([usage, *(report.usage for report in reports if report.usage)])
    totals = Totals(folder.path, {s: counts[s] for s in STATUSES}, usage, bool(analysis.group_by))
    if stopped := next((report.stopped for report in reports if report.stopped), None):
        raise RunStopped(f"{stopped} {totals.headline()}.", totals)
    if counts["error"]:
        warn(f"{totals.headline()}. Run again to ask for just those that failed.")
    return totals


def _work(client: Any, order: Order, tables: list[Any], max_usd: float | None) -> list[BlockSheet]:
    looks = [delayed(partition.survey)(order, table, number) for number, table in enumerate(tables)]
    surveys = client.compute(looks, sync=True)
    order.folder.keep_only({survey.number for survey in surveys if survey.written})
    due = [survey for survey in surveys if survey.load is not None]
    portion = 1 / _running_at_once(client, order.analysis.model, len(due))
    load = sum(survey.load for survey in due) or 1
    tasks = [
        delayed(partition.answer)(
            order, tables[survey.number], survey, portion, max_usd and max_usd * survey.load / load
        )
        for survey in due
    ]
    reports = {survey.number: BlockSheet(survey.number, survey.counts) for survey in surveys}
    with progress_bar(order.analysis.preset.name, total=len(tables), unit="partition") as bar:
        bar.update(len(tables) - len(tasks))
        for report in _as_they_end(client.compute(tasks)):
            reports[report.number] = report
            bar.update()
    return list(reports.values())


def _as_they_end(futures: list[Any]) -> Iterator[BlockSheet]:
    try:
        for future in distributed.as_completed(futures):
            yield future.result()
    except distributed.KilledWorker as error:
        raise RunStopped(f"{error} The finished partitions are kept.") from None
    finally:
        for future in futures:
            future.cancel()


def _running_at_once(client: Any, model: Model, partitions: int) -> int:
    running: int = max(1, min(partitions, sum(client.nthreads().values())))
    if model.concurrency and model.concurrency < running:
        raise ToolkitError(
            f"The cluster runs {running} partitions at once, so concurrency={model.concurrency} "
            "cannot be kept. Raise it, or use fewer worker threads."
        )
    return running


def _without_key(model: Model, api_key_env: str | None) -> Model:
    if model.api_key and not api_key_env:
        raise ToolkitError(
            "A key is never sent to Dask's workers. Set it in their environment, and name the "
            "variable with api_key_env."
        )
    # Spelled out, since a worker's OPENAI_BASE_URL may differ from ours.
    return replace(model, api_key=None, base_url=None if model.is_local else model.address)


@contextmanager
def _connected(cluster: Any, model: Model) -> Iterator[Any]:
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    workers = min(os.cpu_count() or 1, 4, model.concurrency or 4)
    local = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": None}
    try:
        client = distributed.Client(**local if cluster == "local" else {"address": cluster})
    except (OSError, ValueError) as error:
        raise ToolkitError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
    with client:
        yield client


def _total(usages: list[Usage]) -> Usage:
    columns = zip(*map(astuple, usages), strict=True)
    return Usage(*(None if None in column else sum(column) for column in columns))  # type: ignore[arg-type]
