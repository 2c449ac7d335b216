import numpy as np
import pytest
from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from toolkit.counting import Checks, FieldCounter, driver_means


def test_plain_means_and_intervals_are_those_of_statsmodels(answers):
    random = np.random.default_rng(0)
    bad = random.random(2000) < 0.3
    scores = 4 - bad + random.normal(size=2000)
    scores[:50] = np.nan
    found = driver_means(FieldCounter(answers(bad=bad), "bad"), scores)
    having, lacking = (DescrStatsW(scores[50:][bad[50:] == side]) for side in (True, False))
    assert found.having.estimate[0] == pytest.approx(having.mean)
    assert found.lacking.estimate[0] == pytest.approx(lacking.mean)
    bounds = CompareMeans(having, lacking).zconfint_diff(usevar="unequal")
    assert [found.gap.low[0], found.gap.high[0]] == pytest.approx(bounds, abs=0.001)


@pytest.mark.parametrize("checks", [40, 300])
def test_checks_bring_the_gap_of_a_weak_model_nearer_and_its_interval_covers(answers, checks):
    random, errors, covered = np.random.default_rng(0), [], []
    for _ in range(25):
        truth = random.random(1000) < 0.25
        said = random.random(1000) < np.where(truth, 0.6, 0.15)
        scores = 4 - truth + random.normal(size=1000)
        sample = Checks({row: bool(truth[row]) for row in range(checks)}, range(checks))
        plain, corrected = (
            driver_means(FieldCounter(answers(each, bad=said), "bad"), scores).gap
            for each in (None, sample)
        )
        errors.append([abs(plain.estimate[0] + 1), abs(corrected.estimate[0] + 1)])
        covered.append(corrected.low[0] < -1 < corrected.high[0])
    before, after = np.mean(errors, axis=0)
    assert after < before
    assert np.mean(covered) >= 0.88
