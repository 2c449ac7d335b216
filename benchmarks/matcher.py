"""How right the matcher is on public data that people coded, and how fast it is.

The data sets' own labels stand in for a person's checks and answers. Name the parts to run, as in
`python -m benchmarks.matcher names teaching`. The part `setfit` runs only when it is named.
"""

import asyncio
import os
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress, islice
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import toolkit
from benchmarks.harness import heading, line, public_data, run_peer, seconds
from toolkit import Codebook
from toolkit.embeddings import MINILM, Embedder
from toolkit.models import Meter

CHECKS = 300
MATCHER = toolkit.Model("local:match")
SEEDS = range(100, 110)  # the settings were chosen on seeds under 10


def read(name: str) -> pd.DataFrame:
    table = pd.read_csv(public_data(name), encoding="utf-8", keep_default_na=False)
    table = table.rename(columns={"content": "text"}).drop_duplicates("text")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row_number"))


def code(table: pd.DataFrame, preset: toolkit.Preset, **options: Any) -> toolkit.Result:
    return toolkit.Analysis(preset, "text", model=MATCHER).start(table, **options).result()


class Feedback(NamedTuple):
    """Rows that people coded, with their codebook. `gold` has each row's (code, tone) pairs."""

    name: str
    table: pd.DataFrame
    book: Codebook

    def preset(self, **options: Any) -> toolkit.Preset:
        """A question of its own, so that it learns from no other case's checks."""
        return self.book.preset(several=True, other=False, question=str(uuid.uuid4()), **options)

    def gold(self, tone: str | None = None) -> pd.Series:
        """Each row's codes, or those that it mentions in one tone."""
        return self.table["gold"].map(lambda own: sorted({c for c, t in own if tone in (None, t)}))

    def checked_rows(self) -> pd.Index:
        return self.table.sample(CHECKS, random_state=0).index

    def score(self, given: Iterable[list[str]], tone: str | None = None) -> tuple[float, float]:
        """Micro-F1, and the mean error of the codes' shares in points."""
        ours, theirs = self.indicators(given), self.indicators(self.gold(tone))
        f1 = 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
        return f1, 100 * np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).mean()

    def indicators(self, cells: Iterable[list[str] | None]) -> np.ndarray:
        return np.array([[name in (cell or ()) for name in self.book.names] for cell in cells])


def feedback() -> Iterator[Feedback]:
    """The rows of `apps` and `hotels` that were not used to choose settings, and six languages."""
    apps, hotels = (Codebook.read(public_data(f"coded/{n}_codes.csv")) for n in ("apps", "hotels"))
    yield Feedback("apps", coded("apps")[3000:4000], apps)
    yield Feedback("hotels", coded("hotels")[800:1300], hotels)
    for language in ("en", "de", "es", "ru", "zh", "ja"):
        yield Feedback(language, coded("hotels_languages", language)[:600], hotels)


def coded(name: str, language: str | None = None) -> pd.DataFrame:
    """A coded file's distinct rows, shuffled."""
    table = pd.read_csv(public_data(f"coded/{name}.csv"), encoding="utf-8", keep_default_na=False)
    table = table[table["language"] == language] if language else table
    table = table.drop_duplicates("text").sample(frac=1, random_state=0)
    pairs = table["gold"].map(codes_and_tones)
    return table.assign(gold=pairs).set_axis(pd.RangeIndex(1, len(table) + 1, name="row_number"))


def codes_and_tones(cell: str) -> list[tuple[str, str]]:
    """The pairs in "Price (negative); Room (mixed)". A mixed tone is praise and a complaint."""
    pairs = re.findall(r"(\w[^;]*) \((\w+)\)", cell)
    both = {"mixed": ["positive", "negative"]}
    return sorted({(name, one) for name, tone in pairs for one in both.get(tone, [tone])})


def report(title: str, measure: Callable[[Feedback], tuple[float, float]]) -> None:
    """Print each set's figures, the mean of the six languages, and the mean of the three sets."""
    heading(title, "micro-F1", "shares off by")
    figures = []
    for data in feedback():
        figures.append(measure(data))
        line(data.name, f"{figures[-1][0]:.3f}", f"{figures[-1][1]:.1f}")
    languages = np.mean(figures[2:], axis=0)
    overall = np.mean([*figures[:2], languages], axis=0)
    for name, (f1, error) in {"six languages": languages, "mean": overall}.items():
        line(name, f"{f1:.3f}", f"{error:.1f}")


def names() -> None:
    def measure(data: Feedback) -> tuple[float, float]:
        return data.score(code(data.table, data.preset()).frame["codes"])

    report("names and definitions only", measure)


def teaching() -> None:
    """The answer about a passage is whether people gave its row the code."""
    waits, until_settled = [], []

    def answer(teacher: Any, gold: pd.Series, name: str | None = None) -> bool:
        start = time.process_time()
        if item := teacher.next(name):
            teacher.record(item.code in gold[item.row_number])
        waits.append(time.process_time() - start)
        return bool(item)

    def twenty_answers(data: Feedback) -> tuple[float, float]:
        preset, gold = data.preset(), data.gold()
        teacher = code(data.table, preset).teach()
        for name in data.book.names * 20:
            answer(teacher, gold, name)
        return data.score(code(data.table, preset).frame["codes"])

    def all_settled(data: Feedback) -> tuple[float, float]:
        preset, gold = data.preset(), data.gold()
        teacher = code(data.table, preset).teach()
        while answer(teacher, gold):
            pass
        until_settled.append(teacher.progress["answers"].mean())
        return data.score(code(data.table, preset).frame["codes"])

    report("after 20 answers a code", twenty_answers)
    report("when every code has settled", all_settled)
    print(f"\nA code settles after {mean(until_settled):.0f} answers on average.")
    print(f"A question takes {median(waits):.3f} CPU seconds, and {max(waits):.3f} at most (0.2).")


def checks() -> None:
    def measure(data: Feedback) -> tuple[float, float]:
        preset = data.preset()
        code(data.table, preset).correct("codes", data.gold()[data.checked_rows()])
        return data.score(code(data.table, preset).frame["codes"])

    report(f"after {CHECKS} checked rows", measure)


def complaints() -> None:
    def measure(data: Feedback, *, checked: bool) -> tuple[float, float]:
        preset = data.preset(tone=True)
        if checked:
            right = data.table["gold"][data.checked_rows()].map(as_mentions)
            code(data.table, preset).correct("mentions", right)
        return data.score(complaints_in(code(data.table, preset)), "negative")

    def as_mentions(pairs: list[tuple[str, str]]) -> list[dict[str, str]]:
        return [{"code": name, "tone": tone} for name, tone in pairs]

    report("complaints", partial(measure, checked=False))
    report(f"complaints after {CHECKS} checked rows", partial(measure, checked=True))


def ranking() -> None:
    """The commonest complaints in all the hotel reviews."""
    book = Codebook.read(public_data("coded/hotels_codes.csv"))
    data = Feedback("hotels", coded("hotels"), book)

    def commonest(title: str, cells: Iterable[list[str]]) -> None:
        shares = pd.Series(100 * data.indicators(cells).mean(axis=0), book.names).nlargest(4)
        line(title, ", ".join(f"{name} {share:.1f}" for name, share in shares.items()))

    heading("from", "the commonest complaints, in % of reviews")
    commonest("the labels", data.gold("negative"))
    preset, gold = data.preset(tone=True), data.gold()
    commonest("names and definitions only", complaints_in(result := code(data.table, preset)))
    teacher = result.teach()
    for item in filter(None, map(teacher.next, book.names * 20)):
        teacher.record(item.code in gold[item.row_number])
    commonest("20 answers a code", complaints_in(code(data.table, preset)))


def complaints_in(result: toolkit.Result) -> list[list[str]]:
    cells = result.frame["mentions"]
    return [[m["code"] for m in cell or () if m["tone"] == "negative"] for cell in cells]


def setfit() -> None:
    """A short training, with the same encoder and the same checked rows. Scored on the others."""
    heading("unchecked rows of", "the matcher", "its CPU seconds", "SetFit", "its CPU seconds")
    for data in islice(feedback(), 1):
        preset, checked = data.preset(), data.checked_rows()
        rest = data._replace(table=data.table.drop(checked))
        start = time.process_time()
        code(data.table, preset).correct("codes", data.gold()[checked])
        ours = code(data.table, preset).frame["codes"].drop(checked)
        spent = time.process_time() - start
        job = {
            "encoder": "sentence-transformers/all-MiniLM-L6-v2",
            "steps": 100,
            "checked_texts": data.table["text"][checked].tolist(),
            "checked_codes": data.indicators(data.gold()[checked]).astype(int).tolist(),
            "texts": rest.table["text"].tolist(),
        }
        peer = run_peer("setfit", "setfit==1.2.0", job, HF_HUB_DISABLE_TELEMETRY="1")
        theirs = [list(compress(data.book.names, row)) for row in peer["chosen"]]
        figures = ("{:.3f}, off by {:.1f}".format(*rest.score(given)) for given in (ours, theirs))
        line(data.name, next(figures), round(spent), next(figures), round(peer["cpu_seconds"]))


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
    heading("Banking77, least-sure checks", "right, with no row's own check")
    for rounds in ([], [100, 100, 100], [300]):
        preset = names_of(table).preset(question=str(uuid.uuid4()))
        result = code(table, preset)
        for size in rounds:
            review = result.review("code", size, least_sure=True)
            numbers = [review.item(place).row_number for place in range(size)]
            result.correct("code", table["label"][numbers])
            result = code(table, preset)
        right = (result.frame["code"] == table["label"]).mean()
        line(" + ".join(map(str, rounds)) or "none", f"{right:.1%}")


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
        preset = book.preset(several=True, other=False, question=str(uuid.uuid4()))
        code(table, preset).correct("codes", truth.sample(count, random_state=seed))
        given = code(table, preset).frame["codes"]
        shared = sum(len({*ours} & {*theirs}) for ours, theirs in zip(given, truth, strict=True))
        return 2 * shared / (given.map(len).sum() + truth.map(len).sum())

    heading("NLU++, random checks", "micro-F1, with no row's own check", "target")
    line(0, f"{f1(0, 0):.3f}", 0.56)
    for count, target in {200: 0.78, 500: 0.84}.items():
        line(count, spread(f1(count, seed) for seed in SEEDS[:3]), target)


def speed() -> None:
    """Nothing is stored, so each run embeds its texts itself. The short case is noisy."""
    questions, reviews = read("banking77_train.csv"), read("lounge_reviews.csv")
    intents, topics = names_of(questions), Codebook(["food", "staff", "seats", "wifi", "showers"])
    cases = {
        "1,000 questions": (questions.sample(1000, random_state=0), intents.preset()),
        "10,000 questions": (questions.sample(10_000, random_state=0), intents.preset()),
        "lounge reviews": (reviews, topics.preset(several=True)),
    }
    embedder = Embedder(MINILM, [], MATCHER, Meter(MATCHER), cache=None)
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
    usual = [names, teaching, checks, complaints, ranking]
    usual += [banking, strangers, discovery, lists, speed]
    parts = {part.__name__: part for part in (*usual, setfit)}
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        for name in sys.argv[1:] or [part.__name__ for part in usual]:
            parts[name]()
