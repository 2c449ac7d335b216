"""How often the answers are right, where they go wrong, and which of several runs does best."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Ints
from toolkit.counting.statistics import Floats, agresti_coull, cohens_kappa, ratio, wilson
from toolkit.errors import ToolkitError

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_SHUFFLES = 2000


class Score(NamedTuple):
    """How well the model's answers for one field agree with a person's, on randomly chosen rows.

    Attributes:
        checked: The number of randomly chosen rows that a person checked.
        accuracy: The share of them that are right. A list counts only if all of it is right.
        low: The lower end of the accuracy's 95% interval.
        high: The upper end.
        kappa: Cohen's kappa. For a list, it is taken over all its values at once.
        f1: The F1 score over all values at once (micro-F1). It is the main figure for a list.
        by_value: Each value's precision, recall and F1.
        confusion: The number of rows by checked value (down) and answer (across). None for a list.
        wrong: The `answer` and the `checked` value of each mistake, by row position.
        f1_low: The lower end of F1's 95% interval.
        f1_high: The upper end.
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
    f1_low: float
    f1_high: float

    @property
    def is_list(self) -> bool:
        """Whether a row can have several values of the field."""
        return self.confusion is None

    def summary(self) -> str:
        """The main figure and its interval, in words: F1 for a list, and otherwise the accuracy.

        Example:
            print(result.evaluate("codes").summary())
        """
        if self.is_list:
            return f"F1 {self.f1:.2f} (95% interval {self.f1_low:.2f} to {self.f1_high:.2f})"
        return f"{self.accuracy:.1%} right (95% interval {self.low:.1%} to {self.high:.1%})"


class Match(NamedTuple):
    """The result of comparing the answers of several runs on the same rows.

    Attributes:
        names: What the runs are called: "first", "second" and so on.
        agreement: The share of rows on which all runs agree.
        verdict: Which run is better, in words.
        scores: Each run's score. Empty if there are no random checks.
        differences: Each run's answer for the rows on which they differ, by row position.
    """

    names: list[str]
    agreement: float
    verdict: str
    scores: list[Score]
    differences: pd.DataFrame


class _Marks(NamedTuple):
    """The model's answers and a person's checked values, for the randomly checked `rows`.

    `given` (the model's) and `true` (the person's) are 0/1 arrays with a row for each checked row
    and a column for each value. Both are 0 where the value was added or redefined after the check.
    `weights` are the rows' sampling weights, scaled to average 1.
    """

    rows: Ints
    given: Any
    true: Any
    weights: Floats

    @classmethod
    def of(cls, counter: FieldCounter) -> "_Marks":
        sample = counter.sample
        is_evidence = sample.is_drawn & (np.diff(sample.unjudged.indptr) < len(counter.labels))
        at = np.flatnonzero(is_evidence)
        given, true = (table[at].toarray().astype(int) for table in (sample.given, sample.true))
        weights = sample.stands_for[sample.rows[at]]
        return cls(sample.rows[at], given, true, ratio(weights * len(at), weights.sum()))

    @property
    def f1_terms(self) -> Floats:
        """Each row's contribution to the numerator and to the denominator of micro-F1."""
        terms = [2 * (self.given * self.true).sum(axis=1), (self.given + self.true).sum(axis=1)]
        return np.asarray(self.weights * np.array(terms))


def score(answers: Answers, field: object) -> Score:
    """Measure a field's accuracy, kappa and F1 on the random rows that a person checked."""
    return _score(FieldCounter(replace(answers, audit=None), field))


def can_score(answers: Answers, field: object) -> bool:
    """Whether the field's accuracy can be measured: some random row has been checked for it."""
    return bool(len(_Marks.of(FieldCounter(replace(answers, audit=None), field)).rows))


def compare(runs: Sequence[Answers], field: object) -> Match:
    """Compare runs on the rows that all of them answered.

    The runs must hold the same rows in the same order, and the same checks.
    """
    done = np.logical_and.reduce([run.done for run in runs])
    if not done.any():
        raise ToolkitError("No row has an answer in every result, so there is nothing to compare.")
    status = np.where(done, "done", "pending")
    runs = [replace(run, frame=run.frame.assign(status=status), audit=None) for run in runs]
    names = [_ORDINALS[n] if n < len(_ORDINALS) else f"no. {n + 1}" for n in range(len(runs))]
    counters, rows = [FieldCounter(run, field) for run in runs], np.flatnonzero(done)
    given = pd.DataFrame(
        {name: _values(each, each.model, rows) for name, each in zip(names, counters, strict=True)}
    )
    keys = given.map(lambda value: frozenset(value) if isinstance(value, list) else value)
    differences = given[keys.ne(keys[names[0]], axis=0).any(axis=1)]
    agreement = 1 - len(differences) / len(rows)
    marks = [_Marks.of(counter) for counter in counters]
    if not len(marks[0].rows):
        return Match(
            names, agreement, "Check some answers to see which is better.", [], differences
        )
    scores = [_score(counter) for counter in counters]
    verdict = _verdict_by_f1(names, marks) if scores[0].is_list else _verdict_by_rows(names, scores)
    truth = _values(counters[0], counters[0].final, marks[0].rows).to_dict()
    checked = pd.Series([truth.get(row) for row in differences.index], differences.index, object)
    return Match(names, agreement, verdict, scores, differences.assign(checked=checked))


def _score(counter: FieldCounter) -> Score:
    marks, name = _Marks.of(counter), counter.field.name
    if not len(marks.rows):
        raise ToolkitError(
            f"No answer of {name} is checked yet. Give the right values as checked=..., "
            f"or check some in result.review({counter.field.column!r})."
        )
    is_right = (marks.given == marks.true).all(axis=1)
    accuracy = float(np.average(is_right, weights=marks.weights))
    base, unsure = len(marks.rows) ** 2 / (marks.weights**2).sum(), len(counter.unsure)
    # Unsure rows count as wrong for the lower end, and as right for the upper one.
    low, high = agresti_coull(accuracy * base + np.array([0, unsure]), base + unsure)
    f1, f1_low, f1_high = _f1_with_interval(marks)
    values = pd.Index(counter.labels, dtype=object)
    confusion = None
    if not counter.field.several:
        counts = marks.true.T @ marks.given
        confusion = pd.DataFrame(counts, values.rename("checked"), values.rename("answer"))
    sides = {"answer": counter.model, "checked": counter.final}
    wrong = {side: _values(counter, table, marks.rows[~is_right]) for side, table in sides.items()}
    return Score(
        field=name,
        checked=len(marks.rows),
        accuracy=accuracy,
        low=float(low[0]),
        high=float(high[1]),
        kappa=cohens_kappa(*_rates(marks), otherwise=1),
        f1=f1,
        by_value=_by_value(marks, values.rename(name)),
        confusion=confusion,
        wrong=pd.DataFrame(wrong),
        f1_low=f1_low,
        f1_high=f1_high,
    )


def _rates(marks: _Marks) -> Floats:
    """For each value, the shares of rows that are true positives, predicted, and truly positive."""
    tables = marks.given * marks.true, marks.given, marks.true
    return np.array([marks.weights @ table / len(marks.rows) for table in tables])


def _by_value(marks: _Marks, index: pd.Index) -> pd.DataFrame:
    hits, given, true = _rates(marks)
    columns = {
        "checked": marks.true.sum(axis=0),
        "answered": marks.given.sum(axis=0),
        "precision": ratio(hits, given, np.nan),
        "recall": ratio(hits, true, np.nan),
        "f1": ratio(2 * hits, given + true, np.nan),
    }
    return pd.DataFrame(columns, index)


def _f1_with_interval(marks: _Marks) -> tuple[float, float, float]:
    """Return micro-F1, and the low and high ends of its 95% interval.

    The interval is Wilson's, with an effective sample size that comes from the delta method.
    """
    top, bottom = marks.f1_terms
    f1 = ratio(top.sum(), bottom.sum(), 1)
    variance = ratio(((top - f1 * bottom) ** 2).sum(), bottom.sum() ** 2)
    low, high = wilson(f1, ratio(f1 * (1 - f1), variance, np.count_nonzero(bottom)))
    return float(f1), float(low), float(high)


def _values(counter: FieldCounter, table: Any, rows: Ints) -> "pd.Series[Any]":
    """Return the labels in some rows of a sparse table of rows by values, as a Series.

    A list field gives a list for each row.
    """
    some = table[rows]
    labels = [counter.labels[code] for code in some.indices.tolist()]
    if counter.field.several:
        labels = [labels[a:b] for a, b in zip(some.indptr, some.indptr[1:], strict=False)]
    return pd.Series(labels, rows, object)


def _verdict_by_rows(names: list[str], scores: list[Score]) -> str:
    """Say in a sentence which of the two best runs is right more often, by McNemar's exact test."""
    from scipy.stats import binom

    mistakes = [set(each.wrong.index) for each in scores]
    one, other = _two_best([-len(rows) for rows in mistakes])
    leads = len(mistakes[other] - mistakes[one]), len(mistakes[one] - mistakes[other])
    p_value = 2 * binom.cdf(min(leads), sum(leads), 0.5)
    conclusion = _conclusion(names, one if leads[0] > leads[1] else other, p_value)
    return (
        f"{'Of the two best, only' if len(names) > 2 else 'Only'} the {names[one]} is right on "
        f"{leads[0]:,} checked rows, only the {names[other]} on {leads[1]:,}: {conclusion}."
    )


def _verdict_by_f1(names: list[str], marks: list[_Marks]) -> str:
    """Say in a sentence which of the two best runs has the higher F1, by a permutation test."""
    terms = [each.f1_terms for each in marks]
    f1s = [float(ratio(top.sum(), bottom.sum(), 1)) for top, bottom in terms]
    one, other = _two_best(f1s)
    p_value = _permutation_p_value(terms[one], terms[other])
    conclusion = _conclusion(names, one if f1s[one] > f1s[other] else other, p_value)
    return (
        f"{'Of the two best, the' if len(names) > 2 else 'The'} {names[one]} has an F1 of "
        f"{f1s[one]:.2f} on {len(marks[0].rows):,} checked rows, and the {names[other]} "
        f"{f1s[other]:.2f}: {conclusion}."
    )


def _permutation_p_value(one: Floats, other: Floats) -> float:
    """Return the p-value of the difference in F1 between two runs, by a permutation test.

    `one` and `other` hold each row's contribution to the numerator and denominator of F1.
    """
    # Rows that differ alike are swapped together, so neither their number nor their order matters.
    steps, times = np.unique(other - one, axis=1, return_counts=True)
    swapped = np.random.default_rng(0).binomial(times, 0.5, (_SHUFFLES, len(times)))
    moved = np.vstack([np.zeros(len(times)), swapped]) @ steps.T
    ones, others = one.sum(axis=1) + moved, other.sum(axis=1) - moved
    gaps = abs(ratio(ones[:, 0], ones[:, 1], 1) - ratio(others[:, 0], others[:, 1], 1))
    return float((gaps >= gaps[0] - 1e-12).mean())


def _two_best(merits: Sequence[float]) -> list[int]:
    """Return the positions of the two highest numbers in `merits`, the earlier position first."""
    return sorted(sorted(range(len(merits)), key=lambda run: -merits[run])[:2])


def _conclusion(names: list[str], leader: int, p_value: float) -> str:
    # Bonferroni's correction: the best of several is ahead by luck more often than that of two.
    if p_value * (len(names) - 1) < 0.05:
        return f"the {names[leader]} is better, beyond chance"
    return "that gap could be chance"
