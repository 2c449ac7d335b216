"""What the sheets of a result's workbook hold."""

import json
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.files import StrPath
from toolkit.results import shares
from toolkit.tables import Block, BlockSheet, Sheet, write_workbook

if TYPE_CHECKING:
    from toolkit.recipe import Columns
    from toolkit.results.result import Result

_COUNTS = ("count", "share", "mean", "failed", "skipped", "pending")
_MOMENTS = {"date": date.fromisoformat, "datetime": datetime.fromisoformat}


def write(result: "Result", path: StrPath, by: "Columns") -> Path:
    breakdown = [_breakdown(result, by)] if shares.segments(result, by) else []
    summary = [_totals(result), *_distributions(result), *_numbers(result)]
    run = BlockSheet("run", _run(result))
    return write_workbook(path, [_results(result), BlockSheet("summary", summary), run, *breakdown])


def _results(result: "Result") -> Sheet:
    frame = result.numbered().copy(deep=False)
    for name, spec in result.fields.items():
        if parse := _MOMENTS.get(spec["type"]):
            moments = [text and parse(text) for text in shares.answer_values(frame[name])]
            frame[name] = pd.Series(moments, index=frame.index, dtype=object)
    failed = (frame["status"] == "error").tolist()
    return Sheet("results", frame, failed=failed, warnings_column="warnings")


def _totals(result: "Result") -> Block:
    counts, usage = result.counts, result.usage
    totals = {
        "Groups" if result.analysis.group_by else "Rows": len(result.frame),
        "Done": counts["done"],
        "Failed": counts["error"],
        "Skipped (blank)": counts["skipped"],
        "Pending": counts["pending"],
        "Requests": usage.requests,
        "Answers from the cache": usage.cache_hits,
        **{f"Answered by {who}": count for who, count in result.answered_by.items()},
        "Input tokens": usage.input_tokens,
        "Output tokens": usage.output_tokens,
        "Cost, USD": "unknown" if usage.cost_usd is None else round(usage.cost_usd, 6),
    }
    return _facts("Totals", totals, note=result.about.stopped)


def _distributions(result: "Result") -> list[Block]:
    return [_distribution(name, result.shares(name)) for name in shares.listed_fields(result)]


def _distribution(name: str, table: pd.DataFrame) -> Block:
    percent = [column for column in ("uncorrected", "share", "low", "high") if column in table]
    frame = table[["count", *percent]].rename_axis("value").reset_index()
    if "low" not in table:
        return Block(name, frame, percent=percent, chart="count")
    note = f"Shares are {table.columns.name} of random rows; low to high is a 95% interval."
    return Block(name, frame, percent=percent, chart="share", note=note)


def _numbers(result: "Result") -> list[Block]:
    rows = []
    for name in shares.number_fields(result):
        values = result.frame[name].dropna().astype(float)
        rows.append((name, len(values), values.min(), round(values.mean(), 4), values.max()))
    columns = ["field", "count", "min", "mean", "max"]
    return [Block("Numbers", pd.DataFrame(rows, columns=columns))] if rows else []


def _breakdown(result: "Result", by: "Columns") -> Sheet:
    """One long table, so that a filter on `value` gives, say, percent negative by month."""
    names = [part.name for part in shares.segments(result, by)]
    tables = {name: result.shares(name, by) for name in shares.listed_fields(result)}
    tables |= {name: _means(result, name, by) for name in shares.number_fields(result)}
    if not tables:
        tables = {name: result.shares(name, by) for name in list(result.fields)[:1]}
    rows = [
        [*key[:-1], field, key[-1], *map(counts.get, _COUNTS)]
        for field, table in tables.items()
        for key, counts in zip(table.index, table.to_dict("records"), strict=True)
    ]
    own = ["field", "value", *_COUNTS]
    labels = [f"source.{name}" if name in own else name for name in names]
    frame = pd.DataFrame(rows, columns=[*labels, *own], dtype=object)
    unused = [] if shares.number_fields(result) else ["mean"]
    return Sheet("breakdown", frame.drop(columns=unused), percent=["share"])


def _means(result: "Result", name: str, by: "Columns") -> pd.DataFrame:
    table = result.shares(name, by).drop(columns="share")
    values = pd.to_numeric([key[-1] for key in table.index], errors="coerce")
    table["count"] *= pd.notna(values)
    table["mean"] = table["count"] * values
    levels = list(range(table.index.nlevels - 1))
    means = table.groupby(level=levels, sort=False).agg(
        dict.fromkeys(table.columns, "first") | {"count": "sum", "mean": "sum"}
    )
    means["mean"] = (means["mean"] / means["count"]).round(4)
    return means.set_index(pd.Index(["(mean)"] * len(means)), append=True)


def _run(result: "Result") -> list[Block]:
    analysis, about = result.analysis, result.about
    settings = {
        "Run": about.run_id,
        "Started": about.started,
        "Seconds": round(result.usage.seconds, 1),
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
        "Language": analysis.language,
        "Shortcut": str(analysis.cascade or analysis.semantic_cache or ""),
        "Prompt": about.prompt,
        "EXPECTED_JSON": json.dumps(analysis.preset.expected_json, ensure_ascii=False),
    }
    given = {label: value for label, value in settings.items() if value not in (None, "")}
    return [_facts("Run", given)]


def _facts(title: str, facts: dict[str, Any], note: str = "") -> Block:
    frame = pd.DataFrame(list(facts.items()), columns=["name", "value"], dtype=object)
    return Block(title, frame, header=False, note=note)
