"""Estimates how much each answer value raises or lowers a score, by multiple regression.

A person's random checks are used to correct the estimates for the model's coding errors.
"""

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
    """A regression of a score, such as a rating, on which answer values each row has.

    Each value of each field, such as the complaint "late", is one 0/1 predictor (a term). Arrays
    have an item for each term: the first field's values, then the second field's.

    Args:
        counters: A counter for each field whose values are predictors, such as complaints and
            praise. The fields all come from one answer column.
        scores: Each row's score, or NaN.
        voices: Each row's weight in the regression.

    Attributes:
        scored: A mask of the counted rows that have a score.
        terms: A sparse 0/1 matrix of rows by terms, with a person's corrections applied.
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
        """The regression on the answers with a person's corrections applied."""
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
        """For each value, how many points higher a row with it scores, with a 95% interval.

        The other values are held constant.
        """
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
        """Estimate what to add to each value's effect to allow for the model's coding errors.

        This is a Bayesian regression on the checked rows, with the values that the person gave. Its
        prior comes from the regression on the model's answers, so a small number of checks moves an
        effect only a little.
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
        """Return an estimate with its 95% interval.

        If the local matcher gave the answers and too few were checked to correct a value, that
        value's interval is NaN, because the size of the matcher's errors is unknown.
        """
        first, margin = self._counters[0], Z * np.sqrt(figure.variance)
        if first.answers.by_matcher and first.sample.rows_left:
            margin = np.where(self._is_corrected, margin, np.nan)
        return Interval(figure.mean, figure.mean - margin, figure.mean + margin)


def _prior_covariances(
    rates: ErrorRates, slopes: Floats, shares: Floats, fields: Ints, noise: float
) -> tuple[Floats, Floats]:
    """Return two prior covariance matrices for the true regression slopes.

    They say how far the true slopes may be from those found with the model's answers, which have
    errors. The first is used for point estimates. The second is wider, and is used for confidence
    intervals.

    Args:
        rates: How often the model wrongly gives or misses each value.
        slopes: The slopes of the regression on the model's answers.
        shares: The share of rows to which the model gave each value.
        fields: For each value, a number that says which answer field it belongs to.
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
