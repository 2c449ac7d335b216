"""The cascade's local classifier: kernel ridge regression on unit vectors.

One linear solve fits every field and value at once, with nothing to tune or to converge.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import Vectors

Label = tuple[Hashable, ...]  # a value for each field; for a list, the frozenset of its values
Choice = tuple[int, Hashable]  # a field's position, and one of its values

_RIDGE = 0.15
_ROWS_AT_ONCE = 2000


class Guesses(NamedTuple):
    labels: list[Label]
    margins: NDArray[np.float32]  # how clear the call is, in the field where it is closest
    scores: dict[Choice, NDArray[np.float32]]


def choices_in(label: Label) -> Iterator[Choice]:
    for field, held in enumerate(label):
        yield from ((field, value) for value in (held if isinstance(held, frozenset) else [held]))


def classify(vectors: Vectors, examples: Mapping[int, Label]) -> Guesses:
    """Guess the label of every vector from `examples`: the labels of some, by their numbers."""
    found = {choice for label in examples.values() for choice in choices_in(label)}
    columns = {choice: column for column, choice in enumerate(sorted(found, key=repr))}
    targets = np.zeros((len(examples), len(columns)), dtype=np.float32)
    for row, label in enumerate(examples.values()):
        targets[row, [columns[choice] for choice in choices_in(label)]] = 1
    scores = _regress(vectors, vectors[list(examples)], targets)
    calls = []
    for field, held in enumerate(next(iter(examples.values()))):
        own = {value: column for (at, value), column in columns.items() if at == field}
        call = _all_likely if isinstance(held, frozenset) else _likeliest
        calls.append(call(list(own), scores[:, list(own.values())]))
    values, margins = zip(*calls, strict=True)
    by_choice = dict(zip(columns, scores.T, strict=True))
    return Guesses(list(zip(*values, strict=True)), np.min(margins, axis=0), by_choice)


def _likeliest(values: list[Hashable], scores: Vectors) -> tuple[list[Hashable], Vectors]:
    # The column of zeros stands for the values that no example has shown yet.
    top = np.partition(np.pad(scores, [(0, 0), (0, 1)]), -2, axis=1)
    return [values[best] for best in scores.argmax(axis=1)], top[:, -1] - top[:, -2]


def _all_likely(values: list[Hashable], scores: Vectors) -> tuple[list[Hashable], Vectors]:
    held = [frozenset(values[at] for at in np.flatnonzero(row > 0.5)) for row in scores]
    return list(held), np.abs(2 * scores - 1).min(axis=1, initial=1)


def _regress(vectors: Vectors, examples: Vectors, targets: Vectors) -> Vectors:
    kernel = _likeness(examples, examples)
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    coefficients = np.linalg.solve(kernel, targets)
    parts = np.split(vectors, range(_ROWS_AT_ONCE, len(vectors), _ROWS_AT_ONCE))
    return np.vstack([_likeness(part, examples) @ coefficients for part in parts])


def _likeness(these: Vectors, those: Vectors) -> Vectors:
    return np.exp(these @ those.T - 1, dtype=np.float32)
