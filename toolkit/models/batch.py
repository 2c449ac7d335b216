"""A client whose calls travel in provider batches, and outlive the process that sent them.

A request's id is a digest of its messages. After a restart the same questions come again and
find their ids in the stored batches. So do their second tries, since the replayed replies lead
to the same feedback.
"""

import asyncio
import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

import httpx2

from toolkit.errors import ToolkitError
from toolkit.models.batch_api import BatchApi, Gone
from toolkit.models.client import Again, Call, Client
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import AnswerShape, Messages

DISCOUNT = 0.5
MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
_QUIET = 0.2  # seconds without a new request, after which the batch is taken to be whole

Record = dict[str, Any]
Lines = dict[str, dict[str, Any]]


class Ledger(Protocol):
    """Where submitted batches are noted: their `file`, their `id` and their `requests`."""

    def load(self) -> list[Record]: ...
    def save(self, record: Record) -> None: ...
    def delete(self, record: Record) -> None: ...


@dataclass
class _Batch:
    record: Record
    lines: "asyncio.Task[Lines] | None" = None
    used: set[str] = field(default_factory=set)


class BatchClient(Client):
    """Collects calls until no more come, submits them together, and hands each its own line."""

    discount = DISCOUNT

    def __init__(
        self,
        model: Model,
        shape: AnswerShape | None,
        meter: Meter,
        gate: asyncio.Event,
        ledger: Ledger,
    ) -> None:
        super().__init__(model, shape, meter, gate)
        self.capacity = 2 * MOST_REQUESTS
        self._api, self._ledger = BatchApi(self.sdk, model.address), ledger
        self._batches = [_Batch(record) for record in ledger.load()]
        self._stored: defaultdict[str, deque[_Batch]] = defaultdict(deque)
        for batch in self._batches:
            for request_id in batch.record["requests"]:
                self._stored[request_id].append(batch)
        self._queue: dict[str, tuple[bytes, asyncio.Future[_Batch]]] = {}
        self._tasks: list[asyncio.Task[Any]] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._most = MOST_REQUESTS

    async def hang_up(self, *, finished: bool, cancel: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        try:
            for batch in self._batches:
                if finished:
                    self._forget_used(batch)
                elif cancel and batch.lines:
                    await self._cancel(batch.record)
        finally:
            await self.sdk.close()

    async def _admit(self, messages: Messages, cap: int | None) -> Call:
        cap = cap or self.requests.cap
        reserved = self._most_cost(messages, cap)
        if not self._stored.get(_request_id(messages)):
            await asyncio.sleep(0)  # what was submitted before claims its part of the budget first
            async with self._turnstile:
                await self._meter.wait_for_room(reserved)
                return self._start(messages, cap, reserved)
        return self._start(messages, cap, reserved)

    async def _send(self, call: Call) -> httpx2.Response:
        request_id = _request_id(call.body["messages"])
        stored = self._stored.get(request_id)
        batch = stored.popleft() if stored else await self._enqueue(request_id, call.body)
        batch.used.add(request_id)
        return _response((await asyncio.shield(self._lines(batch))).get(request_id))

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        if fault.kind is Kind.RATE_LIMIT:  # there is no pace of ours to slow
            return Fault(Kind.SERVER, str(fault))
        return super()._respond_to(fault, call, tokens)

    async def _back_off(self, tries: int, advice: float) -> None:
        """Second tries go at once, so that they share a batch."""

    def _settle(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        task = asyncio.current_task()
        # A batch that we stop waiting for is booked by the run that picks it up.
        super()._settle(call, tokens, billed and not (task and task.cancelling()))

    async def _enqueue(self, request_id: str, body: dict[str, Any]) -> _Batch:
        line = {"custom_id": request_id, "method": "POST", "url": "/v1/chat/completions"}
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
            taken = self._take()
            batch = _Batch({"requests": list(taken)})
            self._batches.append(batch)
            batch.lines = self._spawn(self._submit(batch.record, [c for c, _ in taken.values()]))
            for _, placed in taken.values():
                placed.set_result(batch)
            if self._most < MOST_REQUESTS:
                await asyncio.wait([batch.lines])

    def _take(self) -> dict[str, tuple[bytes, "asyncio.Future[_Batch]"]]:
        chosen: list[str] = []
        size = 0
        for request_id, (content, _) in self._queue.items():
            size += len(content)
            if chosen and (size > MOST_BYTES or len(chosen) == self._most):
                break
            chosen.append(request_id)
        return {request_id: self._queue.pop(request_id) for request_id in chosen}

    async def _submit(self, record: Record, contents: list[bytes]) -> Lines:
        record["file"] = await self._api.upload(b"".join(contents))
        self._note(record)  # before the batch exists, so that no kill can come between the two
        return await self._collect(record)

    def _lines(self, batch: _Batch) -> "asyncio.Task[Lines]":
        batch.lines = batch.lines or self._spawn(self._pick_up(batch.record))
        return batch.lines

    async def _pick_up(self, record: Record) -> Lines:
        try:
            if "id" in record or await self._api.find(record["file"]):
                return await self._collect(record)
        except Gone:
            pass
        self._drop(record)
        raise Again

    async def _collect(self, record: Record) -> Lines:
        if "id" not in record:
            record["id"] = await self._api.create(record["file"])
            self._note(record)
        batch = await self._api.wait(record["id"])
        if batch.status != "failed":
            return await self._api.lines(batch)
        size, errors = len(record["requests"]), (batch.errors and batch.errors.data) or []
        self._drop(record)
        if size > 1 and any(error.code == "token_limit_exceeded" for error in errors):
            self._most = min(self._most, size // 2)  # and one at a time, within the queue's quota
            raise Again
        causes = " ".join(dict.fromkeys(error.message or "" for error in errors))
        raise Fault(Kind.FATAL, f"The provider refused the batch {batch.id}. {causes}")

    async def _cancel(self, record: Record) -> None:
        try:
            async with asyncio.timeout(20):
                batch_id = record.get("id")
                if not batch_id and "file" in record:
                    batch_id = await self._api.find(record["file"])
                if batch_id:
                    await self._api.cancel(batch_id)
        except (Fault, TimeoutError):
            raise ToolkitError(
                "The provider could not be told to cancel, so its batches go on. "
                "The next run picks them up."
            ) from None

    def _note(self, record: Record) -> None:
        try:
            self._ledger.save(record)
        except ToolkitError as error:
            raise Fault(Kind.FATAL, str(error)) from None

    def _drop(self, record: Record) -> None:
        record["requests"] = []
        self._ledger.delete(record)

    def _forget_used(self, batch: _Batch) -> None:
        """The rest may belong to rows that this run was not given."""
        batch.record["requests"] = [id for id in batch.record["requests"] if id not in batch.used]
        (self._ledger.save if batch.record["requests"] else self._ledger.delete)(batch.record)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]


def _request_id(messages: Messages) -> str:
    return hashlib.sha256(json.dumps(messages).encode()).hexdigest()[:32]


def _response(line: dict[str, Any] | None) -> httpx2.Response:
    """A line as the reply that a direct call would have had."""
    reply = line and line.get("response")
    if isinstance(reply, dict) and isinstance(reply.get("status_code"), int):
        return httpx2.Response(reply["status_code"], content=json.dumps(reply.get("body")))
    cause = (line and line.get("error")) or {"message": "The batch ended without this answer."}
    return httpx2.Response(503, content=json.dumps({"error": cause}))
