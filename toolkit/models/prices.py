"""What a model's tokens cost: the user's own prices, or those listed by genai-prices."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from toolkit.models.model import OPENAI, Model
from toolkit.models.replies import Tokens

_BATCH_DISCOUNT = 0.5  # the usual one, taken where no batch price is listed
# The request settings that choose a price list, and the values that cost more than the standard.
_PRICED_SETTINGS = ("service_tier", "speed")
_PREMIUM = ("priority", "fast", "ultrafast", "performance")


class Prices(NamedTuple):
    """USD per million tokens. Each is a number, or tiers that depend on the prompt's length.

    Attributes:
        cached: For input that is read from the provider's prompt cache.
        written: For input that is written to that cache.
        assumed: The endpoint is in no price list, so these are the model maker's prices.
        factor: Multiplies all of them.
    """

    input: Any
    output: Any
    cached: Any = None
    written: Any = None
    assumed: bool = False
    factor: float = 1.0

    def cost(self, tokens: Tokens) -> float:
        plain = tokens.input - tokens.cached - tokens.written
        counts = (plain, tokens.output, tokens.cached, tokens.written)
        prices = (self.input, self.output, self.cached or self.input, self.written or self.input)
        total = sum(n * _rate(p, tokens.input) for n, p in zip(counts, prices, strict=True))
        return self.factor * total / 1e6

    def highest_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call of this size can cost, if all its input is written to the cache."""
        plain = Tokens(input_tokens, output_tokens)
        return max(self.cost(plain), self.cost(plain._replace(written=input_tokens)))


def prices_of(model: Model, *, batch: bool = False, tier: str | None = None) -> Prices | None:
    """The user's own prices, or else the listed ones. None if they are unknown.

    Args:
        model: The model. A `service_tier` in its `extra` settings chooses that tier's prices.
        batch: Give the prices of the Batch API.
        tier: The service tier that a reply says was used, in place of the one asked for.
    """
    if model.prices or model.is_local:
        return Prices(*model.prices or (0.0, 0.0), factor=_BATCH_DISCOUNT if batch else 1.0)
    extra = model.extra or {}
    context = {name: str(extra[name]) for name in _PRICED_SETTINGS if name in extra}
    if batch:
        context = {"processing": "batch"}
    elif tier:
        context["service_tier"] = tier
    listed = _listed(model.name, model.address, context)
    return listed if listed and listed.output is not None else None


def embedding_prices(name: str, model: Model) -> Prices | None:
    """Return the prices of the embedding model `name` at `model`'s endpoint.

    If it is in no price list, the input price of the chat model `model` is used, which is higher.
    """
    chat = prices_of(model)
    if chat is None or not chat.input:
        return chat
    return (_listed(name, model.address, {}) or chat._replace(assumed=True))._replace(output=0)


def _listed(name: str, address: str, context: dict[str, str]) -> Prices | None:
    """Look up a model's prices in genai-prices, or return None if it is not listed.

    The prices at `address` are tried first. Gateways are not listed, so the model maker's are next.
    """
    import genai_prices  # slow to load, and not needed with the user's own prices

    name, usage = name.removeprefix("models/"), genai_prices.Usage()
    for seller in (address, None, OPENAI):
        with suppress(LookupError):
            entry = genai_prices.calc_price(usage, name, provider_api_url=seller).model
            variants = {pair for each in entry.price_variants or () for pair in each.when.items()}
            unlisted = {value for _, value in context.items() - variants}
            if not unlisted.isdisjoint(_PREMIUM):
                continue  # the standard prices would be too low
            prices = _highest_of_the_day(entry, context)._replace(
                assumed=seller != address, factor=_BATCH_DISCOUNT if "batch" in unlisted else 1.0
            )
            return None if prices.input is None else prices
    return None


def _highest_of_the_day(entry: Any, context: dict[str, str]) -> Prices:
    """Return a model's prices at the most expensive hour, as some vary with the time of day."""
    hours = (datetime.now(UTC) + timedelta(hours=hour) for hour in range(24))
    listed = (entry.get_prices(hour, context) for hour in hours)
    top = max(listed, key=lambda prices: _rate(prices.input_mtok or 0, 0))
    return Prices(top.input_mtok, top.output_mtok, top.cache_read_mtok, top.cache_write_mtok)


def _rate(price: Any, input_tokens: int) -> float:
    """Return a price as a number. For a tiered price, use the tier for `input_tokens`."""
    if not hasattr(price, "tiers"):
        return float(price)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(reached[-1] if reached else price.base)
