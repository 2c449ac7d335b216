"""How well any model codes feedback, finds its themes, or learns from checks.

It works at any OpenAI-compatible endpoint, on the public sets or on a file that you have coded:

    python -m benchmarks.coding --model gpt-4.1-mini
    python -m benchmarks.coding --model llama3.2 --base-url http://localhost:11434/v1 --set hotels
    python -m benchmarks.coding --model gpt-4.1-mini --file coded.xlsx --column text --labels codes

Answers are cached in your own store, so a run that was stopped goes on where it was.
"""

import argparse
import random
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

import toolkit
from benchmarks import themes
from benchmarks.harness import heading, line, public_data
from toolkit import Codebook
from toolkit.models import Account, Budget, key_from_env, prices_of
from toolkit.tables import find_column

DEFAULT_BUDGET = 2.0  # US dollars


class Coded(NamedTuple):
    """`table` has the columns `text` and `codes`, a set of the right codes, in a random order."""

    table: pd.DataFrame
    book: Codebook

    @property
    def several(self) -> bool:
        return bool((self.table["codes"].map(len) != 1).any())

    def analysis(self, model: toolkit.Model) -> toolkit.Analysis:
        preset = self.book.preset(several=self.several, other=False)
        return toolkit.Analysis(preset, "text", "right", model=model)

    def rows(self, start: int, count: int) -> pd.DataFrame:
        """Some rows, with their `right` answers in the form of the analysis's own."""
        rows = self.table.iloc[start : start + count]
        return rows.assign(right=rows["codes"].map(sorted if self.several else min))


def public_set(name: str) -> Coded:
    if name != "intents":
        return Coded(themes.coded(name), Codebook.read(public_data(f"coded/{name}_codes.csv")))
    table = pd.read_csv(public_data("banking77_train.csv"), encoding="utf-8")
    names = sorted(random.Random(0).sample(sorted(set(table["label"])), 10))
    table = table[table["label"].isin(names)]
    return _shuffled(table["text"], table["label"].map(lambda label: {label}), Codebook(names))


def own_set(options: argparse.Namespace) -> Coded:
    table = toolkit.read_table(options.file)
    texts, labels = (table[find_column(table, name)] for name in (options.column, options.labels))
    cells = labels.astype("string").fillna("").astype(object)
    codes = cells.map(lambda cell: {*map(str.strip, cell.split(options.separator))} - {""})
    if not options.codebook:
        names = {name.casefold(): name for name in sorted(set().union(*codes))}
        book = Codebook(names.values())
    else:
        book = Codebook.read(options.codebook)
    codes = codes.map(lambda names: {book[name].name for name in names})
    is_coded = codes.map(bool)
    return _shuffled(texts[is_coded], codes[is_coded], book)


def _shuffled(texts: pd.Series, codes: pd.Series, book: Codebook) -> Coded:
    table = pd.DataFrame({"text": texts, "codes": codes}).dropna().drop_duplicates("text")
    return Coded(table.sample(frac=1, random_state=0).reset_index(drop=True), book)


def codes_given(result: toolkit.Result) -> pd.Series:
    """Each row's set of codes. That of a failed row holds no code."""
    cells = result.frame[next(iter(result.analysis.preset.expected_json))]
    return cells.map(lambda cell: set(cell if isinstance(cell, list) else [cell]))


def scores(result: toolkit.Result, rows: pd.DataFrame, book: Codebook) -> tuple[str, str, str]:
    """Micro-F1, the share of rows that are wholly right, and the mean error of the shares."""
    given, right = (themes.indicators(c, book.names) for c in (codes_given(result), rows["codes"]))
    f1 = 2 * (given & right).sum(axis=None) / (given.sum(axis=None) + right.sum(axis=None))
    error = 100 * (given.mean() - right.mean()).abs().mean()
    return f"{f1:.2f}", f"{(given == right).all(axis=1).mean():.0%}", f"{error:.1f}"


def code(name: str, coded: Coded, model: toolkit.Model, budget: Budget, count: int) -> None:
    rows = coded.rows(0, count)
    result = coded.analysis(model).run(rows, max_usd=budget)
    line(name, len(rows), result.counts["error"], *scores(result, rows, coded.book))


def discover(name: str, coded: Coded, model: toolkit.Model, budget: Budget, count: int) -> None:
    """The model finds the themes, and the matcher codes the rows, as in `benchmarks.themes`."""
    rows = coded.rows(0, count)
    book = toolkit.discover(rows, "text", model, max_usd=budget)
    print(f"Themes of {name}: {', '.join(book.names)}", file=sys.stderr)
    analysis = toolkit.Analysis(book.preset(several=True), "text", model=themes.MATCHER)
    given = themes.indicators(codes_given(analysis.run(rows)), book.names)
    themes.report(name, rows, themes.Themes(given, book.frame.set_index("code")["size"]))


def improve(name: str, coded: Coded, model: toolkit.Model, budget: Budget, count: int) -> None:
    """The first `count` rows are the checks, and as many others score the two prompts."""
    count, analysis = min(count, len(coded.table) * 2 // 3), coded.analysis(model)
    checked, unseen = coded.rows(0, count), coded.rows(count, count)
    better = analysis.run(checked, max_usd=budget).improve(checked="right", max_usd=budget)
    print(better, file=sys.stderr)
    for prompt, each in {"before": analysis, "after": better.analysis}.items():
        line(
            name, prompt, len(unseen), *scores(each.run(unseen, max_usd=budget), unseen, coded.book)
        )


SCORES = ("F1", "rows wholly right", "shares off by, in points")
TASKS = {
    "code": (code, ("rows", "failed", *SCORES)),
    "discover": (
        discover,
        ("large codes found", "their mean F1", "themes that match nothing", "size error"),
    ),
    "improve": (improve, ("prompt", "unseen rows", *SCORES)),
}
PUBLIC_SETS = ("intents", "hotels", "apps")


def parsed(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.coding",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--model", required=True, help="A model's name, or local:match, local or local:large.")
    add("--base-url", help="The address of an OpenAI-compatible provider.")
    add("--api-key-env", help="The environment variable that holds the key.")
    add("--prices", nargs=2, type=float, help="USD per million input and output tokens.")
    add("--max-usd", type=float, help=f"For all sets. By default {DEFAULT_BUDGET:g}, if priced.")
    add("--task", choices=TASKS, default="code", help="What to measure. By default, code.")
    add("--rows", type=int, default=200, help="How many random rows of each set. By default, 200.")
    add("--set", choices=PUBLIC_SETS, action="append", help="A public set. By default, all.")
    add("--file", help="Your own coded file, in place of the public sets.")
    add("--column", default="text", help="Its column of text.")
    add("--labels", default="codes", help="Its column of right codes. Blank rows are left out.")
    add("--separator", default=";", help="What stands between a row's codes.")
    add("--codebook", help="The codes' definitions. Without it, the model gets only their names.")
    return parser.parse_args(arguments)


def chosen_sets(options: argparse.Namespace) -> Iterator[tuple[str, Coded]]:
    if options.file:
        yield options.file, own_set(options)
    for name in options.set or (() if options.file else PUBLIC_SETS):
        yield name, public_set(name)


def main(arguments: Sequence[str]) -> None:
    options = parsed(arguments)
    key = key_from_env(options.api_key_env) if options.api_key_env else None
    prices = tuple(options.prices) if options.prices else None
    model = toolkit.Model(options.model, options.base_url, key, prices=prices)
    is_priced = prices_of(model) is not None
    limit = DEFAULT_BUDGET if options.max_usd is None and is_priced else options.max_usd
    budget, (measure, titles) = Budget(limit, Account()), TASKS[options.task]
    heading("set", *titles)
    for name, coded in chosen_sets(options):
        measure(name, coded, model, budget, options.rows)
    if is_priced:
        print(f"\nThis cost ${budget.account.spent:.2f}, not counting cached answers.")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except toolkit.ToolkitError as error:
        sys.exit(str(error))
