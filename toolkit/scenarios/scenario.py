"""A scenario: its steps, the parameters that reach each, and the order that follows."""

import graphlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from toolkit.config import Section, choose
from toolkit.errors import ToolkitError, unknown, within
from toolkit.scenarios.call import Context, Names, Prompts
from toolkit.scenarios.injection import PLACEHOLDER
from toolkit.scenarios.parameters import Parameter, Rule
from toolkit.scenarios.step import Parameters, PlannedStep, Step

OUTERVISION = "__outervision__"


class Entry(Section):
    """One use of a step."""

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
            declared = choose("parameter", name, parameters)
            parameters[name] = Parameter.parse(name, dict(declared) | {"default": default})
        blocks = {"input_parameters": parameters}
        for block in ("query", "apply", "generate_parameters"):
            if (replacement := getattr(self, f"{block}_replacement")) is not None:
                blocks[block] = replacement
        return step.model_copy(update=blocks)


class ScenarioFile(Section):
    steps: list[Entry]
    description: str = ""
    llm: Prompts = Prompts()
    conjoined_parameters: dict[str, Names] | None = None


class Scenario:
    """`steps` are by data name, with the scenario's replacements made."""

    def __init__(self, name: str, file: ScenarioFile, find_step: Callable[[str], Step]) -> None:
        self.name, self.description, self.entries = name, file.description, file.steps
        self.conjoined, self.prompts = file.conjoined_parameters, file.llm
        self.steps: dict[str, Step] = {}
        self.declared: dict[str, Parameter] = {}
        for index, entry in enumerate(self.entries):
            with within(f"step {index}"):
                # SQL would not tell them apart by letter case.
                if entry.data_name.casefold() in map(str.casefold, self.steps):
                    raise ToolkitError(f"The data_name {entry.data_name!r} is taken. Rename it.")
                step = self.steps[entry.data_name] = entry.adapt(find_step(entry.step_name))
            self.declared |= {f"{index}:{key}": one for key, one in step.input_parameters.items()}
        self._check_conjoined()

    @property
    def fields(self) -> dict[str, Parameter]:
        """What to ask a person for: a name that several steps share is asked for once."""
        declared, fields = self.declared, {}
        for name, targets in self._bare_names().items():
            if self.conjoined is not None:
                fields[name] = declared[targets[0]].model_copy(update={"required": True})
            elif (
                len({repr(declared[key].model_dump(exclude={"description"})) for key in targets})
                == 1
            ):
                fields[name] = declared[targets[0]]
        covered = {key for name in fields for key in self._bare_names()[name]}
        return fields | {key: declared[key] for key in declared if key not in covered}

    def plan(self, supplied: Parameters, context: Context) -> dict[str, PlannedStep]:
        """With None for `supplied`, it checks all that does not depend on a parameter."""
        prompts = {None: self.prompts} | {name: step.llm for name, step in self.steps.items()}
        context, planned = replace(context, scenario=self.name, prompts=prompts), {}
        with within(f"Scenario {self.name!r}"):
            routed = None if supplied is None else self._route(supplied)
            for index, (name, step) in enumerate(self.steps.items()):
                with within(f"step {index} ({self.entries[index].step_name})"):
                    given = routed[index] if routed else None
                    planned[name] = PlannedStep(name, step, given, context, self.steps)
                    for needed in planned[name].needs:
                        if routed or not PLACEHOLDER.search(needed):
                            choose("data_name", needed, self.steps)
            _refuse_cycles({name: step.needs for name, step in planned.items()})
        return planned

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
            {name: values.get(f"{index}:{name}") for name in step.input_parameters}
            for index, step in enumerate(self.steps.values())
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


def _refuse_cycles(needs: Mapping[str, list[str]]) -> None:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise ToolkitError(f"Steps wait for each other: {cycle}. Break the cycle.") from None
