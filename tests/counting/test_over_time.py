"""Changes, trends, stray dates, and the rows that are new since an earlier run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import findings as simulated
from tests.counting.finding import USUAL, WORSE, find, late_in, mix, of_kind, remarks, sentences
from toolkit import ToolkitError
from toolkit.counting import Checks


@pytest.fixture
def history(answers):
    """Makes a table with these shares of "late" in the months up to December 2024."""

    def make(shares, size=200, **more):
        months = pd.period_range(end="2024-12", periods=len(shares), freq="M").repeat(size)
        days = np.linspace(0, 0.999, size).tolist() * len(shares) * months.days_in_month
        dates = months.start_time + pd.to_timedelta(days.astype(int), "D")
        codes = [code for share in shares for code in late_in(size, share)]
        return answers(code=codes, date=dates, **more)

    return make


def test_a_change_is_from_the_period_before_and_names_both(history):
    found = find(history([0.1] * 9 + [0.45, 0.45, 0.28], 400), over="date:month")
    assert sentences(found, "change") == [
        "The theme “late” fell to 28% of rows in December 2024, from 45% in November 2024."
    ]


def test_a_lasting_shift_is_a_trend_and_no_change(history):
    found = find(history([0.1] * 6 + [0.3] * 6), over="date:month")
    assert sentences(found, "trend") == [
        "The theme “late” has been more common since July 2024: 30% of rows, against 10% in "
        "January to June 2024."
    ]
    assert of_kind(found, "trend")["segment"].tolist() == ["2024-07"]
    assert remarks(found) == (
        "Nothing clearly rose or fell in December 2024, compared with November 2024."
    )
    (trend,) = [each for each in found.statements if each.kind == "trend"]
    assert len(found.search.answers.rows(trend.where)) == len(trend.rows) == 360


def test_a_drift_says_when_it_began(history):
    found = find(history([0.5] * 4 + [0.5 - 0.04 * n for n in range(1, 9)]), over="date:month")
    assert sentences(found, "trend") == [
        "The theme “late” has fallen gradually since April 2024: 22% of rows in October to "
        "December 2024, against 50% in January to April 2024."
    ]


def test_a_seasonal_peak_comes_with_last_years_figure(history):
    found = find(history([0.1] * 11 + [0.42] + [0.1] * 11 + [0.4]), over="date:month")
    assert sentences(found, "change") == [
        "The theme “late” rose to 40% of rows in December 2024, from 10% in November 2024. A year "
        "earlier, in December 2023, it was 42%."
    ]
    assert not sentences(found, "trend")


@pytest.mark.parametrize("name", simulated.HISTORIES)
def test_simulated_histories_are_told_right(name):
    assert simulated.told_right(*simulated.HISTORIES[name], tables=5) >= 0.8


def test_small_periods_are_pooled_only_until_they_can_be_tested(history):
    found = find(history([0.5] * 8 + [0.1, 0.1, 0.8, 0.8], size=20), over="date:month")
    assert sentences(found, "change") == [
        "The theme “late” rose to 80% of rows in November to December 2024, from 10% in "
        "September to October 2024."
    ]


@pytest.mark.parametrize("as_text", [False, True])
def test_stray_dates_are_named_and_set_no_period(history, as_text):
    table = history([0.1, 0.1, 0.4])
    dates = table.frame["date"].copy()
    dates[[0, 1]] = pd.to_datetime(["2035-03-01", "2052-06-01"])
    dates[100:170] = pd.Timestamp("1970-01-01")
    dates = dates.dt.strftime("%Y-%m-%d") if as_text else dates
    found = find(replace(table, frame=table.frame.assign(date=dates)), over="date:month")
    assert "rose to 40% of rows in December 2024" in sentences(found, "change")[0]
    assert found.overview.subtitle == "600 rows · October to December 2024"
    named = "1 January 1970, 1 March 2035 and 1 June 2052, in rows 2, 3, 102 and 69 more"
    assert named in found.caveats[-1]


def test_a_wave_long_after_the_first_is_not_stray(answers):
    dates = ["2019-05-01"] * 1000 + ["2024-05-31"] * 60
    found = find(answers(code=mix(1000, **USUAL) + mix(60, **WORSE), date=dates), over="date:month")
    assert "in May 2024, from 20% in May 2019" in sentences(found, "change")[0]


def test_many_numbered_waves_are_not_put_in_bands(answers):
    codes = mix(1900, **USUAL) + mix(100, **WORSE)
    found = find(answers(code=codes, wave=np.arange(1, 21).repeat(100)), over="wave")
    assert "in wave 20, from 20% in wave 19" in sentences(found, "change")[0]


def corrected(history, months):
    """The model says 20% in both months. A person finds 50% in each month that they review."""
    truth = late_in(200, 0.5) * 2
    values = {row: truth[row] for row in range(400) if row // 200 in months}
    return find(history([0.2, 0.2], checks=Checks(values)), over="date:month")


def test_correcting_one_month_is_no_change(history):
    found = corrected(history, [0])
    assert not sentences(found, "change")
    assert "because the rows were corrected unevenly" in remarks(found)
    assert "othing" not in remarks(found)
    assert "Nothing clearly rose or fell" in remarks(corrected(history, [0, 1]))


def test_two_wholly_reviewed_months_are_compared_as_reviewed(history):
    checks = Checks(dict(enumerate(late_in(200, 0.5) + late_in(200, 0.2), 200)))
    found = find(history([0.2] * 3, checks=checks), over="date:month")
    assert "“late” fell to 20% of rows in December 2024" in sentences(found, "change")[0]


def test_a_rise_that_uneven_corrections_hide_is_not_called_nothing(history):
    checks = Checks(dict(enumerate(late_in(200, 0.5))))
    found = find(history([0.2, 0.5], checks=checks), over="date:month")
    assert not sentences(found, "change")
    assert "corrected unevenly" in remarks(found)


@pytest.fixture
def export(answers):
    """Makes a table of these rows. Below 1,000 they are usual, and from there on worse."""
    codes = np.array(mix(1000, **USUAL) + mix(1000, **WORSE), object)

    def make(rows, blank=0, **more):
        rows = np.array(rows)
        filled = rows // 10 % 10 >= blank
        status = np.where(filled, "done", "skipped")
        table = answers(code=codes[rows], keys=(rows + 1) * filled, status=status, **more)
        return replace(table, text_lengths=80 * filled)

    return make


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_a_grown_table_compares_its_new_rows_with_the_old(export, order):
    arrange = {"oldest first": list, "newest first": lambda rows: rows[::-1]}
    arrange = arrange.get(order, np.random.default_rng(0).permutation)
    earlier, now = (export(arrange(range(size)), blank=6) for size in (1000, 1200))
    assert sentences(find(now, since=earlier), "change") == [
        "The theme “late” rose to 60% of the new rows, from 20% in the earlier ones."
    ]


def test_overlapping_exports_compare_only_the_new_rows(export):
    (told,) = of_kind(find(export(range(300, 1200)), since=export(range(1000))), "change").values
    assert told[4:7] == pytest.approx((0.6, 0.2, 200))


def test_samples_of_a_grown_table_are_refused(export):
    earlier, now = export(range(0, 1000, 3), population=1000), export(range(0, 1200, 5))
    with pytest.raises(ToolkitError, match="no telling which rows are new"):
        find(now, since=earlier)


def test_samples_of_two_waves_are_compared(export):
    earlier, now = (export(range(at, at + 200), population=1000) for at in (0, 1000))
    assert "rose to 60% of the new rows" in sentences(find(now, since=earlier), "change")[0]


@pytest.mark.parametrize("grown", [False, True])
def test_stock_answers_are_told_apart_by_the_kept_columns(answers, grown):
    codes = np.array(mix(300, **USUAL) + mix(1000, **WORSE))

    def table(rows):
        return answers(code=codes[rows], keys=pd.factorize(codes)[0][rows], id=rows)

    rows = np.random.default_rng(0).permutation(np.arange(0 if grown else 300, 1300))
    (told,) = of_kind(find(table(rows), since=table(np.arange(300))), "change").itertuples()
    assert (told.figure, told.against, told.base) == pytest.approx((0.6, 0.2, 1000))
