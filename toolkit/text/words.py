"""Words in any language: splitting text into words, stop words, stems, and lists of words.

ICU finds word boundaries, with its dictionaries for Chinese, Japanese, Thai, Khmer, Lao and
Burmese. Stop words come from the Stopwords ISO collection, and stems from Snowball.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache

import Stemmer
import stopwordsiso
from babel import localedata
from babel.lists import format_list
from icu4py.breakers import WordBreaker

ENGLISH = "en"

# Thai, Lao, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u9fff]")
_ELIDED_ARTICLE = re.compile(r"\b((?:[cdjlmnst]|qu|un|(?:d|n|s)?[aeu]ll)')(?=\w{3})", re.IGNORECASE)


def split_words(text: str) -> list[str]:
    """Split a text into its words, numbers and punctuation marks, leaving out the spaces.

    Words joined by a hyphen stay together, as in "check-in". An article that French or Italian
    joins to a word, as in "l'hôtel", becomes a word of its own.
    """
    text = _ELIDED_ARTICLE.sub(r"\1 ", text.replace("’", "'").encode(errors="replace").decode())
    pieces: list[str] = []
    for piece in WordBreaker(text, ENGLISH):  # the dictionaries are chosen by script, not locale
        if piece.isalnum() and len(pieces) > 1 and pieces[-1] == "-" and pieces[-2][-1].isalnum():
            pieces[-2:] = [f"{pieces[-2]}-{piece}"]
        else:
            pieces.append(piece)
    return [piece for piece in pieces if not piece.isspace()]


def is_unspaced(word: str) -> bool:
    """Whether a word is in a script that is written without spaces, such as Chinese or Thai."""
    return bool(_UNSPACED.match(word))


def join_words(words: Sequence[str]) -> str:
    """Write words as a phrase, with spaces between them only if their script uses spaces."""
    return ("" if all(map(is_unspaced, words)) else " ").join(words)


def listed(phrases: Sequence[str], language: str) -> str:
    """Write phrases as a list in a language's own way, such as "Preis, Lage und Personal"."""
    if not localedata.exists(language):
        return ", ".join(phrases)
    return format_list(phrases, locale="en_GB" if language == ENGLISH else language)


@cache
def stop_words(language: str) -> frozenset[str]:
    """The lower-case stop words of a language, given by its ISO 639-1 code.

    The lists are generous: they also hold common nouns, such as "room" and "website". The set is
    empty for a language that has no list.
    """
    return frozenset(stopwordsiso.stopwords(language))


def stemmer(language: str) -> Callable[[str], str]:
    """A function that strips the ending from a lower-case word. Use it on one thread only.

    For a language that Snowball lacks, it returns the word unchanged.
    """
    try:
        stem: Callable[[str], str] = Stemmer.Stemmer(language).stemWord
    except KeyError:
        return str
    return stem
