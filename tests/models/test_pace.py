import threading
import time
from email.utils import formatdate

import pytest

from tests.provider import completion, error
from toolkit.models.throttle import advised_wait


class Allowance:
    """So much a second, refused requests included."""

    def __init__(self, per_second):
        self.per_second = self.left = per_second
        self.at, self.refused, self.lock = time.monotonic(), 0, threading.Lock()

    def take(self, amount):
        with self.lock:
            now = time.monotonic()
            self.left = min(self.per_second, self.left + (now - self.at) * self.per_second)
            self.at, allowed = now, self.left >= amount
            self.left -= amount * allowed
            self.refused += not allowed
            return allowed


def test_concurrency_opens_by_itself_up_to_its_ceiling(provider, echo, rows):
    provider.latency = 0.3
    echo(model=provider.model(concurrency=7)).run(rows(40))
    assert provider.most_in_flight == 7
    echo().run(rows(200))
    assert provider.most_in_flight > 14


def test_a_server_that_takes_one_call_at_a_time_is_not_flooded(provider, echo, rows):
    analysis, turn = echo(model=provider.model(timeout=1)), threading.Lock()

    def one_at_a_time(request):
        with turn:
            time.sleep(0.1)

    provider.script = one_at_a_time
    assert analysis.run(rows(30)).counts["done"] == len(provider.requests) == 30
    assert provider.most_in_flight < 15


@pytest.mark.parametrize(
    ("headers", "most_refused"),
    [
        ({"x-ratelimit-limit-requests": 1800}, 3),
        ({"x-ratelimit-limit-requests": 60_000, "x-ratelimit-limit-tokens": 1800 * 500}, 3),
        ({}, 40),
    ],
)
def test_the_pace_follows_the_headers_or_else_the_refusals(
    provider, echo, rows, headers, most_refused
):
    analysis, allowance = echo(model=provider.model(max_tokens=500)), Allowance(30)

    def limited(request):
        reply = completion('{"echo": "a"}') if allowance.take(1) else error(429, "Slow down")
        reply.headers = headers
        return reply

    provider.script = limited
    assert analysis.run(rows(100)).counts["done"] == 100
    assert allowance.refused <= most_refused


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "20", "retry-after": "9"}, 0.02),
        ({"retry-after": "1.5"}, 1.5),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "0m3.5s"}, 3.5),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "20ms"}, 0.02),
        ({"retry-after": "soon"}, 0),
    ],
)
def test_every_way_to_say_wait_is_read(headers, seconds):
    assert advised_wait(headers) == pytest.approx(seconds)


def test_a_wait_may_be_a_date():
    later = formatdate(time.time() + 600, usegmt=True)
    assert advised_wait({"retry-after": later}) == pytest.approx(600, abs=30)
