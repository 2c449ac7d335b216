import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.intervals import LABELLERS, simulate
from toolkit import ToolkitWarning
from toolkit.results.intervals import corrected_shares


@pytest.mark.parametrize("labeller", LABELLERS)
@pytest.mark.parametrize("checks", [50, 200])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.2, 0.5])
def test_intervals_are_honest_and_narrower_than_the_samples_own(share, checks, labeller):
    outcome = simulate(share, checks, LABELLERS[labeller])
    assert outcome.coverage >= 0.93
    if share >= 0.2 and checks == 200:
        assert outcome.width_ratio <= 0.9


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()), min_size=1))
def test_a_share_lies_within_its_bounds(rows):
    predicted, truth, checked = map(np.array, zip(*rows, strict=True))
    share, low, high = corrected_shares(4, predicted, np.flatnonzero(checked), truth[checked]).T
    assert ((low >= 0) & (low <= share) & (share <= high) & (high <= 1)).all()
    assert share.sum() == pytest.approx(1)


def test_checks_correct_the_models_bias(result, table):
    shares = result.shares("mood", checked=table["truth"].sample(80, random_state=0))
    assert shares["uncorrected"].tolist() == [0.7, 0.3, 0]
    assert (shares["low"] < [0.5, 0.3, 0.2]).all()
    assert (shares["high"] > [0.5, 0.3, 0.2]).all()
    assert shares.loc["good", "high"] < 0.7
    assert "corrected by 80 checks" in repr(shares)


def test_with_every_row_checked_no_doubt_is_left(result, table):
    shares = result.shares("mood", checked=table["truth"])
    for column in ("share", "low", "high"):
        assert shares[column].tolist() == pytest.approx([0.5, 0.3, 0.2])


def test_without_checks_it_gives_plain_counts_and_says_so(result, table):
    assert result.shares("mood")["share"].tolist() == [0.7, 0.3, 0]
    assert "plain counts, unchecked" in repr(result.shares("mood"))
    with pytest.warns(ToolkitWarning, match="plain counts"):
        assert "low" not in result.shares("mood", checked=table["truth"][:0])


def test_each_segment_is_corrected_by_its_own_checks(result, table):
    shares = result.shares("mood", by="shop", checked=table["truth"][:100])
    assert shares.loc["north", "share"].tolist() == pytest.approx([0.5, 0.3, 0.2])
    assert shares.loc[("south", "good"), ["share", "low", "high"]].tolist() == [0.7, 0, 1]
