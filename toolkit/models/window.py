"""How many calls may be in flight, and how long each may take."""

import asyncio
from math import inf

MOST_IN_FLIGHT = 128
_JITTER = 0.02  # seconds of our own making, which say nothing of the server


class Window:
    """Widens while replies stay fast, and narrows when they show that calls are queueing."""

    def __init__(self, *, floor: int, ceiling: int, timeout: float) -> None:
        self.ceiling = ceiling
        self.timeout = timeout
        self.size = min(max(floor, 2), ceiling)
        self.latency = 0.0
        self.best_latency = inf
        self._floor = min(floor, ceiling)
        self._calls: dict[asyncio.Timeout, float] = {}
        self._oldest_answered_at = 0.0
        self._changed = asyncio.Event()

    async def wait_for_room(self) -> None:
        while len(self._calls) >= self.size:
            await self._next_change()

    async def wait_until_empty(self) -> None:
        while self._calls:
            await self._next_change()

    def enter(self, call: asyncio.Timeout) -> None:
        self._calls[call] = asyncio.get_running_loop().time()
        if len(self._calls) == 1:
            self._time_oldest()

    def leave(self, call: asyncio.Timeout, *, answered: bool) -> None:
        now = asyncio.get_running_loop().time()
        was_oldest = call is next(iter(self._calls))
        started = self._calls.pop(call)
        if answered:
            self._adapt(now - started)
        if was_oldest and answered:
            self._oldest_answered_at = now
        if was_oldest and self._calls:
            self._time_oldest()
        self._changed.set()

    def halve(self) -> None:
        self.size = max(self._floor, self.size // 2)

    def _time_oldest(self) -> None:
        # A server may take one call at a time, so waiting behind our own calls is not counted.
        call, started = next(iter(self._calls.items()))
        call.reschedule(max(started, self._oldest_answered_at) + self.timeout)

    def _adapt(self, latency: float) -> None:
        self.latency += (latency - self.latency) * (0.2 if self.latency else 1)
        # With no queue of ours, slow is simply how the server is now.
        narrowest = self.size == self._floor and len(self._calls) < self._floor
        self.best_latency = self.latency if narrowest else min(self.best_latency, self.latency)
        if self.latency > 3 * self.best_latency + _JITTER:
            self.size = max(self._floor, self.size - 1)
        elif latency < 1.5 * self.best_latency + _JITTER:
            self.size = min(self.ceiling, self.size + 3)

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
