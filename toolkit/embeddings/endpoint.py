"""Vectors from the `/embeddings` of the endpoint that answers the rows."""

from collections.abc import Iterator
from typing import Any

import httpx2
import numpy as np
import openai

from toolkit.embeddings.vectors import Vectors
from toolkit.errors import within
from toolkit.models import Meter, Model, briefly, replies

MOST_BYTES = 8000  # no token is shorter than a byte, and an input may have 8,192 tokens
_TEXTS_A_REQUEST, _BYTES_A_REQUEST = 256, 250_000


def batches(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        batch.append(text)
        size += len(_sent(text))
        if len(batch) == _TEXTS_A_REQUEST or size > _BYTES_A_REQUEST:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def encode(texts: list[str], name: str, model: Model, meter: Meter) -> Vectors:
    """The tokens are booked at the input price of `model`, which errs on the dear side."""
    sent = [_sent(text) for text in texts]
    size = sum(map(len, sent))
    most = meter.prices.most(size, 0) if meter.prices else 0.0
    await meter.wait_for_room(most)
    meter.reserve(most)
    try:
        vectors, body = await _post([text.decode(errors="ignore") for text in sent], name, model)
        meter.book(replies.tokens_of(body) or replies.Tokens(size // 4, 0))
    finally:
        meter.release(most)
    return vectors


async def _post(texts: list[str], name: str, model: Model) -> tuple[Vectors, Any]:
    request = {"model": name, "input": texts, "encoding_format": "float"}
    options: openai.RequestOptions = {"max_retries": 4, "timeout": model.timeout or 120}
    with within(f"No embeddings from {name!r} at {model.address}"):
        async with briefly(model, garbled="The reply lacks a vector for each text.") as sdk:
            reply = await sdk.post(
                "/embeddings", cast_to=httpx2.Response, body=request, options=options
            )
            body = reply.json()
            return _vectors(body["data"], len(texts)), body


def _vectors(entries: list[dict[str, Any]], count: int) -> Vectors:
    ordered = sorted(entries, key=lambda entry: entry.get("index", 0))
    vectors = np.array([entry["embedding"] for entry in ordered], dtype=np.float32)
    if (
        vectors.ndim != 2
        or len(vectors) != count
        or not (vectors.size and np.isfinite(vectors).all())
    ):
        raise ValueError
    return vectors


def _sent(text: str) -> bytes:
    return text.encode(errors="replace")[:MOST_BYTES] or b" "
