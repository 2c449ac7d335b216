"""The list of codes that an analyst keeps and edits."""

from toolkit.codebook.book import Codebook
from toolkit.codebook.code import Code

__all__ = ["Code", "Codebook"]
