"""The search for a lasting shift or a gradual drift in each value's shares over time."""

from typing import NamedTuple

import numpy as np

from toolkit.counting.significance import FALSE_DISCOVERIES, Sums, p_value, row_variance
from toolkit.counting.statistics import Floats, ratio

_SHORTEST_DRIFT = 4
_MOST_STARTS = 200


class Shape(NamedTuple):
    """One possible trend in a share over time. Its positions count the periods that are tested.

    A shift jumps to a new level at `start`. A drift is `gradual`: it leaves the old level after
    `start`, and keeps moving. `before` and `now` are the steps whose shares are compared.
    """

    gradual: bool
    start: int
    before: range
    now: range


def best_shapes(steps: Sums, *, of_numbers: bool = False) -> dict[int, tuple[Shape, float]]:
    """For each value that may have a trend: its shape, and the penalty for having searched.

    Every shift and every drift gets a Cochran-Armitage test, and the best fit is kept. The penalty
    is the factor by which that search raises its p-value.

    Args:
        steps: The sums of each step of the timeline (down), for each value (across).
        of_numbers: Whether they are sums of a number, and not of rows with a value.
    """
    count = len(steps.size)
    if count < 3:
        return {}
    shapes = _shapes(count)
    # A step can have no rows to count, as when a score was not asked for in its periods.
    shares, bases = steps.mean, steps.kish_base[:, 0].clip(1e-9)
    contrasts = _contrasts(shapes, bases)
    overall = np.average(shares, axis=0, weights=bases)
    spread = np.sqrt(row_variance(overall, of_numbers=of_numbers))
    z = ratio(contrasts @ (shares * np.sqrt(bases)[:, None]), spread)
    path = np.arccos((contrasts[1:] * contrasts[:-1]).sum(axis=1).clip(-1, 1)).sum()
    found = {}
    for value, best in enumerate(abs(z).argmax(axis=0).tolist()):
        strength = min(abs(z[best, value]), 30)
        # Hunter and Worsley's bound: Bonferroni's correction for tests that are much alike.
        p = p_value(strength) + path * np.exp(-(strength**2) / 2) / np.pi
        moved = shares[:, value] * np.sign(z[best, value])
        if p <= FALSE_DISCOVERIES and _lasts(shapes[best], moved, bases):
            found[value] = shapes[best], min(float(p / p_value(strength)), len(shapes))
    return found


def _shapes(count: int) -> list[Shape]:
    """List the trends to try over `count` periods: a jump, and a gradual drift, from each start."""
    stride = count // _MOST_STARTS + 1
    starts = range(count - 1, 0, -stride)[::-1]
    shapes = [Shape(False, at, range(at), range(at, count)) for at in starts]
    for at in range(0, count - _SHORTEST_DRIFT + 1, stride)[::-1]:
        third = max(2, (count - at) // 3)
        shapes.append(Shape(True, at, range(max(at + 1, third)), range(count - third, count)))
    return shapes


def _contrasts(shapes: list[Shape], bases: Floats) -> Floats:
    """Each shape's scores for the steps, centred and scaled to give its test a variance of 1."""
    times = np.arange(len(bases))
    scores = np.array(
        [(times - each.start).clip(0) if each.gradual else times >= each.start for each in shapes],
        float,
    )
    centred = (scores - np.average(scores, axis=1, weights=bases)[:, None]) * np.sqrt(bases)
    return ratio(centred, np.linalg.norm(centred, axis=1, keepdims=True))


def _lasts(shape: Shape, shares: Floats, bases: Floats) -> bool:
    """Whether a rise holds for most steps and up to the end, unlike a peak that has passed."""
    if len(shape.now) < 2:
        return False
    before, now = shares[shape.before], shares[shape.now]
    old = np.average(before, weights=bases[shape.before])
    rise = np.average(now, weights=bases[shape.now]) - old
    typical_rise = np.median(now) - np.median(before)
    return bool(typical_rise >= rise / 2 and min(now[0], now[-1]) - old >= rise / 3)
