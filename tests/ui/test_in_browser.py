"""The workbench in JupyterLab and Chromium: what it does, then steps off the straight path."""

import json
import re
import shutil
import threading
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from playwright.sync_api import expect

import toolkit
from tests.echo import until
from tests.provider import KEY, completion
from tests.ui.lab import reviews, sheet

MARKUP = '<img src=x onerror="window.ran = true"><b>bold</b>'
TOPICS = {
    "parcel": ["The parcel came late", "Delivery took weeks", "The courier lost my parcel"],
    "coffee": ["The coffee tastes bitter", "Their coffee was cold", "I love this espresso"],
    "password": ["I forgot my password", "The password reset fails", "I cannot log in"],
}


def test_from_an_upload_to_a_downloaded_workbook(user, provider, tmp_path):
    texts = [MARKUP, *(f"Review {number}, from a{number}@example.org" for number in range(1, 60))]
    table = pd.DataFrame({"text": texts, "shop": ["north", MARKUP] * 30, MARKUP: "unsent"})
    table.to_excel(tmp_path / "mine.xlsx", index=False, engine="openpyxl")
    allowed = threading.Event()

    def script(request):
        if len(provider.requests) > 6:
            allowed.wait(100)
        refused = request.data["text"].startswith("Review 47,")
        return completion(None, refusal=MARKUP) if refused else None

    provider.script = script
    user.run()
    user.upload(tmp_path / "mine.xlsx")
    user.sees("60 rows, 3 columns")
    user.tab("Columns")
    user.tick("text")
    expect(user.box("Keep in report: text")).to_be_checked()
    user.tick("text", "Redact")
    user.tick("shop", "Keep in report")
    user.tab("Question")
    user.box("Exactly what is sent for row").fill("3")
    user.sees("Review 1, from [email]")
    user.choose_endpoint(provider)
    user.box("Most calls at once").fill("2")
    user.box("Longest answer, tokens").fill("321")
    user.box("Extra settings, as JSON").fill('{"top_p": 0.5}')
    user.sees("Sends “text” redacted to 127.0.0.1")

    user.tab("Run")
    user.click("Start")
    user.sees("Finished last")
    user.click("Pause")
    user.sees("Paused")
    calls = len(provider.requests)
    allowed.set()
    user.sees(f"Paused: {calls} of 60")
    user.settle("bench.run.job._engine.asker._calls")  # no row is left in line for a call
    assert len(provider.requests) == calls < 12
    user.click("Resume")
    user.sees("Finished: 59 of 60")
    user.tab("Report")
    user.sees(f"1 failed: The model refused: {MARKUP}")
    user.tab("Run")
    provider.script = lambda request: None
    user.click("Retry failed")
    user.sees("Finished: 60 of 60")
    last = provider.requests[-1]
    assert len(provider.requests) == 61
    assert not any("@example" in r.prompt or "unsent" in r.prompt for r in provider.requests)
    assert last.headers["authorization"] == f"Bearer {KEY}"
    assert (last.body["top_p"], 321 in last.body.values()) == (0.5, True)

    user.tab("Check")
    user.choose("Answer field", "Sentiment")
    for count in range(3):
        user.sees(f"{count} of 60 checked")
        user.panel.locator(".rs-suggested:visible").click()
    user.sees("100.0% right")
    user.no_longer_sees("sentiment_label")

    user.tab("Report")
    user.sees("That takes 27 more")
    user.no_longer_sees("sentiment_label")
    for view in ("Breakdown", "Rows"):
        user.click(view)
        user.sees(MARKUP)
    book = user.download("Workbook")
    assert sheet(book)["text"][0] == MARKUP
    assert "breakdown" in pd.ExcelFile(book, engine="openpyxl").sheet_names
    assert len(json.loads(user.download("Raw JSON").read_bytes())["rows"]) == 60
    assert "sentiment_label" in sheet(user.download("My file, coded"), 0)

    user.tab("Show as code")
    user.sees("papermill notebooks/batch.ipynb")
    user.command("docmanager:save")
    until(lambda: "widget-state" in user.notebook.read_text(encoding="utf-8"))
    files = [path for path in user.folder.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert user.page.evaluate("window.ran") is None
    assert user.panel.locator("b, img").count() == 0


def test_from_themes_to_a_brief_with_no_key(user):
    tails = [f"{day} {week}." for day in ("on Monday", "on Friday", "again") for week in "ABCD"]
    rows = [(f"{t} {tail}", name) for name in TOPICS for t in TOPICS[name] for tail in tails]
    user.open(pd.DataFrame(rows, columns=["text", "desk"]))
    user.tab("Columns")
    user.tick("text")
    user.click("Keep all")
    user.tab("Question")
    user.click("Find the themes for me")
    user.box("How many").fill("3")
    user.panel.locator(".rs-primary:visible", has_text="Find the themes").click()
    user.sees("Found 3 themes")
    expect(user.panel.locator(".rs-example").first).to_contain_text(re.compile("day|again"))
    user.box("Code").first.fill("the largest")
    user.box("Code").first.press("Enter")
    expect(user.box("Tick the largest")).to_be_visible()
    user.tab("Model")
    user.click("The matcher")
    user.sees("Nothing leaves this machine")
    user.tab("Run")
    user.click("Start")
    user.click("See the report")
    user.sees("Nobody has checked these answers")
    user.sees("“the largest” is more common where desk is")
    assert "the largest" in user.download("Brief").read_text(encoding="utf-8")

    user.tab("Check")
    user.choose("Which rows", "least sure")
    user.settle("bench.reviewer.notice.background.wanted")
    user.python("""sure = bench.result.numbered().set_index("row_number")["confidence"]
assert sure[bench.reviewer.review.item(0).row_number] == sure.min()""")
    user.tab("Show as code")
    user.sees("toolkit.discover(table")
    user.python(f"{user.code()}\nassert result.frame.equals(bench.result.frame)")


def test_a_codebook_is_edited_and_its_lists_are_checked(user, provider, tmp_path):
    (tmp_path / "book.csv").write_text("code,definition\nlate,Slow\nlost,\nrude,\nprice,\n")
    provider.script = lambda request: {"mentions": [{"code": "late", "tone": "negative"}]}
    user.prepare(reviews(12), provider)
    user.tab("Question")
    user.click("Use my codebook")
    user.upload(tmp_path / "book.csv")
    user.box("Tick late").check()
    user.box("Tick lost").check()
    user.click("Merge ticked")
    expect(user.box("Code")).to_have_count(3)
    user.box("Tick price").check()
    user.click("Drop ticked")
    expect(user.box("Code")).to_have_count(2)
    user.click("Undo")
    user.enter("A new code", "taste")
    expect(user.box("Code")).to_have_count(4)
    user.box("Several codes a row").check()
    user.box("The tone of each").check()
    assert sheet(user.download("Download"), 0)["code"].tolist() == [
        "late",
        "rude",
        "price",
        "taste",
    ]
    user.tab("Run")
    user.click("Start")
    user.click("See the report")
    user.sees("“late” comes up in 100% of rows")
    user.tab("Question")
    expect(user.panel.locator(".rs-size").first).to_have_text("12")

    user.tab("Check")
    user.panel.locator("summary:visible", has_text="Add a value").click()
    user.click("rude")
    user.box("Tone of rude").select_option(label="positive")
    user.box("Remove late").click()
    expect(user.box("Remove late")).to_have_count(0)
    user.click("Confirm this list")
    user.sees("1 of 12 checked")
    user.click("Can't tell")
    user.sees("2 of 12 checked")
    user.python("assert [{'code': 'rude', 'tone': 'positive'}] in [*bench.result.final.mentions]")
    user.tab("Report")
    user.panel.locator(".rs-bar", has_text="rude").click()
    user.sees("1 row behind")
    user.click("Correct")
    user.box("Tone of rude").select_option(label="neutral")
    user.click("Done")
    user.sees("rude (neutral)")


def test_the_report_leads_to_rows_and_takes_corrections(user, provider, tmp_path):
    table = reviews(360).assign(
        shop=["north", "south", "west"] * 120,
        town=[f"town {number % 120}" for number in range(360)],
        date=[f"2026-0{1 + number // 120}-28" for number in range(360)],
        rating=[1, 5, 4] * 120,
        w=[2, 1, 1] * 120,
    )
    north = set(table["text"][table["shop"] == "north"])
    moods = {True: {"sentiment_label": "negative"}, False: {"sentiment_label": "positive"}}
    provider.script = lambda request: moods[request.data["text"] in north]
    user.prepare(table, provider, keep=table.columns[1:], preset="sentiment_only")
    user.click("Start")
    user.click("See the report")
    user.sees("on rating")
    user.click("where shop is north")
    user.sees("120 rows behind")
    user.click("Correct")
    user.box("Sentiment").select_option("neutral")
    user.sees("corrected; it was negative")
    rows = sheet(user.download("Download these rows"))
    assert (len(rows), rows["sentiment_label.final"][0]) == (120, "neutral")
    user.click("Findings")
    expect(user.panel.locator(".rs-bar", has_text="negative")).to_contain_text("33% 119")
    user.choose("Weight", "^w$")
    expect(user.panel.locator(".rs-bar", has_text="negative")).to_contain_text("50%")
    user.choose("Weight", "nothing")
    user.choose("Only where", "shop")
    user.choose("is", "south")
    user.sees("No segment")
    user.choose("Only where", "nothing")

    user.click("Breakdown")
    expect(user.panel.locator(".rs-trends img")).to_have_count(3)
    user.panel.locator("th button", has_text="negative").click()
    expect(user.panel.locator("th[aria-sort]")).to_contain_text("negative")
    expect(user.panel.locator(".rs-heat tr").nth(2)).to_contain_text(re.compile("north.*▲", re.S))
    user.choose("Break down by", "^town")
    user.sees("1–12 of 120")
    user.sees("3*")
    user.enter("Least base", "2")
    user.no_longer_sees("3*")
    user.panel.locator(".rs-heat td button", has_text="100%").first.click()
    user.sees("3 rows behind")

    book = pd.read_excel(user.download("Workbook"), sheet_name=None, engine="openpyxl")
    book["results"].loc[1, "sentiment_label"] = "Neutral"
    with pd.ExcelWriter(tmp_path / "edited.xlsx") as writer:
        for name, frame in book.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    user.tab("Check")
    user.upload(tmp_path / "edited.xlsx")
    user.sees("1 corrected")
    user.tab("Report")
    user.click("Findings")
    expect(user.panel.locator(".rs-bar", has_text="neutral")).to_contain_text("2")


def test_packing_and_samples_say_what_they_save(user, provider):
    user.prepare(reviews(2000), provider, preset="sentiment_only")
    user.sees("Packing would save about")
    user.choose("Pay less with", "packing")
    user.sees("alone would take 2,000 requests")
    user.python("assert bench.analysis.pack == toolkit.Packing()")
    user.choose("Pay less with", "nothing")
    user.choose("Rows", "random sample")
    user.box("How many").fill("40")
    user.sees("This saves about 98%. This sample gives shares to within")
    user.click("Start")
    user.click("See the report")
    user.sees("random sample of the table's 2,000")
    assert len(provider.requests) == 40


def test_an_upload_above_the_websockets_limit_runs_and_can_be_paused(user, provider, tmp_path):
    texts = [f"Review {number}. {'A good kettle. ' * 35}" for number in range(20_000)]
    pd.DataFrame({"id": range(20_000), "text": texts}).to_csv(tmp_path / "big.csv", index=False)
    assert (tmp_path / "big.csv").stat().st_size > 10 * 2**20
    provider.latency = 0.5
    user.run()
    user.upload(tmp_path / "big.csv")
    user.sees("20,000 rows")
    user.tab("Columns")
    user.tick("text")
    user.choose_endpoint(provider)
    user.box("Most calls at once").fill("4")
    user.tab("Run")
    user.click("Start")
    user.sees("Finished last")
    user.click("Pause")
    user.sees("Paused")
    user.tab("Report")
    user.sees("pending")
    user.tab("Run")
    user.click("Cancel")
    user.sees("Cancelled")
    assert len(provider.requests) < 2000


def test_the_keyboard_alone_leads_to_the_rows_of_a_report(user, provider):
    user.open(reviews(6))
    user.panel.get_by_role("tab", name="Data").focus()
    user.key_to("Columns", "Enter")
    user.key_to("Send to model: text", "Space")
    user.key_to("Question", "Enter")
    user.key_to("Model", "Enter")
    user.key_to("An endpoint", "Enter")
    user.key_to("Address", "Control+a", provider.url)
    user.key_to("gpt-4.1-mini", "Control+a", "mock")
    user.key_to("Run", "Enter")
    user.key_to("Start", "Enter")
    user.sees("Finished: 6 of 6")
    user.key_to("See the report", "Enter")
    user.sees("comes up in")
    user.key_to("Common", "Enter")
    user.sees(re.compile("rows? behind"))
    user.key_to("Correct", "Enter")
    user.sees("Done")
    assert user.panel.evaluate("panel => panel.contains(document.activeElement)")


def held_after(provider, calls):
    """Later calls hang until the event is set."""
    allowed = threading.Event()

    def script(request):
        if len(provider.requests) > calls:
            allowed.wait(200)

    provider.script = script
    return allowed


def test_a_run_outlives_its_cell_and_its_page_and_choices_outlive_the_kernel(user, provider):
    allowed = held_after(provider, 4)
    path = user.prepare(reviews(12).assign(shop="north"), provider, keep=["shop"])
    user.box("Budget, in US dollars").fill("5")
    user.tab("Question")
    user.box("Prompt").fill("My own words. {text}")
    user.tab("Run")
    user.click("Start")
    user.sees(re.compile("Running: [34] of 12"))
    user.sees("{text} in the prompt is sent as it stands")
    user.page.reload()
    user.wait_for_kernel()
    for code in (f"toolkit.workbench({str(path)!r})", "toolkit.workbench('another.csv')"):
        user.run(code)
        user.sees(re.compile("Running: [34] of 12"))
        expect(user.button("Start")).to_have_count(0)

    user.restart()
    user.sees("This panel is disconnected")
    user.no_longer_sees("Running:")
    allowed.set()
    paid = len(provider.requests)
    user.run()
    user.sees("Your earlier choices are saved")
    user.click("Restore my choices")
    user.sees("12 rows, 2 columns")
    user.tab("Model")
    expect(user.box("API key")).to_have_value("")
    user.tab("Run")
    user.sees(re.compile(r"\$0\.00\d+ spent"))
    user.click("Start")
    user.sees("Finished: 12 of 12")
    assert len(provider.requests) - paid in (8, 9)
    assert "My own words." in provider.requests[-1].prompt
    user.python("assert bench.analysis.passthrough == ['text', 'shop']")


def test_there_is_one_budget_and_the_settings_on_screen_are_used(user, provider):
    answer = '{"sentiment_label": "neutral"}'
    provider.script = lambda request: completion(answer, usage=(100, 20))
    user.prepare(reviews(60), provider, preset="sentiment_only", model="unlisted")
    user.box("Budget, in US dollars").fill("0.000001")
    user.sees("the prices of unlisted are unknown. Type “Price in”")
    user.tab("Model")
    user.box("Price in, $ a million tokens").fill("100")
    user.box("Price out, $ a million tokens").fill("0")
    user.tab("Run")
    user.click("Start")
    user.sees("less than the next call could cost. To go on, raise “Budget”")
    assert not provider.requests
    user.box("Budget, in US dollars").fill("0.30")
    user.click("Go on")
    user.sees(re.compile(r"Stopped: [12]\d of 60"))
    for _ in range(2):
        user.click("Go on")
        user.settle("bench.run.active")
    paid = len(provider.requests)
    assert paid <= 30
    user.sees(f"${paid / 100:.2f} spent")
    user.no_longer_sees("max_usd")
    user.box("Budget, in US dollars").fill("5")
    user.choose("Rows", "the first")
    user.box("How many").fill("35")
    user.no_longer_sees("Stopped")
    user.click("Start")
    user.sees("Finished: 35 of 35")
    user.sees("$0.35 spent, $4.65 left")
    assert len(provider.requests) == 35


def test_a_hanging_connection_test_is_cancelled_and_keys_stay_in_the_panel(user, provider):
    allowed = held_after(provider, 0)
    user.open(reviews(3))
    user.choose_endpoint(provider)
    user.click("Test the connection")
    until(lambda: provider.requests)
    user.click("Cancel")
    provider.script = lambda request: None
    user.click("Test the connection")
    user.sees("gave a valid answer")
    allowed.set()
    user.click("List models")
    user.sees("Models on offer: 2")
    for control in (user.box("On offer"), user.button("List models"), user.button("An endpoint")):
        control.focus()
        user.page.keyboard.type("rmddxab")
    user.sees("Most calls at once")
    expect(user.page.locator(".jp-Notebook .jp-Cell")).to_have_count(1)
    expect(user.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(1)


def test_no_edit_of_a_question_is_lost_or_saved_over_another(user):
    user.open(reviews(3))
    user.tab("Question")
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
    user.python("assert bench.question.preset.name == 'theirs'")


def test_what_is_shown_is_current_and_a_reopened_run_can_be_repeated(user, provider):
    path = user.prepare(reviews(5), provider, preset="sentiment_only", model="reopened")
    user.click("Start")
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
    user.sees("This is the report of earlier choices")

    user.run()
    user.tab("Report")
    user.choose("Run", "reopened")
    user.sees("5 of 5 rows done")
    user.tab("Show as code")
    user.python(f"import os\nos.environ['MODEL_API_KEY'] = {KEY!r}\n{user.code()}")
    assert len(provider.requests) == 7
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"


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


def test_groups_say_what_they_keep_and_get_past_a_bad_date(user, provider):
    dates = ["2026-01-05", "2026-02-05", "soon"] + ["2026-02-06"] * 9
    user.prepare(reviews(12).assign(date=dates, shop="north"), provider, keep=["date", "shop"])
    user.click("Start")
    user.click("See the report")
    user.sees("1 row of “date” cannot be read as a date: row 4, “soon”")
    user.click("Count them as blank")
    user.sees("comes up in")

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
    user.click("Start")
    user.click("See the report")
    assert sorted(sheet(user.download("Workbook"))["group_size"]) == [1, 1, 10]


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
    user.click("Start")
    user.click("See the report")
    user.sees("comes up in")
    options = user.box("Break down by").locator("option").all_inner_texts()
    assert len({option[:14] for option in options}) == len(options) > 15
    user.click("Rows")
    first = user.panel.locator(".rs-result").first
    expect(first).to_contain_text(re.compile(r"Row 2\s+Sentiment.*Review 0.*15 more columns", re.S))


def test_the_scenario_form_of_the_docs_runs_and_leads_to_the_report(user, provider):
    page = (Path(toolkit.__file__).parent.parent / "docs/scenarios.md").read_text(encoding="utf-8")
    example = next(code for code in re.findall("```python\n(.*?)```", page, re.S) if "Form" in code)
    user.python(f"import os\nos.environ['OPENAI_BASE_URL'] = {provider.url!r}\nos.chdir('..')")
    try:
        user.run(example)
        user.box("Period").fill("November")
        user.box("Model").fill("mock")
        user.click("Run")
        user.sees("'November' is not a time")
        user.box("Period").fill("202611")
        user.click("Run")
        user.sees("comes up in")
        assert len(sheet(user.download("Workbook"))) > 0
        user.choose("Show", "The table")
        assert len(sheet(user.download("Download this table"), 0)) > 0
    finally:
        user.python("del os.environ['OPENAI_BASE_URL']\nos.chdir('notebooks')")
