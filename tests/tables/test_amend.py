import json
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from tests.tables.build import content, packed, repack, workbook
from toolkit.errors import ToolkitError, ToolkitWarning
from toolkit.tables import Coverage, amend, check_amendable, plain_values, read_table

ROWS = [["id", "text", "stars"], [1, "cold", 2], [2, "kind", 5], [3, "late", 1]]
SHEET = "xl/worksheets/sheet1.xml"


def amended(path, names=("theme", "score"), **options):
    """Add two columns that tell their row, and check that the copy reads as the table and them."""
    table = read_table(path, **options)
    new = pd.DataFrame({names[0]: [f"row {n}" for n in table.index], names[1]: table.index + 0.5})
    new.index = table.index
    out = amend(table, path.with_stem(path.stem + "-coded"), new)
    again = read_table(out, **options)
    assert list(again.index) == list(table.index)
    assert content(again[list(table.columns)]) == content(table)
    assert content(again[list(names)]) == content(new)
    return out


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def changed_parts(old, new):
    before, after = parts(old), parts(new)
    assert list(before) == list(after)
    return {name for name in before if before[name] != after[name]}


def edited(tmp_path, change, rows=ROWS):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "book.xlsx", rows))
    change(book.active)
    book.save(path)
    return path


def add_chart(sheet, anchor):
    chart = BarChart()
    chart.add_data(Reference(sheet, 3, 2, 3, 4))
    sheet.add_chart(chart, anchor)


def test_a_workbook_keeps_its_formulas_values_charts_and_comments(tmp_path, resave):
    def furnish(sheet):
        sheet["D1"], sheet["D1"].font = "twice", Font(bold=True)
        for row in (2, 3, 4):
            sheet[f"D{row}"] = f"=C{row}*2"
        sheet["B2"].comment = Comment("see this", "")
        sheet.auto_filter.ref = "A1:D4"
        sheet.parent.create_sheet("sums")["A1"] = "=SUM(s1!C2:C4)"
        add_chart(sheet, "A8")

    path = resave(edited(tmp_path, furnish), "xlsx")
    out = amended(path)
    assert changed_parts(path, out) == {SHEET, "xl/workbook.xml"}
    assert b"s1!$A$1:$F$4" in parts(out)["xl/workbook.xml"]
    assert openpyxl.load_workbook(out, data_only=True)["s1"]["D3"].value == 10
    book = openpyxl.load_workbook(resave(out, "xlsx"))
    sheet = book["s1"]
    assert [cell.value for cell in sheet[3]] == [2, "kind", 5, "=C3*2", "row 3", 3.5]
    assert sheet["E1"].font.bold and sheet["B2"].comment.text == "see this"
    assert sheet.auto_filter.ref == "A1:F4" and len(sheet._charts) == 1


def test_macros_and_pivots_stay_byte_for_byte(tmp_path):
    more = {"xl/vbaProject.bin": bytes(range(256)), "xl/pivotTables/pivotTable1.xml": b"<p  />"}
    path = packed(tmp_path / "book.xlsm", parts(workbook(tmp_path / "a.xlsx", ROWS)) | more)
    assert changed_parts(path, amended(path)) == {SHEET}


def test_an_excel_table_grows_again_for_a_second_question(tmp_path, resave):
    path = edited(tmp_path, lambda sheet: sheet.add_table(Table(displayName="T", ref="A1:C4")))
    first = amended(path)
    with pytest.raises(ToolkitError, match=r"already has 'Theme'.*prefix"):
        amended(first, ("Theme", "other"))
    second = amended(first, ("q2_theme", "q2 <&>"))
    for copy in (second, resave(second, "xlsx")):
        table = openpyxl.load_workbook(copy).active.tables["T"]
        assert table.ref == table.autoFilter.ref == "A1:G4"
        assert table.column_names == [*ROWS[0], "theme", "score", "q2_theme", "q2 <&>"]


@pytest.mark.parametrize(("side", "start"), [("H3", "D1"), ("E3", "F1"), ("D9", "D1")])
def test_what_stands_to_the_right_is_never_overwritten(tmp_path, side, start):
    def furnish(sheet):
        sheet[side] = '=IF(A2=1,"","x")'
        sheet.auto_filter.ref = "A1:C4"

    sheet = openpyxl.load_workbook(amended(edited(tmp_path, furnish))).active
    assert sheet[side].value == '=IF(A2=1,"","x")' and sheet[start].value == "theme"
    assert sheet.auto_filter.ref == f"A1:{sheet[start].offset(0, 1).column_letter}4"


def test_an_excel_table_that_is_hemmed_in_says_so(tmp_path):
    def furnish(sheet):
        sheet.add_table(Table(displayName="T", ref="A1:C4"))
        sheet.merge_cells("E2:F3")

    path = edited(tmp_path, furnish)
    with pytest.warns(ToolkitWarning, match="'T' could not take in .* start at G"):
        assert changed_parts(path, amended(path)) == {SHEET}


@pytest.mark.parametrize(("anchor", "column"), [("E2", 5), ("H2", 7), ("E9", 4), ("B2", 1)])
def test_only_a_chart_that_would_hide_the_new_cells_moves(tmp_path, anchor, column):
    out = amended(edited(tmp_path, lambda sheet: add_chart(sheet, anchor)))
    assert openpyxl.load_workbook(out).active._charts[0].anchor._from.col == column


def test_hidden_rows_stay_blank_and_hidden_columns_open(tmp_path):
    def furnish(sheet):
        sheet.row_dimensions[3].hidden = True
        sheet.column_dimensions.group("D", "XFD", hidden=True)
        sheet["D2"].number_format = "0%"

    sheet = openpyxl.load_workbook(amended(edited(tmp_path, furnish))).active
    assert [cell.value for cell in sheet["D"]] == ["theme", "row 2", None, "row 4"]
    assert sheet.row_dimensions[3].hidden
    hidden = {letter: run.hidden for letter, run in sheet.column_dimensions.items()}
    assert hidden == {"D": False, "E": False, "F": True}


LAYOUTS = {
    "title and total": "Sales\n\nsite,sum\nEast,15\nWest,7\nTotal,22\n\nSource: the tills",
    "qualtrics": "StartDate,Q1\nStart Date,Why?\n2026-03-04,Kind\n2026-03-05,Slow",
    "surveymonkey": "Respondent ID,Why?,Used?,\n,Open-Ended Response,App,Phone\n1,Slow,App,",
    "units": "comment,weight,price\n,kg,USD\nheavy,2.5,10\nlight,0.5,4",
    "pages": "site,text\nEast,late\nsite,text\nWest,cold",
    "offset": ",,\n,site,text\n,East,late\n,West,",
    "one column": "text\nSlow, and cold\nKind",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_copy_of_any_layout_reads_as_the_original(tmp_path, name):
    (tmp_path / "a.csv").write_text(LAYOUTS[name], encoding="utf-8")
    amended(tmp_path / "a.csv")
    rows = [[cell or None for cell in line.split(",")] for line in LAYOUTS[name].split("\n")]
    amended(workbook(tmp_path / "a.xlsx", rows[:1] + rows[2:] if name == "one column" else rows))


def test_a_header_of_merged_bands(tmp_path):
    rows = [["id", "Rating"], [None, "food", "staff"], [1, 4, 5], [2, 3, 1]]
    amended(workbook(tmp_path / "a.xlsx", rows, merge=["A1:A2", "B1:C1"]))


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: re.sub(rb' r="\w+"', b"", xml),
        lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
        lambda xml: xml.replace(b"><c", b">\n  <c").replace(b"<row ", b'\n<row spans="1:3" '),
    ],
    ids=["no addresses", "prefixes", "indented"],
)
def test_sheets_as_other_programs_write_them(tmp_path, change):
    path = workbook(tmp_path / "a.xlsx", ROWS)
    out = amended(repack(path, lambda name, xml: change(xml) if name == SHEET else xml))
    assert openpyxl.load_workbook(out).active["D4"].value == "row 4"


def test_text_stays_text(tmp_path, resave):
    texts = ["=1+1", "007", "a\x0b<b>_x0041_\n"]
    table = read_table(workbook(tmp_path / "a.xlsx", ROWS))
    new = pd.DataFrame({"t": texts, "l": [["a", "b"], [], None], "b": True}, table.index)
    again = read_table(resave(amend(table, tmp_path / "b.xlsx", new), "xlsx"))
    assert plain_values(again["t"]) == texts
    assert content(again[["l", "b"]])[1:3] == [["a; b", True], [None, True]]


@pytest.mark.parametrize(
    ("before", "encoding", "after"),
    [
        (
            'a,b\r\n"x\ny",1.50\r\n\r\nz\r\n',
            "utf-8-sig",
            'a,b,n\r\n"x\ny",1.50,0.5\r\n\r\nz,,é\r\n',
        ),
        ("sep=;\na;b;;\nx;1,5;;\nz;2;;", "cp1252", "sep=;\na;b;n;;\nx;1,5;0,5;;\nz;2;é;;"),
        ("\ufeffa\tb\nx\t1\nz\t2\n", "utf-16-be", "\ufeffa\tb\tn\nx\t1\t0.5\nz\t2\té\n"),
        ('a\tb\n"x\t1\nz\t2\n', "utf-16", 'a\tb\tn\n"x\t1\t0.5\nz\t2\té\n'),
        ("a, b\r1, ü\r2, y\r", "utf-8", "a, b, n\r1, ü, 0.5\r2, y, é\r"),
    ],
)
def test_a_csv_keeps_its_own_spelling(tmp_path, before, encoding, after):
    (tmp_path / "a.csv").write_bytes(before.encode(encoding))
    table = read_table(tmp_path / "a.csv", encoding="cp1252" if encoding == "cp1252" else None)
    out = amend(table, tmp_path / "b.csv", pd.DataFrame({"n": [0.5, "é"]}, table.index))
    assert out.read_bytes() == after.encode(encoding)


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_csv_becomes_utf_8_for_text_that_it_could_not_hold(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(b"a,b\nx,1\ny,2\nz,3\n")
    table = read_table(tmp_path / "a.csv", encoding=encoding)
    out = amend(table, tmp_path / "b.csv", pd.DataFrame({"n": ['да, "нет"', "=1+1"]}, [2, 4]))
    assert out.read_bytes() == 'a,b,n\nx,1,"да, ""нет"""\ny,2,\nz,3,\'=1+1\n'.encode("utf-8-sig")


def test_refusals(tmp_path):
    table = read_table(path := workbook(tmp_path / "a.xlsx", ROWS))
    (tmp_path / "a.json").write_text('{"a": 1}', encoding="utf-8")
    for frame, out, message in [
        (table, path, "is the input file"),
        (table, tmp_path / "b.xlsm", "end its name with .xlsx"),
        (read_table(tmp_path / "a.json"), tmp_path / "b.json", "Save it as .xlsx or .csv"),
    ]:
        with pytest.raises(ToolkitError, match=message):
            check_amendable(frame, out, ["n"])
    with pytest.raises(ToolkitError, match="own row numbers"):
        amend(table, tmp_path / "b.xlsx", pd.DataFrame({"n": [1, 2, 3]}))
    workbook(path, ROWS[:3])
    with pytest.raises(ToolkitError, match="has changed since"):
        amend(table, tmp_path / "b.xlsx", pd.DataFrame({"n": 1}, table.index))


def test_an_edited_copy_is_kept_and_an_untouched_one_replaced(tmp_path):
    path = workbook(tmp_path / "a.xlsx", ROWS)
    amended(path)
    out = amended(path)
    assert not list(tmp_path.glob("*.old-*"))
    openpyxl.load_workbook(out).save(out)
    amended(path)
    assert len(list(tmp_path.glob("*.old-*"))) == 1
    amend(
        read_table(path), out, pd.DataFrame({"n": [1]}, [2]), coverage=Coverage(1, is_partial=True)
    )
    assert len(list(tmp_path.glob("*.old-*"))) == 2


def test_every_public_workbook_takes_new_columns(shared, tmp_path, resave):
    manifest = json.loads((shared / "workbooks/manifest.json").read_text(encoding="utf-8"))
    for entry in manifest["files"]:
        if entry["expected"]["outcome"] != "refuse":
            path = tmp_path / entry["file"]
            path.write_bytes((shared / "workbooks" / entry["file"]).read_bytes())
            out = amended(path, sheet=entry["expected"]["sheet"])
            assert all(re.search("sheet|table|workbook", part) for part in changed_parts(path, out))


def beside_a_side_table(tmp_path, last_row, filter_range, table_range):
    rows = [["id", "text"], *([number, f"text {number}"] for number in range(1, 6))]
    for number, row in enumerate(rows[:last_row]):
        row += [None, "key", "value"] if number == 0 else [None, f"k{number}", number]

    def furnish(sheet):
        sheet.auto_filter.ref = filter_range
        sheet.add_table(Table(displayName="T", ref=table_range))

    return edited(tmp_path, furnish, rows)


@pytest.mark.parametrize("last_row", [3, 6])
def test_a_filter_never_grows_over_an_excel_table(tmp_path, last_row):
    path = beside_a_side_table(tmp_path, last_row, "A1:B6", f"D1:E{last_row}")
    with pytest.warns(ToolkitWarning, match="table stands between .* start at F"):
        sheet = openpyxl.load_workbook(amended(path)).active
    assert (sheet.auto_filter.ref, sheet.tables["T"].ref) == ("A1:B6", f"D1:E{last_row}")


def test_a_filter_on_a_side_list_does_not_take_in_the_answers(tmp_path):
    path = beside_a_side_table(tmp_path, 3, "D1:E3", "A1:B6")
    with pytest.warns(ToolkitWarning, match="'T' could not take in"):
        sheet = openpyxl.load_workbook(amended(path)).active
    assert (sheet.auto_filter.ref, sheet.tables["T"].ref) == ("D1:E3", "A1:B6")


def test_names_that_differ_only_in_case_are_numbered(tmp_path):
    path = edited(tmp_path, lambda sheet: sheet.add_table(Table(displayName="T", ref="A1:C4")))
    new = pd.DataFrame({"Tone": "a", "tone": "b"}, [2, 3, 4])
    with pytest.warns(ToolkitWarning, match="'tone' is added as 'tone_2'"):
        sheet = openpyxl.load_workbook(amend(read_table(path), tmp_path / "b.xlsx", new)).active
    assert sheet.tables["T"].column_names == [cell.value for cell in sheet[1]]
    assert sheet.tables["T"].column_names == [*ROWS[0], "Tone", "tone_2"]
