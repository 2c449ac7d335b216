"""The types of source, and the functions that are only a call into another part of Rowsight."""

import tempfile
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from toolkit import sources, transforms
from toolkit.errors import ToolkitError
from toolkit.scenarios.call import TARGET_DATA, Call, Function, SourceType, targets
from toolkit.scenarios.databases import DUCKDB, SQL, SQLITE
from toolkit.scenarios.llm import LLM
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.search import SEARCH
from toolkit.scenarios.shapes import Shape, choose
from toolkit.tables import read_table

if TYPE_CHECKING:
    from toolkit.scenarios.run import Run

_FILE_OPTIONS = ("map_file", "data_path", "regex_yml_path", "scriptpath")


def _read_file(call: Call) -> Rows:
    return Rows.of(read_table(_file_under_root(call), sheet=call.query.get("sheet")))


def _file_under_root(call: Call) -> Path:
    root, written = call.path(call.settings["root"]).resolve(), call.query["path"] or ""
    # Read as Windows would, and refused unopened: even to look at a network path is a request.
    path = PureWindowsPath(written)
    if not (path.anchor or ".." in path.parts or "\0" in written):
        file = root.joinpath(*path.parts)
        if file.resolve().is_relative_to(root):
            return file
    raise ToolkitError(f"{written!r} is not a path under the source's root, {root}.")


def _read_api(call: Call) -> Rows:
    params = call.query.get("params", {})
    if empty := [name for name, value in params.items() if value is None]:
        raise ToolkitError(f"The parameter {empty[0]!r} is empty, so it would not filter.")
    with tempfile.TemporaryDirectory(prefix="rowsight-") as pages:
        catalog = sources.load(call.path(call.settings["config"]), folder=pages)
        return Rows.of(catalog.read(call.query["source"], params))


def _rehearse_api(call: Call) -> None:
    catalog = sources.load(call.path(call.settings["config"]))
    choose("API source", call.query["source"], catalog.sources)


def _transform(call: Call) -> Rows:
    entries = [_with_library_paths(entry, call) for entry in call.query["transforms"]]
    allowed = call.settings.get("allow_scripts", False)
    return Rows(transforms.apply(call.rows(), entries, allow_scripts=allowed).records)


def _with_library_paths(entry: Any, call: Call) -> Any:
    if not isinstance(entry, dict):
        return entry
    return entry | {key: str(call.path(str(entry[key]))) for key in _FILE_OPTIONS if entry.get(key)}


def _run_scenario(call: Call) -> Rows:
    run = _plan_scenario(call)
    data = run.finish()
    run.raise_for_status()
    return data[call.query["result_data_name"]]


def _plan_scenario(call: Call) -> "Run":
    name, parameters = call.query["scenario_name"], call.query.get("parameters", {})
    run = call.context.library.nested(name, parameters, call.context)
    choose("result_data_name", call.query["result_data_name"], run.states)
    return run


_READ_FILE = Function(
    _read_file, Shape({"path": str}, {"sheet": (str, int)}), rehearse=_file_under_root
)
_READ_API = Function(_read_api, Shape({"source": str}, {"params": dict}), rehearse=_rehearse_api)
_TRANSFORM = Function(_transform, Shape({**TARGET_DATA, "transforms": list}), targets, _transform)
_SCENARIO = Function(
    _run_scenario,
    Shape({"scenario_name": str, "result_data_name": str}, {"parameters": dict}),
    rehearse=_plan_scenario,
)
TYPES = {
    "file": SourceType(Shape({"root": str}), {"read": _READ_FILE}),
    "api": SourceType(Shape({"config": str}), {"read": _READ_API}),
    "sql": SQL,
    "duckdb": DUCKDB,
    "sqlite3_in_memory": SQLITE,
    "elastic": SEARCH,
    "opensearch": SEARCH,
    "transform": SourceType(Shape(optional={"allow_scripts": bool}), {"apply": _TRANSFORM}),
    "llm": LLM,
    "scenario": SourceType(Shape(), {"local_scenario": _SCENARIO}),
}
