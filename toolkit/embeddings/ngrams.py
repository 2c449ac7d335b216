"""Vectors of character n-grams: for any script, with nothing to download."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from toolkit.embeddings.vectors import Vectors

_SIZE = 1024
_SHORTEST, _LONGEST = 2, 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def encode(texts: Sequence[str]) -> Vectors:
    vectors = np.zeros((len(texts), _SIZE), dtype=np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        hashes = _hashes(text) >> np.uint64(40)
        # With random signs, the n-grams that share a place cancel out on average.
        np.add.at(vector, hashes % _SIZE, np.where(hashes & _SIZE, 1, -1).astype(np.float32))
    return vectors


def _hashes(text: str) -> np.typing.NDArray[np.uint64]:
    """One number for each different n-gram."""
    words = re.findall(r"\w+|\S", unicodedata.normalize("NFKC", text).casefold())
    letters = np.array([*map(ord, f" {' '.join(words)} ")], dtype=np.uint64)
    grams = [letters * _MIXER]
    for length in range(1, _LONGEST):
        shorter = grams[-1][:-1]
        grams.append((shorter ^ (shorter >> np.uint64(29)) ^ letters[length:]) * _MIXER)
    return np.unique(np.concatenate(grams[_SHORTEST - 1 :]))
