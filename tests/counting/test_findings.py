import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import findings as simulated
from tests.counting.finding import USUAL, WORSE, find, mix, of_kind, remarks
from toolkit import ToolkitError
from toolkit.counting import Checks, shares
from toolkit.counting.scores import read_scores
from toolkit.reporting import Crosstab


@pytest.mark.parametrize("shops", [1, 3])
def test_an_effect_is_told_once_and_not_as_its_mirror_images(answers, shops):
    shop = ["north"] * 500 + [f"south {n // 500}" for n in range(500 * shops)]
    table = answers(code=mix(500, **WORSE) + mix(500 * shops, **USUAL), shop=shop)
    (told,) = of_kind(find(table, "shop"), "segment").itertuples()
    assert (told.value, told.segment, told.base) == ("late", "north", 500)
    assert (told.figure, told.against) == pytest.approx((0.6, 0.2))
    assert told.rows == [n + 2 for n in range(500) if n % 10 < 6]
    assert told.sentence == (
        "The theme “late” is more common at shop north: 60% of rows there, against 20% elsewhere."
    )


def test_an_effect_is_not_told_again_under_a_wider_column(answers):
    shop = np.arange(8).repeat(300)
    table = answers(code=mix(300, **WORSE) + mix(2100, **USUAL), shop=shop, region=shop // 2)
    found = find(table, ["region", "shop"])
    assert [each.by for each in found.search.findings if each.kind == "segment"] == ["shop"]


def test_two_effects_in_opposite_ways_are_both_told(answers):
    hits = [118] + [40] + [80] * 22
    bad = np.concatenate([np.arange(400) < count for count in hits])
    found = find(answers(bad=bad, shop=[f"shop {n // 400}" for n in range(9600)]), "shop")
    assert of_kind(found, "segment")["segment"].tolist() == ["shop 1", "shop 0"]


@pytest.mark.parametrize("other", ["other", "Sonstiges"])
def test_segments_are_ranked_by_rows_and_remainders_come_last(answers, other):
    parts = {"small": (50, {"late": 10}), "large": (1000, WORSE), "odd": (1000, {"other": 10})}
    parts |= {"usual": (9000, USUAL)}
    codes = [code for size, shape in parts.values() for code in mix(size, **shape)]
    codes = [other if code == "other" else code for code in codes]
    shop = [name for name, (size, _) in parts.items() for _ in range(size)]
    fields = {"code": {"type": "enum", "values": ["late", "rude", "price", other]}}
    found = find(replace(answers(code=codes, shop=shop), fields=fields), "shop")
    assert of_kind(found, "segment")["segment"].tolist() == ["large", "small", "odd"]
    assert other not in repr(found)


def test_when_nothing_stands_out_it_says_so(answers):
    found = find(answers(code=mix(600, **USUAL), shop=np.arange(600) // 200), "shop")
    assert set(found.frame["kind"]) == {"top"}
    assert "There is no clear difference by shop." in repr(found)


def test_what_could_not_be_tested_is_not_called_quiet(answers):
    table = answers(code=mix(40, **USUAL), shop=np.arange(40) % 2, wave=3, stars=np.arange(40))
    said = remarks(find(table, "shop", "wave", "stars"))
    assert said.startswith("There are too few rows to compare by shop")
    assert "too few rows in or before wave 3" in said
    assert "too few rows to tell what goes with a lower rating" in said


def test_a_scale_with_words_keeps_its_ends_and_other_texts_are_named(answers):
    nps = ["0 - Not at all"] * 2 + ["10 (Very likely)", 8, "9,0", "9 points", "n/a", None, 9, 9]
    found = find(answers(code=mix(500, **USUAL), nps=nps * 50), score="nps")
    assert of_kind(found, "driver").iloc[0][["figure", "against"]].tolist() == pytest.approx([0, 9])
    assert "“n/a”" in found.caveats[-1]


def months(last_day, last_rows=200):
    days = [f"2024-0{month}-{day % 28 + 1:02}" for month in (1, 2) for day in range(200)]
    return days + [f"2024-03-{day % last_day + 1:02}" for day in range(last_rows)]


@pytest.mark.parametrize("last_day", [12, 28])
def test_the_last_period_is_set_against_the_one_before(answers, last_day):
    table = answers(
        code=mix(400, **USUAL) + mix(210, **WORSE), date=[*months(last_day), *[None] * 10]
    )
    (told,) = of_kind(find(table, over="date:month"), "change").itertuples()
    assert "“late” rose to 60% of rows in March 2024" in told.sentence
    assert ("(up to 12 March), from 20%" in told.sentence) == (last_day == 12)


def test_a_period_that_has_hardly_begun_gives_way_to_the_one_before(answers):
    table = answers(code=mix(200, **USUAL) + mix(205, **WORSE), date=months(2, 5))
    found = find(table, over="date:month")
    assert of_kind(found, "change")["segment"].tolist() == ["2024-02"]
    assert "too early to judge March 2024" in str(found.overview.headlines[-1].detail)


def test_one_closure_does_not_make_a_running_period_look_ended(answers):
    days = months(2, 5)
    days[0] = "2023-11-01"
    found = find(answers(code=mix(200, **USUAL) + mix(205, **WORSE), date=days), over="date:month")
    assert of_kind(found, "change")["segment"].tolist() == ["2024-02"]


@pytest.mark.parametrize(
    ("period", "days"),
    [
        ("day", ["2024-01-01", "2024-01-02", "2024-01-05"]),
        ("week", ["2024-12-23", "2024-12-30", "2025-01-20"]),
        ("month", ["2024-01-01", "2024-02-01", "2024-05-01"]),
        ("quarter", ["2024-01-01", "2024-04-01", "2025-01-01"]),
        ("year", ["2020-01-01", "2021-01-01", "2024-01-01"]),
    ],
)
def test_a_trend_leaves_room_for_periods_without_rows(answers, period, days):
    table = answers(code=mix(300, **USUAL), date=days * 100)
    image = Crosstab.of(table, "code", f"date:{period}").trend("late")
    points = re.search('polyline points="(.*?)"', b64decode(image.partition(",")[2]).decode())[1]
    first, second, last = (float(point.split(",")[0]) for point in points.split())
    assert (second - first) / (last - first) == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize("labels", [["2023-W52", "2023-W53"], ["2023-24", "2024-25"]])
def test_labels_that_only_look_like_periods_still_get_a_trend(answers, labels):
    table = answers(code=mix(200, **USUAL), when=labels * 100)
    assert "<img" in find(table, over="when")._repr_html_()


def test_a_null_that_some_periods_lack_still_gets_its_trend(answers):
    table = answers(code=[None] * 100 + mix(500, **USUAL), date=months(28))
    crosstab = Crosstab.of(table, "code", "date:month")
    assert crosstab["share"].xs("(unknown)", level="code").tolist() == [0.5, 0, 0]
    assert "March 2024: 0%" in find(table, over="date:month")._repr_html_()


def test_a_school_year_is_not_told_as_a_month(answers):
    table = answers(
        code=mix(200, **USUAL) + mix(200, **WORSE), year=np.repeat(["2010-11", "2011-12"], 200)
    )
    assert "in 2011-12:" in repr(find(table, "year"))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["4.5 stars", "1 star", "10 - Very likely"], [4.5, 1, 10]),
        (["-2 Very bad", "+2 - Good", "0"], [-2, 2, 0]),
        (["4 out of 5", "4,5 Sterne", "3 of 5 stars"], [4, 4.5, 3]),
        (["2 to 5 years", "3 May 2024", "7"], [np.nan, np.nan, 7]),
    ],
)
def test_a_score_may_have_words_after_it(answers, cells, numbers):
    np.testing.assert_equal(read_scores(pd.Series(cells)).values, numbers)


def test_a_filter_finds_its_rows_in_each_runs_own_spelling(answers):
    earlier = answers(code=mix(200, **USUAL), plan=["Pro"] * 200)
    now = answers(code=mix(200, **WORSE), plan=["pro"] * 200)
    (told,) = of_kind(find(now, since=earlier, where={"plan": "pro"}), "change").itertuples()
    assert (told.figure, told.against) == pytest.approx((0.6, 0.2))


def test_periods_are_never_put_in_order_by_the_alphabet(answers):
    codes, names = mix(200, **USUAL) + mix(200, **WORSE), ["Jan"] * 200 + ["Feb"] * 200
    with pytest.raises(ToolkitError, match="no clear order"):
        find(answers(code=codes, month=names), over="month")
    waves = ["wave 9"] * 200 + ["wave 10"] * 200
    for periods in (waves, pd.Categorical(names, ["Jan", "Feb"], ordered=True)):
        told = of_kind(find(answers(code=codes, month=periods), over="month"), "change")
        assert told[["value", "segment"]].to_numpy().tolist() == [["late", periods[-1]]]


@pytest.mark.parametrize("grown", [True, False])
def test_since_sets_the_new_rows_against_the_earlier_ones(answers, grown):
    earlier = answers(code=mix(300, **USUAL), keys=np.arange(300))
    codes = mix(300 * grown, **USUAL) + mix(200, **WORSE)
    now = answers(code=codes, keys=np.arange(500)[-len(codes) :])
    (told,) = of_kind(find(now, since=earlier), "change").itertuples()
    assert (told.figure, told.against, told.base) == pytest.approx((0.6, 0.2, 200))
    assert len(told.rows) == 120


def test_two_waves_of_stock_answers_are_no_grown_table(answers):
    waves = mix(300, **USUAL), mix(1000, **WORSE)
    earlier, now = (answers(code=codes, keys=pd.factorize(np.array(codes))[0]) for codes in waves)
    (told,) = of_kind(find(now, since=earlier), "change").itertuples()
    assert (told.figure, told.against, told.base) == pytest.approx((0.6, 0.2, 1000))


@pytest.mark.parametrize("both", [True, False])
def test_checking_one_run_is_no_change(answers, both):
    said, truth = mix(1000, **WORSE), mix(1000, late=3, price=3, rude=4)
    checks = Checks(dict(enumerate(truth[:100])), range(100))
    now, earlier = answers(checks, code=said), answers(checks if both else None, code=said)
    assert of_kind(find(now, since=earlier), "change").empty


def test_a_driver_has_its_means_and_its_part_of_the_overall_mean(answers):
    codes = np.array(mix(1000, **USUAL))
    stars = np.random.default_rng(0).normal(4, 1, 1000) - 2 * (codes == "late")
    found = find(answers(code=codes, stars=stars), score="stars")
    (told,) = of_kind(found, "driver").itertuples()
    late, others = stars[codes == "late"], stars[codes != "late"]
    expected = late.mean(), others.mean(), stars.mean() - others.mean()
    assert (told.figure, told.against, found.search.findings[-1].effect) == pytest.approx(expected)
    assert "goes with a lower rating" in told.sentence


def test_with_checks_the_figures_are_the_corrected_ones(answers):
    random = np.random.default_rng(0)
    shop = np.arange(4000) % 4
    truth = random.random(4000) < np.where(shop == 0, 0.5, 0.2)
    checks = Checks(dict(enumerate(truth[:400].tolist())), range(400))
    said = truth | (random.random(4000) < 0.2)
    table = answers(checks, bad=said, shop=shop, stars=random.normal(4, 1, 4000) - 2 * truth)
    found = find(table, "shop", score="stars").frame.dropna(subset="value").set_index("kind")
    assert found.loc["top", "figure"] == shares(table, "bad").iloc[0]["share"]
    assert found.loc["segment", "figure"] == shares(table, "bad", "shop").iloc[0]["share"]
    assert found.loc["driver", ["figure", "against"]].tolist() == pytest.approx([2, 4], abs=0.2)


@pytest.mark.parametrize("design", simulated.NULLS.values(), ids=simulated.NULLS)
def test_pure_chance_seldom_gives_a_finding(design):
    assert simulated.false_alarms(15, **design) < 0.15


def test_a_planted_effect_comes_first():
    assert simulated.power(20)[0] >= 0.95
