"""A client whose calls travel in provider batches, and outlive the process that sent them.

A request's id is a digest of its messages. After a restart the same questions come again and
find their ids in the stored batches. So do their second tries, since the replayed replies lead
to the same feedback.
"""

import asyncio
import json
from collections import defaultdict, deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any

import httpx2

from toolkit.errors import ToolkitError
from toolkit.models.batch_api import BatchApi, Gone
from toolkit.models.client import Again, Call, Client, Gate
from toolkit.models.ledger import Ledger, Record, id_of
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request

DISCOUNT = 0.5
MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
_QUIET = 0.2  # seconds without a new request, after which the batch is taken to be whole

Lines = dict[str, dict[str, Any]]


@dataclass
class _Batch:
    record: Record
    lines: "asyncio.Task[Lines] | None" = None
    booked: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)


Queue = dict[str, tuple[bytes, "asyncio.Future[_Batch]"]]


class BatchClient(Client):
    """Collects calls until no more come, submits them together, and hands each its own line."""

    discount = DISCOUNT
    most_failures_in_a_row = inf  # they come together, and stopping would save nothing

    def __init__(
        self,
        model: Model,
        meter: Meter,
        gate: Gate,
        ledger: Ledger,
    ) -> None:
        super().__init__(model, meter, gate)
        self.capacity = 2 * MOST_REQUESTS
        self._api, self._ledger = BatchApi(self.sdk, model.address), ledger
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

    async def hang_up(self, *, finished: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.sdk.close()
        for batch in self._batches:
            if batch.used and "name" in batch.record:
                self._note_use(batch, finished)

    def _read_ledger(self) -> None:
        known = {batch.record.get("name") for batch in self._batches}
        for record in self._ledger.load():
            if record["name"] not in known:
                self._batches.append(batch := _Batch(record, booked={*record.get("booked", ())}))
                for request_id in record["requests"]:
                    self._stored[request_id].append(batch)

    async def _admit(self, request: Request, cap: int | None) -> Call:
        cap, request_id = cap or self.requests.cap(request.shape), id_of(request)
        reserved, stored = self._most_cost(request, cap), self._stored.get(request_id)
        if not stored:
            await asyncio.sleep(0)  # what was submitted before claims its part of the budget first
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

    def _settle(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        task = asyncio.current_task()
        # A line is booked once, by the first run that reads it.
        if call.ticket.number in self._replays or (task and task.cancelling()):
            self._meter.usage.requests -= 1
            tokens, billed = None, False
        super()._settle(call, tokens, billed)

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
        self._batches.append(batch := _Batch({"requests": list(taken)}))
        creating = self._spawn(self._create(batch.record, b"".join(c for c, _ in taken.values())))

        async def lines() -> Lines:
            await creating
            return await self._collect(batch.record)

        batch.lines = self._spawn(lines())
        for _, placed in taken.values():
            placed.set_result(batch)
        await asyncio.wait([creating])
        return batch.lines

    async def _create(self, record: Record, content: bytes) -> None:
        record["file"] = await self._api.upload(content)
        self._note(record)  # before the batch exists, so that no kill can come between the two
        record["id"] = await self._api.create(record["file"])
        self._note(record)

    def _lines(self, batch: _Batch) -> "asyncio.Task[Lines]":
        batch.lines = batch.lines or self._spawn(self._pick_up(batch.record))
        return batch.lines

    async def _pick_up(self, record: Record) -> Lines:
        with suppress(Gone):
            async with self._ledger.lock():
                record["id"] = record.get("id") or await self._api.find(record["file"])
            if record["id"]:
                return await self._collect(record)
        self._drop(record)
        raise Again

    async def _collect(self, record: Record) -> Lines:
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

    def _note(self, record: Record) -> None:
        try:
            self._ledger.save(record)
        except ToolkitError as error:
            raise Fault(Kind.FATAL, str(error)) from None

    def _drop(self, record: Record) -> None:
        record["requests"] = []
        self._ledger.delete(record)

    def _note_use(self, batch: _Batch, finished: bool) -> None:
        """Unread lines may be other rows'. An unfinished run's answers lead to second tries."""
        spent = batch.used if finished else batch.used - batch.booked
        requests = [id for id in batch.record["requests"] if id not in spent]
        batch.record |= {"requests": requests, "booked": sorted(batch.booked - spent)}
        (self._ledger.save if requests else self._ledger.delete)(batch.record)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]


def _response(line: dict[str, Any] | None) -> httpx2.Response:
    """A line as the reply that a direct call would have had."""
    reply = line and line.get("response")
    if isinstance(reply, dict) and isinstance(reply.get("status_code"), int):
        return httpx2.Response(reply["status_code"], content=json.dumps(reply.get("body")))
    cause = (line and line.get("error")) or {"message": "The batch ended without this answer."}
    return httpx2.Response(503, content=json.dumps({"error": cause}))
