"""A scenario: its steps, the parameters that reach each, and the order that follows."""

import graphlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from toolkit.errors import ToolkitError, unknown, within
from toolkit.scenarios.call import Context, Prompts
from toolkit.scenarios.injection import PLACEHOLDER
from toolkit.scenarios.parameters import Parameter
from toolkit.scenarios.shapes import Shape, choose, names
from toolkit.scenarios.step import PROMPTS, Parameters, Step, Task

OUTERVISION = "__outervision__"
_SCENARIO = Shape({"steps": list}, {"description": str, "llm": dict, "conjoined_parameters": dict})
_BLOCKS = {
    "query_replacement": "query",
    "apply_replacement": "apply",
    "generate_parameters_replacement": "generate",
}
_ENTRY = Shape(
    {"step_name": str, "data_name": str, "show": bool},
    {"description": str} | dict.fromkeys([*_BLOCKS, "default_parameters_replacement"], dict),
)


@dataclass(frozen=True)
class Entry:
    """One use of a step, with the scenario's replacements made."""

    step: Step
    data_name: str
    show: bool

    @classmethod
    def parse(cls, content: Any, find_step: Callable[[str], Step]) -> Self:
        content = _ENTRY.check(content)
        step = find_step(content["step_name"])
        parameters = dict(step.parameters)
        for name, default in content.get("default_parameters_replacement", {}).items():
            declared = choose("parameter", name, parameters)
            with within(f"parameter {name!r}"):
                parameters[name] = Parameter.parse(vars(declared) | {"default": default})
        blocks = {block: content[key] for key, block in _BLOCKS.items() if key in content}
        step = replace(step, parameters=parameters, **blocks)
        return cls(step, content["data_name"], content["show"])


@dataclass(frozen=True)
class Scenario:
    """`conjoined` is None where the file has no `conjoined_parameters`."""

    name: str
    description: str
    entries: list[Entry]
    conjoined: dict[str, list[str]] | None
    prompts: Prompts

    @classmethod
    def parse(cls, name: str, content: Any, find_step: Callable[[str], Step]) -> Self:
        content = _SCENARIO.check(content)
        entries: dict[str, Entry] = {}
        for index, written in enumerate(content["steps"]):
            with within(f"step {index}"):
                entry = Entry.parse(written, find_step)
                # SQL would not tell them apart by letter case.
                if entries.setdefault(entry.data_name.casefold(), entry) is not entry:
                    raise ToolkitError(f"The data_name {entry.data_name!r} is taken. Rename it.")
        if (conjoined := content.get("conjoined_parameters")) is not None:
            conjoined = {key: names("A conjoined target", to) for key, to in conjoined.items()}
        prompts = PROMPTS.check(content.get("llm", {}))
        scenario = cls(
            name, content.get("description", ""), [*entries.values()], conjoined, prompts
        )
        scenario._check_conjoined()
        return scenario

    @property
    def declared(self) -> dict[str, Parameter]:
        """Every step's parameters, as `index:name`."""
        return {
            f"{index}:{name}": parameter
            for index, entry in enumerate(self.entries)
            for name, parameter in entry.step.parameters.items()
        }

    @property
    def fields(self) -> dict[str, Parameter]:
        """What to ask a person for: a name that several steps share is asked for once."""
        declared, fields = self.declared, {}
        for name, targets in self._bare_names().items():
            if self.conjoined is not None:
                fields[name] = replace(declared[targets[0]], required=True)
            elif len({repr(replace(declared[key], description="")) for key in targets}) == 1:
                fields[name] = declared[targets[0]]
        covered = {key for name in fields for key in self._bare_names()[name]}
        return fields | {key: declared[key] for key in declared if key not in covered}

    def plan(self, supplied: Parameters, context: Context) -> dict[str, Task]:
        """A task for each data name, or the error that says why there can be none.

        With None for `supplied`, it checks all that does not depend on a parameter.
        """
        prompts = {entry.data_name: entry.step.prompts for entry in self.entries}
        context = replace(context, prompts=self.prompts, prompts_by_data=prompts)
        tasks = {}
        with within(f"Scenario {self.name!r}"):
            routed = None if supplied is None else self._route(supplied)
            for index, entry in enumerate(self.entries):
                with within(f"step {index} ({entry.step.name})"):
                    task = Task(entry.step, routed[index] if routed else None, context, prompts)
                    for name in task.needs:
                        if routed or not PLACEHOLDER.search(name):
                            choose("data_name", name, prompts)
                tasks[entry.data_name] = task
            _refuse_cycles(tasks)
        return tasks

    def _bare_names(self) -> dict[str, list[str]]:
        if self.conjoined is not None:
            return self.conjoined
        targets: dict[str, list[str]] = {}
        for key in self.declared:
            targets.setdefault(key.partition(":")[2], []).append(key)
        return targets

    def _route(self, supplied: Mapping[str, Any]) -> list[dict[str, Any]]:
        declared, bare = self.declared, self._bare_names()
        for key in supplied:
            if key not in declared and key not in bare and key != OUTERVISION:
                raise unknown("parameter", key, [*bare, *declared])
        given = {key: value for key, value in supplied.items() if value is not None}
        if missing := [name for name in self.conjoined or {} if name not in given]:
            raise ToolkitError(f"The parameter {missing[0]!r} is required. Give it a value.")
        shared = {key: given[name] for name in bare if name in given for key in bare[name]}
        values = shared | given if self.conjoined is None else given | shared
        return [
            {name: values.get(f"{index}:{name}") for name in entry.step.parameters}
            for index, entry in enumerate(self.entries)
        ]

    def _check_conjoined(self) -> None:
        owners: dict[str, str] = {}
        for name, targets in (self.conjoined or {}).items():
            with within(f"conjoined parameter {name!r}"):
                if not targets:
                    raise ToolkitError("It has no targets. List them, as in ['0:shop_id'].")
                for key in targets:
                    choose("target", key, self.declared)
                    if owners.setdefault(key, name) != name:
                        raise ToolkitError(f"{key!r} is already set by {owners[key]!r}.")


def _refuse_cycles(tasks: Mapping[str, Task]) -> None:
    try:
        graphlib.TopologicalSorter({name: task.needs for name, task in tasks.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise ToolkitError(f"Steps wait for each other: {cycle}. Break the cycle.") from None
