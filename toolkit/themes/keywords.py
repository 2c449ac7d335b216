"""Decide which terms can be the keywords of a theme, and which of those can name one.

A term is *topical* if the passages that use it are about it: their embeddings lean toward the
term's own. "Shower" is topical and "available" is not. Two kinds of topical term still make no
theme. The table's *subject*, such as "hotel" in hotel reviews, is what every row is about. A word
of *setting*, such as "airport" or "Tuesday", says where or when something happened.

The constants were chosen as docs/figures.md describes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import MINILM, Passages, Space, Vectors, unit
from toolkit.text.words import ENGLISH, languages_of, place_names
from toolkit.themes import english
from toolkit.themes.english import Role
from toolkit.themes.terms import Term, terms_in
from toolkit.themes.thesaurus import Topic, all_topics
from toolkit.waiting import off_loop

# A keyword needs three different rows, so that no name or definition repeats one person's words.
_FEWEST_ROWS, _RAREST_SHARE, _MOST_TERMS = 3, 0.002, 800

# Topicality is a cosine. From each level upward, a term...
_TOPICAL = 0.15  # ...can be a keyword,
_PLAIN = 0.25  # ...is no setting in short answers,
CLEAR = 0.29  # ...is a topic even if it is a stop word, is no noun, or mostly follows "my",
_UNMISTAKABLE = 0.36  # ...is no setting, unless it is a proper name.

# In other languages than English, a term is also topical if...
_ALIKE = 0.25  # ...this is the mean cosine between its passages,
_COMMON_SHARE = 0.08  # ...or this share of the rows use it.
_MISREAD_TOPICALITY = 0.2  # the least that such a term is taken to have
_SYNONYM = 0.85  # the cosine from which two words mean the same
_LIKE_A_VERDICT = 0.8  # the cosine to an English verdict from which a word names no topic
_IDENTIFIER_SHARE, _SETTING_SHARE, _MODIFIED = 0.3, 0.13, 0.5  # of a term's uses

_SUBJECT_ROWS = 0.2  # the share of rows that must use the subject
_SUBJECT_COSINE, _SUBJECT_LEAD = 0.55, 0.08  # to the mean passage, and ahead of other common terms
_SUBJECT_ELSEWHERE = 0.35  # the cosine to the mean of the passages that do not use it
_RIVAL_SHARE = 0.2  # of the subject's rows, from which another term counts as common
_STORY_PASSAGES = 2.5  # in the average row of a table of stories, as against short answers


@dataclass(frozen=True, eq=False)
class Keyword:
    """A word or phrase that the passages using it are really about, such as "shower".

    Attributes:
        vector: The embedding of the term, less the mean embedding of all terms.
        rows: How many rows of the sample use it.
        topicality: How much the sentences that use the word are about it, measured as the
            similarity of their embeddings to the word's own.
        is_setting: Whether it mostly says where or when something happened.
        can_name: Whether a theme may be built around this word and named after it. Most verbs and
            adjectives do not qualify.
        topic: The word's entry in our thesaurus of common topics, such as "cleanliness" for
            "dirty", or None.
    """

    term: Term
    vector: Vectors
    rows: int
    topicality: float
    is_setting: bool
    can_name: bool
    topic: Topic | None = None

    @property
    def prominence(self) -> float:
        """How much the keyword counts in naming and defining its theme."""
        return self.rows * self.topicality


class _Candidate(NamedTuple):
    """A common term, with the measures that decide whether it is a keyword."""

    term: Term
    vector: Vectors
    rows: int
    topicality: float
    coherence: float
    topic: Topic | None


def centred(passages: Passages) -> Vectors:
    """Return the passages' embeddings with their mean subtracted, scaled to unit length."""
    return unit(passages.vectors - passages.vectors.mean(axis=0))


async def keywords_in(space: Space) -> list[Keyword]:
    """Find the words and phrases that name topics in the sample of rows that `space` holds.

    They are sorted by the number of rows that use them, the commonest first.
    """
    terms = await off_loop(_common_terms, space)
    if not terms:
        return []
    vectors = await space.embedder.embed([term.text for term in terms])
    candidates = await off_loop(_measured, terms, vectors, space.sample)
    if any(term.language != ENGLISH for term in terms):
        candidates = await _translated(candidates, space)
    rows = len(space.sample.wholes)
    kept = _without_subject([each for each in candidates if _is_topical(each, rows)], space.sample)
    in_stories = len(space.sample.texts) > _STORY_PASSAGES * len(space.sample.wholes)
    middle = vectors.mean(axis=0)
    return [_keyword(each, middle, in_stories=in_stories) for each in kept]


async def distinctive_keywords(space: Space, passages: NDArray[np.intp]) -> list[Keyword]:
    """Find the words that distinguish some sentences from the rest of the sample, the best first.

    `passages` has the positions of those sentences in `space.sample`. In each returned keyword,
    `rows` counts only the rows of those sentences, and `topicality` is the share of the word's uses
    that fall in them. The ranking uses only word counts, so it works with any kind of embedding.
    """
    sample, inside = space.sample, set(passages.tolist())
    found = []
    for term in await off_loop(_terms_of, space):
        own = [position for position in term.passages if position in inside]
        rows = len(set(sample.rows[own].tolist()))
        if rows >= _FEWEST_ROWS and not term.is_stop_word:
            found.append((term, rows, len(own) / len(term.passages)))
    if not found:
        return []
    vectors = await space.embedder.embed([term.text for term, _, _ in found])
    keywords = [
        Keyword(term, vector, rows, share, is_setting=False, can_name=True)
        for (term, rows, share), vector in zip(found, vectors, strict=True)
    ]
    return sorted(keywords, key=lambda keyword: -keyword.prominence)


def _keyword(candidate: _Candidate, middle: Vectors, *, in_stories: bool) -> Keyword:
    term, vector, rows, topicality, _, topic = candidate
    is_setting = _is_setting(candidate, in_stories=in_stories)
    can_name = not is_setting and _can_name(candidate)
    if term.language != ENGLISH:
        topicality = max(topicality, _MISREAD_TOPICALITY)
    return Keyword(term, unit([vector - middle])[0], rows, topicality, is_setting, can_name, topic)


def _terms_of(space: Space) -> list[Term]:
    sample = space.sample
    if space.embedder.name == MINILM:
        languages = [ENGLISH] * len(sample.wholes)
    else:
        languages = languages_of(sample.row_texts)
    return terms_in(sample.texts, [languages[row] for row in sample.rows])


def _common_terms(space: Space) -> list[Term]:
    sample, terms = space.sample, _terms_of(space)
    fewest = max(_FEWEST_ROWS, _RAREST_SHARE * len(sample.wholes))
    rows = {term: _rows_using(term, sample) for term in terms if len(term.passages) >= fewest}
    common = [term for term in rows if rows[term] >= fewest]
    return sorted(common, key=lambda term: -rows[term])[:_MOST_TERMS]


def _rows_using(term: Term, sample: Passages) -> int:
    return len(set(sample.rows[term.passages].tolist()))


def _measured(terms: Sequence[Term], vectors: Vectors, sample: Passages) -> list[_Candidate]:
    passages, candidates = centred(sample), []
    for term, vector in zip(terms, vectors, strict=True):
        count, mean = len(term.passages), passages[term.passages].mean(axis=0)
        coherence = (count * mean @ mean - 1) / (count - 1)  # the mean cosine of all pairs
        rows = _rows_using(term, sample)
        measures = float(mean @ vector), float(coherence)
        candidates.append(_Candidate(term, vector, rows, *measures, term.topic))
    return candidates


async def _translated(candidates: list[_Candidate], space: Space) -> list[_Candidate]:
    """Filter and label non-English candidate keywords, by comparing them with English word lists.

    The multilingual encoder gives a word and its translation similar vectors. German "toll" is
    close to "great", which names no topic, so it is dropped. "Preis" is close to "price", so it is
    given the thesaurus topic of that name. English candidates are returned unchanged.
    """
    topics, vague_words = all_topics(), sorted(english.VAGUE_WORDS)
    words = [topic.name for topic in topics] + vague_words + sorted(english.VERDICTS)
    vectors = await space.embedder.embed([*words, *english.NARRATION])
    names, vague, verdicts = np.split(vectors, [len(topics), len(topics) + len(vague_words)])
    kept = []
    for candidate in candidates:
        to_names, to_vague, to_verdicts = (x @ candidate.vector for x in (names, vague, verdicts))
        if candidate.term.language == ENGLISH:
            kept.append(candidate)
        elif to_names.max(initial=0) > max(_SYNONYM, to_vague.max(), to_verdicts.max()):
            kept.append(candidate._replace(topic=topics[to_names.argmax()]))
        elif to_vague.max() < _SYNONYM and to_verdicts.max() < _LIKE_A_VERDICT:
            kept.append(candidate)
    return kept


def _without_subject(candidates: list[_Candidate], sample: Passages) -> list[_Candidate]:
    """Drop the word that the whole table is about, such as "hotel" in hotel reviews.

    Its synonyms, and the phrases that contain it, are dropped too. Only the commonest candidate can
    be that word. Its embedding must be clearly closer to the table's mean embedding than any other
    common word's is, and also be close to the mean of the sentences that do not use it.
    """
    if not candidates or (first := candidates[0]).rows < _SUBJECT_ROWS * len(sample.wholes):
        return candidates
    others = [
        each
        for each in candidates
        if first.term.text.lower() not in each.term.text.lower()
        and each.vector @ first.vector < _SYNONYM
    ]
    rivals = [each for each in others if each.rows > _RIVAL_SHARE * first.rows]
    total = sample.vectors.sum(axis=0)
    everywhere, elsewhere = unit([total, total - sample.vectors[first.term.passages].sum(axis=0)])
    runner_up = max((each.vector @ everywhere for each in rivals), default=0)
    sums_up = first.vector @ everywhere > max(_SUBJECT_COSINE, runner_up + _SUBJECT_LEAD)
    return others if sums_up and first.vector @ elsewhere > _SUBJECT_ELSEWHERE else candidates


def _is_topical(candidate: _Candidate, table_rows: int) -> bool:
    if candidate.term.is_stop_word:
        return candidate.topicality > (_TOPICAL if candidate.topic else CLEAR)
    return candidate.topicality > _TOPICAL or _is_misread(candidate, table_rows)


def _is_misread(candidate: _Candidate, table_rows: int) -> bool:
    """Return whether a non-English word should be a keyword although its embedding says otherwise.

    The encoder can misunderstand a single foreign word. So the word is accepted anyway if it is a
    very common noun, or if the sentences that use it are similar to each other.
    """
    is_common = candidate.rows > _COMMON_SHARE * table_rows and candidate.term.names_a_thing
    return candidate.term.language != ENGLISH and (is_common or candidate.coherence > _ALIKE)


def _is_setting(candidate: _Candidate, *, in_stories: bool) -> bool:
    """Return whether a word mostly says where or when something happened, and so is no topic.

    An example is "flight" in "the food on my flight". `in_stories` is true if the table's rows are
    several sentences long, in which case more words are judged to be of this kind.
    """
    term = candidate.term
    if term.language != ENGLISH:
        return term.text.lower() in place_names(term.language)
    if term.topic:
        return False
    if term.share(Role.IDENTIFIER) > _IDENTIFIER_SHARE:
        return True
    is_doubtful = candidate.topicality < (_UNMISTAKABLE if in_stories else _PLAIN)
    as_setting = term.share(Role.CIRCUMSTANCE) * is_doubtful
    as_setting += term.share(Role.OWNED) * (candidate.topicality < CLEAR)
    return as_setting > max(_SETTING_SHARE, term.share(Role.JUDGED))


def _can_name(candidate: _Candidate) -> bool:
    term = candidate.term
    if term.text in english.GENERAL_NOUNS:
        return False
    is_modified = not term.topic and term.share(Role.MODIFIED) > _MODIFIED
    is_dependent = is_modified or term.name in english.DEPENDENT_NOUNS
    return candidate.topicality > CLEAR or (term.names_a_thing and not is_dependent)
