import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.ui.lab import PATIENCE, User, serve
from toolkit import cli

TIDY = """import shutil, ipywidgets, toolkit
for job in toolkit.analysis.running_jobs():
    job.cancel()
    job.wait()
shutil.rmtree(toolkit.files.home() / "workbench", ignore_errors=True)
ipywidgets.Widget.close_all()"""


@pytest.fixture(scope="module")
def laptop(tmp_path_factory, unavailable):
    """One JupyterLab, page and kernel for all the tests: each takes seconds to start."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("no chromium on the PATH")
    cli.init(folder := tmp_path_factory.mktemp("lab"))
    with serve(folder) as place, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(PATIENCE)
        page.on("dialog", lambda dialog: dialog.accept())
        yield User(page, folder, *place)


@pytest.fixture
def user(laptop):
    laptop.command("notebook:clear-all-cell-outputs")
    laptop.python(TIDY)
    return laptop
