"""Embeddings: turns texts into vectors, with a local model or at a provider."""

from toolkit.embeddings.embedder import AUTO, ENCODERS, MINILM, MULTILINGUAL, NGRAMS, Embedder
from toolkit.embeddings.passages import WORD, Passages, Space, in_own_order, words_of
from toolkit.embeddings.vectors import Vectors, centred, unit
