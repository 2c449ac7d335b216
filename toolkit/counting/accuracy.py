"""How often the answers are right, where they go wrong, and which of several runs does best."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers, Ints
from toolkit.counting.correction import agresti_coull, ratio
from toolkit.counting.estimates import FieldCounter
from toolkit.errors import ToolkitError

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


class Score(NamedTuple):
    """`accuracy` on `checked` random rows, from `low` to `high`. A list must be wholly right.

    `kappa` and `f1` of a list are taken over all its values at once, and it has no `confusion`.
    `wrong` has the `answer` and the `checked` value of each mistake, by position.
    """

    field: str
    checked: int
    accuracy: float
    low: float
    high: float
    kappa: float
    f1: float
    by_value: pd.DataFrame
    confusion: pd.DataFrame | None
    wrong: pd.DataFrame


class Match(NamedTuple):
    """The share of rows on which all runs agree, and their `differences` by position."""

    names: list[str]
    agreement: float
    verdict: str
    scores: list[Score]
    differences: pd.DataFrame


def score(answers: Answers, field: object) -> Score:
    """Score a field's answers against the random checks."""
    counter = FieldCounter(replace(answers, audit=None), field)
    rows, name = counter.drawn, counter.field.name
    if not len(rows):
        raise ToolkitError(
            f"No answer of {name} is checked yet. Give the right values as checked=..., "
            f"or check some in result.review({counter.field.column!r})."
        )
    model, truth = (each[rows].toarray().astype(int) for each in (counter.model, counter.final))
    weights = counter.stands_for[rows]
    weights = weights / weights.mean()
    right = (model == truth).all(axis=1)
    accuracy = float(np.average(right, weights=weights))
    base, unsure = len(rows) ** 2 / (weights**2).sum(), len(counter.unsure)
    low, high = agresti_coull(accuracy * base + np.array([0, unsure]), base + unsure)
    hits, given, true = (weights @ each / len(rows) for each in (model * truth, model, truth))
    # The chance that the two differ on a value, as it is and as luck alone would have it.
    kappa = 1 - ratio((given + true - 2 * hits).sum(), (given + true - 2 * given * true).sum())
    values = pd.Index(counter.labels, dtype=object)
    by_value = {
        "checked": truth.sum(axis=0),
        "answered": model.sum(axis=0),
        "precision": ratio(hits, given, np.nan),
        "recall": ratio(hits, true, np.nan),
        "f1": ratio(2 * hits, given + true, np.nan),
    }
    confusion = pd.DataFrame(truth.T @ model, values.rename("checked"), values.rename("answer"))
    sides = {"answer": counter.model, "checked": counter.final}
    wrong = {side: _named(counter, matrix, rows[~right]) for side, matrix in sides.items()}
    return Score(
        name,
        len(rows),
        accuracy,
        float(low[0]),
        float(high[1]),
        float(kappa),
        float(ratio(2 * hits.sum(), (given + true).sum(), 1)),
        pd.DataFrame(by_value, values.rename(name)),
        None if counter.field.several else confusion,
        pd.DataFrame(wrong),
    )


def compare(runs: Sequence[Answers], field: object) -> Match:
    """Runs that hold the same rows in one order, and the same checks, on the rows all answered."""
    done = np.logical_and.reduce([run.done for run in runs])
    if not done.any():
        raise ToolkitError("No row has an answer in every result, so there is nothing to compare.")
    status = np.where(done, "done", "pending")
    runs = [replace(run, frame=run.frame.assign(status=status), audit=None) for run in runs]
    names = [_ORDINALS[n] if n < len(_ORDINALS) else f"no. {n + 1}" for n in range(len(runs))]
    counters, rows = [FieldCounter(run, field) for run in runs], np.flatnonzero(done)
    given = pd.DataFrame(
        {n: _named(c, c.model, rows) for n, c in zip(names, counters, strict=True)}
    )
    keys = given.map(lambda value: frozenset(value) if isinstance(value, list) else value)
    differences = given[keys.ne(keys[names[0]], axis=0).any(axis=1)]
    scores, verdict = [], "Check some answers to see which is better."
    if len(drawn := counters[0].drawn):
        scores = [score(run, field) for run in runs]
        verdict = _verdict(names, [set(each.wrong.index) for each in scores])
        truth = _named(counters[0], counters[0].final, drawn).to_dict()
        checked = pd.Series(
            [truth.get(row) for row in differences.index], differences.index, object
        )
        differences = differences.assign(checked=checked)
    return Match(names, 1 - len(differences) / len(rows), verdict, scores, differences)


def _named(counter: FieldCounter, matrix: Any, rows: Ints) -> "pd.Series[Any]":
    some = matrix[rows]
    labels = [counter.labels[code] for code in some.indices.tolist()]
    if counter.field.several:
        labels = [labels[a:b] for a, b in zip(some.indptr, some.indptr[1:], strict=False)]
    return pd.Series(labels, rows, object)


def _verdict(names: list[str], mistakes: list[set[int]]) -> str:
    """McNemar's exact test of the two best: only rows where just one is right tell them apart."""
    from scipy.stats import binom

    one, other = sorted(sorted(range(len(names)), key=lambda run: len(mistakes[run]))[:2])
    leads = len(mistakes[other] - mistakes[one]), len(mistakes[one] - mistakes[other])
    # The best of several is ahead by luck more often than the better of two.
    chance = 2 * binom.cdf(min(leads), sum(leads), 0.5) * (len(names) - 1)
    winner = names[one if leads[0] > leads[1] else other]
    finding = (
        f"the {winner} is better, beyond chance" if chance < 0.05 else "that gap could be chance"
    )
    return (
        f"{'Of the two best, only' if len(names) > 2 else 'Only'} the {names[one]} is right on "
        f"{leads[0]:,} checked rows, only the {names[other]} on {leads[1]:,}: {finding}."
    )
