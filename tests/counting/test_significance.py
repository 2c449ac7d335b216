"""The tests on arrays, against scipy's and statsmodels' tests of one table."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import fisher_exact, hypergeom
from statsmodels.stats.contingency_tables import StratifiedTable

from toolkit.counting.significance import Groups, Voices, fisher_z, lower_tail, p_value


def column(values):
    return csr_array(np.asarray(values, float)[:, None])


@pytest.mark.parametrize("table", [(8, 30, 3, 60), (0, 40, 25, 100), (120, 200, 80, 400)])
def test_fishers_test_is_twice_the_nearer_tail(table):
    hits, size, other_hits, other_size = table
    cells = [[hits, size - hits], [other_hits, other_size - other_hits]]
    tail = min(fisher_exact(cells, side).pvalue for side in ("less", "greater"))
    z = fisher_z(*np.array(table)[:, None])
    assert p_value(abs(z)) == pytest.approx(2 * tail, rel=1e-6, abs=0)


def test_the_stratified_test_is_cochran_mantel_haenszels():
    random = np.random.default_rng(0)
    strata = random.integers(0, 4, 500)
    inside = random.random(500) < 0.2 + 0.1 * strata
    has = random.random(500) < 0.1 + 0.1 * strata + 0.1 * inside
    groups = Groups(column(inside), Voices(np.ones(500), np.ones(500)))
    tables = [
        [
            [(inside == a) @ ((has == b) & (strata == at)).astype(int) for b in (1, 0)]
            for a in (1, 0)
        ]
        for at in range(4)
    ]
    expected = StratifiedTable(tables).test_null_odds().statistic
    assert groups.stratified_test(column(has), strata).item() ** 2 == pytest.approx(expected)


@pytest.mark.parametrize("repeats", [0, 0.5, 1])
def test_the_intraclass_correlation_is_that_of_the_simulation(repeats):
    random, author = np.random.default_rng(0), np.arange(2000).repeat(4)
    pet, fresh = (random.random(2000) < 0.3)[author], random.random(8000) < 0.3
    has = np.where(random.random(8000) < repeats, pet, fresh)
    found = Voices(np.ones(8000), np.ones(8000), author).intraclass_correlation(column(has))
    assert found.item() == pytest.approx(repeats**2, abs=0.03)


def test_the_exact_tail_is_that_of_scipy():
    random = np.random.default_rng(0)
    total = random.choice([5, 40, 3000, 200_000], 300)
    marked, drawn = random.integers(1, total, (2, 300))
    hits = hypergeom.ppf(random.choice([1e-20, 1e-4, 0.3], 300), total, marked, drawn)
    expected = hypergeom.cdf(hits, total, marked, drawn)
    assert lower_tail(hits, total, marked, drawn) == pytest.approx(expected, rel=1e-6, abs=0)
