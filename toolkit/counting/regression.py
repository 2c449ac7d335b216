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
    """The effect of each term on the score, with all other terms held constant.

    Args:
        terms: A table of ones, with a line for each row and a column for each term.
        scores: Each row's score. Any number will do for a row without a voice.
        voices: How much each row counts.
        exclusive: Whether a row has one term at most, or nearly so. Lacking a term then means
            having another, so its effect is measured against the usual mix of the others.
        strata: A number for each row. Each gets an intercept of its own (fixed effects).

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
        """For each term, the weight of rows that measure its effect. 0 if it is not separable."""
        return ratio(1, self._sandwich(self._gram)) * self.is_separable

    @cached_property
    def variances(self) -> Floats:
        """The largest of the robust (HC1), the cluster-robust and the classical variance.

        The robust ones alone would trust a rare term whose few rows happen to agree.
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

        That is the effective number of rows with the term, or without it if those are fewer, less
        1.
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
        """X'X, where X is the terms less their strata's means, with each row times its factor.

        With `clusters`, the rows of each are first added up. The means are subtracted only after
        multiplying out, which keeps the tables sparse.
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
    """Return the matrix that turns slopes into each term's effect against the mix of all other
    rows.
    """
    sizes = weights @ terms
    others = sizes.sum() + weights @ (np.diff(terms.indptr) == 0) - sizes
    contrasts = -ratio(sizes[None, :], others[:, None])
    np.fill_diagonal(contrasts, 1)
    return contrasts


def _times(table: Sparse, factors: Any) -> Sparse:
    """A table with each line multiplied by its factor."""
    data = table.data * factors.repeat(np.diff(table.indptr))
    return type(table)((data, table.indices, table.indptr), table.shape)
