"""The share of rows that the cascade asks about at 95% agreement, beside BARGAIN.

The provider returns each data set's own labels, so "the model" here is the people who made it.
"""

import asyncio
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, provider, public_data, run_peer
from toolkit.asking.cascade import FIRST_BATCH, run_cascade
from toolkit.asking.classifier import classify, values_in
from toolkit.embeddings import Embedder, Vectors, centred
from toolkit.models import Meter

TARGETS = {"banking77_train.csv": 0.26, "uci_sentiment.csv": 0.40}
SHUFFLES, SEEDS = 10, 100
TRAINING_SHARES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(public_data(name), encoding="utf-8", keep_default_na=False)


def ours(name: str) -> Iterator[tuple[float, float]]:
    """The share asked and the agreement of each shuffle, which has a seed of its own."""
    table = read(name)
    values = sorted(set(table["label"]))
    preset = toolkit.Preset("Label the text.", {"label": {"type": "enum", "values": values}})
    with provider(labels=str(public_data(name))) as server:
        for seed in range(SHUFFLES):
            shuffled = table.sample(frac=1, random_state=seed)
            analysis = server.analysis(preset=preset, cascade=toolkit.Cascade(seed=seed))
            frame = analysis.start(shuffled).result().frame
            asked = (frame["answered_by"] == "model").mean()
            yield asked, (frame["label"] == shuffled["label"]).mean()


def trained(vectors: Vectors, labels: list[str], seed: int) -> Iterator[dict[str, Any]]:
    """Our classifier with margin sampling, at each size of training set, as a case for BARGAIN."""
    wanted = np.random.default_rng(seed).permutation(len(labels))[:FIRST_BATCH]
    examples, sizes = {}, [share * len(labels) for share in TRAINING_SHARES]
    while sizes:
        examples |= {row: (labels[row],) for row in wanted.tolist()}
        guesses, margins, _ = classify(vectors, examples)
        rest = np.setdiff1d(np.arange(len(labels)), list(examples))
        if len(examples) >= sizes[0]:
            del sizes[0]
            yield {
                "guesses": [guesses[row][0] for row in rest],
                "margins": margins[rest].tolist(),
                "truth": [labels[row] for row in rest],
                "allowed": int(0.05 * len(labels)),
            }
        wanted = rest[np.argsort(margins[rest])[: max(50, len(examples) // 10)]]


def bargain(name: str) -> tuple[float, float]:
    """Its medians at the size of training set that suits it best, chosen with hindsight."""
    table = read(name)
    vectors, labels = centred(vectors_of(table["text"])), list(table["label"])
    cases = [case for seed in range(SHUFFLES) for case in trained(vectors, labels, seed)]
    asked, wrong = np.array(run_peer("bargain", "bargain==0.1.3", {"cases": cases})).T
    asked += [len(labels) - len(case["truth"]) for case in cases]
    by_size = [np.median(part.reshape(SHUFFLES, -1), axis=0) for part in (asked, wrong)]
    best = by_size[0].argmin()
    return by_size[0][best] / len(labels), 1 - by_size[1][best] / len(labels)


def cascade(vectors: Vectors, labels: list[Any], seed: int) -> tuple[float, list[Any]]:
    """The share asked and the final labels of one cascade, without a provider."""

    async def ask(rows: list[int]) -> list[tuple[Any]]:
        return [(labels[row],) for row in rows]

    weights, settings = np.ones(len(labels), dtype=int), toolkit.Cascade(seed=seed)
    listed = {choice for label in labels for choice in values_in((label,))}
    guesses = asyncio.run(run_cascade(vectors, weights, ask, settings, listed)).labels
    final = [guesses[row][0] if row in guesses else label for row, label in enumerate(labels)]
    return 1 - len(guesses) / len(labels), final


def simulate(vectors: Vectors, labels: list[Any], seed: int) -> tuple[float, float]:
    """The share asked and the agreement."""
    asked, final = cascade(vectors, labels, seed)
    return asked, np.mean([one == other for one, other in zip(final, labels, strict=True)])


def vectors_of(texts: pd.Series) -> Vectors:
    model = toolkit.Model("local:match")
    return asyncio.run(Embedder("minilm", [], model, Meter(model), cache=None).embed(list(texts)))


def rare() -> None:
    """5,000 reviews and bank questions, where 50 questions of one intent are a kind apart."""
    bank, reviews = read("banking77_train.csv"), read("uci_sentiment.csv")
    bank_vectors, review_vectors = vectors_of(bank["text"]), vectors_of(reviews["text"])
    runs = []
    for seed in range(SEEDS):
        intent = bank["label"].drop_duplicates().sample(random_state=seed).item()
        few = bank[bank["label"] == intent].sample(50, replace=True, random_state=seed).index
        many = bank[bank["label"] != intent].sample(4950 - len(reviews), random_state=seed).index
        labels = ["rare"] * 50 + ["bank"] * len(many) + ["review"] * len(reviews)
        vectors = np.vstack([bank_vectors[few], bank_vectors[many], review_vectors])
        asked, final = cascade(vectors, labels, seed)
        runs.append((asked, final[:50].count("rare") / 50))
    asked, kept = zip(*runs, strict=True)
    heading("asked", "rare rows kept (at least 90%): mean", "least", "seeds under 90%")
    line(
        f"{median(asked):.1%}",
        f"{np.mean(kept):.1%}",
        f"{min(kept):.0%}",
        sum(k < 0.9 for k in kept),
    )


def lists() -> None:
    table = read("nlupp_banking.csv")
    labels = [frozenset(filter(None, cell.split("; "))) for cell in table["labels"]]
    runs = [simulate(vectors_of(table["text"]), labels, seed) for seed in range(SHUFFLES)]
    heading("NLU++, asked", "rows with the whole list right")
    line(*(f"{median(shares):.1%}" for shares in zip(*runs, strict=True)))


def savings() -> None:
    heading("data", "asked", "target", "agreement", "BARGAIN asked", "its agreement")
    for name, target in TARGETS.items():
        asked, agreement = map(median, zip(*ours(name), strict=True))
        line(name, *(f"{share:.1%}" for share in (asked, target, agreement, *bargain(name))))


def guarantee() -> None:
    table = read("uci_sentiment.csv")
    vectors, labels = vectors_of(table["text"]), table["label"] == "positive"
    noise = np.random.default_rng(0).random(len(table))
    heading("labels of uci_sentiment.csv", "asked", f"of {SEEDS} seeds, under 95% (at most 5)")
    for name, flipped in {"its own": 0, "a tenth flipped": 0.1, "random": 0.5}.items():
        runs = [simulate(vectors, list(labels ^ (noise < flipped)), seed) for seed in range(SEEDS)]
        asked, agreements = zip(*runs, strict=True)
        line(name, f"{median(asked):.1%}", sum(agreement < 0.95 for agreement in agreements))


if __name__ == "__main__":
    parts = {"savings": savings, "guarantee": guarantee, "rare": rare, "lists": lists}
    for part in sys.argv[1:] or parts:
        parts[part]()
