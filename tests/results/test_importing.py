import json
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest

import toolkit
from tests.results.conftest import MOOD, answered, check, read, reviews, truthful
from toolkit import Codebook, Preset, ToolkitError, ToolkitWarning
from toolkit.results import run_of

OPEN = {
    "note": {"type": "string"},
    "score": {"type": "number"},
    "day": {"type": "date"},
    "at": {"type": "datetime"},
    "late": {"type": "boolean", "nullable": True},
    "stars": {"type": "enum", "values": [1, 2, "3", "=4"]},
    "words": {"type": "array"},
    "things": {
        "type": "array",
        "items": {"type": "object", "properties": {"n": {"type": "number"}}},
    },
}


def edited(path, edits, *, shuffle=False):
    """Type into cells, given as (row_number, column); then sort the sheet and filter it."""
    book = openpyxl.load_workbook(path)
    sheet = book["results"]
    header, *rows = map(list, sheet.values)
    for (number, column), value in edits.items():
        next(row for row in rows if row[0] == number)[header.index(column)] = value
    for line, row in enumerate(rows[::-1] if shuffle else rows, 2):
        sheet.row_dimensions[line].hidden = shuffle and line > 5
        for place, value in enumerate(row, 1):
            sheet.cell(line, place).value = value
    book.save(path)
    return path


def corrections(result):
    changed = result.final["mood"] != result.frame["mood"]
    return dict(zip(run_of(result).numbers[changed], result.final["mood"][changed], strict=True))


def test_edits_are_found_in_any_column_of_a_sorted_and_filtered_sheet(result, tmp_path):
    result.correct("mood", {1: "bad", 2: "bad"})
    edits = {(9, "mood"): " Mixed ", (10, "mood.checked"): "MIXED", (19, "mood.final"): "mixed"}
    edits |= {(1, "mood.checked"): None, (3, "mood.checked"): "good", (4, "mood"): "GOOD"}
    path = edited(result.to_excel(tmp_path / "out.xlsx"), edits, shuffle=True)
    changes = result.import_checks(path)
    assert corrections(result) == {2: "bad", 9: "mixed", 10: "mixed", 19: "mixed"}
    assert "3 corrected, 1 withdrawn, 1 confirmed" in str(changes)
    assert "Row 9, mood: 'good' is now 'mixed'" in str(changes)
    assert len(result.import_checks(path)) == 0


def test_closed_fields_have_drop_downs(result, tmp_path):
    book = openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx"))
    (rule,) = book["results"].data_validations.dataValidation
    assert str(rule.sqref) == "C2:C201"
    assert [value for (value,) in book["choices"].values] == MOOD["mood"]["values"]


def test_an_old_export_does_not_undo_later_checks(result, tmp_path):
    result.correct("mood", {1: "bad", 2: "bad"})
    path = edited(result.to_excel(tmp_path / "out.xlsx"), {(9, "mood"): "mixed"})
    result.correct("mood", {1: "mixed", 2: None, 10: "mixed"})
    result.import_checks(path)
    assert corrections(result) == {1: "mixed", 9: "mixed", 10: "mixed"}


def test_an_edit_counts_once_however_often_its_file_is_imported(result, tmp_path):
    path = edited(result.to_excel(tmp_path / "out.xlsx"), {(9, "mood"): "mixed"})
    result.import_checks(path)
    result.correct("mood", {9: "bad"})
    with pytest.warns(ToolkitWarning, match="mood is kept in these rows: 9"):
        result.import_checks(edited(path, {(10, "mood"): "mixed"}))
    assert corrections(result) == {9: "bad", 10: "mixed"}
    for value in ("bad", "mixed"):  # an edit that is made anew counts, also back to an earlier one
        result.correct("mood", {9: None})
        result.import_checks(edited(path, {(9, "mood"): value}))
        assert corrections(result)[9] == value


def test_another_models_answers_are_no_edits_even_next_month(table, tmp_path):
    path = edited(answered(table, truthful).to_excel(tmp_path / "a.xlsx"), {(1, "mood"): "bad"})
    grown = answered(reviews(250)[::-1])
    grown.import_checks(path)
    assert corrections(grown) == {250: "bad"}


def test_an_export_carries_its_checks_to_another_machine(result, table, tmp_path, monkeypatch):
    result.correct("mood", {9: "mixed"})
    path = edited(result.to_excel(tmp_path / "out.xlsx"), {(10, "mood"): "mixed"})
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "elsewhere"))
    again = answered(table, passthrough=[])
    again.import_checks(path)
    assert corrections(again) == {9: "mixed", 10: "mixed"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({(20, "mood"): "mxied"}, "Cell C21: Unknown mood value 'mxied'. Did you mean 'mixed'"),
        ({(9, "mood.final"): "bad"}, "Cell C10 and Cell F10 are on rows with the same text"),
        ({(20, "row_number"): 999}, "Cell A21 names a row"),
    ],
)
def test_one_bad_cell_is_named_and_nothing_is_imported(result, tmp_path, edit, message):
    result.correct("mood", {1: "good"})
    path = edited(result.to_excel(tmp_path / "out.xlsx"), {(9, "mood"): "mixed"} | edit)
    with pytest.raises(ToolkitError, match=message):
        result.import_checks(path)
    assert corrections(result) == {}


@pytest.mark.parametrize("pruned", [False, True])
def test_a_workbook_of_another_table_is_refused(result, table, tmp_path, pruned):
    other = answered(table.assign(text=table["text"] + "!"))
    path = edited(other.to_excel(tmp_path / "out.xlsx"), {(9, "mood"): "mixed"})
    if pruned:
        toolkit.store.delete_run(other.run_id)
    for source in (path, other):
        with pytest.raises(ToolkitError, match="different rows"):
            result.import_checks(source)


def test_checks_made_with_other_sent_columns_still_are_a_sample(result, table):
    check(result.review("mood", size=40))
    wider = answered(table[::-1], columns=["shop", "text"])
    wider.import_checks(result)
    pd.testing.assert_frame_equal(wider.shares("mood"), result.shares("mood"))


def test_a_csv_export_can_be_edited_too(table, tmp_path):
    result = answered(table, passthrough=["text"])
    rows = pd.read_csv(path := result.to_csv(tmp_path / "out.csv"))
    rows.loc[8, "mood"] = "mixed"
    rows[::-1].to_csv(path, index=False, sep=";")
    result.import_checks(path)
    assert corrections(result) == {9: "mixed"}


def test_a_csv_export_names_its_run_and_its_time(table, tmp_path):
    better = answered(table, truthful)
    better.correct("mood", {1: "bad"})
    rows = pd.read_csv(path := better.to_csv(tmp_path / "out.csv"))
    rows.loc[1, "mood"] = "bad"
    rows[:100].to_csv(path, index=False)
    better.correct("mood", {1: "mixed"})
    worse = answered(table)
    worse.import_checks(path)
    assert corrections(worse) == {1: "mixed", 2: "bad"}


def test_a_file_that_names_no_run_is_taken_only_by_the_run_that_it_is_like(table, tmp_path):
    better, worse = answered(table, truthful), answered(table)
    rows = read(path := better.to_excel(tmp_path / "out.xlsx"))
    rows.loc[1, "mood"] = "bad"
    rows.to_excel(path, index=False)
    with pytest.raises(ToolkitError, match=f"names no run.*{better.run_id}"):
        worse.import_checks(path)
    better.import_checks(path)
    assert corrections(better) == {2: "bad"}


def test_random_checks_in_an_export_stay_a_sample_under_other_wording(result, table, tmp_path):
    check(result.review("mood", size=40))
    reworded = answered(table, preset=Preset("Judge it well.", MOOD))
    reworded.import_checks(result.to_excel(tmp_path / "out.xlsx"))
    pd.testing.assert_frame_equal(reworded.shares("mood"), result.shares("mood"))


def test_answers_that_a_retry_brought_are_no_edits(analysis_of, provider, table, tmp_path):
    provider.script = lambda request: "No." if "bad" in request.data["text"] else None
    job = analysis_of().start(table[:10])
    before = job.wait()
    provider.script = lambda request: None
    job.retry()
    assert len(before.import_checks(job.result().to_excel(tmp_path / "out.xlsx"))) == 0


def test_blank_rows_make_no_two_tables_the_same(table):
    table.loc[20:, "text"] = None
    other = answered(table.assign(text=table["text"] + "!"))
    with pytest.raises(ToolkitError, match="different rows"):
        answered(table).import_checks(other)


def test_mentions_are_edited_as_lines_and_keep_their_quotes(table, tmp_path):
    preset = Codebook(["food, drink", "staff"]).preset(several=True, tone=True, quotes=True)
    said = [{"code": "food, drink", "tone": "negative", "quote": "review"}]
    result = answered(table[:3], lambda text: {"mentions": said}, preset)
    path = result.to_excel(tmp_path / "out.xlsx")
    assert read(path)["mentions"][0] == "food, drink (negative): “review”"
    result.import_checks(edited(path, {(2, "mentions"): "Food, drink; staff (Positive)"}))
    added = {"code": "staff", "tone": "positive", "quote": None}
    assert result.final["mentions"].tolist() == [said, [*said, added], said]


def test_saving_in_libreoffice_edits_nothing(table, tmp_path, unavailable):
    office = shutil.which("soffice") or unavailable("LibreOffice is not installed")
    answers = [
        ["=1+1\r\nand  more", 0.1 + 0.2, "2026-03-04", "2026-03-04T00:00:00", None, "3", [], []],
        ["007", 1e20, "1850-01-01", "2026-03-04T09:15:00", True, "=4", ["a; b", "c"], [{"n": 1.0}]],
        [" ", 2.0, "2026-12-01", "2026-03-04T09:15:00", False, 1, ["1"], []],
    ]
    rows = iter(dict(zip(OPEN, values, strict=True)) for values in answers)
    result = answered(table[:3], lambda text: next(rows), Preset("Read it.", OPEN))
    result.correct("note", {3: "mine"})
    path, profile = result.to_excel(tmp_path / "out.xlsx"), (tmp_path / "profile").as_uri()
    convert = ["--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved", path]
    subprocess.run([office, f"-env:UserInstallation={profile}", *convert], check=True)
    path = tmp_path / "saved" / "out.xlsx"
    assert len(result.import_checks(path)) == 0
    edits = {(3, "score"): 3, (3, "late"): None, (3, "day"): pd.Timestamp("2027-01-02")}
    changes = result.import_checks(edited(path, edits)).frame
    assert changes.query("row_number == 3")["now"].tolist() == [3, "2027-01-02", None]
    path = result.to_excel(tmp_path / "again.xlsx")
    edits = {(1, "late.checked"): "(unknown)", (3, "late.checked"): None}
    changes = result.import_checks(edited(path, edits)).frame
    assert changes["change"].tolist() == ["confirmed", "withdrawn"]


def test_labels_that_pandas_read_are_refused_and_a_kept_column_is_taken(table, tmp_path):
    table.to_excel(path := tmp_path / "in.xlsx", index=False)
    result, gold = answered(path, passthrough=["truth"]), read(path)["truth"]
    for checked in (gold, gold[10:].sample(50, random_state=0)):
        with pytest.raises(ToolkitError, match=r'pandas counts from 0.*checked="gold"'):
            result.evaluate("mood", checked)
    with pytest.raises(ToolkitError, match="pandas counts from 0"):
        answered(table).shares("mood", checked=toolkit.read_table(path)["truth"][:50])
    assert result.evaluate("mood", checked="truth").accuracy == 0.8
    assert result.shares("mood", checked="truth")["share"].tolist() == [0.5, 0.3, 0.2]
    with pytest.warns(ToolkitWarning, match="plain counts"):
        assert "low" not in result.shares("mood", checked={})


def test_an_emptied_list_is_a_check_in_the_export(table, tmp_path):
    preset = Codebook(["food", "staff"]).preset(several=True, other=False)
    result = answered(table[:2], lambda text: {"codes": ["food"]}, preset)
    result.import_checks(edited(result.to_excel(tmp_path / "a.xlsx"), {(1, "codes"): None}))
    assert result.final["codes"].tolist() == [[], ["food"]]
    path = result.to_excel(tmp_path / "b.xlsx")
    assert read(path)["codes.checked"][0] == "(none)"
    assert len(result.import_checks(path)) == 0


@pytest.mark.parametrize("second_name", ["out.xlsx", "saved-again.xlsx"])
def test_an_edit_that_is_changed_back_is_undone(result, tmp_path, second_name):
    result.correct("mood", {1: "bad"})
    path = result.to_excel(tmp_path / "out.xlsx")
    result.import_checks(edited(path, {(9, "mood"): "mixed", (1, "mood.checked"): "mixed"}))
    path = edited(
        path.rename(tmp_path / second_name), {(9, "mood"): "good", (1, "mood.checked"): "bad"}
    )
    assert "Row 9, mood: 'mixed' is now 'good'" in str(result.import_checks(path))
    assert corrections(result) == {1: "bad"}
    assert len(result.import_checks(path)) == 0
    result.import_checks(edited(path, {(9, "mood"): "mixed"}))
    assert corrections(result) == {1: "bad", 9: "mixed"}


def test_a_colleagues_copy_undoes_no_edits(result, tmp_path):
    ours = result.to_excel(tmp_path / "ours.xlsx")
    theirs = shutil.copy(ours, tmp_path / "theirs.xlsx")
    result.import_checks(edited(ours, {(9, "mood"): "mixed"}))
    with pytest.warns(ToolkitWarning, match="another copy .* mood is kept in these rows: 9"):
        result.import_checks(edited(theirs, {(10, "mood"): "mixed"}))
    assert corrections(result) == {9: "mixed", 10: "mixed"}


def test_edits_of_the_indicator_columns_are_taken(result, tmp_path):
    path = result.to_excel(tmp_path / "out.xlsx", indicators=True)
    assert len(result.import_checks(path)) == 0
    edits = {(9, "mood=good"): 0, (9, "mood=mixed"): 1, (10, "mood=mixed"): 1}
    result.import_checks(edited(path, edits))
    assert corrections(result) == {9: "mixed", 10: "mixed"}
    for cell, message in [(0, "Cell G2: mood takes one value"), (2, "Cell G2 must be 0 or 1")]:
        with pytest.raises(ToolkitError, match=message):
            result.import_checks(edited(path, {(1, "mood=good"): cell}))


def test_indicator_columns_of_mentions_keep_the_other_codes_tones(table, tmp_path):
    book = Codebook(["food", "staff", "price"]).edit("price", net="Money")
    said = [{"code": "food", "tone": "negative"}, {"code": "staff", "tone": "positive"}]
    result = answered(table[:3], lambda _: {"mentions": said}, book.preset(several=True, tone=True))
    path = result.to_excel(tmp_path / "out.xlsx", indicators=True)
    result.import_checks(
        edited(path, {(1, "mentions.code=food"): 0, (2, "mentions.code=price"): 1})
    )
    added = {"code": "price", "tone": None}
    assert result.final["mentions"].tolist() == [said[1:], [*said, added], said]
    with pytest.raises(ToolkitError, match="does not say which code it is for"):
        result.import_checks(edited(path, {(3, "mentions.tone=neutral"): 1}))


def test_edits_of_the_columns_of_complaints_and_praise_are_taken(table, tmp_path):
    preset = Codebook(["food", "staff"]).edit("food", net="Menu").preset(several=True, tone=True)
    bad_food = {"code": "food", "tone": "negative"}
    result = answered(table[:4], lambda _: {"mentions": [bad_food]}, preset)
    path = result.to_excel(tmp_path / "out.xlsx", indicators=True)
    edits = {(1, "complaints=food"): 0, (1, "praise=food"): 1, (2, "complaints=staff"): 1}
    result.import_checks(edited(path, edits | {(3, "complaints=food"): 0}))
    assert result.final["mentions"].tolist() == [
        [bad_food | {"tone": "positive"}],
        [bad_food, bad_food | {"code": "staff"}],
        [bad_food | {"tone": "neutral"}],
        [bad_food],
    ]
    with pytest.raises(ToolkitError, match="does not say which code it is for"):
        result.import_checks(edited(path, {(4, "complaints:net=Menu"): 0}))


def test_a_complaint_that_two_fields_make_up_is_not_edited_in_silence(table, tmp_path):
    fields = {
        "category": {"type": "enum", "values": ["food", "staff"]},
        "feeling": {"type": "enum", "values": ["positive", "negative"]},
    }
    answer = {"category": "food", "feeling": "negative"}
    result = answered(table[:2], lambda _: answer, Preset("Judge it.", fields))
    path = result.to_excel(tmp_path / "out.xlsx", indicators=True)
    assert len(result.import_checks(path)) == 0
    with pytest.raises(ToolkitError, match="edit feeling instead"):
        result.import_checks(edited(path, {(1, "complaints=food"): 0}))


def test_an_spss_file_is_not_taken_for_checks(result, tmp_path):
    with pytest.raises(ToolkitError, match="SPSS file cannot be imported"):
        result.import_checks(result.to_spss(tmp_path / "out.sav"))


@pytest.mark.parametrize("how", ["to_excel", "to_csv", "to_json"])
@pytest.mark.parametrize("grown", [False, True])
def test_random_checks_stay_random_on_another_machine(how, grown, tmp_path, monkeypatch):
    check(answered(reviews()).review("mood", size=50, seed=4))
    table = reviews(300 if grown else 200)
    result = answered(table)
    check(result.review("mood", size=50, seed=4))
    result.correct("mood", {9: "mixed", 10: "mixed", 19: "mixed"})
    shares, random = result.shares("mood"), result.evaluate("mood").checked
    suffix = how.removeprefix("to_").replace("excel", "xlsx")
    path = getattr(result, how)(tmp_path / f"out.{suffix}")
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "elsewhere"))
    again = answered(table)
    again.import_checks(path)
    assert again.evaluate("mood").checked == random
    pd.testing.assert_frame_equal(again.shares("mood"), shares)
    assert again.review("mood", size=50).checked == 50
    assert len(again.import_checks(path)) == 0


def test_a_sample_does_not_survive_the_deletion_of_its_rows(result, table, tmp_path, monkeypatch):
    check(result.review("mood", size=200))
    rows = pd.read_csv(path := result.to_csv(tmp_path / "out.csv"))
    rows[rows["mood.review"] == "corrected"].to_csv(path, index=False)
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "elsewhere"))
    again = answered(table)
    again.import_checks(path)
    assert again.shares("mood")["share"].tolist() == [0.5, 0.3, 0.2]


def test_our_own_json_can_be_edited_and_other_json_is_explained(result, tmp_path):
    path = result.to_json(tmp_path / "out.json")
    assert len(result.import_checks(path)) == 0
    content = json.loads(path.read_bytes())
    content["rows"][8]["mood"] = "mixed"
    path.write_text(json.dumps(content), encoding="utf-8")
    result.import_checks(path)
    assert corrections(result) == {9: "mixed"}
    path.write_text("[1, 2]", encoding="utf-8")
    with pytest.raises(ToolkitError, match="a file that to_json wrote"):
        result.import_checks(path)


def test_joined_files_are_corrected_where_a_row_number_is_unambiguous(table, tmp_path):
    table[:5].to_csv(tmp_path / "a.csv", index=False)
    table[5:15].to_csv(tmp_path / "b.csv", index=False)
    result = answered(pd.concat(toolkit.read_table(tmp_path / f"{n}.csv") for n in "ab"))
    result.correct("mood", {11: "bad"})
    assert result.final["mood"].iloc[-1] == "bad"
    with pytest.raises(ToolkitError, match=r"Several rows have the row_number 2.*ignore_index"):
        result.correct("mood", {2: "bad"})
    with pytest.raises(ToolkitError, match="ignore_index"):
        result.import_checks(result.to_excel(tmp_path / "out.xlsx"))
