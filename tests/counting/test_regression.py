"""Drivers come from one regression on all complaints and praise."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from statsmodels.regression.linear_model import WLS

from tests.counting.finding import mentioning, toned
from toolkit.counting import Answers, Checks, Scope, Search
from toolkit.counting.regression import Regression
from toolkit.counting.significance import Voices


@pytest.mark.parametrize("design", ["weights", "strata", "respondents"])
def test_effects_and_robust_errors_are_those_of_statsmodels(design):
    random, rows = np.random.default_rng(0), 3000
    person = np.arange(rows) // 5
    terms = (random.random((rows, 3)) < [0.1, 0.2, 0.3]).astype(float)
    terms = terms[person] if design == "respondents" else terms
    strata = random.integers(0, 4, rows) * (design == "strata")
    noise = random.normal(size=rows) * (1 + terms.sum(axis=1))
    noise += 2 * random.normal(size=rows)[person] * (design == "respondents")
    scores, weights = terms @ [-1, 0, 0.5] + strata + noise, random.lognormal(0, 0.4, rows)
    voices = Voices(weights, weights**2, person if design == "respondents" else None)
    ours = Regression(csr_array(terms), scores, voices, strata=strata)
    model = WLS(scores, np.hstack([terms, pd.get_dummies(strata, dtype=float)]), weights)
    how = {"cov_type": "cluster", "cov_kwds": {"groups": person}}
    theirs = model.fit(**how if design == "respondents" else {"cov_type": "HC1"})
    assert ours.effects == pytest.approx(theirs.params[:3])
    assert np.sqrt(ours.variances) == pytest.approx(theirs.bse[:3], rel=0.002)


def reviews(has, scores, checks=None, **columns):
    rows = [" ".join(x for x in has if has[x][at]) for at in range(len(scores))]
    return toned([*map(mentioning, rows)], checks, stars=scores, **columns)


def drivers(answers, **scope):
    found = Search(answers, Scope(score="stars", **scope)).findings
    return {(x.field, x.value): x for x in found if x.kind == "driver"}


def chance(seed=0, rows=2000):
    random = np.random.default_rng(seed)
    return (lambda odds: random.random(rows) < odds), random.normal(4, 1, rows)


def test_a_theme_that_only_comes_along_with_another_is_no_driver():
    some, usual = chance()
    late = some(0.3)
    has = {"-late": late, "-rude": some(np.where(late, 0.7, 0.05)), "+price": some(0.2)}
    found = drivers(reviews(has, usual - late + 0.5 * has["+price"]))
    assert list(found) == [("complaints", "late"), ("praise", "price")]
    late = found["complaints", "late"]
    assert late.coefficient.low < -1 < late.coefficient.high
    assert late.impact.low < -0.3 < late.impact.high
    assert late.impact.value == pytest.approx(late.coefficient.value * has["-late"].mean())


def test_drivers_are_ranked_by_effect_times_frequency():
    some, usual = chance()
    has = {"-late": some(0.04), "-rude": some(0.4)}
    found = drivers(reviews(has, usual - 2 * has["-late"] - 0.5 * has["-rude"]), by=["stars"])
    assert [value for _, value in found] == ["rude", "late"]


def test_with_one_mention_a_row_only_the_costly_one_is_a_driver():
    kind = np.random.default_rng(1).integers(0, 4, 2000)
    has = {x: kind == at for at, x in enumerate(["-late", "-rude", "+late", "+price"])}
    found = drivers(reviews(has, chance()[1] - has["-late"]))
    assert list(found) == [("complaints", "late")]
    late = found["complaints", "late"]
    assert late.coefficient.value == pytest.approx(late.figure.value - late.against.value)


def test_themes_that_never_occur_apart_get_no_effect_of_their_own():
    some, usual = chance()
    both = some(0.3)
    has = {"-late": both, "-rude": both, "-price": some(0.2)}
    assert list(drivers(reviews(has, usual - both - has["-price"]))) == [("complaints", "price")]


def test_a_driver_must_hold_within_the_segments():
    some, usual = chance()
    budget = some(0.5)
    answers = reviews({"-late": some(np.where(budget, 0.5, 0.1))}, usual - budget, budget=budget)
    assert drivers(answers)
    assert not drivers(answers, by=["budget"])


def test_tone_alone_is_never_a_driver():
    some, usual = chance()
    mood = np.where(unhappy := some(0.4), "negative", "positive")
    frame = pd.DataFrame({"status": "done", "mood": mood, "stars": usual - unhappy})
    fields = {"mood": {"type": "enum", "values": ["positive", "negative"]}}
    assert not drivers(Answers(frame, fields, np.arange(2000)))


def test_checks_bring_the_effects_of_a_weak_model_nearer():
    errors, covered = [], []
    for seed in range(8):
        some, usual = chance(seed, 1000)
        truth = {"-late": some(0.3), "-rude": some(0.2)}
        said = {x: some(np.where(truth[x], 0.7, 0.1)) for x in truth}
        scores = usual - truth["-late"] - truth["-rude"]
        right = reviews(truth, scores).frame["mentions"]
        plain, corrected = (
            Search(reviews(said, scores, checks), Scope(score="stars")).drivers
            for checks in (None, Checks(right[:150].to_dict(), range(150)))
        )
        errors += [
            [abs(x.coefficient.value + 1) for x in each]
            for each in zip(plain, corrected, strict=True)
        ]
        covered += [x.coefficient.low < -1 < x.coefficient.high for x in corrected]
    before, after = np.mean(errors, axis=0)
    assert after < 0.7 * before
    assert np.mean(covered) >= 0.9
