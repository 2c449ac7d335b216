"""How soon the workbench shows a click, in Chromium: during a run, in its report and in Check.

A click that needs counting first shows that it is at work. "Settled" is when the figures are there.
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.harness import heading, line, provider, reviews
from tests.ui.lab import User, serve
from toolkit import cli

ROUNDS = 5
Timings = Iterator[tuple[str, list[float]]]
# Timed in the page, since Playwright looks for a change only now and then.
CLICK = """async (control, [outcome, settled]) => {
  const panel = control.closest(".rs-bench"), before = panel.innerText, start = performance.now();
  async function seconds(reached) {
    while (!reached(panel.innerText)) await new Promise((go) => setTimeout(go, 5));
    return (performance.now() - start) / 1000;
  }
  control.click();
  const shown = await seconds((text) => text != before && text.includes(outcome));
  const isSettled = (text) => text.includes(settled) && !text.includes("Counting…");
  const first = await seconds(isSettled);
  await new Promise((go) => setTimeout(go, 50));  // old figures may show before the counting does
  return [shown, isSettled(panel.innerText) ? first : await seconds(isSettled)];
}"""


def table_of(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return reviews(rows, columns=7).assign(
        # Or the checks of a smaller table would count for this one too.
        text=lambda table: table["text"] + f" ({rows})",
        shop=[f"shop {number}" for number in random.integers(0, 200, rows)],
        date=pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 365, rows), "D"),
        rating=random.integers(1, 6, rows),
    )


def timed(user: User, selector: str, outcome: str = "", settled: str = "") -> list[float]:
    user.page.wait_for_timeout(500)
    control = user.panel.locator(f"{selector} >> visible=true").first
    return list(control.evaluate(CLICK, [outcome, settled or outcome]))


def during_a_run(user: User, url: str, rows: int) -> Timings:
    user.open(table_of(rows))
    user.tab("Columns")
    user.tick("text")
    user.click("Keep all")
    user.tab("Question")
    user.click("A preset")
    user.tab("Model")
    user.click("An endpoint")
    user.box("Address").fill(url)
    user.box("Model").fill(f"mock-{rows}")
    user.tab("Run")
    user.start()
    user.sees("Finished last")
    for _ in range(ROUNDS):
        yield "pause", timed(user, "button:text('Pause')", "Paused:")
        yield "resume", timed(user, "button:text('Resume')", "Running:")
    user.button("See the report").click(timeout=0)
    user.sees("Click a sentence")


def in_check(user: User) -> Timings:
    user.tab("Check")
    user.sees("0 of 100 checked")
    for count in range(1, 36):  # past 30, so that the report's figures are corrected ones
        yield "check a row", timed(user, ".rs-suggested", f"{count} of 100 checked")
    user.tab("Report")
    user.sees("35 checks")


def in_the_report(user: User) -> Timings:
    for _ in range(ROUNDS):
        yield "a bar's rows", timed(user, ".rs-bar", "Contains", "behind:")
        yield "next page", timed(user, "[aria-label='Next page']", "7–12 of")
        yield "open a row", timed(user, "button:text('Correct')", "Done")
        user.box("Summary").fill("Mine")
        user.box("Summary").press("Enter")
        yield "withdraw a correction", timed(user, "button:text('Withdraw')")
        yield "breakdown", timed(user, ".rs-views :text('Breakdown')", "", "Click a heading")
        yield "sort", timed(user, "th button:text('neutral')")
        yield "a cell's rows", timed(user, ".rs-heat td button", "Contains", "behind:")
        yield "findings", timed(user, ".rs-views :text('Findings')", "Click a sentence")


def main(sizes: list[int], chromium: str, folder: Path) -> None:
    cli.init(folder)
    with provider(latency=0.05) as server, serve(folder) as place, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(300_000)
        user, first = User(page, folder, *place), dict[str, float]()
        heading("rows, click", "median, s", "slowest, s", "settled, s", "against the first")
        for rows in sizes:
            waits = defaultdict(list)
            for clicks in (
                during_a_run(user, server.url, rows),
                in_check(user),
                in_the_report(user),
            ):
                for name, pair in clicks:
                    waits[name].append(pair)
            for name, pairs in waits.items():
                shown, settled = zip(*pairs, strict=True)
                ratio = median(shown) / first.setdefault(name, median(shown))
                figures = (median(shown), max(shown), median(settled), ratio)
                line(f"{rows:,}, {name}", *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[10_000, 100_000])
    with tempfile.TemporaryDirectory() as scratch:
        browser = shutil.which("chromium") or sys.exit("Skipped: no chromium.")
        main(parser.parse_args().rows, browser, Path(scratch))
