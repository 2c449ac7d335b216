"""When the next call may start: from the rate-limit headers, or from 429s where there are none."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from toolkit.models.replies import Fault, Kind
from toolkit.waiting import retry_after

_MARGIN = 0.98  # of a stated limit, since calls arrive less evenly than they leave
_LONGEST_WAIT = 300
_MOST_STRIKES = 8
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(slots=True)
class Ticket:
    number: int
    sent_at: float
    refused: bool = False


class Throttle:
    """Spaces calls evenly, since a limit for a minute may be enforced by the second.

    A cluster of 429s is a limit: all calls wait, then go on at the rate that was accepted.
    A lone 429 trims the pace, and answers raise it again. `portion` is this run's part of a
    limit that others share.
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
        """The seconds that a call of this size uses up."""
        stated = max(1 / self._stated["requests"], tokens / self._stated["tokens"])
        return max(stated / min(self._pace, 1), 1 / (self._learned * self._pace))

    async def wait_for_turn(self) -> None:
        while (wait := max(self._next_start, self._hold_until) - time.monotonic()) > 0:
            await asyncio.sleep(wait)

    def start(self, tokens: int) -> Ticket:
        now = time.monotonic()
        # Timers wake a little late; were that not made up, it would add up.
        self._next_start = max(self._next_start, now - 0.016) + self.spacing(tokens)
        self._sent.append(Ticket(self._sent[-1].number + 1 if self._sent else 0, now))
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
        """Slow down after a 429, or give up if waiting cannot help."""
        ticket.refused = True
        if fault.wait > _LONGEST_WAIT or self._strikes > _MOST_STRIKES:
            when = f"in {fault.wait / 60:.0f} minutes" if fault.wait > 60 else "later"
            raise Fault(Kind.FATAL, f"{fault}. It does not let up; run again {when}.")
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
        now = self._slowed_at = time.monotonic()
        wait = max(advice, min(0.5 * 2**self._strikes, 60))
        self._hold_until = now + wait
        self._strikes += 1
        self._refusals.clear()
        accepted = [
            sent.sent_at
            for sent in self._sent
            if sent.number < ticket.number and not sent.refused and sent.sent_at > now - 90
        ]
        if len(accepted) > 4:
            self._learned, self._pace = len(accepted) / max(now - accepted[0], wait, 1), 1.0


def advised_wait(headers: Mapping[str, str]) -> float:
    """The seconds that a refusal asks us to wait, in any of the ways that providers say it."""
    if seconds := retry_after(headers):
        return seconds
    for unit in ("requests", "tokens"):
        if headers.get(f"x-ratelimit-remaining-{unit}") == "0":
            reset = headers.get(f"x-ratelimit-reset-{unit}", "")
            parts = re.findall(r"(\d+(?:\.\d+)?)(ms|[smhd])", reset)
            # This is the time to a full allowance; some of it comes back much sooner.
            return min(60, sum(float(count) * _SECONDS[name] for count, name in parts))
    return 0
