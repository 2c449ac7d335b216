"""Whether checks make the real matcher's figures better, on feedback that people coded.

The data sets' own codes and tones play the reviewer, and are the truth that figures are measured
against. `python -m benchmarks.corrections` corrects one run by many random draws of checks. With
the argument `rerun`, the matcher also learns from each draw's checks and codes the table again.
A number among the arguments sets how many draws are made.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data
from toolkit.counting import Answers, Checks, FieldCounter, driver_means
from toolkit.counting.coefficients import Coefficients
from toolkit.counting.voices import voices_of
from toolkit.results import summary_of

CHECKS = (40, 100, 300)
SEGMENTS = ["industry", "length", "planted"]
# A driver is reported only from this many rows, so rarer terms are not measured.
LEAST_ROWS = 30


def with_truth(table: pd.DataFrame, codes: list[str]) -> pd.DataFrame:
    """The table with its `gold` mentions, some columns to segment by, and a simulated score."""
    random = np.random.default_rng(0)
    both = table["gold"].str.replace(
        r"(\w[^;]*) \(mixed\)", r"\1 (negative); \1 (positive)", regex=True
    )
    pairs = [re.findall(r"(?:^|; )(.+?) \((\w+)\)", cell) for cell in both]
    gold = [[{"code": c, "tone": t} for c, t in dict.fromkeys(row) if c in codes] for row in pairs]
    bad, good = (
        np.array([[(code, tone) in row for code in codes] for row in pairs])
        for tone in ("negative", "positive")
    )
    length = pd.qcut(table["text"].str.len(), 3, ["short", "medium", "long"])
    # Four segments, each of which draws rows with some codes and repels rows with others.
    pull = (bad | good) @ random.normal(size=(len(codes), 4)) + random.gumbel(size=(len(table), 4))
    # A rating from 1 to 5. Each complaint lowers it by its own amount, and each praise raises it.
    costs, gains = random.uniform(0, 1.5, len(codes)), random.uniform(0, 0.6, len(codes))
    score = (random.normal(3.5, 0.7, len(table)) - bad @ costs + good @ gains).round().clip(1, 5)
    return table.assign(gold=gold, length=length, planted=pull.argmax(axis=1), score=score)


def figures(answers: Answers) -> dict[str, np.ndarray]:
    """For each kind of figure: the estimates, and the low and high ends of their intervals."""
    counters = [FieldCounter(answers, name) for name in ("complaints", "praise", "mentions.code")]
    cuts = [answers.cut(name) for name in SEGMENTS if name in answers.frame]
    tables = {
        "totals": [counter.whole for counter in counters],
        "segments": [counter.by(cut) for counter in counters for cut in cuts],
    }
    found = {
        kind: np.hstack([np.array([x.share, x.low, x.high])[:, x.base[:, 0] > 0] for x in parts])
        for kind, parts in tables.items()
    }
    scores, toned = answers.numbers_in("score"), counters[:2]
    model = Coefficients(toned, scores, voices_of(answers, toned[0].weights))
    is_common = model.terms.sum(axis=0) >= LEAST_ROWS
    means = [np.hstack([driver_means(x, scores)[side] for x in toned]) for side in (0, 1)]
    drivers = {"drivers' effects": model.effect, "drivers' impacts": model.impact}
    found |= {kind: np.where(is_common, each, np.nan) for kind, each in drivers.items()}
    found["means with and without"] = np.where(is_common, np.array(means).swapaxes(0, 1), np.nan)
    return {kind: each.reshape(3, -1) for kind, each in found.items()}


def corrected_by_draws(answers: Answers, gold: list, draws: int) -> Iterator[tuple[int, Answers]]:
    for seed in range(draws):
        order = np.random.default_rng(seed).permutation(np.flatnonzero(answers.done)).tolist()
        for size in CHECKS:
            checks = Checks({row: gold[row] for row in order[:size]}, order[:size])
            yield size, replace(answers, checks={"mentions": checks})


def learned_from_draws(run, gold: list, draws: int) -> Iterator[tuple[int, Answers]]:
    for seed in range(draws):
        # Each draw asks its own question, so that it sees no checks of another draw.
        first = run(f"Draw {seed}.")
        by_number = dict(zip(first.numbered()["row_number"], gold, strict=True))
        for size in CHECKS:
            review = first.review("mentions", size, seed)
            for place in range(review.checked, size):
                review.record(place, by_number[review.item(place).row_number])
            yield size, summary_of(run(f"Draw {seed}.")).answers


def errors(unchecked: Answers, gold: list, checked: Iterator[tuple[int, Answers]]) -> pd.DataFrame:
    """The mean error before and after the checks, and the coverage of the intervals."""
    truth = figures(replace(unchecked, frame=unchecked.frame.assign(mentions=gold)))
    before, lines = figures(unchecked), []
    for size, answers in checked:
        for kind, (estimate, low, high) in figures(answers).items():
            true, first = truth[kind][0], before[kind][0]
            columns = abs(first - true), abs(estimate - true), (low <= true) & (true <= high)
            known = ~np.isnan(true + first + estimate)
            lines.append([kind, size, *(each[known].mean() for each in columns)])
    table = pd.DataFrame(lines, columns=["kind", "checks", "before", "after", "covered"])
    return table.groupby(["kind", "checks"], sort=False).mean()


def show(title: str, table: pd.DataFrame) -> None:
    heading(title, "error unchecked", *(f"{size} checks (covered)" for size in CHECKS))
    for kind in table.index.unique("kind"):
        lines = table.xs(kind)
        shown = "{:.1%}".format if kind in ("totals", "segments") else "{:.3f}".format
        cells = (f"{shown(each.after)} ({each.covered:.0%})" for each in lines.itertuples())
        line(kind, shown(lines["before"].mean()), *cells)


def report(name: str, draws: int, *, rerun: bool) -> None:
    book = toolkit.Codebook.read(public_data(f"coded/{name}_codes.csv"))
    table = pd.read_csv(public_data(f"coded/{name}.csv"), encoding="utf-8", keep_default_na=False)
    table = with_truth(table.drop_duplicates("text").reset_index(drop=True), book.names)
    kept, gold = [each for each in [*SEGMENTS, "score"] if each in table], table["gold"].tolist()

    def run(question: str) -> toolkit.Result:
        preset = book.preset(several=True, tone=True, other=False, question=question)
        return toolkit.Analysis(preset, "text", kept, model="local:match").start(table).result()

    unchecked = summary_of(run("Unchecked.")).answers
    if rerun:
        checked = learned_from_draws(run, gold, draws)
    else:
        checked = corrected_by_draws(unchecked, gold, draws)
    show(f"{name}.csv, {draws} draws", errors(unchecked, gold, checked))


if __name__ == "__main__":
    reruns = "rerun" in sys.argv
    number = next((int(word) for word in sys.argv[1:] if word.isdigit()), 2 if reruns else 20)
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        for data_set in ("apps", "hotels"):
            report(data_set, number, rerun=reruns)
