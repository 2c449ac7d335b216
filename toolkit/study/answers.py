"""Stores the model's answers to a study question, and a record of each run.

Answers are saved in one file for each wave (survey round) and "coder". A coder is a hash of
everything that decides the answers: the prompt, the codes and the model. For the matcher, which
picks codes by similarity, it also covers the examples and sample text that it learns from.

Each run names one coder, and only that coder's files are counted together. So waves that were coded
with different settings are never compared.
"""

import gzip
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.asking import NON_ANSWER, Outcome, Plan
from toolkit.config import Settings, read_config, validated
from toolkit.digests import Keys
from toolkit.errors import ToolkitError, check_format
from toolkit.files import write_text
from toolkit.models import Usage
from toolkit.presets import Prompt
from toolkit.recipe import Recipe
from toolkit.run import About, Run, answer_values, assemble, unit_keys, units_of
from toolkit.store import Store
from toolkit.store.records import CheckStore, Description, RunStore, Tables
from toolkit.store.runs import READ_ERRORS, SUFFIX, read_description, read_tables, write_tables
from toolkit.study.folder import ANSWERS, Id, StudyFolder, file_stem

FORMAT = 1
RUNS_KEPT = 10  # an export can be imported for as long as its run is kept

Outcomes = list[Outcome | None]


class RunRecord(Settings):
    """The saved record of one run of a study question: its settings, usage and waves.

    `coder` is a hash of the settings that decide the answers (see `coder_of`). The names of the
    run's answer files begin with it.

    Attributes:
        about: The run's metadata, such as its id and start time, as plain data.
        usage: The requests, tokens and cost of all this question's runs, up to and including this
            one.
        last_usage: The requests, tokens and cost of this run alone.
        waves: A pair for each coded wave: a hash of the columns that were sent to the model, and
            the number that is added to the wave's row numbers to make them unique in the study.
    """

    about: dict[str, Any]
    analysis: dict[str, Any]
    usage: dict[str, Any]
    last_usage: dict[str, Any]
    coder: Id
    waves: list[tuple[Id, int]]

    @property
    def run_id(self) -> str:
        return str(self.about["run_id"])


class Stored(NamedTuple):
    """The content of the file that holds one wave's answers to one study question.

    `rows` has each row's `number`, `key`, `payload` (an id of the cells that were sent), `status`
    and `outcome` (the answer or error, as JSON).
    """

    rows: pd.DataFrame
    notes: list[str]


class AnswerFiles:
    """Reads and writes the answer files and run records of one study question.

    The methods' `coder` is an id of the settings that gave the answers; see `coder_of`.
    """

    def __init__(self, folder: StudyFolder, question: str) -> None:
        self._folder, self._place = folder, (ANSWERS, file_stem(question))

    def counts(self, coder: str, wave_id: str) -> dict[str, int] | None:
        """Count the rows of each status, such as "done" or "error", in one wave's answer file.

        Returns None if the file is missing or incomplete.
        """
        with suppress(*READ_ERRORS):
            path = self._path(coder, wave_id)
            gzip.decompress(path.read_bytes())  # raises if the end of the file is missing
            return dict(read_description(path)["counts"])
        return None

    def read(self, coder: str, wave_id: str) -> Stored | None:
        return _read(self._path(coder, wave_id))

    def known(self, coder: str) -> dict[int, str]:
        """Return the answers saved under the settings id `coder`, from all waves.

        Each answer is JSON text, keyed by the id of the cells that were sent (see `payload_ids`).
        """
        known: dict[int, str] = {}
        for stored in filter(None, map(_read, self._files(f"{coder}-*{SUFFIX}"))):
            answered = stored.rows[stored.rows["status"] == "done"]
            known |= zip(answered["payload"].tolist(), answered["outcome"].tolist(), strict=True)
        return known

    def write(
        self, coder: str, wave_id: str, plan: Plan, outcomes: Outcomes, notes: Sequence[str] = ()
    ) -> None:
        """Write one wave's answer file, with the status and the answer or error of each row."""
        texts = np.array([*(each and json.dumps(each) for each in outcomes), None], dtype=object)
        statuses = np.array([*map(status_of, outcomes), "skipped"], dtype=object)
        columns = {
            "number": plan.numbers,
            "key": unit_keys(plan),
            "payload": np.append(payload_ids(plan), 0)[plan.slots],
            "status": statuses[plan.slots],
            "outcome": pd.Series(texts[plan.slots], dtype=object),
        }
        rows = pd.DataFrame(columns)
        description = {"counts": rows["status"].value_counts().to_dict(), "notes": list(notes)}
        write_tables(self._path(coder, wave_id), description, {"rows": rows})

    def run(self, run_id: str) -> RunRecord:
        path = self._folder.path(*self._place, f"{run_id}.json")
        try:
            content = read_config(path)
        except ToolkitError as error:
            advice = "If the folder is still being copied or synced, wait for that to finish."
            raise ToolkitError(error, " ", advice, " Otherwise, run the study again.") from None
        check_format(f"The file {path}", content.pop("format", None), FORMAT)
        return validated(RunRecord, content, f"In {path}")

    def runs(self) -> list[RunRecord]:
        """Return the readable run records, newest first, including runs that stopped early."""
        found = []
        for run_id in reversed(self.run_ids()):
            with suppress(ToolkitError):
                found.append(self.run(run_id))
        return found

    def run_ids(self) -> list[str]:
        return [path.stem for path in self._files("[0-9]*.json")]

    def save_run(self, record: RunRecord) -> None:
        text = json.dumps({"format": FORMAT} | record.model_dump(), ensure_ascii=False, indent=1)
        write_text(self._folder.path(*self._place, f"{record.run_id}.json"), text)

    def delete_old_runs(self, current: str) -> None:
        """Delete the records of old runs, and the answer files that only those runs used.

        The newest `RUNS_KEPT` runs are kept, and so is the run whose id is `current`.
        """
        runs = self.runs()
        old = [run for run in runs[RUNS_KEPT:] if run.run_id != current]
        kept = [run for run in runs if run not in old]
        self._delete(self._paths_of(old) - self._paths_of(kept))

    def delete_all_but(self, current: RunRecord | None) -> None:
        self._delete({*self._files("*")} - self._paths_of([current] if current else []))

    def _paths_of(self, runs: Iterable[RunRecord]) -> set[Path]:
        paths = set()
        for run in runs:
            paths.add(self._folder.path(*self._place, f"{Path(run.run_id).name}.json"))
            paths.update(self._path(run.coder, wave_id) for wave_id, _ in run.waves)
        return paths

    def _delete(self, paths: set[Path]) -> None:
        for path in paths.intersection(self._files("*")):
            path.unlink(missing_ok=True)

    def _files(self, pattern: str) -> list[Path]:
        return self._folder.files(*self._place, pattern=pattern)

    def _path(self, coder: str, wave_id: str) -> Path:
        return self._folder.path(*self._place, f"{coder}-{wave_id}{SUFFIX}")


class QuestionRuns:
    """A `RunStore` that looks for a run among a study question's runs, then in the user's store.

    A run that is loaded from the study has its row numbers and answers, but not the input table's
    columns. That is enough to import corrections from a workbook that the run exported.
    """

    def __init__(
        self, files: AnswerFiles, users: RunStore, recipe_of: Callable[[Description], Recipe]
    ) -> None:
        self._files, self._users, self._recipe_of = files, users, recipe_of

    def save(
        self, run_id: str, description: Description, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        self._users.save(run_id, description, tables)

    def load(self, run_id: str) -> tuple[Description, Tables]:
        if run_id not in self._files.run_ids():
            return self._users.load(run_id)
        record = self._files.run(run_id)
        return self._described(record), self._tables(record)

    def describe(self) -> Iterator[Description]:
        return chain(map(self._described, self._files.runs()), self._users.describe())

    def _described(self, record: RunRecord) -> Description:
        counts = [self._files.counts(record.coder, wave_id) or {} for wave_id, _ in record.waves]
        return {
            "about": record.about,
            "analysis": record.analysis,
            "usage": record.last_usage,
            "counts": {"done": sum(each.get("done", 0) for each in counts)},
        }

    def _tables(self, record: RunRecord) -> Tables:
        parts = []
        for wave_id, offset in record.waves:
            if stored := self._files.read(record.coder, wave_id):
                parts.append(stored.rows.assign(number=stored.rows["number"] + offset))
        if not parts:
            raise ToolkitError(f"The answers of the run {record.run_id} are gone.")
        rows, recipe = pd.concat(parts), self._recipe_of(record.analysis)
        numbers, keys = rows["number"].to_numpy(), rows["key"].to_numpy()
        kept = pd.DataFrame(index=pd.Index(numbers, name="row_number"))
        slots = np.where(keys == 0, -1, np.arange(len(rows)))
        plan = Plan(recipe, Prompt(recipe.preset), kept, numbers, slots, [])
        outcomes = [*map(outcome_from, rows["outcome"].tolist())]
        units = units_of(plan, outcomes).assign(key=keys)
        return {"frame": assemble(plan, outcomes, slice(None)), "units": units}


class QuestionStore(Store):
    """A copy of the user's `Store` that reads runs and human checks from a study instead.

    It still shares the user's cache of model answers and embedding vectors.
    """

    def __init__(self, users: Store, runs: RunStore, checks: CheckStore) -> None:
        vars(self).update(vars(users))
        self.runs, self.checks = runs, checks

    def save_run(
        self, run_id: str, description: Description, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        """Do nothing, in place of saving a finished job's run.

        A job holds only the rows that lacked an answer, so the study saves the answers itself, in
        one file for each wave.
        """


def new_record(
    about: About,
    analysis: Description,
    coder: str,
    waves: Iterable[tuple[str, int]],
    used: tuple[Usage, Usage],
) -> RunRecord:
    """Build the record that is saved for a run of a study question.

    `used` is a pair: the question's total usage before this run, and the usage of this run.
    """
    before, now = used
    return RunRecord(
        about=asdict(about) | {"source": {}, "stopped": "", "notes": []},
        analysis=analysis,
        usage=asdict(before + now),
        last_usage=asdict(now),
        coder=coder,
        waves=list(waves),
    )


def payload_ids(plan: Plan) -> Keys:
    """Return an id for each distinct input that the plan sends to the model.

    The id is the hash of the input's cells, plus its row number if the prompt includes that.
    """
    return plan.keys + np.array([payload.number or 0 for payload in plan.payloads], np.int64)


def known_outcomes(plan: Plan, known: Mapping[int, str]) -> Outcomes:
    """Look up the saved answer for each distinct input of the plan.

    Returns one item for each input. It is `NON_ANSWER` for an input such as "n/a", and None if
    `known` has no answer for it. `known` maps input ids (see `payload_ids`) to answers as JSON.
    """
    return [
        NON_ANSWER if slot in plan.non_answers else outcome_from(known.get(payload))
        for slot, payload in enumerate(payload_ids(plan).tolist())
    ]


def outcome_from(text: str | None) -> Outcome | None:
    if text is None:
        return None
    answer, warnings, *rest = json.loads(text)
    outcome = Outcome(answer, tuple(warnings), *rest)
    return NON_ANSWER if outcome == NON_ANSWER else outcome


def outcomes_in(run: Run) -> dict[int, str]:
    """Return the answers of a run's finished rows, each as JSON text.

    Each answer is keyed by a hash of the cells that were sent to the model for that row.
    """
    frame, schema = run.frame, run.analysis.preset.schema
    numbered = Prompt(run.analysis.preset).numbered
    blank = pd.Series([None] * len(frame), dtype=object)
    scores = next((frame[name] for name in run.analysis.origin_columns[1:]), blank)
    lines = zip(
        (run.keys + run.numbers * numbered).tolist(),
        zip(*(answer_values(frame[name]) for name in run.fields), strict=True),
        frame["warnings"],
        frame["answered_by"] if run.analysis.origin_columns else ["model"] * len(frame),
        answer_values(scores),
        answer_values(run.units["guess"].iloc[run.places()] if "guess" in run.units else blank),
        strict=True,
    )
    known: dict[int, str] = {}
    for (payload, cells, warning, *origin), is_done in zip(lines, run.done, strict=True):
        if is_done and (payload not in known or origin[-1]):
            warnings = (warning,) if warning else ()
            known[payload] = json.dumps(Outcome(schema.nest(cells), warnings, "", *origin))
    return known


def status_of(outcome: Outcome | None) -> str:
    if outcome is None:
        return "pending"
    return "non-answer" if outcome is NON_ANSWER else "error" if outcome.error else "done"


def _read(path: Path) -> Stored | None:
    with suppress(*READ_ERRORS):
        description, tables = read_tables(path)
        return Stored(tables["rows"], list(description["notes"]))
    return None
