import json
import sys

import pandas as pd
import pytest

from tests.tables.build import content
from toolkit.errors import ToolkitError, ToolkitWarning
from toolkit.tables import read_table


def test_json_lines_keep_their_types_and_line_numbers(read_text):
    text = '{"id": 947871269024436488, "t": "007"}\r\n\n{"t": "a\u2028b", "tags": ["x", 1]}\n'
    frame = read_text(text, "utf-8-sig", name="a.jsonl")
    assert frame.index.tolist() == [1, 3]
    assert content(frame) == [
        ["id", "t", "tags"],
        [947871269024436488, "007", None],
        [None, "a\u2028b", ["x", 1]],
    ]


@pytest.mark.parametrize("line", ['{"a": ', "[1]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_a_bad_json_line_is_named(read_text, line):
    with pytest.raises(ToolkitError, match="line 2 is not"):
        read_text('{"a": 1}\n' + line, name="a.jsonl")


@pytest.mark.parametrize("indent", [None, 2])
def test_rows_that_an_object_wraps_are_the_table(tmp_path, indent):
    answer = {"count": 2, "errors": [], "data": {"items": [{"t": "a"}, {"t": "b"}]}}
    (path := tmp_path / "a.json").write_text(json.dumps(answer, indent=indent))
    with pytest.warns(ToolkitWarning, match="under 'data.items'"):
        assert content(read_table(path)) == [["t"], ["a"], ["b"]]
    path.write_text(json.dumps(answer | {"users": [{"id": 1}]}, indent=indent))
    with pytest.raises(ToolkitError, match=r"several tables, 'data\.items', 'users'"):
        read_table(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{\n"rows": [\n{"t": "a",}\n]}', "line 3 column"), ('{\n"rows": []\n}', "no data rows")],
)
def test_a_fault_inside_the_wrapping_is_named(read_text, text, cause):
    with pytest.raises(ToolkitError, match=cause):
        read_text(text, name="a.json")


@pytest.mark.parametrize(("name", "lines"), [("a.jsonl", 1), ("a.json", 2)])
def test_json_lines_that_hold_lists_of_objects_stay_rows(read_text, name, lines):
    frame = read_text('{"t": "a", "replies": [{"n": 1}]}\n' * lines, name=name)
    assert frame["t"].tolist() == ["a"] * lines


def test_parquet_keeps_long_integers_zones_and_a_named_index(tmp_path):
    columns = {
        "id": pd.array([947871269024436488, None], dtype="Int64"),
        "at": pd.to_datetime(["2026-09-01T10:00Z", None]),
        "tags": [["a"], None],
    }
    pd.DataFrame(columns, index=pd.Index(["x", "y"], name="key")).to_parquet(tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet")
    assert frame.index.tolist() == [1, 2]
    assert content(frame) == [
        ["key", "id", "at", "tags"],
        ["x", 947871269024436488, "2026-09-01T10:00:00+00:00", ["a"]],
        ["y", None, None, None],
    ]


def test_parquet_without_pyarrow_gives_the_install_command(tmp_path, monkeypatch):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ToolkitError, match="pip install"):
        read_table(tmp_path / "a.parquet")
