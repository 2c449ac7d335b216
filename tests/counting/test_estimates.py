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
from toolkit.counting import Audit, Checks, crosstab, shares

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
    assert found["share"].tolist() == pytest.approx([0, 1, 1, 0], abs=1e-6)
    assert found["rest"].tolist() == pytest.approx([1, 0, 0, 1], abs=1e-6)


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
    assert alone.tolist() == pytest.approx(parts.iloc[2].tolist(), abs=0.005)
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
    assert shares(answers(checks, bad=[True] * 1000), "bad").iloc[0]["share"] == pytest.approx(0.9)


def test_with_every_row_checked_no_doubt_is_left(answers, eager):
    shop, truth, said = eager
    found = shares(answers(drawn(truth, range(1200)), bad=said, shop=shop), "bad", "shop")
    for column in ("share", "low", "high"):
        assert found[column].tolist() == pytest.approx((found["count"] / 400).tolist())


def test_an_audit_corrects_only_the_classifiers_rows(answers):
    said = [True] * 500 + [True, False] * 50 + [False] * 400
    audit = Audit(range(600, 1000), {"bad": dict.fromkeys(range(500, 600), False)})
    found = shares(answers(audit=audit, bad=said), "bad")
    assert found.iloc[0][["share", "uncorrected"]].tolist() == pytest.approx([0.75, 0.55])
    assert found.columns.name == "corrected by 100 audited rows"


def test_a_difference_in_the_models_errors_is_not_marked(answers):
    random = np.random.default_rng(0)
    shop, truth = np.arange(3000) % 3, random.random(3000) < 0.2
    said = truth | (random.random(3000) < np.where(shop == 0, 0.35, 0.02))
    assert (crosstab(answers(bad=said, shop=shop), "bad", "shop")["mark"] != "").all()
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
    totals = (found["share"] * found["base"]).groupby("code").sum()[CODES]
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
    assert found["share"].tolist() == pytest.approx(intervals.SEGMENTS, abs=0.02)


@pytest.mark.parametrize("design", ["weights", "sample", "sample and checks", "cascade"])
def test_other_designs_are_covered(design):
    assert intervals.other_design(design, draws=30) >= 0.9
