import json
import os
import re

import nbformat
import pandas as pd
import papermill
import pytest

import toolkit
from tests.conftest import ROOT
from tests.provider import KEY, completion
from toolkit.errors import ToolkitError
from toolkit.files import bundled
from toolkit.task import Task
from toolkit.task.notebook import parameter_cell

BATCH = {"input": "data/reviews.xlsx", "preset": "sentiment", "columns": "text", "model": "mock"}

pytestmark = pytest.mark.usefixtures("project")


def execute(name, **parameters):
    """All that the notebook shows, as text."""
    book = papermill.execute_notebook(f"notebooks/{name}.ipynb", "ran.ipynb", parameters)
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert KEY not in json.dumps(book)
    return "\n".join(o.get("text") or " ".join(map(str, o["data"].values())) for o in outputs)


def sheets(path):
    return pd.read_excel(path, sheet_name=None, engine="openpyxl")


@pytest.mark.parametrize("path", sorted(bundled("notebooks").glob("*.ipynb")), ids=os.path.basename)
def test_notebooks_are_valid_and_hold_no_output(path):
    book = nbformat.read(path, as_version=4)
    nbformat.validate(book)
    assert not any(cell.get("outputs") for cell in book.cells)
    assert "widgets" not in book.metadata


def test_the_demo_finds_the_planted_effects_with_no_key(project):
    recipe = (ROOT / "Makefile").read_text(encoding="utf-8").split("\ndemo:")[1].split("\n\n")[0]
    given = dict(re.findall(r"-p (\w+) (\S+)", recipe))
    shown = execute("batch", **{name: value == "True" or value for name, value in given.items()})
    assert "600/600" in shown
    assert "600 of 600 rows done" in shown
    assert shown.strip().endswith("demo.pptx")
    assert (project / "output/demo.html").exists()
    assert len(sheets("output/demo.xlsx")["results"]) == 600
    assert (project / "output/demo.raw.json").exists()
    result = toolkit.open_run(toolkit.history()["run_id"][0])
    found = result.findings("store", over="date:month", score="rating").frame
    found = found[found["field"] == "complaints"]
    segment, change, drivers = (found[found["kind"] == k] for k in ("segment", "change", "driver"))
    assert segment["segment"].iloc[0] == "Northgate"
    assert "queue" in segment["value"].iloc[0].lower()
    assert "deliver" in change["value"].iloc[0].lower()
    assert "refund" in drivers.sort_values("figure")["value"].iloc[0].lower()


def test_batch_has_every_option_of_the_command():
    cells = nbformat.read("notebooks/batch.ipynb", as_version=4).cells
    exec(cells[1].source, parameters := {})
    assert cells[1].source == parameter_cell(), "Run: python -m toolkit.task.notebook"
    assert parameters.keys() ^ Task.model_fields.keys() == {
        "__builtins__",
        "dask",
        "study",
        "wave",
        "skip",
    }
    given = {"columns": 2026, "prices": [1, 2], "extra": {"top_k": 3}, "output": "a.csv"}
    task = Task.from_notebook(parameters | BATCH | given)
    assert (task.columns, task.prices, task.raw_json) == (["2026"], (1, 2), "a.raw.json")


@pytest.mark.long
def test_batch_fails_after_writing_when_rows_failed(ambient):
    ambient.script = lambda request: completion(None, refusal="No.")
    with pytest.raises(papermill.PapermillExecutionError, match="2 failed"):
        execute("batch", **BATCH, limit=2)
    assert sheets("output/results.xlsx")["results"]["status"].tolist() == ["error"] * 2


@pytest.mark.parametrize(
    ("wrong", "message"), [({"limt": 2}, "Did you mean 'limit'"), ({"batch": "false"}, "'batch'")]
)
def test_batch_checks_its_parameters(wrong, message):
    with pytest.raises(ToolkitError, match=message):
        Task.from_notebook(BATCH | wrong)


def test_monthly_runs_twice_for_the_price_of_once(ambient):
    execute("monthly", period=202610, model="mock")
    shown = execute("monthly", period=202611, model="mock")
    calls, first = len(ambient.requests), sheets("output/monthly/complaints-202611.xlsx")
    assert "The origin visits is stale" in shown
    assert shown.count(">done<") >= 2
    assert first["trend"]["period"].tolist() == [202610, 202611]
    assert first["answers"]["id"].is_unique

    assert execute("monthly", period=202611, model="mock").count(">already_done<") == 2
    assert len(ambient.requests) == calls
    for name, sheet in sheets("output/monthly/complaints-202611.xlsx").items():
        pd.testing.assert_frame_equal(sheet, first[name])


def test_the_workbench_notebook_runs():
    assert "Rowsight Workbench" in execute("workbench")


def test_the_tour_runs_and_its_brief_can_be_made_again(ambient):
    book = nbformat.read("notebooks/tour.ipynb", as_version=4)
    (brief,) = [cell.source for cell in book.cells if "tour-brief.html" in cell.source]
    book.cells += map(nbformat.v4.new_code_cell, ["first = found", brief])
    book.cells.append(nbformat.v4.new_code_cell("assert str(found) == str(first)"))
    nbformat.write(book, "notebooks/tour.ipynb")
    shown = execute("tour", model="mock")
    for topic in ("Rowsight Reviewer", "Northgate", "tour-coded.csv", "95% interval", "agree"):
        assert topic in shown
