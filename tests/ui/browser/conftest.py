import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.ui.lab import PATIENCE, User, serve
from toolkit import cli

SCREEN = {"width": 1366, "height": 768}
RESET_THE_KERNEL = """import os, ipywidgets, toolkit
for job in toolkit.analysis.running_jobs():
    job.cancel()
    job.wait()
ipywidgets.Widget.close_all()
toolkit.ui.bench._latest.clear()
for name in ("MODEL_API_KEY", "OPENAI_BASE_URL"):
    os.environ.pop(name, None)
%reset -f"""


@pytest.fixture(scope="package")
def laptop(tmp_path_factory, unavailable):
    """One JupyterLab, page and kernel for all the tests: each takes seconds to start."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("no chromium on the PATH")
    cli.init(folder := tmp_path_factory.mktemp("lab"))
    with serve(folder) as place, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport=SCREEN)
        page.set_default_timeout(PATIENCE)
        page.on("dialog", lambda dialog: dialog.accept())
        yield User(page, folder, *place)


@pytest.fixture
def user(laptop):
    """Each test starts with an empty store, the shipped files alone, and a kernel with no names."""
    shipped = set(project_files(laptop.folder))
    laptop.errors.clear()
    yield laptop
    laptop.page.set_viewport_size(SCREEN)
    laptop.command("notebook:clear-all-cell-outputs")
    laptop.python(RESET_THE_KERNEL)
    for file in set(project_files(laptop.folder)) - shipped:
        file.unlink(missing_ok=True)
    assert [error for error in laptop.errors if "querySelectorAll" in error] == []


def project_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return (path for path in files if ".jupyter" not in path.parts)
