"""The values of an answer field as people type them, and as tables show them."""

import json
import re
from contextlib import suppress
from typing import Any

from toolkit.errors import ToolkitError, unknown
from toolkit.mentions import PARTS, UNKNOWN, Layout, Mention
from toolkit.presets import Schema
from toolkit.question import CANNOT_TELL, Question
from toolkit.tables import as_text, matching, plain_value

NO_VALUES = "(none)"
_YES_OR_NO = {"yes": True, "y": True, "1": True, "no": False, "n": False, "0": False}
_QUOTE = re.compile(r": “.*”")
_CODE_AND_TONE = re.compile(r"(.*)\((.*)\)\s*")


def parse_value(question: Question, typed: object, answer: Any = None) -> Any:
    """Turn what a person typed into a value of the field, or raise an error that says why not.

    A mention that is typed without a tone keeps the tone that it has in `answer`.
    """
    given = plain_value(typed)
    if isinstance(given, str) and not matching(given, question.codes):
        if given.strip("() ").casefold().replace("’", "'") == CANNOT_TELL.strip("()"):
            return CANNOT_TELL
        if given == UNKNOWN and UNKNOWN in question.values:
            return UNKNOWN
    if not question.codes:
        return _parse_open_value(question, given)
    if not question.is_list:
        return _one_of(question.values, given, question.field)
    items = _split_list(given, question.codes)
    if layout := question.layout:
        known = layout.read(answer)
        return layout.write([m for item in items for m in _parse_mention(layout, item, known)])
    return list(dict.fromkeys(_one_of(question.codes, item, question.field) for item in items))


def as_cell(value: Any) -> Any:
    """Format an answer for a cell of a table.

    A list of mentions becomes text with a line for each, such as: late (negative): “a week”. A
    list of texts loses its nulls, such as rejected quotes. Any other value is unchanged.
    """
    if not isinstance(value, list) or not value:
        return value
    if all(isinstance(item, dict) and {"code"} <= item.keys() <= {*PARTS} for item in value):
        return "\n".join(_mention_line(Mention(**item)) for item in value)
    if all(isinstance(item, str | None) for item in value):
        return [item for item in value if item is not None]
    return value


def _mention_line(mention: Mention) -> str:
    quote = " ".join(str(mention.quote or "").split())
    tone = f" ({mention.tone})" if mention.tone else ""
    return f"{mention.code}{tone}: “{quote}”" if quote else f"{mention.code}{tone}"


def _split_list(given: Any, codes: list[Any]) -> list[Any]:
    """Turn what a person typed for a list field into a list of items.

    Text is read as JSON if it is a JSON list. Otherwise it is split at line ends, semicolons and
    commas, except that a piece which is the name of one of the `codes` is kept whole.
    """
    if not isinstance(given, str):
        return given if isinstance(given, list) else [] if given is None else [given]
    with suppress(ValueError):
        if isinstance(items := json.loads(given), list):
            return items
    pieces = [_QUOTE.sub("", given)]
    for separator in "\n;,":
        splits = ([p] if _is_one_code(p, codes) else p.split(separator) for p in pieces)
        pieces = [piece.strip() for split in splits for piece in split]
    return [piece for piece in pieces if piece not in ("", NO_VALUES)]


def _is_one_code(text: str, codes: list[Any]) -> bool:
    with_tone = _CODE_AND_TONE.fullmatch(text)
    return bool(matching(text, codes) or (with_tone and matching(with_tone[1], codes)))


def _parse_mention(layout: Layout, item: Any, known: list[Mention]) -> list[Mention]:
    """Parse one typed item, such as "delivery (negative)", into mentions.

    If no tone was typed, the code keeps the tones that it has in the `known` mentions.
    """
    code, tone = item, None
    if isinstance(item, dict):
        code = item.get(layout.keys.get("code"), item.get("code"))
        tone = item.get(layout.keys.get("tone"), item.get("tone"))
    elif layout.tones and not matching(item, layout.codes):
        with_tone = _CODE_AND_TONE.fullmatch(str(item))
        code, tone = with_tone.groups() if with_tone else (item, None)
    code = _one_of(layout.codes, code, layout.column)
    if tone and layout.tones:
        return [Mention(code, _one_of(layout.tones, tone, "tone"))]
    return [Mention(code, m.tone) for m in known if m.code == code] or [Mention(code)]


def _parse_open_value(question: Question, given: Any) -> Any:
    """Parse and validate a typed value for a field without codes, such as a number or a date."""
    kind, field = question.spec["type"], question.field
    if question.is_list:
        given = _split_list(given, [])
    elif kind == "string" and given is not None:
        given = as_text(given)
    elif kind == "datetime" and re.fullmatch(r"\d{4}-\d\d-\d\d", str(given)):
        given += "T00:00:00"
    checked = Schema({field: question.spec}).check({field: given})
    if checked.answer is None:
        raise ToolkitError(" ".join(checked.errors))
    return UNKNOWN if given is None else checked.answer[field]


def _one_of(values: list[Any], given: Any, field: str) -> Any:
    if values[0] is True:
        given = _YES_OR_NO.get(str(given).strip().casefold(), given)
    if given is None and UNKNOWN in values:
        return UNKNOWN
    found = matching(given, values)
    if len(found) != 1 or given is None:
        raise unknown(f"{field} value", "" if given is None else given, values)
    return found[0]
