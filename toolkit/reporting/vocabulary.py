"""Which words go with each theme, and which with complaints or with praise, in one coded table.

The weights are the log ratios of naive Bayes. They come from the table itself, so they need no
model and work in any language. A short list of English verdicts helps where the table is small.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import words_of
from toolkit.text.words import split_words

Floats = NDArray[np.float64]

LEAST_FIT = 0.7
"""A sentence may be about a theme from this fit."""

_STEM = 5  # letters
# Added to both counts of a log ratio, so that a rare word weighs little.
_SMOOTHING = 3
# A word in more than this share of the rows says nothing just by being in a definition.
_COMMON = 0.2
# A row shows a tone if that prevails by this much. A word carries a tone from this weight.
_PREVAILS, _CARRIES_TONE = 0.3, 0.4

_GOOD = (
    "amazing attentive awesome beautiful best brilliant clean comfortable convenient courteous "
    "delicious easy efficient enjoyed excellent fantastic fast fresh friendly good great happy "
    "helpful impressed love loved lovely nice outstanding perfect pleasant pleased polite quick "
    "recommend reliable spacious spotless superb wonderful"
)
_BAD = (
    "annoying appalling awful bad broken confusing cramped crashes crowded dated difficult dirty "
    "disappointed disappointing disgusting dreadful expensive failed filthy frustrating horrible "
    "impossible inadequate lack limited mediocre noisy overcrowded overpriced poor ridiculous rude "
    "shabby slow stale terrible unable unacceptable uncomfortable unfriendly unhelpful useless "
    "worse worst wrong"
)
_VERDICTS = dict.fromkeys(_GOOD.split(), 1) | dict.fromkeys(_BAD.split(), -1)
_NEGATION = re.compile(r"not|no|never|hardly|nothing|.*n['’]t")
_OR = re.compile(r"\b(?:and|or)\b|[&/,:]")
_VERDICT_WEIGHT, _NEGATION_REACH = 2, 3


class Vocabulary:
    """Rates sentences by their words.

    Args:
        texts: Some rows' texts.
        themes: A sparse table of those rows by themes, with a 1 where a row has the theme.
        descriptions: Each theme's name and its definition.
        balance: For each row, from -1 if it has only complaints to 1 if it has only praise.
    """

    def __init__(
        self,
        texts: Sequence[str],
        themes: Any,
        descriptions: Sequence[tuple[str, str]],
        balance: Floats,
    ) -> None:
        stems = [stems_of(text) for text in texts]
        self._stems, self._fits = _theme_weights(stems, themes, descriptions)
        names = np.array([*self._stems], object)
        self._pointing_to = [set(names[fits >= LEAST_FIT]) for fits in self._fits.T]
        self._names = [[*map(longer_stems, _OR.split(name))] for name, _ in descriptions]
        self._tones = _tone_weights(stems, balance)

    def is_about(self, text: str, theme: int) -> bool:
        """Whether any of the text's words points to a theme."""
        return not self._pointing_to[theme].isdisjoint(stems_of(text))

    def is_surely_about(self, text: str, theme: int) -> bool:
        """Whether a text has a theme's whole name, or two words that strongly point to it.

        One word may have another sense, as "phone" has outside "Phone support".
        """
        stems = set(stems_of(text))
        is_named = any(name and name <= stems for name in self._names[theme])
        known = [self._stems[stem] for stem in stems if stem in self._stems]
        return is_named or bool(np.count_nonzero(self._fits[known, theme] >= 2 * LEAST_FIT) > 1)

    def fits(self, text: str) -> Floats:
        """Score the text for each theme: the weight of its best word, plus half that of the next
        best.
        """
        known = [self._stems[stem] for stem in set(stems_of(text)) if stem in self._stems]
        padded = np.vstack([self._fits[known], np.zeros((2, self._fits.shape[1]))])
        second, best = np.sort(padded, axis=0)[-2:]
        return np.asarray(best + (best >= LEAST_FIT) * second / 2)

    def tone(self, text: str) -> float:
        """Above 0 for words of praise, and below 0 for those of complaints.

        Only the three strongest of each count, so that a long story does not outweigh an opinion.
        """
        terms = _with_pairs(stems_of(text))
        weights = sorted(self._tones[term] for term in terms if term in self._tones)
        learned = sum(x for x in weights[-3:] if x > 0) + sum(x for x in weights[:3] if x < 0)
        return float(learned + _VERDICT_WEIGHT * _english_verdicts(words_of(text)))


def stems_of(text: str) -> list[str]:
    words = words_of(text) if text.isascii() else split_words(text.lower())
    return [word[:_STEM] for word in words if word[0].isalnum()]


def longer_stems(text: str) -> set[str]:
    """The stems of the words that carry meaning, which in most languages are the longer ones."""
    stems = set(stems_of(text))
    return {stem for stem in stems if len(stem) > 3} or stems


def _theme_weights(
    stems: Sequence[list[str]], themes: Any, descriptions: Sequence[tuple[str, str]]
) -> tuple[dict[str, int], Floats]:
    """Return each stem's row number, and a table of weights of stems by themes.

    Words in a theme's name or definition get a bonus.
    """
    described = [(longer_stems(name), longer_stems(text)) for name, text in descriptions]
    lines, rows = _table([*map(set, stems)], also=chain.from_iterable(described))
    having, sizes = (rows.T @ themes).toarray(), themes.sum(axis=0)
    in_all = rows.sum(axis=0)
    weights = _log_ratios(having, sizes, in_all[:, None] - having, len(stems) - sizes)
    is_rare = in_all <= max(_COMMON * len(stems), 50)
    for theme, (name, definition) in enumerate(described):
        column = weights[:, theme]
        telling = [
            at for at in map(lines.__getitem__, definition) if is_rare[at] or column[at] > LEAST_FIT
        ]
        for some, bonus in (([lines[stem] for stem in name], 1), (telling, LEAST_FIT)):
            column[some] = column[some].clip(min=0) + bonus
    return lines, weights


def _tone_weights(stems: Sequence[list[str]], balance: Floats) -> dict[str, float]:
    terms, rows = _table([*map(_with_pairs, stems)])
    good, bad = (rows.T @ (sign * balance > _PREVAILS).astype(float) for sign in (1, -1))
    weights = zip(terms, _log_ratios(good, good.sum(), bad, bad.sum()).tolist(), strict=True)
    return {term: weight for term, weight in weights if abs(weight) >= _CARRIES_TONE}


def _english_verdicts(words: list[str]) -> int:
    """Count the English words of praise, less those of complaint. A negation reverses a word."""
    total = 0
    for at, word in enumerate(words):
        if verdict := _VERDICTS.get(word):
            is_negated = any(map(_NEGATION.fullmatch, words[max(at - _NEGATION_REACH, 0) : at]))
            total += -verdict if is_negated else verdict
    return total


def _with_pairs(stems: list[str]) -> set[str]:
    """Stems, and pairs of neighbours, so that "not clean" differs from "clean"."""
    return {*stems, *map(" ".join, pairwise(stems))}


def _table(rows: Sequence[set[str]], also: Iterable[set[str]] = ()) -> tuple[dict[str, int], Any]:
    """Each term's column, and a sparse table of rows by terms. `also` has terms with no rows."""
    from scipy.sparse import csr_array

    columns = {term: at for at, term in enumerate(set().union(*rows, *also))}
    indices = np.array([columns[term] for terms in rows for term in terms], np.intp)
    starts = np.cumsum([0, *map(len, rows)])
    return columns, csr_array((np.ones(len(indices)), indices, starts), (len(rows), len(columns)))


def _log_ratios(ours: Floats, our_total: Any, theirs: Floats, their_total: Any) -> Floats:
    """The log of each term's frequency in `ours` over that in `theirs`, with smoothing."""
    smaller = np.minimum(our_total, their_total)
    ours, theirs = (
        counts * smaller / np.maximum(total, 1) + _SMOOTHING
        for counts, total in ((ours, our_total), (theirs, their_total))
    )
    return np.asarray(np.log(ours / theirs))
