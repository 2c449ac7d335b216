"""Recognises non-answers: replies such as "Nothing", "n/a" or "idk" that say nothing to code.

A text is a non-answer only if all of it consists of known phrases. So "Not sure, sorry" is one,
and "Nothing worked" is not. Missing a non-answer costs little, while mistaking a real answer for
one would drop it from every figure, so anything doubtful counts as an answer.
"""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

LONGEST = 100  # characters; no longer text is a non-answer

Words = tuple[str, ...]

# What people type to get past a required box. Emoji and smileys are left out: they are opinions.
_PLACEHOLDER = re.compile(r"[-‐-―−ー_.,?¿؟/\\。、・\s]+|x+")
_EDITOR_MARKUP = re.compile(r"</?(p|div|span|br)\b[^>]*>|&nbsp;")
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f\u064b-\u0655'`\u2018\u2019]")
_SMILEY = re.compile(r"[:;]-?[()]")


def is_non_answer(text: str) -> bool:
    """Whether a text only says "nothing", "I don't know", "no comment" or "not applicable".

    The usual phrases of about 30 languages are recognised, and so are fillers such as "-" or "xxx".
    An empty text gives False.
    """
    if len(text) > LONGEST:
        return False
    text = _EDITOR_MARKUP.sub(" ", unicodedata.normalize("NFKC", text).casefold()).strip()
    if _PLACEHOLDER.fullmatch(text):
        return True
    return not _SMILEY.search(text) and _consists_of_known_phrases(_words(text))


def _consists_of_known_phrases(words: Words) -> bool:
    """Whether the words consist only of known non-answer phrases and filler words.

    For example, "not sure sorry" is the phrase "not sure" and the filler "sorry". Filler words
    alone give False.
    """
    phrases, padding = _known("phrases"), _known("padding")
    # For each position that a division can reach: whether it has met a phrase on the way.
    reached = {0: False}
    for start in range(len(words)):
        if start not in reached:
            continue
        for end in range(start + 1, len(words) + 1):
            piece = words[start:end]
            if piece in phrases or piece in padding:
                reached[end] = reached.get(end, False) or reached[start] or piece in phrases
    return reached.get(len(words), False)


def _words(text: str) -> Words:
    """Split a text into lower-case words without accents, at spaces and punctuation.

    Digits and symbols are kept, so a text that has any will not match a non-answer phrase.
    """
    plain = _ACCENTS_AND_APOSTROPHES.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return tuple("".join(map(_space_if_separator, plain)).split())


@cache
def _space_if_separator(character: str) -> str:
    category = unicodedata.category(character)
    return " " if category.startswith("P") or category == "Cf" or character in "<>" else character


@cache
def _known(kind: str) -> frozenset[Words]:
    """Load one of the word lists in non_answers.toml, for all languages together.

    `kind` is "phrases" for non-answers such as "no comment", or "padding" for the filler words that
    may surround them. Each item is returned as a tuple of words.
    """
    listing = files(__package__).joinpath("non_answers.toml").read_text(encoding="utf-8")
    languages = tomllib.loads(listing).values()
    return frozenset(_words(item) for language in languages for item in language[kind].split(","))
