"""The local encoders, with their real weights, and the store of their vectors."""

import asyncio
import dataclasses
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from toolkit.digests import key_of
from toolkit.embeddings import MINILM, MULTILINGUAL, Embedder, embedder, encoders
from toolkit.models import Meter, Model
from toolkit.store import user_store

SENTENCES = ["The room was very clean", "The food was very cold", "Parcel lost!!!", "x " * 400, ""]


def embed(texts, name=MINILM, **options):
    model, options = Model("local:match"), {"cache": user_store().vectors} | options
    return asyncio.run(Embedder(name, texts, model, Meter(model), **options).embed(texts))


def python(code, **variables):
    command = [sys.executable, "-c", code]
    environment = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k} | variables
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("encoder", [encoders.ENGLISH, encoders.ANY_LANGUAGE])
def test_a_vector_does_not_depend_on_the_texts_beside_it(encoder):
    encode = encoders.Encoder.encode.__wrapped__  # without the session's remembered vectors
    alone = np.vstack([encode(encoder, [text]) for text in SENTENCES])
    assert np.array_equal(encode(encoder, SENTENCES), alone)


def test_the_english_encoder_gives_the_similarities_that_its_makers_publish():
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    first, *others = embed(texts)
    assert (others @ first).tolist() == pytest.approx([0.666, 0.1046], abs=0.02)


def test_the_multilingual_encoder_puts_translations_together():
    texts = [
        "The room was dirty",
        "Das Zimmer war schmutzig",
        "部屋が汚かった",
        "Der Preis ist hoch",
    ]
    english, german, japanese, unrelated = embed(texts, MULTILINGUAL)
    assert min(english @ german, english @ japanese) > 0.85
    assert english @ unrelated < 0.2


def test_stored_vectors_serve_only_the_weights_that_made_them(monkeypatch):
    encoded = []
    monkeypatch.setattr(
        encoders.Encoder, "encode", lambda _, texts: encoded.extend(texts) or np.ones((1, 384))
    )
    embed(["late"])
    embed(["late"])
    assert encoded == ["late"]
    monkeypatch.setitem(
        embedder.ENCODERS, MINILM, dataclasses.replace(encoders.ENGLISH, commit="0")
    )
    embed(["late"])
    assert encoded == ["late", "late"]


def test_vectors_from_0_2_0_are_used_whole_or_not_at_all():
    """Otherwise a cascade's rerun would pick other rows, and pay for them."""
    stored = np.eye(2, 384, dtype="<f2")
    with user_store().embeddings.open() as db:
        for text, vector in zip(["late", "lost"], stored, strict=True):
            db.execute(
                "INSERT INTO vectors VALUES (?, ?, 0)", [key_of(MINILM, text), bytes(vector)]
            )
    assert np.array_equal(embed(["late", "lost"]), stored)
    assert np.array_equal(embed(["late", "new"]), embed(["late", "new"], cache=None))


def test_telemetry_is_off_before_onnxruntime_starts_and_for_the_hub():
    ran = python(
        "import os, sys, huggingface_hub.constants as hub\n"
        "def check(event, details):\n"
        "    if event == 'import' and details[0] == 'onnxruntime':\n"
        "        print(os.environ['ORT_DISABLE_TELEMETRY'], hub.HF_HUB_DISABLE_TELEMETRY)\n"
        "sys.addaudithook(check)\n"
        "from toolkit.embeddings.encoders import ENGLISH\n"
        "from toolkit.models import download\n"
        "download(ENGLISH.repository, ENGLISH.commit, [])\n"
        "import toolkit.embeddings.bert"
    )
    assert ran.stdout == "1 True\n", ran.stderr


def test_without_a_connection_there_is_no_retry_and_the_error_gives_the_command(tmp_path):
    with socket.socket() as closed:  # bound, so that the port is ours, but not listening
        closed.bind(("127.0.0.1", 0))
        ran = python(
            "from toolkit.embeddings.encoders import ENGLISH; ENGLISH.encode(['late'])",
            HF_ENDPOINT=f"http://127.0.0.1:{closed.getsockname()[1]}",
            HF_HUB_CACHE=str(tmp_path),
        )
    english = encoders.ENGLISH
    command = f"hf download {english.repository} tokenizer.json model.safetensors --revision "
    assert f"{command}{english.commit}" in ran.stderr.splitlines()[-1]
    assert "Retrying" not in ran.stderr
