"""The question that a check belongs to, and its values: as typed, as shown, and after an edit."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from toolkit.counting import UNKNOWN
from toolkit.errors import ToolkitError, unknown
from toolkit.presets import Preset, Schema, held_by, items_of, values_of
from toolkit.tables import as_text, matching, plain_value

CANNOT_TELL, NO_VALUES = "(can't tell)", "(none)"
_YES_OR_NO = {"yes": True, "y": True, "1": True, "no": False, "n": False, "0": False}
_PARTS = {"code", "tone", "quote"}
_QUOTE, _TONE = re.compile(r": “.*”"), re.compile(r"(.*)\((.*)\)\s*")


@dataclass(frozen=True, eq=False)
class Wording:
    """A prompt, and one field of its answer."""

    prompt: str
    field: str
    spec: dict[str, Any]

    @staticmethod
    def of(preset: Preset, field: str) -> "Wording":
        return Wording.read(json.dumps([preset.prompt, field, preset.schema.columns[field]]))

    @staticmethod
    @lru_cache(256)
    def read(text: str) -> "Wording":
        return Wording(*json.loads(text))

    @cached_property
    def text(self) -> str:
        return json.dumps([self.prompt, self.field, self.spec])

    @property
    def several(self) -> bool:
        return bool(self.spec["type"] == "array")

    @cached_property
    def parts(self) -> dict[str, Any]:
        """If the field is a list of mentions, their code, tone and quote."""
        parts = items_of(self.spec).get("properties", {})
        return parts if "code" in parts and parts.keys() <= _PARTS else {}

    @cached_property
    def codes(self) -> list[Any]:
        """All that the field can be or hold, if that is a closed list."""
        return values_of(self._enum)

    @property
    def tones(self) -> list[Any]:
        return values_of(self.parts.get("tone", {}))

    @cached_property
    def values(self) -> list[Any]:
        """The codes, and null if the field or an object around it may be that."""
        return self.codes + [UNKNOWN] * bool(self.spec.get("nullable") or "." in self.field)

    def asks_the_same(self, other: "Wording") -> bool:
        """Spelling makes no other question, and nor does an edit that keeps half of a codebook."""
        ours, theirs = (set().union(*w._origins.values()) - {"other"} for w in (self, other))
        overlap = 2 * len(ours & theirs) >= min(len(ours), len(theirs))
        return overlap and self._meaning == other._meaning

    def is_comparable(self, other: "Wording") -> bool:
        """Whether a change in the shares is one in the rows: no code came, went or was renamed."""
        return self.asks_the_same(other) and set(self.values) == set(other.values)

    def parse(self, given: object, answer: Any = None) -> Any:
        """A value as a person may type it. A mention without a tone keeps that of `answer`."""
        given = plain_value(given)
        if isinstance(given, str) and not matching(given, self.codes):
            if given.strip("() ").casefold().replace("’", "'") == CANNOT_TELL.strip("()"):
                return CANNOT_TELL
            if given == UNKNOWN and UNKNOWN in self.values:
                return UNKNOWN
        if not self.codes:
            return self._parse_open(given)
        if not self.several:
            return _one_of(self.values, given, self.field)
        if self.parts:
            items = [self._parse_mention(item, answer) for item in self._items(given)]
        else:
            items = [_one_of(self.codes, item, self.field) for item in self._items(given)]
        if len(items := self._whole(items, answer)) > 1 and self.spec.get("max_items") == 1:
            raise ToolkitError(f"{self.field} takes one value, not {len(items)}.")
        return items

    def carried(self, value: Any, old: "Wording", answer: Any = None) -> Any:
        """What a check made for `old` means here, beside this `answer`; None if it cannot stand."""
        if value in (None, CANNOT_TELL) or old.text == self.text:
            return value
        if old.spec["type"] != self.spec["type"] or (self.tones and not old.tones):
            return None
        if not self.codes:
            return value
        names, new = _renaming(old, self)
        if bool(old.parts) != bool(self.parts) or new.intersection(self.codes_in(answer)):
            return None
        if not isinstance(value, list):
            return names.get(value)
        pairs = zip(value, self.codes_in(value), strict=True)
        kept = [(item, names[code]) for item, code in pairs if code in names]
        if (value and not kept) or any(code is None for _, code in kept):
            return None
        return self._whole([i | {"code": c} if self.parts else c for i, c in kept], answer)

    def codes_in(self, value: Any) -> list[Any]:
        if not isinstance(value, list):
            return [UNKNOWN if value is None else value]
        return [item and item["code"] for item in value] if self.parts else value

    def agree(self, one: Any, other: Any) -> bool:
        """Whether two values are the same, whatever their order and their quotes."""
        return bool(self._gist(one) == self._gist(other))

    def _gist(self, value: Any) -> Any:
        if not self.codes or not isinstance(value, list):
            return UNKNOWN if value is None else value
        return {(i["code"], i.get("tone")) if isinstance(i, dict) else i for i in value}

    def _whole(self, items: list[Any], answer: Any) -> list[Any]:
        """Without repeats. Quotes are the model's, which were found in the row."""
        if not self.parts:
            return list(dict.fromkeys(items))
        quoted = [item | {"quote": _part(answer, item["code"], "quote")} for item in items]
        distinct = {(item["code"], item.get("tone")): item for item in quoted}
        return [{part: item.get(part) for part in self.parts} for item in distinct.values()]

    def _items(self, given: Any) -> list[Any]:
        """Text is cut at line ends, semicolons and commas, but not inside a code's name."""
        if not isinstance(given, str):
            return given if isinstance(given, list) else [] if given is None else [given]
        with suppress(ValueError):
            if isinstance(listed := json.loads(given), list):
                return listed
        pieces = [_QUOTE.sub("", given)]
        for mark in "\n;,":
            cuts = ([p] if self._is_one(p) else p.split(mark) for p in pieces)
            pieces = [piece.strip() for cut in cuts for piece in cut]
        return [piece for piece in pieces if piece not in ("", NO_VALUES)]

    def _is_one(self, text: str) -> bool:
        toned = _TONE.fullmatch(text)
        return bool(matching(text, self.codes) or (toned and matching(toned[1], self.codes)))

    def _parse_mention(self, item: Any, answer: Any) -> dict[str, Any]:
        if not isinstance(item, dict):
            toned = self.tones and not matching(item, self.codes) and _TONE.fullmatch(str(item))
            item = {"code": toned[1], "tone": toned[2]} if toned else {"code": item}
        code = _one_of(self.codes, item.get("code"), self.field)
        tone = item.get("tone") or _part(answer, code, "tone")
        tone = _one_of(self.tones, tone, "tone") if tone and self.tones else None
        return {"code": code, "tone": tone}

    def _parse_open(self, given: Any) -> Any:
        if self.several:
            given = self._items(given)
        elif self.spec["type"] == "string" and given is not None:
            given = as_text(given)
        elif self.spec["type"] == "datetime" and re.fullmatch(r"\d{4}-\d\d-\d\d", str(given)):
            given += "T00:00:00"
        checked = Schema({self.field: self.spec}).check({self.field: given})
        if checked.answer is None:
            raise ToolkitError(" ".join(checked.errors))
        return UNKNOWN if given is None else checked.answer[self.field]

    @cached_property
    def _enum(self) -> dict[str, Any]:
        return dict(self.parts.get("code", held_by(self.spec)))

    @cached_property
    def _origins(self) -> dict[Any, set[str]]:
        """The names that each code was born with."""
        born = self._enum.get("origins", {})
        return {v: set(born.get(str(v), [str(v).casefold()])) for v in self.values}

    @cached_property
    def _meaning(self) -> object:
        return self.prompt.replace("{row_json}", "").split(), self.field, _meaning(self.spec)


def as_cell(value: Any) -> Any:
    """A value as a table shows it. Each mention gets a line: late (negative): “two weeks”."""
    if not isinstance(value, list) or not value:
        return value
    if all(isinstance(item, dict) and {"code"} <= item.keys() <= _PARTS for item in value):
        return "\n".join(map(_mention_line, value))
    return value


def _mention_line(mention: dict[str, Any]) -> str:
    tone, quote = mention.get("tone"), " ".join(str(mention.get("quote") or "").split())
    return f"{mention['code']}{f' ({tone})' if tone else ''}{f': “{quote}”' if quote else ''}"


def _part(mentions: Any, code: Any, part: str) -> Any:
    found = (m.get(part) for m in mentions or () if isinstance(m, dict) and m["code"] == code)
    return next(found, None)


def _one_of(values: list[Any], given: Any, field: str) -> Any:
    if values[0] is True:
        given = _YES_OR_NO.get(str(given).strip().casefold(), given)
    if given is None and UNKNOWN in values:
        return UNKNOWN
    if len(found := matching(given, values)) != 1 or given is None:
        raise unknown(f"{field} value", "" if given is None else given, values)
    return found[0]


def _meaning(spec: dict[str, Any]) -> dict[str, Any]:
    """All in a field that can change what the right answer is."""
    meaning = {
        key: spec.get(key) or None for key in ("type", "nullable", "min", "max", "max_items")
    }
    meaning["description"] = spec.get("description", "").split()
    parts = spec.get("properties", {}).items()
    meaning["parts"] = {name: _meaning(part) for name, part in parts if not part.get("quote")}
    if spec["type"] == "array":
        meaning["items"] = _meaning(items_of(spec))
    if "origins" not in spec:
        defined = spec.get("definitions", {})
        meaning["values"] = {v: defined.get(str(v), "").split() for v in spec.get("values", ())}
    return meaning


@lru_cache(256)
def _renaming(old: Wording, new: Wording) -> tuple[dict[Any, Any], set[Any]]:
    """What each old value is now (None if it was split), and the values that are new."""
    heirs = {origin: value for value, origins in new._origins.items() for origin in origins}
    names = {}
    for value, origins in old._origins.items():
        found = {heirs[origin] for origin in origins if origin in heirs}
        if new._origins.get(value) == origins:
            names[value] = value
        elif found:
            names[value] = found.pop() if len(found) == 1 else None
    return names, set(new.values) - set(names.values())
