"""Measures agreement between people who checked the model's answers to the same rows."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from toolkit.checks import ColumnChecks
from toolkit.checks.carrying import carry
from toolkit.checks.storage import related_questions
from toolkit.counting.statistics import cohens_kappa
from toolkit.question import CANNOT_TELL, Question
from toolkit.run import Run
from toolkit.study.checks import QuestionChecks, standing_checks
from toolkit.study.waves import WAVE

_AGREEMENT = ["question", "field", "person", "other_person", "rows", "agreement", "kappa"]
_DISAGREEMENT = ["question", "field", "wave", "row_number", "text", "person", "value", "counts"]


class Overlap(NamedTuple):
    """A row that several people checked, with the value that each of them gave.

    `row` is the row's position. `values` maps each person's name to the answer that they gave,
    oldest first. The last, most recent answer is the one that reports use.
    """

    row: int
    values: dict[str, Any]

    def is_disputed(self, question: Question) -> bool:
        first, *rest = self.values.values()
        return not all(question.agree(first, value) for value in rest)


def agreement(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Tabulate how often each pair of people agree on the rows that both checked.

    The table has a row for each study question, answer field and pair of people.
    """
    lines = [
        (name, column, *line)
        for name, run in runs.items()
        for column in run.fields
        for line in _pairs(run.question(column), overlaps(run, column))
    ]
    return pd.DataFrame(lines, columns=_AGREEMENT)


def disagreements(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Tabulate the rows that people checked differently, with one line for each person's value."""
    lines = [(name, *line) for name, run in runs.items() for line in _disputed_lines(run)]
    return pd.DataFrame(lines, columns=_DISAGREEMENT)


def disagreement_notes(run: Run) -> Iterator[str]:
    """Yield a sentence for each answer column on which human reviewers gave different answers.

    The sentence says on how many rows they disagree.
    """
    for column in run.fields:
        shared = overlaps(run, column)
        if disputed := sum(each.is_disputed(run.question(column)) for each in shared):
            yield (
                f"The people who checked {column} disagree on {disputed:,} of the {len(shared):,} "
                "rows that more than one of them checked. There, the latest check counts."
            )


def overlaps(run: Run, column: str) -> list[Overlap]:
    """Return the rows whose answer in `column` was checked by more than one person.

    Rows with identical text share their checks, so only the first of them is returned.
    """
    store = cast(QuestionChecks, run.store.checks)
    entries = store.by_person(related_questions(store, run.question(column)))
    shared = {key: found for key, found in standing_checks(entries).items() if len(found) > 1}
    if not shared:
        return []
    checks, found = ColumnChecks(run, column), []
    for row in np.flatnonzero(np.isin(checks.keys, list(shared))).tolist():
        by_person = shared.pop(int(checks.keys[row]), {}).items()
        carried = {who: carry(e, checks.question, checks.answers[row]) for who, e in by_person}
        values = {who: c.value for who, c in carried.items() if c.value not in (None, CANNOT_TELL)}
        if len(values) > 1:
            found.append(Overlap(row, values))
    return found


def _pairs(question: Question, shared: list[Overlap]) -> Iterator[tuple[Any, ...]]:
    people = sorted({person for each in shared for person in each.values})
    for one, other in combinations(people, 2):
        pairs = [(v[one], v[other]) for _, v in shared if one in v and other in v]
        if pairs:
            alike = float(np.mean([question.agree(*pair) for pair in pairs]))
            yield one, other, len(pairs), alike, _kappa(question, pairs)


def _kappa(question: Question, pairs: list[tuple[Any, Any]]) -> float:
    if not question.codes:
        return np.nan
    ours, theirs = (
        np.array([[code in question.codes_in(value) for code in question.values] for value in side])
        for side in zip(*pairs, strict=True)
    )
    both = (ours & theirs).mean(axis=0)
    return cohens_kappa(both, ours.mean(axis=0), theirs.mean(axis=0), otherwise=np.nan)


def _disputed_lines(run: Run) -> Iterator[tuple[Any, ...]]:
    waves, numbers = run.frame[run.kept[WAVE]], run.numbers
    for column in run.fields:
        question = run.question(column)
        disputed = [each for each in overlaps(run, column) if each.is_disputed(question)]
        texts = run.sent([each.row for each in disputed])
        for (row, values), cells in zip(disputed, texts, strict=True):
            text = "\n".join(str(cell) for cell in cells.values() if cell is not None)
            for place, (person, value) in enumerate(values.items(), 1):
                where = column, waves.iloc[row], int(numbers[row]), text
                yield *where, person, value, place == len(values)
