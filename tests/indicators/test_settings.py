import traceback

import pytest
import sqlalchemy

from tests.indicators.conftest import Site
from toolkit import ToolkitError

ORIGIN = {"table": "t", "connection": "dw"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": None}, "'output' is missing"),
        ({"output": "marts"}, "output: Unknown connection 'marts'"),
        ({"origins": {"a": ORIGIN | {"connection": "x"}}}, "origin a: Unknown connection"),
        ({"origins": {"a": ORIGIN | {"period_required": 3}}}, "a.period_required' is unknown"),
        ({"origins": {"a": ORIGIN | {"periods_required": -1}}}, "should be greater"),
        ({"origins": {"a": ORIGIN, "b": ORIGIN}}, "origin a and origin b share"),
        ({"origins": {"a": {"table": "Rate", "connection": "ind"}}}, "a and indicator rate share"),
        ({"indicators": {"a b": {"sql": "rate.sql"}}}, "only letters"),
        ({"indicators": {"a": {"sql": "no.sql"}}}, "indicator a: there is no file"),
    ],
)
def test_a_bad_config_names_its_key(local, keys, message):
    with pytest.raises(ToolkitError, match=f"indicators.yaml.*{message}"):
        local.project(**keys)


@pytest.mark.parametrize("warehouse", ["new/marts.duckdb", "duckdb:///new/marts.duckdb", "${FILE}"])
def test_a_file_lies_beside_the_config_and_may_be_named_like_a_schema(
    local, monkeypatch, warehouse
):
    monkeypatch.setenv("FILE", "new/marts.duckdb")
    connections = {"dw": {"schema": 'My "dw"', "catalog": "marts"}, "ind": {"schema": "marts"}}
    project = local.loaded(warehouse=warehouse, connections=connections)
    assert set(project.run("202611")["status"]) == {"done"}
    assert (local.folder / "new/marts.duckdb").exists()


@pytest.mark.parametrize(
    ("warehouse", "message"),
    [
        ("sqlite:///a.db", "cannot be sqlite"),
        ("a b://", "not a SQLAlchemy URL"),
        ("postgresql+pg8000://127.0.0.1/a", "needs a driver"),
        ("${NOT_SET}", "NOT_SET is not set"),
        ("rate.sql", "not a valid DuckDB"),
        ("rate.sql/a.duckdb", "Cannot make"),
    ],
)
def test_a_warehouse_that_cannot_be_used(local, warehouse, message):
    with pytest.raises(ToolkitError, match=message):
        local.project(warehouse=warehouse).run()


def test_a_password_reaches_no_message(tmp_path, postgres_url, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hush@4711/%41")
    server = f"postgres://rowsight:${{PASSWORD}}@127.0.0.1:{sqlalchemy.make_url(postgres_url).port}"
    assert Site(tmp_path, f"{server}/postgres").loaded().plan("202611")["status"][0] == "pending"
    project = Site(tmp_path, f"{server}/no_${{PASSWORD}}").project()
    with pytest.raises(ToolkitError, match="does not exist") as failure:
        project.plan()
    assert "hush" not in "".join(traceback.format_exception(failure.value)) + repr(project)


def test_a_user_needs_rights_to_the_two_schemas_only(tmp_path, postgres_url):
    site = Site(tmp_path, postgres_url)
    user = site.schemas["dw"]
    site.sql(f"CREATE ROLE {user} LOGIN; CREATE SCHEMA {{dw}}; CREATE SCHEMA {{ind}}")
    site.sql(f"GRANT ALL ON SCHEMA {{dw}}, {{ind}} TO {user}")
    project = site.loaded(warehouse=postgres_url.replace("rowsight@", f"{user}@"))
    assert set(project.run("202611")["status"]) == {"done"}
