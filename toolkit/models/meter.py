"""Counts what a run spends, and holds it within its budget."""

import asyncio
from dataclasses import dataclass

from toolkit.errors import ToolkitError, check_number
from toolkit.models.model import Model
from toolkit.models.prices import prices_of
from toolkit.models.replies import Fault, Kind, Tokens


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


class Meter:
    """Before a call, the most that it can cost is set aside; after it, its real cost is booked."""

    def __init__(self, model: Model, max_usd: float | None = None) -> None:
        self._model = model
        self.prices = prices_of(model)
        self.usage = Usage(cost_usd=0.0 if self.prices else None)
        self._reservations: list[float] = []
        self._released: asyncio.Future[None] | None = None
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
        """Return once `usd` fits beside the calls in flight. One caller waits at a time."""
        spent = self.usage.cost_usd or 0.0
        while self.max_usd is not None and spent + sum(self._reservations) + usd > self.max_usd:
            if not self._reservations:
                raise Fault(
                    Kind.BUDGET,
                    f"The budget of ${self.max_usd:g} is reached: ${spent:.4f} is spent, and the "
                    f"next call could cost ${usd:.4f}. Raise max_usd to go on.",
                )
            self._released = asyncio.get_running_loop().create_future()
            await self._released
            spent = self.usage.cost_usd or 0.0

    def reserve(self, usd: float) -> None:
        self.usage.requests += 1
        self._reservations.append(usd)

    def release(self, usd: float) -> None:
        self._reservations.remove(usd)
        if self._released and not self._released.done():
            self._released.set_result(None)

    def book(self, tokens: Tokens, *, discount: float = 1.0) -> None:
        self.usage.input_tokens += tokens.input
        self.usage.output_tokens += tokens.output
        if self.prices:
            self._charge(self.prices.cost(tokens) * discount)

    def book_unreported(self, reserved: float, likely: Tokens) -> None:
        self.usage.unreported += 1
        if self.prices:
            self._charge(self.prices.cost(likely) if self.max_usd is None else reserved)

    def _charge(self, usd: float) -> None:
        self.usage.cost_usd = (self.usage.cost_usd or 0.0) + usd
