"""Give a group of keywords a name, a definition and examples, with no language model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toolkit.codebook import Code
from toolkit.embeddings import Passages, unit
from toolkit.redact import redact
from toolkit.text.words import ENGLISH, listed
from toolkit.themes.keywords import Keyword, centred
from toolkit.themes.terms import Term
from toolkit.themes.thesaurus import Topic

_NOUN_WEIGHT, _WORD_WEIGHT = 0.6, 0.25  # against 1 for a name in the thesaurus
_SECOND_NAME_SHARE = 0.4  # a name has a second part if that has this share of the first's support
_SYNONYM = 0.6  # the cosine from which a second keyword adds nothing to a name
_MOST_KEYWORDS, _FEWEST_KEYWORDS = 7, 3  # in a definition
_FEWEST_PHRASE_USES = 3
_DETAIL_SHARE = 0.1  # of the best keyword's prominence, that a new topic's other keywords need
_EXAMPLES, _FEWEST_TO_CHOOSE_FROM = 3, 8
_EXAMPLE_BYTES = range(25, 200)
_RELEVANCE_WEIGHT = 0.65  # in maximal marginal relevance; variety gets the rest


@dataclass(frozen=True)
class NamePart:
    """A word or phrase that could name a theme, with the keywords that it stands for."""

    keywords: list[Keyword]

    @property
    def term(self) -> Term:
        return self.keywords[0].term

    @property
    def topic(self) -> Topic | None:
        return self.keywords[0].topic

    @property
    def support(self) -> float:
        """A score for how well this would name the theme.

        Names from the thesaurus rank above other nouns, and nouns above other words.
        """
        weight = 1 if self.topic else _NOUN_WEIGHT if self.term.names_a_thing else _WORD_WEIGHT
        return weight * sum(keyword.prominence for keyword in self.keywords)

    def adds_to(self, first: "NamePart") -> bool:
        """Return whether this word is worth adding to a theme's name after the word `first`.

        An example is "toilets" in "Showers and toilets". It must be a good name itself, be common
        enough beside `first`, be in the same language, and not be a synonym of it.
        """
        is_as_good = self.topic if first.topic else self.term.names_a_thing
        return bool(
            is_as_good
            and self.support >= _SECOND_NAME_SHARE * first.support
            and self.term.language == first.term.language
            and self.keywords[0].vector @ first.keywords[0].vector < _SYNONYM
        )

    def text(self, keywords: list[Keyword]) -> str:
        """Return the text to put in the theme's name.

        If one of `keywords` is a longer phrase that ends in this word, and is used in over half as
        many rows, that phrase is used: "exchange rate" rather than "rate".
        """
        ending, rows = f" {self.term.text}", self.keywords[0].rows
        usual = (k.term for k in keywords if k.term.text.endswith(ending) and 2 * k.rows > rows)
        return next(usual, self.term).name


class Describer:
    """Writes a name, a definition and examples for each theme that was found in a table.

    Args:
        sample: The embedded passages (sentences or clauses) of a sample of the table's rows.
        columns: For each passage, the name of the table column that it comes from.
        themes: For each theme, the positions of its passages.
    """

    def __init__(
        self, sample: Passages, columns: Sequence[str], themes: Sequence[NDArray[np.intp]]
    ) -> None:
        self._sample, self._columns, self._centred = sample, np.array(columns), centred(sample)
        self._themes_in_passage = Counter(position for own in themes for position in own.tolist())

    def code(self, keywords: list[Keyword], passages: NDArray[np.intp]) -> Code:
        """Build the `Code` for one theme: its name, its definition and some example sentences.

        `keywords` are the theme's keywords, the commonest first, and `passages` are the positions
        of its sentences in the sample. All the text is taken from a single table column, so that it
        can be left out of prompts whenever that column is not sent to the model.
        """
        naming = [keyword for keyword in keywords if keyword.can_name]
        column = str(Counter(self._columns[naming[0].term.passages]).most_common(1)[0][0])
        keywords = [
            keyword
            for keyword in keywords
            if not keyword.is_setting and column in self._columns[keyword.term.passages]
        ]
        in_name = name_parts(keywords)
        parts = _short([part.text(keywords) for part in in_name])
        language = in_name[0].term.language
        details = _details(keywords, parts, with_phrases=len(set(self._columns)) == 1)
        return Code(
            _as_name(parts, language),
            _definition(parts, details, language),
            self._examples(passages[self._columns[passages] == column]),
            examples_from=(column,),
            definition_from=(column,),
        )

    def new_code(self, keywords: list[Keyword], passages: NDArray[np.intp]) -> Code:
        """Build the `Code` for a topic that has newly appeared: its name, definition and examples.

        `keywords` are the words that set the topic apart from other rows, the best first. The name
        is made of those words. A standard name from the thesaurus, such as "Fees", might not
        distinguish the topic from the codes that the codebook already has.
        """
        examples = self._examples(passages)
        if not keywords:
            return Code("Unnamed topic", examples=examples)
        keywords = [k for k in keywords if k.prominence >= _DETAIL_SHARE * keywords[0].prominence]
        ranked = sorted(keywords, key=_prominence_as_a_noun, reverse=True)
        least = _SECOND_NAME_SHARE * _prominence_as_a_noun(ranked[0])
        names = [each.term.text for each in ranked if _prominence_as_a_noun(each) >= least]
        parts, language = _short(names), ranked[0].term.language
        details = _details(ranked, parts, with_phrases=True)
        return Code(_as_name(parts, language), _definition(parts, details, language), examples)

    def _examples(self, passages: NDArray[np.intp]) -> tuple[str, ...]:
        """Choose typical passages that differ from each other, by maximal marginal relevance."""
        passages = self._best_examples(passages)
        vectors = self._centred[passages]
        relevance = vectors @ unit([vectors.mean(axis=0)])[0]
        chosen = [int(relevance.argmax())]
        for _ in range(min(_EXAMPLES, len(passages)) - 1):
            redundancy = (vectors @ vectors[chosen].T).max(axis=1)
            merit = _RELEVANCE_WEIGHT * relevance - (1 - _RELEVANCE_WEIGHT) * redundancy
            merit[chosen] = -np.inf
            chosen.append(int(merit.argmax()))
        # Removing markup can join up a number that was not recognised in the cell.
        return tuple(dict.fromkeys(redact(self._sample.texts[at]) for at in passages[chosen]))

    def _best_examples(self, passages: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the passages that suit as examples: of moderate length, and about only this theme.

        If too few are, return them all.
        """
        best = [
            position
            for position in passages.tolist()
            if self._themes_in_passage[position] == 1
            and len(self._sample.texts[position].encode(errors="replace")) in _EXAMPLE_BYTES
        ]
        return np.array(best) if len(best) >= _FEWEST_TO_CHOOSE_FROM else passages


def name_parts(keywords: list[Keyword]) -> list[NamePart]:
    """Return the words or phrases from which to build the name of the theme with these keywords.

    The best one comes first. The others could each follow it, as "toilets" does in "Showers and
    toilets".
    """
    votes: dict[str, list[Keyword]] = {}
    for keyword in keywords:
        if keyword.can_name:
            votes.setdefault(keyword.term.name, []).append(keyword)
    first, *others = sorted(map(NamePart, votes.values()), key=lambda part: -part.support)
    return [first, *(other for other in others if other.adds_to(first))]


def _prominence_as_a_noun(keyword: Keyword) -> float:
    return keyword.prominence * (_NOUN_WEIGHT if keyword.term.names_a_thing else _WORD_WEIGHT)


def _short(parts: list[str]) -> list[str]:
    """Keep the first part of a theme's name. If it is one word, also keep a short second part."""
    first, *others = parts
    seconds = [
        other
        for other in others
        if " " not in first and other.count(" ") < 2 and first[:4].lower() not in other.lower()
    ]
    return [first, *seconds[:1]]


def _as_name(parts: list[str], language: str) -> str:
    name = listed(parts, language)
    return name[0].upper() + name[1:]


def _details(keywords: list[Keyword], in_name: list[str], *, with_phrases: bool) -> list[str]:
    """List the keywords for a theme's definition, leaving out those in its name.

    If they are few, common phrases that use them are added.
    """
    ranked = sorted(keywords, key=lambda keyword: -keyword.prominence)
    said = {name.lower().removesuffix("s") for name in in_name}
    details = [k.term.text for k in ranked if k.term.text.lower().removesuffix("s") not in said]
    if with_phrases and len(details) < _FEWEST_KEYWORDS:
        phrases = sum((keyword.term.phrases for keyword in keywords), Counter[str]())
        common = phrases.most_common(_FEWEST_KEYWORDS)
        details += [phrase for phrase, uses in common if uses >= _FEWEST_PHRASE_USES]
    return list(dict.fromkeys(details))[:_MOST_KEYWORDS]


def _definition(in_name: list[str], details: list[str], language: str) -> str:
    """Write a theme's definition from the words in its name and its other keywords (`details`).

    In English it is a sentence, "Comments about ...". In other languages it is a list of the words.
    """
    if language != ENGLISH:
        return listed([*in_name, *details], language)
    topic = " or ".join(in_name)
    if not details:
        return f"Comments about {topic}, in those or other words."
    return f"Comments about {topic}, in words such as {listed(details, language)}."
