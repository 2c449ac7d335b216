"""Splits a table's rows into passages (sentences or clauses), and embeds each passage.

Finding themes and assigning codes without a language model both start from these embeddings.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.digests import key_of
from toolkit.embeddings.embedder import Embedder
from toolkit.embeddings.languages import LANGUAGE_SAMPLE
from toolkit.embeddings.vectors import Vectors, unit
from toolkit.errors import warn
from toolkit.text.reader import Passage, Reader
from toolkit.waiting import off_loop

_LETTERS = r"(?:[^\W_\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0e7f])+"  # with Indic vowel signs
WORD = f"[\u3040-\u9fff]|{_LETTERS}(?:['’-]{_LETTERS})*"

_SAMPLE_PASSAGES = 10_000
_SUBJECT_COSINE = 0.55  # a common word is the subject if it is this close to the mean passage
_SUBJECT_REMOVED = 0.8  # the share of the subject's direction that is taken out of every vector
_NEIGHBOUR_COSINES = 0.45, 0.65  # a neighbour's weight rises from nothing to full between these
_PASSAGES_AT_ONCE = 250


@dataclass(frozen=True, eq=False)
class Passages:
    """The passages (sentences and clauses) of some rows, in order, with their embeddings.

    `wholes` has one item for each row. The attributes from `texts` to `offsets` have one item for
    each passage.

    Attributes:
        wholes: The full text of each row, as it is in the table.
        texts: The cleaned text of each passage, without HTML or placeholders such as "XXXX". It is
            empty for a row that has no other text.
        rows: The position in `wholes` of the passage's row.
        encoded: The embeddings of `texts`, as the encoder gives them.
        vectors: The embeddings after removing most of their likeness to the word that the whole
            table is about, such as "hotel" in hotel reviews. They equal `encoded` if there is no
            such word.
        quotes: Each passage exactly as it stands in its row, before cleaning.
        offsets: The character position at which each quote starts in its row.
        neighbours: The vectors of a fixed sample of passages from the whole table. The property
            `placed` averages each passage with the most similar of these.
    """

    wholes: Sequence[str]
    texts: list[str]
    rows: NDArray[np.intp]
    encoded: Vectors
    vectors: Vectors
    quotes: list[str]
    offsets: list[int]
    neighbours: Vectors

    @cached_property
    def placed(self) -> Vectors:
        """Each passage's vector, averaged with the most similar passages in a sample of the table.

        This smoothing brings different wordings of the same point closer together.
        """
        return _smoothed(self.vectors, self.neighbours)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The position of each row's first passage."""
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    @cached_property
    def bounds(self) -> list[slice]:
        """For each row, the slice of `texts` (or of `vectors`) that holds its passages."""
        return [slice(*ends) for ends in pairwise([*self.starts.tolist(), len(self.texts)])]

    @cached_property
    def row_texts(self) -> list[str]:
        """The cleaned text of each row, made by joining its passages with spaces."""
        return [" ".join(self.texts[own]) for own in self.bounds]

    def means(self, numbers: Any) -> Any:
        """Average values over the passages of each table row.

        `numbers` is a matrix with a line for each passage. The result has a line for each table
        row.
        """
        return np.add.reduceat(numbers, self.starts) / np.bincount(self.rows)[:, None]


def in_own_order(texts: Iterable[str], seed: int = 0) -> list[str]:
    """Return the distinct texts in a pseudo-random order that is based on their hashes.

    The same texts and `seed` give the same list, whatever order the texts were given in.
    """
    return sorted(set(texts), key=lambda text: key_of(str(seed), text))


def words_of(text: str) -> list[str]:
    return re.findall(WORD, text.lower())


class Space:
    """Splits a table's rows into passages (sentences or clauses) and embeds them.

    Create one with `Space.of`. It learns the table's language, boilerplate and overall subject from
    a sample of the rows, and then treats every row in the same way.

    Attributes:
        embedder: The embedder that suits the table's languages.
        reader: Splits a row into passages, leaving out HTML, e-mail signatures and boilerplate.
        sample: The embedded passages of a random sample of the table's rows.
        subject: The word that the whole table is about, such as "hotel" in hotel reviews, or "".
            That word would make all passages look alike, so most of its embedding's direction is
            subtracted from every vector.
    """

    sample: Passages

    def __init__(self, embedder: Embedder, reader: Reader, *, split: bool) -> None:
        self.embedder, self.reader, self._split = embedder, reader, split
        self.subject = ""
        self._subject_vector: Vectors | None = None
        self._sample_positions: dict[str, int] = {}

    @classmethod
    async def of(
        cls, texts: Sequence[str], embedder: Embedder, *, split: bool, size: int = _SAMPLE_PASSAGES
    ) -> Self:
        """Create the `Space` for a table, by studying and embedding a sample of its rows.

        The sample shows which sentences are boilerplate, which languages are used, and whether one
        word is the subject of the whole table.

        Args:
            texts: The table's distinct texts, shuffled.
            embedder: Turns texts into vectors. If it is set to "auto", the languages of the texts
                decide between the English and the multilingual encoder.
            split: Whether to cut short rows into sentences too. Long ones always are.
            size: Rows are added to the sample until it has this many passages (sentences or
                clauses).
        """
        reader = await off_loop(Reader, texts)
        _warn_of_template(reader)
        cleaned = [reader.text(text) for text in texts[:LANGUAGE_SAMPLE]]
        space = cls(await off_loop(embedder.for_every_language_of, cleaned), reader, split=split)
        await space._take_sample(texts, size)
        return space

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Embed texts such as the names of codes whole, without cleaning or splitting them.

        The vectors can be compared with those of the table's passages. An empty text gets zeros.
        """
        return self._without_subject(await self._encode(texts))

    async def read(self, texts: Sequence[str]) -> Passages:
        """Split the rows `texts` into sentences and clauses, and return those with embeddings.

        A passage that was already embedded for the table's sample is not embedded again.
        """
        passages, rows = await off_loop(self._cut, texts)
        positions = np.array([self._sample_positions.get(p.text, -1) for p in passages])
        encoded = self.sample.encoded[positions]
        if len(new := np.flatnonzero(positions < 0)):
            encoded[new] = await self._encode([passages[number].text for number in new])
        return self._assemble(texts, passages, rows, encoded, self.sample.vectors)

    async def _encode(self, texts: Sequence[str]) -> Vectors:
        vectors = await self.embedder.embed(texts)
        vectors[[not text for text in texts]] = 0
        return vectors

    async def _take_sample(self, texts: Sequence[str], size: int) -> None:
        passages, rows = await off_loop(self._cut, texts, size)
        cleaned, wholes = [passage.text for passage in passages], texts[: rows[-1] + 1]
        encoded = await self._encode(cleaned)
        if len(passages) > 2 * len(wholes):  # in one-line rows, a common word is a real topic
            await self._find_subject(cleaned, encoded)
        self.sample = self._assemble(wholes, passages, rows, encoded)
        self._sample_positions = {text: position for position, text in enumerate(cleaned)}

    def _cut(
        self, texts: Sequence[str], enough: float = np.inf
    ) -> tuple[list[Passage], NDArray[np.intp]]:
        """Split rows into passages, and stop after the row that brings their number to `enough`.

        Returns the passages, and for each the position of its row in `texts`.
        """
        passages, rows = [], []
        for row, text in enumerate(texts):
            found = self.reader.passages(text, split=self._split)
            passages += found
            rows += [row] * len(found)
            if len(passages) >= enough:
                break
        return passages, np.array(rows)

    async def _find_subject(self, texts: list[str], vectors: Vectors) -> None:
        """Set `subject` to the word that the whole table is about, such as "hotel", if any.

        The candidates are the words that occur in over a fifth of the passages `texts`. The one
        whose embedding is closest to the mean of `vectors` is chosen, if it is close enough.
        """
        counts = Counter(word for text in texts for word in set(words_of(text)))
        if common := sorted(word for word in counts if counts[word] > max(len(texts) / 5, 20)):
            words = await self.embedder.embed(common)
            cosines = words @ unit([vectors.mean(axis=0)])[0]
            best = cosines.argmax()
            if cosines[best] > _SUBJECT_COSINE:
                self.subject, self._subject_vector = common[best], words[best]

    def _without_subject(self, vectors: Vectors) -> Vectors:
        if (subject := self._subject_vector) is None:
            return vectors
        return unit(vectors - _SUBJECT_REMOVED * np.outer(vectors @ subject, subject))

    def _assemble(
        self,
        wholes: Sequence[str],
        passages: list[Passage],
        rows: NDArray[np.intp],
        encoded: Vectors,
        sample_vectors: Vectors | None = None,
    ) -> Passages:
        texts, quotes, offsets = map(list, zip(*passages, strict=True))
        vectors = self._without_subject(encoded)
        neighbours = vectors if sample_vectors is None else sample_vectors
        return Passages(wholes, texts, rows, encoded, vectors, quotes, offsets, neighbours)


def _warn_of_template(reader: Reader) -> None:
    if sentences := reader.template.sentences:
        warn(
            "Sentences that many rows repeat word for word look like a template, and count toward "
            f"no theme. For example: {max(sorted(sentences), key=len)[:100]!r}."
        )


def _smoothed(vectors: Vectors, known: Vectors) -> Vectors:
    """Move each vector halfway to the weighted mean of its 10 to 20 nearest `known` vectors."""
    count = min(np.clip(len(known) // 500, 10, 20), len(known))
    low, high = _NEIGHBOUR_COSINES
    parts = []
    for part in np.split(vectors, range(_PASSAGES_AT_ONCE, len(vectors), _PASSAGES_AT_ONCE)):
        cosines = part @ known.T
        nearest = np.argpartition(cosines, -count, axis=1)[:, -count:]
        weights = np.take_along_axis(cosines, nearest, axis=1).clip(low, high) - low
        parts.append(unit(part + unit(np.einsum("nk,nkd->nd", weights, known[nearest]))))
    return np.vstack(parts)
