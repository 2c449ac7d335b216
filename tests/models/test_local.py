import os
import subprocess
import sys
import threading

import pandas as pd
import pytest

import toolkit
from tests.models.hub import Hub
from toolkit.models import local

SMALL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
ASK_TINY = """
import pandas, toolkit
preset = toolkit.Preset("Is it good?", {"good": {"type": "boolean"}})
model = toolkit.Model("local:acme/tiny", max_tokens=4)
job = toolkit.Analysis(preset, "text", model=model).start(pandas.DataFrame({"text": ["Fine"]}))
print(job.wait().usage.input_tokens > 0)
"""


@pytest.fixture
def hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def ask_tiny(hub, provider, tmp_path):
    """In a process of its own, whose proxy for all but the hub is the scripted provider."""
    places = {"HF_HOME": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    proxy = {"http_proxy": provider.url.removesuffix("/v1"), "no_proxy": "localhost"}
    env = os.environ | places | proxy | {"HF_ENDPOINT": f"http://localhost:{hub.server_port}"}
    return lambda: subprocess.run(
        [sys.executable, "-c", ASK_TINY], env=env, capture_output=True, text=True, timeout=200
    )


def test_the_real_model_tells_praise_from_complaint(capfd):
    texts = ["Wonderful kettle, I love it!", "Terrible. It broke on the first day.", "word " * 5000]
    analysis = toolkit.Analysis("sentiment_only", "text", model=SMALL)
    with pytest.warns(toolkit.ToolkitWarning, match="Too long"):
        result = analysis.run(pd.DataFrame({"text": texts}))
    assert result.frame["sentiment_label"].tolist()[:2] == ["positive", "negative"]
    assert result.usage.cost_usd == 0
    assert "llama" not in "".join(capfd.readouterr())


def test_weights_are_fetched_and_converted_once_and_no_proxy_is_used(ask_tiny, hub, provider):
    first = ask_tiny()
    assert (first.returncode, first.stdout, provider.requests) == (0, "True\n", [])
    assert "Downloading model.safetensors" in first.stderr
    assert "Converting" in first.stderr
    hub.requests.clear()
    second = ask_tiny()
    assert (second.stdout, second.stderr, hub.requests) == ("True\n", "", [])


def test_the_default_model_refuses_other_scripts_and_names_the_ways_on():
    table = pd.DataFrame({"text": ["Ужасный магазин, продавец нагрубил", "ok"]})
    with pytest.raises(toolkit.ToolkitError, match=r"multilingual GGUF.*Ollama or a hosted"):
        toolkit.Analysis("sentiment", "text", model="local").run(table)
    assert local.unreadable("local", "配送が遅すぎます")
    assert not local.unreadable("local", "Café très bien 👍")
    assert not local.unreadable("local:other.gguf", "Ужасный магазин")


@pytest.mark.parametrize(
    ("name", "message"), [("local:absent.gguf", "no model file"), ("local:what", "names neither")]
)
def test_a_wrong_name_is_explained(rows, name, message):
    with pytest.raises(toolkit.ToolkitError, match=message):
        toolkit.Analysis("sentiment", "text", model=name).run(rows(1))


def test_a_damaged_file_stops_the_run(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file := tmp_path / "broken.gguf").write_bytes(b"GGUF, cut short")
    with pytest.raises(toolkit.RunStopped, match="could not load"):
        toolkit.Analysis("sentiment", "text", model=f"local:{file}").run(rows(1))
