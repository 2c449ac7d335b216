"""The parameter cell of the batch notebook, which papermill runs.

Run this module to regenerate that cell from the declared task options.
"""

from itertools import groupby
from typing import Any

from toolkit.errors import unknown
from toolkit.files import bundled
from toolkit.task.options import StudyOptions, declarations

PARAMETERS = {name: each for name, each in declarations(StudyOptions).items() if name != "dask"}
_OWN_DEFAULTS = {"study": None, "output": "output/results.xlsx", "prefix": None}


def parameters_in(variables: dict[str, Any]) -> dict[str, Any]:
    """Pick the task options out of a notebook's global variables, and check for misspelt names.

    papermill itself accepts a misspelt parameter without complaint.
    """
    given = {
        name: value
        for name, value in variables.items()
        if isinstance(value, str | int | float | list | tuple | dict)
        and not name.startswith(("_", "PAPERMILL_"))
        and name not in ("In", "Out")
    }
    for name in given.keys() - PARAMETERS.keys():
        raise unknown("parameter", name, PARAMETERS)
    return {name: value for name, value in given.items() if value not in ("", [])}


def parameter_cell() -> str:
    """The code of the cell that papermill overrides: each option, with its default and its help."""
    groups = groupby(PARAMETERS, lambda name: PARAMETERS[name].group)
    return "\n\n".join("\n".join([f"# {title}", *map(_line, names)]) for title, names in groups)


def _line(name: str) -> str:
    default = _OWN_DEFAULTS.get(name, StudyOptions.model_fields[name].default)
    code = f'"{default}"' if isinstance(default, str) else repr(default)
    return f"{name} = {code}  # {PARAMETERS[name].help}"


if __name__ == "__main__":
    import nbformat

    path = bundled("notebooks") / "batch.ipynb"
    notebook = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source = parameter_cell()
    nbformat.write(notebook, path)  # type: ignore[no-untyped-call]
