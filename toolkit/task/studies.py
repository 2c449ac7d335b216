"""An unattended run of a study: analyse one wave (a new batch of data), and write the outputs."""

from pathlib import Path
from typing import Any

import pydantic

from toolkit.analysis import FileTable
from toolkit.errors import RunStopped, ToolkitError, unknown
from toolkit.messages import Message, Option
from toolkit.models import Model, Usage, key_from_env
from toolkit.study import Study, StudyEstimate, StudyFindings
from toolkit.study.folder import StudyFolder
from toolkit.study.waves import WAVE
from toolkit.tables import matching_names
from toolkit.task.options import FINDINGS_FILES, StudyOptions, declarations, goes_with
from toolkit.task.outputs import RESULT_FILES, Outputs, check_paths

_ALSO_FOR_A_STUDY = {"study", "input", "wave", "skip", "estimate", "max_usd", "prefix"}
_ALSO_FOR_A_STUDY |= {"model", "base_url", "api_key_env", "template", "indicators", *RESULT_FILES}
STUDY_OPTIONS = {
    name: declared
    for name, declared in declarations(StudyOptions).items()
    if declared.to in ("read_table", "findings") or name in _ALSO_FOR_A_STUDY
    if name not in ("since", "raw_json")
}
"""The options of `rowsight study`. The others are settings of a question, which the study holds."""


class StudyTask(StudyOptions):
    """The options for an unattended run of a study, with a `run` method that carries it out.

    After the run, its properties report the usage, the failures and the files written.
    """

    _outputs: Outputs | None = pydantic.PrivateAttr(None)
    _findings: StudyFindings | None = pydantic.PrivateAttr(None)
    _usage: Usage = pydantic.PrivateAttr(default_factory=Usage)
    _failed_rows: int = pydantic.PrivateAttr(0)

    @property
    def findings(self) -> StudyFindings | None:
        return self._findings

    @property
    def imported(self) -> str:
        """Always an empty string: a study's run imports no corrections, unlike a `Task`."""
        return ""

    @property
    def usage(self) -> Usage:
        """What the run used, for all questions."""
        return self._usage

    @property
    def failures(self) -> str:
        """How many answers failed, in words. Empty if none did."""
        return f"{self._failed_rows:,} of the study's answers failed" * bool(self._failed_rows)

    @property
    def written(self) -> list[Path]:
        return self._outputs.written if self._outputs else []

    def forecast(self) -> StudyEstimate:
        """Estimate the cost and time of `run`. Nothing is sent."""
        return self._open().estimate(self._table(), self.wave, skip=self.skip)

    def run(self) -> Study:
        """Run the wave, and write every file that can be written.

        A plain `ToolkitError` means that nothing was sent. Any later failure raises `RunStopped`.
        """
        study = self._open()
        if not self.given(*RESULT_FILES):
            folder = StudyFolder(study.folder)  # which follows no link out of the study
            self.output = str(folder.path("output", "coded.xlsx"))
            self.brief = str(folder.path("output", "brief.html"))
        if self.add_to and not self.input:
            raise goes_with("add_to", "input")
        check_paths(self)
        self._check_columns(study)
        self._connect(study)
        job = study.start(self._table(), self.wave, self.max_usd, skip=self.skip)
        job.follow()
        self._usage, self._outputs = job.usage, Outputs(self)
        self._write(study, self._outputs)
        if self._outputs.failures:
            advice = "The wave is in the study. Run again: its answers are not paid for twice."
            raise RunStopped(Message.joined("\n", [*self._outputs.failures, advice]), study)
        return study

    def _open(self) -> Study:
        for name in self.given(*declarations(StudyOptions).keys() - STUDY_OPTIONS.keys()):
            raise ToolkitError(Option(name), " does not go with ", Option("study"), ".")
        if not Study.exists(self.study):
            raise ToolkitError(
                f"There is no study in {self.study}. Make one in the workbench, or in Python with "
                "toolkit.Study, and add its questions."
            )
        return Study(self.study)

    def _table(self) -> FileTable | None:
        reading: dict[str, Any] = self.arguments_of("read_table")
        if not self.input:
            for name in (*reading, *self.given("wave", "skip")):
                raise goes_with(name, "input")
        return FileTable.read(self.input, **reading) if self.input else None

    def _check_columns(self, study: Study) -> None:
        """Raise an error if an option such as `by` names a column that the study does not keep."""
        analyses = [study.analysis(name) for name in study.questions]
        kept = [WAVE, *(name for each in analyses for name in each.passthrough)]
        answers = [name for each in analyses for name in each.preset.schema.columns]
        single = self.given("over", "score", "weight", "respondent").values()
        for spec in (*(self.by or ()), *single):
            stems = (spec, spec.rpartition(":")[0], spec.partition(".")[0], spec.partition(".")[2])
            if not any(matching_names(stem, [*kept, *answers]) for stem in stems):
                raise unknown("kept column", spec, kept)

    def _connect(self, study: Study) -> None:
        """Approve the API address or local model given in the options for use by the study.

        The API key is used for that address only.
        """
        key = key_from_env(self.api_key_env) if self.api_key_env else None
        if self.base_url or key:
            study.connect(Model("any", self.base_url).address, key)
        if self.model:
            if self.model not in study.unchosen and not self.model.lower().endswith(".gguf"):
                advice = (
                    "To change a question's model, add the question again with study.add, "
                    "giving an analysis that has the new model."
                )
                raise ToolkitError(Option("model"), f" only chooses a local model here. {advice}")
            study.connect(self.model)

    def _write(self, study: Study, outputs: Outputs) -> None:
        with outputs.attempting("No findings were made."):
            self._failed_rows = int(study.frame["failed"].sum())
            if self.given(*FINDINGS_FILES) or self.arguments_of("findings"):
                self._findings = study.findings(**self.arguments_of("findings"))
                outputs.write_findings(self._findings)
        outputs.write_coded(study)
        outputs.write_copy(study)
