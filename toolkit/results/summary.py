"""What a result says about itself: its headline, cost, caveats and accuracy."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from toolkit import charts, counting
from toolkit.checks import Checked, ColumnChecks, Offer, evidence, given_checks
from toolkit.counting import Answers, Checks, Score
from toolkit.progress import duration
from toolkit.results.answers import answers_of
from toolkit.run import Run

_MOST_CHARTS, _MOST_VALUES = 4, 12


class Summary:
    """A run and its checks as they are now. The notebook, the panel and all exports read this."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def column_checks(self) -> dict[str, ColumnChecks]:
        return {column: ColumnChecks(self.run, column) for column in self.run.fields}

    @cached_property
    def answers(self) -> Answers:
        """The table that every figure is counted from."""
        checks = {column: found for column, (found, _) in self._checks.items() if found}
        return answers_of(self.run, checks)

    @property
    def headline(self) -> str:
        return headline(self.run.counts, grouped=bool(self.run.analysis.group_by))

    @property
    def facts(self) -> list[str]:
        """Who answered and what it cost, in a few words each."""
        usage, analysis = self.run.usage, self.run.analysis
        who = [f"“{self.labels[name]}”" for name in analysis.columns if name in self.labels]
        who.append(f"{analysis.preset.name} by {analysis.model.name}")
        if analysis.uses_matcher:
            return [*who, duration(usage.seconds)]
        return [
            *who,
            f"{usage.requests:,} requests",
            f"{usage.cache_hits:,} from the cache",
            *(f"{count:,} answered by {name}" for name, count in self.run.answered_by.items()),
            f"{usage.input_tokens + usage.output_tokens:,} tokens",
            usage.cost_text(),
            duration(usage.seconds),
        ]

    @property
    def caveats(self) -> list[str]:
        """What anyone who reads the figures must know of the run."""
        about = self.run.about
        notes = [about.stopped] if about.stopped else []
        if hidden := about.source.get("hidden_rows"):
            rows = "rows of the sheet were" if hidden > 1 else "row of the sheet was"
            notes.append(f"{hidden:,} hidden {rows} left out.")
        if self.run.partial and about.source.get("limit"):
            notes.append(f"Only the first {len(self.run.units):,} were asked about.")
        if self.run.analysis.group_by:
            notes.append("Each row of the figures is one whole group.")
        if self.run.analysis.uses_matcher:
            notes.append("These answers come from a matcher, which goes by likeness of meaning.")
        return notes + about.notes

    @property
    def notes(self) -> list[str]:
        """The caveats, and what the analyst could do about checks."""
        notes = self.caveats
        source = self.run.about.source
        if size := source.get("population"):
            notes.append(
                f"A random sample of {source['sample']:,} of {size:,} rows (seed "
                f"{source['seed']}). Intervals include the sampling error."
            )
        if self.run.analysis.uses_matcher and not self.answers.checks:
            notes.append(
                "Nothing has been checked, and an unchecked matcher can be wrong on most rows. "
                "Check some in a review: it learns from them on the next run."
            )
        notes += [note for column in self.column_checks for note in self.doubts(column)]
        return notes + [offer.text for offer in self.offers]

    @property
    def causes(self) -> list[tuple[Any, int]]:
        """Why rows failed, the commonest cause first."""
        frame = self.run.frame
        return list(frame["error"][frame["status"] == "error"].value_counts().items())

    @cached_property
    def offers(self) -> list[Offer]:
        return [offer for checks in self.column_checks.values() for offer in checks.offers()]

    @cached_property
    def accuracy(self) -> list[Score]:
        """The score of each closed field that has random checks."""
        answers = self.answers
        checked = [column for column, checks in answers.checks.items() if len(checks.drawn)]
        closed = [path for path in answers.paths.values() if path.listed and not path.nets]
        return [counting.score(answers, path.name) for path in closed if path.column in checked]

    @cached_property
    def labels(self) -> dict[Hashable, str]:
        """The wording of the survey question behind a column, by its name here or in the file."""
        asked = self.run.about.source.get("questions") or {}
        return asked | {at: asked[name] for name, at in self.run.kept.items() if name in asked}

    def label(self, column: Hashable) -> str:
        return self.labels.get(column, str(column))

    def doubts(self, column: str) -> list[str]:
        return self._checks[column][1]

    def answers_with(self, field: str, checked: Checked | None) -> Answers:
        if checked is None:
            return self.answers
        stored = self.column_checks[self.run.column(field)]
        checks = {**self.answers.checks, stored.column: given_checks(stored, checked)}
        return replace(self.answers, checks=checks)

    def chart(self, field: str) -> str:
        """A field's shares: with intervals where there are any, else with counts."""
        table = counting.shares(self.answers, field)
        title = field
        if "low" in table or self.run.column(field) in self.answers.checks:
            title += f", {table.attrs['note']}"
        if len(table) > _MOST_VALUES:
            table = table.nlargest(_MOST_VALUES, "share")
            title += f": the {_MOST_VALUES} commonest"
        caption = "{share:.0%} " + (
            "({low:.0%} to {high:.0%})" if "low" in table else "({count:,})"
        )
        lengths = table["share"] / (table["share"].max() or 1)
        captions = map(caption.format_map, table.to_dict("records"))
        return charts.bar_chart(title, zip(table.index, lengths, captions, strict=True))

    def html(self, rows: pd.DataFrame) -> str:
        """The notebook's display, which ends with these first rows."""
        fields = list(self.answers.listed) if self.run.counts["done"] else []
        unused = [name for name in ("warnings", "error") if not (rows[name] != "").any()]
        page = charts.render(
            "result.html",
            summary=self,
            charts=[self.chart(field) for field in fields[:_MOST_CHARTS]],
            rows=rows.drop(columns=unused),
            more=len(self.run.frame) - len(rows),
        )
        return str(page)

    @cached_property
    def _checks(self) -> dict[str, tuple[Checks | None, list[str]]]:
        return {column: evidence(checks) for column, checks in self.column_checks.items()}


def headline(counts: dict[str, int], *, grouped: bool) -> str:
    states = {"error": "failed", "skipped": "skipped as blank", "pending": "pending"}
    rest = [f"{counts[status]:,} {word}" for status, word in states.items() if counts[status]]
    done = f"{counts['done']:,} of {sum(counts.values()):,} {'groups' if grouped else 'rows'} done"
    return ", ".join([done, *rest])
