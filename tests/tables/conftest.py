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
