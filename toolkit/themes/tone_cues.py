"""Finds the cues to tone in English passages: their words and pairs of words, as stems.

The English encoder was trained to tell topics apart, so "the room was big" and "the room was small"
get nearly the same vector. The tone models therefore weigh the words themselves as well.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from toolkit.text.words import ENGLISH, stemmer

_TOKEN = re.compile(r"[\w']+|[,.;!?]")
_NEGATION = re.compile(
    r"\w+n't|no|not|never|nothing|none|nobody|without|hardly|cannot"
    r"|(?:do|does|did|ca|wo|is|was|could)nt"
)
_NEGATED_WORDS = 3  # that follow a negation, unless a punctuation mark comes first


def cues_in(texts: Iterable[str]) -> list[dict[str, float]]:
    """For each text, its cues with their values, which together make a vector of length 1.

    A word that follows a negation is a cue of its own, so that "not very helpful" has the cue
    "NOT help" in place of "help".
    """
    stem, found = stemmer(ENGLISH), []
    for text in texts:
        tokens = _TOKEN.findall(text.lower().replace("’", "'").encode(errors="replace").decode())
        stems = [token if _NEGATION.fullmatch(token) else stem(token) for token in tokens]
        cues = dict.fromkeys([*_with_negation(stems), *map(" ".join, pairwise(stems))])
        found.append({cue: len(cues) ** -0.5 for cue in cues})
    return found


def _with_negation(stems: list[str]) -> Iterator[str]:
    left_to_negate = 0
    for stem in stems:
        if not stem[:1].isalnum() or stem == "onli":  # the stem in "not only small but noisy"
            left_to_negate = 0
        yield f"NOT {stem}" if left_to_negate > 0 else stem
        left_to_negate = _NEGATED_WORDS if _NEGATION.fullmatch(stem) else left_to_negate - 1
