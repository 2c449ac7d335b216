"""How often a model's answers are right, and where they go wrong."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from toolkit import charts
from toolkit.charts import heading, remark
from toolkit.errors import ToolkitError
from toolkit.results.intervals import Codes, proportion_interval
from toolkit.results.labels import Labels, Sample

_MOST_VALUES, _MOST_ROWS = 12, 20


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`accuracy` on `checked` rows, with its 95% interval from `low` to `high`.

    `by_value` holds each value's precision and recall. `confusion` counts rows by their checked
    value (down) and the model's answer (across).
    """

    field: str
    checked: int
    accuracy: float
    low: float
    high: float
    by_value: pd.DataFrame
    confusion: pd.DataFrame
    disagreements: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.field}: {self.summary()} on {self.checked:,} checked rows"

    def summary(self) -> str:
        return f"{self.accuracy:.1%} right (95% interval {self.low:.1%} to {self.high:.1%})"

    def _repr_html_(self) -> str:
        misses = (
            self.by_value["checked"] + self.by_value["answered"] - 2 * np.diag(self.confusion)
        ).to_numpy()
        shown = np.sort(np.argsort(-misses, kind="stable")[:_MOST_VALUES])
        scores = self.by_value.iloc[shown].reset_index(names="value")
        for name in ("precision", "recall"):
            scores[name] = scores[name].map("{:.0%}".format, na_action="ignore")
        cut = len(shown) < len(misses)
        return charts.panel(
            heading(repr(self)),
            remark(f"The {len(shown)} values with the most mistakes are shown." if cut else ""),
            _confusion_chart(self.confusion.iloc[shown, shown]),
            charts.table(scores),
            first_rows(self.disagreements, "disagreements"),
        )


def evaluate(labels: Labels, sample: Sample) -> Evaluation:
    rows, truth = sample
    if not len(rows):
        raise ToolkitError(
            f"No answer of {labels.field} is checked yet. Give the right values as checked=..., "
            f"or check some in result.review({labels.field!r})."
        )
    answers, values = labels.codes[rows], pd.Index(labels.values, dtype=object)
    counts = np.zeros((len(values), len(values)), dtype=np.int64)
    np.add.at(counts, (truth, answers), 1)
    confusion = pd.DataFrame(counts, values.rename("checked"), values.rename("answer"))
    totals = pd.DataFrame(
        {"checked": counts.sum(axis=1), "answered": counts.sum(axis=0)}, values.rename(labels.field)
    )
    hits, wrong = np.diag(counts), truth != answers
    by_value = totals.assign(precision=hits / totals["answered"], recall=hits / totals["checked"])
    low, high = map(float, proportion_interval(hits.sum(), len(rows)))
    mistakes = listing(
        labels, rows[wrong], answer=labels.named(answers[wrong]), checked=labels.named(truth[wrong])
    )
    accuracy = float(hits.sum() / len(rows))
    return Evaluation(labels.field, len(rows), accuracy, low, high, by_value, confusion, mistakes)


def listing(labels: Labels, rows: Codes, **columns: object) -> pd.DataFrame:
    """These rows' numbers and sent cells, and then `columns`."""
    ours = pd.DataFrame({"row_number": labels.numbers[rows], **columns})
    cells = pd.DataFrame([labels.cells(row) for row in rows.tolist()], index=ours.index)
    cells = cells.rename(columns={name: f"source.{name}" for name in ours})
    joined = pd.concat([ours[["row_number"]], cells, ours[[*columns]]], axis=1)
    ordered = joined.set_axis(labels.index[rows]).iloc[np.argsort(labels.numbers[rows])]
    # pandas cannot sort or join on a name that both the index and a column have.
    return ordered.rename_axis(None) if ordered.index.name == "row_number" else ordered


def first_rows(frame: pd.DataFrame, name: str) -> str:
    if frame.empty:
        return remark(f"There are no {name}.")
    rest = f" The first {_MOST_ROWS} are shown; all are in .{name}" * (len(frame) > _MOST_ROWS)
    title = remark(f"{name.capitalize()}: {len(frame):,}.{rest}")
    return title + charts.table(frame.head(_MOST_ROWS))


def _confusion_chart(confusion: pd.DataFrame) -> str:
    def label(text: object, align: str) -> str:
        style = f"padding:6px 8px;text-align:{align};align-self:end;overflow-wrap:anywhere"
        return f'<div style="{style};{charts.MUTED}">{escape(str(text))}</div>'

    cells = [label("checked ↓  answer →", "right"), *(label(v, "center") for v in confusion)]
    for down, (value, counts) in enumerate(confusion.iterrows()):
        cells.append(label(value, "right"))
        for across, count in enumerate(counts):
            colour = "63,157,107" if down == across else "212,87,78"
            strength = 0.15 + 0.6 * count / counts.sum() if count else 0.04
            style = f"padding:6px;text-align:center;background:rgba({colour},{strength:.2f})"
            cells.append(f'<div style="{style}">{count or "·"}</div>')
    grid = f"grid-template-columns:max-content repeat({len(confusion)},minmax(40px,90px));gap:2px"
    return f'<div style="display:grid;{grid};margin:10px 0">{"".join(cells)}</div>'
