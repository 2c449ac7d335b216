"""Removes significant differences that are only side effects of another difference.

If delivery comes up more in the north, it comes up less in the south than in all other rows, and
the north has less of the other codes. Those gaps are mirror images of the first.
"""

from collections.abc import Iterator

import numpy as np

from toolkit.counting.fields import Ints
from toolkit.counting.gaps import ShareGaps
from toolkit.counting.significance import row_variance
from toolkit.counting.statistics import Flags, ratio

# A gap that keeps this part of its z-score without another gap is no image of that one.
_MOST_OF = 0.85


def without_mirror_images(
    gaps: ShareGaps, passed: Flags, z_needed: float
) -> Iterator[tuple[int, int]]:
    """Yield (group, value) for each significant difference that is not a side effect of another.

    A side effect is one that disappears once a stronger, opposite difference is set aside.

    For example, if the north has far more complaints about delivery, the south has fewer than the
    rest of the table for that reason alone. `passed` is a mask of the significant differences, and
    `z_needed` is the z-score that significance takes.
    """
    if not passed.any():
        return
    inside, outside = gaps.groups.sums(gaps.subject.counter.final)
    hits, sizes = inside.totals, inside.size[:, 0]
    all_hits, all_rows = hits[0] + outside.totals[0], sizes[0] + outside.size[0, 0]
    # In a list, values crowd each other out of the mentions rather than the rows.
    mentions, all_mentions = np.maximum(sizes, hits.sum(axis=1)), max(all_rows, all_hits.sum())
    z_alone = abs(gaps.subject.two_sample_z(hits, inside.size, outside.totals, outside.size))
    seen, has_finding = np.zeros(hits.shape), np.zeros(len(hits), bool)
    for group, value in _strongest_first(gaps, passed, inside.mean, all_hits / all_rows):
        direction = seen[group, value] = gaps.direction[group, value]
        rival_values = seen[group] == -direction
        set_aside = (seen[:, value] == -direction) & has_finding
        if rival_values.any() or set_aside.any():
            set_aside[group] = True
            bases, total = (mentions, all_mentions) if rival_values.any() else (sizes, all_rows)
            other_hits = all_hits - hits[set_aside].sum(axis=0)
            base = bases[group] - hits[group, rival_values].sum()
            other_base = total - bases[set_aside].sum() - other_hits[rival_values].sum()
            z = gaps.subject.two_sample_z(hits[group, value], base, other_hits[value], other_base)
            if z * direction < min(z_needed, _MOST_OF * z_alone[group, value]):
                continue
        has_finding[group] = True
        yield group, value


def lies_within(gaps: ShareGaps, group: int, value: int, rows: list[Ints], z_needed: float) -> bool:
    """Whether a group's difference in a value disappears when `rows` are left out.

    For example, a region's difference disappears if it all comes from one shop.
    """
    has_value = gaps.subject.counter.final[:, [value]].toarray().ravel()
    members, weights = gaps.rows_of(group), gaps.voices.weights.copy()

    def z_score() -> float:
        hits, size = weights[members] @ has_value[members], weights[members].sum()
        other_hits, other_size = weights @ has_value - hits, weights.sum() - size
        return float(gaps.subject.two_sample_z(hits, size, other_hits, other_size))

    before = z_score()
    weights[np.concatenate(rows)] = 0
    return bool(z_score() * np.sign(before) < min(z_needed, _MOST_OF * abs(before)))


def _strongest_first(
    gaps: ShareGaps, passed: Flags, shares: np.ndarray, overall: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield (group, value) for each difference that `passed`, largest standardised one first.

    In a tie, the rarer value comes first, and then the group with the higher share.
    """
    groups, values = np.nonzero(passed)
    variance = row_variance(overall, of_numbers=gaps.subject.is_number)
    size = ratio(abs(shares - overall), np.sqrt(variance)).round(6)
    if gaps.subject.is_number and np.count_nonzero(gaps.voices.weights @ gaps.members) == 2:
        size = -gaps.direction  # of two segments, readers want to hear of the lower one
    order = np.lexsort((-gaps.direction[groups, values], overall[values], -size[groups, values]))
    return zip(groups[order].tolist(), values[order].tolist(), strict=True)
