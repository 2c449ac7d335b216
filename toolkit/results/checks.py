"""A result beside a person's checks: its review, its scores and its corrected shares."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from toolkit.asking.plan import Question
from toolkit.errors import ToolkitError, warn
from toolkit.recipe import CLOSED, Columns
from toolkit.results import comparison, shares
from toolkit.results.intervals import Codes, corrected_shares
from toolkit.results.labels import Checked, Labels, Sample
from toolkit.results.review import random_sample, reviewed_fields, stored_checks

if TYPE_CHECKING:
    from toolkit.results.result import Result


def labels_of(result: "Result", field: str, also: list[Hashable] | None = None) -> Labels:
    """The field's answers, coded by the values in `also` and then by its own."""
    name, frame, places = shares.find_field(result, field), result.frame, result.places()
    spec = result.fields[name]
    if spec["type"] not in CLOSED:
        raise ToolkitError(
            f"Only enum and boolean fields can be checked, and {name!r} is of type {spec['type']}."
        )
    answers = [
        None if status != "done" else shares.UNKNOWN if value is None else value
        for value, status in zip(shares.answer_values(frame[name]), frame["status"], strict=True)
    ]
    unknown = [shares.UNKNOWN] if spec.get("nullable") or shares.UNKNOWN in answers else []
    values = list(dict.fromkeys([*(also or ()), *shares.listed_values(spec), *unknown]))
    code_of = {value: code for code, value in enumerate(values)}
    codes = np.array([code_of.get(answer, -1) for answer in answers], dtype=np.intp)

    def cells(row: int) -> dict[str, Any]:
        plan = result.plan
        return _cells(plan.questions[plan.slots[places[row]]]) if plan else {}

    numbers, keys = result.units["number"].to_numpy()[places], result.row_keys
    return Labels(name, values, codes, frame.index, numbers, keys[places], int(keys.sum()), cells)


def sample_of(labels: Labels, checked: Checked | None) -> Sample:
    return random_sample(labels) if checked is None else labels.sample(checked)


def shares_of(result: "Result", field: str, by: "Columns", checked: Checked | None) -> pd.DataFrame:
    """A review corrects the overall shares alone: it leaves a segment too few checks."""
    parts = shares.segments(result, by)
    reviewed = not parts and shares.find_field(result, field) in _reviewed(result)
    if checked is not None or reviewed:
        labels = labels_of(result, field)
        sample = sample_of(labels, checked)
        if len(sample.rows):
            return _corrected(shares.count(result, field, by, labels.values), labels, sample, parts)
        if checked is not None:
            warn("checked holds no value for an answered row, so these are plain counts.")
    return shares.count(result, field, by).rename_axis(columns="plain counts, unchecked")


def with_checks(result: "Result", frame: pd.DataFrame) -> pd.DataFrame:
    """Beside each reviewed field: the person's value, and whether it corrects the model's."""
    for name in _reviewed(result):
        labels = labels_of(result, name)
        checks = stored_checks(labels)
        if (checks >= 0).any():
            marks = np.select([checks < 0, checks == labels.codes], ["", "confirmed"], "corrected")
            marks[labels.codes < 0] = ""
            for suffix, column in {"review": marks, "checked": labels.named(checks)}.items():
                label = f"{name}.{suffix}"
                while label in frame:
                    label += "_"
                frame.insert(list(frame).index(name) + 1, label, column)
    return frame


def compare(
    one: "Result", other: "Result", field: str, checked: Checked | None
) -> comparison.Comparison:
    second = labels_of(other, field, labels_of(one, field).values)
    first = labels_of(one, field, second.values)
    rows = _same_rows(one, other, first, second)
    second = replace(first, codes=second.codes[rows], keys=second.keys[rows], table=second.table)
    sample = sample_of(first, checked)
    if not len(sample.rows):
        sample = sample_of(second, checked)
    return comparison.compare(first, second, sample, [_facts(one), _facts(other)])


def _reviewed(result: "Result") -> list[str]:
    known = reviewed_fields()
    return [
        name for name, spec in result.fields.items() if name in known and spec["type"] in CLOSED
    ]


def _corrected(
    table: pd.DataFrame, labels: Labels, sample: Sample, parts: "list[pd.Series[Any]]"
) -> pd.DataFrame:
    truth = np.full(len(labels.codes), -1)
    truth[sample.rows] = sample.truth
    keys = list(zip(*parts, strict=True)) if parts else [()] * len(truth)
    members: dict[tuple[Any, ...], list[int]] = {}
    for row in labels.answered.tolist():
        members.setdefault(keys[row], []).append(row)
    lines: dict[Hashable, list[float]] = {}
    for key, rows in members.items():
        drawn = np.flatnonzero(truth[rows] >= 0)
        found = corrected_shares(len(labels.values), labels.codes[rows], drawn, truth[rows][drawn])
        lines |= zip(((*key, v) if key else v for v in labels.values), found.tolist(), strict=True)
    ranges = [lines.get(label, [np.nan] * 3) for label in table.index]
    corrected = pd.DataFrame(ranges, table.index, ["share", "low", "high"])
    counts, rest = table[["count", "share"]], table.drop(columns=["count", "share"])
    joined = pd.concat([corrected, counts.rename(columns={"share": "uncorrected"}), rest], axis=1)
    return joined.rename_axis(columns=f"corrected by {len(sample.rows):,} checks")


def _cells(question: Question) -> dict[str, Any]:
    """A group has a list of values for each column."""
    rows = question.cells()
    if isinstance(question.data, str):
        return rows[0]
    return {name: [row[name] for row in rows] for name in rows[0]}


def _same_rows(one: "Result", other: "Result", first: Labels, second: Labels) -> Codes:
    """Where each row of one result is in the other."""
    if np.array_equal(np.sort(first.keys), np.sort(second.keys)):
        rows = np.empty(len(first.keys), dtype=np.intp)
        rows[np.argsort(first.keys, kind="stable")] = np.argsort(second.keys, kind="stable")
        return rows
    sent = [({*map(str, r.analysis.columns)}, {*r.analysis.redact}) for r in (one, other)]
    kept = [name for name in one.analysis.passthrough if name in one.frame and name in other.frame]
    if sent[0] == sent[1] or not one.frame[kept].equals(other.frame[kept]):
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    return np.arange(len(first.keys))


def _facts(result: "Result") -> dict[str, Any]:
    usage = result.usage
    return {
        "preset": result.analysis.preset.name,
        "model": result.analysis.model.name,
        "requests": usage.requests,
        "cache_hits": usage.cache_hits,
        "tokens": usage.input_tokens + usage.output_tokens,
        "cost_usd": usage.cost_usd,
        "seconds": usage.seconds,
    }
