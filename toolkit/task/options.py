"""Every option of `rowsight run`, the batch notebook and a scenario's `analyze` step.

Each option is declared once, as a field. Its declaration gives the help text and names the
function that receives it. After adding one, run `python -m toolkit.task.notebook` to update the
batch notebook, and describe it in docs/command.md.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator

from toolkit.codebook import Codebook
from toolkit.config import Number, Whole, json_object
from toolkit.counting.scores import parse_scale
from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option
from toolkit.presets import Preset, load_preset
from toolkit.recipe import Cascade, Packing, SemanticCache, column_list

Receiver = Literal["read_table", "discover", "preset", "Analysis", "Model", "run", "findings"]
GROUPS = (
    "The file",
    "The question",
    "The model",
    "The run",
    "The figures",
    "What to write",
    "A study",
)
FINDINGS_FILES = ("brief", "slides", "tables")


@dataclass(frozen=True)
class Declaration:
    """What the interfaces need to know about an option, besides its name, type and default.

    Attributes:
        group: The heading under which the help and the notebook list it.
        help: One sentence, which must suit both the command and the notebook.
        to: The name of the function that receives the option, as a keyword argument of the same
            name. None if `Task` uses the option itself.
        flag: The command's flag, if it is not the name with hyphens.
        typed_as: The type to parse on the command line, if the option's own type is more complex.
        metavar: What the command's help shows in place of the value.
    """

    group: str
    help: str
    to: Receiver | None = None
    flag: str = ""
    typed_as: Any = None
    metavar: str | None = None


_file = partial(Declaration, GROUPS[0], to="read_table")
_question = partial(Declaration, GROUPS[1])
_model = partial(Declaration, GROUPS[2], to="Model")
_run = partial(Declaration, GROUPS[3])
_figures = partial(Declaration, GROUPS[4], to="findings")
_output = partial(Declaration, GROUPS[5])
_study = partial(Declaration, GROUPS[6])


def _names(given: Any) -> list[str] | None:
    return None if given is None else [*map(str, column_list("A list of columns", given))]


def _json_object(given: Any, info: pydantic.ValidationInfo) -> dict[str, Any] | None:
    """Parse an option that the command line gives as JSON text. A notebook's dict is kept."""
    text = given if isinstance(given, str) else json.dumps(given, default=str)
    return None if given is None else json_object(text, Option(str(info.field_name)))


def _settings_of(kind: Callable[..., object]) -> BeforeValidator:
    """Make a validator that turns True, or a dict of settings, into an instance of `kind`.

    `kind` is the class of a cost-saving shortcut, such as `Packing`. True gives its defaults.
    """

    def convert(given: Any) -> object:
        if isinstance(given, bool):
            return kind() if given else None
        if isinstance(given, dict):
            return kind(**given)
        return Packing(given) if kind is Packing and isinstance(given, int) else given

    return BeforeValidator(convert)


_Text = str | None
_Count = Whole | None
_Names = Annotated[list[str] | None, BeforeValidator(_names)]
_Object = Annotated[Any, BeforeValidator(_json_object)]
_Scale = Annotated[Any, BeforeValidator(lambda it: parse_scale(it) if isinstance(it, str) else it)]
_JSON: dict[str, Any] = {"typed_as": str, "metavar": "JSON"}


class AnalysisOptions(pydantic.BaseModel):
    """The options that describe an analysis. A scenario's `analyze` step has these too."""

    columns: Annotated[
        _Names, _question("The columns to send to the model.", "Analysis", "--column")
    ] = None
    codebook: Annotated[_Text, _question("A file of codes to code the rows with.")] = None
    several: Annotated[bool, _question("Allow several codes for a row.", "preset")] = False
    tone: Annotated[
        bool, _question("Rate each code as positive, negative or neutral.", "preset")
    ] = False
    quotes: Annotated[bool, _question("Quote the row's own words for each code.", "preset")] = False
    question: Annotated[_Text, _question("The survey question that the rows answer.", "preset")] = (
        None
    )
    preset: Annotated[
        str | dict[str, Any] | None,
        _question("A preset's name or file, in place of a codebook.", typed_as=str),
    ] = None
    analysis: Annotated[
        _Text, _question("A saved analysis. Other options replace its settings.")
    ] = None
    group_by: Annotated[
        _Names, _question("Give one answer for each group of these columns.", "Analysis")
    ] = None
    max_group_rows: Annotated[
        _Count, _question("Do not send a group with more rows than this.", "Analysis")
    ] = None
    redact: Annotated[
        _Names, _question("Mask contact and payment details in these columns.", "Analysis")
    ] = None
    language: Annotated[
        _Text, _question("The language of new themes, text answers and translations.", "Analysis")
    ] = None

    max_usd: Annotated[
        Annotated[Number, pydantic.Field(ge=0)] | None,
        _run("The most to spend, in US dollars.", typed_as=float),
    ] = None
    pack: Annotated[
        Packing | None,
        _settings_of(Packing),
        _run("Put up to this many rows in one request.", "Analysis", typed_as=int),
    ] = None
    cascade: Annotated[
        Cascade | None,
        _settings_of(Cascade),
        _run("Let a local classifier answer the easy rows.", "Analysis", typed_as=bool),
    ] = None
    semantic_cache: Annotated[
        SemanticCache | None,
        _settings_of(SemanticCache),
        _run("Reuse the answers of very similar rows.", "Analysis", typed_as=bool),
    ] = None
    agreement: Annotated[
        Number | None,
        _run("The share of a shortcut's answers that must match the model's.", typed_as=float),
    ] = None

    passthrough: Annotated[
        _Names, _output("Columns to keep beside the answers. They are not sent.", "Analysis")
    ] = None

    def given(self, *names: str) -> dict[str, Any]:
        """Return the values of those options in `names` that differ from their defaults."""
        fields = type(self).model_fields
        return {n: getattr(self, n) for n in names if getattr(self, n) != fields[n].default}

    def arguments_of(self, receiver: Receiver) -> dict[str, Any]:
        """Return the options that the user set and that belong to the function named `receiver`.

        The result is a dict of keyword arguments for that function.
        """
        declared = declarations(type(self))
        return self.given(*(name for name in declared if declared[name].to == receiver))

    def analysis_settings(self) -> dict[str, Any]:
        """The arguments for `Analysis` that were given, other than its preset and its model."""
        settings = self.arguments_of("Analysis")
        shortcuts = self.given("pack", "cascade", "semantic_cache")
        if self.agreement is None:
            return settings
        if not shortcuts:
            raise goes_with("agreement", "pack", "cascade", "semantic_cache")
        return settings | {n: replace(it, agreement=self.agreement) for n, it in shortcuts.items()}

    def chosen_preset(self, locate: Callable[[str], Path] = Path) -> Preset | None:
        """The preset that `codebook` or `preset` gives, if any. `locate` finds a named file."""
        check_at_most_one(self.given("codebook", "preset"))
        if self.codebook:
            return Codebook.read(locate(self.codebook)).preset(**self.arguments_of("preset"))
        for name in self.arguments_of("preset"):
            raise goes_with(name, *(n for n in ("codebook", "discover") if hasattr(self, n)))
        if isinstance(self.preset, dict):
            return Preset.from_dict(self.preset)
        if not self.preset:
            return None
        return load_preset(locate(self.preset) if Path(self.preset).suffix else self.preset)


class TaskOptions(AnalysisOptions, strict=True):
    """All the options of `rowsight run`. The batch notebook has each of them but `dask`."""

    input: Annotated[
        str, _file("The workbook, CSV, JSON, SPSS or Parquet file to analyse.", to=None)
    ]
    sheet: Annotated[
        Any,
        _file(
            "The sheet to read. By default, the first with a table.", typed_as=str, metavar="NAME"
        ),
    ] = None
    header_row: Annotated[_Count, _file("The header's row number, counted from 1.")] = None
    encoding: Annotated[_Text, _file("The encoding of a CSV or SPSS file, such as cp1251.")] = None
    separator: Annotated[_Text, _file('The separator of a CSV file: one character, or "tab".')] = (
        None
    )
    hidden_rows: Annotated[bool, _file("Also read rows that are hidden or filtered out.")] = False
    all_rows: Annotated[bool, _file("Also read rows that look like totals or notes.")] = False
    day_first: Annotated[
        bool | None,
        _file(
            "Whether 01/02/2026 has the day or the month first.", flag="--day-first/--month-first"
        ),
    ] = None
    order: Annotated[
        _Object, _file('A column\'s answers, low to high: {"size": ["S", "M"]}.', **_JSON)
    ] = None

    discover: Annotated[
        _Text, _question("Find themes and save them in this file, unless it exists.")
    ] = None
    about: Annotated[
        _Text, _question('What kind of themes to find, such as "complaints".', "discover")
    ] = None
    size: Annotated[_Count, _question("The most themes to find.", "discover")] = None

    model: Annotated[
        _Text, _model('A model\'s name, "local:match", "local" or "local:large".', to=None)
    ] = None
    base_url: Annotated[_Text, _model("The address of an OpenAI-compatible provider.")] = None
    api_key_env: Annotated[
        _Text, _model("The environment variable that holds the key.", to=None)
    ] = None
    prices: Annotated[
        tuple[float, float] | None,
        pydantic.Strict(False),
        _model("US dollars per million input and output tokens.", metavar="IN OUT"),
    ] = None
    temperature: Annotated[float | None, _model("How much answers may vary. By default, 0.")] = None
    timeout: Annotated[float | None, _model("How many seconds one call may take.")] = None
    max_tokens: Annotated[_Count, _model("The most tokens in one answer.")] = None
    concurrency: Annotated[_Count, _model("The most calls to make at the same time.")] = None
    extra: Annotated[_Object, _model("More settings to add to each request.", **_JSON)] = None

    estimate: Annotated[bool, _run("Only estimate the cost and time. Nothing is sent.")] = False
    limit: Annotated[_Count, _run("Answer only this many rows or groups from the top.", "run")] = (
        None
    )
    sample: Annotated[_Count, _run("Answer only this many random rows.", "run")] = None
    seed: Annotated[
        int, _run("The sample's random seed. Another seed draws other rows.", "run")
    ] = 0
    batch: Annotated[bool, _run("Use the provider's Batch API: cheaper, but slower.", "run")] = (
        False
    )
    dask: Annotated[_Text, _run('Run on Dask: "local", or the address of a scheduler.')] = None

    import_checks: Annotated[
        _Text,
        _figures("An edited export, whose corrections to take first.", to=None, metavar="FILE"),
    ] = None
    by: Annotated[_Names, _figures("The columns whose segments to compare.")] = None
    over: Annotated[_Text, _figures('Find changes over a date column, as in "date:month".')] = None
    since: Annotated[_Text, _figures('Find changes since an earlier run: its id, or "last".')] = (
        None
    )
    score: Annotated[
        _Text, _figures("A column of ratings, to find the answers that go with it.")
    ] = None
    scale: Annotated[
        _Scale,
        _figures('The score\'s range or answers: "1-5", or "Cold, Warm, Hot".', typed_as=str),
    ] = None
    nps: Annotated[bool, _figures("Report a score from 0 to 10 as a Net Promoter Score.")] = False
    focus: Annotated[_Names, _figures("The themes to put first, and to rank the segments on.")] = (
        None
    )
    new_topics: Annotated[
        bool | None,
        _figures(
            "Whether to look for new topics in recent rows.", flag="--new-topics/--no-new-topics"
        ),
    ] = None
    weight: Annotated[_Text, _figures("A column of survey weights.")] = None
    respondent: Annotated[
        _Text, _figures("A column that says who wrote each row. Tests count each person once.")
    ] = None
    where: Annotated[_Object, _figures('Count only some rows, as in {"plan": "pro"}.', **_JSON)] = (
        None
    )
    min_base: Annotated[
        _Count, _figures("The fewest rows in a tested segment. By default, 30.")
    ] = None
    title: Annotated[_Text, _figures("The title of the brief and the slides.")] = None
    labels: Annotated[
        _Object, _figures('What the brief calls some columns: {"q2": "Satisfaction"}.', **_JSON)
    ] = None
    rename: Annotated[
        _Object, _figures('New names for segments: {"region": {"N": "North"}}.', **_JSON)
    ] = None
    translate: Annotated[
        _Text, _figures("A language model to translate the quotes.", to=None, metavar="MODEL")
    ] = None

    output: Annotated[
        _Text, _output("Write the answers to this .xlsx or .csv file.", flag="--out")
    ] = None
    keep_all: Annotated[bool, _output("Keep every column beside the answers.")] = False
    brief: Annotated[_Text, _output("Write the findings to this .html file.")] = None
    slides: Annotated[_Text, _output("Write the findings to this .pptx file.")] = None
    template: Annotated[_Text, _output("A .pptx or .potx file whose design the slides take.")] = (
        None
    )
    tables: Annotated[_Text, _output("Write the findings and a banner to this .xlsx file.")] = None
    spss: Annotated[_Text, _output("Write the answers to this .sav file.")] = None
    add_to: Annotated[_Text, _output("Write a copy of the input here, with the answers added.")] = (
        None
    )
    prefix: Annotated[str, _output("Text to put before the names of the added columns.")] = ""
    indicators: Annotated[
        bool, _output("Add a 0/1 column for each code to the answers and the copy.")
    ] = False
    raw_json: Annotated[
        _Text, _output("Write the answers and the run's details to this .json file.")
    ] = None

    @property
    def must_discover(self) -> bool:
        """Whether the run must first find themes in the rows.

        It must if the `discover` option names a codebook file that does not exist yet.
        """
        return bool(self.discover) and not Path(str(self.discover)).expanduser().exists()

    @property
    def wants_findings(self) -> bool:
        """Whether the options call for findings to be computed.

        `by`, `weight` and `where` are not enough, because they also apply to the `output` workbook.
        """
        only_for_findings = self.arguments_of("findings").keys() - {"by", "weight", "where"}
        only_for_findings -= {"min_base", "respondent"}  # they tune findings, and ask for none
        return bool(self.given(*FINDINGS_FILES, *only_for_findings, "codebook", "discover"))


class StudyOptions(TaskOptions):
    """The options of a study's run. The batch notebook has them too."""

    study: Annotated[str, _study("A study's folder. Its questions are asked of the file.")]
    input: Annotated[
        _Text, _file("The workbook, CSV, JSON, SPSS or Parquet file to analyse.", to=None)
    ] = None  # type: ignore[assignment]
    wave: Annotated[
        Annotated[_Text, BeforeValidator(lambda it: str(it) if type(it) is int else it)],
        _study("The wave's name. Without one, the file replaces the last wave.", typed_as=str),
    ] = None
    skip: Annotated[_Names, _study("The questions that this wave did not ask.")] = None


def declarations(options: type[AnalysisOptions] = TaskOptions) -> dict[str, Declaration]:
    """Each option's declaration by its name, in the order of the groups."""
    found = [
        (name, each)
        for name, field in options.model_fields.items()
        for each in field.metadata
        if isinstance(each, Declaration)
    ]
    return dict(sorted(found, key=lambda pair: GROUPS.index(pair[1].group)))


def goes_with(name: str, *needed: str) -> ToolkitError:
    """The error for an option that was given without any of the options that it needs."""
    others = Message.joined(" or ", map(Option, needed))
    return ToolkitError(Option(name), " goes with ", others, ".")


def check_at_most_one(given: dict[str, Any]) -> None:
    if len(chosen := [Option(name) for name, value in given.items() if value]) > 1:
        raise ToolkitError("Give just one of ", Message.joined(" and ", chosen), ".")
