"""The brief as a page in Chromium: on a phone, in a dark theme, and with nothing to fetch."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.reporting.cafes import cafes, findings_in

LOOK = """() => ({
    overflow: document.documentElement.scrollWidth - innerWidth,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    widest: Math.max(...[...document.images].map(image => image.naturalWidth)),
    background: getComputedStyle(document.body).backgroundColor,
    text: getComputedStyle(document.querySelector("h1")).color,
})"""


@pytest.mark.slow
def test_it_fits_a_phone_follows_a_dark_theme_and_fetches_nothing(tmp_path, unavailable):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("no chromium on the PATH")
    table = cafes(600).replace({"shop": {"Harbour": "Donaudampfschifffahrtsgesellschaft" * 2}})
    found = findings_in(table, ["shop"], over="date:month", score="rating")
    address, fetched = found.to_html(tmp_path / "brief.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        on_screen = page.evaluate(LOOK)
        page.emulate_media(media="print")
        in_print = page.evaluate(LOOK)
    assert [url for url in fetched if not url.startswith("data:")] == [address]
    assert (on_screen["overflow"], on_screen["broken"]) == (0, 0)
    assert on_screen["widest"] < 400
    assert (on_screen["background"], on_screen["text"]) == ("rgb(20, 23, 28)", "rgb(228, 231, 236)")
    assert in_print["background"] == "rgb(255, 255, 255)"
