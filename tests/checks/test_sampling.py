"""Which checks count as a random sample."""

import pandas as pd
import pytest

from tests.results.conftest import answered, check, mistaken, reviews


@pytest.mark.parametrize(("size", "gone"), [(30, [0]), (60, [0]), (60, [1, 2, 3, 30, 59])])
@pytest.mark.parametrize("withdrawn", [False, True])
def test_a_few_missing_checks_leave_the_correction_on(size, gone, withdrawn):
    result = answered(reviews())
    review = result.review("mood", size=size)
    check(review, [number for number in range(size) if withdrawn or number not in gone])
    for number in gone if withdrawn else ():
        review.record(number, None)
    assert result.evaluate("mood").checked == size - len(gone)
    assert result.shares("mood").loc["mixed", "share"] > 0.1
    assert "more random checks" not in repr(result.shares("mood"))


def test_a_wholly_checked_table_stays_so_without_one_check():
    table = reviews()
    result = answered(table)
    result.correct("mood", dict(enumerate(table["truth"], 1)))
    result.correct("mood", {1: None})
    assert result.evaluate("mood").checked == 199


def test_correcting_one_segment_by_hand_moves_no_other():
    table = reviews()
    result = answered(table)
    check(result.review("mood", size=40))
    before = result.shares("mood", by="shop").loc["south", "share"]
    north = table[table["shop"] == "north"]
    result.correct("mood", dict(zip(north.index + 1, north["truth"], strict=True)))
    after = result.shares("mood", by="shop")["share"]
    assert after["north"].tolist() == pytest.approx([0.5, 0.3, 0.2])
    pd.testing.assert_series_equal(after["south"], before, atol=1e-6)


def test_a_checked_sample_still_counts_after_its_whole_table_has_grown(analysis_of, provider):
    provider.script = lambda request: mistaken(request.data["text"])
    check(analysis_of().run(reviews(300), sample=40).review("mood", size=40))
    analysis_of().run(reviews(300))
    assert analysis_of().run(reviews(310)).shares("mood").loc["mixed", "share"] > 0.1
