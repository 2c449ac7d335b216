"""Edits of a list of codes, one code at a time, as someone makes them who checks a row."""

from collections.abc import Sequence
from typing import Any

from toolkit.mentions import Mention
from toolkit.question import Question


def toggled(question: Question, value: list[Any], code: Any) -> list[Any]:
    """The list without the code if it had it, or else with it. A new code gets the last tone."""
    had = code in question.codes_in(value)
    return with_tones(question, value, code, [] if had else question.tones[-1:] or [None])


def with_tones(question: Question, value: list[Any], code: Any, tones: Sequence[Any]) -> list[Any]:
    """The list with one mention of the code for each of these tones. No tones remove the code."""
    layout = question.layout
    mentions = layout.read(value) if layout else [Mention(item) for item in value]
    others = [mention for mention in mentions if mention.code != code]
    if tones and question.spec.get("max_items") == 1:
        others = []
    edited = [*others, *(Mention(code, tone) for tone in tones)]
    if not layout:
        return [mention.code for mention in edited]
    return list(layout.write(edited))


def tones_of(question: Question, value: list[Any], code: Any) -> list[Any]:
    """The tones with which a list mentions a code, in the question's order."""
    mentions = question.layout.read(value) if question.layout else []
    given = {mention.tone for mention in mentions if mention.code == code}
    return [tone for tone in question.tones if tone in given]


def tone_choices(question: Question) -> list[list[Any]]:
    """Each tone alone, and praise together with a complaint where a row can have both."""
    both = [tone for tone in question.tones if str(tone).lower() in ("positive", "negative")]
    allows_both = len(both) == 2 and question.spec.get("max_items") != 1
    return [[tone] for tone in question.tones] + [both] * allows_both
