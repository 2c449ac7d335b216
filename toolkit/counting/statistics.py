"""Textbook formulas on arrays: intervals for a share, and shrinkage toward an expected value.

They are written out here because importing statsmodels or scipy.stats takes longer than counting
a large table does. The tests compare the intervals with those of statsmodels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Z = 1.959964  # standard errors on each side of a 95% interval

# Student's t distribution, approximated as a mix of three normal ones: how far each is stretched,
# and its weight. The wide parts let strong evidence overrule an expectation.
_HEAVY_TAILS = ((0.7, 0.70), (1.5, 0.25), (4.0, 0.05))


class Normal(NamedTuple):
    """An uncertain quantity: its best estimate, and the variance of that estimate's error."""

    mean: Floats
    variance: Floats


def ratio(top: Any, bottom: Any, otherwise: Any = 0.0) -> Floats:
    """Divide `top` by `bottom` element by element, giving `otherwise` where `bottom` is zero."""
    some = np.asarray(bottom) > 1e-12
    return np.asarray(np.where(some, top / np.where(some, bottom, 1), otherwise))


def cohens_kappa(both: Floats, first: Floats, second: Floats, *, otherwise: float) -> float:
    """Return 1 minus two coders' disagreement over the disagreement expected by chance.

    The arrays hold, for each value, the share of rows given it by both coders, by the first and by
    the second. `otherwise` is returned if chance would give no disagreement.
    """
    observed, by_chance = first + second - 2 * both, first + second - 2 * first * second
    return float(1 - ratio(observed.sum(), by_chance.sum(), 1 - otherwise))


def wilson(share: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Wilson's 95% interval for a share that was counted on `base` rows."""
    centre = (share * base + Z**2 / 2) / (base + Z**2)
    margin = Z * np.sqrt((share * (1 - share)).clip(0) * base + Z**2 / 4) / (base + Z**2)
    return (centre - margin).clip(0, share), (centre + margin).clip(share, 1)


def agresti_coull(hits: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """Agresti and Coull's 95% interval for a rate, which stays wide when hits are few."""
    hits, trials = np.asarray(hits), np.asarray(trials)
    centre = (hits + Z**2 / 2) / (trials + Z**2)
    margin = Z * np.sqrt(centre * (1 - centre) / (trials + Z**2))
    # A single hit does not rule out a rate near 0, nor a single miss a rate near 1.
    low = np.where(hits > 1.001, centre - margin, 0)
    high = np.where(trials - hits > 1.001, centre + margin, 1)
    return low.clip(0, 1), high.clip(0, 1)


def shrink(measured: Normal, expected: Normal) -> Normal:
    """Combine a noisy measurement with what was expected, each weighted by its precision.

    This is the posterior mean and variance under a heavy-tailed prior. A measurement that is far
    from what was expected, and too precise for that to be luck, is hardly shrunk at all.
    """
    surprise = measured.mean - expected.mean
    log_weights, means, variances = [], [], []
    for stretch, weight in _HEAVY_TAILS:
        prior = expected.variance * stretch**2
        total = (prior + measured.variance).clip(1e-18)
        log_weights.append(np.log(weight) - (np.log(total) + surprise**2 / total) / 2)
        means.append(surprise * prior / total)
        variances.append(measured.variance * prior / total)
    weights = np.exp(np.array(log_weights) - np.max(log_weights, axis=0))
    step = np.average(means, axis=0, weights=weights)
    variance = np.average(np.array(variances) + (np.array(means) - step) ** 2, 0, weights)
    return Normal(expected.mean + step, variance)
