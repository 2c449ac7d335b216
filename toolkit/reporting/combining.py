"""One brief of several questions, each with its own part."""

from collections.abc import Mapping
from typing import NamedTuple

from toolkit.reporting.brief import (
    Block,
    Brief,
    Headline,
    Headlines,
    Note,
    Overview,
    Section,
    Sentence,
)

_DRAFT = "Draft: "
_FIRST_QUESTIONS = ("What should we fix first?", "What comes up most?")


class _Part(NamedTuple):
    name: str
    brief: Brief


def combined(title: str, briefs: Mapping[str, Brief], subtitle: str = "") -> Brief:
    """Join the briefs of some questions, which are given by the names that readers are to see.

    The first screen has each question's main answer. Each question then opens with its own first
    screen, and all the appendices come last.
    """
    parts = [_Part(*each) for each in briefs.items()]
    overviews = [part.brief.overview for part in parts]
    is_draft = any(each.title.startswith(_DRAFT) for each in overviews)
    warnings = {each.warning for each in overviews}
    overview = Overview(
        _DRAFT * is_draft + title,
        subtitle or f"{len(parts)} question{'s' * (len(parts) != 1)}",
        warnings.pop() if len(warnings) == 1 else _warnings_by_question(parts),
        [headline for part in parts for headline in _main_answer(part)],
        [f"{name}: {caveat}" for name, brief in parts for caveat in brief.overview.caveats],
        [Sentence.of(f"{name}: ", x) for name, brief in parts for x in brief.overview.remarks],
    )
    body = [section for part in parts for section in _sections(part)]
    appendix = [
        section._replace(topic=f"{name}: {section.topic.lower()}")
        for name, brief in parts
        for section in brief.sections
        if section.role == "appendix"
    ]
    return Brief(overview, [*body, *appendix])


def _warnings_by_question(parts: list[_Part]) -> str:
    names: dict[str, list[str]] = {}
    for name, brief in parts:
        names.setdefault(brief.overview.warning, []).append(name)
    return " ".join(f"{', '.join(some)}: {text}" for text, some in names.items() if text)


def _main_answer(part: _Part) -> list[Headline]:
    headlines = part.brief.overview.headlines
    ranked = sorted(headlines, key=lambda each: each.question not in _FIRST_QUESTIONS)
    return [headline._replace(question=part.name) for headline in ranked[:1]]


def _sections(part: _Part) -> list[Section]:
    overview = part.brief.overview
    blocks: list[Block] = [Note(overview.subtitle), Headlines(overview.headlines)]
    own = [section for section in part.brief.sections if section.role != "appendix"]
    return [Section("Question", part.name, blocks, "question"), *own]
