"""Tests whether a segment's shares differ from those of all other rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.counting.estimates import Figures
from toolkit.counting.statistics import Floats, ratio

FALSE_DISCOVERIES = 0.05


def contrast(found: Figures, whole: Figures, min_base: float) -> tuple[Floats, Floats]:
    """The share among all other rows, and the p-value of the gap; NaN where a base is too small."""
    other_size = whole.size - found.size
    squares = ratio(whole.size**2, whole.base) - ratio(found.size**2, found.base)
    other_base = ratio(other_size**2, squares) * (other_size > 1e-9 * whole.size)
    rest, tested = (
        ratio(
            (every * whole.size - own * found.size).clip(0, other_size),
            other_size * (other_base > 0),
            np.nan,
        )
        for every, own in ((whole.share, found.share), (whole.uncorrected, found.uncorrected))
    )
    hits = np.nan_to_num([found.uncorrected * found.base, tested * other_base])
    chance = fisher(hits[0], found.base, hits[1], other_base)
    chance = np.where((found.uncorrected - tested) * (found.share - rest) > 0, chance, 1)
    enough = np.minimum(found.base, other_base).round(6) >= max(min_base, 1)
    return rest, np.where(enough & (whole.count > 0), chance, np.nan)


def discoveries(chances: Sequence[Floats]) -> list[Floats]:
    """Benjamini and Hochberg's q-values over all these p-values at once, in the same shapes."""
    from scipy.stats import false_discovery_control

    flat = np.concatenate([np.empty(0), *(chance.ravel() for chance in chances)])
    if (tested := ~np.isnan(flat)).any():
        flat[tested] = false_discovery_control(flat[tested])
    parts = np.split(flat, np.cumsum([chance.size for chance in chances], dtype=int))
    return [part.reshape(chance.shape) for part, chance in zip(parts, chances, strict=False)]


def fisher(hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
    """The p-value of Fisher's exact test, as twice the nearer tail. Counts are rounded."""
    from scipy.stats import hypergeom, norm

    parts = np.broadcast_arrays(hits, size - hits, other_hits, other_size - other_hits)
    yes, no, other_yes, other_no = np.rint(parts).clip(0)
    size, every, total = yes + no, yes + other_yes, yes + no + other_yes + other_no
    excess = yes - ratio(size * every, total)
    variance = ratio(size * every * (total - size) * (total - every), total**2 * (total - 1))
    chance = 2 * norm.sf(ratio((abs(excess) - 0.5).clip(0), np.sqrt(variance)))
    # The exact tail is slow, so large tables spend it only where it could matter.
    exact = (variance > 0) & (chance < (0.2 if chance.size > 2000 else 2))
    fewer, kind = np.where(excess < 0, (yes, every), (no, total - every))
    chance[exact] = 2 * hypergeom.cdf(fewer[exact], total[exact], kind[exact], size[exact])
    return np.asarray(chance.clip(0, 1))
