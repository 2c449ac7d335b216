"""Works through a plan's pending questions, on one event loop, until done or stopped."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from toolkit.analysis.asker import Asker
from toolkit.analysis.groups import Group
from toolkit.analysis.memory import Outcome
from toolkit.analysis.plan import Plan, Question
from toolkit.analysis.shortcuts import Shortcuts
from toolkit.analysis.tally import Tally
from toolkit.errors import ToolkitError
from toolkit.models import BatchClient, Fault, cancel_batches, holding
from toolkit.presets import Messages


class Engine:
    """One attempt. If it ends early, `asker.reason` says why."""

    def __init__(self, plan: Plan, tally: Tally, asker: Asker) -> None:
        self.plan, self.tally, self.asker = plan, tally, asker
        self.calling_seconds = 0.0
        self.cancelled = False

    async def run(self) -> None:
        try:
            await self.asker.until_stopped(self._answer_all())
        except ToolkitError as error:  # such as a model that cannot be downloaded
            self.asker.stop(str(error))
        if self.cancelled and self.asker.batch:
            await self._cancel_batches()

    def check_not_submitted(self) -> None:
        """Refuse to pay again for what a batch already holds."""
        memory = self.asker.memory
        unknown = (asked for asked in self._questions() if not memory.recall(memory.key(asked)))
        if not self.asker.batch and memory.enabled and holding(self.asker.ledger, unknown):
            raise ToolkitError(
                "Some of these rows are in a provider batch that was submitted earlier. Run with "
                "batch=True to collect it, or call it off: start(table, batch=True).cancel()."
            )

    def _questions(self) -> Iterator[Messages]:
        return map(self.plan.messages, self.plan.questions)

    async def _cancel_batches(self) -> None:
        asker = self.asker
        awaited = asker.client.awaited if isinstance(asker.client, BatchClient) else ()
        try:
            await cancel_batches(asker.model, asker.ledger, self._questions(), awaited)
        except ToolkitError as error:
            asker.add_to_reason(error)

    async def _answer_all(self) -> None:
        await Shortcuts(self).take()
        await self.answer(self.tally.pending())

    async def answer(self, slots: Sequence[int]) -> None:
        """Settle these questions: first all that cost nothing, then the rest by asking."""
        unknown = await self.settle_known(slots)
        if not unknown:
            return
        client = await self.asker.connect()
        self.tally.restart_clock()
        queue, started = iter(unknown), time.monotonic()
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(len(unknown), client.capacity)):
                    workers.create_task(self._work_through(queue))
        finally:
            self.calling_seconds += time.monotonic() - started

    async def settle_known(self, slots: Sequence[int]) -> list[int]:
        unknown = []
        for count, slot in enumerate(slots):
            if count % 500 == 0:
                await asyncio.sleep(0)  # lets a pause or a cancel through
            if outcome := self._known(self.plan.questions[slot]):
                self.tally.settle(slot, outcome)
            else:
                unknown.append(slot)
        return unknown

    def _known(self, question: Question) -> Outcome | None:
        if refusal := self.plan.refusal(question):
            return Outcome(None, error=refusal)
        return self.asker.recall(self.asker.memory.key(self.plan.messages(question)))

    async def _work_through(self, queue: Iterator[int]) -> None:
        for slot in queue:
            self.tally.settle(slot, await self._outcome(self.plan.questions[slot]))

    async def _outcome(self, question: Question) -> Outcome:
        try:
            if self.plan.groups:
                return await Group(self.plan, self.asker, question).answer()
            return await self.asker.ask(self.plan.messages(question))
        except Fault as fault:
            return Outcome(None, error=str(fault).encode("utf-8", "replace").decode())
