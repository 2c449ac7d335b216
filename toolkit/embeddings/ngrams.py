"""Embed texts by their spelling, as hashed character n-grams. This needs no model."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings.vectors import Vectors

_DIMENSIONS = 1024
_SHORTEST, _LONGEST = 2, 5  # characters in an n-gram
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def ngram_vectors(texts: Sequence[str]) -> Vectors:
    """Return a vector for each text, made from its sequences of 2 to 5 characters (n-grams).

    Each n-gram is hashed to one of 1,024 dimensions, and adds +1 or -1 to it. Texts with similar
    spelling therefore get similar vectors.
    """
    vectors = np.zeros((len(texts), _DIMENSIONS), dtype=np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        hashes = _ngram_hashes(text) >> np.uint64(40)
        # With random signs, the n-grams that share a dimension cancel out on average.
        signs = np.where(hashes & _DIMENSIONS, 1, -1).astype(np.float32)
        np.add.at(vector, hashes % _DIMENSIONS, signs)
    return vectors


def _ngram_hashes(text: str) -> NDArray[np.uint64]:
    """A hash of each distinct n-gram, built from the hash of the n-gram one character shorter."""
    words = re.findall(r"\w+|\S", unicodedata.normalize("NFKC", text).casefold())
    characters = np.array([*map(ord, f" {' '.join(words)} ")], dtype=np.uint64)
    by_length = [characters * _HASH_MULTIPLIER]
    for length in range(1, _LONGEST):
        shorter = by_length[-1][:-1]
        mixed = shorter ^ (shorter >> np.uint64(29)) ^ characters[length:]
        by_length.append(mixed * _HASH_MULTIPLIER)
    return np.unique(np.concatenate(by_length[_SHORTEST - 1 :]))
