"""Combines the reports (briefs) of several survey questions into one."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolkit.reporting.brief import (
    WHAT_CHANGED,
    WHAT_COMES_UP,
    WHAT_TO_FIX,
    Block,
    Brief,
    Headline,
    Headlines,
    Note,
    Overview,
    Section,
    Sentence,
)
from toolkit.reporting.names import series

_DRAFT = "Draft: "


class _Part(NamedTuple):
    name: str
    brief: Brief


def combined(title: str, briefs: Mapping[str, Brief], subtitle: str = "") -> Brief:
    """Combine the briefs of several survey questions. `briefs` is keyed by their display names.

    The opening summary has each question's main answer, and what changed. Each question's part then
    starts with its own summary, and all the appendices come last.
    """
    parts = [_Part(*each) for each in briefs.items()]
    overviews = [part.brief.overview for part in parts]
    is_draft = any(each.title.startswith(_DRAFT) for each in overviews)
    overview = Overview(
        _DRAFT * is_draft + title,
        subtitle or f"{len(parts)} question{'s' * (len(parts) != 1)}",
        " ".join(_warnings(parts)),
        [*(x for part in parts for x in _main_answer(part)), *_what_changed(parts)],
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


def _warnings(parts: list[_Part]) -> Iterator[str]:
    """Yield each distinct sentence of the questions' warnings once.

    If a sentence applies to only some of the questions, their names are added in brackets.
    """
    names: dict[str, list[str]] = {}
    for name, brief in parts:
        for sentence in filter(None, re.split(r"(?<=\.) ", brief.overview.warning)):
            names.setdefault(sentence, []).append(name)
    for sentence, some in names.items():
        yield sentence if len(some) == len(parts) else f"{sentence[:-1]} ({series(some)})."


def _what_changed(parts: list[_Part]) -> list[Headline]:
    """Return the "What changed?" headline of each survey question in which something changed.

    If nothing changed in any of them, return a single headline that says so.
    """
    answers = {
        name: headline
        for name, brief in parts
        for headline in brief.overview.headlines
        if headline.question == WHAT_CHANGED
    }
    news = {name: headline for name, headline in answers.items() if headline.where is not None}
    if not news:
        return [*answers.values()][:1]
    return [each._replace(question=f"{name}: what changed?") for name, each in news.items()]


def _main_answer(part: _Part) -> list[Headline]:
    headlines = part.brief.overview.headlines
    ranked = sorted(headlines, key=lambda each: each.question not in (WHAT_TO_FIX, WHAT_COMES_UP))
    return [headline._replace(question=part.name) for headline in ranked[:1]]


def _sections(part: _Part) -> list[Section]:
    overview = part.brief.overview
    blocks: list[Block] = [Note(overview.subtitle), Headlines(overview.headlines)]
    own = [section for section in part.brief.sections if section.role != "appendix"]
    return [Section("Question", part.name, blocks, "question"), *own]
