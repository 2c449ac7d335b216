"""How many calls may be in flight, how long each may take, and when the next may start."""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from toolkit.models.replies import Fault, Kind

MOST_IN_FLIGHT = 128
_JITTER = 0.02  # seconds of delay that our own process can cause
_MARGIN = 0.98  # of a stated limit, since calls arrive less evenly than they leave
_LONGEST_WAIT = 300
_MOST_STRIKES = 8  # waits in a row for a rate limit, with no answer between them


def now() -> float:
    return asyncio.get_running_loop().time()


class Window:
    """An adaptive limit on the number of calls in flight, which also times them out.

    `size` grows towards `ceiling` while replies stay fast. It shrinks towards `floor` when they
    slow down, which shows that calls are queueing at the server.
    """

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
        self._calls[call] = now()
        if len(self._calls) == 1:
            self._time_oldest()

    def leave(self, call: asyncio.Timeout, *, answered: bool) -> None:
        was_oldest = call is next(iter(self._calls))
        started = self._calls.pop(call)
        if answered:
            self._adapt(now() - started, queued=started < self._oldest_answered_at)
        if was_oldest and answered:
            self._oldest_answered_at = now()
        if was_oldest and self._calls:
            self._time_oldest()
        self._changed.set()

    def halve(self) -> None:
        self.size = max(self._floor, self.size // 2)

    def _time_oldest(self) -> None:
        # A server may take one call at a time, so waiting behind our own calls is not counted.
        call, started = next(iter(self._calls.items()))
        call.reschedule(max(started, self._oldest_answered_at) + self.timeout)

    def _adapt(self, latency: float, queued: bool) -> None:
        self.latency += (latency - self.latency) * (0.2 if self.latency else 1)
        # With none of our calls queued, this latency is the server's own, and the new baseline.
        if self.size == self._floor and not queued:
            self.latency = self.best_latency = latency
        self.best_latency = min(self.best_latency, self.latency)
        if self.latency > 3 * self.best_latency + _JITTER:
            self.size = max(self._floor, self.size - 1)
        elif latency < 1.5 * self.best_latency + _JITTER:
            self.size = min(self.ceiling, self.size + 3)

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


@dataclass(slots=True)
class Ticket:
    """The throttle's record of one call that was sent."""

    number: int
    sent_at: float
    refused: bool = False


class Throttle:
    """Spaces out calls evenly, to stay within a provider's rate limit.

    Bursts are avoided, since a provider may enforce a per-minute limit second by second.

    The allowed rate is read from the provider's headers, or learned from its HTTP 429 (too many
    requests) replies. After several 429s close together, all calls pause, and then resume at the
    rate that the provider had been accepting. A single 429 lowers the rate a little, and successful
    calls raise it again. `portion` is the fraction of the limit that this run may use, when other
    processes share it.
    """

    def __init__(self, portion: float = 1.0) -> None:
        self._portion = portion
        self._stated = {"requests": inf, "tokens": inf}
        self._learned = inf
        self._pace = 1.0
        self._next_start = self._hold_until = self._slowed_at = 0.0
        self._streak = self._strikes = 0
        self._sent: deque[Ticket] = deque(maxlen=2000)
        self._refusals: deque[int] = deque(maxlen=4)

    def spacing(self, tokens: float) -> float:
        """The seconds to leave between a call with this many tokens and the next call."""
        stated = max(1 / self._stated["requests"], tokens / self._stated["tokens"])
        return max(stated / min(self._pace, 1), 1 / (self._learned * self._pace))

    async def wait_for_turn(self) -> None:
        while (wait := max(self._next_start, self._hold_until) - now()) > 0:
            await asyncio.sleep(wait)

    def start(self, tokens: int) -> Ticket:
        # Timers wake a little late. Making up for that keeps the delays from adding up.
        self._next_start = max(self._next_start, now() - 0.016) + self.spacing(tokens)
        self._sent.append(Ticket(self._sent[-1].number + 1 if self._sent else 0, now()))
        return self._sent[-1]

    def read_limits(self, headers: Mapping[str, str]) -> None:
        for unit in self._stated:
            with suppress(ValueError):
                if (limit := float(headers.get(f"x-ratelimit-limit-{unit}", 0))) > 0:
                    self._stated[unit] = limit / 60 * _MARGIN * self._portion

    def accepted(self) -> None:
        self._strikes = 0
        self._streak += 1
        self._pace *= 1 + min(self._streak, 500) / 10_000
        if self._learned == inf or self._pace > 8:
            self._learned, self._pace = inf, min(self._pace, 1)

    def refused(self, ticket: Ticket, fault: Fault) -> None:
        """Slow down later calls, because the call `ticket` got HTTP 429 (too many requests).

        Raises a fatal `Fault` if the provider asks for too long a wait, or keeps refusing.
        """
        ticket.refused = True
        if fault.wait > _LONGEST_WAIT or self._strikes > _MOST_STRIKES:
            when = f"in {fault.wait / 60:.0f} minutes" if fault.wait > 60 else "later"
            raise Fault(Kind.FATAL, f"{fault}. The provider keeps refusing; run again {when}.")
        if ticket.sent_at < self._slowed_at:
            return
        self._streak = 0
        self._refusals.append(ticket.number)
        if len(self._refusals) == 4 and max(self._refusals) - min(self._refusals) < 6:
            self._hold(ticket, fault.wait)
        elif self.spacing(1):
            self._pace *= 0.94
            if self._pace < 0.5:  # half the pace did not help, so pace is not the cause
                self._learned, self._pace = inf, 1.0

    def _hold(self, ticket: Ticket, advice: float) -> None:
        """Pause all calls after repeated rate-limit errors, for at least `advice` seconds.

        The rate at which the provider accepted calls before the refused call `ticket` becomes the
        new rate limit.
        """
        self._slowed_at = now()
        wait = max(advice, min(0.5 * 2**self._strikes, 60))
        self._hold_until = now() + wait
        self._strikes += 1
        self._refusals.clear()
        accepted = [
            sent.sent_at
            for sent in self._sent
            if sent.number < ticket.number and not sent.refused and sent.sent_at > now() - 90
        ]
        if len(accepted) > 4:
            self._learned, self._pace = len(accepted) / max(now() - accepted[0], wait, 1), 1.0
