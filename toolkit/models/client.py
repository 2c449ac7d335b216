"""One paced, metered and patient line to a model."""

import asyncio
import json
import random
from collections import Counter
from typing import Any, NamedTuple, Protocol

import httpx2
import openai

from toolkit.models import local, replies
from toolkit.models.connection import NETWORK_ERRORS, connect, network_fault
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request, Requests
from toolkit.models.throttle import Throttle, Ticket, advised_wait
from toolkit.models.truncation import TruncationCheck
from toolkit.models.window import MOST_IN_FLIGHT, Window

BACKOFF = 0.5  # seconds before the second try; it doubles
# Time-outs and garbled replies may be billed, so they get fewer tries.
_TRIES = {Kind.SERVER: 6, Kind.UNREACHABLE: 6, Kind.TIMEOUT: 3, Kind.GARBLED: 3}


class Gate(Protocol):
    """Asked before each call. It may hold the call back, or raise to call it off."""

    async def wait(self) -> object: ...


class Call(NamedTuple):
    request: Request
    ticket: Ticket
    body: dict[str, Any]
    reserved: float
    prompt_tokens: int
    version: int
    cap: int | None


class Again(Exception):
    """Send the request again after `wait` seconds; the row is not to blame."""

    def __init__(self, wait: float = 0) -> None:
        self.wait = wait


class Client:
    """Turns messages into the text of a whole answer, or raises the `Fault` that prevents it.

    `waiting` is what the run is waiting for, if anything.
    Making a client for the embedded model starts it.
    """

    waiting = ""
    discount = 1.0
    most_failures_in_a_row: float = 50

    def __init__(
        self,
        model: Model,
        meter: Meter,
        gate: Gate,
        portion: float = 1.0,
    ) -> None:
        self.sdk = connect(model)
        self._url = f"{self.sdk.base_url}chat/completions"  # the SDK would join it for each call
        self._model, self._meter, self._gate = model, meter, gate
        self.requests = Requests(model, capped=model.is_local or meter.max_usd is not None)
        slots = local.SLOTS if model.is_local else None
        self.window = Window(
            floor=slots or 1,
            ceiling=max(1, int((model.concurrency or slots or MOST_IN_FLIGHT) * portion)),
            timeout=model.timeout or (900 if model.is_local else 120),
        )
        # Twice the calls in flight, so that rows waiting to try again hold up no others.
        self.capacity = 2 * self.window.ceiling
        self.throttle = Throttle(portion)
        self._truncation = TruncationCheck(self._count_tokens, may_cut=self.requests.quirks.may_cut)
        self._turnstile = asyncio.Lock()
        self._reached = self._accepted = False
        self._failures_in_a_row = 0

    async def ask(self, request: Request) -> str:
        try:
            text, tokens = await self._persist(request)
            await self._truncation.check(request, tokens)
        except Fault as fault:
            raise self._final(fault) from None
        self._failures_in_a_row, self._accepted = 0, True
        key = self.sdk.api_key
        # A short placeholder, such as "lm-studio", may well be a word of the answer.
        return text.replace(key, "[key]") if len(key) >= 20 else text

    async def hang_up(self, *, finished: bool) -> None:
        """Close the line. How the run ended matters only where calls outlive it."""
        await self.sdk.close()

    def _final(self, fault: Fault) -> Fault:
        kind, message = fault.kind, replies.without_key(str(fault), self.sdk.api_key)
        # Once such a request has been answered, a rejection is about its row.
        proven = self._accepted or self._meter.usage.cache_hits
        self._failures_in_a_row += kind in _TRIES or (kind is Kind.REJECTED and not proven)
        if self._failures_in_a_row >= self.most_failures_in_a_row:
            return Fault(Kind.FATAL, f"Every call is failing. The last one: {message}")
        return Fault(Kind.FATAL if kind is Kind.UNREACHABLE else kind, message)

    async def _count_tokens(self, request: Request) -> Tokens | None:
        return (await self._persist(request, probe=True))[1]

    async def _persist(self, request: Request, probe: bool = False) -> tuple[str, Tokens | None]:
        failures: Counter[Kind] = Counter()
        while True:
            try:
                return await self._try(request, probe)
            except Again as again:
                await asyncio.sleep(again.wait)
            except Fault as fault:
                failures[fault.kind] += 1
                never_there = fault.kind is Kind.UNREACHABLE and not self._reached
                if never_there or failures[fault.kind] >= _TRIES.get(fault.kind, 1):
                    raise
                await self._back_off(failures[fault.kind], fault.wait)

    async def _back_off(self, tries: int, advice: float) -> None:
        self.window.halve()
        pause = BACKOFF * 2 ** (tries - 1) * random.uniform(0.75, 1)
        await asyncio.sleep(max(pause, min(advice, 60)))

    async def _try(self, request: Request, probe: bool) -> tuple[str, Tokens | None]:
        call = await self._admit(request, cap=1 if probe else None)
        tokens, billed, advice = None, True, 0.0
        try:
            response = await self._send(call)
            body = replies.body_of(response)
            tokens = replies.tokens_of(body)
            self.throttle.read_limits(response.headers)
            if response.status_code != 200:
                advice = advised_wait(response.headers)
            if tokens:
                self.requests.make_room(request.shape, tokens.output)
            text = "" if probe and tokens else replies.text_of(response.status_code, body)
        except Again:
            billed = False
            raise
        except Fault as fault:
            billed, fault.wait = fault.billed, advice
            raise self._respond_to(fault, call, tokens) from None
        finally:
            self._settle(call, tokens, billed)
        self.throttle.accepted()
        return text, tokens

    async def _admit(self, request: Request, cap: int | None) -> Call:
        """Wait in line until the window, the throttle, the budget and the user all allow a call."""
        async with self._turnstile:
            await self.window.wait_for_room()
            await self.throttle.wait_for_turn()
            cap = cap or self.requests.cap(request.shape)
            reserved = self._most_cost(request, cap)
            await self._meter.wait_for_room(reserved)
            await self._gate.wait()
            return self._start(request, cap, reserved)

    def _start(self, request: Request, cap: int | None, reserved: float) -> Call:
        self._meter.reserve(reserved)
        size = sum(len(message["content"]) for message in request.messages)
        prompt_tokens = (size + self.requests.schema_size(request.shape)) // 4
        ticket = self.throttle.start(max(prompt_tokens, cap or 0))
        body = self.requests.body(request, cap)
        return Call(request, ticket, body, reserved, prompt_tokens, self.requests.version, cap)

    def _most_cost(self, request: Request, cap: int | None) -> float:
        if self._meter.max_usd is None or self._meter.prices is None:
            return 0.0
        most_input = self.requests.most_input_tokens(request)
        return self._meter.prices.most(most_input, cap or 0) * self.discount

    async def _send(self, call: Call) -> httpx2.Response:
        content, deadline, answered = json.dumps(call.body).encode(), asyncio.timeout(None), False
        try:
            async with deadline:
                self.window.enter(deadline)
                response = await self.sdk.post(self._url, cast_to=httpx2.Response, content=content)
            answered = True
        except openai.APIStatusError as error:
            response = error.response
        except NETWORK_ERRORS as error:
            raise network_fault(error, self._model.address) from None
        except TimeoutError:
            cause = f"Timed out: no reply in {self.window.timeout:g} s. Raise Model(timeout=...)."
            raise Fault(Kind.TIMEOUT, cause) from None
        finally:
            self.window.leave(deadline, answered=answered)
        self._reached = True
        return response

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        """`Again` where we can mend the cause or wait it out, else the row's fault."""
        if fault.kind is Kind.RATE_LIMIT:
            self.throttle.refused(call.ticket, fault)
            return Again(fault.wait or BACKOFF)
        if fault.kind is Kind.CUT_OFF:
            if tokens and self._filled_the_context(call, tokens):
                return Fault(Kind.TOO_LONG, "Too long for the model: no room was left to answer.")
            self.requests.make_room(call.request.shape, call.cap or 0)
            return Again() if call.cap != self.requests.cap(call.request.shape) else fault
        outdated = call.version != self.requests.version
        if fault.kind is Kind.REJECTED and (outdated or self.requests.step_down(fault)):
            return Again()
        return fault

    @staticmethod
    def _filled_the_context(call: Call, tokens: Tokens) -> bool:
        return tokens.input > 1000 and tokens.output < min(call.cap or 1000, 1000)

    def _settle(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        if tokens:
            self._meter.book(tokens, discount=self.discount)
        elif billed:
            self._meter.book_unreported(call.reserved, Tokens(call.prompt_tokens, 0))
        self._meter.release(call.reserved)
