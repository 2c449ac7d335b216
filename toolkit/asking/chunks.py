"""Asks a model about a long list of items, in chunks that fit its context window.

Finding themes, improving a prompt and translating all work this way. An ordinary run sends one row
in each request, whereas these requests hold as many items as there is room for.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from toolkit.asking.asker import Asker
from toolkit.errors import ToolkitError, warn
from toolkit.models import Fault, Kind, Model, local
from toolkit.presets import Messages, Preset, Prompt

Answer = dict[str, Any]
Item = TypeVar("Item")

# The bytes in one request. Models overlook items in much longer ones, even if they can take them.
_USUAL_ROOM = 40_000
_EMBEDDED_ROOM = 2 * local.CONTEXT_TOKENS  # about half of its window; the answer needs the rest
_LEAST_ROOM = 1200
_CLAIM_INTERVAL = 0.25  # seconds


class Query(NamedTuple):
    """One request: instructions and answer fields, the data, and the language to answer in."""

    instructions: str
    fields: dict[str, Any]
    data: object
    language: str | None = None

    @property
    def preset(self) -> Preset:
        return _preset(self.instructions, json.dumps(self.fields))

    @property
    def messages(self) -> Messages:
        return Prompt(self.preset, self.language).messages(_as_json(self.data))

    @property
    def size(self) -> int:
        return sum(size_of(message["content"]) for message in self.messages)


class RequestsFailed(ToolkitError):
    """Most of the requests about a list got no valid answer."""


@dataclass(frozen=True)
class ListJob(Generic[Item]):
    """Describes a list of items to ask a model about, and how to build the requests.

    Attributes:
        purpose: A verb phrase for error messages, such as "translate" in "3 of 5 requests to
            translate failed".
        show: Converts an item to the data that is sent for it. It is used to measure the item's
            size.
        query: Builds the request for a list of items.
        most_items: The largest number of items to put in one request, so that its answer stays
            short.
        most_calls: The largest number of requests to make. If None, there is no limit.
    """

    purpose: str
    items: Sequence[Item]
    show: Callable[[Item], object]
    query: Callable[[list[Item]], Query]
    most_items: int
    most_calls: int | None = None


class Chunker:
    """Divides items into requests. It learns the model's limit from requests that were too long.

    The same items always give the same requests, so a repeat is answered from the cache.

    Args:
        asker: Sends the requests to the model. Only the method `ask` needs it; `chunks` works
            without.

    Attributes:
        room: The most bytes to put in one request. Callers shorten their texts to suit it.
    """

    def __init__(self, model: Model, asker: Asker | None = None) -> None:
        self.room = _EMBEDDED_ROOM if model.is_local else _USUAL_ROOM
        self._asker = asker

    def chunks(self, job: ListJob[Item]) -> list[list[Item]]:
        """Divide the job's items into one list for each request.

        If that needs more than `job.most_calls` requests, the remaining items are left out.
        """
        return list(islice(self._filled(job), job.most_calls))

    async def ask(self, job: ListJob[Item]) -> list[tuple[list[Item], Answer]]:
        """Send the job's items in chunks, and return each answered chunk with its answer.

        A few failed requests only cause a warning. If most fail, that is an error.
        """
        if not job.items:
            return []
        # The first goes alone, so that only one request is lost if they are too long.
        while True:
            first, *others = self.chunks(job)
            if (answer := await self._answer(query := job.query(first))) is not None:
                break
            self._shrink_below(query)
        parts = await asyncio.gather(*(self._answers_in_halves(job, chunk) for chunk in others))
        outcomes = [(first, answer), *(outcome for part in parts for outcome in part)]
        _report_failures(job.purpose, [outcome for _, outcome in outcomes])
        return [(chunk, found) for chunk, found in outcomes if not isinstance(found, Fault)]

    def _filled(self, job: ListJob[Item]) -> Iterator[list[Item]]:
        if not job.items:
            return
        overhead = job.query([job.items[0]]).size - size_of(job.show(job.items[0]))
        space = max(self.room - overhead, self.room // 4)
        chunk, used = list[Item](), 0
        for item in job.items:
            size = size_of(job.show(item)) + 24  # with its id and punctuation
            if chunk and (used + size > space or len(chunk) == job.most_items):
                yield chunk
                chunk, used = [], 0
            chunk.append(item)
            used += size
        yield chunk

    def _shrink_below(self, query: Query) -> None:
        self.room = min(self.room, query.size) // 2
        if self.room < _LEAST_ROOM:
            raise RequestsFailed(
                "Even a short request is too long for this model. Give it a context window of at "
                "least 2,048 tokens (for Ollama, set OLLAMA_CONTEXT_LENGTH), or use another model."
            )

    async def _answers_in_halves(
        self, job: ListJob[Item], chunk: list[Item]
    ) -> list[tuple[list[Item], Answer | Fault]]:
        answer = await self._answer(job.query(chunk))
        if answer is not None:
            return [(chunk, answer)]
        if len(chunk) == 1:
            return [(chunk, Fault(Kind.TOO_LONG, "One text is too long for the model."))]
        halves = chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]
        first, second = await asyncio.gather(*(self._answers_in_halves(job, h) for h in halves))
        return first + second

    async def _answer(self, query: Query) -> Answer | Fault | None:
        """Send one request, and return the model's answer as a dict.

        Returns None if the request was too long for the model. After any other failure of this
        request, it returns the `Fault`, and does not raise it.
        """
        assert self._asker
        asker, messages, schema = self._asker, query.messages, query.preset.schema
        memory = asker.memory(schema)
        async with _claimed(asker, memory.key(messages)):
            try:
                outcome = await asker.ask_if_it_fits(messages, schema)
            except Fault as fault:
                # Without a cap of the user's, it is the context window that cut the answer off.
                if fault.kind is not Kind.CUT_OFF or asker.model.max_tokens:
                    return fault
                with asker.writing():
                    memory.mark_too_long(messages)
                return None
        return outcome and outcome.answer


def size_of(data: object) -> int:
    """The bytes that a text, or other data as JSON, takes in a request."""
    return len((data if isinstance(data, str) else _as_json(data)).encode(errors="replace"))


def shortened(text: str, most_bytes: int) -> str:
    """Shorten a text to about `most_bytes` bytes, by replacing its middle with "[…]".

    A text that is short enough is returned unchanged.
    """
    if (size := size_of(text)) <= most_bytes:
        return text
    third = len(text) * most_bytes // size // 3
    return f"{text[: 2 * third]} […] {text[len(text) - third :]}"


@lru_cache(64)
def _preset(instructions: str, fields: str) -> Preset:
    """Build a `Preset` from instructions and JSON fields. The same arguments give the same object.

    The client remembers, by object identity, which answer schemas a provider has rejected. Reusing
    the object keeps it from sending a rejected schema again.
    """
    return Preset(instructions, json.loads(fields))


def _as_json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def _report_failures(purpose: str, outcomes: list[Answer | Fault]) -> None:
    faults = [outcome for outcome in outcomes if isinstance(outcome, Fault)]
    summary = f"{len(faults)} of {len(outcomes)} requests to {purpose} failed"
    if 2 * len(faults) > len(outcomes):  # then the model or its settings are at fault
        raise RequestsFailed(f"{summary}. ", faults[0])
    if faults:
        warn(f"{summary}, and the rest were used. ", faults[0])


@asynccontextmanager
async def _claimed(asker: Asker, key: str) -> AsyncIterator[None]:
    """Lock a cache key for the block, so that two processes do not pay for the same call.

    If another process holds the lock, this waits. That process's answer is then in the cache.
    """
    with closing(asker.store.claims()) as claims:

        async def renew() -> None:
            while True:
                await asyncio.sleep(4 * _CLAIM_INTERVAL)
                claims.keep([key])

        while claims.take([key]):
            await asyncio.sleep(_CLAIM_INTERVAL)
        renewal = asyncio.create_task(renew())
        try:
            yield
        finally:
            renewal.cancel()
            claims.keep(())
