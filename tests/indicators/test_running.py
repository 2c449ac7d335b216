from datetime import date, timedelta

import pytest

from toolkit import ToolkitError, ToolkitWarning

pytestmark = pytest.mark.filterwarnings("ignore:The indicator")


def statuses(report):
    return list(report["status"])


def test_a_month_is_computed_once(site):
    project = site.loaded()
    assert statuses(project.plan("202611")) == ["pending", "pending"]
    assert project.run(today="2026-12-01").to_dict("list") == {
        "indicator": ["rate", "volume"],
        "period": ["202611", "202611"],
        "status": ["done", "done"],
        "rows": [2, 1],
        "reason": ["", ""],
    }
    site.loaded()
    again = project.run(202611)
    assert (statuses(again), list(again["rows"])) == (["already_done"] * 2, [2, 1])
    assert project.read("rate").to_dict("list") == {
        "region": ["north", "south"],
        "rate": [0.5, 0],
        "period": ["202611", "202611"],
    }
    assert site.sql("SELECT * FROM {ind}.volume") == [(3, "202611")]
    assert list(project.quality()["rows"]) == [3, 2]


def test_the_default_period_is_the_last_full_month(local):
    project = local.project()
    assert set(project.plan(today=date(2027, 1, 31))["period"]) == {"202612"}
    last_month = date.today().replace(day=1) - timedelta(days=1)
    assert set(project.plan()["period"]) == {f"{last_month:%Y%m}"}


def test_a_plan_writes_nothing(site):
    project = site.project()
    assert statuses(project.plan()) == ["blocked", "blocked"]
    assert project.quality().empty and not list(site.folder.glob("*.duckdb*"))
    assert not site.sql("SELECT 1 FROM information_schema.schemata WHERE schema_name = '{ind}'")


def test_a_stale_origin_blocks_only_its_own_indicators(site):
    project = site.project()
    project.publish(site.reviews, "reviews", "202611")
    project.publish(site.shops, "shops", loaded_at="2026-11-01 23:59")
    assert statuses(project.plan(today="2026-12-01")) == ["pending", "pending"]
    with pytest.warns(ToolkitWarning, match="rate .*shops is stale.*2026-11-01, is 31 days old"):
        assert statuses(project.run(today="2026-12-02")) == ["blocked", "done"]
    project.publish(site.shops, "shops", loaded_at=date(2026, 12, 2))
    assert statuses(project.run(today="2026-12-02")) == ["done", "already_done"]
    assert statuses(project.run("202611", today="2028-01-01")) == ["already_done"] * 2
    assert statuses(project.run("202611", "2028-01-01", force=True)) == ["blocked", "done"]


def test_every_required_month_must_have_rows(site):
    project = site.loaded(months=3)
    project.publish(site.reviews, "reviews", "202701")
    assert project.plan("202701")["reason"][1].endswith("it has no rows for 202612.")
    project.publish(site.reviews, "reviews", "202612")
    assert statuses(project.plan("202701")) == ["pending", "pending"]
    project.publish(site.reviews[:0], "reviews", "202611", loaded_at="2020-01-01", replace=True)
    assert project.plan("202701")["reason"][1].endswith("it has no rows for 202611.")


def test_an_origin_that_was_never_published_blocks(local):
    reasons = local.project(months=None).run()["reason"]
    assert "shops was never loaded" in reasons[0] and "reviews has no table" in reasons[1]


def test_what_makes_an_indicator_pending_again(site):
    project = site.loaded()
    project.run("202611")
    project.publish(site.shops.assign(region="all"), "shops")
    assert statuses(project.run("202611")) == ["done", "already_done"]
    project = site.project({"rate": "SELECT 'x' AS rate, 1 AS other", "volume": "SELECT 7 AS n"})
    assert statuses(project.run("202611")) == ["done", "done"]
    assert project.read("rate").to_dict("records") == [
        {"rate": "x", "other": 1, "period": "202611"}
    ]
    assert statuses(project.run("202611", force=True)) == ["done", "done"]
    site.sql("DROP TABLE {ind}.rate")
    site.sql("DELETE FROM {ind}.volume")
    assert statuses(project.run("202611")) == ["done", "done"]
    assert site.sql("SELECT n FROM {ind}.volume") == [(7,)]


@pytest.mark.parametrize(
    ("changed", "pending"),
    [
        ("202601", ["past", "either", "all"]),
        ("202610", ["month", "past", "either", "all"]),
        ("202612", ["either", "all"]),
    ],
)
def test_only_periods_that_a_query_can_see_matter(local, changed, pending):
    count = "SELECT count(*) AS n FROM pre_stage.reviews r"
    queries = {
        "month": f"{count} WHERE (r.period = :period AND true)",
        "past": f"{count} WHERE period BETWEEN '202601' AND :period",
        "either": f"{count} WHERE period = :period OR shop_id = 1",
        "all": count,
    }
    project = local.loaded(queries, months=2)
    project.publish(local.reviews, "reviews", "202610")
    project.run("202611")
    project.publish(local.reviews[:1], "reviews", changed, replace=True)
    assert list(project.plan("202611").query("status == 'pending'")["indicator"]) == pending


def test_another_loader_may_write_the_log(site):
    project = site.loaded()
    for shop in (1, 2):
        site.sql(f"INSERT INTO {{dw}}.fct VALUES ({shop}, 'negative', '202612')")
        site.sql(
            "INSERT INTO {ind}.rowsight_quality (origin, period, loaded_at, row_count) "
            "VALUES ('reviews', '202612', '2027-01-01', 1)"
        )
        assert statuses(project.run("202612")) == ["done", "done"]
    assert list(project.read("volume", "202612")["n"]) == [2]


def test_a_failure_keeps_the_old_rows_and_stops_no_other(site):
    site.loaded().run("202611")
    project = site.project({"rate": "SELECT label::int FROM pre_stage.reviews", "v": "SELECT 1 n"})
    report = project.run("202611")
    assert statuses(report) == ["failed", "done"] and "negative" in report["reason"][0]
    assert len(project.read("rate")) == 2
    assert statuses(site.project().plan("202611")) == ["already_done"] * 2


def test_a_later_month_is_not_rounded_to_an_earlier_type(site):
    site.loaded({"v": "SELECT 1 AS n, 'a' AS gone"}).run("202610")
    project = site.project({"v": "SELECT 2.5 AS n"})
    assert statuses(project.run("202611")) == ["done"]
    assert list(project.read("v")["n"]) == [1, 2.5]


def test_an_inactive_indicator_is_left_out(local):
    project = local.project(indicators={"old": {"sql": "gone.sql", "active": False}})
    assert project.run().empty
    with pytest.raises(ToolkitError, match="old has no table"):
        project.read("old")


@pytest.mark.parametrize("table", ["rowsight_ledger", "rowsight_quality"])
def test_a_newer_format_is_refused(site, table):
    project = site.loaded()
    project.run("202611")
    site.sql(f"UPDATE {{ind}}.{table} SET format_version = 2")
    for call in (project.run, project.plan):
        with pytest.raises(ToolkitError, match=f"{table} has format 2.*Upgrade"):
            call("202611")
