"""Reads and changes a study's folder: its questions, waves, answers and checks.

A change first writes its new files, then updates the settings file to refer to them, and last
deletes the files that it replaced. If the process is killed at any point, the study is therefore
either unchanged or fully changed.
"""

import shutil
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from toolkit.analysis import Analysis
from toolkit.asking import FileTable, source_of
from toolkit.errors import ToolkitError, warn, within
from toolkit.messages import Option
from toolkit.recipe import Recipe
from toolkit.results import Result
from toolkit.run import Run
from toolkit.store import Store
from toolkit.study.answers import AnswerFiles, RunRecord, outcomes_in
from toolkit.study.checks import Checker, CheckLog
from toolkit.study.coding import Coding, coder_of
from toolkit.study.endpoints import Endpoints
from toolkit.study.findings import without_columns
from toolkit.study.folder import (
    ANSWERS,
    CHECKS,
    StudyFolder,
    StudySettings,
    checked_name,
    digest_of,
    file_stem,
)
from toolkit.study.questions import Change, Questions, columns_of, with_masks_of
from toolkit.study.results import StoredQuestion
from toolkit.study.waves import Wave, WaveFiles, labelled_like, labels_of
from toolkit.tables import find_column, listed, matching_names
from toolkit.withholding import without_unsent_quotations

UNNAMED = "Unnamed"  # the name of a first wave that was given none


class Arrival(NamedTuple):
    """A wave that is about to be added to a study.

    `replaces` is the name of the existing wave that it replaces, or its own name if it replaces
    none. `waves` lists all the study's waves as they will be afterwards.
    """

    wave: Wave
    replaces: str
    waves: list[Wave]

    @property
    def changes(self) -> dict[str, Wave]:
        """A mapping from the name of the wave to replace to the new wave, for `Contents.commit`."""
        return {self.replaces: self.wave}


class Contents:
    """Reads and changes what a study's folder holds: its questions, waves, answers and checks."""

    def __init__(self, folder: StudyFolder, users: Store, checker: Checker) -> None:
        self.folder, self.checker, self._users = folder, checker, users
        self.endpoints = Endpoints(users)
        self.questions = Questions(folder, self.endpoints)
        self._wave_files = WaveFiles(folder)
        self._stored: dict[str, StoredQuestion] = {}

    def stored(self, name: str) -> StoredQuestion:
        if name not in self._stored:
            files, log = AnswerFiles(self.folder, name), CheckLog(self.folder, name, self.checker)
            recipe_of = partial(self.questions.from_dict, name=name)
            self._stored[name] = StoredQuestion(name, files, log, self._users, recipe_of)
        return self._stored[name]

    def analysis(self, settings: StudySettings, name: str) -> Analysis:
        return with_masks_of(settings, self.questions.analysis(settings, name))

    def waves(self, settings: StudySettings, but: str | None = None) -> list[Wave]:
        return [self._wave_files.open(entry) for entry in settings.waves if entry.name != but]

    def current_run(self, settings: StudySettings, name: str) -> RunRecord | None:
        """Return the record of the run that gave a question's current answers.

        Returns None if the question has not been run, or the record cannot be read.
        """
        with suppress(ToolkitError, KeyError):
            return self.stored(name).files.run(settings.runs[name])
        return None

    def result(
        self, settings: StudySettings, name: str, record: RunRecord, waves: Sequence[Wave]
    ) -> Result:
        kept = columns_of(settings, "passthrough")
        return self.stored(name).result(record, waves, kept, self.folder.root.name)

    def arrival(
        self, settings: StudySettings, table: FileTable, name: str | None, skip: Sequence[str]
    ) -> Arrival:
        """Build a new wave from a table, and find which wave it replaces. Nothing is written.

        The wave is called `name`. If that is None, it replaces the study's last wave. `skip` names
        the questions that this wave did not ask, whose columns the table need not have.
        """
        names = [entry.name for entry in settings.waves]
        wanted = (names or [UNNAMED])[-1] if name is None else checked_name("wave", name)
        replaces = next(iter(matching_names(wanted, names)), wanted)
        others = self.waves(settings, but=replaces)
        with within(f"The wave {replaces!r} cannot be run"):
            rows = labelled_like(others, _needed_columns(settings, table.frame, skip))
        wave = Wave.of(replaces, rows, source_of(table), columns_of(settings, "redact"))
        if name is None and names:
            self._warn_if_unlike_the_last(settings, wave)
        twins = [other.name for other in others if other.has_rows_of(wave)]
        if UNNAMED in twins and replaces not in names:  # that wave is only now given a name
            replaces, others = UNNAMED, [each for each in others if each.name != UNNAMED]
        elif twins:
            warn(f"The wave {wave.name!r} has the same rows as {listed(twins)}. Check the file.")
        place = names.index(replaces) if replaces in names else len(names)
        return Arrival(wave, replaces, [*others[:place], wave, *others[place:]])

    def codings(
        self, settings: StudySettings, analyses: Mapping[str, Analysis], arrival: Arrival | None
    ) -> list[Coding]:
        waves = arrival.waves if arrival else self.waves(settings)
        new_wave = arrival.wave if arrival else None
        codings = [
            Coding(self.stored(name), analysis, waves, self.current_run(settings, name), new_wave)
            for name, analysis in analyses.items()
            if any(wave.has(analysis.columns) for wave in waves)
        ]
        if not codings:
            raise ToolkitError(
                "The study holds no rows for its questions yet. Run it on ",
                Option("input", python='a table, as in study.run("spring.xlsx", wave="Spring")'),
                ".",
            )
        return codings

    def analyses(
        self, settings: StudySettings, table: FileTable | None, *, saves: bool
    ) -> dict[str, Analysis]:
        """Return the `Analysis` of each study question, by the question's name.

        If `table` is given, codebook examples that quote a column which is not sent to the model
        are removed, so that its text cannot leak through the prompt. If `saves` is true, those
        examples are also deleted from the saved codebook.
        """
        found = {name: self.analysis(settings, name) for name in settings.questions}
        if table is None:
            return found
        for name, analysis in found.items():
            preset = without_unsent_quotations(analysis.preset, table.frame, analysis.columns)
            if preset != analysis.preset:
                found[name] = replace(analysis, preset=preset)
                if saves:
                    self.save_question(name, found[name], Change.WITHHELD)
        return found

    def save_question(self, name: str, analysis: Recipe, change: Change = Change.ADDED) -> None:
        entry = self.questions.save(name, analysis, change)
        with self.folder.changing() as settings:
            settings.questions[name] = entry

    def commit(self, waves: Mapping[str, Wave | None], runs: Mapping[str, RunRecord]) -> None:
        """Save changed waves, and make `runs` the current runs of their questions.

        `waves` maps a wave's name to its new content, or to None to remove the wave. `runs` maps a
        question's name to the record of the run whose answers the study should show from now on.
        """
        entries = {name: wave and self._wave_files.save(wave) for name, wave in waves.items()}
        with self.folder.changing() as settings:
            before = {entry.name: entry for entry in settings.waves}
            settings.waves = [entry for entry in (before | entries).values() if entry]
            settings.runs |= {n: run.run_id for n, run in runs.items() if n in settings.questions}
        if self.folder.conflict_copies():  # they may name files that these settings do not
            return
        in_use = {entry.rows for entry in settings.waves}
        self._wave_files.delete({entry.rows for entry in before.values()} - in_use)
        for name, run in runs.items():
            self.stored(name).files.delete_old_runs(run.run_id)

    def rewrite(self, changes: Mapping[str, Wave | None]) -> None:
        """Replace or remove stored waves, keeping their answers, and delete the old files.

        `changes` maps a wave's name to its new content, or to None to remove it. No model is
        called.
        """
        settings = self.folder.settings()
        gone = next((name for name, wave in changes.items() if not wave), None)
        old = self.waves(settings, but=gone)
        new = [changes.get(wave.name) or wave for wave in old]
        runs = {}
        for name in settings.questions:
            if record := self.current_run(settings, name):
                runs[name] = self._carried_over(settings, name, record, old, new)
        self.commit(changes, runs)
        self._delete_unused_files()

    def apply_masks(self) -> None:
        """Redact the stored waves again after a column was added to a question's `redact` setting.

        Contact details in that column, such as email addresses, are replaced with placeholders, and
        the unredacted files are deleted.
        """
        settings = self.folder.settings()
        masks, changes = columns_of(settings, "redact"), {}
        for entry in settings.waves if masks else ():
            with suppress(ToolkitError):  # a damaged wave is reported where it is needed
                wave = self._wave_files.open(entry)
                if (hidden := wave.masking(masks)) is not wave:
                    changes[wave.name] = hidden
        if changes:
            self.rewrite(changes)

    def prune(self) -> None:
        """Delete the stored columns that no question uses, and each question's superseded runs."""
        settings = self.folder.settings()
        self._forget_unkept_columns(settings)
        unused = self.unused_columns(settings)
        changes = {
            wave.name: wave.with_rows(wave.rows.drop(columns=unused, errors="ignore"))
            for wave in self.waves(settings)
            if any(label in wave.columns for label in unused)
        }
        self.rewrite(changes)

    def unused_columns(self, settings: StudySettings) -> list[Hashable]:
        waves = self.waves(settings)
        used = labels_of(waves, columns_of(settings, "columns", "passthrough"))
        return [label for label in labels_of(waves) if label not in used]

    def remove_question(self, name: str) -> None:
        with self.folder.changing() as settings:
            del settings.questions[name]
            settings.runs.pop(name, None)
        self.questions.delete_codebook(name)
        for part in (ANSWERS, CHECKS):
            shutil.rmtree(self.folder.path(part, file_stem(name)), ignore_errors=True)
        self.prune()

    def take(self, name: str, run: Run, wave_name: str | None) -> None:
        """Copy the human checks of an existing run into the study question called `name`.

        If the run covers a whole table, its rows and answers are copied too, as the wave
        `wave_name`.
        """
        question = self.stored(name)
        question.take_checks(run)
        if run.partial or len(run.frame) < len(run.units):
            return
        self._take_rows(run, wave_name)
        settings = self.folder.settings()
        analysis, waves = self.analysis(settings, name), self.waves(settings)
        # Another matcher gave these answers, so the next run will code the rows again.
        coder = digest_of(run.run_id) if analysis.uses_matcher else coder_of(analysis)
        record = question.adopt(analysis, coder, waves, outcomes_in(run))
        counts = [question.files.counts(coder, wave_id) or {} for wave_id, _ in record.waves]
        if name not in settings.runs or not any(each.get("pending") for each in counts):
            self.commit({}, {name: record})

    def _forget_unkept_columns(self, settings: StudySettings) -> None:
        """Take the columns that no question keeps any more out of the report's settings."""
        waves = self.waves(settings)
        kept = labels_of(waves, columns_of(settings, "passthrough"))
        unkept = [label for label in labels_of(waves) if label not in kept]
        report = settings.report
        usual = without_columns(report, [])
        if lost := [label for label in unkept if without_columns(report, [label]) != usual]:
            with self.folder.changing() as latest:
                latest.report = without_columns(latest.report, lost)
            warn(f"No question keeps {listed(lost)} now, so the findings no longer use that.")

    def _warn_if_unlike_the_last(self, settings: StudySettings, wave: Wave) -> None:
        with suppress(ToolkitError):  # a damaged wave is there to be replaced
            last = self._wave_files.open(settings.waves[-1])
            if last.share_in(wave, columns_of(settings, "columns")) < 1 / 2:
                warn(
                    f"The table replaces the wave {last.name!r}, though most of that wave's rows "
                    "are not in it. To keep both, run each file with its own ",
                    Option("wave"),
                    ".",
                )

    def _take_rows(self, run: Run, name: str | None) -> None:
        """Store a run's input rows in the study.

        If a wave already holds the same respondents, the run's columns are added to that wave.
        Otherwise the rows become a new wave called `name`. Raises an error if the rows fit no wave
        and a new one cannot be made.
        """
        settings = self.folder.settings()
        waves, masks = self.waves(settings), columns_of(settings, "redact")
        rows = labelled_like(waves, _rows_of(run))
        wanted = UNNAMED if name is None else checked_name("wave", name)
        wave = Wave.of(wanted, rows, run.about.source, masks)
        named = [other for other in waves if name and matching_names(wanted, [other.name])]
        # A new name is that of a new wave, or of the wave that has had none so far.
        candidates = named or [other for other in waves if not name or other.name == UNNAMED]
        twins = [other for other in candidates if other.has_rows_of(wave)]
        if len(twins) == 1:
            (twin,) = twins
            added = wave.rows.drop(columns=twin.columns, errors="ignore")
            joined = twin.with_rows(twin.rows.join(added), masks)
            self.commit({twin.name: replace(joined, name=wanted if name else twin.name)}, {})
        elif not waves or (name and not named):
            self.commit({wanted: wave}, {})
        elif name or not all(other.has(run.analysis.columns) for other in waves):
            expected = repr(wanted) if name else "exactly one wave"
            raise ToolkitError(
                "The question and its checks were added, but not its rows, as they are not those "
                f"of {expected}. Name their wave, or a new one, with ",
                Option("wave"),
                ".",
            )

    def _carried_over(
        self,
        settings: StudySettings,
        name: str,
        record: RunRecord,
        old: Sequence[Wave],
        new: Sequence[Wave],
    ) -> RunRecord:
        question = self.stored(name)
        recipe = with_masks_of(settings, question.recipe_of(record.analysis))
        carried = question.adopt(recipe, record.coder, new, {})
        if [each.id_of(recipe.columns) for each in old] != [w.id_of(recipe.columns) for w in new]:
            before = self.result(settings, name, record, old)
            question.move_checks(before, self.result(settings, name, carried, new))
        return carried

    def _delete_unused_files(self) -> None:
        if copies := self.folder.conflict_copies():
            warn(
                f"No files were deleted, as {copies[0].name} may need them. It is a sync "
                "tool's conflicting copy of the settings. Delete it, then call study.prune()."
            )
            return
        settings = self.folder.settings()
        self._wave_files.delete(self._wave_files.ids() - {entry.rows for entry in settings.waves})
        for name in settings.questions:
            current = self.current_run(settings, name)
            if current or name not in settings.runs:
                self.stored(name).files.delete_all_but(current)


def _needed_columns(
    settings: StudySettings, table: pd.DataFrame, skip: Sequence[str]
) -> pd.DataFrame:
    """Return the table with only the columns that the study's questions use.

    Those are the columns sent to the model, and those copied into the results. A missing column is
    an error, unless its question is named in `skip`.
    """
    if table.empty:
        raise ToolkitError("The table has no rows.")
    asked = {name: entry for name, entry in settings.questions.items() if name not in skip}
    labels = []
    for name, entry in asked.items():
        needed = columns_of(StudySettings(questions={name: entry}), "columns", "passthrough")
        try:
            labels += [find_column(table, each) for each in needed]
        except ToolkitError as error:
            advice = [" If it did not ask that question, say so with ", Option("skip"), "."]
            problem = f"it lacks a column of the question {name!r}: "
            raise ToolkitError(problem, error, *(advice if len(asked) > 1 else ())) from None
    # A skipped question's kept columns serve the others too.
    for column in columns_of(settings, "passthrough"):
        labels += matching_names(column, table.columns)[:1]
    return table.loc[:, list(dict.fromkeys(labels))]


def _rows_of(run: Run) -> pd.DataFrame:
    """Rebuild a run's input table, indexed by row number.

    It has the columns that were sent to the model, and those that were copied into the result.
    """
    cells = run.sent(range(len(run.frame)))
    if any(key and not row for key, row in zip(run.keys.tolist(), cells, strict=True)):
        raise ToolkitError(
            "The question and its checks were added, but this saved run does not hold its text, "
            "and its file has changed or gone. Run the study on the table."
        )
    kept = {name: run.frame[label].array for name, label in run.kept.items()}
    sent = pd.DataFrame(cells, dtype=object)
    unkept = {label: column.array for label, column in sent.items() if label not in kept}
    both = {n: c for n, c in kept.items() if not matching_names(n, unkept)} | unkept
    return pd.DataFrame(both, pd.Index(run.numbers, name="row_number"))
