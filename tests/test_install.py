"""Rowsight as a user gets it: installed outside the checkout, with no extra."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

EXTRAS = {"dask", "duckdb", "gguf", "pyreadstat", "xllamacpp"}
SLOW_TO_IMPORT = {"huggingface_hub", "ipywidgets", "jsonschema", "onnxruntime", "openai", "scipy"}
BATCH = "-p input data/reviews.xlsx -p preset sentiment -p columns text -p model mock"


def call(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return ended.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    # uv installs the dependencies many times faster. pip then installs Rowsight, as for a user.
    wanted = ["-r", ROOT / "pyproject.toml", "-c", ROOT / "constraints.txt"]
    call(sys.executable, "-m", "uv", "pip", "install", "--system-certs", "-p", folder, *wanted)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def wheel(folder):
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def install(origin, environment):
    pip = [environment / "python", "-m", "pip"]
    call(*pip, "uninstall", "--yes", "rowsight")
    call(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", origin)


@pytest.mark.timeout(600)
@pytest.mark.long
def test_an_install_from_git_has_the_notebooks_and_the_sample(environment, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    install(f"git+{ROOT.as_uri()}", environment)
    call(environment / "rowsight", "init", ".", cwd=tmp_path)
    for name in ("notebooks/batch.ipynb", "data/reviews.xlsx"):
        assert (tmp_path / name).read_bytes() == (ROOT / name).read_bytes()


@pytest.mark.timeout(600)
def test_init_and_the_batch_notebook_work_from_a_wheel(environment, ambient, tmp_path):
    install(wheel(tmp_path), environment)
    env = os.environ | {"PATH": f"{environment}{os.pathsep}{os.environ['PATH']}"}
    here = {"cwd": tmp_path, "env": env}
    call(environment / "rowsight", "init", ".", **here)
    call(environment / "papermill", "notebooks/batch.ipynb", "ran.ipynb", *BATCH.split(), **here)
    assert (tmp_path / "output/results.xlsx").exists()
    assert len(ambient.requests) > 30

    code = (
        "import toolkit\ntoolkit.workbench()\ntry: toolkit.sources\nexcept Exception as e: print(e)"
    )
    assert 'pip install "rowsight[pipelines]"' in call(environment / "python", "-c", code, **here)


def test_importing_loads_no_extra_widget_or_model_runtime():
    loaded = call(sys.executable, "-c", "import sys, toolkit; print(*sys.modules)")
    assert not (EXTRAS | SLOW_TO_IMPORT) & set(loaded.split())
