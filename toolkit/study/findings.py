"""Combines the findings of all a study's questions into one report, and remembers its options."""

import inspect
import json
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from toolkit.codebook import Code
from toolkit.counting import several
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.messages import Option
from toolkit.models import Account, Budget
from toolkit.reporting import Findings, combined
from toolkit.reporting.brief import Brief, Overview, Statement
from toolkit.results import Result, Summary
from toolkit.study.exports import Summaries, coverage, named_sheet
from toolkit.study.waves import WAVE
from toolkit.tables import AnySheet, matching_names, plain_value

# Settings that could send anything, such as a model to translate with, are never remembered.
REMEMBERED = {"by", "over", "score", "scale", "weight", "where", "respondent", "min_base", "nps"}
REMEMBERED |= {"focus", "title", "labels", "rename", "new_topics"}


class StudyFindings(Findings):
    """The findings of a study, with a section for each question. Made by `Study.findings`.

    Attributes:
        frame: A table with a row for each finding. Its column `question` names the study question.
        questions: Each question's own `Findings`.
    """

    def __init__(
        self,
        questions: Mapping[str, Findings],
        headings: Mapping[str, str],
        title: str,
        summaries: Summaries,
    ) -> None:
        self.questions, self._headings, self._title = dict(questions), headings, title
        self._source, self._coverage = None, coverage(summaries)
        self._subtitle = _subtitle(summaries, len(questions))
        frames = {name: found.frame for name, found in questions.items()}
        self.frame = pd.concat(frames, names=["question"]).reset_index(0).reset_index(drop=True)

    @cached_property
    def brief(self) -> Brief:
        """The whole brief, as plain data."""
        briefs = {self._headings[name]: found.brief for name, found in self.questions.items()}
        if len(briefs) == 1:
            return next(iter(briefs.values()))
        return combined(self._title, briefs, self._subtitle)

    @property
    def overview(self) -> Overview:
        return self.brief.overview

    @property
    def statements(self) -> list[Statement]:
        return [each for found in self.questions.values() for each in found.statements]

    @property
    def new_codes(self) -> list[Code]:
        return [code for found in self.questions.values() for code in found.new_codes]

    @property
    def texts(self) -> list[Hashable]:
        return [label for found in self.questions.values() for label in found.texts]

    def _sheets(self) -> list[AnySheet]:
        return [
            named_sheet(name, sheet)
            for name, found in self.questions.items()
            for sheet in found._sheets()
        ]


def findings_of(
    summaries: Summaries, title: str, options: dict[str, Any], given: Collection[str]
) -> StudyFindings:
    """Compute the findings of every study question, and combine them into one report.

    The significance tests allow for the number of questions, so that having more questions does not
    raise the rate of false findings.

    Args:
        title: The brief's title, unless `options` has one.
        options: The arguments of `Result.findings`.
        given: The names of the `options` that the user passed in this call. The other options were
            saved from an earlier call.
    """
    countable = _countable(summaries)
    options = {"title": title, **options}
    if not isinstance(options.get("max_usd"), Budget | None):  # one budget for all translations
        options["max_usd"] = Budget(options["max_usd"], Account())
    themes = {name: _themes(summary) for name, summary in countable.items()}
    focus = _known_focus(options.pop("focus", None), themes, is_given="focus" in given)
    labels = _checked_labels(options.pop("labels", None), countable, is_given="labels" in given)
    found, headings = {}, dict[str, str]()
    for name, summary in countable.items():
        run = replace(summary.run, searches=len(countable))
        own: dict[str, Any] = {
            "focus": [theme for theme in focus if matching_names(theme, themes[name])],
            "labels": {
                c: text for c, text in labels.items() if matching_names(c, _columns(summary))
            },
        }
        waves = run.kept[WAVE]
        if options.get("over") is None and run.frame[waves][run.done].nunique() > 1:
            own["over"] = waves
        with within(f"In {name!r}"):
            found[name] = Result(run).findings(**options | own)
        heading = labels.get(name) or _survey_question(found[name], summary) or name
        headings[name] = f"{heading} ({name})" if heading in headings.values() else heading
    return StudyFindings(found, headings, options["title"], summaries)


def merged_options(report: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options for `Study.findings`: the saved ones, overridden by the newly given ones.

    `report` holds the options that were saved by earlier calls. An option that is given as None is
    removed, and an unknown option is an error.
    """
    allowed = [*inspect.signature(Result.findings).parameters][1:]
    for name in given.keys() - set(allowed):
        raise unknown("option", name, allowed)
    if given.get("since") is not None:
        raise ToolkitError("A study compares its own waves, so it takes no ", Option("since"), ".")
    remembered = {name: value for name, value in report.items() if name in REMEMBERED}
    return {name: value for name, value in (remembered | dict(given)).items() if value is not None}


def to_remember(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `findings` that are saved for next time, as JSON data."""
    kept = {name: value for name, value in options.items() if name in REMEMBERED}
    if functions := [column for column, new in kept.get("rename", {}).items() if callable(new)]:
        warn(
            f"The function that renames {functions[0]!r} is not remembered, because a study "
            "cannot save a function. Pass it in rename= each time you call findings."
        )
        kept["rename"] = {c: new for c, new in kept["rename"].items() if c not in functions}
    return dict(json.loads(json.dumps({name: _plain(value) for name, value in kept.items()})))


def without_columns(report: Mapping[str, Any], columns: Collection[Hashable]) -> dict[str, Any]:
    """Return the remembered arguments of `findings`, without any use of these columns."""

    def stays(spec: Hashable) -> bool:
        names = (spec, str(spec).rpartition(":")[0])  # "date:month" uses "date"
        return not any(matching_names(name, columns) for name in names if name != "")

    left = dict(report)
    if "by" in left:
        left["by"] = [*filter(stays, several(left["by"]))]
    for name in left.keys() & {"where", "rename"}:
        left[name] = {spec: value for spec, value in left[name].items() if stays(spec)}
    for name in left.keys() & {"over", "score", "weight", "respondent"}:
        if not stays(left[name]):
            del left[name]
    if "score" not in left:
        left = {name: value for name, value in left.items() if name not in ("scale", "nps")}
    return left


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(plain_value(key)): _plain(each) for key, each in value.items()}
    if pd.api.types.is_list_like(value):
        return [*map(_plain, value)]
    return value if value == "" else plain_value(value)


def _subtitle(summaries: Summaries, questions: int) -> str:
    run = next(iter(summaries.values())).run
    first, *later = run.frame[run.kept[WAVE]].cat.categories
    waves = f" · {len(later) + 1} waves together, {first} to {later[-1]}" if later else ""
    return f"{questions} questions{waves}"


def _countable(summaries: Summaries) -> Summaries:
    found = {}
    for name, summary in summaries.items():
        kinds = {spec["type"] for spec in summary.run.fields.values()}
        if summary.run.done.any() and (summary.answers.listed or kinds & {"number", "integer"}):
            found[name] = summary
        else:
            warn(f"The question {name!r} has no codes or numbers to count, so it has no findings.")
    if not found:
        raise ToolkitError("No question of the study has codes or numbers to count.")
    return found


def _themes(summary: Summary) -> list[Any]:
    paths = summary.answers.paths.values()
    return [value for path in paths if not path.nets for value in path.listed or ()]


def _known_focus(focus: Any, themes: Mapping[str, list[Any]], *, is_given: bool) -> list[Any]:
    """Return the themes that the user asked to `focus` on as a list, checking that each exists.

    An unknown theme is an error if it was given in this call. If it was saved from an earlier call,
    it may have been renamed or dropped since, and gives only a warning.
    """
    every = [theme for own in themes.values() for theme in own]
    wanted = [] if focus is None else several(focus)
    for theme in (theme for theme in wanted if not matching_names(theme, every)):
        if is_given:
            raise unknown("theme", theme, every)
        warn(
            f"The remembered focus {theme!r} is no longer a theme, and is left out. "
            "It was saved by an earlier call of findings. Give a new focus to replace it."
        )
    return list(wanted)


def _checked_labels(labels: Any, summaries: Summaries, *, is_given: bool) -> Mapping[Any, str]:
    if not isinstance(labels, Mapping | None):
        raise ToolkitError('Give labels by column or question, as in {"issues": "Top issues"}.')
    known = [*summaries, *(label for each in summaries.values() for label in _columns(each))]
    for name in labels if labels and is_given else ():
        if not matching_names(name, known):
            raise unknown("column or question", name, known)
    return labels or {}


def _columns(summary: Summary) -> list[Hashable]:
    return [*summary.run.frame.columns, *summary.run.analysis.columns]


def _survey_question(found: Findings, summary: Summary) -> str:
    labels = found.composer.background.labels
    return "; ".join(labels[name] for name in summary.run.analysis.columns if name in labels)
