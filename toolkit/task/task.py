"""The steps of an unattended run: check, find themes, answer, take corrections, count and write."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pydantic

from toolkit.analysis import Analysis, Estimate, FileTable, Result
from toolkit.codebook import Codebook
from toolkit.config import validated
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, warn
from toolkit.messages import Message, Option
from toolkit.progress import progress_bar
from toolkit.results import Findings
from toolkit.task.building import PLACEHOLDER_THEMES, build_analysis
from toolkit.task.options import TaskOptions, declarations, goes_with
from toolkit.task.outputs import RESULT_FILES, Outputs, warn_of_missing_quotes
from toolkit.task.preflight import Prepared, prepare
from toolkit.task.studies import StudyTask

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

_ALSO_ON_DASK = {"dask", "input", "output", "max_usd", "agreement"}
_ALSO_ON_DASK |= {"analysis", "preset", "codebook", "model", "api_key_env"}


class Task(TaskOptions):
    """The options for an unattended analysis, with a `run` method that carries it out.

    After the run, its properties report the findings, the failures and the files written.
    """

    _outputs: Outputs | None = pydantic.PrivateAttr(None)
    _findings: Findings | None = pydantic.PrivateAttr(None)
    _imported: str = pydantic.PrivateAttr("")
    _failures: str = pydantic.PrivateAttr("")
    _cost_of_themes: float = pydantic.PrivateAttr(0)

    @classmethod
    def from_notebook(cls, variables: dict[str, Any]) -> Self | StudyTask:
        """The task that the batch notebook's global variables describe."""
        from toolkit.task.notebook import parameters_in  # not at the top: it is also a script

        parameters = parameters_in(variables)
        if "study" in parameters:
            return validated(StudyTask, parameters, "In the parameters")
        for name in parameters.keys() - cls.model_fields.keys():
            raise goes_with(name, "study")
        task = validated(cls, parameters, "In the parameters")
        if task.output and not task.raw_json:
            task.raw_json = str(Path(task.output).with_suffix(".raw.json"))
        return task

    @property
    def findings(self) -> Findings | None:
        """The run's findings, if its options asked for any."""
        return self._findings

    @property
    def imported(self) -> str:
        """The report on the corrections that `import_checks` brought in, or an empty string."""
        return self._imported

    @property
    def failures(self) -> str:
        """The run's one-line summary if any row failed, or else an empty string."""
        return self._failures

    @property
    def written(self) -> list[Path]:
        """The files that the run wrote, even if it stopped."""
        return self._outputs.written if self._outputs else []

    def forecast(self) -> Estimate:
        """Estimate the cost and time of `run`, after the same checks. Nothing is sent."""
        analysis, table, _ = prepare(self)
        if self.must_discover:
            warn(f"No themes are found yet, so this estimate assumes {PLACEHOLDER_THEMES}.")
            self._tell_cost_of_themes(analysis, table)
        if self.translate:
            warn("Translating adds one short request for each quote that is shown.")
        return analysis.estimate(table, **self.arguments_of("run"))

    def run(self) -> Result:
        """Check the options, answer the rows, and write every file that can be written.

        A plain `ToolkitError` means that nothing was sent. Any later failure raises `RunStopped`.
        """
        if not self.given(*RESULT_FILES):
            example = Option("output", "answers.xlsx")
            raise ToolkitError("Name a file to write, such as ", example, ".")
        prepared = prepare(self)
        self._outputs = outputs = Outputs(self)
        try:
            result = self._answer(prepared, outputs)
        except (RunStopped, RunInterrupted) as stop:
            if isinstance(stop.result, Result) and stop.result.counts["done"]:
                outputs.write_answers(stop.result)
            stop.args = (Message.joined("\n", [stop, *outputs.failures]),)
            raise
        self._failures = result.headline() if result.counts["error"] else ""
        self._finish(result, prepared, outputs)
        if outputs.failures:
            advice = f"{result.headline()}. Run again: finished answers are not paid for twice."
            raise RunStopped(Message.joined("\n", [*outputs.failures, advice]), result)
        return result

    def run_on_dask(self) -> "Totals":
        """Run on a cluster. `input` is Parquet, and `output` is a folder for Parquet files."""
        for name, declared in declarations().items():
            is_allowed = name in _ALSO_ON_DASK or declared.to in ("Analysis", "Model", "preset")
            if self.given(name) and not is_allowed:
                raise ToolkitError(Option(name), " does not go with ", Option("dask"), ".")
        if not self.output:
            raise ToolkitError("Name a folder to write, such as ", Option("output", "answers"), ".")
        settings = self.given("max_usd", "api_key_env")
        return build_analysis(self).run_on_dask(self.input, self.output, self.dask, **settings)

    def _answer(self, prepared: Prepared, outputs: Outputs) -> Result:
        analysis, table, _ = prepared
        if not self.must_discover:
            return analysis.run(table, max_usd=self.max_usd, **self.arguments_of("run"))
        book = self._find_themes(analysis, table)
        try:
            return self._answer_with(book, prepared, outputs)
        except ToolkitError as error:
            if isinstance(error, RunStopped) or not (book.usage and book.usage.requests):
                raise
            raise RunStopped(Message(error)) from None  # the themes were paid for

    def _tell_cost_of_themes(self, analysis: Analysis, table: FileTable) -> None:
        from toolkit.discovery import estimate_discovery  # slow to import

        themes = estimate_discovery(table, analysis.columns, analysis.model, size=self.size)
        if themes.requests:
            warn(f"Finding them adds about {themes.requests} requests. Cost: {themes.cost_text()}.")

    def _find_themes(self, analysis: Analysis, table: FileTable) -> Codebook:
        from toolkit.discovery import discover  # slow to import

        settings = self.arguments_of("discover") | self.given("max_usd")
        settings["language"] = self.language or analysis.language
        with progress_bar("Themes", total=None, unit="", bar_format="{desc}{postfix}") as bar:
            settings |= {"redact": analysis.redact, "on_progress": bar.set_postfix_str}
            book = discover(table, analysis.columns, analysis.model, **settings)
            bar.set_postfix_str(f"{len(book)} found. You can edit them in {self.discover}.")
        return book

    def _answer_with(self, book: Codebook, prepared: Prepared, outputs: Outputs) -> Result:
        """Save the newly discovered codebook `book`, and run the analysis with it.

        The run's budget is whatever remains after the cost of discovering the themes.
        """
        if not book:
            advice = Message("List them in a file, and give ", Option("codebook"), ".")
            raise ToolkitError("No themes were found. ", advice)
        outputs.write(self.discover, book.save)
        self._cost_of_themes = (book.usage.cost_usd or 0) if book.usage else 0
        analysis = replace(prepared.analysis, preset=book.preset(**self.arguments_of("preset")))
        return analysis.run(prepared.table, max_usd=self._budget_left(), **self.arguments_of("run"))

    def _budget_left(self, cost_of_run: float | None = None) -> float | None:
        spent = self._cost_of_themes + (cost_of_run or 0)
        return None if self.max_usd is None else max(0, self.max_usd - spent)

    def _finish(self, result: Result, prepared: Prepared, outputs: Outputs) -> None:
        if self.import_checks:
            with outputs.attempting("The files lack your corrections."):
                self._imported = repr(result.import_checks(self.import_checks))
        outputs.write_answers(result)
        if not result.counts["done"]:
            return
        outputs.write_copy(result)
        if self.wants_findings:
            with outputs.attempting("No findings were made."):
                budget: dict[str, Any] = {"max_usd": self._budget_left(result.usage.cost_usd)}
                findings = result.findings(**prepared.figures | budget)
                repr(findings)  # words the first screen now, while an error can still be told
                self._findings = findings
                outputs.write_findings(self._findings)
                warn_of_missing_quotes(self, prepared.analysis)
