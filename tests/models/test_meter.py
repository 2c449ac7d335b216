import asyncio
from datetime import UTC, datetime

import genai_prices
import pytest

import toolkit
from tests.provider import RESET, Reply, error
from toolkit.models import Fault, Kind, Meter, Usage, embed, prices_of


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
