"""Scores answers against checks, and tests whether a new prompt beats the old beyond chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = frozenset[Any]

# Pocock's level for each of two looks at growing data. Together they err in at most 5% of cases.
LEVEL = 0.03
FEWEST_MISTAKES = 5  # even mending every one of fewer mistakes could be chance, at that level
_SHUFFLES = 5000


class Contest(NamedTuple):
    """The result of comparing the best new prompt with the original on checked rows.

    Attributes:
        best: The position of the best new prompt in the list of those that were tried.
        before: The original prompt's F1. If each row has one value, that is the share of rows
            right.
        after: The best new prompt's F1.
        p_value: The chance of so large a gain, if no candidate were better than the original.
    """

    best: int
    before: float
    after: float
    p_value: float

    @property
    def is_won(self) -> bool:
        return self.after > self.before and self.p_value < LEVEL

    @property
    def is_settled(self) -> bool:
        """Whether the comparison is decided: the new prompt is clearly better, or is not ahead."""
        return self.is_won or self.after <= self.before


def contest(
    truth: Sequence[Codes], original: Sequence[Codes], candidates: Sequence[Sequence[Codes]]
) -> Contest:
    """Test whether the best candidate prompt's F1 beats the original's by more than chance.

    This is a paired permutation test, which gives a mid-p-value.

    Each shuffle swaps the old and the new answers in random rows, and takes the best candidate
    again. That allows for having several candidates (Westfall and Young's max-T method).

    `truth` has the right codes of each checked row, and `original` the original prompt's codes.
    `candidates` has such a list for each new prompt.
    """
    old = _f1_terms(truth, original)
    swaps = np.random.default_rng(0).integers(2, size=(_SHUFFLES + 1, len(truth))).astype(float)
    swaps[0] = 0  # the answers as they really are
    terms, gains = [_f1_terms(truth, answers) for answers in candidates], []
    for new in terms:
        moved = swaps @ (new - old)
        gains.append(_f1(new.sum(axis=0) - moved) - _f1(old.sum(axis=0) + moved))
    largest = np.max(gains, axis=0).round(12)
    p_value = ((largest > largest[0]).mean() + (largest >= largest[0]).mean()) / 2
    best = int(np.argmax([gain[0] for gain in gains]))
    before, after = (float(_f1(each.sum(axis=0))) for each in (old, terms[best]))
    return Contest(best, before, after, float(p_value))


def _f1_terms(truth: Sequence[Codes], answers: Sequence[Codes]) -> NDArray[np.float64]:
    """Return each row's contribution to the numerator and the denominator of F1."""
    pairs = zip(truth, answers, strict=True)
    return np.array(
        [(2 * len(true & given), len(true) + len(given)) for true, given in pairs], float
    )


def _f1(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    top, bottom = sums[..., 0], sums[..., 1]
    return np.where(bottom > 0, top / np.maximum(bottom, 1), 1.0)
