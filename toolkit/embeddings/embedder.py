"""Texts as unit vectors, each computed or paid for once."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from toolkit.embeddings import encoders
from toolkit.embeddings.encoders import Vectors, unit
from toolkit.models import Meter, Model, embed, foreign_excess, is_english
from toolkit.store import EMBEDDINGS, key_of
from toolkit.waiting import off_loop

AUTO, MINILM, MULTILINGUAL, NGRAMS = "auto", "minilm", "multilingual", "ngrams"
_TONE = "local:tone"

_ENCODERS = {
    MINILM: encoders.english,
    MULTILINGUAL: encoders.multilingual,
    NGRAMS: encoders.ngrams,
    _TONE: encoders.tone,
}
_MOST_BYTES = {MINILM: 800, MULTILINGUAL: 300, NGRAMS: np.inf}  # that surely fit in their tokens
_BYTES_A_TEXT, _TEXTS_A_REQUEST, _BYTES_A_REQUEST = 8000, 256, 250_000


class Embedder:
    """`name` is a setting's `embeddings`; "auto" is settled by the language of `texts`."""

    def __init__(
        self,
        name: str,
        texts: Sequence[str],
        model: Model,
        meter: Meter,
        *,
        cache: bool = True,
        say: Callable[[str], object] = str,
    ) -> None:
        if name == AUTO:
            name = MINILM if is_english(texts) else MULTILINGUAL
        self.name, self._model, self._meter, self._cache = name, model, meter, cache
        self._say = say
        self.identity = [name] if name in _ENCODERS else [model.address, name]

    def reads_all_of(self, text: str) -> bool:
        """If not, two texts may differ where their vectors cannot show it."""
        fits = len(text.encode(errors="replace")) <= _MOST_BYTES.get(self.name, _BYTES_A_TEXT)
        return fits and not (self.name == MINILM and foreign_excess(text) > 0)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        if self.name == NGRAMS:  # as quick to compute as to look up
            return await self._encode(texts)
        found = await off_loop(self._recall, texts) if self._cache else {}
        # Texts of like length go through a local model together.
        missing = sorted(dict.fromkeys(text for text in texts if text not in found), key=len)
        for batch in _batches(missing):
            if len(missing) > _TEXTS_A_REQUEST:
                self._say(f"Reading passages: {len(found):,} of {len(texts):,}")
            # Rounded as stored even when fresh, so that a rerun sees the very same numbers.
            vectors = (await self._encode(batch)).astype("<f2")
            found |= (fresh := dict(zip(batch, map(bytes, vectors), strict=True)))
            if self._cache:
                self._keep(fresh)
        numbers = np.frombuffer(b"".join(found[text] for text in texts), dtype="<f2")
        return unit(numbers.reshape(len(texts), -1).astype(np.float32))

    async def tone_odds(self, texts: Sequence[str]) -> Vectors:
        """The log of the odds that each is positive. They are slow to come by, so stored too."""
        reader = Embedder(_TONE, texts, self._model, self._meter, cache=self._cache, say=self._say)
        run, rise = (await reader.embed(texts)).T
        return np.asarray(rise / run)

    async def _encode(self, texts: Sequence[str]) -> Vectors:
        if self.name in _ENCODERS:
            return unit(await off_loop(_ENCODERS[self.name], texts))
        return unit(await embed(list(texts), self.name, self._model, self._meter))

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


def _batches(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += min(len(text.encode(errors="replace")), _BYTES_A_TEXT)
        if end in (start + _TEXTS_A_REQUEST, len(texts)) or size > _BYTES_A_REQUEST:
            yield texts[start:end]
            start, size = end, 0
