"""The classifier of a cascade: it learns from the model's answers, and predicts the other rows."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from toolkit.embeddings import Vectors
from toolkit.themes.coder import Coder, Field, Kernel, Rows
from toolkit.themes.scoring import Flags, Scores

# A row's whole answer: a value for each field. A list is given as the frozenset of its values.
Label = tuple[Hashable, ...]
# A field's position in the answer, and one of its values.
FieldValue = tuple[int, Hashable]

_KERNEL = Kernel(decay=1, spelling=0, ridge=0.15)
_LIST_THRESHOLD = 0.5


class Guesses(NamedTuple):
    """The classifier's predictions for all the rows of a table.

    Attributes:
        labels: The predicted answer for each row, as a tuple with one value for each answer field.
        margins: How sure the classifier is of each row, in the answer field that it is least sure
            of. 0 means a tie between two answers.
        scores: Maps each (field position, value) seen in training to an array with a score for
            every row. A higher score means that the row more likely has the value.
    """

    labels: list[Label]
    margins: Scores
    scores: dict[FieldValue, Scores]


def values_in(label: Label) -> Iterator[FieldValue]:
    """Yield (field position, value) for each value in a row's answer.

    A field that holds a set of values gives one pair for each of them.
    """
    for field, held in enumerate(label):
        yield from ((field, value) for value in (held if isinstance(held, frozenset) else [held]))


def classify(vectors: Vectors, examples: Mapping[int, Label]) -> Guesses:
    """Train a classifier on the labelled rows, and predict the answer of every row.

    `vectors` has each row's embedding. `examples` maps the positions of some rows to their known
    answers.
    """
    held = [set(values_in(label)) for label in examples.values()]
    columns = sorted(set().union(*held), key=lambda pair: (pair[0], repr(pair)))
    targets = np.array([[column in own for column in columns] for own in held], dtype=np.float32)
    is_list = [isinstance(value, frozenset) for value in next(iter(examples.values()))]
    values = [[value for at, value in columns if at == field] for field in range(len(is_list))]
    fields = [
        Field(len(own), _LIST_THRESHOLD if several else None)
        for own, several in zip(values, is_list, strict=True)
    ]
    coder = Coder(fields, _KERNEL).fit(Rows(vectors[list(examples)]), targets)
    scores, chosen, margins = coder.predict(Rows(vectors))
    chosen_by_field = np.hsplit(chosen, np.cumsum([field.size for field in fields])[:-1])
    guesses = map(_chosen_values, values, chosen_by_field, is_list)
    by_value = dict(zip(columns, scores.T, strict=True))
    return Guesses(list(zip(*guesses, strict=True)), margins, by_value)


def _chosen_values(values: list[Hashable], chosen: Flags, is_list: bool) -> list[Hashable]:
    """Return each row's predicted value for one field, or a set of values for a list."""
    if is_list:
        return [frozenset(compress(values, row)) for row in chosen.tolist()]
    return [values[column] for column in chosen.argmax(axis=1)]
