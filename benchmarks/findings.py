"""How often findings are false, how often a true one comes first, and how long they take.

`python -m benchmarks.findings chance` runs only the simulations, and `speed` only the timing.
"""

import sys
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.harness import cpu_seconds, heading, line
from toolkit.counting import Answers, Checks
from toolkit.results.findings import Findings

TABLES = 1000
CODES = [f"code {number}" for number in range(50)]
EVEN = (0.15, 0.17, 0.17, 0.17, 0.17, 0.17)
SKEWED = (0.15, 0.5, 0.25, 0.06, 0.03, 0.01)
NULLS = {
    "200 rows a segment": {},
    "with weights": {"spread": 0.5},
    "with very uneven weights, and rare codes": {"spread": 1.2, "chances": SKEWED},
    "40 rows a segment, and rare codes": {"size": 40, "chances": SKEWED},
    "lists, with months and a score": {"several": True, "more": True},
    "150 checks of a model that is 80% right": {"checks": 150, "more": True},
    "a sample of a tenth": {"size": 50, "sampled": True},
    "a weighted sample, with 150 checks": {"sampled": True, "spread": 0.5, "checks": 150},
}


def answers_of(frame: pd.DataFrame, codes: list[str], checks=None, population=None) -> Answers:
    spec = {"type": "enum", "values": codes}
    if isinstance(frame["codes"].iloc[0], list):
        spec = {"type": "array", "items": spec}
    frame, numbers = frame.assign(status="done"), np.arange(len(frame))
    checked = {"codes": checks} if checks else {}
    return Answers(frame, {"codes": spec}, numbers, checked, population=population)


def table_findings(
    random,
    *,
    planted=False,
    size=200,
    chances=EVEN,
    spread=0,
    several=False,
    checks=0,
    more=False,
    sampled=False,
) -> pd.DataFrame:
    """24 segments and 6 codes. If `planted`, the first code is at 40% in segment 0, not at 15%."""
    rows, codes = 24 * size, np.array(CODES[:6])
    frame = pd.DataFrame({"shop": np.arange(rows) // size, "w": random.lognormal(0, spread, rows)})
    odds = np.tile(chances, (rows, 1))
    if planted:
        odds[:size] = [0.4, *np.array(chances[1:]) * 0.6 / 0.85]
    truth = codes[(random.random((rows, 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    frame["codes"], sample = truth, None
    if several:
        frame["codes"] = [codes[has].tolist() for has in random.random(odds.shape) < odds]
    if checks:
        frame["codes"] = np.where(random.random(rows) < 0.76, truth, random.choice(codes, rows))
        drawn = random.choice(rows, checks, replace=False).tolist()
        sample = Checks({row: str(truth[row]) for row in drawn}, drawn)
    frame["month"], frame["stars"] = random.integers(1, 13, rows), random.integers(1, 6, rows)
    asked = {"over": "month", "score": "stars"} if more else {}
    frame["shop"] = "shop " + frame["shop"].astype(str)
    answers = answers_of(frame, CODES[:6], sample, 10 * rows if sampled else None)
    found = Findings(answers, "shop", weight="w" if spread else None, **asked).frame
    return found[found["kind"] != "top"]


def false_alarms(tables: int = TABLES, **design) -> float:
    random = np.random.default_rng(0)
    return np.mean([len(table_findings(random, **design)) > 0 for _ in range(tables)])


def power(tables: int = TABLES, **design) -> tuple[float, float]:
    """How often the planted effect comes first, and how often nothing else is told."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(tables):
        found = table_findings(random, planted=True, **design)[["value", "segment"]]
        first = found.to_numpy().tolist()[:1] == [["code 0", "shop 0"]]
        outcomes.append([first, first and len(found) == 1])
    return tuple(np.mean(outcomes, axis=0))


def speed(rows: int) -> tuple[float, float]:
    """CPU seconds of findings, and of pandas for the same counts: medians of five rounds."""
    random = np.random.default_rng(0)
    odds = 1 / np.arange(1, 51)
    picks = np.array(CODES, object)[random.choice(50, (rows, 3), p=odds / odds.sum())].tolist()
    codes = [list({*some[:n]}) for some, n in zip(picks, random.integers(1, 4, rows), strict=True)]
    shops = np.array([f"shop {number}" for number in range(200)])[random.integers(0, 200, rows)]
    frame = pd.DataFrame({"shop": shops, "codes": codes, "status": "done"})
    jobs = (
        lambda: Findings(answers_of(frame, CODES), "shop"),
        lambda: frame[["shop", "codes"]].explode("codes").groupby(["shop", "codes"]).size(),
    )
    rounds = [[cpu_seconds(job) for job in jobs] for _ in range(5)]
    return tuple(map(median, zip(*rounds, strict=True)))


def report_chance() -> None:
    heading(f"{TABLES:,} tables of pure chance", "with any finding (target: at most 6%)")
    for name, design in NULLS.items():
        line(name, f"{false_alarms(**design):.1%}")
    heading("40% in one segment, against 15%", "first (target: at least 95%)", "and alone")
    for name, design in NULLS.items():
        if not design.keys() & {"size", "chances", "sampled"}:
            line(name, *(f"{rate:.1%}" for rate in power(**design)))


def report_speed() -> None:
    heading(
        "rows, with 50 codes and 200 segments",
        "findings",
        "pandas",
        "ratio (at most 3 for 1,000,000)",
    )
    for rows in (100_000, 1_000_000):
        ours, theirs = speed(rows)
        line(f"{rows:,}", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.1f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["chance", "speed"]:
        {"chance": report_chance, "speed": report_speed}[part]()
