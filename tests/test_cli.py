import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import toolkit
from tests.models.batch_api import BatchApi
from tests.provider import KEY, completion, error
from toolkit.cli import app
from toolkit.files import bundled

SAMPLE = str(bundled("data") / "reviews.xlsx")
USUAL = {"--preset": "sentiment", "--column": "text", "--model": "mock", "--out": "out.xlsx"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def rowsight(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def run(*more, source=SAMPLE, **changes):
    options = USUAL | {f"--{name.replace('_', '-')}": value for name, value in changes.items()}
    return rowsight("run", source, *(w for pair in options.items() if pair[1] for w in pair), *more)


def sheets(path="out.xlsx"):
    return pd.read_excel(path, sheet_name=None, engine="openpyxl")


def test_a_run_ends_with_the_workbooks_path(ambient, folder):
    ran = run("--passthrough", "id", "--passthrough", "Store", by="store", raw_json="raw.json")
    assert (ran.exit_code, ran.stdout.splitlines()[-1]) == (0, str(folder / "out.xlsx"))
    assert list(sheets()) == ["results", "summary", "run", "breakdown"]
    assert list(sheets()["results"])[:4] == ["row_number", "id", "store", "sentiment_label"]
    assert len(json.loads((folder / "raw.json").read_bytes())["rows"]) == 40


def test_another_endpoint_takes_its_key_from_a_variable(provider, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", KEY)
    options = {"base_url": provider.url, "api_key_env": "OTHER_KEY", "preset": "group_summary"}
    assert run(group_by="store", **options).exit_code == 0
    assert sheets()["results"]["group_size"].sum() == 40
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_saved_analysis_runs(ambient):
    toolkit.Analysis("sentiment_only", "text", "id", model="mock").save("a.json")
    assert run(analysis="a.json", preset=None, column=None, model=None, limit="3").exit_code == 0
    assert sheets()["results"]["status"].tolist() == ["done"] * 3


def test_batch_goes_through_the_batch_api(ambient):
    api = BatchApi(ambient)
    assert run("--batch", limit="5").exit_code == 0
    assert (api.sizes, ambient.requests) == ([5], [])


def test_dask_writes_a_folder_of_parquet(ambient, rows):
    rows(150).to_parquet("in.parquet")
    assert run(source="in.parquet", dask="local", out="parts").exit_code == 0
    assert pd.read_parquet("parts")["row_number"].tolist() == list(range(1, 151))


def test_failed_rows_are_written_and_exit_1(ambient):
    ambient.script = lambda request: completion(None, refusal="No.")
    assert run(limit="2").exit_code == 1
    assert sheets()["results"]["error"].tolist() == ["The model refused: No."] * 2


def test_a_stopped_run_writes_what_it_has_and_exits_3(ambient):
    no_credit = error(429, "No credit", code="insufficient_quota")
    ambient.script = lambda request: no_credit if len(ambient.requests) > 4 else None
    ran = run()
    assert (ran.exit_code, "no credit" in ran.stderr) == (3, True)
    assert {"done", "pending"} <= {*sheets()["results"]["status"]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"column": "txet"}, "Did you mean 'text'"),
        ({"column": None}, "at least one column"),
        ({"preset": "sentimant"}, "Did you mean 'sentiment'"),
        ({"preset": "bad.yaml"}, "Field 'score'"),
        ({"source": "absent.xlsx"}, "absent.xlsx"),
        ({"model": None}, "Name a model"),
        ({"api_key_env": "UNSET_KEY"}, "not set"),
        ({"out": "bad.yaml/out.xlsx"}, "Cannot write"),
        ({"out": SAMPLE}, "is the input file"),
        ({"out": "out.csv"}, ".xlsx"),
        ({"by": "store"}, "column that is kept"),
        ({"max_usd": "1"}, "prices"),
        ({"dask": "local", "limit": "5"}, "does not go with --dask"),
    ],
)
def test_bad_input_is_one_message_before_any_call(ambient, folder, changes, message):
    (folder / "bad.yaml").write_text("{prompt: Hi, expected_json: {score: {type: real}}}")
    ran = run(**changes)
    assert (ran.exit_code, ambient.requests) == (2, [])
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1


def test_a_missing_key_is_bad_input():
    ran = run(model="gpt-4.1-mini")
    assert (ran.exit_code, "OPENAI_API_KEY" in ran.stderr) == (2, True)


def test_init_overwrites_nothing(folder):
    rowsight("init", "work")
    (mine := folder / "work/presets/sentiment.yaml").write_text("mine")
    (folder / "work/data/reviews.xlsx").unlink()
    assert "Copied 1 files" in rowsight("init", "work").stdout
    assert mine.read_text() == "mine"


def test_the_store_is_shown_capped_and_pruned(ambient):
    run(limit="3")
    assert "3 answers and 1 runs" in rowsight("store").stdout
    assert "capped at 50 MB" in rowsight("store", "--cap-mb", "50").stdout
    assert "0 answers and 0 runs" in rowsight("store", "--prune-days", "0").stdout


def test_saved_prices_do_not_follow_to_another_address(provider):
    free = toolkit.Model("mock", "http://localhost:11434/v1", prices=(0, 0))
    toolkit.Analysis("sentiment", "text", model=free).save("a.json")
    ran = run(analysis="a.json", base_url=provider.url, max_usd="0")
    assert (ran.exit_code, provider.requests) == (2, [])
