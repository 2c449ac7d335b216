"""Rowsight: from a table of free text to findings that you can defend.

Example:
    book = toolkit.discover("data/reviews.xlsx", "text", model="local:match")
    analysis = toolkit.Analysis(book, ["text"], ["store"], model="local:match")
    analysis.run("data/reviews.xlsx").findings(["store"]).to_html("brief.html")
"""

from importlib import import_module
from typing import Any

from toolkit import store
from toolkit.analysis import Analysis, Job, Result, history, open_run
from toolkit.codebook import Codebook
from toolkit.errors import RunStopped, ToolkitError, ToolkitWarning
from toolkit.models import Model
from toolkit.presets import Preset, list_presets, load_preset
from toolkit.recipe import Cascade, Packing, SemanticCache
from toolkit.study import Study
from toolkit.tables import read_table
from toolkit.version import __version__

__all__ = [
    "Analysis",
    "Cascade",
    "Codebook",
    "Job",
    "Model",
    "Packing",
    "Preset",
    "Result",
    "RunStopped",
    "SemanticCache",
    "Study",
    "ToolkitError",
    "ToolkitWarning",
    "__version__",
    "discover",
    "history",
    "list_presets",
    "load_preset",
    "open_run",
    "read_table",
    "store",
    "workbench",
]

# These are slow to import or need an extra, so they are loaded on first use.
_LATE_MODULES = ("discovery", "indicators", "scenarios", "sources", "transforms", "ui")
_LATE_NAMES = {"workbench": "ui", "discover": "discovery"}


def __getattr__(name: str) -> Any:
    if name in _LATE_NAMES:
        return getattr(import_module(f"toolkit.{_LATE_NAMES[name]}"), name)
    if name in _LATE_MODULES:
        return import_module(f"toolkit.{name}")
    raise AttributeError(f"module 'toolkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LATE_MODULES, "analysis", "models", "tables"})
