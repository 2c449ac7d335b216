from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pandas as pd
import pytest

from toolkit import ToolkitError

AWKWARD = ['O\'Brien \\ "x" 100% %s %(a)s :period ${HOME} ? $1 {a,b}', "Ёж\n🙂", "", " ", "NULL"]


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def month(project, period, **columns):
    return project.publish(pd.DataFrame(columns), "reviews", period)


def test_values_and_names_arrive_as_they_are(site):
    columns = {
        AWKWARD[0]: [*AWKWARD, None],
        "answer.id": [2**60 + 1, None, 0, -1, 2, 3],
        "Оценка": [0.1, 1e-300, float("inf"), 5.0, 1e22, None],
        "select": [True, False, None, True, True, True],
        "at": [datetime(2026, 11, 1), datetime(2026, 11, 1, 2, 3, 4, 5), *[None] * 4],
    }
    project = site.project()
    project.publish(pd.DataFrame(columns, dtype=object), "shops")
    assert cells(project.read("shops")) == columns


def test_other_kinds_of_cell(site):
    frame = pd.DataFrame(
        {
            "tags": [["é", 1], {"a": None}],
            "price": [Decimal("12345678901234567.89"), Decimal(1)],
            "huge": [2**70 + 1, 1],
            "day": [date(2026, 11, 1), None],
            "kind": pd.Categorical(["a", None]),
            "mixed": [1, "x"],
            "zoned": [datetime(2026, 11, 1, tzinfo=UTC), None],
        }
    )
    site.project().publish(frame, "shops")
    assert site.sql(
        "SELECT tags, price, huge, day, kind, mixed, zoned = '2026-11-01 03:00:00+03' FROM {dw}.lkp"
    ) == [
        ('["é", 1]', frame["price"][0], 2**70 + 1, date(2026, 11, 1), "a", "1", True),
        ('{"a": null}', 1, 1, None, None, "x", None),
    ]


def test_each_row_goes_to_its_own_month(site):
    project = site.project()
    month(project, "202609", date=["kept"], n=[0])
    month(project, "202610", date=["replaced"], n=[0])
    frame = pd.DataFrame({"Date": ["02.11.2026", "31.10.2026", "2026-11-30 23:59"], "n": [1, 2, 3]})
    report = project.publish(frame, "reviews", period_from="date")
    assert report[["period", "rows"]].values.tolist() == [["202610", 1], ["202611", 2]]
    rows = project.read("reviews")
    assert list(rows["n"]) == [0, 2, 1, 3] and list(rows) == ["date", "n", "period"]
    assert not project.publish(rows, "reviews", period_from="period")["changed"].any()


def test_the_same_rows_in_another_order_or_dtype_only_renew_the_load(site):
    project = site.project()
    project.publish(site.reviews, "reviews", "202611", loaded_at="2026-12-01")
    same = site.reviews.iloc[::-1, ::-1].astype({"shop_id": float})
    assert not project.publish(same, "reviews", "2026-11", loaded_at="2026-12-05")["changed"][0]
    assert list(project.quality()["loaded_at"]) == [datetime(2026, 12, 5)]
    assert project.publish(site.reviews.iloc[[0, 1, 2, 2]], "reviews", "202611")["changed"][0]


def test_the_table_follows_the_columns_and_rounds_nothing(site):
    project = site.project()
    project.publish(pd.DataFrame(), "reviews", "202608")
    month(project, "202609", stars=[4], later=[None], code=["A1"])
    month(project, "202610", stars=[4.5], later=[10], code=[7], new=[True])
    month(project, "202611", stars=[3], later=["9"], code=[None], new=[None])
    assert cells(project.read("reviews").drop(columns="period")) == {
        "stars": [4, 4.5, 3],
        "later": [None, 10, 9],
        "code": ["A1", "7", None],
        "new": [None, True, None],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["n/a"], "new": [1]}, "column 'id' is (BIGINT|bigint)"),
        ({"id": ["01"]}, "column 'id' is"),
        ({"id": [0.5]}, "would change some values"),
        ({"renamed": [1]}, "lack the column 'id'"),
        ({"id": [1], "ID": [2]}, "used twice"),
        ({"id": [1], "Period": ["Q4"]}, "own column 'period'"),
    ],
)
def test_rows_that_do_not_fit_change_nothing(site, columns, message):
    project = site.project()
    month(project, "202610", id=[2**60 + 1])
    month(project, "202611", id=[1])
    with pytest.raises(ToolkitError, match=message):
        month(project, "202611", **columns)
    assert cells(project.read("reviews")) == {"id": [2**60 + 1, 1], "period": ["202610", "202611"]}
    assert len(project.quality()) == 2


def test_a_whole_table_is_replaced_with_its_columns(site):
    project = site.loaded()
    project.publish(pd.DataFrame({"name": ["x"]}, pd.Index([7], name="code")), "shops")
    assert cells(project.read("shops")) == {"code": [7], "name": ["x"]}


def test_a_table_made_by_its_owner_keeps_its_defaults_and_views(site):
    site.sql("CREATE SCHEMA {dw}")
    site.sql("CREATE TABLE {dw}.fct (n BIGINT, period INTEGER, who TEXT DEFAULT 'me')")
    site.sql("CREATE VIEW {dw}.seen AS SELECT * FROM {dw}.fct")
    for n in (1, 2):
        month(site.project(), "202611", n=[n])
    assert site.sql("SELECT * FROM {dw}.seen") == [(2, 202611, "me")]


def test_periods_and_whole_tables_do_not_mix(local):
    project = local.loaded(months=None)
    with pytest.raises(ToolkitError, match="reviews has periods"):
        project.publish(local.reviews, "reviews")
    with pytest.raises(ToolkitError, match="shops has no periods"):
        project.publish(local.shops, "shops", "202611")


def test_a_dropped_table_takes_its_loads_along(site):
    project = site.loaded(months=2)
    site.sql("DROP TABLE {dw}.fct")
    project.publish(site.reviews, "reviews", "202612")
    assert "no rows for 202611" in project.plan("202612")["reason"][0]


@pytest.mark.parametrize("status", ["error", "pending"])
def test_an_unfinished_result_is_refused(local, status):
    project = local.project()
    frame = pd.DataFrame({"status": ["done", "skipped", status], "warnings": "", "error": ""})
    for result in (frame, SimpleNamespace(final=frame)):
        with pytest.raises(ToolkitError, match=r"1 of the 3 rows.*allow_partial"):
            project.publish(result, "reviews", "202611")
    assert project.publish(frame, "reviews", "202611", allow_partial=True)["rows"][0] == 3
    assert project.publish(frame[["status"]], "shops")["rows"][0] == 3


def test_a_stray_row_does_not_replace_its_month(site):
    project = site.project()
    month(project, "202605", date=["2026-05-02"] * 40)
    june = pd.DataFrame({"date": ["2026-05-31", *["2026-06-02"] * 9]})
    with pytest.raises(ToolkitError, match=r"202605 would go from 40 rows to 1\..*replace=True"):
        project.publish(june, "reviews", period_from="date")
    assert list(project.read("reviews")["period"]) == ["202605"] * 40
    assert list(project.publish(june, "reviews", period_from="date", replace=True)["rows"]) == [
        1,
        9,
    ]
    assert len(project.read("reviews")) == 10


@pytest.mark.parametrize(("origin", "period"), [("reviews", "202611"), ("shops", None)])
@pytest.mark.parametrize("rows", [0, 4])
def test_no_more_than_half_goes_unasked(local, origin, period, rows):
    project, frame = local.project(), pd.DataFrame({"n": range(10)})
    project.publish(frame, origin, period)
    with pytest.raises(ToolkitError, match=f"{period or 'table'} would go from 10 rows to {rows}"):
        project.publish(frame[:rows], origin, period)
    project.publish(frame[:5], origin, period)
    assert len(project.read(origin)) == 5


def test_a_result_brings_its_corrections_and_a_trial_is_partial(local, provider, analysis_of):
    provider.script = lambda request: {"mood": "good"}
    project, analysis = local.project(), analysis_of()
    table = pd.DataFrame({"text": [f"Review {number}" for number in range(6)]})
    for trial in ({"limit": 5}, {"sample": 5}):
        with pytest.raises(ToolkitError, match=r"a limit or a sample.*allow_partial"):
            project.publish(analysis.run(table, **trial), "reviews", "202611")
    result = analysis.run(table, limit=50)
    review = result.review("mood", size=1)
    review.record(0, "bad")
    project.publish(result, "reviews", "202611")
    assert dict(project.read("reviews")["mood"].value_counts()) == {"good": 5, "bad": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"origin": "review"}, "Did you mean 'reviews'"),
        ({"period": "202613"}, "not a month"),
        ({"period": "202611", "period_from": "date"}, "not both"),
        ({"period_from": "date"}, "blank in 1 of the rows, first in row 1"),
        ({"period_from": "unclear"}, "could be day first or month first"),
        ({"period_from": "day"}, "Unknown column 'day'"),
        ({"period": "202611", "loaded_at": "01/02/2026"}, "loaded_at must be a date"),
        ({"rows": [1]}, "not a list"),
    ],
)
def test_bad_arguments_touch_no_warehouse(local, arguments, message):
    frame = pd.DataFrame({"date": ["2026-11-01", None], "unclear": "01/02/2026"})
    with pytest.raises(ToolkitError, match=message):
        local.project().publish(**{"rows": frame, "origin": "reviews"} | arguments)
    assert not list(local.folder.glob("*.duckdb"))


def test_half_an_emoji_and_an_endless_decimal_stop_no_month(site):
    project, cut = site.project(), pd.Series(["Ёж \ud83d", "🙂"], dtype=object)
    month(project, "202611", text=cut, x=[Decimal("1.5"), Decimal("Infinity")])
    stored = cells(project.read("reviews"))
    assert (stored["text"], stored["x"]) == (["Ёж \ufffd", "🙂"], [1.5, float("inf")])


def test_months_may_come_from_the_index_but_not_from_doubtful_dates(local):
    project = local.project()
    frame = pd.DataFrame({"day": ["2026-11-01"], "n": [1]}).set_index("day")
    assert list(project.publish(frame, "reviews", period_from="day")["period"]) == ["202611"]
    with pytest.raises(ToolkitError, match="read_table and its day_first"):
        project.publish(pd.DataFrame({"day": ["01/11/2026"]}), "reviews", period_from="day")
    with pytest.raises(ToolkitError, match="NaT is not a month"):
        project.publish(frame, "reviews", pd.NaT)
