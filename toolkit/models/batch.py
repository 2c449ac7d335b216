"""A client whose calls travel in provider batches, and outlive the process that sent them.

A request's id is a digest of its messages. After a restart the same questions come again and
find their ids in the stored batches. So do their second tries, since the replayed replies lead
to the same feedback.
"""

import asyncio
import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Callable, Container, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any

import httpx2

from toolkit.errors import ToolkitError
from toolkit.models.client import Again, Call, Client, Gate
from toolkit.models.connection import Connection, pause
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request
from toolkit.presets import Messages
from toolkit.store import Batches

DISCOUNT = 0.5
MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
_QUIET = 0.2  # seconds without a new request, after which the batch is taken to be whole
_HALF = 16
_CHAT = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")

Record = dict[str, Any]
Lines = dict[str, dict[str, Any]]


def id_of(request: Request) -> str:
    """A digest of the question, and then of its whole conversation, which a second try extends."""
    question = request.retry_of or request.messages
    parts = (json.dumps(part).encode() for part in (question, request.messages))
    return "".join(hashlib.sha256(part).hexdigest()[:_HALF] for part in parts)


def holding(ledger: Batches, questions: Iterable[Messages]) -> list[Record]:
    """The records, not cancelled, with any try at one of these questions."""
    records = [record for record in ledger.load() if not record.get("cancelled")]
    asked = {id_of(Request(messages))[:_HALF] for messages in questions} if records else set()
    return [record for record in records if any(id[:_HALF] in asked for id in record["requests"])]


@dataclass
class _Batch:
    record: Record
    lines: "asyncio.Task[Lines] | None" = None
    booked: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    files: list[str] = field(default_factory=list)


Queue = dict[str, tuple[bytes, "asyncio.Future[_Batch]"]]


class BatchClient(Client):
    """Collects calls until no more come, submits them together, and hands each its own line."""

    discount = DISCOUNT
    most_failures = inf  # they come together, and stopping would save nothing

    def __init__(self, model: Model, meter: Meter, gate: Gate, ledger: Batches) -> None:
        super().__init__(model, meter, gate)
        self.capacity, self._ledger = 2 * MOST_REQUESTS, ledger
        self._trial, self._tried = asyncio.Lock(), False
        self._batches: list[_Batch] = []
        self._stored: defaultdict[str, deque[_Batch]] = defaultdict(deque)
        self._replays: set[int] = set()
        self._queue: Queue = {}
        self._tasks: list[asyncio.Task[Any]] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._most = MOST_REQUESTS
        self._read_ledger()

    @property
    def awaited(self) -> set[str]:
        """The names of the records that this run has waited for."""
        return {batch.record.get("name", "") for batch in self._batches if batch.lines}

    async def ask(self, request: Request) -> str:
        """The first new question goes directly: a batch would take a day to refuse a parameter."""
        if not self._stored.get(id_of(request)):
            await asyncio.sleep(0)  # what was submitted before claims its part of the budget first
            async with self._trial:
                if not self._tried:
                    self._tried = True
                    direct = Client(self.connection.model, self._meter, self._gate)
                    direct.requests = self.requests
                    async with direct.connection:
                        with suppress(Fault):  # some deployments take only batches
                            return await direct.ask(request)
        return await super().ask(request)

    async def hang_up(self, *, finished: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        async with self.connection:
            for batch in self._batches:
                if batch.used and "name" in batch.record:
                    await self._note_use(batch, finished)

    def _read_ledger(self) -> None:
        known = {batch.record.get("name") for batch in self._batches}
        for record in self._ledger.load():
            if record["name"] not in known:
                batch = _Batch(record, booked=set(record.get("booked", ())))
                self._batches.append(batch)
                for request_id in record["requests"]:
                    self._stored[request_id].append(batch)

    async def _admit(self, request: Request, cap: int | None, gated: bool) -> Call:
        cap, request_id = cap or self.requests.cap(request.shape), id_of(request)
        reserved, stored = self._most_cost(request, cap), self._stored.get(request_id)
        if not stored:
            async with self._turnstile:
                await self._meter.wait_for_room(reserved)
                return self._start(request, cap, reserved)
        call = self._start(request, cap, reserved)
        if request_id in stored[0].booked:
            self._replays.add(call.ticket.number)
        return call

    async def _send(self, call: Call) -> httpx2.Response:
        request_id = id_of(call.request)
        stored = self._stored.get(request_id)
        batch = stored.popleft() if stored else await self._enqueue(request_id, call.body)
        response = _response((await asyncio.shield(self._lines(batch))).get(request_id))
        batch.used.add(request_id)
        if response.status_code == 200:
            batch.booked.add(request_id)
        return response

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        if fault.kind is Kind.RATE_LIMIT:  # there is no pace of ours to slow
            return Fault(Kind.SERVER, str(fault))
        return super()._respond_to(fault, call, tokens)

    async def _back_off(self, tries: int, advice: float) -> None:
        """Second tries go at once, so that they share a batch."""

    async def _await_provider(self, request: Request) -> None:
        """The batch came back, so the provider is up."""

    def _settle(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        task = asyncio.current_task()
        # A line is booked once, by the first run that reads it.
        if call.ticket.number in self._replays or (task and task.cancelling()):
            self._meter.usage.requests -= 1
            tokens, billed = None, False
        super()._settle(call, tokens, billed)

    async def _enqueue(self, request_id: str, body: dict[str, Any]) -> _Batch:
        line = {"custom_id": request_id, "method": "POST", "url": _CHAT}
        content = json.dumps(line | {"body": body}).encode() + b"\n"
        _, placed = self._queue.setdefault(request_id, (content, asyncio.Future()))
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = self._spawn(self._dispatch())
        return await asyncio.shield(placed)

    async def _dispatch(self) -> None:
        while self._queue:
            waiting = 0
            while waiting != (waiting := len(self._queue)):
                await asyncio.sleep(_QUIET)
            await self._gate.wait()
            try:
                async with self._ledger.lock():
                    self._join_others()
                    lines = await self._submit(self._take()) if self._queue else None
            except (OSError, ToolkitError) as error:
                fault = Fault(Kind.FATAL, f"Cannot keep track of the batches: {error}")
                while self._queue:
                    self._queue.popitem()[1][1].set_exception(fault)
                return
            if lines and self._most < MOST_REQUESTS:
                await asyncio.wait([lines])

    def _join_others(self) -> None:
        """Another run may have submitted the same questions meanwhile."""
        self._read_ledger()
        for request_id in [id for id in self._queue if self._stored.get(id)]:
            self._queue.pop(request_id)[1].set_result(self._stored[request_id].popleft())

    def _take(self) -> Queue:
        chosen: list[str] = []
        size = 0
        for request_id, (content, _) in self._queue.items():
            size += len(content)
            if chosen and (size > MOST_BYTES or len(chosen) == self._most):
                break
            chosen.append(request_id)
        return {request_id: self._queue.pop(request_id) for request_id in chosen}

    async def _submit(self, taken: Queue) -> "asyncio.Task[Lines]":
        """Returns once the batch exists. A failure goes to its callers, through `lines`."""
        batch = _Batch({"requests": list(taken)})
        self._batches.append(batch)
        creating = self._spawn(self._create(batch.record, b"".join(c for c, _ in taken.values())))

        async def lines() -> Lines:
            await creating
            return await self._collect(batch)

        batch.lines = self._spawn(lines())
        for _, placed in taken.values():
            placed.set_result(batch)
        await asyncio.wait([creating])
        return batch.lines

    async def _create(self, record: Record, content: bytes) -> None:
        upload: dict[str, Any] = {
            "files": [("file", ("rowsight.jsonl", content))],
            "data": {"purpose": "batch"},
        }
        try:
            record["file"] = await _api(self.connection, "post", "files", _id, **upload)
        except _Gone:
            address = self.connection.model.address
            raise Fault(Kind.FATAL, f"{address} has no Batch API. Run without batch.") from None
        self._note(record)  # before the batch exists, so that no kill can come between the two
        record["id"] = await _order(self.connection, record["file"])
        self._note(record)

    def _lines(self, batch: _Batch) -> "asyncio.Task[Lines]":
        batch.lines = batch.lines or self._spawn(self._pick_up(batch))
        return batch.lines

    async def _pick_up(self, batch: _Batch) -> Lines:
        record = batch.record
        with suppress(_Gone):
            async with self._ledger.lock():
                record["id"] = record.get("id") or await _find(self.connection, record["file"])
            if record["id"]:
                return await self._collect(batch)
        await self._drop(batch)
        raise Again

    async def _collect(self, batch: _Batch) -> Lines:
        for look in count(1):
            state = await _api(self.connection, "get", f"batches/{batch.record['id']}")
            if state.get("status") in _ENDED:
                break
            self.waiting = "Waiting for the provider's batch, which may take up to a day."
            await asyncio.sleep(pause(look))
        if state["status"] != "failed":
            batch.files = [*filter(None, map(state.get, ("error_file_id", "output_file_id")))]
            return await self._download(batch)
        size, errors = len(batch.record["requests"]), (state.get("errors") or {}).get("data") or []
        await self._drop(batch)
        if size > 1 and any(error.get("code") == "token_limit_exceeded" for error in errors):
            self._most = min(self._most, size // 2)  # and one at a time, within the queue's quota
            raise Again
        causes = " ".join(dict.fromkeys(error.get("message") or "" for error in errors))
        raise Fault(Kind.FATAL, f"The provider refused the batch {batch.record['id']}. {causes}")

    async def _download(self, batch: _Batch) -> Lines:
        lines: Lines = {}
        try:
            for file_id in batch.files:
                lines |= await _api(self.connection, "get", f"files/{file_id}/content", _lines_in)
        except _Gone:
            await self._drop(batch)
            raise Fault(Kind.COLLECTED, "Another run collected this batch.", billed=False) from None
        return lines

    def _note(self, record: Record) -> None:
        try:
            self._ledger.save(record)
        except ToolkitError as error:
            raise Fault(Kind.FATAL, str(error)) from None

    async def _drop(self, batch: _Batch) -> None:
        """Forget a batch, and leave none of its rows at the provider."""
        batch.record["requests"] = []
        self._ledger.delete(batch.record)
        for file_id in (batch.record["file"], *batch.files):
            with suppress(Fault):  # the answers are safe, whether or not the provider lets us
                await _api(self.connection, "delete", f"files/{file_id}", str, tries=2, seconds=10)

    async def _note_use(self, batch: _Batch, finished: bool) -> None:
        """Unread lines may be other rows'. An unfinished run's answers lead to second tries."""
        spent = batch.used if finished else batch.used - batch.booked
        if requests := [id for id in batch.record["requests"] if id not in spent]:
            booked = sorted(batch.booked - spent)
            self._ledger.save(batch.record | {"requests": requests, "booked": booked})
        else:
            await self._drop(batch)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]


async def cancel_batches(
    model: Model, ledger: Batches, questions: Iterable[Messages], also: Container[str]
) -> None:
    """Cancel those that hold these questions or are named in `also`. Their records stay."""
    try:
        async with asyncio.timeout(20), Connection(model) as connection, ledger.lock():
            names = {record["name"] for record in holding(ledger, questions)}
            for record in ledger.load():
                if record["name"] in names or record["name"] in also:
                    await _cancel(connection, record)
                    ledger.save(record | {"cancelled": True})
    except (Fault, TimeoutError):
        raise ToolkitError(
            "The provider could not be told to cancel, so its batches go on. "
            "The next run picks them up."
        ) from None


async def _cancel(connection: Connection, record: Record) -> None:
    with suppress(_Gone):
        if batch_id := record.get("id") or await _find(connection, record["file"]):
            batch = await _api(connection, "get", f"batches/{batch_id}")
            if batch.get("status") not in (*_ENDED, "cancelling", "finalizing"):
                await _api(connection, "post", f"batches/{batch_id}/cancel")


class _Gone(Fault):
    """The provider knows no such address, batch or file."""


async def _api(
    connection: Connection,
    method: str,
    path: str,
    read: Callable[[Any], Any] = lambda reply: dict(reply.json()),
    tries: int = 12,
    seconds: float = 600,
    **settings: Any,
) -> Any:
    try:
        return await connection.fetch(method, path, read, tries=tries, seconds=seconds, **settings)
    except Fault as fault:
        kind = _Gone if fault.status == 404 else Fault
        cause = f"{fault} What was submitted is picked up by the next run."
        raise kind(Kind.FATAL, cause) from None


async def _order(connection: Connection, file_id: str, tries: int = 1) -> Any:
    """The id of this file's batch. It is looked for first, in case a reply was lost."""
    order = {"input_file_id": file_id, "endpoint": _CHAT, "completion_window": "24h"}
    known = await _find(connection, file_id)
    try:
        return known or await _api(connection, "post", "batches", _id, json=order, tries=1)
    except Fault:
        if tries == 6:
            raise
    await asyncio.sleep(pause(tries))
    return await _order(connection, file_id, tries + 1)


async def _find(connection: Connection, file_id: str) -> Any:
    def among(reply: httpx2.Response) -> Any:
        return next((b["id"] for b in reply.json()["data"] if b["input_file_id"] == file_id), None)

    return await _api(connection, "get", "batches?limit=100", among)


def _id(reply: httpx2.Response) -> str:
    return str(reply.json()["id"])


def _lines_in(file: httpx2.Response) -> Lines:
    found = {}
    for text in file.content.splitlines():
        with suppress(ValueError, LookupError, TypeError):  # its request counts as missing
            line = json.loads(text)
            found[line["custom_id"]] = line
    return found


def _response(line: dict[str, Any] | None) -> httpx2.Response:
    """A line as the reply that a direct call would have had."""
    reply = line and line.get("response")
    if isinstance(reply, dict) and isinstance(reply.get("status_code"), int):
        return httpx2.Response(reply["status_code"], content=json.dumps(reply.get("body")))
    cause = (line and line.get("error")) or {"message": "The batch ended without this answer."}
    return httpx2.Response(503, content=json.dumps({"error": cause}))
