"""Give a group of keywords a name, a definition and examples, with no language model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from toolkit.codebook import Code
from toolkit.embeddings import Passages, Vectors, unit
from toolkit.redact import redact
from toolkit.text.words import ENGLISH, listed
from toolkit.themes.keywords import Keyword, centred
from toolkit.themes.terms import Term

_SECOND_NAME_SHARE = 0.45  # a name has a second keyword if that is this common, beside the first
_LEAST_TOPICALITY = 0.2  # in ranking keywords for a name; lower values are mostly noise
_SYNONYM = 0.6  # the cosine from which a second keyword adds nothing to a name
_MOST_KEYWORDS, _FEWEST_KEYWORDS = 7, 3  # in a definition
_FEWEST_PHRASE_USES = 3
_EXAMPLES, _TYPICAL_PASSAGES = 3, 8
_EXAMPLE_BYTES = range(25, 200)
_RELEVANCE_WEIGHT = 0.65  # in maximal marginal relevance; variety gets the rest


@dataclass(frozen=True, eq=False)
class Theme:
    """A theme that was found in a table. All its text comes from one column.

    Attributes:
        keywords: Its commonest keywords.
        passages: Typical passages, the most typical first, with contact details masked.
        column: The table column in which it is mentioned most.
        centre: The mean embedding of its passages.
    """

    name: str
    definition: str
    keywords: list[str]
    passages: list[str]
    column: str
    centre: Vectors
    net: str = ""

    def absorbing(self, duplicate: "Theme") -> "Theme":
        """This theme, with the best example of a theme that means the same as its second."""
        if duplicate.column != self.column:
            return self
        first, *others = self.passages
        return replace(self, passages=[first, duplicate.passages[0], *others])

    def as_code(self) -> Code:
        return Code(
            self.name,
            self.definition,
            tuple(self.passages[:_EXAMPLES]),
            self.net,
            examples_from=(self.column,),
            definition_from=(self.column,),
        )


def without_duplicates(themes: Sequence[Theme]) -> list[Theme]:
    """Merge each theme into any earlier one of the same name."""
    by_name: dict[str, Theme] = {}
    for theme in themes:
        earlier = by_name.get(name := theme.name.casefold())
        by_name[name] = earlier.absorbing(theme) if earlier else theme
    return list(by_name.values())


class Describer:
    """Describes the themes of one sample.

    Args:
        sample: The passages.
        columns: The table column of each passage.
        themes: For each theme, the positions of its passages.
    """

    def __init__(
        self, sample: Passages, columns: Sequence[str], themes: Sequence[NDArray[np.intp]]
    ) -> None:
        self._sample, self._columns, self._centred = sample, np.array(columns), centred(sample)
        self._themes_in_passage = Counter(position for own in themes for position in own.tolist())

    def theme(self, keywords: list[Keyword], passages: NDArray[np.intp]) -> Theme:
        """Describe the theme that has these keywords, the commonest first, and these passages."""
        naming = [keyword for keyword in keywords if keyword.can_name]
        column = str(Counter(self._columns[naming[0].term.passages]).most_common(1)[0][0])
        keywords = [
            keyword
            for keyword in keywords
            if not keyword.is_setting and column in self._columns[keyword.term.passages]
        ]
        in_name = _name_terms([keyword for keyword in keywords if keyword.can_name])
        parts, language = [term.topic for term in in_name], in_name[0].language
        name = listed(parts, language)
        details = _details(keywords, parts, with_phrases=len(set(self._columns)) == 1)
        return Theme(
            name=name[0].upper() + name[1:],
            definition=_definition(parts, details, language),
            keywords=[*parts, *details],
            passages=self._typical(passages[self._columns[passages] == column]),
            column=column,
            centre=unit([self._sample.vectors[passages].mean(axis=0)])[0],
        )

    def _typical(self, passages: NDArray[np.intp]) -> list[str]:
        """Choose typical passages that differ from each other, by maximal marginal relevance."""
        passages = self._best_examples(passages)
        vectors = self._centred[passages]
        relevance = vectors @ unit([vectors.mean(axis=0)])[0]
        chosen = [int(relevance.argmax())]
        for _ in range(min(_TYPICAL_PASSAGES, len(passages)) - 1):
            redundancy = (vectors @ vectors[chosen].T).max(axis=1)
            merit = _RELEVANCE_WEIGHT * relevance - (1 - _RELEVANCE_WEIGHT) * redundancy
            merit[chosen] = -np.inf
            chosen.append(int(merit.argmax()))
        # Removing markup can join up a number that was not recognised in the cell.
        return list(dict.fromkeys(redact(self._sample.texts[at]) for at in passages[chosen]))

    def _best_examples(self, passages: NDArray[np.intp]) -> NDArray[np.intp]:
        """Prefer passages that have no other theme, and are neither a bare word nor a speech."""
        best = [
            position
            for position in passages.tolist()
            if self._themes_in_passage[position] == 1
            and len(self._sample.texts[position].encode(errors="replace")) in _EXAMPLE_BYTES
        ]
        return np.array(best) if len(best) >= _TYPICAL_PASSAGES else passages


def _name_terms(keywords: list[Keyword]) -> list[Term]:
    """The leading keyword, a noun if possible, and a second one if the theme has two sides."""
    ranked = sorted(keywords, key=_prominence, reverse=True)
    leading = [k for k in ranked if _prominence(k) >= _SECOND_NAME_SHARE * _prominence(ranked[0])]
    first, *others = sorted(leading, key=lambda each: not each.term.names_a_thing)
    seconds = [
        other
        for other in others
        if other.term.names_a_thing
        and other.term.language == first.term.language
        and other.vector @ first.vector < _SYNONYM
        and _word_beginnings(other.term).isdisjoint(_word_beginnings(first.term))
    ]
    return [_usual_phrase(each, keywords) for each in [first, *seconds[:1]]]


def _prominence(keyword: Keyword) -> float:
    return keyword.rows * max(keyword.topicality, _LEAST_TOPICALITY)


def _word_beginnings(term: Term) -> set[str]:
    return {word[:4] for word in term.topic.lower().split()}


def _usual_phrase(keyword: Keyword, keywords: list[Keyword]) -> Term:
    """Prefer "exchange rate" to "rate", if that is how most rows use the word."""
    ending = f" {keyword.term.text}"
    phrases = (each for each in keywords if each.term.text.endswith(ending))
    return next((each for each in phrases if 2 * each.rows > keyword.rows), keyword).term


def _details(keywords: list[Keyword], in_name: list[str], *, with_phrases: bool) -> list[str]:
    """The keywords that the name lacks. If they are few, also common phrases that use them."""
    details = [keyword.term.text for keyword in keywords if keyword.term.text not in in_name]
    if with_phrases and len(details) < _FEWEST_KEYWORDS:
        phrases = sum((keyword.term.phrases for keyword in keywords), Counter[str]())
        common = phrases.most_common(_FEWEST_KEYWORDS)
        details += [phrase for phrase, uses in common if uses >= _FEWEST_PHRASE_USES]
    return list(dict.fromkeys(details))[:_MOST_KEYWORDS]


def _definition(in_name: list[str], details: list[str], language: str) -> str:
    """An English definition is a sentence. In other languages it is a list of the keywords."""
    if language != ENGLISH:
        return listed([*in_name, *details], language)
    topic = " or ".join(in_name)
    if not details:
        return f"Comments about {topic}, in those or other words."
    return f"Comments about {topic}, in words such as {listed(details, language)}."
