import io
import tracemalloc
import zipfile

import pandas as pd
import pytest

from tests.sources.api import CUT_SHORT
from toolkit import ToolkitError
from toolkit.tables import limits


@pytest.fixture
def read(api, catalog):
    def read(body, format="csv", **load_params):
        api.always(body)
        return catalog("FileExtractor", format=format, load_params=load_params).read("shop.a")

    return read


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_json_is_flattened_and_keeps_its_values(read):
    rows = [{"id": 2**60 + 1, "a": {"b": "01"}, "tags": ["x"], "ok": True}, {"a": None, "tags": []}]
    assert cells(read(rows, "json")) == {
        "id": [2**60 + 1, None],
        "a.b": ["01", None],
        "tags": [["x"], []],
        "ok": [True, None],
    }


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"a": 1}, {"a": [1]}),
        ([1, 2], {"value": [1, 2]}),
        ([], {}),
        ([2**63 + 1, None], {"value": [2**63 + 1, None]}),
    ],
)
def test_other_shapes_of_json(read, body, expected):
    assert cells(read(body, "json")) == expected


@pytest.mark.parametrize("separator", ";,\t")
def test_csv_cells_stay_as_written(read, separator):
    text = '\ufeffCode INSEE;Nom\r\n01;"Ain; é"\r\nNA;\r\n'.replace(";", separator)
    assert cells(read(text.encode())) == {
        "Code INSEE": ["01", "NA"],
        "Nom": [f"Ain{separator} é", None],
    }


def test_commas_do_not_split_a_single_column(read):
    assert cells(read(b"town\nLyon, Rhone\n")) == {"town": ["Lyon, Rhone"]}
    assert cells(read(b"town\nLyon,Rhone\nNice,Var\n")) == {"town": ["Lyon,Rhone", "Nice,Var"]}


@pytest.mark.parametrize("heading", ['"Good; bad?"', "Good; bad?"])
def test_a_semicolon_in_a_heading_is_no_separator(read, heading):
    assert cells(read(f"id,{heading}\n1,x\n".encode())) == {"id": ["1"], "Good; bad?": ["x"]}


def test_decimal_commas_are_no_separator(read):
    assert cells(read(b"rate\n1,5\n2,5\n")) == {"rate": ["1,5", "2,5"]}
    assert cells(read(b"a, b;c\n1,5;2\n")) == {"a, b": ["1,5"], "c": ["2"]}


def test_titles_and_footers_are_dropped_as_told(read):
    body = b"Title\n\nby month\na|b\n1|2\nSource: us\nend\n"
    assert cells(read(body, separator="|", header=3, skipfooter=2)) == {"a": ["1"], "b": ["2"]}


@pytest.mark.parametrize("format", ["xlsx", "zip"])
def test_a_workbook(read, format):
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"x": [0]}).to_excel(writer, sheet_name="other", index=False)
        pd.DataFrame({"a": ["01", "x"], "b": [1, 2]}).to_excel(
            writer, sheet_name="data", index=False
        )
    assert cells(read(book.getvalue(), format, sheet="data")) == {"a": ["01", "x"], "b": [1, 2]}


def test_a_zips_tables_are_stacked_or_chosen(read):
    parts = {"d/1.csv": "a;b\n1;2", "d/2.CSV": "a;b\n3;4", "__MACOSX/._1.csv": "", "a.pdf": ""}
    assert cells(read(zipped(parts), "zip")) == {"a": ["1", "3"], "b": ["2", "4"]}
    mixed = zipped(parts | {"meta.csv": "code;label\na;A"})
    assert cells(read(mixed, "zip", member="meta*")) == {"code": ["a"], "label": ["A"]}
    with pytest.raises(ToolkitError, match=r"meta\.csv. Name one in load_params\.member"):
        read(mixed, "zip")


@pytest.mark.parametrize(
    ("body", "format", "message"),
    [
        (b"<!DOCTYPE html><p>Sign in", "csv", "is a web page"),
        (b"a;b", "zip", "not a zip file"),
        (zipped({"a.pdf": ""}), "zip", "It holds a.pdf"),
        (zipped({"a.csv": "a\n" * 100}), "zip", "unpacks to"),
        ([{"a.b": 1, "a": {"b": 2}}], "json", "both give the column 'a.b'"),
    ],
    ids=range(5),
)
def test_what_is_no_table_is_refused(read, monkeypatch, body, format, message):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ToolkitError, match=message):
        read(body, format)


def test_a_download_streams_to_disk_and_starts_afresh_when_cut(api, catalog):
    body = bytes(range(256)) * 160_000
    api.always(body)
    api.faults = {1: CUT_SHORT}
    tracemalloc.start()
    (page,) = catalog("FileExtractor", format="zip").extract("shop.a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert page.path.read_bytes() == body
    assert peak < len(body) / 4


@pytest.mark.parametrize("body", [{"error": "bad key"}, [{"a": 1, "b": 2}]])
def test_json_is_not_taken_for_a_csv(read, body):
    with pytest.raises(ToolkitError, match="is JSON, not a table"):
        read(body)
