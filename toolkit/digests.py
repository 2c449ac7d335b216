"""Computes 64-bit hashes that identify texts and rows, and random orders that are based on them.

People's saved reviews, cached embeddings and random samples all depend on these numbers, so the way
that they are computed must never change.
"""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Keys = NDArray[np.int64]

_STEP_BETWEEN_REPEATS = 0x1E3779B97F4A7C15  # any large odd number keeps the ids apart


def key_of(*texts: str) -> int:
    """Hash one or more texts into a single signed 64-bit integer, the same in every process."""
    digest = hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def row_ids(keys: Keys) -> pd.Index:
    """Give each row a unique id, made from its key (the digest of its cells).

    Identical rows have the same key, but get different ids.
    """
    ids: pd.Index = pd.Index(keys + _times_seen_before(keys) * _STEP_BETWEEN_REPEATS)
    return ids


def random_order(keys: Keys, seed: str) -> NDArray[np.intp]:
    """Return the positions of `keys`, the hashes of a table's rows, in a pseudo-random order.

    The order depends only on the hashes and `seed`. So the same rows come first, however the table
    is sorted.
    """
    scrambled = _scramble(_scramble(keys ^ key_of(seed)) + _times_seen_before(keys))
    return np.argsort(scrambled, kind="stable")


def _times_seen_before(keys: Keys) -> Keys:
    return np.asarray(pd.Series(keys).groupby(keys, sort=False).cumcount(), np.int64)


def _scramble(numbers: Keys) -> Keys:
    """The output function of the SplitMix64 random number generator."""
    bits = numbers.view(np.uint64)
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return (bits ^ (bits >> 31)).view(np.int64)
