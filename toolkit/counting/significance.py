"""Significance tests on arrays. Each compares every group of rows with all the other rows.

A test returns a z-score for each group (down) and each outcome (across): the gap in standard
errors, positive where the group is higher. Exact tests are converted to that scale, so that
the results of different tests can be compared.

Importing scipy.stats takes longer than all the tests of a large table, so only scipy.special is
used. The test suite compares the results with those of scipy.stats and statsmodels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toolkit.counting.fields import Ints
from toolkit.counting.statistics import Flags, Floats, ratio

FALSE_DISCOVERIES = 0.05

Sparse = Any  # a scipy.sparse array with a line for each row of the table


@dataclass(frozen=True, eq=False)
class Voices:
    """The weights that rows get in significance tests. Rows that are left out have a weight of 0.

    Attributes:
        weights: Each row's survey weight, reduced so that duplicates of one text count as one row
            together. The rows of one respondent do too.
        squares: What each row adds to the variance of a weighted sum. For most rows, that is the
            square of its weight. Duplicates of one text together add as much as a single row.
        respondents: For each row, a number that identifies who wrote it. None if unknown.
    """

    weights: Floats
    squares: Floats
    respondents: Ints | None = None

    def among(self, rows: Flags) -> "Voices":
        """Return a copy in which every row outside the mask `rows` has a weight of 0."""
        return Voices(self.weights * rows, self.squares * rows, self.respondents)

    @cached_property
    def by_respondent(self) -> Sparse:
        """The weights, as a table of respondents (down) by rows (across)."""
        return table_of(self.respondents, self.weights).T.tocsr()

    def intraclass_correlation(self, outcomes: Sparse) -> Floats:
        """How alike the rows of one respondent are in each outcome, from 0 to 1."""
        total, sizes = self.weights.sum(), self.by_respondent.sum(axis=1)
        squared = outcomes.multiply(outcomes)
        mean = ratio(self.weights @ outcomes, total)
        variance = ratio(self.weights @ squared, total) - mean**2
        sums, own = self.by_respondent @ outcomes, self.weights**2
        # The squared residuals of whole respondents, less those of single rows, leave the
        # products of the pairs of rows that have the same respondent.
        whole = sums.multiply(sums).sum(axis=0) - 2 * mean * (sizes @ sums)
        single = own @ squared - 2 * mean * (own @ outcomes)
        pairs = sizes @ sizes - own.sum()
        return ratio(whole - single + mean**2 * pairs, variance * pairs, 1).clip(0, 1)


class Sums(NamedTuple):
    """Weighted sums over the rows of each group, from which means and their errors are computed.

    `totals` is the weighted sum of each outcome, and `size` is the sum of the weights.
    `total_squares` and `squares` are the same two sums with squared weights (`Voices.squares`).
    """

    totals: Floats
    total_squares: Floats
    size: Floats
    squares: Floats

    @property
    def mean(self) -> Floats:
        return ratio(self.totals, self.size)

    @property
    def kish_base(self) -> Floats:
        """Kish's effective sample size: how many unweighted rows would give the same precision."""
        return ratio(self.size**2, self.squares)

    @property
    def base_of_share(self) -> Floats:
        """The effective sample size behind each share.

        It is `kish_base`, or lower if the share rests on a few rows with large weights.
        """
        share = self.mean
        scatter = self.total_squares * (1 - 2 * share) + share**2 * self.squares
        from_scatter = ratio(share * (1 - share) * self.size**2, scatter, np.inf)
        varies = (share > 1e-12) & (share < 1 - 1e-12)
        return np.where(varies, np.minimum(self.kish_base, from_scatter), self.kish_base)


class Groups:
    """Groups of rows, each to be tested against all the other rows of nonzero weight.

    Args:
        members: A table of ones, with a line for each row and a column for each group.
        voices: Each row's weight, and which rows have the same respondent.
    """

    def __init__(self, members: Sparse, voices: Voices) -> None:
        self.voices = voices
        self._members = members.T.tocsr()
        self._weights = _scaled(self._members, voices.weights)
        self._squares = _scaled(self._members, voices.squares)

    def sums(self, outcomes: Sparse) -> tuple[Sums, Sums]:
        """Sum `outcomes`, a matrix of rows by outcomes, inside each group and outside it."""
        weights, squares = self.voices.weights, self.voices.squares
        totals = total_squares = (self._weights @ outcomes).toarray()
        if not np.array_equal(weights, squares):
            total_squares = (self._squares @ outcomes).toarray()
        sizes = (each.sum(axis=1)[:, None] for each in (self._weights, self._squares))
        inside = Sums(totals, total_squares, *sizes)
        overall = (weights @ outcomes, squares @ outcomes, weights.sum(), squares.sum())
        rest = (whole - part for whole, part in zip(overall, inside, strict=True))
        return inside, Sums(*(np.where(abs(part) > 1e-9, part, 0) for part in rest))

    def fisher_test(self, outcomes: Sparse) -> Floats:
        """Test each group's share of each 0/1 outcome against the other rows, as z-scores.

        It is Fisher's exact test, with the counts scaled to the effective sample size.
        """
        counts = []
        for side, effect in zip(self.sums(outcomes), self._design_effects(outcomes), strict=True):
            base = side.base_of_share / effect
            counts += [side.mean * base, base]
        return fisher_z(*counts)

    def t_test(self, scores: Sparse) -> Floats:
        """Test each group's mean of `scores` against that of the other rows, as z-scores.

        Both Welch's and Student's t-test are made, and the less significant result is returned.
        Welch's alone would be too sure of a small group whose rows happen to agree.
        """
        return _t_test(*self._samples(scores))

    def pairwise_test(self, outcomes: Sparse, *, of_numbers: bool) -> Floats:
        """Return z-scores that compare every pair of groups, indexed by group, group and outcome.

        Means get a t-test if `of_numbers` is set. Otherwise shares get a z-test.
        """
        if of_numbers:
            inside = np.array(self._samples(outcomes)[0])
            return _t_test(_Sample(*inside[:, :, None]), _Sample(*inside[:, None, :]))
        sums = self.sums(outcomes)[0]
        base = sums.base_of_share / self._design_effects(outcomes)[0]
        hits = sums.mean * base
        return two_sample_z(hits[:, None], base[:, None], hits[None, :], base[None, :])

    def stratified_test(self, outcomes: Sparse, strata: Ints) -> Floats:
        """Return z-scores of the Cochran-Mantel-Haenszel test of each group against the other rows.

        Rows are compared only with rows that have the same number in `strata`.
        """
        layers = table_of(strata, np.ones(len(strata)))
        within = Groups(layers, self.voices)
        layer, power = within.sums(outcomes)[0], within.sums(outcomes.multiply(outcomes))[0]
        unbiased = ratio(layer.kish_base, layer.kish_base - 1)
        variances = (power.mean - layer.mean**2).clip(0) * unbiased
        observed = (self._weights @ outcomes).toarray()
        expected = (self._weights @ layers) @ layer.mean
        variance = self._information(layers) @ variances
        variance *= np.maximum(*self._design_effects(outcomes))
        return ratio(observed - expected, np.sqrt(variance))

    def overlap(self, strata: Ints) -> Floats:
        """Measure how far each group can still be compared with other rows within the `strata`.

        `strata` numbers the rows by another column. The result is the fraction of the test's
        information that is left when that column is held constant. It is near 1 if the column is
        unrelated to the group. It is 0 if no stratum has rows both inside and outside the group, as
        when the group is a region and the strata are shops.
        """
        kept, every = (
            self._information(table_of(each, np.ones(len(strata)))).sum(axis=1)
            for each in (strata, np.zeros_like(strata))
        )
        return ratio(kept, every)[:, None]

    def _samples(self, scores: Sparse) -> list["_Sample"]:
        """Return the mean, variance and effective base of the scores, inside each group and outside
        it.
        """
        sides, powers = self.sums(scores), self.sums(scores.multiply(scores))
        return [
            _Sample(side.mean, power.mean - side.mean**2, (side.kish_base / effect).round(6))
            for side, power, effect in zip(sides, powers, self._design_effects(scores), strict=True)
        ]

    def _information(self, layers: Sparse) -> Sparse:
        """For each group and stratum, the variance term of the Cochran-Mantel-Haenszel test.

        It assumes an outcome of variance 1. `layers` is a sparse table of rows by strata.
        """
        from scipy.sparse import csr_array

        sizes = (self._weights @ layers).tocoo()
        group, layer = sizes.coords
        part = ratio(sizes.data, (self.voices.weights @ layers)[layer])
        inside = (self._squares @ layers)[group, layer] if sizes.nnz else sizes.data
        outside = ((self.voices.squares @ layers)[layer] - inside).clip(0)
        terms = inside * (1 - part) ** 2 + outside * part**2
        return csr_array((terms, (group, layer)), sizes.shape)

    def _design_effects(self, outcomes: Sparse) -> tuple[Any, Any]:
        """Return the factors by which variances grow because some respondents wrote several rows.

        The first is for the rows inside each group, and the second for those outside it. They are
        Kish's design effects for clustering, and are 1 if respondents are unknown.
        """
        voices = self.voices
        if voices.respondents is None:
            return 1.0, 1.0
        whole = voices.by_respondent.sum(axis=1)
        parts = self._members @ voices.by_respondent.T
        inside = parts.multiply(parts).sum(axis=1)
        outside = whole @ whole - 2 * (parts @ whole) + inside
        own = self._squares.sum(axis=1)
        sizes = ratio(inside, own), ratio(outside, voices.squares.sum() - own)
        alike = voices.intraclass_correlation(outcomes)
        one, other = (1 + alike * (size[:, None] - 1).clip(0) for size in sizes)
        return one, other


class _Sample(NamedTuple):
    """The `mean` of a number, its mean squared `deviation`, and the effective `base`."""

    mean: Floats
    deviation: Floats
    base: Floats


def _t_test(one: _Sample, other: _Sample) -> Floats:
    m, n = one.base.clip(2), other.base.clip(2)
    squares = one.deviation.clip(1e-12) * m, other.deviation.clip(1e-12) * n
    first, second = squares[0] / (m - 1) / m, squares[1] / (n - 1) / n
    gap = one.mean - other.mean
    freedom = (first + second) ** 2 / (first**2 / (m - 1) + second**2 / (n - 1))
    welch = z_of_t(gap / np.sqrt(first + second), freedom)
    student = z_of_t(gap / np.sqrt(sum(squares) / (m + n - 2) * (1 / m + 1 / n)), m + n - 2)
    has_rows = np.minimum(one.base, other.base) > 1.5
    return np.where(has_rows, np.sign(gap) * np.minimum(abs(welch), abs(student)), 0)


def z_of_t(t: Floats, freedom: Floats) -> Floats:
    """The z-score that has the same p-value as Student's t, with these degrees of freedom."""
    from scipy.special import stdtr

    return np.asarray(np.sign(t) * z_score(2 * stdtr(freedom, -abs(t))))


def t_quantile(freedom: Floats) -> Floats:
    """Return the 97.5th percentile of Student's t, with `freedom` degrees of freedom."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, 0.975))


def fisher_z(hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
    """Fisher's exact test of two shares, as a z-score. Counts are rounded to whole rows."""
    cells = np.broadcast_arrays(hits, size - hits, other_hits, other_size - other_hits)
    yes, no, other_yes, other_no = np.rint(cells).clip(0)
    size, all_yes, total = yes + no, yes + other_yes, yes + no + other_yes + other_no
    excess = yes - ratio(size * all_yes, total)
    variance = ratio(size * all_yes * (total - size) * (total - all_yes), total**2 * (total - 1))
    z = ratio((abs(excess) - 0.5).clip(0), np.sqrt(variance))
    # Large tables use the quicker normal approximation where nothing is at stake.
    exact = (variance > 0) & ((z > 1.8) | (z.size <= 2000))
    fewer, kind = np.where(excess < 0, (yes, all_yes), (no, total - all_yes))
    z[exact] = z_score(2 * lower_tail(fewer[exact], total[exact], kind[exact], size[exact]))
    return np.asarray(z * np.sign(excess))


def lower_tail(hits: Floats, total: Floats, marked: Floats, drawn: Floats) -> Floats:
    """The hypergeometric probability of at most `hits` marked items in a sample of `drawn`.

    `hits` must not exceed the expected number.
    """
    from scipy.special import gammaln

    def log_choose(n: Floats, k: Floats) -> Floats:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    unmarked = total - marked
    ways = log_choose(marked, hits) + log_choose(unmarked, drawn - hits)
    tail = term = np.exp(ways - log_choose(total, drawn))
    while (term > 1e-12 * tail).any():
        term = term * hits * (unmarked - drawn + hits) / ((marked - hits + 1) * (drawn - hits + 1))
        tail, hits = tail + term, hits - 1
    return np.asarray(tail)


def row_variance(mean: Any, *, of_numbers: bool) -> Floats:
    """Return the variance of a single row's outcome: mean * (1 - mean) for a 0/1 outcome.

    With `of_numbers` it is 1, because numeric outcomes are standardised before they are tested.
    """
    return np.ones_like(mean) if of_numbers else np.asarray((mean * (1 - mean)).clip(0))


def two_sample_z(
    hits: Any, size: Any, other_hits: Any, other_size: Any, *, of_numbers: bool = False
) -> Floats:
    """The pooled z-test of two shares or means. It is 0 where either side has no rows."""
    variance = row_variance(ratio(hits + other_hits, size + other_size), of_numbers=of_numbers)
    spread = np.sqrt(variance * (size * other_size * (size + other_size)).clip(0))
    has_rows = np.minimum(size, other_size) > 0.5
    return ratio(hits * other_size - other_hits * size, spread * has_rows)


def p_value(z: Any) -> Floats:
    """Return the two-sided p-value of a z-score, or 1 if the z-score is negative.

    Callers sign `z` so that a negative one means a difference opposite to the one claimed.
    """
    from scipy.special import ndtr

    return np.asarray(2 * ndtr(-np.maximum(z, 0)))


def z_score(p: Any) -> Floats:
    """The positive z-score that has this two-sided p-value."""
    from scipy.special import ndtri

    return np.asarray(-ndtri(np.clip(p, 1e-300, 1) / 2))


def q_values(p_values: Sequence[Floats], families: int) -> list[Floats]:
    """Adjust p-values for multiple testing, and return them in arrays of the same shapes.

    All the arrays are adjusted together by Benjamini and Hochberg's method. The results are then
    multiplied by `families`, the number of such sets of tests (Bonferroni's correction). Keeping
    the sets apart stops strong effects in one from making it easier to pass in another. NaN marks a
    test that was not made.
    """
    flat = np.concatenate([np.empty(0), *(each.ravel() for each in p_values)])
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]  # NaN sorts last
    scaled = flat[order].clip(0, 1) * len(order) / np.arange(1, len(order) + 1)
    flat[order] = (np.minimum.accumulate(scaled[::-1])[::-1] * families).clip(0, 1)
    parts = np.split(flat, np.cumsum([each.size for each in p_values], dtype=int))
    return [part.reshape(each.shape) for part, each in zip(parts, p_values, strict=False)]


def column_of(numbers: Floats, rows: Flags) -> Sparse:
    """Standardise the numbers in the mask `rows`, and return them as one sparse column."""
    from scipy.sparse import csr_array

    column = np.zeros(len(numbers))
    if rows.any():
        column[rows] = ratio(numbers[rows] - numbers[rows].mean(), numbers[rows].std())
    return csr_array(column[:, None])


def table_of(labels: Any, values: Floats) -> Sparse:
    """Make a sparse matrix whose row `i` holds `values[i]` in the column `labels[i]`."""
    from scipy.sparse import csr_array

    shape = len(labels), labels.max(initial=0) + 1
    return csr_array((values, labels, np.arange(len(labels) + 1)), shape)


def _scaled(table: Sparse, factors: Floats) -> Sparse:
    """Return a copy of a sparse 0/1 matrix with column `j` multiplied by `factors[j]`."""
    return type(table)((factors[table.indices], table.indices, table.indptr), table.shape)
