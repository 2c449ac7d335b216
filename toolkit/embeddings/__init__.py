"""Texts as vectors."""

from toolkit.embeddings.embedder import AUTO, MINILM, NGRAMS, Embedder
from toolkit.embeddings.encoders import Vectors, centred, unit
from toolkit.embeddings.passages import WORD, Passages, Space, in_own_order, words_of
