"""Learn one code from yes-or-no answers about passages, and choose what to ask next.

The learner is Bayesian logistic regression (a Gaussian process classifier with Laplace's
approximation), whose prior mean is the first score. Questions are chosen by uncertainty sampling.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import Vectors
from toolkit.themes.scoring import Flags, Scores

# Prior variances, in log-odds, of the three ways in which answers can change the first scores.
_SHIFT_VARIANCE = 1.0  # all passages move alike, which moves the threshold
_SCALE_VARIANCE = 0.2  # the first scores are trusted more, or less
_DIRECTION_VARIANCE = 4.0  # passages that are like an answered one move with it
_NEWTON_STEPS = 8
_LEAST_CURVATURE = 0.02  # keeps Newton's method from overshooting on a surprising answer

ROUND = 5  # questions in a row about one code
_FEWEST_ANSWERS, _MOST_ANSWERS = 15, 30  # for a code to settle
_SETTLED_CHANGE = 0.1  # the share of a code's rows that a round of answers may still change
_SAME_TEXT = 0.999  # a cosine


class Evidence(NamedTuple):
    """The input for learning one code: passages' unit `vectors`, and their `log_odds` before
    teaching.
    """

    vectors: Vectors
    log_odds: Scores

    def take(self, positions: Any) -> "Evidence":
        """The passages at these positions."""
        return Evidence(self.vectors[positions], self.log_odds[positions])


class PassageClassifier:
    """Learns from yes-or-no answers how to adjust the passages' scores for one code.

    Args:
        answered: The passages that a person was asked about.
        answers: Whether each of them is about the code.
    """

    def __init__(self, answered: Evidence, answers: Flags) -> None:
        self._answered = answered
        covariance = _covariance(answered, answered)
        self._weights = np.zeros(len(answers))
        for _ in range(_NEWTON_STEPS):
            corrections = covariance @ self._weights
            chances = sigmoid(answered.log_odds + corrections)
            curvature = (chances * (1 - chances)).clip(_LEAST_CURVATURE)
            self._precision = np.linalg.inv(covariance + np.diag(1 / curvature))
            self._weights = self._precision @ (corrections + (answers - chances) / curvature)

    @classmethod
    def of(cls, passages: Evidence, answers: Mapping[int, bool]) -> Self:
        """The classifier that has learned from the answers about the passages at some positions."""
        return cls(passages.take(list(answers)), np.array(list(answers.values()), dtype=bool))

    def corrections(self, passages: Evidence) -> Scores:
        """What to add to each passage's log-odds."""
        return np.asarray(_covariance(passages, self._answered) @ self._weights)

    def doubt(self, passages: Evidence) -> Scores:
        """How unsure it is of each passage, from 0 to 1.

        Of two passages with the same score, the one that is less like any answered one is in more
        doubt (MacKay's moderated probability).
        """
        covariance = _covariance(passages, self._answered)
        prior = _SHIFT_VARIANCE + _SCALE_VARIANCE * passages.log_odds**2 + _DIRECTION_VARIANCE
        variance = prior - (covariance @ self._precision * covariance).sum(axis=1)
        log_odds = passages.log_odds + covariance @ self._weights
        chances = sigmoid(log_odds / np.sqrt(1 + np.pi * variance / 8))
        return np.asarray(4 * chances * (1 - chances))


class ActiveLearner:
    """Follows the teaching of one code: what to ask next, and whether answers still matter.

    Args:
        passages: The passages of the rows that may be asked about.
        rows: The position of each passage's row, in rising order.

    Attributes:
        answers: By the passage's position and oldest first: True, False, or None for "can't tell".
    """

    def __init__(self, passages: Evidence, rows: NDArray[np.intp]) -> None:
        self._passages, self._rows = passages, rows
        self._starts = np.flatnonzero(np.diff(rows, prepend=-1))
        self.answers: dict[int, bool | None] = {}

    def most_doubtful(self, is_askable: Flags) -> int | None:
        """The position of the passage to ask about, or None if every row has been asked about.

        A row has a code if its best passage has, so only each row's best passage is considered.
        """
        known = self._known()
        classifier = PassageClassifier.of(self._passages, known)
        log_odds = self._passages.log_odds + classifier.corrections(self._passages)
        best = np.lexsort((-log_odds, self._rows))[self._starts]
        is_new = ~np.isin(self._rows[best], self._rows[list(self.answers)])
        # Another row may repeat an answered sentence word for word. It has the same vector.
        answered = self._passages.vectors[list(self.answers)]
        is_new &= (self._passages.vectors[best] @ answered.T).max(axis=1, initial=0) < _SAME_TEXT
        candidates = best[is_new & is_askable[best]]
        if not len(candidates):
            return None
        return int(candidates[classifier.doubt(self._passages.take(candidates)).argmax()])

    def rows_with_code(self) -> Flags:
        """Whether each row has the code, going by all the answers."""
        return self._rows_with_code(self._known())

    def has_settled(self) -> bool:
        """Whether more answers are unlikely to change much (the stabilizing predictions rule)."""
        known = list(self._known().items())
        if len(self.answers) >= _MOST_ANSWERS or len(known) < _FEWEST_ANSWERS:
            return len(self.answers) >= _MOST_ANSWERS
        now, before = self._rows_with_code(dict(known)), self._rows_with_code(dict(known[:-ROUND]))
        return bool((now != before).sum() <= _SETTLED_CHANGE * (now | before).sum())

    def _known(self) -> dict[int, bool]:
        return {at: answer for at, answer in self.answers.items() if answer is not None}

    def _rows_with_code(self, answers: Mapping[int, bool]) -> Flags:
        classifier = PassageClassifier.of(self._passages, answers)
        is_about = self._passages.log_odds + classifier.corrections(self._passages) > 0
        is_about[list(answers)] = list(answers.values())
        return np.asarray(np.logical_or.reduceat(is_about, self._starts))


def sigmoid(log_odds: Scores) -> Scores:
    """Probabilities from log-odds."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def _covariance(these: Evidence, those: Evidence) -> Scores:
    scale = _SCALE_VARIANCE * np.outer(these.log_odds, those.log_odds)
    direction = _DIRECTION_VARIANCE * (these.vectors @ those.vectors.T)
    return np.asarray(_SHIFT_VARIANCE + scale + direction, dtype=np.float64)
