"""How soon the workbench answers a click, in Chromium, while a run goes at full speed."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.harness import heading, line, provider, reviews
from tests.ui.lab import User, serve
from toolkit import cli

SIZES, ROUNDS = (10_000, 100_000), 5
# Timed in the page, since Playwright looks for a change only now and then.
CLICK = """async ([label, outcome]) => {
  const panel = document.querySelector(".jp-OutputArea .rs"), start = performance.now();
  [...panel.querySelectorAll("button")].find((b) => b.innerText.trim() == label).click();
  while (!panel.innerText.includes(outcome)) await new Promise((go) => setTimeout(go, 10));
  return (performance.now() - start) / 1000;
}"""


def clicks(user: User, url: str, rows: int) -> Iterator[float]:
    reviews(rows, columns=10).to_csv(user.folder / "table.csv", index=False)
    user.open("import toolkit; toolkit.workbench('../table.csv')")
    user.sees(f"{rows:,} rows")
    user.tab("Columns")
    user.tick("text", "send")
    user.click("Keep all")
    user.tab("Model")
    user.click("An endpoint")
    user.box("Address").fill(url)
    user.box("Model").fill(f"mock-{rows}")
    user.tab("Run")
    user.click("Start")
    user.sees("Finished last")
    for _ in range(ROUNDS):
        user.page.wait_for_timeout(500)
        yield user.page.evaluate(CLICK, ["Pause", "Paused:"])
        yield user.page.evaluate(CLICK, ["Resume", "Running:"])
    yield user.page.evaluate(CLICK, ["Pause", "Paused:"])
    user.page.evaluate("window.jupyterapp.serviceManager.sessions.shutdownAll()")


def main(chromium: str, folder: Path) -> None:
    cli.init(folder)
    with provider() as server, serve(folder) as place, sync_playwright() as playwright:
        browser, medians = playwright.chromium.launch(executable_path=chromium), []
        heading("rows", "median, s", "slowest, s", "median against the first")
        for rows in SIZES:
            waits = list(clicks(User(browser.new_page(), folder, *place), server.url, rows))
            medians.append(median(waits))
            figures = (medians[-1], max(waits), medians[-1] / medians[0])
            line(f"{rows:,}", *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(shutil.which("chromium") or sys.exit("Skipped: no chromium."), Path(scratch))
