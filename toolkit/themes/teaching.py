"""Learns one code from a person's yes-or-no answers about sentences, and chooses what to ask next.

The learner is Bayesian logistic regression (a Gaussian process classifier with Laplace's
approximation). Its prior mean is the score that a sentence gets from its similarity to the code's
description. The next sentence to ask about is the one that the learner is least sure of.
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
    """The features of some passages (sentences), from which one code is learned.

    `vectors` has their unit embeddings. `log_odds` says how likely each is to be about the code,
    judged from the code's description, before any answers from a person.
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
        """Train a classifier on `answers`, which maps positions in `passages` to yes or no."""
        return cls(passages.take(list(answers)), np.array(list(answers.values()), dtype=bool))

    def corrections(self, passages: Evidence) -> Scores:
        """Return what to add to each passage's log-odds for the code, given a person's answers."""
        return np.asarray(_covariance(passages, self._answered) @ self._weights)

    def doubt(self, passages: Evidence) -> Scores:
        """Return how unsure the classifier is of each passage, from 0 (sure) to 1 (a coin toss).

        If two passages have the same score, the one that is less like those that the person has
        answered gets the higher doubt (MacKay's moderated probability).
        """
        covariance = _covariance(passages, self._answered)
        prior = _SHIFT_VARIANCE + _SCALE_VARIANCE * passages.log_odds**2 + _DIRECTION_VARIANCE
        variance = prior - (covariance @ self._precision * covariance).sum(axis=1)
        log_odds = passages.log_odds + covariance @ self._weights
        chances = sigmoid(log_odds / np.sqrt(1 + np.pi * variance / 8))
        return np.asarray(4 * chances * (1 - chances))


class ActiveLearner:
    """Chooses which sentence to ask a person about next, while they teach the matcher one code.

    Each question is whether a passage (a sentence or clause) is about the code. The learner also
    tells when more answers are unlikely to change which rows get the code.

    Args:
        passages: The passages of the rows that may be asked about.
        rows: The position of each passage's row, in rising order.

    Attributes:
        answers: Maps the position of each passage that was asked about to the person's answer,
            oldest first. An answer is True, False, or None for "can't tell".
    """

    def __init__(self, passages: Evidence, rows: NDArray[np.intp]) -> None:
        self._passages, self._rows = passages, rows
        self._starts = np.flatnonzero(np.diff(rows, prepend=-1))
        self.answers: dict[int, bool | None] = {}

    def most_doubtful(self, is_askable: Flags) -> int | None:
        """Return the position of the passage to ask a person about next, or None if none is left.

        It is the passage that the classifier is least sure of, among those that `is_askable`
        allows, in rows that were not asked about yet. Only the highest scoring passage of each row
        is considered, since that one decides whether the row gets the code.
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
        """Return whether the person can stop answering yes-or-no questions about this code.

        That is so after 30 answers. From 15 answers on, it is also so if the last five changed the
        decision for at most a tenth of the rows that have the code.
        """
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
