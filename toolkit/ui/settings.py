"""The controls for a report's settings, such as the columns to break down by, and its filter."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import ipywidgets as widgets
import pandas as pd

from toolkit.counting.proposal import propose_columns
from toolkit.counting.scores import is_rating, parse_scale
from toolkit.recipe import OUR_COLUMNS, column_list
from toolkit.results import Result, run_of, summary_of, words
from toolkit.results.related import earlier_runs
from toolkit.ui.controls import BadDates, Fold, box, number, row, show, stack, tick
from toolkit.ui.menus import (
    NOTHING,
    SEGMENT_TITLES,
    Menu,
    Options,
    column_options,
    past_runs,
    time_options,
)
from toolkit.ui.pane import Choices, Listener, Notice
from toolkit.ui.rendering import heading, value_words

_SEGMENTS = ("by", "and_by", "third_by")
_COLUMN_MENUS = (*_SEGMENTS, "over", "score", "weight", "respondent", "only")
_MENUS = (*_COLUMN_MENUS, "focus", "since")
_FOLDED = ("weight", "respondent", "only", "only_value", "min_base", "scale", "nps")
_SAVED = (*_MENUS, "only_value", "title", "min_base", "scale", "nps", "bad_dates")
_MORE = "Title, focus, earlier run, weight and filter"
_SAMPLE = 2000  # rows


@dataclass(frozen=True)
class MenuContents:
    """What to put in the report's menus for one result.

    `options` holds each menu's options, and `suggested` its default value, both by the menu's name.
    """

    options: Mapping[str, Options]
    suggested: Mapping[str, Any]

    @classmethod
    def of(cls, result: Result) -> Self:
        answers, recipe = summary_of(result).answers, result.analysis
        ours = {*answers.fields, *OUR_COLUMNS, *recipe.origin_columns, "group_number"}
        kept = answers.frame.drop(columns=[*ours], errors="ignore")
        sample = kept.iloc[:: len(kept) // _SAMPLE + 1]
        columns = column_options(sample, result.about.source.get("questions") or {})
        plain = [(title, spec) for title, spec in columns if spec in kept]
        numbers = set(kept.select_dtypes("number"))
        scales = {n for n, cells in sample.items() if n not in numbers and _could_be_a_scale(cells)}
        cuts = columns + [(f"Answer: {words(name)}", name) for name in answers.listed]
        titles = past_runs()
        options = dict.fromkeys([*_SEGMENTS, "only"], cuts) | {
            "over": time_options(sample, columns),
            "score": [(title, name) for title, name in plain if name in numbers | scales],
            "weight": [(title, name) for title, name in plain if name in numbers],
            "respondent": plain,
            "focus": [(value_words(theme), theme) for theme in _themes_of(result)],
            "since": [(titles[run], run) for run in earlier_runs(run_of(result)) if run in titles],
        }
        return cls(options, _suggestions(kept.drop(columns=recipe.columns, errors="ignore")))


class ReportSettings(widgets.VBox):
    """The menus that set up the report. `values` holds their arguments for `Result.findings`.

    When another result is loaded, a menu that the user has set keeps its value. Every other menu
    gets a value that is suggested for the new result.
    """

    def __init__(self, notice: Notice, changed: Listener) -> None:
        self._changed = changed
        self._chosen: dict[str, Any] = {}
        self._columns: Options | None = None
        self.by, self.and_by, self.third_by = map(Menu, SEGMENT_TITLES)
        self.over = Menu("Over time")
        self.score = Menu("Score")
        self.title = box("Title", "optional", "wide", live=False)
        self.focus = Menu("Focus on", style="broad")
        self.since = Menu("Compare with an earlier run", style="broad")
        self.weight = Menu("Weight")
        self.respondent = Menu("Written by")
        self.only = Menu("Only where")
        self.only_value = Menu("is")
        self.min_base = box("Least base", "30", "narrow", live=False)
        self.scale = box("Scale", "as found, or 1-5", live=False)
        self.nps = tick("Net Promoter Score")
        self.bad_dates = BadDates(notice, changed)
        self._lacking = Notice()
        for name in _MENUS:
            notice.on(getattr(self, name), partial(self._choose, name))
        for name in ("only_value", "title", "min_base", "scale", "nps"):
            notice.on(getattr(self, name), changed)
        folded = row(*(getattr(self, name) for name in _FOLDED), style="even")
        self.more = Fold(_MORE, row(self.title, self.focus, self.since), folded)
        columns = row(self.by, self.and_by, self.third_by, self.over, self.score, style="even")
        super().__init__([stack(columns, self.more, self._lacking, self.bad_dates, style="tight")])

    @property
    def values(self) -> dict[str, Any]:
        """The arguments for `Result.findings`, without those that are not set."""
        specs = {name: self.bad_dates.spec(getattr(self, name)) for name in _COLUMN_MENUS}
        by = dict.fromkeys(specs[name] for name in _SEGMENTS if specs[name] is not None)
        is_filtered = self.only.index and self.only_value.index
        values: dict[str, Any] = {"by": list(by) or None}
        values |= {name: specs[name] for name in ("over", "score", "weight", "respondent")}
        values |= {
            "where": {specs["only"]: self.only_value.value} if is_filtered else None,
            "min_base": number(self.min_base, whole=True),
            "title": self.title.value.strip() or None,
            "focus": self.focus.value,
            "since": self.since.value,
        }
        if self.score.index:
            values |= {"scale": parse_scale(self.scale.value), "nps": self.nps.value or None}
        return {name: value for name, value in values.items() if value is not None}

    def choose(self, values: Mapping[str, Any]) -> None:
        """Select these values in the menus when the next result loads, as if the user had."""
        by = [*column_list("by", values.get("by")), *[None] * len(_SEGMENTS)]
        given = {name: value for name, value in values.items() if name in _MENUS}
        self._chosen = given | dict(zip(_SEGMENTS, by, strict=False))
        self.title.value = values.get("title") or self.title.value
        self._columns = None

    def choices(self) -> Choices:
        shown = {name: getattr(self, name).value for name in _SAVED}
        return shown | {
            "only_value": self.only_value.wanted,
            **self._chosen,
            "chosen": [*self._chosen],
        }

    def restore(self, choices: Mapping[str, Any]) -> None:
        # Choices from 0.2.0 do not say which menus the user set, so after a run all count.
        chosen = choices.get("chosen", _MENUS if choices["run"] else ())
        self._chosen = {name: choices[name] for name in chosen if name in choices}
        self._columns = None
        self.only_value.wanted = choices["only_value"]
        for name in choices.keys() & ("title", "min_base", "scale", "nps", "bad_dates"):
            getattr(self, name).value = choices[name]

    def offer(self, contents: MenuContents) -> None:
        """Fill the menus for another result."""
        if self._columns not in (None, contents.options["respondent"]):
            self._chosen = {name: spec for name, spec in self._chosen.items() if spec is not None}
        self._columns = contents.options["respondent"]
        lacking = []
        for name, options in contents.options.items():
            if self._chosen.get(name) not in (None, *(value for _, value in options)):
                lacking += [heading(self._chosen[name])] * (name != "since")
                del self._chosen[name]
            menu = getattr(self, name)
            menu.show(NOTHING + options, self._chosen.get(name, contents.suggested.get(name)))
            show(options, menu)
        self._lacking.draw("report.lacking", lacking)
        self._show_dependent_menus()

    def _choose(self, name: str) -> None:
        self._chosen[name] = getattr(self, name).value
        if name == "only":
            self.only_value.wanted = None
        self._show_dependent_menus()
        self._changed()

    def _show_dependent_menus(self) -> None:
        show(self.by.index or self.and_by.index, self.and_by)
        show(self.and_by.index or self.third_by.index, self.third_by)
        show(self.only.index, self.only_value)
        show(self.score.index, self.scale, self.nps)
        in_use = [
            menu
            for menu in (self.focus, self.since, self.weight, self.respondent, self.only)
            if menu.index
        ]
        self.more.remark = "; ".join(f"{menu.description}: {menu.label}" for menu in in_use)


def for_workbook(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Select the report's settings that `Result.to_excel` also takes."""
    return {name: settings[name] for name in ("by", "weight", "where") if name in settings}


def _could_be_a_scale(column: "pd.Series[Any]") -> bool:
    """Whether a column of text could serve as a rating scale.

    It could if its values form a known scale, or if there are at most 12 of them, which the user
    could put in order.
    """
    return column.astype("str").nunique() <= 12 or is_rating(column)


def _themes_of(result: Result) -> list[Any]:
    run = run_of(result)
    questions = (run.question(name) for name in run.checkable)
    return max((question.codes for question in questions if question.layout), key=len, default=[])


def _suggestions(kept: pd.DataFrame) -> dict[str, Hashable]:
    proposal = propose_columns(kept, with_text=False)
    segments = dict(zip(_SEGMENTS, proposal.segments, strict=False))
    return segments | {"over": proposal.over, "score": proposal.score, "weight": proposal.weight}
