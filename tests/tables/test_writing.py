from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.build import content, workbook
from toolkit.errors import ToolkitError, ToolkitWarning
from toolkit.tables import (
    Block,
    BlockSheet,
    Coverage,
    Sheet,
    list_sheets,
    read_table,
    write_csv,
    write_workbook,
    writing,
)

AWKWARD = [
    *("=1+1", "=== Attention ===", "{=1+1}", "+1", "@SUM(A1)", "#N/A", "007", "TRUE", "'quoted"),
    *("a\x0bb", "a\x01b", "a_x000D_b", "_x005F_x0041_", " padded ", "<b>&amp;</b>]]>", "😀"),
    "https://example.com/" + "a" * 2100,
]


def written(folder, cells, **options):
    frame = pd.DataFrame({"id": range(len(cells)), "value": pd.Series(cells, dtype=object)})
    return write_workbook(folder / "out.xlsx", [Sheet("results", frame, **options)])


def read_back(path):
    return [row[1] for row in content(read_table(path, header_row=1, all_rows=True))[1:]]


PIECES = st.sampled_from([*"_x=\r\n\t &<\0\ufffe\uffff", "_x000D_", "_x005F", "x0041_", "000A"])


@settings(max_examples=60)
@given(st.lists(st.lists(PIECES | st.text()).map("".join).filter(bool), min_size=1, max_size=40))
def test_any_text_survives_writing_and_reading(tmp_path_factory, texts):
    path = written(tmp_path_factory.mktemp("texts"), texts)
    assert read_table(path, header_row=1, all_rows=True)["value"].tolist() == texts


@settings(max_examples=20)
@given(st.lists(st.floats(-1e14, 1e14) | st.integers(-(10**14), 10**14), min_size=1))
def test_any_number_survives_writing_and_reading(tmp_path_factory, numbers):
    assert read_back(written(tmp_path_factory.mktemp("numbers"), numbers)) == numbers


def test_awkward_text_is_a_text_cell_for_other_programs_too(tmp_path, resave):
    path = written(tmp_path, AWKWARD)
    cells = openpyxl.load_workbook(path).active["B"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert read_back(path) == AWKWARD
    assert read_back(resave(path, "xls")) == AWKWARD


def test_a_carriage_return_reaches_pandas_as_itself(tmp_path):
    frame = pd.read_excel(written(tmp_path, ["a\r\nb"]), engine="openpyxl")
    assert frame["value"].tolist() == ["a\r\nb"]


def test_more_addresses_than_a_sheet_may_have_links(tmp_path):
    addresses = ["https://example.com"] * 65_531
    assert read_back(written(tmp_path, addresses)) == addresses


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (947871269024436488, "947871269024436488"),
        (5.0, 5),
        (np.bool_(True), True),
        (np.str_("=1"), "=1"),
        (np.nan, None),
        (np.inf, "inf"),
        (date(2026, 9, 1), datetime(2026, 9, 1)),
        (pd.Timestamp("2026-09-01 10:30:15"), datetime(2026, 9, 1, 10, 30, 15)),
        (time(9, 5), time(9, 5)),
        (timedelta(hours=30), timedelta(hours=30)),
        (date(1899, 1, 1), "1899-01-01"),
        (pd.Timestamp("2014-05-02 10:00", tz="CET"), "2014-05-02T10:00:00+02:00"),
        (["price", "доставка"], "price; доставка"),
        (np.array(["a", "b"]), "a; b"),
        ([], None),
        (["a; b", "c"], '["a; b", "c"]'),
        ([{"имя": 1.0}], '[{"имя": 1}]'),
    ],
)
def test_other_values(tmp_path, value, expected):
    cell = openpyxl.load_workbook(written(tmp_path, [value])).active["B2"]
    assert repr(cell.value) == repr(expected)


@pytest.mark.parametrize(
    ("text", "kept"),
    [("a" * 32_768, 32_767), ("a\r\n" * 20_000, 32_767), ("😀" * 20_000, 16_383)],
    ids=["letters", "lines", "emoji"],
)
def test_a_long_text_is_cut_with_a_warning_on_its_row(tmp_path, text, kept):
    frame = pd.DataFrame({"text": ["a" * 32_767, text], "warnings": [None, "Earlier."]})
    with pytest.warns(ToolkitWarning, match=r"'text' was cut.*row 3"):
        write_workbook(tmp_path / "a.xlsx", [Sheet("r", frame, warnings_column="warnings")])
    _, whole, cut = content(read_table(tmp_path / "a.xlsx"))
    assert whole == ["a" * 32_767, None]
    assert cut[0] == text[:kept]
    assert cut[1].endswith("32,767 characters. Earlier.")
    assert frame["text"][1] == text


def test_half_a_character_is_replaced_with_a_warning(tmp_path):
    with pytest.warns(ToolkitWarning, match="broken characters"):
        assert read_back(written(tmp_path, ["a\ud83db"])) == ["a\ufffdb"]


def test_rows_past_the_limit_go_on_to_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_ROWS", 2)
    with pytest.warns(ToolkitWarning, match="go on in sheet"):
        path = written(tmp_path, list("abcde"))
    parts = {name: read_table(path, name)["value"].tolist() for name in list_sheets(path)}
    assert parts == {"results": ["a", "b"], "results (2)": ["c", "d"], "results (3)": ["e"]}


def test_sheet_names_are_made_legal(tmp_path):
    names = ["a/b:c", "A_B_C", "'x'", "History", "", "y" * 40]
    path = write_workbook(tmp_path / "a.xlsx", [Sheet(name, pd.DataFrame()) for name in names])
    assert list_sheets(path) == ["a_b_c", "A_B_C (2)", "x", "History (2)", "sheet", "y" * 31]


def test_the_sheet_is_ready_to_hand_over(tmp_path):
    path = written(tmp_path, ["word " * 30, None, "word " * 900], failed=[False, True, False])
    sheet = openpyxl.load_workbook(path).active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:B4")
    assert sheet["A1"].font.b and sheet["B2"].alignment.wrap_text
    assert [sheet.column_dimensions[letter].width for letter in "AB"] == [7, 60]
    assert [cell.fill.fill_type for cell in sheet["B"][1:]] == [None, "solid", None]
    assert [sheet.row_dimensions[row].height for row in (2, 4)] == [45, 150]


def test_a_report_stacks_its_blocks_and_charts_them(tmp_path):
    shares = pd.DataFrame({"value": ["=good", "bad"], "count": [3, 1], "share": [0.75, 0.25]})
    blocks = [
        Block("Totals", pd.DataFrame([["Rows", 4]]), header=False, note="Stopped early"),
        Block("=label", shares, percent=["share"], chart="count"),
        Block("Nothing", shares[:0], chart="count"),
    ]
    path = write_workbook(tmp_path / "a.xlsx", [BlockSheet("summary", blocks)])
    sheet = openpyxl.load_workbook(path).active
    labels = [cell.value for cell in sheet["A"] if cell.data_type == "s"]
    assert labels[:7] == ["Totals", "Stopped early", "Rows", "=label", "value", "=good", "bad"]
    assert (sheet["C7"].value, sheet["C7"].number_format) == (0.75, "0.0%")
    (chart,) = sheet._charts
    assert chart.series[0].val.numRef.f == "'summary'!$B$7:$B$8"


def test_a_target_that_is_open_in_excel_is_left_as_it_was(tmp_path, monkeypatch):
    path = written(tmp_path, ["old"])

    def locked(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(ToolkitError, match="open in Excel"):
        written(tmp_path, ["new"])
    assert read_back(path) == ["old"]
    assert list(tmp_path.iterdir()) == [path]


def test_the_input_is_never_overwritten(tmp_path):
    path = workbook(tmp_path / "in.xlsx", [["a"], ["x"]])
    before = path.read_bytes()
    with pytest.raises(ToolkitError, match="input file"):
        write_workbook(tmp_path / "." / "in.xlsx", [Sheet("r", read_table(path).assign(b=1))])
    assert path.read_bytes() == before


def test_what_excel_could_not_open_is_refused(tmp_path):
    with pytest.raises(ToolkitError, match=r"end the name with \.xlsx"):
        write_workbook(tmp_path / "a.csv", [Sheet("r", pd.DataFrame())])
    with pytest.raises(ToolkitError, match="16,385 columns"):
        write_workbook(tmp_path / "a.xlsx", [Sheet("r", pd.DataFrame(columns=range(16_385)))])
    assert not list(tmp_path.iterdir())


def test_a_drop_down_offers_values_of_any_length_and_script(tmp_path, resave):
    values = ["late, cold", "доставка", "=1+1", True, *(f"理由 {n}" for n in range(496))]
    path = written(tmp_path, ["доставка", None], choices={"value": values})
    for file in (path, resave(path, "xlsx")):
        book = openpyxl.load_workbook(file, data_only=True)
        (rule,) = book["results"].data_validations.dataValidation
        assert (str(rule.sqref), rule.formula1.replace("'", "")) == ("B2:B3", "choices!$A$1:$A$500")
        assert [cell.value for cell in book["choices"]["A"]] == values
        assert book["choices"].sheet_state == "hidden"


@pytest.fixture(params=["out.xlsx", "out.csv"])
def export(request, tmp_path):
    def write(text, **options):
        frame, path = pd.DataFrame({"id": [1], "value": [text]}), tmp_path / request.param
        if path.suffix == ".csv":
            return write_csv(path, frame, **options)
        return write_workbook(path, [Sheet("results", frame)], **options)

    return write


def test_our_own_unchanged_export_is_replaced(export, tmp_path):
    export("old")
    path = export("new")
    assert (list(tmp_path.glob("out*")), read_back(path)) == ([path], ["new"])


def test_an_edited_export_is_kept_through_later_runs(export, tmp_path):
    path = export("old")
    if path.suffix == ".csv":
        path.write_bytes(path.read_bytes().replace(b"old", b"mine"))
    else:
        book = openpyxl.load_workbook(path)
        book.active["B2"] = "mine"
        book.save(path)
    with pytest.warns(ToolkitWarning, match=rf"as out\.old-1\{path.suffix}"):
        export("good")
    with pytest.warns(ToolkitWarning, match=r"as out\.old-2"):
        export("stopped", coverage=Coverage(1, is_partial=True))
    export("again")
    files = sorted(tmp_path.glob("out*"), key=lambda file: (file == path, file.name))
    assert [read_back(file) for file in files] == [["mine"], ["good"], ["again"]]


def test_any_other_file_is_kept(export):
    path = export("old")
    path.write_bytes(b"not ours")
    export("new")
    assert path.with_stem("out.old-1").read_bytes() == b"not ours"


def test_a_csv_holds_no_formula(tmp_path, resave):
    texts = ["=1+1", " @SUM(A1)", "-2+3", 'да, "нет"\nor not', -2, date(2026, 9, 1), ["a", "b"]]
    path = write_csv(tmp_path / "a.csv", pd.DataFrame({"=id": 1, "value": texts}))
    expected = ["'=1+1", "' @SUM(A1)", "'-2+3", texts[3], -2, "2026-09-01", "a; b"]
    assert read_back(path) == expected
    sheet = openpyxl.load_workbook(resave(path, "xlsx")).active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
