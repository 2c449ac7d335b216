"""The batches that were submitted: whose questions they hold, and cancelling them."""

import asyncio
import hashlib
import json
from collections.abc import Container, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Protocol

from toolkit.errors import ToolkitError
from toolkit.models.batch_api import BatchApi, Gone
from toolkit.models.connection import connect
from toolkit.models.model import Model
from toolkit.models.replies import Fault
from toolkit.models.requests import Messages, Request

Record = dict[str, Any]
_HALF = 16


class Ledger(Protocol):
    """Where submitted batches are noted, under a `name`.

    A record has the batch's `file` and `id`, its `requests`, those that a run has `booked`, and
    whether it was `cancelled`. Whoever submits holds the `lock`.
    """

    def load(self) -> list[Record]: ...
    def save(self, record: Record) -> None: ...
    def delete(self, record: Record) -> None: ...
    def lock(self) -> AbstractAsyncContextManager[object]: ...


def id_of(request: Request) -> str:
    """A digest of the question, and then of its whole conversation, which a second try extends."""
    question = request.retry_of or request.messages
    parts = (json.dumps(part).encode() for part in (question, request.messages))
    return "".join(hashlib.sha256(part).hexdigest()[:_HALF] for part in parts)


def holding(ledger: Ledger, questions: Iterable[Messages]) -> list[Record]:
    """The records, not cancelled, with any try at one of these questions."""
    records = [record for record in ledger.load() if not record.get("cancelled")]
    asked = {id_of(Request(messages))[:_HALF] for messages in questions} if records else set()
    return [record for record in records if any(id[:_HALF] in asked for id in record["requests"])]


async def cancel_batches(
    model: Model, ledger: Ledger, questions: Iterable[Messages], also: Container[str]
) -> None:
    """Cancel those that hold these questions or are named in `also`. Their records stay."""
    try:
        async with asyncio.timeout(20), connect(model) as sdk, ledger.lock():
            api = BatchApi(sdk, model.address)
            names = {record["name"] for record in holding(ledger, questions)}
            for record in ledger.load():
                if record["name"] in names or record["name"] in also:
                    await _cancel(api, record)
                    ledger.save(record | {"cancelled": True})
    except (Fault, TimeoutError):
        raise ToolkitError(
            "The provider could not be told to cancel, so its batches go on. "
            "The next run picks them up."
        ) from None


async def _cancel(api: BatchApi, record: Record) -> None:
    with suppress(Gone):
        if batch_id := record.get("id") or await api.find(record["file"]):
            await api.cancel(batch_id)
