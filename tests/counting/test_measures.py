"""The score itself, Net Promoter Score, and the number fields of the answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.weightstats import DescrStatsW

from tests.counting.finding import mentioning, toned
from toolkit import counting
from toolkit.counting import Answers, Baseline, FieldCounter, Scope, Search
from toolkit.errors import ToolkitError

NOTHING = mentioning("")


def rated(stars, **columns):
    return toned([NOTHING] * len(stars), stars=stars, **columns)


def measured(answers, baseline=None, **scope):
    return Search(answers, Scope(score="stars", **scope), baseline).measured.findings


def test_the_score_is_that_of_all_rows_even_without_a_comment():
    stars = np.random.default_rng(0).integers(1, 6, 500)
    answers = rated([*stars, 99], status=np.where([*(stars > 3), True], "skipped", "done"))
    score = Search(answers, Scope(score="stars")).measures[0]
    expected = DescrStatsW(stars)
    assert score.overall == pytest.approx([expected.mean, *expected.tconfint_mean()], abs=0.001)
    assert (score.base, score.scale) == (500, (1, 5))


def test_segments_have_weighted_means():
    answers = rated([1, 3, 5, None], w=[3, 1, 1, 1], shop=[*"aabc"])
    score = Search(answers, Scope(score="stars", weight="w")).measures[0]
    figures = score.by(answers.cut("shop"))
    assert figures.mean[:3, 0] == pytest.approx([1.5, 5, np.nan], nan_ok=True)
    assert figures.base[:3, 0] == pytest.approx([1.6, 1, 0])


def test_net_promoter_score_has_its_own_margin():
    answers = rated([10] * 30 + [9] * 20 + [8, 7] * 15 + [6, 0] * 10)
    score = Search(answers, Scope(score="stars", nps=True)).measures[0]
    assert (score.promoters, score.detractors) == (0.5, 0.2)
    centre = (50.75 - 20.75) / 103
    margin = 1.959964 * np.sqrt(((50.75 + 20.75) / 103 - centre**2) / 103)
    assert score.overall == pytest.approx([30, 100 * (centre - margin), 100 * (centre + margin)])


@pytest.mark.parametrize(
    ("stars", "problem"), [([1, 3, 5], r"scale=\(0, 10\)"), ([20, 50, 80], "from 20 to 80")]
)
def test_net_promoter_score_refuses_another_scale(stars, problem):
    with pytest.raises(ToolkitError, match=problem):
        Search(rated(stars), Scope(score="stars", nps=True))


def test_a_weak_segment_comes_with_the_complaints_that_set_it_apart():
    random, shop = np.random.default_rng(0), np.arange(2400) % 6
    odds = {"-late": (0.2, 0.45), "-rude": (0.1, 0.5), "-price": (0.3, 0.3), "+late": (0.7, 0.05)}
    has = {x: random.random(2400) < np.where(shop == 2, p[1], p[0]) for x, p in odds.items()}
    stars = random.normal(4, 1, 2400) - 2 * has["-late"] - 0.3 * has["-rude"] - has["-price"]
    rows = [mentioning(" ".join(x for x in has if has[x][at])) for at in range(2400)]
    (found,) = measured(toned(rows, stars=stars, shop=shop), by=["shop"])
    assert (found.field, found.segment) == ("stars", 2)
    assert found.figure.value == pytest.approx(stars[shop == 2].mean())
    assert found.against.value == pytest.approx(stars[shop != 2].mean())
    assert [each.value for each in found.complaints] == ["late", "rude"]


def test_of_two_segments_the_lower_is_named():
    is_large = np.arange(1000) < 800
    stars = np.random.default_rng(0).normal(4, 1, 1000) - is_large
    assert [x.segment for x in measured(rated(stars, large=is_large), by=["large"])] == [True]


@pytest.mark.parametrize(
    ("drops", "expected"),
    [([0] * 8, []), ([0] * 7 + [0.6], [("change", 7)]), ([0] * 4 + [0.6] * 4, [("trend", 4)])],
)
def test_the_score_over_time(drops, expected):
    month = np.arange(8).repeat(200)
    stars = np.random.default_rng(0).normal(4, 1, 1600) - np.array(drops)[month]
    found = measured(rated(stars, month=month), over="month")
    assert [(x.kind, x.segment) for x in found] == expected


def test_the_score_since_an_earlier_run_is_compared_only_if_that_kept_it():
    random = np.random.default_rng(0)
    now, earlier = rated(random.normal(3, 1, 300)), rated(random.normal(4, 1, 300))
    (found,) = measured(now, Baseline(earlier))
    assert found.against.value == pytest.approx(earlier.frame["stars"].mean())
    assert not measured(now, Baseline(replace(earlier, frame=earlier.frame.drop(columns="stars"))))


def test_a_number_in_the_answers_gets_means_segments_and_changes():
    random, rows = np.random.default_rng(0), np.arange(1200)
    shop, wave = rows % 4, rows // 600
    anger = random.normal(0.3, 0.1, 1200) + 0.1 * (shop == 1) + 0.1 * wave
    frame = pd.DataFrame({"status": "done", "anger": anger, "shop": shop, "wave": wave})
    search = Search(Answers(frame, {"anger": {"type": "number"}}, rows), Scope(["shop"], "wave"))
    assert search.measures[0].overall.value == pytest.approx(anger.mean())
    assert [(x.kind, x.segment) for x in search.measured.findings] == [
        ("segment", 1),
        ("change", 1),
    ]


def test_pairs_of_segments_are_tested_for_a_banner():
    shop = np.repeat([*"abcd"], [200, 200, 200, 10])
    late = np.concatenate([np.arange(200) < n for n in (80, 50, 45)] + [[True] * 10])
    answers = toned([mentioning("-late" * int(x)) for x in late], shop=shop, stars=5.0 - late)
    cut, score = answers.cut("shop"), counting.Measure(answers, "stars", is_score=True)
    higher = counting.pairwise(FieldCounter(answers, "complaints"), cut)
    assert np.argwhere(higher).tolist() == [[0, 1, 0], [0, 2, 0]]
    assert np.argwhere(counting.pairwise(score, cut)).tolist() == [[1, 0, 0], [2, 0, 0]]


def rescaled(short_first=True):
    """800 ratings out of 5 and 200 out of 10, ten a day, with one typing error."""
    random = np.random.default_rng(0)
    stars = np.append(random.integers(1, 6, 800), [10, *random.integers(1, 11, 199)])
    stars[700] = 6
    days = pd.date_range("2024-01-01", periods=100).repeat(10)
    return rated(stars if short_first else stars[::-1], date=days), stars


@pytest.mark.parametrize("scope", [{"over": "date:month"}, {}, {"scale": (1, 5)}])
@pytest.mark.parametrize("short_first", [True, False])
def test_a_scale_that_was_changed_is_no_change_in_the_score(scope, short_first):
    answers, stars = rescaled(short_first)
    search = Search(answers, Scope(score="stars", **scope))
    assert not search.measured.findings
    assert search.measures[0].overall.value == pytest.approx(stars[:800].mean(), abs=0.01)
    assert search.measures[0].scale == (1, 5)
    assert search.measures[0].rows_on_other_scale == 200
    assert ("21 March 2024" if short_first else "21 January 2024") in search.scores.notes[0]


def test_the_whole_scale_overrules_a_change_and_a_real_rise_is_none():
    answers, stars = rescaled()
    assert Search(answers, Scope(score="stars", scale=(1, 10))).measures[0].base == 1000
    stars = np.random.default_rng(0).normal(np.repeat([4, 8], [800, 200]), 1.5).round().clip(1, 10)
    rise = rated(stars, date=answers.frame["date"])
    assert Search(rise, Scope(score="stars")).measures[0].base == 1000


def test_a_scale_that_changed_in_the_middle_of_a_wave_is_found_by_the_dates():
    answers, stars = rescaled()
    waves = rated(stars, date=answers.frame["date"], wave=np.repeat([1, 2], [500, 500]))
    (score,) = Search(waves, Scope(score="stars", over="wave")).measures
    assert (score.scale, score.rows_on_other_scale) == ((1, 5), 200)
