"""Gets one answer for a group of rows, even if they are too long for one prompt."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple, TypeVar

from toolkit.asking.asker import Asker
from toolkit.asking.memory import Outcome
from toolkit.asking.plan import Payload, Plan
from toolkit.models import Fault, Kind
from toolkit.presets import Messages

# About a million tokens. A longer prompt would only be refused, so it is split at once.
_MOST_CHARACTERS = 4_000_000

_Item = TypeVar("_Item")


class _Part(NamedTuple):
    """The answer for a part of a group, and the number of rows in that part."""

    rows: int
    outcome: Outcome

    @property
    def answer(self) -> dict[str, Any]:
        return self.outcome.answer or {}


class Group:
    """Gets the model's single answer for a group of rows.

    If the rows are too long for one prompt, they are split in halves until each part fits. The
    model answers each part, and is then asked to merge those answers into one.
    """

    def __init__(self, plan: Plan, asker: Asker, payload: Payload) -> None:
        self._plan, self._asker, self._payload = plan, asker, payload
        self._schema = plan.recipe.preset.schema

    async def answer(self) -> Outcome:
        parts = await self._parts(self._payload.rows)
        if len(parts) == 1:
            return parts[0].outcome
        merged = await self._merged(parts)
        warnings = [warning for part in (*parts, merged) for warning in part.outcome.warnings]
        split = f"Too long for one prompt: answered in {len(parts)} parts, which the model merged."
        outcome = Outcome(merged.answer, tuple(dict.fromkeys([split, *warnings])))
        return self._asker.keep(self._plan.messages(self._payload), self._schema, outcome)

    async def _parts(self, rows: tuple[str, ...]) -> list[_Part]:
        messages = self._plan.messages(self._payload._replace(data=rows))
        if outcome := await self._ask(messages, divisible=len(rows) > 1):
            return [_Part(len(rows), outcome)]
        middle = len(rows) // 2
        first, second = await _all(self._parts(rows[:middle]), self._parts(rows[middle:]))
        return first + second

    async def _merged(self, parts: Sequence[_Part]) -> _Part:
        if len(parts) == 1:
            return parts[0]
        answers = [(part.rows, part.answer) for part in parts]
        messages = self._plan.prompt.merge_messages(answers, self._payload.number)
        if outcome := await self._ask(messages, divisible=len(parts) > 2):
            return _Part(sum(part.rows for part in parts), self._with_sums(outcome, parts))
        middle = len(parts) // 2
        halves = await _all(self._merged(parts[:middle]), self._merged(parts[middle:]))
        return await self._merged(halves)

    async def _ask(self, messages: Messages, *, divisible: bool) -> Outcome | None:
        """Send the messages to the model, and return its answer.

        If they are too long, this returns None when `divisible` is true, so that the caller can
        split the rows and try again. Otherwise it raises `Fault`.
        """
        cells = self._plan.cells(self._payload)
        if not divisible:
            return await self._asker.ask(messages, self._schema, cells)
        if len(messages[-1]["content"]) > _MOST_CHARACTERS:
            return None
        return await self._asker.ask_if_it_fits(messages, self._schema, cells)

    def _with_sums(self, merged: Outcome, parts: Sequence[_Part]) -> Outcome:
        summed = self._schema.add_sums(merged.answer or {}, [part.answer for part in parts])
        answer, errors, _ = self._schema.check(summed)
        if answer is None:
            raise Fault(
                Kind.INVALID,
                "This long group was answered in parts. "
                f"Adding up the parts gave an invalid total. {' '.join(errors)}",
            )
        return merged._replace(answer=answer)


async def _all(*work: Awaitable[_Item]) -> list[_Item]:
    """Await all of `work`. If one fails, the others still finish, as their calls are paid for."""
    finished = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        finished.append(result)
    return finished
