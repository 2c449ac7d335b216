"""A classifier that learns from rows whose answers are known, and predicts the other rows' answers.

The method is kernel ridge regression. One linear solve fits every value of every field, without any
iteration, and leave-one-out predictions have a closed form.

It has two users. The matcher starts from "first scores", which say how similar each row is to each
code's description, and trains the classifier on rows that a person has reviewed. The cascade has no
first scores, and trains it on a language model's answers.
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
        texts: Each row's text. If they are given, rows that share words count as more similar, and
            a row that was a training example is predicted as if it had been left out of the
            training.
        first_scores: A starting score from 0 to 1 for each row and possible value. The coder learns
            from its examples what to add to these scores.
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
    """One answer field that the classifier predicts. Each possible value has a column of scores.

    Attributes:
        size: The number of possible values.
        threshold: If a row may have several values, the score above which it gets a value. If None,
            each row gets exactly one value: the one with the highest score.
    """

    size: int
    threshold: float | None = None

    def choose(self, scores: Scores) -> Flags:
        """Turn scores (rows by values) into booleans that say which values each row gets."""
        if self.threshold is not None:
            return scores > self.threshold
        return np.asarray(np.arange(self.size) == scores.argmax(axis=1, keepdims=True))

    def margins(self, scores: Scores) -> Scores:
        """For each row, measure how far its scores are from giving a different answer.

        0 means a tie between two answers, and about 1 means a clear decision.
        """
        if self.threshold is not None:
            return np.asarray(np.abs(scores / self.threshold - 1).min(axis=1, initial=1))
        # The added column of zeros stands for values that no example has shown yet.
        ranked = np.partition(np.pad(scores, [(0, 0), (0, 1)]), -2, axis=1)
        return ranked[:, -1] - ranked[:, -2]


class Kernel(NamedTuple):
    """The settings of the kernel ridge regression that predicts rows' codes from examples.

    Attributes:
        decay: How fast an example's influence fades as the cosine of the two vectors falls.
        spelling: How much of two rows' similarity comes from shared words and letter sequences,
            from 0 to 1. The remainder comes from their embeddings.
        ridge: The ridge penalty. A larger one trusts each example less.
        first_scores: The similarity that is added between rows with the same first scores. With it,
            a few examples can show that one value is often given in place of another.
    """

    decay: float
    spelling: float
    ridge: float
    first_scores: float = 0


class Prediction(NamedTuple):
    """The classifier's output for some rows.

    `scores` and `chosen` have a line for each row, and a column for each possible value of each
    answer field.

    Attributes:
        scores: For each row and value, roughly from 0 (no) to 1 (yes).
        chosen: Whether each row gets each value.
        margins: For each row, how sure the classifier is in the field that it is least sure of. 0
            means a tie between two answers.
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
    """A kernel ridge regression that predicts some of the columns of `targets`.

    The boolean mask `columns` selects them, and the mask `judged` selects the training examples
    that have a known target in those columns. `gram` holds the similarity of each pair of examples.
    """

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
    """Measures how similar rows are to the training examples, as the kernel of the regression.

    It is a weighted sum of a Gaussian kernel on the embeddings, a linear kernel on shared words and
    letter sequences, and a linear kernel on the first scores.
    """

    def __init__(self, examples: Rows, kernel: Kernel) -> None:
        self._kernel, self._examples = kernel, examples
        self._ngrams = None if examples.texts is None else _ngrams(examples.texts)

    def to_examples(self, rows: Rows) -> Scores:
        """The similarity of each row to each example."""
        kernel, examples = self._kernel, self._examples
        cosines = rows.vectors @ examples.vectors.T
        similarity: Scores = np.exp(kernel.decay * (cosines - 1), dtype=np.float32)
        if self._ngrams is not None and rows.texts is not None:
            spelling = (_ngrams(rows.texts) @ self._ngrams.T).toarray()
            similarity = (1 - kernel.spelling) * similarity + kernel.spelling * spelling
        if rows.first_scores is not None and examples.first_scores is not None:
            similarity += kernel.first_scores * rows.first_scores @ examples.first_scores.T
        return similarity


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
    """Merge training examples whose texts differ only in case or punctuation.

    Returns the remaining examples and their targets. A merged example gets the mean of the targets.
    """
    groups: dict[str, list[int]] = {}
    for position, text in enumerate(examples.texts or ()):
        groups.setdefault(_normalised(text), []).append(position)
    masked = np.ma.masked_invalid(targets)
    means = [masked[group].mean(axis=0).filled(np.nan) for group in groups.values()]
    return examples.take([group[0] for group in groups.values()]), np.array(means)


def _normalised(text: str) -> str:
    """The text in lower case, without punctuation."""
    return " ".join(words_in(text)) or text
