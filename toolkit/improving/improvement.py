"""`Improvement`: what came of trying to improve a prompt, and how that is shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from toolkit import charts
from toolkit.codebook import Codebook
from toolkit.improving.proposals import Field
from toolkit.models import Usage
from toolkit.presets import values_of
from toolkit.recipe import Recipe


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """The outcome of `Result.improve`. Print it to read what changed.

    Attributes:
        analysis: The analysis to run from now on. It is the original if nothing was better.
        improved: Whether a new prompt was better, beyond chance.
        verdict: The outcome and the scores, in words.
        before: The original prompt's accuracy, or its F1 for a list field. It is measured on
            checked rows that were not used to write the new prompt. None if no new prompt was
            tried.
        after: The best new prompt's score on the same checks.
        changes: A table with a row for each change to the prompt: its `code`, the `part` that
            changed ("guidance" or "example"), and the text `before` and `after`.
        codebook: The analysis's codebook, to save or edit. None if it has no codebook.
        usage: The requests and the cost.
    """

    analysis: Recipe
    improved: bool
    verdict: str
    before: float | None
    after: float | None
    changes: pd.DataFrame
    codebook: Codebook | None
    usage: Usage

    def __repr__(self) -> str:
        lines = [self.verdict, self._cost()]
        for code, changes in self.changes.groupby("code", sort=False):
            lines += ["", str(code)]
            for _, part, before, after in changes.to_numpy():
                lines += [f"  - {part}: {before}"] * bool(before) + [f"  + {part}: {after}"]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        changes = (
            self.changes if any(self.changes["before"]) else self.changes.drop(columns="before")
        )
        parts = {"improvement": self, "cost": self._cost(), "changes": changes}
        return str(charts.render("improvement.html", **parts))

    def _cost(self) -> str:
        return f"{self.usage.requests:,} requests, {self.usage.cost_text()}."


def changes_between(old: Field, new: Field) -> pd.DataFrame:
    return pd.DataFrame(_changes(old, new), columns=["code", "part", "before", "after"])


def _changes(old: Field, new: Field) -> Iterator[tuple[Any, str, str, str]]:
    for code in values_of(old.spec):
        if (guidance := new.part("guidance", code)) != old.part("guidance", code):
            yield code, "guidance", old.part("guidance", code), guidance
        for example in new.part("examples", code, []):
            if example not in old.part("examples", code, []):
                yield code, "example", "", example
