import json
import random
import threading

import pytest

import toolkit
from tests.provider import KEY, RESET, Reply, completion, error

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
VALID = '{"echo": "a"}'
HTML = Reply("<html>Please sign in</html>", headers={"Content-Type": "text/html"})
LIMIT_REACHED = "Could not finish the message because max_tokens or model output limit was reached."


def groq(generation):
    return error(
        400, "Failed to generate JSON", code="json_validate_failed", failed_generation=generation
    )


def upstream(message):
    raw = json.dumps({"error": {"message": message}})
    return error(400, "Provider returned error", code=400, metadata={"raw": raw})


def gemini(message, **detail):
    return Reply([{"error": {"code": 429, "message": message, "details": [detail]}}], 429)


@pytest.mark.parametrize(
    ("reply", "cause", "calls"),
    [
        (completion(VALID, refusal="I cannot help."), "refused: I cannot help", 1),
        (completion(VALID, finish="length"), "cut off", 1),
        (completion(VALID, finish="content_filter"), "content filter", 1),
        (completion(VALID, finish="error"), "failed in the middle", 6),
        (completion(""), "answer was empty", 3),
        (error(400, "Filtered", code="content_filter"), "content filter", 1),
        (error(403, "Input was flagged by moderation"), "content filter", 1),
        (error(403, "Blocked by the gateway"), "Access was refused", 1),
        (error(400, LIMIT_REACHED), "cut off", 1),
        (groq("max completion tokens reached before generating a valid document"), "cut off", 1),
        (groq('{"context length": 1}'), "No valid answer in 3 attempts", 3),
        (completion("", finish="length", reasoning_content=VALID), "cut off", 1),
        (completion("", reasoning_content=f"Perhaps {VALID}, or"), "answer was empty", 3),
        (upstream("prompt is too long: 217779 tokens"), "Too long", 1),
        (error(400, "x", code="context_length_exceeded"), "Too long", 1),
        (error(400, "This model's maximum context length is 4096", code=400), "Too long", 1),
        (error(500, "x", type="exceed_context_size_error"), "Too long", 1),
        (error(200, "Upstream died", code=502), "Upstream died", 6),
        (error(503, "Overloaded"), "Overloaded", 6),
        (Reply([{"error": {"message": "Odd request"}}], 422), "Odd request", 1),
        (Reply({"choices": None}), "empty list of choices", 3),
        (Reply(""), "an empty body", 3),
        (HTML, "an HTML page", 3),
        (RESET, "connection was lost", 6),
    ],
)
def test_a_fault_marks_its_row_truly_and_is_not_cached(provider, echo, rows, reply, cause, calls):
    analysis, answer = echo(), provider.script
    provider.script = lambda request: reply if "row 1" in request.prompt else answer(request)
    frame = analysis.run(rows(2)).frame
    assert frame["status"].tolist() == ["done", "error"]
    assert cause in frame["error"][1]
    assert sum("row 1" in request.prompt for request in provider.requests) == calls
    assert len(provider.requests) <= calls + 3
    assert toolkit.store.size().answers == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "key was refused"),
        (error(400, "No connected db.", type="no_db_connection"), "key was refused"),
        (error(429, "Quota", code="insufficient_quota"), "no credit"),
        (error(429, "Limit", code="project_spend_limit_exceeded"), "no credit"),
        (error(402, "Insufficient Balance"), "no credit"),
        (error(200, "Out of credits", code=402), "no credit"),
        (error(404, "No such model", code="model_not_found"), "Unknown model"),
        (error(404, "Not found"), "end in /v1"),
        (error(403, "Country not supported"), "Access was refused"),
        (
            error(402, "You requested up to 9000 tokens, but can only afford 12"),
            "too little credit",
        ),
        (gemini("Quota exceeded for metric: requests, limit: 0, model: m"), "no quota"),
        (gemini("Quota exceeded, limit: 20", quotaId="RequestsPerDayPerProject"), "for today"),
        (gemini("Quota exceeded, limit: 10", retryDelay="600s"), "in 10 minutes"),
        (Reply("", 307, {"Location": "/v1/elsewhere"}), "redirects"),
        (error(429, "Daily limit", headers={"Retry-After": "7200"}), "in 120 minutes"),
    ],
)
def test_a_fault_of_the_run_stops_it_at_once(provider, echo, rows, reply, cause):
    analysis = echo()
    provider.script = lambda request: reply
    with pytest.raises(toolkit.RunStopped, match=cause) as stop:
        analysis.run(rows(500))
    assert stop.value.result.counts["pending"] == 500
    assert len(provider.requests) <= (300 if reply.status == 403 else 6)
    assert KEY not in str(stop.value)


def test_no_server_stops_the_run(provider, echo, rows):
    provider.close()
    with pytest.raises(toolkit.RunStopped, match="Cannot reach"):
        echo().run(rows(5))


def test_a_provider_that_fails_every_call_stops_the_run(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: error(400, "Something is off")
    with pytest.raises(toolkit.RunStopped, match=r"Every call is failing.*Something is off"):
        analysis.run(rows(5000))
    assert len(provider.requests) < 300


def test_a_stalled_call_times_out(provider, echo, rows):
    analysis, release = echo(model=provider.model(timeout=0.5)), threading.Event()
    provider.script = lambda r: release.wait() and None if r.data else VALID
    assert "Timed out" in analysis.run(rows(1)).frame["error"][0]
    release.set()


def test_limits_and_server_errors_use_no_attempt_and_reach_no_feedback(provider, echo, rows):
    analysis = echo()
    busy = error(429, "busy", headers={"retry-after-ms": "5"})
    replies = iter(["{}", busy, error(500, "busy"), "{}", busy, error(502, "busy"), VALID])
    provider.script = lambda request: next(replies)
    assert analysis.run(rows(1)).frame["echo"][0] == "a"
    assert not any("busy" in request.prompt for request in provider.requests)


@pytest.mark.parametrize(
    ("refuses", "reply"),
    [
        (
            lambda body: body.get("response_format", {}).get("type") == "json_schema",
            error(400, "This response_format type is unavailable now"),
        ),
        (lambda body: "response_format" in body, error(422, "Unknown field response_format")),
        (lambda body: "response_format" in body, upstream("json_schema is not supported")),
        (
            lambda body: "temperature" in body,
            error(400, "Unsupported value", param="temperature", code="unsupported_value"),
        ),
        (
            lambda body: "max_tokens" in body,
            error(400, "Use 'max_completion_tokens' instead.", param="max_tokens"),
        ),
    ],
)
def test_what_is_refused_is_dropped_once_for_the_run(provider, echo, rows, refuses, reply):
    analysis, answer = echo(model=provider.model(max_tokens=50, concurrency=1)), provider.script
    provider.script = lambda request: reply if refuses(request.body) else answer(request)
    assert analysis.run(rows(20)).frame["echo"].equals(rows(20)["text"])
    assert len(provider.requests) <= 22
    assert 50 in provider.requests[-1].body.values()
    assert analysis.run(rows(20)).usage.requests == 0


BARE_400 = Reply(
    [{"error": {"code": 400, "message": "Request contains an invalid argument."}}], 400
)


def formats(provider):
    return [json.dumps(request.body.get("response_format")) for request in provider.requests]


@pytest.mark.parametrize(("refused", "kept"), [("maxItems", "enum"), ("enum", "json_schema")])
def test_a_bare_400_leads_to_a_simpler_format(provider, analysis_of, rows, refused, kept):
    codes = {"type": "enum", "values": [f"code {number}" for number in range(120)]}
    analysis = analysis_of({"codes": {"type": "array", "items": codes, "max_items": 5}})
    provider.script = lambda r: (
        BARE_400 if refused in json.dumps(r.body["response_format"]) else {"codes": ["code 7"]}
    )
    for size in (30, 60):  # answers in the cache do not show that the format is accepted
        provider.requests.clear()
        assert analysis.run(rows(size)).counts["done"] == size
        assert len(provider.requests) <= 36
        assert kept in formats(provider)[-1]


def test_a_bare_400_about_the_first_row_costs_the_others_no_schema(provider, echo, rows):
    analysis, answer = echo(), provider.script
    provider.script = lambda request: BARE_400 if "row 0" in request.prompt else answer(request)
    frame = analysis.run(rows(20)).frame
    assert frame["status"].tolist() == ["error"] + ["done"] * 19
    assert "json_schema" in formats(provider)[-1]


def test_a_refusal_of_bounds_keeps_the_schema_without_them(provider, analysis_of, rows):
    def anthropic(request):
        asked = json.dumps(request.body.get("response_format"))
        if "json_object" in asked:
            return error(400, "response_format.type: Input should be 'json_schema'")
        if "minimum" in asked:
            fault = "For 'integer' type, properties maximum, minimum are not supported"
            return error(400, f"response_format.json_schema.schema: {fault}")
        return {"stars": 3}

    provider.script = anthropic
    analysis = analysis_of({"stars": {"type": "integer", "min": 1, "max": 5}})
    assert analysis.run(rows(9)).counts["done"] == 9
    assert "json_schema" in formats(provider)[-1]


def test_a_prompt_cut_in_silence_is_an_error(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: completion(VALID, usage=(2048, 5))
    frame = analysis.run(rows(1).assign(text="many words " * 5000)).frame
    assert "cut the prompt to 2,048 tokens" in frame["error"][0]


def test_with_a_fifth_of_replies_faulty_no_row_is_lost_or_misplaced(provider, echo, rows):
    analysis, answer, chance = echo(), provider.script, random.Random(1)
    limit = error(429, "Slow down", headers={"retry-after-ms": "5"})
    faults = [limit, error(500, "Oops"), RESET, HTML, '{"echo": ']
    provider.script = lambda r: chance.choice(faults) if chance.random() < 0.2 else answer(r)
    table = rows(400)
    frame = analysis.run(table).frame
    done = frame["status"] == "done"
    assert done.sum() >= 395
    assert frame["echo"][done].equals(table["text"][done])
    assert (frame["error"][~done] != "").all()


def test_rows_that_are_always_rejected_hold_up_no_new_ones(provider, echo, rows):
    analysis, working = echo(), provider.script
    provider.script = lambda r: error(400, "No") if r.data["text"].endswith("0") else working(r)
    for size in (600, 700):
        assert analysis.start(rows(size)).wait().counts["done"] == size * 0.9


def test_a_key_that_a_reply_echoes_reaches_no_row(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: {"echo": KEY, KEY: 1}
    assert KEY not in analysis.run(rows(1)).frame.to_json()


@pytest.mark.parametrize("reply", [completion("", reasoning_content=VALID), groq(f"So: {VALID}")])
def test_an_answer_in_an_odd_place_is_read(provider, echo, rows, reply):
    analysis = echo()
    provider.script = lambda request: reply
    assert analysis.run(rows(1)).frame["echo"][0] == "a"
    assert len(provider.requests) == 1


def test_a_cut_off_row_leaves_the_users_cap_in_place(provider, echo, rows):
    analysis, answer = echo(model=provider.model(max_tokens=50)), provider.script
    provider.script = lambda r: error(400, LIMIT_REACHED) if "row 0" in r.prompt else answer(r)
    assert analysis.run(rows(9)).counts["done"] == 8
    assert [request.body["max_tokens"] for request in provider.requests] == [50] * 9


@pytest.mark.parametrize("reply", [error(400, LIMIT_REACHED), groq("")])
def test_our_own_cap_grows_when_reasoning_uses_it_up(provider, echo, rows, reply):
    analysis, answer = echo(model=provider.model(prices=(1, 1))), provider.script
    provider.script = lambda r: reply if r.body["max_tokens"] < 5000 else answer(r)
    assert analysis.run(rows(3), max_usd=1).counts["done"] == 3


def test_a_402_for_want_of_a_cap_gets_one(provider, echo, rows):
    analysis, answer = echo(), provider.script
    poor = error(402, "More credits, or fewer max_tokens. You can only afford 3395.", code=402)
    provider.script = lambda r: poor if r.body.get("max_tokens", 65536) > 3395 else answer(r)
    assert analysis.run(rows(9)).counts["done"] == 9


def test_a_402_for_credit_that_calls_in_flight_hold_is_waited_out(provider, echo, rows):
    analysis, held = echo(), {"reason": "in_flight_budget_exhausted"}
    replies = iter([error(402, "Retry later, or add credits.", code=402, metadata=held), VALID])
    provider.script = lambda request: next(replies)
    assert analysis.run(rows(1)).counts["done"] == 1


@pytest.mark.parametrize("status", [500, 403])
def test_bad_rows_are_errors_and_the_run_finishes_each_time(provider, echo, rows, status):
    analysis, answer = echo(), provider.script
    provider.script = lambda r: error(status, "No") if len(r.data["text"]) == 6 else answer(r)
    for _ in range(2):
        counts = analysis.run(rows(70)).counts
        assert (counts["done"], counts["error"]) == (10, 60)
    assert sum(not request.data for request in provider.requests) < 60


def test_a_provider_that_never_answers_stops_the_run_and_blames_no_row(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: error(500, "Down")
    with pytest.raises(toolkit.RunStopped, match="Down") as stop:
        analysis.run(rows(5))
    assert stop.value.result.counts["pending"] == 5


@pytest.mark.parametrize(("row", "context"), [(600, 705), (5, 1000)])
def test_a_second_try_that_lost_its_row_is_no_answer(provider, echo, rows, row, context):
    """The server drops the oldest messages. A short row leaves the count above the first try's."""
    preset = toolkit.Preset("Repeat. " * (650 - row), {"echo": {"type": "string"}})

    def ollama(request):
        system, *others = [len(message["content"].split()) for message in request.messages]
        while system + sum(others) > context and len(others) > 1:
            del others[0]
        text = VALID if request.messages[2:] else "Well, " * (context - 703)
        return completion(text, usage=(system + sum(others), 5))

    analysis = echo(preset=preset)
    provider.script = ollama
    table = rows(1).assign(text="word " * row)
    assert "cut the prompt" in analysis.run(table).frame["error"][0]
    provider.script = lambda r: completion(
        VALID if r.messages[2:] else "?", usage=(len(r.prompt.split()), 5)
    )
    assert analysis.run(table).frame["echo"][0] == "a"
