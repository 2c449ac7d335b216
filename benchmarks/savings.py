"""What a table costs in requests and tokens, each way; packing's pace, and its guarantee.

The provider returns Banking77's own labels, so "the model" here is the people who made them.
"""

import json
import os
import sys
import tempfile

import pandas as pd

import toolkit
from benchmarks.cascade import read
from benchmarks.harness import heading, line, provider, public_data, seconds
from benchmarks.local_accuracy import intents

NAME, SEEDS, SAMPLE = "banking77_train.csv", 100, 400


def preset_for(table: pd.DataFrame) -> toolkit.Preset:
    values = sorted(set(table["label"]))
    return toolkit.Preset("Label the text.", {"label": {"type": "enum", "values": values}})


def agreement(result: toolkit.Result, table: pd.DataFrame) -> float:
    return (result.frame["label"] == table["label"][result.frame.index]).mean()


def costs() -> None:
    table = read(NAME)
    ways = {
        "plain": {},
        "packed": {"pack": toolkit.Packing()},
        "cascade": {"cascade": toolkit.Cascade()},
        "sample": {},
        "matcher": {"model": "local:match"},
    }
    heading("way", "requests", "of plain", "tokens", "of plain", "agreement")
    plain = None
    for way, settings in ways.items():
        with provider(labels=str(public_data(NAME))) as server:
            analysis = server.analysis(preset=preset_for(table), **settings)
            result = analysis.start(table, sample=SAMPLE if way == "sample" else None).result()
        used = (result.usage.requests, result.usage.input_tokens + result.usage.output_tokens)
        plain = plain or used
        cells = [
            text for n, of in zip(used, plain, strict=True) for text in (f"{n:,}", f"{n / of:.1%}")
        ]
        line(way, *cells, f"{agreement(result, table):.1%}")


def pace() -> None:
    table, rates = read(NAME), []
    for settings, rows in (({}, 600), ({"pack": toolkit.Packing()}, len(table))):
        with provider(labels=str(public_data(NAME)), per_minute=1200, headers=True) as server:
            job = server.analysis(preset=preset_for(table), **settings).start(table[:rows])
            rates.append(60 * rows / seconds(job.result))
    heading("rows a minute at 1,200 requests: plain", "packed", "ratio (at least 10)")
    line(*(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.1f}")


def guarantee() -> None:
    whole = read(NAME)
    heading("wrong from the seventh row on", "median requests", f"of {SEEDS} seeds, under 95%")
    for wrong in (1, 0.1):
        runs = []
        with provider(labels=str(public_data(NAME)), wrong_in_packs=wrong) as server:
            for seed in range(SEEDS):
                table = whole.sample(2000, random_state=seed)
                analysis = server.analysis(
                    preset=preset_for(whole), pack=toolkit.Packing(seed=seed)
                )
                result = analysis.start(table, cache=False).result()
                runs.append((result.usage.requests, agreement(result, table) < 0.95))
        requests, failed = map(pd.Series, zip(*runs, strict=True))
        line(f"{wrong:.0%} of rows", f"{requests.median():.0f}", failed.sum())


def embedded() -> None:
    """A real model: ten intents on local:large."""
    preset, field, table = intents()
    analysis = toolkit.Analysis(preset, "text", model="local:large", pack=toolkit.Packing())
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        result = analysis.run(table)
    print(*result.about.notes, json.dumps(result.answered_by), result.usage, sep="\n")
    print(f"{(result.frame[field] == table['label']).mean():.1%} right")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("costs", "pace", "guarantee", "embedded"):
        {"costs": costs, "pace": pace, "guarantee": guarantee, "embedded": embedded}[part]()
