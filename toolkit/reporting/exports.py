"""The contents of a result's exports: the workbook, the JSON, and the coded copy of the input."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import date, datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting, tables
from toolkit.checks import NO_VALUES, as_cell, check_columns, stamp
from toolkit.counting import UNKNOWN, Answers, Where
from toolkit.digests import row_ids
from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath
from toolkit.question import CANNOT_TELL
from toolkit.reporting.names import scope_of
from toolkit.reporting.summary import Summary
from toolkit.run import NON_ANSWER_STATUS, Run, answer_values, unit_keys
from toolkit.tables import Block, BlockSheet, Coverage, Sheet, plain_values, table_source

FORMAT = 1

_BREAKDOWN_FIGURES = (
    "count",
    "share",
    "low",
    "high",
    "mean",
    "failed",
    "skipped",
    "pending",
    "non_answers",
)
_F1 = ("f1", "f1_low", "f1_high")
_ACCURACY_FIGURES = ("checked", "accuracy", "low", "high", "kappa", *_F1)
_TO_CELL: dict[str, Any] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "array": as_cell,
}
_ROWS_AT_ONCE = 50_000
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def coverage_of(run: Run, rows: Iterable[int] | None = None) -> Coverage:
    """Describe how complete an export is: its number of answered rows, and any missing or failed.

    `rows` lists the exported row numbers, or is None if all rows are exported.
    """
    written = run.done if rows is None else run.done[np.isin(run.numbers, list(rows))]
    is_cut_short = run.partial or run.about.stopped or run.counts["pending"]
    return Coverage(
        answered=int(written.sum()),
        is_partial=bool(is_cut_short or len(written) < len(run.units)),
        has_failures=bool(run.counts["error"] or not written.any()),
        input_digest=run.about.source.get("digest"),
    )


def joint_coverage(runs: Iterable[Run]) -> Coverage | None:
    """Describe how complete an export of several runs is, by adding up their answered rows.

    The export is partial, or has failures, if any of the runs is or has. Returns None for no runs.
    """
    parts = [(coverage_of(run), run.run_id) for run in runs]
    if not parts:
        return None
    return Coverage(
        answered=sum(part.answered for part, _ in parts),
        is_partial=any(part.is_partial for part, _ in parts),
        has_failures=any(part.has_failures for part, _ in parts),
        input_digest=parts[0][1],  # a scenario fetches its rows anew, so no two inputs are the same
    )


def numbered(summary: Summary) -> pd.DataFrame:
    """Return a copy of the result's table for export, with a `row_number` column first.

    An answer column that people have checked is followed by columns with the checked and final
    values. A run over groups of rows gets no `row_number`.
    """
    run = summary.run
    frame = run.frame.copy(deep=False)
    for name in summary.answers.checks:
        added = check_columns(summary.column_checks[name], summary.answers.final[name].array)
        for label, column in reversed(added.items()):
            if label in frame:  # rename the user's column: an import looks for this name
                frame = frame.rename(columns={label: f"source.{label}"})
            frame.insert(list(frame).index(name) + 1, label, column)
    if not run.analysis.group_by:
        frame.insert(0, "row_number", run.numbers)
    return frame


def sheet_rows(summary: Summary, *, indicators: bool) -> pd.DataFrame:
    """Build the table for a workbook's `results` sheet, with answers converted to cell values.

    If `indicators` is true, each code also gets a column that is 1 for the rows that have it.
    """
    frame = numbered(summary)
    answers = summary.answers
    for name, spec in answers.fields.items():
        frame[name] = _cells(frame[name], spec)
        if name in answers.checks:
            frame[f"{name}.final"] = _cells(frame[f"{name}.final"], spec)
            checks = _cells(frame[f"{name}.checked"], spec)
            # An empty list must not look like a row that was not checked.
            frame[f"{name}.checked"] = checks.map(lambda cell: NO_VALUES if cell == [] else cell)
    return _with_indicators(frame, answers) if indicators else frame


def workbook(
    summary: Summary,
    by: Any,
    weight: Any,
    where: Where,
    rows: Iterable[int] | None,
    indicators: bool,
) -> Iterator[Sheet | BlockSheet]:
    """Yield the sheets of `Result.to_excel`, which describes the arguments."""
    summary.answers.meeting(where)  # raises if `where` is invalid
    facts = _facts("Run", _settings(summary))
    frame = sheet_rows(summary, indicators=indicators)
    if rows is not None:
        frame = frame[np.isin(summary.run.numbers, list(rows))]
    failed = (frame["status"] == "error").tolist()
    yield Sheet("results", frame, failed, warnings_column="warnings", choices=_choices(summary))
    if rows is None:
        yield BlockSheet("summary", list(_summary_blocks(summary, weight, where)))
    yield BlockSheet("run", [facts])
    if rows is None and by is not None and counting.several(by):
        yield _breakdown(summary, by, weight, where)


def write_json(summary: Summary, draft: Path) -> None:
    """Write a result to the file `draft` as JSON, with the keys "metadata" and "rows".

    Rows are written one to a line, in batches, so the whole text is never held in memory.
    """
    # A lone surrogate cannot be encoded. Its backslash escape is valid inside a JSON string.
    with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        metadata = json.dumps(_metadata(summary), ensure_ascii=False, indent=1)
        file.write(f'{{"metadata": {metadata},\n"rows": [')
        for position, row in enumerate(_json_rows(summary)):
            file.write(f"{',' if position else ''}\n{_to_json(row)}")
        file.write("\n]}\n")


def final_columns(summary: Summary, prefix: str = "", *, indicators: bool = False) -> pd.DataFrame:
    """Return a table of the answers, with people's corrections applied, ready for a spreadsheet.

    It has one row for each row of the result.

    Args:
        summary: The result.
        prefix: Text to put before each column's name.
        indicators: Add a 0/1 column for each code.
    """
    final = summary.answers.final
    frame = pd.DataFrame({n: _cells(final[n], spec) for n, spec in summary.run.fields.items()})
    return (_with_indicators(frame, summary.answers) if indicators else frame).add_prefix(prefix)


def added_columns(
    summary: Summary, table: pd.DataFrame, prefix: str = "", *, indicators: bool = False
) -> pd.DataFrame:
    """Return the answer columns to append to the user's file, with people's corrections applied.

    `table` is that file as it is now, which may have been edited since the run. The columns are
    indexed by its row numbers, and rows that match no row of the run are left out.
    """
    rows = _rows_in(summary.run, table)
    columns = final_columns(summary, prefix, indicators=indicators)
    return columns.iloc[rows.to_numpy()].set_axis(rows.index)


def add_to(summary: Summary, source: StrPath, out: StrPath, prefix: str, indicators: bool) -> Path:
    """Copy the file `source` to `out`, with the final answers added as new columns."""
    table = summary.run.read_again(source)
    columns = added_columns(summary, table, prefix, indicators=indicators)
    return tables.amend(table, out, columns, coverage=coverage_of(summary.run))


def free_prefix(run: Run, source: StrPath) -> str:
    """Return a prefix for answer columns that avoids a clash with the column names in `source`.

    It is the first that works of "", "new_", "new2_" and so on.
    """
    columns = run.read_again(source).columns
    prefixes = chain(["", "new_"], (f"new{number}_" for number in count(2)))
    return next(
        prefix
        for prefix in prefixes
        if not any(tables.matching(f"{prefix}{name}", columns) for name in run.fields)
    )


def _rows_in(run: Run, table: pd.DataFrame) -> "pd.Series[int]":
    """For each row number of a file, the position of that row's answer in the result.

    If the file has changed since the run, its rows are matched by the cells that were sent.
    """
    source = table_source(table)
    if run.sheet_id == (source["digest"], source["sheet"]):
        return pd.Series(range(len(run.frame)), run.numbers)
    plan = run.plan_for(table)
    keys = unit_keys(plan)
    ids = row_ids(run.keys)
    rows = ids.get_indexer(row_ids(keys))
    # An extra copy of a row gets the answer of its first copy.
    rows = np.where(rows < 0, ids.get_indexer(pd.Index(keys)), rows)
    found = (rows >= 0) & (keys != 0)
    if 2 * found.sum() < min(np.count_nonzero(run.keys), np.count_nonzero(keys)):
        raise ToolkitError(
            f"{source['path']} does not hold the rows that were answered. Run the analysis on it "
            "again: rows that have not changed cost nothing."
        )
    new = np.count_nonzero(keys) - found.sum()
    if new and not run.partial:
        warn(f"Rows that are new or changed since the run are left blank: {new:,}.")
    places = pd.Series(rows[plan.groups.units] if plan.groups else rows, table.index)
    return places[places >= 0]


def _choices(summary: Summary) -> dict[str, list[Any]]:
    """The values to offer in a drop-down list, for each column that holds codes."""
    choices = {}
    for name in summary.run.fields:
        question = summary.run.question(name)
        if question.codes:
            choices[name] = question.values
        if question.codes and name in summary.answers.checks:
            choices[f"{name}.final"] = question.values
            choices[f"{name}.checked"] = [*question.values, CANNOT_TELL]
    return choices


def _cells(column: "pd.Series[Any]", spec: dict[str, Any]) -> "pd.Series[Any]":
    """Convert an answer column to values for spreadsheet cells.

    Date strings become real dates, and lists are formatted for a cell. `spec` is the field's
    schema.
    """
    show = _TO_CELL.get(spec["type"])
    if not show:
        return column
    cells = [v if v in (None, CANNOT_TELL, UNKNOWN) else show(v) for v in answer_values(column)]
    return pd.Series(cells, column.index, object)


def _with_indicators(frame: pd.DataFrame, answers: Answers) -> pd.DataFrame:
    return pd.concat([frame, *(indicators_of(answers, name) for name in answers.listed)], axis=1)


def indicators_of(answers: Answers, name: str) -> pd.DataFrame:
    """Make a 0/1 column for each value of a field. Rows without an answer are left blank."""
    path = answers.paths[name]
    coded = answers.coded(path)
    ones = np.zeros((len(answers.frame), len(coded.labels)), np.int8)
    ones[coded.rows, coded.codes] = 1
    names = [f"{name}={value}" for value in path.listed]
    frame = pd.DataFrame(ones[:, : len(names)], answers.frame.index, names, "Int8")
    frame.iloc[np.flatnonzero(~answers.done)] = pd.NA
    return frame


def _summary_blocks(summary: Summary, weight: Any, where: Where) -> Iterator[Block]:
    """Yield the tables of the `summary` sheet: totals, notes, accuracy, shares and means."""
    answers = summary.answers
    scope = {
        "Shares and means weighted by": weight,
        "Shares and means count": "; ".join(scope_of(None, where)),
    }
    yield _facts("Totals", _totals(summary) | scope)
    for note in summary.notes:
        yield Block("Note", pd.DataFrame(), header=False, note=note)
    if scores := _accuracy(summary):
        frame = pd.DataFrame.from_dict(scores, "index").round(4).reset_index(names="field")
        note = "On random checks; low to high is a 95% interval, and kappa is Cohen's."
        if any(score.is_list for score in summary.accuracy):
            frame = frame[list(dict.fromkeys(["field", "checked", *_F1, *frame]))]
            note += " Judge a list by its F1: accuracy counts only lists that are wholly right."
        else:
            frame = frame.drop(columns=["f1_low", "f1_high"])
        yield Block("Accuracy", frame, ["accuracy", "low", "high"], note=note)
    for name in answers.listed:
        yield _distribution(name, counting.overview(answers, name, weight, where), weight)
    if numbers := _number_fields(summary.run):
        found = (counting.shares(answers, name, None, weight, where) for name in numbers)
        frame = pd.concat(map(counting.means, found)).assign(field=numbers).round({"mean": 4})
        yield Block("Numbers", frame[["field", "count", "min", "mean", "max"]])


def _totals(summary: Summary) -> dict[str, Any]:
    run, counts, usage = summary.run, summary.counts, summary.run.usage
    return {
        "Groups" if run.analysis.group_by else "Rows": len(run.frame),
        "Done": counts["done"],
        "Non-answers (left out of shares)": counts.get(NON_ANSWER_STATUS),
        "Failed": counts["error"],
        "Skipped (blank)": counts["skipped"],
        "Pending": counts["pending"],
        "Hidden rows left out": run.about.source.get("hidden_rows") or None,
        "Requests": usage.requests,
        "Answers from the cache": usage.cache_hits,
        **{f"Answered by {who}": count for who, count in run.answered_by.items()},
        "Input tokens": usage.input_tokens,
        "Output tokens": usage.output_tokens,
        "Cost, USD": "unknown" if usage.cost_usd is None else round(usage.cost_usd, 6),
        "Cost": usage.cost_text() if usage.assumed_prices else None,
    }


def _distribution(name: str, table: pd.DataFrame, weight: Any) -> Block:
    percent = list(table.columns.drop(["value", "count"]))
    note = f"Shares: {table.attrs['note']}."
    if "low" in table:
        note += " Low to high is a 95% interval."
    charted = "count" if weight is None and "low" not in table else "share"
    return Block(name, table, percent, chart=charted, note=note)


def _accuracy(summary: Summary) -> dict[str, dict[str, Any]]:
    return {
        score.field: {n: getattr(score, n) for n in _ACCURACY_FIGURES} for score in summary.accuracy
    }


def _number_fields(run: Run) -> list[str]:
    return [name for name, spec in run.fields.items() if spec["type"] in ("number", "integer")]


def _breakdown(summary: Summary, by: Any, weight: Any, where: Where) -> Sheet:
    """The `breakdown` sheet: one row for each segment, field and value, to filter in Excel."""
    answers, numbers = summary.answers, _number_fields(summary.run)
    fields = [*answers.listed, *numbers] or [*answers.fields][:1]
    found = {name: counting.shares(answers, name, by, weight, where) for name in fields}
    for name in numbers:
        means = counting.means(found[name]).round({"mean": 4})
        found[name] = means.assign(value="(mean)").set_index("value", append=True)
    rows = [
        [*key[:-1], field, key[-1], *map(counts.get, _BREAKDOWN_FIGURES)]
        for field, table in found.items()
        for key, counts in zip(table.index, table.to_dict("records"), strict=True)
    ]
    own = ["field", "value", *_BREAKDOWN_FIGURES]
    names = found[fields[0]].index.names[:-1]
    labels = [f"source.{name}" if name in own else name for name in names]
    frame = pd.DataFrame(rows, columns=[*labels, *own], dtype=object)
    unused = [name for name in ("low", "high", "mean", "non_answers") if frame[name].isna().all()]
    frame = frame.drop(columns=unused)
    return Sheet("breakdown", frame, percent=[n for n in ("share", "low", "high") if n in frame])


def _settings(summary: Summary) -> dict[str, Any]:
    """Return the run's settings, such as its model and prompt, for the workbook's `run` sheet.

    The keys are the labels that the sheet shows.
    """
    run, analysis, about = summary.run, summary.run.analysis, summary.run.about
    used = [*analysis.columns, *analysis.passthrough, *analysis.group_by]
    return {
        "Run": about.run_id,
        "Started": about.started,
        "Seconds": round(run.usage.seconds, 1),
        "Rowsight version": about.version,
        "Input": about.file_name,
        "Sheet": about.source.get("sheet"),
        "Model": analysis.model.name,
        "Address": about.address,
        "Temperature": analysis.model.temperature,
        "Preset": analysis.preset.name,
        "Columns sent": ", ".join(map(str, analysis.columns)),
        "Columns redacted": ", ".join(map(str, analysis.redact)),
        "Columns kept": ", ".join(map(str, analysis.passthrough)),
        "Grouped by": ", ".join(map(str, analysis.group_by)),
        **{f"Column {name}": summary.labels.get(name) for name in used},
        "Language": analysis.language,
        "Shortcut": str(analysis.shortcut or ""),
        "Prompt": about.prompt,
        "EXPECTED_JSON": json.dumps(analysis.preset.expected_json, ensure_ascii=False),
        **stamp(run),
    }


def _facts(title: str, facts: dict[str, Any]) -> Block:
    """Make a worksheet table of the names and values in `facts`, skipping empty values."""
    given = [(name, value) for name, value in facts.items() if value not in (None, "")]
    return Block(title, pd.DataFrame(given, columns=["name", "value"], dtype=object), header=False)


def _metadata(summary: Summary) -> dict[str, Any]:
    run, about = summary.run, summary.run.about
    return {
        "format": FORMAT,
        "version": about.version,
        "run_id": about.run_id,
        "started": about.started,
        "input": about.file_name or None,
        "model": run.analysis.model.name,
        "address": about.address,
        "prompt": about.prompt,
        "analysis": run.analysis.to_dict(),
        "counts": run.counts,
        "usage": asdict(run.usage),
        "stopped": about.stopped or None,
        "notes": summary.notes,
        "accuracy": _accuracy(summary),
        "export": stamp(run),
    }


def _json_rows(summary: Summary) -> Iterator[dict[str, Any]]:
    """Yield a JSON-ready dict for each row of the input table, with its answers.

    If the analysis used `group_by`, each row carries the answer that was given for its group.
    """
    run, frame = summary.run, numbered(summary)
    if run.members is not None:
        frame = run.members.merge(frame, on="group_number")
    exact = {*run.fields, *(f"{name}.final" for name in run.fields), "warnings", "error"}
    names = [str(label) for label in frame.columns]
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part: pd.DataFrame = frame.iloc[start : start + _ROWS_AT_ONCE]
        columns = [(answer_values if n in exact else plain_values)(c) for n, c in part.items()]
        for values in zip(*columns, strict=True):
            yield dict(zip(names, values, strict=True))
