"""Runs an analysis on Dask, dividing the rows, the rate limit and the budget among workers."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import distributed
from dask.delayed import delayed

from toolkit.analysis import partition, splitting
from toolkit.analysis.partition import PartitionOutcome, PartitionState, RunSettings
from toolkit.analysis.parts import Folder
from toolkit.asking import Stop
from toolkit.errors import RunStopped, ToolkitError, warn
from toolkit.files import StrPath
from toolkit.messages import Message, Option, bare
from toolkit.models import Meter, Model, Usage
from toolkit.progress import progress_bar
from toolkit.recipe import Recipe
from toolkit.results import headline
from toolkit.run import status_counts


@dataclass(frozen=True)
class Totals:
    """The outcome of a run on Dask.

    Attributes:
        folder: The folder with the Parquet files that hold the answers.
        counts: How many rows of the whole table have each status.
        usage: The requests, tokens and cost of this run, not counting earlier runs into the same
            folder.
        grouped: True if the analysis used `group_by`, so that `counts` counts groups and not rows.
    """

    folder: Path
    counts: dict[str, int]
    usage: Usage
    grouped: bool

    def headline(self) -> str:
        return headline(self.counts, grouped=self.grouped)


def run(
    recipe: Recipe,
    table: Any,
    out: StrPath,
    cluster: Any,
    max_usd: float | None,
    api_key_env: str | None,
) -> Totals:
    if recipe.uses_matcher:
        raise ToolkitError("The matcher needs the whole table on one machine. Run it without Dask.")
    usage = Meter(recipe.model, max_usd).usage
    recipe = replace(recipe, model=_without_key(recipe.model, api_key_env))
    # Dask would turn every column of objects, lists and numbers too, into text.
    with (
        dask.config.set({"dataframe.convert-string": False}),
        _connected(cluster, recipe.model) as client,
        Folder.for_run(out) as folder,
    ):
        driver = _Driver(client, splitting.partitions(recipe, table, client), usage, max_usd)
        reason = driver.finish(RunSettings(recipe, folder, api_key_env))
    totals = Totals(folder.path, driver.totals(), driver.usage, bool(recipe.group_by))
    if reason:
        raise RunStopped(Message(reason, f" {totals.headline()}."), totals)
    if totals.counts["error"]:
        warn(f"{totals.headline()}. Run again to retry only the rows that failed.")
    return totals


class _Driver:
    """Hands the partitions to the workers, and adds up what they report."""

    def __init__(self, client: Any, tables: list[Any], usage: Usage, max_usd: float | None) -> None:
        self.usage = usage
        self._client, self._tables, self._max_usd = client, tables, max_usd
        self._counts: dict[int, dict[str, int]] = {}

    def totals(self) -> dict[str, int]:
        return status_counts(sum(map(Counter, self._counts.values()), Counter[str]()))

    def finish(self, settings: RunSettings) -> str:
        """Have the workers answer every partition, and move their files to the output folder.

        Returns a sentence that says why the run stopped early, or "" if it did not.
        """
        states = self._inspect(settings, range(len(self._tables)))
        self._counts = {state.number: state.counts for state in states}
        outdated = settings.folder.outdated({state.number: state.fingerprints for state in states})
        reason = ""
        with progress_bar(settings.recipe.preset.name, total=len(states), unit="partition") as bar:
            bar.update(sum(state.load is None for state in states))
            for outcome in self._outcomes(settings, states):
                self._counts[outcome.number] = outcome.counts
                if outcome.stop in (Stop.FAULT, Stop.BUDGET):
                    reason = reason or outcome.reason
                elif not outcome.counts["pending"]:
                    bar.update()
                    if not outdated:
                        settings.folder.publish([outcome.number])
        totals = self.totals()
        if outdated and (reason or (totals["error"] and not totals["done"])):
            return f"{reason or 'Every row failed.'} The folder still holds the earlier answers."
        settings.folder.publish([n for n, c in self._counts.items() if not c["pending"]], outdated)
        return reason

    def _outcomes(
        self, settings: RunSettings, states: list[PartitionState]
    ) -> Iterator[PartitionOutcome]:
        """Run the unfinished partitions on the workers, and yield each one's report as it ends.

        The budget is divided among the partitions. Those that use up their share are run again in a
        new round, with shares of the money that is left. Once the shares are too small to pay for a
        request, the partitions run one at a time, each with all the remaining money.
        """
        due, one_at_a_time = [state for state in states if state.load is not None], False
        while due:
            turn, later = (due[:1], due[1:]) if one_at_a_time else (due, [])
            requests, short, halted = self.usage.requests, [], False
            for outcome in _as_they_end(self._start(settings, turn)):
                self.usage = self.usage + outcome.usage if outcome.usage else self.usage
                if outcome.stop is Stop.BUDGET:
                    short.append(outcome.number)
                    outcome = (
                        outcome._replace(stop=None)
                        if len(turn) > 1
                        else self._out_of_budget(outcome)
                    )
                halted |= outcome.stop is not None
                yield outcome
            if halted or not (short or later):
                return
            one_at_a_time |= self.usage.requests == requests
            settings = replace(settings, round=settings.round + 1)
            due = self._inspect(settings, [*short, *(state.number for state in later)])
            due = [state for state in due if state.load is not None]

    def _out_of_budget(self, outcome: PartitionOutcome) -> PartitionOutcome:
        return outcome._replace(
            reason=Message(
                f"The budget of ${self._max_usd:g} is reached: ${self.usage.cost_usd:.4f} is "
                "spent, and the next call could cost more than is left. Raise ",
                bare("max_usd"),
                " to go on.",
            )
        )

    def _inspect(self, settings: RunSettings, numbers: Iterable[int]) -> list[PartitionState]:
        looks = [delayed(partition.inspect)(settings, self._tables[n], n) for n in numbers]
        return list(self._client.compute(looks, sync=True))

    def _start(self, settings: RunSettings, due: list[PartitionState]) -> list[Any]:
        portion = 1 / _running_at_once(self._client, settings.recipe.model, len(due))
        left = self._max_usd and max(0, self._max_usd - (self.usage.cost_usd or 0))
        loads = [state.load or 1 for state in due]
        tasks = [
            delayed(partition.answer)(
                settings,
                self._tables[state.number],
                state,
                portion,
                left and left * load / sum(loads),
            )
            for state, load in zip(due, loads, strict=True)
        ]
        return list(self._client.compute(tasks))


def _as_they_end(futures: list[Any]) -> Iterator[PartitionOutcome]:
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
            f"The cluster runs {running} partitions at once, so ",
            Option("concurrency", model.concurrency),
            " is too low. Raise it, or use fewer worker threads.",
        )
    return running


def _without_key(model: Model, api_key_env: str | None) -> Model:
    if model.api_key and not api_key_env:
        raise ToolkitError(
            "A key is never sent to Dask's workers. Set it in their environment, and name the "
            "variable with ",
            bare("api_key_env"),
            ".",
        )
    # The address is made explicit, since a worker's OPENAI_BASE_URL may differ from ours.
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
