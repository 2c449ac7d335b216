"""What `help()` shows: every argument is explained, and every example runs."""

import ast
import inspect
import re
import runpy
import shutil
import textwrap
from functools import cached_property
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from tests.conftest import ROOT
from tests.manual import CALLED
from tests.provider import KEY, Provider
from toolkit import cli
from toolkit.checks import Review
from toolkit.indicators import Project
from toolkit.reporting import Findings
from toolkit.scenarios import Library
from toolkit.sources import Catalog
from toolkit.transforms.registry import KINDS

DEFINITIONS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?:(?: .*)?\n)+)", f"{docstring}\n", re.MULTILINE)
    return textwrap.dedent(found[1]) if found else ""


def explained_arguments(docstring):
    entries = re.findall(r"^\**(\w+): (.*(?:\n .*)*)", section(docstring, "Args"), re.MULTILINE)
    return dict(entries)


def examples():
    for file in sorted((ROOT / "toolkit").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            docstring = ast.get_docstring(node) if isinstance(node, DEFINITIONS) else None
            if code := section(docstring or "", "Example"):
                module = file.relative_to(ROOT / "toolkit").with_suffix("").as_posix()
                yield pytest.param(code, id=f"{module}.{getattr(node, 'name', '')}")


def documented_calls():
    """The functions, classes and methods that the manual shows with their arguments."""
    things = [getattr(toolkit, name) for name in dir(toolkit)]
    for module in (toolkit.store, toolkit.scenarios, toolkit.sources, toolkit.indicators):
        things += filter(inspect.isfunction, (getattr(module, name) for name in module.__all__))
    for thing in [*filter(callable, things), Findings, Review, Library, Catalog, Project]:
        methods = inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else []
        for name, call in [(thing.__name__, thing), *methods]:
            if name in CALLED and getattr(call, "__module__", "").startswith("toolkit"):
                yield pytest.param(call, id=call.__qualname__)


@pytest.mark.parametrize("call", list(documented_calls()))
def test_help_explains_every_argument_and_shows_the_call(call):
    docstring = inspect.getdoc(call)
    explained = explained_arguments(docstring)
    assert set(explained) == set(inspect.signature(call).parameters) - {"self"}
    assert [
        text for text in explained.values() if not re.fullmatch(r"(?s).+ .+[.?]\W?", text)
    ] == []
    assert f"{call.__name__}(" in section(docstring, "Example")


class Variables:
    """The variables that an example may use without making them, each made on first use."""

    toolkit, pd = toolkit, pd

    @cached_property
    def table(self):
        return toolkit.read_table("data/reviews.xlsx")

    @cached_property
    def book(self):
        return toolkit.Codebook(["delivery", "price", "quality", "staff"])

    @cached_property
    def preset(self):
        return self.book.preset(several=True)

    @cached_property
    def model(self):
        return toolkit.Model("gpt-4.1-mini")

    @cached_property
    def analysis(self):
        kept = ["id", "date", "store", "rating", "text"]
        return toolkit.Analysis(self.preset, ["text"], kept, model=self.model)

    @cached_property
    def job(self):
        job = self.analysis.start(self.table)
        job.wait()
        return job

    @cached_property
    def result(self):
        return self.analysis.run("data/reviews.xlsx")

    @cached_property
    def review(self):
        return self.result.review("codes", size=35)

    @cached_property
    def reviewed(self):
        result = self.analysis.run("data/synthetic_reviews.csv", sample=100)
        review = result.review("codes", size=100)
        for number in range(len(review)):
            review.record(number, review.item(number).answer)
        return result

    @cached_property
    def found(self):
        return self.result.findings(["store"])

    @cached_property
    def study(self):
        return toolkit.Study("reviews")

    @cached_property
    def library(self):
        return toolkit.scenarios.load("data/monthly")

    @cached_property
    def catalog(self):
        return toolkit.sources.load("data/monthly/datasources.yaml")

    @cached_property
    def project(self):
        return toolkit.indicators.load("data/monthly/indicators.yaml")


def work_in(folder, provider, patch):
    patch.chdir(folder)
    patch.setenv("ROWSIGHT_HOME", str(folder / "store"))
    patch.setenv("OPENAI_BASE_URL", provider.url)
    patch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A project folder whose store has the answers and 35 checks of `Variables.result`."""
    folder, provider = tmp_path_factory.mktemp("examples"), Provider()
    cli.init(folder)
    with pytest.MonkeyPatch.context() as patch:
        work_in(folder, provider, patch)
        review = Variables().review
        for number in range(35):
            review.record(number, review.item(number).answer)
        Variables().study.add("themes", Variables().result, wave="Spring")
        patch.setenv("SAMPLE_API_URL", "")
        with runpy.run_path("data/monthly/sample_api.py")["serving"]():
            yield folder, provider
    provider.close()


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
@pytest.mark.parametrize("code", list(examples()))
def test_the_example_runs(code, prepared, tmp_path, monkeypatch):
    folder, provider = prepared
    work_in(Path(shutil.copytree(folder, tmp_path / "project")), provider, monkeypatch)
    read = {node.id for node in ast.walk(ast.parse(code)) if is_read(node)}
    variables, transformers = Variables(), set(KINDS)
    given = {name: getattr(variables, name) for name in read if hasattr(Variables, name)}
    exec(code, {"__name__": "example"} | given)
    for job in toolkit.analysis.running_jobs():
        job.cancel()
        job.wait()
    for name in KINDS.keys() - transformers:
        del KINDS[name]


def is_read(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
