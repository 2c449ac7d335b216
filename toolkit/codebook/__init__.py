"""Codebooks: editable lists of the codes (categories) that rows of text are sorted into."""

from toolkit.codebook.book import Codebook
from toolkit.codebook.code import Code

__all__ = ["Code", "Codebook"]
