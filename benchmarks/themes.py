"""How well discovered themes match the codes that people gave to the same rows.

Themes are found with no key, and the rows are then coded with them, several codes a row. A theme
matches a code if the two sets of rows have an F1 of 0.5 or more.

    python -m benchmarks.themes [--peer] [SET ...]
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data, run_peer

MATCHER = "local:match"
MATCHING_F1, LARGE_CODE = 0.5, 0.1
MOST_ROWS = 1500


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


def by_bertopic(table: pd.DataFrame) -> list[Themes]:
    """BERTopic as it comes, and with topics large enough to give a codebook's worth of them."""
    runs = run_peer("bertopic", "bertopic==0.17.4", {"texts": list(table["text"])})
    return [Themes(indicators(pd.Series(rows), sorted(set().union(*rows)))) for rows in runs]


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
    if themes.sizes is not None:
        counts = themes.rows.sum()
        size_error = f"{(themes.sizes - counts).abs().sum() / counts.sum():.0%}"
    line(
        name,
        f"{(best_of_large >= MATCHING_F1).sum()} of {len(best_of_large)}",
        f"{best_of_large.mean():.2f}",
        f"{unmatched.sum()} of {len(unmatched)}",
        size_error,
    )


def main(arguments: list[str]) -> None:
    sets = data_sets()
    heading("set", "large codes found", "their mean F1", "themes that match nothing", "size error")
    for name in [argument for argument in arguments if argument != "--peer"] or sets:
        table = sets[name]()
        if "--peer" in arguments:
            for setting, themes in zip(("defaults", "large"), by_bertopic(table), strict=True):
                report(f"{name}, BERTopic, {setting}", table, themes)
        else:
            report(name, table, by_rowsight(table))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        main(sys.argv[1:])
