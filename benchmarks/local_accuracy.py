"""How often the embedded models agree with the labels of public data. A failed row is wrong.

sentiment: the preset as shipped, on 200 random UCI Sentiment Labelled Sentences (Kotzias et al.,
    2015). Each is labelled positive or negative, so a neutral answer is wrong.
intents: 100 questions of Banking77 (Casanueva et al., 2020), ten for each of ten random intents.
    The model is given only the intents' names.
refusals: how many of the English texts "local" refuses as another language. Loads no model.

    python -m benchmarks.local_accuracy [CASE [MODEL]]
"""

import random
import subprocess
import sys
import time

import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data
from toolkit.models import local

SEED = 0
ENGLISH = {
    "banking77_train.csv": "text",
    "nlupp_banking.csv": "text",
    "uci_sentiment.csv": "text",
    "lounge_reviews.csv": "content",
}


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(public_data(name), encoding="utf-8")


def sentiment() -> tuple[toolkit.Preset, str, pd.DataFrame]:
    table = read("uci_sentiment.csv").sample(200, random_state=SEED)
    return toolkit.load_preset("sentiment"), "sentiment_label", table


def intents() -> tuple[toolkit.Preset, str, pd.DataFrame]:
    table = read("banking77_train.csv")
    names = sorted(random.Random(SEED).sample(sorted(set(table["label"])), 10))
    table = table[table["label"].isin(names)].groupby("label").sample(10, random_state=SEED)
    preset = toolkit.Preset(
        prompt="What does this customer of a bank ask about?\n\n{row_json}",
        expected_json={"intent": {"type": "enum", "values": names}},
    )
    return preset, "intent", table


CASES = {"sentiment": sentiment, "intents": intents}


def score(case: str, model: str) -> None:
    preset, field, table = CASES[case]()
    started = time.perf_counter()
    result = toolkit.Analysis(preset, ["text"], model=model).run(table, cache=False)
    seconds = time.perf_counter() - started
    right = (result.frame[field] == table["label"]).sum() / len(table)
    heading("case", "model", "rows", "valid", "right", "rows/s, with start-up")
    line(
        case,
        model,
        len(table),
        result.counts["done"],
        f"{right:.1%}",
        f"{len(table) / seconds:.2f}",
    )


def refusals() -> None:
    heading("file", "English texts", "refused")
    for name, column in ENGLISH.items():
        texts = read(name)[column].dropna()
        line(name, len(texts), sum(bool(local.unreadable("local", text)) for text in texts))


def main(case: str | None = None, model: str = "local") -> None:
    if case == "refusals":
        refusals()
    elif case:
        score(case, model)
    else:
        refusals()
        # A model stays in memory until its process ends.
        for pair in [("sentiment", "local"), ("intents", "local"), ("intents", "local:large")]:
            subprocess.run([sys.executable, "-m", "benchmarks.local_accuracy", *pair], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
