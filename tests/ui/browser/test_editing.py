"""Setting up: reading a file, and edits of a question or a codebook, none of which may be lost."""

import shutil

import pandas as pd
import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

import toolkit
from tests.echo import until
from tests.ui.lab import reviews, sheet


@pytest.mark.long
def test_no_edit_of_a_question_is_lost_or_saved_over_another(user):
    user.open(reviews(3))
    user.tab("Question")
    user.click("A preset")
    user.choose("Preset", "of my own")
    user.box("Prompt").fill("Sort {text}")
    user.box("Allowed values").press_sequentially("late, very\nrude\n")
    user.sees("Write {row_json} where the row should go")
    user.click("Add a field")
    user.sees("Give every answer field a name")
    user.box("Prompt").fill("Sort the row.")
    user.box("Description").fill("Mine")
    user.box("Language of free text").fill("German")
    user.choose("Preset", "^sentiment$")
    user.no_longer_sees("Give every answer field a name")
    user.choose("Preset", "of my own")
    user.sees("Give every answer field a name")
    user.box("Name").last.fill("why")
    user.box("Your own preset's name").fill("mine")
    user.button("Save as preset").dblclick()
    user.sees("Saved as presets")
    saved = toolkit.load_preset(path := user.folder / "presets/mine.yaml")
    assert (saved.prompt, saved.description, saved.language) == ("Sort the row.", "Mine", "German")
    assert saved.expected_json["answer"]["values"] == ["late, very", "rude"]

    user.box("Prompt").fill("Another.")
    user.button("Save as preset").dblclick()
    user.sees("There is a preset called mine already")
    assert toolkit.load_preset(path) == saved
    shutil.copy(path, path.with_stem("theirs"))
    user.click("Replace it")
    until(lambda: toolkit.load_preset(path).prompt == "Another.")
    user.come_back()
    user.choose("Preset", "theirs")
    expect(user.box("Prompt")).to_have_value("Sort the row.")
    expect(user.box("Your own preset's name")).to_have_value("")
    user.python("assert bench.question.preset.name == 'theirs'")


@pytest.mark.long
def test_each_reading_control_changes_just_its_own_thing(user):
    path = user.folder / "export.csv"
    lines = [
        "Export",
        "Of today",
        "id;text;day",
        "1;ok;01/02/2026",
        "2;Да;03/04/2026",
        "",
        "Source: us",
    ]
    path.write_bytes("\n".join(lines).encode("cp1251"))
    user.open(path)
    user.unfold("Is the file misread?")
    user.enter("Header row", "3")
    user.enter("Encoding", "cp1251")
    user.sees("Да")
    user.sees("2 rows, 3 columns")
    expect(user.box("Header row")).to_have_value("3")
    user.choose("Dates", "day first")
    user.sees("2026-04-03")
    user.choose("Separator", "bar")
    user.sees("id;text;day")
    user.no_longer_sees("header_row")

    book = Workbook()
    for cells in (["id", "text"], [1, "shown"], [2, "tucked away"], [3, "shown too"]):
        book.active.append(cells)
    book.active.row_dimensions[3].hidden = True
    book.save(user.folder / "filtered.xlsx")
    user.enter("or type its path", "filtered.xlsx")
    user.sees("“Read hidden rows”")
    user.box("Read hidden rows").check()
    user.sees("tucked away")


@pytest.mark.long
def test_groups_say_what_they_keep_and_get_past_a_bad_date(user, provider):
    dates = ["2026-01-05", "2026-02-05", "soon"] + ["2026-02-06"] * 9
    user.prepare(reviews(12).assign(date=dates, shop="north"), provider, keep=["date", "shop"])
    user.start()
    user.click("See the report")
    user.sees("1 row of “date” cannot be read as a date: row 4, “soon”")
    user.click("Count them as blank")
    user.sees("12 of 12 rows done")

    user.tab("Columns")
    user.choose("One answer for each group of", "date: month")
    user.sees("row 4, “soon”")
    user.click("Count them as blank")
    user.sees("3 groups of 1 to 10 rows")
    user.sees("a group can keep only what it is grouped by: “date:month”")
    user.tab("Question")
    user.choose("Preset", "group_summary")
    user.tab("Run")
    user.click("Try on 5")
    user.sees("Finished: 3 of 3 groups")
    user.start()
    user.click("See the report")
    groups = sheet(user.download("Workbook"))
    assert sorted(groups["group_size"]) == [1, 1, 10]

    # The provider's made-up quotes are in no row, so each was rejected.
    assert groups["quotes"].isna().all()
    user.click("Rows")
    user.sees("the model gave no exact quote")
    user.no_longer_sees("null")
    user.run("display(bench.result)\nbench")
    shown = user.page.locator(".jp-OutputArea-output").first
    expect(shown).to_contain_text("the model gave no exact quote")
    expect(shown).not_to_contain_text("null")


@pytest.mark.long
def test_a_codebook_is_edited_in_the_panel_and_in_its_file(user, provider):
    path = user.folder / "book.xlsx"

    def save(*codes):
        with pd.ExcelWriter(path) as writer:
            pd.DataFrame({"note": ["Ours"]}).to_excel(writer, sheet_name="About", index=False)
            pd.DataFrame({"code": codes}).to_excel(writer, sheet_name="Codes", index=False)
        user.come_back()

    user.prepare(reviews(4), provider)
    save("late", "lost", "rude")
    user.use_codebook(path)
    user.sees("If the codes are on another sheet, choose it")
    user.choose("Sheet", "Codes")
    expect(user.box("Code")).to_have_count(3)
    user.tab("Run")
    user.start()
    user.sees("4 are in the cache")

    save("late", "lost", "rude", "price")
    user.sees("A file has changed since the estimate")
    user.python("bench.run.start()")  # as a click does that was already on its way
    user.click("Estimate again")
    user.sees("0 are in the cache")
    save("late", "late")
    user.click("Estimate again")
    user.start()
    user.sees("would be in the book twice")
    assert len(provider.requests) == 4

    save("late", "lost", "rude", "price")
    user.tab("Question")
    user.box("Code").first.fill("rude")
    user.box("Code").first.press("Enter")
    user.sees("would be in the book twice")
    expect(user.box("Code").first).to_have_value("late")
    user.box("Tick late").check()
    user.box("Tick lost").check()
    user.box("Code").first.fill("delivery")
    user.click("Merge ticked")
    expect(user.box("Code")).to_have_count(3)
    expect(user.box("Code").first).to_have_value("delivery")

    save("taste")
    user.click("Replace my edits")
    expect(user.box("Code")).to_have_count(1)
    user.click("Undo")
    user.enter("A new code", "noise")
    expect(user.box("Code")).to_have_count(4)
    codes = sheet(user.download("Download"), 0)["code"].tolist()
    assert codes == ["delivery", "rude", "price", "noise"]


@pytest.mark.long
def test_restoring_keeps_the_new_work_and_the_new_file(user):
    book = user.folder / "codes.csv"
    book.write_text("code\nlate\nrude\n")
    user.open(reviews(3).assign(shop="north"))
    user.tab("Columns")
    user.tick("text")
    user.tick("shop", "Keep in report")
    user.use_codebook(book)
    expect(user.box("Code")).to_have_count(2)

    user.open(reviews(5).assign(**{"Your age?<br>In years": 30}))
    user.sees("Your age? In years")
    user.tab("Question")
    user.click("A preset")
    user.box("Prompt").fill("My new question")
    user.tab("Data")
    user.click("Restore my choices")
    user.sees("The table that you had just chosen stays")
    user.sees("5 rows, 2 columns")
    user.sees("This table has no column “shop”")
    book.write_text("code\nlate\nrude\nprice\n")
    user.tab("Question")
    expect(user.box("Code")).to_have_count(3)
    assert "codes.csv" in user.box("Codebook file, with a column “code”").input_value()

    tabs = user.panel.locator(".lm-TabBar-tabLabel")
    for width in (1000, 820):
        user.page.set_viewport_size({"width": width, "height": 768})
        assert tabs.evaluate_all("all => all.every((tab) => tab.scrollWidth <= tab.clientWidth)")
    user.python("bench.question.codes.edit(toolkit.Codebook([*'abcdefghij']))")
    pager, undo = user.box("Previous page").bounding_box(), user.button("Undo").bounding_box()
    assert pager["y"] >= undo["y"] + undo["height"] or pager["x"] >= undo["x"] + undo["width"]

    user.tab("Data")
    user.click("Restore my choices")
    user.tab("Question")
    expect(user.box("Prompt")).to_have_value("My new question")
