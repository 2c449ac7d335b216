"""Facts about a run that a brief needs besides its figures, such as the title, model and cost."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from toolkit.errors import ToolkitError, unknown
from toolkit.reporting.groups import Group, groups_of
from toolkit.reporting.names import one_line, plain, series, words
from toolkit.reporting.summary import Summary
from toolkit.run import Run
from toolkit.tables import matching

Translate = Callable[[list[str]], Sequence[str]]
"""Takes the quotes that a brief shows, and returns each one's translation, or "" for none."""

_MATCHER = "Rowsight's matcher, which picks the themes that are closest in meaning to each text"

# What the rows are called, by a word in the name of their column or their file.
_NOUNS = {
    "review": "review",
    "ticket|support": "ticket",
    "message": "message",
    "comment": "comment",
    r"survey|answer|response|verbatim|(?<![a-z])q\d": "answer",
}


@dataclass(frozen=True)
class Background:
    """The facts about a run that its report (the brief) shows besides the statistics.

    Attributes:
        noun: What one row is called, such as "review".
        question: The survey question that the rows answer, if it is known.
        facts: Pairs of a label and a text, such as the model and the cost.
        notes: Caveats about the run, as sentences, such as that it stopped early.
        texts: The names of the text columns that the model read and the result still holds. The
            report takes its quotes from them.
        labels: Display names for columns, such as their survey questions, keyed by column name.
        groups: The model's answer for each group of rows, if the analysis used `group_by`.
    """

    title: str = "Findings"
    noun: str = "row"
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    texts: Sequence[Hashable] = ()
    labels: Mapping[Any, str] = field(default_factory=dict)
    groups: Sequence[Group] = ()
    is_partial: bool = False
    translate: Translate | None = None
    question: str = ""

    @classmethod
    def of(
        cls,
        run: Run,
        title: str | None = None,
        labels: Mapping[Any, str] | None = None,
        translate: Translate | None = None,
    ) -> Self:
        summary, kept, sent = Summary(run), run.kept, run.analysis.columns
        given = summary.labels | _checked_labels(labels, run)
        names = {column: plain(label) for column, label in given.items()}
        asked = "; ".join(names[name] for name in sent if name in names)
        noun = (
            "group"
            if run.analysis.group_by
            else _noun_for([*sent, run.about.file_name, title, run.analysis.preset.name], asked)
        )
        facts = {
            "Source": run.about.file_name,
            "Survey question": asked,
            "Model": _MATCHER if run.analysis.uses_matcher else run.analysis.model.name,
            "Instructions": "" if run.analysis.uses_matcher else _instructions(run),
            "Cost": "" if run.analysis.uses_matcher else run.usage.cost_text(),
        }
        return cls(
            title=one_line(title or "") or asked or _title_for(run, noun),
            noun=noun,
            facts=[(name, text) for name, text in facts.items() if text],
            notes=summary.caveats,
            texts=[kept[name] for column in sent for name in matching(column, kept)],
            labels=names,
            groups=groups_of(run, summary.answers) if run.analysis.group_by else (),
            is_partial=bool(run.partial and run.about.source.get("limit")),
            translate=translate,
            question=asked,
        )


def _checked_labels(labels: Mapping[Any, str] | None, run: Run) -> dict[Hashable, str]:
    """Validate the user's display names for columns, and key them by the columns' exact names."""
    if not isinstance(labels, Mapping | None):
        raise ToolkitError(
            "labels must be a dict from column names to the names to show, as in "
            '{"q2": "Satisfaction with the service"}.'
        )
    columns, found = [*run.frame.columns, *run.analysis.columns], {}
    for name, label in (labels or {}).items():
        if not (same := matching(name, dict.fromkeys(columns))):
            raise unknown("column", name, columns)
        found[same[0]] = found[run.kept.get(same[0], same[0])] = label
    return found


def _noun_for(names: Sequence[Hashable], survey_question: str) -> str:
    text = " ".join(map(str, names)).lower()
    found = (noun for pattern, noun in _NOUNS.items() if re.search(pattern, text))
    return "answer" if survey_question else next(found, "comment")


def _title_for(run: Run, noun: str) -> str:
    if keys := run.analysis.group_by:
        return f"Summary by {series([words(key, within=True) for key in keys])}"
    name = run.about.file_name.rpartition(".")[0]
    return f"{words(name)}: what people say" if name else f"What the {noun}s say"


def _instructions(run: Run) -> str:
    return " ".join(run.analysis.preset.prompt.replace("{row_json}", "").split())
