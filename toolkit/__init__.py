"""Rowsight: ask a language model the same question about every row of a table."""

from toolkit.errors import RunStopped, ToolkitError, ToolkitWarning
from toolkit.version import __version__

__all__ = ["RunStopped", "ToolkitError", "ToolkitWarning", "__version__"]
