"""How often the 95% intervals of shares hold the true share, and how wide they are."""

from typing import NamedTuple

import numpy as np

from toolkit.results.intervals import corrected_shares

ROWS = 10_000
DRAWS = 1000
# The chance that the labeller says yes to a true yes, and to a true no.
LABELLERS = {"eager": (0.95, 0.15), "shy": (0.70, 0.02)}


class Outcome(NamedTuple):
    labelled_share: float
    coverage: float
    textbook_coverage: float
    width_ratio: float  # to the textbook interval of the checked sample alone


def simulate(share: float, checks: int, labeller: tuple[float, float], seed: int = 0) -> Outcome:
    """Each draw has the labeller answer the whole table afresh, and checks a new sample."""
    random = np.random.default_rng(seed)
    truth = (np.arange(ROWS) < share * ROWS).astype(np.intp)
    draws = []
    for _ in range(DRAWS):
        predicted = (random.random(ROWS) < np.where(truth, *labeller)).astype(np.intp)
        sample = random.choice(ROWS, checks, replace=False)
        _, low, high = corrected_shares(2, predicted, sample, truth[sample])[1]
        alone = truth[sample].mean()
        reach = 1.96 * np.sqrt(alone * (1 - alone) / checks)
        covered = low <= share <= high, abs(alone - share) <= reach
        draws.append([predicted.mean(), *covered, high - low, 2 * reach])
    *rates, width, textbook_width = np.mean(draws, axis=0)
    return Outcome(*rates, width / textbook_width)


def main() -> None:
    print(f"{DRAWS:,} draws from {ROWS:,} rows. Targets: coverage of at least 93%;")
    print("a width of at most 0.90 at true shares of 20% and 50% with 200 checks.\n")
    print("| labeller | true share | labelled | checks | coverage | textbook | width / textbook |")
    print("|---|---|---|---|---|---|---|")
    for name, labeller in LABELLERS.items():
        for share in (0.01, 0.05, 0.2, 0.5):
            for checks in (50, 200):
                labelled, coverage, textbook, width = simulate(share, checks, labeller)
                print(
                    f"| {name} | {share:.0%} | {labelled:.1%} | {checks} | {coverage:.1%} "
                    f"| {textbook:.1%} | {width:.2f} |"
                )


if __name__ == "__main__":
    main()
