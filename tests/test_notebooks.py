import json
import os

import nbformat
import pandas as pd
import papermill
import pytest

from tests.provider import KEY, completion
from toolkit.files import bundled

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


def test_batch_shows_progress_and_a_summary_and_writes_its_files(ambient, project):
    shown = execute("batch", **BATCH, passthrough=["id", "store"], by="store", limit=12)
    assert "12/12" in shown
    assert "12 of 12 rows done" in shown
    assert shown.strip().endswith("results.xlsx")
    assert len(sheets("output/results.xlsx")["results"]) == 12
    assert (project / "output/results.raw.json").exists()


def test_batch_fails_after_writing_when_rows_failed(ambient):
    ambient.script = lambda request: completion(None, refusal="No.")
    with pytest.raises(papermill.PapermillExecutionError, match="2 failed"):
        execute("batch", **BATCH, limit=2)
    assert sheets("output/results.xlsx")["results"]["status"].tolist() == ["error"] * 2


@pytest.mark.parametrize(
    ("wrong", "message"), [({"limt": 2}, "Did you mean 'limit'"), ({"batch": "false"}, "'batch'")]
)
def test_batch_checks_its_parameters(ambient, wrong, message):
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        execute("batch", **BATCH, **wrong)
    assert not ambient.requests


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


def test_the_tour_runs(ambient):
    shown = execute("tour", model="mock")
    for topic in ("Rowsight Reviewer", "95% interval", "corrected by", "two agree", "similar row"):
        assert topic in shown
