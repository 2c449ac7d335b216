"""Gets a valid answer to a prompt: from the cache, or else from the model, with retries."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, TypeVar, cast

from toolkit.asking.memory import Memory, Outcome
from toolkit.errors import RunStopped, ToolkitError
from toolkit.messages import Message
from toolkit.models import BatchClient, Client, Fault, Kind, Meter, Model, Request
from toolkit.presets import Messages, Schema, with_feedback
from toolkit.store import Store
from toolkit.waiting import in_thread, off_loop

ATTEMPTS = 3
CANCELLED = "The run was cancelled."
_GRACE = 0.5  # after a stop, the user waits this many seconds for the calls in flight

_Value = TypeVar("_Value")
# Askers outside any job that were stopped, and still have calls in flight.
stopped_askers: set["Asker"] = set()


class Stop(StrEnum):
    """Why a run ended early."""

    CANCELLED = "cancelled"
    BUDGET = "budget"
    FAULT = "fault"


class _HeldBack(Exception):
    """Raised in place of making a call, because the run is paused or stopped."""


class _Gate:
    """A switch that lets model calls start while the run is neither paused nor stopped.

    While the event `open` is not set, `wait` raises `_HeldBack`. `passed` holds the asyncio tasks
    that were let through and whose calls have not ended yet.
    """

    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()
        self.passed: set[asyncio.Task[Any] | None] = set()

    async def wait(self) -> None:
        if not self.open.is_set():
            self.passed.discard(asyncio.current_task())
            raise _HeldBack
        self.passed.add(asyncio.current_task())


class Asker:
    """Makes one run's calls to a model, through the cache and within the budget.

    Use it on one event loop. A problem with one prompt raises `Fault`. A problem that affects the
    whole run, such as a refused API key, is not raised: the asker stops making calls, and records
    why in `cause` and `reason`.

    Args:
        cache: Whether to read and write cached answers.
        portion: The fraction of the provider's rate limit that this run may use, if other processes
            share the limit.
        batch: Whether to use the provider's Batch API.

    Attributes:
        cause: Why the asker stopped, or None.
        reason: A sentence that tells the user why it stopped, or "".
    """

    def __init__(
        self,
        model: Model,
        meter: Meter,
        store: Store,
        *,
        cache: bool = True,
        portion: float = 1.0,
        batch: bool = False,
    ) -> None:
        self.model, self.meter, self.cache, self.batch = model, meter, cache, batch
        self.client: Client | None = None
        self.stopped = asyncio.Event()
        self.cause: Stop | None = None
        self.reason = ""
        self.store = store
        self.vectors = store.vectors if cache else None
        self._answers = store.answers() if cache else None
        self._memories: dict[Schema | None, Memory] = {}
        self._calls: dict[asyncio.Task[Any] | None, Sequence[str]] = {}
        self._portion, self._gate, self._connecting = portion, _Gate(), asyncio.Lock()

    def memory(self, schema: Schema | None) -> Memory:
        if schema not in self._memories:
            self._memories[schema] = Memory(self.model, schema, self.store, self._answers)
        return self._memories[schema]

    def recall(self, messages: Messages, schema: Schema | None) -> Outcome | None:
        outcome = self.memory(schema).recall(messages)
        self.meter.usage.cache_hits += outcome is not None
        return outcome

    def keep(self, messages: Messages, schema: Schema | None, outcome: Outcome) -> Outcome:
        with self.writing():
            self.memory(schema).keep(messages, outcome)
        return outcome

    async def ask(
        self,
        messages: Messages,
        schema: Schema | None,
        cells: list[dict[str, Any]] | None = None,
        kept_as: Messages | None = None,
    ) -> Outcome:
        """Get a valid answer. After an invalid one, tell the model what was wrong and ask again.

        Args:
            cells: The source rows, as dicts by column name. Any quote in the answer must occur in
                them.
            kept_as: Other messages to make the cache key from. By default, it is made from
                `messages`.
        """
        memory, request, tries = self.memory(schema), Request(messages, schema), 0
        kept_as = kept_as or messages
        while tries < ATTEMPTS:
            if outcome := self.recall(kept_as, schema):  # another run may have paid for it by now
                return outcome
            if (reply := await self.call(request, [memory.key(kept_as)])) is None:
                continue
            tries += 1
            answer, errors, warnings = memory.read(reply, cells, last_try=tries == ATTEMPTS)
            if answer is not None:
                return self.keep(kept_as, schema, Outcome(answer, tuple(warnings)))
            request = Request(with_feedback(messages, reply, errors), schema, retry_of=messages)
        raise Fault(Kind.INVALID, f"No valid answer in {ATTEMPTS} attempts. {' '.join(errors)}")

    async def ask_if_it_fits(
        self, messages: Messages, schema: Schema, cells: list[dict[str, Any]] | None = None
    ) -> Outcome | None:
        """Get a valid answer as `ask` does, or None if the prompt is too long for the model.

        The cache remembers that the prompt was too long, so a later call returns None without
        sending it again.
        """
        memory = self.memory(schema)
        if memory.is_too_long(messages):
            return None
        try:
            return await self.ask(messages, schema, cells)
        except Fault as fault:
            if fault.kind is not Kind.TOO_LONG:
                raise
        with self.writing():
            memory.mark_too_long(messages)
        return None

    async def call(self, request: Request, keys: Sequence[str]) -> str | None:
        """Send one request to the model, and return the text of its reply.

        `keys` are the cache keys under which the caller will store the answers. They stay reserved
        while the request is in flight, so that no other run pays for the same answers.

        Returns None if the request was held back by a pause, or if another run has already
        downloaded the provider batch that held it. The answers may then be in the cache, so the
        caller should look there before it calls again.
        """
        task = asyncio.current_task()
        self._calls[task] = keys
        try:
            return await (self.client or await self.connect(request.shape)).ask(request)
        except _HeldBack:
            pass
        except Fault as fault:
            if fault.kind is Kind.COLLECTED:
                return None
            if not fault.stops_run:
                raise
            self.fail(fault)
        finally:
            del self._calls[task]
            self._gate.passed.discard(task)
        # After a stop this waits until it is cancelled, so the row stays pending and does not fail.
        await self._gate.open.wait()
        return None

    async def connect(self, schema: Any) -> Client:
        """Return the client that talks to the model, and create it if this is the first use.

        It is created on another thread, since that may download a model.
        """
        async with self._connecting:
            if self.client is None:
                self.client = await off_loop(self._new_client, schema)
        return self.client

    @property
    def is_open(self) -> bool:
        return self._gate.open.is_set()

    def keys_in_flight(self) -> list[str]:
        return [key for task in self._gate.passed for key in self._calls.get(task, ())]

    @property
    def calls_in_flight(self) -> int:
        return len(self._gate.passed)

    def pause(self) -> None:
        self._gate.open.clear()

    def resume(self) -> None:
        if not self.stopped.is_set():
            self._gate.open.set()

    def stop(self, cause: Stop, reason: str) -> None:
        if self.cause is None:
            self.cause, self.reason = cause, reason
        self._gate.open.clear()
        self.stopped.set()

    def fail(self, error: ToolkitError) -> None:
        over_budget = isinstance(error, Fault) and error.kind is Kind.BUDGET
        self.stop(Stop.BUDGET if over_budget else Stop.FAULT, Message(error))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wrap a write to the store, so that a failure stops the run instead of raising an error.

        The caller carries on after the block, and can still use the answer that it could not save.
        """
        try:
            yield
        except ToolkitError as error:
            self.fail(error)

    @contextmanager
    def winding_down(self) -> Iterator[None]:
        """Wrap a clean-up step at the end of a run, so that a `ToolkitError` in it is not raised.

        The error's message is appended to `reason`, which tells the user why the run ended.
        """
        try:
            yield
        except ToolkitError as error:
            self.cause = self.cause or Stop.FAULT
            self.reason = Message.joined(" ", filter(None, [self.reason, error]))

    async def until_stopped(
        self, work: Coroutine[Any, Any, _Value], release_user: Callable[[], Awaitable[None]]
    ) -> _Value | None:
        """Run the coroutine `work` until it ends or the asker is stopped, then close the client.

        Returns the result of `work`, or None if it was stopped first. Requests that were already
        sent are billed, so after a stop this waits for their answers. If that takes over half a
        second, it calls `release_user`, which hands the user the result so far, and goes on
        waiting.
        """
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.stopped.set())
        await self.stopped.wait()
        if self.client and not task.done():
            landed = asyncio.create_task(self.client.window.wait_until_empty())
            if not (await asyncio.wait([landed], timeout=_GRACE))[0]:
                await release_user()
            await landed
        task.cancel()
        await asyncio.wait([task])
        self.close()
        if self.client:
            with self.winding_down():
                await self.client.close(finished=self.cause is None)
        return None if task.cancelled() else task.result()

    def close(self) -> None:
        """Close this thread's connection to the cache. Any later use opens another."""
        if self._answers is not None:
            self._answers.close()

    def _new_client(self, schema: Schema | None) -> Client:
        if isinstance(schema, Schema):
            schema.validator()  # made now, since its slow import would hold up calls in flight
        if self.batch:  # a pause holds back whole batches, not single requests
            records = self.memory(schema).batch_records()
            return BatchClient(self.model, self.meter, self._gate.open, records)
        return Client(self.model, self.meter, self._gate, self._portion)


def converse(
    model: Model,
    store: Store,
    work: Callable[[Asker], Coroutine[Any, Any, _Value]],
    meter: Meter | None = None,
    cancel: threading.Event | None = None,
) -> _Value:
    """Run the async function `work` with a new `Asker`, and block until its result is ready.

    This is for model calls outside a run on a table, such as those that translate quotes. Pressing
    Ctrl-C or setting the event `cancel` stops the work.
    """
    model.key()
    cancel, released = cancel or threading.Event(), threading.Event()
    asker = Asker(model, meter or Meter(model), store)
    asker.close()

    async def release_user() -> None:
        released.set()

    async def watch() -> None:
        while not cancel.is_set():
            await asyncio.sleep(0.05)
        asker.stop(Stop.CANCELLED, CANCELLED)

    async def attempt() -> _Value | None:
        watcher = asyncio.create_task(watch())
        try:
            return await asker.until_stopped(work(asker), release_user)
        finally:
            watcher.cancel()

    ending = in_thread(asyncio.run, attempt())
    ending.add_done_callback(lambda _: released.set())
    try:
        while not released.wait(0.1):  # on Windows, an endless wait cannot be interrupted
            pass
    except KeyboardInterrupt:
        cancel.set()
        raise
    finally:
        stopped_askers.add(asker)
        ending.add_done_callback(lambda _: stopped_askers.remove(asker))
    if asker.cause:
        raise RunStopped(asker.reason)
    return cast(_Value, ending.result())
