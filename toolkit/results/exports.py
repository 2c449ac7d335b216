"""What a result's files hold: the workbook, the JSON, and a copy of the user's own file."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting, tables
from toolkit.counting import Answers
from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath
from toolkit.results.importing import fingerprint
from toolkit.results.run import Run, answer_values, row_ids, unit_keys
from toolkit.results.summary import Summary
from toolkit.results.wording import CANNOT_TELL, NO_VALUES, as_cell
from toolkit.tables import Block, BlockSheet, Sheet, plain_values

FORMAT = 1

_COUNTS = ("count", "share", "low", "high", "mean", "failed", "skipped", "pending")
_SCORES = ("checked", "accuracy", "low", "high", "kappa", "f1")
_MOMENTS = {"date": date.fromisoformat, "datetime": datetime.fromisoformat}
_ROWS_AT_ONCE = 50_000
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def numbered(summary: Summary) -> pd.DataFrame:
    """The frame with each row's number first, and beside each checked field a person's values."""
    run, frame = summary.run, summary.run.frame.copy(deep=False)
    for name in summary.answers.checks:
        book, done = summary.books[name], run.done
        checks, marks = np.full((2, len(frame)), None, dtype=object)
        for row, value in book.values().items():
            agreed = done[row] and book.wording.agree(value, book.answers[row])
            doubt = "check again" if value is None else "can't tell" * (value == CANNOT_TELL)
            checks[row], marks[row] = value, doubt or ("confirmed" if agreed else "corrected")
        added = {"final": summary.answers.final[name].array, "review": marks, "checked": checks}
        for suffix, column in added.items():
            label = f"{name}.{suffix}"
            if label in frame:  # ours keeps the name that an import looks for
                frame = frame.rename(columns={label: f"source.{label}"})
            frame.insert([*frame].index(name) + 1, label, column)
    if not run.analysis.group_by:
        frame.insert(0, "row_number", run.numbers)
    return frame


def sheet_rows(summary: Summary, *, indicators: bool) -> pd.DataFrame:
    """The numbered frame with cells that a spreadsheet can show."""
    frame, answers = numbered(summary), summary.answers
    for name, spec in answers.fields.items():
        for label in frame.columns.intersection([name, f"{name}.final"]):
            frame[label] = _cells(frame[label], spec)
        if name in answers.checks:
            shown = _cells(frame[f"{name}.checked"], spec)
            frame[f"{name}.checked"] = shown.mask(shown.map([].__eq__).eq(True), NO_VALUES)
    added = [_indicators(summary, name) for name in answers.listed] if indicators else []
    return pd.concat([frame, *added], axis=1) if added else frame


def workbook(
    summary: Summary, by: Any, weight: Any, rows: Any, indicators: bool
) -> list[Sheet | BlockSheet]:
    facts = BlockSheet("run", [_facts("Run", _settings(summary))])
    frame = sheet_rows(summary, indicators=indicators)
    frame = frame if rows is None else frame[np.isin(summary.run.numbers, [*rows])]
    choices = {
        label: [*book.wording.values, *[CANNOT_TELL] * label.endswith(".checked")]
        for name, book in summary.books.items()
        for label in (name, f"{name}.checked", f"{name}.final")
        if label in frame and book.wording.codes
    }
    failed = (frame["status"] == "error").tolist()
    results = Sheet("results", frame, failed, warnings_column="warnings", choices=choices)
    if rows is not None:
        return [results, facts]
    breakdown = [] if by is None or not counting.several(by) else [_breakdown(summary, by, weight)]
    return [results, BlockSheet("summary", [*_summary_blocks(summary, weight)]), facts, *breakdown]


def write_json(summary: Summary, draft: Path) -> None:
    # Inside a JSON string, the escape of half a character is valid as it stands.
    with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        metadata = json.dumps(_metadata(summary), ensure_ascii=False, indent=1)
        file.write(f'{{"metadata": {metadata},\n"rows": [')
        for position, row in enumerate(_json_rows(summary)):
            file.write(f"{',' if position else ''}\n{_to_json(row)}")
        file.write("\n]}\n")


def add_to(summary: Summary, source: StrPath, out: StrPath, prefix: str) -> Path:
    run, final = summary.run, summary.answers.final
    table = run.read_again(source)
    rows = _rows_in(run, table)
    columns = {f"{prefix}{name}": _cells(final[name], spec) for name, spec in run.fields.items()}
    tables.amend(table, out, pd.DataFrame(columns).iloc[rows.to_numpy()].set_axis(rows.index))
    return Path(out).expanduser()


def _rows_in(run: Run, table: pd.DataFrame) -> "pd.Series[int]":
    """By a file's row number, the position of the answer to that row."""
    same = all(table.attrs["source"][k] == run.about.source.get(k) for k in ("digest", "sheet"))
    if same and run.frame.index.name == "row_number" and not run.analysis.group_by:
        return pd.Series(range(len(run.frame)), run.numbers)
    plan = run.plan_for(table)
    keys, ours = unit_keys(plan), run.keys
    alike = np.append(np.unique(ours, return_index=True)[1], -1)
    alike = alike[pd.Index(np.unique(ours)).get_indexer(pd.Index(keys))]
    rows = row_ids(ours).get_indexer(row_ids(keys))
    rows = np.where(keys == 0, -1, np.where(rows < 0, alike, rows))
    if 2 * (rows >= 0).sum() < min(np.count_nonzero(ours), np.count_nonzero(keys)):
        raise ToolkitError(
            f"{table.attrs['source']['path']} does not hold the rows that were answered. Run the "
            "analysis on it again: rows that have not changed cost nothing."
        )
    if (new := ((rows < 0) & (keys != 0)).sum()) and not run.partial:
        warn(f"{new:,} rows of the file are new or changed since the run, and are left blank.")
    found = pd.Series(rows[plan.groups.units] if plan.groups else rows, table.index)
    return found[found >= 0]


def _cells(column: "pd.Series[Any]", spec: dict[str, Any]) -> "pd.Series[Any]":
    if not (parse := _MOMENTS.get(spec["type"])) and spec["type"] != "array":
        return column
    values = answer_values(column)
    cells = [parse(v) if parse and v and v[0] != "(" else as_cell(v) for v in values]
    return pd.Series(cells, column.index, object)


def _indicators(summary: Summary, name: str) -> pd.DataFrame:
    """For each value, 1 where a row finally has it, 0 where not, and a blank without an answer."""
    answers, path = summary.answers, summary.answers.paths[name]
    coded = path.coded(answers.cells(path.column))
    ones = np.zeros((len(answers.frame), len(coded.labels)), np.int8)
    ones[coded.rows, coded.codes] = 1
    names = [f"{name}={value}" for value in path.listed]
    frame = pd.DataFrame(ones[:, : len(names)], answers.frame.index, names, "Int8")
    frame.iloc[np.flatnonzero(~answers.done)] = pd.NA
    return frame


def _summary_blocks(summary: Summary, weight: Any) -> Iterator[Block]:
    run, answers = summary.run, summary.answers
    counts, usage = run.counts, run.usage
    totals = {
        "Groups" if run.analysis.group_by else "Rows": len(run.frame),
        "Done": counts["done"],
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
        "Shares and means weighted by": weight,
    }
    yield _facts("Totals", totals)
    yield from (Block("Note", pd.DataFrame(), header=False, note=note) for note in summary.notes)
    if scores := _scores(summary):
        frame = pd.DataFrame.from_dict(scores, "index").round(4).reset_index(names="field")
        note = "On random checks; low to high is a 95% interval, and kappa is Cohen's."
        yield Block("Accuracy", frame, ["accuracy", "low", "high"], note=note)
    for name in answers.listed:
        table = counting.shares(answers, name, weight=weight)
        percent = [column for column in ("uncorrected", "share", "low", "high") if column in table]
        frame = table[["count", *percent]].rename_axis("value").reset_index()
        note = f"Shares: {table.attrs['note']}." + " Low to high is a 95% interval." * (
            "low" in table
        )
        yield Block(
            name, frame, percent, "share" if "low" in table or weight else "count", note=note
        )
    if rows := [(name, *_spread(answers, name, weight)) for name in _number_fields(run)]:
        yield Block("Numbers", pd.DataFrame(rows, columns=["field", "count", "min", "mean", "max"]))


def _spread(answers: Answers, name: str, weight: Any) -> tuple[int, float, float, float]:
    values = answers.final[name].astype(float)
    weights = answers.weights(weight, answers.done) * values.notna()
    mean = (values * weights).sum() / (weights.sum() or np.nan)
    return values.count(), values.min(), round(mean, 4), values.max()


def _scores(summary: Summary) -> dict[str, dict[str, Any]]:
    return {score.field: {n: getattr(score, n) for n in _SCORES} for score in summary.accuracy}


def _number_fields(run: Run) -> list[str]:
    return [name for name, spec in run.fields.items() if spec["type"] in ("number", "integer")]


def _breakdown(summary: Summary, by: Any, weight: Any) -> Sheet:
    """One long table, so that a filter on `value` gives, say, percent negative by month."""
    answers, numbers = summary.answers, _number_fields(summary.run)
    fields = [*answers.listed, *numbers] or [*answers.fields][:1]
    found = {name: counting.shares(answers, name, by, weight) for name in fields}
    found |= {name: _means(found[name]) for name in numbers}
    rows = [
        [*key[:-1], field, key[-1], *map(counts.get, _COUNTS)]
        for field, table in found.items()
        for key, counts in zip(table.index, table.to_dict("records"), strict=True)
    ]
    own, names = ["field", "value", *_COUNTS], found[fields[0]].index.names[:-1]
    labels = [f"source.{name}" if name in own else name for name in names]
    frame = pd.DataFrame(rows, columns=[*labels, *own], dtype=object)
    frame = frame.drop(
        columns=[name for name in ("low", "high", "mean") if frame[name].isna().all()]
    )
    return Sheet("breakdown", frame, percent=[n for n in ("share", "low", "high") if n in frame])


def _means(shares: pd.DataFrame) -> pd.DataFrame:
    table = shares[["count", "share", "failed", "skipped", "pending"]]
    values = pd.to_numeric([key[-1] for key in table.index], errors="coerce")
    table[["count", "share"]] *= pd.notna(values)[:, None]
    table["mean"] = table["share"] * values
    levels = list(range(table.index.nlevels - 1))
    means = table.groupby(level=levels, sort=False).agg(
        dict.fromkeys(table.columns, "first") | dict.fromkeys(["count", "share", "mean"], "sum")
    )
    means["mean"] = (means["mean"] / means.pop("share")).round(4)
    return means.set_index(pd.Index(["(mean)"] * len(means)), append=True)


def _settings(summary: Summary) -> dict[str, Any]:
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
        "Exported": datetime.now().astimezone().isoformat(),
        "Fingerprint": fingerprint(run),
    }


def _facts(title: str, facts: dict[str, Any]) -> Block:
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
        "accuracy": _scores(summary),
    }


def _json_rows(summary: Summary) -> Iterator[dict[str, Any]]:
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
