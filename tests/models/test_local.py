import os
import subprocess
import sys
import threading

import gguf
import jinja2
import pandas as pd
import pytest

import toolkit
from tests.models.hub import Hub, tiny_model
from toolkit.models import convert, local, weights

SMALL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
SHORT_ENGLISH = [
    *["ok", "meh", "n/a", "great pizza", "no comment", "terrible", "al dente pasta", "ORD-1234 XL"],
    *["Deutsche Bank", "Banco de España", "Häagen-Dazs", "loved the crème brûlée", "👍", "12.50"],
    "Société Générale\nJosé García Pérez\nslow service",
]
FOREIGN = [
    "Die Lieferung kam zu spät",
    "DIE LIEFERUNG KAM VIEL ZU SPÄT",
    "Je suis déçu",
    "La comida estaba fría",
    "Il pacco non è mai arrivato",
    "Ужасный магазин, продавец нагрубил",
    "配送が遅すぎます",
]
ASK_TINY = """
import os, pandas, toolkit
preset = toolkit.Preset("Is it good?", {"good": {"type": "boolean"}})
model = toolkit.Model("local:acme/tiny", max_tokens=4)
job = toolkit.Analysis(preset, "text", model=model).start(pandas.DataFrame({"text": ["Fine"]}))
print(job.wait().usage.input_tokens > 0 and "OMP_WAIT_POLICY" not in os.environ)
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
    env.pop("OMP_WAIT_POLICY", None)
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


@pytest.mark.long
def test_weights_are_fetched_and_converted_once_and_no_proxy_is_used(ask_tiny, hub, provider):
    first = ask_tiny()
    assert (first.returncode, first.stdout, provider.requests) == (0, "True\n", [])
    assert "Downloading model.safetensors" in first.stderr
    assert "Converting" in first.stderr
    hub.requests.clear()
    second = ask_tiny()
    assert (second.stdout, second.stderr, hub.requests) == ("True\n", "", [])


@pytest.mark.long
def test_a_model_like_smollm3_is_converted_and_runs(ask_tiny, hub):
    hub.files = tiny_model("smollm3")
    assert ask_tiny().stdout == "True\n"


def test_smollm3_gets_four_bits_and_a_template_that_never_thinks(tmp_path):
    for name, content in tiny_model("smollm3").items():
        (tmp_path / name).write_bytes(content)
    convert.convert(tmp_path, tmp_path / "tiny.gguf", bits=4)
    file = gguf.GGUFReader(tmp_path / "tiny.gguf")
    kinds = {tensor.name: tensor.tensor_type.name for tensor in file.tensors}
    assert (kinds["token_embd.weight"], kinds["blk.0.ffn_up.weight"]) == ("Q8_0", "Q4_0")
    assert file.fields["tokenizer.ggml.pre"].contents() == "smaug-bpe"
    template = jinja2.Template(file.fields["tokenizer.chat_template"].contents())
    messages = [{"role": "system", "content": "feel/think"}, {"role": "user", "content": "Hi"}]
    assert template.render(messages=messages, add_generation_prompt=True).endswith(
        "feel/think\n\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"
    )


def test_the_large_model_has_its_own_identity(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(weights, "_listing", lambda _: ("abc", list(tiny_model())))
    assert local.identity("local:large") == "HuggingFaceTB/SmolLM3-3B@abc/converted-q4-v1.gguf"


@pytest.mark.long
def test_another_architecture_is_refused_before_its_weights_are_fetched(ask_tiny, hub):
    hub.files = tiny_model("qwen3")
    assert ask_tiny().stdout == "False\n"
    assert any("config.json" in path for path in hub.requests)
    assert not any("safetensors" in path for path in hub.requests)


@pytest.mark.parametrize("texts", [[FOREIGN[-2], "ok"], [*FOREIGN[:5], "ok", "Good value"]])
def test_the_default_model_refuses_a_foreign_table_and_names_the_ways_on(texts):
    with pytest.raises(toolkit.ToolkitError, match=r"local:large.*Ollama or a hosted"):
        toolkit.Analysis("sentiment", "text", model="local").estimate(pd.DataFrame({"text": texts}))


def test_answers_too_short_to_tell_their_language_tell_it_together():
    texts = ["Muy malo", "No me gusta", "Llegó roto", "muy caro", "todo bien", "ok"]
    assert not local.is_english(texts)
    assert local.is_english(SHORT_ENGLISH)
    assert local.is_english([])


@pytest.mark.parametrize("text", FOREIGN)
def test_one_foreign_row_fails_alone_and_only_with_the_default_model(text):
    assert local.is_english([text, "The parcel came late and was torn", "Very kind staff"])
    assert "local:large" in local.unreadable("local", text)
    for name in ("local:large", "local:match", "local:other.gguf"):
        assert not local.unreadable(name, text)


def test_short_english_and_names_are_not_refused():
    assert [text for text in SHORT_ENGLISH if local.unreadable("local", text)] == []


def test_no_public_english_sentence_is_refused(shared):
    texts = pd.read_csv(shared / "data" / "uci_sentiment.csv", encoding="utf-8")["text"]
    assert [text for text in texts if local.unreadable("local", text)] == []


@pytest.mark.parametrize("load", [local.identity, local.serve])
def test_the_matcher_is_never_loaded_as_a_language_model(load):
    with pytest.raises(toolkit.ToolkitError, match="needs a language model"):
        load("local:match")


@pytest.mark.parametrize(
    ("name", "message"), [("local:absent.gguf", "no model file"), ("local:what", "Unknown local")]
)
def test_a_wrong_name_is_explained(rows, name, message):
    with pytest.raises(toolkit.ToolkitError, match=message):
        toolkit.Analysis("sentiment", "text", model=name).run(rows(1))


def test_a_damaged_file_stops_the_run(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file := tmp_path / "broken.gguf").write_bytes(b"GGUF, cut short")
    with pytest.raises(toolkit.RunStopped, match="could not load"):
        toolkit.Analysis("sentiment", "text", model=f"local:{file}").run(rows(1))
