"""`Study`, which holds several questions and their waves together in one folder."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from toolkit import charts
from toolkit.analysis import Analysis
from toolkit.asking import Table
from toolkit.codebook import Code, Codebook
from toolkit.counting import Where
from toolkit.errors import ToolkitError, listening, unknown, warn
from toolkit.files import StrPath
from toolkit.models import Budget, Model
from toolkit.recipe import Columns, Recipe, column_list
from toolkit.results import Result, Summary, run_of, words
from toolkit.run import Run
from toolkit.store import Store, user_store
from toolkit.study import agreement, exports, overview
from toolkit.study.answers import RunRecord
from toolkit.study.checks import Checker
from toolkit.study.coding import Coding, StudyEstimate, StudyJob
from toolkit.study.contents import Arrival, Contents
from toolkit.study.endpoints import Key
from toolkit.study.findings import StudyFindings, findings_of, merged_options, to_remember
from toolkit.study.folder import StudyFolder, StudySettings, checked_name, digest_of
from toolkit.study.questions import Change, check_fits_a_study, columns_of, entry_of, has_codebook
from toolkit.study.waves import Wave, as_file_table
from toolkit.tables import matching_names, write_csv, write_spss, write_workbook
from toolkit.tables.columns import find_name


class Study:
    """Keeps a survey's questions, and the data and answers of each wave (round), in one folder.

    The folder holds the text of the columns that the questions use, but no API key. Opening a study
    sends nothing. `study["name"]` is that question's `Result`, covering all waves.

    Args:
        folder: The study's folder. It is opened if it exists, and made if not.
        checker: Your name, as colleagues see it beside your checks. By default, your login name.
        store: The cache of model answers and embedding vectors. By default, your own.

    Example:
        study = toolkit.Study("reviews")
        study.add("themes", analysis)
        study.run("data/reviews.xlsx", wave="Spring")
        study["themes"].shares("codes", by="wave")
    """

    def __init__(
        self, folder: StrPath, *, checker: str | None = None, store: Store | None = None
    ) -> None:
        self._folder, store = StudyFolder(folder), store or user_store()
        self._contents = Contents(self._folder, store, Checker.of(checker, store))
        self._runs: dict[str, tuple[str, Run]] = {}
        self._found: StudyFindings | None = None
        if not self._folder.exists():
            self._folder.create()
        for conflict in overview.conflicts(self._contents, self._folder.settings()):
            warn(conflict)

    @staticmethod
    def exists(folder: StrPath) -> bool:
        """Whether a folder holds a study.

        Args:
            folder: The folder to look in.

        Example:
            toolkit.Study.exists("reviews")
        """
        return StudyFolder(folder).exists()

    @property
    def folder(self) -> Path:
        """The study's folder."""
        return self._folder.root

    @property
    def questions(self) -> list[str]:
        """The names of the questions, in the order in which they were added."""
        return list(self._folder.settings().questions)

    @property
    def waves(self) -> list[str]:
        """The names of the waves, oldest first."""
        return [wave.name for wave in self._folder.settings().waves]

    @property
    def frame(self) -> pd.DataFrame:
        """A table of how many rows are done, failed and pending, for each wave and question."""
        return overview.counts(self._contents, self._folder.settings())

    @property
    def notes(self) -> list[str]:
        """What needs your attention, such as answers that are out of date, as sentences."""
        return overview.notes(self._contents, self._folder.settings())

    @property
    def report(self) -> dict[str, Any]:
        """The arguments that `findings` saved from earlier calls, and uses again by default."""
        return self._folder.settings().report

    @property
    def unchosen(self) -> list[str]:
        """The API addresses and local models that the study uses, but you have not yet approved.

        Nothing is sent to them until you approve them with `connect`.
        """
        settings = self._folder.settings()
        models = (self._contents.questions.model(settings, name) for name in settings.questions)
        return list(dict.fromkeys(p for m in models for p in self._contents.endpoints.unchosen(m)))

    def add(self, name: str, analysis: Analysis | Result, *, wave: str | None = None) -> Self:
        """Add a question, or replace its settings and keep its human checks. No model is called.

        Args:
            name: A short name for the question.
            analysis: An `Analysis`, or a `Result` whose rows, answers and checks are copied in too.
            wave: If `analysis` is a `Result`, the name of the wave to store its rows under.

        Example:
            study.add("themes", analysis)
        """
        recipe = analysis.analysis if isinstance(analysis, Result) else analysis
        if not isinstance(recipe, Recipe):
            kind = type(analysis).__name__
            raise ToolkitError(f"A question is an Analysis or a Result, not a {kind}.")
        if wave is not None and not isinstance(analysis, Result):
            raise ToolkitError(
                "In study.add, wave= goes with a result, and not with an Analysis. "
                "To add a wave from a table, use study.run(table, wave=...)."
            )
        check_fits_a_study(recipe)
        name = checked_name("question", name)
        name = next(iter(matching_names(name, self.questions)), name)
        self._contents.save_question(name, replace(recipe))
        self._contents.endpoints.choose(recipe.model)
        self._contents.apply_masks()
        if isinstance(analysis, Result):
            self._contents.take(name, run_of(analysis), wave)
        return self

    def connect(self, address: str, api_key: Key = None) -> Self:
        """Approve an API address that the study's settings name, so that rows may be sent there.

        The approval is saved in your own store. The key is not saved, and goes to no other address.

        Args:
            address: The provider's address, or the name of a local model, as in `unchosen`.
            api_key: Your key for that address, if it needs one.

        Example:
            study.connect("http://localhost:11434/v1")
        """
        is_local = str(address).startswith("local:")
        model = Model(address) if is_local else Model("any", address or "-", api_key)
        self._contents.endpoints.choose(model)
        self._runs.clear()
        return self

    def analysis(self, name: str) -> Analysis:
        """Return a question's `Analysis`, with the codes that are now in its codebook file.

        Args:
            name: The question's name.

        Example:
            print(study.analysis("themes").preset.prompt)
        """
        return self._contents.analysis(self._folder.settings(), name)

    def codebook(self, name: str) -> Codebook | None:
        """Read a question's codebook from its file. Return None if the question has no codebook.

        Args:
            name: The question's name.

        Example:
            book = study.codebook("themes")
        """
        return self._contents.questions.codebook(name) if self.codebook_path(name) else None

    def codebook_path(self, name: str) -> Path | None:
        """Return the path of a question's Excel codebook, or None if it has no codebook.

        Args:
            name: The question's name.

        Example:
            print(study.codebook_path("themes"))
        """
        is_there = has_codebook(entry_of(self._folder.settings(), name))
        return self._contents.questions.codebook_path(name) if is_there else None

    def save_codebook(self, name: str, book: Codebook) -> Self:
        """Replace a question's codebook. The next `run` codes all waves with it.

        Args:
            name: The question's name.
            book: The new codebook.

        Example:
            study.save_codebook("themes", study.codebook("themes").rename("price", "cost"))
        """
        if not self.codebook_path(name):
            raise ToolkitError(f"The question {name!r} has no codebook. Add it again with one.")
        book = book if isinstance(book, Codebook) else Codebook(book)
        self._contents.questions.save_codebook(name, book, Change.EDITED)
        return self

    def remove(self, name: str) -> Self:
        """Permanently delete a question, its codebook, answers and checks, and unused columns.

        Args:
            name: The question's name.

        Example:
            study.remove("themes")
        """
        entry_of(self._folder.settings(), name)
        self._contents.remove_question(name)
        return self

    def remove_wave(self, name: str) -> Self:
        """Delete a wave for good, with its rows and their answers.

        Args:
            name: The wave's name.

        Example:
            study.remove_wave("Spring")
        """
        if not (found := matching_names(name, self.waves)):
            raise unknown("wave", name, self.waves)
        self._contents.rewrite({found[0]: None})
        return self

    def prune(self) -> Self:
        """Delete the columns that no question uses any more, and the answers of earlier runs.

        Example:
            study.prune()
        """
        self._contents.prune()
        return self

    def estimate(
        self, table: Table | None = None, wave: str | None = None, *, skip: Columns = None
    ) -> StudyEstimate:
        """Predict the requests, cost and duration of `run`, for all questions. Nothing is sent.

        Args:
            table: A DataFrame, or the path of a file.
            wave: The wave's name, as in `run`.
            skip: The questions that this wave did not ask.

        Example:
            print(study.estimate("data/reviews.xlsx", wave="Summer"))
        """
        with listening() as heard:  # each wave would repeat the same warnings
            found = StudyEstimate.of(self._prepare(table, wave, skip, saves=False)[0])
        _repeat(heard)
        return found

    def run(
        self,
        table: Table | None = None,
        wave: str | None = None,
        max_usd: float | None = None,
        *,
        skip: Columns = None,
    ) -> Self:
        """Add a table as a wave and answer every question for it. Also redo outdated answers.

        If the run stops early, it raises `RunStopped` and the wave is not added. The answers so far
        are kept, so running it again goes on from there.

        Args:
            table: A DataFrame, or the path of a file. Without one, no wave is added.
            wave: The wave's name. A wave that has this name is replaced. Without a name, the table
                replaces the last wave.
            max_usd: The budget for all questions together, in US dollars.
            skip: The questions that this wave did not ask.

        Example:
            study.run("data/reviews.xlsx", wave="Spring", max_usd=1)
        """
        self.start(table, wave, max_usd, skip=skip).follow()
        return self

    def start(
        self,
        table: Table | None = None,
        wave: str | None = None,
        max_usd: float | Budget | None = None,
        *,
        skip: Columns = None,
    ) -> StudyJob:
        """Start the same work as `run` in the background, and return the job.

        Args:
            table: A DataFrame, or the path of a file. Without one, no wave is added.
            wave: The wave's name, as in `run`.
            max_usd: The budget for all questions together, in US dollars.
            skip: The questions that this wave did not ask.

        Example:
            study.start("data/reviews.xlsx", wave="Spring").result()
        """
        with listening() as heard:
            self._contents.apply_masks()
            codings, arrival = self._prepare(table, wave, skip, saves=True)
            commit = partial(self._contents.commit, arrival.changes if arrival else {})
            job = StudyJob(codings, max_usd, commit, self._so_far, arrival and arrival.wave.name)
        _repeat(heard)
        return job

    def __getitem__(self, name: str) -> Result:
        settings = self._folder.settings()
        entry_of(settings, name)
        if name not in settings.runs or not settings.waves:
            raise ToolkitError(f"The question {name!r} has no answers yet. Run the study first.")
        record = self._contents.stored(name).files.run(settings.runs[name])
        run = self._run_of(settings, name, record)
        notes = [*run.about.notes, *agreement.disagreement_notes(run)]
        if changed := overview.changed_since(self._contents, settings, name, record):
            warn(changed)
        about = replace(run.about, notes=notes)
        return Result(replace(run, frame=run.frame.copy(deep=False), about=about))

    def __contains__(self, name: object) -> bool:
        return name in self.questions

    def __iter__(self) -> Iterator[str]:
        return iter(self.questions)

    def findings(self, by: Columns = (), **options: Any) -> StudyFindings:
        """Find what stands out in every question, and make one brief with a section for each.

        Without `over`, the last wave is compared with the one before. The arguments are remembered
        for the next call, until you give another value, or None.

        Args:
            by: Kept columns, such as region, whose groups of rows are compared with each other.
            options: Any other arguments of `Result.findings`, such as `weight` and `title`.

        Example:
            study.findings(["store"], score="rating").to_html("brief.html")
        """
        given = options if isinstance(by, tuple) and not by else {"by": by} | options
        merged = merged_options(self.report, given)
        title = words(self.folder.name.replace("-", " "))
        with listening() as heard:  # each question would repeat the same warnings
            self._found = findings_of(self._summaries(), title, merged, given)
        _repeat(heard)
        try:
            with self._folder.changing() as settings:
                settings.report = to_remember(merged)
        except ToolkitError as error:
            warn("The report's settings were not saved. ", error)
        return self._found

    def accept(self, question: str, topic: str | Code, *, name: str | None = None) -> Self:
        """Add a topic that `findings` discovered to a question's codebook, for the next `run`.

        Args:
            question: The question's name.
            topic: The `value` of a finding of kind `new`, or one of the findings' `new_codes`.
            name: A name of your own for the code.

        Example:
            found = study.findings()
            for topic in found.questions["themes"].new_codes:
                study.accept("themes", topic)
        """
        if (book := self.codebook(question)) is None:
            raise ToolkitError(f"The question {question!r} has no codebook to add a code to.")
        if not isinstance(topic, Code):
            found = (self._found or self.findings()).questions.get(question)
            offered = {code.name: code for code in (found.new_codes if found else ())}
            topic = offered[find_name("new topic", topic, list(offered))]
        code = topic if name is None else replace(topic, name=name, origins=())
        return self.save_codebook(question, Codebook([*book, code]))

    def agreement(self) -> pd.DataFrame:
        """How often each pair of people agree on the rows that both checked, with Cohen's kappa.

        Example:
            study.agreement()
        """
        return agreement.agreement({name: s.run for name, s in self._summaries().items()})

    def disagreements(self) -> pd.DataFrame:
        """Tabulate the rows that people checked differently, with a line for each person's value.

        The column `counts` is True for the most recent value, which is the one that reports use.

        Example:
            study.disagreements()
        """
        return agreement.disagreements({name: s.run for name, s in self._summaries().items()})

    def to_excel(
        self,
        path: StrPath,
        by: Columns = None,
        *,
        weight: Hashable = None,
        where: Where = None,
        indicators: bool = False,
    ) -> Path:
        """Write a workbook with a line for each respondent, and a summary of each question.

        Args:
            path: The .xlsx file to write. If an edited file has that name, it is kept as a backup.
            by: Kept columns to break each question's answers down by. By default, the wave.
            weight: A kept column of survey weights. By default, the one last given to `findings`.
            where: Count only some rows in the shares. Every row is still written.
            indicators: Add a 0/1 column for each code.

        Example:
            study.to_excel("coded.xlsx", indicators=True)
        """
        summaries, waves = self._summaries(), self._waves_apart_from(path)
        weight = self.report.get("weight") if weight is None else weight
        sheets = list(exports.workbook(summaries, waves, by, weight, where, indicators))
        return write_workbook(path, sheets, coverage=exports.coverage(summaries))

    def to_csv(self, path: StrPath, *, indicators: bool = False) -> Path:
        """Write a CSV file with a line for each respondent.

        Args:
            path: The .csv file to write. If an edited file has that name, it is kept as a backup.
            indicators: Add a 0/1 column for each code.

        Example:
            study.to_csv("coded.csv")
        """
        summaries, waves = self._summaries(), self._waves_apart_from(path)
        lines = exports.respondents(summaries, waves, indicators=indicators)
        return write_csv(path, lines, coverage=exports.coverage(summaries))

    def to_spss(self, path: StrPath) -> Path:
        """Write an SPSS file with a case for each respondent, and a 0/1 variable for each code.

        Args:
            path: The .sav file to write. If an edited file has that name, it is kept as a backup.

        Example:
            study.to_spss("coded.sav")
        """
        summaries, waves = self._summaries(), self._waves_apart_from(path)
        variables = exports.spss_variables(summaries, waves)
        return write_spss(path, variables, coverage=exports.coverage(summaries))

    def add_to(
        self, source: StrPath, out: StrPath, *, prefix: str = "", indicators: bool = False
    ) -> Path:
        """Write a copy of a wave's own file, with the answers to every question in new columns.

        Args:
            source: The workbook or CSV file of one of the waves.
            out: The path of the copy, in the same format.
            prefix: Text to put before each new column's name, as in "<prefix><question>.<field>".
            indicators: Add a 0/1 column for each code.

        Example:
            study.add_to("data/reviews.xlsx", "reviews-coded.xlsx")
        """
        summaries, waves = self._summaries(), self._waves_apart_from(out)
        return exports.add_to(summaries, waves, source, out, prefix, indicators)

    def __repr__(self) -> str:
        return "\n".join([f"<{self._title()}>", *self.notes])

    def _repr_html_(self) -> str:
        try:
            table = charts.table(self.frame) if self.waves else ""
        except ToolkitError:  # the notes say what cannot be read
            table = ""
        page = charts.render("study.html", title=self._title(), table=table, notes=self.notes)
        return str(charts.panel(page))

    def _title(self) -> str:
        questions = ", ".join(self.questions) or "none yet"
        waves = ", ".join(self.waves) or "none yet"
        return f"Study {self.folder.name}. Questions: {questions}. Waves: {waves}."

    def _prepare(
        self, table: Table | None, wave: str | None, skip: Columns, *, saves: bool
    ) -> tuple[list[Coding], Arrival | None]:
        settings = self._folder.settings()
        if not settings.questions:
            raise ToolkitError(
                "The study has no question yet. Add one first, with study.add(name, analysis)."
            )
        skipped = [str(name) for name in column_list("skip", skip)]
        for name in skipped:
            entry_of(settings, name)
        if table is None and (wave is not None or skipped):
            raise ToolkitError("A wave needs its table. Give a DataFrame, or the path of a file.")
        given = None if table is None else as_file_table(table)
        arrival = self._contents.arrival(settings, given, wave, skipped) if given else None
        analyses = self._contents.analyses(settings, given, saves=saves)
        return self._contents.codings(settings, analyses, arrival), arrival

    def _so_far(self, coding: Coding, record: RunRecord) -> Result:
        settings = self._folder.settings()
        return self._contents.result(settings, coding.question.name, record, coding.waves)

    def _run_of(self, settings: StudySettings, name: str, record: RunRecord) -> Run:
        """Return a question's run over all waves.

        It is cached until the answers, the waves or the kept columns change.
        """
        state = digest_of(record.run_id, settings.waves, columns_of(settings, "passthrough"))
        if name in self._runs and self._runs[name][0] == state:
            return self._runs[name][1]
        run = run_of(self._contents.result(settings, name, record, self._contents.waves(settings)))
        if not run.counts["pending"]:  # else a file may still be on its way
            self._runs[name] = state, run
        return run

    def _summaries(self) -> dict[str, Summary]:
        settings = self._folder.settings()
        answered = [name for name in settings.questions if name in settings.runs]
        if not answered or not settings.waves:
            raise ToolkitError("The study has no answers yet. Run it first.")
        for name in (name for name in settings.questions if name not in answered):
            warn(f"The question {name!r} has no answers yet, and is left out.")
        return {name: Summary(run_of(self[name])) for name in answered}

    def _waves_apart_from(self, path: StrPath) -> list[Wave]:
        """Return the study's waves, but raise if `path` is the source file of one of them."""
        waves = self._contents.waves(self._folder.settings())
        exports.check_not_a_wave(path, waves)
        return waves


def _repeat(warnings: Iterable[str]) -> None:
    for message in warnings:
        warn(message)
