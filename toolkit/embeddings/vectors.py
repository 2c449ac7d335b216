"""Arrays with one embedding in each row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


def unit(vectors: Any) -> Vectors:
    """Scale each row to length 1, so that the dot product of two rows is their cosine."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def centred(vectors: Vectors) -> Vectors:
    """Subtract the mean row from every row, and scale each to length 1."""
    return unit(vectors - vectors.mean(axis=0))
