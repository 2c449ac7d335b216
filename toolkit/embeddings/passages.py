"""Long texts cut into passages, and vectors adapted to what one table is about."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.embeddings.embedder import Embedder
from toolkit.embeddings.encoders import Vectors, unit
from toolkit.store import key_of

IDEOGRAPH = "[\u3040-\u9fff]"
_LETTERS = r"(?:[^\W_\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0e7f])+"  # with Indic vowel signs
WORD = f"{IDEOGRAPH}|{_LETTERS}(?:['’-]{_LETTERS})*"
_SHORT, _MOST_PASSAGES, _NEIGHBOURS = 200, 5000, 10
_BREAK = re.compile(
    r"(?<=[.!?…])(?<!\b\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)\s+|(?<=[a-z]{2}[.!?])(?=[A-Z][a-z])"
    r"|(?<=[。！？।])|\n|;\s|,?\s(?:but|although|whereas)\s"
)
_PIECE = re.compile(r"(?=\S)(?:.{0,399}\S(?!\S)|.{1,200})")  # a run-on text is cut between words


class Passages(NamedTuple):
    """The passages of some texts, in order. `rows` says which text each is from."""

    texts: list[str]
    rows: NDArray[np.intp]
    vectors: Vectors

    @property
    def starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.rows, prepend=-1))


def in_own_order(texts: Iterable[str], seed: int = 0) -> list[str]:
    """The distinct texts, shuffled in a way that their order in the table does not sway."""
    return sorted(set(texts), key=lambda text: key_of(str(seed), text))


def words_of(text: str) -> list[str]:
    return re.findall(WORD, text.lower())


async def read_passages(texts: Sequence[str], embedder: Embedder, *, always: bool) -> Passages:
    """Sentence by sentence: `always`, or only the long texts. Each has one passage at least."""
    cut = [_sentences(text) if always or len(text) > _SHORT else [text] for text in texts]
    flat = [passage for passages in cut for passage in passages]
    rows = np.repeat(np.arange(len(cut)), list(map(len, cut)))
    return Passages(flat, rows, await embedder.embed(flat))


def _sentences(text: str) -> list[str]:
    pieces = (piece for part in _BREAK.split(text) for piece in _PIECE.findall(part))
    return list(dict.fromkeys(filter(words_of, pieces))) or [text.strip()]


class Space:
    """What a sample of a table shows: its `subject`, if it has one, and which passages are alike.

    In reviews of hotels the word "hotel" outweighs whatever is said of one, so it is turned down.
    """

    def __init__(self, sample: Passages, subject: str, direction: Vectors) -> None:
        self.subject, self._direction = subject, direction
        self._known = self.muted(sample.vectors[:_MOST_PASSAGES])

    @classmethod
    async def of(cls, sample: Passages, embedder: Embedder) -> "Space":
        counts = Counter(word for text in sample.texts for word in set(words_of(text)))
        common = sorted(word for word in counts if counts[word] > max(len(sample.texts) / 5, 20))
        if common and len(sample.texts) > 2 * len(sample.starts):
            vectors = await embedder.embed(common)
            fit = vectors @ unit(sample.vectors.mean(axis=0, keepdims=True))[0]
            if fit.max() > 0.55:
                return cls(sample, common[fit.argmax()], vectors[fit.argmax()])
        return cls(sample, "", sample.vectors[0] * 0)

    def muted(self, vectors: Vectors) -> Vectors:
        return unit(vectors - 0.8 * np.outer(vectors @ self._direction, self._direction))

    def placed(self, vectors: Vectors) -> Vectors:
        """Muted, and moved halfway to their nearest neighbours, which evens out the wording."""
        parts = np.split(self.muted(vectors), range(1000, len(vectors), 1000))
        return np.vstack([unit(part + self._neighbourhood(part)) for part in parts])

    def _neighbourhood(self, vectors: Vectors) -> Vectors:
        likeness, count = vectors @ self._known.T, min(_NEIGHBOURS, len(self._known))
        nearest = np.argpartition(likeness, -count, axis=1)[:, -count:]
        weights = np.clip(np.take_along_axis(likeness, nearest, axis=1) - 0.45, 0, 0.2)
        return unit(np.einsum("nk,nkd->nd", weights, self._known[nearest]))
