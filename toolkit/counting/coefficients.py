"""The effect of each value on a score, with the other values held constant, corrected by checks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from toolkit.counting.correction import ErrorRates, Evidence
from toolkit.counting.drivers import Interval, scored_shares
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded, Ints
from toolkit.counting.regression import Regression
from toolkit.counting.significance import Sparse, Voices, t_quantile
from toolkit.counting.statistics import Flags, Floats, Normal, Z, ratio

# If this share of the rows have exactly one term, too few are left to show what having none does.
_NEARLY_ALL = 0.9
# How far a wholly wrong model's slope may be from the true one. These are standard deviations: as
# a part of its own slope, of its field's usual slope, and of the residuals. The last of them is for
# intervals only. `benchmarks/corrections.py` measures how well they do.
_BLUR_DOUBT, _BORROWED, _UNEVEN_ERRORS, _CAUTION = 0.5, 0.7, 0.1, 0.7


class Coefficients:
    """One regression of a score on all the values of some fields of one answer column.

    Arrays have an entry for each term: the first counter's values, then the second's.

    Args:
        counters: The fields, such as complaints and praise.
        scores: Each row's score, or NaN.
        voices: How much each row counts.

    Attributes:
        scored: The counted rows that have a score.
        terms: A sparse table of rows by terms, from the final answers.
        exclusive: Whether nearly every row has exactly one term, as with a single code.
    """

    def __init__(self, counters: Sequence[FieldCounter], scores: Floats, voices: Voices) -> None:
        self._counters, first = counters, counters[0]
        self.scored = first.inside & ~np.isnan(scores)
        self.voices = voices.among(self.scored)
        self._weights = first.weights * self.scored
        self._scores = np.where(self.scored, scores, 0)
        self.terms = _side_by_side([each.final for each in counters])
        has_one = self.voices.weights @ (np.diff(self.terms.indptr) == 1)
        self.exclusive = bool(has_one >= _NEARLY_ALL * self.voices.weights.sum())

    @cached_property
    def fit(self) -> Regression:
        """The regression on the final answers."""
        return self.fit_within(None)

    @cached_property
    def fit_of_model(self) -> Regression:
        """The regression on the model's own answers."""
        return Regression(self._model, self._scores, self.voices, exclusive=self.exclusive)

    def fit_within(self, strata: Ints | None) -> Regression:
        """Fit the regression with its own intercept for each group of rows, as numbered by
        `strata`.
        """
        return Regression(
            self.terms, self._scores, self.voices, exclusive=self.exclusive, strata=strata
        )

    @cached_property
    def effect(self) -> Interval:
        """The points by which a row with each term scores higher, other things being equal."""
        return self._interval(self._effect)

    @cached_property
    def share(self) -> Normal:
        """The share of the scored rows that have each term."""
        parts = [scored_shares(each, self.scored) for each in self._counters]
        return Normal(*np.hstack(parts))

    @cached_property
    def impact(self) -> Interval:
        """How far each value moves the overall mean score: its effect times its share of
        the rows.
        """
        effect, share = self._effect, self.share
        variance = share.mean**2 * effect.variance + effect.mean**2 * share.variance
        return self._interval(Normal(effect.mean * share.mean, variance))

    @cached_property
    def _model(self) -> Sparse:
        return _side_by_side([each.model for each in self._counters])

    @cached_property
    def _is_corrected(self) -> Flags:
        return np.hstack(
            [
                each.sample.correctable & (not each.audited) & (each.sample.rows_left > 0)
                for each in self._counters
            ]
        )

    @cached_property
    def _effect(self) -> Normal:
        fit = self.fit
        effects = np.where(np.isfinite(fit.variances), fit.effects, np.nan)
        variances = np.nan_to_num(fit.variances, posinf=0) * (t_quantile(fit.freedom) / Z) ** 2
        if not self._is_corrected.any():
            return Normal(effects, variances)
        shift, doubt = np.array(self._correction()) * self._is_corrected
        return Normal(effects + shift, variances + doubt)

    def _correction(self) -> Normal:
        """The shift in each effect that allows for the model's errors in the unchecked rows.

        It is a Bayesian regression on the checked rows and their true terms. Its prior comes from
        the regression on the model's answers, so few checks move an effect only a little.
        """
        model, rates, sample = self.fit_of_model, self._error_rates(), self._counters[0].sample
        noise = max(float(ratio(self._weights @ model.residuals**2, self._weights.sum())), 1e-12)
        shares = ratio(self._weights @ self._model, self._weights.sum())
        # Of exclusive terms, only the differences between slopes are well measured.
        slopes = model.slopes - self.exclusive * ratio(shares @ model.slopes, shares.sum())
        fields = np.arange(len(self._counters)).repeat([len(x.labels) for x in self._counters])
        priors = _prior_covariances(rates, slopes, shares, fields, noise)

        weights = (self._weights * sample.stands_for)[sample.drawn]
        weights = weights * ratio(weights.sum(), weights @ weights)  # they add up to Kish's base
        terms = self.terms[sample.drawn].toarray()
        terms -= ratio(weights @ terms, weights.sum())
        weighted = terms.T * weights / noise
        surprise = weighted @ (self._scores[sample.drawn] - terms @ slopes)
        narrow, wide = (
            np.linalg.solve(np.eye(len(slopes)) + each @ weighted @ terms, each) for each in priors
        )
        shift = model.contrasts @ narrow @ surprise
        variance = ((model.contrasts @ wide) * model.contrasts).sum(axis=1).clip(0)
        return Normal(shift * rates.unchecked[0], variance * rates.unchecked[0])

    def _error_rates(self) -> ErrorRates:
        everyone = Coded.of_all(len(self.scored)).matrix(len(self.scored))
        parts = [each.evidence_in(everyone, self.scored) for each in self._counters]
        return ErrorRates(Evidence(*(np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))))

    def _interval(self, figure: Normal) -> Interval:
        """Return the 95% interval of an estimate.

        The ends are NaN for an unchecked matcher's answers.
        """
        first, margin = self._counters[0], Z * np.sqrt(figure.variance)
        if first.answers.by_matcher and first.sample.rows_left:
            margin = np.where(self._is_corrected, margin, np.nan)
        return Interval(figure.mean, figure.mean - margin, figure.mean + margin)


def _prior_covariances(
    rates: ErrorRates, slopes: Floats, shares: Floats, fields: Ints, noise: float
) -> tuple[Floats, Floats]:
    """How far the true slopes may be from the model's: for the estimates, and for the intervals.

    Args:
        rates: The model's error rates for each term.
        slopes: The slopes of the regression on the model's answers.
        shares: How often the model gives each term.
        fields: For each term, the number of its field.
        noise: The variance of that regression's residuals.
    """
    same_field = fields[:, None] == fields
    usual, power = (ratio(same_field @ (shares * slopes**n), same_field @ shares) for n in (1, 2))
    wrong, weakness = 1 - rates.score_accuracy[0], 1 - rates.correlation[0] ** 2
    own = (_BLUR_DOUBT * wrong * slopes) ** 2
    own += weakness * (_BORROWED**2 * power + _UNEVEN_ERRORS**2 * noise)
    # A wrongly given complaint is often another true one, which moves all their slopes together.
    shared = _BORROWED * wrong * usual
    covariance = np.diag(own) + same_field * np.outer(shared, shared)
    # A term that no checked row was given has shown no errors, but is not known to be right.
    doubt = np.maximum(weakness, 1 / (1 + rates.trials[0, 0]))
    cautious = covariance + np.diag(_CAUTION**2 * noise * doubt)
    return covariance, cautious


def _side_by_side(tables: Sequence[Sparse]) -> Sparse:
    from scipy.sparse import hstack

    return hstack(tables, format="csr")
