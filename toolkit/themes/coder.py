"""The local coder: it learns from rows whose values are known, and predicts the other rows' values.

The method is kernel ridge regression. One linear solve fits every value of every field, with
nothing to converge, and the prediction that leaves out one example has a closed form.

The matcher trains it on a person's checks, on top of first scores from the codes' descriptions.
The cascade trains it on a language model's answers, with no first scores.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from toolkit.embeddings import Vectors
from toolkit.themes.scoring import Flags, Scores, words_in

MOST_EXAMPLES = 4000  # the time to fit grows with the cube of their number

_ROWS_AT_ONCE = 2000
_WORD_WEIGHT = 1.7  # of a word or a pair of words, against 1 for a run of letters


class Rows(NamedTuple):
    """The input of the `Coder`: each row's embedding, and optionally its text and starting scores.

    Attributes:
        vectors: A unit vector for each row.
        texts: Each row's text. With texts, the coder also compares spelling, and it predicts each
            example as if it had not learned from that example.
        first_scores: A score from 0 to 1 for each row and value. The examples correct these.
    """

    vectors: Vectors
    texts: Sequence[str] | None = None
    first_scores: Scores | None = None

    def take(self, positions: Sequence[int]) -> "Rows":
        """The rows at these positions."""
        return Rows(
            self.vectors[positions],
            None if self.texts is None else [self.texts[at] for at in positions],
            None if self.first_scores is None else self.first_scores[positions],
        )


class Field(NamedTuple):
    """A field that the coder answers. Each of its values has one column of scores.

    Attributes:
        size: The number of values.
        threshold: For a list, the score above which a row gets a value. None if a row gets
            exactly one value, that with the highest score.
    """

    size: int
    threshold: float | None = None

    def choose(self, scores: Scores) -> Flags:
        """Whether each row gets each value."""
        if self.threshold is not None:
            return scores > self.threshold
        return np.asarray(np.arange(self.size) == scores.argmax(axis=1, keepdims=True))

    def margins(self, scores: Scores) -> Scores:
        """For each row, how far its scores are from giving another answer: 0 is a tie, 1
        is clear.
        """
        if self.threshold is not None:
            return np.asarray(np.abs(scores / self.threshold - 1).min(axis=1, initial=1))
        # The added column of zeros stands for values that no example has shown yet.
        ranked = np.partition(np.pad(scores, [(0, 0), (0, 1)]), -2, axis=1)
        return ranked[:, -1] - ranked[:, -2]


class Kernel(NamedTuple):
    """The settings of the kernel ridge regression, which decide how far an example's influence
    goes.

    Attributes:
        decay: How fast an example's influence fades as the cosine of the two vectors falls.
        spelling: The weight, from 0 to 1, of shared words and letters. The vectors get the rest.
        ridge: The ridge penalty. A larger one trusts each example less.
    """

    decay: float
    spelling: float
    ridge: float


class Prediction(NamedTuple):
    """The coder's answers. The columns are the values of all fields, in order.

    Attributes:
        scores: For each row and value, roughly from 0 (no) to 1 (yes).
        chosen: Whether each row gets each value.
        margins: For each row, how clear the answer is in its least clear field.
    """

    scores: Scores
    chosen: Flags
    margins: Scores


class Coder:
    """Predicts rows' values from labelled examples, by kernel ridge regression.

    Before `fit` is called, it uses the rows' `first_scores` alone.
    """

    def __init__(self, fields: Sequence[Field], kernel: Kernel) -> None:
        self._fields, self._kernel = fields, kernel
        self._regressions: list[_Regression] = []

    def fit(self, examples: Rows, targets: Scores) -> Self:
        """Learn from examples.

        Args:
            examples: The rows whose values are known.
            targets: For each example and value, 1 if the row has the value, 0 if it does not,
                and NaN if nobody has judged that.
        """
        residuals = targets if examples.first_scores is None else targets - examples.first_scores
        if examples.texts is not None:
            examples, residuals = _without_duplicates(examples, residuals)
        self._similarity = _Similarity(examples, self._kernel)
        self._example_of = {_normalised(text): at for at, text in enumerate(examples.texts or ())}
        gram = self._similarity.to_examples(examples)
        # Values that were judged on the same examples share one solve. Usually all do.
        patterns, pattern_of = np.unique(~np.isnan(residuals), axis=1, return_inverse=True)
        self._regressions = [
            _Regression(gram, residuals, judged, pattern_of.ravel() == number, self._kernel.ridge)
            for number, judged in enumerate(patterns.T)
            if judged.any()
        ]
        return self

    def predict(self, rows: Rows) -> Prediction:
        """Score each value for each row, and choose the row's values."""
        count = len(rows.vectors)
        batches = np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE))
        scores = np.vstack([self._scores(rows.take(batch.tolist())) for batch in batches])
        ends = np.cumsum([field.size for field in self._fields])
        by_field = list(zip(self._fields, np.hsplit(scores, ends[:-1]), strict=True))
        chosen = np.hstack([field.choose(own) for field, own in by_field])
        margins = np.min([field.margins(own) for field, own in by_field], axis=0)
        return Prediction(scores, chosen, margins)

    def _scores(self, rows: Rows) -> Scores:
        shape = len(rows.vectors), sum(field.size for field in self._fields)
        scores = np.zeros(shape, np.float32) if rows.first_scores is None else rows.first_scores
        if not self._regressions:
            return scores
        similarity = self._similarity.to_examples(rows)
        keys = enumerate(map(_normalised, rows.texts or ()))
        own_examples = {row: self._example_of[key] for row, key in keys if key in self._example_of}
        for regression in self._regressions:
            scores[:, regression.columns] += regression.predict(similarity, own_examples)
        return scores


class _Regression:
    """Kernel ridge regression for some `columns`, on the examples that are `judged` for them."""

    def __init__(
        self, gram: Scores, targets: Scores, judged: Flags, columns: Flags, ridge: float
    ) -> None:
        self.columns, self._judged = columns, judged
        self._positions = np.cumsum(judged) - 1
        self._system = gram[np.ix_(judged, judged)]
        self._system[np.diag_indices_from(self._system)] += ridge
        self._weights = np.linalg.solve(self._system, targets[np.ix_(judged, columns)])

    def predict(self, similarity: Scores, own_examples: dict[int, int]) -> Scores:
        """Predict scores from each row's similarity to the examples.

        A row that is itself an example gets the leave-one-out prediction.
        """
        similarity = similarity if self._judged.all() else similarity[:, self._judged]
        predicted = similarity @ self._weights
        for row, example in own_examples.items():
            if self._judged[example]:
                at = self._positions[example]
                influence = similarity[row] @ self._inverse[at] / self._inverse[at, at]
                predicted[row] -= influence * self._weights[at]
        return predicted

    @cached_property
    def _inverse(self) -> Scores:
        return np.linalg.inv(self._system)


class _Similarity:
    """The kernel: a Gaussian one on the vectors, plus a linear one on words and runs of letters."""

    def __init__(self, examples: Rows, kernel: Kernel) -> None:
        self._kernel, self._vectors = kernel, examples.vectors
        self._ngrams = None if examples.texts is None else _ngrams(examples.texts)

    def to_examples(self, rows: Rows) -> Scores:
        """The similarity of each row to each example."""
        cosines = rows.vectors @ self._vectors.T
        meaning: Scores = np.exp(self._kernel.decay * (cosines - 1), dtype=np.float32)
        if self._ngrams is None or rows.texts is None:
            return meaning
        spelling = (_ngrams(rows.texts) @ self._ngrams.T).toarray()
        weight = self._kernel.spelling
        return np.asarray((1 - weight) * meaning + weight * spelling)


def _ngrams(texts: Sequence[str]) -> Any:
    """A sparse unit vector for each text: its runs of 3 to 5 letters, words and pairs of words."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.preprocessing import normalize

    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True, norm=None)
    words = HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), binary=True, norm=None)
    plain = [_normalised(text) for text in texts]
    return normalize(
        hstack([letters.transform(plain), _WORD_WEIGHT * words.transform(plain)], "csr")
    )


def _without_duplicates(examples: Rows, targets: Scores) -> tuple[Rows, Scores]:
    """Make one example of those that differ only in case or punctuation, with their mean target."""
    groups: dict[str, list[int]] = {}
    for position, text in enumerate(examples.texts or ()):
        groups.setdefault(_normalised(text), []).append(position)
    masked = np.ma.masked_invalid(targets)
    means = [masked[group].mean(axis=0).filled(np.nan) for group in groups.values()]
    return examples.take([group[0] for group in groups.values()]), np.array(means)


def _normalised(text: str) -> str:
    """The text in lower case, without punctuation."""
    return " ".join(words_in(text)) or text
