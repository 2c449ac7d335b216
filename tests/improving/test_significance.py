"""The test of a gain, and a small run of the simulation in `benchmarks.improving`."""

import numpy as np
import pytest

from benchmarks.improving import simulate
from toolkit.improving.significance import FEWEST_MISTAKES, contest

RIGHT, WRONG = frozenset("a"), frozenset("b")


@pytest.mark.parametrize(
    ("mended", "broken", "is_won"),
    [(FEWEST_MISTAKES, 0, True), (FEWEST_MISTAKES - 1, 0, False), (9, 2, True), (9, 4, False)],
)
def test_a_gain_must_be_beyond_chance(mended, broken, is_won):
    before = [WRONG] * mended + [RIGHT] * (40 - mended)
    after = [RIGHT] * (40 - broken) + [WRONG] * broken
    result = contest([RIGHT] * 40, before, [before, after])
    assert (result.best, result.is_won) == (1, is_won)
    assert (result.before, result.after) == (1 - mended / 40, 1 - broken / 40)


def test_a_list_is_not_improved_by_giving_no_codes():
    truth, noisy = [RIGHT] * 40, [frozenset("abcd")] * 40
    assert contest(truth, noisy, [[frozenset()] * 40]).after == 0


@pytest.mark.slow
def test_luck_is_rarely_kept_and_only_the_used_checks_would_flatter():
    assert len(list(simulate(0.75, draws=40))) <= 4
    error, covers, shares_cover, error_with_all, *_ = np.mean(list(simulate(0.85, 40)), axis=0)
    assert abs(error) < 0.03 < error_with_all
    assert min(covers, shares_cover) >= 0.85
