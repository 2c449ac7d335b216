"""An unattended run, from a file to files, as the command and the batch notebook describe it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pydantic

from toolkit.analysis import Analysis, Result
from toolkit.asking import FileTable
from toolkit.config import validated
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, unknown
from toolkit.files import check_not_input, check_writable
from toolkit.models import Model, key_from_env
from toolkit.tables import find_column, segment

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

_Names = list[str | int] | str | int | None
_NOT_ON_DASK = ("raw_json", "sheet", "header_row", "encoding", "limit", "batch", "by")
_READING = {"sheet", "header_row", "encoding"}
_RECIPE = {"preset", "columns", "passthrough", "group_by", "redact", "language"}


class Task(pydantic.BaseModel, strict=True):
    """What is given beside a saved `analysis` replaces that part of it."""

    input: str
    output: str
    raw_json: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    encoding: str | None = None
    analysis: str | None = None
    preset: str | None = None
    columns: _Names = None
    passthrough: _Names = None
    group_by: _Names = None
    redact: _Names = None
    language: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    prices: list[float] | None = None
    limit: int | None = None
    max_usd: float | None = None
    batch: bool = False
    by: _Names = None

    @classmethod
    def from_notebook(cls, variables: dict[str, Any]) -> Self:
        """From a notebook's globals. papermill itself lets a misspelt parameter pass."""
        given = {
            name: value
            for name, value in variables.items()
            if isinstance(value, str | int | float | list | dict)
            and not name.startswith(("_", "PAPERMILL_"))
            and name not in ("In", "Out")
        }
        for name in given.keys() - cls.model_fields.keys():
            raise unknown("parameter", name, cls.model_fields)
        task = validated(cls, {k: v for k, v in given.items() if v != ""}, "In the parameters")
        task.raw_json = task.raw_json or task.output.removesuffix(".xlsx") + ".raw.json"
        return task

    def recipe(self) -> Analysis:
        given = self.model_dump(include=_RECIPE, exclude_none=True)
        if self.analysis:
            saved = Analysis.load(self.analysis)
            return replace(saved, **given, model=self._model(saved.model))
        if not self.preset:
            raise ToolkitError("Name a preset, such as sentiment, or a saved analysis.")
        given.setdefault("columns", None)
        return Analysis(**given, model=self._model(Model(self.model or "")))

    def run(self) -> Result:
        """Check all that can be checked, run, and write the files, also if the run stops early."""
        analysis = self.recipe()
        self._check_outputs()
        table = FileTable.read(self.input, **self.model_dump(include=_READING))
        self._check_breakdown(analysis, table.frame)
        try:
            result = analysis.run(table, self.limit, self.max_usd, batch=self.batch)
        except (RunStopped, RunInterrupted) as stop:
            if stop.result.counts["done"]:  # or an earlier run's workbook would go for nothing
                self._write(stop.result)
            raise
        self._write(result)
        return result

    def run_on_dask(self, cluster: str) -> "Totals":
        """`input` is Parquet, and `output` a folder for the same."""
        for name in _NOT_ON_DASK:
            if getattr(self, name) not in (None, False):
                raise ToolkitError(f"--{name.replace('_', '-')} does not go with --dask.")
        return self.recipe().run_on_dask(
            self.input, self.output, cluster, max_usd=self.max_usd, api_key_env=self.api_key_env
        )

    def _model(self, model: Model) -> Model:
        if self.model and self.model != model.name:
            # The rows keep going to the saved address; its prices were another model's.
            address = None if Model(self.model).is_local else model.base_url
            model = replace(model, name=self.model, base_url=address, prices=None)
        if self.base_url and replace(model, base_url=self.base_url).address != model.address:
            model = replace(model, prices=None)
        changes: dict[str, Any] = {"base_url": self.base_url, "prices": self.prices}
        changes["api_key"] = self.api_key_env and key_from_env(self.api_key_env)
        return replace(model, **{name: value for name, value in changes.items() if value})

    def _check_outputs(self) -> None:
        if Path(self.output).suffix.lower() != ".xlsx":
            raise ToolkitError(f"The output {self.output} is a workbook: end its name with .xlsx.")
        if self.raw_json and Path(self.raw_json).suffix.lower() != ".json":
            raise ToolkitError(f"End the name of the raw JSON, {self.raw_json}, with .json.")
        for path in filter(None, (self.output, self.raw_json)):
            for source in (self.input, self.analysis, self.preset):
                check_not_input(path, source)
            check_writable(path)

    def _check_breakdown(self, analysis: Analysis, table: pd.DataFrame) -> None:
        if self.by is None:
            return
        table = table if analysis.group_by else table.iloc[: self.limit]
        columns = [segment(table, spec) for spec in analysis.group_by]
        columns = columns or [table[find_column(table, name)] for name in analysis.passthrough]
        kept = pd.DataFrame({column.name: column for column in columns})
        for spec in self.by if isinstance(self.by, list) else [self.by]:
            try:
                if spec not in analysis.preset.schema.columns:
                    segment(kept, spec)
            except ToolkitError as error:
                raise ToolkitError(f"A breakdown is by a column that is kept. {error}") from None

    def _write(self, result: Result) -> None:
        if self.raw_json:
            result.to_json(self.raw_json)
        result.to_excel(self.output, by=self.by)
