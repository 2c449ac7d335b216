"""Read a model's reply: return a valid answer, or the errors to send back to the model."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from toolkit.config import unique_keys
from toolkit.presets.fields import Spec, expectation, items_of, literal, required_in

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator, ValidationError

Cells = Sequence[Mapping[str, Any]]

_MOST_ERRORS = 20
_OPENING = re.compile(r"""\{\s*(["']|\w+\s*:)""")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_BROKEN = re.compile("[\0\ud800-\udfff]")
_MARKS = str.maketrans(
    dict.fromkeys('"`\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb\u2039\u203a\u02bc\xb4', "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\xad\u200b\u200e\u200f\ufeff\ufe0f", "")
)


class Checked(NamedTuple):
    """The outcome of validation. If the reply is invalid, `answer` is None and `errors` say why."""

    answer: dict[str, Any] | None
    errors: list[str]
    warnings: list[str]


def parse(reply: str) -> Any:
    """Extract the JSON object from a reply, skipping any <think> block, prose or code fence.

    Raises ValueError if the reply has no object, or several different ones.
    """
    text = reply.strip().removeprefix("\ufeff")
    # Some chat templates open the think block themselves, so a reply may only close it.
    if not text.startswith(("{", "```")) and "</think>" in text:
        text = text.partition("</think>")[2].strip()
    if "<think>" in text.partition("{")[0]:
        raise ValueError("it ends inside its <think> block")
    decoder, found, end = json.JSONDecoder(object_pairs_hook=unique_keys), [], 0
    try:
        while not re.match(r"\[\s*\{", text) and (opening := _OPENING.search(text, end)):
            value, end = decoder.raw_decode(text, opening.start())
            found.append(value)
        if len(found) > 1 and len({json.dumps(value, sort_keys=True) for value in found}) > 1:
            raise ValueError("it holds several different objects")
        return found[-1] if found else decoder.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _explain(error: "ValidationError", spec: Spec) -> str:
    """Reword a JSON Schema error as a sentence that tells the model what to correct."""
    while error.context:
        error = error.context[0]  # for a nullable field, skip the error "is not null"
    path, value = "", cast(Any, error.instance)
    for step in error.absolute_path:
        in_array = spec["type"] == "array"
        spec = items_of(spec) if in_array else spec["properties"][step]
        path += f"[{step}]" if in_array else f".{step}"
    if error.validator == "required":
        absent = [f"{path}.{name}"[1:] for name in required_in(spec) if name not in value]
        return f"Missing: {', '.join(absent)}."
    found = _shown(value)
    if error.validator in ("minLength", "maxLength", "minItems", "maxItems"):
        found = f"{len(value)} {'characters' if isinstance(value, str) else 'items'}"
    return f"{path[1:] or 'The answer'} must be {expectation(spec)}; got {found}."


@dataclass
class Reading:
    """Validates one answer from a model, collecting `errors` and `warnings`.

    It first puts the fields in the schema's order and normalises their values. It also finds errors
    that JSON Schema cannot express, such as a quote that does not occur in the input rows `cells`.
    On the `last_try`, such a quote gives only a warning.
    """

    cells: Cells | None
    last_try: bool
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def check(self, value: Any, root: Spec, validator: "Draft202012Validator") -> Checked:
        answer = self._tidy(value, root, "")
        errors = self.errors or [_explain(error, root) for error in validator.iter_errors(answer)]
        notes = (list(dict.fromkeys(texts))[:_MOST_ERRORS] for texts in (errors, self.warnings))
        return Checked(None if errors else answer, *notes)

    def _tidy(self, value: Any, spec: Spec, path: str) -> Any:
        if "quote" in spec and self.cells is not None:
            return self._quote(value, spec, path, self.cells)
        if isinstance(value, dict) and spec["type"] == "object":
            return self._object(value, spec, path)
        if isinstance(value, list) and spec["type"] == "array":
            return [self._tidy(item, items_of(spec), f"{path}[]") for item in value]
        if isinstance(value, dict | list):
            return type(value)()  # its type is wrong, so its contents do not matter
        if isinstance(value, str) and _BROKEN.search(value):
            self.errors.append(f"{path[1:]} holds a garbled character. Write letters as they are.")
        elif isinstance(value, float) and not math.isfinite(value):
            self.errors.append(f"{path[1:]} must be {expectation(spec)}; got {_shown(value)}.")
        elif isinstance(value, int) and value.bit_length() > 1023:
            self.errors.append(f"{path[1:]} is too large a number.")
        return _normalised(value, spec)

    def _object(self, value: dict[str, Any], spec: Spec, path: str) -> dict[str, Any]:
        fields, required = spec["properties"], required_in(spec)
        extra = (f"{path}.{key}"[1:] for key in value if key not in fields)
        self.warnings += [f"Dropped the extra key {_shown(key)}." for key in extra]
        keeps_null = {name for name in fields if name in required or "nullable" in fields[name]}
        value = {name: v for name, v in value.items() if v is not None or name in keeps_null}
        given = (name for name in fields if name in value)
        return {name: self._tidy(value[name], fields[name], f"{path}.{name}") for name in given}

    def _quote(self, value: Any, spec: Spec, path: str, cells: Cells) -> str | None:
        if value in (None, "") and "nullable" in spec:
            return None
        text, longest = value if isinstance(value, str) else "", spec.get("max_length", math.inf)
        _, own = find_quote(text, cells, cut=len(text) == longest) or (0, "")
        if own and spec.get("min_length", 0) <= len(own) <= longest and not _BROKEN.search(own):
            return own
        got = f"{len(own)} characters" if own else f"{_shown(value)}, which is not in the data"
        if self.last_try:
            self.warnings.append(f"{path[1:]} is left empty: the model gave no exact quote.")
        else:
            self.errors.append(f"{path[1:]} must be {expectation(spec)}; got {got}.")
        return None


def _normalised(value: Any, spec: Spec) -> Any:
    """Correct harmless slips, such as "4" for 4, or "Positive" for the value "positive"."""
    kind = spec["type"]
    is_numeral = isinstance(value, str) and _NUMBER.fullmatch(value.strip())
    if is_numeral and kind in ("integer", "number"):
        value = json.loads(value.strip())
    if isinstance(value, float) and kind in ("integer", "enum") and value.is_integer():
        value = int(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.strip().lower(), value)
    if kind == "enum" and type(value) in (str, int) and value not in spec["values"]:
        said = _plain(str(value))
        alike = [listed for listed in spec["values"] if _plain(str(listed)) == said]
        return alike[0] if len(alike) == 1 else value
    return value


def quotes_in(value: Any, spec: Spec) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from quotes_in(inner, spec["properties"][name])
    elif isinstance(value, list):
        for item in value:
            yield from quotes_in(item, items_of(spec))
    elif value and "quote" in spec:
        yield value


def find_quote(quote: str, cells: Cells, *, cut: bool = False) -> tuple[int, str] | None:
    """Search the rows `cells` for a quote, ignoring case, spacing and typographic marks.

    Returns the position of the first row that contains it, and the quote exactly as that row spells
    it. Returns None if no row does. `cut` says that the quote was truncated at a length limit, so
    it may end in the middle of a word.
    """
    plain = _plain(quote, "")
    for words in filter(None, dict.fromkeys([plain, plain.strip("'.,;:!?")])):
        for number, row in enumerate(cells):
            texts = (str(cell) for cell in row.values() if cell is not None)
            for text in (text for text in texts if words in _plain(text, "")):
                if own := next(_passages(words, text, cut), None):
                    return number, own
    return None


def _passages(words: str, text: str, cut: bool) -> Iterator[str]:
    pieces = [_plain(character, "") for character in text]
    origins = [at for at, piece in enumerate(pieces) for _ in piece]
    for match in re.finditer(f"(?={re.escape(words)})", "".join(pieces)):
        start, end = origins[match.start()], origins[match.start() + len(words) - 1] + 1
        if not _in_a_word(text, start) and (cut or not _in_a_word(text, end)):
            yield text[start:end]


def _in_a_word(text: str, at: int) -> bool:
    """Whether position `at` is inside a word, as before the "helpful" of "unhelpful"."""
    pair = text[at - 1 : at + 2].translate(_MARKS).replace("n't", "nt")[:2] if at else ""
    return len(pair) == 2 and all(c.isdigit() or c.lower() != c.upper() for c in pair)


def _plain(text: str, space: str = " ") -> str:
    return space.join(unicodedata.normalize("NFKD", text.translate(_MARKS)).casefold().split())


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = _BROKEN.sub("\ufffd", literal(value))
    return text if len(text) <= 80 else f"{text[:77]}..."
