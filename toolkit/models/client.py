"""One paced, metered and patient line to a model."""

import asyncio
import json
import random
from collections import Counter, OrderedDict
from contextlib import nullcontext
from itertools import count
from typing import Any, NamedTuple, Protocol

import httpx2

from toolkit.models import local, replies
from toolkit.models.connection import Connection
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.pace import MOST_IN_FLIGHT, Throttle, Ticket, Window, now
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request, Requests

BACKOFF = 0.5  # seconds before the second try; it doubles
PATIENCE = 600  # seconds for which a run that has had answers waits for its provider
# What may be the row's doing or the provider's. Those that may be billed get fewer tries.
_TRIES = {Kind.SERVER: 6, Kind.UNREACHABLE: 6, Kind.TIMEOUT: 3, Kind.GARBLED: 3, Kind.DENIED: 1}
_SMALLEST_CONTEXT = 500
_PROBE_CAP = 16
_PING = {"role": "user", "content": "This is a connection test. Reply with any JSON object."}


class Gate(Protocol):
    """Asked before each call. It may hold the call back, or raise to call it off."""

    async def wait(self) -> object: ...


class Call(NamedTuple):
    request: Request
    ticket: Ticket
    body: dict[str, Any]
    reserved: float
    version: int
    cap: int | None


class Again(Exception):
    """Send the request again after `wait` seconds; the row is not to blame."""

    def __init__(self, wait: float = 0) -> None:
        self.wait = wait


class Client:
    """Turns a request into the text of a whole answer, or raises the `Fault` that prevents it.

    `waiting` is what the run is waiting for, if anything.
    """

    waiting = ""
    discount = 1.0
    most_failures: float = 50  # before any answer

    def __init__(self, model: Model, meter: Meter, gate: Gate, portion: float = 1.0) -> None:
        self.connection = Connection(model)
        self._meter, self._gate = meter, gate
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
        self._turnstile, self._probing = asyncio.Lock(), asyncio.Lock()
        self._failures = self._outages = 0
        self._accepted = False
        self._up_at: float | None = None  # when the latest call that was answered set out
        self._down_at: float | None = None
        self._sizes = _PromptSizes(self.requests.may_be_cut)

    async def ask(self, request: Request) -> str:
        try:
            text, tokens = await self._persist(request)
        except Fault as fault:
            # Once such a request has been answered, a rejection is about its row.
            proven = self._accepted or self._meter.usage.cache_hits
            if not proven and fault.kind in (Kind.REJECTED, Kind.GARBLED, Kind.TIMEOUT):
                self._failures += 1
            if self._failures >= self.most_failures:
                raise Fault(Kind.FATAL, f"Every call is failing. The last one: {fault}") from None
            raise
        self._accepted = True
        read = tokens.input if tokens else 0
        if await self._was_cut(request, read):
            raise Fault(
                Kind.TOO_LONG,
                f"Too long for the model: the server cut the prompt to {read:,} tokens. "
                "Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH).",
            )
        return text

    async def hang_up(self, *, finished: bool) -> None:
        """Close the line. How the run ended matters only where calls outlive it."""
        await self.connection.__aexit__()

    async def _persist(self, request: Request, gated: bool = True) -> tuple[str, Tokens | None]:
        failures: Counter[Kind] = Counter()
        outages = self._outages
        while True:
            try:
                return await self._call(request, None if gated else _PROBE_CAP, gated)
            except Fault as fault:
                if fault.kind is Kind.UNREACHABLE and not self.connection.reached:
                    raise Fault(Kind.FATAL, str(fault)) from None
                if fault.kind not in _TRIES:
                    raise
                failures[fault.kind] += 1
                left = _TRIES[fault.kind] - failures[fault.kind]
                if left:
                    await self._back_off(failures[fault.kind], fault.wait)
                # The row is to blame only if the provider was up before its last try, and after.
                if left <= 1 or fault.kind is Kind.TIMEOUT:
                    await self._await_provider(request)
                if outages != self._outages:
                    outages, failures = self._outages, Counter()
                elif not left:
                    raise

    async def _back_off(self, tries: int, advice: float) -> None:
        self.window.halve()
        pause = BACKOFF * 2 ** (tries - 1) * random.uniform(0.75, 1)
        await asyncio.sleep(max(pause, min(advice, 60)))

    async def _await_provider(self, request: Request) -> None:
        """Return once another call is answered: any row's, or else a tiny one like `request`."""
        since = now()
        await asyncio.sleep(BACKOFF + 2 * self.window.latency)
        system = [message for message in request.messages if message["role"] == "system"]
        async with self._probing:
            for tries in count(1):
                if self._up_at is not None and self._up_at >= since:
                    return
                try:
                    await self._call(Request([*system, _PING], request.shape), _PROBE_CAP)
                except Fault as fault:
                    if fault.stops_run:
                        raise
                    if fault.kind in _TRIES and (self._up_at or 0) < since:
                        self._note_outage(fault, tries)
                        await asyncio.sleep(BACKOFF * min(2**tries, 30))

    def _note_outage(self, fault: Fault, tries: int) -> None:
        self._outages += 1
        self._down_at = self._down_at or now()
        if fault.kind is Kind.DENIED or (self._up_at is None and tries == 3):
            raise Fault(Kind.FATAL, f"Every call is failing. The last one: {fault}")
        minutes = f"{PATIENCE / 60:.0f} minutes"
        if now() - self._down_at >= PATIENCE:
            raise Fault(Kind.FATAL, f"The provider has been down for {minutes}. {fault}")
        if self._up_at is not None:
            self.waiting = f"The provider is not answering; waiting for up to {minutes}."

    async def _call(
        self, request: Request, cap: int | None, gated: bool = True
    ) -> tuple[str, Tokens | None]:
        """One try. With a `cap`, it is a probe: a reply matters, and its text does not."""
        while True:
            try:
                return await self._try(await self._admit(request, cap, gated), probe=bool(cap))
            except Again as again:
                await asyncio.sleep(again.wait)

    async def _try(self, call: Call, probe: bool) -> tuple[str, Tokens | None]:
        text, tokens, billed = "", None, True
        shape = call.request.shape
        try:
            response = await self._send(call)
            body = replies.body_of(response)
            tokens = replies.tokens_of(body)
            self.throttle.read_limits(response.headers)
            if not (probe and tokens):
                text = replies.text_of(response, body, wants_json=bool(shape))
        except Again:
            billed = False
            raise
        except Fault as fault:
            billed = fault.billed
            if fault.kind not in (*_TRIES, Kind.RATE_LIMIT):
                self._heard(call)
            if not (probe and fault.kind is Kind.CUT_OFF):
                raise self._respond_to(fault, call, tokens) from None
        finally:
            self._settle(call, tokens, billed)
        self._heard(call)
        self.throttle.accepted()
        if not probe:
            unreported = 0 if text else call.cap or 0  # with no text, reasoning used up the cap
            self.requests.make_room(shape, tokens.output if tokens else unreported)
        return text, tokens

    def _heard(self, call: Call) -> None:
        self._up_at = max(self._up_at or 0, call.ticket.sent_at)
        self._down_at, self.waiting = None, ""

    async def _admit(self, request: Request, cap: int | None, gated: bool) -> Call:
        """Wait in line until the window, the throttle, the budget and the user all allow a call."""
        async with nullcontext() if cap else self._turnstile:  # a probe does not queue
            await self.window.wait_for_room()
            if self._down_at is not None and not cap:
                async with self._probing:  # in an outage, only the probe calls
                    pass
            await self.throttle.wait_for_turn()
            await self.window.wait_for_room()
            cap = cap or self.requests.cap(request.shape)
            reserved = self._most_cost(request, cap)
            await self._meter.wait_for_room(reserved)
            if gated:
                await self._gate.wait()
            return self._start(request, cap, reserved)

    def _start(self, request: Request, cap: int | None, reserved: float) -> Call:
        body = self.requests.body(request, cap)
        ticket = self.throttle.start(max(self.requests.input_bytes(request) // 4, cap or 0))
        self._meter.reserve(reserved)
        return Call(request, ticket, body, reserved, self.requests.version, cap)

    def _most_cost(self, request: Request, cap: int | None) -> float:
        """A bound, not a guess: no token is shorter than a byte."""
        if self._meter.max_usd is None or self._meter.prices is None:
            return 0.0
        most_input = self.requests.input_bytes(request) + 16 * len(request.messages) + 64
        return self._meter.prices.most(most_input, cap or 0) * self.discount

    async def _send(self, call: Call) -> httpx2.Response:
        content = json.dumps(call.body).encode()
        deadline, answered = asyncio.timeout(None), False
        try:
            async with deadline:
                self.window.enter(deadline)
                response = await self.connection.send("post", "chat/completions", content=content)
            answered = response.is_success  # a refusal is quick, and says nothing of the queue
        except TimeoutError:
            cause = f"Timed out: no reply in {self.window.timeout:g} s. Raise Model(timeout=...)."
            raise Fault(Kind.TIMEOUT, cause) from None
        finally:
            self.window.leave(deadline, answered=answered)
        return response

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        """`Again` where we can mend the cause or wait it out, else the row's fault."""
        if fault.kind is Kind.RATE_LIMIT:
            self.throttle.refused(call.ticket, fault)
            return Again(fault.wait or BACKOFF)
        if fault.kind is Kind.CUT_OFF:
            if tokens and tokens.input > 1000 and tokens.output < min(call.cap or 1000, 1000):
                return Fault(Kind.TOO_LONG, "Too long for the model: no room was left to answer.")
            self.requests.make_room(call.request.shape, call.cap or 0)
            return Again() if call.cap != self.requests.cap(call.request.shape) else fault
        outdated = call.version != self.requests.version
        if fault.kind is Kind.REJECTED and (outdated or self.requests.step_down(fault, call.body)):
            return Again()
        return fault

    def _settle(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        if tokens:
            self._meter.book(tokens, discount=self.discount)
        elif billed:
            likely = Tokens(self.requests.input_bytes(call.request) // 4, 0)
            self._meter.book_unreported(call.reserved, likely)
        self._meter.release(call.reserved)

    async def _was_cut(self, request: Request, read: int) -> bool:
        """Whether the server dropped part of the prompt in silence, as Ollama does.

        It shows in the tokens `read`. A doubtful count is settled by a padded copy of the row:
        if the row is cut or dropped, the copy counts no more.
        """
        first = self._sizes.of_first_try(request, read)
        if self._sizes.shows_a_cut(request, read, first):
            return True
        if not self._sizes.is_doubtful(request, read, first):
            return False
        messages = [dict(message) for message in request.messages]
        row = len(request.retry_of or messages) - 1
        messages[row]["content"] += " a" * 64
        _, padded = await self._persist(request._replace(messages=messages), gated=False)
        if padded and padded.input > read:
            self._sizes.known_to_fit = max(self._sizes.known_to_fit, padded.input)
        return bool(padded and padded.input <= read)


class _PromptSizes:
    """What the tokens that a server `read` say of a prompt, beside those of its `first` try."""

    def __init__(self, may_be_cut: bool) -> None:
        self.known_to_fit = _SMALLEST_CONTEXT
        self._may_be_cut = may_be_cut
        self._firsts: OrderedDict[int, int] = OrderedDict()

    def of_first_try(self, request: Request, read: int) -> int:
        """0 if this is the first try, which is then remembered."""
        question = hash(Request(request.retry_of or request.messages).text)
        first = self._firsts.pop(question, 0) if request.retry_of else 0
        self._firsts[question] = first or read
        if len(self._firsts) > 2000:
            self._firsts.popitem(last=False)
        return first

    def shows_a_cut(self, request: Request, read: int, first: int) -> bool:
        words = len(request.text.split())
        shrank = self._may_be_cut and read < first
        fewer_than_words = words > _SMALLEST_CONTEXT and read < 0.9 * words
        return read > 0 and (shrank or fewer_than_words)

    def is_doubtful(self, request: Request, read: int, first: int) -> bool:
        size = len(request.text)
        if not read or size < 4 * _SMALLEST_CONTEXT:
            return False
        if size > 20 * max(read, _SMALLEST_CONTEXT):
            return True
        fills_a_context = (read + 16) % 512 <= 32
        suspect = (fills_a_context or read < size / 4.2) and read >= self.known_to_fit
        # A long feedback can take the dropped row's place, so that the count does not shrink.
        feedback = size - len(Request(request.retry_of or request.messages).text)
        outgrown = first > 0 and first + feedback // 2 > self.known_to_fit
        return self._may_be_cut and (suspect or outgrown)
