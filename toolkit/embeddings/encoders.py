"""The two sentence encoders that run on this computer: one for English, one for 50 languages."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.embeddings.vectors import Vectors
from toolkit.models import download

if TYPE_CHECKING:
    from toolkit.embeddings.bert import Bert

# Raise this when a change in bert.py gives other vectors, so that stored ones are not mixed in.
_GRAPH_VERSION = 1
_TOKENS_PER_BATCH = 512  # larger batches no longer fit in the processor's cache, and are slower


@dataclass(frozen=True)
class Encoder:
    """A sentence embedding model from Hugging Face, pinned to one commit.

    It is downloaded and loaded on first use.

    Attributes:
        max_tokens: The encoder ignores whatever a text has beyond this many tokens.
        max_bytes: A text of up to this many bytes is sure to be within `max_tokens`.
    """

    repository: str
    commit: str
    max_tokens: int
    max_bytes: int

    @property
    def version(self) -> str:
        """A string that names the model's commit and the version of our code that runs it.

        It is part of the key of each cached vector, so vectors of different versions are never
        mixed.
        """
        return f"{self.repository}@{self.commit}/int8-v{_GRAPH_VERSION}"

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Embed the texts on every CPU that this process may use."""
        from joblib import cpu_count  # unlike os.cpu_count, it knows a container's limit

        model, tokens = self._model, self.tokenize(texts)
        batches = list(_batches_of_equal_length(tokens))
        inputs = (np.array([tokens[number] for number in batch]) for batch in batches)
        with ThreadPoolExecutor(cpu_count()) as threads:
            vectors = np.vstack(list(threads.map(model.encode, inputs)))
        return np.asarray(vectors[np.argsort(np.concatenate(batches))])

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        valid_texts = (text.encode("utf-8", "replace").decode("utf-8") for text in texts)
        return [self._tokenizer.encode(text, padding=None).ids for text in valid_texts]

    @cached_property
    def _files(self) -> list[Path]:
        return download(self.repository, self.commit, ["tokenizer.json", "model.safetensors"])

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(self._files[0]))
        tokenizer.truncation = Truncation(max_length=self.max_tokens)
        return tokenizer.compile()

    @cached_property
    def _model(self) -> "Bert":
        from toolkit.embeddings.bert import Bert

        return Bert(self._files[1])


ENGLISH = Encoder(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    max_tokens=256,
    max_bytes=800,
)
ANY_LANGUAGE = Encoder(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    max_tokens=128,
    max_bytes=300,
)


def _batches_of_equal_length(tokens: list[list[int]]) -> Iterator[Any]:
    """Group the texts' positions by token count, longest first, so that none needs padding."""
    by_length = defaultdict(list)
    for number, ids in enumerate(tokens):
        by_length[len(ids)].append(number)
    for length, numbers in sorted(by_length.items(), reverse=True):
        yield from np.array_split(numbers, math.ceil(len(numbers) * length / _TOKENS_PER_BATCH))
