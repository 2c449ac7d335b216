import json
import threading
import time

import pandas as pd
from playwright.sync_api import expect

from tests.echo import until
from tests.provider import KEY, completion

MARKUP = '<img src=x onerror="window.ran = true"><b>bold</b>'


def results(path):
    return pd.read_excel(path, sheet_name="results", engine="openpyxl")


def test_from_an_upload_to_a_downloaded_workbook(user, provider, tmp_path):
    texts = [MARKUP, *(f"Review {number}, from a{number}@example.org" for number in range(1, 60))]
    table = pd.DataFrame({"text": texts, "shop": ["north", "south"] * 30, MARKUP: "unsent"})
    table.to_excel(tmp_path / "mine.xlsx", index=False, engine="openpyxl")
    allowed = threading.Event()

    def script(request):
        if len(provider.requests) > 6:
            allowed.wait(100)
        if request.data["text"].startswith("Review 7,"):
            return completion(None, refusal=MARKUP)
        return None

    provider.script = script
    user.open()
    user.upload(tmp_path / "mine.xlsx")
    user.sees("60 rows, 3 columns")
    user.tab("Columns")
    expect(user.tick("text", "send").locator(".rs-keep input")).to_be_checked()
    user.tick("text", "redact")
    user.tick("shop", "keep")
    user.tab("Question")
    user.panel.locator(".rs-stepper input").fill("3")
    user.sees("Review 1, from [email]")
    user.choose_endpoint(provider)
    user.box("Most calls at once").fill("2")
    user.sees("Sends “text” redacted to 127.0.0.1")

    user.tab("Run")
    user.sees("Requests to make")
    user.click("Start")
    user.sees("Finished last")
    user.click("Pause")
    user.sees("Paused")
    calls = len(provider.requests)
    allowed.set()
    user.sees(f"Paused: {calls - any('Review 7,' in r.prompt for r in provider.requests)} of 60")
    time.sleep(0.5)
    assert len(provider.requests) == calls < 12
    user.click("Resume")
    user.sees("Finished: 59 of 60")
    user.tab("Report")
    user.sees(f"1 failed: The model refused: {MARKUP}")
    user.tab("Run")
    provider.script = lambda request: None
    user.click("Retry failed")
    user.sees("Finished: 60 of 60")
    assert len(provider.requests) == 61
    assert not any("@example" in r.prompt or "unsent" in r.prompt for r in provider.requests)
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    user.tab("Check")
    for count in range(3):
        user.sees(f"{count} of 60 checked")
        user.panel.locator(".rs-suggested:visible").click()
    user.sees("100.0% right")

    user.tab("Report")
    user.sees("corrected by 3 checks")
    user.box("Break down by").select_option("shop")
    user.sees("answered")
    book = user.download("Download Excel")
    assert results(book)["text"].tolist() == texts
    assert results(book)["sentiment_label.review"].count() == 3
    assert "breakdown" in pd.ExcelFile(book, engine="openpyxl").sheet_names
    assert len(json.loads(user.download("Raw JSON").read_bytes())["rows"]) == 60

    user.tab("Show as code")
    user.sees("papermill notebooks/batch.ipynb")
    user.command("docmanager:save")
    until(lambda: "widget-state" in user.notebook.read_text(encoding="utf-8"))
    files = [path for path in user.folder.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []
    assert user.page.evaluate("window.ran") is None
    assert user.panel.locator("b, img").count() == 0


def test_a_grouped_run(user, provider, tmp_path):
    shops = [f"shop {number % 12}" for number in range(36)]
    pd.DataFrame({"shop": shops, "text": shops}).to_csv(tmp_path / "shops.csv", index=False)
    allowed, refusal = threading.Event(), completion(None, refusal="No.")
    provider.script = lambda r: allowed.wait(100) and refusal if "shop 0" in r.prompt else None
    user.open()
    user.upload(tmp_path / "shops.csv")
    user.sees("36 rows")
    user.tab("Columns")
    user.tick("text", "send")
    user.box("One answer for each group of").select_option("shop")
    user.sees("12 groups of 3 rows each")
    user.tab("Question")
    user.box("Preset").select_option("group_summary")
    user.choose_endpoint(provider)
    user.box("Most calls at once").fill("1")
    user.tab("Run")
    user.click("Start")
    user.click("Pause")
    user.sees("Paused")
    allowed.set()
    user.sees("1 failed")
    time.sleep(0.5)
    assert len(provider.requests) == 1
    user.click("Resume")
    user.sees("Finished: 11 of 12 groups")
    provider.script = lambda request: None
    user.click("Retry failed")
    user.sees("Finished: 12 of 12 groups")
    user.tab("Report")
    rows = results(user.download("Download Excel"))
    assert (rows["shop"].tolist(), set(rows["group_size"])) == (shops[:12], {3})


def test_an_upload_above_the_websockets_limit_runs_and_can_be_paused(user, provider, tmp_path):
    texts = [f"Review {number}. {'A good kettle. ' * 8}" for number in range(100_000)]
    pd.DataFrame({"id": range(100_000), "text": texts}).to_csv(tmp_path / "big.csv", index=False)
    assert (tmp_path / "big.csv").stat().st_size > 10 * 2**20
    user.open()
    user.upload(tmp_path / "big.csv")
    user.sees("100,000 rows")
    user.tab("Columns")
    user.tick("text", "send")
    user.choose_endpoint(provider)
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
    assert len(provider.requests) < 50_000


def test_a_scenario_shows_its_form_and_its_steps(user, provider):
    allowed = threading.Event()
    provider.script = lambda request: allowed.wait(100) and None
    user.open(
        f"""import os, runpy, toolkit
os.environ["OPENAI_BASE_URL"] = {provider.url!r}
api = runpy.run_path("../data/monthly/sample_api.py")["serving"]()
api.__enter__()
toolkit.ui.ScenarioForm(toolkit.scenarios.load("../data/monthly"), "monthly")"""
    )
    expect(user.box("period")).to_have_value("202611")
    user.box("period").fill("November")
    user.box("model").fill("mock")
    user.click("Run")
    user.sees("'November' is not a time")
    user.box("period").fill("202610")
    user.click("Run")
    user.sees("answered")
    allowed.set()
    user.sees("answers: ")
    assert user.panel.locator("table").first.get_by_text("done").count() == 5
