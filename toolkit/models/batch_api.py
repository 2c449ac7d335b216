"""OpenAI's Batch API: upload, create, wait, download and cancel, through passing faults."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

import openai
from openai.types import Batch

from toolkit.models import replies
from toolkit.models.connection import NETWORK_ERRORS, network_fault
from toolkit.models.replies import Fault, Kind

FIRST_WAIT = 1.0  # seconds between two looks at a batch, or two tries; it grows to a minute
_TRIES = 12
_ENDED = ("completed", "failed", "expired", "cancelled")

_Value = TypeVar("_Value")


class Gone(Fault):
    """The provider knows no such address, batch or file."""


class BatchApi:
    def __init__(self, sdk: openai.AsyncOpenAI, address: str) -> None:
        self._sdk, self._address = sdk.with_options(timeout=600), address
        self._reached = False

    async def upload(self, content: bytes) -> str:
        file = ("rowsight.jsonl", content)
        try:
            sent = await self._patiently(lambda: self._sdk.files.create(file=file, purpose="batch"))
        except Gone:
            advice = "Run without batch."
            raise Fault(Kind.FATAL, f"{self._address} has no Batch API. {advice}") from None
        return sent.id

    async def create(self, file_id: str) -> str:
        """The id of this file's batch. It is looked for first, in case a reply was lost."""

        async def once() -> str:
            if known := await self.find(file_id):
                return known
            batch = await self._sdk.batches.create(
                input_file_id=file_id, endpoint="/v1/chat/completions", completion_window="24h"
            )
            return batch.id

        return await self._patiently(once)

    async def find(self, file_id: str) -> str | None:
        listed = await self._patiently(lambda: self._sdk.batches.list(limit=100))
        return next((batch.id for batch in listed.data if batch.input_file_id == file_id), None)

    async def wait(self, batch_id: str) -> Batch:
        for look in count():
            batch = await self._patiently(lambda: self._sdk.batches.retrieve(batch_id))
            if batch.status in _ENDED:
                break
            await asyncio.sleep(_pause(look))
        return batch

    async def lines(self, batch: Batch) -> dict[str, dict[str, Any]]:
        """The output and error files' lines by id. They come in any order."""
        found = {}
        for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
            file = await self._patiently(partial(self._sdk.files.content, file_id))
            for text in file.content.splitlines():
                with suppress(ValueError, LookupError, TypeError):  # its request counts as missing
                    line = json.loads(text)
                    found[line["custom_id"]] = line
        return found

    async def cancel(self, batch_id: str) -> None:
        batch = await self._patiently(lambda: self._sdk.batches.retrieve(batch_id))
        if batch.status not in (*_ENDED, "cancelling", "finalizing"):
            await self._patiently(lambda: self._sdk.batches.cancel(batch_id))

    async def _patiently(self, call: Callable[[], Awaitable[_Value]]) -> _Value:
        for attempt in range(_TRIES):
            try:
                value = await call()
            except openai.APIStatusError as error:
                fault = replies.error_fault(error.status_code, replies.body_of(error.response))
                if error.status_code == 404:
                    raise Gone(Kind.FATAL, str(fault)) from None
            except NETWORK_ERRORS as error:
                fault = network_fault(error, self._address)
            else:
                self._reached = True
                return value
            patient = fault.kind is Kind.UNREACHABLE and self._reached
            if not patient and fault.kind not in (Kind.SERVER, Kind.RATE_LIMIT):
                break
            await asyncio.sleep(_pause(attempt))
        raise Fault(Kind.FATAL, f"{fault} What was submitted is picked up by the next run.")


def _pause(number: int) -> float:
    return min(60, FIRST_WAIT * 1.5 ** min(number, 50))
