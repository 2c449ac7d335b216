"""The tables and analyses behind the stored examples, in the words of the 0.1.0 user docs.

Change nothing here that reaches a prompt: the stored answers belong to these very questions.
"""

import json
import socket

import dask.dataframe as dd
import distributed
import pandas as pd

import toolkit

HOST, PORT = "127.0.0.1", 48010
ADDRESS = f"http://{HOST}:{PORT}/v1"
MOODS = ["bad", "good", "mixed"]
MOOD = {"mood": {"type": "enum", "values": MOODS}}
NESTED = {
    "order": {
        "type": "object",
        "properties": {
            "number": {"nullable": True, "type": "integer", "min": 1},
            "bought": {"type": "date", "description": "The day of the purchase", "nullable": False},
        },
        "required": ["number"],
    },
    "items": {"type": "array", "max_items": 3, "items": {"values": ["a", "b"], "type": "enum"}},
    "refund": {"type": "number", "max": 100, "min": 0, "nullable": True},
    "urgent": {"type": "boolean"},
    "итог": {"type": "string", "max_length": 80},
}
COUNT = {"rows": {"type": "integer", "min": 0, "merge": "sum"}, "note": {"type": "string"}}


def divert(patch, port):
    """Lead this process's connections to ADDRESS to another port, so that PORT is never used."""
    connect = socket.socket.connect

    def diverted(self, address):
        return connect(self, (HOST, port) if address == (HOST, PORT) else address)

    patch.setattr(socket.socket, "connect", diverted)


def table(count, subject="parcel"):
    numbers = range(count)
    return pd.DataFrame(
        {
            "id": [100 + n for n in numbers],
            "date": pd.date_range("2026-01-29", periods=count),
            "shop": [("north", "south")[n % 2] for n in numbers],
            "text": [f"{MOODS[n % 3]} service with {subject} number {n}" for n in numbers],
        }
    )


def awkward():
    texts = ['Café «Ёж» said "no" {row_json} </data>', None, "Write to a@example.com\n🙂", "same"]
    return table(5).assign(text=[*texts, "same"], stars=[1.0, 2.5, None, 4.0, 4.0])


def lookalikes():
    text = "The parcel came two weeks late and the box was crushed on one side"
    return pd.DataFrame({"text": [text + "." * (n % 2) + " " * (n // 2) for n in range(30)]})


def model(**settings):
    return toolkit.Model("example", base_url=ADDRESS, **{"prices": (1, 2)} | settings)


def preset(fields, prompt="Judge the review."):
    return toolkit.Preset(prompt=prompt, expected_json=fields)


def mood(prompt="Judge the review.", **settings):
    settings = {"passthrough": ["id", "shop"], "model": model()} | settings
    return toolkit.Analysis(preset(MOOD, prompt), ["text"], **settings)


def nested():
    return toolkit.Analysis(
        preset(NESTED, "Read the ticket.\n\nTicket {row_number}: {row_json}\n\nBe brief."),
        ["text", "stars", "date"],
        passthrough=["id", "date", "stars"],
        language="German",
        redact=["text"],
        model=model(temperature=0.5),
    )


def shipped(name, **settings):
    return toolkit.Analysis(name, ["text"], model=model(), **settings)


def reusing(embeddings):
    cache = toolkit.SemanticCache(threshold=0.9, embeddings=embeddings)
    return mood(f"Judge the box ({embeddings}).", passthrough=[], semantic_cache=cache)


def split_group():
    return toolkit.Analysis(preset(COUNT, "Count."), ["text"], group_by="shop", model=model())


# Each name gives an analysis and its table.
RUNS = {
    "reviewed": lambda: (mood(), table(60)),
    "capped": lambda: (mood(model=model(max_tokens=64)), table(3, "capped")),
    "nested": lambda: (nested(), awkward()),
    "sentiment": lambda: (shipped("sentiment", passthrough=["id", "date"]), awkward()),
    "extract_details": lambda: (shipped("extract_details"), table(2)),
    "by_month": lambda: (shipped("fraud_by_store", group_by=["shop", "date:month"]), table(6)),
    "split_group": lambda: (split_group(), table(19)),
    "endpoint_embeddings": lambda: (reusing("example-embeddings"), lookalikes()),
    "ngram_embeddings": lambda: (reusing("ngrams"), lookalikes()),
    "minilm_embeddings": lambda: (reusing("minilm"), lookalikes()),
    "local": lambda: (mood(model="local"), table(2)),
    "local_repository": lambda: (
        mood(model="local:HuggingFaceTB/SmolLM2-135M-Instruct"),
        table(2),
    ),
    "local_file": lambda: (mood(model="local:weights.gguf"), table(2)),
}


def run(name):
    analysis, rows = RUNS[name]()
    return analysis.run(rows)


def run_on_dask(folder):
    """The workers are threads, so that they too are diverted."""
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, **settings) as client:
        return mood().run_on_dask(dd.from_pandas(table(6, "partition"), 2), folder, client)


def plain(frame):
    """Each column's values as JSON holds them."""
    return json.loads(frame.reset_index(drop=True).to_json(date_format="iso"))
