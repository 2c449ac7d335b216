import _thread
import re
import threading

import pandas as pd
import pytest

import toolkit
from tests.echo import until, until_no_call_is_due
from tests.provider import completion


@pytest.fixture
def stalled(provider, echo):
    """An analysis whose provider answers five requests, and then none until `release` is set."""
    analysis, answer = echo(model=provider.model(concurrency=1)), provider.script
    provider.release = threading.Event()

    def script(request):
        if len(provider.requests) > 5:
            provider.release.wait()
        return answer(request)

    provider.script = script
    yield analysis
    provider.release.set()


def test_pause_holds_calls_and_resume_finishes(provider, stalled, rows, tmp_path):
    job = stalled.start(rows(20))
    until(lambda: len(provider.requests) == 6)
    assert job.progress.rate > 0 < job.progress.seconds_left
    job.pause()
    provider.release.set()
    until(lambda: job.progress.done == 6)
    until_no_call_is_due(job)
    assert len(provider.requests) == 6
    now = job.progress
    assert (now.state, now.pending, now.usage.requests) == ("paused", 14, 6)
    assert job.latest(2)["echo"].tolist() == ["row 5", "row 4"]
    exported = toolkit.read_table(job.snapshot().to_excel(tmp_path / "so-far.xlsx"), "results")
    assert exported["status"].tolist() == ["done"] * 6 + ["pending"] * 14
    job.resume()
    assert job.result().counts["done"] == len(provider.requests) == 20
    assert job.progress.state == "finished"


def test_cancel_does_not_wait_for_a_reply_and_retry_goes_on(provider, stalled, rows):
    job = stalled.start(rows(20))
    until(lambda: len(provider.requests) == 6)
    with pytest.raises(toolkit.ToolkitError, match="still running"):
        job.retry()
    with pytest.raises(TimeoutError):
        job.result(timeout=0.01)
    job.cancel()
    with pytest.raises(toolkit.RunStopped, match="cancelled") as stop:
        job.result()
    assert (job.progress.state, stop.value.result.counts["done"]) == ("cancelled", 5)
    provider.release.set()
    job.retry()
    assert job.result().frame["echo"].equals(rows(20)["text"])
    assert len(provider.requests) == 20
    assert toolkit.history()["done"].tolist() == [20]


def test_an_interrupt_stops_the_calls_and_keeps_the_answers(provider, stalled, rows):
    def interrupt():
        until(lambda: len(provider.requests) == 6)
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as stop:
        stalled.run(rows(20))
    assert stop.value.result.counts["done"] == 5
    assert stalled.estimate(rows(20)).requests == 15
    assert len(provider.requests) == 6


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_retry_asks_for_just_the_failed_rows_even_without_a_cache(provider, echo, rows):
    analysis, answer = echo(), provider.script
    refusal = completion(None, refusal="No.")
    provider.script = lambda request: refusal if "row 2" in request.prompt else answer(request)
    job = analysis.start(rows(5), cache=False)
    assert job.result().counts["error"] == job.progress.failed == 1
    provider.script = answer
    job.retry()
    assert job.result().counts["done"] == 5
    assert job.progress.usage.requests == len(provider.requests) == 6


def test_later_edits_do_not_reach_a_running_job(provider, stalled, rows):
    table = rows(8).assign(id=range(8))
    stalled.passthrough = ["id"]
    job = stalled.start(table)
    stalled.columns.clear()
    table.loc[:, "id"] = 0
    provider.release.set()
    assert job.result().frame["id"].tolist() == list(range(8))
    assert job.result().analysis.columns == ["text"]


@pytest.mark.parametrize("group_by", [None, "store"])
def test_a_past_run_reopens_without_its_file_or_a_call(provider, tmp_path, group_by):
    source = tmp_path / "reviews.xlsx"
    source.write_bytes((toolkit.files.bundled("data") / "reviews.xlsx").read_bytes())
    kept = ["id", "date", "store"]
    analysis = toolkit.Analysis("extract_details", "text", kept, group_by, model=provider.model())
    result = analysis.run(source)
    source.unlink()
    provider.close()
    past = toolkit.history().iloc[0]
    assert (past["input"], past["rows"]) == ("reviews.xlsx", len(result.frame))
    reopened = toolkit.open_run(past["run_id"])
    pd.testing.assert_frame_equal(reopened.frame, result.frame)
    exports = [r.to_json(tmp_path / "raw.json").read_bytes() for r in (result, reopened)]
    exports = [re.sub(rb'"Exported": ".*?"', b"", export) for export in exports]
    assert exports[0] == exports[1]
    assert reopened.to_excel(tmp_path / "out.xlsx", by="store").exists()


def test_chat_is_cached_and_validated(provider):
    model, shape = provider.model(), {"fine": {"type": "boolean"}}
    replies = iter(["Hello.", '{"fine": "yes"}', '{"fine": true}'])
    provider.script = lambda request: next(replies)
    for _ in range(2):
        assert toolkit.analysis.chat(model, "Hi") == "Hello."
        assert toolkit.analysis.chat(model, "Hi", shape) == {"fine": True}
    assert len(provider.requests) == 3
