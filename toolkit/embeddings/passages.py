"""Splits a table's rows into passages (sentences or clauses), and embeds each passage.

Finding themes and assigning codes without a language model both start from these embeddings.
"""

import re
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
        vectors: The embeddings of `texts`.
        quotes: Each passage exactly as it stands in its row, before cleaning.
        offsets: The character position at which each quote starts in its row.
        neighbours: The vectors of a fixed sample of passages from the whole table. The property
            `placed` averages each passage with the most similar of these.
    """

    wholes: Sequence[str]
    texts: list[str]
    rows: NDArray[np.intp]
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

    Create one with `Space.of`. It learns the table's language and boilerplate from a sample of the
    rows, and then treats every row in the same way.

    Attributes:
        embedder: The embedder that suits the table's languages.
        reader: Splits a row into passages, leaving out HTML, e-mail signatures and boilerplate.
        sample: The embedded passages of a random sample of the table's rows.
    """

    sample: Passages

    def __init__(self, embedder: Embedder, reader: Reader, *, split: bool) -> None:
        self.embedder, self.reader, self._split = embedder, reader, split
        self._sample_positions: dict[str, int] = {}

    @classmethod
    async def of(
        cls, texts: Sequence[str], embedder: Embedder, *, split: bool, size: int = _SAMPLE_PASSAGES
    ) -> Self:
        """Create the `Space` for a table, by studying and embedding a sample of its rows.

        The sample shows which sentences are boilerplate, and which languages are used.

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

        An empty text gets zeros.
        """
        vectors = await self.embedder.embed(texts)
        vectors[[not text for text in texts]] = 0
        return vectors

    async def read(self, texts: Sequence[str]) -> Passages:
        """Split the rows `texts` into sentences and clauses, and return those with embeddings.

        A passage that was already embedded for the table's sample is not embedded again.
        """
        passages, rows = await off_loop(self._cut, texts)
        positions = np.array([self._sample_positions.get(p.text, -1) for p in passages])
        vectors = self.sample.vectors[positions]
        if len(new := np.flatnonzero(positions < 0)):
            vectors[new] = await self.embed([passages[number].text for number in new])
        return _assembled(texts, passages, rows, vectors, self.sample.vectors)

    async def _take_sample(self, texts: Sequence[str], size: int) -> None:
        passages, rows = await off_loop(self._cut, texts, size)
        cleaned, wholes = [passage.text for passage in passages], texts[: rows[-1] + 1]
        vectors = await self.embed(cleaned)
        self.sample = _assembled(wholes, passages, rows, vectors, vectors)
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


def _assembled(
    wholes: Sequence[str],
    passages: list[Passage],
    rows: NDArray[np.intp],
    vectors: Vectors,
    neighbours: Vectors,
) -> Passages:
    texts, quotes, offsets = map(list, zip(*passages, strict=True))
    return Passages(wholes, texts, rows, vectors, quotes, offsets, neighbours)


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
