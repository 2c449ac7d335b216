"""Defines `Question`: a prompt together with one field of the answer.

A "check" is a person's verdict on what the right answer for a row is. Checks are stored under the
`Question` that they were made for, so that later runs which ask the same thing can reuse them.
"""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from toolkit.digests import key_of
from toolkit.mentions import UNKNOWN, Layout
from toolkit.presets import Preset, held_by, items_of, values_of

Spec = dict[str, Any]

OTHER = "other"
CANNOT_TELL = "(can't tell)"
# A codebook's prompt has one of these instructions. They are part of every stored cache key.
CHOOSE_ONE_CODE = "Read the text, and choose the one code that best says what it is about."
LIST_EACH_CODE = (
    "Read the text, and list each code that it clearly mentions, once. Leave out the others."
)

_CODEBOOK_FIELDS = ("code", "codes", "mentions")
_LIMITS = ("type", "nullable", "min", "max", "max_items")
_SIZES = ("min_items", "min_length", "max_length")
_STORED_KEYS = (*_LIMITS, "description", "values", "origins", "quote", "required", *_SIZES)


@dataclass(frozen=True, eq=False)
class Question:
    """Identifies what a model was asked: the prompt, one answer field's name, and its schema.

    The schema, `spec`, must be safe to store, so it holds none of the respondents' words. The
    codes' examples are left out. Their definitions are replaced by hashes, which are enough to tell
    that a definition has changed.
    """

    prompt: str
    field: str
    spec: Spec

    @staticmethod
    def of(preset: Preset, field: str) -> "Question":
        """Build the `Question` for one answer field of a preset."""
        return Question.from_schema(preset.prompt, field, preset.schema.columns[field])

    @staticmethod
    def from_schema(prompt: str, field: str, spec: Spec) -> "Question":
        """Build a `Question` from a prompt, and an answer field's name and schema.

        `spec` is the field's entry in `expected_json`. Its examples are dropped, and its
        definitions are hashed.
        """
        return Question.from_text(json.dumps([prompt, field, _without_users_words(spec)]))

    @staticmethod
    @lru_cache(256)
    def from_text(text: str) -> "Question":
        """Rebuild a `Question` from the line of JSON that its `text` property gave."""
        return Question(*json.loads(text))

    @cached_property
    def text(self) -> str:
        """The question as one line of JSON, which is how it is stored."""
        return json.dumps([self.prompt, self.field, self.spec])

    @cached_property
    def layout(self) -> Layout | None:
        """How the field holds codes, tones and quotes. None if it holds something else."""
        return Layout.of(self.field, self.spec)

    @property
    def is_list(self) -> bool:
        return bool(self.spec["type"] == "array")

    @cached_property
    def codes(self) -> list[Any]:
        """The values of an enum or a boolean, or of a list of them. Empty for other fields."""
        return values_of(self._code_spec)

    @property
    def tones(self) -> list[Any]:
        return self.layout.tones if self.layout else []

    @cached_property
    def values(self) -> list[Any]:
        """The values that answers are counted under: the field's codes, and perhaps "(unknown)".

        "(unknown)" stands for null. It is included if the field is nullable, or is nested in an
        object.
        """
        may_be_null = self.spec.get("nullable") or "." in self.field
        return [*self.codes, UNKNOWN] if may_be_null else self.codes

    @cached_property
    def origins(self) -> dict[Any, set[str]]:
        """Map each of the field's values to the names that it had before any renaming.

        A code that was made by merging other codes has several original names.
        """
        recorded = self._code_spec.get("origins", {})
        return {v: set(recorded.get(str(v), [str(v).casefold()])) for v in self.values}

    def definition_digests(self, code: Any) -> set[str]:
        """Return a hash of each semicolon-separated clause of a code's definition.

        When codes are merged, the new definition has the clauses of all of them.
        """
        return set(self._code_spec.get("definitions", {}).get(str(code), "").split())

    def without_tones(self) -> "Question":
        """Return a copy of this question, with the tone (such as "negative") left out of `spec`.

        It is used to store reviews in which a person judged a row's codes, but not their tones. A
        question that has no tone is returned as it is.
        """
        if not self.layout or not self.tones:
            return self
        item = items_of(self.spec)
        parts = {k: v for k, v in item["properties"].items() if k != self.layout.keys["tone"]}
        spec = self.spec | {"items": item | {"properties": parts}}
        return Question(self.prompt, self.field, spec)

    def accepts_checks_of(self, other: "Question") -> bool:
        """Whether rows that a person reviewed for `other` count as reviewed for this question.

        They do if both ask the same thing. The prompts may differ in spacing, tones and quotes may
        be turned on or off, and a codebook may be edited as long as half of its codes remain. They
        do not if `other` allowed only one code for a row, and this question allows several.
        """
        if self._meaning != other._meaning or not self._shares_half_its_codes(other):
            return False
        return other._allows_several or not self._allows_several

    def could_import_checks_of(self, other: "Question") -> bool:
        """Return whether to offer the user to copy the reviews made for `other` to this question.

        That is so if both answer fields have the same name and type, or both come from codebooks.
        """
        if self._is_from_codebook and other._is_from_codebook:
            return True
        return self.field == other.field and self.spec["type"] == other.spec["type"]

    def is_comparable(self, other: "Question") -> bool:
        """Return whether the percentages of answers to this question and `other` can be compared.

        They can if both have the same prompt, field, codes and definitions of the codes.
        """
        return (
            self.field == other.field
            and self.accepts_checks_of(other)
            and other.accepts_checks_of(self)
            and set(self.values) == set(other.values)
            and all(self.definition_digests(c) == other.definition_digests(c) for c in self.codes)
        )

    def codes_in(self, value: Any) -> list[Any]:
        """List the codes in `value`, which is one row's answer from the model or from a reviewer.

        A single code gives a list of one, and None gives ["(unknown)"].
        """
        if not isinstance(value, list):
            return [UNKNOWN if value is None else value]
        return [mention.code for mention in self.layout.read(value)] if self.layout else value

    def agree(self, one: Any, other: Any) -> bool:
        """Whether two values are the same, ignoring the order of a list and any quotes."""
        return bool(self._comparable(one) == self._comparable(other))

    def without_quotes(self, value: Any) -> Any:
        """Return a person's answer for a row with each quote in it set to None, ready to be stored.

        Stored reviews hold none of the row's text. When one is read again, the quotes are taken
        from the model's answer.
        """
        if not self.layout or "quote" not in self.layout.keys or not isinstance(value, list):
            return value
        return [item | {self.layout.keys["quote"]: None} for item in value if item]

    def _comparable(self, value: Any) -> Any:
        if not self.codes or not isinstance(value, list):
            return UNKNOWN if value is None else value
        return {(m.code, m.tone) for m in self.layout.read(value)} if self.layout else set(value)

    def _shares_half_its_codes(self, other: "Question") -> bool:
        ours, theirs = (set().union(*each.origins.values()) - {OTHER} for each in (self, other))
        return 2 * len(ours & theirs) >= min(len(ours), len(theirs))

    @cached_property
    def _code_spec(self) -> Spec:
        return self.layout.spec_of("code") if self.layout else held_by(self.spec)

    @property
    def _allows_several(self) -> bool:
        return bool(self.layout and self.layout.several)

    @property
    def _is_from_codebook(self) -> bool:
        return self.field in _CODEBOOK_FIELDS and "origins" in self._code_spec

    @cached_property
    def _meaning(self) -> object:
        """Return a value that is equal for two questions if they ask the same thing.

        A codebook's list of codes is left out of it, since the codes are compared separately.
        """
        prompt = self.prompt.replace("{row_json}", "")
        if not self._is_from_codebook:
            return prompt.split(), self.field, _meaning_of(self.spec)
        prompt = prompt.replace(CHOOSE_ONE_CODE, "").replace(LIST_EACH_CODE, "")
        return prompt.split(), _description_of(self.spec), _description_of(self._code_spec)


def _without_users_words(spec: Spec) -> Spec:
    stored = {key: spec[key] for key in _STORED_KEYS if key in spec}
    if "definitions" in spec:
        stored["definitions"] = {code: _digests(text) for code, text in spec["definitions"].items()}
    if "items" in spec:
        stored["items"] = _without_users_words(spec["items"])
    if "properties" in spec:
        stored["properties"] = {k: _without_users_words(v) for k, v in spec["properties"].items()}
    return stored


def _digests(definition: str) -> str:
    """Hash each semicolon-separated clause of a definition, and join the hashes.

    Letter case, spacing and a final full stop are ignored.
    """
    parts = (" ".join(part.casefold().split()).rstrip(".") for part in definition.split(";"))
    return " ".join(sorted({str(key_of(part)) for part in parts if part}))


def _description_of(spec: Spec) -> list[str]:
    return str(spec.get("description", "")).split()


def _meaning_of(spec: Spec) -> Spec:
    """The parts of a field's schema that can change what the right answer is."""
    meaning = {key: spec.get(key) or None for key in _LIMITS}
    meaning["description"] = _description_of(spec)
    parts = spec.get("properties", {}).items()
    meaning["parts"] = {name: _meaning_of(part) for name, part in parts if not part.get("quote")}
    if spec["type"] == "array":
        meaning["items"] = _meaning_of(items_of(spec))
    if "origins" not in spec:
        definitions = spec.get("definitions", {})
        meaning["values"] = {v: definitions.get(str(v), "") for v in spec.get("values", ())}
    return meaning
