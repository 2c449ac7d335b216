"""The cascade's local classifier: kernel ridge regression on unit vectors.

One linear solve fits every field and value at once, with nothing to tune or to converge.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import Vectors

Label = tuple[Hashable, ...]  # one value for each field

_RIDGE = 0.15
_ROWS_AT_ONCE = 2000


class Guesses(NamedTuple):
    labels: list[Label]
    margins: NDArray[np.float32]  # the best value's lead, in the field where it is smallest


def classify(vectors: Vectors, examples: Mapping[int, Label]) -> Guesses:
    """Guess the label of every vector from `examples`: the labels of some, by their numbers."""
    fields = list(zip(*examples.values(), strict=True))
    choices = [list(dict.fromkeys(field)) for field in fields]
    targets = [_one_hot(field, values) for field, values in zip(fields, choices, strict=True)]
    scores = _regress(vectors, vectors[list(examples)], np.hstack(targets))
    by_field = np.split(scores, np.cumsum([len(values) for values in choices])[:-1], axis=1)
    best = [
        [values[position] for position in field.argmax(axis=1)]
        for field, values in zip(by_field, choices, strict=True)
    ]
    margins = np.min([_lead(field) for field in by_field], axis=0)
    return Guesses(list(zip(*best, strict=True)), margins)


def _one_hot(field: Sequence[Hashable], values: list[Hashable]) -> Vectors:
    return np.eye(len(values), dtype=np.float32)[[values.index(value) for value in field]]


def _regress(vectors: Vectors, examples: Vectors, targets: Vectors) -> Vectors:
    kernel = _likeness(examples, examples)
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    coefficients = np.linalg.solve(kernel, targets)
    parts = np.split(vectors, range(_ROWS_AT_ONCE, len(vectors), _ROWS_AT_ONCE))
    return np.vstack([_likeness(part, examples) @ coefficients for part in parts])


def _likeness(these: Vectors, those: Vectors) -> Vectors:
    return np.exp(these @ those.T - 1, dtype=np.float32)


def _lead(scores: Vectors) -> Vectors:
    # The column of zeros stands for the values that no example has shown yet.
    top = np.partition(np.pad(scores, [(0, 0), (0, 1)]), -2, axis=1)
    return np.subtract(top[:, -1], top[:, -2], dtype=np.float32)
