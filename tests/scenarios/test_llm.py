import threading

import pytest

from tests.provider import KEY, Provider, error
from tests.scenarios.shelf import TEXT, applying, records
from toolkit import Analysis, Model, ToolkitError, ToolkitWarning
from toolkit.presets import Preset

PRESET = {"prompt": "Judge {row_json}", "expected_json": {"length": {"type": "integer"}}}
TEXTS = [{"id": 1, "text": "fine"}, {"id": 2, "text": "%(v)s 'bad'"}, {"id": 3, "text": None}]


def framed(name):
    return {"preprompt": f"Before {name} %(v)s.", "postprompt": f"After {name}."}


@pytest.fixture(autouse=True)
def llm(shelf, provider, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", KEY)
    shelf.source("llm", "llm", model="mock", base_url=provider.url, api_key="${TEAM_KEY}")
    provider.script = lambda request: {"length": len(request.data["text"])}


def analyze(shelf, llm=None, **query):
    query = {"target_data": "d", "preset": PRESET, "columns": "text", "passthrough": "id"} | query
    shelf.step("ask", "llm", "analyze", query, llm=llm)


def test_an_analysis_is_framed_and_never_paid_for_twice(shelf, provider):
    analyze(shelf, llm=framed("it"))
    rows = shelf.rows("ask", d=TEXTS)
    answers = [(row["id"], row["length"], row["status"]) for row in rows]
    assert answers == [(1, 4, "done"), (2, 11, "done"), (3, None, "skipped")]
    prompt = provider.requests[0].prompt
    assert prompt.index("Before it %(v)s.") < prompt.index("Judge") < prompt.index("After it.")
    assert shelf.rows("ask", d=TEXTS) == rows
    assert shelf.rows("ask", d=[]) == []
    assert len(provider.requests) == 2


def test_a_preset_file_beside_the_library_and_redaction(shelf, provider):
    shelf.write("length.json", PRESET)
    analyze(shelf, preset="length.json", redact="text")
    shelf.rows("ask", d=[{"id": 1, "text": "Write to jo@example.org"}])
    assert "Write to" in provider.requests[0].prompt
    assert "example.org" not in provider.requests[0].prompt


@pytest.mark.filterwarnings("ignore:.*1 failed")
def test_failed_rows_fail_the_step_unless_allowed(shelf, provider):
    provider.script = lambda request: {"length": 4 if request.data["text"] == "fine" else "long"}
    analyze(shelf)
    with pytest.raises(ToolkitError, match="1 of 3 rows have no answer"):
        shelf.rows("ask", d=TEXTS)
    analyze(shelf, allow_partial=True)
    assert [row["status"] for row in shelf.rows("ask", d=TEXTS)] == ["done", "error", "skipped"]
    provider.script = lambda request: error(401, f"Incorrect API key: {KEY}")
    with pytest.raises(ToolkitError) as refusal:
        shelf.rows("ask", d=TEXTS)
    assert KEY not in str(refusal.value)


def test_a_codebook_and_a_shortcut_are_given_as_in_the_command(shelf, provider):
    (shelf.folder / "codes.csv").write_text("code\nlate\nkind\n")
    provider.script = lambda request: {"codes": ["kind"]}
    analyze(shelf, preset=None, codebook="codes.csv", several=True, question="Why?", cascade=True)
    row = shelf.rows("ask", d=TEXTS)[0]
    assert (row["codes"], row["answered_by"]) == (["kind"], "model")
    assert "Why?" in provider.requests[0].prompt


def test_cancelling_a_run_stops_its_analysis(shelf, provider):
    released = threading.Event()
    provider.script = lambda request: released.wait(60) and None
    shelf.sql("d", "SELECT range AS id, 'text ' || range AS text FROM range(50)")
    analyze(shelf, model={"name": "mock", "concurrency": 1})
    shelf.scenario("long", "d", "ask")

    def cancel_once_asking(run):
        if provider.requests and run.states["ask"].progress == "0 of 50 answered":
            run.cancel()

    with pytest.warns(ToolkitWarning, match="cancelled"):
        run = shelf.library.run("long", on_change=cancel_once_asking)
    released.set()
    assert (list(run.frames), len(provider.requests)) == (["d"], 1)
    assert (run.status, run.results["ask"].counts["pending"]) == ("cancelled", 50)


def test_the_sources_key_goes_to_no_other_address(shelf):
    other = Provider()
    analyze(shelf, model={"name": "mock", "base_url": other.url})
    shelf.rows("ask", d=TEXTS[:1])
    other.close()
    assert KEY not in str(other.requests[0].headers)


def test_a_missing_key_is_found_before_anything_runs(shelf):
    shelf.source("llm", "llm", model="gpt-4.1-mini")
    shelf.sql("d", "SELECT 1 AS id, 'a' AS text")
    analyze(shelf)
    shelf.scenario("keyless", "d", "ask")
    with pytest.raises(ToolkitError, match="needs a key"):
        shelf.library.run("keyless")


def test_a_chat_gets_the_framed_data_in_one_message(shelf, provider):
    provider.script = lambda request: "__import__('os')"
    shelf.sql("a", "SELECT 'x|y' || chr(10) || 'z' AS name, NULL AS n", llm=framed("a"))
    shelf.sql("b", "SELECT 'ё' AS name", llm=framed("b"))
    listed = [{"data_name": "a"}, {"data_name": "b", "representation_type": "json"}]
    query = {"main_prompt": "Compare %(v)s.", "data_for_analysis": listed}
    shelf.step("chat", "llm", "chat", query, {"v": TEXT}, llm=framed("itself"))
    shelf.scenario("compare", "chat", "a", "b", llm=framed("all"))
    run = shelf.library.run("compare", {"v": "them"})
    assert records(run.frames["chat"]) == [{"reply": "__import__('os')"}]
    parts = [
        "Before all %(v)s.",
        "Before a %(v)s.",
        "| name | n |\n| --- | --- |\n| x\\|y<br>z |  |",
        "After a.",
        "Before b %(v)s.",
        '[\n  {\n    "name": "ё"\n  }\n]',
        "After b.",
        "After all.",
        "Compare them.",
    ]
    assert provider.requests[0].messages == [{"role": "user", "content": "\n\n".join(parts)}]


def test_a_chat_with_a_schema_gives_its_fields(shelf, provider):
    replies = iter(["{'length': 1}", '{"length": 2}'])
    provider.script = lambda request: next(replies)
    query = {"main_prompt": "How long?", "expected_json": PRESET["expected_json"]}
    shelf.step("chat", "llm", "chat", query)
    assert shelf.rows("chat") == [{"length": 2}]


def test_a_step_takes_a_saved_analysis_and_the_run_keeps_its_result(shelf, provider):
    model = Model("saved", base_url=provider.url)
    Analysis(Preset.from_dict(PRESET), "text", model=model).save(shelf.folder / "saved.json")
    shelf.sql("d", "SELECT 7 AS id, 'four' AS text")
    query = {"target_data": "d", "analysis": "saved.json", "passthrough": "id"}
    shelf.step("ask", "llm", "analyze", query)
    shelf.scenario("saved", "d", "ask")
    run = shelf.library.run("saved")
    assert records(run.frames["ask"][["id", "length"]]) == [{"id": 7, "length": 4}]
    assert run.results["ask"].analysis.model.name == "saved"
    assert KEY in str(provider.requests[0].headers)


@pytest.mark.parametrize("nested", [False, True])
def test_a_budget_is_for_all_the_calls_of_a_step(shelf, provider, nested):
    def run(max_usd, first):
        shelf.sql("topics", f"SELECT 't' || range AS topic FROM range({first}, {first} + 8)")
        query = {"target_data": "d", "columns": "text", "max_usd": max_usd}
        query |= {"preset": PRESET | {"prompt": "%(v)s {row_json}"}}
        query |= {"model": {"prices": [1000, 0]}}
        each = applying("topics", "topic", "v")
        if nested:
            shelf.step("inner", "llm", "analyze", query, {"v": TEXT})
            shelf.scenario("inner", "d", "inner")
            shelf.source("nest", "scenario")
            query = {"scenario_name": "inner", "result_data_name": "inner"}
            query["parameters"] = {"v": "%(v)s"}
            shelf.step("ask", "nest", "local_scenario", query, apply=each)
        else:
            shelf.step("ask", "llm", "analyze", query, apply=each)
        shelf.scenario("each", "d", "topics", "ask")
        return shelf.library.run("each")

    shelf.sql("d", "SELECT 'fine' AS text")
    results = run(1000, first=10).results
    assert list(results) == [f"ask {number}" for number in range(1, 9)]
    one_call = results["ask 1"].usage.cost_usd
    with pytest.warns(ToolkitWarning, match="earlier calls spent"):
        run(7.5 * one_call, first=20)
    assert 0 < len(provider.requests) - 8 <= 7


def test_cancelling_a_run_stops_its_chat(shelf, provider):
    released = threading.Event()
    provider.script = lambda request: released.wait(60) and "Late."
    shelf.step("chat", "llm", "chat", {"main_prompt": "Well?"})
    shelf.scenario("long", "chat")
    with pytest.warns(ToolkitWarning, match="cancelled"):
        run = shelf.library.run("long", on_change=lambda run: provider.requests and run.cancel())
    released.set()
    assert not run.frames


def test_a_step_takes_an_analysis_s_shortcuts(shelf, provider):
    provider.script = lambda request: {"length": 4}
    analyze(shelf, pack={"rows": 5})
    shelf.sql("d", "SELECT 1 AS id, 'fine' AS text")
    shelf.scenario("packed", "d", "ask")
    assert shelf.library.run("packed").results["ask"].analysis.pack.rows == 5
    analyze(shelf, pack={"row": 5})
    with pytest.raises(ToolkitError, match="Did you mean 'rows'"):
        shelf.library.run("packed")
