"""Adds, removes or changes the tone of one code in a row's list of codes, during a review."""

from collections.abc import Sequence
from typing import Any

from toolkit.mentions import Mention
from toolkit.question import Question


def toggled(question: Question, value: list[Any], code: Any) -> list[Any]:
    """Return a row's list of codes with `code` removed if it was there, or else added.

    If the field has tones, an added code gets the last tone that the field lists.
    """
    had = code in question.codes_in(value)
    return with_tones(question, value, code, [] if had else question.tones[-1:] or [None])


def with_tones(question: Question, value: list[Any], code: Any, tones: Sequence[Any]) -> list[Any]:
    """Return a row's list of codes, with `code` mentioned once for each of `tones`.

    If `tones` is empty, the code is removed.
    """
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
    """Return the tones, such as "negative", that `code` has in a row's list of mentions `value`.

    They come in the order in which the field's schema lists its tones.
    """
    mentions = question.layout.read(value) if question.layout else []
    given = {mention.tone for mention in mentions if mention.code == code}
    return [tone for tone in question.tones if tone in given]


def tone_choices(question: Question) -> list[list[Any]]:
    """List the sets of tones that a reviewer can choose from for one code.

    Each tone alone is one choice. If a row may have several mentions, positive and negative
    together is another.
    """
    both = [tone for tone in question.tones if str(tone).lower() in ("positive", "negative")]
    allows_both = len(both) == 2 and question.spec.get("max_items") != 1
    return [[tone] for tone in question.tones] + [both] * allows_both
