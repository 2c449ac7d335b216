"""95% intervals for a proportion, and for shares corrected by a checked random sample."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

_Z = 1.959964


def proportion_interval(hits: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """Agresti and Coull's interval. Unlike the textbook one, it stays wide when hits are few."""
    hits, trials = np.asarray(hits), np.asarray(trials)
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * np.sqrt(centre * (1 - centre) / (trials + _Z**2))
    # Left alone, it would read too much into a single hit or miss.
    low = np.where(hits > 1, centre - reach, 0)
    high = np.where(trials - hits > 1, centre + reach, 1)
    return low.clip(0, 1), high.clip(0, 1)


def corrected_shares(values: int, predicted: Codes, sample: Codes, truth: Codes) -> Floats:
    """For each of so many `values`: its true share, and the low and high ends of its interval.

    `predicted` is the model's answer for every row, as a number from 0. `truth` holds the
    right answers of the randomly drawn rows whose positions are in `sample`.

    Prediction-powered inference adds `power * (the model's share in the table - its share in the
    sample)` to the sample's own share. For a yes-or-no prediction the best power is the gap
    between two rates: how often the value is true where the model gave it, and where it did not.
    The estimate is then the mean of those rates, weighted by the table's rows. Each rate gets an
    interval that holds for small counts, and the two are joined by Zou and Donner's MOVER.
    """

    def count(codes: Codes) -> Codes:
        return np.bincount(codes, minlength=values)

    given, known = count(predicted[sample]), count(truth)
    confirmed = count(truth[truth == predicted[sample]])
    # Row 0: where the model gave the value. Row 1: where it gave another.
    hits, trials = np.array([confirmed, known - confirmed]), np.array([given, len(sample) - given])
    plain = count(predicted) / len(predicted)
    weights = np.array([plain, 1 - plain])
    lows, highs = proportion_interval(hits, trials)

    def rates(unchecked: ArrayLike) -> Floats:
        return np.where(trials > 0, hits / np.maximum(trials, 1), unchecked)

    # Where no row was checked, the share takes the model's word and the bounds take the worst.
    share = (weights * rates([[1], [0]])).sum(axis=0)
    low = (weights * rates(0)).sum(axis=0) - np.hypot(*(weights * (rates(0) - lows)))
    high = (weights * rates(1)).sum(axis=0) + np.hypot(*(weights * (highs - rates(1))))
    # What was checked is certain, so only the unchecked rows are left to share out.
    least, unchecked = known / len(predicted), 1 - len(sample) / len(predicted)
    rest = np.maximum(share - least, 0)
    share = least + unchecked * rest / (rest.sum() or 1)
    low, high = np.clip(low, least, share), np.clip(high, share, least + unchecked)
    return np.column_stack([share, low, np.maximum(high, share)]).clip(0, 1)
