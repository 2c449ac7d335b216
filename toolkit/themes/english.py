"""English word lists and rules for finding themes: words that name no topic, and words' roles.

A role says how a word is used in a sentence, for example as a noun or as a place. Roles are guessed
from the neighbouring words, with no parser. A single guess may be wrong, so they are meant to be
averaged over all the uses of a word.
"""

import re
from enum import Enum, auto
from functools import cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that judge a thing, count it or date it, without saying what the thing is.
VERDICTS = _words(
    "good great nice excellent fine ok okay bad poor terrible awful horrible best worst better "
    "worse amazing awesome brilliant fantastic wonderful lovely perfect superb outstanding decent "
    "average adequate pleasant disappointing disappointed disappointment impressed impressive "
    "happy pleased satisfied love loved like liked enjoy enjoyed hate recommend recommended "
    "fabulous gorgeous exceptional incredible shame pity disgrace pathetic annoying frustrating "
    "highly definitely absolutely extremely really quite pretty just overall thank thanks"
)
VAGUE_WORDS = _words(
    "bit lot lots plenty thing things way ways time times experience place little use used using "
    "need needs needed want wanted did does got getting took came went going say said told make "
    "making available help problem problems issue issues long soon ago today yesterday day days "
    "night nights week weeks month months year years hour hours minute minutes morning evening "
    "stay stayed staying visit visited trip people dont didnt doesnt cant wont im ive hello hi "
    "altogether whichever ones says asked weekend holiday vacation second fourth fifth twice"
)
# What a reviewer did or will do. Many languages say each of these in one word.
NARRATION = ("our stay", "we stayed", "we lodged", "we will come back", "I bought", "I recommend")
# Nouns that usually lean on another, as in "the quality of the food". They can be topics too.
DEPENDENT_NOUNS = _words(
    "amenities area areas choice facilities improvement lack level number option options program "
    "programs quality range selection services size space standard support type variety"
)
# Nouns that stand for whoever or whatever a table is about. They never name a theme.
GENERAL_NOUNS = _words(
    "client clients company customer customers guest guests item items passenger passengers person "
    "product products question questions stuff user users"
)
# scikit-learn's stop list has these, but they are topics in customer feedback.
_NOT_STOP_WORDS = _words("top bill interest amount call system name fire")

PHRASAL_VERBS = {
    *((verb, "up") for verb in _words("top sign set pick follow back")),
    *((verb, "in") for verb in _words("check log sign")),
    *((verb, "out") for verb in _words("check log")),
}

_PLURAL = re.compile("[^sui]s$")
_PARTICIPLE = re.compile("..[^e]ed$")
_ADVERB = re.compile("(?:al|ab|ate|ite|ent|ck|ous|ful|ive|tain)ly$")
_DETERMINERS = _words("the a an no any my our your their its this")
_PLACE_PREPOSITIONS = _words("in on at during from into through near via before after")
_COPULAS = _words("is are was were isn't aren't wasn't weren't")
_STARTS_AN_OBJECT = _DETERMINERS | _words("it me us them all some more up down out back off")
_BEFORE_VERB_OR_ADJECTIVE = _COPULAS | _words(
    "i we you they to not be been will would can could should very so too quite really extremely"
)


class Role(Enum):
    """How a term is used in one sentence."""

    NOUN = auto()  # a plural, or the last word of a noun phrase
    MODIFIED = auto()  # "smoking room"
    JUDGED = auto()  # "the food was ...", "great food"
    CIRCUMSTANCE = auto()  # "at the airport", "our stay", or an abbreviation such as "JFK"
    OWNED = auto()  # "my flight", "this account"
    IDENTIFIER = auto()  # capitalised in mid-sentence, or numbered, as in "row 12"


@cache
def empty_words() -> frozenset[str]:
    """Return the English words that cannot name a topic: stop words, and words such as "great"."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS) - _NOT_STOP_WORDS | VERDICTS | VAGUE_WORDS


def roles(words: list[str], start: int, end: int) -> list[Role]:
    """Guess how the word or phrase `words[start:end]` is used in its sentence.

    For example, "food" in "the food was cold" is a noun, and is being judged.
    """
    second_before, before, last, after = (
        words[position].lower() if 0 <= position < len(words) else ""
        for position in (start - 2, start - 1, end - 1, end)
    )
    found = [Role.NOUN] if _is_noun(before, last, after) else []
    if before[:1].isalpha() and before not in empty_words() and "'" not in before:
        found.append(Role.MODIFIED)
    is_mid_sentence = start > 0 and words[start - 1].islower()
    is_place = (second_before if before in _DETERMINERS else before) in _PLACE_PREPOSITIONS
    if is_place or before == "our" or (is_mid_sentence and words[start].isupper()):
        found.append(Role.CIRCUMSTANCE)
    elif before in ("my", "this"):
        found.append(Role.OWNED)
    elif after in _COPULAS or before in VERDICTS:
        found.append(Role.JUDGED)
    if (is_mid_sentence and words[start].istitle()) or any(map(str.isdigit, after)):
        found.append(Role.IDENTIFIER)
    return found


def _is_noun(before: str, word: str, after: str) -> bool:
    if before in _BEFORE_VERB_OR_ADJECTIVE or _ADVERB.search(before):
        return False
    if _ADVERB.search(word) or _PARTICIPLE.search(word):
        return False
    ends_phrase = not after[:1].isalpha() or after in empty_words()
    return bool(_PLURAL.search(word)) or (ends_phrase and after not in _STARTS_AN_OBJECT)
