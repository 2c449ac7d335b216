"""One question to one valid answer: from the cache, else from the model, with feedback."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from toolkit.analysis.memory import Memory, Outcome
from toolkit.errors import ToolkitError
from toolkit.models import BatchClient, Client, Fault, Kind, Meter, Model
from toolkit.presets import Messages, with_feedback
from toolkit.store.batches import Batches
from toolkit.waiting import off_loop

ATTEMPTS = 3
_GRACE = 0.5  # seconds in which calls in flight, already paid for, may still bring their answers

_Value = TypeVar("_Value")


class Asker:
    """Lives on one event loop. A fault of a question raises; a fault of the run calls `stop`.

    `portion` is this run's part of a rate limit that others share.
    """

    def __init__(
        self,
        model: Model,
        memory: Memory,
        meter: Meter,
        *,
        portion: float = 1.0,
        batch: bool = False,
    ) -> None:
        self.memory, self.meter = memory, meter
        self.client: Client | None = None
        self.stopped = asyncio.Event()
        self.reason = ""
        self.ledger = Batches(memory.key([]))
        self.model, self._portion, self.batch = model, portion, batch
        self._gate, self._connecting = asyncio.Event(), asyncio.Lock()
        self._gate.set()

    def pause(self) -> None:
        self._gate.clear()

    def resume(self) -> None:
        if not self.stopped.is_set():
            self._gate.set()

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._gate.clear()
        self.stopped.set()

    def add_to_reason(self, error: ToolkitError) -> None:
        """Tell of a fault in winding down, beside whatever ended the run."""
        self.reason = f"{self.reason} {error}".strip()

    async def connect(self) -> Client:
        """Only once a call is needed, and off the loop: the embedded model may be downloading."""
        async with self._connecting:
            if self.client is None:
                self.client = await off_loop(self._new_client)
        return self.client

    async def until_stopped(self, work: Coroutine[Any, Any, _Value]) -> _Value | None:
        """Do `work` and hang up. None if the run stopped first, and then `reason` says why."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.stopped.set())
        await self.stopped.wait()
        if self.client and not task.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.client.window.wait_until_empty(), _GRACE)
        task.cancel()
        await asyncio.wait([task])
        self.memory.close()
        if self.client:
            try:
                await self.client.hang_up(finished=not self.reason)
            except ToolkitError as error:
                self.add_to_reason(error)
        return None if task.cancelled() else task.result()

    def recall(self, key: str) -> Outcome | None:
        outcome = self.memory.recall(key)
        self.meter.usage.cache_hits += outcome is not None
        return outcome

    async def ask(self, messages: Messages) -> Outcome:
        key = self.memory.key(messages)
        if outcome := self.recall(key):  # another kernel may have paid for it just now
            return outcome
        asked = messages
        for _ in range(ATTEMPTS):
            reply = await self._reply(asked)
            answer, errors, warnings = self.memory.read(reply)
            if answer is not None:
                return self.keep(key, Outcome(answer, tuple(warnings)))
            asked = with_feedback(messages, reply, errors)
        raise Fault(Kind.INVALID, f"No valid answer in {ATTEMPTS} attempts. {' '.join(errors)}")

    def keep(self, key: str, outcome: Outcome) -> Outcome:
        with self.writing():
            self.memory.keep(key, outcome)
        return outcome

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A full disk stops the run, but the answer in hand still reaches its row."""
        try:
            yield
        except ToolkitError as error:
            self.stop(str(error))

    def _new_client(self) -> Client:
        settings = (self.model, self.memory.schema, self.meter, self._gate)
        if self.batch:
            return BatchClient(*settings, ledger=self.ledger)
        return Client(*settings, portion=self._portion)

    async def _reply(self, messages: Messages) -> str:
        try:
            return await (self.client or await self.connect()).ask(messages)
        except Fault as fault:
            if fault.kind is not Kind.FATAL:
                raise
            self.stop(str(fault))
        # The question is not to blame, so it stays pending until the run has wound down.
        return await asyncio.Future[str]()
