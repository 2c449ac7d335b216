"""A step as it is written, and as it is planned: with its parameters, ready to run."""

import threading
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, InstanceOf, field_validator

from toolkit.config import Section, choose, explain, validated
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.scenarios.call import Call, Context, Function, Prompts, Purse, Row, Rows
from toolkit.scenarios.functions import TYPES
from toolkit.scenarios.injection import Value, check_placeholders, fill, fill_pattern, plain
from toolkit.scenarios.parameters import Parameter, Rule, resolve

Parameters = Mapping[str, Any] | None
_PATTERN_NAMES = [f"__pattern_{name}__" for name in ("value", "column", "as", "data")]
# Held by the process, so that two runs at once share a source's limit.
_turns: dict[tuple[Path, str, int, int], threading.Semaphore] = {}


class Step(Section):
    """A file in `steps/`."""

    source: str
    source_function: str
    query: dict[str, Any]
    input_parameters: dict[str, Parameter] = Field(default={})
    generate_parameters: dict[str, Rule] = Field(default={})
    apply: dict[str, Any] = Field(default={})
    llm: Prompts = Prompts()
    test_parameters: dict[str, Any] | None = None
    description: str = ""
    example: Any = None

    @field_validator("input_parameters", mode="before")
    @classmethod
    def _with_sound_defaults(cls, entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        return {name: Parameter.parse(name, entry) for name, entry in entries.items()}


class Target(Section):
    """How one cell of a row becomes a parameter."""

    column_name: str
    name: str = Field(alias="as")
    format: str = ""
    pattern: InstanceOf[str] = ""

    def parameter(self, row: Row, data: str) -> Any:
        cell = row[self.column_name]
        if not self.pattern:
            return cell
        about = {"column": self.column_name, "as": self.name, "data": data}
        return fill_pattern(self.pattern, Value.of(self.column_name, cell), **about)


class Apply(Section):
    """Call a step once for each row of another data set."""

    target_data: str
    target_parameters: list[Target]
    output_unique_fields: list[str] = Field(default=[])

    def model_post_init(self, context: Any) -> None:
        if len({target.name for target in self.target_parameters}) < len(self.target_parameters):
            raise ToolkitError("Two target_parameters have the same 'as'. Rename one.")

    def parameters(self, row: Row) -> dict[str, Any]:
        return {one.name: one.parameter(row, self.target_data) for one in self.target_parameters}

    def check(self, rows: Rows) -> None:
        for column in (target.column_name for target in self.target_parameters):
            if column not in rows.columns:
                raise unknown(f"column of {self.target_data!r}:", column, rows.columns)
            for number, row in enumerate(rows, 1):
                if column not in row:
                    raise ToolkitError(f"Row {number} of {self.target_data!r} has no {column!r}.")

    def combine(self, used: Iterable[Mapping[str, Any]], parts: list[Rows]) -> Rows:
        """Join the rows of the calls, each marked with the parameters that it was given."""
        marks = {f"applied_{target.name}": target.name for target in self.target_parameters}
        rows: list[Row] = []
        for parameters, part in zip(used, parts, strict=True):
            marked = {mark: plain(parameters[name]) for mark, name in marks.items()}
            rows += (row | marked for row in part)
        columns = [column for part in parts for column in part.columns]
        joined = Rows(rows, [*columns, *marks] if columns else [])
        if self.output_unique_fields and rows:
            joined[:] = self._first_of_each(joined)
        joined.results = [result for part in parts for result in part.results]
        return joined

    def _first_of_each(self, rows: Rows) -> Iterable[Row]:
        for field in set(self.output_unique_fields) - set(rows.columns):
            raise unknown("field in output_unique_fields:", field, rows.columns)
        first: dict[Any, Row] = {}
        for row in rows:
            first.setdefault(_identity(list(map(row.get, self.output_unique_fields))), row)
        return first.values()


def _identity(cell: Any) -> Any:
    """A hashable stand-in for a cell, in which true is not 1."""
    if isinstance(cell, dict):
        return frozenset((key, _identity(value)) for key, value in cell.items())
    if isinstance(cell, list):
        return tuple(map(_identity, cell))
    return isinstance(cell, bool), cell


class PlannedStep:
    """Making one checks all that can be checked without data, and finds what the step `needs`.

    Where `supplied` is None there are no values yet, and it is only good for that check.
    """

    def __init__(
        self, name: str, step: Step, supplied: Parameters, context: Context, known: Collection[str]
    ) -> None:
        self.name, self.step, self.context, self.progress = name, step, context, ""
        self.source = context.find_source(step.source)
        self.function = choose("source_function", step.source_function, TYPES[self.source.type][1])
        declared = step.input_parameters
        if supplied is None:
            self.inputs: dict[str, Any] = {n: [] for n in declared if declared[n].type == "list"}
        else:
            self.inputs = resolve(declared, supplied, context.caller)
        check_placeholders(step.apply, [*declared, *_PATTERN_NAMES])
        self.apply = (
            validated(Apply, fill(step.apply, self.inputs), "apply") if step.apply else None
        )
        cells = {one.name: one.format for one in self.apply.target_parameters} if self.apply else {}
        self.formats = cells | {n: p.format or cells.get(n, "") for n, p in declared.items()}
        for made, rule in step.generate_parameters.items():
            with within(f"generated parameter {made!r}"):
                rule.check(self.formats)
            self.formats.setdefault(made, "")
        check_placeholders(step.query, self.formats)
        if self.apply or supplied is None:
            varying = {*cells, *step.generate_parameters}
            fixed = {key: value for key, value in self.inputs.items() if key not in varying}
            query = self.function.outline(step.query, fixed)
        else:
            query = self._query(self._generated(self.inputs))
            query.rehearse(self._call({}))
        self.tables = query.needs(known)
        self.needs = [*self.tables, *([self.apply.target_data] if self.apply else [])]

    def run(self, data: Mapping[str, Rows]) -> Rows:
        call = self._call({name: data[name] for name in self.tables})
        if not self.apply:
            return self._run(self._query(self._generated(self.inputs)), call)
        if not (rows := data[name := self.apply.target_data]):
            warn(f"{name!r} is empty, so {self.name!r} has no rows either.")
            return Rows()
        self.apply.check(rows)
        used, queries = [], []
        for number, row in enumerate(rows, 1):
            with within(f"Row {number} of {name!r}"):
                used.append(self._generated(self.inputs | self.apply.parameters(row)))
                queries.append(self._query(used[-1]))
        return self.apply.combine(used, self._run_all(queries, call, name))

    def _generated(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(parameters)
        for name, rule in self.step.generate_parameters.items():
            with within(f"generated parameter {name!r}"):
                values[name] = rule.make(values, self.formats)
        return values

    def _query(self, parameters: Mapping[str, Any]) -> Function:
        return validated(self.function, self.function.fill(self.step.query, parameters), "query")

    def _call(self, tables: Mapping[str, Rows]) -> Call:
        # Kept by the run, since an outer step's `apply` plans this one anew for each row.
        purse = self.context.purses.setdefault((self.context.scenario, self.name), Purse())
        report = partial(setattr, self, "progress")
        return Call(self.context, self.source, self.step.llm, purse, report, tables)

    def _run(self, query: Function, call: Call) -> Rows:
        # A scenario holds its turn while the ones inside it run, so each depth has its own.
        depth = self.context.depth if self.source.type == "scenario" else 0
        key = self.context.folder, self.step.source, self.source.max_threads, depth
        with _turns.setdefault(key, threading.Semaphore(self.source.max_threads)):
            self.context.check_going()
            return query.run(call)

    def _run_all(self, queries: list[Function], call: Call, data_name: str) -> list[Rows]:
        pool = ThreadPoolExecutor(self.source.max_threads)
        futures = [pool.submit(self._run, query, call) for query in queries]
        for count, future in enumerate(as_completed(futures), 1):
            self.progress = f"{count:,} of {len(queries):,} calls"
            if future.exception():
                break
        pool.shutdown(cancel_futures=True)
        for number, future in enumerate(futures, 1):
            if not future.cancelled() and (error := future.exception()):
                raise ToolkitError(f"Row {number} of {data_name!r}: {explain(error)}")
        return [future.result() for future in futures]
