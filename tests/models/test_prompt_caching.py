import json

import pytest

import toolkit
from tests.provider import Reply, completion, error

LONG_PROMPT = "Judge the review with care. " * 600


def is_marked(request):
    return "prompt_cache_breakpoint" in json.dumps(request.body["messages"][0])


def caching_like_openai():
    """Reuses a prefix only at a breakpoint. By default there is one, after the last message."""
    written = set()

    def script(request):
        system, whole = request.messages[0]["content"], request.prompt
        explicit = request.body.get("prompt_cache_options", {}).get("mode") == "explicit"
        prefix = (system if is_marked(request) else "") if explicit else whole
        details = {"cached_tokens" if prefix in written else "cache_write_tokens": len(prefix) // 4}
        written.add(prefix)
        reply = completion('{"mood": "good"}', usage=(len(whole) // 4, 5))
        reply.body["usage"]["prompt_tokens_details"] = details
        return reply

    return script


def test_a_long_prompt_is_paid_for_in_full_only_once(provider, analysis_of, rows):
    analysis, provider.script = analysis_of(prompt=LONG_PROMPT), caching_like_openai()
    analysis.model = provider.model("gpt-5.6")
    estimate, usage = analysis.estimate(rows(60)), analysis.run(rows(60)).usage
    uncached = toolkit.models.prices_of(analysis.model).input.base * usage.input_tokens / 10**6
    assert usage.cost_usd < 0.15 * float(uncached)
    assert estimate.cost_usd[0] < usage.cost_usd < estimate.cost_usd[1]


@pytest.mark.parametrize(
    ("name", "marked"),
    [("gpt-6-luna", True), ("openai/gpt-5.10", True), ("gpt-5.5", False), ("gpt-35-turbo", False)],
)
def test_only_models_that_know_breakpoints_get_one(provider, analysis_of, rows, name, marked):
    analysis_of(model=name).run(rows(1))
    assert is_marked(provider.requests[0]) == marked
    assert ("prompt_cache_options" in provider.requests[0].body) == marked


def test_a_deployment_gets_one_once_a_reply_names_its_model(provider, analysis_of, rows):
    answer = completion('{"mood": "good"}').body | {"model": "gpt-5.6-sol"}
    provider.script = lambda request: Reply(answer)
    analysis_of(model="our-deployment").run(rows(20))
    assert [is_marked(provider.requests[at]) for at in (0, -1)] == [False, True]


@pytest.mark.parametrize("said", ["Unknown parameter: 'prompt_cache_options'.", "Bad request."])
def test_a_refused_breakpoint_is_dropped_and_is_in_no_cache_key(provider, analysis_of, rows, said):
    provider.script = lambda request: error(400, said) if is_marked(request) else None
    analysis = analysis_of(model="gpt-5.6")
    assert analysis.run(rows(10)).counts["done"] == 10
    assert "json_schema" in provider.requests[-1].body["response_format"]
    provider.script = lambda request: None
    assert analysis.run(rows(10)).usage.requests == 0


def test_one_refused_row_costs_the_others_no_breakpoint(provider, analysis_of, rows):
    provider.script = lambda request: error(400, "No.") if "row 0" in request.prompt else None
    assert analysis_of(model="gpt-5.6").run(rows(30)).counts["done"] == 29
    assert is_marked(next(r for r in provider.requests if "row 29" in r.prompt))
