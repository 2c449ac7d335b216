import openpyxl
import pandas as pd
import pytest

from toolkit.codebook import Codebook
from toolkit.errors import ToolkitError, ToolkitWarning


@pytest.fixture
def book():
    book = Codebook({"late": "Slow parcels.", "lost": "Missing parcels.", "Price": ""})
    return book.edit("late", examples=["It took a month", "=1+1"], net="Delivery")


def origins(book):
    return book.preset().expected_json["code"]["origins"]


def test_names_a_mapping_and_a_frame_make_the_same_book():
    frame = pd.DataFrame({" Code ": ["a", 7, None], "Definitions": [None, None, None]})
    assert Codebook(["a", 7]) == Codebook({"a": None, "7": ""}) == Codebook(frame)


@pytest.mark.parametrize("name", ["codes.xlsx", "codes.csv"])
def test_a_saved_book_comes_back_whole(book, tmp_path, name):
    book.add("007", "-1 is bad").add("NA").add("Цена").add("Total").rename("price", "=cost")
    assert Codebook.read(book.save(tmp_path / name)) == book


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (["Price", " price "], "'price' would be in the book twice"),
        ([], "no codes"),
        (range(10**9), "up to 500"),
        ("codes.xlsx", "Codebook.read"),
        (["a", " "], "needs a name"),
        ([("a", "its definition")], "needs a name"),
        (pd.DataFrame([["a", "b"]], columns=["code", "code"]), "have the same name"),
        (pd.DataFrame({"theme": ["a"]}), "no column 'code', only 'theme'"),
        (pd.DataFrame({"code": ["a", None], "definition": ["x", "y"]}), "Row 1 has no code"),
    ],
)
def test_a_bad_book_is_refused(codes, message):
    with pytest.raises(ToolkitError, match=message):
        Codebook(codes)


def test_a_column_that_is_not_used_is_named():
    with pytest.warns(ToolkitWarning, match="meaning"):
        Codebook(pd.DataFrame({"code": ["a"], "meaning": ["x"]}))


def test_a_refused_edit_changes_nothing(book):
    before = Codebook(book)
    for edit in (
        lambda: book.rename("late", "LOST"),
        lambda: book.drop(book.names),
        lambda: book.merge(["late"]),
        lambda: book.drop("late", "prize"),
    ):
        with pytest.raises(ToolkitError):
            edit()
    assert book == before


def test_origins_follow_every_edit_and_the_prompt_stays(book):
    prompt = book.preset().prompt
    book.merge(["late", "lost"], into="delivery").rename("price", "cost").add("price")
    assert origins(book) == {
        "delivery": ["late", "lost"],
        "cost": ["price"],
        "price": ["price (2)"],
        "other": ["other"],
    }
    assert book["delivery"].definition == "Slow parcels; Missing parcels"
    assert book["delivery"].net == "Delivery"
    assert book.preset().prompt == prompt


def test_a_rename_in_excel_is_followed_and_a_copied_row_is_new(book, tmp_path):
    workbook = openpyxl.load_workbook(path := book.save(tmp_path / "codes.xlsx"))
    sheet = workbook.active
    sheet["A4"] = "cost"
    sheet.append([cell.value for cell in sheet[2]])
    sheet["A2"] = "very late"
    workbook.save(path)
    found = origins(Codebook.read(path))
    assert (found["cost"], found["late"], found["very late"]) == (
        ["price"],
        ["late"],
        ["very late"],
    )


def test_the_options_choose_the_field(book):
    def fields(**options):
        return book.preset(**options).expected_json

    assert fields()["code"]["values"] == ["late", "lost", "Price", "other"]
    assert fields(several=True, other=False)["codes"]["items"]["values"] == book.names
    assert list(fields(tone=True)["mentions"]["items"]["properties"]) == ["code", "tone"]
    assert fields(tone=True)["mentions"]["max_items"] == 1
    mentions = fields(several=True, quotes=True)["mentions"]
    assert list(mentions["items"]["properties"]) == ["code", "quote"]
    assert "max_items" not in mentions
    assert book.add("Other").preset().expected_json["code"]["values"] == book.names


def test_it_shows_itself_as_text(book):
    page = book.add("<script>")._repr_html_()
    assert "&lt;script&gt;" in page
    assert "It took a month" in page


def test_a_book_saved_with_its_filter_on_keeps_every_code(book, tmp_path):
    workbook = openpyxl.load_workbook(path := book.save(tmp_path / "codes.xlsx"))
    workbook.active.row_dimensions[3].hidden = True
    workbook.save(path)
    assert Codebook.read(path) == book


def test_a_code_frame_as_researchers_type_it(tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("Net,Code,Label\nDelivery,,\n,1.10,Late\nMoney,,\n,2.50,Fees", encoding="utf-8")
    found = [(code.name, code.definition, code.net) for code in Codebook.read(path)]
    assert found == [("1.10", "Late", "Delivery"), ("2.50", "Fees", "Money")]


def test_it_takes_the_options_that_the_reader_advises(tmp_path):
    (path := tmp_path / "codes.csv").write_text("Our codes\n\ncode\nlate", encoding="utf-8")
    assert Codebook.read(path, header_row=3).names == ["late"]


@pytest.mark.parametrize("own", [{"Others": ""}, {"Sonstiges": ""}, {"99": "Other"}])
def test_a_books_own_other_gets_no_twin(own):
    assert origins(Codebook({"late": ""} | own)) == {"late": ["late"], next(iter(own)): ["other"]}


def test_a_name_in_two_unicode_forms_is_a_repeat():
    with pytest.raises(ToolkitError, match="twice"):
        Codebook(["caf\xe9", "cafe\u0301"])


def test_a_net_typed_in_two_cases_is_one(book):
    assert book.edit("lost", net="delivery ")["lost"].net == "Delivery"


def test_the_largest_codebook_has_room_for_other():
    preset = Codebook([f"code {number}" for number in range(500)]).preset()
    assert len(preset.expected_json["code"]["values"]) == 501


@pytest.mark.parametrize("heading", ["Name", "tag", "Label"])
def test_other_headings_for_the_names(heading):
    table = pd.DataFrame({heading: ["late"], "Description": ["Slow parcels"]})
    assert Codebook(table) == Codebook({"late": "Slow parcels"})


@pytest.mark.parametrize("heading", ["Label", "Name"])
@pytest.mark.parametrize("saved_as", ["again.xlsx", "again.csv"])
def test_in_a_numbered_frame_the_label_is_the_name(tmp_path, heading, saved_as):
    lines = [f"Code,{heading},Definition", "01,Late,Slow", "11,Cost,Fees", "21,Cost,Fares", "30,,"]
    (path := tmp_path / "codes.csv").write_text("\n".join([*lines, "99,Other,"]), encoding="utf-8")
    book = Codebook.read(path)
    assert book.names == ["Late", "Cost (11)", "Cost (21)", "30", "Other"]
    assert list(book.frame["number"]) == ["01", "11", "21", "30", "99"]
    assert book["Late"].definition == "Slow"
    assert book.preset().expected_json["code"]["values"] == book.names
    assert Codebook.read(book.save(tmp_path / saved_as)) == book
