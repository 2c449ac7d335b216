"""The terms that a set of passages uses: content words and fixed phrases, counted by stem."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from toolkit.text.words import ENGLISH, join_words, split_words, stemmer, stop_words
from toolkit.themes import english
from toolkit.themes.thesaurus import Topic, topic_of

# Two neighbouring words are a fixed phrase, such as "public safety", if the pair makes up this
# share of the uses of the rarer word, and occurs this many times.
_PHRASE_SHARE, _FEWEST_PHRASE_USES = 0.4, 4
_NOUN_SHARE = 0.4
_GERMAN = "de"
_ENDS_IN_HIRAGANA = re.compile("[\u3040-\u309f]$")


@dataclass(eq=False)
class Term:
    """A word or fixed phrase, with all its inflected forms.

    Attributes:
        language: The language of the passage in which the term was first seen.
        passages: The positions of the passages that use the term.
        spellings: How often each form is written.
        phrases: Counts the two-word phrases that it forms with a neighbouring word, such as "hot
            shower" for "shower".
        roles: For an English term, how often it is used in each way, such as a noun or a place.
    """

    language: str
    passages: list[int] = field(default_factory=list)
    spellings: Counter[str] = field(default_factory=Counter)
    phrases: Counter[str] = field(default_factory=Counter)
    roles: Counter[english.Role] = field(default_factory=Counter)

    @cached_property
    def text(self) -> str:
        """The term's commonest form, in lower case unless it nearly always has capitals."""
        forms = Counter[str]()
        for spelling, count in self.spellings.items():
            forms[spelling.lower()] += count
        # Of forms that are as common, the shortest and first is most often the dictionary's.
        usual, count = min(forms.items(), key=lambda form: (-form[1], len(form[0]), form[0]))
        if self.spellings[usual] >= count / 5:
            return usual
        return next(form for form, _ in self.spellings.most_common() if form.lower() == usual)

    @cached_property
    def topic(self) -> Topic | None:
        """The term's entry in our English thesaurus, such as "cleanliness" for "dirty", or None."""
        return topic_of(self.text) if self.language == ENGLISH else None

    @property
    def name(self) -> str:
        """The name that a theme built on this term would get.

        It is the thesaurus's name if there is one, such as "cleanliness" for "dirty", and otherwise
        the term itself.
        """
        return self.topic.name if self.topic else self.text

    @property
    def is_stop_word(self) -> bool:
        """Whether the term is a stop word.

        Always False in English, whose stop words are removed earlier.
        """
        return self.language != ENGLISH and self.text.lower() in stop_words(self.language)

    @property
    def names_a_thing(self) -> bool:
        """Whether the term is a noun, or can be named by one, as "dirty" can by "cleanliness".

        This is judged only in English and German. In other languages it is always True.
        """
        if self.language == ENGLISH:
            is_noun = self.share(english.Role.NOUN) > _NOUN_SHARE
            is_phrasal = self.text.endswith((" up", "-up", " in", "-in", " out", "-out"))
            return is_noun or is_phrasal or self.topic is not None
        return self.language != _GERMAN or not self.text.islower()  # German capitalises nouns

    def share(self, role: english.Role) -> float:
        """The share of the term's uses that have this grammatical role."""
        return self.roles[role] / self.spellings.total()


class _Token(NamedTuple):
    """A word or fixed phrase: the words from position `start` up to `end` of a sentence.

    `stem` is empty for punctuation and for words that can name no topic, such as "the".
    """

    stem: str
    start: int
    end: int
    is_stop_word: bool = False


def terms_in(passages: Sequence[str], languages: Sequence[str]) -> list[Term]:
    """Find the terms of the passages, given each one's language. The commonest comes first."""
    words = [split_words(passage) for passage in passages]
    tokens = _tokens(words, languages)
    for _ in range(2):  # the second round extends pairs to three or four words
        tokens = _with_phrases(tokens)
    terms: dict[str, Term] = {}
    for position, language in enumerate(languages):
        for token in (token for token in tokens[position] if token.stem):
            term = terms.get(token.stem) or terms.setdefault(token.stem, Term(language))
            _record_use(term, position, words[position], token)
        for first, second in pairwise(tokens[position]):
            if _can_pair(first, second):
                phrase = join_words(words[position][first.start : second.end]).lower()
                terms[first.stem].phrases[phrase] += 1
                terms[second.stem].phrases[phrase] += 1
    _credit_last_words(terms)
    return sorted(filter(_is_whole_word, terms.values()), key=lambda term: -len(term.passages))


def _tokens(passages: list[list[str]], languages: Sequence[str]) -> list[list[_Token]]:
    stemmers = {language: stemmer(language) for language in set(languages)}
    known: defaultdict[str, dict[str, tuple[str, bool]]] = defaultdict(dict)

    def token(word: str, position: int, language: str) -> _Token:
        if word not in known[language]:
            lower = word.lower()
            stem = (
                stemmers[language](lower.replace("-", "")) if _has_content(lower, language) else ""
            )
            known[language][word] = stem, language != ENGLISH and lower in stop_words(language)
        stem, is_stop_word = known[language][word]
        return _Token(stem, position, position + 1, is_stop_word)

    tokens = [
        [token(word, position, language) for position, word in enumerate(words)]
        for words, language in zip(passages, languages, strict=True)
    ]
    return [
        list(_with_particles(row, words)) if language == ENGLISH else row
        for row, words, language in zip(tokens, passages, languages, strict=True)
    ]


def _has_content(word: str, language: str) -> bool:
    # In Japanese, particles and the endings of verbs and adjectives are written in hiragana.
    if not word[0].isalpha() or "'" in word or _ENDS_IN_HIRAGANA.search(word):
        return False
    return language != ENGLISH or word not in english.empty_words()


def _with_particles(tokens: list[_Token], words: list[str]) -> Iterator[_Token]:
    """Join an English verb to its particle, so that "top up" and "top-up" are the same term."""
    for token in tokens:
        particle = words[token.end].lower() if token.end < len(words) else ""
        if token.stem and (token.stem, particle) in english.PHRASAL_VERBS:
            yield token._replace(stem=token.stem + particle, end=token.end + 1)
        else:
            yield token


def _with_phrases(passages: list[list[_Token]]) -> list[list[_Token]]:
    """Join the pairs of neighbouring tokens that are collocations."""
    singles = Counter(token.stem for tokens in passages for token in tokens)
    pairs = Counter(
        (first.stem, second.stem)
        for tokens in passages
        for first, second in pairwise(tokens)
        if _can_pair(first, second)
    )
    phrases = {
        pair
        for pair, count in pairs.items()
        if count >= max(_FEWEST_PHRASE_USES, _PHRASE_SHARE * min(map(singles.__getitem__, pair)))
    }
    return [_joined(tokens, phrases) for tokens in passages]


def _can_pair(first: _Token, second: _Token) -> bool:
    are_content_words = all(token.stem and not token.is_stop_word for token in (first, second))
    return are_content_words and first.end == second.start


def _joined(tokens: list[_Token], phrases: set[tuple[str, str]]) -> list[_Token]:
    joined: list[_Token] = []
    for token in tokens:
        if joined and (joined[-1].stem, token.stem) in phrases:
            joined[-1] = _Token(f"{joined[-1].stem} {token.stem}", joined[-1].start, token.end)
        else:
            joined.append(token)
    return joined


def _credit_last_words(terms: dict[str, Term]) -> None:
    """Count the sentences that use an English phrase as uses of its last word too, in place.

    For example, "public safety" then counts toward "safety". This is done only if the word is also
    common on its own.
    """
    in_phrases: defaultdict[str, set[int]] = defaultdict(set)
    for stem, term in terms.items():
        if " " in stem and term.language == ENGLISH:
            in_phrases[stem.rpartition(" ")[2]].update(term.passages)
    for stem, passages in in_phrases.items():
        if (word := terms.get(stem)) and 2 * len(word.passages) >= len(passages):
            word.passages = sorted({*word.passages, *passages})


def _record_use(term: Term, position: int, words: list[str], token: _Token) -> None:
    if term.passages[-1:] != [position]:
        term.passages.append(position)
    spelling = join_words(words[token.start : token.end])
    if token.start == 0 and words[0].istitle() and term.language != _GERMAN:
        spelling = spelling[0].lower() + spelling[1:]
    term.spellings[spelling] += 1
    if term.language == ENGLISH:
        term.roles.update(english.roles(words, token.start, token.end))


def _is_whole_word(term: Term) -> bool:
    """Whether a term has more than one character. A lone ideograph is often only part of a word."""
    return len(term.text) > 1
