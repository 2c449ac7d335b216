"""A client that sends its calls through the provider's Batch API.

A batch keeps running after the process that submitted it has ended, so a record of it is kept on
disk. Each request's id is a hash of its messages. After a restart, the run builds the same
requests, finds their ids in those records, and collects their results without paying again. This
also works for retries of invalid answers, since the same reply leads to the same retry.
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
from toolkit.messages import bare
from toolkit.models.client import PROBE_CAP, Call, Client, Gate, SendAgain
from toolkit.models.connection import Connection, retry_delay
from toolkit.models.meter import Meter
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request
from toolkit.presets import Messages
from toolkit.store import Batches

MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
_QUIET_SECONDS = 0.2  # seconds without a new request, after which the batch is submitted
_DIGEST_LENGTH = 16
_MOST_LOOKS_AT_A_FILE = 70  # about an hour
_CHAT = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")

Record = dict[str, Any]
Lines = dict[str, dict[str, Any]]


def id_of(request: Request) -> str:
    """Return a request's id in a batch, made of two digests joined together.

    The first is of the original messages. The second is of this try's messages, which differ if it
    is a retry with feedback.
    """
    first = request.retry_of or request.messages
    parts = (json.dumps(part).encode() for part in (first, request.messages))
    return "".join(hashlib.sha256(part).hexdigest()[:_DIGEST_LENGTH] for part in parts)


def batches_with(records: Batches, prompts: Iterable[Messages]) -> list[Record]:
    """Return the records of submitted, uncancelled batches that hold any of these prompts."""
    live = [record for record in records.load() if not record.get("cancelled")]
    asked = {id_of(Request(messages))[:_DIGEST_LENGTH] for messages in prompts} if live else set()
    return [r for r in live if any(id[:_DIGEST_LENGTH] in asked for id in r["requests"])]


@dataclass
class _Batch:
    """The state of one job at the provider's Batch API, submitted by this run or by another.

    Attributes:
        record: The batch's record on disk, which lets a later run resume it.
        lines: The asyncio task that waits for the batch, and returns its results by request id.
        booked: The ids of the requests whose cost this or an earlier run has already counted.
        used: The ids of the requests whose results this run has read.
        files: The ids of its result files at the provider.
    """

    record: Record
    lines: "asyncio.Task[Lines] | None" = None
    booked: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    files: list[str] = field(default_factory=list)


Queue = dict[str, tuple[bytes, "asyncio.Future[_Batch]"]]


class BatchClient(Client):
    """A client that sends chat requests through the provider's Batch API.

    It queues requests until no more arrive, submits them as one batch, and returns each result to
    the caller that asked for it.
    """

    is_batch = True
    most_failures = inf  # a batch's failures arrive together, so stopping would save nothing

    def __init__(self, model: Model, meter: Meter, gate: Gate, records: Batches) -> None:
        super().__init__(model, meter, gate)
        self.capacity, self._records = 2 * MOST_REQUESTS, records
        self._trial, self._tried = asyncio.Lock(), False
        self._batches: list[_Batch] = []
        self._stored: defaultdict[str, deque[_Batch]] = defaultdict(deque)
        self._uploads: list[_Batch] = []  # files of earlier runs that never became batches
        self._replays: set[int] = set()
        self._queue: Queue = {}
        self._tasks: list[asyncio.Task[Any]] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._most = MOST_REQUESTS
        self._read_records()

    @property
    def awaited(self) -> set[str]:
        """Return the names of the on-disk records of the batches that this run has waited for."""
        return {batch.record.get("name", "") for batch in self._batches if batch.lines}

    async def ask(self, request: Request) -> str:
        """Get the reply to a request through a provider batch.

        The first new request is sent as an ordinary call, since a batch could take a day to report
        that the settings are wrong.
        """
        if not self._stored.get(id_of(request)):
            await asyncio.sleep(0)  # lets earlier batches reserve their part of the budget first
            async with self._trial:
                if not self._tried:
                    self._tried = True
                    direct = Client(self.connection.model, self._meter, self._gate)
                    direct.builder = self.builder
                    async with direct.connection:
                        with suppress(Fault):  # some deployments take only batches
                            return await direct.ask(request)
        return await super().ask(request)

    async def close(self, *, finished: bool) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        async with self.connection:
            for batch in self._uploads if finished else ():
                await self._drop(batch)
            for batch in self._batches:
                if batch.used and "name" in batch.record:
                    await self._forget_used_lines(batch, finished)

    def _read_records(self) -> None:
        known = {batch.record.get("name") for batch in self._batches}
        for record in self._records.load():
            if record["name"] not in known:
                batch = _Batch(record, booked=set(record.get("booked", ())))
                self._batches.append(batch)
                for request_id in record["requests"]:
                    self._stored[request_id].append(batch)

    async def _admit(self, request: Request, probe: bool, pausable: bool) -> Call:
        cap, request_id = PROBE_CAP if probe else self.builder.cap(request.shape), id_of(request)
        cost, stored = self._highest_cost(request, cap), self._stored.get(request_id)
        if not stored:
            async with self._line:
                return self._start(request, cap, await self._meter.reserve(cost))
        call = self._start(request, cap, await self._meter.reserve(cost, already_sent=True))
        if request_id in stored[0].booked:
            self._replays.add(call.ticket.number)
        return call

    async def _send(self, call: Call) -> httpx2.Response:
        request_id = id_of(call.request)
        stored = self._stored.get(request_id)
        batch = stored.popleft() if stored else await self._enqueue(request_id, call.body)
        try:
            lines = await asyncio.shield(self._lines(batch))
        except (Fault, SendAgain):
            self._meter.usage.requests -= 1  # the whole batch failed, so the model never saw this
            raise
        response = _response(lines.get(request_id))
        batch.used.add(request_id)
        if response.status_code == 200:
            batch.booked.add(request_id)
        return response

    def _respond_to(self, fault: Fault, call: Call, tokens: Tokens | None) -> Exception:
        if fault.kind is Kind.RATE_LIMIT:  # slowing down would not help inside a batch
            return Fault(Kind.SERVER, str(fault))
        return super()._respond_to(fault, call, tokens)

    async def _back_off(self, tries: int, advised_wait: float) -> None:
        """Do nothing: retries are queued at once, so that they all go into the same batch."""

    async def _wait_until_up(self, request: Request) -> None:
        """Do nothing: the batch's results have arrived, so the provider is known to be up."""

    def _charge(self, call: Call, tokens: Tokens | None, billed: bool) -> None:
        task = asyncio.current_task()
        # A result is charged once, by the first run that reads it.
        if call.ticket.number in self._replays or (task and task.cancelling()):
            self._meter.usage.requests -= 1
            tokens, billed = None, False
        super()._charge(call, tokens, billed)

    async def _enqueue(self, request_id: str, body: dict[str, Any]) -> _Batch:
        line = {"custom_id": request_id, "method": "POST", "url": _CHAT}
        content = json.dumps(line | {"body": body}).encode() + b"\n"
        _, placed = self._queue.setdefault(request_id, (content, asyncio.Future()))
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = self._spawn(self._dispatch())
        return await asyncio.shield(placed)

    async def _dispatch(self) -> None:
        """Submit the queued requests, each time that the queue has stopped growing."""
        while self._queue:
            waiting = 0
            while waiting != (waiting := len(self._queue)):
                await asyncio.sleep(_QUIET_SECONDS)
            await self._gate.wait()
            try:
                async with self._records.lock():
                    self._join_others()
                    lines = await self._submit(self._take_one_batch()) if self._queue else None
            except (OSError, ToolkitError) as error:
                fault = Fault(Kind.FATAL, f"Cannot keep track of the batches: {error}")
                while self._queue:
                    self._queue.popitem()[1][1].set_exception(fault)
                return
            if lines and self._most < MOST_REQUESTS:
                await asyncio.wait([lines])

    def _join_others(self) -> None:
        """Attach queued requests to any batch in which another run has just submitted them."""
        self._read_records()
        for request_id in [id for id in self._queue if self._stored.get(id)]:
            self._queue.pop(request_id)[1].set_result(self._stored[request_id].popleft())

    def _take_one_batch(self) -> Queue:
        chosen: list[str] = []
        size = 0
        for request_id, (content, _) in self._queue.items():
            size += len(content)
            if chosen and (size > MOST_BYTES or len(chosen) == self._most):
                break
            chosen.append(request_id)
        return {request_id: self._queue.pop(request_id) for request_id in chosen}

    async def _submit(self, taken: Queue) -> "asyncio.Task[Lines]":
        """Submit the queued requests in `taken` as one batch, and wait until it has been created.

        Returns an asyncio task that gives the batch's results. If the submission failed, awaiting
        that task raises the error.
        """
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
        """Upload the requests, unless an earlier run did, and make a batch of the file."""
        record["digest"] = hashlib.sha256(b"".join(sorted(content.splitlines()))).hexdigest()
        same = (b for b in self._uploads if b.record.get("digest") == record["digest"])
        earlier = next(same, None)
        file = await _file_state(self.connection, earlier.record["file"]) if earlier else None
        file = file or await self._upload(content)
        record["file"] = file["id"]
        self._save(record)  # first, so that a killed process leaves no batch without a record
        if earlier:
            self._uploads.remove(earlier)
            await self._drop(earlier)
        await self._wait_for_file(file)
        record["id"] = await _create_batch(self.connection, record["file"])
        self._save(record)

    async def _upload(self, content: bytes) -> dict[str, Any]:
        upload: dict[str, Any] = {
            "files": [("file", ("rowsight.jsonl", content))],
            "data": {"purpose": "batch"},
        }
        try:
            return dict(await _api(self.connection, "post", "files", _with_id, **upload))
        except _NotFound:
            address = self.connection.model.address
            raise Fault(
                Kind.FATAL, f"{address} has no Batch API. Run without ", bare("batch"), "."
            ) from None

    async def _wait_for_file(self, file: dict[str, Any]) -> None:
        """Wait until the provider has validated an uploaded file. Raise a `Fault` if it fails.

        Azure refuses to make a batch from a file until then.
        """
        for look in range(1, _MOST_LOOKS_AT_A_FILE):
            if file.get("status") not in ("pending", "running"):
                break
            self.waiting = "Waiting for the provider to check the uploaded file."
            await asyncio.sleep(retry_delay(look))
            file = await _api(self.connection, "get", f"files/{file['id']}", _with_id)
        if file.get("status") == "error":
            cause = file.get("status_details") or "It gave no reason."
            raise Fault(Kind.FATAL, f"The provider refused the batch's file. {cause}")

    def _lines(self, batch: _Batch) -> "asyncio.Task[Lines]":
        batch.lines = batch.lines or self._spawn(self._pick_up(batch))
        return batch.lines

    async def _pick_up(self, batch: _Batch) -> Lines:
        """Collect the results of a batch that an earlier run submitted.

        If the provider has no such batch, raise `SendAgain`, so that its requests are sent again.
        """
        record = batch.record
        with suppress(_NotFound):
            async with self._records.lock():
                if not record.get("id"):
                    record["id"] = await _find_batch(self.connection, record["file"])
            if record["id"]:
                return await self._collect(batch)
            self._uploads.append(batch)
            raise SendAgain
        await self._drop(batch)
        raise SendAgain

    async def _collect(self, batch: _Batch) -> Lines:
        for look in count(1):
            state = await _api(self.connection, "get", f"batches/{batch.record['id']}")
            if state.get("status") in _ENDED:
                break
            self.waiting = "Waiting for the provider's batch, which may take up to a day."
            await asyncio.sleep(retry_delay(look))
        if state["status"] != "failed":
            batch.files = [*filter(None, map(state.get, ("error_file_id", "output_file_id")))]
            return await self._download(batch)
        size, errors = len(batch.record["requests"]), (state.get("errors") or {}).get("data") or []
        await self._drop(batch)
        if size > 1 and any(error.get("code") == "token_limit_exceeded" for error in errors):
            self._most = min(self._most, size // 2)  # smaller batches, sent one at a time
            raise SendAgain
        causes = " ".join(dict.fromkeys(error.get("message") or "" for error in errors))
        raise Fault(Kind.FATAL, f"The provider refused the batch {batch.record['id']}. {causes}")

    async def _download(self, batch: _Batch) -> Lines:
        lines: Lines = {}
        try:
            for file_id in batch.files:
                lines |= await _api(self.connection, "get", f"files/{file_id}/content", _lines_in)
        except _NotFound:
            await self._drop(batch)
            raise Fault(Kind.COLLECTED, "Another run collected this batch.", billed=False) from None
        return lines

    def _save(self, record: Record) -> None:
        try:
            self._records.save(record)
        except ToolkitError as error:
            raise Fault(Kind.FATAL, str(error)) from None

    async def _drop(self, batch: _Batch) -> None:
        """Delete a batch's record, and its files at the provider unless another batch uses them."""
        batch.record["requests"] = []
        self._records.delete(batch.record)
        in_use = {record["file"] for record in self._records.load()}
        for file_id in {batch.record["file"], *batch.files} - in_use:
            with suppress(Fault):  # the answers are saved, so a failure here loses nothing
                await _api(self.connection, "delete", f"files/{file_id}", str, tries=2, seconds=10)

    async def _forget_used_lines(self, batch: _Batch, finished: bool) -> None:
        """Remove from a batch's on-disk record the requests whose results are no longer needed.

        If none remain, the record is deleted. Results that this run did not read are kept, since
        another run may want them. If the run has not `finished`, the results whose cost has been
        counted are kept too: when it resumes, it must read them again to rebuild the same retries.
        """
        spent = batch.used if finished else batch.used - batch.booked
        if requests := [id for id in batch.record["requests"] if id not in spent]:
            booked = sorted(batch.booked - spent)
            self._records.save(batch.record | {"requests": requests, "booked": booked})
        else:
            await self._drop(batch)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]


async def cancel_batches(
    model: Model, records: Batches, prompts: Iterable[Messages], also: Container[str]
) -> None:
    """Ask the provider to cancel each running batch that contains any of these prompts.

    Batches whose record names are in `also` are cancelled too. The records stay on disk, marked as
    cancelled.
    """
    try:
        async with asyncio.timeout(20), Connection(model) as connection, records.lock():
            names = {record["name"] for record in batches_with(records, prompts)}
            for record in records.load():
                if record["name"] in names or record["name"] in also:
                    await _cancel(connection, record)
                    records.save(record | {"cancelled": True})
    except (Fault, TimeoutError):
        raise ToolkitError(
            "The request to cancel did not reach the provider, so its batches are still running. "
            "The next run will collect their answers."
        ) from None


async def _cancel(connection: Connection, record: Record) -> None:
    with suppress(_NotFound):
        if batch_id := record.get("id") or await _find_batch(connection, record["file"]):
            batch = await _api(connection, "get", f"batches/{batch_id}")
            if batch.get("status") not in (*_ENDED, "cancelling", "finalizing"):
                await _api(connection, "post", f"batches/{batch_id}/cancel")


class _NotFound(Fault):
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
        kind = _NotFound if fault.status == 404 else Fault
        cause = f"{fault} The next run will collect any batch that was already submitted."
        raise kind(Kind.FATAL, cause) from None


async def _create_batch(connection: Connection, file_id: str, tries: int = 1) -> Any:
    """Create a batch from an uploaded file, and return its id.

    If the file already has a batch, because an earlier reply was lost, that batch's id is returned.
    """
    order = {"input_file_id": file_id, "endpoint": _CHAT, "completion_window": "24h"}
    known = await _find_batch(connection, file_id)
    try:
        return (
            known
            or (await _api(connection, "post", "batches", _with_id, json=order, tries=1))["id"]
        )
    except Fault:
        if tries == 6:
            raise
    await asyncio.sleep(retry_delay(tries))
    return await _create_batch(connection, file_id, tries + 1)


async def _find_batch(connection: Connection, file_id: str) -> Any:
    def among(reply: httpx2.Response) -> Any:
        return next((b["id"] for b in reply.json()["data"] if b["input_file_id"] == file_id), None)

    return await _api(connection, "get", "batches?limit=100", among)


async def _file_state(connection: Connection, file_id: str) -> dict[str, Any] | None:
    """What the provider says of an uploaded file, or None if it is gone or unusable."""
    with suppress(Fault):
        file: dict[str, Any] = await _api(connection, "get", f"files/{file_id}", _with_id, tries=3)
        return None if file.get("status") in ("error", "deleting", "deleted") else file
    return None


def _with_id(reply: httpx2.Response) -> dict[str, Any]:
    """A reply's JSON object, which must have an id."""
    described = dict(reply.json())
    return described | {"id": str(described["id"])}


def _lines_in(file: httpx2.Response) -> Lines:
    found = {}
    for text in file.content.splitlines():
        with suppress(ValueError, LookupError, TypeError):  # its request counts as missing
            line = json.loads(text)
            found[line["custom_id"]] = line
    return found


def _response(line: dict[str, Any] | None) -> httpx2.Response:
    """Turn a line of a batch's results into the reply that a direct call would have had."""
    reply = line and line.get("response")
    if isinstance(reply, dict) and isinstance(reply.get("status_code"), int):
        return httpx2.Response(reply["status_code"], content=json.dumps(reply.get("body")))
    cause = (line and line.get("error")) or {"message": "The batch ended without this answer."}
    return httpx2.Response(503, content=json.dumps({"error": cause}))
