import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.models.batch_api import BatchApi
from tests.provider import KEY, completion, error
from toolkit.files import home


@pytest.fixture
def api(provider):
    return BatchApi(provider)


def test_answers_are_joined_by_id_and_cached(api, echo, rows, provider):
    echo().run(rows(10))
    table = pd.concat([rows(30), rows(30)])
    result = echo().run(table, batch=True)
    assert result.frame["echo"].tolist() == table["text"].tolist()
    assert (api.sizes, len(provider.requests)) == ([19], 11)
    assert echo().run(table).usage.requests == 0
    assert not [*(home() / "batches").glob("*.json")]
    assert api.deleted == set(api.files)


@pytest.mark.parametrize(("limit", "value"), [("MOST_REQUESTS", 8), ("MOST_BYTES", 6000)])
def test_batches_are_split_to_the_limits(api, echo, rows, monkeypatch, limit, value):
    monkeypatch.setattr(f"toolkit.models.batch.{limit}", value)
    assert echo().run(rows(20), batch=True).counts["done"] == sum(api.sizes) + 1 == 20
    assert max(api.sizes) <= 8
    assert all(len(api.files[b["input_file_id"]]) <= 6000 for b in api.batches.values())


def test_a_full_queue_at_the_provider_makes_smaller_batches(api, echo, rows):
    api.queue_limit = 6
    assert echo().run(rows(20), batch=True).counts["done"] == len(api.answered) + 1 == 20


def test_invalid_missing_and_expired_requests_go_round_again(api, echo, rows, provider):
    seen = Counter()

    def fate(request):
        seen[text := request.data["text"]] += 1
        return {"row 1": "lost", "row 2": "expired"}.get(text if seen[text] == 1 else "")

    def script(request):
        text = request.data["text"]
        faults = {"row 3": {"echo": 5}, "row 4": error(500, "Oops")}
        if text == "row 5":
            return completion(None, refusal="No.")
        return faults.get(text if seen[text] == 1 else "", {"echo": text})

    analysis = echo()
    api.fate, provider.script = fate, script
    with pytest.warns(toolkit.ToolkitWarning, match="refused"):
        frame = analysis.run(rows(8), batch=True).frame
    assert frame["echo"].fillna("row 5").tolist() == rows(8)["text"].tolist()
    assert api.sizes == [7, 4]
    second = {request.data["text"]: request.prompt for request in api.answered}
    assert "echo must be text" in second["row 3"]
    assert "Oops" not in second["row 4"]


@pytest.mark.long
def test_after_a_kill_the_same_call_picks_the_batch_up(api, ambient, echo, rows):
    api.held = True
    code = (
        "import pandas, toolkit, tests.echo as e;"
        "table = pandas.DataFrame({'text': [f'row {n}' for n in range(12)]});"
        "toolkit.Analysis(e.ECHO, 'text', model='mock').run(table, batch=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        until(lambda: api.batches)
        process.kill()
    assert all(KEY not in file.read_text() for file in (home() / "batches").glob("*.json"))
    api.held = False
    assert echo().run(rows(15), batch=True).counts["done"] == 15
    assert api.sizes == [11, 2]


def test_a_batch_waits_until_its_file_has_been_checked(api, echo, rows):
    api.looks_pending = 9
    assert echo().run(rows(5), batch=True).counts["done"] == 5
    assert api.sizes == [4]


@pytest.mark.parametrize(("size", "uploads"), [(5, 1), (4, 2)])
def test_a_file_that_became_no_batch_is_used_if_it_fits(api, echo, rows, size, uploads):
    api.refuses_batches = True
    with pytest.raises(toolkit.RunStopped, match="not ready"):
        echo().run(rows(5), batch=True)
    api.refuses_batches = False
    assert echo().run(rows(size), batch=True).counts["done"] == size
    assert sum('"method": "POST"' in text for text in api.files.values()) == uploads
    assert api.deleted == set(api.files)


def test_cancel_cancels_at_the_provider_and_retry_goes_on(api, echo, rows, provider):
    api.held = True
    job = echo().start(rows(5), batch=True)
    until(lambda: api.batches)
    job.cancel()
    assert job.wait().counts["pending"] == 4
    assert api.batches["batch-0"]["status"] == "cancelled"
    api.held = False
    job.retry()
    assert job.result().counts["done"] == len(api.answered) + len(provider.requests) == 5


def test_the_estimate_and_the_cost_are_half(api, echo, rows, provider):
    analysis = echo(model=provider.model(prices=(10, 20)))
    direct, batched = analysis.estimate(rows(10)), analysis.estimate(rows(10), batch=True)
    assert batched.cost_usd == pytest.approx([usd / 2 for usd in direct.cost_usd])
    cost = analysis.run(rows(10), cache=False).usage.cost_usd
    assert analysis.run(rows(10), batch=True).usage.cost_usd == pytest.approx(
        cost * (1 + 9 / 2) / 10
    )


def test_the_budget_holds(api, echo, rows, provider):
    analysis = echo(model=provider.model(prices=(100, 1)))
    provider.script = lambda request: completion('{"echo": "x"}', usage=(400, 10))
    with pytest.raises(toolkit.RunStopped, match="max_usd") as stop:
        analysis.run(rows(50), max_usd=0.3, batch=True)
    assert 1 < len(api.answered) + len(provider.requests) == stop.value.result.counts["done"]
    assert stop.value.result.usage.cost_usd <= 0.3


def test_one_direct_call_settles_what_a_reasoning_model_refuses(api, echo, rows, provider):
    def script(request):
        if request.body.get("response_format", {}).get("type") == "json_schema":
            return error(400, "response_format json_schema is unavailable")
        for name in {"temperature", "max_tokens"} & request.body.keys():
            return error(400, "Unsupported parameter", param=name)
        return {"echo": request.data["text"]}

    analysis = echo(model=provider.model(max_tokens=99))
    provider.script = script
    assert analysis.run(rows(6), batch=True).counts["done"] == 6
    assert api.sizes == [5]


def test_a_deployment_that_takes_only_batches_gets_every_row(api, echo, rows, provider):
    provider.routes["/v1/chat/completions"] = lambda request: error(400, "Batches only")
    assert echo().run(rows(6), batch=True).counts["done"] == 6
    assert api.sizes == [6]


def test_an_endpoint_without_batches_says_so(echo, rows):
    with pytest.raises(toolkit.RunStopped, match="has no Batch API") as stopped:
        echo().run(rows(9), batch=True)
    assert stopped.value.result.usage.requests == 1  # the direct call that comes first


@pytest.mark.parametrize("one_is_late", [False, True])
def test_two_runs_at_once_share_one_batch(api, echo, rows, one_is_late):
    api.held = True
    jobs = [echo().start(rows(10), batch=True) for _ in range(2)]
    until(
        lambda: all(job._engine.asker.client and job._engine.asker.client.awaited for job in jobs)
    )
    if one_is_late:  # until the other has collected the batch, and deleted its files
        client = jobs[1]._engine.asker.client
        download = client._download
        client._download = lambda batch: jobs[0].wait() and download(batch)
    api.held = False
    assert [job.result().counts["done"] for job in jobs] == [10, 10]
    assert api.sizes == [9]


def test_a_direct_run_is_refused_until_the_batch_is_called_off(api, echo, rows, provider):
    api.held = True
    interrupted = echo().start(rows(5), batch=True)
    until(lambda: api.batches)
    interrupted._stop()
    interrupted.wait()
    with pytest.raises(toolkit.ToolkitError, match="submitted earlier"):
        echo().run(rows(3))
    assert len(provider.requests) == 1  # the one that went ahead of the batch
    job = echo().start(rows(5), batch=True)
    job.cancel()
    job.wait()
    assert api.batches["batch-0"]["status"] == "cancelled"
    assert echo().run(rows(3)).counts["done"] == 3


def test_a_fault_in_a_batch_is_not_replayed(api, echo, rows, provider):
    analysis, working = echo(), provider.script
    provider.script = lambda request: error(429, "No credit", code="insufficient_quota")
    with pytest.raises(toolkit.RunStopped, match="no credit"):
        analysis.run(rows(20), batch=True)
    provider.script = working
    assert analysis.run(rows(20), batch=True).counts["done"] == 20


def test_a_replayed_line_is_booked_once(api, echo, rows, provider):
    analysis = echo(model=provider.model(prices=(100, 1)))

    def script(request):
        return completion('{"echo": "x"}' if request.messages[2:] else "{}", usage=(400, 10))

    provider.script = script
    job = analysis.start(rows(20), max_usd=0.3, batch=True)
    assert job.wait().about.stopped
    job.retry(max_usd=10)
    usage = job.result().usage
    assert usage.requests == len(api.answered) + len(provider.requests) <= 41
    assert usage.input_tokens == usage.requests * 400


def test_nothing_is_submitted_that_could_not_be_noted(api, echo, rows):
    (home() / "batches").write_text("a file, where a folder is needed")
    with pytest.raises(toolkit.RunStopped, match="keep track"):
        echo().run(rows(3), batch=True)
    assert not api.batches
