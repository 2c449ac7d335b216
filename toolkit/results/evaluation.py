"""How often one result's answers are right, as `Result.evaluate` shows it."""

import numpy as np
import pandas as pd

from toolkit import charts
from toolkit.counting import Score
from toolkit.reporting import words
from toolkit.run import Run

_MOST_VALUES = 12


class Evaluation(Score):
    """How well the model's answers for a field agree with yours, on randomly chosen rows.

    It is made by `Result.evaluate`.

    Attributes:
        checked: The number of randomly chosen rows that you checked.
        accuracy: The share of them that are right, with a 95% interval from `low` to `high`.
            A list counts only if all of it is right.
        f1: The F1 score over all values at once, with a 95% interval from `f1_low` to `f1_high`.
            It is the better measure for a list.
        kappa: Cohen's kappa, which is 0 for answers that are no better than chance.
        by_value: Each value's precision, recall and F1.
        confusion: The number of rows by checked value (down) and answer (across). None for a list.
    """

    @classmethod
    def of(cls, run: Run, score: Score) -> "Evaluation":
        return cls(*score._replace(wrong=with_row_cells(run, score.wrong)))

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows that the model got wrong, with their text, `answer` and `checked` value."""
        return self.wrong

    def __repr__(self) -> str:
        return f"{self.field}: {self.summary()} on {self.checked:,} checked rows"

    def _repr_html_(self) -> str:
        shown = np.sort(np.argsort(self.by_value["f1"].to_numpy(), kind="stable")[:_MOST_VALUES])
        scores = self.by_value.iloc[shown].reset_index(names="value")
        for name in ("precision", "recall", "f1"):
            scores[name] = scores[name].map("{:.0%}".format, na_action="ignore")
        confusion = None if self.confusion is None else self.confusion.iloc[shown, shown]
        parts = {"evaluation": self, "scores": scores, "confusion": confusion, "words": words}
        return str(charts.render("evaluation.html", **parts))


def with_row_cells(run: Run, values: pd.DataFrame) -> pd.DataFrame:
    """Return `values` with columns added in front for each row's number and its input text.

    `values` must be indexed by row position in `run`. The result is sorted by row number.
    """
    rows = values.index.to_numpy(dtype=np.intp)
    cells = pd.DataFrame(run.sent(rows), index=values.index)
    cells = cells.rename(columns={name: f"source.{name}" for name in [*values, "row_number"]})
    cells.insert(0, "row_number", run.numbers[rows])
    joined = pd.concat([cells, values], axis=1).set_axis(run.frame.index[rows])
    # pandas cannot sort or join on a name that both the index and a column have.
    joined = joined.rename_axis(None) if joined.index.name == "row_number" else joined
    return joined.sort_values("row_number")
