"""Summarises a run for display: its row counts, cost, caveats and accuracy."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit import charts, counting
from toolkit.checks import Checked, ColumnChecks, Offer, evidence, given_checks
from toolkit.counting import Answers, Checks, Score
from toolkit.progress import duration
from toolkit.reporting.answers import answers_of
from toolkit.run import NON_ANSWER_STATUS, Run, status_counts

_MOST_CHARTS, _MOST_VALUES = 4, 12


class Summary:
    """Describes a run, taking into account the checks that people have made of its answers.

    The notebook display, the workbench and the exports all take their figures and notes from it.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def column_checks(self) -> dict[str, ColumnChecks]:
        """The saved human checks of the model's answers, keyed by the name of the answer column."""
        return {column: ColumnChecks(self.run, column) for column in self.run.fields}

    @cached_property
    def answers(self) -> Answers:
        """The model's answers with people's checks, from which all statistics are computed."""
        checks = {column: found for column, (found, _) in self._checks.items() if found}
        return answers_of(self.run, checks)

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows with each status, such as "done" or "error".

        A non-answer (a text such as "n/a") counts as done if a person has given it a code.
        """
        counts = self.run.counts
        if NON_ANSWER_STATUS not in counts:
            return counts
        left = int(self.is_non_answer.sum())
        done = counts["done"] + counts[NON_ANSWER_STATUS] - left
        return status_counts(counts | {"done": done, NON_ANSWER_STATUS: left})

    @property
    def is_non_answer(self) -> NDArray[np.bool_]:
        """A boolean for each row: whether it is a text such as "n/a" that no person has coded."""
        return (self.answers.frame["status"] == NON_ANSWER_STATUS).to_numpy(dtype=bool)

    @property
    def headline(self) -> str:
        """How many rows are done, failed, blank and pending, in words."""
        return headline(self.counts, grouped=bool(self.run.analysis.group_by))

    @property
    def facts(self) -> list[str]:
        """Short phrases that name the preset and the model, and give the run's cost and time."""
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
        """Sentences that a reader of the figures needs, such as that the run stopped early."""
        about = self.run.about
        notes = [about.stopped] if about.stopped else []
        if hidden := about.source.get("hidden_rows"):
            rows = "rows of the sheet were" if hidden > 1 else "row of the sheet was"
            notes.append(f"{hidden:,} hidden {rows} left out.")
        if count := self.counts.get(NON_ANSWER_STATUS):
            rows = "rows are non-answers" if count > 1 else "row is a non-answer"
            notes.append(
                f"{count:,} {rows}, such as “n/a” or “nothing”, and left out of all shares."
            )
        if self.run.partial and about.source.get("limit"):
            unit = "groups" if self.run.analysis.group_by else "rows"
            notes.append(f"Only the first {len(self.run.units):,} {unit} were analysed.")
        if self.run.analysis.group_by:
            notes.append("The figures count whole groups, and not single rows.")
        if self.run.analysis.uses_matcher:
            notes.append(
                "These answers come from a matcher: software that picks the themes that are "
                "closest in meaning to each text."
            )
        return notes + about.notes

    @property
    def notes(self) -> list[str]:
        """The caveats, followed by notes for the analyst on sampling and on checks."""
        notes = self.caveats
        source = self.run.about.source
        if size := source.get("population"):
            notes.append(
                f"A random sample of {source['sample']:,} of {size:,} rows (seed {source['seed']})."
            )
        if self.run.analysis.uses_matcher and not self.answers.checks:
            notes.append(
                "Nothing has been checked, and an unchecked matcher can be wrong on most rows. "
                "Teach it, or check some rows in a review: it learns from both on the next run."
            )
        notes += [note for column in self.column_checks for note in self.doubts(column)]
        return notes + [offer.text for offer in self.offers]

    @property
    def causes(self) -> list[tuple[Any, int]]:
        """Each error that made rows fail, with its number of rows. The commonest is first."""
        frame = self.run.frame
        return list(frame["error"][frame["status"] == "error"].value_counts().items())

    @cached_property
    def offers(self) -> list[Offer]:
        """The sets of earlier human checks that the user could import into this run.

        They are checks of the same rows, but were made with a different prompt or answer schema.
        """
        return [offer for checks in self.column_checks.values() for offer in checks.offers()]

    @cached_property
    def accuracy(self) -> list[Score]:
        """The model's accuracy on each enum or boolean field, as a list of `Score`.

        Only fields for which people have checked a random sample of rows are included.
        """
        answers = self.answers
        return [
            counting.score(answers, name)
            for name, field in answers.paths.items()
            if field.listed and not field.nets and field.column in answers.checks
            if counting.can_score(answers, name)
        ]

    @cached_property
    def labels(self) -> dict[Hashable, str]:
        """The survey question behind each column that has one, by the column's name."""
        asked = self.run.about.source.get("questions") or {}
        return asked | {at: asked[name] for name, at in self.run.kept.items() if name in asked}

    def label(self, column: Hashable) -> str:
        """The survey question behind a column, or else the column's name."""
        return self.labels.get(column, str(column))

    def doubts(self, column: str) -> list[str]:
        """Return sentences that explain why some human checks of an answer column are not used."""
        return self._checks[column][1]

    def answers_with(self, field: str, checked: Checked | None) -> Answers:
        """Return the run's `Answers`, using the labels in `checked` as the human checks of `field`.

        They replace that field's saved checks in the returned object only. If `checked` is None,
        the saved checks are used.
        """
        if checked is None:
            return self.answers
        stored = self.column_checks[self.run.column(field)]
        checks = {**self.answers.checks, stored.column: given_checks(stored, checked)}
        return replace(self.answers, checks=checks)

    def chart(self, field: str) -> str:
        """A bar chart of a field's shares, as HTML."""
        table = counting.overview(self.answers, field)
        title = field
        if "low" in table or self.run.column(field) in self.answers.checks:
            title += f", {table.attrs['note']}"
        if len(table) > _MOST_VALUES:
            table = table.nlargest(_MOST_VALUES, "share")
            title += f": the {_MOST_VALUES} commonest"
        lengths = table["share"] / (table["share"].max() or 1)
        captions = map(counting.share_caption, table.to_dict("records"))
        return charts.bar_chart(title, zip(table["value"], lengths, captions, strict=True))

    def html(self, rows: pd.DataFrame) -> str:
        """Render a result for a notebook as HTML: a summary, bar charts, and a table of `rows`."""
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
    """The number of rows of each status, as in "98 of 100 rows done, 2 failed"."""
    states = {"error": "failed", "skipped": "skipped as blank", "pending": "pending"}
    rest = [f"{counts[status]:,} {word}" for status, word in states.items() if counts[status]]
    if count := counts.get(NON_ANSWER_STATUS):
        rest.insert(0, f"{count:,} non-answer{'s' if count > 1 else ''}")
    done = f"{counts['done']:,} of {sum(counts.values()):,} {'groups' if grouped else 'rows'} done"
    return ", ".join([done, *rest])
