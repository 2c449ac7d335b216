import json

import pytest

from tests.sources.api import Server
from toolkit import sources
from toolkit.sources import client


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch, tmp_path):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.01)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def api():
    with Server() as server:
        yield server


@pytest.fixture
def elsewhere():
    with Server() as server:
        yield server


@pytest.fixture
def catalog(api, tmp_path):
    """Load a catalogue of two sources, `shop.a` and `shop.b`, both with these keys."""

    def load(type="JsonExtractor", api_keys=(), **keys):
        source = {"API": "x.y", "endpoint": "/rows", "description": "Rows", "type": type} | keys
        settings = {"name": "X", "base_url": api.url, "throttle": 600_000} | dict(api_keys)
        config = {"APIs": {"x.y": settings}, "domains": {"shop": {"a": source, "b": source}}}
        (tmp_path / "sources.yaml").write_text(json.dumps(config), encoding="utf-8")
        return sources.load("sources.yaml")

    return load


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "data/imports/shop"


@pytest.fixture
def metadata(saved):
    return lambda: json.loads((saved / "shop.a_metadata_extract.json").read_bytes())
