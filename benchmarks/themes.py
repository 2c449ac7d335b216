"""How well discovered themes match the codes that people gave to the same rows.

Themes are found with no key, and the rows are then coded with them, several codes a row. A theme
matches a code if the two sets of rows have an F1 of 0.5 or more.

    python -m benchmarks.themes [--peer | --no-thesaurus] [SET ...]
"""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data, run_peer
from toolkit.embeddings import AUTO, Embedder, Passages, Space
from toolkit.models import Meter
from toolkit.themes import thesaurus

MATCHER = "local:match"
MATCHING_F1, LARGE_CODE = 0.5, 0.1
MOST_ROWS = 900


class Themes(NamedTuple):
    """`rows` has a true-or-false column for each theme. `sizes` are those stated before coding."""

    rows: pd.DataFrame
    sizes: pd.Series | None = None


def coded(name: str, language: str | None = None) -> pd.DataFrame:
    """A sample of a data set, with the column `text` and each row's set of `codes`."""
    table = pd.read_csv(public_data(f"coded/{name}.csv"), encoding="utf-8", keep_default_na=False)
    if language:
        table = table[table["language"] == language]
    table = table.drop_duplicates("text")
    table = table.sample(min(len(table), MOST_ROWS), random_state=0).reset_index(drop=True)
    codes = [set(re.findall(r"(?:^|; )(.+?) \(", gold)) for gold in table["gold"]]
    return table[["text"]].assign(codes=codes)


def data_sets() -> dict[str, Callable[[], pd.DataFrame]]:
    languages = pd.read_csv(public_data("coded/hotels_languages.csv"), encoding="utf-8")["language"]
    sets = {name: partial(coded, name) for name in ("hotels", "apps", "restaurants")}
    return sets | {code: partial(coded, "hotels_languages", code) for code in languages.unique()}


def indicators(cells: pd.Series, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: [name in cell for cell in cells] for name in names})


def by_rowsight(table: pd.DataFrame) -> Themes:
    book = toolkit.discover(table, "text", MATCHER)
    analysis = toolkit.Analysis(book.preset(several=True), "text", model=MATCHER)
    codes = analysis.start(table).result().frame["codes"]
    cells = codes.map(lambda cell: cell if isinstance(cell, list) else [])
    return Themes(indicators(cells, book.names), book.frame.set_index("code")["size"])


def by_bertopic(tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, str, Themes]]:
    """BERTopic gets Rowsight's passages and vectors. A row has the topics of its passages."""
    passages = {name: asyncio.run(passages_of(table)) for name, table in tables.items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, own in passages.items():
            np.save(f"{folder}/{name}.npy", own.vectors)
        job = {name: [own.texts, f"{folder}/{name}.npy"] for name, own in passages.items()}
        found = run_peer("bertopic", "bertopic==0.17.4", job)
    for name, settings in found.items():
        for setting, topics in settings.items():
            rows = pd.crosstab(passages[name].rows, np.array(topics)) > 0
            yield name, setting, Themes(rows.drop(columns=-1, errors="ignore"))


async def passages_of(table: pd.DataFrame) -> Passages:
    texts, model = list(table["text"]), toolkit.Model(MATCHER)
    embedder = Embedder(AUTO, texts, model, Meter(model), cache=None)
    return (await Space.of(texts, embedder, split=True, size=sys.maxsize)).sample


def f1_of_pairs(codes: pd.DataFrame, themes: pd.DataFrame) -> pd.DataFrame:
    """A row for each code and a column for each theme."""
    shared = codes.T.astype(int) @ themes.astype(int)
    return 2 * shared / np.add.outer(codes.sum().to_numpy(), themes.sum().to_numpy())


def report(name: str, table: pd.DataFrame, themes: Themes) -> None:
    codes = indicators(table["codes"], sorted(set().union(*table["codes"])))
    f1 = f1_of_pairs(codes, themes.rows)
    best_of_large = f1[codes.mean() >= LARGE_CODE].max(axis=1).fillna(0)
    unmatched = f1.max() < MATCHING_F1
    size_error = ""
    if themes.sizes is not None and themes.sizes.notna().all():
        counts = themes.rows.sum()
        size_error = f"{(themes.sizes - counts).abs().sum() / counts.sum():.0%}"
    line(
        name,
        f"{(best_of_large >= MATCHING_F1).sum()} of {len(best_of_large)}",
        f"{best_of_large.mean():.2f}",
        f"{unmatched.sum()} of {len(unmatched)}",
        size_error,
        "; ".join(themes.rows.columns) if themes.sizes is not None else "",
    )


def main(arguments: list[str]) -> None:
    sets = data_sets()
    heading("set", "large codes found", "mean F1", "themes matching nothing", "size error", "names")
    names = [argument for argument in arguments if not argument.startswith("--")] or list(sets)
    tables = {name: sets[name]() for name in names}
    if "--no-thesaurus" in arguments:
        thesaurus._topics = dict
    if "--peer" in arguments:
        for name, setting, themes in by_bertopic(tables):
            report(f"{name}, BERTopic, {setting}", tables[name], themes)
    else:
        for name, table in tables.items():
            report(name, table, by_rowsight(table))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        main(sys.argv[1:])
