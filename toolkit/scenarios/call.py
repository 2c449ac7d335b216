"""What a source function is, and what it is called with."""

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolkit.errors import ToolkitError
from toolkit.scenarios.injection import fill, plain
from toolkit.scenarios.parameters import Caller
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.shapes import Shape, names

if TYPE_CHECKING:
    from toolkit.scenarios.library import Library

Prompts = Mapping[str, str]
STOPPED = "The run was stopped."
TARGET_DATA = {"target_data": (str, list)}


@dataclass(frozen=True)
class Context:
    """What all steps of one run share. `prompts` are the scenario's own `llm` texts."""

    library: "Library"
    caller: Caller
    depth: int = 0
    stopping: threading.Event = field(default_factory=threading.Event)
    prompts: Prompts = field(default_factory=dict)
    prompts_by_data: Mapping[str, Prompts] = field(default_factory=dict)

    def check_going(self) -> None:
        if self.stopping.is_set():
            raise ToolkitError(STOPPED)


@dataclass(frozen=True)
class Call:
    """`filled` is the query with its values still marked; `data` holds the dependencies.

    A long call says how far it is through `report`.
    """

    context: Context
    settings: Mapping[str, Any]
    prompts: Prompts
    filled: dict[str, Any]
    data: Mapping[str, Rows]
    report: Callable[[str], object]

    @cached_property
    def query(self) -> dict[str, Any]:
        return dict(plain(self.filled))

    def rows(self) -> Rows:
        """The rows of all dependencies, one data set after another."""
        sets = self.data.values()
        return Rows(chain(*sets), chain(*(rows.columns for rows in sets)))

    def path(self, written: str) -> Path:
        """Paths in a library's files start from its folder."""
        return self.context.library.folder / Path(written).expanduser()


@dataclass(frozen=True)
class Function:
    """`needs` finds dependencies in a query, given the data names that exist.

    `rehearse` raises, before anything runs, what can be known to go wrong.
    """

    run: Callable[[Call], Rows]
    query: Shape
    needs: Callable[[dict[str, Any], Collection[str]], list[str]] = lambda query, known: []
    rehearse: Callable[[Call], object] = lambda call: None
    fill: Callable[[Any, Mapping[str, Any]], Any] = fill


@dataclass(frozen=True)
class SourceType:
    settings: Shape
    functions: Mapping[str, Function]


def targets(query: Mapping[str, Any], known: Collection[str]) -> list[str]:
    return names("target_data", plain(query["target_data"]))
