import pytest

pytestmark = pytest.mark.filterwarnings("ignore:The indicator")

THREE = {
    "comments": "-- pre_stage.no\nSELECT count(*) n /* pre_stage.no */ FROM pre_stage.reviews",
    "cte": "WITH shops AS (SELECT * FROM pre_stage.reviews) SELECT count(*) n FROM shops; -- end",
    "quoting": 'SELECT count(Reviews.label) n FROM "pre_stage" . Reviews WHERE period=:PERIOD',
    "letter_case": "SELECT count(PRE_STAGE.REVIEWS.label) n FROM PRE_STAGE.REVIEWS;;",
    "strings": "SELECT count(*) n FROM pre_stage.reviews WHERE label NOT LIKE '%pre_stage.shops'",
    "text": "SELECT length(':period ё %s \\') - 11 n",
    "casts": "SELECT :period::int - 202608 n, :period AS period",
    "unions": "(SELECT 3 n) UNION SELECT count(*) FROM (SELECT 'ё' FROM pre_stage.reviews) r",
}


def test_only_real_mentions_are_origins(site):
    project = site.project(THREE)
    project.publish(site.reviews, "reviews", "202611")
    assert set(project.run("202611")["reason"]) == {""}
    assert {name: project.read(name)["n"].item() for name in THREE} == dict.fromkeys(THREE, 3)


def test_a_colon_before_the_column_period_is_no_parameter(local):
    project = local.loaded({"v": "SELECT min({'p':period}.p) AS p FROM pre_stage.reviews"})
    project.publish(local.reviews, "reviews", "202612")
    project.run("202612")
    assert project.read("v")["p"].item() == "202611"


def test_each_fault_is_that_indicators_alone(site):
    cases = {
        "SELECT * FROM pre_stage.review": "blocked: Unknown origin 'review'. Did you mean",
        "SELECT (SELECT 1 FROM pre_stage.shops)": "blocked: The origin shops was never loaded",
        "SELECT * FROM {dw}.lkp": "blocked: The origin shops was never loaded",
        "SELECT * FROM {ind}.q0": "blocked: It reads the indicator q0",
        "SELECT 1; SELECT 2": "one SELECT",
        "DELETE FROM pre_stage.reviews": "one SELECT",
        "WITH d AS (DELETE FROM pre_stage.reviews RETURNING *) SELECT * FROM d": "one SELECT",
        "SELECT 1 INTO t": "one SELECT",
        "-- to do": "one SELECT",
        "SELECT 1\nFROM (a": "line 2: bad SQL",
        "SELECT 'a": "left open",
        "SELECT :month": "failed",
        "SELECT nothing_such FROM pre_stage.reviews": "failed: The warehouse answered",
        "SELECT '202610' AS period": "other values than 202611",
        "SELECT 1 AS n WHERE false": "done",
    }
    project = site.project({f"q{at}": sql for at, sql in enumerate(cases)})
    project.publish(site.reviews, "reviews", "202611")
    for row, expected in zip(project.run("202611").itertuples(), cases.values(), strict=True):
        assert expected in f"{row.status}: {row.reason}"
    assert len(project.read("reviews")) == 3
    assert site.sql("SELECT indicator, row_count FROM {ind}.rowsight_ledger") == [("q14", 0)]


def test_a_file_saved_on_windows_is_the_same_query(local):
    project = local.loaded()
    project.run("202611")
    file = local.folder / "rate.sql"
    file.write_text(file.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert set(project.plan("202611")["status"]) == {"already_done"}
