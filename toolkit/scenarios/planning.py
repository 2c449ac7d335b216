"""Read steps and scenarios from their files, check them, and get them ready to run."""

import graphlib
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, InstanceOf, field_validator

from toolkit.config import Section, choose, explain, validated
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.scenarios.call import Context, Function, Names, Prompts, Row, Rows, Spending, StepCall
from toolkit.scenarios.functions import TYPES
from toolkit.scenarios.injection import Value, check_placeholders, fill, fill_pattern, plain
from toolkit.scenarios.parameters import Parameter, Rule, resolve

OUTERVISION = "__outervision__"
Parameters = Mapping[str, Any] | None
_PATTERN_NAMES = [f"__pattern_{name}__" for name in ("value", "column", "as", "data")]
# These are shared within the process, so that two runs together keep to a source's `max_threads`.
_thread_limits: dict[tuple[Path, str, int, int], threading.Semaphore] = {}


class Step(Section):
    """A step as its file in `steps/` describes it: a source, a query and the query's parameters."""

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
    def _named_in_errors(cls, entries: Any) -> Any:
        if not isinstance(entries, dict):
            return entries
        return {key: validated(Parameter, e, f"parameter {key!r}") for key, e in entries.items()}


class Target(Section):
    """Says which column supplies a parameter, for a step that runs once for each row.

    The cell in `column_name` becomes the parameter `name`. If there is a `pattern`, the cell is
    first inserted into that text template.
    """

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
            choose(f"column of {self.target_data!r}:", column, dict.fromkeys(rows.columns))
            for number, row in enumerate(rows, 1):
                if column not in row:
                    raise ToolkitError(
                        f"Row {number} of {self.target_data!r} has no column {column!r}."
                    )

    def combine(self, used: Iterable[Mapping[str, Any]], parts: list[Rows]) -> Rows:
        """Concatenate the outputs of a step that was run once for each row of another data set.

        `parts` holds the rows that each run returned, and `used` holds the parameters of each run.
        For each parameter NAME that came from a cell, a column `applied_NAME` records its value.
        """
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
        for field in self.output_unique_fields:
            choose("field in output_unique_fields:", field, dict.fromkeys(rows.columns))
        first: dict[Any, Row] = {}
        for row in rows:
            first.setdefault(_identity(list(map(row.get, self.output_unique_fields))), row)
        return first.values()


def _identity(cell: Any) -> Any:
    """Make a hashable key for a cell. Unlike in Python, True and 1 get different keys."""
    if isinstance(cell, dict):
        return frozenset((key, _identity(value)) for key, value in cell.items())
    if isinstance(cell, list):
        return tuple(map(_identity, cell))
    return isinstance(cell, bool), cell


class PlannedStep:
    """A step that has been checked as far as possible without its data.

    `needs` lists the data sets that it reads. If `supplied` is None, the parameters have no values,
    and the step can be checked but not run.
    """

    def __init__(
        self, name: str, step: Step, supplied: Parameters, context: Context, known: Collection[str]
    ) -> None:
        self.name, self.step, self.context, self.progress = name, step, context, ""
        self.results: list[Any] = []  # of its analyses so far, finished or not
        self.source = context.find_source(step.source)
        self.function = choose("source_function", step.source_function, TYPES[self.source.type][1])
        declared = step.input_parameters
        if supplied is None:
            self.inputs: dict[str, Any] = {n: [] for n in declared if declared[n].type == "list"}
        else:
            self.inputs = resolve(declared, supplied, context.special_defaults)
        check_placeholders(step.apply, [*declared, *_PATTERN_NAMES])
        block = fill(step.apply, self.inputs)
        self.apply = validated(Apply, block, "apply") if block else None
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
            query = self.function.partly_filled(step.query, fixed)
        else:
            query = self._query(self._generated(self.inputs))
            query.prepare(self._call({}))
        self.tables = query.needs(known)
        self.needs = [*self.tables, *([self.apply.target_data] if self.apply else [])]

    def run(self, data: Mapping[str, Rows]) -> Rows:
        call = self._call({name: data[name] for name in self.tables})
        if not self.apply:
            return self._run(self._query(self._generated(self.inputs)), call)
        name = self.apply.target_data
        if not (rows := data[name]):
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

    def _call(self, tables: Mapping[str, Rows]) -> StepCall:
        # The run keeps the spending, since an outer step's `apply` plans this step again for each
        # row.
        spending = self.context.spendings.setdefault((self.context.scenario, self.name), Spending())
        report = partial(setattr, self, "progress")
        keep = self.results.append
        return StepCall(self.context, self.source, self.step.llm, spending, report, tables, keep)

    def _run(self, query: Function, call: StepCall) -> Rows:
        # A scenario keeps its thread while its nested ones run. Each depth has its own limit, to
        # avoid a deadlock.
        depth = self.context.depth if self.source.type == "scenario" else 0
        key = self.context.folder, self.step.source, self.source.max_threads, depth
        with _thread_limits.setdefault(key, threading.Semaphore(self.source.max_threads)):
            self.context.raise_if_stopped()
            return query.run(call)

    def _run_all(self, queries: list[Function], call: StepCall, data_name: str) -> list[Rows]:
        pool = ThreadPoolExecutor(self.source.max_threads)
        futures = [pool.submit(copy_context().run, self._run, query, call) for query in queries]
        for count, future in enumerate(as_completed(futures), 1):
            self.progress = f"{count:,} of {len(queries):,} calls"
            if future.exception():
                break
        pool.shutdown(cancel_futures=True)
        for number, future in enumerate(futures, 1):
            if not future.cancelled() and (error := future.exception()):
                raise ToolkitError(f"Row {number} of {data_name!r}: {explain(error)}")
        return [future.result() for future in futures]


class StepUse(Section):
    """A scenario's entry for a step, which may override parts of that step."""

    step_name: str
    data_name: str
    show: bool = True
    description: str = ""
    query_replacement: dict[str, Any] | None = None
    apply_replacement: dict[str, Any] | None = None
    generate_parameters_replacement: dict[str, Rule] | None = None
    default_parameters_replacement: dict[str, Any] = Field(default={})

    def adapt(self, step: Step) -> Step:
        parameters = dict(step.input_parameters)
        for name, default in self.default_parameters_replacement.items():
            changed = dict(choose("parameter", name, parameters)) | {"default": default}
            parameters[name] = validated(Parameter, changed, f"parameter {name!r}")
        blocks = {"input_parameters": parameters}
        for block in ("query", "apply", "generate_parameters"):
            if (replacement := getattr(self, f"{block}_replacement")) is not None:
                blocks[block] = replacement
        return step.model_copy(update=blocks)


class ScenarioFile(Section):
    steps: list[StepUse]
    description: str = ""
    llm: Prompts = Prompts()
    conjoined_parameters: dict[str, Names] | None = None


class Scenario:
    """A scenario whose file has been validated.

    `steps` maps the name of each step's output to that step, with any settings that the scenario
    overrides already replaced.
    """

    def __init__(self, name: str, content: object, find_step: Callable[[str], Step]) -> None:
        file = validated(ScenarioFile, content, "the scenario")
        self.name, self.description, self.entries = name, file.description, file.steps
        self.conjoined, self.prompts = file.conjoined_parameters, file.llm
        self.steps: dict[str, Step] = {}
        self.declared: dict[str, Parameter] = {}
        for index, entry in enumerate(self.entries):
            with within(f"step {index}"):
                # SQL would not tell them apart by letter case.
                if entry.data_name.casefold() in map(str.casefold, self.steps):
                    raise ToolkitError(
                        f"The data_name {entry.data_name!r} is used by an earlier step. Rename it."
                    )
                step = self.steps[entry.data_name] = entry.adapt(find_step(entry.step_name))
            self.declared |= {f"{index}:{key}": one for key, one in step.input_parameters.items()}
        # For each name without a step index, the steps' parameters that it sets.
        self.targets = self.conjoined or {}
        self._check_conjoined()
        for key in self.declared if self.conjoined is None else ():
            self.targets.setdefault(key.partition(":")[2], []).append(key)

    @property
    def fields(self) -> dict[str, Parameter]:
        """The parameters to ask the user for. One that several steps share is listed once."""
        declared, fields = self.declared, {}
        for name, targets in self.targets.items():
            kinds = {repr(declared[key].model_dump(exclude={"description"})) for key in targets}
            if self.conjoined is not None:
                fields[name] = declared[targets[0]].model_copy(update={"required": True})
            elif len(kinds) == 1:
                fields[name] = declared[targets[0]]
        covered = {key for name in fields for key in self.targets[name]}
        return fields | {key: declared[key] for key in declared if key not in covered}

    def plan(self, supplied: Parameters, context: Context) -> dict[str, PlannedStep]:
        """Check and plan every step. If `supplied` is None, parameter values are not checked."""
        prompts = {None: self.prompts} | {name: step.llm for name, step in self.steps.items()}
        context = replace(context, scenario=self.name, prompts=prompts)
        planned = {}
        with within(f"Scenario {self.name!r}"):
            routed = None if supplied is None else self._parameters_by_step(supplied)
            for index, (name, step) in enumerate(self.steps.items()):
                with within(f"step {index} ({self.entries[index].step_name})"):
                    given = routed[index] if routed else None
                    planned[name] = PlannedStep(name, step, given, context, self.steps)
                    for needed in planned[name].needs:
                        if routed or "%(" not in needed:
                            choose("data_name", needed, self.steps)
            _refuse_cycles({name: step.needs for name, step in planned.items()})
        return planned

    def _parameters_by_step(self, supplied: Mapping[str, Any]) -> list[dict[str, Any]]:
        declared, bare = self.declared, self.targets
        for key in supplied:
            if key not in declared and key not in bare and key != OUTERVISION:
                raise unknown("parameter", key, [*bare, *declared])
        given = {key: value for key, value in supplied.items() if value is not None}
        if missing := [name for name in self.conjoined or {} if name not in given]:
            raise ToolkitError(f"The parameter {missing[0]!r} is required. Give it a value.")
        shared = {key: given[name] for name in bare if name in given for key in bare[name]}
        values = shared | given if self.conjoined is None else given | shared
        return [
            {name: values.get(f"{index}:{name}") for name in step.input_parameters}
            for index, step in enumerate(self.steps.values())
        ]

    def _check_conjoined(self) -> None:
        owners: dict[str, str] = {}
        for name, targets in self.targets.items():
            with within(f"conjoined parameter {name!r}"):
                if not targets:
                    raise ToolkitError(
                        "It has no targets. List the step parameters that it sets, "
                        "as in ['0:shop_id']."
                    )
                for key in targets:
                    choose("target", key, self.declared)
                    if owners.setdefault(key, name) != name:
                        raise ToolkitError(
                            f"The step's parameter {key!r} is already set by {owners[key]!r}. "
                            "List it only once."
                        )


def _refuse_cycles(needs: Mapping[str, list[str]]) -> None:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise ToolkitError(
            f"Steps wait for each other: {cycle}. Remove one of these dependencies."
        ) from None
