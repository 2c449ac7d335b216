"""Combines a run's answers with people's corrections into the table that statistics use."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from toolkit.counting import Answers, Audit, Checks
from toolkit.run import Run


def answers_of(run: Run, checks: Mapping[str, Checks]) -> Answers:
    """Build the `Answers` table from which a run's statistics are computed.

    `checks` maps the name of an answer column to the values that people confirmed or corrected.
    """
    table_size = run.about.source.get("population")
    population = table_size and table_size * len(run.frame) // len(run.units)
    answers = Answers(
        run.frame,
        run.fields,
        run.numbers,
        checks,
        audit=_audit_of(run),
        population=population,
        by_matcher=run.analysis.uses_matcher,
        value_labels=run.about.source.get("value_labels", {}),
    )
    return _with_rows_filled_in(answers) if checks.keys() == run.fields.keys() else answers


def _audit_of(run: Run) -> Audit | None:
    """Collect the data needed to measure a cost-saving shortcut (a cascade or semantic cache).

    The `Audit` lists the rows that the shortcut answered in place of the model. It also has the
    shortcut's guesses for the rows that were sent to the model as a test. Returns None if the run
    recorded no guesses.
    """
    if "guess" not in run.units:
        return None
    guesses = enumerate(run.units["guess"].to_numpy()[run.places()])
    flatten = run.analysis.preset.schema.flatten
    rows = {row: flatten(guess) for row, guess in guesses if isinstance(guess, dict)}
    by_column = {c: {row: rows[row][n] for row in rows} for n, c in enumerate(run.fields)}
    by_shortcut = run.frame["answered_by"].isin(["classifier", "similar row"])
    return Audit(np.flatnonzero(by_shortcut).tolist(), by_column)


def _with_rows_filled_in(answers: Answers) -> Answers:
    """Return `answers` with the rows that a person answered by hand marked as "done".

    This applies to a row that the model did not answer, if a person gave a value for every field.
    """
    whole = set.intersection(*({*checks.values} for checks in answers.checks.values()))
    filled = np.isin(np.arange(len(answers.done)), list(whole)) & ~answers.done
    if not filled.any():
        return answers
    columns = {
        name: answers.final[name].where(filled, answers.frame[name]) for name in answers.fields
    }
    status = answers.frame["status"].mask(filled, "done")
    return replace(answers, frame=answers.frame.assign(**columns, status=status))
