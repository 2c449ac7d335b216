"""Two runs over the same rows, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from toolkit import charts
from toolkit.charts import heading, remark
from toolkit.errors import ToolkitError
from toolkit.progress import duration, money
from toolkit.results.evaluation import evaluate, first_rows, listing
from toolkit.results.labels import Labels, Sample

_SIDES = ("first", "second")
_FORMATS: dict[str, Any] = {
    **dict.fromkeys(("accuracy", "low", "high"), "{:.1%}".format),
    **dict.fromkeys(("requests", "cache_hits", "tokens"), "{:,}".format),
    "cost_usd": money,
    "seconds": duration,
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`frame` has the columns `first` and `second`; `differences` lists where they disagree.

    `agreement` is the share of rows with the same answer. `verdict` says which is better.
    """

    field: str
    agreement: float
    verdict: str
    frame: pd.DataFrame
    differences: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.verdict}\n{self._shown().to_string(index=False)}"

    def _repr_html_(self) -> str:
        cached = self.frame.loc["cache_hits"].any()
        return charts.panel(
            heading(self._headline()),
            f"<div>{self.verdict}</div>",
            charts.table(self._shown()),
            remark("Answers from the cache are not in the costs." if cached else ""),
            first_rows(self.differences, "differences"),
        )

    def _headline(self) -> str:
        return f"{self.field}: the two agree on {self.agreement:.1%} of rows."

    def _shown(self) -> pd.DataFrame:
        rows = [
            [name, *("unknown" if v is None else _FORMATS.get(str(name), str)(v) for v in pair)]
            for name, pair in self.frame.iterrows()
        ]
        return pd.DataFrame(rows, columns=["", *_SIDES])


def compare(
    first: Labels, second: Labels, sample: Sample, facts: list[dict[str, Any]]
) -> Comparison:
    """Both hold the same rows in one order, with the same values. `facts` describe each run."""
    both = (first.codes >= 0) & (second.codes >= 0)
    if not both.any():
        raise ToolkitError("No row has an answer in both results, so there is nothing to compare.")
    rows, truth = sample = Sample(*(part[both[sample.rows]] for part in sample))
    differ = np.flatnonzero(both & (first.codes != second.codes))
    columns = {"first": first.named(first.codes), "second": second.named(second.codes)}
    verdict = "Check some answers to see which is better."
    if len(rows):
        scores = [evaluate(labels, sample) for labels in (first, second)]
        facts = [
            known | {name: getattr(score, name) for name in ("checked", "accuracy", "low", "high")}
            for known, score in zip(facts, scores, strict=True)
        ]
        lead = (first.codes[rows] == truth).astype(int) - (second.codes[rows] == truth)
        verdict = _verdict(int((lead > 0).sum()), int((lead < 0).sum()))
        columns["checked"] = np.full(len(both), None)
        columns["checked"][rows] = first.named(truth)
    differences = listing(first, differ, **{name: c[differ] for name, c in columns.items()})
    frame = pd.DataFrame(dict(zip(_SIDES, facts, strict=True)), dtype=object)
    return Comparison(first.field, float(1 - len(differ) / both.sum()), verdict, frame, differences)


def _verdict(only_first: int, only_second: int) -> str:
    """McNemar's exact test: only the rows where just one is right can tell the two apart."""
    trials = only_first + only_second
    tail = term = 1  # sums of binomial coefficients
    for fewer in range(min(only_first, only_second)):
        tail += (term := term * (trials - fewer) // (fewer + 1))
    counts = f"Only the first is right on {only_first:,} checked rows, only the second on "
    better = f"the {_SIDES[only_second > only_first]} is better, beyond chance"
    finding = better if 2 * tail / 2**trials < 0.05 else "that gap could be chance"
    return f"{counts}{only_second:,}: {finding}."
