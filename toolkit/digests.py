"""Short digests that identify texts and rows, and the random orders that are based on them.

Stored checks, vectors and samples are found by these numbers, so they must never change.
"""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Keys = NDArray[np.int64]

_STEP_BETWEEN_REPEATS = 0x1E3779B97F4A7C15  # any large odd number keeps the ids apart


def key_of(*texts: str) -> int:
    """A 64-bit digest of some texts, which is small enough to keep for every row."""
    digest = hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def row_ids(keys: Keys) -> pd.Index:
    """Give each row a unique id, made from its key (the digest of its cells).

    Identical rows have the same key, but get different ids.
    """
    ids: pd.Index = pd.Index(keys + _times_seen_before(keys) * _STEP_BETWEEN_REPEATS)
    return ids


def random_order(keys: Keys, seed: str) -> NDArray[np.intp]:
    """The positions of `keys` in a random order. Sorting the table does not change that order."""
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
