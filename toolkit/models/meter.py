"""What tokens cost, what a run spends, and the budget that holds it."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from toolkit.errors import ToolkitError, check_number
from toolkit.models.model import OPENAI, Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.progress import money


class Prices(NamedTuple):
    """USD per million tokens, each a number or tiers. `assumed`: the address lists no prices."""

    input: Any
    output: Any
    cached: Any = None
    written: Any = None
    assumed: bool = False

    def cost(self, tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cached - tokens.written
        counts = (fresh, tokens.output, tokens.cached, tokens.written)
        prices = (self.input, self.output, self.cached or self.input, self.written or self.input)
        return sum(n * _rate(p, tokens.input) for n, p in zip(counts, prices, strict=True)) / 1e6

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """The dearest that such a call can be: some providers charge more to fill their cache."""
        plain = Tokens(input_tokens, output_tokens)
        return max(self.cost(plain), self.cost(plain._replace(written=input_tokens)))


def prices_of(model: Model) -> Prices | None:
    """The user's own prices, else the listed ones; None where they are unknown."""
    if model.prices or model.is_local:
        return Prices(*model.prices or (0.0, 0.0))
    listed = _listed(model.name, model.address)
    return listed if listed and listed.output is not None else None


def embedding_prices(name: str, model: Model) -> Prices | None:
    """Those of the embedding model `name`; if it is in no list, `model`'s, which err high."""
    chat = prices_of(model)
    if chat is None or not chat.input:
        return chat
    return (_listed(name, model.address) or chat._replace(assumed=True))._replace(output=0)


def _listed(name: str, address: str) -> Prices | None:
    import genai_prices  # slow to load, and not needed with the user's own prices

    name, usage = name.removeprefix("models/"), genai_prices.Usage()
    hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(24)]
    # A company's gateway is in no list; it passes calls on to the model's maker.
    for seller in (address, None, OPENAI):
        with suppress(LookupError):
            listed = genai_prices.calc_price(usage, name, provider_api_url=seller).model
            dearest = max(map(listed.get_prices, hours), key=lambda p: _rate(p.input_mtok or 0, 0))
            caching = (dearest.cache_read_mtok, dearest.cache_write_mtok)
            prices = Prices(dearest.input_mtok, dearest.output_mtok, *caching, seller != address)
            return None if prices.input is None else prices
    return None


def _rate(price: Any, input_tokens: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(reached[-1] if reached else price.base)


@dataclass
class Usage:
    """What a run used. `cost_usd` is None where prices are unknown.

    `unreported` counts calls that may be billed but came with no usage: they are in the cost at
    their reservation under a budget, and otherwise at an estimate of their prompt.
    """

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    cache_hits: int = 0
    unreported: int = 0
    seconds: float = 0.0
    assumed_prices: bool = False

    def __add__(self, other: Self) -> "Usage":
        pairs = {name: (mine, getattr(other, name)) for name, mine in asdict(self).items()}
        sums: dict[str, Any] = {
            name: None if None in pair else sum(pair) for name, pair in pairs.items()
        }
        sums["assumed_prices"] = self.assumed_prices or other.assumed_prices
        return Usage(**sums)

    def cost_text(self) -> str:
        """The cost in words: "$1.20", "$1.20 at assumed prices" or "cost unknown"."""
        if self.cost_usd is None:
            return "cost unknown"
        return money(self.cost_usd) + (" at assumed prices" if self.assumed_prices else "")


class Meter:
    """Before a call, the most that it can cost is set aside; after it, its real cost is booked."""

    def __init__(self, model: Model, max_usd: float | None = None) -> None:
        self._model = model
        self.prices = prices_of(model)
        self.usage = Usage(cost_usd=0.0 if self.prices else None)
        self._reservations: list[float] = []
        self._waiters: list[asyncio.Future[None]] = []
        self.set_budget(max_usd)

    def set_budget(self, max_usd: float | None) -> None:
        max_usd = check_number("max_usd", max_usd, least=0)
        if max_usd is not None and self.prices is None:
            raise ToolkitError(
                f"max_usd cannot be kept, as the prices of {self._model.name!r} are unknown. "
                "Give them in USD per million tokens: toolkit.Model(..., prices=(input, output))."
            )
        self.max_usd = max_usd

    async def wait_for_room(self, usd: float) -> None:
        """Return once `usd` fits beside the calls in flight."""
        spent = self.usage.cost_usd or 0.0
        while self.max_usd is not None and spent + sum(self._reservations) + usd > self.max_usd:
            if not self._reservations:
                raise Fault(
                    Kind.BUDGET,
                    f"The budget of ${self.max_usd:g} is reached: {self.usage.cost_text()} is "
                    f"spent, and the next call could cost {money(usd)}. Raise max_usd to go on.",
                )
            released = asyncio.get_running_loop().create_future()
            self._waiters.append(released)
            await asyncio.shield(released)
            spent = self.usage.cost_usd or 0.0

    def reserve(self, usd: float) -> None:
        self.usage.requests += 1
        self._reservations.append(usd)

    def release(self, usd: float) -> None:
        self._reservations.remove(usd)
        while self._waiters:
            self._waiters.pop().set_result(None)

    def book(self, tokens: Tokens, prices: Prices | None = None, discount: float = 1.0) -> None:
        self.usage.input_tokens += tokens.input
        self.usage.output_tokens += tokens.output
        if prices := prices or self.prices:
            self._charge(prices.cost(tokens) * discount, prices)

    def book_unreported(self, reserved: float, likely: Tokens) -> None:
        self.usage.unreported += 1
        if self.prices:
            self._charge(reserved or self.prices.cost(likely), self.prices)

    def _charge(self, usd: float, prices: Prices) -> None:
        self.usage.cost_usd = (self.usage.cost_usd or 0.0) + usd
        self.usage.assumed_prices |= prices.assumed
