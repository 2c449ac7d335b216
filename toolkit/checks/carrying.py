"""Translates people's stored checks into the current codes, after a codebook has been edited."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from toolkit.errors import ToolkitError
from toolkit.mentions import UNKNOWN, Mention
from toolkit.question import CANNOT_TELL, OTHER, Question
from toolkit.store.records import Entry


class Check(NamedTuple):
    """A person's check of one row, translated into the field's current codes and format.

    Attributes:
        value: The row's right value. None if the old check cannot be expressed in the current
            codes, so that the row must be checked again.
        unjudged: The codes that were added or redefined after the check. The check says nothing
            about them, so `value` includes them only if the model's answer does.
        tones_judged: False if the person checked only the codes, and not their tones (such as
            positive or negative). The tones in `value` are then the model's.
    """

    value: Any
    unjudged: tuple[Any, ...] = ()
    tones_judged: bool = True

    @property
    def is_current(self) -> bool:
        """Whether the check is usable, and no code was added or redefined since it was made."""
        return self.value is not None and not self.unjudged

    @property
    def changed_codes(self) -> tuple[Any, ...]:
        """The codes that were added or redefined since the check, to ask the person about.

        "other" is left out unless it is the only one, because whether it applies follows from
        whether any other code does.
        """
        return tuple(code for code in self.unjudged if code != OTHER) or self.unjudged


class CodeChanges(NamedTuple):
    """How a field's codes differ between an older version of its codebook and the current one.

    `names` maps each old code that still exists to its name today. `unjudged` lists the codes that
    were added or redefined, about which old checks say nothing.
    """

    names: dict[Any, Any]
    unjudged: tuple[Any, ...]


def carry(entry: Entry, question: Question, answer: Any = None) -> Check:
    """Translate a stored check into the codes and format that the answer field has now.

    `question` describes the field as it is now. Renamed and merged codes get their new names.
    Whatever the person never judged, such as new codes or tones, is taken from the model's
    `answer`.
    """
    old, value = Question.from_text(entry.made_for), entry.value
    if value == CANNOT_TELL:
        return Check(value)
    if not old.codes or not question.codes:
        is_same_kind = old.spec["type"] == question.spec["type"] and old.codes == question.codes
        return Check(value if is_same_kind else None)
    if value == UNKNOWN and old.is_list:
        return Check(value if UNKNOWN in question.values else None)
    names, unjudged = code_changes(old, question)
    checked, given = _mentions(old, value), _mentions(question, answer)
    renamed = [m._replace(code=names[m.code]) for m in checked if m.code in names]
    if not old.tones:
        renamed = [mention for m in renamed for mention in _mentions_of(m.code, given)]
    changed = [mention for mention in given if mention.code in unjudged and mention.code != OTHER]
    if _allows_several(question):
        mentions = [m for m in renamed if m.code not in unjudged] + changed
        mentions = _or_other(mentions, question, given) if checked else mentions
    elif len({m.code for m in renamed}) == 1 or (question.is_list and not checked):
        mentions = changed or renamed
    else:  # the checked code is gone, or the check lists several and names no main one
        return Check(None)
    if question.layout and not question.layout.can_hold(mentions):
        return Check(None)
    quoted = [mention._replace(quote=_quote_of(mention, given)) for mention in mentions]
    return Check(_cell(question, quoted), unjudged, bool(old.tones) or not question.tones)


def complete(entry: Entry, question: Question, answer: Any, applies: Mapping[Any, bool]) -> Any:
    """Update an old check with a person's yes or no for each added or redefined code.

    Returns the row's whole value. `applies` maps each of those codes to True or False.
    """
    earlier = _mentions(question, carry(entry, question, answer).value)
    given = _mentions(question, answer)
    added = [m for code, yes in applies.items() if yes for m in _mentions_of(code, given)]
    if _allows_several(question):
        kept = [m for m in earlier if m.code not in applies and m.code != OTHER]
        return _cell(question, _or_other(kept + added, question, given))
    if len({mention.code for mention in added}) > 1:
        raise ToolkitError(
            f"{question.field} takes one value, so only one of these can apply. "
            "Give True for at most one code."
        )
    if added:
        return _cell(question, added)
    as_checked = carry(entry, question).value
    if any(code in applies for code in question.codes_in(as_checked)):
        raise ToolkitError(
            "That was this row's checked code, so answering False would leave it with none. "
            "Record the right code in its place."
        )
    return as_checked


@lru_cache(256)
def code_changes(old: Question, new: Question) -> CodeChanges:
    """Compare two versions of an answer field, and return how its codes changed.

    The result gives each old code's current name, after any renaming or merging, and lists the
    codes that were added or redefined.
    """
    names = {value: heirs[0] for value in old.values if len(heirs := _heirs(value, old, new)) == 1}
    unjudged = []
    for value in new.values:
        sources = [source for source, name in names.items() if name == value]
        origins = set().union(*(old.origins[source] for source in sources))
        definition = set().union(*(old.definition_digests(source) for source in sources))
        if origins != new.origins[value] or definition != new.definition_digests(value):
            unjudged.append(value)
    # "Other" means none of the codes, so its meaning changes with any of theirs.
    if unjudged and OTHER in new.codes and OTHER not in unjudged:
        unjudged.append(OTHER)
    return CodeChanges(names, tuple(unjudged))


def _heirs(value: Any, old: Question, new: Question) -> list[Any]:
    """List the codes of `new` that an old code has become by renaming, merging or splitting."""
    if new.origins.get(value) == old.origins[value]:
        return [value]
    return [heir for heir, origins in new.origins.items() if origins & old.origins[value]]


def _allows_several(question: Question) -> bool:
    return question.layout.several if question.layout else question.is_list


def _mentions(question: Question, value: Any) -> list[Mention]:
    if question.layout:
        return question.layout.read(value)
    return [] if value is None else [Mention(code) for code in question.codes_in(value)]


def _cell(question: Question, mentions: list[Mention]) -> Any:
    if question.layout:
        return question.layout.write(mentions)
    codes = list(dict.fromkeys(mention.code for mention in mentions))
    return codes if question.is_list else codes[0]


def _mentions_of(code: Any, given: list[Mention]) -> list[Mention]:
    """Return the mentions in `given` that have this `code`.

    If there are none, return a list of one new mention of the code, with no tone or quote.
    """
    return [mention for mention in given if mention.code == code] or [Mention(code)]


def _or_other(mentions: list[Mention], question: Question, given: list[Mention]) -> list[Mention]:
    return _mentions_of(OTHER, given) if not mentions and OTHER in question.codes else mentions


def _quote_of(mention: Mention, given: list[Mention]) -> str | None:
    same_code = _mentions_of(mention.code, given)
    return next((m for m in same_code if m.tone == mention.tone), same_code[0]).quote
