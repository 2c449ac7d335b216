import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.scenarios.shelf import AWKWARD, INTEGER, LIST, TEXT, applying
from toolkit import ToolkitError

NAMES = "WITH t(name) AS (VALUES ('O''Brien'), ('100%'), ('1000'), ('a_b'), ('axb'), ('a\\b')) "


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request, shelf):
    """Makes the shelf's source `memory` each kind of database in turn."""
    if request.param == "sqlite":
        shelf.source("memory", "sqlite3_in_memory")
    elif request.param == "postgres":
        shelf.source("memory", "sql", url=request.getfixturevalue("postgres_url"))
    return request.param


in_memory = pytest.mark.parametrize("engine", ["duckdb", "sqlite"], indirect=True)
with_dollar_quotes = pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)


def column(shelf, sql, value, declared=TEXT, **more):
    shelf.sql("ask", sql, {"v": declared}, **more)
    return [next(iter(row.values())) for row in shelf.rows("ask", {"v": value})]


@pytest.mark.parametrize("value", AWKWARD)
def test_a_value_arrives_as_it_is(shelf, engine, value):
    sql = """
        SELECT /* it's %(v)s */ %(v)s AS bare, '%(v)s' AS quoted, -- and it's %(v)s
               'it''s <%(v)s> 5% :x %(other) ?' AS inside
    """
    shelf.sql("echo", sql, {"v": TEXT})
    inside = f"it's <{value}> 5% :x %(other) ?"
    assert shelf.rows("echo", {"v": value}) == [{"bare": value, "quoted": value, "inside": inside}]


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*"'\\\"%_$:;-/*\nEa ", "%(v)s", "\u00a0"]), max_size=12))
def test_any_value_is_found_by_equality_and_by_like(shelf, engine, pieces):
    value = "".join(pieces)
    sql = "WITH t(x) AS (VALUES ('<' || %(v)s || '>'), ('<?>')) SELECT x FROM t "
    found = column(shelf, sql + "WHERE x = '<%(v)s>' AND x LIKE '_%(v)s_'", value)
    assert found == [f"<{value}>"]


@with_dollar_quotes
@pytest.mark.parametrize("literal", ["$$'%(v)s$$", "$tag$'%(v)s$tag$", r"E'\'%(v)s'"])
def test_other_kinds_of_string(shelf, engine, literal):
    value = "$$ $tag$ \\' \\n"
    assert column(shelf, f"SELECT {literal}::text", value) == [f"'{value}"]


@with_dollar_quotes
def test_values_where_a_driver_could_not_bind(shelf, engine):
    first = ["CREATE TEMP VIEW v AS SELECT DATE '2026-01-01' + INTERVAL '%(v)i days' AS day"]
    assert column(shelf, "SELECT day::date FROM v", 3, INTEGER, first=first) == [date(2026, 1, 4)]


def test_a_server_with_old_string_rules(shelf, postgres_url):
    shelf.source("memory", "sql", url=f"{postgres_url}?options=-cstandard_conforming_strings=off")
    assert column(shelf, "SELECT '%(v)s'", "\\' || 'x") == ["\\' || 'x"]


@pytest.mark.parametrize(
    ("condition", "value", "found"),
    [
        ("LIKE '%%(v)s%'", "'", ["O'Brien"]),
        ("LIKE '%%(v)s%'", "0%", ["100%"]),
        ("LIKE '%(v)s%'", "a_", ["a_b"]),
        ("LIKE '%%(v)s%' AND 1 = 1", "\\", ["a\\b"]),
        ("LIKE '%' || %(v)s || '%'", "_", ["a_b"]),
        ("LIKE lower('%%(v)s%')", "A_", ["a_b"]),
        ("LIKE '%%(v)s%' ESCAPE '!'", "%", ["100%"]),
        ("LIKE %(v)s", "100%", ["100%", "1000"]),
    ],
)
def test_only_the_authors_wildcards_are_wild(shelf, engine, condition, value, found):
    assert column(shelf, f"{NAMES} SELECT name FROM t WHERE name {condition}", value) == found


@pytest.mark.parametrize(
    ("condition", "value", "count"),
    [
        ("IN %(v)l", ["O'Brien", "a\\b", "') OR ('1'='1"], 2),
        ("IN (%(v)l)", ["O'Brien"], 1),
        ("IN (%(v)l) AND 1 = 1", [], 0),
        ("NOT IN %(v)l AND 1 = 1", [], 6),
    ],
)
def test_lists(shelf, engine, condition, value, count):
    sql = f"{NAMES} SELECT count(*) FROM t WHERE name {condition}"
    assert column(shelf, sql, value, LIST) == [count]


def test_numbers_and_booleans(shelf, engine):
    declared = {
        "n": INTEGER,
        "f": {**INTEGER, "type": "float"},
        "b": {**INTEGER, "type": "boolean"},
    }
    shelf.sql("sum", "SELECT 1-%(n)i AS a, 1-%(f)f AS b, %(n)s AS c WHERE %(b)b", declared)
    assert shelf.rows("sum", {"n": -5, "f": -0.5, "b": "true"}) == [{"a": 6, "b": 1.5, "c": -5}]


def test_a_quoted_name_stays_one_name(shelf, engine):
    shelf.sql("named", 'SELECT 1 AS "%(v)s", 2 AS year_%(n)i', {"v": TEXT, "n": INTEGER})
    assert shelf.rows("named", {"v": 'a", 3 AS "b', "n": 26}) == [{'a", 3 AS "b': 1, "year_26": 2}]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM %(v)s",
        "SELECT * FROM '%(v)s'",
        "SELECT * FROM sales_%(v)s",
        "SELECT 1 AS a ORDER BY %(v)s",
        "SELECT 1%(v)s",
        "DO $$ BEGIN PERFORM '%(v)s'; END $$",
        "SELECT * FROM query('SELECT %(v)s')",
    ],
)
@with_dollar_quotes
def test_a_value_is_refused_as_a_name_or_as_code(shelf, engine, sql):
    with pytest.raises(ToolkitError, match="'v' stands where SQL needs a name or code"):
        column(shelf, sql, "a")


def test_a_value_after_explain_is_still_a_value(shelf, postgres_url):
    shelf.source("memory", "sql", url=postgres_url)
    plan = column(shelf, "EXPLAIN SELECT * FROM pg_am WHERE amname = '%(v)s'", "O'Brien")
    assert "'O''Brien'" in plan[1]


def test_x_is_spliced_raw_and_a_list_is_never_run(shelf, engine):
    assert column(shelf, "SELECT 1 %(v)x", "+ 2") == [3]
    assert column(shelf, "%(v)x", "SELECT 4") == [4]
    query = {"preparatory_queries": "%(v)l", "final_query": "SELECT 1"}
    shelf.step("listed", "memory", "query", query, {"v": LIST})
    with pytest.raises(ToolkitError, match="should be a valid list"):
        shelf.rows("listed", {"v": ["SELECT 2"]})


def test_a_pattern_is_sql_through_x_and_a_value_through_s(shelf, engine):
    pattern = "%(__pattern_column__)s LIKE '%%%(__pattern_value__)s%%'"
    sql = NAMES + "SELECT name, %(test)s AS test FROM t WHERE %(test)x"
    shelf.sql("find", sql, apply=applying("wanted", "name", "test", pattern=pattern))
    rows = shelf.rows("find", wanted=[{"name": "O'B"}, {"name": "' OR '' = '"}, {"name": "0%"}])
    assert [row["name"] for row in rows] == ["O'Brien", "100%"]
    assert rows[0]["test"] == rows[0]["applied_test"] == "name LIKE '%O'B%'"


def test_an_empty_cell_is_null_alone_and_refused_in_text(shelf, engine):
    shelf.sql(
        "nulls", "SELECT coalesce(%(v)s, '%(v)s', 'none') AS a", apply=applying("d", "c", "v")
    )
    assert shelf.rows("nulls", d=[{"c": None}]) == [{"a": "none", "applied_v": None}]
    shelf.sql("nulls", "SELECT '%%(v)s%'", apply=applying("d", "c", "v"))
    with pytest.raises(ToolkitError, match="Row 1 of 'd': 'v' is empty"):
        shelf.rows("nulls", d=[{"c": None}])


def test_faults_are_named(shelf, engine):
    with pytest.raises(ToolkitError, match="NUL"):
        column(shelf, "SELECT %(v)s", "a\0b")
    with pytest.raises(ToolkitError, match="never closed"):
        column(shelf, "SELECT '%(v)s", "a")
    with pytest.raises(ToolkitError, match=r"(?s)Step 'ask': The database answered.*nothing"):
        column(shelf, "SELECT nothing", "a")


def test_a_repeated_column_is_kept(shelf, engine):
    shelf.sql("twins", "SELECT 1 AS id, 2 AS id, 3 AS id_1")
    assert shelf.rows("twins") == [{"id": 1, "id_2": 2, "id_1": 3}]


@in_memory
def test_dependencies_keep_their_values(shelf, engine):
    rows = [
        {"id": 2**60 + 1, "code": "01", "tags": {"a": [1]}, "x": 5.0, "none": None},
        {"id": None, "code": "", "tags": None, "x": None},
    ]
    shelf.sql("copy", "select id, code, tags ->> '$.a[0]' AS a, x / 2 AS x, none from \"My Data\"")
    first, second = shelf.rows("copy", **{"my data": rows})
    assert first | {"a": int(first["a"])} == {
        "id": 2**60 + 1,
        "code": "01",
        "a": 1,
        "x": 2.5,
        "none": None,
    }
    assert second == {"id": None, "code": "", "a": None, "x": None, "none": None}


@in_memory
@pytest.mark.parametrize("empty", [[], pd.DataFrame(columns=["shop", "total"])])
def test_an_empty_dependency_is_an_empty_table(shelf, engine, empty):
    sql = "SELECT city, sum(total) AS total FROM shops LEFT JOIN orders USING (shop) GROUP BY city"
    shelf.sql("sums", sql)
    shops = [{"shop": "a", "city": "Oslo"}]
    assert shelf.rows("sums", shops=shops, orders=empty) == [{"city": "Oslo", "total": None}]


@in_memory
@pytest.mark.parametrize(
    ("first", "sql"),
    [
        ([], "select n from A join b using (n) -- from c"),
        ([], "SELECT a.n FROM a, (SELECT * FROM b) c WHERE 'FROM d' <> ''"),
        ([], "WITH c AS (SELECT * FROM a) SELECT n FROM c NATURAL JOIN b"),
        ([], "WITH RECURSIVE c(n) AS (SELECT n FROM a UNION SELECT n FROM c) SELECT b.n FROM b, c"),
        (["CREATE TEMP TABLE c AS SELECT * FROM a"], "SELECT b.n FROM C, b"),
        (["create table c (n int)", "insert into c select n from a"], "select c.n from b, c"),
    ],
)
def test_tables_are_found(shelf, engine, first, sql):
    shelf.sql("join", sql, first=first)
    assert shelf.rows("join", a=[{"n": 1}], b=[{"n": 1}]) == [{"n": 1}]
    with pytest.raises(ToolkitError, match=r"(?i)needs the data set 'a'"):
        shelf.rows("join", b=[{"n": 1}])


def test_a_with_name_may_shadow_the_table_that_it_reads(shelf):
    shelf.sql("shadow", "WITH a AS (SELECT n + 1 AS n FROM a) SELECT n FROM a, range(1)")
    assert shelf.rows("shadow", a=[{"n": 1}]) == [{"n": 2}]


def test_duckdb_reads_no_files(shelf):
    (shelf.folder / "private.csv").write_text("a\n1\n", encoding="utf-8")
    with pytest.raises(ToolkitError, match="disabled"):
        column(shelf, "SELECT * FROM read_csv(%(v)s)", str(shelf.folder / "private.csv"))


@pytest.mark.parametrize(
    ("kind", "connect"), [("sqlite", sqlite3.connect), ("duckdb", duckdb.connect)]
)
def test_a_database_file_beside_the_library(shelf, kind, connect):
    shelf.source("memory", "sql", url=f"{kind}:///shop.db")
    with pytest.raises(ToolkitError, match="no database at"):
        column(shelf, "SELECT 1", "")
    with closing(connect(shelf.folder / "shop.db")) as database:
        database.execute("CREATE TABLE people (name text)")
    first = ["INSERT INTO people VALUES (%(v)s)"]
    with pytest.raises(ToolkitError, match="nothing"):
        column(shelf, "SELECT nothing", "undone", first=first)
    assert column(shelf, "SELECT name FROM people", "O'Brien :a", first=first) == ["O'Brien :a"]
    assert column(shelf, "SELECT count(*) FROM people", "") == [1]


def test_a_secret_is_read_in_the_source_alone_and_never_shown(shelf, postgres_url, monkeypatch):
    monkeypatch.setenv("DB_ROLE", "rowsight-reader-7")
    shelf.source("memory", "sql", url=postgres_url)
    assert column(shelf, "SELECT '${DB_ROLE}' || %(v)s", "${DB_ROLE}") == ["${DB_ROLE}" * 2]
    shelf.source("memory", "sql", url=postgres_url.replace("rowsight@", "${DB_ROLE}@"))
    with pytest.raises(ToolkitError, match=r'role "\$\{DB_ROLE\}" does not exist'):
        column(shelf, "SELECT 1", "")


@in_memory
def test_the_last_day_of_a_range_is_in_it(shelf, engine):
    days = pd.DataFrame({"n": [1, 2, 3], "day": pd.to_datetime(["2026-11-30", "2026-12-01", None])})
    shelf.sql("month", "SELECT n FROM t WHERE day BETWEEN '2026-11-01' AND '2026-11-30'")
    assert shelf.rows("month", t=days) == [{"n": 1}]


@in_memory
def test_a_blank_duration_is_null_and_half_an_emoji_is_marked(shelf, engine):
    rows = [{"wait": pd.Timedelta(hours=1), "text": "Ёж \ud83d"}, {"wait": None, "text": None}]
    shelf.sql("count", "SELECT count(wait) AS n, max(text) AS text FROM t")
    assert shelf.rows("count", t=rows) == [{"n": 1, "text": "Ёж \ufffd"}]


def test_a_union_may_take_the_name_of_a_table_that_it_reads(shelf):
    shelf.sql("all", "WITH a AS (SELECT n FROM a UNION ALL SELECT 2) SELECT sum(n) AS n FROM a")
    assert shelf.rows("all", a=[{"n": 1}]) == [{"n": 3}]


def test_a_value_from_the_environment_is_no_syntax_of_the_url(shelf, monkeypatch):
    with closing(sqlite3.connect(shelf.folder / "p%41ss@word.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS n")
    monkeypatch.setenv("AWKWARD", "p%41ss@word")
    shelf.source("file", "sql", url="sqlite:///${AWKWARD}.db")
    shelf.sql("one", "SELECT n FROM t", source="file")
    assert shelf.rows("one") == [{"n": 1}]
