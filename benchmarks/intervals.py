"""How often the 95% intervals of shares hold the true share, and how wide they are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting import Answers, Audit, Checks, shares

ROWS = 10_000
DRAWS = 300
# The chance that the labeller says yes to a true yes, and to a true no.
LABELLERS = {"eager": (0.95, 0.15), "shy": (0.70, 0.02)}
SEGMENTS = np.array([0.05, 0.2, 0.5])


class Outcome(NamedTuple):
    labelled_share: float
    coverage: float
    textbook_coverage: float
    width_ratio: float  # to the textbook interval of the checked sample alone


def answers_of(said, truth=None, drawn=(), *, audit=None, population=None, **columns) -> Answers:
    """A yes-or-no field named `yes`, with the `drawn` rows checked."""
    frame = pd.DataFrame({"status": pd.Categorical(["done"]).repeat(len(said)), "yes": said})
    checks = {"yes": Checks({row: bool(truth[row]) for row in drawn}, drawn)}
    fields = {"yes": {"type": "boolean"}}
    numbers = np.arange(len(said))
    return Answers(frame.assign(**columns), fields, numbers, checks, audit, population)


def labelled(random, truth, labeller):
    return random.random(len(truth)) < np.where(truth, *labeller)


def simulate(share: float, checks: int, labeller, draws: int = DRAWS) -> Outcome:
    """Each draw has the labeller answer the whole table afresh, and checks a new sample."""
    random = np.random.default_rng(0)
    truth = np.arange(ROWS) < share * ROWS
    outcomes = []
    for _ in range(draws):
        said, drawn = labelled(random, truth, labeller), random.choice(ROWS, checks, replace=False)
        low, high = shares(answers_of(said, truth, drawn), "yes").iloc[0][["low", "high"]]
        alone = truth[drawn].mean()
        reach = 1.96 * np.sqrt(alone * (1 - alone) / checks)
        covered = low <= share <= high, abs(alone - share) <= reach
        outcomes.append([said.mean(), *covered, high - low, 2 * reach])
    *rates, width, textbook_width = np.mean(outcomes, axis=0)
    return Outcome(*rates, width / textbook_width)


def segments(labeller, size: int = 1000, odd=None, draws: int = DRAWS) -> pd.DataFrame:
    """Three segments and 150 checks in all. `odd` is another labeller, for the second segment."""
    random = np.random.default_rng(0)
    shop = np.arange(3).repeat(size)
    truth = np.tile(np.arange(size), 3) < SEGMENTS[shop] * size
    outcomes = []
    for _ in range(draws):
        said = labelled(random, truth, labeller)
        if odd:
            said = np.where(shop == 1, labelled(random, truth, odd), said)
        drawn = random.choice(len(shop), 150, replace=False)
        found = shares(answers_of(said, truth, drawn, shop=shop), "yes", "shop").iloc[::2]
        covered = (found["low"] <= SEGMENTS) & (found["high"] >= SEGMENTS)
        outcomes.append([covered, found["share"], found["high"] - found["low"]])
    return pd.DataFrame(np.mean(outcomes, axis=0).T, SEGMENTS, ["coverage", "share", "width"])


def other_design(design: str, draws: int = DRAWS) -> float:
    """Coverage of a true share of 20%, or of 3% for a cascade that finds half of it."""
    random, covered = np.random.default_rng(0), 0
    truth = random.random(ROWS) < (0.03 if design == "cascade" else 0.2)
    weights = random.lognormal(0, 0.7, ROWS) * np.where(truth, 1.5, 1)
    for _ in range(draws):
        said, rows = labelled(random, truth, LABELLERS["eager"]), random.permutation(ROWS)
        weight, wanted = None, truth.mean()
        if design == "weights":
            answers = answers_of(said, truth, rows[:150], w=weights)
            weight, wanted = "w", np.average(truth, weights=weights)
        elif design == "sample":
            answers = answers_of(truth[rows[:400]], population=ROWS)
        elif design == "sample and checks":
            answers = answers_of(said[rows[:400]], truth[rows[:400]], range(150), population=ROWS)
        else:
            guessed, final = labelled(random, truth, (0.5, 0.002)), truth.copy()
            final[rows[2000:]] = guessed[rows[2000:]]
            audit = Audit(rows[2000:], {"yes": {row: bool(guessed[row]) for row in rows[:200]}})
            answers = answers_of(final, audit=audit)
        low, high = shares(answers, "yes", weight=weight).iloc[0][["low", "high"]]
        covered += low <= wanted <= high
    return covered / draws


def main() -> None:
    print(f"{DRAWS:,} draws from {ROWS:,} rows. Targets: coverage of at least 93%;")
    print("a width of at most 0.90 at true shares of 20% and 50% with 200 checks.\n")
    print("| labeller | true share | labelled | checks | coverage | textbook | width / textbook |")
    print("|---|---|---|---|---|---|---|")
    for name, labeller in LABELLERS.items():
        for share in (0.01, 0.05, 0.2, 0.5):
            for checks in (50, 200):
                said, coverage, textbook, width = simulate(share, checks, labeller)
                print(
                    f"| {name} | {share:.0%} | {said:.1%} | {checks} | {coverage:.1%} "
                    f"| {textbook:.1%} | {width:.2f} |"
                )
    print("\nSegments with true shares of 5%, 20% and 50%, and 150 checks. Target: 90% each.\n")
    print("| labeller | rows a segment | coverage | mean share | mean width |")
    print("|---|---|---|---|---|")
    cases = [(name, size, None) for name in LABELLERS for size in (200, 1000)]
    for name, size, odd in [*cases, ("shy", 1000, (0.95, 0.4))]:
        found = segments(LABELLERS[name], size, odd)
        cells = " | ".join(", ".join(f"{x:.1%}" for x in found[column]) for column in found)
        print(f"| {name}{', but eager in the second' * bool(odd)} | {size:,} | {cells} |")
    print("\n| design | coverage |\n|---|---|")
    for design in ("weights", "sample", "sample and checks", "cascade"):
        print(f"| {design} | {other_design(design):.1%} |")


if __name__ == "__main__":
    main()
