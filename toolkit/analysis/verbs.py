"""Defines `Analysis`, which asks a model about a table's rows, and reopens past runs."""

import json
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from toolkit.analysis.job import Job
from toolkit.asking import (
    Asker,
    Estimate,
    Plan,
    Selection,
    Table,
    converse,
    estimate,
    make_plan,
)
from toolkit.config import read_config
from toolkit.errors import needs_extra, within
from toolkit.files import StrPath, write_text
from toolkit.models import Budget, Meter, Model
from toolkit.presets import Messages, Schema
from toolkit.recipe import Recipe
from toolkit.results import About, Result
from toolkit.run import Run
from toolkit.store import Store, user_store

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

_HISTORY = "run_id started input preset model rows done failed pending cost_usd stopped".split()  # noqa: SIM905


class Analysis(Recipe):
    """Describes what to ask a model about each row of a table, or each group of rows, and runs it.

    Args:
        preset: The prompt and the shape of the answer: a preset's name, its file, a `Preset`, or a
            `Codebook`. A codebook gives each row one code. For several codes, tones or quotes, pass
            `book.preset(...)`.
        columns: The columns that are sent to the model.
        passthrough: The columns that are copied to the result, and never sent.
        group_by: Columns to group the rows by. The model then gives one answer for each group.
            "date:month" groups the column "date" by month.
        language: The language of free-text answers, such as "German".
        model: A hosted model's name, or a `Model`. "local" and "local:large" are language models
            that run on this machine. "local:match" assigns codes by text similarity, with no
            language model.
        redact: Columns in which to mask contact and payment details, both in what is sent and in
            the result.
        max_group_rows: A group with more rows than this is not sent, and counts as failed.
        cascade: A `Cascade`, to save requests by letting a local classifier answer most rows, once
            it has been tested against the model.
        semantic_cache: A `SemanticCache`, to reuse the answers of similar rows.
        pack: A `Packing`, to put several rows in one request.

    Example:
        analysis = toolkit.Analysis("sentiment", ["text"], ["store"], model="gpt-4.1-mini")
        result = analysis.run("data/reviews.xlsx", max_usd=1)
    """

    def run(
        self,
        table: Table,
        limit: int | None = None,
        max_usd: float | None = None,
        cache: bool = True,
        *,
        sample: int | None = None,
        seed: int = 0,
        batch: bool = False,
        store: Store | None = None,
    ) -> Result:
        """Get the model's answer for each row or group of a table, with a progress bar.

        A row that fails gets the status `error`, with a warning. A problem that affects the
        whole run, such as a refused key, raises `RunStopped`.

        Args:
            table: A DataFrame, or the path of a file.
            limit: Answer only the first so many rows or groups.
            max_usd: The budget, in US dollars. It is never overspent.
            cache: If False, the cache is neither read nor written.
            sample: Answer only this many random rows. The reported percentages then include the
                margin of error of the sample.
            seed: Random seed for the sample. The same seed draws the same rows.
            batch: Use the provider's Batch API, which answers within a day at half the price.
            store: Where cached answers, past runs and people's reviews are kept. By default, your
                own Rowsight folder.

        Example:
            result = analysis.run("data/reviews.xlsx", sample=400, max_usd=1)
        """
        job = self.start(
            table, limit, max_usd, cache, sample=sample, seed=seed, batch=batch, store=store
        )
        return job.follow()

    def start(
        self,
        table: Table,
        limit: int | None = None,
        max_usd: float | Budget | None = None,
        cache: bool = True,
        *,
        sample: int | None = None,
        seed: int = 0,
        batch: bool = False,
        store: Store | None = None,
    ) -> Job:
        """Start getting answers for a table in the background, and return the running `Job`.

        Args:
            table: A DataFrame, or the path of a file.
            limit: Answer only the first so many rows or groups.
            max_usd: The budget, in US dollars. It is never overspent.
            cache: If False, the cache is neither read nor written.
            sample: Answer this many random rows.
            seed: Random seed for the sample. The same seed draws the same rows.
            batch: Use the provider's Batch API.
            store: Where cached answers, past runs and people's reviews are kept. By default, your
                own Rowsight folder.

        Example:
            job = analysis.start("data/reviews.xlsx")
            result = job.result()
        """
        plan = self._plan(table, Selection(limit, sample, seed))
        return Job(plan, store or user_store(), max_usd=max_usd, cache=cache, batch=bool(batch))

    def run_on_dask(
        self,
        table: Any,
        out: StrPath,
        cluster: Any = "local",
        *,
        max_usd: float | None = None,
        api_key_env: str | None = None,
    ) -> "Totals":
        """Answer a table that is too large for one machine, into a folder of Parquet files.

        Args:
            table: A Dask DataFrame, or the path of Parquet data.
            out: The output folder. All workers must be able to write to it.
            cluster: "local", a scheduler's address or a `distributed.Client`.
            max_usd: The budget of the whole run.
            api_key_env: The name of the environment variable that holds the API key on each worker.
                By default, OPENAI_API_KEY.

        Example:
            table.to_parquet("reviews.parquet")
            totals = analysis.run_on_dask("reviews.parquet", "answers", max_usd=50)
        """
        with needs_extra("dask"):
            from toolkit.analysis.cluster import run
        return run(self, table, out, cluster, max_usd, api_key_env)

    def estimate(
        self,
        table: Table,
        limit: int | None = None,
        *,
        sample: int | None = None,
        seed: int = 0,
        batch: bool = False,
        store: Store | None = None,
    ) -> Estimate:
        """Predict a run's requests, cost and duration. Nothing is sent.

        Duplicate rows and answers that are already cached cost nothing, and are left out.

        Args:
            table: A DataFrame, or the path of a file.
            limit: Estimate for only the first so many rows or groups.
            sample: Estimate for this many random rows, and give their margin of error.
            seed: Random seed for the sample. The same seed draws the same rows.
            batch: Use the prices of the provider's Batch API.
            store: Where cached answers and past runs are looked up. By default, your own Rowsight
                folder.

        Example:
            print(analysis.estimate("data/reviews.xlsx", sample=400))
        """
        plan = self._plan(table, Selection(limit, sample, seed))
        return estimate(plan, store or user_store(), batch=batch)

    def preview(self, table: Table, position: int = 0) -> Messages:
        """The exact messages that would be sent for one row or group. Empty if it is not sent.

        Args:
            table: A DataFrame, or the path of a file.
            position: Which row or group to show, counting from 0.

        Example:
            analysis.preview("data/reviews.xlsx", 3)
        """
        plan = self._plan(table, Selection(limit=position + 1))
        if position >= len(plan.slots) or plan.slots[position] in (-1, *plan.non_answers):
            return []
        return plan.messages(plan.payloads[plan.slots[position]])

    def save(self, path: StrPath) -> Path:
        """Save the analysis as JSON, with its whole preset and without any API key.

        Args:
            path: The JSON file to write.

        Example:
            analysis.save("complaints.json")
        """
        return write_text(path, json.dumps(self.to_dict(), ensure_ascii=False, indent=2) + "\n")

    @classmethod
    def load(cls, path: StrPath, *, api_key: str | None = None) -> Self:
        """Load an analysis that `save` wrote.

        Args:
            path: The file that `save` wrote.
            api_key: The model's API key, which `save` does not write. It can be left out if the
                model takes its key from OPENAI_API_KEY.

        Example:
            path = analysis.save("complaints.json")
            analysis = toolkit.Analysis.load(path)
        """
        saved = read_config(path)
        with within(f"In the saved analysis {path}"):
            analysis = cls.from_dict(saved)
        return replace(analysis, model=replace(analysis.model, api_key=api_key))

    def _plan(self, table: Table, selection: Selection) -> Plan:
        # A copy, checked again: the recipe may have been edited, and may be while it runs.
        return make_plan(replace(self), table, selection)


def chat(
    model: Model,
    prompt: str,
    expected_json: dict[str, Any] | None = None,
    *,
    max_usd: float | Budget | None = None,
    cancel: threading.Event | None = None,
) -> Any:
    """Ask a model one question, without a table. The answer is validated and cached.

    Args:
        model: The model to ask.
        prompt: The question.
        expected_json: The shape of the answer. Without it, the answer is the model's text.
        max_usd: The most to spend, in US dollars.
        cancel: Set this event, from any thread, to stop waiting and raise `RunStopped`.

    Example:
        toolkit.analysis.chat(toolkit.Model("gpt-4.1-mini"), "Name three kinds of complaint.")
    """
    schema = None if expected_json is None else Schema(expected_json)
    messages = [{"role": "system", "content": schema.describe()}] if schema else []
    messages.append({"role": "user", "content": prompt})

    async def ask(asker: Asker) -> Any:
        return (await asker.ask(messages, schema)).answer

    answer = converse(model, user_store(), ask, Meter(model, max_usd), cancel)
    return answer if schema else answer["reply"]


def history(*, store: Store | None = None) -> pd.DataFrame:
    """The saved runs, newest first.

    Args:
        store: The store that holds the runs. By default, your own.

    Example:
        toolkit.history().head()
    """
    return pd.DataFrame(map(_line, (store or user_store()).runs.describe()), columns=_HISTORY)


def open_run(run_id: str, *, store: Store | None = None) -> Result:
    """Reopen a past run's result. This needs neither its input file nor any call to a model.

    Args:
        run_id: The run's id, as `history()` lists it.
        store: The store that holds the run. By default, your own.

    Example:
        result = toolkit.open_run(toolkit.history()["run_id"][0])
    """
    return Result(Run.saved(run_id, store or user_store(), Analysis))


def _line(saved: dict[str, Any]) -> tuple[Any, ...]:
    about, analysis, counts = About(**saved["about"]), saved["analysis"], saved["counts"]
    names = (about.file_name, analysis["preset"]["name"], analysis["model"]["name"])
    rows = (sum(counts.values()), counts["done"], counts["error"], counts["pending"])
    return (about.run_id, about.started, *names, *rows, saved["usage"]["cost_usd"], about.stopped)
