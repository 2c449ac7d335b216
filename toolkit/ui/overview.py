"""The report's first view: the findings that matter most, and a chart of each field."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.counting import Answers
from toolkit.reporting import Findings
from toolkit.results import Result, Summary, summary_of
from toolkit.ui.breakdown import countable, means_of
from toolkit.ui.rendering import render

MOST_VALUES = 500


def overview_html(result: Result, settings: dict[str, Any]) -> str:
    """Count the findings with these arguments of `Result.findings`, and render them."""
    summary = summary_of(result)
    answers = summary.answers
    how = {name: settings.get(name) for name in ("weight", "where")}
    rows = answers.rows(how["where"])
    found = result.findings(**settings) if answers.listed and len(rows) else None
    charts = dict(found.composer.shares) if found else {}
    for name in countable(answers).keys() - answers.listed if len(rows) else ():
        charts[name] = _bars(answers, name, **how)
    if "negativity_score" in charts:
        rows = rows[np.argsort(-answers.numbers_in("negativity_score")[rows], kind="stable")]
    first = answers.final.iloc[rows[:200]].set_axis(answers.numbers[rows[:200]])
    return render("report.overview", summary, found and _sentences(found, summary), charts, first)


def _sentences(found: Findings, summary: Summary) -> dict[str, Any]:
    """What the panel says of the findings. The commonest values come last, beside their chart."""
    overview = found.overview
    headlines = [each for some in overview.headlines.values() for each in some]
    columns = [summary.label(spec) for spec in found.search.scope.by]
    return {
        "headlines": sorted(headlines, key=lambda each: each.kind == "top"),
        "remarks": overview.remarks,
        "columns": [name.removesuffix("?") if ":" in name else name for name in columns],
        "more": overview.other_findings,
        "caveats": overview.caveats,
    }


def _bars(answers: Answers, name: str, weight: Hashable, where: Any) -> pd.DataFrame:
    """Count the rows in each band of a number field, or with each of the commonest texts."""
    table = counting.sizes(answers, name, weight, where)
    if not countable(answers)[name]:
        return table.nlargest(MOST_VALUES, "share")
    (table.attrs,) = means_of(counting.shares(answers, name, None, weight, where))
    return table
