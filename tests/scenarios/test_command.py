import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.scenarios.shelf import INTEGER, TEXT
from toolkit.cli import app


@pytest.fixture
def command(shelf):
    query = {"final_query": "SELECT sqrt(%(n)i::uinteger) AS root, %(note)s AS note"}
    shelf.step("root", "memory", "query", query, {"n": INTEGER, "note": TEXT})
    step = {"source": "memory", "source_function": "query", "query": {"final_query": "FROM a"}}
    shelf.write("steps/copy.json", step)
    steps = [{"step_name": "root", "data_name": "a"}, {"step_name": "copy", "data_name": "b"}]
    shelf.write("scenarios/roots.json", {"steps": steps})
    start = ["scenario", str(shelf.folder), "roots", "--out", str(shelf.folder / "out.xlsx")]
    return lambda *words: CliRunner().invoke(app, [*start, *words], catch_exceptions=False)


def test_a_scenario_runs_and_its_steps_are_shown_by_default(shelf, command):
    ran = command("-p", "n=9", "--param", "note=007=x")
    assert (ran.exit_code, ran.stdout.splitlines()[-1]) == (0, str(shelf.folder / "out.xlsx"))
    sheets = pd.read_excel(shelf.folder / "out.xlsx", sheet_name=None, engine="openpyxl")
    assert list(sheets) == ["a", "b"]
    assert sheets["b"].to_dict("records") == [{"root": 3, "note": "007=x"}]


@pytest.mark.parametrize(
    ("given", "status", "message"),
    [("n=-1", 1, "out of range"), ("n=many", 2, "an integer"), ("n", 2, "NAME=VALUE")],
)
def test_the_exit_status_says_what_went_wrong(shelf, command, given, status, message):
    ran = command("-p", given, "-p", "note=")
    assert (ran.exit_code, message in ran.stderr) == (status, True)
    assert not (shelf.folder / "out.xlsx").exists()
