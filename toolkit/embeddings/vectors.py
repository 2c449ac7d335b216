"""Rows of numbers, and their directions."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


def centred(vectors: Vectors) -> Vectors:
    """Unit vectors without what all the rows have in common."""
    return unit(vectors - vectors.mean(axis=0))


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
