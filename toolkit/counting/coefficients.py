"""What each value does to a score with the others held constant, corrected by checks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from toolkit.counting import correction
from toolkit.counting.correction import ErrorRates
from toolkit.counting.drivers import Interval, scored_shares
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded, Ints
from toolkit.counting.regression import Regression
from toolkit.counting.significance import Sparse, Voices, t_quantile
from toolkit.counting.statistics import Flags, Floats, Normal, Z, ratio

# If this share of the rows have exactly one term, too few are left to show what having none does.
_NEARLY_ALL = 0.9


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
        how = {"exclusive": self.exclusive, "strata": strata}
        return Regression(self.terms, self._scores, self.voices, **how)  # type: ignore[arg-type]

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
        """The points of the overall mean that go with each term: its effect times its share."""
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
        """What the model's errors in the unchecked rows take from each effect."""
        model = self.fit_of_model
        everyone = Coded.of_all(len(self.scored)).matrix(len(self.scored))
        evidence = [each.evidence_in(everyone, self.scored) for each in self._counters]
        joined = (np.concatenate(sums, axis=-1) for sums in zip(*evidence, strict=True))
        rates = ErrorRates(correction.Evidence(*joined))
        variance = float(ratio(self._weights @ model.residuals**2, self._weights.sum()))
        true = correction.correct_effects(rates, model.effects, self._unexplained(), variance)
        return Normal((true.mean - model.effects)[0] * rates.unchecked[0], true.variance[0])

    def _unexplained(self) -> Normal:
        """On the checked rows: how much more the residuals go with each true term than with the
        model's. This is the rectifier of prediction-powered inference."""
        sample, model = self._counters[0].sample, self.fit_of_model
        rows = sample.drawn
        weights = (self._weights * sample.stands_for)[rows]
        weights = ratio(weights, weights.sum())
        said, true = self._model[rows].toarray(), self.terms[rows].toarray()
        residuals = model.residuals[rows]
        true_residuals = residuals - (true - said) @ model.slopes
        products = [
            (terms - weights @ terms) * (errors - weights @ errors)[:, None]
            for terms, errors in ((true, true_residuals), (said, residuals))
        ]
        excess = products[0] - products[1]
        mean = weights @ excess
        return Normal(mean, weights**2 @ (excess - mean) ** 2)

    def _interval(self, figure: Normal) -> Interval:
        """The unchecked answers of a matcher get no interval, as in shares."""
        first, margin = self._counters[0], Z * np.sqrt(figure.variance)
        if first.answers.by_matcher and first.sample.rows_left:
            margin = np.where(self._is_corrected, margin, np.nan)
        return Interval(figure.mean, figure.mean - margin, figure.mean + margin)


def _side_by_side(tables: Sequence[Sparse]) -> Sparse:
    from scipy.sparse import hstack

    return hstack(tables, format="csr")
