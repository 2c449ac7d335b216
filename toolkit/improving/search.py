"""Searches for a better prompt: it proposes new ones, scores them, and keeps one if it wins."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from toolkit.asking import Asker, Engine, Estimate, Plan, Tally, converse, make_plan
from toolkit.asking.chunks import Chunker, size_of
from toolkit.asking.estimate import estimate_calls
from toolkit.checks import Checked, ColumnChecks, evidence, given_checks, mark_of
from toolkit.codebook import Codebook
from toolkit.counting import ENOUGH_CHECKS, Checks
from toolkit.digests import key_of
from toolkit.errors import ToolkitError, listening, warn
from toolkit.improving.improvement import Improvement, changes_between
from toolkit.improving.proposals import Field, Lesson, Proposer
from toolkit.improving.significance import FEWEST_MISTAKES, Codes, Contest, contest
from toolkit.improving.split import split_checks
from toolkit.messages import Option, bare
from toolkit.models import Budget, Meter, Usage
from toolkit.recipe import Recipe
from toolkit.redact import redact
from toolkit.run import Run

_CANDIDATES = 2
_ADVICE_BYTES = 500  # for one code, as a rule
_NO_ANSWER: Codes = frozenset([None])  # for a row that failed, which thus counts as wrong
_UNCHANGED = "The analysis is unchanged."


def improve(
    run: Run,
    field: str | None,
    checked: Checked | None,
    max_usd: float | Budget | None,
    on_progress: Callable[[str], object],
    cancel: threading.Event | None,
) -> Improvement:
    """Search for a prompt that agrees better with people's checks. See `Result.improve`."""
    search, model = _Search(run, field, checked), run.analysis.model
    meter = Meter(model, max_usd)
    if reason := search.reason_not_to_try():
        return search.improvement(_Outcome(f"{reason} {_UNCHANGED}"), meter.usage)
    with run.store.for_other_work({key_of(run.run_id), *search.row_keys}) as store:
        outcome = converse(
            model, store, lambda asker: search.run(asker, on_progress), meter, cancel
        )
    return search.improvement(outcome, meter.usage)


def estimate_improvement(run: Run, field: str | None, checked: Checked | None) -> Estimate:
    """Estimate the requests and cost of `improve`. See `Result.estimate_improvement`."""
    return _Search(run, field, checked).estimate()


class _Outcome(NamedTuple):
    verdict: str
    contest: Contest | None = None
    winner: Field | None = None


class _Search:
    """One attempt to improve one answer column of a run. Rows are given by position."""

    def __init__(self, run: Run, field: str | None, checked: Checked | None) -> None:
        _check_can_improve(run.analysis)
        self._run, self._column = run, ColumnChecks(run, _column_to_improve(run, field))
        self._question = self._column.question
        self._original = Field(run.analysis.preset, self._question.field)
        given = None if checked is None else given_checks(self._column, checked)
        self._split = split = split_checks(self._column, given or self._stored_checks())
        rows = [*split.learning, *split.choosing, *split.aside]
        self.row_keys = self._column.keys[rows].tolist()
        self._cells = dict(zip(rows, run.sent(rows), strict=True))
        if not all(self._cells.values()):
            raise ToolkitError(
                "This saved run does not hold the rows' text, and its file has changed or gone. "
                "Run the analysis on the table again: cached answers cost nothing."
            )
        self._truth = {row: self._codes(split.values[row]) for row in rows}
        self._answers = {row: self._codes(self._column.answers[row]) for row in rows}

    def reason_not_to_try(self) -> str:
        """Return a message if the checked rows show too few mistakes to improve the prompt.

        Return "" if there are enough.
        """
        split = self._split
        unseen = split.rounds[-1]
        if (mistakes := self._mistakes(unseen)) < FEWEST_MISTAKES:
            return (
                f"The model is wrong on {mistakes} of the {len(unseen)} checked rows on which a "
                "new prompt would be scored. That is too few to show that any prompt is better."
            )
        if not self._mistakes(split.learning):
            return (
                f"The model is right on all {len(split.learning)} checked rows that it may learn "
                "from. Check more rows, or correct some mistakes that you know of."
            )
        return ""

    def estimate(self) -> Estimate:
        """Estimate the search's requests and cost at their highest.

        It assumes that all the checked rows are needed for scoring, and that no answer is cached.
        """
        model, preset = self._run.analysis.model, self._original.preset
        if self.reason_not_to_try():
            return estimate_calls(model, len(self._cells), 0, 0, 0)
        chunker = Chunker(model)
        job = self._proposer(chunker).job
        queries = [job.query(codes) for codes in chunker.chunks(job)]
        advice = _ADVICE_BYTES * len(job.items)
        rows = self._split.rounds[-1]
        prompt = size_of(preset.prompt) + size_of(preset.schema.describe()) + advice
        prompt += size_of(preset.schema.wire("strict")) // 2
        rounds = _CANDIDATES + bool(self._run.analysis.shortcut)
        scoring = rounds * sum(prompt + size_of(self._cells[row]) for row in rows)
        return estimate_calls(
            model,
            rows=len(self._cells),
            requests=len(queries) + rounds * len(rows),
            bytes_in=sum(query.size for query in queries) + scoring,
            bytes_out=advice + rounds * len(rows) * preset.schema.typical_answer,
        )

    async def run(self, asker: Asker, on_progress: Callable[[str], object]) -> _Outcome:
        on_progress("Reading the mistakes")
        columns = [str(name) for name in self._run.analysis.columns]
        candidates = await self._proposer(Chunker(asker.model, asker)).candidates(columns)
        if not candidates:
            return _Outcome(f"The model proposed no change. {_UNCHANGED}")
        on_progress("Trying the changes on other checked rows")
        for rows in self._split.rounds:
            result = await self._contest(asker, candidates, rows)
            if result.is_settled:
                break
        if not result.is_won:
            return _Outcome(self._verdict_if_no_better(result, len(rows)), result)
        used = self._column.keys[[*self._split.learning, *rows]]
        winner = candidates[result.best].tuned_on({*self._column.tuned_on, *map(mark_of, used)})
        return _Outcome(self._verdict_if_better(result, len(rows)), result, winner)

    def improvement(self, outcome: _Outcome, usage: Usage) -> Improvement:
        analysis, field = self._run.analysis, outcome.winner or self._original
        return Improvement(
            analysis=replace(analysis, preset=field.preset) if outcome.winner else analysis,
            improved=bool(outcome.winner),
            verdict=outcome.verdict,
            before=outcome.contest.before if outcome.contest else None,
            after=outcome.contest.after if outcome.contest else None,
            changes=changes_between(self._original, field),
            codebook=Codebook._from_enum(field.spec) if "origins" in field.spec else None,
            usage=usage,
        )

    def _stored_checks(self) -> Checks:
        return evidence(self._column)[0] or Checks({})

    def _proposer(self, chunker: Chunker) -> Proposer:
        lessons = [
            Lesson(_masked_text(self._cells[row]), self._answers[row], self._truth[row])
            for row in self._split.learning
        ]
        return Proposer(self._original, lessons, chunker)

    async def _contest(self, asker: Asker, candidates: list[Field], rows: list[int]) -> Contest:
        original = [self._answers[row] for row in rows]
        if self._run.analysis.shortcut:  # or a gain could come from asking about each row alone
            original = await self._ask(asker, self._original, rows)
        answers = [await self._ask(asker, candidate, rows) for candidate in candidates]
        return contest([self._truth[row] for row in rows], original, answers)

    async def _ask(self, asker: Asker, field: Field, rows: list[int]) -> list[Codes]:
        """Return the codes that the model gives to these rows, with the prompt in `field`.

        The requests are the same as a full run would send, so a later run finds them in the cache.
        """
        plan = self._plan(field, rows)
        with closing(Engine(plan, Tally(plan), asker)) as engine:
            by_slot = await engine.answers(range(len(plan.payloads)))
        if errors := [o.error for o in engine.tally.outcomes if o and o.error]:
            warn(f"A new prompt failed on some rows, which count as wrong. {errors[0]}")
        position = list(field.preset.schema.columns).index(field.name)
        found = (by_slot[slot] for slot in plan.slots.tolist())
        return [self._codes(values[position]) if values else _NO_ANSWER for values in found]

    def _plan(self, field: Field, rows: list[int]) -> Plan:
        ours = self._run.analysis
        index = pd.Index(self._run.numbers[rows], name="row_number")
        table = pd.DataFrame([self._cells[row] for row in rows], index, dtype=object)
        with listening():  # the run has already given any warnings about the prompt
            recipe = Recipe(field.preset, list(table), language=ours.language, model=ours.model)
            return make_plan(recipe, table)

    def _codes(self, value: Any) -> Codes:
        return frozenset(self._question.codes_in(value))

    def _mistakes(self, rows: list[int]) -> int:
        return sum(self._answers[row] != self._truth[row] for row in rows)

    def _scores(self, result: Contest, rows: int) -> str:
        change = f"the share right went from {result.before:.0%} to {result.after:.0%}"
        if self._question.is_list:
            change = f"F1 went from {result.before:.2f} to {result.after:.2f}"
        return f"on {rows} checked rows that the model was not shown, {change}"

    def _verdict_if_better(self, result: Contest, rows: int) -> str:
        measuring = f"check {ENOUGH_CHECKS} more rows, as all these were needed to choose it"
        if rows == len(self._split.choosing):
            measuring = "use evaluate, which counts only the checks that were kept aside"
        return (
            f"The new prompt for {self._column.column} is better, beyond chance: "
            f"{self._scores(result, rows)}. It was chosen for that score, so expect a little less. "
            f"To measure it, run it and {measuring}."
        )

    def _verdict_if_no_better(self, result: Contest, rows: int) -> str:
        advice = " More checks could settle it." if result.after > result.before else ""
        return (
            f"No new prompt for {self._column.column} was better beyond chance. With the best one, "
            f"{self._scores(result, rows)}. {_UNCHANGED}{advice}"
        )


def _check_can_improve(analysis: Recipe) -> None:
    if analysis.uses_matcher:
        raise ToolkitError(
            "Only a language model has a prompt to improve. The matcher learns from your checks by "
            "itself: run the analysis again, or use ",
            Option("teach", python="result.teach()"),
            ".",
        )
    if analysis.group_by:
        raise ToolkitError(
            "Only answers about single rows can be improved, and this analysis groups its rows "
            "with ",
            bare("group_by"),
            ".",
        )


def _column_to_improve(run: Run, field: str | None) -> str:
    """Choose the answer column to improve, or raise an error if that is unclear.

    Without `field`, it is the only enum or boolean column, or the only such column with checks.
    """
    if not (columns := run.checkable):
        raise ToolkitError("Only enum and boolean fields can be improved, and this run has none.")
    if field is None:
        with_checks = [column for column in columns if ColumnChecks(run, column).entries]
        if len(choices := with_checks or columns) > 1:
            raise ToolkitError(f"Say which field to improve: {' or '.join(map(repr, choices))}.")
        return choices[0]
    if (column := run.column(field)) not in columns:
        raise ToolkitError(
            f"Only enum and boolean fields can be improved, and {field!r} is neither."
        )
    layout = run.question(column).layout
    if layout and field == layout.field_name("tone"):
        raise ToolkitError(f"The codes of {column!r} can be improved, but not their tones.")
    return column


def _masked_text(cells: dict[str, Any]) -> str:
    """Join a row's cells into one line of text, with contact details hidden.

    If there are several cells, each is preceded by its column's name.
    """
    texts = {name: redact(str(cell)) for name, cell in cells.items() if cell is not None}
    parts = [f"{name}: {text}" if len(cells) > 1 else text for name, text in texts.items()]
    return " ".join(" | ".join(parts).split())
