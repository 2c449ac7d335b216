"""Counts one part of a list of objects together with another, such as each code with its tone.

A row may praise the price and complain of delivery. Counting its tones by its codes, row by row,
would give both tones to both codes. So the row is first split into one row for each code.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from toolkit.counting.answers import Answers, Checks, Where
from toolkit.counting.fields import Coded, Ints, Variable

# A row's position, and the values of the parts by which it was split.
_Key = tuple[int, tuple[Any, ...]]


def paired(answers: Answers, counted: Variable, by: Sequence[Hashable], where: Where) -> Answers:
    """Prepare answers for counting one key of a list of objects by another, such as tone by code.

    `counted` is the key to count, such as `mentions.tone`. If `by` names another key, such as
    `mentions.code`, a row that mentions two codes becomes two rows. If `where` names another key,
    the objects that fail that filter are dropped. Otherwise `answers` is returned unchanged.
    """
    named = {spec: answers.as_field(spec) for spec in [*by, *(where or {})]}
    siblings = {spec: part for spec, part in named.items() if part and counted.pairs_with(part)}
    if not siblings:
        return answers
    parts = [siblings[spec] for spec in by if spec in siblings]
    wanted = {spec: values for spec, values in (where or {}).items() if spec in siblings}
    column = counted.column
    checks = answers.checks.get(column, Checks({}))
    model = _grouped(answers, column, {}, parts, wanted)
    final = _grouped(answers, column, checks.values, parts, wanted) if checks.values else model

    keys = list(final) if parts else [(row, ()) for row in range(len(answers.frame))]
    rows = np.array([row for row, _ in keys], np.intp)
    cells = np.fromiter((model.get(key) or final.get(key, []) for key in keys), object)
    frame = answers.final.iloc[rows].assign(**{column: cells})
    frame["status"] = ["done" if key in final else "left out" for key in keys]
    values = {at: final.get(key, []) for at, key in enumerate(keys) if key[0] in checks.values}
    # A mention that the model missed says nothing about how well it tells a mention's tone.
    in_both = np.array([key in model and key in final for key in keys], bool)
    moved = _moved(checks, answers, rows, values, in_both)
    return Answers(
        frame,
        answers.fields,
        answers.numbers[rows],
        {column: _with_unjudged(moved, counted, list(siblings.values()))},
        population=answers.population and answers.population * len(rows) // len(answers.frame),
        by_matcher=answers.by_matcher,
        value_labels=answers.value_labels,
        renamed=answers.renamed,
    )


def _grouped(
    answers: Answers, column: str, changes: Mapping[int, Any], parts: list[Variable], where: Where
) -> dict[_Key, list[Any]]:
    """Group the objects in an answer column by their row and by their values of the keys `parts`.

    Objects that fail the filter `where` are left out. `changes` replaces cells, by row position.
    """
    rows, items = answers.objects(column, answers.cells(column, changes), where)
    kinds = reduce(Coded.crossed, (part.coded(items) for part in parts), Coded.of_all(len(items)))
    groups: dict[_Key, list[Any]] = {}
    for at, code in zip(kinds.rows.tolist(), kinds.codes.tolist(), strict=True):
        groups.setdefault((int(rows[at]), kinds.labels[code]), []).append(items[at])
    return groups


def _moved(
    checks: Checks, answers: Answers, rows: Ints, values: dict[int, Any], usable: Any
) -> Checks:
    """Return `checks` with new row positions, for a table in which rows were split into several.

    `rows` has each new row's old position, and `values` the new rows' checked values. Only new rows
    in the mask `usable` count as part of the random sample.
    """

    def places(old: Any, among: Any = True) -> list[int]:
        return list(np.flatnonzero(np.isin(rows, list(old)) & among).tolist())

    old_drawn, old_unsure = checks.sample(answers.done)
    drawn = places(old_drawn, usable)
    still_needed = max(checks.least - len(old_drawn) - len(old_unsure), 0)
    unsure = places(old_unsure, usable)
    return Checks(
        values,
        drawn,
        unsure,
        checks.draw_of_each(len(answers.frame))[rows],
        least=len(drawn) + (len(unsure) + still_needed if still_needed else 0),
        unjudged={code: places(old) for code, old in checks.unjudged.items()},
        unjudged_parts={part: places(old) for part, old in checks.unjudged_parts.items()},
    )


def _with_unjudged(checks: Checks, counted: Variable, siblings: list[Variable]) -> Checks:
    """Return `checks` with the rows marked that cannot be used to correct a two-way count.

    To count tone by code, for example, a check must cover both. A row is marked if it was checked
    before tones were added, or before one of its codes was added or redefined.
    """
    rows = {row for part in siblings for row in checks.unjudged_parts.get(part.part or "", ())}
    for code_field in (part for part in siblings if part.part == "code"):
        for code, unjudged in checks.unjudged.items():
            cells = {row: checks.values.get(row, []) for row in unjudged}
            rows |= {row for row, cell in cells.items() if code in code_field.items([cell])[1]}
    if not rows or not counted.part:
        return checks
    if counted.part == "code":
        codes = counted.spec["values"]
        return replace(checks, unjudged={c: rows.union(checks.unjudged.get(c, ())) for c in codes})
    own = rows.union(checks.unjudged_parts.get(counted.part, ()))
    return replace(checks, unjudged_parts={counted.part: own})
