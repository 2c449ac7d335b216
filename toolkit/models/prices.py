"""What tokens cost: the user's own prices, or the list that ships with genai-prices."""

from typing import Any, NamedTuple

from toolkit.models.model import Model
from toolkit.models.replies import Tokens


class Prices(NamedTuple):
    """USD per million tokens. Each is a number, or tiers by the length of the prompt."""

    input: Any
    output: Any
    cached: Any
    written: Any

    def cost(self, tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cached - tokens.written
        counts = (fresh, tokens.output, tokens.cached, tokens.written)
        return sum(n * _rate(p, tokens.input) for n, p in zip(counts, self, strict=True)) / 1e6

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """The dearest that such a call can be: some providers charge more to fill their cache."""
        plain = Tokens(input_tokens, output_tokens)
        return max(self.cost(plain), self.cost(plain._replace(written=input_tokens)))


def prices_of(model: Model) -> Prices | None:
    """None where they are unknown."""
    if model.prices or model.is_local:
        price_in, price_out = model.prices or (0.0, 0.0)
        return Prices(price_in, price_out, price_in, price_in)
    listed = _listed(model)
    if listed is None or listed.input_mtok is None or listed.output_mtok is None:
        return None
    price_in, price_out = listed.input_mtok, listed.output_mtok
    cached, written = listed.cache_read_mtok, listed.cache_write_mtok
    return Prices(price_in, price_out, cached or price_in, written or price_in)


def _listed(model: Model) -> Any:
    import genai_prices  # slow to load, and not needed with the user's own prices

    # A company's gateway is in no list; it passes calls on to the model's maker.
    for address in (model.address, None):
        try:
            usage = genai_prices.Usage()
            return genai_prices.calc_price(usage, model.name, provider_api_url=address).model_price
        except LookupError:
            continue
    return None


def _rate(price: Any, input_tokens: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(reached[-1] if reached else price.base)
