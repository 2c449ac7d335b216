import pandas as pd
import pytest

from tests.scenarios.shelf import INTEGER, TEXT, applying, records
from toolkit import ToolkitError, ToolkitWarning


@pytest.fixture
def files(shelf):
    shelf.source("files", "file", root="inbox")
    shelf.step("read", "files", "read", {"path": "%(name)s"}, {"name": TEXT})
    (shelf.folder / "inbox").mkdir()
    return shelf.folder / "inbox"


def test_files_are_read_as_people_save_them(shelf, files):
    (files / "it's 100%.csv").write_text("code;n\n01;2\n02;\n", encoding="utf-8-sig")
    rows = shelf.rows("read", {"name": "it's 100%.csv"})
    assert rows == [{"code": "01", "n": 2}, {"code": "02", "n": None}]
    pd.DataFrame({"n": [3]}).to_excel(files / "a.xlsx", sheet_name="May", index=False)
    shelf.step("sheet", "files", "read", {"path": "a.xlsx", "sheet": "May"})
    assert shelf.rows("sheet") == [{"n": 3}]


def test_no_path_leaves_the_root(shelf, files):
    outside = shelf.folder / "outside.csv"
    outside.write_text("a\n1\n", encoding="utf-8")
    (files / "link.csv").symlink_to(outside)
    for name in ["../outside.csv", "..\\outside.csv", str(outside), "link.csv"]:
        with pytest.raises(ToolkitError, match="not a path under the source's root"):
            shelf.rows("read", {"name": name})


def test_an_api_gets_no_empty_filter_and_no_secret_from_a_cell(shelf, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "not-for-cells")
    shelf.fetch("echo", {"q": "%(q)s"}, apply=applying("d", "c", "q"))
    assert shelf.rows("echo", d=[{"c": "${TOKEN}"}])[0]["q"] == "${TOKEN}"
    with pytest.raises(ToolkitError, match="'q' is empty"):
        shelf.rows("echo", d=[{"c": None}])


def test_transforms_work_on_a_copy_and_say_what_failed(shelf):
    shelf.source("clean", "transform")
    shelf.write("names.json", {"a": "Oak"})
    chain = [
        {"type": "mapreplace", "key": "code", "map_file": "names.json"},
        {"type": "convert", "dsl": "n long"},
    ]
    shelf.sql("raw", "FROM (VALUES ('a', '1'), ('b', 'many')) t(code, n)")
    shelf.step("clean", "clean", "apply", {"target_data": "raw", "transforms": chain})
    shelf.sql("again", "SELECT raw.code FROM raw, clean LIMIT 1")
    shelf.scenario("cleaning", "raw", "clean", "again")
    with pytest.warns(ToolkitWarning, match="convert.* 1 of 2 records"):
        frames = shelf.library.run("cleaning").frames
    assert records(frames["clean"]) == [{"code": "Oak", "n": 1}, {"code": "b", "n": "many"}]
    assert records(frames["again"]) == [{"code": "a"}]


def test_a_script_needs_the_sources_consent(shelf):
    shelf.source("clean", "transform")
    chain = [{"type": "script", "key": "a"}]
    shelf.step("clean", "clean", "apply", {"target_data": "d", "transforms": chain})
    with pytest.raises(ToolkitError, match="allow_scripts"):
        shelf.rows("clean", d=[{"a": 1}])


def nest(shelf, name, inner, result):
    shelf.source("inner", "scenario", max_threads=1)
    query = {"scenario_name": inner, "parameters": {"n": "%(n)i"}, "result_data_name": result}
    shelf.step(name, "inner", "local_scenario", query, {"n": INTEGER})
    shelf.scenario(name, name)


def test_scenarios_nest_even_on_one_thread(shelf):
    shelf.sql("root", "SELECT sqrt(%(n)i::uinteger) AS n", {"n": INTEGER})
    shelf.scenario("bottom", {"step_name": "root", "show": False})
    nest(shelf, "middle", "bottom", "root")
    nest(shelf, "top", "middle", "middle")
    assert records(shelf.library.run("top", {"n": 9}).frames["top"]) == [{"n": 3}]
    with pytest.raises(ToolkitError, match=r"(?s)'bottom' failed.*out of range"):
        shelf.rows("top", {"n": -1})


def test_a_scenario_that_runs_itself_is_refused(shelf):
    nest(shelf, "loop", "loop", "loop")
    with pytest.raises(ToolkitError, match="Does 'loop' run itself"):
        shelf.library.run("loop", {"n": 1})
