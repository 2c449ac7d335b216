"""A step as it is written, and a task: a step with its parameters, ready to run."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from toolkit.config import explain
from toolkit.errors import ToolkitError, warn, within
from toolkit.scenarios.apply import Apply
from toolkit.scenarios.call import Call, Context, Prompts
from toolkit.scenarios.generate import Generator
from toolkit.scenarios.injection import fill
from toolkit.scenarios.parameters import Parameter, resolve
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.shapes import Shape, choose

Parameters = Mapping[str, Any] | None
PROMPTS = Shape(optional={"preprompt": str, "postprompt": str})
_STEP = Shape(
    {"source": str, "source_function": str, "input_parameters": dict, "query": dict},
    {"description": str, "example": object, "llm": dict}
    | dict.fromkeys(["generate_parameters", "apply", "test_parameters"], dict),
)


@dataclass(frozen=True)
class Step:
    name: str
    source: str
    function: str
    parameters: dict[str, Parameter]
    query: dict[str, Any]
    generate: dict[str, Any]
    apply: dict[str, Any]
    prompts: Prompts
    test_parameters: dict[str, Any] | None

    @classmethod
    def parse(cls, name: str, content: Any) -> Self:
        content = _STEP.check(content)
        parameters = {}
        for key, entry in content["input_parameters"].items():
            with within(f"parameter {key!r}"):
                parameters[key] = Parameter.parse(entry)
        return cls(
            name=name,
            source=content["source"],
            function=content["source_function"],
            parameters=parameters,
            query=content["query"],
            generate=content.get("generate_parameters", {}),
            apply=content.get("apply", {}),
            prompts=PROMPTS.check(content.get("llm", {})),
            test_parameters=content.get("test_parameters"),
        )


class Task:
    """Making one checks all that can be checked without data, and finds what the step `needs`.

    Where `supplied` is None there are no values yet, and the task is only good for that check.
    """

    def __init__(
        self, step: Step, supplied: Parameters, context: Context, known: Collection[str] = ()
    ) -> None:
        self.step, self.context, self.progress = step, context, ""
        self.source = context.library.source(step.source)
        self.function = choose("source_function", step.function, self.source.functions)
        declared = step.parameters
        if supplied is None:
            self.inputs: dict[str, Any] = {n: [] for n in declared if declared[n].type == "list"}
        else:
            self.inputs = resolve(declared, supplied, context.caller)
        with within("apply"):
            self.apply = Apply.parse(fill(step.apply, self.inputs)) if step.apply else None
        cells = self.apply.formats if self.apply else {}
        formats = cells | {n: p.format or cells.get(n, "") for n, p in declared.items()}
        self.generator = Generator(step.generate, formats)
        self.generator.check()
        if self.apply or supplied is None:
            query = self._outline([*cells, *step.generate])
        else:
            query = self._rehearse()
        self.tables = self.function.needs(query, known)
        self.needs = list(dict.fromkeys([*self.tables, *([self.apply.data] if self.apply else [])]))

    def run(self, data: Mapping[str, Rows]) -> Rows:
        tables = {name: data[name] for name in self.tables}
        if not self.apply:
            return self._run_call(self._call(self.generator.extend(self.inputs), tables))
        if not (rows := data[self.apply.data]):
            warn(f"{self.apply.data!r} is empty, so step {self.step.name!r} has no rows either.")
            return Rows()
        self.apply.check(rows)
        used, calls = [], []
        for number, row in enumerate(rows, 1):
            with within(f"Row {number} of {self.apply.data!r}"):
                used.append(self.generator.extend(self.inputs | self.apply.parameters(row)))
                calls.append(self._call(used[-1], tables))
        return self.apply.combine(zip(used, self._run_all(calls, self.apply.data), strict=True))

    def _outline(self, varying: list[str]) -> dict[str, Any]:
        """The query, filled as far as it can be before there are rows to apply."""
        fixed = {name: value for name, value in self.inputs.items() if name not in varying}
        with within("query"):
            return self.function.query.check_keys(self.function.fill(self.step.query, fixed))

    def _rehearse(self) -> dict[str, Any]:
        call = self._call(self.generator.extend(self.inputs), {})
        self.function.rehearse(call)
        return call.filled

    def _call(self, parameters: Mapping[str, Any], tables: Mapping[str, Rows]) -> Call:
        with within("query"):
            query = self.function.query.check(self.function.fill(self.step.query, parameters))
        report = partial(setattr, self, "progress")
        return Call(self.context, self.source.settings, self.step.prompts, query, tables, report)

    def _run_call(self, call: Call) -> Rows:
        with self.source.turn(self.context.depth):
            self.context.check_going()
            return self.function.run(call)

    def _run_all(self, calls: list[Call], data_name: str) -> list[Rows]:
        pool = ThreadPoolExecutor(self.source.max_threads)
        futures = [pool.submit(self._run_call, call) for call in calls]
        for count, future in enumerate(as_completed(futures), 1):
            self.progress = f"{count:,} of {len(calls):,} calls"
            if future.exception():
                break
        pool.shutdown(cancel_futures=True)
        for number, future in enumerate(futures, 1):
            if not future.cancelled() and (error := future.exception()):
                raise ToolkitError(f"Row {number} of {data_name!r}: {explain(error)}")
        return [future.result() for future in futures]
