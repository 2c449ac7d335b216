import json

import pandas as pd
import pytest

import toolkit
from tests.provider import completion

PRICES = (1000, 10_000)  # so that a token in costs $0.001, and one out $0.01


def test_the_estimate_is_net_of_duplicates_blanks_and_the_cache(provider, echo, rows):
    analysis = echo(model=provider.model(prices=PRICES))
    table = pd.concat([rows(30), rows(30), pd.DataFrame({"text": [None]})])
    first = analysis.estimate(table)
    assert (first.rows, first.skipped, first.requests, first.seconds) == (61, 1, 30, None)
    assert not provider.requests
    analysis.run(table, limit=5)
    second = analysis.estimate(table)
    assert (second.requests, second.cached) == (25, 5)
    assert 0 < second.seconds[0] <= second.seconds[1]
    assert second.cost_usd[0] < analysis.run(table).usage.cost_usd < second.cost_usd[1]
    assert "No requests" in repr(analysis.estimate(table))


def test_a_trial_shows_the_estimate_what_reasoning_costs(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: completion('{"echo": "a"}', usage=(100, 900))
    analysis.run(rows(5))
    assert analysis.estimate(rows(15)).output_tokens == 9000


def test_known_models_have_prices_and_others_refuse_a_budget(provider, echo, rows):
    assert echo(model=provider.model("gpt-4.1-mini")).run(rows(1)).usage.cost_usd > 0
    assert echo().run(rows(1)).usage.cost_usd is echo().estimate(rows(2)).cost_usd is None
    with pytest.raises(toolkit.ToolkitError, match="prices of 'mock' are unknown"):
        echo().run(rows(1), max_usd=1)


@pytest.mark.parametrize("reports_usage", [True, False])
def test_the_budget_is_never_overspent(provider, echo, rows, reports_usage):
    analysis, bills = echo(model=provider.model(prices=PRICES, max_tokens=100)), []

    def reasoning_up_to_the_cap(request):
        usage = (len(request.prompt) // 3, request.body["max_tokens"])
        bills.append(usage[0] * 0.001 + usage[1] * 0.01)
        return completion('{"echo": "a"}', usage=usage if reports_usage else None)

    provider.script, provider.latency = reasoning_up_to_the_cap, 0.02
    job = analysis.start(rows(100), max_usd=30)
    with pytest.raises(toolkit.RunStopped, match="budget of \\$30 is reached") as stop:
        job.result()
    assert 15 < sum(bills) <= stop.value.result.usage.cost_usd + 1e-9 <= 30
    assert stop.value.result.counts["done"] == len(bills)
    job.retry(max_usd=200)
    assert job.result().counts["done"] == len(bills) == 100


def test_our_own_cap_is_outside_the_cache_key_and_grows_for_reasoning(provider, echo, rows):
    preset = toolkit.Preset("?", {"ok": {"type": "boolean"}})
    analysis = echo(preset=preset, model=provider.model(prices=(1, 1)))

    def reasons_for_900_tokens(request):
        cap = request.body["max_tokens"]
        if cap < 900:
            return completion("", finish="length", usage=(100, cap))
        return completion(json.dumps({"ok": True}), usage=(100, 900))

    provider.script = reasons_for_900_tokens
    assert analysis.run(rows(10), max_usd=1).counts["done"] == 10
    assert analysis.run(rows(10)).usage.requests == 0
