"""Loads the earlier run that `since=` names, and makes sure that comparing with it is fair.

Both runs must have been coded by the same model with the same codebook. Otherwise a difference in
coding would look like a change in what people say. The local matcher costs nothing, so it codes the
earlier rows again. A language model's runs are compared as they are, or refused.
"""

from dataclasses import replace
from datetime import datetime

from toolkit import counting
from toolkit.counting import Answers, Baseline
from toolkit.errors import ToolkitError
from toolkit.mentions import layouts
from toolkit.reporting.names import day_name
from toolkit.reporting.summary import Summary
from toolkit.results.recoding import coded_alike
from toolkit.run import Run

_RUN_AGAIN = "Run this analysis on the earlier table, and compare with that result."


def answers_to_test(run: Run) -> Answers:
    """Return a run's answers with each row's text hash and length, for significance tests.

    The tests use these to recognise duplicate rows, and rows that an earlier run also had.
    """
    return replace(Summary(run).answers, keys=run.keys, text_lengths=run.text_lengths)


def baseline_of(run: Run, answers: Answers, since: Run | str) -> Baseline:
    """Load the earlier run `since` as the baseline that this run is compared with.

    Raises an error if it used another prompt, other codes or another model.
    """
    earlier = since if isinstance(since, Run) else Run.saved(str(since), run.store)
    closed = [name for name in run.fields if run.question(name).codes]
    for name in closed:
        ours = run.question(name)
        if name not in earlier.fields or not ours.accepts_checks_of(earlier.question(name)):
            raise ToolkitError(
                f"The run {earlier.run_id} asked another question: its prompt or the values of "
                f"{name} differ. {_RUN_AGAIN}"
            )
    baseline = Baseline(answers_to_test(earlier), name_of(earlier))
    if counting.overlap_of(answers, baseline.answers).contains_earlier:
        return baseline  # the earlier rows are in this run, and are counted by its answers
    if run.analysis.uses_matcher:
        now, before = coded_alike(run, earlier)
        return Baseline(
            replace(answers_to_test(before), population=baseline.answers.population),
            baseline.name,
            recoded=replace(answers_to_test(now), population=answers.population),
        )
    if (model := earlier.analysis.model.name) != run.analysis.model.name:
        raise ToolkitError(
            f"The run {earlier.run_id} was answered by {model}, so a change could come from the "
            f"model and not from the rows. {_RUN_AGAIN}"
        )
    edited = [name for name in closed if not _has_same_codes(run, earlier, name)]
    if edited:
        raise ToolkitError(
            f"The run {earlier.run_id} had other codes, definitions or examples for {edited[0]}, "
            f"so a change could come from the edit and not from the rows. {_RUN_AGAIN}"
        )
    return baseline


def name_of(run: Run) -> str:
    """Return the words by which a report refers to this run."""
    day = day_name(datetime.fromisoformat(run.about.started).date())
    return f"the run {run.run_id}, of {run.about.file_name or 'a table'} on {day}"


def _has_same_codes(run: Run, earlier: Run, column: str) -> bool:
    ours, theirs = (_hints(each, column) for each in (run, earlier))
    return run.question(column).is_comparable(earlier.question(column)) and ours == theirs


def _hints(run: Run, column: str) -> list[object]:
    """Return the examples and guidance that the run's prompt gives for the codes of `column`."""
    layout = layouts(run.fields).get(column)
    spec = layout.spec_of("code") if layout else run.fields[column]
    return [spec.get("examples"), spec.get("guidance")]
