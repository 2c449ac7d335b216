"""Texts as unit vectors, each computed or paid for once."""

import time
from collections.abc import Sequence

import numpy as np

from toolkit.embeddings import endpoint, minilm, ngrams
from toolkit.embeddings.vectors import Vectors, unit
from toolkit.models import Meter, Model
from toolkit.models.local import foreign_excess
from toolkit.store import EMBEDDINGS, key_of
from toolkit.waiting import off_loop

AUTO, MINILM, NGRAMS = "auto", "minilm", "ngrams"


def is_latin(text: str) -> bool:
    return foreign_excess(text) <= 0


class Embedder:
    """`name` is a setting's `embeddings`; "auto" is settled by the script of `texts`."""

    def __init__(
        self, name: str, texts: Sequence[str], model: Model, meter: Meter, *, cache: bool = True
    ) -> None:
        if name == AUTO:
            name = MINILM if sum(map(is_latin, texts)) >= 0.8 * len(texts) else NGRAMS
        self.name, self._model, self._meter, self._cache = name, model, meter, cache
        self.identity = [name] if name in (MINILM, NGRAMS) else [model.address, name]

    def reads_all_of(self, text: str) -> bool:
        """If not, two texts may differ where their vectors cannot show it."""
        if self.name == MINILM:
            return len(text) <= minilm.LONGEST_TEXT and is_latin(text)
        return self.name == NGRAMS or len(text.encode(errors="replace")) <= endpoint.MOST_BYTES

    async def embed(self, texts: Sequence[str]) -> Vectors:
        if self.name == NGRAMS:  # as quick to compute as to look up
            return unit(await off_loop(ngrams.encode, texts))
        found = await off_loop(self._recall, texts) if self._cache else {}
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        for batch in endpoint.batches(missing):
            # Rounded as stored even when fresh, so that a rerun sees the very same numbers.
            vectors = unit(await self._encode(batch)).astype("<f2")
            found |= (fresh := dict(zip(batch, map(bytes, vectors), strict=True)))
            if self._cache:
                self._keep(fresh)
        numbers = np.frombuffer(b"".join(found[text] for text in texts), dtype="<f2")
        return unit(numbers.reshape(len(texts), -1).astype(np.float32))

    async def _encode(self, texts: list[str]) -> Vectors:
        if self.name == MINILM:
            return await off_loop(minilm.encode, texts)
        return await endpoint.encode(texts, self.name, self._model, self._meter)

    def _recall(self, texts: Sequence[str]) -> dict[str, bytes]:
        query = "SELECT vector FROM vectors WHERE key = ?"
        with EMBEDDINGS.open() as db:
            rows = {text: db.execute(query, (self._key(text),)).fetchone() for text in texts}
        return {text: row[0] for text, row in rows.items() if row}

    def _keep(self, vectors: dict[str, bytes]) -> None:
        rows = [(self._key(text), vector, time.time()) for text, vector in vectors.items()]
        with EMBEDDINGS.open() as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _key(self, text: str) -> int:
        return key_of(*self.identity, text)
