from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint, proportions_ztest
from statsmodels.stats.weightstats import DescrStatsW

from benchmarks import intervals
from toolkit import ToolkitError
from toolkit.counting import Audit, Checks, FieldCounter, crosstab, shares

CODES = ["late", "rude", "price", "other"]


def drawn(truth, rows, **more):
    return Checks({row: truth[row] for row in rows}, list(rows), **more)


def mention(code, tone):
    return {"code": code, "tone": tone}


@pytest.fixture
def eager():
    """Three shops with true shares of 10%, 30% and 50%, and a model that says 45% overall."""
    random = np.random.default_rng(1)
    shop = np.tile(["a", "b", "c"], 400)
    truth = random.random(1200) < np.tile([0.1, 0.3, 0.5], 400)
    return shop, truth.tolist(), (truth | (random.random(1200) < 0.21)).tolist()


def test_plain_counts_name_what_was_left_out(answers):
    table = answers(
        code=["late", None, "late", None, None],
        shop=["b", "b", None, "a", "a"],
        status=["done", "done", "done", "error", "pending"],
    )
    found = shares(table, "Code")
    assert found["count"].to_dict() == dict.fromkeys(CODES, 0) | {"late": 2, "(unknown)": 1}
    assert list(found) == ["count", "share", "failed", "skipped", "pending"]
    assert found.columns.name == "plain counts, unchecked"
    late = shares(table, "code", "shop").xs("late", level="code")
    assert late.index.tolist() == ["a", "b", "(blank)"]
    assert late["share"].tolist() == pytest.approx([np.nan, 0.5, 1], nan_ok=True)
    assert late["failed"].tolist() == [1, 0, 0]


def test_free_text_comes_commonest_first_and_only_where_it_occurs(answers):
    found = shares(answers(note=["x", "y", "y", "z"], shop=[1, 1, 1, 2]), "note", "shop")
    assert found.index.tolist() == [(1, "y"), (1, "x"), (2, "z")]


def test_a_list_counts_a_row_once_a_value_and_once_a_net(answers):
    table = answers(codes=[["late", "rude", "late"], ["late"], [], ["price"]], bad=[True] * 4)
    assert shares(table, "codes")["count"].tolist() == [2, 1, 1, 0]
    assert shares(table, "codes:net")["share"].to_dict() == {
        "service": 0.5,
        "price": 0.25,
        "other": 0,
    }
    by_code = shares(table, "bad", "codes").xs(True, level="bad")
    assert by_code["count"].to_dict() == {"late": 2, "rude": 1, "price": 1}
    assert table.rows({"codes": ["rude", "PRICE"]}).tolist() == [0, 3]


def test_a_tone_goes_with_its_own_code(answers):
    mixed = [mention("late", "bad"), mention("price", "good")]
    table = answers(mentions=[mixed, mixed, [mention("late", "good")], []], shop=[1, 2, 2, 2])
    assert shares(table, "mentions.code")["count"].tolist() == [3, 0, 2, 0]
    assert shares(table, "mentions.tone", "mentions.code")["count"].to_dict() == {
        ("late", "good"): 1,
        ("late", "bad"): 2,
        ("price", "good"): 2,
        ("price", "bad"): 0,
    }
    where = {"mentions.code": "price", "shop": 2}
    assert shares(table, "mentions.tone", where=where)["share"].tolist() == [1, 0]
    assert table.rows({"mentions.code": "late", "mentions.tone": "good"}).tolist() == [2]


def test_checked_tones_are_corrected_code_by_code(answers):
    said = [[mention("late", "good"), mention("price", "good")] for _ in range(400)]
    truth = [[mention("late", "bad"), mention("price", "good")]] * 400
    found = shares(
        answers(drawn(truth, range(60)), mentions=said), "mentions.tone", "mentions.code"
    )
    assert found.xs("bad", level=1)["share"].tolist() == pytest.approx([1, 0], abs=0.01)


def test_a_code_whose_tones_were_all_confirmed_keeps_them(answers):
    said = [[mention(code, "good")] for code in ["price", "late"] * 100]
    truth = [[mention("price", "good")], [mention("late", "bad")]] * 100
    checks = drawn(truth, [*range(0, 34, 2), *range(1, 47, 2)])
    found = crosstab(answers(checks, mentions=said), "mentions.tone", "mentions.code")
    assert found["share"].tolist() == pytest.approx([0, 1, 1, 0], abs=0.04)
    assert found.loc["price", "share"].tolist() == pytest.approx([1, 0], abs=1e-6)


def test_weighted_shares_and_their_intervals_are_those_of_statsmodels(answers):
    random = np.random.default_rng(0)
    bad, weights, shop = random.random(600) < 0.3, random.lognormal(size=600), np.arange(600) % 3
    found = crosstab(answers(bad=bad, w=weights, shop=shop), "bad", "shop", "w").loc[(0, True)]
    mine, base = shop == 0, weights[::3].sum() ** 2 / (weights[::3] ** 2).sum()
    share = DescrStatsW(bad[mine], weights[mine]).mean
    assert found[["share", "base", "count"]].tolist() == pytest.approx(
        [share, base, bad[mine].sum()]
    )
    assert found["rest"] == pytest.approx(DescrStatsW(bad[~mine], weights[~mine]).mean)
    bounds = proportion_confint(share * base, base, method="wilson")
    assert found[["low", "high"]].tolist() == pytest.approx(bounds)


def test_tests_on_large_counts_are_those_of_statsmodels(answers):
    shop = np.arange(4).repeat(50_000)
    late = np.random.default_rng(0).random(len(shop)) < np.array([0.3, 0.3, 0.303, 0.31])[shop]
    found = crosstab(answers(bad=late, shop=shop), "bad", "shop").xs(True, level="bad")
    counts = [[late[shop == n].sum(), late[shop != n].sum()] for n in range(4)]
    chances = [proportions_ztest(pair, [50_000, 150_000])[1] for pair in counts]
    assert found["q"].tolist() == pytest.approx(multipletests(chances, method="fdr_bh")[1], rel=0.1)
    assert found["mark"].iloc[3] == "higher"


def test_a_small_segment_is_shown_and_never_marked(answers):
    table = answers(bad=[True] * 20 + [False] * 200, shop=["tiny"] * 20 + ["a", "b"] * 100)
    tiny = crosstab(table, "bad", "shop").loc[("tiny", True)]
    assert tiny[["share", "base", "mark"]].tolist() == [1, 20, ""]
    assert np.isnan(tiny["q"])
    assert crosstab(table, "bad", "shop", min_base=10).loc[("tiny", True), "mark"] == "higher"


@pytest.mark.parametrize("weight", [None, -1, "heavy", np.inf])
def test_a_bad_weight_names_its_row(answers, weight):
    with pytest.raises(ToolkitError, match="'w' of row 3"):
        shares(answers(bad=[True, False], w=[1, weight]), "bad", weight="w")


def test_weights_that_are_all_zero_are_refused(answers):
    with pytest.raises(ToolkitError, match="0 in every row"):
        shares(answers(bad=[True, False], w=0), "bad", weight="w")


def test_a_mistyped_filter_is_refused(answers):
    with pytest.raises(ToolkitError, match="Did you mean 'north'"):
        shares(answers(bad=[True], shop=["north"]), "bad", where={"shop": "nort"})


def test_under_thirty_checks_only_their_own_rows_change(answers):
    found = shares(answers(drawn([True] * 100, [0]), bad=[False] * 55 + [True] * 45), "bad")
    assert found["share"].tolist() == [0.46, 0.54]
    assert "29 more random checks" in found.columns.name


@pytest.mark.parametrize(("said", "true"), [("rude", "late"), ("late", "rude")])
def test_one_check_of_a_rare_value_changes_only_its_own_row(answers, said, true):
    model = [said] + ["late"] * 899 + ["rude"] * 100
    found = shares(answers(drawn([true] + ["late"] * 29, range(30)), code=model), "code")
    assert found["share"].tolist() == pytest.approx((found["count"] / 1000).tolist(), abs=1e-6)


def test_segments_are_corrected_and_add_up_to_the_headline(answers, eager):
    shop, truth, said = eager
    table = answers(drawn(truth, range(200)), bad=said, shop=shop)
    headline, parts = shares(table, "bad").iloc[0], shares(table, "bad", "shop").iloc[::2]
    assert headline["low"] < np.mean(truth) < headline["high"] < headline["uncorrected"]
    assert parts["share"].mean() == pytest.approx(headline["share"])
    assert parts["share"].tolist() == pytest.approx([0.1, 0.3, 0.5], abs=0.08)
    alone = shares(table, "bad", where={"shop": "c"}).iloc[0]
    assert alone.tolist() == pytest.approx(parts.iloc[2].tolist())
    crossed = crosstab(table, "bad", "shop").iloc[::2]
    assert crossed[["share", "low", "high"]].equals(parts[["share", "low", "high"]])


def test_rows_picked_by_hand_are_no_sample(answers, eager):
    _, truth, said = eager
    mistakes = {row: truth[row] for row in range(200, 600) if truth[row] != said[row]}
    picked = shares(answers(Checks(mistakes), bad=said), "bad").iloc[0]
    assert picked["count"] == sum(said) - len(mistakes) == round(picked["share"] * 1200)
    sample = drawn(truth, range(200))
    both = Checks({**sample.values, **mistakes}, sample.drawn)
    before, after = (shares(answers(c, bad=said), "bad").iloc[0] for c in (sample, both))
    assert after["share"] == pytest.approx(before["share"])


def test_errors_that_the_sample_missed_count_in_their_own_segment(answers):
    checks = Checks(
        dict.fromkeys(range(60), False) | dict.fromkeys(range(100, 120), True), range(60)
    )
    found = shares(answers(checks, bad=[False] * 200, shop=[1] * 100 + [2] * 100), "bad", "shop")
    assert found["share"].tolist() == pytest.approx([0, 1, 0.2, 0.8], abs=1e-6)


def test_rows_that_nobody_could_tell_widen_the_bars(answers, eager):
    _, truth, said = eager
    sure = shares(answers(drawn(truth, range(100)), bad=said), "bad")
    unsure = shares(answers(drawn(truth, range(100), unsure=range(100, 110)), bad=said), "bad")
    assert unsure["share"].tolist() == pytest.approx(sure["share"].tolist())
    assert (unsure["low"] < sure["low"]).all()
    assert (unsure["high"] > sure["high"]).all()


def test_added_rows_keep_the_correction_and_are_named(answers, eager):
    _, truth, said = eager
    before = shares(answers(drawn(truth, range(120)), bad=said), "bad")
    checks = drawn(truth, range(120), draws=np.array([0] * 1200 + [-1] * 10))
    after = shares(answers(checks, bad=said + said[:10]), "bad")
    assert after["share"].tolist() == pytest.approx(before["share"].tolist(), abs=0.005)
    assert "no draw covers 10 of the rows" in after.columns.name


def test_added_rows_move_a_total_by_no_more_than_their_number(answers):
    said = ["late"] * 30 + ["rude"] * 170
    truth = ["late", "rude"] * 15 + ["late", "rude", "rude"] * 57
    before = shares(answers(drawn(truth, range(0, 200, 3)), code=said), "code")
    checks = drawn(truth, range(0, 200, 3), draws=np.array([0] * 200 + [-1] * 10))
    after = shares(answers(checks, code=said + ["late"] * 10), "code")
    assert (after["share"] * 210 - before["share"] * 200).between(-1e-6, 10 + 1e-6).all()


def test_a_segment_beyond_the_models_range_keeps_a_wide_bar(answers):
    said = [True] * 100 + [True, False, False, False] * 225
    truth = [yes or row % 8 == 1 for row, yes in enumerate(said)]
    truth[100:500:4] = [False] * 100
    table = answers(drawn(truth, range(101, 1000, 19)), bad=said, shop=np.arange(1000) >= 100)
    assert shares(table, "bad", "shop").iloc[0]["low"] < 0.9


def test_each_draw_stands_for_its_own_rows(answers):
    truth = [True] * 900 + [False] * 100
    checks = drawn(truth, range(850, 950), draws=np.array([0] * 900 + [1] * 100))
    found = shares(answers(checks, bad=[True] * 1000), "bad").iloc[0]
    assert found["low"] < 0.9 == pytest.approx(found["share"], abs=0.025)


def test_with_every_row_checked_only_the_sampling_error_of_the_rows_is_left(answers, eager):
    shop, truth, said = eager
    checked = crosstab(answers(drawn(truth, range(1200)), bad=said, shop=shop), "bad", "shop")
    right_at_once = crosstab(answers(bad=truth, shop=shop), "bad", "shop")
    sampled = crosstab(answers(bad=truth, shop=shop, population=1500), "bad", "shop")
    bounds = proportion_confint(checked["count"], 400, method="wilson")
    for found in (checked, right_at_once, sampled):
        assert found["share"].tolist() == pytest.approx((found["count"] / 400).tolist())
        assert np.allclose(found[["low", "high"]].T, bounds)


def test_an_audit_corrects_only_the_classifiers_rows(answers):
    said = [True] * 500 + [True, False] * 50 + [False] * 400
    audit = Audit(range(600, 1000), {"bad": dict.fromkeys(range(500, 600), False)})
    found = shares(answers(audit=audit, bad=said), "bad")
    assert found.iloc[0][["share", "uncorrected"]].tolist() == pytest.approx([0.75, 0.55], abs=0.01)
    assert found.columns.name == "corrected by 100 audited rows"


def test_a_difference_in_the_models_errors_is_not_marked(answers):
    random = np.random.default_rng(0)
    shop, truth = np.arange(3000) % 3, random.random(3000) < 0.2
    said = truth | (random.random(3000) < np.where(shop == 0, 0.35, 0.02))
    assert (crosstab(answers(bad=said, shop=shop), "bad", "shop")["mark"] != "").any()
    checked = answers(drawn(truth.tolist(), range(150)), bad=said, shop=shop)
    assert (crosstab(checked, "bad", "shop")["mark"] == "").all()


ROW = st.tuples(*[st.sampled_from(CODES)] * 2, st.integers(0, 2), st.integers(0, 3))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(rows=st.lists(ROW, min_size=1, max_size=60), several=st.booleans())
def test_shares_lie_within_their_bounds_and_add_up(rows, several):
    said, truth, shop, fate = zip(*rows, strict=True)
    spec = {"type": "enum", "values": CODES}
    if several:
        said, truth = ([[code, "late"] for code in codes] for codes in (said, truth))
        spec = {"type": "array", "items": spec}
    known = {row: truth[row] for row in range(len(rows)) if fate[row] < 2}
    checks = Checks(known, [row for row in known if fate[row] == 0], least=1)
    frame = pd.DataFrame({"status": "done", "code": said, "shop": shop})
    table = intervals.Answers(frame, {"code": spec}, np.arange(len(rows)), {"code": checks})
    found, whole = crosstab(table, "code", "shop"), shares(table, "code")
    assert found.eval("0 <= low <= share <= high <= 1").all()
    assert several or np.allclose(found["share"].groupby("shop").sum(), 1)
    totals = (found["share"] * found["base"]).groupby("code").sum()[CODES]
    if 1 not in fate:  # a row that was picked by hand can move its segment more than the whole
        assert (totals / len(rows)).tolist() == pytest.approx(whole["share"].tolist(), abs=1e-3)
    assert several or whole["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize(("share", "checks"), [(0.01, 50), (0.2, 200)])
def test_intervals_are_honest_and_narrower_than_the_samples_own(share, checks):
    outcome = intervals.simulate(share, checks, intervals.LABELLERS["shy"], draws=60)
    assert outcome.coverage >= 0.9
    assert outcome.width_ratio <= 0.9 or checks == 50


def test_segments_are_not_pulled_together():
    found = intervals.segments(intervals.LABELLERS["eager"], draws=50)
    assert (found["coverage"] >= 0.9).all()
    assert found["share"].tolist() == pytest.approx(intervals.SEGMENTS, abs=0.03)


@pytest.mark.parametrize("design", ["weights", "sample", "sample and checks", "cascade"])
def test_other_designs_are_covered(design):
    assert intervals.other_design(design, draws=30) >= 0.9


def test_few_checks_move_a_share_less_than_many_that_show_the_same(answers):
    said, truth = [False] * 3000, [row % 15 == 0 for row in range(3000)]
    few, many = (
        shares(answers(drawn(truth, range(checks)), bad=said), "bad").iloc[0]
        for checks in (30, 1500)
    )
    assert few["share"] < 0.02 < 1 / 15 < few["high"]
    assert many["share"] == pytest.approx(1 / 15, abs=0.002)


def test_a_segment_with_rows_behind_it_is_not_corrected_to_nothing(answers):
    shop = np.arange(1000) >= 900
    said = [row % 2 == 0 for row in range(900)] + [True] * 10 + [False] * 90
    truth = [row % 4 == 0 for row in range(1000)]
    small = shares(answers(drawn(truth, range(40)), bad=said, shop=shop), "bad", "shop").iloc[2]
    assert small["count"] == 10
    assert 0.02 < small["share"] < 0.1


def test_correcting_one_segment_by_hand_moves_no_other(answers, eager):
    shop, truth, said = eager
    sample = drawn(truth, range(60))
    by_hand = {row: truth[row] for row in np.flatnonzero(shop == "a").tolist()}
    before, after = (
        shares(answers(checks, bad=said, shop=shop), "bad", "shop")
        for checks in (sample, Checks(sample.values | by_hand, sample.drawn))
    )
    assert np.allclose(after.loc[["b", "c"]], before.loc[["b", "c"]])
    assert after.iloc[0]["share"] == pytest.approx(np.mean(truth[::3]))


def test_one_skipped_check_of_thirty_keeps_the_correction(answers, eager):
    _, truth, said = eager
    found = shares(answers(drawn(truth, range(29), unsure=[29]), bad=said), "bad")
    assert found.columns.name == "corrected by 29 checks; 1 was skipped or could not be told"
    mostly_skipped = shares(answers(drawn(truth, range(5), unsure=range(5, 30)), bad=said), "bad")
    assert "15 more random checks" in mostly_skipped.columns.name


@pytest.mark.parametrize("field", ["code", "codes"])
def test_a_code_that_no_check_has_judged_stays_as_counted(answers, field):
    said, truth = ["late", "late", "rude", "price"] * 100, ["late", "rude", "rude", "price"] * 100
    if field == "codes":
        said, truth = ([[code] for code in codes] for codes in (said, truth))
    checks = drawn(truth, range(1, 62), unjudged={"price": range(1, 62)})
    table = replace(answers(checks, shop=np.arange(400) // 200, **{field: said}), by_matcher=True)
    found = shares(table, field)
    assert found["share"].tolist() == pytest.approx([0.25, 0.5, 0.25, 0], abs=0.04)
    assert found["low"].isna().tolist() == [False, False, True, False]
    assert found.columns.name.endswith("not corrected until checked again: price")
    by_shop = shares(table, field, "shop").xs("price", level=field)
    assert [found.loc["price", "share"], *by_shop["share"]] == pytest.approx([0.25] * 3)


def test_tones_that_no_check_has_judged_are_not_corrected(answers):
    said = [[mention("late", "bad")]] * 100
    table = answers(drawn(said, range(40), unjudged_parts={"tone": range(40)}), mentions=said)
    assert shares(table, "mentions.code").attrs["corrected"]
    assert not shares(table, "mentions.tone").attrs["corrected"]
    assert not shares(table, "mentions.tone", "mentions.code").attrs["corrected"]
    assert not shares(table, "mentions.code", where={"mentions.tone": "bad"}).attrs["corrected"]


def test_an_unchecked_matcher_has_no_interval_in_any_table(answers, eager):
    shop, truth, said = eager
    table = replace(answers(bad=said, shop=shop, population=5000), by_matcher=True)
    assert "low" not in shares(table, "bad")
    assert "low" not in FieldCounter(table, "bad").table()
    assert crosstab(table, "bad", "shop")[["low", "high"]].isna().all(axis=None)
    checked = replace(table, checks={"bad": drawn(truth, range(30))})
    assert crosstab(checked, "bad", "shop")[["low", "high"]].notna().all(axis=None)


def test_a_code_is_unreliable_only_if_enough_checks_show_it(answers):
    said = [["late"]] * 30 + [["rude"]] * 10 + [["price"]] + [[]] * 59
    truth = [["late"]] * 28 + [[]] * 2 + [["rude"]] + [[]] * 69
    counter = FieldCounter(answers(drawn(truth, range(50)), codes=said), "codes")
    assert counter.unreliable == pytest.approx({"rude": 2 / 11})


def test_shares_and_crosstabs_cut_a_number_column_alike(answers):
    table = answers(bad=[True, False] * 100, age=np.arange(200) // 3 + 18)
    for by, segments in (("age", 5), ("age:each", 67)):
        assert shares(table, "bad", by).index.equals(crosstab(table, "bad", by).index)
        assert len(shares(table, "bad", by)) == 2 * segments
