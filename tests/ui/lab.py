"""A real JupyterLab under a JupyterHub-like prefix, and a user at its workbench."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pandas as pd
import psutil
from playwright.sync_api import expect

from tests.echo import until
from tests.postgres import free_port
from tests.provider import KEY

SETTINGS = {
    "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
PATIENCE = 120_000  # milliseconds
expect.set_options(timeout=PATIENCE)


def reviews(count):
    return pd.DataFrame({"text": [f"Review {number} of the shop" for number in range(count)]})


def held_after(provider, calls):
    """Later calls hang until the event is set."""
    allowed = threading.Event()

    def script(request):
        if len(provider.requests) > calls:
            allowed.wait(200)

    provider.script = script
    return allowed


def sheet(path, name="results"):
    return pd.read_excel(path, sheet_name=name, engine="openpyxl")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve(folder):
    """`rowsight lab` in this folder. Gives its address and its token."""
    port, token, own = free_port(), secrets.token_hex(8), folder / ".jupyter"
    for name, settings in SETTINGS.items():
        (file := own / f"{name}.jupyterlab-settings").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    (own / "labconfig").mkdir(exist_ok=True)
    (own / "labconfig/page_config.json").write_text('{"buildCheck": false}')
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR")
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    env |= dict.fromkeys([*places, "JUPYTERLAB_WORKSPACES_DIR"], str(own))
    env["ROWSIGHT_HOME"] = str(folder / "store")
    options = f"""lab --no-browser --allow-root --ip=127.0.0.1 --port={port} --expose-app-in-browser
        --ServerApp.base_url=/user/name/ --IdentityProvider.token={token}
        --LabApp.extension_manager=readonly --log-level=ERROR"""
    command = [sys.executable, "-c", "from toolkit.cli import app; app()", *options.split()]
    with psutil.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL) as server:
        try:
            until(lambda: _listens(port))
            yield f"http://127.0.0.1:{port}/user/name/", token
        finally:
            for process in [*server.children(recursive=True), server]:
                process.kill()


class User:
    """One notebook with one cell, which each test fills and runs."""

    def __init__(self, page, folder, address, token):
        self.page, self.folder = page, folder
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.panel = page.locator(".jp-OutputArea .rs").first
        self.notebook = folder / "notebooks" / f"{secrets.token_hex(4)}.ipynb"
        book = nbformat.read(folder / "notebooks/workbench.ipynb", as_version=4)
        book.cells = [cell for cell in book.cells if cell.cell_type == "code"]
        self.shipped = book.cells[0].source
        nbformat.write(book, self.notebook)
        page.goto(f"{address}lab/tree/notebooks/{self.notebook.name}?token={token}")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        context = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        self.page.wait_for_function(f"{context}?.kernelDisplayStatus == 'idle'")

    def run(self, code=None):
        """Run the shipped cell, or this code in its place."""
        cell = "window.jupyterapp.shell.currentWidget.content.model.cells.get(0)"
        self.command("notebook:clear-all-cell-outputs")
        self.page.evaluate(f"code => {cell}.sharedModel.setSource(code)", code or self.shipped)
        self.command("notebook:run-all-cells")
        failure = self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        expect(self.panel.or_(failure).first).to_be_visible()
        assert not failure.count(), failure.first.inner_text()

    def open(self, table):
        """A new workbench on this file, or on this frame as a CSV file."""
        path = table if isinstance(table, Path) else self.folder / f"{secrets.token_hex(4)}.csv"
        if path is not table:
            table.to_csv(path, index=False)
        self.run(f"import toolkit\nbench = toolkit.workbench({str(path)!r})\nbench")
        self.sees("distinct")
        return path

    def python(self, code):
        """Run code in the kernel, beside the cell."""
        reply = self.page.evaluate(
            """code => window.jupyterapp.shell.currentWidget.sessionContext.session.kernel
                .requestExecute({code}).done.then((reply) => reply.content)""",
            code,
        )
        assert reply["status"] == "ok", reply["evalue"]

    def settle(self, busy):
        """Wait while this is true in the kernel."""
        self.python(f"import time\nwhile {busy}: time.sleep(0.02)")

    def command(self, name, arguments=None):
        run = "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(run, [name, arguments or {}])

    def restart(self):
        self.page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_for_kernel()

    def come_back(self):
        """From another program."""
        self.page.evaluate("window.dispatchEvent(new Event('focus'))")

    def code(self):
        return self.panel.locator(".rs-python").inner_text()

    def key_to(self, name, key, text=""):
        """Tab on to the control that starts with this name, then press a key and type."""
        called = """() => { const it = document.activeElement;
            return it.matches("[role=tab], .rs [tabindex]") ? [] :
              [it.ariaLabel, it.labels?.[0]?.innerText, it.placeholder, it.innerText]; }"""
        self.sees_control(name)
        for _ in range(200):
            if any((words or "").strip().startswith(name) for words in self.page.evaluate(called)):
                self.page.keyboard.press(key)
                return self.page.keyboard.type(text)
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {name}")

    def sees_control(self, name):
        start = re.compile(rf"^\s*{re.escape(name)}")
        named = self.panel.get_by_label(start).or_(self.panel.get_by_placeholder(start))
        buttons = self.panel.locator("button", has_text=start)
        expect(named.or_(buttons).filter(visible=True).first).to_be_visible()

    def tab(self, title):
        self.panel.get_by_role("tab", name=title).click()

    def button(self, words):
        return self.panel.locator("button:visible", has_text=words).first

    def click(self, words):
        self.button(words).click()

    def start(self):
        """Not "Start again", which may be on screen for a moment after the choices have changed."""
        self.click(re.compile(r"^\s*Start\s*$"))

    def unfold(self, title):
        fold = self.button(title)
        if fold.get_attribute("aria-expanded") == "false":
            fold.click()

    def bar(self, words):
        return self.panel.locator(".rs-bar:visible", has_text=words).first

    def box(self, title):
        return self.panel.get_by_label(title, exact=True).filter(visible=True)

    def enter(self, title, text):
        self.box(title).fill(text)
        self.box(title).press("Enter")

    def choose(self, title, words):
        """Jupyter writes a menu's spaces as no-break ones."""
        option = self.box(title).locator("option", has_text=re.compile(words.replace(" ", r"\s")))
        self.box(title).select_option(index=option.first.evaluate("option => option.index"))

    def tick(self, column, role="Send to model"):
        self.box(f"{role}: {column}").check()

    def sees(self, words):
        expect(self.panel.get_by_text(words).filter(visible=True).first).to_be_visible()

    def no_longer_sees(self, words):
        expect(self.panel.get_by_text(words).filter(visible=True)).to_have_count(0)

    def upload(self, path):
        self.panel.locator("button:visible + input[type=file]").set_input_files(path)

    def choose_endpoint(self, provider, model="gpt-4.1-mini"):
        self.tab("Model")
        self.click("An endpoint")
        self.box("Address").fill(provider.url)
        self.box("API key").fill(KEY)
        self.box("Model").and_(self.page.locator("input")).fill(model)

    def prepare(self, table, provider, *, keep=(), preset=None, model="gpt-4.1-mini"):
        """All the way to the estimate, sending the column `text`."""
        path = self.open(table)
        self.tab("Columns")
        self.tick("text")
        for column in keep:
            self.tick(column, "Keep in report")
        self.tab("Question")
        self.click("A preset")
        if preset:
            self.choose("Preset", f"^{preset}$")
        self.choose_endpoint(provider, model)
        self.unfold("Prices and limits")
        self.box("Most calls at once").fill("2")
        self.tab("Run")
        self.sees("Requests to make")
        return path

    def use_codebook(self, path):
        self.tab("Question")
        self.click("Use my codebook")
        self.come_back()
        self.choose("Codebook file, with a column “code”", path.name)

    def download(self, words):
        with self.page.expect_download() as event:
            self.click(words)
        path = self.folder / "downloads" / event.value.suggested_filename
        event.value.save_as(path)
        return path
