"""What holds for the library as a whole: no circles, and the host process left alone."""

import graphlib
import subprocess
import sys

import grimp
import pytest

import toolkit


def test_no_modules_import_each_other_in_a_circle_even_for_types():
    graph = grimp.build_graph("toolkit", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert {*graphlib.TopologicalSorter(imports).static_order()} == graph.modules


def test_dir_lists_what_is_loaded_late():
    assert {"workbench", "discover", "sources", "scenarios", "store"} <= {*dir(toolkit)}


@pytest.mark.long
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
