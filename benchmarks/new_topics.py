"""How often a new topic is pointed out, and how often one is pointed out by mistake.

The settings were chosen on every second intent of Banking77, and this uses the other 38. The book
has 28 of them. Each of the other ten is, in turn, 8% of the second of two waves.

    python -m benchmarks.new_topics
"""

import asyncio
import os
import tempfile
from collections import Counter

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data
from toolkit.embeddings import NGRAMS, Embedder, Space
from toolkit.models import Meter
from toolkit.reporting import Findings
from toolkit.themes.novelty import new_topics_in

WAVE, NEW_ROWS, NEW_INTENTS, DRAWS = 500, 40, 10, 20
ROWS_PER_INTENT = 60
CASES = ("new", "same", "tripled")


def table_and_book() -> tuple[pd.DataFrame, toolkit.Codebook]:
    """The questions, with a column for each case and draw that gives the rows' waves."""
    table = pd.read_csv(public_data("banking77_train.csv"), encoding="utf-8")
    table = table.drop_duplicates("text").sample(frac=1, random_state=0)
    intents = np.random.default_rng(0).permutation(sorted(table["label"].unique())[1::2])
    table = table[table["label"].isin(intents)].groupby("label").head(ROWS_PER_INTENT)
    table = table.reset_index(drop=True)
    sizes = table["label"].value_counts()
    large = [intent for intent in intents if sizes[intent] == ROWS_PER_INTENT]
    new, known = large[:NEW_INTENTS], [x for x in intents if x not in large[:NEW_INTENTS]]
    for draw in range(DRAWS):
        for case in CASES:
            intent = new[draw % NEW_INTENTS] if case == "new" else large[NEW_INTENTS + draw]
            table[f"{case} {draw}"] = waves(table["label"], known, intent, case, draw)
    return table, toolkit.Codebook(known)


def waves(labels: pd.Series, known: list[str], intent: str, case: str, seed: int) -> pd.Series:
    random = np.random.default_rng([200 + seed, CASES.index(case)])
    own = random.permutation(labels.index[labels == intent])
    others = random.permutation(labels.index[labels.isin(known) & (labels != intent)])
    before, now = {"new": (0, NEW_ROWS), "same": (0, 0), "tripled": (NEW_ROWS // 3, NEW_ROWS)}[case]
    wave = pd.Series(pd.NA, labels.index, "Int64")
    wave[[*own[:before], *others[: WAVE - before]]] = 1
    wave[[*own[before : before + now], *others[WAVE : 2 * WAVE - now]]] = 2
    return wave


def outcome(groups: list[pd.Series], case: str, known: list[str]) -> bool:
    """Whether a new intent makes up most of a group. In other cases, whether there is a group."""
    if case == "new":
        return any((~labels.isin(known)).mean() > 0.5 for labels in groups)
    return bool(groups)


async def groups_by_spelling(
    rows: pd.DataFrame, wave: str, model: toolkit.Model
) -> list[pd.Series]:
    """The groups that are found with no encoder, as for a run by a hosted model."""
    texts, is_recent = list(rows["text"]), (rows[wave] == 2).to_numpy(bool)
    embedder = Embedder(NGRAMS, texts, model, Meter(model), cache=None)
    space = await Space.of(texts, embedder, split=False)
    sample, topics = space.sample, await new_topics_in(space, is_recent)
    return [rows["label"][is_recent & (topic.depths(sample) >= 0)] for topic in topics]


def main() -> None:
    table, book = table_and_book()
    analysis = toolkit.Analysis(book, "text", list(table.columns[1:]), model="local:match")
    result, counts = analysis.run(table), Counter[tuple[str, str]]()
    for wave in table.columns[2:]:
        case = wave.split()[0]
        found = result.findings(over=wave)
        groups = [table["label"].iloc[x.rows] for x in found.search.findings if x.kind == "new"]
        counts["encoder", case] += outcome(groups, case, book.names)
        groups = asyncio.run(groups_by_spelling(table.dropna(subset=wave), wave, analysis.model))
        counts["spelling", case] += outcome(groups, case, book.names)
        if case == "new":
            counts["rises", "with"] += has_a_rise(found)
            counts["rises", "without"] += has_a_rise(result.findings(over=wave, new_topics=False))
    heading(f"of {DRAWS} draws", "new intent found", "false alarm", "tripled intent called new")
    for vectors in ("encoder", "spelling"):
        line(vectors, *(counts[vectors, case] for case in CASES))
    print(
        f"\nWith a new intent, an old code is said to rise in {counts['rises', 'with']} draws, "
        f"and in {counts['rises', 'without']} with new_topics=False."
    )


def has_a_rise(found: Findings) -> bool:
    changes = found.frame[found.frame["kind"] == "change"]
    return bool((changes["figure"] > changes["against"]).any())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        main()
