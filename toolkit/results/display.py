"""How a result shows itself in a notebook, with no live widget."""

from typing import TYPE_CHECKING

import pandas as pd

from toolkit import charts
from toolkit.progress import duration, money
from toolkit.results.shares import listed_fields

if TYPE_CHECKING:
    from toolkit.results.result import Result

_MOST_ROWS, _MOST_CHARTS, _MOST_BARS = 10, 4, 12


def result_html(result: "Result") -> str:
    drawn = listed_fields(result)[:_MOST_CHARTS] if result.counts["done"] else []
    return charts.panel(
        charts.heading(result.headline()),
        charts.remark(_usage(result)),
        charts.remark(result.about.stopped),
        *(share_chart(result, name) for name in drawn),
        _causes(result),
        _first_rows(result),
    )


def _usage(result: "Result") -> str:
    usage, analysis = result.usage, result.analysis
    facts = [
        f"{analysis.preset.name} by {analysis.model.name}",
        f"{usage.requests:,} requests",
        f"{usage.cache_hits:,} from the cache",
        *(f"{count:,} answered by {who}" for who, count in result.answered_by.items()),
        f"{usage.input_tokens + usage.output_tokens:,} tokens",
        "cost unknown" if usage.cost_usd is None else money(usage.cost_usd),
        duration(usage.seconds),
    ]
    return " · ".join(facts)


def share_chart(result: "Result", name: str) -> str:
    """A field's shares: with intervals where checks have corrected them, else with counts."""
    table = commonest(every := result.shares(name))
    if len(table) < len(every):
        name = f"{name}: the {len(table)} commonest"
    if "low" in table:
        ranges = table[["share", "low", "high"]].itertuples()
        checked = [(v, s, f"{s:.0%} ({low:.0%} to {high:.0%})") for v, s, low, high in ranges]
        return charts.bar_chart(f"{name}, {table.columns.name}", checked)
    bars = zip(table.index, table["share"], table["count"], strict=True)
    return charts.bar_chart(name, [(v, share, f"{share:.0%} ({n:,})") for v, share, n in bars])


def commonest(shares: pd.DataFrame) -> pd.DataFrame:
    """As many values as a chart can show."""
    return shares.nlargest(_MOST_BARS, "count") if len(shares) > _MOST_BARS else shares


def _causes(result: "Result") -> str:
    causes = result.frame["error"][result.frame["status"] == "error"].value_counts().head(3)
    return "".join(charts.remark(f"{count:,} failed: {cause}") for cause, count in causes.items())


def _first_rows(result: "Result") -> str:
    frame = result.numbered().head(_MOST_ROWS)
    unused = [name for name in ("warnings", "error") if not (frame[name] != "").any()]
    rows = charts.table(frame.drop(columns=unused), failed=(frame["status"] == "error").tolist())
    more = len(result.frame) - len(frame)
    return rows + charts.remark(f"{more:,} more are in .frame" if more else "")
