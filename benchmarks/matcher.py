"""How right the matcher and discovery are on public labels, and how fast beside their encoder.

The "checks" are the data sets' own labels. Each case words its question in its own way, so that
none learns from another's checks.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from statistics import mean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import toolkit
from benchmarks.harness import heading, line, public_data, seconds
from toolkit import Codebook
from toolkit.embeddings import MINILM, Embedder
from toolkit.models import Meter

MATCHER = toolkit.Model("local:match")
SEEDS = range(100, 110)  # the settings were chosen on seeds under 10


def read(name: str) -> pd.DataFrame:
    table = pd.read_csv(public_data(name), encoding="utf-8", keep_default_na=False)
    table = table.rename(columns={"content": "text"}).drop_duplicates("text")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row_number"))


def code(table: pd.DataFrame, preset: toolkit.Preset, **options: Any) -> toolkit.Result:
    return toolkit.Analysis(preset, "text", model=MATCHER).start(table, **options).result()


def names_of(table: pd.DataFrame) -> Codebook:
    return Codebook(sorted(set(table["label"])))


def ten_intents(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    chosen = np.random.default_rng(seed).choice(names_of(table).names, 10, replace=False)
    return table[table["label"].isin(chosen)]


def spread(figures: Iterable[float]) -> str:
    figures = list(figures)
    return f"{mean(figures):.3f} ({min(figures):.3f} to {max(figures):.3f})"


def banking() -> None:
    table = read("banking77_train.csv")
    heading("Banking77, least-sure checks", "right, with no row's own check", "target")
    for rounds in ([], [100, 100, 100], [300]):
        preset = names_of(table).preset(question=f"In rounds of {rounds}.")
        result = code(table, preset)
        for size in rounds:
            review = result.review("code", size, least_sure=True)
            numbers = [review.item(place).row_number for place in range(size)]
            result.correct("code", table["label"][numbers])
            result = code(table, preset)
        right = (result.frame["code"] == table["label"]).mean()
        line(" + ".join(map(str, rounds)) or "none", f"{right:.1%}", "81%" if rounds else "68%")


def strangers() -> None:
    table, sentences = read("banking77_train.csv"), read("uci_sentiment.csv")
    caught, lost = [], []
    for seed in SEEDS:
        own = ten_intents(table, seed)
        mixed = pd.concat([own, sentences.sample(len(own) // 4, random_state=seed)])
        frame = code(mixed.reset_index(drop=True), names_of(own).preset()).frame
        caught.append((frame["code"][len(own) :] == "other").mean())
        lost.append((frame["code"][: len(own)] == "other").mean())
    heading("UCI sentences given other (0.85)", "questions of ten intents given other (0.05)")
    line(spread(caught), spread(lost))


def discovery() -> None:
    table, marks, sizes = read("banking77_train.csv"), [], []
    for seed in SEEDS:
        own = ten_intents(table, seed)
        book = toolkit.discover(own, "text", MATCHER, seed=seed)
        codes = code(own, book.preset()).frame["code"]
        marks.append(normalized_mutual_info_score(own["label"], codes))
        sizes.append(len(book))
    heading("discovery on ten intents, NMI (0.78)", "themes")
    line(spread(marks), f"{min(sizes)} to {max(sizes)}")


def lists() -> None:
    table, book = read("nlupp_banking.csv"), Codebook.read(public_data("nlupp_banking_codes.csv"))
    truth = table["labels"].map(lambda cell: cell.split("; ") if cell else [])

    def f1(count: int, seed: int) -> float:
        preset = book.preset(several=True, other=False, question=f"{count} checks, seed {seed}.")
        code(table, preset).correct("codes", truth.sample(count, random_state=seed))
        given = code(table, preset).frame["codes"]
        shared = sum(len({*ours} & {*theirs}) for ours, theirs in zip(given, truth, strict=True))
        return 2 * shared / (given.map(len).sum() + truth.map(len).sum())

    heading("NLU++, random checks", "micro-F1, with no row's own check", "target")
    line(0, f"{f1(0, 0):.3f}", "")
    for count, target in {200: 0.76, 500: 0.85}.items():
        line(count, spread(f1(count, seed) for seed in SEEDS[:5]), target)


def tone() -> None:
    table = read("uci_sentiment.csv")
    heading("UCI sentences, tones offered", "right (85%)", "neutral")
    for values in (["positive", "negative"], ["positive", "negative", "neutral"]):
        preset = toolkit.Preset("Tone?", {"tone": {"type": "enum", "values": values}})
        tones = code(table, preset).frame["tone"]
        shares = (tones == table["label"]).mean(), (tones == "neutral").mean()
        line(len(values), *(f"{share:.1%}" for share in shares))


def speed() -> None:
    """Nothing is stored, so each run embeds its texts itself. The short case is noisy."""
    questions, reviews = read("banking77_train.csv"), read("lounge_reviews.csv")
    intents, topics = names_of(questions), Codebook(["food", "staff", "seats", "wifi", "showers"])
    cases = {
        "1,000 questions": (questions.sample(1000, random_state=0), intents.preset()),
        "10,000 questions": (questions.sample(10_000, random_state=0), intents.preset()),
        "lounge reviews": (reviews, topics.preset(several=True)),
    }
    embedder = Embedder(MINILM, [], MATCHER, Meter(MATCHER), cache=False)
    code(questions.head(50), intents.preset(), cache=False)  # loads the encoder
    heading("whole run", "rows a second", "of the encoder's pace on whole rows (0.6)")
    taken = []
    for name, (table, preset) in cases.items():
        alone = seconds(partial(asyncio.run, embedder.embed(list(table["text"]))))
        run = partial(code, table, preset, cache=False)
        taken.append(median(seconds(run) for _ in range(5 if len(table) <= 1000 else 1)))
        line(name, round(len(table) / taken[-1]), f"{alone / taken[-1]:.2f}")
    print(f"\nTen times the rows take {taken[1] / taken[0]:.1f} times as long (12).")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (banking, strangers, discovery, lists, tone, speed)}
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        for name in sys.argv[1:] or parts:
            parts[name]()
