"""Several results of one table side by side, as `Result.compare` shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from toolkit import charts, counting
from toolkit.checks import (
    Checked,
    ColumnChecks,
    evidence,
    from_run,
    given_checks,
    last_entries,
    shared_rows,
    tuned_on,
)
from toolkit.counting import Answers, Checks
from toolkit.errors import ToolkitError
from toolkit.progress import duration
from toolkit.reporting import words
from toolkit.results.evaluation import with_row_cells
from toolkit.run import Run

_F1 = ("f1", "f1_low", "f1_high")
_ACCURACY = ("accuracy", "low", "high")
_NAMES = {
    "cost_usd": "Cost",
    "cache_hits": "From the cache",
    "seconds": "Time",
    "f1_low": "F1, low",
    "f1_high": "F1, high",
}
_FORMATS: dict[str, Any] = {
    **dict.fromkeys(_ACCURACY, "{:.1%}".format),
    **dict.fromkeys(("requests", "cache_hits", "tokens"), "{:,}".format),
    **dict.fromkeys(("kappa", *_F1), "{:.2f}".format),
    "seconds": duration,
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Results of one table side by side. Made by `Result.compare`.

    Attributes:
        agreement: The share of rows to which all results gave the same answer.
        verdict: A sentence that says which result agrees better with your checks, and whether the
            difference could be chance.
        frame: A table of each result's cost and accuracy, with a column for each result, named
            `first`, `second` and so on.
        differences: The rows on which the results disagree, with each one's answer.
    """

    field: str
    agreement: float
    verdict: str
    frame: pd.DataFrame
    differences: pd.DataFrame
    _costs: Sequence[str] = ()

    @classmethod
    def of(cls, runs: Sequence[Run], field: str, checked: Checked | None) -> "Comparison":
        match = counting.compare([*_aligned(runs, field, checked)], field)
        facts = [_facts(run) for run in runs]
        for known, score in zip(facts, match.scores, strict=False):
            names = ["checked", *(_F1 if score.is_list else ()), *_ACCURACY, "kappa"]
            known |= {name: getattr(score, name) for name in names}
        frame = pd.DataFrame(dict(zip(match.names, facts, strict=True)), dtype=object)
        differences = with_row_cells(runs[0], match.differences)
        costs = [run.usage.cost_text() for run in runs]
        return cls(field, match.agreement, match.verdict, frame, differences, costs)

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.verdict}\n{self._shown().to_string(index=False)}"

    def _repr_html_(self) -> str:
        parts = {"headline": self._headline(), "facts": self._shown(), "words": words}
        return str(charts.render("comparison.html", comparison=self, **parts))

    def _headline(self) -> str:
        who = "the two" if self.frame.shape[1] == 2 else "all"
        return f"{words(self.field)}: {who} agree on {self.agreement:.1%} of rows."

    def _shown(self) -> pd.DataFrame:
        names = _NAMES | ({"accuracy": "Whole list right"} if "f1" in self.frame.index else {})
        rows = []
        for name, row in self.frame.iterrows():
            cells = self._costs if name == "cost_usd" else map(_FORMATS.get(str(name), str), row)
            rows.append([names.get(str(name), words(name)), *cells])
        return pd.DataFrame(rows, columns=["", *self.frame])


def _aligned(runs: Sequence[Run], field: str, checked: Checked | None) -> Iterator[Answers]:
    """Yield each run's answers, reordered to match the first run's rows, for a fair comparison.

    All get the same checks of `field`: the user's labels in `checked` or, if that is None, the
    stored checks of all the runs together.
    """
    if len({len(run.frame) for run in runs}) > 1:
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    # Read the checks against the longest list of values. A shorter list would reject the checks
    # that name a value it lacks, and those are the ones that show it to be worse.
    fullest = max(runs, key=lambda run: len(run.question(field).values))
    stored = ColumnChecks(fullest if checked is None else runs[0], field)
    for run in runs:  # a row on which one prompt was tuned would favour that prompt
        stored.tuned_on |= tuned_on(run.fields[run.column(field)])
    if checked is None:
        checks = _checks_of_all(stored, runs)
    else:
        stored.question = fullest.question(field)
        checks = given_checks(stored, checked)
    for run in runs:
        frame = run.frame.iloc[shared_rows(runs[0], run, least=1)]
        yield Answers(frame, run.fields, runs[0].numbers, {run.column(field): checks})


def _checks_of_all(stored: ColumnChecks, runs: Sequence[Run]) -> Checks:
    """Gather people's checks from all the runs, so that each run is scored on the same rows.

    They are added to `stored` in memory. In the result, rows are positions in the first run.
    """
    for run in runs:
        entries, draws = from_run(stored, run, shared_rows(stored.run, run, least=1))
        stored.entries |= last_entries(entries)
        stored.draws += draws
    checks = evidence(stored)[0] or Checks({})
    at = shared_rows(stored.run, runs[0], least=1)
    return Checks(
        {int(at[row]): value for row, value in checks.values.items()},
        at[list(checks.drawn)].tolist(),
        at[list(checks.unsure)].tolist(),
        checks.draw_of_each(len(at))[np.argsort(at)],
        unjudged={code: at[list(rows)].tolist() for code, rows in checks.unjudged.items()},
        unjudged_parts={p: at[list(rows)].tolist() for p, rows in checks.unjudged_parts.items()},
    )


def _facts(run: Run) -> dict[str, Any]:
    usage = run.usage
    return {
        "preset": run.analysis.preset.name,
        "model": run.analysis.model.name,
        "requests": usage.requests,
        "cache_hits": usage.cache_hits,
        "tokens": usage.input_tokens + usage.output_tokens,
        "cost_usd": usage.cost_usd,
        "seconds": usage.seconds,
    }
