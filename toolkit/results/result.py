"""What a run gives back: its rows, and the ways to check, count and export them."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit import checks, counting
from toolkit.asking import Outcome, Plan
from toolkit.checks import Changes, Checked, Review, as_cell
from toolkit.counting import Answers, Scope, Search, Where
from toolkit.counting.scores import Scale
from toolkit.errors import ToolkitError, check_number, warn
from toolkit.files import StrPath, check_not_input
from toolkit.models import Usage
from toolkit.recipe import Columns, column_list
from toolkit.reporting import Background, Crosstab, Findings
from toolkit.results import exports
from toolkit.results.comparison import Comparison
from toolkit.results.earlier import answers_to_test, baseline_of
from toolkit.results.evaluation import Evaluation
from toolkit.results.summary import Summary
from toolkit.run import About, Run, assemble, members_of, units_of
from toolkit.store import Store
from toolkit.tables import matching, replacing, write_csv, write_workbook


class Result(Run):
    """The answers of a run. Made by `Analysis.run` and `toolkit.open_run`.

    `frame` has one row for each row or group, with the model's answers and a `status`. `final` has
    a person's corrections in their place, and feeds every figure. `usage` is what the run cost.

    Example:
        result = analysis.run("reviews.xlsx")
        result.shares("sentiment_label", by="store")
    """

    @property
    def final(self) -> pd.DataFrame:
        """The frame, with a person's values in place of the model's."""
        return self.answers.final

    @property
    def summary(self) -> Summary:
        """The `headline`, `facts`, `notes`, `causes` of failure and `accuracy`, as they are now."""
        return Summary(self)

    @property
    def answers(self) -> Answers:
        """The rows and their checks, as counting takes them."""
        return self.summary.answers

    @property
    def checkable(self) -> list[str]:
        """The answer columns that can be reviewed and scored."""
        return [name for name in self.fields if self.question(name).codes]

    def headline(self) -> str:
        """How many rows are done, failed, blank and pending, in words.

        Example:
            print(result.headline())
        """
        return self.summary.headline

    def shares(
        self,
        field: str,
        by: Columns = None,
        *,
        checked: Checked | None = None,
        weight: Hashable = None,
        where: Where = None,
    ) -> pd.DataFrame:
        """How often the answered rows finally have each value.

        From 30 random checks on, `share` is corrected for the model's errors, and `low` to `high`
        is its 95% interval. A sampled run has intervals too.

        Args:
            field: An answer field, a part of one ("mentions.code"), or its nets ("codes:net").
            by: Kept columns or answer fields to break down by, such as "store" or "date:month".
            checked: A kept column with the right answers of random rows, to use for the review's.
            weight: A kept column of survey weights.
            where: The rows to count: for a kept column or an answer field, a value or a list.

        Example:
            result.shares("codes", by="region", weight="w", where={"plan": "pro"})
        """
        return counting.shares(self.summary.answers_with(field, checked), field, by, weight, where)

    def crosstab(
        self,
        field: str,
        by: Columns,
        weight: Hashable = None,
        where: Where = None,
        min_base: float = 30,
        *,
        respondent: Hashable = None,
    ) -> Crosstab:
        """Compare each segment's shares with those of all other rows, and mark the findings.

        Args:
            field: The answer field to count, as in `shares`.
            by: The kept column or answer field whose values are the segments, or a list of them.
            weight: A kept column of survey weights.
            where: The rows to count, as in `shares`.
            min_base: A segment with fewer rows than this is shown, but never marked.
            respondent: A kept column that says who wrote each row, as in `findings`.

        Example:
            result.crosstab("codes", "store")
        """
        return Crosstab.of(
            answers_to_test(self),
            field,
            by,
            weight=weight,
            where=where,
            min_base=min_base,
            respondent=respondent,
            source=self.about.source.get("path"),
            labels=self.summary.labels,
            coverage=exports.coverage_of(self),
        )

    def findings(
        self,
        by: Columns = None,
        *,
        over: Hashable = None,
        score: Hashable = None,
        scale: Scale = None,
        weight: Hashable = None,
        where: Where = None,
        since: "Result | str | None" = None,
        respondent: Hashable = None,
        min_base: float = 30,
    ) -> Findings:
        """Find what is commonest, where it stands out, what changed, and what goes with a score.

        Args:
            by: The kept columns whose segments to compare. A finding must hold with the other
                columns held constant.
            over: A date column and its period, such as "date:month", to find changes and trends.
            score: A column of ratings, to find what goes with a higher or a lower one.
            scale: The score's lowest and highest number, such as (1, 5), or its labels from low to
                high. It is needed only if the scale is not recognised.
            weight: A kept column of survey weights.
            where: The rows to count, as in `shares`.
            since: An earlier result of the same question, or its run id, to compare with.
            respondent: A kept column that says who wrote each row, such as a customer number.
                Tests then count each person once.
            min_base: A segment or period with fewer rows than this is not tested.

        Example:
            result.findings(["store"], over="date:month", score="rating").to_html("brief.html")
        """
        min_base = check_number("min_base", min_base, least=0) or 0
        scope = Scope(
            column_list("by", by), over, score, weight, where, min_base, respondent, scale
        )
        answers = answers_to_test(self)
        baseline = None if since is None else baseline_of(self, answers, since)
        return Findings(
            Search(answers, scope, baseline),
            self._background(),
            source=self.about.source.get("path"),
            coverage=exports.coverage_of(self),
        )

    def review(
        self, field: str, size: int = 100, seed: int = 0, *, least_sure: bool = False
    ) -> Review:
        """A random sample of the answers, to confirm or correct. Each check is saved at once.

        Args:
            field: An enum or a boolean, or a list of them.
            size: How many rows. A larger review goes on from a smaller one with the same seed.
            seed: Of the random draw.
            least_sure: Take the rows that the matcher is least sure of. They teach it most, and
                are no random sample.

        Example:
            review = result.review("code", size=60)
            review.record(0, "refund")
        """
        self._closed(field)
        return Review(self, field, size, seed, least_sure)

    def correct(self, field: str, values: Mapping[int, Any]) -> None:
        """Save the right values of rows that you picked. They never count as a random sample.

        Args:
            field: An answer field.
            values: By row_number, a value or a list of them. None withdraws a row's check.

        Example:
            result.correct("code", {17: "refund", 40: "delivery"})
        """
        # A Series that pandas numbered from 0 would put each value on another row.
        numbered = isinstance(values, pd.Series) and values.index.name == "row_number"
        if not numbered and not isinstance(values, Mapping):
            raise ToolkitError('Give the values by row_number, as in {17: "refund"}.')
        checks.correct(self, field, values)

    def import_checks(self, source: "Result | StrPath") -> Changes:
        """Take checks that were made elsewhere, all or none, and report what changed.

        Args:
            source: The path of an export that was edited in Excel; or another result of this
                table, or its run id, whose checks were made under other wording.

        Example:
            result.import_checks("answers.xlsx")
        """
        return checks.import_checks(self, source)

    def evaluate(self, field: str, checked: Checked | None = None) -> Evaluation:
        """Score the model's answers on the random checks.

        Args:
            field: An enum or a boolean, or a list of them.
            checked: A kept column with the right answers of random rows, to use for the review's.

        Example:
            result.evaluate("code", checked="gold").accuracy
        """
        summary, column = self.summary, self._closed(field)
        answers = summary.answers_with(field, checked)
        for doubt in summary.doubts(column) if checked is None else ():
            warn(doubt)
        try:
            return Evaluation.of(self, counting.score(answers, field))
        except ToolkitError as error:
            offers = [offer.text for offer in summary.offers if offer.field == column]
            raise ToolkitError(" ".join([str(error), *offers])) from None

    def compare(
        self, *others: Any, field: str | None = None, checked: Checked | None = None
    ) -> Comparison:
        """Results of one table side by side, scored on the checks of any of them.

        Args:
            others: The other results, or a list of them; then `field` and `checked` may follow.
            field: An enum or a boolean, or a list of them.
            checked: A kept column with the right answers of random rows, to use for the reviews'.

        Example:
            result.compare(reworded, cheaper, "code")
        """
        if others and isinstance(others[0], list | tuple):
            others = (*others[0], *others[1:])
        results = [self, *takewhile(lambda other: isinstance(other, Result), others)]
        rest = list(others[len(results) - 1 :])
        if rest and field is None:
            field = rest.pop(0)
        if len(results) < 2 or not isinstance(field, str):
            raise ToolkitError('Give a second result and a field, as in one.compare(two, "code").')
        for result in results:
            result._closed(field)
        return Comparison.of(results, field, rest[0] if rest else checked)

    def to_excel(
        self,
        path: StrPath,
        by: Columns = None,
        *,
        weight: Hashable = None,
        where: Where = None,
        indicators: bool = False,
        rows: Iterable[int] | None = None,
    ) -> Path:
        """Write the sheets `results`, `summary` and `run`, and return the path.

        Args:
            path: The .xlsx file. One that you have edited is kept beside the new one.
            by: Kept columns to break the answers down by, in a sheet `breakdown`.
            weight: A kept column of survey weights, for the shares and means.
            where: The rows that the shares and means count, as in `shares`. All are written.
            indicators: Add a 0/1 column for each code, for pivot tables and SPSS.
            rows: Write only the rows with these row numbers, and no summary.

        Example:
            result.to_excel("answers.xlsx", by="store", indicators=True)
        """
        self._check_target(path)
        rows = None if rows is None else list(rows)
        sheets = list(exports.workbook(self.summary, by, weight, where, rows, indicators))
        return write_workbook(path, sheets, coverage=exports.coverage_of(self, rows))

    def to_csv(self, path: StrPath, *, indicators: bool = False) -> Path:
        """Write the workbook's `results` sheet, with a last column that names the run.

        Args:
            path: The .csv file. One that you have edited is kept beside the new one.
            indicators: Add a 0/1 column for each code.

        Example:
            result.to_csv("answers.csv")
        """
        self._check_target(path)
        if Path(path).suffix.lower() == ".xlsx":
            raise ToolkitError(f"{path} is a workbook's name. Use to_excel, or end it with .csv.")
        rows = exports.sheet_rows(self.summary, indicators=indicators)
        rows[checks.STAMP_COLUMN] = " ".join(checks.stamp(self).values())
        return write_csv(path, rows, coverage=exports.coverage_of(self))

    def to_json(self, path: StrPath) -> Path:
        """Write `{"metadata": {...}, "rows": [...]}`, a row for each source row; return the path.

        Args:
            path: The .json file. One that you have edited is kept beside the new one.

        Example:
            result.to_json("answers.json")
        """
        self._check_target(path)
        with replacing(path, exports.coverage_of(self)) as draft:
            exports.write_json(self.summary, draft)
        return Path(path).expanduser()

    def add_to(self, source: StrPath, out: StrPath, *, prefix: str = "") -> Path:
        """Copy your own file, with the final answers in new columns; return the copy's path.

        Args:
            source: The workbook or CSV that was analysed. Rows that moved are found by their cells.
            out: The copy to write, of the same kind. All else in it stays as it is.
            prefix: Put before the new columns' names, for a second question.

        Example:
            result.add_to("survey.xlsx", "survey-coded.xlsx")
        """
        self._check_target(out)
        return exports.add_to(self.summary, source, out, prefix)

    def numbered(self) -> pd.DataFrame:
        """The frame as exported: row numbers first, and a person's values beside the model's.

        Example:
            result.numbered().head()
        """
        return exports.numbered(self.summary)

    def __repr__(self) -> str:
        summary = self.summary
        title = f"<Result of {self.analysis.preset.name}: {summary.headline}>"
        return "\n".join([title, *summary.notes])

    def _repr_html_(self) -> str:
        summary = self.summary
        return summary.html(exports.numbered(summary).head(10).astype(object).map(as_cell))

    def _closed(self, field: str) -> str:
        if (column := self.column(field)) not in self.checkable:
            raise ToolkitError(
                "Only enum and boolean fields, and lists of them, can be checked, and "
                f"{column!r} is of type {self.fields[column]['type']}."
            )
        return column

    def _check_target(self, path: StrPath) -> None:
        check_not_input(path, self.about.source.get("path"))

    def _background(self) -> Background:
        """What a brief says of this run."""
        summary, kept, sent = self.summary, self.kept, self.analysis.columns
        asked = "; ".join(summary.labels[name] for name in sent if name in summary.labels)
        facts = {
            "Survey question": asked,
            "Model": self.analysis.model.name,
            "Question": " ".join(self.analysis.preset.prompt.replace("{row_json}", "").split()),
            "Cost": self.usage.cost_text(),
        }
        return Background(
            title=asked or f"Findings in {self.about.file_name or 'the table'}",
            facts=[(name, text) for name, text in facts.items() if text],
            notes=summary.caveats,
            texts=[kept[name] for column in sent for name in matching(column, kept)],
            labels=summary.labels,
        )


def result_of(
    plan: Plan,
    outcomes: list[Outcome | None],
    about: About,
    usage: Usage,
    store: Store,
) -> Result:
    frame, units = assemble(plan, outcomes, slice(None)), units_of(plan, outcomes)
    return Result(frame, plan.recipe, about, usage, units, store, members_of(plan), plan)
