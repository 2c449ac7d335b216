"""The report's first view: the findings that matter most, and a chart of each field."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.codebook import Code
from toolkit.counting import Answers
from toolkit.reporting import Findings
from toolkit.results import Result, summary_of
from toolkit.ui.breakdown import countable, means_of
from toolkit.ui.rendering import render

MOST_VALUES = 500
_MOST_SUMMARIES = 200


class Overview(NamedTuple):
    """The report's first view as HTML, together with the findings that it shows, if any."""

    html: str
    found: Findings | None

    @property
    def new_codes(self) -> list[Code]:
        return self.found.new_codes if self.found else []


def overview_of(result: Result, settings: dict[str, Any], *, in_workbench: bool) -> Overview:
    """Compute a result's findings, and render them as the report's first view.

    `settings` holds the keyword arguments for `Result.findings`.
    """
    summary = summary_of(result)
    answers = summary.answers
    how = {name: settings.get(name) for name in ("weight", "where")}
    rows = answers.rows(how["where"])
    found = result.findings(**settings) if answers.listed and len(rows) else None
    charts = dict(found.composer.shares) if found else {}
    for name in countable(answers) if len(rows) else ():
        if name not in answers.listed:
            charts[name] = _bars(answers, name, **how)
    if "negativity_score" in charts:
        rows = rows[np.argsort(-answers.numbers_in("negativity_score")[rows], kind="stable")]
    rows = rows[:_MOST_SUMMARIES]
    first_rows = answers.final.iloc[rows].set_axis(answers.numbers[rows])
    html = render("report.overview", summary, found, charts, first_rows, settings, in_workbench)
    return Overview(html, found)


def _bars(answers: Answers, name: str, weight: Hashable, where: Any) -> pd.DataFrame:
    """Return the table for a bar chart of the answer field `name`.

    A numeric field gets a bar for each range of values. Any other field gets a bar for each of its
    commonest values. `weight` names the column of survey weights, and `where` filters the rows.
    """
    table = counting.sizes(answers, name, weight, where)
    if not countable(answers)[name]:
        return table.nlargest(MOST_VALUES, "share")
    (table.attrs,) = means_of(counting.shares(answers, name, None, weight, where))
    return table
