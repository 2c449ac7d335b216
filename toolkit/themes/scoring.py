"""Scores how well each passage (a sentence or clause) fits each code, from its description alone.

Every score is in log-odds, so a score above 0 means that the passage is more likely than not to be
about the code. The constants were chosen as docs/figures.md describes.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings import MULTILINGUAL, Passages, Space, Vectors, unit
from toolkit.text.words import split_words
from toolkit.waiting import off_loop

Scores = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

# The mean of these words' vectors is what any word has in common with any other. The multilingual
# encoder puts other languages' words in the same places.
_COMMON_WORDS = (
    "the and of it that was very with for they would some thing other when there about make time "
    "way really just also been"
)
# The end of a definition that says what does not belong. An encoder would take it for the topic.
_EXCLUSION = re.compile(
    r"(?<=\w)(?:[.;] +| +\()(?:not|(?:do|does) not (?:include|cover|use|code))\b.*"
    r"|(?<=\w)[.;,]? +\(?(?:exclud(?:e|es|ing)|except)\b.*",
    re.IGNORECASE | re.DOTALL,
)
_SMALL_TABLE = 20  # passages. The mean of so few is only half trusted to be the table's subject.
_SUBJECT_PENALTY = 2  # how fast a definition's word loses weight as it nears the table's subject
_THRESHOLD = 0.29  # the similarity at which a passage is as likely as not to be about a code
_LENGTH_PENALTY = 0.02  # a row of many passages has many chances to pass the threshold by luck
_LOG_ODDS_PER_SIMILARITY = 10
_WORD_TO_PASSAGE = 2  # a code's word is about twice as similar to it as a passage that uses it is
_FEW_PASSAGES = 3  # so many passages move a code or a word half as far as a great many would

_ADAPTATION_ROUNDS = 10
_DESCRIPTION_WEIGHT = 0.1  # what a code's description keeps against the mean of its passages
_OFF_TOPIC = -0.8  # a passage is off topic if it scores less than this for every code
_OFF_TOPIC_CLUSTER_SIZE, _MOST_OFF_TOPIC_CLUSTERS = 15, 100
_LEAST_NEARNESS = 0.45  # the cosine to a code that a passage needs, if no off-topic cluster is near


class Description(NamedTuple):
    """What a codebook says about one code."""

    name: str
    definition: str
    examples: Sequence[str]

    @classmethod
    def of(cls, value: Any, enum: Mapping[str, Any]) -> Self:
        """Read the name, definition and examples of the code `value` from the schema `enum`.

        If the value has no letters, as with the code 3, its definition is used as its name.
        """
        name = str(value).replace("_", " ")
        definition = _EXCLUSION.sub("", enum.get("definitions", {}).get(str(value)) or "")
        examples = enum.get("examples", {}).get(str(value), [])
        if definition and not any(map(str.isalpha, name)):
            return cls(definition, "", examples)
        return cls(name, definition, examples)

    @property
    def in_full(self) -> str:
        return f"{self.name}: {self.definition}" if self.definition else self.name


class CodeVectors(NamedTuple):
    """The vectors of one code's description, and of each word in its name and definition."""

    name: Vectors
    in_full: Vectors
    examples: Vectors
    words: Vectors


class Words(NamedTuple):
    """The words of some passages.

    Attributes:
        texts: The distinct words.
        vectors: One vector for each of them.
        numbers: The words of all passages, one passage after another, each given as its position in
            `texts`.
        starts: Where each passage begins in `numbers`.
    """

    texts: list[str]
    vectors: Vectors
    numbers: NDArray[np.intp]
    starts: NDArray[np.intp]

    def best_per_passage(self, word_scores: Scores) -> Scores:
        """Given a line of scores for each distinct word, the highest ones in each passage."""
        return np.asarray(np.maximum.reduceat(word_scores[self.numbers], self.starts))


def words_in(text: str) -> list[str]:
    """The words and numbers of a text in lower case, without its punctuation."""
    return [word for word in split_words(text.lower()) if word[0].isalnum()]


async def embed_words(texts: Sequence[str], space: Space) -> Words:
    """Split each text into words, and embed each distinct word.

    A text that has no words, such as a lone emoji, is embedded whole as if it were one word.
    """
    words = await off_loop(lambda: [_distinct_words(text) for text in texts])
    positions: dict[str, int] = {}
    numbers = [positions.setdefault(word, len(positions)) for own in words for word in own]
    starts = np.cumsum([0, *map(len, words)])[:-1]
    return Words(list(positions), await space.embed(list(positions)), np.array(numbers), starts)


async def embed_codes(descriptions: Sequence[Description], space: Space) -> list[CodeVectors]:
    """Embed the codes' names, definitions and examples."""
    parts = [
        part
        for code in descriptions
        for part in ([code.name], [code.in_full], code.examples, _distinct_words(code.in_full))
    ]
    vectors = await space.embed([text for part in parts for text in part])
    split = np.split(vectors, np.cumsum([len(part) for part in parts])[:-1])
    return [CodeVectors(*split[start : start + 4]) for start in range(0, len(split), 4)]


class Background:
    """Removes from embeddings what all of a table's texts have in common.

    That is two directions: the mean of common words such as "the", and the mean of the table's own
    sentences. In hotel reviews, for example, every sentence is somewhat similar to any code that
    mentions a hotel. With both directions projected out, a cosine similarity means about the same
    in any table, so one threshold works for all tables.
    """

    def __init__(self, common_words: Vectors, sample: Vectors) -> None:
        means = np.stack([common_words.mean(axis=0), sample.mean(axis=0)], axis=1)
        self._subject = unit(means.T)[1]
        self._directions = np.linalg.qr(means)[0]
        self._strengths = np.array([1, len(sample) / (len(sample) + _SMALL_TABLE)], np.float32)

    @classmethod
    async def of(cls, space: Space) -> Self:
        return cls(await space.embed(_COMMON_WORDS.split()), space.sample.vectors)

    def likeness(self, vectors: Vectors) -> Scores:
        """Return each vector's similarity to the mean embedding of the table's sentences."""
        return np.asarray(self._strengths[1] * vectors @ self._subject)

    def removed_from(self, vectors: Vectors) -> Vectors:
        """Remove from `vectors` the directions that all texts share, and return unit vectors."""
        return unit(vectors - (vectors @ self._directions * self._strengths) @ self._directions.T)


class WordUsage:
    """How close to each code the passages are that use each word, in a sample of the table.

    The multilingual encoder often misreads a word on its own, such as German "Lage", which is a
    hotel's location but also any situation. The passages that use the word show what it means here.

    Args:
        words: The words of the sample's passages.
        similarities: The cosine similarity of each of those passages to each code.
    """

    def __init__(self, words: Words, similarities: Scores) -> None:
        self._positions = {word: position for position, word in enumerate(words.texts)}
        lengths = np.diff(words.starts, append=len(words.numbers))
        # A last line of zeros stands for the words that the sample lacks.
        self._uses = np.bincount(words.numbers, minlength=len(words.texts) + 1)[:, None]
        self._totals = np.zeros((len(self._uses), similarities.shape[1]), np.float32)
        np.add.at(self._totals, words.numbers, np.repeat(similarities, lengths, axis=0))

    def adjust(self, words: Words, own: Scores) -> Scores:
        """Average each word's `own` similarity to each code with that of the passages that use it.

        A rare word keeps most of its own similarity.
        """
        known = [self._positions.get(word, -1) for word in words.texts]
        in_use = _WORD_TO_PASSAGE * self._totals[known] + _FEW_PASSAGES * own
        return np.asarray((own + in_use / (self._uses[known] + _FEW_PASSAGES)) / 2, np.float32)


class IndependentScorer:
    """Scores each code on its own, so adding or dropping a code changes no other code's scores.

    A score is the mean of two cosine similarities: that of the passage to the code's description,
    and that of the passage's best word to a word of the description. The second finds a code in a
    sentence that is mostly about something else.
    """

    def __init__(self, codes: Sequence[CodeVectors], background: Background) -> None:
        self._background = background
        cleaned = [CodeVectors(*map(background.removed_from, code)) for code in codes]
        self._centres = unit(np.vstack([_centre(code) for code in cleaned]))
        self._key_words = [*map(self._weighted_words, codes, self._centres)]
        self._usage: WordUsage | None = None

    def learn_usage(self, sample: Passages, words: Words) -> None:
        """From now on, judge each word also by the passages of `sample` that use it."""
        self._usage = WordUsage(words, self._similarities(sample))

    def _similarities(self, passages: Passages) -> Scores:
        return np.asarray(self._background.removed_from(passages.vectors) @ self._centres.T)

    def _weighted_words(self, code: CodeVectors, centre: Vectors) -> Vectors:
        """Return the vectors of the words in a code's description, each scaled by a weight up to 1.

        The weight says how well the word identifies the code. In "Location: where the hotel is",
        "the" gets little weight, because it is unlike the description as a whole (`centre`).
        "hotel" gets little too, because it is more typical of the whole table than the code's name
        is.
        """
        words = self._background.removed_from(code.words)
        excess = self._background.likeness(code.words) - self._background.likeness(code.name)
        weights = np.sqrt((words @ centre).clip(0)) * (1 - _SUBJECT_PENALTY * excess).clip(0, 1)
        return np.asarray(words * (weights / max(weights.max(), 1e-6))[:, None])

    def score(self, passages: Passages, words: Words) -> Scores:
        """The log-odds that each passage is about each code."""
        vocabulary = self._background.removed_from(words.vectors)
        of_words = np.column_stack([(vocabulary @ own.T).max(axis=1) for own in self._key_words])
        if self._usage:
            of_words = self._usage.adjust(words, of_words)
        as_a_whole, by_word = self._similarities(passages), words.best_per_passage(of_words)
        row_lengths = np.bincount(passages.rows)[passages.rows, None]
        thresholds = _THRESHOLD + _LENGTH_PENALTY * np.log(row_lengths, dtype=np.float32)
        return np.asarray(_LOG_ODDS_PER_SIMILARITY * ((as_a_whole + by_word) / 2 - thresholds))


class NearestCodeScorer:
    """Scores passages for codes that compete with each other, because each row gets only one code.

    It runs k-means on the table's passages, starting from the codes' descriptions. That moves each
    code's vector toward the wording that the table really uses for it. A passage counts toward a
    code only if it also resembles the code's description, so a code cannot drift toward a topic
    that the codebook lacks. Passages that resemble no description form off-topic clusters, which
    compete with the codes.

    Args:
        codes: The vectors of the codes' descriptions.
        sample: Passages of the table.
        own_scores: For each of those passages and each code, the log-odds that it is about the
            code, judged without regard to the other codes.
    """

    def __init__(self, codes: Sequence[CodeVectors], sample: Passages, own_scores: Scores) -> None:
        is_off_topic = own_scores.max(axis=1) < _OFF_TOPIC
        step = max(_OFF_TOPIC_CLUSTER_SIZE, is_off_topic.sum() // _MOST_OFF_TOPIC_CLUSTERS)
        seeds = sample.placed[is_off_topic][step::step]
        self._described = unit(np.vstack([*map(_centre, codes)]))
        starts = np.vstack([self._described, seeds])
        may_join = np.hstack([own_scores > 0, np.repeat(is_off_topic[:, None], len(seeds), axis=1)])
        self._centres, self._off_topic = np.split(
            _anchored_k_means(sample.placed, starts, may_join), [len(codes)]
        )

    def score(self, passages: Passages, own_scores: Scores) -> Scores:
        """Return a score for each passage and code, by which the codes are ranked for the passage.

        A score says how much nearer the passage is to the code than to any off-topic cluster. Half
        of the passage's best `own_scores` is added to each, so that its highest score is the
        log-odds that it fits any code at all.
        """
        to_codes = passages.placed @ self._centres.T
        to_off_topic = (passages.placed @ self._off_topic.T).max(axis=1, initial=_LEAST_NEARNESS)
        leads = _LOG_ODDS_PER_SIMILARITY * (to_codes - to_off_topic[:, None])
        return np.asarray(leads + own_scores.max(axis=1, keepdims=True) / 2)

    def score_unadapted(self, passages: Passages) -> Scores:
        """Score the passages by the codes' descriptions alone, as a second opinion."""
        similarities = passages.vectors @ self._described.T
        return np.asarray(2 * _LOG_ODDS_PER_SIMILARITY * (similarities - _THRESHOLD))


def _anchored_k_means(vectors: Vectors, starts: Vectors, may_join: Flags) -> Vectors:
    """Move each centre toward the vectors that are nearest to it, while keeping some of its start.

    `may_join` says, for each vector and centre, whether the vector may count toward that centre.
    """
    centres = starts
    for _ in range(_ADAPTATION_ROUNDS):
        nearest = (vectors @ centres.T).argmax(axis=1, keepdims=True)
        members = ((nearest == np.arange(len(centres))) & may_join).astype(np.float32)
        means = members.T @ vectors / (members.sum(axis=0)[:, None] + _FEW_PASSAGES)
        centres = unit(_DESCRIPTION_WEIGHT * starts + means)
    return centres


class DescriptionScorer:
    """Scores passages by the codes' names, definitions and examples.

    Attributes:
        nearest: The scorer that makes the codes compete. It is None if a row may get several.
    """

    def __init__(self, codes: Sequence[CodeVectors], space: Space, background: Background) -> None:
        self.background, self._space = background, space
        self._independent = IndependentScorer(codes, background)
        self.nearest: NearestCodeScorer | None = None

    @classmethod
    async def of(cls, enum: Mapping[str, Any], space: Space, *, several: bool) -> Self:
        """The scorer for an enum's values, in the table that `space` was made from."""
        codes = await embed_codes([Description.of(value, enum) for value in enum["values"]], space)
        scorer = cls(codes, space, await Background.of(space))
        if space.embedder.name == MULTILINGUAL:
            words = await embed_words(space.sample.texts, space)
            await off_loop(scorer._independent.learn_usage, space.sample, words)
        if not several:
            own_scores = await scorer.score(space.sample)
            scorer.nearest = await off_loop(NearestCodeScorer, codes, space.sample, own_scores)
        return scorer

    async def score(self, passages: Passages) -> Scores:
        """The log-odds that each passage is about each code."""
        words = await embed_words(passages.texts, self._space)
        own_scores = await off_loop(self._independent.score, passages, words)
        return self.nearest.score(passages, own_scores) if self.nearest else own_scores


def _centre(code: CodeVectors) -> Vectors:
    """Combine the embeddings of a code's description into one vector.

    It is the sum of the vectors of the name, of the name with its definition, and of the mean
    example.
    """
    examples = code.examples.sum(axis=0) / max(len(code.examples), 1)
    return np.asarray(code.name + code.in_full + examples)


def _distinct_words(text: str) -> list[str]:
    words = (word for word in words_in(text) if not any(map(str.isdigit, word)))
    return list(dict.fromkeys(words)) or [text]
