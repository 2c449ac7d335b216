"""Corrects shares for the model's errors, using a checked random sample of the rows.

Each value is treated as a yes-or-no question of its own. Arrays have a line for each segment and
a column for each value.

A correction from few checks can be further off than no correction at all. So every estimate
starts from the model's own figure, and moves away from it only as far as the checks justify.
Intervals still allow for the whole correction.

The constants were chosen on the matcher's answers for NLU++ and for restaurant reviews.
`benchmarks/corrections.py` measures them on other data.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from toolkit.counting.statistics import Flags, Floats, Normal, Z, agresti_coull, ratio, shrink

ENOUGH_CHECKS = 30

# Misses and false alarms partly cancel. This is the expected net bias, as a part of all errors.
_NET_BIAS = 0.6
# How far a segment's errors are expected to stray from the usual, in standard deviations of a row.
_SEGMENT_SPREAD = 0.15
# The same for the errors in rows with high and low scores, in standard deviations of the score.
_SCORE_SPREAD = 0.3
# The doubt about how much errors narrow a gap, as a part of the most that they could.
_BLUR_DOUBT = 0.4
# Dividing by a lower accuracy than this would mostly multiply noise.
_LEAST_ACCURACY = 0.25
_RAKING_ROUNDS = 500


class Evidence(NamedTuple):
    """Totals of rows, checks and errors, from which the model's error rates are estimated.

    Each array has the shape (2, segments, values). Index 0 of the first axis covers the rows to
    which the model gave the value, where an error is a false alarm. Index 1 covers the other rows,
    where an error is a miss. `checks` is a plain count, and the other totals are weighted.
    """

    rows: Floats
    covered: Floats  # rows that a random draw could have reached
    drawn: Floats  # rows that were drawn at random and checked
    drawn_errors: Floats
    picked: Floats  # rows that a person chose to check
    picked_errors: Floats
    checks: Floats  # the number of drawn rows
    trials: Floats  # the drawn rows, each weighted by the number of rows that it stands for
    trial_errors: Floats
    unsure: Floats  # drawn rows that were skipped or could not be told, weighted like trials
    squares: Floats  # the squared weights of trials and unsure rows, for the effective sample size

    @property
    def size(self) -> Floats:
        """The total weight of each segment's rows, whether or not the model gave them the value."""
        return np.asarray(self.rows.sum(axis=0))

    @property
    def given(self) -> Floats:
        """The share of the rows to which the model gave the value."""
        return ratio(self.rows[0], self.size)


class Estimate(NamedTuple):
    """Shares that were corrected for the model's errors, using a person's random checks.

    `below` and `above` are how far the true share may lie under or over `share`, at 95% confidence,
    given that those errors are only estimated.
    """

    share: Floats
    below: Floats
    above: Floats


class ErrorRates:
    """How often the model wrongly gives or misses each value, estimated from random checks."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        # Unequal weights make a sample worth fewer checks: Kish's effective sample size.
        attempted = (evidence.trials + evidence.unsure).sum(axis=0)
        scale = ratio(attempted, evidence.squares.sum(axis=0))
        self.trials = evidence.trials * scale
        self.errors = evidence.trial_errors * scale
        self.unsure = evidence.unsure * scale
        self.checks = self.trials.sum(axis=0)
        covered = evidence.covered.sum(axis=0)
        self.given = ratio(evidence.covered[0], covered)
        self.sides = np.array([self.given, 1 - self.given])
        # The finite population correction: no doubt is left about rows that were checked.
        self.unchecked = (1 - ratio(evidence.drawn.sum(axis=0), covered)).clip(0, 1)

    @cached_property
    def rates(self) -> Floats:
        """The model's false-alarm rate (index 0) and miss rate (index 1) for each value.

        Each is errors / (checks + 1). The extra 1 pulls a rate toward 0 when checks are few.
        """
        return np.asarray(self.errors / (self.trials + 1))

    @cached_property
    def true_rates(self) -> Floats:
        """The estimated share of rows that truly have each value, in two groups of rows.

        Index 0 is for the rows to which the model gave the value, and index 1 for the others.
        """
        return np.array([1 - self.rates[0], self.rates[1]])

    @cached_property
    def true_share(self) -> Floats:
        return np.asarray((self.sides * self.true_rates).sum(axis=0))

    @cached_property
    def row_variances(self) -> Floats:
        """The variance of the 0/1 outcome "the model is wrong on this row", for each value.

        Index 0 is for the rows to which the model gave the value, and index 1 for the others. Half
        an error is added (Jeffreys' prior), so that the variance is never zero.
        """
        rates = (self.errors + 0.5) / (self.trials + 1)
        return np.asarray(rates * (1 - rates))

    @cached_property
    def markedness(self) -> Floats:
        """How much likelier a value is to be true where the model gave it than elsewhere."""
        return np.asarray(self.true_rates[0] - self.true_rates[1])

    @cached_property
    def score_accuracy(self) -> Floats:
        """The fraction of a true difference in mean score that survives the model's errors.

        If rows with a value truly score 2 points lower and this is 0.75, the model's answers are
        expected to show 1.5 points.
        """
        return self.markedness.clip(_LEAST_ACCURACY, 1)

    @cached_property
    def informedness(self) -> Floats:
        """Youden's J: for each value, the true-positive rate less the false-positive rate."""
        covariance = self.markedness * self.given * (1 - self.given)
        variance = self.true_share * (1 - self.true_share)
        return ratio(covariance, variance, 1).clip(_LEAST_ACCURACY, 1)

    @cached_property
    def correlation(self) -> Floats:
        """Matthews' correlation between the model's answers and the truth, from 0 to 1."""
        return np.asarray(np.sqrt(self.markedness.clip(0, 1) * self.informedness))

    def widening(self, accuracy: Floats) -> Floats:
        """Return the factor that undoes the shrinking of a difference by the model's errors.

        Errors shrink a difference between two groups to the fraction `accuracy` of its true size,
        so the full factor is 1 / accuracy (Rogan and Gladen's correction). It is pulled toward 1 if
        there are few checks, or if the model's answers agree poorly with them.
        """
        noise = (self.row_variances / (self.trials + 1)).sum(axis=0)
        signal = self.markedness.clip(0) ** 2
        trust = self.correlation * signal / (signal + Z**2 * noise)
        return np.asarray(1 + trust * (1 / accuracy - 1))


def correct_alone(evidence: Evidence, *, exclusive: bool, correctable: Flags) -> Estimate:
    """Correct each segment's shares for the model's errors, using only that segment's checks.

    Args:
        evidence: The totals of rows, random checks and errors in each segment.
        exclusive: Whether each row has exactly one value, so that the shares add up to 1.
        correctable: A mask of the values that have enough random checks. The shares of the others
            are left as they were counted.
    """
    rates = ErrorRates(evidence)
    bias = _shrunk_bias(rates)
    share = _with_uncovered_rows(evidence, rates, bias)
    share = _fit(share, evidence, exclusive, correctable)
    low, high = _bias_interval(rates)
    # Rows that no draw covers may need none of the correction, or twice as much.
    doubt = (1 - ratio(evidence.covered.sum(axis=0), evidence.size)) * abs(bias)
    below, above = share - (evidence.given + low), evidence.given + high - share
    return Estimate(share, below.clip(0) + doubt, above.clip(0) + doubt)


def correct_segments(
    whole: Evidence,
    total: Estimate,
    parts: Evidence,
    *,
    exclusive: bool,
    correctable: Flags,
    add_up_to: Floats | None,
) -> Estimate:
    """Correct each segment's shares for the model's errors, starting from the overall shares.

    A segment's share is the corrected overall share (`total`) plus the segment's difference from
    it. That difference is a blend of what the model's answers show and what the segment's own
    checks show, as in small area estimation. With few checks, it stays near the model's.

    `whole` and `parts` hold the totals of rows, checks and errors for all rows and for each
    segment. If `add_up_to` is given, the segments are scaled (raked) so that their weighted counts
    of each value add up to it.
    """
    rates = ErrorRates(whole)
    own = ErrorRates(parts)
    gap = shrink(_measured_gap(rates, own), _expected_gap(rates, parts))
    share = np.maximum(total.share + gap.mean, _least_share(rates, own)).clip(0, 1)
    share = _fit(share, parts, exclusive, correctable, add_up_to)
    margin = Z * np.sqrt(gap.variance)
    return Estimate(share, np.hypot(total.below, margin), np.hypot(total.above, margin))


def with_picked_rows(
    estimate: Estimate, whole: Evidence, parts: Evidence, *, exclusive: bool, correctable: Flags
) -> Estimate:
    """Adjust estimated shares for the rows that a person chose to check, and not at random.

    Such rows say nothing about other rows, and `estimate` already expects some errors in each
    segment. So a segment's share moves only if its chosen rows hold more errors than were expected
    in the whole segment, or if the checked values rule that share out.
    """
    share = estimate.share
    if parts.picked.any():
        net_misses = share * parts.size - parts.rows[0]
        false_alarms = np.maximum(ErrorRates(whole).rates[0] * parts.rows[0], -net_misses)
        expected = np.array([false_alarms, false_alarms + net_misses])
        surplus = (parts.picked_errors - expected).clip(0)
        share = share + ratio(surplus[1] - surplus[0], parts.size)
        parts = parts._replace(
            drawn=parts.drawn + parts.picked, drawn_errors=parts.drawn_errors + parts.picked_errors
        )
        share = _fit(share, parts, exclusive, correctable)
    certain, undecided = (ratio(part, parts.size) for part in _limits(parts, correctable))
    below = np.minimum(estimate.below, share - certain).clip(0)
    above = np.minimum(estimate.above, certain + undecided - share).clip(0)
    return Estimate(share, below, above)


def correct_score_gap(
    rates: ErrorRates, gap: Floats, error_covariance: Floats, score_variance: float
) -> Normal:
    """Estimate the true difference in mean score between rows with and without each value.

    The difference that the model's answers show is corrected for the model's errors.

    Args:
        rates: The model's error rates among the rows that have a score.
        gap: The mean score of the rows to which the model gave the value, less that of the others.
        error_covariance: On the checked rows, the covariance of the score with truly having the
            value. It is taken separately among the rows that the model gave the value and among the
            others, so it measures what the model's answers miss.
        score_variance: The variance of the scores.
    """
    spread = _true_spread(rates)
    covariance = rates.markedness * gap * rates.given * (1 - rates.given) + error_covariance
    measured = Normal(covariance / spread, _covariance_noise(rates, score_variance) / spread**2)
    return shrink(measured, _expected_score_gap(rates, gap, score_variance))


def _true_spread(rates: ErrorRates) -> Floats:
    """The variance of whether a row truly has each value."""
    half_a_check = 0.5 / rates.checks.clip(1)
    share = rates.true_share.clip(half_a_check, 1 - half_a_check)
    return np.asarray(share * (1 - share))


def _covariance_noise(rates: ErrorRates, score_variance: float) -> Floats:
    """The sampling variance of the checks' covariance between the model's errors and a score."""
    row_variance = (rates.sides * rates.row_variances).sum(axis=0)
    return ratio(row_variance * score_variance * rates.unchecked, rates.checks, 1e6)


def _expected_score_gap(rates: ErrorRates, gap: Floats, score_variance: float) -> Normal:
    """Estimate the true difference in mean score between rows with and without each value.

    `gap` is that difference according to the model's answers. The estimate assumes that the model
    errs equally often at high and low scores.
    """
    accuracy = rates.score_accuracy
    blur_doubt = _BLUR_DOUBT * gap * (1 / accuracy - rates.informedness)
    uneven_errors = _SCORE_SPREAD**2 * score_variance * (1 - rates.correlation**2)
    return Normal(gap * rates.widening(accuracy), blur_doubt**2 + uneven_errors)


def _shrunk_bias(rates: ErrorRates) -> Floats:
    """Return what to add to the model's share of each value to correct it for the model's errors.

    The amount is shrunk toward 0 if the random checks found few errors.

    Before shrinking, this is the regression estimator of survey sampling, which is also known as
    prediction-powered inference.
    """
    net_misses = ratio(rates.errors[1] - rates.errors[0], rates.checks)
    imbalance = ratio(rates.trials[0], rates.checks) - rates.given
    bias = net_misses + rates.rates.sum(axis=0) * imbalance
    row_variance = (rates.sides * rates.rates * (1 - rates.rates)).sum(axis=0)
    noise = ratio(row_variance * rates.unchecked, rates.checks)
    # A single error shows no pattern, so it changes only its own row.
    error_rate = ratio((rates.errors.sum(axis=0) - 1).clip(0), rates.checks)
    expected = (_NET_BIAS * error_rate) ** 2
    false_alarms, misses = rates.evidence.drawn_errors
    seen = ratio(misses - false_alarms, rates.evidence.covered.sum(axis=0))
    return np.asarray(seen + (bias - seen) * ratio(expected, expected + noise))


def _bias_interval(rates: ErrorRates) -> tuple[Floats, Floats]:
    """Return the 95% interval of the true share minus the model's share, for each value.

    It combines the intervals of the false-alarm rate and the miss rate, by Zou and Donner's MOVER
    method. Sampled rows that the reviewer left undecided are counted in whichever way widens the
    interval. So is a rate for which there are no checks at all.
    """
    trials = rates.trials + rates.unsure
    ends = []
    for direction, worst in ((-1, [1, 0]), (1, [0, 1])):
        is_wrong = np.reshape(worst, (2, 1, 1))
        errors = rates.errors + is_wrong * rates.unsure
        rate = ratio(errors, trials, is_wrong)
        lowest, highest = agresti_coull(errors, trials)
        steps = rates.sides * np.where(is_wrong, highest - rate, rate - lowest)
        bias = rates.sides[1] * rate[1] - rates.sides[0] * rate[0]
        ends.append(bias + direction * np.sqrt((steps**2).sum(axis=0) * rates.unchecked))
    return ends[0], ends[1]


def _with_uncovered_rows(evidence: Evidence, rates: ErrorRates, bias: Floats) -> Floats:
    """Return each value's share in all rows, after adding the correction `bias` to the model's.

    Rows that were added to the table after the review's sample was drawn have no checks of their
    own. They get the same correction as the rest.
    """
    added = (evidence.rows - evidence.covered).clip(0)
    in_covered = (rates.given + bias).clip(0, 1)
    in_added = (ratio(added[0], added.sum(axis=0)) + bias).clip(0, 1)
    return np.asarray(
        in_covered + ratio(added.sum(axis=0), evidence.size) * (in_added - in_covered)
    )


def _gap_variance_per_row(rates: ErrorRates, parts: Evidence) -> Floats:
    """Return the per-row variance, due to the model's errors, of a segment's share less the total.

    Dividing it by a number of rows gives the variance of that difference over so many rows.
    """
    given, given_variance, other_variance = parts.given, *rates.row_variances
    outside = (1 - ratio(parts.size, rates.evidence.size)).clip(0)
    return np.asarray((given * given_variance + (1 - given) * other_variance) * outside)


def _measured_gap(rates: ErrorRates, own: ErrorRates) -> Normal:
    """Estimate how far each segment's share is from the overall share, from its `own` checks.

    The estimate is unbiased, but noisy.
    """
    parts = own.evidence
    found = own.trials[0] - own.errors[0] + own.errors[1]
    foreseen = (own.trials * rates.true_rates).sum(axis=0)
    gap = rates.markedness * (parts.given - rates.evidence.given)
    variance = ratio(_gap_variance_per_row(rates, parts) * own.unchecked, own.checks, 1e6)
    return Normal(gap + ratio(found - foreseen, own.checks), variance)


def _expected_gap(rates: ErrorRates, parts: Evidence) -> Normal:
    """Estimate how far each segment's share is from the overall share, if the model errs evenly."""
    gap = parts.given - rates.evidence.given
    blur_doubt = _BLUR_DOUBT * gap * (1 / rates.informedness - rates.markedness.clip(0, 1))
    # Even at the usual rates, a small segment has more or fewer errors by luck.
    luck = ratio(1, parts.size)
    uneven_errors = (_SEGMENT_SPREAD**2 + luck) * _gap_variance_per_row(rates, parts)
    return Normal(gap * rates.widening(rates.informedness), blur_doubt**2 + uneven_errors)


def _least_share(rates: ErrorRates, own: ErrorRates) -> Floats:
    """Return the lowest share of each value that the correction may give to each segment.

    It is half the share of the segment's rows to which the model probably gave the value rightly.
    Without this floor, subtracting the whole table's rate of false alarms could take a small share
    to zero.
    """
    right = own.trials[0] - own.errors[0]
    precision = (right + 2 * rates.true_rates[0]) / (own.trials[0] + 2)
    return np.asarray(own.evidence.given * precision / 2)


def _limits(parts: Evidence, correctable: Flags) -> tuple[Floats, Floats]:
    """Return the total weight of the rows known to have each value, and of the unchecked rows."""
    net_misses = parts.drawn_errors[1] - parts.drawn_errors[0]
    certain = np.where(correctable, parts.drawn[0], parts.rows[0]) + net_misses
    undecided = (parts.rows - parts.drawn).sum(axis=0).clip(0) * correctable
    return certain, undecided


def _fit(
    share: Floats,
    parts: Evidence,
    exclusive: bool,
    correctable: Flags,
    add_up_to: Floats | None = None,
) -> Floats:
    """Adjust estimated shares so that they are consistent with the checks and with each other.

    No share may contradict the rows whose values were checked. If `exclusive`, each segment's
    shares add up to 1. If `add_up_to` is given, the segments' weighted counts of each value add up
    to it. The method is raking (iterative proportional fitting).
    """
    certain, undecided = _limits(parts, correctable)
    having = (share * parts.size - certain).clip(undecided * 1e-12, undecided * (1 - 1e-12))
    lacking = undecided - having
    left_over = (parts.size[:, :1] - certain.sum(axis=1, keepdims=True)).clip(0)
    for _ in range(_RAKING_ROUNDS):
        before = having
        if add_up_to is not None:
            wanted = (add_up_to - certain.sum(axis=0)).clip(0, undecided.sum(axis=0))
            having = having * ratio(wanted, having.sum(axis=0))
            lacking = lacking * ratio(undecided.sum(axis=0) - wanted, lacking.sum(axis=0))
        if exclusive:
            scale = _scale(left_over, having.sum(axis=1, keepdims=True))
        else:
            scale = _scale(undecided, having + lacking)
        having, lacking = having * scale, lacking * scale
        if np.allclose(having, before, rtol=1e-9, atol=0):
            break
    return ratio(certain + having, parts.size)


def _scale(wanted: Floats, present: Floats) -> Floats:
    return np.asarray(wanted / np.where(present > 0, present, 1))
