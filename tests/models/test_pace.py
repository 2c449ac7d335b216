"""The client against a simulated server, on a clock that jumps instead of waiting."""

import asyncio
import json
import time
from email.utils import formatdate

import httpx2
import pytest

import toolkit
from tests.provider import completion, error
from toolkit.models import Client, Fault, Kind, Meter, Request
from toolkit.models.pace import now
from toolkit.models.replies import advised_wait


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.clock, self._selector.select = 1000.0, self._jump

    def time(self):
        return self.clock

    def _jump(self, timeout):
        assert timeout is not None, "nothing is left to wait for"
        self.clock += timeout + 1e-6
        return []


class Run:
    """`serve` is an async function of a row's text (or a probe's), which gives a `Reply`."""

    def __init__(self, serve, rows, **settings):
        model = toolkit.Model("mock", "http://127.0.0.1/v1", **settings)
        self.serve, self.meter, self.gate = serve, Meter(model), asyncio.Event()
        self.client = Client(model, self.meter, self.gate)
        self.client.connection.send, self.client.connection.reached = self._send, True
        self.in_flight = self.most_in_flight = self.calls = self.done = 0
        self.faults, self.waits = [], set()
        with asyncio.Runner(loop_factory=JumpingLoop) as runner:
            runner.run(self._all(iter(range(rows))))

    async def _all(self, rows):
        self.gate.set()
        await asyncio.gather(*(self._work(rows) for _ in range(self.client.capacity)))
        self.seconds = now() - 1000

    async def _work(self, rows):
        for row in rows:
            try:
                await self.client.ask(Request([{"role": "user", "content": f"row {row}"}]))
                self.done += 1
            except Fault as fault:
                self.faults.append(fault)
                if fault.stops_run:
                    return

    async def _send(self, method, path, content):
        self.calls += 1
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        self.waits.add(self.client.waiting)
        try:
            reply = await self.serve(json.loads(content)["messages"][-1]["content"])
        finally:
            self.in_flight -= 1
        return httpx2.Response(reply.status, json=reply.body, headers=reply.headers)


async def answer(text, seconds=0.3):
    await asyncio.sleep(seconds)
    return completion(text)


def test_concurrency_opens_by_itself_up_to_its_ceiling():
    assert Run(answer, 40, concurrency=7).most_in_flight == 7
    assert Run(answer, 500).most_in_flight == 128


def test_a_server_that_takes_one_call_at_a_time_is_not_flooded():
    turn = asyncio.Lock()

    async def one_at_a_time(text):
        async with turn:
            return await answer(text, 10)

    run = Run(one_at_a_time, 60, timeout=15)
    assert run.done == run.calls == 60
    assert run.most_in_flight < 15


@pytest.mark.parametrize(
    ("headers", "most_refused"),
    [
        ({"x-ratelimit-limit-requests": "1800"}, 0),
        ({"x-ratelimit-limit-requests": "60000", "x-ratelimit-limit-tokens": "900000"}, 0),
        ({}, 150),
    ],
)
def test_the_pace_follows_the_headers_or_else_the_refusals(headers, most_refused):
    left, at = 30, 1000

    async def thirty_a_second(text):
        nonlocal left, at
        left, at = min(30, left + (now() - at) * 30), now()
        left -= (allowed := left >= 1)
        reply = await answer(text) if allowed else error(429, "Slow down")
        reply.headers = headers
        return reply

    run = Run(thirty_a_second, 1000, max_tokens=500)
    assert run.done == 1000
    assert run.calls - run.done <= most_refused
    assert run.seconds < 1.5 * 1000 / 30


def outage(seconds, fault):
    async def serve(text):
        return await fault() if 1002 < now() < 1002 + seconds else await answer(text)

    return serve


async def refuse():
    return error(503, "Down")


async def vanish():
    raise Fault(Kind.UNREACHABLE, "Cannot reach it.", billed=False)


@pytest.mark.parametrize("seconds", [14, 120, 590])
@pytest.mark.parametrize("fault", [refuse, vanish, lambda: answer("late", 10_000)])
def test_a_run_that_has_had_answers_waits_out_an_outage(seconds, fault):
    run = Run(outage(seconds, fault), 800)
    assert (run.done, run.faults, run.client.waiting) == (800, [], "")
    assert run.seconds < seconds + 150
    if seconds > 500 or (seconds > 100 and fault in (refuse, vanish)):
        assert any("up to 10 minutes" in text for text in run.waits)


def test_a_provider_that_starts_to_fail_is_not_flooded():
    failed = []

    async def fail():
        failed.append(now())
        await asyncio.sleep(0.02)
        return error(500, "Down")

    run = Run(outage(60, fail), 3000)
    assert (run.done, run.faults) == (3000, [])
    assert len(failed) <= run.most_in_flight + 20


def test_after_ten_minutes_the_run_stops_and_blames_no_row():
    run = Run(outage(10_000, refuse), 800, concurrency=4)
    assert all(fault.stops_run and "10 minutes" in str(fault) for fault in run.faults)
    assert 600 < run.seconds < 660


def test_bad_rows_beside_an_outage_are_the_only_errors():
    async def serve(text):
        return await (refuse() if text.endswith("0") else outage(120, refuse)(text))

    run = Run(serve, 2000)
    assert (run.done, len(run.faults)) == (1800, 200)
    assert not any(fault.stops_run for fault in run.faults)
    assert run.seconds < 300


def test_a_gate_that_raises_leaves_nothing_reserved():
    class Closed:
        async def wait(self):
            raise InterruptedError

    model = toolkit.Model("mock", "http://127.0.0.1/v1", prices=(1, 1))
    meter = Meter(model, max_usd=1)
    with pytest.raises(InterruptedError):
        asyncio.run(Client(model, meter, Closed()).ask(Request([])))
    assert meter.account.calls_in_flight == meter.usage.requests == 0


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "20", "retry-after": "9"}, 0.02),
        ({"retry-after": "1.5"}, 1.5),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "0m3.5s"}, 3.5),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "20ms"}, 0.02),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "nan"}, 0),
    ],
)
def test_every_way_to_say_wait_is_read(headers, seconds):
    assert advised_wait(headers) == pytest.approx(seconds)


def test_a_wait_may_be_a_date():
    later = formatdate(time.time() + 600, usegmt=True)
    assert advised_wait({"retry-after": later}) == pytest.approx(600, abs=30)


@pytest.mark.parametrize("said", ["'retrydelay': '57s'", "please retry in 57.0s."])
def test_a_wait_may_be_in_the_body(said):
    assert advised_wait({}, said) == 57
