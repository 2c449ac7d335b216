"""Weighted least squares of a score on yes-or-no terms, with robust standard errors.

The terms stay in a sparse table, which statsmodels cannot take: a million rows of a hundred terms
would fill a gigabyte there. The tests compare the results with those of statsmodels.
"""

from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting.fields import Ints
from toolkit.counting.significance import Sparse, Voices, table_of, z_of_t
from toolkit.counting.statistics import Flags, Floats, ratio

# Directions with less than this part of the largest one's information are taken to have none.
_SINGULAR = 1e-10


class Regression:
    """A weighted linear regression of a score on 0/1 predictors (terms), such as a row's codes.

    Args:
        terms: A table of ones, with a line for each row and a column for each term.
        scores: Each row's score. It is ignored for a row of weight 0, but must not be NaN.
        voices: Each row's weight, and which rows have the same respondent.
        exclusive: Whether nearly every row has at most one term. A term's effect is then its slope
            less the average slope of the rows that do not have it.
        strata: A group number for each row. Each group gets its own intercept (fixed effects).

    Attributes:
        slopes: The coefficient of each term.
        contrasts: The matrix that turns slopes into effects.
        effects: The effect of each term. Unless terms are `exclusive`, that is its slope.
        residuals: Each row's score, less the fitted one.
    """

    def __init__(
        self,
        terms: Sparse,
        scores: Floats,
        voices: Voices,
        *,
        exclusive: bool = False,
        strata: Ints | None = None,
    ) -> None:
        self._terms, self._voices, weights = terms, voices, voices.weights
        strata = np.zeros(len(scores), np.intp) if strata is None else strata
        self._layers = table_of(strata, np.ones(len(scores)))
        self._layer_sizes = sizes = weights @ self._layers
        self._means = ratio((self._layers.T @ _times(terms, weights)).toarray(), sizes[:, None])
        centred = scores - ratio((weights * scores) @ self._layers, sizes)[strata]
        self._gram = self._products(np.sqrt(weights))
        self._inverse, self._rank = _inverted(self._gram, weights.sum())
        self.contrasts = _against_others(terms, weights) if exclusive else np.eye(terms.shape[1])
        self.slopes = self._inverse @ ((weights * centred) @ terms)
        self.effects = self.contrasts @ self.slopes
        self.residuals = centred - terms @ self.slopes + (self._means @ self.slopes)[strata]

    @cached_property
    def is_separable(self) -> Flags:
        """A mask of the terms whose effect can be estimated: False if collinear with
        other terms.
        """
        kept = self.contrasts @ self._gram @ self._inverse
        return np.asarray(abs(kept - self.contrasts).max(axis=1) < 1e-6)

    @cached_property
    def information(self) -> Floats:
        """For each term, how precisely its effect is measured, as an inverse variance.

        It assumes residuals of variance 1. It is 0 for a term that is collinear with others.
        """
        return ratio(1, self._sandwich(self._gram)) * self.is_separable

    @cached_property
    def variances(self) -> Floats:
        """The variance of each term's estimated effect.

        It is the largest of the classical, the robust (HC1) and the cluster-robust estimate. The
        robust ones alone would be too small for a rare term whose few rows happen to agree.
        """
        voices, scatter = self._voices, np.sqrt(self._voices.squares)
        spread = ratio(voices.weights @ self.residuals**2, voices.weights.sum())
        meats = [self._products(scatter * self.residuals), spread * self._products(scatter)]
        if voices.respondents is not None:
            meats.append(self._products(self.residuals, voices.by_respondent))
        rows = np.count_nonzero(voices.weights)
        left = rows - self._rank - np.count_nonzero(self._layer_sizes)
        variances = np.max([*map(self._sandwich, meats)], axis=0) * rows / max(left, 1)
        return np.where(self.is_separable & (left > 0), variances.clip(1e-18), np.inf)

    @cached_property
    def freedom(self) -> Floats:
        """The degrees of freedom of each term's t-test.

        Take the effective number of rows with the term, and the number without it. The result is
        the smaller of the two, minus 1.
        """
        voices = self._voices
        if voices.respondents is None:
            squares, all_squares = voices.squares @ self._terms, voices.squares.sum()
        else:
            squares = (voices.by_respondent @ self._terms).power(2).sum(axis=0)
            all_squares = (voices.by_respondent.sum(axis=1) ** 2).sum()
        size, total = voices.weights @ self._terms, voices.weights.sum()
        bases = ratio(size**2, squares), ratio((total - size) ** 2, all_squares - squares)
        return np.asarray((np.minimum(*bases) - 1).clip(1))

    @property
    def z(self) -> Floats:
        """The t-test of each effect, as a z-score."""
        return z_of_t(self.effects / np.sqrt(self.variances), self.freedom)

    def _products(self, factors: Floats, clusters: Sparse = None) -> Floats:
        """Return the cross-product matrix X'X of the predictors, with rows scaled by `factors`.

        Each predictor is first centred on its mean within the row's group (stratum). If `clusters`
        is given, as a matrix of clusters by rows, the rows of each cluster are summed first. The
        centring is done algebraically, which keeps the matrices sparse.
        """
        terms, layers = _times(self._terms, factors), _times(self._layers, factors)
        if clusters is not None:
            terms, layers = clusters @ terms, clusters @ layers
        mixed = (terms.T @ layers) @ self._means
        of_means = self._means.T @ ((layers.T @ layers) @ self._means)
        return np.asarray((terms.T @ terms).toarray() - mixed - mixed.T + of_means)

    def _sandwich(self, meat: Floats) -> Floats:
        bread = self.contrasts @ self._inverse
        return np.asarray(((bread @ meat) * bread).sum(axis=1))


def _inverted(gram: Floats, scale: float) -> tuple[Floats, int]:
    """The pseudo-inverse of a symmetric matrix, and its rank."""
    sizes, directions = np.linalg.eigh(gram)
    kept = sizes > _SINGULAR * scale
    return (directions[:, kept] / sizes[kept]) @ directions[:, kept].T, int(kept.sum())


def _against_others(terms: Sparse, weights: Floats) -> Floats:
    """Return the matrix that turns regression slopes into effects, when each row has one term.

    A term's effect is its own slope less the weighted mean slope of the rows that lack it.
    """
    sizes = weights @ terms
    others = sizes.sum() + weights @ (np.diff(terms.indptr) == 0) - sizes
    contrasts = -ratio(sizes[None, :], others[:, None])
    np.fill_diagonal(contrasts, 1)
    return contrasts


def _times(table: Sparse, factors: Any) -> Sparse:
    """Return a copy of a sparse matrix with row `i` multiplied by `factors[i]`."""
    data = table.data * factors.repeat(np.diff(table.indptr))
    return type(table)((data, table.indices, table.indptr), table.shape)
