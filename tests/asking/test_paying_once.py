import subprocess
import sys
import threading

import pandas as pd
import pytest

import toolkit
from tests.echo import ECHO, until
from tests.provider import completion, error
from toolkit.analysis import Stop, chat, running_jobs, wait_for_calls
from toolkit.files import home
from toolkit.store import claims

RUN = """
import sys, pandas as pd, toolkit
preset = toolkit.Preset("Repeat the text.", {"echo": {"type": "string"}})
table = pd.DataFrame({"text": [f"row {number}" for number in range(600)]})
print(flush=True), sys.stdin.readline()
assert toolkit.Analysis(preset, "text", model="mock").run(table).counts["done"] == 600
"""


@pytest.fixture
def held(provider, echo):
    """An analysis whose provider answers nothing until `provider.release` is set."""
    analysis, answer = echo(), provider.script
    provider.release = threading.Event()
    provider.script = lambda request: provider.release.wait() and answer(request)
    yield analysis
    provider.release.set()


@pytest.mark.long
def test_two_processes_share_the_work(ambient, echo):
    echo()
    ambient.latency = 0.02
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", RUN], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    assert 600 <= len(ambient.requests) <= 630


def test_a_cell_run_twice_shares_the_work(provider, echo, rows):
    provider.latency = 0.01
    jobs = [echo().start(rows(700)) for _ in range(2)]
    assert running_jobs() == jobs
    results = [job.result() for job in jobs]
    assert all(result.frame["echo"].equals(rows(700)["text"]) for result in results)
    assert len(provider.requests) == sum(result.usage.requests for result in results) == 700


def test_a_run_says_that_it_waits_for_another(provider, held, rows):
    first = held.start(rows(2))
    until(lambda: provider.in_flight == 2)
    second = held.start(rows(2))
    until(lambda: "Another run" in second.progress.waiting)
    provider.release.set()
    assert first.result().usage.requests == second.result().usage.cache_hits == 2


def test_a_dead_runs_claims_lapse(provider, echo, rows, monkeypatch):
    monkeypatch.setattr(claims, "LEASE", 0.5)
    monkeypatch.setattr(claims.Claims, "keep", lambda *_: None)
    echo().run(rows(3))
    toolkit.store.prune(older_than_days=0)
    assert echo().run(rows(3)).usage.requests == 3


def test_a_paused_run_holds_up_nobody_and_pays_for_nothing_twice(provider, held, rows):
    paused = held.start(rows(50))
    until(lambda: provider.in_flight == 2)
    paused.pause()
    until(lambda: not paused._engine.asker.is_open)
    provider.release.set()
    assert held.run(rows(50)).usage.requests == 48
    assert paused.progress.usage.requests == 2
    paused.resume()
    assert paused.result().counts["done"] == len(provider.requests) == 50


def test_answers_in_flight_at_a_cancel_still_reach_the_cache(provider, held, rows):
    job = held.start(rows(10))
    until(lambda: provider.in_flight == 2)
    job.cancel()
    assert (job.wait().counts["done"], job.progress.stop) == (0, Stop.CANCELLED)
    said = []
    wait_for_calls(lambda text: (said.append(text), provider.release.set()))
    assert "Waiting for 2 calls" in said[0]
    assert job.wait().counts["done"] == toolkit.history()["done"][0] == 2
    assert held.run(rows(10)).usage.requests == 8


def test_a_rerun_at_once_waits_for_just_the_calls_in_flight(provider, held, rows):
    job, stalling = held.start(rows(10)), provider.script
    until(lambda: provider.in_flight == 2)
    job.cancel()
    job.wait()
    provider.script = lambda request: {"echo": "later"}
    again = held.start(rows(10))
    until(lambda: again.progress.done == 8)
    provider.script = stalling
    provider.release.set()
    assert again.result().counts["done"] == len(provider.requests) == 10


def test_a_cancelled_chat_is_still_paid_for_once(provider, held):
    cancel = threading.Event()
    threading.Thread(target=lambda: (until(lambda: provider.in_flight), cancel.set())).start()
    with pytest.raises(toolkit.RunStopped, match="cancelled"):
        chat(held.model, 'Hello <data>{"text": "a"}</data>', cancel=cancel)
    wait_for_calls(lambda text: provider.release.set())
    chat(held.model, 'Hello <data>{"text": "a"}</data>')
    assert len(provider.requests) == 1


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_a_higher_cap_asks_just_the_row_that_was_cut_off(provider, echo, rows):
    analysis, answer = echo(model=provider.model(max_tokens=20)), provider.script
    cut = completion('{"echo": "ro', finish="length", usage=(100, 20))
    provider.script = lambda request: cut if request.data["text"] == "row 1" else answer(request)
    assert analysis.run(rows(5)).counts["error"] == 1
    provider.script = answer
    result = echo(model=provider.model(max_tokens=200)).run(rows(5))
    assert (result.usage.requests, result.counts["done"]) == (1, 5)


def test_another_spelling_of_the_schema_hits_the_same_entries(echo, rows):
    spellings = [
        {"type": "string", "max_length": 50},
        {"max_length": 50, "type": "string"},
        {"nullable": False, "type": "string", "max_length": 50},
    ]
    presets = [toolkit.Preset(ECHO.prompt, {"echo": spelling}) for spelling in spellings]
    assert [echo(preset=preset).run(rows(3)).usage.requests for preset in presets] == [3, 0, 0]


def test_past_runs_tell_under_which_cap_answers_are_stored(provider, echo, rows):
    echo(model=provider.model(max_tokens=20)).run(rows(3))
    (home() / "spellings.sqlite").unlink()
    assert echo(model=provider.model(max_tokens=99)).run(rows(3)).usage.requests == 0


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_a_rerun_asks_untried_rows_first(provider, echo, rows):
    analysis, answer = echo(model=provider.model(concurrency=1)), provider.script
    provider.script = lambda r: error(400, "No") if r.data["text"] == "row 1" else answer(r)
    analysis.run(rows(2))
    provider.requests.clear()
    analysis.run(rows(4))
    assert [request.data["text"] for request in provider.requests] == ["row 2", "row 3", "row 1"]


def test_a_sample_is_random_seeded_and_part_of_every_larger_one(provider, echo, rows):
    table = rows(500)
    small = echo().run(table, sample=50)
    assert (small.partial, len(small.frame), small.about.source["population"]) == (True, 50, 500)
    assert small.frame["echo"].equals(table["text"][small.frame.index])
    assert 150 < small.frame.index.to_numpy().mean() < 350
    assert echo().run(table[::-1], sample=50).usage.requests == 0
    assert echo().run(table, sample=80).usage.requests == 30
    assert echo().run(table, sample=50, seed=1).usage.requests > 30
    assert not echo().run(table, sample=9999).partial
    assert len(provider.requests) == 500


def test_a_groups_quotes_name_their_rows(provider):
    fields = {"said": {"type": "array", "items": {"type": "string", "quote": True}}}
    table = pd.DataFrame({"text": ["Kind staff", None, "Cold soup", "Late"], "shop": [*"abba"]})
    provider.script = lambda request: {"said": [request.data[-1]["text"].upper()]}
    preset = toolkit.Preset("Quote.", fields)
    frame = (
        toolkit.Analysis(preset, "text", group_by="shop", model=provider.model()).run(table).frame
    )
    assert frame["said"].tolist() == [["Late"], ["Cold soup"]]
    assert frame["quote_rows"].tolist() == [[4], [3]]
