"""Classifies passages (sentences or clauses) as positive, negative or neutral.

Rowsight ships two logistic regressions for each encoder. The first says whether a passage is
neutral. The second says, if it is not, whether it is praise or a complaint. They read the passage's
embedding, and in English also its words. training/train_tone.py trains them, and credits their
data. Both are then adjusted to the tones that a person has reviewed.

A table's ratings, such as stars, are never used here. Reports use the tones to explain the ratings,
which would be circular if the tones had been learned from them.
"""

import json
import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import ENCODERS, MINILM, Passages
from toolkit.themes.tone_cues import cues_in

Numbers = NDArray[np.floating[Any]]

HEADS_FILE = Path(__file__).with_name("tone_heads.json")
NEGATIVE, NEUTRAL, POSITIVE = TONES = ("negative", "neutral", "positive")
MIXED = "mixed"

# These were chosen on other rows than those that docs/figures.md reports.
_ROW_WEIGHT = 0.5  # of the row's mean tone, against 1 for the passage's own
_LEAST_EVIDENCE = 0.4  # the probability from which a passage gives its code a tone
_PENALTY = 1.0  # on the weights that are learned from checks
_FOLDS = 5


class CheckedTone(NamedTuple):
    """The `tone` that a person says a row has toward a code. `row` and `code` are positions."""

    row: int
    code: int
    tone: Any


class TonedMention(NamedTuple):
    """A code that was found in a row, with the row's `tone` toward it, such as "negative".

    `code` is the code's position in the list of codes. `passage` is the position of the sentence
    that shows it best.
    """

    code: int
    tone: Any
    passage: int


class ToneModel:
    """Gives a tone to each mention of a code, or to a whole row.

    Args:
        encoder: The name of the encoder that made the passages' vectors.
        tones: The values that the answer allows, such as "Positive" and "Negative". "neutral" and
            "mixed" are given only if they are among them.
    """

    def __init__(self, encoder: str, tones: Iterable[Any] = TONES) -> None:
        self._heads = _shipped_heads(ENCODERS[encoder].version)
        self._values = {str(tone).lower(): tone for tone in tones}
        self._corrections: list[_Correction] = []
        self._fold_of: dict[str, int] = {}

    def fit(self, passages: Passages, code_scores: Numbers, checks: Iterable[CheckedTone]) -> Self:
        """Adjust the built-in tone models to the tones that a person has reviewed.

        A reviewed row later gets its tones from a model that was trained without it
        (cross-validation), so that the reviews can still measure the accuracy.

        Args:
            passages: The passages of the checked rows.
            code_scores: The log-odds that each passage is about each code.
            checks: The checked tones. A code may have several in one row.
        """
        known = [check for check in checks if str(check.tone).lower() in _TARGETS]
        if not known:
            return self
        rows, codes = np.array([(check.row, check.code) for check in known]).T
        shares, bounds = _shares_of_row(passages, code_scores), passages.bounds
        features = self._features(passages)
        means = np.array(
            [shares[bounds[row], code] @ features[bounds[row]] for row, code, _ in known]
        )
        targets = np.array([_TARGETS[str(check.tone).lower()] for check in known])
        keys = _row_keys(passages)
        self._fold_of = {keys[row]: _fold(keys[row]) for row in rows}
        folds = np.array([self._fold_of[keys[row]] for row in rows])
        # One correction without each fold, and a last one from all the checks.
        self._corrections = [
            _Correction.fit(means[used], codes[used], targets[used], code_scores.shape[1])
            for used in (folds != fold for fold in range(_FOLDS + 1))
        ]
        return self

    def mentions(
        self, passages: Passages, code_scores: Numbers, certainty: Numbers, *, both: bool
    ) -> list[list[TonedMention]]:
        """For each row, list the codes that it was given, each with its tone and best sentence.

        Args:
            passages: The passages of the rows.
            code_scores: The log-odds that each passage is about each code.
            certainty: For each row and code, the probability that the code is right. It is 0 for
                codes that the row was not given, and those are not listed.
            both: If true, a row that both praises and criticises a code lists it twice, once with
                each tone. This does not apply if "mixed" is an allowed tone.
        """
        neutral, positive = self._log_odds(passages, code_scores.shape[1])
        fits, bounds = _sigmoid(code_scores), passages.bounds
        found: list[list[TonedMention]] = [[] for _ in bounds]
        for row, code in np.argwhere(certainty).tolist():
            own = bounds[row], code
            about_code = certainty[row, code] * fits[own] / fits[own].max()
            tones = self._tones(neutral[own], positive[own], about_code)
            if len(tones) > 1 and MIXED in self._values:
                tones = [(MIXED, tones[0][1])]
            found[row] += [
                TonedMention(code, self._values[tone], bounds[row].start + passage)
                for tone, passage in tones[: 2 if both else 1]
            ]
        return found

    def row_scores(self, passages: Passages, values: Sequence[Any]) -> Numbers:
        """The probability of each of `values` as the tone of each whole row."""
        neutral, positive = (odds[:, 0] for odds in self._log_odds(passages, 1))
        opinion = _sigmoid(-neutral)
        praise, blame = opinion * _sigmoid(positive), opinion * _sigmoid(-positive)
        means = passages.means(np.column_stack([praise, blame]))
        strongest = np.maximum.reduceat(np.column_stack([opinion, praise, blame]), passages.starts)
        balance = means / means.sum(axis=1, keepdims=True)
        scores = {
            POSITIVE: strongest[:, 0] * balance[:, 0],
            NEGATIVE: strongest[:, 0] * balance[:, 1],
            NEUTRAL: 1 - strongest[:, 0],
            MIXED: strongest[:, 1] * strongest[:, 2],
        }
        never = np.zeros(len(balance))
        offered = np.column_stack([scores.get(str(value).lower(), never) for value in values])
        return np.asarray(offered / offered.sum(axis=1, keepdims=True))

    def _tones(
        self, neutral: Numbers, positive: Numbers, about_code: Numbers
    ) -> list[tuple[str, int]]:
        """Decide one row's tones toward one code, as (tone, passage) pairs, the clearest first.

        The arguments have a value for each passage of the row. A passage's support for a tone is
        the probability that it is about the code, is not neutral, and has that tone. A tone is
        returned if some passage supports it enough. If none does, the result is neutral if that is
        allowed, and otherwise the better supported tone.
        """
        opinions = about_code * _sigmoid(-neutral)
        evidence = {
            tone: opinions * _sigmoid(leaning) * (leaning >= 0)
            for tone, leaning in ((POSITIVE, positive), (NEGATIVE, -positive))
        }
        ranked = sorted(evidence, key=lambda tone: -evidence[tone].max())
        shown = [tone for tone in ranked if evidence[tone].max() > _LEAST_EVIDENCE]
        if not shown and NEUTRAL in self._values:
            return [(NEUTRAL, int(about_code.argmax()))]
        return [(tone, int(evidence[tone].argmax())) for tone in shown or ranked[:1]]

    def _log_odds(self, passages: Passages, codes: int) -> tuple[Numbers, Numbers]:
        """Return two arrays of log-odds, with a line for each passage and a column for each code.

        The first says whether the passage is neutral. The second says whether it is positive rather
        than negative, supposing that it is not neutral.
        """
        features = self._features(passages)
        odds = np.repeat(features[:, :2, None], codes, axis=2)
        if self._corrections:
            row_folds = [self._fold_of.get(key, _FOLDS) for key in _row_keys(passages)]
            folds = np.array(row_folds)[passages.rows]
            for fold, correction in enumerate(self._corrections):
                odds[folds == fold] += correction.of(features[folds == fold])
        return odds[:, 0], odds[:, 1]

    def _features(self, passages: Passages) -> Numbers:
        """Build the matrix from which tones are predicted, with a line for each passage.

        Its columns are the built-in models' log-odds of neutral and of positive, then the passage's
        embedding, then the mean embedding of its row.
        """
        vectors = passages.vectors
        row_means = passages.means(vectors)[passages.rows]
        odds = self._heads.log_odds(passages)
        # The rest of the row sways praise against complaint, but a plain statement stays one.
        odds[:, 1] += _ROW_WEIGHT * passages.means(odds)[passages.rows, 1]
        return np.hstack([odds, vectors, row_means], dtype=np.float32)


# What a checked tone says: whether it is neutral, and whether it is positive. NaN says nothing.
_TARGETS = {NEGATIVE: (0, 0), NEUTRAL: (1, np.nan), POSITIVE: (0, 1), MIXED: (0, 0.5)}


class _Correction(NamedTuple):
    """An adjustment to the two built-in tone models, learned from a person's reviews.

    `by_feature` has weights for a passage's features, and `by_code` has a constant for each code.
    Each has two lines: one for the log-odds of neutral, and one for those of positive.
    """

    by_feature: Numbers
    by_code: Numbers

    @classmethod
    def fit(cls, features: Numbers, codes: Any, targets: Numbers, code_count: int) -> Self:
        inputs = np.hstack([features, np.eye(code_count, dtype=np.float32)[codes]])
        weights = np.array(
            [_logistic_regression(inputs, features[:, head], targets[:, head]) for head in (0, 1)]
        )
        return cls(*np.hsplit(weights, [features.shape[1]]))

    def of(self, features: Numbers) -> Numbers:
        """Return what to add to the built-in log-odds, as an array of shape (passages, 2, codes).

        The middle axis holds the log-odds of neutral, and those of positive.
        """
        return (features @ self.by_feature.T)[:, :, None] + self.by_code


def _logistic_regression(inputs: Numbers, offsets: Numbers, targets: Numbers) -> Numbers:
    """Fit a logistic regression with an L2 penalty, and return its weights.

    `offsets` are fixed log-odds that are added to each prediction, which scikit-learn does not
    support. Examples whose target is NaN are ignored.
    """
    from scipy.optimize import minimize

    known = ~np.isnan(targets)
    inputs, offsets, targets = inputs[known].astype(float), offsets[known], targets[known]

    def loss_and_gradient(weights: Numbers) -> tuple[float, Numbers]:
        odds = offsets + inputs @ weights
        loss = (np.logaddexp(0, odds) - targets * odds).sum() + _PENALTY * weights @ weights / 2
        return loss, (_sigmoid(odds) - targets) @ inputs + _PENALTY * weights

    start = np.zeros(inputs.shape[1])
    return np.asarray(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x)


class _Heads(NamedTuple):
    """The built-in tone models of one encoder.

    Every weight is a pair: one for the log-odds of neutral, and one for those of positive. There is
    a pair for each dimension of the encoder's `vector`, and for each of the `cues`, such as "rude".
    """

    intercepts: Numbers
    vector: Numbers
    cues: dict[str, list[float]]

    def log_odds(self, passages: Passages) -> Numbers:
        """For each passage, the log-odds of neutral and of positive."""
        odds: Numbers = passages.vectors @ self.vector + self.intercepts
        return odds + self.of_words(passages.texts) if self.cues else odds

    def of_words(self, texts: Sequence[str]) -> Numbers:
        """For each text, what its cues add to the log-odds of neutral and of positive."""
        odds = np.zeros((len(texts), 2))
        for text, cues in enumerate(cues_in(texts)):
            if known := [cue for cue in cues if cue in self.cues]:
                odds[text] = np.dot([cues[cue] for cue in known], [self.cues[cue] for cue in known])
        return odds


def tone_of_words(text: str) -> float:
    """How far an English text's words lean to praise (above 0) or complaint, without an encoder."""
    return float(_shipped_heads(ENCODERS[MINILM].version).of_words([text])[0, 1])


@cache
def _shipped_heads(encoder_version: str) -> _Heads:
    heads = json.loads(HEADS_FILE.read_text(encoding="utf-8"))[encoder_version]
    return _Heads(np.array(heads["intercepts"]), np.array(heads["vector"]), heads["cues"])


def _shares_of_row(passages: Passages, code_scores: Numbers) -> Numbers:
    """Return the weight of each passage in deciding its row's tone toward each code.

    The weights are a softmax of `code_scores` over the passages of each row, so they add up to 1 in
    a row, and the passage that is most about the code counts most.
    """
    best = np.maximum.reduceat(code_scores, passages.starts)[passages.rows]
    weights = np.exp(code_scores - best)
    return np.asarray(weights / np.add.reduceat(weights, passages.starts)[passages.rows])


def _row_keys(passages: Passages) -> list[str]:
    """Return a key for each row: its text in lower case, with only the letters and digits kept."""
    return ["".join(filter(str.isalnum, text.casefold())) for text in passages.row_texts]


def _fold(key: str) -> int:
    return zlib.crc32(key.encode("utf-8")) % _FOLDS


def _sigmoid(log_odds: Numbers) -> Numbers:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))
