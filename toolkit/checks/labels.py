"""Right answers that the user already has, passed to a call as `checked=` and never saved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.checks.carrying import Check
from toolkit.checks.sampling import for_counting
from toolkit.checks.storage import ColumnChecks
from toolkit.checks.values import parse_value
from toolkit.counting import Checks
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.messages import bare
from toolkit.run import Places, Run
from toolkit.tables import matching, plain_value

Checked = str | pd.Series | Mapping[Any, Any]


def given_checks(checks: ColumnChecks, checked: Checked) -> Checks:
    """Convert the right answers that the user passed as `checked=` into checks for counting.

    The labelled rows are assumed to be a random sample, so they are used to measure the model's
    accuracy. Checks saved earlier still replace the answers of their own rows, but are not counted
    in that sample.
    """
    labels, done = _as_series(checks.run, checked), checks.run.done
    given = {}
    for row, (label, cell) in zip(_positions(checks.run, labels), labels.items(), strict=True):
        if plain_value(cell) is not None:
            with within(f"In checked, at {label!r}"):
                given[int(row)] = Check(parse_value(checks.question, cell, checks.answers[row]))
    if unanswered := sum(not done[row] for row in given):
        warn(f"{unanswered:,} checked rows have no answer, and are left out.")
    if unanswered == len(given):
        warn(
            "checked holds no value for an answered row, so these are plain counts of the model's "
            "answers, with no correction for its errors."
        )
    if used := set(checks.were_used_for_tuning(given)):
        warn(
            f"{len(used):,} checked rows shaped or chose this prompt when it was improved, so they "
            "are left out when its accuracy is measured."
        )
    sample = [row for row in given if row not in used]
    return replace(for_counting(checks.by_row() | given, sample), least=1)


def _as_series(run: Run, checked: Checked) -> "pd.Series[Any]":
    if isinstance(checked, str):
        if not (found := matching(checked, run.kept)):
            raise ToolkitError(
                unknown("kept column", checked, run.kept), " Add it to ", bare("passthrough"), "."
            )
        return pd.Series(run.frame[run.kept[found[0]]])
    if isinstance(checked, Mapping):
        return pd.Series(checked, dtype=object)
    if not isinstance(checked, pd.Series):
        raise ToolkitError(
            'checked must be the name of a kept column, as in checked="gold", or a Series of '
            f"right answers indexed like result.frame; not a {type(checked).__name__}."
        )
    by_file = run.frame.index.name == "row_number"
    if by_file != (checked.index.name == "row_number") and not checked.index.equals(
        run.frame.index
    ):
        ours, theirs = ("result.frame", "checked") if by_file else ("checked", "result.frame")
        raise ToolkitError(
            f"{ours} is indexed by the file's row numbers, and {theirs} is not: pandas counts from "
            "0, so each check would land on another row. Add the column to passthrough, and name "
            'it, as in checked="gold".'
        )
    return checked


def _positions(run: Run, given: "pd.Series[Any]") -> Places:
    if given.index.equals(run.frame.index):
        return np.arange(len(given))
    for name, index in {"result.frame": run.frame.index, "checked": given.index}.items():
        if not index.is_unique:
            raise ToolkitError(
                f"The index of {name} holds {index[index.duplicated()].tolist()[0]!r} twice, "
                "so checks cannot be matched to rows. Give each row a label of its own."
            )
    rows = run.frame.index.get_indexer(given.index)
    if len(lacking := given.index[(rows < 0) & given.notna()]):
        raise ToolkitError(
            f"checked has the row {lacking.tolist()[0]!r}, which result.frame lacks. Give it the "
            "same index as result.frame. A table from read_table is indexed by the sheet's row "
            "numbers."
        )
    return rows
