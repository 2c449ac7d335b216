import shutil
import subprocess
import warnings

import pytest

from tests.tables.build import workbook
from toolkit.errors import ToolkitWarning
from toolkit.tables import read_table


@pytest.fixture(autouse=True)
def quiet():
    """These tests read the notes from the frame; those about warnings ask for them."""
    warnings.simplefilter("ignore", ToolkitWarning)


@pytest.fixture
def read_rows(tmp_path):
    def read(rows, merge=(), **options):
        return read_table(workbook(tmp_path / "book.xlsx", rows, merge=merge), **options)

    return read


@pytest.fixture
def read_text(tmp_path):
    def read(text, saved_as="utf-8", name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read_table(tmp_path / name, **options)

    return read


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
