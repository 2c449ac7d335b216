"""Running: uploads, estimates, the budget, failures, and what outlives the page or the kernel."""

import json
import re
import threading
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import toolkit
from tests.echo import until
from tests.models.batch_api import BatchApi
from tests.provider import KEY, completion
from tests.ui.lab import held_after, reviews, sheet

MARKUP = '<img src=x onerror="window.ran = true"><b>bold</b>'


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
    user.click("A preset")
    user.unfold("See exactly what is sent")
    user.box("Exactly what is sent for row").fill("3")
    user.sees("Review 1, from [email]")
    user.choose_endpoint(provider)
    user.unfold("Prices and limits")
    user.box("Most calls at once").fill("2")
    user.box("Longest answer, tokens").fill("321")
    user.box("Extra settings, as JSON").fill('{"top_p": 0.5}')
    user.sees("Sends “text” redacted to 127.0.0.1")

    user.tab("Run")
    user.start()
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
    for count in range(3):
        user.sees(f"{count} of 60 checked")
        user.panel.locator(".rs-suggested:visible").click()
    user.sees("100.0% right")
    user.no_longer_sees("sentiment_label")

    user.tab("Report")
    user.sees("60 of 60 rows done")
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
    user.sees("-m papermill notebooks/batch.ipynb")
    user.command("docmanager:save")
    until(lambda: "widget-state" in user.notebook.read_text(encoding="utf-8"))
    files = [path for path in user.folder.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert user.page.evaluate("window.ran") is None
    assert user.panel.locator("b, img").count() == 0


@pytest.mark.long
def test_the_ways_to_pay_less_say_what_they_save_and_what_they_sent(user, provider):
    user.prepare(reviews(2000), provider, preset="sentiment_only")
    user.sees("Packing would save about")
    user.choose("Pay less with", "packing")
    user.sees("alone would take 2,000 requests")
    user.python("assert bench.analysis.pack == toolkit.Packing()")
    user.choose("Pay less with", "nothing")
    user.choose("Rows", "random sample")
    user.box("How many").fill("40")
    user.sees("This saves about 98%. This sample gives shares to within")
    user.start()
    user.click("See the report")
    user.sees("A random sample of 40")
    assert len(provider.requests) == 40
    user.tab("Run")
    user.sees("40 are in the cache")
    user.no_longer_sees("This saves")
    user.choose("Pay less with", "packing")
    user.start()
    user.sees("Finished: 40 of 40")
    user.no_longer_sees("Estimating")
    user.no_longer_sees("This saves")

    BatchApi(provider).refuses_batches = True
    paid = len(provider.requests)
    user.choose("Pay less with", "provider batches")
    user.choose("Rows", "the first")
    user.start()
    user.sees("The file is not ready")
    expect(user.panel.locator(".rs-progress:visible")).to_contain_text("· 1 request ·")
    assert len(provider.requests) == paid + 1


@pytest.mark.long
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
    user.tab("Question")
    user.click("A preset")
    user.choose_endpoint(provider)
    user.unfold("Prices and limits")
    user.box("Most calls at once").fill("4")
    user.tab("Run")
    user.start()
    user.sees("Finished last")
    user.click("Pause")
    user.sees("Paused")
    user.tab("Report")
    user.sees("pending")
    user.tab("Run")
    user.click("Cancel")
    user.sees("Cancelled")
    assert len(provider.requests) < 2000


@pytest.mark.long
def test_a_run_outlives_its_cell_and_its_page_and_choices_outlive_the_kernel(user, provider):
    allowed = held_after(provider, 4)
    path = user.prepare(reviews(12).assign(shop="north"), provider, keep=["shop"])
    user.box("Budget, in US dollars").fill("5")
    user.tab("Question")
    user.box("Prompt").fill("My own words. {text}")
    user.tab("Run")
    user.start()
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
    user.start()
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
    user.start()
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
    user.start()
    user.sees("Finished: 35 of 35")
    user.sees("$0.35 spent, $4.65 left")
    assert len(provider.requests) == 35
    user.tab("Show as code")
    user.sees("max_usd=5)")


@pytest.mark.long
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
    user.sees("Prices and limits")
    expect(user.page.locator(".jp-Notebook .jp-Cell")).to_have_count(1)
    expect(user.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(1)


def test_every_cause_of_failure_leads_to_its_rows_even_after_a_cancel(user, provider):
    allowed = threading.Event()

    def script(request):
        number = int(request.data["text"].split()[1])
        if number == 11:
            allowed.wait(200)
        return completion(None, refusal=f"Cause {number % 5}") if 3 < number < 11 else None

    provider.script = script
    user.prepare(reviews(12), provider, preset="sentiment_only")
    user.start()
    user.sees("7 failed")
    user.click("Cancel")
    user.sees("Cancelled")
    allowed.set()
    expect(user.panel.locator(".rs-causes:visible .rs-notice")).to_have_count(5)
    user.panel.locator(".rs-notice:visible", has_text="Cause 4").get_by_role("button").click()
    user.sees("2 rows behind")
    user.sees("Review 9 of")


@pytest.mark.long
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
        allowed = held_after(provider, 1)
        user.click("Run")
        user.sees(re.compile(r"\d of \d+ answered"))
        user.click("Cancel")
        user.sees("Cancelled.")
        user.no_longer_sees("failed")
        allowed.set()
        refused = provider.requests[-1].prompt
        provider.script = lambda r: completion(None, refusal="No") if r.prompt == refused else None
        user.box("Model").fill("another")
        user.click("Run")
        user.sees("The answers so far are below")
        assert "error" in sheet(user.download("Workbook"))["status"].tolist()
        provider.script = lambda request: None
        user.click("Run")
        user.no_longer_sees("The answers so far are below")
        user.sees("rows done")
        assert len(sheet(user.download("Workbook"))) > 0
        user.choose("Show", "The table")
        assert len(sheet(user.download("Download this table"), 0)) > 0
    finally:
        user.python("del os.environ['OPENAI_BASE_URL']\nos.chdir('notebooks')")
