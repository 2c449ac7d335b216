"""The search for a lasting shift or a gradual drift in each value's shares over time."""

from typing import NamedTuple

import numpy as np

from toolkit.counting.significance import FALSE_DISCOVERIES, Sums, p_value, row_variance
from toolkit.counting.statistics import Floats, ratio

_SHORTEST_DRIFT = 4
_MOST_STARTS = 200


class Shape(NamedTuple):
    """One possible trend in a share over time: a sudden jump, or a gradual drift.

    If `gradual` is False, the share jumps to a new level in the period `start`. If it is True, the
    share starts to move after `start` and keeps moving. `before` and `now` are the early and late
    periods whose shares are compared. All are positions in the list of tested periods.
    """

    gradual: bool
    start: int
    before: range
    now: range


def best_shapes(steps: Sums, *, of_numbers: bool = False) -> dict[int, tuple[Shape, float]]:
    """Find the jump or drift that best fits each value's shares over time.

    Every possible jump and drift gets a Cochran-Armitage test. The result maps a value's position
    to its best shape, and to a factor by which to multiply its p-value because so many were tried.
    Values without a significant and lasting trend are left out.

    Args:
        steps: The weighted sums of each period (down), for each value (across).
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
    """Return a row of contrast coefficients over the periods for each of the trend `shapes`.

    Each row is centred and scaled, using the periods' sample sizes `bases`, so that its test
    statistic has a variance of 1.
    """
    times = np.arange(len(bases))
    scores = np.array(
        [(times - each.start).clip(0) if each.gradual else times >= each.start for each in shapes],
        float,
    )
    centred = (scores - np.average(scores, axis=1, weights=bases)[:, None]) * np.sqrt(bases)
    return ratio(centred, np.linalg.norm(centred, axis=1, keepdims=True))


def _lasts(shape: Shape, shares: Floats, bases: Floats) -> bool:
    """Whether a rise in `shares` over time has lasted, unlike a peak that has passed.

    It must show in most of the recent periods (`shape.now`), including their first and last.
    """
    if len(shape.now) < 2:
        return False
    before, now = shares[shape.before], shares[shape.now]
    old = np.average(before, weights=bases[shape.before])
    rise = np.average(now, weights=bases[shape.now]) - old
    typical_rise = np.median(now) - np.median(before)
    return bool(typical_rise >= rise / 2 and min(now[0], now[-1]) - old >= rise / 3)
