"""Turns a person's edits of an export's 0/1 columns, one for each code, into corrected answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from toolkit.checks.values import parse_value
from toolkit.counting import Variable
from toolkit.errors import ToolkitError
from toolkit.mentions import UNKNOWN, Layout, Mention
from toolkit.question import Question


class Flip(NamedTuple):
    """A cell of an export that a person changed from 0 to 1, or from 1 to 0.

    The cell is in the column that says whether a row has this `value` of this `field`.
    """

    field: Variable
    value: Any
    is_now_one: bool

    @property
    def column(self) -> str:
        return f"{self.field.name}={self.value}"


def names_a_code(flip: Flip) -> bool:
    """Whether an edited 0/1 cell is in the column of one code, so that the edit can be applied.

    It is False for the column of a tone, or of a net (a heading that groups several codes).
    """
    field = flip.field
    return not (field.nets or field.tone_column) and (field.part == "code" or not field.keys)


def with_flips(question: Question, final: Any, flips: Sequence[Flip]) -> Any:
    """Return a row's value `final`, changed to match a person's edits of its 0/1 cells.

    An edit in the column of a tone or a net (a group of codes) does not say which code is meant, so
    it is ignored. If all the row's edits are of that kind, an error is raised.
    """
    if not (usable := list(filter(names_a_code, flips))):
        raise ToolkitError(
            "This 0/1 cell was edited, but the column of a net or a tone does not say which code "
            "it is for. Undo that edit, and "
            f"edit {flips[0].field.tone_column or flips[0].field.column} instead."
        )
    if codes := [flip.value for flip in usable if not flip.field.tone]:
        final = _with_codes_flipped(question, final, codes)
    if not (toned := [flip for flip in usable if flip.field.tone]) or not question.layout:
        return final
    mentions = question.layout.read(final)
    for flip in toned:
        mentions = _with_tone_flipped(question.layout, mentions, flip)
    return question.layout.write(mentions)


def _with_codes_flipped(question: Question, final: Any, flipped: list[Any]) -> Any:
    had = [] if final is None else question.codes_in(final)
    added = [code for code in flipped if code not in had]
    if question.is_list and question.spec.get("max_items") != 1:
        return parse_value(question, [code for code in had if code not in flipped] + added, final)
    # With one code to a row, a new 1 replaces the old one, even if that was left standing.
    if len(added) > 1 or not (added or question.is_list or UNKNOWN in question.values):
        raise ToolkitError(f"{question.field} takes one value. Put a 1 in exactly one column.")
    return parse_value(question, added if question.is_list else next(iter(added), None), final)


def _with_tone_flipped(layout: Layout, mentions: list[Mention], flip: Flip) -> list[Mention]:
    """Apply an edit of a complaint or praise 0/1 cell to a row's mentions.

    If the cell was set to 0 and the code has no other tone, the code stays, with a neutral tone.
    """
    tones = {str(tone).lower(): tone for tone in layout.tones}
    own, other = ("negative", "positive")[:: 1 if flip.field.tone == "complaints" else -1]
    had = {str(mention.tone).lower() for mention in mentions if mention.code == flip.value}
    if not had and not flip.is_now_one:
        return mentions
    wanted = [own] * flip.is_now_one + [other] * bool(had & {other, "mixed"})
    changed = [Mention(flip.value, tones.get(tone)) for tone in wanted or ["neutral"]]
    return [*(mention for mention in mentions if mention.code != flip.value), *changed]
