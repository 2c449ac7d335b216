"""Learns which words signal each theme, and which signal complaints or praise, to pick quotes.

The word weights are naive Bayes log ratios. They are learned from the coded table itself, so they
need no model and work in any language. The tone model's weights for English words, such as "rude"
and "excellent", help where the table is small.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import words_of
from toolkit.models import is_english
from toolkit.text.words import split_words
from toolkit.themes.tone import tone_of_words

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

_OR = re.compile(r"\b(?:and|or)\b|[&/,:]")
_LANGUAGE_SAMPLE = 40  # rows
_CUE_WEIGHT = 3  # of the tone that English words have in any table, against the learned weights


class Vocabulary:
    """Scores sentences for theme and tone, using word weights learned from coded rows.

    Args:
        texts: The texts of the rows to learn from.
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
        self._is_english = is_english(texts[:: len(texts) // _LANGUAGE_SAMPLE + 1])

    def is_about(self, text: str, theme: int) -> bool:
        """Return whether the text has a word that signals the theme at position `theme`."""
        return not self._pointing_to[theme].isdisjoint(stems_of(text))

    def is_surely_about(self, text: str, theme: int) -> bool:
        """Return whether a text has a theme's name, or two words that strongly signal it.

        One word is not enough, since it may have another sense: "phone" need not mean "Phone
        support".
        """
        stems = set(stems_of(text))
        is_named = any(name and name <= stems for name in self._names[theme])
        known = [self._stems[stem] for stem in stems if stem in self._stems]
        return is_named or bool(np.count_nonzero(self._fits[known, theme] >= 2 * LEAST_FIT) > 1)

    def fits(self, text: str) -> Floats:
        """Return an array with a score for each theme, saying how strongly the text is about it.

        The score is the weight of the text's most telling word for that theme. If that word is
        telling enough, half the weight of the second most telling word is added.
        """
        known = [self._stems[stem] for stem in set(stems_of(text)) if stem in self._stems]
        padded = np.vstack([self._fits[known], np.zeros((2, self._fits.shape[1]))])
        second, best = np.sort(padded, axis=0)[-2:]
        return np.asarray(best + (best >= LEAST_FIT) * second / 2)

    def tone(self, text: str) -> float:
        """Return a sentiment score for the text: above 0 for praise, and below 0 for complaint.

        Of the learned words, only the three most positive and the three most negative count, so
        that a long story does not outweigh an opinion. In an English table, the tone model's
        weights for the words are added.
        """
        terms = _with_pairs(stems_of(text))
        weights = sorted(self._tones[term] for term in terms if term in self._tones)
        learned = sum(x for x in weights[-3:] if x > 0) + sum(x for x in weights[:3] if x < 0)
        return float(learned + (_CUE_WEIGHT * tone_of_words(text) if self._is_english else 0))


def stems_of(text: str) -> list[str]:
    words = words_of(text) if text.isascii() else split_words(text.lower())
    return [word[:_STEM] for word in words if word[0].isalnum()]


def longer_stems(text: str) -> set[str]:
    """Return the text's word stems of more than three letters, as a rough way to drop stop words.

    If it has none that long, all its stems are returned.
    """
    stems = set(stems_of(text))
    return {stem for stem in stems if len(stem) > 3} or stems


def _theme_weights(
    stems: Sequence[list[str]], themes: Any, descriptions: Sequence[tuple[str, str]]
) -> tuple[dict[str, int], Floats]:
    """Learn how strongly each word stem signals each theme.

    Returns a dict from stem to row index, and an array of weights with a row for each stem and a
    column for each theme. Stems in a theme's name or definition get a bonus.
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


def _with_pairs(stems: list[str]) -> set[str]:
    """Return a set of the word stems and of each pair of adjacent stems, joined by a space.

    The pairs let "not clean" be told apart from "clean".
    """
    return {*stems, *map(" ".join, pairwise(stems))}


def _table(rows: Sequence[set[str]], also: Iterable[set[str]] = ()) -> tuple[dict[str, int], Any]:
    """Build a sparse 0/1 matrix with a row for each set of terms and a column for each term.

    Returns a dict from term to column index, and the matrix. The terms in `also` get a column even
    if no row contains them.
    """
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
