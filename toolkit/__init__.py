"""Rowsight: ask a language model the same question about every row of a table."""

from importlib import import_module
from typing import Any

from toolkit import store
from toolkit.analysis import Analysis, Job, Result, history, open_run
from toolkit.errors import RunStopped, ToolkitError, ToolkitWarning
from toolkit.models import Model
from toolkit.presets import Preset, list_presets, load_preset
from toolkit.recipe import Cascade, Packing, SemanticCache
from toolkit.tables import read_table
from toolkit.version import __version__

__all__ = [
    "Analysis",
    "Cascade",
    "Job",
    "Model",
    "Packing",
    "Preset",
    "Result",
    "RunStopped",
    "SemanticCache",
    "ToolkitError",
    "ToolkitWarning",
    "__version__",
    "history",
    "list_presets",
    "load_preset",
    "open_run",
    "read_table",
    "store",
]


def __getattr__(name: str) -> Any:
    """What needs widgets or an extra is loaded on first use."""
    if name == "workbench":
        return import_module("toolkit.ui").workbench
    if name in ("indicators", "scenarios", "sources", "transforms", "ui"):
        return import_module(f"toolkit.{name}")
    raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
