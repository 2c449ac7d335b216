"""Private text in a codebook reaches no request, no export and no saved run."""

import zipfile

import openpyxl
import pandas as pd
import pytest

import toolkit
from toolkit import Codebook, ToolkitWarning
from toolkit.codebook import Code

PUBLIC, PRIVATE = "The parcel came late", "Zebra"
TABLE = pd.DataFrame(
    {"text": [PUBLIC, "Too dear"], "notes": ["She runs the  Zebra clinic, 212 555 0147", "-"]}
)


def found_in(column, name, definition, example):
    return Code(name, definition, (example,), examples_from=(column,), definition_from=(column,))


@pytest.fixture
def book():
    late = found_in("text", "late", "Slow parcels", PUBLIC)
    return Codebook([late, found_in("notes", "health", "Zebra keywords", "Zebra pills")])


@pytest.fixture
def all_that_leaves(provider, tmp_path, monkeypatch):
    """Runs an analysis, and gives the bytes of its requests, its exports and its store as text."""
    monkeypatch.setenv("ROWSIGHT_HOME", str((folder := tmp_path / "out") / "home"))

    def contents(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    def run(book, columns="text", **settings):
        analysis = toolkit.Analysis(book, columns, model=provider.model(), **settings)
        result = analysis.run(TABLE)
        result.to_excel(folder / "a.xlsx")
        result.to_json(folder / "a.json")
        result.to_csv(folder / "a.csv")
        result.findings().to_html(folder / "brief.html")
        result.findings().to_excel(folder / "tables.xlsx")
        toolkit.open_run(result.run_id).analysis.save(folder / "analysis.json")
        files = [contents(path) for path in folder.rglob("*") if path.is_file()]
        sent = [request.content for request in provider.requests]
        return b"".join([*sent, *files]).decode(errors="replace")

    return run


@pytest.mark.parametrize("saved_as", [None, "codes.xlsx", "codes.csv"])
def test_text_from_an_unsent_column_is_withheld(
    book, all_that_leaves, provider, tmp_path, saved_as
):
    book.rename("health", "care")
    if saved_as:
        book = Codebook.read(book.save(tmp_path / saved_as))
    with pytest.warns(ToolkitWarning, match="taken from 'notes' are left out"):
        assert PRIVATE not in all_that_leaves(book, " Text")
    system = provider.requests[0].messages[0]["content"]
    assert f'"late": Slow parcels (for example: "{PUBLIC}")' in system
    assert '"care"' in system
    assert book["care"].examples == ("Zebra pills",)


def test_it_is_sent_when_its_column_is(book, all_that_leaves):
    assert "Zebra pills" in all_that_leaves(book, ["text", "notes"])


def test_a_merged_code_and_a_saved_preset_remember_their_columns(book, all_that_leaves, tmp_path):
    path = book.merge(["late", "health"]).preset(several=True, tone=True).save(tmp_path / "p.yaml")
    with pytest.warns(ToolkitWarning, match="taken from 'notes'"):
        assert PRIVATE not in all_that_leaves(path)


def test_a_definition_rewritten_in_excel_is_sent_and_a_retyped_example_is_not(
    book, all_that_leaves, tmp_path
):
    workbook = openpyxl.load_workbook(path := book.save(tmp_path / "codes.xlsx"))
    workbook.active["B3"], workbook.active["C3"] = "Illness and medicine", "Zebra pills!"
    workbook.save(path)
    with pytest.warns(ToolkitWarning, match="taken from 'notes'"):
        left = all_that_leaves(Codebook.read(path))
    assert "Illness and medicine" in left
    assert PRIVATE not in left


def test_what_the_user_writes_in_its_place_is_sent(book, all_that_leaves):
    left = all_that_leaves(book.edit("health", definition="Illness", examples=["I was unwell"]))
    assert "Illness (for example: " in left
    assert "I was unwell" in left


def test_an_example_with_no_recorded_column_is_traced_in_the_table(all_that_leaves):
    examples = ["She runs the Zebra clinic, [phone]", PUBLIC]
    with pytest.warns(ToolkitWarning, match="quote 'notes'"):
        left = all_that_leaves(Codebook(["late"]).edit("late", examples=examples))
    assert PRIVATE not in left
    assert f'(for example: \\"{PUBLIC}\\")' in left


def test_examples_are_masked_when_the_rows_are(all_that_leaves):
    example = "Write to ann@example.com, call 212 555 0147, card 4111 1111 1111 1111"
    left = all_that_leaves(Codebook(["late"]).edit("late", examples=[example]), redact="text")
    assert "Write to [email], call [phone], card [card]" in left
    assert not any(detail in left for detail in ("ann@", "555 0147", "4111 1111"))


def test_recording_the_columns_changes_no_prompt(book, provider):
    plain = Codebook(book.frame[["code", "definition", "examples"]])
    for each in (plain, book):
        toolkit.Analysis(each, ["text", "notes"], model=provider.model()).run(TABLE)
    assert len(provider.requests) == len(TABLE)
