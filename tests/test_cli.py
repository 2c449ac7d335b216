import errno
import json
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import openpyxl
import pandas as pd
import psutil
import pyreadstat
import pytest
from pptx import Presentation
from typer.testing import CliRunner

import toolkit
from tests.models.batch_api import BatchApi
from tests.provider import KEY, completion, error
from toolkit.cli import app
from toolkit.files import bundled
from toolkit.results import run_of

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
    assert list(sheets())[:4] == ["results", "summary", "run", "breakdown"]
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
    assert (api.sizes, len(ambient.requests)) == ([4], 1)  # one call settles the parameters


@pytest.mark.long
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
        ({"out": "out.txt"}, ".xlsx or .csv"),
        ({"out": None}, "such as --out answers.xlsx"),
        ({"brief": "brief.pdf"}, ".html"),
        ({"slides": "brief.ppt"}, "end the name with .pptx"),
        ({"slides": "brief.pptx", "template": "bad.yaml"}, "Cannot use the template"),
        ({"template": "ours.potx"}, "--template goes with --slides"),
        ({"spss": "coded.spss"}, "end the name with .sav"),
        ({"focus": "postive"}, "Did you mean 'positive'"),
        ({"by": "store", "rename": '{"store": {"Nortgate": "N"}}'}, "Did you mean 'Northgate'"),
        ({"tables": "out.xlsx"}, "named twice"),
        ({"by": "stoer"}, "Did you mean 'store'"),
        ({"by": "text:month"}, "is not a date"),
        ({"by": "product", "group_by": "store"}, "'product'"),
        ({"over": "date:moon"}, "Did you mean 'month'"),
        ({"over": "store"}, "no clear order in time"),
        ({"score": "store"}, "number"),
        ({"weight": "store"}, "row 2"),
        ({"since": "never"}, "never"),
        ({"brief": "b.html", "preset": "free.yaml"}, "closed list"),
        ({"add_to": SAMPLE}, "reviews-coded.xlsx"),
        ({"add_to": "copy.csv"}, "end its name with .xlsx"),
        ({"add_to": "copy.xlsx", "preset": "free.yaml"}, "as in --prefix q2_"),
        ({"prefix": "q2_"}, "--prefix goes with --add-to"),
        ({"codebook": "codes.csv"}, "just one of --codebook and --preset"),
        ({"about": "faults"}, "--about goes with --discover"),
        ({"question": "Why?"}, "--question goes with --codebook or --discover"),
        ({"agreement": "0.9"}, "--agreement goes with --pack or --cascade"),
        ({"import_checks": "edited.xlsx"}, "--import-checks names edited.xlsx"),
        ({"max_usd": "-1"}, "max_usd"),
        ({"discover": "codes.xlsx", "preset": None, "over": "dat:month"}, "Did you mean 'date'"),
        ({"discover": "out.xlsx", "preset": None}, "named twice"),
        ({"limit": "3", "sample": "3"}, "not both"),
        ({"pack": "1"}, "rows"),
        ({"extra": "{low}"}, "--extra, line 1: bad JSON"),
        ({"where": '["store"]'}, "--where must hold an object"),
        ({"where": '{"store": "Nowhere"}'}, "Unknown store value 'Nowhere'"),
        ({"where": '{"sentiment_label": "bad"}'}, "Unknown sentiment_label value 'bad'"),
        ({"timeout": "0"}, "timeout"),
        ({"max_usd": "1"}, "prices"),
        ({"dask": "local", "limit": "5"}, "does not go with --dask"),
    ],
)
def test_bad_input_is_one_message_before_any_call(ambient, folder, changes, message):
    (folder / "bad.yaml").write_text("{prompt: Hi, expected_json: {score: {type: real}}}")
    (folder / "free.yaml").write_text("{prompt: Hi, expected_json: {product: {type: string}}}")
    ran = run(**changes)
    assert (ran.exit_code, ambient.requests) == (2, [])
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1


def test_a_survey_client_gets_slides_spss_and_a_column_for_each_code(ambient, folder):
    toolkit.Codebook(["Price", "Staff"]).save("codes.csv")
    ambient.script = lambda _: {"mentions": [{"code": "Price", "tone": "negative"}]}
    table = {
        "text": ["dear", "too dear"] * 40,
        "area": ["N", "S"] * 40,
        "score": [10, 3, 9, 8] * 20,
    }
    pd.DataFrame(table).to_csv("in.csv", index=False)
    options = {"preset": None, "codebook": "codes.csv", "by": "area", "score": "score"}
    options |= {"title": "Our shops", "focus": "Price", "where": '{"complaints": "Price"}'}
    options |= {"rename": '{"area": {"N": "North"}}', "labels": '{"area": "Region"}'}
    options |= {"slides": "a.pptx", "tables": "t.xlsx", "spss": "a.sav", "add_to": "copy.csv"}
    ran = run("--several", "--tone", "--nps", "--indicators", source="in.csv", **options)
    assert ran.exit_code == 0
    assert Presentation("a.pptx").slides[0].shapes.title.text == "Our shops"
    _, titles, names, *rows = openpyxl.load_workbook("t.xlsx")["banner"].values
    assert (titles[2], names[1:]) == ("Region", ("All", "North", "S"))
    assert ("Net Promoter Score", 25, 100, -50) in rows
    assert pyreadstat.read_sav("a.sav")[0]["complaints_Price"].sum() == 80
    assert pd.read_csv("copy.csv")["praise=Price"].sum() == 0
    assert sheets()["results"]["complaints=Price"].sum() == 80


def test_model_settings_reach_the_request(ambient):
    assert run(limit="1", extra='{"top_k": 3}', max_tokens="500", timeout="60").exit_code == 0
    body = ambient.requests[0].body
    assert (body["top_k"], body.get("max_tokens") or body["max_completion_tokens"]) == (3, 500)


def test_reading_options_and_a_csv_of_answers(ambient, folder):
    (folder / "in.csv").write_text("at|text\n01/02/2026|a, b\n03/04/2026|c, d\n")
    options = {"source": "in.csv", "over": "at:month", "out": "out.csv", "separator": "|"}
    assert "Use --day-first or --month-first." in run(**options).stderr
    assert run("--day-first", **options).exit_code == 0
    assert pd.read_csv("out.csv")["at"].tolist() == ["2026-02-01", "2026-04-03"]


def test_an_estimate_sends_and_writes_nothing(ambient, folder):
    ran = run("--estimate", sample="10", out=None)
    assert (ran.exit_code, "10 requests" in ran.stdout) == (0, True)
    assert run("--estimate", preset=None, discover="codes.xlsx").exit_code == 0
    assert (ambient.requests, list(folder.iterdir())) == ([], [])


def test_a_sample_and_packs_reach_the_run(ambient):
    assert run("--keep-all", sample="6", pack="5", preset="sentiment_only").exit_code == 0
    results = sheets()["results"]
    assert len(results) == 6 and results["row_number"].max() > 7
    assert {"product", "answered_by"} <= {*results}


def test_seed_where_and_min_base_give_the_librarys_findings(ambient):
    analysis = toolkit.Analysis("sentiment", "text", ["store"], model="mock")
    result = analysis.run(SAMPLE, sample=20, seed=3)
    where = {name: result.frame[name].iloc[0] for name in ("store", "sentiment_label")}
    ran = run(sample="20", seed="3", where=json.dumps(where), min_base="2", tables="t.xlsx")
    assert ran.exit_code == 0
    assert sheets()["results"]["row_number"].tolist() == run_of(result).numbers.tolist()
    found = result.findings(where=where, min_base=2).frame
    assert sheets("t.xlsx")["findings"]["sentence"].tolist() == found["sentence"].tolist()


def test_next_month_asks_only_new_rows_and_tells_what_changed(ambient, folder):
    ambient.script = lambda request: {"code": request.data["text"].split()[0]}
    (folder / "codes.csv").write_text("code\nlate\nkind\n")
    may = [f"2026-05-{n % 28 + 1:02},{'kind' if n % 8 else 'late'} {n}" for n in range(40)]
    june = [f"2026-06-{n % 28 + 1:02},{'late' if n % 8 else 'kind'} {n}!" for n in range(40)]
    options = {"source": "in.csv", "preset": None, "discover": "codes.csv", "since": "last"}
    for lines in (may, may + june, may + june):
        (folder / "in.csv").write_text("\n".join(["date,text", *lines]))
        ran = run(**options, brief="brief.html", add_to="coded.csv", tables="tables.xlsx")
        assert (ran.exit_code, len(ambient.requests)) == (0, len(lines))
        assert ("rose" in ran.stdout) == (lines != may)
    assert "0 requests, 80 answers from the cache" in ran.stdout
    assert "rose" in (folder / "brief.html").read_text(encoding="utf-8")
    assert pd.read_csv("coded.csv")["code"].tolist() == [line[11:15] for line in lines]
    assert not list(folder.glob("*.old-*"))


def test_a_trial_is_not_the_last_run(ambient, folder, rows):
    rows(40).to_csv("in.csv", index=False)
    whole = toolkit.Analysis("sentiment", "text", model="mock").run("in.csv")
    whole.analysis.run("in.csv", sample=5)
    rows(50).to_csv("in.csv", index=False)
    assert f"since the run {whole.run_id}" in run(source="in.csv", since="last").stderr


def test_a_weight_and_a_filter_reach_a_workbook_of_numbers(ambient, folder):
    ambient.script = lambda request: {"n": request.data["text"]}
    toolkit.Preset("Count.", {"n": {"type": "integer"}}).save("n.yaml")
    (folder / "in.csv").write_text("text,w,status\n1,3,open\n5,1,open\n9,1,shut\n")
    where = '{"source.status": "open"}'
    assert run(source="in.csv", preset="n.yaml", weight="w", where=where).exit_code == 0
    assert sheets()["summary"].to_numpy().tolist()[-1] == ["n", 2, 1, 2, 5]


@contextmanager
def started(*words):
    # A process that a shell started in the background ignores Ctrl-C, and so would its children.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{listen}; from toolkit.cli import app; app()", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.long
def test_ctrl_c_waits_for_calls_in_flight_unless_pressed_again(ambient, twice):
    asked, release = threading.Event(), threading.Event()
    ambient.script = lambda request: asked.set() or (release.wait(120) and None)
    words = (word for pair in USUAL.items() for word in pair)
    with started("run", SAMPLE, *words, "--limit", "1") as process:
        assert asked.wait(120)
        process.send_signal(signal.SIGINT)
        assert any("already sent" in line for line in process.stderr)
        process.send_signal(signal.SIGINT) if twice else release.set()
        assert (process.wait(60), process.stderr.read()) == (3, "")
    release.set()
    assert run(limit="1").exit_code == 0
    assert len(ambient.requests) == 1 + twice


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.long
def test_lab_takes_jupyterlab_with_it():
    with started("lab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0") as process:
        assert any("is running at" in line for line in process.stderr)
        (server,) = psutil.Process(process.pid).children()
        process.terminate()
        process.wait(60)
        assert not server.is_running()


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


def test_advice_on_a_missing_column_can_be_typed():
    assert "--column text" in run(column=None).output


def test_a_users_own_text_is_never_reworded(ambient, folder):
    (folder / "in.csv").write_text("text,model=X5\na,limit=3\n")
    ran = run(source="in.csv", where='{"model=X5": "limit=4"}')
    assert "Unknown model=X5 value 'limit=4'. Did you mean 'limit=3'?" in ran.stderr


def test_a_segment_is_printed_under_its_own_name(ambient, folder):
    ambient.script = lambda request: {"code": request.data["text"].split()[0]}
    (folder / "codes.csv").write_text("code\nlate\nkind\n")
    lines = [f"late {n},model=X5\nkind {n},other {n % 2}" for n in range(60)]
    (folder / "in.csv").write_text("\n".join(["text,car", *lines]))
    ran = run(source="in.csv", preset=None, codebook="codes.csv", by="car", question="Why so?")
    assert "model=X5" in ran.stdout and "--model" not in ran.stdout
    assert "Why so?" in json.dumps(ambient.requests[0].body)


def test_a_trial_keeps_the_files_of_a_full_run(ambient, folder):
    run(add_to="coded.xlsx")
    full = {name: (folder / f"{name}.xlsx").read_bytes() for name in ("out", "coded")}
    assert run(add_to="coded.xlsx", limit="5").exit_code == 0
    assert {name: (folder / f"{name}.old-1.xlsx").read_bytes() for name in full} == full


def test_a_moved_input_costs_only_its_copy(ambient, folder, rows):
    rows(3).to_csv(source := folder / "in.csv", index=False)
    ambient.script = lambda request: source.unlink(missing_ok=True)
    ran = run(source="in.csv", add_to="coded.csv", brief="brief.html")
    assert (ran.exit_code, "coded.csv was not written" in ran.stderr) == (3, True)
    assert ran.stdout.split() == [str(folder / name) for name in ("out.xlsx", "brief.html")]
    assert (folder / "brief.html").exists()


def test_a_disk_too_full_for_the_workbook_still_gets_the_brief(ambient, folder, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("toolkit.tables.writing.TemporaryFile", no_room)
    ran = run(limit="3", brief="brief.html", raw_json="raw.json")
    assert (ran.exit_code, "No space left" in ran.stderr) == (3, True)
    assert sorted(path.name for path in folder.iterdir()) == ["brief.html", "raw.json"]


def test_corrections_in_an_export_are_imported_before_the_files_are_written(ambient, folder):
    ambient.script = lambda request: {"code": "late"}
    (folder / "codes.csv").write_text("code\nlate\nkind\n")
    options = {"preset": None, "codebook": "codes.csv", "limit": "3"}
    run(**options)
    book = openpyxl.load_workbook("out.xlsx")
    book["results"]["B3"] = "kind"
    book.save("out.xlsx")
    ran = run(**options, import_checks="out.xlsx", add_to="coded.xlsx")
    assert (ran.exit_code, "'late' is now 'kind'" in ran.stdout) == (0, True)
    assert next(iter(sheets("coded.xlsx").values()))["code"].head(3).tolist() == [
        "late",
        "kind",
        "late",
    ]


def test_a_shortcut_and_the_temperature_reach_the_analysis(ambient):
    options = {"preset": "sentiment_only", "agreement": "0.9", "temperature": "0.5", "limit": "2"}
    assert run("--cascade", **options).exit_code == 0
    analysis = toolkit.open_run(toolkit.history()["run_id"][0]).analysis
    assert analysis.cascade == toolkit.Cascade(agreement=0.9)
    assert ambient.requests[0].body["temperature"] == 0.5


@pytest.mark.slow
def test_about_and_size_reach_the_finding_of_themes():
    options = {"preset": None, "discover": "codes.csv", "about": "grievances", "size": "2"}
    source = str(bundled("data") / "synthetic_reviews.csv")
    ran = run(source=source, limit="1", model="local:match", **options)
    assert ran.exit_code == 0, ran.stderr
    assert "about" in ran.stderr and "language model" in ran.stderr
    assert 0 < len(toolkit.Codebook.read("codes.csv")) <= 2


def test_a_run_is_erased_with_its_answers(ambient):
    run(limit="3")
    erased = rowsight("store", "--erase", toolkit.history()["run_id"][0])
    assert "0 answers and 0 runs" in erased.stdout


@pytest.fixture
def monthly(ambient, folder):
    """Writes a month's file, runs it with --since last, and gives the file it was compared with."""
    ambient.script = lambda request: {"code": request.data["text"].split()[0]}
    (folder / "codes.csv").write_text("code\nlate\nkind\n")

    def compared(name, month, *, dated=False, typo=""):
        lines = [f"late {month} {n}{typo * (n == 3)}" for n in range(12)]
        dates = {"date": f"2026-{month:02}-15"} if dated else {}
        pd.DataFrame({"text": lines, **dates}).to_csv(name, index=False)
        ran = run(source=name, preset=None, codebook="codes.csv", since="last", brief="brief.html")
        assert ran.exit_code == 0
        brief = (folder / "brief.html").read_text(encoding="utf-8")
        return next(iter(re.findall(r"Changes are since the run \S+ of (\S+) on", brief)), None)

    return compared


def test_since_last_is_never_a_later_table_or_another_version_of_this_one(monthly):
    assert monthly("one.csv", 6) is None
    assert monthly("two.csv", 7) == "one.csv"
    assert monthly("one.csv", 6) is None
    assert monthly("two.csv", 7, typo="!") == "one.csv"
    assert monthly("one.csv", 6, typo="!") is None
    assert monthly("three.csv", 8) == "two.csv"


@pytest.mark.parametrize(
    ("first", "second", "dated"),
    [("b.csv", "a.csv", True), ("june.csv", "july.csv", False), ("w9.csv", "w10.csv", False)],
)
def test_since_last_puts_tables_in_order_even_if_the_later_was_run_first(
    monthly, first, second, dated
):
    monthly(second, 7, dated=dated)
    assert monthly(first, 6, dated=dated) is None
    assert monthly(second, 7, dated=dated) == first


def test_the_respondents_column_is_kept_and_reaches_the_tests(ambient, folder):
    assert run(respondent="id", by="store", brief="brief.html").exit_code == 0
    assert "respondents, by id" in (folder / "brief.html").read_text(encoding="utf-8")
