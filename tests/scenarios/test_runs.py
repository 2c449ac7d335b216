import threading
import time

import pytest

from tests.scenarios.shelf import INTEGER, applying, records
from toolkit import RunStopped, ToolkitError, ToolkitWarning, scenarios
from toolkit.errors import RunInterrupted

SEVEN = {"type": "integer", "required": False, "default": 7}


def statuses(run):
    return dict(zip(run.steps["data_name"], run.steps["status"], strict=True))


def copies(step, count):
    return [{"step_name": step, "data_name": f"{step}{n}"} for n in range(count)]


def in_groups_of(size, server):
    """The server answers only once `size` requests are waiting. Returns the counts that it saw."""
    barrier, waiting, counts = threading.Barrier(size, timeout=60), set(), []

    def answer(request):
        waiting.add(request)
        barrier.wait()
        # Time for any request that should have been held back to show itself.
        time.sleep(0.05)
        counts.append(len(waiting))
        waiting.remove(request)
        return [{"n": request.params["n"][0]}]

    server.answer = answer
    return counts


def test_the_order_follows_from_the_dependencies(shelf):
    shelf.sql("orders", "SELECT range AS n FROM range(%(count)i)", {"count": INTEGER})
    shelf.sql("doubled", "SELECT 2 * %(n)i AS n", apply=applying("orders", "n", "n"))
    shelf.sql("total", "select sum(n) as n from Doubled")
    shelf.scenario("sums", "total", {"step_name": "doubled", "show": False}, "orders")
    history = []
    run = shelf.library.run("sums", {"2:count": 4}, on_change=lambda r: history.append(statuses(r)))
    assert records(run.frames["total"]) == [{"n": 12}]
    assert (run.status, set(run.frames)) == ("done", {"orders", "total"})
    assert list(run.steps["rows"]) == [1, 4, 4]
    assert run.steps["started"][0] >= run.steps["finished"][1]
    assert list(dict.fromkeys(" ".join(states.values()) for states in history)) == [
        "waiting waiting running",
        "waiting running done",
        "running done done",
        "done done done",
    ]
    with pytest.raises(KeyError, match="give its step show: true"):
        run.frames["doubled"]


def test_eight_independent_steps_run_at_once(shelf, server):
    counts = in_groups_of(8, server)
    shelf.fetch("wait", {"n": 1})
    shelf.scenario("eight", *copies("wait", 8))
    assert shelf.library.run("eight").status == "done"
    assert max(counts) == 8


def test_steps_and_applied_calls_share_the_sources_threads(shelf, server):
    shelf.api(server.url, max_threads=3)
    counts = in_groups_of(3, server)
    shelf.sql("numbers", "SELECT range AS n FROM range(6)")
    shelf.fetch("each", {"n": "%(n)i"}, apply=applying("numbers", "n", "n"))
    shelf.scenario("limited", "numbers", *copies("each", 2))
    run = shelf.library.run("limited")
    assert list(run.frames["each1"]["n"]) == list("012345")
    assert max(counts) == 3


def test_dependants_of_a_failure_are_skipped_and_the_rest_is_kept(shelf):
    shelf.sql("broken", "SELECT error('<b>no</b>')")
    shelf.sql("child", "SELECT * FROM broken")
    shelf.sql("grandchild", "SELECT * FROM child, sound")
    shelf.sql("sound", "SELECT 1 AS n")
    shelf.scenario("mixed", "grandchild", "child", "broken", "sound")
    with pytest.warns(ToolkitWarning, match="<b>no</b>"):
        run = shelf.library.run("mixed")
    assert list(statuses(run).values()) == ["skipped", "skipped", "failed", "done"]
    assert (run.status, list(run.frames)) == ("failed", ["sound"])
    assert "&lt;b&gt;no" in run._repr_html_()
    with pytest.raises(KeyError, match="It needs 'broken', which failed"):
        run.frames["grandchild"]
    with pytest.raises(RunStopped) as stopped:
        run.raise_for_status()
    assert stopped.value.result is run


@pytest.mark.parametrize(
    ("steps", "parameters", "message"),
    [
        (["hen", "egg"], {}, "(hen needs egg|egg needs hen) needs"),
        (["hen"], {}, "Unknown data_name 'egg'"),
        (["hem"], {}, "Did you mean 'hen'"),
        (["fetch"], {}, "'fetch' is used by an earlier step"),
        (["count"], {}, r"step 1 \(count\): parameter 'n': It is required"),
        (["count"], {"n": "many"}, "Expected an integer"),
        (["count"], {"n": 1, "0:n": 1}, "Unknown parameter '0:n'"),
        (["homeless"], {}, "Unknown source 'nowhere'"),
        (["idle"], {}, "Unknown source_function 'wait'"),
        ([{"step_name": "count", "query_replacement": {"sql": ""}}], {"n": 1}, "key 'sql'"),
    ],
)
def test_faults_are_refused_before_anything_runs(shelf, server, steps, parameters, message):
    shelf.fetch("fetch", {})
    shelf.sql("hen", "SELECT * FROM egg")
    shelf.sql("egg", "SELECT * FROM hen")
    shelf.sql("count", "SELECT %(n)i", {"n": INTEGER})
    shelf.sql("homeless", "SELECT 1", source="nowhere")
    shelf.step("idle", "memory", "wait", {})
    shelf.scenario("bad", "fetch", *steps)
    with pytest.raises(ToolkitError, match=message):
        shelf.library.run("bad", parameters)
    assert not server.requests


def numbers(shelf, parameters, **scenario):
    shelf.sql("n", "SELECT %(n)i AS n", {"n": SEVEN})
    shelf.scenario("three", *copies("n", 3), **scenario)
    frames = shelf.library.run("three", parameters).frames
    return [frames[f"n{index}"]["n"][0] for index in range(3)]


def test_a_bare_name_reaches_every_step_and_an_indexed_one_wins(shelf):
    assert numbers(shelf, {"n": 1, "1:n": 2, "__outervision__": {}}) == [1, 2, 1]


def test_conjoined_parameters(shelf):
    both = {"both": ["0:n", "1:n"]}
    assert numbers(shelf, {"both": 1, "1:n": 2}, conjoined_parameters=both) == [1, 1, 7]
    with pytest.raises(ToolkitError, match="'both' is required"):
        numbers(shelf, {}, conjoined_parameters=both)
    with pytest.raises(ToolkitError, match="Unknown parameter 'n'"):
        numbers(shelf, {"n": 1}, conjoined_parameters={})
    with pytest.raises(ToolkitError, match="Unknown target '3:n'"):
        numbers(shelf, {"a": 1}, conjoined_parameters={"a": ["3:n"]})


def test_replacements(shelf):
    shelf.sql("n", "SELECT %(n)i AS n", {"n": SEVEN, "m": SEVEN | {"default": 5}})
    replacements = {
        "default_parameters": {"n": 2},
        "query": {"final_query": "SELECT -%(n)i AS n"},
        "generate_parameters": {"n": {"type": "copy", "copy_source": "m"}},
        "apply": applying("query", "n", "n"),
    }
    entries = [
        {"step_name": "n", "data_name": block, f"{block}_replacement": content}
        for block, content in replacements.items()
    ]
    shelf.scenario("replaced", *entries)
    frames = shelf.library.run("replaced").frames
    assert [frames[block]["n"][0] for block in replacements] == [2, -7, 5, -7]


@pytest.fixture
def chain(shelf, server):
    shelf.sql("first", "SELECT 1 AS n")
    shelf.fetch("second", {"n": "%(n)i"}, apply=applying("first", "n", "n"))
    shelf.fetch("third", {"n": "%(n)i"}, apply=applying("second", "n", "n"))
    shelf.scenario("chain", "first", "second", "third")


def test_a_cancelled_run_starts_no_more_calls(shelf, server, chain):
    with pytest.warns(ToolkitWarning, match="stopped"):
        runs = []
        server.answer = lambda request: runs[0].cancel() or [{"n": 2}]
        run = shelf.library.run("chain", on_change=runs.append)
    assert (list(run.frames), len(server.requests)) == (["first", "second"], 1)


def test_an_interrupt_keeps_what_was_finished(shelf, chain):
    def interrupt(run):
        if run.frames:
            raise KeyboardInterrupt

    with pytest.raises(RunInterrupted) as stopped:
        shelf.library.run("chain", on_change=interrupt)
    assert list(statuses(stopped.value.result).values()) == ["done", "cancelled", "skipped"]


def test_check_runs_test_parameters_and_reads_the_rest(shelf):
    given = {"n": 2, "__outervision__": {"d": [{"a": 1}, {"a": 2}, {"a": 3}]}}
    shelf.sql("tested", "SELECT * FROM d LIMIT %(n)i", {"n": INTEGER}, test_parameters=given)
    shelf.sql("untested", "SELECT %(n)i FROM untested", {"n": INTEGER})
    shelf.sql("wrong", "SELECT nothing", test_parameters={})
    shelf.scenario("loop", "untested")
    shelf.write("sources/later.json", {"format": 2})
    with pytest.warns(ToolkitWarning, match="later, wrong, loop"):
        report = shelf.library.check().set_index("name")
    assert list(report["status"][["memory", "tested", "untested"]]) == ["valid", "done", "valid"]
    assert report["rows"]["tested"] == 2
    assert "wait for each other" in report["error"]["loop"]
    assert "Upgrade" in report["error"]["later"]


def test_files_may_be_yaml_and_each_name_is_one_file(shelf):
    text = "source: memory\nsource_function: query\ninput_parameters: {}\nquery:\n  final_query: "
    (shelf.folder / "steps/one.yaml").write_text(text + "SELECT 'ё' AS a", encoding="utf-8-sig")
    assert shelf.rows("one") == [{"a": "ё"}]
    shelf.sql("one", "SELECT 1")
    with pytest.raises(ToolkitError, match="name the same step"):
        shelf.rows("one")
    with pytest.raises(ToolkitError, match="not a library"):
        scenarios.load(shelf.folder / "steps")
