"""Long texts cut into passages, and vectors adapted to what one table is about."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.digests import key_of
from toolkit.embeddings.embedder import Embedder
from toolkit.embeddings.vectors import Vectors, unit
from toolkit.waiting import off_loop

_LETTERS = r"(?:[^\W_\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0e7f])+"  # with Indic vowel signs
WORD = f"[\u3040-\u9fff]|{_LETTERS}(?:['’-]{_LETTERS})*"
_SHORT = 200  # characters
_SAMPLE = 10_000  # passages
_SUBJECT, _MUTING = 0.55, 0.8  # a subject's likeness to the mean passage; how much of it goes
_NEAR, _NEAREST = 0.45, 0.65  # the likenesses between which a neighbour's weight grows
_BREAK = re.compile(
    r"(?<=[.!?…])(?<!\b\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)\s+|(?<=[a-z]{2}[.!?])(?=[A-Z][a-z])"
    r"|(?<=[。！？।])|\n|;\s|,?\s(?:but|although|whereas)\s"
)
_PIECE = re.compile(r"(?=\S)(?:.{0,399}\S(?!\S)|.{1,200})")  # a run-on text is cut between words


class Passages(NamedTuple):
    """The passages of the `wholes`, in order. `rows` says which of those each is from.

    `placed` are their `vectors` moved halfway to their neighbours, which evens out the wording.
    """

    wholes: Sequence[str]
    texts: list[str]
    rows: NDArray[np.intp]
    vectors: Vectors
    placed: Vectors

    @property
    def starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    def means(self, numbers: Any) -> Any:
        """From a line for each passage, one for each whole."""
        return np.add.reduceat(numbers, self.starts) / np.bincount(self.rows)[:, None]


def in_own_order(texts: Iterable[str], seed: int = 0) -> list[str]:
    """The distinct texts, shuffled in a way that their order in the table does not sway."""
    return sorted(set(texts), key=lambda text: key_of(str(seed), text))


def words_of(text: str) -> list[str]:
    return re.findall(WORD, text.lower())


class Space:
    """What a `sample` of a table shows: its `subject`, if it has one, and which passages are alike.

    In reviews of hotels the word "hotel" outweighs whatever is said of one, so it is turned down.
    Long texts are read by sentence; with `split`, short ones too.
    """

    def __init__(self, embedder: Embedder, sample: Passages, *, split: bool) -> None:
        self.embedder, self.sample, self._split = embedder, sample, split
        self.subject, self._direction = "", np.zeros_like(sample.vectors[0])
        self._places = {text: place for place, text in enumerate(sample.texts)}

    @classmethod
    async def of(
        cls, texts: Sequence[str], embedder: Embedder, *, split: bool, size: int = _SAMPLE
    ) -> Self:
        """The sample is the first texts, as far as they give `size` passages."""
        passages, rows = _cut(texts, split, size)
        vectors = await embedder.embed(passages)
        sample = Passages(texts[: rows[-1] + 1], passages, rows, vectors, vectors)
        space = cls(embedder, sample, split=split)
        await space._find_subject()
        vectors = space._muted(vectors)
        placed = await off_loop(_placed, vectors, vectors)
        space.sample = sample._replace(vectors=vectors, placed=placed)
        return space

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return self._muted(await self.embedder.embed(texts))

    async def read(self, texts: Sequence[str]) -> Passages:
        passages, rows = _cut(texts, self._split)
        places = np.array([self._places.get(passage, -1) for passage in passages])
        vectors, placed = self.sample.vectors[places], self.sample.placed[places]
        if len(new := np.flatnonzero(places < 0)):
            vectors[new] = await self.embed([passages[number] for number in new])
            placed[new] = await off_loop(_placed, vectors[new], self.sample.vectors)
        return Passages(texts, passages, rows, vectors, placed)

    async def _find_subject(self) -> None:
        """Only texts of several sentences have one: a word that a fifth of those use."""
        wholes, texts, _, vectors, _ = self.sample
        if len(texts) <= 2 * len(wholes):
            return
        counts = Counter(word for text in texts for word in set(words_of(text)))
        if common := sorted(word for word in counts if counts[word] > max(len(texts) / 5, 20)):
            words = await self.embedder.embed(common)
            fits = words @ unit([vectors.mean(axis=0)])[0]
            if fits.max() > _SUBJECT:
                self.subject, self._direction = common[fits.argmax()], words[fits.argmax()]

    def _muted(self, vectors: Vectors) -> Vectors:
        return unit(vectors - _MUTING * np.outer(vectors @ self._direction, self._direction))


def _cut(
    texts: Sequence[str], split: bool, enough: float = np.inf
) -> tuple[list[str], NDArray[np.intp]]:
    """The passages, one at least of each text, and the text that each is from."""
    passages, rows = [], []
    for row, text in enumerate(texts):
        found = _sentences(text) if split or len(text) > _SHORT else [text]
        passages += found
        rows += [row] * len(found)
        if len(passages) >= enough:
            break
    return passages, np.array(rows)


def _sentences(text: str) -> list[str]:
    pieces = (piece for part in _BREAK.split(text) for piece in _PIECE.findall(part))
    return list(dict.fromkeys(filter(words_of, pieces))) or [text.strip()]


def _placed(vectors: Vectors, known: Vectors) -> Vectors:
    count = min(np.clip(len(known) // 500, 10, 20), len(known))
    parts = []
    for part in np.split(vectors, range(250, len(vectors), 250)):
        likeness = part @ known.T
        nearest = np.argpartition(likeness, -count, axis=1)[:, -count:]
        weights = np.take_along_axis(likeness, nearest, axis=1).clip(_NEAR, _NEAREST) - _NEAR
        parts.append(unit(part + unit(np.einsum("nk,nkd->nd", weights, known[nearest]))))
    return np.vstack(parts)
