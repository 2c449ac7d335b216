from datetime import date, datetime, time, timedelta

import pytest

from tests.tables.build import content, notes, repack, workbook, xlsb
from toolkit.errors import ToolkitError, ToolkitWarning
from toolkit.files import bundled
from toolkit.tables import list_sheets, plain_values, read_table

SAMPLE = bundled("data") / "reviews.xlsx"
TABLE = [["id", "store", "text"], [1, "North", "Good"], [2, "South", "Bad"], [3, "East", "Fine"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["None", "NA", "n/a", "null", "-"], None),
        (["007", "01", "947871269024436488"], None),
        ([5, None, 7], None),
        ([5, 2.5, None], None),
        ([1, "1", True, "true", 0.5], None),
        ([" padded ", "two\nlines"], None),
        (["#N/A", "#DIV/0!", 3], None),
        ([date(2026, 9, 1), datetime(2026, 9, 1, 10, 30)], ["2026-09-01", "2026-09-01T10:30:00"]),
        ([time(9, 5), timedelta(hours=30)], ["09:05:00", "30:00:00"]),
        (["a_x000D_\nb", "_x005F_x000D_"], ["a\r\nb", "_x000D_"]),
    ],
)
def test_values_stay_as_typed(read_rows, cells, expected):
    frame = read_rows([["id", "value"], *enumerate(cells)])
    assert repr(plain_values(frame["value"])) == repr(expected or cells)


def test_the_sample_reads_without_a_note_and_says_that_it_is_synthetic():
    frame = read_table(SAMPLE)
    assert (frame.shape, frame.index.name, notes(frame)) == ((40, 6), "row_number", "")
    assert frame.dtypes.astype(str).tolist()[:3] == ["int64", "datetime64[us]", "str"]
    assert "Synthetic" in read_table(SAMPLE, "about").iloc[0, 0]


@pytest.mark.parametrize("kind", ["xls", "ods", "xlsm", "csv:Text - txt - csv (StarCalc):59,34,76"])
def test_the_sample_reads_the_same_as_libreoffice_saves_it(resave, kind):
    assert repr(content(read_table(resave(SAMPLE, kind)))) == repr(content(read_table(SAMPLE)))


def test_a_binary_workbook(tmp_path):
    assert content(read_table(xlsb(tmp_path / "a.xlsb", TABLE))) == TABLE


@pytest.mark.parametrize("name", ["BOOK.XLSX", "book.xls", "Отзывы (copy 2).ods"])
def test_a_workbook_is_read_under_any_workbook_suffix(tmp_path, name):
    assert content(read_table(workbook(tmp_path / name, TABLE))) == TABLE


def test_a_formula_without_a_value_is_reported(read_rows):
    with pytest.warns(ToolkitWarning, match=r"book\.xlsx: Formulas with no stored value.*'B3'"):
        frame = read_rows([["a", "b"], [1, 2], [3, "=A3*2"]])
    assert plain_values(frame["b"]) == [2, None]


def test_a_formula_that_gave_empty_text_is_not_reported(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["a", "b"], [1, '=""']])
    repack(path, lambda _, xml: xml.replace(b'<c r="B2"', b'<c r="B2" t="str"'))
    assert notes(read_table(path)) == ""


def test_hidden_empty_and_cover_sheets_are_passed_over(tmp_path):
    cover = [["Quarterly report"], ["Made by the service desk"]]
    path = workbook(tmp_path / "a.xlsx", TABLE[:2], [], cover, TABLE, TABLE[:3], hidden=["s1"])
    frame = read_table(path)
    assert content(frame) == TABLE
    assert "Read sheet 's4', and not 's3', 's5'" in notes(frame)
    assert list_sheets(path) == ["s2", "s3", "s4", "s5", "s1"]


def test_an_empty_export_is_not_replaced_by_its_notes(tmp_path):
    path = workbook(tmp_path / "a.xlsx", TABLE[:1], [["About"], ["Made by the service desk"]])
    with pytest.raises(ToolkitError, match=r"no data rows in 's1'.*'s2'"):
        read_table(path)


def test_a_column_of_texts_is_a_table_even_before_a_wider_sheet(tmp_path):
    texts = [["text"], *([f"Review {number}"] for number in range(20))]
    assert content(read_table(workbook(tmp_path / "a.xlsx", texts, TABLE * 9))) == texts


@pytest.mark.parametrize("sheet", ["s2", " S2 ", 1])
def test_a_sheet_is_chosen_by_name_or_position(tmp_path, sheet):
    path = workbook(tmp_path / "a.xlsx", TABLE[:2], TABLE, hidden=["s2"])
    assert content(read_table(path, sheet)) == TABLE


def test_an_unknown_sheet_gets_the_choices(read_rows):
    with pytest.raises(ToolkitError, match=r"Unknown sheet 'data'.*'s1'"):
        read_rows(TABLE, sheet="data")


def test_a_cell_merged_down_belongs_to_each_of_its_rows(read_rows):
    frame = read_rows(TABLE, merge=["B2:B3"])
    assert frame["store"].tolist() == ["North", "North", "East"]
    assert "'B2'" in notes(frame)


def test_a_two_row_header_is_joined(read_rows):
    rows = [["id", "Rating", None], [None, "food", "staff"], [1, 4, 5], [2, 3, 1]]
    frame = read_rows(rows, merge=["A1:A2", "B1:C1"])
    assert content(frame) == [["id", "Rating food", "Rating staff"], *rows[2:]]
