"""What a source and its functions are, what they are called with, and what they give back."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from toolkit.config import Section, Whole, validated
from toolkit.errors import ToolkitError
from toolkit.scenarios.injection import fill, plain
from toolkit.scenarios.parameters import Caller
from toolkit.tables import cells_of, column_of, plain_value, scalar, unique_names

Row = dict[str, Any]


class Rows(list[Row]):
    """What steps hand on. Even with no rows it has `columns`; `results` are its analyses."""

    def __init__(self, rows: Iterable[Row] = (), columns: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.columns = list(dict.fromkeys([*columns, *(key for row in self for key in row)]))
        self.results: list[Any] = []

    @classmethod
    def of(cls, data: Any) -> Self:
        """From a DataFrame or a list of row objects."""
        if isinstance(data, pd.DataFrame):
            cells = [cells_of(column) for _, column in data.items()]
            return cls.from_records(list(map(str, data.columns)), zip(*cells, strict=True))
        if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
            return cls({key: _cell(cell) for key, cell in row.items()} for row in data)
        raise ToolkitError(f"Expected a DataFrame or a list of rows, not {type(data).__name__}.")

    @classmethod
    def from_records(cls, header: Sequence[str], records: Iterable[Sequence[Any]]) -> Self:
        """A repeated name, as a join gives, is numbered so that neither column is lost."""
        columns = unique_names(header)
        rows = (dict(zip(columns, map(_cell, record), strict=True)) for record in records)
        return cls(rows, columns)

    def frame(self) -> pd.DataFrame:
        columns = {name: column_of([row.get(name) for row in self]) for name in self.columns}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))


def _cell(cell: Any) -> Any:
    """Python's own value for a cell, and None for any kind of null."""
    if type(cell) in (str, int) or (type(cell) is float and cell == cell):
        return cell
    if isinstance(cell, Decimal) and cell.as_tuple().exponent != 0 and not cell.is_nan():
        return float(cell)
    return plain_value(cell) if isinstance(cell, np.ndarray) else scalar(cell)


STOPPED = "The run was stopped."


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


Names = Annotated[list[str], BeforeValidator(listed)]


class Prompts(Section):
    """An `llm` block."""

    preprompt: str = ""
    postprompt: str = ""


class Function(Section):
    """A source's function. Its fields are the keys of a step's `query`, filled in."""

    @classmethod
    def fill(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """The query with each value written so that it stays a value."""
        return dict(plain(fill(query, parameters)))

    @classmethod
    def outline(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> Self:
        """With only some of the values, only the keys can be checked."""
        given = {key: v for key, v in cls.fill(query, parameters).items() if v is not None}
        required = {key for key, declared in cls.model_fields.items() if declared.is_required()}
        if not required <= given.keys() <= cls.model_fields.keys():
            validated(cls, given, "query")
        return cls.model_construct(**given)

    def needs(self, known: Collection[str]) -> list[str]:
        """The data sets that it reads, given the names that exist. It may be only an outline."""
        return list(map(str, listed(getattr(self, "target_data", []))))

    def rehearse(self, call: "StepCall") -> object:
        """Raise, before anything runs, what can be known to go wrong."""

    def run(self, call: "StepCall") -> Rows:
        raise NotImplementedError


class Connector(Section):
    """A file in `sources/`. Each type of source adds its settings."""

    type: str
    description: str = ""
    max_threads: Annotated[Whole, Field(ge=1)] = 8

    def __repr_args__(self) -> Any:
        return [("type", self.type)]  # The other settings may hold secrets.


@dataclass
class Spending:
    """What the calls of one step have spent. Under a budget, they take turns."""

    spent: float = 0.0
    turn: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Context:
    """What all steps of one run share. The library hands in how to find sources and to nest.

    `nest` plans a scenario, and returns what runs it and gives the rows of one data name.
    `prompts` are each data set's `llm` texts and, under None, the scenario's own.
    """

    folder: Path
    caller: Caller
    find_source: Callable[[str], Connector]
    nest: Callable[[str, Mapping[str, Any], str, "Context"], Callable[[], Rows]]
    depth: int = 0
    scenario: str = ""
    prompts: Mapping[str | None, Prompts] = field(default_factory=dict)
    spendings: dict[tuple[str, str], Spending] = field(default_factory=dict)
    stopping: threading.Event = field(default_factory=threading.Event)

    def check_going(self) -> None:
        if self.stopping.is_set():
            raise ToolkitError(STOPPED)


@dataclass(frozen=True)
class StepCall:
    """`data` holds the dependencies. A long call says how far it is through `report`."""

    context: Context
    source: Any
    prompts: Prompts
    spending: Spending
    report: Callable[[str], object]
    data: Mapping[str, Rows]

    def rows(self) -> Rows:
        """The rows of all dependencies, one data set after another."""
        sets = self.data.values()
        return Rows(chain(*sets), chain(*(rows.columns for rows in sets)))

    def path(self, written: str) -> Path:
        """Paths in a library's files start from its folder."""
        return self.context.folder / Path(written).expanduser()
