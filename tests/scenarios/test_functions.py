import warnings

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


def test_a_file_takes_the_options_of_read_table(shelf, files):
    (files / "a.csv").write_text("Export\nname,n\nØre,1\n", encoding="cp865")
    shelf.step("old", "files", "read", {"path": "a.csv", "encoding": "cp865", "header_row": 2})
    with warnings.catch_warnings(action="ignore"):
        assert shelf.rows("old") == [{"name": "Øre", "n": 1}]
    shelf.step("old", "files", "read", {"path": "a.csv", "header_rows": 2})
    with pytest.raises(ToolkitError, match="Did you mean 'header_row'"):
        shelf.rows("old")


def test_wildcards_stack_files_that_have_the_same_columns(shelf, files):
    saved = {"[x] 2.csv": "n,text\n2,b", "[x] 1.csv": "text,n\na,1", "~$[x] 1.csv": "locked"}
    for name, content in saved.items():
        (files / name).write_text(content, encoding="utf-8")
    assert shelf.rows("read", {"name": "*[x] ?.csv"}) == [
        {"text": "a", "n": 1, "source_file": "[x] 1.csv"},
        {"text": "b", "n": 2, "source_file": "[x] 2.csv"},
    ]
    with pytest.raises(ToolkitError, match=r"No file .* matches '\*.xlsx'"):
        shelf.rows("read", {"name": "*.xlsx"})
    (files / "[x] 3.csv").write_text("n,Text\n3,c", encoding="utf-8")
    with pytest.raises(ToolkitError, match=r"3\.csv has the column 'Text'"):
        shelf.rows("read", {"name": "*.csv"})
    shelf.step("one", "files", "read", {"path": "[x] %(name)s.csv"}, {"name": TEXT})
    with pytest.raises(ToolkitError, match="would match other files"):
        shelf.rows("one", {"name": "*"})


def test_no_path_leaves_the_root(shelf, files):
    outside = shelf.folder / "outside.csv"
    outside.write_text("a\n1\n", encoding="utf-8")
    (files / "link.csv").symlink_to(outside)
    for name in ["../outside.csv", "..\\outside.csv", str(outside), "link.csv", "*.csv", "../*"]:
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


def test_stacked_files_do_not_mix_dates_with_doubtful_texts(shelf, files):
    (files / "1.csv").write_text("day,n\n13/01/2026,1\n", encoding="utf-8")
    (files / "2.csv").write_text("day,n\n03/02/2026,2\n", encoding="utf-8")
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(ToolkitError, match=r"2\.csv: Column 'day'.* day_first"):
            shelf.rows("read", {"name": "*.csv"})
        shelf.step("read", "files", "read", {"path": "*.csv", "day_first": True})
        assert [row["day"].month for row in shelf.rows("read")] == [1, 2]


def test_a_new_name_with_a_space_is_a_column_as_in_a_frame(shelf):
    shelf.source("clean", "transform")
    chain = [{"type": "rename", "key": "day", "new": "Order date"}]
    shelf.step("named", "clean", "apply", {"target_data": "d", "transforms": chain})
    assert shelf.rows("named", d=[{"day": 1}]) == [{"Order date": 1}]


def test_a_code_is_text_in_every_stacked_file(shelf, files):
    (files / "1.csv").write_text("zip,n\n01234,\n12345,\n", encoding="utf-8")
    (files / "2.csv").write_text("zip,n\n12345,2\n,3\n", encoding="utf-8")
    rows = [(row["zip"], row["n"]) for row in shelf.rows("read", {"name": "*.csv"})]
    assert rows == [("01234", None), ("12345", None), ("12345", 2), (None, 3)]
