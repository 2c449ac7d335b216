"""Long texts cut into passages, and vectors adapted to what one table is about."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings.embedder import Embedder
from toolkit.embeddings.encoders import Vectors, unit
from toolkit.store import key_of
from toolkit.waiting import off_loop

_LETTERS = r"(?:[^\W_\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0e7f])+"  # with Indic vowel signs
WORD = f"[\u3040-\u9fff]|{_LETTERS}(?:['’-]{_LETTERS})*"
_SHORT, _SAMPLE, _MOST_NEIGHBOURS = 200, 10_000, 20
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
    """What the first `texts` of a table show: their `subject`, and which passages are alike.

    In reviews of hotels the word "hotel" outweighs whatever is said of one, so it is turned down.
    Long texts are read by sentence; with `split`, short ones too.
    """

    def __init__(self, embedder: Embedder, split: bool) -> None:
        self.embedder, self._split = embedder, split
        self.texts: list[str] = []
        self.subject = ""
        self._placed: dict[str, Vectors] = {}

    @classmethod
    async def of(
        cls, texts: Iterable[str], embedder: Embedder, *, split: bool = False, size: int = _SAMPLE
    ) -> Self:
        space, passages = cls(embedder, split), list[str]()
        for text in texts:
            space.texts.append(text)
            passages += space._cut(text)
            if len(passages) >= size:
                break
        vectors = await embedder.embed(passages)
        space._direction = vectors[0] * 0
        counts = Counter(word for text in passages for word in set(words_of(text)))
        common = sorted(word for word in counts if counts[word] > max(len(passages) / 5, 20))
        if common and len(passages) > 2 * len(space.texts):
            words = await embedder.embed(common)
            fit = words @ unit([vectors.mean(axis=0)])[0]
            if fit.max() > 0.55:
                space.subject, space._direction = common[fit.argmax()], words[fit.argmax()]
        space._known = space._muted(vectors)
        return space

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return self._muted(await self.embedder.embed(texts))

    async def read(self, texts: Sequence[str], *, place: bool = True) -> Passages:
        cut = list(map(self._cut, texts))
        flat = [passage for passages in cut for passage in passages]
        rows, vectors = np.repeat(np.arange(len(cut)), list(map(len, cut))), await self.embed(flat)
        placed = await off_loop(self._place, flat, vectors) if place else vectors
        return Passages(texts, flat, rows, vectors, placed)

    def _cut(self, text: str) -> list[str]:
        """One passage at least."""
        if len(text) <= _SHORT and not self._split:
            return [text]
        pieces = (piece for part in _BREAK.split(text) for piece in _PIECE.findall(part))
        return list(dict.fromkeys(filter(words_of, pieces))) or [text.strip()]

    def _muted(self, vectors: Vectors) -> Vectors:
        return unit(vectors - 0.8 * np.outer(vectors @ self._direction, self._direction))

    def _place(self, texts: list[str], vectors: Vectors) -> Vectors:
        """The first that are placed, which are the sample's, are kept."""
        placed = np.array([self._placed.get(t, v) for t, v in zip(texts, vectors, strict=True)])
        new = np.flatnonzero([text not in self._placed for text in texts])
        count = min(max(len(self._known) // 500, 10), _MOST_NEIGHBOURS, len(self._known))
        for part in np.array_split(new, 1 + len(new) // 250):
            likeness = vectors[part] @ self._known.T
            nearest = np.argpartition(likeness, -count, axis=1)[:, -count:]
            weights = np.clip(np.take_along_axis(likeness, nearest, axis=1) - 0.45, 0, 0.2)
            around = unit(np.einsum("nk,nkd->nd", weights, self._known[nearest]))
            placed[part] = unit(vectors[part] + around)
        self._placed = self._placed or dict(zip(texts, placed, strict=True))
        return placed
