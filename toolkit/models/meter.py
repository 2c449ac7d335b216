"""Counts what a run spends, and keeps it within its budget.

Before a call, the most that it could cost is reserved. When the reply comes, the real cost is
charged and the reservation is released. A call starts only if its reservation fits the budget.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple, Self

from toolkit.errors import ToolkitError, check_number
from toolkit.messages import Option, bare
from toolkit.models.model import Model
from toolkit.models.prices import Prices, prices_of
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.progress import money


@dataclass
class Usage:
    """What a run used.

    Attributes:
        cost_usd: None if the model's prices are unknown.
        unreported: The calls that may have been billed but reported no usage, such as time-outs.
            Under a budget, the cost includes the most that each could have cost. Without one, it
            includes an estimate of each one's prompt.
        assumed_prices: The endpoint is in no price list, so the model maker's prices were used.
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


class Account:
    """The money spent, and that reserved for calls in flight. Runs on any thread can share one.

    A call made without a budget has no cap on its cost. It reserves an infinite amount, so a run
    that does have a budget waits until that call's cost is known.

    Attributes:
        listeners: Called after each call has ended, on the thread of the run that made it.
    """

    def __init__(self) -> None:
        self.spent = 0.0
        self.listeners: list[Callable[[], object]] = []
        self._reservations: list[float] = []
        self._waiters: list[Future[None]] = []
        self._lock = threading.Lock()

    @property
    def calls_in_flight(self) -> int:
        return len(self._reservations)

    @property
    def committed(self) -> float:
        """Return the US dollars spent so far, plus those reserved for calls that are under way.

        Calls that have no upper limit on their cost are left out.
        """
        with self._lock:
            return self.spent + sum(usd for usd in self._reservations if usd < inf)

    async def reserve(self, usd: float, limit: float | None) -> bool:
        """Reserve `usd` dollars for a call, keeping spent and reserved money within `limit`.

        If there is no room yet, this waits for other calls to end. Returns True once the amount is
        reserved, or False if it can never fit.
        """
        while True:
            with self._lock:
                if limit is None or self.spent + sum(self._reservations) + usd <= limit:
                    self._reservations.append(usd)
                    return True
                if not self._reservations:
                    return False
                released: Future[None] = Future()
                self._waiters.append(released)
            await asyncio.wrap_future(released)

    def release(self, usd: float) -> None:
        with self._lock:
            self._reservations.remove(usd)
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if waiter.set_running_or_notify_cancel():
                waiter.set_result(None)
        for listener in self.listeners:
            listener()

    def charge(self, usd: float) -> None:
        with self._lock:
            self.spent += usd


class Budget(NamedTuple):
    """A limit on what several runs spend together. Give it to each of them as `max_usd`."""

    max_usd: float | None
    account: Account


class Meter:
    """One run's usage, prices and budget."""

    def __init__(self, model: Model, max_usd: float | Budget | None = None) -> None:
        self._model = model
        self._prices_of = cache(partial(prices_of, model))
        self._tiers_seen: set[str] = set()
        self.prices = prices_of(model)
        self.usage = Usage(cost_usd=0.0 if self.prices else None)
        self.account = max_usd.account if isinstance(max_usd, Budget) else Account()
        self.set_budget(max_usd)

    @property
    def max_usd(self) -> float | None:
        """The most that this run may spend in total, in US dollars, or None if there is no limit.

        If the budget is shared, what the other runs have spent is subtracted.
        """
        if self._limit is None:
            return None
        return max(0.0, self._limit - self._spent_by_others())

    def set_budget(self, max_usd: float | Budget | None) -> None:
        """Set the spending limit, in US dollars. None means no limit.

        A number limits this run alone. A `Budget` limits the total of all the runs that share it.
        """
        given = max_usd.max_usd if isinstance(max_usd, Budget) else max_usd
        limit = check_number("max_usd", given, least=0)
        if limit is not None and self.prices is None:
            raise ToolkitError(
                bare("max_usd"),
                f" cannot be enforced, as the prices of {self._model.name!r} are unknown. "
                "Give them in USD per million tokens with ",
                Option("prices", python="toolkit.Model(..., prices=(input, output))"),
                ".",
            )
        if limit is not None and not isinstance(max_usd, Budget):
            limit += self._spent_by_others()
        self._limit: float | None = limit

    def highest_cost(self, input_tokens: int, output_tokens: int, *, batch: bool) -> float:
        """Return the most that a chat call with these token counts can cost, in US dollars.

        Prices differ by the provider's service tier, so the most expensive tier seen in this run is
        assumed. With `batch`, the Batch API's prices apply.
        """
        tiers = (self._chat_prices(tier, batch) for tier in (None, *self._tiers_seen))
        return max((p.highest_cost(input_tokens, output_tokens) for p in tiers if p), default=0.0)

    async def reserve(self, usd: float, *, already_sent: bool = False) -> float:
        """Reserve `usd`, the most that a call can cost, and return the amount to pass to `release`.

        Raises a `Fault` if the budget cannot cover it. The budget is not enforced for a call that
        an earlier run has `already_sent` in a batch.
        """
        if self._limit is None and usd:
            usd = inf
        if not await self.account.reserve(usd, None if already_sent else self._limit):
            assumed = " at assumed prices" if self.usage.assumed_prices else ""
            raise Fault(
                Kind.BUDGET,
                f"The budget of ${self._limit:g} is reached: {money(self.account.spent)}{assumed} "
                f"is spent, and the next call could cost {money(usd)}. Raise ",
                bare("max_usd"),
                " to go on.",
            )
        return usd

    def release(self, reserved: float) -> None:
        self.account.release(reserved)

    def charge_chat(self, tokens: Tokens, *, batch: bool) -> None:
        """Charge a chat call at the prices of the service tier that served it."""
        if tokens.tier:
            self._tiers_seen.add(tokens.tier)
        self.charge(tokens, self._chat_prices(tokens.tier, batch))

    def charge(self, tokens: Tokens, prices: Prices | None) -> None:
        self.usage.input_tokens += tokens.input
        self.usage.output_tokens += tokens.output
        if prices:
            self._add_cost(prices.cost(tokens), prices)

    def charge_unreported(self, reserved: float, likely: Tokens, prices: Prices | None) -> None:
        """Add the cost of a call whose reply gave no token counts.

        If the run has a budget, the whole amount that was `reserved` for the call is charged.
        Otherwise the cost is computed from `likely`, an estimate of its tokens.
        """
        self.usage.unreported += 1
        if prices:
            self._add_cost(reserved if reserved < inf else prices.cost(likely), prices)

    def _chat_prices(self, tier: str | None, batch: bool) -> Prices | None:
        return self.prices and (self._prices_of(batch=batch, tier=tier) or self.prices)

    def _add_cost(self, usd: float, prices: Prices) -> None:
        self.usage.cost_usd = (self.usage.cost_usd or 0.0) + usd
        self.usage.assumed_prices |= prices.assumed
        self.account.charge(usd)

    def _spent_by_others(self) -> float:
        return round(self.account.spent - (self.usage.cost_usd or 0.0), 12)
