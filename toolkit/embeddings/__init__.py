"""Texts as vectors."""

from toolkit.embeddings.embedder import AUTO, Embedder
from toolkit.embeddings.vectors import Vectors, centred, unit

__all__ = ["AUTO", "Embedder", "Vectors", "centred", "unit"]
