"""Saves a study question's answers and human checks, and builds one `Result` of all its waves."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from toolkit.checks import ColumnChecks, from_run, import_checks
from toolkit.errors import listening, warn
from toolkit.models import Usage
from toolkit.presets import Prompt
from toolkit.recipe import Recipe
from toolkit.results import Result, run_of
from toolkit.run import About, Run, assemble, units_of
from toolkit.store import Store
from toolkit.store.records import Description
from toolkit.store.runs import new_run_id
from toolkit.study.answers import (
    AnswerFiles,
    QuestionRuns,
    QuestionStore,
    RunRecord,
    known_outcomes,
    new_record,
)
from toolkit.study.checks import CheckLog, QuestionChecks
from toolkit.study.questions import stored_form
from toolkit.study.waves import Wave, first_numbers, kept_columns, source_of_all, stacked
from toolkit.tables import listed


class StackedRun(Run):
    """A `Run` over the rows of all a study's waves. Its column `wave` names each row's wave."""

    @property
    def kept(self) -> dict[Hashable, Hashable]:
        return self.analysis.column_names(self.plan.kept.columns if self.plan else ())[1]


class StoredQuestion:
    """The saved answers, run records and checks of one study question.

    Args:
        users: The user's own `Store`, which caches model answers and embedding vectors.
        recipe_of: A function that rebuilds an analysis's settings from the dict that a run record
            holds.
    """

    def __init__(
        self,
        name: str,
        files: AnswerFiles,
        log: CheckLog,
        users: Store,
        recipe_of: Callable[[Description], Recipe],
    ) -> None:
        self.name, self.files, self.log, self.recipe_of = name, files, log, recipe_of
        self._users = users

    def store(self, recipe: Recipe) -> Store:
        """Return a `Store` that keeps this question's runs and human checks in the study's folder.

        Model answers and embedding vectors are still cached in the user's own store.
        """
        runs = QuestionRuns(self.files, self._users.runs, self.recipe_of)
        return QuestionStore(self._users, runs, QuestionChecks(self.log, recipe.preset.prompt))

    def result(
        self, record: RunRecord, waves: Sequence[Wave], kept: Sequence[Hashable], source_name: str
    ) -> Result:
        """Build one `Result` for all these waves from the answers that a run saved.

        `kept` names the input columns to include beside the answers. `source_name` is shown as the
        name of the result's input.
        """
        recipe = self.recipe_of(record.analysis)
        with listening():  # what a plan warns of was said when it was run
            plan = stacked([wave.plan(recipe) for wave in waves], first_numbers(waves))
        plan.kept = kept_columns(waves, kept).set_axis(plan.kept.index)
        plan.recipe = replace(recipe, passthrough=list(kept))
        plan.source = source_of_all(waves, source_name)
        known, notes = self._stored(record.coder, recipe, waves)
        about = replace(About(**record.about), source=plan.source, notes=notes)
        if coded_waves(recipe, waves) != record.waves:
            # An export's row numbers would not be the run's, so it must not name that run.
            about = replace(about, run_id=f"{record.run_id}-rearranged")
        outcomes, usage = known_outcomes(plan, known), Usage(**record.usage)
        frame, units = assemble(plan, outcomes, slice(None)), units_of(plan, outcomes)
        store = self.store(recipe)
        return Result(StackedRun(frame, plan.recipe, about, usage, units, store, plan=plan))

    def record(
        self,
        recipe: Recipe,
        coder: str,
        waves: Sequence[Wave],
        about: About | None = None,
        usage: Usage | None = None,
    ) -> RunRecord:
        """Save a record of a run of this question, and return it.

        `about` is the run's metadata, and `usage` is its requests and cost. Both are None if no row
        had to be sent to the model.
        """
        nothing = Usage(cost_usd=0.0)
        used_before = next((Usage(**run.usage) for run in self.files.runs()), nothing)
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        where = recipe.model.address, template_of(recipe)
        about = about or About(new_run_id(), started, {}, *where, max_usd=None, batch=False)
        coded = coded_waves(recipe, waves)
        record = new_record(
            about, stored_form(recipe), coder, coded, (used_before, usage or nothing)
        )
        self.files.save_run(record)
        return record

    def adopt(
        self, recipe: Recipe, coder: str, waves: Sequence[Wave], known: Mapping[int, str]
    ) -> RunRecord:
        """Fill the waves' answer files with answers that already exist, without calling a model.

        `known` maps the hash of a row's input to its answer as JSON. Returns the record of a new
        run that has those answers.
        """
        known = {**known, **self.files.known(coder)}
        for wave in (wave for wave in waves if wave.has(recipe.columns)):
            wave_id = wave.id_of(recipe.columns)
            if not is_complete(self.files.counts(coder, wave_id)):
                with listening():
                    plan = wave.plan(recipe)
                self.files.write(coder, wave_id, plan, known_outcomes(plan, known))
        return self.record(recipe, coder, waves)

    def take_checks(self, run: Run) -> None:
        """Copy the human checks of another run into this study question.

        Rows that have already been checked in the study keep their own checks.
        """
        import_checks(replace(run, store=self.store(run.analysis)), run)

    def move_checks(self, before: Result, after: Result) -> None:
        """Copy human checks from the rows of `before` to the same rows of `after`.

        This is needed when contact details are redacted from stored text. Checks are keyed by a
        hash of a row's text, so they would be lost when the text changes.
        """
        old, new = run_of(before), run_of(after)
        if not np.array_equal(old.keys, new.keys):
            for column in new.fields:
                checks = ColumnChecks(new, column)
                checks.save(*from_run(checks, old, np.arange(len(new.frame))))

    def _stored(
        self, coder: str, recipe: Recipe, waves: Sequence[Wave]
    ) -> tuple[dict[int, str], list[str]]:
        """Read the answers that were saved for these waves under the settings hash `coder`.

        Returns a dict from the hash of each row's input to its answer as JSON, and a list of notes
        for the report's reader, such as that a wave has no answers yet.
        """
        parts, notes = [], []
        for wave in (wave for wave in waves if wave.has(recipe.columns)):
            if stored := self.files.read(coder, wave.id_of(recipe.columns)):
                parts.append(stored.rows)
                notes += stored.notes
            else:
                notes.append(f"The wave {wave.name!r} has no answers here yet.")
                warn(
                    f"The answers to {self.name!r} for the wave {wave.name!r} are missing or "
                    "incomplete. If the folder is still being copied or synced, wait for that to "
                    "finish. Otherwise, run the study again."
                )
        if unasked := [wave.name for wave in waves if not wave.has(recipe.columns)]:
            notes.append(f"The study holds no text for this question in {listed(unasked)}.")
        if len(waves) > 1:
            example = f"row {first_numbers(waves)[1] + 17} is row 17 of {waves[1].name!r}"
            notes.append(f"A row's number tells its wave: {example}.")
        if not parts:
            return {}, notes
        rows = pd.concat(parts).sort_values("status", key=lambda status: status == "done")
        known = dict(zip(rows["payload"].tolist(), rows["outcome"].tolist(), strict=True))
        return known, list(dict.fromkeys(notes))


def coded_waves(recipe: Recipe, waves: Sequence[Wave]) -> list[tuple[str, int]]:
    """Identify the waves that an analysis can be run on, for the record of a run.

    Returns a pair for each wave that has the input columns of `recipe` (the analysis's settings).
    The pair is a hash of those columns' content, and the number that is added to the wave's row
    numbers to make them unique in the study, such as 100000 for the second wave.
    """
    pairs = zip(waves, first_numbers(waves), strict=True)
    return [
        (wave.id_of(recipe.columns), first) for wave, first in pairs if wave.has(recipe.columns)
    ]


def is_complete(counts: Mapping[str, int] | None) -> bool:
    """Return whether a wave has been answered in full, with no row pending or failed.

    `counts` has the number of rows of each status, or is None if the wave has no answer file.
    """
    return counts is not None and not (counts.get("pending") or counts.get("error"))


def template_of(recipe: Recipe) -> str:
    return Prompt(recipe.preset, recipe.language).template
