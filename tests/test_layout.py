"""What holds for the library as a whole: no circles, help at hand, and a host left alone."""

import graphlib
import inspect
import subprocess
import sys

import grimp
import pytest

import toolkit
from tests.test_docs import PAGES
from toolkit.results import Findings, Review


def test_no_modules_import_each_other_in_a_circle_even_for_types():
    graph = grimp.build_graph("toolkit", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert {*graphlib.TopologicalSorter(imports).static_order()} == graph.modules


def public_calls():
    top = [getattr(toolkit, name) for name in dir(toolkit)]
    for thing in (*top, Findings, Review):
        if inspect.isfunction(thing):
            yield thing
        elif inspect.isclass(thing) and not issubclass(thing, BaseException):
            for name, member in inspect.getmembers(thing, callable):
                if name[0] != "_" and member.__module__.startswith("toolkit"):
                    yield member
    yield from (toolkit.Analysis, toolkit.Model, toolkit.Preset, toolkit.Codebook)
    yield from (toolkit.Cascade, toolkit.Packing, toolkit.SemanticCache)


MANUAL = "".join(PAGES.values())
CALLS = [call for call in public_calls() if f"{call.__name__}(" in MANUAL]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_help_explains_every_argument_and_shows_an_example(call):
    text = inspect.getdoc(call) or ""
    arguments = [name for name in inspect.signature(call).parameters if name != "self"]
    assert [name for name in arguments if f"{name}:" not in text] == []
    assert "Example" in text


def test_dir_lists_what_is_loaded_late():
    assert {"workbench", "discover", "sources", "scenarios", "store"} <= {*dir(toolkit)}


def test_a_run_leaves_the_settings_of_its_process_alone(ambient, project):
    code = """
import csv, gc, warnings
before = gc.get_threshold(), gc.isenabled(), warnings.showwarning, csv.field_size_limit()
import toolkit
toolkit.Analysis("sentiment", ["text"], model="mock").run("data/reviews.xlsx", 5).to_excel("a.xlsx")
open("long.csv", "w").write("id,text\\n1," + "a" * 200_000)
assert len(toolkit.read_table("long.csv")["text"].item()) == 200_000
assert before == (gc.get_threshold(), gc.isenabled(), warnings.showwarning, csv.field_size_limit())
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
