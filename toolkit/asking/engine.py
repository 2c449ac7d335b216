"""Gets the answers for a table's rows, on one event loop, until all have one or the run stops.

Identical rows are asked about once. Each distinct row is known by its "slot", which is its position
in `plan.payloads`. To "settle" a slot is to record its answer or its error. Before a row is sent,
it is reserved ("claimed") in a database, so that two simultaneous runs do not both pay for it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np

from toolkit.asking.asker import Asker
from toolkit.asking.groups import Group
from toolkit.asking.memory import NON_ANSWER, Outcome
from toolkit.asking.plan import Plan
from toolkit.errors import ToolkitError
from toolkit.messages import Option
from toolkit.models import BatchClient, Fault, batches_with, cancel_batches
from toolkit.presets import Messages

_CLAIMS_AT_ONCE = 32
_HEARTBEAT = 0.5

Worker = Callable[[Iterator[int]], Coroutine[Any, Any, None]]
Keyer = Callable[[int], str]


class Answerer(Protocol):
    """An async function that answers as many of a run's rows as it can, for example by packing.

    It records its answers in `engine.tally`, and can send any row to the model with `engine.ask`. A
    run calls several such functions in turn, and each handles the rows that are still unanswered.
    """

    async def __call__(self, engine: "Engine") -> None: ...


async def by_model(engine: "Engine") -> None:
    await engine.ask(engine.tally.pending())


class Tally:
    """The answers and errors of a run so far. One thread writes to it, and any thread may read it.

    Attributes:
        outcomes: The answer or error of each distinct row, or None while it has neither.
        weights: For each distinct row, how many rows of the table are identical to it.
        notes: Sentences for the user about the whole run, such as how often a cheaper method agreed
            with the model.
        latest: The positions of the distinct rows that finished most recently.
    """

    def __init__(self, plan: Plan) -> None:
        asked = plan.slots[plan.slots >= 0]
        self.weights: list[int] = np.bincount(asked, minlength=len(plan.payloads)).tolist()
        self.outcomes: list[Outcome | None] = [None] * len(plan.payloads)
        self.notes: list[str] = []
        self.total, self.skipped = len(plan.slots), len(plan.slots) - len(asked)
        self.non_answers = sum(self.weights[slot] for slot in plan.non_answers)
        for slot in plan.non_answers:
            self.outcomes[slot] = NON_ANSWER
        self.done = self.failed = 0
        self.latest: deque[int] = deque(maxlen=100)
        self._samples: deque[tuple[float, int]] = deque(maxlen=3000)

    def settle(self, slot: int, outcome: Outcome | None) -> None:
        """Record the outcome of the distinct row at position `slot`, and update the counts.

        None makes the row pending again. A row that is a non-answer, such as "n/a", is never
        changed.
        """
        if self.outcomes[slot] is NON_ANSWER:
            return
        self._count(self.outcomes[slot], -self.weights[slot])
        self.outcomes[slot] = outcome
        self._count(outcome, self.weights[slot])
        if outcome:
            self.latest.append(slot)
        self._sample()

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)

    def pending(self) -> list[int]:
        return [slot for slot, outcome in enumerate(self.outcomes) if outcome is None]

    def forget_failures(self) -> None:
        for slot, outcome in enumerate(self.outcomes):
            if outcome and outcome.error:
                self.settle(slot, None)
        self.latest.clear()

    def restart_clock(self) -> None:
        """Measure the rows per second from now on, so that cache hits or a pause do not count."""
        self._samples.clear()
        self._sample()

    def rate(self) -> float:
        """Return how many rows were answered or failed per second, recently."""
        try:
            since, settled = self._samples[0]
        except IndexError:
            return 0.0
        return max(0, self.done + self.failed - settled) / max(time.monotonic() - since, 1e-3)

    def _count(self, outcome: Outcome | None, rows: int) -> None:
        if outcome and outcome.answer is None:
            self.failed += rows
        elif outcome:
            self.done += rows

    def _sample(self) -> None:
        self._samples.append((time.monotonic(), self.done + self.failed))


class Engine:
    """Makes one attempt to get an answer for every row of a table, and records them in `tally`.

    `plan` says what to send, and `asker` makes the calls to the model. If the attempt ends early,
    `asker.reason` says why. A retry uses a new engine.
    """

    def __init__(self, plan: Plan, tally: Tally, asker: Asker) -> None:
        self.plan, self.tally, self.asker = plan, tally, asker
        self.schema = plan.recipe.preset.schema
        self.memory = asker.memory(self.schema)
        self.calling_seconds = 0.0
        self.cancels_batches = False
        self._claims = asker.store.claims()
        self._held: dict[int, str] = {}
        self._waiting_for_others = False
        self._stage = ""

    @property
    def waiting(self) -> str:
        """A progress message that says what the run is waiting for, or "" if nothing."""
        if self._waiting_for_others:
            return "Another run is asking about the last rows; waiting for its answers."
        return self.asker.client.waiting if self.asker.client else self._stage

    def say(self, stage: str) -> None:
        """Set the progress text that the user sees during slow work, such as embedding."""
        self._stage = stage

    async def run(
        self, answerers: Sequence[Answerer], release_user: Callable[[], Awaitable[None]]
    ) -> None:
        async def answer_all() -> None:
            with closing(self):
                for answerer in answerers:
                    await answerer(self)

        try:
            await self.asker.until_stopped(answer_all(), release_user)
        except ToolkitError as error:  # such as a model that cannot be downloaded
            self.asker.fail(error)
        if self.cancels_batches and self.asker.batch:
            await self._cancel_batches()

    def close(self) -> None:
        """Close the database in which runs reserve rows. `run` calls this when it ends."""
        self._claims.close()

    def messages(self, slot: int) -> Messages:
        return self.plan.messages(self.plan.payloads[slot])

    def key(self, slot: int) -> str:
        return self.memory.key(self.messages(slot))

    async def ask(self, slots: Sequence[int]) -> None:
        """Answer the distinct rows at positions `slots`, from the cache or one request each."""
        await self.share(await self.settle_known(slots), self._work_through, self.key)

    async def answers(self, slots: Sequence[int]) -> list[list[Any] | None]:
        """Answer the distinct rows at positions `slots`, and return each one's field values.

        A row on which the model failed gives None.
        """
        await self.ask([slot for slot in slots if self.tally.outcomes[slot] is None])
        found = (self.tally.outcomes[slot] for slot in slots)
        return [self.schema.flatten(o.answer) if o and o.answer else None for o in found]

    async def settle_known(self, slots: Sequence[int]) -> list[int]:
        """Record the outcomes that need no request, and return the slots that still need one.

        A slot is a distinct row's position. No request is needed if its answer is cached, or if the
        row must not be sent.
        """
        unknown = []
        for count, slot in enumerate(slots):
            if count % 500 == 0:
                await asyncio.sleep(0)  # lets a pause or a cancel through
            if refusal := self.plan.refusal(self.plan.payloads[slot]):
                self.tally.settle(slot, Outcome(None, error=refusal))
            elif outcome := self.asker.recall(self.messages(slot), self.schema):
                self.tally.settle(slot, outcome)
            else:
                unknown.append(slot)
        return unknown

    async def share(self, slots: Sequence[int], worker: Worker, key: Keyer) -> None:
        """Run copies of the coroutine `worker` at once, to answer the rows at positions `slots`.

        All copies take positions from one shared iterator, and call `finish` for each row that is
        done. `key` gives a row's cache key, by which the row is reserved. A row that another run
        has reserved is handed out only once that run releases it, and its answer may be in the
        cache by then.
        """
        if not slots:
            return
        client = await self.asker.connect(self.schema)
        self.tally.restart_clock()
        slots, started = self._untried_first(slots), time.monotonic()
        heartbeat = asyncio.create_task(self._renew_claims())
        try:
            while slots := await self._round(slots, worker, key, client.capacity):
                self._waiting_for_others = True
                await asyncio.sleep(_HEARTBEAT / 2)
        finally:
            heartbeat.cancel()
            self.calling_seconds += time.monotonic() - started

    async def answer_alone(self, slot: int) -> None:
        """Ask the model about one distinct row in its own request, and record the outcome.

        The row's reservation, which kept other runs from asking about it too, is then released.
        """
        self.tally.settle(slot, await self._outcome(slot))
        self.finish(slot)

    def finish(self, slot: int) -> None:
        """Release this run's reservation of a row, so that other runs stop waiting for it."""
        self._held.pop(slot, None)

    def check_not_submitted(self) -> None:
        """Raise an error if unanswered rows were already submitted to the provider's Batch API.

        Sending them again as ordinary requests would pay for them twice.
        """
        unknown = (asked for asked in self._prompts() if not self.memory.recall(asked))
        may_have_batches = self._shares_work and not self.asker.model.is_local
        if may_have_batches and batches_with(self.memory.batch_records(), unknown):
            raise ToolkitError(
                "Some of these rows are in a provider batch that was submitted earlier. "
                "To collect it, run again with ",
                Option("batch", True),
                ". To call it off, use ",
                Option("cancel", python="start(table, batch=True).cancel()"),
                ".",
            )

    @property
    def _shares_work(self) -> bool:
        """Whether this run reserves its rows, so that concurrent runs do not pay for them too.

        That needs the cache. A run with provider batches avoids duplicates in its own way.
        """
        return self.asker.cache and not self.asker.batch

    async def _round(
        self, slots: Sequence[int], worker: Worker, key: Keyer, width: int
    ) -> list[int]:
        """Answer the rows that this run can reserve now. Return those that other runs hold."""
        elsewhere: list[int] = []
        step = min(width, _CLAIMS_AT_ONCE)
        queue = self._claimed(slots, key, step, elsewhere) if self._shares_work else iter(slots)
        workers = [asyncio.create_task(worker(queue)) for _ in range(min(len(slots), width))]
        try:
            await asyncio.gather(*workers)
        finally:
            for task in workers:
                task.cancel()
            await asyncio.wait(workers)
            self._held.clear()
            self._claims.keep(())
        return elsewhere

    def _claimed(
        self, slots: Sequence[int], key_of: Keyer, step: int, elsewhere: list[int]
    ) -> Iterator[int]:
        for start in range(0, len(slots), step):
            keys = {slot: key_of(slot) for slot in slots[start : start + step]}
            taken = self._claims.take(list(keys.values()))
            elsewhere += (slot for slot, key in keys.items() if key in taken)
            mine = {slot: key for slot, key in keys.items() if key not in taken}
            self._held |= mine
            self._waiting_for_others &= not mine
            yield from mine

    async def _renew_claims(self) -> None:
        """Keep renewing this run's reservations of rows, so that they do not expire.

        While the run is paused or stopped, only the rows whose calls are in flight stay reserved.
        """
        while self._shares_work:
            await asyncio.sleep(_HEARTBEAT)
            asker = self.asker
            self._claims.keep(self._held.values() if asker.is_open else asker.keys_in_flight())

    def _untried_first(self, slots: Sequence[int]) -> Sequence[int]:
        failed = self._claims.failures() if self._shares_work else {}
        return sorted(slots, key=lambda slot: failed.get(self.key(slot), 0)) if failed else slots

    async def _work_through(self, queue: Iterator[int]) -> None:
        for slot in queue:
            await self.answer_alone(slot)

    async def _outcome(self, slot: int) -> Outcome:
        payload = self.plan.payloads[slot]
        try:
            if self.plan.groups:
                return await Group(self.plan, self.asker, payload).answer()
            return await self.asker.ask(self.messages(slot), self.schema, self.plan.cells(payload))
        except Fault as fault:
            if slot in self._held:
                self._claims.note_failure(self.key(slot))
            return Outcome(None, error=str(fault).encode("utf-8", "replace").decode())

    def _prompts(self) -> Iterator[Messages]:
        payloads = enumerate(self.plan.payloads)
        return (self.plan.messages(p) for slot, p in payloads if slot not in self.plan.non_answers)

    async def _cancel_batches(self) -> None:
        asker = self.asker
        awaited = asker.client.awaited if isinstance(asker.client, BatchClient) else ()
        with asker.winding_down():
            await cancel_batches(asker.model, self.memory.batch_records(), self._prompts(), awaited)
