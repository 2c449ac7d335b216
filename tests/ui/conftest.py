import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.ui.lab import User, serve
from toolkit import cli


@pytest.fixture(scope="module")
def lab(tmp_path_factory, unavailable):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("no chromium on the PATH")
    cli.init(folder := tmp_path_factory.mktemp("lab"))
    with serve(folder) as (address, token), sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium), folder, address, token


@pytest.fixture
def user(lab):
    browser, *place = lab
    with browser.new_context(viewport={"width": 1280, "height": 1000}) as context:
        context.set_default_timeout(60_000)
        user = User(context.new_page(), *place)
        yield user
        user.page.evaluate("window.jupyterapp.serviceManager.sessions.shutdownAll()")
