"""The result of a run: its rows, and the methods that check, count and export them."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit import checks, counting, improving
from toolkit.asking import Estimate, Outcome, Plan
from toolkit.checks import Changes, Checked, Review, Teacher, as_cell
from toolkit.counting import Scope, Search, Where
from toolkit.counting.answers import Names
from toolkit.counting.scores import Scale
from toolkit.errors import ToolkitError, check_number, warn
from toolkit.files import StrPath, check_not_input
from toolkit.improving import Improvement
from toolkit.models import Budget, Model, Usage
from toolkit.recipe import Columns, Recipe, column_list
from toolkit.reporting import Background, Crosstab, Findings, exports, spss
from toolkit.reporting.summary import Summary
from toolkit.results.comparison import Comparison
from toolkit.results.earlier import answers_to_test, baseline_of
from toolkit.results.evaluation import Evaluation
from toolkit.results.new_topics import finder_of_new_topics
from toolkit.results.translation import translator_for
from toolkit.run import About, Run, assemble, members_of, units_of
from toolkit.store import Store
from toolkit.tables import replacing, write_csv, write_spss, write_workbook


class Result:
    """The answers of a run, as returned by `Analysis.run` and `toolkit.open_run`.

    `frame` holds the model's answers, and `final` the same with your corrections. The methods count
    the answers, let you check them, and export them.

    Example:
        result = analysis.run("data/reviews.xlsx")
        result.shares("codes", by="store")
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def frame(self) -> pd.DataFrame:
        """The kept input columns, the model's answers and a `status`, for each row or group."""
        return self._run.frame

    @frame.setter
    def frame(self, frame: pd.DataFrame) -> None:
        self._run.frame = frame

    @property
    def final(self) -> pd.DataFrame:
        """`frame` with your corrections in place of the model's answers. Shares count these."""
        return Summary(self._run).answers.final

    @property
    def analysis(self) -> Recipe:
        """The analysis that was run."""
        return self._run.analysis

    @property
    def run_id(self) -> str:
        """The id under which the run is saved. `toolkit.open_run` reopens it."""
        return self._run.run_id

    @property
    def about(self) -> About:
        """Facts about the run, such as when it `started`, its `source` file and its `notes`."""
        return self._run.about

    @property
    def usage(self) -> Usage:
        """The run's requests, tokens, cost and cache hits."""
        return self._run.usage

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        return self._run.counts

    @property
    def answered_by(self) -> dict[Any, int]:
        """How many rows each method answered, if a cost-saving shortcut or the matcher was used."""
        return self._run.answered_by

    @property
    def partial(self) -> bool:
        """Whether `limit` or `sample` left out some of the table's rows."""
        return self._run.partial

    def headline(self) -> str:
        """Say in a sentence how many rows are done, failed, blank and pending.

        Example:
            print(result.headline())
        """
        return Summary(self._run).headline

    def shares(
        self,
        field: str,
        by: Columns = None,
        *,
        checked: Checked | None = None,
        weight: Hashable = None,
        where: Where = None,
    ) -> pd.DataFrame:
        """Count the share of answered rows that have each value of a field, with your corrections.

        Once 30 random rows are checked, `share` is also corrected for the model's errors in the
        other rows. `low` and `high` are the ends of its 95% interval.

        Args:
            field: The answer field to count. "mentions.code" counts one part of a field, and
                "codes:net" counts the nets of a codebook.
            by: Kept columns or answer fields to break down by, such as "store" or "date:month".
            checked: The name of a kept column that holds the right answers for a random sample of
                rows. They are used instead of the checks from `review`.
            weight: A kept column of survey weights.
            where: Count only some rows, as in {"store": "Northgate"}. Each key is a kept column or
                an answer field, with one value or a list of them.

        Example:
            result.shares("codes", by="store", where={"rating": [1, 2]})
        """
        return counting.shares(
            Summary(self._run).answers_with(field, checked), field, by, weight, where
        )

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
        """Compare each segment's shares with those of all other rows, and mark significant gaps.

        Args:
            field: The answer field to count, as in `shares`.
            by: The kept column or answer field whose values are the segments, or a list of them.
            weight: A kept column of survey weights.
            where: The rows to count, as in `shares`.
            min_base: A segment with fewer rows than this is shown, but never marked as significant.
            respondent: A kept column that says who wrote each row, as in `findings`.

        Example:
            result.crosstab("codes", "store")
        """
        return Crosstab.of(
            answers_to_test(self._run),
            field,
            by,
            weight=weight,
            where=where,
            min_base=min_base,
            respondent=respondent,
            source=self.about.source.get("path"),
            labels=Summary(self._run).labels,
            coverage=exports.coverage_of(self._run),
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
        nps: bool = False,
        focus: str | Sequence[str] = (),
        title: str | None = None,
        labels: Mapping[Any, str] | None = None,
        rename: Mapping[Any, Names] | None = None,
        new_topics: bool | None = None,
        translate: str | Model | None = None,
        language: str | None = None,
        max_usd: float | Budget | None = None,
    ) -> Findings:
        """Report the main complaints, where they stand out, their effect on a score, and changes.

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
            nps: Report a score from 0 to 10 as a Net Promoter Score.
            focus: One or more themes to report first. Segments are ranked by their share of each.
            title: The title of the brief.
            labels: What the brief calls some columns, as in {"q2": "Overall satisfaction"}.
            rename: New names for segments, as in {"region": {"N": "North", "NE": "North"}}, or a
                function for each column, such as `str.title`. Segments with one name are merged.
            new_topics: Whether to point out topics that only the latest rows have. It needs `over`
                or `since`. By default this is done, but after a language model's run the texts are
                compared by spelling alone. True compares their meaning, which may need the encoder
                to be downloaded. False turns it off.
            translate: A language model to translate the brief's quotes. It is sent nothing else.
            language: What to translate into. By default, the analysis's language, or else English.
            max_usd: The most to spend on the translations, in US dollars.

        Example:
            result.findings(["store"], over="date:month", score="rating").to_html("brief.html")
        """
        min_base = check_number("min_base", min_base, least=0) or 0
        scope = Scope(
            *(column_list("by", by), over, score, weight, where, min_base, respondent, scale),
            nps=nps,
            focus=focus,
            rename=rename,
            grouped=bool(self.analysis.group_by),
            searches=self._run.searches,
        )
        translator = translator_for(self._run, translate, language, max_usd)
        answers = answers_to_test(self._run)
        earlier = run_of(since) if isinstance(since, Result) else since
        baseline = None if earlier is None else baseline_of(self._run, answers, earlier)
        return Findings(
            Search(answers, scope, baseline, finder_of_new_topics(self._run, earlier, new_topics)),
            Background.of(self._run, title, labels, translator),
            source=self.about.source.get("path"),
            coverage=exports.coverage_of(self._run),
        )

    def review(
        self, field: str, size: int = 100, seed: int = 0, *, least_sure: bool = False
    ) -> Review:
        """Draw a random sample of answers for you to confirm or correct. Checks are saved at once.

        Args:
            field: The answer field. It must be an enum, a boolean, or a list of them.
            size: How many rows to draw. With the same seed, a larger review starts with the rows of
                a smaller one, so no check is wasted.
            seed: Random seed for the sample. The same seed draws the same rows.
            least_sure: Draw the rows that the matcher is least sure of, instead of random ones.
                They teach it most, but do not measure its accuracy.

        Example:
            review = result.review("codes", size=60)
            review.record(0, ["delivery"])
        """
        self._checkable_column(field)
        return Review(self._run, field, size, seed, least_sure)

    def teach(self, field: str | None = None) -> Teacher:
        """Start a session that trains the matcher by asking you whether passages fit a code.

        Answers are saved at once, and the next run learns from them. They are not a random sample,
        so they do not measure the accuracy.

        Args:
            field: The answer field. It is needed only if several fields hold codes.

        Example:
            matching = toolkit.Analysis(book.preset(several=True), ["text"], model="local:match")
            teacher = matching.run(table).teach()
            print(teacher.next())
            teacher.record(True)
        """
        return Teacher(self._run, field)

    def correct(self, field: str, values: Mapping[int, Any]) -> None:
        """Correct the answers of rows that you chose yourself.

        The corrections count in every figure. They are not a random sample, so they do not measure
        the model's accuracy.

        Args:
            field: The answer field to correct.
            values: The right value for each row, keyed by its `row_number`. None removes an earlier
                correction.

        Example:
            result.correct("codes", {17: ["price"], 20: ["delivery", "staff"]})
        """
        # A Series that pandas numbered from 0 would put each value on another row.
        numbered = isinstance(values, pd.Series) and values.index.name == "row_number"
        if not numbered and not isinstance(values, Mapping):
            raise ToolkitError('Give the values by row_number, as in {17: "refund"}.')
        checks.correct(self._run, field, values)

    def import_checks(self, source: "Result | StrPath") -> Changes:
        """Import checks from an edited export or from another result, and report what changed.

        If any check is invalid, none is imported.

        Args:
            source: The path of an export that you edited, such as in Excel. Or another result of
                the same table, or its run id, which was checked with a different prompt.

        Example:
            result.to_excel("answers.xlsx")  # then edit it in Excel, and save it
            result.import_checks("answers.xlsx")
        """
        given = run_of(source) if isinstance(source, Result) else source
        return checks.import_checks(self._run, given)

    def evaluate(self, field: str, checked: Checked | None = None) -> Evaluation:
        """Measure how often the model's answers agree with your random checks.

        Args:
            field: The answer field. It must be an enum, a boolean, or a list of them.
            checked: The name of a kept column that holds the right answers for a random sample of
                rows. They are used instead of the checks from `review`.

        Example:
            result.evaluate("codes").accuracy
        """
        summary, column = Summary(self._run), self._checkable_column(field)
        answers = summary.answers_with(field, checked)
        for doubt in summary.doubts(column) if checked is None else ():
            warn(doubt)
        try:
            return Evaluation.of(self._run, counting.score(answers, field))
        except ToolkitError as error:
            offers = [offer.text for offer in summary.offers if offer.field == column]
            raise ToolkitError(" ".join([str(error), *offers])) from None

    def improve(
        self,
        field: str | None = None,
        *,
        checked: Checked | None = None,
        max_usd: float | Budget | None = None,
        on_progress: Callable[[str], object] = str,
        cancel: threading.Event | None = None,
    ) -> Improvement:
        """Have the language model learn from your checks, and keep a new prompt if it is better.

        The model reads some of its mistakes, and proposes guidance and examples for the codes.
        These are scored on other checks. It needs 80 random checks, and finds more with 150.

        Args:
            field: The answer field to improve, if several have checks.
            checked: A kept column of right answers, to use instead of checks, as in `evaluate`.
            max_usd: The most to spend, in US dollars.
            on_progress: Called with a short description of each stage, as the stage begins.
            cancel: An event that another thread can set to stop the work.

        Example:
            better = reviewed.improve(max_usd=1)
            result = better.analysis.run(table)
        """
        return improving.improve(self._run, field, checked, max_usd, on_progress, cancel)

    def estimate_improvement(
        self, field: str | None = None, *, checked: Checked | None = None
    ) -> Estimate:
        """Predict the most requests that `improve` makes, and their cost. Nothing is sent.

        Args:
            field: The answer field, as in `improve`.
            checked: A kept column of right answers, as in `improve`.

        Example:
            print(reviewed.estimate_improvement())
        """
        return improving.estimate_improvement(self._run, field, checked)

    def compare(
        self, *others: Any, field: str | None = None, checked: Checked | None = None
    ) -> Comparison:
        """Compare results of the same table, such as from two models, on accuracy and cost.

        All are scored on the same rows: those that you checked in any of them.

        Args:
            others: The results to compare with this one. The name of the field may follow them.
            field: The answer field. It must be an enum, a boolean, or a list of them.
            checked: The name of a kept column that holds the right answers for a random sample of
                rows. They are used instead of the checks from `review`.

        Example:
            cheaper = toolkit.Analysis(preset, ["text"], model="gpt-4.1-nano").run(table)
            result.compare(cheaper, "codes")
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
            result._checkable_column(field)
        return Comparison.of([*map(run_of, results)], field, rest[0] if rest else checked)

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
        """Write a workbook with the answers, a summary and the run's settings. Returns its path.

        Args:
            path: The .xlsx file to write. If an edited file has that name, it is kept as a backup.
            by: Kept columns to break the answers down by, in a sheet `breakdown`.
            weight: A kept column of survey weights, for the shares and means.
            where: Count only some rows in the shares and means, as in `shares`. Every row is still
                written.
            indicators: Add a 0/1 column for each code, for pivot tables and SPSS.
            rows: Write only the rows with these row numbers, and no summary.

        Example:
            result.to_excel("answers.xlsx", by="store", indicators=True)
        """
        self._check_target(path)
        rows = None if rows is None else list(rows)
        sheets = list(exports.workbook(Summary(self._run), by, weight, where, rows, indicators))
        return write_workbook(path, sheets, coverage=exports.coverage_of(self._run, rows))

    def to_csv(self, path: StrPath, *, indicators: bool = False) -> Path:
        """Write the answers as a CSV file, and return its path.

        The last column identifies the run, so that `import_checks` can read your edits back.

        Args:
            path: The .csv file to write. If an edited file has that name, it is kept as a backup.
            indicators: Add a 0/1 column for each code.

        Example:
            result.to_csv("answers.csv")
        """
        self._check_target(path)
        if Path(path).suffix.lower() == ".xlsx":
            raise ToolkitError(f"{path} is a workbook's name. Use to_excel, or end it with .csv.")
        rows = exports.sheet_rows(Summary(self._run), indicators=indicators)
        rows[checks.STAMP_COLUMN] = " ".join(checks.stamp(self._run).values())
        return write_csv(path, rows, coverage=exports.coverage_of(self._run))

    def to_json(self, path: StrPath) -> Path:
        """Write the answers as JSON, with an entry for each source row, and return the path.

        Args:
            path: The .json file to write. If an edited file has that name, it is kept as a backup.

        Example:
            result.to_json("answers.json")
        """
        self._check_target(path)
        with replacing(path, exports.coverage_of(self._run)) as draft:
            exports.write_json(Summary(self._run), draft)
        return Path(path).expanduser()

    def to_spss(self, path: StrPath) -> Path:
        """Write an SPSS file with the kept columns and a 0/1 variable for each code.

        It holds the final answers. Rows without an answer are missing, and not 0. Returns the path.

        Args:
            path: The .sav file to write. If an edited file has that name, it is kept as a backup.

        Example:
            result.to_spss("coded.sav")
        """
        self._check_target(path)
        variables = spss.variables(Summary(self._run))
        return write_spss(path, variables, coverage=exports.coverage_of(self._run))

    def add_to(
        self, source: StrPath, out: StrPath, *, prefix: str = "", indicators: bool = False
    ) -> Path:
        """Write a copy of your own file with the answers in new columns, and return its path.

        Args:
            source: The workbook or CSV file that was analysed. If its rows have been sorted since,
                they are matched by their cells.
            out: The path of the copy, in the same format. The rest of the file is copied unchanged.
            prefix: Text to put before the new columns' names. Use it when adding a second question.
            indicators: Add a 0/1 column for each code too.

        Example:
            result.add_to("data/reviews.xlsx", "reviews-coded.xlsx")
        """
        self._check_target(out)
        return exports.add_to(Summary(self._run), source, out, prefix, indicators)

    def numbered(self) -> pd.DataFrame:
        """Return the rows as they are exported, with row numbers and with your checks in columns.

        Example:
            result.numbered().head()
        """
        return exports.numbered(Summary(self._run))

    def __repr__(self) -> str:
        summary = Summary(self._run)
        title = f"<Result of {self.analysis.preset.name}: {summary.headline}>"
        return "\n".join([title, *summary.notes])

    def _repr_html_(self) -> str:
        summary = Summary(self._run)
        return summary.html(exports.numbered(summary).head(10).astype(object).map(as_cell))

    def _checkable_column(self, field: str) -> str:
        if (column := self._run.column(field)) not in self._run.checkable:
            raise ToolkitError(
                "Only enum and boolean fields, and lists of them, can be checked, and "
                f"{column!r} is of type {self._run.fields[column]['type']}."
            )
        return column

    def _check_target(self, path: StrPath) -> None:
        check_not_input(path, self.about.source.get("path"))


def run_of(result: Result) -> Run:
    """Return the `Run` that a result wraps. This is for Rowsight's own use."""
    return result._run


def summary_of(result: Result) -> Summary:
    """Return a `Summary` of a result's answers and current checks, for Rowsight's own use."""
    return Summary(result._run)


def result_of(
    plan: Plan, outcomes: list[Outcome | None], about: About, usage: Usage, store: Store
) -> Result:
    frame, units = assemble(plan, outcomes, slice(None)), units_of(plan, outcomes)
    return Result(Run(frame, plan.recipe, about, usage, units, store, members_of(plan), plan))
