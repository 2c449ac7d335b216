"""The parts of a step: its source, its function, the arguments it gets and the rows it returns."""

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
from toolkit.scenarios.parameters import SpecialDefaults
from toolkit.tables import cells_of, column_of, plain_value, scalar, unique_names

Row = dict[str, Any]


class Rows(list[Row]):
    """The rows that one step passes to the next, as a list of dicts.

    `columns` names the columns, even when there are no rows. `results` holds the `Result` of each
    analysis that produced the rows.
    """

    def __init__(self, rows: Iterable[Row] = (), columns: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.columns = list(dict.fromkeys([*columns, *(key for row in self for key in row)]))
        self.results: list[Any] = []

    @classmethod
    def of(cls, data: Any) -> Self:
        """Make rows from a DataFrame or a list of dicts."""
        if isinstance(data, pd.DataFrame):
            cells = [cells_of(column) for _, column in data.items()]
            return cls.from_records(list(map(str, data.columns)), zip(*cells, strict=True))
        if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
            return cls({key: _cell(cell) for key, cell in row.items()} for row in data)
        raise ToolkitError(f"Expected a DataFrame or a list of rows, not {type(data).__name__}.")

    @classmethod
    def from_records(cls, header: Sequence[str], records: Iterable[Sequence[Any]]) -> Self:
        """Make rows from a list of column names and one sequence of values for each row.

        If a column name is repeated, the later ones get a number, as in `a` and `a_2`.
        """
        columns = unique_names(header)
        rows = (dict(zip(columns, map(_cell, record), strict=True)) for record in records)
        return cls(rows, columns)

    def frame(self) -> pd.DataFrame:
        columns = {name: column_of([row.get(name) for row in self]) for name in self.columns}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))


def _cell(cell: Any) -> Any:
    """Convert a cell to a plain Python value. Every kind of null becomes None."""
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
    """The `llm` block of a step or scenario: text to put before and after a prompt's data."""

    preprompt: str = ""
    postprompt: str = ""


class Function(Section):
    """The base class for an operation that a step can call on a source, such as `read` or `query`.

    Its fields are the keys of the step's `query`, with the placeholders filled in.
    """

    @classmethod
    def fill(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Fill in the query's placeholders, escaping each value so that it cannot become code."""
        return dict(plain(fill(query, parameters)))

    @classmethod
    def partly_filled(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> Self:
        """Build the query object although some of its placeholders have no value yet.

        Missing and unknown keys raise an error. The values are not validated.
        """
        given = {key: v for key, v in cls.fill(query, parameters).items() if v is not None}
        required = {key for key, declared in cls.model_fields.items() if declared.is_required()}
        if not required <= given.keys() <= cls.model_fields.keys():
            validated(cls, given, "query")
        return cls.model_construct(**given)

    def needs(self, known: Collection[str]) -> list[str]:
        """List the names of the data sets (the outputs of other steps) that this query reads.

        `known` lists the data sets that exist. This must also work on a query whose placeholders
        are not all filled in.
        """
        return list(map(str, listed(getattr(self, "target_data", []))))

    def prepare(self, call: "StepCall") -> object:
        """Check the query before any step runs, and raise an error if it cannot work."""

    def run(self, call: "StepCall") -> Rows:
        raise NotImplementedError


class Connector(Section):
    """The settings in a file in `sources/`. Each type of source adds its own."""

    type: str
    description: str = ""
    max_threads: Annotated[Whole, Field(ge=1)] = 8

    def __repr_args__(self) -> Any:
        return [("type", self.type)]  # The other settings may hold secrets.


@dataclass
class Spending:
    """The money that one step has spent on model requests so far, in US dollars.

    If the step has a budget and is called several times, `lock` makes those calls run one at a
    time.
    """

    spent: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class Context:
    """The state that all the steps of one scenario run share.

    A data set is the named output of a step. `find_source` looks up a source's settings by name.
    `nest` prepares another scenario to run inside this one: it returns a function that runs that
    scenario and returns the rows of one of its data sets. `prompts` holds the text to put around
    each data set in a prompt, by the data set's name, and the scenario's own such text under None.
    """

    folder: Path
    special_defaults: SpecialDefaults
    find_source: Callable[[str], Connector]
    nest: Callable[[str, Mapping[str, Any], str, "Context"], Callable[[], Rows]]
    depth: int = 0
    scenario: str = ""
    prompts: Mapping[str | None, Prompts] = field(default_factory=dict)
    spendings: dict[tuple[str, str], Spending] = field(default_factory=dict)
    stopping: threading.Event = field(default_factory=threading.Event)

    def raise_if_stopped(self) -> None:
        if self.stopping.is_set():
            raise ToolkitError(STOPPED)


@dataclass(frozen=True)
class StepCall:
    """Everything that a step's function, such as `read` or `query`, is given when it runs.

    `data` holds the rows of the earlier steps that this step reads, by name. A slow function calls
    `report` with a line of progress text. An analysis calls `keep_result` with its `Result`, so
    that the answers so far remain available if the step then fails.
    """

    context: Context
    source: Any
    prompts: Prompts
    spending: Spending
    report: Callable[[str], object]
    data: Mapping[str, Rows]
    keep_result: Callable[[Any], object]

    def rows(self) -> Rows:
        """Return the rows of all data sets that the step reads, one set after another."""
        sets = self.data.values()
        return Rows(chain(*sets), chain(*(rows.columns for rows in sets)))

    def path(self, written: str) -> Path:
        """Resolve a path from a config file. A relative path starts at the library's folder."""
        return self.context.folder / Path(written).expanduser()
