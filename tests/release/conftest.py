import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.provider import error
from tests.release import examples
from tests.release.archives import archive_of


@pytest.fixture
def stored(release, private_home, provider, tmp_path, monkeypatch):
    """Work in a copy of the user's folders. Gives what the release showed for them."""
    shutil.unpack_archive(archive_of(release), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", examples.HOST)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    examples.divert(monkeypatch, urlsplit(provider.url).port)
    return json.loads(Path("expected.json").read_bytes())


@pytest.fixture
def no_call(provider, monkeypatch):
    calls = []

    def refuse(request, *_, **__):
        calls.append(request)
        return error(401, "This was paid for already.")

    provider.routes = {"": refuse}
    monkeypatch.setattr("huggingface_hub.model_info", refuse)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    yield
    assert not calls
