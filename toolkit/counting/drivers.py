"""Compares the mean score of the rows that have each answer value with that of the other rows.

A person's random checks are used to correct the means for the model's errors.
"""

from typing import Any, NamedTuple

import numpy as np

from toolkit.counting import correction
from toolkit.counting.correction import ErrorRates
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded
from toolkit.counting.statistics import Flags, Floats, Normal, Z, ratio


class Interval(NamedTuple):
    """An `estimate` for each value, with its 95% interval. The ends are NaN where it has none."""

    estimate: Floats
    low: Floats
    high: Floats


class DriverMeans(NamedTuple):
    """For each answer value, the mean score of the rows `having` it and of those `lacking` it.

    `gap` is the first mean minus the second.

    They are NaN for a value that every scored row has, or that none has. `mean` is the mean of all
    scored rows.
    """

    having: Interval
    lacking: Interval
    gap: Interval
    mean: float


class _Groups(NamedTuple):
    """The share of rows, the mean score and that mean's variance, with and without each value.

    In each array, index 0 is for the rows that have the value, and index 1 for the others.
    """

    shares: Floats
    means: Floats
    variances: Floats


def driver_means(counter: FieldCounter, scores: Floats) -> DriverMeans:
    """The mean scores with and without each of the counter's values. A NaN score is left out.

    The intervals mean the same as those of shares: they allow for the sampling error of the rows
    and, once there are checks, for the model's errors.
    """
    is_scored = counter.inside & ~np.isnan(scores)
    weights = counter.weights * is_scored
    mean = float(ratio(weights @ np.nan_to_num(scores), weights.sum()))
    centred = np.where(is_scored, scores - mean, 0)
    groups = _groups(counter.final, weights, centred)
    share, gap = groups.shares[0], groups.means[0] - groups.means[1]
    doubt = np.zeros((3, len(gap)))  # the variance that the model's errors add to each figure

    corrects = counter.sample.correctable & (not counter.audited) & (counter.sample.rows_left > 0)
    if corrects.any():
        true_share, true_gap = _corrected(counter, weights, centred)
        share = np.where(corrects, true_share.mean, share)
        gap = np.where(corrects, true_gap.mean, gap)
        doubt = corrects * np.array([(1 - share) ** 2, share**2, share * 0 + 1]) * true_gap.variance
        doubt[:2] += corrects * gap**2 * true_share.variance

    sampling = np.array([*groups.variances, groups.variances.sum(axis=0)])
    margins = Z * np.sqrt(sampling + doubt)
    if counter.answers.by_matcher and counter.sample.rows_left:
        margins = np.where(corrects, margins, np.nan)
    has_both_groups = (groups.shares > 1e-9).all(axis=0)
    figures = np.where(has_both_groups, [mean + gap * (1 - share), mean - gap * share, gap], np.nan)
    ends = np.array([figures, figures - margins, figures + margins])
    # A mean cannot lie outside the scale.
    if is_scored.any():
        ends[:, :2] = ends[:, :2].clip(scores[is_scored].min(), scores[is_scored].max())
    ends[0, 2] = ends[0, 0] - ends[0, 1]
    return DriverMeans(Interval(*ends[:, 0]), Interval(*ends[:, 1]), Interval(*ends[:, 2]), mean)


def scored_shares(counter: FieldCounter, is_scored: Flags) -> Normal:
    """Each value's share among the rows that have a score."""
    figures = counter.by(Coded(np.arange(counter.size), 1 - is_scored, ["scored", "not scored"]))
    variance = ((figures.high[0] - figures.low[0]) / (2 * Z)) ** 2
    return Normal(np.nan_to_num(figures.share[0]), np.nan_to_num(variance))


def _groups(table: Any, weights: Floats, scores: Floats) -> _Groups:
    """For each value (a column of `table`), summarise the scores of the rows with and
    without it.
    """
    terms = np.array([weights, weights**2, weights * scores, weights * scores**2])
    having = terms @ table
    size, squares, total, power = np.stack([having, terms.sum(axis=1)[:, None] - having], axis=1)
    base, means = ratio(size**2, squares), ratio(total, size)
    spread = (ratio(power, size) - means**2).clip(0)
    # Two rows' worth of the overall spread are added, lest a small group seem sure by agreeing.
    overall = ratio(weights @ scores**2, weights.sum())
    spread = (base * spread + 2 * overall) / (base + 1)
    return _Groups(ratio(size, weights.sum()), means, ratio(spread, base))


def _corrected(counter: FieldCounter, weights: Floats, scores: Floats) -> tuple[Normal, Normal]:
    """Return each value's share, and the difference in mean score between rows with and without it.

    Both are corrected for the model's errors by the random checks. Only rows that have a score are
    counted.
    """
    is_scored = weights > 0
    everyone = Coded.of_all(counter.size).matrix(counter.size)
    rates = ErrorRates(counter.evidence_in(everyone, is_scored))
    means = _groups(counter.model, weights, scores).means
    covariance = _error_covariance(counter, rates, weights, scores, means)
    variance = float(ratio(weights @ scores**2, weights.sum()))
    gap = correction.correct_score_gap(rates, means[0] - means[1], covariance, variance)
    return scored_shares(counter, is_scored), Normal(gap.mean[0], gap.variance[0])


def _error_covariance(
    counter: FieldCounter, rates: ErrorRates, weights: Floats, scores: Floats, means: Floats
) -> Floats:
    """Return the covariance of the score with truly having each value, on the checked rows.

    It is computed separately for the rows to which the model gave the value and for the others, and
    then pooled. So it is near 0 if the model's errors are unrelated to the score.
    """
    sample = counter.sample
    weight = (weights * sample.stands_for)[sample.rows] * sample.is_drawn
    terms = np.array([weight, weight * scores[sample.rows]])
    given, hits = terms @ sample.given, terms @ sample.hits
    others = terms.sum(axis=1)[:, None] - terms @ sample.unjudged - given
    misses = terms @ sample.true - hits
    total = 0.0
    for side, (rows, true_rows) in enumerate([(given, hits), (others, misses)]):
        surprise, scored_surprise = true_rows - rates.true_rates[side] * rows
        total = total + scored_surprise - means[side] * surprise
    return ratio(total, given[0] + others[0])
