"""Words in any language: splitting text into words, stop words, stems, and lists of words.

ICU finds word boundaries, with its dictionaries for Chinese, Japanese, Thai, Khmer, Lao and
Burmese. Stop words come from the Stopwords ISO collection, and stems from Snowball.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import Stemmer
import stopwordsiso
from babel import Locale, localedata
from babel.core import get_global
from babel.lists import format_list
from icu4py.breakers import WordBreaker
from py3langid import langid

ENGLISH = "en"

_MAIN_LANGUAGE_SHARE, _MAIN_LANGUAGE_CHARACTERS = 0.05, 300
_CHARACTERS_TO_IDENTIFY = 300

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


def languages_of(texts: Sequence[str]) -> list[str]:
    """Detect the language of each text, and return the ISO 639-1 codes, such as "de".

    A short text is easily mistaken for a related language. So only the collection's main languages
    are returned: those detected in at least 5% of all its characters, and in more than a few
    sentences. A text that seems to be in another language gets the likeliest of the main ones.
    """
    openings = [text[:_CHARACTERS_TO_IDENTIFY] for text in texts]
    found = [_identifier().classify(text)[0] for text in openings]
    characters = Counter[str]()
    for language, text in zip(found, openings, strict=True):
        characters[language] += len(text)
    enough = max(_MAIN_LANGUAGE_SHARE * characters.total(), _MAIN_LANGUAGE_CHARACTERS)
    least = min(enough, max(characters.values(), default=0))
    main = {language for language, count in characters.items() if count >= least}

    def likeliest_main(text: str) -> str:
        return next(str(code) for code, _ in _identifier().rank(text) if code in main)

    pairs = zip(found, openings, strict=True)
    return [language if language in main else likeliest_main(text) for language, text in pairs]


@cache
def _identifier() -> Any:
    identifier = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
    # Three-letter codes are mostly close relatives of larger languages, such as Nigerian Pidgin.
    identifier.set_languages([code for code in identifier.nb_classes if len(code) == 2])
    return identifier


@cache
def place_names(language: str) -> frozenset[str]:
    """The lower-case names of countries and of the cities that time zones are named after."""
    if not localedata.exists(language):
        return frozenset()
    locale = Locale(language)
    cities = (
        locale.time_zones.get(zone, {}).get("city") or zone.rpartition("/")[2].replace("_", " ")
        for zone in get_global("zone_territories")
    )
    return frozenset(name.lower() for name in [*cities, *locale.territories.values()])


@cache
def stop_words(language: str) -> frozenset[str]:
    """The lower-case stop words of a language, given by its ISO 639-1 code.

    The lists are generous: they also hold common nouns, such as "room" and "website". The set is
    empty for a language that has no list.
    """
    return frozenset(stopwordsiso.stopwords(language))


def stemmer(language: str) -> Callable[[str], str]:
    """Return a function that reduces a lower-case word of `language` to its stem.

    The function is not thread-safe. If the Snowball stemmers do not cover the language, it returns
    each word unchanged.
    """
    try:
        stem: Callable[[str], str] = Stemmer.Stemmer(language).stemWord
    except KeyError:
        return str
    return stem
