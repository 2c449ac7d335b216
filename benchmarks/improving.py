"""Whether `improve` keeps only real gains, and whether the intervals still cover afterwards.

The model is simulated, and the rest is Rowsight's own: the split of the checks, the test of the
gain, and the estimates. Each candidate prompt is right on all the rows that it learned from, as if
it knew them by heart. On the others it answers half of the rows afresh, so that it can win by luck.

    python -m benchmarks.improving [DRAWS]
"""

import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import heading, line
from toolkit.counting import ENOUGH_CHECKS, Answers, Checks, score, shares
from toolkit.improving.significance import contest
from toolkit.improving.split import split_checks

ROWS, CHECKS, DRAWS = 1000, 100, 400
CODES, SHARES = ["a", "b", "c"], np.array([0.5, 0.35, 0.15])
ORIGINAL_ACCURACY = 0.75
CANDIDATE_ACCURACIES = (0.75, 0.85, 0.95)


def answered(random: np.random.Generator, truth: np.ndarray, accuracy: float) -> np.ndarray:
    """Each mistake is the next code, so the plain counts are biased."""
    return np.where(random.random(ROWS) < accuracy, truth, (truth + 1) % len(CODES))


def candidate(
    random: np.random.Generator, truth: np.ndarray, original: np.ndarray, accuracy: float
) -> np.ndarray:
    """It answers half of the rows afresh, and mends as many mistakes as its accuracy needs."""
    mixed = np.where(
        random.random(ROWS) < 0.5, original, answered(random, truth, ORIGINAL_ACCURACY)
    )
    mended = (accuracy - ORIGINAL_ACCURACY) / (1 - ORIGINAL_ACCURACY)
    return np.where(random.random(ROWS) < mended, truth, mixed)


def improved(
    random: np.random.Generator, truth: np.ndarray, accuracy: float
) -> tuple[np.ndarray, list[int]] | None:
    """The answers of the prompt that is kept and the rows that it used, or None if none is kept."""
    original = answered(random, truth, ORIGINAL_ACCURACY)
    run = SimpleNamespace(done=np.ones(ROWS, bool))
    column: Any = SimpleNamespace(run=run, keys=random.integers(2**62, size=ROWS))
    split = split_checks(column, Checks(dict.fromkeys(range(CHECKS)), range(CHECKS)))
    candidates = [candidate(random, truth, original, accuracy) for _ in range(2)]
    for answers in candidates:
        answers[split.learning] = truth[split.learning]
    for rows in split.rounds:
        right, old, *new = (
            [frozenset([c]) for c in a[rows]] for a in (truth, original, *candidates)
        )
        result = contest(right, old, new)
        if result.is_settled:
            break
    return (candidates[result.best], [*split.learning, *rows]) if result.is_won else None


def measured(truth: np.ndarray, given: np.ndarray, used: list[int], accuracy: float) -> list[float]:
    """The error of the accuracy, and whether its interval and those of the shares cover.

    If all the checks were used, the analyst checks 30 more rows.
    """
    checked = range(CHECKS if len(used) < CHECKS else CHECKS + ENOUGH_CHECKS)
    checks = Checks({row: CODES[truth[row]] for row in checked}, sorted({*checked} - {*used}))
    frame = pd.DataFrame({"status": "done", "code": np.array(CODES, object)[given]})
    fields = {"code": {"type": "enum", "values": CODES}}
    answers = Answers(frame, fields, np.arange(ROWS), {"code": checks})
    found, table = score(answers, "code"), shares(answers, "code").loc[CODES]
    covered = (table["low"] <= SHARES) & (table["high"] >= SHARES)
    return [found.accuracy - accuracy, found.low <= accuracy <= found.high, covered.mean()]


def simulate(accuracy: float, draws: int = DRAWS) -> Iterator[list[float]]:
    """For each draw that keeps a new prompt: Rowsight's figures, then those from all the checks."""
    random = np.random.default_rng(0)
    for _ in range(draws):
        truth = random.choice(len(CODES), ROWS, p=SHARES)
        if kept := improved(random, truth, accuracy):
            given, used = kept
            yield measured(truth, given, used, accuracy) + measured(truth, given, [], accuracy)


def main(draws: int = DRAWS) -> None:
    titles = "accuracy off by", "its interval covers", "shares' intervals cover"
    heading("new prompt's accuracy", "kept", *titles, *(f"with all checks: {t}" for t in titles))
    for accuracy in CANDIDATE_ACCURACIES:
        outcomes = list(simulate(accuracy, draws))
        formats = ["{:+.1%}", "{:.0%}", "{:.0%}"] * 2
        means = map(str.format, formats, np.mean(outcomes, axis=0)) if outcomes else ()
        line(f"{accuracy:.0%}", f"{len(outcomes)} of {draws}", *means)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
