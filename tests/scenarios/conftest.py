import pytest

from tests.scenarios.shelf import Shelf, serving


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


@pytest.fixture
def server(shelf):
    """A loopback API, which the shelf knows as the source `web`."""
    with serving() as server:
        shelf.api(server.url)
        yield server
