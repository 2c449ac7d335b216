import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

import toolkit
from toolkit import cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts its background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.echo", "tests.postgres", "tests.provider", "tests.vectors"]

ROOT = Path(__file__).parent.parent
SLOW_FILES = ("test_install", "test_notebooks", "test_local", "test_cluster")
SLOW_FIXTURES = {"postgres_url", "prepared", "provider", "resave"}
# These need none of those, but load an encoder, start processes or run for long.
LONG_FILES = {
    "test_cli",
    "test_embedder",
    "test_erasing",
    "test_exactly_once",
    "test_matcher",
    "test_properties",
    "test_publishing",
    "test_running",
}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test-fast`")
    config.addinivalue_line("markers", "long: CI runs it last, if there is time")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need a browser, an install, a server or a language model as slow.

    The slow files start first, so that no worker is left alone with one at the end.
    """
    for item in items:
        needs_a_server = SLOW_FIXTURES.intersection(item.fixturenames)
        if needs_a_server or _is_in_a_slow_file(item) or item.path.stem in LONG_FILES:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not _is_in_a_slow_file(item))


def _is_in_a_slow_file(item):
    return item.path.stem in SLOW_FILES or item.path.parent.name == "browser"


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Every test has its own store, and none sees the developer's provider settings."""
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path_factory.mktemp("home")))
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def unavailable():
    """Skip for want of an outside part; where ROWSIGHT_TEST_STRICT is set, fail instead."""
    return pytest.fail if os.environ.get("ROWSIGHT_TEST_STRICT") else pytest.skip


@pytest.fixture(scope="session")
def resave(tmp_path_factory, unavailable):
    """Have LibreOffice open a file and save it in another format."""
    program = shutil.which("soffice") or unavailable("LibreOffice is not installed")
    profile = f"-env:UserInstallation={tmp_path_factory.mktemp('office').as_uri()}"

    def convert(path, kind):
        folder = tmp_path_factory.mktemp("resaved")
        command = [program, profile, "--headless", "--convert-to", kind, "--outdir", folder, path]
        subprocess.run(command, check=True, capture_output=True)
        return next(folder.iterdir())

    return convert


@pytest.fixture(scope="session")
def shared(unavailable):
    """The folder of public test data."""
    folder = Path(os.environ.get("ROWSIGHT_TEST_DATA", ROOT.parent / "shared")).resolve()
    if not folder.is_dir():
        unavailable(f"no public test data at {folder}; set ROWSIGHT_TEST_DATA")
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder of someone who has run `rowsight init`."""
    cli.init(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def analysis_of(provider):
    def make(fields=None, *, prompt="Judge the review.", model="mock", **settings):
        fields = fields or {"mood": {"type": "enum", "values": ["good", "bad", "mixed"]}}
        preset = toolkit.Preset(prompt=prompt, expected_json=fields)
        model = provider.model(model, prices=(1, 2))
        return toolkit.Analysis(preset, **{"columns": ["text"]} | settings, model=model)

    return make
