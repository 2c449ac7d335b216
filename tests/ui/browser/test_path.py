"""The main path: a first brief, its themes, teaching, checks, a study, and a better prompt."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect
from pptx import Presentation

import toolkit
from tests.improving.test_improve import BOOK, RULE, Model, parcels
from tests.reader import Reader
from tests.results import test_new_topics as shop
from tests.test_discovery_by_reading import remarks
from tests.ui.lab import sheet

TOPICS = {
    "parcel": ["The parcel came late", "Delivery took weeks", "The courier lost my parcel"],
    "coffee": ["The coffee tastes bitter", "Their coffee was cold", "I love this espresso"],
    "password": ["I forgot my password", "The password reset fails", "I cannot log in"],
}


def tickets():
    tails = [f"{day} {week}." for day in ("on Monday", "on Friday", "again") for week in "ABCD"]
    rows = [(f"{t} {tail}", name) for name in TOPICS for t in TOPICS[name] for tail in tails]
    table = pd.DataFrame(rows, columns=["text", "desk"])
    return table.assign(id=range(len(table)), stars=table["desk"].map(len) - 4)


def test_a_first_brief_then_its_themes_teaching_and_checks_by_keyboard_alone(user):
    table = tickets()
    links = [f"https://example.org/tickets/{number}" for number in range(len(table))]
    user.open(table.assign(link=links, ticket_id=table.index % 3, team=table["desk"].str.upper()))
    user.panel.get_by_role("tab", name="Data").focus()
    user.key_to("Make a first brief", "Enter")
    user.sees("Are these the right columns?")
    user.key_to("Make the brief", "Enter")
    user.sees("Draft: ")
    user.sees("Complaints")
    user.sees("Nothing leaves this machine")
    user.python("assert bench.report.settings == {'by': ['desk'], 'score': 'stars'}")

    user.key_to("Teach it", "Enter")
    user.sees("Is this about")
    for count, key in enumerate("yns", 1):
        user.page.keyboard.press(key)
        user.sees(re.compile(f"{count} answers?, each saved"))
    user.page.keyboard.press("u")
    user.sees("2 answers, each saved")
    user.key_to("Code the rows again", "Enter")
    user.sees("0 of 100 checked")
    expect(user.panel.locator("mark:visible").first).to_be_visible()
    user.key_to("Tone of", "y")  # a menu of tones does not swallow the key
    user.sees("1 of 100 checked")
    assert user.panel.evaluate("panel => panel.contains(document.activeElement)")
    expect(user.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(1)

    user.panel.get_by_role("tab", name="Check").focus()
    user.python("bench._go('Report')")  # as the end of a run does
    expect(user.panel.get_by_role("tab", name="Report")).to_be_focused()
    user.unfold("Title, focus")
    user.enter("Title", "Our help desk")
    user.box("Focus on").select_option(index=1)
    user.sees("Draft: Our help desk")
    assert "Our help desk" in user.download("Brief").read_text(encoding="utf-8")
    assert "Our help desk" in Presentation(user.download("Slides")).slides[0].shapes.title.text
    assert len(pd.ExcelFile(user.download("Tables"), engine="openpyxl").sheet_names) > 1
    assert len(toolkit.read_table(user.download("SPSS"))) == 108

    user.tab("Show as code")
    user.sees("toolkit.discover(table")
    user.python(f"{user.code()}\nassert len(result.frame) == 108 and found.overview.title")

    user.tab("Report")
    user.click("Edit the themes")  # it is still offered after one check
    user.panel.locator("button.rs-size:visible").first.click()
    user.sees("as coded in the last run")
    expect(user.panel.locator(".rs-theme-row mark").first).to_be_visible()
    example = user.panel.locator(".rs-example:visible").first
    removed = example.inner_text().strip()
    example.get_by_role("button").click()
    expect(example).not_to_contain_text(removed)
    user.sees("as the matcher would code them")
    user.panel.locator(".rs-primary:visible", has_text="Find the themes").click()
    user.click("Replace my edits")
    expect(example).to_contain_text(removed)
    user.click("Undo")
    expect(example).not_to_contain_text(removed)

    user.enter("A new code", "Refunds")
    user.tab("Teach")
    user.sees("This run was made with earlier choices")
    user.click("Run again")
    expect(user.panel.locator(".rs-lessons:visible")).to_contain_text("Refunds")
    user.no_longer_sees("made with earlier choices")


@pytest.mark.long
def test_a_prompt_is_improved_and_its_question_goes_into_a_study(user, provider):
    Model(provider)
    book = toolkit.Codebook(BOOK).save(user.folder / "book.csv")
    user.prepare(parcels(100), provider)
    user.use_codebook(book)
    user.box("Several codes a row").uncheck()
    user.box("The tone of each").uncheck()
    user.tab("Run")
    user.start()
    user.sees("Finished: 100 of 100")
    user.tab("Check")
    user.click("Improve")
    user.sees(re.compile("needs.*checks"))
    user.python("""review = bench.reviewer.review
for at in range(100):
    review.record(at, "late" if "delayed" in review.item(at).cells["text"] else "lost")""")
    user.click("Improve")
    user.sees("It draws on the budget")
    user.click("Go ahead")
    user.sees(RULE)
    user.click("Use these instructions")
    user.start()
    user.sees("Finished: 100 of 100")
    user.python(f"assert {RULE!r} in bench.question.codes.book['lost'].guidance")

    user.tab("Study")
    user.box("or type a folder, to open or create").fill("parcels")
    user.click("Create")
    user.box("Name of the question").fill("trouble")
    user.box("Name of the wave").fill("Spring")
    user.click("Add the question")
    user.sees("100 of 100 rows")
    user.tab("Data")
    parcels(9, " in June").to_csv(user.folder / "june.csv", index=False)
    user.enter("or type its path", "june.csv")
    user.sees("9 rows")
    user.tab("Study")
    user.box("Name of the wave").fill("Summer")
    paid = len(provider.requests)
    user.click("Add the wave")
    user.sees("9 requests")
    assert len(provider.requests) == paid
    user.click("Run “Summer”")
    user.sees("9 of 9 rows")
    assert len(provider.requests) == paid + 9
    assert len(sheet(user.download("Workbook"), 0)) == 109
    user.box("Report on trouble").click()
    user.sees("109 of 109 rows done")
    user.no_longer_sees("made with earlier choices")


@pytest.mark.long
def test_a_language_model_finds_themes_only_after_its_cost_is_accepted(user, provider):
    Reader(provider)
    user.open(remarks())
    user.tab("Columns")
    user.tick("text")
    user.choose_endpoint(provider)
    user.tab("Question")
    user.unfold("Steer the search")
    user.choose("Found by", "under Model")
    find = user.panel.locator(".rs-primary:visible", has_text="Find the themes")
    find.click()
    user.sees(re.compile(r"about \d+ requests\. Cost: \$0\.0"))
    user.tab("Model")  # another model may cost more
    user.tab("Question")
    user.no_longer_sees("Go ahead")
    find.click()
    user.sees("Go ahead")
    assert not provider.requests
    user.click("Go ahead")
    user.sees("Found 4 themes")
    paid = len(provider.requests)
    user.click("Find new ones")
    user.click("Not now")
    expect(find).to_be_visible()
    assert len(provider.requests) == paid


@pytest.mark.long
def test_next_month_is_compared_and_its_new_topic_joins_the_study(user, provider):
    provider.script = shop.coded_by_words
    user.prepare(shop.month(1), provider)
    user.use_codebook(toolkit.Codebook(shop.BOOK).save(user.folder / "book.csv"))
    user.box("Several codes a row").uncheck()
    user.box("The tone of each").uncheck()
    user.tab("Run")
    user.start()
    user.sees("Finished: 90 of 90")
    user.tab("Study")
    user.box("or type a folder, to open or create").fill("shop")
    user.click("Create")
    user.box("Name of the question").fill("topics")
    user.box("Name of the wave").fill("May")
    user.click("Add the question")
    user.sees("90 of 90 rows")

    user.tab("Data")
    shop.month(2, "new").to_csv(user.folder / "june.csv", index=False)
    user.enter("or type its path", "june.csv")
    user.sees("120 rows")
    provider.script = lambda r: shop.coded_by_words(r) if "Payments" in r.prompt else None
    user.python("""from dataclasses import replace
other_question = replace(bench.analysis, preset=toolkit.Codebook(["yes", "no"]))
other_question.run(bench.table[:3])
other_question.run(bench.table)
bench.analysis.run(bench.table)""")
    user.tab("Run")
    user.start()
    user.click("See the report")
    user.unfold("Title, focus")
    earlier = user.box("Compare with an earlier run")
    expect(earlier.locator("option")).to_have_text(["(nothing)", re.compile(r"90\sof\s90")])
    earlier.select_option(index=1)
    user.sees("Add it as a theme")
    user.tab("Check")
    rival = user.box("Compare with another run of the same question and table")
    expect(rival.locator("option")).to_have_text(["", re.compile(r"120\sof\s120")])
    rival.select_option(index=1)
    user.sees("the two agree on 100")

    user.tab("Study")
    user.box("Name of the wave").fill("June")
    user.click("Add the wave")
    user.click("Run “June”")
    user.click("Add it as a theme")
    user.sees("'May', 'June' will be coded again")
    expect(user.box("Code").last).to_have_value(re.compile("^Voucher"))
    user.no_longer_sees("The study is up to date")

    study = toolkit.Study(user.folder / "shop")
    user.box("Remove the wave May").click()
    user.click("Keep it")
    user.box("Remove the wave June").click()
    user.sees("Remove the wave “June”?")
    assert study.waves == ["May", "June"]
    user.click("Remove it")
    user.sees("Removed “June”")
    assert study.waves == ["May"]
    user.box("Report on topics").click()
    user.sees("90 of 90 rows done")
    user.tab("Study")
    user.box("Remove the question topics").click()
    user.click("Remove it")
    user.sees("This study has no question yet")
    user.python("assert bench.result is None")
