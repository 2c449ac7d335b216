"""A study's exports, with one line for each respondent and the answers to every question."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.asking import FileTable
from toolkit.counting import Where
from toolkit.errors import ToolkitError
from toolkit.files import StrPath
from toolkit.recipe import Columns
from toolkit.reporting import exports, spss
from toolkit.results import Summary
from toolkit.study.waves import WAVE, Wave, labelled_like
from toolkit.tables import (
    AnySheet,
    Coverage,
    Sheet,
    SpssVariable,
    amend,
    matching_names,
    unique_names,
)
from toolkit.tables.limits import digest

Summaries = Mapping[str, Summary]


def respondents(summaries: Summaries, waves: Sequence[Wave], *, indicators: bool) -> pd.DataFrame:
    """Build a table with a row for each respondent in every wave.

    Its columns are the wave, the row's number in that wave's file, the input columns that the study
    keeps, and each question's answers and status. Where a person has corrected the model's answer,
    the table has the person's answer.
    """
    run = next(iter(summaries.values())).run
    kept = run.frame[list(run.kept.values())].set_axis(list(run.kept), axis="columns")
    kept.insert(1, "row_number", _file_rows(waves), allow_duplicates=True)
    parts = [kept]
    for name, summary in summaries.items():
        answers = exports.final_columns(summary, f"{name}.", indicators=indicators)
        answers.insert(len(summary.run.fields), f"{name}.status", summary.answers.frame["status"])
        parts.append(answers)
    frame = pd.concat(parts, axis="columns")
    return frame.set_axis(unique_names([*map(str, frame.columns)]), axis="columns")


def workbook(
    summaries: Summaries,
    waves: Sequence[Wave],
    by: Columns,
    weight: object,
    where: Where,
    indicators: bool,
) -> Iterator[AnySheet]:
    """Yield the sheets of a study's workbook.

    First comes `results`, and then each question's summary, breakdown and settings.
    """
    frame = respondents(summaries, waves, indicators=indicators)
    failed = np.any([s.answers.frame["status"] == "error" for s in summaries.values()], axis=0)
    yield Sheet("results", frame, failed.tolist())
    breakdown = by if by is not None or len(waves) < 2 else WAVE
    for name, summary in summaries.items():
        _, *sheets = exports.workbook(summary, breakdown, weight, where, None, False)
        for sheet in sorted(sheets, key=lambda sheet: sheet.name == "run"):
            yield named_sheet(name, sheet)


def named_sheet(question: str, sheet: AnySheet) -> AnySheet:
    """Return a copy of a worksheet whose name is prefixed with the question's name.

    Only the question's first 14 characters are used, since Excel limits a sheet's name to 31.
    """
    return replace(sheet, name=f"{question[:14]} {sheet.name}")


def spss_variables(summaries: Summaries, waves: Sequence[Wave]) -> list[SpssVariable]:
    wave, *kept = spss.kept_variables(next(iter(summaries.values())))
    number = SpssVariable("row_number", pd.Series(_file_rows(waves)), measure="nominal")
    answers = (spss.answer_variables(summary, f"{name}_") for name, summary in summaries.items())
    return [wave, number, *kept, *(variable for each in answers for variable in each)]


def add_to(
    summaries: Summaries,
    waves: Sequence[Wave],
    source: StrPath,
    out: StrPath,
    prefix: str,
    indicators: bool,
) -> Path:
    """Write a copy of one wave's file with the answers in new columns, and return its path.

    `source` is the file to copy, and `out` is the path of the copy. A question is left out if the
    file lacks the columns that the question sends to the model.
    """
    table = _read_as_a_wave(source, waves)
    relabelled = labelled_like(waves, table)
    added = [
        exports.added_columns(summary, relabelled, f"{prefix}{name}.", indicators=indicators)
        for name, summary in summaries.items()
        if all(matching_names(column, table.columns) for column in summary.run.analysis.columns)
    ]
    if not added:
        raise ToolkitError(
            f"{source} has the columns of none of the study's questions, so there are no answers "
            "to add to it. Give the file that one of the waves was read from."
        )
    columns = pd.concat([each.astype(object) for each in added], axis="columns").sort_index()
    covered = coverage(summaries)._replace(answered=len(columns), input_digest=_digest_of(source))
    return amend(table, out, columns, coverage=covered)


def coverage(summaries: Summaries) -> Coverage:
    joint = exports.joint_coverage(summary.run for summary in summaries.values())
    return joint or Coverage(0)


def check_not_a_wave(path: StrPath, waves: Sequence[Wave]) -> None:
    """Raise an error if `path` is the input file of a wave, so that an export cannot overwrite it.

    The file is recognised by a hash of its content, so a moved or renamed input is protected too.
    """
    if (found := _digest_of(path)) and any(wave.source.get("digest") == found for wave in waves):
        raise ToolkitError(f"{path} is the file of a wave. Choose another name for the output.")


def _read_as_a_wave(source: StrPath, waves: Sequence[Wave]) -> pd.DataFrame:
    """Read a wave's input file again, with the same options (such as the sheet) as the first time.

    The wave is identified by a hash of the file's content, or else by the file's name. If no wave
    matches, the file is read with the default options.
    """
    wanted = {"digest": _digest_of(source), "path": Path(source).name}
    own = (w for key, value in wanted.items() for w in waves[::-1] if w.source.get(key) == value)
    wave = next(own, None)
    if wave is None:
        return FileTable.read(source).frame
    hidden_rows = not wave.source.get("hidden_rows")  # any that are hidden now were read then
    return FileTable.read(source, **wave.source.get("options", {}), hidden_rows=hidden_rows).frame


def _digest_of(path: StrPath) -> str | None:
    file = Path(path).expanduser()
    return digest(file) if file.is_file() else None


def _file_rows(waves: Sequence[Wave]) -> np.ndarray:
    return np.concatenate([wave.rows.index for wave in waves])
