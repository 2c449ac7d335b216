"""A real JupyterLab under a JupyterHub-like prefix, and a user at its workbench."""

import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager

import nbformat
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
expect.set_options(timeout=60_000)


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
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR")
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    env |= dict.fromkeys([*places, "JUPYTERLAB_WORKSPACES_DIR", "ROWSIGHT_HOME"], str(own))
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
    def __init__(self, page, folder, address, token):
        self.page, self.folder, self._address, self._token = page, folder, address, token
        self.panel = page.locator(".jp-OutputArea .rs").first

    def open(self, *cells):
        """Run the shipped workbench notebook, or one with these cells."""
        book = nbformat.read(self.folder / "notebooks/workbench.ipynb", as_version=4)
        book.cells = [nbformat.v4.new_code_cell(cell) for cell in cells] or book.cells
        self.notebook = self.folder / "notebooks" / f"{secrets.token_hex(4)}.ipynb"
        nbformat.write(book, self.notebook)
        path = f"notebooks/{self.notebook.name}"
        self.page.goto(f"{self._address}lab/tree/{path}?token={self._token}&reset")
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        self.command("notebook:run-all-cells")
        expect(self.panel).to_be_visible()

    def command(self, name, arguments=None):
        run = "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(run, [name, arguments or {}])

    def tab(self, title):
        self.panel.get_by_role("tab", name=title).click()

    def click(self, words):
        self.panel.locator("button:visible", has_text=words).first.click()

    def box(self, title):
        titled = self.page.get_by_text(title, exact=True)
        return self.panel.locator(".rs-field:visible", has=titled).locator(
            "input, select, textarea"
        )

    def tick(self, column, role):
        line = self.panel.locator(".rs-column", has=self.page.get_by_text(column, exact=True))
        line.locator(f".rs-{role} input").check()
        return line

    def sees(self, words):
        expect(self.panel.get_by_text(words).filter(visible=True).first).to_be_visible()

    def upload(self, path):
        self.panel.locator("input[type=file]").set_input_files(path)

    def choose_endpoint(self, provider):
        self.tab("Model")
        self.click("An endpoint")
        self.box("Address").fill(provider.url)
        self.sees(provider.url.split("/")[2])
        self.box("API key").fill(KEY)
        self.click("List models")
        self.box("On offer").select_option("gpt-4.1-mini")
        expect(self.box("Model")).to_have_value("gpt-4.1-mini")

    def download(self, words):
        with self.page.expect_download() as event:
            self.click(words)
        path = self.folder / "downloads" / event.value.suggested_filename
        event.value.save_as(path)
        return path
