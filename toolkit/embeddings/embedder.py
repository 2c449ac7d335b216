"""Turn texts into unit vectors, and store them so that each is computed or paid for once."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from toolkit.digests import key_of
from toolkit.embeddings.encoders import ANY_LANGUAGE, ENGLISH, Encoder
from toolkit.embeddings.languages import needs_multilingual_encoder
from toolkit.embeddings.ngrams import ngram_vectors
from toolkit.embeddings.vectors import Vectors, unit
from toolkit.models import Meter, Model, embed, foreign_excess, is_english
from toolkit.store import VectorCache, migrations
from toolkit.waiting import off_loop

AUTO, MINILM, MULTILINGUAL, NGRAMS = "auto", "minilm", "multilingual", "ngrams"
ENCODERS = {MINILM: ENGLISH, MULTILINGUAL: ANY_LANGUAGE}

_STORED_TYPE = "<f2"
# Limits of OpenAI's embeddings endpoint, with room to spare.
_BYTES_PER_TEXT, _TEXTS_PER_REQUEST, _BYTES_PER_REQUEST = 8000, 256, 250_000
_TEXTS_PER_LOCAL_STEP = 1024  # about two seconds of work, after which a run can be cancelled


class Embedder:
    """Turns texts into embedding vectors, and caches them.

    It uses a sentence encoder on this machine, hashed character n-grams, or a provider's API.

    Args:
        name: The `embeddings` setting: "auto", "minilm", "multilingual", "ngrams", or the name of
            an embedding model at the provider.
        texts: A sample of the texts to embed. If `name` is "auto", their language decides between
            the English and the multilingual encoder.
        model: The language model whose provider address and API key are used, if the embeddings
            come from a provider.
        meter: Counts what the provider charges.
        cache: Where vectors are stored, as `store.vectors`. None stores nothing.
        say: Called with a progress message while many texts are embedded.
    """

    def __init__(
        self,
        name: str,
        texts: Sequence[str],
        model: Model,
        meter: Meter,
        *,
        cache: VectorCache | None,
        say: Callable[[str], object] = str,
    ) -> None:
        self._setting, self._texts, self._model, self._meter = name, texts, model, meter
        self._cache, self._on_progress = cache, say

    @cached_property
    def name(self) -> str:
        """The name of the embedding model. "auto" is resolved by the language of most texts."""
        if self._setting != AUTO:
            return self._setting
        return MINILM if is_english(self._texts) else MULTILINGUAL

    @property
    def identity(self) -> list[str]:
        """Strings that identify the embedding model: its name, and its address if it is remote.

        Vectors from two embedders can be compared only if their identities are equal.
        """
        is_local = self._encoder or self.name == NGRAMS
        return [self.name] if is_local else [self._model.address, self.name]

    @property
    def _encoder(self) -> Encoder | None:
        return ENCODERS.get(self.name)

    @property
    def _key_prefix(self) -> list[str]:
        return [self._encoder.version] if self._encoder else self.identity

    def for_every_language_of(self, texts: Sequence[str]) -> Self:
        """Return a copy of this embedder, with its encoder chosen to suit the languages of `texts`.

        With the setting "auto", the copy is multilingual if about 4% or more of the texts are not
        in English, and English otherwise. With any other setting, the copy is unchanged.
        """
        chosen = copy.copy(self)
        if self._setting == AUTO:
            chosen.name = MULTILINGUAL if needs_multilingual_encoder(texts) else MINILM
        return chosen

    def reads_all_of(self, text: str) -> bool:
        """Return whether the embedding model takes the whole of `text` into account.

        It does not if the text is so long that it may be cut off, or if the English encoder is
        given a script that it cannot read.
        """
        if self.name == NGRAMS:
            return True
        if self.name == MINILM and foreign_excess(text) > 0:
            return False
        return _size(text) <= (self._encoder.max_bytes if self._encoder else _BYTES_PER_TEXT)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text."""
        if self.name == NGRAMS:  # as quick to compute as to look up
            return unit(await off_loop(ngram_vectors, texts))
        found = await off_loop(self._stored, self._cache, texts) if self._cache else {}
        missing = sorted(dict.fromkeys(text for text in texts if text not in found), key=len)
        total = len(found) + len(missing)
        for batch in self._batches(missing):
            if len(missing) > _TEXTS_PER_REQUEST:
                self._on_progress(f"Reading passages: {len(found):,} of {total:,}")
            # New vectors are rounded like stored ones, so that a rerun sees the same numbers.
            vectors = unit(await self._compute(batch)).astype(_STORED_TYPE)
            new = dict(zip(batch, map(bytes, vectors), strict=True))
            found |= new
            if self._cache:
                self._cache.put({key_of(*self._key_prefix, t): v for t, v in new.items()})
        numbers = np.frombuffer(b"".join(found[text] for text in texts), dtype=_STORED_TYPE)
        return unit(numbers.reshape(len(texts), -1).astype(np.float32))

    def _stored(self, cache: VectorCache, texts: Sequence[str]) -> dict[str, bytes]:
        """Return the cached vector of each of these texts that has one, keyed by the text."""
        earlier = migrations.vectors_of_0_2_0(cache, self.name, texts) if self._encoder else None
        return earlier or cache.of_texts(self._key_prefix, texts)

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        most_texts = _TEXTS_PER_LOCAL_STEP if self._encoder else _TEXTS_PER_REQUEST
        start = size = 0
        for end, text in enumerate(texts, 1):
            size += min(_size(text), _BYTES_PER_TEXT)
            if end in (start + most_texts, len(texts)) or size > _BYTES_PER_REQUEST:
                yield texts[start:end]
                start, size = end, 0

    async def _compute(self, texts: list[str]) -> Vectors:
        if self._encoder:
            return await off_loop(self._encoder.encode, texts)
        return np.asarray(await embed(texts, self.name, self._model, self._meter))


def _size(text: str) -> int:
    return len(text.encode("utf-8", "replace"))
