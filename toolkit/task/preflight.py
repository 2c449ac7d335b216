"""Finding every mistake in a task's options before anything is sent or paid for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from toolkit.analysis import Analysis, FileTable
from toolkit.asking import Selection, make_plan
from toolkit.counting.fields import variables_in
from toolkit.errors import ToolkitError, listening, warn
from toolkit.messages import Message, Option
from toolkit.models import Usage
from toolkit.results import About, Result, result_of, run_of, summary_of
from toolkit.results.earlier import name_of
from toolkit.results.last_run import last_run_before
from toolkit.store import user_store
from toolkit.tables import check_amendable, find_column, matching_names, segment_column
from toolkit.task.building import build_analysis, translating_model
from toolkit.task.options import TaskOptions
from toolkit.task.outputs import check_paths


class Prepared(NamedTuple):
    """The validated inputs of a run: the analysis, its table, and the report's settings.

    `figures` holds the keyword arguments for `Result.findings`. In it, `since="last"` has already
    been replaced by the id of the earlier run to compare with.
    """

    analysis: Analysis
    table: FileTable
    figures: dict[str, Any]


def prepare(options: TaskOptions) -> Prepared:
    """Build the analysis and read its table, raising now any error that a later step would."""
    analysis = build_analysis(options)
    _check_combinations(options)
    check_paths(options)
    table = FileTable.read(options.input, **options.arguments_of("read_table"))
    if not analysis.group_by:
        analysis.passthrough = _columns_to_keep(options, analysis, table.frame)
    if options.add_to:
        names = [options.prefix + name for name in analysis.column_names()[0].values()]
        check_amendable(table.frame, options.add_to, names)
    figures = options.arguments_of("findings")
    if translator := translating_model(options, analysis):
        figures |= {"translate": translator, "language": analysis.language}
        figures |= options.given("max_usd")
        if analysis.uses_matcher:  # the language is then meant for the quotes alone
            analysis.language = None
    if figures or options.wants_findings:
        with listening():
            blank = _without_answers(options, analysis, table)
        if options.since == "last":
            figures["since"] = _last_run(blank)
        with listening():
            _try_counting(options, blank, figures)
    return Prepared(analysis, table, figures)


def _check_combinations(options: TaskOptions) -> None:
    if options.batch and options.pack:
        both = Message.joined(" and ", map(Option, ("batch", "pack")))
        raise ToolkitError(both, " cannot be combined. Choose one.")
    checks = Path(options.import_checks or "").expanduser()
    if checks.suffix and not checks.is_file():  # without a suffix, it is a run's id
        raise ToolkitError(Option("import_checks"), f" names {checks}, which is not there.")


def _columns_to_keep(options: TaskOptions, analysis: Analysis, table: pd.DataFrame) -> list[Any]:
    """List the input columns to copy into the result, beside the model's answers.

    They are the columns that the user asked to keep, and those named by options such as `by`,
    `weight` and `where`. If such an option names an answer field, no input column is kept for it.
    """
    if options.keep_all:
        return list(table.columns)
    single = options.given("over", "score", "weight", "respondent").values()
    specs = [*(options.by or ()), *single, *(options.where or ())]
    columns = analysis.preset.schema.columns
    tones = [name for name, field in variables_in(columns).items() if field.tone]
    fields = [*columns, *(name for name in tones if not matching_names(name, table.columns))]
    needed = [_name_in_file(spec, table) for spec in specs if not _names_an_answer(spec, fields)]
    listed = [find_column(table, name) for name in analysis.passthrough]
    return list(dict.fromkeys([*listed, *(segment_column(table, spec) for spec in needed)]))


def _names_an_answer(spec: str, fields: Iterable[str]) -> bool:
    """Whether `spec` names an answer field or a part of one, as "mentions.tone" does."""
    return any(matching_names(spec.partition(mark)[0], fields) for mark in ".:")


def _name_in_file(spec: str, table: pd.DataFrame) -> str:
    """Return the input table's name for a result column: "source.status" becomes "status"."""
    is_own_name = matching_names(spec.partition(":")[0], table.columns)
    return spec if is_own_name else spec.removeprefix("source.")


def _without_answers(options: TaskOptions, analysis: Analysis, table: FileTable) -> Result:
    """Build a placeholder result with blank answers, on which to test the options before a run."""
    plan = make_plan(analysis, table, Selection(options.limit, options.sample, options.seed))
    about = About("", "", plan.source, analysis.model.address, "", None, False)
    blank = result_of(plan, [None] * len(plan.payloads), about, Usage(), user_store())
    blank.frame["status"] = blank.frame["status"].replace("pending", "done")
    for name, spec in run_of(blank).fields.items():
        if spec["type"] == "array":
            blank.frame[name] = [[] for _ in blank.frame.index]
    return blank


def _try_counting(options: TaskOptions, blank: Result, figures: dict[str, Any]) -> None:
    """Compute the report's statistics on `blank`, a placeholder result with no answers.

    The numbers are thrown away. The aim is that bad options fail before any model request is sent.
    """
    answers, where_kept = summary_of(blank).answers, {}
    for spec in options.by or ():
        answers.cut(spec)
    for spec, wanted in (options.where or {}).items():
        if not (field := answers.as_field(spec)):
            where_kept[spec] = wanted
        elif field.listed:  # no row has these values yet, but the field must allow them
            answers.meeting({spec: wanted})
    answers.weights(options.weight, answers.meeting(where_kept))
    if options.wants_findings:
        settings: dict[str, Any] = figures | {"where": where_kept, "new_topics": False}
        if options.must_discover:  # the themes have no names yet
            settings.pop("focus", None)
        blank.findings(**settings)


def _last_run(blank: Result) -> str | None:
    """Return the id of the earlier run to compare with, for the option `since="last"`.

    That is the latest run of the same question on an earlier table, or None if there is none. A
    warning tells the user which was chosen. `blank` is a placeholder result of the coming run.
    """
    if earlier := last_run_before(run_of(blank)):
        warn(f"Changes are since {name_of(earlier)}. This run is compared with that one.")
        return earlier.run_id
    warn("There is no run of this question on an earlier table in this folder to compare with.")
    return None
