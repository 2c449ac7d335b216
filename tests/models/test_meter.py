import asyncio
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

import toolkit
from tests.provider import RESET, Reply, completion, error
from toolkit.models import Fault, Kind, Meter, Tokens, Usage, embed, prices_of


@pytest.mark.parametrize(
    ("reply", "billed"),
    [(error(500, "x"), 0), (error(502, "x"), 0), (error(504, "x"), 1), (RESET, 1)],
)
def test_only_a_call_that_may_have_been_served_costs(provider, echo, rows, reply, billed):
    analysis, answer = echo(model=provider.model(prices=(1, 1))), provider.script
    provider.script = lambda request: answer(request) if provider.requests[1:] else reply
    usage = analysis.run(rows(1), max_usd=1).usage
    reported = (usage.input_tokens + usage.output_tokens) / 1e6
    assert usage.unreported == (usage.cost_usd > reported + 1e-9) == billed


def test_a_price_that_depends_on_the_hour_is_the_higher():
    name, url = "deepseek-v4-pro", "https://api.deepseek.com"
    listed = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=url).model
    day = [listed.get_prices(datetime.now(UTC).replace(hour=h)).input_mtok for h in range(24)]
    assert prices_of(toolkit.Model(name, url)).input == max(day) > min(day)


def in_tier(tier):
    reply = completion('{"echo": "a"}', usage=(1000, 100))
    return Reply(reply.body | {"service_tier": tier})


@pytest.mark.parametrize(
    ("asked", "served", "factor"),
    [
        ("priority", "priority", 1.8),
        ("priority", None, 1.8),
        ("priority", "default", 1),
        (None, "priority", 1.8),
        ("flex", "flex", 0.5),
    ],
)
def test_a_call_costs_the_prices_of_the_tier_that_served_it(
    provider, echo, rows, asked, served, factor
):
    analysis = echo(model=provider.model("gpt-5-mini", extra=asked and {"service_tier": asked}))
    provider.script = lambda request: in_tier(served)
    standard = (1000 * 0.25 + 100 * 2) / 1e6
    assert analysis.run(rows(1)).usage.cost_usd == pytest.approx(factor * standard)


def test_the_estimate_and_the_budget_allow_for_a_premium_tier(provider, echo, rows):
    plain, priority = (
        provider.model("gpt-5-mini", extra=extra) for extra in (None, {"service_tier": "priority"})
    )
    estimates = [echo(model=model).estimate(rows(9)).cost_usd[1] for model in (plain, priority)]
    bounds = [Meter(model).highest_cost(500, 50, batch=False) for model in (plain, priority)]
    assert estimates[1] / estimates[0] == pytest.approx(1.8) == bounds[1] / bounds[0]


def test_a_premium_tier_without_listed_prices_has_unknown_ones():
    assert prices_of(toolkit.Model("gpt-3.5-turbo"))
    assert prices_of(toolkit.Model("gpt-3.5-turbo", extra={"service_tier": "priority"})) is None


def test_a_listed_batch_price_counts_where_it_is_not_half():
    listed = next(p for p in providers if p.id == "x-ai").models
    name = next(model.id for model in listed if model.price_variants)
    model, tokens = toolkit.Model(name, "https://api.x.ai/v1"), Tokens(1000, 100)
    ratio = prices_of(model, batch=True).cost(tokens) / prices_of(model).cost(tokens)
    assert ratio == pytest.approx(0.8)


def test_geminis_listed_names_have_prices():
    url = "https://generativelanguage.googleapis.com/v1beta/openai"
    prices = prices_of(toolkit.Model("models/gemini-2.5-flash", url))
    assert prices == prices_of(toolkit.Model("gemini-2.5-flash", url))
    assert not prices.assumed


def test_a_cost_says_when_its_prices_are_assumed(provider, echo, rows):
    own, assumed, unknown = (
        echo(model=model).run(rows(1)).usage
        for model in (
            provider.model("a", prices=(1, 1)),
            provider.model("gpt-4.1"),
            provider.model(),
        )
    )
    assert "assumed" not in own.cost_text()
    assert (own + assumed).cost_text().endswith(" at assumed prices")
    assert (own + assumed).cost_usd == own.cost_usd + assumed.cost_usd
    assert (own + unknown).cost_text() == Usage().cost_text() == "cost unknown"


@pytest.mark.parametrize(
    ("name", "prices", "usd"),
    [
        ("text-embedding-3-small", (5, 9), 0.02),
        ("own", (5, 9), 5),
        ("text-embedding-3-small", (0, 0), 0),
    ],
)
def test_embeddings_are_booked_at_their_own_price(provider, name, prices, usd):
    data = [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]
    replies = iter([error(503, "Busy"), Reply({"data": data, "usage": {"prompt_tokens": 10**6}})])
    provider.routes["/v1/embeddings"] = lambda request: next(replies)
    meter = Meter(model := provider.model(prices=prices), max_usd=1)
    assert asyncio.run(embed(["a", ""], name, model, meter)).tolist() == [[1, 0], [0, 1]]
    assert meter.usage.cost_usd == pytest.approx(usd)


def test_embeddings_keep_to_the_budget(provider):
    model = provider.model(prices=(5, 9))
    with pytest.raises(Fault) as fault:
        asyncio.run(embed(["a"], "own", model, Meter(model, max_usd=0)))
    assert fault.value.kind is Kind.BUDGET
