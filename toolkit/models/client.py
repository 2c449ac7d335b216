"""Sends chat requests to one model, within its rate limit and the budget, with retries."""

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
from toolkit.models.requests import Request, RequestBuilder

BACKOFF = 0.5  # seconds before the second try; it doubles with each further try
PATIENCE = 600  # seconds to wait for a provider that goes down after it has answered
# How often to try after a fault that may pass. Those that may be billed get fewer tries.
_TRIES = {Kind.SERVER: 6, Kind.UNREACHABLE: 6, Kind.TIMEOUT: 3, Kind.GARBLED: 3, Kind.DENIED: 1}
_FAILURES_TO_SUSPECT_AN_OUTAGE = 8  # different requests in a row, with no answer between them
_SMALLEST_CONTEXT = 500  # tokens: every server reads a prompt of this size whole
PROBE_CAP = 16
_PING = {"role": "user", "content": "This is a connection test. Reply with any JSON object."}


class Gate(Protocol):
    """Awaited before each call, so that a run can be paused. It may raise to prevent the call."""

    async def wait(self) -> object: ...


class Call(NamedTuple):
    """One try at a request, as it is sent.

    Attributes:
        reserved: The US dollars of the budget that are set aside until its real cost is known.
        version: The version of the `RequestBuilder` that made its `body`.
        format: The way in which it asks for JSON.
        cap: Its limit on output tokens.
    """

    request: Request
    ticket: Ticket
    body: dict[str, Any]
    reserved: float
    version: int
    format: str
    cap: int | None


class SendAgain(Exception):
    """Send the request again after `wait` seconds. This uses up none of its tries."""

    def __init__(self, wait: float = 0) -> None:
        self.wait = wait


class Client:
    """Sends chat requests to one model, and returns the text of each complete answer.

    If a request cannot be answered, even after retries, a `Fault` is raised that says why.

    A probe is a tiny call that shows whether the provider is up, or how much of a prompt it reads.

    Args:
        portion: The fraction of the provider's rate limit that this client may use, when other
            processes share that limit.

    Attributes:
        waiting: A sentence on what the run is waiting for, or "".
        capacity: How many requests the caller should have pending at once to keep the client busy.
    """

    waiting = ""
    is_batch = False
    most_failures: float = 50  # so many failed requests before any answer stop the run

    def __init__(self, model: Model, meter: Meter, gate: Gate, portion: float = 1.0) -> None:
        self.connection = Connection(model)
        self._meter, self._gate = meter, gate
        self.builder = RequestBuilder(model, capped=model.is_local or meter.max_usd is not None)
        slots = local.SLOTS if model.is_local else None
        self.window = Window(
            floor=slots or 1,
            ceiling=max(1, int((model.concurrency or slots or MOST_IN_FLIGHT) * portion)),
            timeout=model.timeout or (3600 if model.is_local else 120),
        )
        # Twice the calls in flight, so that rows waiting to try again hold up no others.
        self.capacity = 2 * self.window.ceiling
        self.throttle = Throttle(portion)
        self._line, self._probing = asyncio.Lock(), asyncio.Lock()
        self._failures = self._failures_in_a_row = self._failed_probes = 0
        self._has_answered = False
        self._up_at: float | None = None  # when the latest call that got a reply was sent
        self._down_at: float | None = None
        self._sizes = _PromptSizes(self.builder.may_be_cut)

    async def ask(self, request: Request) -> str:
        try:
            text, tokens = await self._call_with_retries(request)
        except Fault as fault:
            # Once any such request has been answered, a rejection is about its own row.
            works = self._has_answered or self._meter.usage.cache_hits
            if not works and fault.kind in (Kind.REJECTED, Kind.GARBLED, Kind.TIMEOUT):
                self._failures += 1
            if self._failures >= self.most_failures:
                raise Fault(Kind.FATAL, f"Every call is failing. The last one: {fault}") from None
            raise
        self._has_answered = True
        read = tokens.input if tokens else 0
        if await self._was_cut(request, read):
            raise Fault(
                Kind.TOO_LONG,
                f"Too long for the model: the server cut the prompt to {read:,} tokens. "
                "Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH).",
            )
        return text

    async def close(self, *, finished: bool) -> None:
        """Close the connection. Whether the run `finished` matters only to a batch client."""
        await self.connection.__aexit__()

    async def _call_with_retries(
        self, request: Request, probe: bool = False
    ) -> tuple[str, Tokens | None]:
        """Send a request, retrying after failures, and return the reply's text and token counts.

        Each kind of failure allows a limited number of tries, after which its `Fault` is raised.
        The count starts again if the provider was down in the meantime. `probe` marks a test call.
        """
        failures: Counter[Kind] = Counter()
        failed_probes = self._failed_probes
        while True:
            try:
                return await self._call(request, probe=probe, pausable=not probe)
            except Fault as fault:
                if fault.kind is Kind.UNREACHABLE and not self.connection.reached:
                    raise Fault(Kind.FATAL, str(fault)) from None
                if fault.kind not in _TRIES:
                    raise
                self._failures_in_a_row += not failures
                failures[fault.kind] += 1
                left = _TRIES[fault.kind] - failures[fault.kind]
                if left:
                    await self._back_off(failures[fault.kind], fault.wait)
                # The row fails only if the provider was up both before its last try and after.
                if left <= 1 or fault.kind is Kind.TIMEOUT:
                    await self._wait_until_up(request)
                if failed_probes != self._failed_probes:
                    failed_probes, failures = self._failed_probes, Counter()
                elif not left:
                    raise

    async def _back_off(self, tries: int, advised_wait: float) -> None:
        self.window.halve()
        pause = BACKOFF * 2 ** (tries - 1) * random.uniform(0.75, 1)
        await asyncio.sleep(max(pause, min(advised_wait, 60)))

    async def _wait_until_up(self, request: Request) -> None:
        """Wait until the provider answers again after a failure.

        A reply to any other request shows that it is up. If none comes, this sends small test
        requests that use the same answer schema as `request`.
        """
        since = now()
        await asyncio.sleep(BACKOFF + 2 * self.window.latency)
        system = [message for message in request.messages if message["role"] == "system"]
        async with self._probing:
            for tries in count(1):
                if self._up_at is not None and self._up_at >= since:
                    return
                try:
                    await self._call(Request([*system, _PING], request.shape), probe=True)
                except Fault as fault:
                    if fault.stops_run:
                        raise
                    if fault.kind in _TRIES and (self._up_at or 0) < since:
                        self._note_outage(fault, tries)
                        await asyncio.sleep(BACKOFF * min(2**tries, 30))

    def _note_outage(self, fault: Fault, tries: int) -> None:
        """Record a failed test call. Stop the run if the provider never worked or stays down."""
        self._failed_probes += 1
        self._down_at = self._down_at or now()
        if fault.kind is Kind.DENIED or (self._up_at is None and tries == 3):
            raise Fault(Kind.FATAL, f"Every call is failing. The last one: {fault}")
        minutes = f"{PATIENCE / 60:.0f} minutes"
        if now() - self._down_at >= PATIENCE:
            raise Fault(Kind.FATAL, f"The provider has been down for {minutes}. {fault}")
        if self._up_at is not None:
            self.waiting = f"The provider is not answering; waiting for up to {minutes}."

    def _note_provider_up(self, call: Call) -> None:
        self._up_at = max(self._up_at or 0, call.ticket.sent_at)
        self._down_at, self.waiting, self._failures_in_a_row = None, "", 0

    async def _call(
        self, request: Request, *, probe: bool, pausable: bool = True
    ) -> tuple[str, Tokens | None]:
        """Send a request, and return the reply's text and token counts.

        If the provider reports a rate limit, the request is sent again after a wait. If it refuses
        a setting, the request is sent again without it. Any other failure is raised.
        """
        while True:
            try:
                return await self._send_and_read(await self._admit(request, probe, pausable), probe)
            except SendAgain as again:
                await asyncio.sleep(again.wait)

    async def _send_and_read(self, call: Call, probe: bool) -> tuple[str, Tokens | None]:
        text, tokens, billed = "", None, True
        shape = call.request.shape
        try:
            response = await self._send(call)
            body = replies.body_of(response)
            tokens = replies.tokens_of(body)
            self.throttle.read_limits(response.headers)
            if not (probe and tokens):
                text = replies.text_of(response, body, wants_json=bool(shape))
            self.builder.note_answer(call.body, shape, call.format, body.get("model"))
        except SendAgain:
            billed = False
            raise
        except Fault as fault:
            billed = fault.billed
            if fault.kind not in (*_TRIES, Kind.RATE_LIMIT):
                self._note_provider_up(call)
            if not (probe and fault.kind is Kind.CUT_OFF):
                raise self._respond_to(fault, call, tokens) from None
        finally:
            self._charge(call, tokens, billed)
        self._note_provider_up(call)
        self.throttle.accepted()
        if not probe:
            unreported = 0 if text else call.cap or 0  # with no text, reasoning used up the cap
            self.builder.raise_cap(shape, tokens.output if tokens else unreported)
        return text, tokens

    async def _admit(self, request: Request, probe: bool, pausable: bool) -> Call:
        """Wait until a request may be sent, reserve its cost, and return the prepared `Call`.

        It waits for a free place among the calls in flight, the rate limit, the budget and any
        pause.
        """
        async with nullcontext() if probe else self._line:
            await self.window.wait_for_room()
            if not probe:
                await self._wait_out_outage(request)
            await self.throttle.wait_for_turn()
            await self.window.wait_for_room()
            cap = PROBE_CAP if probe else self.builder.cap(request.shape)
            reserved = await self._meter.reserve(self._highest_cost(request, cap))
            try:
                if pausable:
                    await self._gate.wait()
            except BaseException:
                self._meter.release(reserved)
                raise
            return self._start(request, cap, reserved)

    async def _wait_out_outage(self, request: Request) -> None:
        """Hold this request back while the provider seems down, and send only test calls."""
        if self._failures_in_a_row >= _FAILURES_TO_SUSPECT_AN_OUTAGE:
            await self._wait_until_up(request)
        elif self._down_at is not None:
            async with self._probing:
                pass

    def _start(self, request: Request, cap: int | None, reserved: float) -> Call:
        builder = self.builder
        ticket = self.throttle.start(max(builder.input_bytes(request) // 4, cap or 0))
        self._meter.usage.requests += 1
        body, chosen = builder.body(request, cap), builder.format_for(request.shape)
        return Call(request, ticket, body, reserved, builder.version, chosen, cap)

    def _highest_cost(self, request: Request, cap: int | None) -> float:
        """Return the most that a call can cost, assuming one token for each byte of input."""
        most_input = self.builder.input_bytes(request) + 16 * len(request.messages) + 64
        return self._meter.highest_cost(most_input, cap or 0, batch=self.is_batch)

    async def _send(self, call: Call) -> httpx2.Response:
        content = json.dumps(call.body).encode()
        deadline, answered = asyncio.timeout(None), False
        try:
            async with deadline:
                self.window.enter(deadline)
                response = await self.connection.send("post", "chat/completions", content=content)
            answered = response.is_success  # a refusal is quick, however busy the server is
        except TimeoutError:
            cause = f"Timed out: no reply in {self.window.timeout:g} s. Raise the model's timeout."
            raise Fault(Kind.TIMEOUT, cause) from None
        finally:
            self.window.leave(deadline, answered=answered)
        return response

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        """React to a failed call, and return the exception that the caller should raise.

        After a rate limit, this slows down. After a cut-off answer or a refused setting, it adjusts
        later requests. It returns `SendAgain` if another try may then succeed, and otherwise a
        `Fault`.
        """
        shape = call.request.shape
        if fault.kind is Kind.RATE_LIMIT:
            self.throttle.refused(call.ticket, fault)
            return SendAgain(fault.wait or BACKOFF)
        if fault.kind is Kind.CUT_OFF:
            if tokens and tokens.input > 1000 and tokens.output < min(call.cap or 1000, 1000):
                return Fault(Kind.TOO_LONG, "Too long for the model: no room was left to answer.")
            self.builder.raise_cap(shape, call.cap or 0)
            return SendAgain() if call.cap != self.builder.cap(shape) else fault
        if fault.kind is Kind.REJECTED:
            outdated = call.version != self.builder.version
            if outdated or self.builder.step_down(fault, call.body, shape):
                return SendAgain()
        return fault

    def _charge(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        """Charge a finished call, and release its reservation."""
        if tokens:
            self._meter.charge_chat(tokens, batch=self.is_batch)
        elif billed:
            likely = Tokens(self.builder.input_bytes(call.request) // 4, 0)
            self._meter.charge_unreported(call.reserved, likely, self._meter.prices)
        self._meter.release(call.reserved)

    async def _was_cut(self, request: Request, read: int) -> bool:
        """Whether the server silently truncated the prompt, as Ollama does with a long one.

        `read` is the number of prompt tokens that the server reported. If that is not conclusive,
        the request is sent again with extra words. If the reported number does not grow, the server
        is truncating it.
        """
        first = self._sizes.of_first_try(request, read)
        if self._sizes.shows_a_cut(request, read, first):
            return True
        if not self._sizes.is_doubtful(request, read, first):
            return False
        messages = [dict(message) for message in request.messages]
        row = len(request.retry_of or messages) - 1
        messages[row]["content"] += " a" * 64
        _, padded = await self._call_with_retries(request._replace(messages=messages), probe=True)
        if padded and padded.input > read:
            self._sizes.known_to_fit = max(self._sizes.known_to_fit, padded.input)
        return bool(padded and padded.input <= read)


class _PromptSizes:
    """Judges from token counts whether a server cut a prompt.

    In these methods, `read` is the number of prompt tokens that the server reported, and `first` is
    that number for the same row's first try, or 0 if this is the first.
    """

    def __init__(self, may_be_cut: bool) -> None:
        self.known_to_fit = _SMALLEST_CONTEXT
        self._may_be_cut = may_be_cut
        self._firsts: OrderedDict[int, int] = OrderedDict()

    def of_first_try(self, request: Request, read: int) -> int:
        """Return the prompt tokens that the server reported for the first try at this request.

        If this is the first try, and not a retry, remember its count `read` and return 0.
        """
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
        """Whether the reported token count hints at a cut prompt, so that a test call is needed."""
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
