"""An unattended run, from a file to files, as the command and the batch notebook describe it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import pandas as pd
import pydantic
import typer

from toolkit.analysis import Analysis, Estimate, FileTable, Result
from toolkit.asking import Selection, make_plan
from toolkit.codebook import Codebook
from toolkit.config import json_object, validated
from toolkit.errors import RunInterrupted, RunStopped, ToolkitError, listening, unknown, warn
from toolkit.files import check_not_input, check_writable
from toolkit.messages import Message, Option
from toolkit.models import Model, Usage, key_from_env
from toolkit.presets import Preset
from toolkit.progress import progress_bar
from toolkit.recipe import Packing, column_list
from toolkit.results import About, Findings, result_of
from toolkit.store import user_store
from toolkit.tables import check_amendable, find_column, matching, segment_column

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

_Text = str | None
_Count = int | None
_Names = Annotated[
    list[str] | None,
    pydantic.BeforeValidator(lambda given: [*map(str, column_list("It", given))] or None),
]
_Prices = Annotated[tuple[float, float] | None, pydantic.Strict(False)]
_file, _question, _model, _rows, _figures, _output = (
    partial(typer.Option, rich_help_panel=title, show_default=False)
    for title in (
        "The file",
        "The question",
        "The model",
        "The run",
        "The figures",
        "What to write",
    )
)

_READING = {"sheet", "header_row", "encoding", "separator", "hidden_rows", "day_first", "all_rows"}
_RECIPE = {"columns", "passthrough", "group_by", "redact", "language"}
_MODEL = {"base_url", "prices", "timeout", "max_tokens", "extra"}
_SCOPE = {"limit", "sample", "seed", "batch"}
_FIGURES = {"over", "score", "weight", "where", "min_base"}
_KINDS = {"several", "tone", "quotes"}
_ON_DASK = {"input", "output", "analysis", "preset", "codebook", "model", "api_key_env"}
_SUFFIXES = {
    "output": (".xlsx", ".csv"),
    "raw_json": (".json",),
    "brief": (".html", ".htm"),
    "tables": (".xlsx",),
    "discover": (".xlsx", ".csv"),
}
# Stands in for themes that are yet to be found, so that the rest can be checked and priced.
_LIKELY_CODES = {f"theme {n}": "A sentence that says what belongs under it." for n in range(15)}


class Task(pydantic.BaseModel, strict=True):
    """Each field is an option of `rowsight run` and a parameter of the batch notebook."""

    input: Annotated[str, typer.Argument(help="A workbook, CSV, JSON, SPSS or Parquet file.")]
    sheet: Annotated[Any, _file(parser=str, metavar="NAME", help="The sheet to read.")] = None
    header_row: Annotated[_Count, _file(help="The header's row, from 1.")] = None
    encoding: Annotated[_Text, _file(help="A CSV file's encoding.")] = None
    separator: Annotated[_Text, _file(help='A CSV file\'s separator, or "tab".')] = None
    hidden_rows: Annotated[bool, _file("--hidden-rows", help="Read hidden rows too.")] = False
    all_rows: Annotated[bool, _file("--all-rows", help="Read totals and notes as rows.")] = False
    day_first: Annotated[
        bool | None, _file("--day-first/--month-first", help="How to read 01/02.")
    ] = None

    columns: Annotated[_Names, _question("--column", help="Send it; repeatable.")] = None
    discover: Annotated[_Text, _question(help="Find themes and save them here, once.")] = None
    codebook: Annotated[_Text, _question(help="A file of codes.")] = None
    several: Annotated[bool, _question("--several", help="Allow several codes a row.")] = False
    tone: Annotated[bool, _question("--tone", help="Give each code's tone.")] = False
    quotes: Annotated[bool, _question("--quotes", help="Give each code's words.")] = False
    preset: Annotated[_Text, _question(help="A preset's name or file.")] = None
    analysis: Annotated[_Text, _question(help="A saved analysis; options replace parts.")] = None
    group_by: Annotated[_Names, _question(help="One answer a group; repeatable.")] = None
    redact: Annotated[_Names, _question(help="Mask its contact details; repeatable.")] = None
    language: Annotated[_Text, _question(help="The language of free-text answers.")] = None

    model: Annotated[_Text, _model(help='A name, "local:match", "local" or "local:large".')] = None
    base_url: Annotated[_Text, _model(help="An OpenAI-compatible endpoint.")] = None
    api_key_env: Annotated[_Text, _model(help="The variable that holds its key.")] = None
    prices: Annotated[_Prices, _model(help="USD a million tokens: IN OUT.")] = None
    timeout: Annotated[float | None, _model(help="The seconds that a call may take.")] = None
    max_tokens: Annotated[_Count, _model(help="A cap on each answer.")] = None
    extra: Annotated[Any, _model(parser=str, metavar="JSON", help="Added to each request.")] = None

    estimate: Annotated[bool, _rows("--estimate", help="Only say what it would take.")] = False
    max_usd: Annotated[float | None, _rows(help="The most to spend.")] = None
    limit: Annotated[_Count, _rows(help="Only the first rows or groups.")] = None
    sample: Annotated[_Count, _rows(help="Only this many random rows.")] = None
    seed: Annotated[int, _rows(help="Draws another sample.")] = 0
    pack: Annotated[_Count, _rows(help="Put up to this many rows in a request.")] = None
    batch: Annotated[bool, _rows("--batch", help="Use the provider's Batch API.")] = False
    dask: Annotated[_Text, _rows(help='"local", or a scheduler\'s address.')] = None

    by: Annotated[_Names, _figures(help="Compare its segments; repeatable.")] = None
    over: Annotated[_Text, _figures(help="Find changes over it, as in date:month.")] = None
    since: Annotated[_Text, _figures(help='Find changes since a run\'s id, or "last".')] = None
    score: Annotated[_Text, _figures(help="Find what goes with this number column.")] = None
    weight: Annotated[_Text, _figures(help="A column of survey weights.")] = None
    where: Annotated[Any, _figures(parser=str, metavar="JSON", help="The rows to count.")] = None
    min_base: Annotated[_Count, _figures(help="The fewest rows in a tested segment.")] = None

    output: Annotated[_Text, _output("--out", help="The answers: .xlsx or .csv.")] = None
    passthrough: Annotated[_Names, _output(help="Keep it, unsent; repeatable.")] = None
    keep_all: Annotated[bool, _output("--keep-all", help="Keep every column.")] = False
    brief: Annotated[_Text, _output(help="The findings, as .html.")] = None
    tables: Annotated[_Text, _output(help="The findings and crosstabs, as .xlsx.")] = None
    add_to: Annotated[_Text, _output(help="A copy of INPUT, with the answers added.")] = None
    prefix: Annotated[str, _output(help="Put before the added columns' names.")] = ""
    raw_json: Annotated[_Text, _output(help="The raw answers, as .json.")] = None

    _findings: Findings | None = None
    _written: list[Path] = pydantic.PrivateAttr(default_factory=list)

    @pydantic.field_validator("extra", "where")
    @classmethod
    def _as_object(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        """A notebook gives a dict, and a command its JSON."""
        text = given if isinstance(given, str) else json.dumps(given, default=str)
        return None if given is None else json_object(text, Option(str(info.field_name)))

    @classmethod
    def from_notebook(cls, variables: dict[str, Any]) -> Self:
        """From a notebook's globals. papermill itself lets a misspelt parameter pass."""
        given = {
            name: value
            for name, value in variables.items()
            if isinstance(value, str | int | float | list | dict)
            and not name.startswith(("_", "PAPERMILL_"))
            and name not in ("In", "Out")
        }
        known = cls.model_fields.keys() - {"dask"}
        for name in given.keys() - known:
            raise unknown("parameter", name, known)
        task = validated(cls, {k: v for k, v in given.items() if v != ""}, "In the parameters")
        if task.output and not task.raw_json:
            task.raw_json = str(Path(task.output).with_suffix(".raw.json"))
        return task

    @property
    def findings(self) -> Findings | None:
        """Those of the run, if its options called for any."""
        return self._findings

    @property
    def written(self) -> list[Path]:
        return [path.resolve() for path in self._written]

    def forecast(self) -> Estimate:
        """What `run` would take, after the same checks. Nothing is sent or written."""
        analysis, table, _ = self._checked()
        if self._must_discover:
            warn(f"No themes are found yet, so this is for {len(_LIKELY_CODES)} of them.")
        return analysis.estimate(table, **self._given(_SCOPE))

    def run(self) -> Result:
        """Check, run and write. After a stop, only the answers are written."""
        if not (self.output or self.brief or self.tables or self.add_to or self.raw_json):
            raise ToolkitError(
                "Name a file to write, such as ", Option("output", "answers.xlsx"), "."
            )
        analysis, table, since = self._checked()
        budget = self.max_usd
        if self._must_discover:
            book = self._discover(analysis, table)
            analysis = replace(analysis, preset=book.preset(**self._given(_KINDS)))
            if budget and book.usage:
                budget = max(0, budget - (book.usage.cost_usd or 0))
        try:
            result = analysis.run(table, max_usd=budget, **self._given(_SCOPE))
        except (RunStopped, RunInterrupted) as stop:
            if stop.result and stop.result.counts["done"]:
                self._write_answers(stop.result)
            raise
        self._write_answers(result)
        if result.counts["done"]:
            self._write_the_rest(result, since)
        return result

    def run_on_dask(self) -> "Totals":
        """`input` is Parquet, and `output` a folder for the same."""
        allowed = {"dask", "max_usd", *_ON_DASK, *_RECIPE, *_MODEL, *_KINDS}
        for name in self.model_dump(exclude=allowed, exclude_defaults=True):
            raise ToolkitError(Option(name), " does not go with ", Option("dask"), ".")
        if not self.output:
            raise ToolkitError("Name a folder to write, such as ", Option("output", "answers"), ".")
        options = self._given({"max_usd", "api_key_env"})
        return self._recipe().run_on_dask(self.input, self.output, self.dask, **options)

    @property
    def _must_discover(self) -> bool:
        return bool(self.discover) and not Path(str(self.discover)).expanduser().exists()

    def _given(self, names: set[str]) -> dict[str, Any]:
        return self.model_dump(include=names, exclude_defaults=True)

    def _recipe(self) -> Analysis:
        """What is given beside a saved analysis replaces that part of it."""
        given = self._given(_RECIPE)
        if self.pack is not None:
            given["pack"] = Packing(self.pack)
        if preset := self._preset():
            given["preset"] = preset
        if self.analysis:
            saved = Analysis.load(self.analysis)
            return replace(saved, **given, model=self._model(saved.model))
        if not preset:
            ways = Message.joined(", ", map(Option, ("discover", "codebook", "preset")))
            raise ToolkitError("Say what to ask: ", ways, " or ", Option("analysis"), ".")
        given.setdefault("columns", None)
        return Analysis(**given, model=self._model(Model(self.model or "")))

    def _preset(self) -> Preset | str | None:
        if len(chosen := self._given({"preset", "codebook", "discover"})) > 1:
            raise ToolkitError(
                "Give just one of ", Message.joined(" and ", map(Option, chosen)), "."
            )
        if path := self.codebook or self.discover:
            book = Codebook(_LIKELY_CODES) if self._must_discover else Codebook.read(path)
            return book.preset(**self._given(_KINDS))
        for name in self._given(_KINDS):
            raise ToolkitError(
                Option(name), " goes with ", Option("codebook"), " or ", Option("discover"), "."
            )
        return self.preset

    def _model(self, model: Model) -> Model:
        if self.model and self.model != model.name:
            # The rows keep going to the saved address; its prices and extras were another model's.
            address = None if Model(self.model).is_local else model.base_url
            model = replace(model, name=self.model, base_url=address, prices=None, extra=None)
        if self.base_url and replace(model, base_url=self.base_url).address != model.address:
            model = replace(model, prices=None)
        changes = self._given(_MODEL)
        if self.api_key_env:
            changes["api_key"] = key_from_env(self.api_key_env)
        return replace(model, **changes)

    def _checked(self) -> tuple[Analysis, FileTable, str | None]:
        """The analysis, its table and the earlier run, once nothing is left to refuse."""
        analysis = self._recipe()
        self._check_outputs()
        table = FileTable.read(self.input, **self._given(_READING))
        if not analysis.group_by:
            analysis.passthrough = self._kept(analysis, table.frame)
        if self.add_to:
            names = analysis.column_names()[0].values()
            check_amendable(table.frame, self.add_to, [self.prefix + name for name in names])
        if self.batch and self.pack:
            raise ToolkitError(
                "Give ",
                Option("batch"),
                " or ",
                Option("pack"),
                ", not both: packing asks in many rounds.",
            )
        since = _last_run(analysis, table.frame) if self.since == "last" else self.since
        with listening():
            self._rehearse(analysis, table, since)
        return analysis, table, since

    def _check_outputs(self) -> None:
        if self.prefix and not self.add_to:
            raise ToolkitError(Option("prefix"), " goes with ", Option("add_to"), ".")
        if self.add_to == self.input:
            copy = Path(self.input).with_stem(f"{Path(self.input).stem}-coded")
            raise ToolkitError(Option("add_to"), f" names the copy to write, such as {copy}.")
        paths = self._given({*_SUFFIXES, "add_to"})
        if not self._must_discover:
            paths.pop("discover", None)
        others = [self.analysis, self.preset, self.codebook, self.discover]
        places = [Path(path).expanduser().resolve() for path in paths.values()]
        for (name, path), place in zip(paths.items(), places, strict=True):
            for source in (self.input, *others):
                check_not_input(path, source)
            if places.count(place) > 1:
                raise ToolkitError(f"{path} is named twice. Give each file a name of its own.")
            if name in _SUFFIXES and place.suffix.lower() not in _SUFFIXES[name]:
                raise ToolkitError(f"End the name {path} with {' or '.join(_SUFFIXES[name])}.")
            check_writable(path)

    def _kept(self, analysis: Analysis, table: pd.DataFrame) -> list[Any]:
        """With the columns that figures are made of. A name that an answer has means the answer."""
        if self.keep_all:
            return list(table.columns)
        specs = filter(
            None, [*(self.by or ()), self.over, self.score, self.weight, *(self.where or ())]
        )
        fields = analysis.preset.schema.columns
        named = [_in_file(spec, table) for spec in specs if not _names_an_answer(spec, fields)]
        listed = [find_column(table, name) for name in analysis.passthrough]
        return list(dict.fromkeys([*listed, *(segment_column(table, spec) for spec in named)]))

    def _rehearse(self, analysis: Analysis, table: FileTable, since: str | None) -> None:
        """Count a result whose answers are all unknown. What that refuses, the real one would."""
        if not (self.by or self._given(_FIGURES) or self._wants_findings):
            return
        plan = make_plan(analysis, table, Selection(self.limit, self.sample, self.seed))
        about = About("", "", plan.source, analysis.model.address, "", None, False)
        blank = result_of(plan, [None] * len(plan.questions), about, Usage(), user_store())
        blank.frame["status"] = blank.frame["status"].replace("pending", "done")
        answers, known = blank.answers, {}
        for spec in self.by or ():
            answers.cut(spec)
        for spec, wanted in (self.where or {}).items():
            if not (field := answers.as_field(spec)):
                known[spec] = wanted
            elif field.listed:  # no row has these values yet, but they must be among the field's
                answers.meeting({spec: wanted})
        answers.weights(self.weight, answers.meeting(known))
        self._find(blank, since=since, where=known)

    @property
    def _wants_findings(self) -> bool:
        asked = {"brief", "tables", "over", "since", "score", "codebook", "discover"}
        return bool(self._given(asked))

    def _find(self, result: Result, **settled: Any) -> Findings | None:
        options = self._given({"by", *_FIGURES}) | settled
        return result.findings(**options) if self._wants_findings else None

    def _discover(self, analysis: Analysis, table: FileTable) -> Codebook:
        from toolkit.discovery import discover  # needs an extra

        options: dict[str, Any] = {"redact": analysis.redact, "max_usd": self.max_usd}
        with progress_bar("Themes", total=None, unit="", bar_format="{desc}{postfix}") as bar:
            options["on_progress"] = bar.set_postfix_str
            book = discover(table, analysis.columns, analysis.model, **options)
            bar.set_postfix_str(
                f"{len(book)} found. Read them in {self.discover}, and edit at will."
            )
        if not book:
            raise ToolkitError(
                "No themes were found. List them in a file, and give ", Option("codebook"), "."
            )
        self._written.append(book.save(str(self.discover)))
        return book

    def _write_answers(self, result: Result) -> None:
        if self.raw_json:
            self._written.append(result.to_json(self.raw_json))
        if self.output and self.output.lower().endswith(".csv"):
            self._written.append(result.to_csv(self.output))
        elif self.output:
            self._written.append(
                result.to_excel(self.output, **self._given({"by", "weight", "where"}))
            )

    def _write_the_rest(self, result: Result, since: str | None) -> None:
        if self.add_to:
            self._written.append(result.add_to(self.input, self.add_to, prefix=self.prefix))
        self._findings = found = self._find(result, since=since)
        if found and self.tables:
            self._written.append(found.to_excel(self.tables))
        if found and self.brief:
            self._written.append(found.to_html(self.brief))
            if not (found.texts or result.analysis.preset.schema.has_quotes):
                warn(
                    "The brief quotes only kept text. For quotes, add ",
                    Option("keep_all", True),
                    ".",
                )


def _names_an_answer(spec: str, fields: Iterable[str]) -> bool:
    """As "mentions.tone" and "codes:net" do."""
    return any(matching(spec.partition(mark)[0], fields) for mark in ".:")


def _in_file(spec: str, table: pd.DataFrame) -> str:
    """A result calls a kept column "source.status" where it has a "status" of its own."""
    is_own_name = matching(spec.partition(":")[0], table.columns)
    return spec if is_own_name else spec.removeprefix("source.")


def _last_run(analysis: Analysis, table: pd.DataFrame) -> str | None:
    """The newest whole run of this question on this file as it was, or on another in its folder."""
    now, recipe = table.attrs["source"], analysis.to_dict()
    for run in user_store().runs.describe():
        then = run["about"]["source"]
        is_alike = all(run["analysis"][key] == recipe[key] for key in ("preset", "columns"))
        is_part = run["counts"]["pending"] or then.get("partial", then.get("limit"))
        is_whole = run["counts"]["done"] and not is_part
        is_beside = Path(then.get("path", "")).parent == Path(now["path"]).parent
        if is_alike and is_whole and is_beside and then.get("digest") != now["digest"]:
            when, name = run["about"]["started"][:10], Path(then["path"]).name
            warn(f"Changes are since the run {run['about']['run_id']}, of {name} on {when}.")
            return str(run["about"]["run_id"])
    warn("There is no earlier run of this question in this folder, so none is compared with.")
    return None
