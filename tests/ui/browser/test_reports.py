"""The report and the checks: figures that lead to their rows, corrections and downloads."""

import os
import re
import subprocess

import pandas as pd
import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from tests.provider import KEY
from tests.ui.lab import reviews, sheet


def test_the_report_leads_to_rows_and_takes_corrections(user, provider, tmp_path):
    table = reviews(360).assign(
        shop=["north", "south", "west"] * 120,
        town=[f"town {number % 120}" for number in range(360)],
        date=[f"2026-0{1 + number // 120}-28" for number in range(360)],
        rating=[1, 5, 4, 2, 5, 4] * 60,
        w=[2, 1, 1] * 120,
    )
    north = set(table["text"][table["shop"] == "north"])
    moods = {True: {"sentiment_label": "negative"}, False: {"sentiment_label": "positive"}}
    provider.script = lambda request: moods[request.data["text"] in north]
    user.prepare(table, provider, keep=table.columns[1:], preset="sentiment_only")
    user.click("Try on 5")
    user.sees("Finished: 5 of 5")
    user.start()
    user.click("See the report")
    user.sees("360 of 360 rows done")
    user.python(
        "assert bench.report.settings == dict(by=['shop'], over='date:month', score='rating')"
    )
    user.bar("negative").click()
    user.sees("120 rows behind")
    user.click("Correct")
    user.box("Sentiment").select_option("neutral")
    user.sees("corrected; it was negative")
    rows = sheet(user.download("Download these rows"))
    assert (len(rows), rows["sentiment_label.final"][0]) == (120, "neutral")
    user.click("Findings")
    expect(user.bar("negative")).to_contain_text("33% 119")
    user.unfold("Title, focus")
    user.choose("Weight", "^w$")
    expect(user.bar("negative")).to_contain_text("50% 119 unweighted")
    user.choose("Weight", "nothing")
    user.choose("Only where", "shop")
    user.choose("is", "south")
    expect(user.bar("positive")).to_contain_text("100% 120")
    user.choose("Only where", "nothing")

    user.click("Breakdown")
    expect(user.panel.locator(".rs-trends img")).to_have_count(3)
    user.panel.locator("th button", has_text="negative").click()
    expect(user.panel.locator("th[aria-sort]")).to_contain_text("negative")
    # Since the correction, the gap in "positive" is the wider one, and "negative" only mirrors it.
    north_line = user.panel.locator(".rs-heat tr").nth(2).locator("td")
    expect(north_line).to_have_text(["north", "120", "0% ▼", "99%", "0.8%"])
    user.choose("Break down by", "^town")
    user.sees("1–12 of 120")
    user.sees("3*")
    user.enter("Least base", "2")
    user.no_longer_sees("3*")
    user.panel.locator(".rs-heat td button", has_text="100%").first.click()
    user.sees("3 rows behind")

    book = pd.read_excel(user.download("Workbook"), sheet_name=None, engine="openpyxl")
    user.tab("Check")
    for typed, said in (
        (["so-so", "meh"], "2 cells need"),
        (["Neutral", "positive"], "1 corrected"),
    ):
        book["results"].loc[[1, 2], "sentiment_label"] = typed
        with pd.ExcelWriter(tmp_path / "edited.xlsx") as writer:
            for name, frame in book.items():
                frame.to_excel(writer, sheet_name=name, index=False)
        user.upload(tmp_path / "edited.xlsx")
        user.sees(said)
    user.tab("Report")
    user.click("Findings")
    expect(user.bar("neutral")).to_contain_text("2")


def test_lists_are_checked_with_toggles_and_the_figures_say_what_they_count(user, provider):
    book = user.folder / "book.csv"
    book.write_text("code\nlate\nrude\nprice\n")
    mention = {"code": "late", "tone": "negative", "quote": "of the shop"}
    provider.script = lambda request: {"mentions": [mention]}
    user.prepare(reviews(60).assign(mentions="theirs"), provider)
    user.use_codebook(book)
    user.box("A quote for each").check()
    user.tab("Columns")
    user.box("Keep in report: text").uncheck()
    user.tab("Run")
    user.start()
    user.sees("Finished: 60 of 60")
    user.tab("Question")
    expect(user.box("Rows of late")).to_have_text("60")

    user.tab("Check")
    expect(user.panel.locator("mark:visible")).to_have_text("of the shop")
    for code in ("rude", "price", "late"):
        user.click(code)
    user.box("Tone of rude").select_option(label="positive and negative")
    user.tab("Report")
    user.tab("Check")
    expect(user.panel.locator(".rs-chip.rs-on:visible > button")).to_have_text(["rude", "price"])
    user.click("Confirm this list")  # a key is ignored in the moment that the row is drawn anew
    user.sees("1 of 60 checked")
    user.page.keyboard.press("s")
    user.sees("2 of 60 checked")
    user.no_longer_sees("Compare with another run")
    user.python("""review = bench.reviewer.review
assert [m["tone"] for m in review.item(0).checked] == ["neutral", "positive", "negative"]
for at in range(2, 32):
    review.record(at, review.item(at).answer if at % 2 else ["price (negative)"])""")

    user.tab("Report")
    expect(user.bar("late")).to_contain_text("44 as coded")
    user.bar("rude").click()
    user.sees("1 row behind")
    user.sees(re.compile("Review \\d+ of the shop"))
    user.click("Correct")
    user.box("Tone of rude").select_option(label="neutral")
    user.click("Done")
    user.sees("rude (neutral)")
    coded = pd.read_csv(user.download("My file, coded"))
    assert list(coded) == ["text", "mentions", "new_mentions"]

    workbook = load_workbook(path := user.download("Workbook"))
    head, *rows = workbook["results"].iter_rows()
    uncorrected = next(r for r in rows if not re.search("price|rude", str([c.value for c in r])))
    uncorrected[[cell.value for cell in head].index("mentions")].value += "\nrude (positive)"
    workbook.save(path)
    user.tab("Check")
    user.upload(path)
    user.sees(re.compile(r"mentions: added 'rude \(positive\)'\.$"))


@pytest.mark.long
def test_what_is_shown_is_current_and_a_reopened_run_can_be_repeated(user, provider, tmp_path):
    path = user.prepare(reviews(5), provider, preset="sentiment_only", model="reopened")
    user.start()
    user.sees("Finished: 5 of 5")
    user.tab("Check")
    user.panel.locator(".rs-suggested:visible").dblclick(delay=150)
    user.sees("100.0% right")
    user.python("assert bench.reviewer.review.checked == 1")

    user.tab("Data")
    reviews(7).to_csv(path, index=False)
    (user.folder / "added.csv").write_text("text\nNew\n")
    user.come_back()
    user.sees("7 rows")
    expect(user.box("Pick a file")).to_contain_text("added.csv")
    user.tab("Run")
    user.sees("5 are in the cache")
    user.no_longer_sees("Finished: 5 of 5")
    user.tab("Report")
    user.sees("This run was made with earlier choices")

    user.run()
    user.tab("Report")
    user.choose("Run", "reopened")
    user.sees("5 of 5 rows done")
    user.tab("Show as code")
    user.python(f"import os\nos.environ['MODEL_API_KEY'] = {KEY!r}\n{user.code()}")
    assert len(provider.requests) == 7
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    # A new terminal is in another folder, and the project's Python is not on its PATH.
    terminal = {"PATH": os.defpath, "MODEL_API_KEY": KEY, "ROWSIGHT_HOME": user.folder / "store"}
    command = user.panel.locator(".rs-shell").inner_text()
    subprocess.run(command, shell=True, cwd=tmp_path, env=os.environ | terminal, check=True)
    assert len(sheet(user.folder / "output/answers.xlsx")) == len(provider.requests) == 7


@pytest.mark.long
def test_long_names_that_start_alike_can_be_told_apart(user, provider):
    stem = "Thinking about your most recent visit to one of our stores, how would you rate the"
    parts = [f"{thing} {n}" for thing in ("parking", "staff", "prices") for n in range(5)]
    table = reviews(8).assign(**{f"{stem} {part}?": ["good", "bad"] * 4 for part in parts})
    user.prepare(table, provider, preset="sentiment_only")
    user.tab("Columns")
    user.click("Keep all")
    user.box("Find a column").fill("rate prices 3")
    user.sees(f"{stem} prices 3?")
    expect(user.panel.locator(".rs-column:not(.rs-head)")).to_have_count(1)
    user.tab("Run")
    user.start()
    user.click("See the report")
    user.sees("8 of 8 rows done")
    options = user.box("Break down by").locator("option").all_inner_texts()
    assert len({option[:14] for option in options}) == len(options) > 15
    user.click("Rows")
    first = user.panel.locator(".rs-result").first
    expect(first).to_contain_text(re.compile(r"Row 2\s+Sentiment.*Review 0.*15 more columns", re.S))
