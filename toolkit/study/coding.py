"""Works out which rows of a study still need answers, estimates the cost, and runs the job."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import pandas as pd

from toolkit.analysis.job import Job, Progress, outcomes_of, show_progress
from toolkit.asking import CANCELLED, Estimate, Plan, by_matcher, estimate, fields_to_match
from toolkit.checks import lessons_of
from toolkit.errors import RunInterrupted, RunStopped, listening, warn
from toolkit.messages import Message
from toolkit.models import Account, Budget, Meter, Usage
from toolkit.recipe import Recipe
from toolkit.results import Result
from toolkit.study.answers import RunRecord, known_outcomes, payload_ids
from toolkit.study.endpoints import check_key, key_advice, portable
from toolkit.study.folder import digest_of
from toolkit.study.questions import stored_form
from toolkit.study.results import StoredQuestion, coded_waves, is_complete, template_of
from toolkit.study.waves import Wave, stacked
from toolkit.tables import listed
from toolkit.themes.matcher import Lessons
from toolkit.version import __version__
from toolkit.waiting import in_thread

# The matcher learns what the rows are like from the earliest waves, until it has this many rows.
# Later waves then leave it as it is, so adding one does not mean coding all of them again.
_BACKGROUND_ROWS = 5_000


class Coding:
    """Plans, starts and saves the work of answering one study question's outstanding rows.

    A row is outstanding if it has no answer under the question's present settings, in any wave.

    Args:
        current: The record of the run that gave the answers which the study shows now, or None.
        new_wave: The wave (survey round) that is being added or replaced, or None. It is also in
            `waves`.
    """

    def __init__(
        self,
        question: StoredQuestion,
        recipe: Recipe,
        waves: Sequence[Wave],
        current: RunRecord | None,
        new_wave: Wave | None,
    ) -> None:
        self.question, self.recipe, self._current = question, recipe, current
        self.waves, self._new_wave = waves, new_wave
        self._asked = [wave for wave in waves if wave.has(recipe.columns)]
        self._store = question.store(recipe)
        self._plans: dict[Wave, Plan] = {}

    @cached_property
    def coder(self) -> str:
        if not self.recipe.uses_matcher:
            return coder_of(self.recipe)
        lessons = {name: asdict(each) for name, each in self._lessons.items() if each != Lessons()}
        background = [self._id(wave) for wave in self._background]
        taught = json.dumps(lessons, default=sorted, sort_keys=True)
        return digest_of(coder_of(self.recipe), __version__, background, taught)

    @cached_property
    def plan(self) -> Plan | None:
        """The plan for sending the rows that have no saved answer under the current settings.

        It is None if every row already has an answer.
        """
        if not self._unfinished:
            return None
        whole = stacked([self._plan(wave) for wave in self._unfinished])
        is_unknown = ~np.isin(payload_ids(whole), list(self._known))
        is_unknown[list(whole.non_answers)] = False
        rows = np.flatnonzero(np.append(is_unknown, False)[whole.slots])
        if not len(rows):
            return None
        slots, used = pd.factorize(whole.slots[rows])
        # The progress bar shows the preset's name.
        recipe = replace(whole.recipe, preset=replace(whole.recipe.preset, name=self.question.name))
        parts = whole.kept.iloc[rows], whole.numbers[rows], slots.astype(np.int64)
        return Plan(recipe, whole.prompt, *parts, [whole.payloads[slot] for slot in used])

    @property
    def recoded(self) -> list[str]:
        """Names of the existing waves that must be coded again, as their answers are outdated."""
        if not self._current or self._current.coder == self.coder or not self.plan:
            return []
        return [wave.name for wave in self._unfinished if wave is not self._new_wave]

    @property
    def is_edited(self) -> bool:
        """Whether the codebook or settings have changed since the current answers were made."""
        earlier = self._current and self.question.recipe_of(self._current.analysis)
        return bool(earlier and coder_of(earlier) != coder_of(self.recipe))

    def estimate(self) -> Estimate:
        plans = [self._plan(wave) for wave in self._unfinished]
        found = estimate(self.plan, self._store) if self.plan else _NOTHING
        payloads = {payload for plan in plans for payload in payload_ids(plan).tolist()}
        in_study = len(payloads & {*self._known}) if plans and not self.recipe.uses_matcher else 0
        return replace(
            found,
            rows=sum(len(plan.slots) for plan in plans),
            skipped=sum(int((plan.slots < 0).sum()) for plan in plans),
            non_answers=sum(int(np.isin(p.slots, list(p.non_answers)).sum()) for p in plans),
            cached=found.cached + in_study,
        )

    def check(self, budget: Budget) -> None:
        """Raise any error that `start` would raise, such as for a missing key, but send nothing.

        All questions are checked first, so that none is paid for if another cannot be run.
        """
        if self.plan and self.recipe.uses_matcher:
            fields_to_match(self.recipe)
        if self.plan:
            check_key(self.recipe.model)
            Meter(self.recipe.model, budget)

    def start(self, budget: Budget) -> Job | None:
        """Start a background job for the unanswered rows. Return None if there are none."""
        if not self.plan:
            return None
        if not self.recipe.uses_matcher:
            return Job(self.plan, self._store, max_usd=budget)
        background = stacked([self._plan(wave) for wave in self._background])
        matcher = partial(by_matcher, lessons=self._lessons, background=background)
        return Job(self.plan, self._store, max_usd=budget, answerers=[matcher])

    def save(self, job: Job | None, result: Result | None) -> RunRecord:
        """Save the job's answers in a file for each wave, and return the record of the run.

        The answers of a job that stopped early are saved too.
        """
        known = self._known if self._unfinished else {}
        if job:
            pairs = zip(payload_ids(job.plan).tolist(), outcomes_of(job), strict=True)
            known = known | {payload: json.dumps(found) for payload, found in pairs if found}
        for wave in self._unfinished:
            plan, notes = self._plan(wave), result.about.notes if result else []
            outcomes = known_outcomes(plan, known)
            self.question.files.write(self.coder, self._id(wave), plan, outcomes, notes)
        if self._current and not self._unfinished and self._is_recorded_by(self._current):
            return self._current
        ran = (result.about, result.usage) if result else ()
        return self.question.record(self.recipe, self.coder, self.waves, *ran)

    def failed_in_every_row(self) -> bool:
        """Return whether the wave being added has at least one failed row and no answered row.

        It reads the saved answer file, so call it after `save`.
        """
        if not self._new_wave or self._new_wave not in self._asked:
            return False
        counts = self.question.files.counts(self.coder, self._id(self._new_wave)) or {}
        return bool(counts.get("error")) and not counts.get("done")

    @cached_property
    def _unfinished(self) -> list[Wave]:
        counts = partial(self.question.files.counts, self.coder)
        return [wave for wave in self._asked if not is_complete(counts(self._id(wave)))]

    @cached_property
    def _known(self) -> dict[int, str]:
        return self.question.files.known(self.coder)

    @cached_property
    def _lessons(self) -> Mapping[str, Lessons]:
        checks = self._store.checks
        if not (checked := [entry.row for entry in checks.entries(checks.questions())]):
            return {}
        plans = [plan for wave in self._asked if (plan := self._plan_of_rows(wave, checked))]
        return lessons_of(stacked(plans), self._store) if plans else {}

    @cached_property
    def _background(self) -> list[Wave]:
        """The waves from which the matcher learns what typical rows look like.

        The matcher picks codes by similarity of meaning. Waves are grouped by whether their text is
        multilingual and whether it has boilerplate. The earliest waves of each group are chosen,
        until they hold `_BACKGROUND_ROWS` rows. So a later wave in a new language is represented
        too.
        """
        rows: dict[frozenset[str], int] = defaultdict(int)
        chosen = []
        for wave in self._asked:
            style = wave.style_of(self.recipe.columns)
            if rows[style] < _BACKGROUND_ROWS:
                rows[style] += wave.size
                chosen.append(wave)
        return chosen

    def _plan(self, wave: Wave) -> Plan:
        if wave not in self._plans:
            self._plans[wave] = wave.plan(self.recipe)
        return self._plans[wave]

    def _plan_of_rows(self, wave: Wave, keys: list[int]) -> Plan | None:
        """Build a `Plan` (the inputs to send to the model) for some of a wave's rows.

        `keys` are hashes of row text, and the rows with those hashes are found in the wave's saved
        answers. Returns None if no row matches. If the wave has no saved answers to search, the
        plan covers all its rows.
        """
        stored = self._current and self.question.files.read(self._current.coder, self._id(wave))
        if not stored:
            return self._plan(wave)
        numbers = stored.rows["number"][stored.rows["key"].isin(keys)].tolist()
        return wave.plan(self.recipe, numbers) if numbers else None

    def _id(self, wave: Wave) -> str:
        return wave.id_of(self.recipe.columns)

    def _is_recorded_by(self, run: RunRecord) -> bool:
        ours = self.coder, coded_waves(self.recipe, self.waves), stored_form(self.recipe)
        return digest_of(*ours) == digest_of(run.coder, run.waves, run.analysis)


_NOTHING = Estimate(0, 0, 0, 0, 0, 0, cost_usd=(0.0, 0.0), seconds=(0.0, 0.0))


def coder_of(recipe: Recipe) -> str:
    """Return a hash of the analysis settings that can change an answer.

    They are the prompt, the answer fields, the model, and any cost-saving shortcut such as a
    cascade. Answers are saved under this hash, which is called the "coder". It is the same on every
    machine.
    """
    model = portable(recipe.model)
    return digest_of(
        template_of(recipe),
        recipe.preset.schema.canonical,
        [model.name, model.base_url, model.temperature, model.extra],
        repr(recipe.shortcut),
    )


@dataclass(frozen=True, repr=False)
class StudyEstimate(Estimate):
    """The predicted requests, cost and time of running a study. Made by `Study.estimate`.

    Attributes:
        questions: The estimate for each question alone, by the question's name.
        recoded: The names of the existing waves that must be coded again, by the question's name.
        edited: The names of the questions whose codebook or settings changed since their last run.
    """

    questions: Mapping[str, Estimate] = field(default_factory=dict)
    recoded: Mapping[str, list[str]] = field(default_factory=dict)
    edited: Sequence[str] = ()

    @classmethod
    def of(cls, codings: Sequence[Coding]) -> "StudyEstimate":
        parts = {coding.question.name: coding.estimate() for coding in codings}
        counted = ("rows", "skipped", "cached", "requests", "input_tokens", "output_tokens")
        sums: dict[str, Any] = {
            name: sum(getattr(part, name) for part in parts.values())
            for name in (*counted, "non_answers")
        }
        return cls(
            **sums,
            cost_usd=_total([part.cost_usd for part in parts.values()]),
            seconds=_total([part.seconds for part in parts.values()]),
            assumed_prices=any(part.assumed_prices for part in parts.values()),
            questions=parts,
            recoded={each.question.name: each.recoded for each in codings if each.recoded},
            edited=[each.question.name for each in codings if each.is_edited],
        )

    def message(self) -> Message:
        """Describe the estimate in text, with a line for each question.

        If existing waves must be coded again, the text begins by saying which and why.
        """
        lines: list[object] = [*map(self._recoding_notice, self.recoded)]
        lines += (Message(name, ": ", each.message()) for name, each in self.questions.items())
        if len(self.questions) > 1 and self.requests:
            lines.append(f"In all: {self.requests:,} requests. Cost: {self.cost_text()}.")
        return Message.joined("\n", lines)

    def _recoding_notice(self, name: str) -> str:
        cause = f"The matcher of {name!r} learns from the rows and checks that the study has now"
        if name in self.edited:
            cause = f"The codebook or settings of {name!r} have changed"
        is_paid = self.questions[name].requests
        cost = "That is part of the cost below." if is_paid else "That costs nothing."
        return f"{cause}, so {listed(self.recoded[name])} will be coded again. {cost}"


def _total(ranges: list[tuple[float, float] | None]) -> tuple[float, float] | None:
    known = [each for each in ranges if each]
    if len(known) < len(ranges):
        return None
    return sum(low for low, _ in known), sum(high for _, high in known)


class StudyJob:
    """A run of a study in the background, made by `Study.start`. It takes one question at a time.

    Attributes:
        question: The name of the question that is being answered.
        warnings: The run's warnings so far.

    Example:
        job = study.start("data/reviews.xlsx", wave="Summer")
        job.result()
    """

    def __init__(
        self,
        codings: Sequence[Coding],
        max_usd: float | Budget | None,
        commit: Callable[[dict[str, RunRecord]], object],
        partial_result: Callable[[Coding, RunRecord], Result],
        new_wave: str | None,
    ) -> None:
        """Check that every question can be run, and start the background thread.

        `commit` is called with the finished questions' run records. It makes them the study's
        current runs, and adds the new wave.
        """
        self._budget = max_usd if isinstance(max_usd, Budget) else Budget(max_usd, Account())
        for coding in codings:
            coding.check(self._budget)
        self._commit, self._partial_result, self._new_wave = commit, partial_result, new_wave
        self.question = codings[0].question.name
        self.warnings: list[str] = []
        self._jobs: list[Job] = []
        self._to_show: SimpleQueue[Job | None] = SimpleQueue()
        self._lock, self._is_cancelled = threading.Lock(), False
        with listening(self.warnings):
            self._ending = in_thread(self._work, codings)
        self._ending.add_done_callback(lambda _: self._to_show.put(None))

    @property
    def progress(self) -> Progress | None:
        """The progress of the question being run. None until a question has been started."""
        return self._jobs[-1].progress if self._jobs else None

    @property
    def usage(self) -> Usage:
        """The requests, tokens and cost of all questions so far."""
        return sum((job.progress.usage for job in self._jobs), Usage(cost_usd=0.0))

    @property
    def done(self) -> bool:
        """Whether the job has ended, by finishing, failing or being cancelled."""
        return self._ending.done()

    def cancel(self) -> None:
        """Stop the job.

        The new wave is not added to the study. The answers received so far are saved, so that the
        next run does not pay for them again.
        """
        with self._lock:
            self._is_cancelled = True
            for job in self._jobs[-1:]:
                job.cancel()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for at most `timeout` seconds, and return whether the job has ended."""
        return bool(wait([self._ending], timeout).done)

    def result(self, timeout: float | None = None) -> None:
        """Wait for the job to end, and show its warnings. If it ended early, raise `RunStopped`."""
        self._ending.exception(timeout)
        for message in self.warnings:
            warn(message)
        self._ending.result()

    def follow(self) -> None:
        """Wait for the job as `result` does, with a progress bar for each question.

        Ctrl-C stops the job.
        """
        try:
            for job in iter(self._to_show.get, None):
                show_progress(job)
        except KeyboardInterrupt:
            self.cancel()
            if isinstance(stop := self._ending.exception(), RunStopped):
                raise RunInterrupted(Message(stop), stop.result) from None
            raise
        self._to_show.put(None)  # so that it can be followed again
        self.result()

    def __repr__(self) -> str:
        return "<Study job: ended>" if self.done else f"<Study job: answering {self.question!r}>"

    def _work(self, codings: Sequence[Coding]) -> None:
        finished: dict[str, RunRecord] = {}
        try:
            for coding in codings:
                finished[coding.question.name] = self._answer(coding)
        except RunStopped:
            if finished and self._new_wave is None:
                self._commit(finished)
            raise
        self._commit(finished)

    def _answer(self, coding: Coding) -> RunRecord:
        with self._lock:
            self.question = coding.question.name
            if self._is_cancelled:
                raise self._stop(CANCELLED, None)
            if job := coding.start(self._budget):
                self._jobs.append(job)
                self._to_show.put(job)
        result = job.wait() if job else None
        record = coding.save(job, result)
        for message in job.warnings if job else ():
            warn(message)
        if result and (reason := _reason_to_stop(coding, result)):
            raise self._stop(reason, self._partial_result(coding, record))
        if result and result.counts["error"]:
            rows = f"{result.counts['error']:,} of its rows"
            warn(f"In {self.question!r}, {rows} failed. The first failure: {_failure(result)}")
        return record

    def _stop(self, reason: str, result: Result | None) -> RunStopped:
        if self._new_wave is None:
            state = f"The study still shows any earlier answers to {self.question!r}."
        else:
            state = f"The study is as it was before this run of {self._new_wave!r}."
        advice = "Run it again to go on: the answers so far are kept."
        return RunStopped(Message(f"In {self.question!r}: ", reason, f" {state} {advice}"), result)


def _reason_to_stop(coding: Coding, result: Result) -> str:
    if not result.about.stopped and result.counts["error"] and coding.failed_in_every_row():
        return f"Every row failed. The first failure: {_failure(result)}"
    if result.about.stopped and "key" in result.about.stopped.lower():
        return Message(result.about.stopped, key_advice(coding.recipe.model))
    return result.about.stopped


def _failure(result: Result) -> str:
    return str(result.frame["error"][result.frame["status"] == "error"].iloc[0])
