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
    """Sums over rows, by side, segment and value. They are weighted, except for `checks`.

    Side 0 holds the rows to which the model gave the value, where an error is a false alarm.
    Side 1 holds the other rows, where an error is a miss.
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
        """The weight of all rows."""
        return np.asarray(self.rows.sum(axis=0))

    @property
    def given(self) -> Floats:
        """The share of the rows to which the model gave the value."""
        return ratio(self.rows[0], self.size)


class Estimate(NamedTuple):
    """A `share` corrected by checks, with the margins `below` and `above` it for the model's
    errors.
    """

    share: Floats
    below: Floats
    above: Floats


class ErrorRates:
    """What the random checks say about the model's errors."""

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
        """The false-alarm rate and the miss rate.

        One right answer is added to the checks of each, which pulls a rate from few checks toward
        0.
        """
        return np.asarray(self.errors / (self.trials + 1))

    @cached_property
    def true_rates(self) -> Floats:
        """The share of rows that truly have each value: where the model gave it, and where it did
        not.
        """
        return np.array([1 - self.rates[0], self.rates[1]])

    @cached_property
    def true_share(self) -> Floats:
        return np.asarray((self.sides * self.true_rates).sum(axis=0))

    @cached_property
    def row_variances(self) -> Floats:
        """The variance of one row's error, where the model gave the value and where it did not.

        Jeffreys' prior keeps it above zero.
        """
        rates = (self.errors + 0.5) / (self.trials + 1)
        return np.asarray(rates * (1 - rates))

    @cached_property
    def markedness(self) -> Floats:
        """How much likelier a value is to be true where the model gave it than elsewhere."""
        return np.asarray(self.true_rates[0] - self.true_rates[1])

    @cached_property
    def score_accuracy(self) -> Floats:
        """The part of a true gap in a score that the model's answers are expected to show."""
        return self.markedness.clip(_LEAST_ACCURACY, 1)

    @cached_property
    def informedness(self) -> Floats:
        """Youden's J: how much likelier the model is to give a value where it is true."""
        covariance = self.markedness * self.given * (1 - self.given)
        variance = self.true_share * (1 - self.true_share)
        return ratio(covariance, variance, 1).clip(_LEAST_ACCURACY, 1)

    @cached_property
    def correlation(self) -> Floats:
        """Matthews' correlation between the model's answers and the truth, from 0 to 1."""
        return np.asarray(np.sqrt(self.markedness.clip(0, 1) * self.informedness))

    def widening(self, accuracy: Floats) -> Floats:
        """The factor by which to widen a gap that errors have narrowed to `accuracy` of its size.

        The full factor, 1 / accuracy, is Rogan and Gladen's. It is shrunk toward 1 where the
        accuracy is poorly measured, and where the model is so weak that its gaps say little.
        """
        noise = (self.row_variances / (self.trials + 1)).sum(axis=0)
        signal = self.markedness.clip(0) ** 2
        trust = self.correlation * signal / (signal + Z**2 * noise)
        return np.asarray(1 + trust * (1 / accuracy - 1))


def correct_alone(evidence: Evidence, *, exclusive: bool, correctable: Flags) -> Estimate:
    """Each segment's share, from its own random checks and no others.

    Args:
        evidence: The sums of one or more segments.
        exclusive: Whether each row has exactly one value, so that the shares add up to 1.
        correctable: The values that have enough checks. The others stay as they were counted.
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
    """Each segment's share: the corrected `total` of all rows, plus the segment's gap from it.

    The gap is a composite estimate, as in small area estimation. It weighs the model's own gap
    against what the segment's checks show, so a segment with few checks stays near the former.
    If `add_up_to` is given, the weights of the rows with each value are raked to that sum.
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
    """Adjust estimated shares for the rows that a person picked to check, not at random.

    Such rows affect only their own segment. The estimate already allows for errors like theirs,
    so they move it only if they hold more errors than expected, or make it impossible.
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
    """The gap in mean score between the rows that truly have each value and the other rows.

    Args:
        rates: The error rates among the rows that have a score.
        gap: The gap between the rows to which the model gave the value and the others.
        error_covariance: On the checked rows, the covariance of score and true value within
            each of the model's two sides. It is what the model's answers fail to show.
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
    """The true gap in a score, if the model's errors have nothing to do with the score."""
    accuracy = rates.score_accuracy
    blur_doubt = _BLUR_DOUBT * gap * (1 / accuracy - rates.informedness)
    uneven_errors = _SCORE_SPREAD**2 * score_variance * (1 - rates.correlation**2)
    return Normal(gap * rates.widening(accuracy), blur_doubt**2 + uneven_errors)


def _shrunk_bias(rates: ErrorRates) -> Floats:
    """What to add to the model's share. It is shrunk toward 0 if the checks found few errors.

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
    """The 95% interval of the bias, by Zou and Donner's MOVER method on the two error rates.

    Unsure rows, and a side without any check, are counted in the worst way for each end.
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
    """Return the corrected share of all rows, including those added after the review sample.

    The added rows get the same correction as the others.
    """
    added = (evidence.rows - evidence.covered).clip(0)
    in_covered = (rates.given + bias).clip(0, 1)
    in_added = (ratio(added[0], added.sum(axis=0)) + bias).clip(0, 1)
    return np.asarray(
        in_covered + ratio(added.sum(axis=0), evidence.size) * (in_added - in_covered)
    )


def _gap_variance_per_row(rates: ErrorRates, parts: Evidence) -> Floats:
    """The variance that one row's error adds to the difference between its segment and all rows."""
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
    """A floor for each segment: half of the rows that the model probably got right there.

    Without it, subtracting the whole table's false alarms could take a small share to zero.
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
    """Adjust shares as little as possible, by raking, to agree with the checked rows and add up."""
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
