"""Shows a language model its mistakes, and turns the advice that it writes into new prompts."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from toolkit.asking.chunks import Chunker, ListJob, Query, shortened, size_of
from toolkit.improving.significance import Codes
from toolkit.mentions import Layout
from toolkit.presets import Preset, find_quote, leaves, value_name, values_of
from toolkit.redact import redact

_CODES_IN_A_REQUEST, _MOST_REQUESTS = 12, 20
_MOST_CONFIRMED = 4  # rows shown for a code that the model got right
_NEW_EXAMPLES = 3  # for a code
_EXAMPLE_BYTES = range(8, 240)

_INSTRUCTIONS = """\
You maintain the codebook that a coder follows to answer `question` about a text. An expert has \
checked some of the coder's answers, and the expert is always right. For each entry of `to_improve`:
- `missed` are texts that have this code, though the coder did not give it.
- `wrongly_given` are texts to which the coder gave this code, though they do not have it.
- `confirmed` are texts to which the coder rightly gave it.

Work out how the expert uses each code, even where its name or definition suggests otherwise. Then \
write guidance that would make the coder agree with the expert on new texts. Describe the general \
pattern, not the single text. Keep what is true in `guidance_so_far`, and make sure that the \
confirmed texts still fit. Leave out names of people and other private details. Write in the \
language of the codebook. Give one entry for each code in `to_improve`.

{row_json}"""


class Lesson(NamedTuple):
    """A row that a person checked, from which the model can learn.

    `text` is the row's text with contact details hidden. `given` is the model's codes for it, and
    `right` is the person's.
    """

    text: str
    given: Codes
    right: Codes


class Advice(NamedTuple):
    """The guidance and examples to add to the prompt for one code.

    Each example was found in a row that a person checked as having that code.
    """

    guidance: str
    examples: list[str]


@dataclass(frozen=True)
class Field:
    """An enum or boolean field of a preset, whose codes can be given guidance and examples."""

    preset: Preset
    name: str

    @property
    def spec(self) -> dict[str, Any]:
        """The part of the field's schema that lists its codes, their definitions and examples."""
        return self._spec_in(self.preset.expected_json)

    def part(self, key: str, code: Any, default: Any = "") -> Any:
        """Return what the schema holds for `code` under `key`, or `default` if it has nothing.

        `key` is "definitions", "guidance" or "examples".
        """
        return self.spec.get(key, {}).get(value_name(code), default)

    def with_advice(self, advice: dict[Any, Advice], columns: Sequence[str]) -> "Field":
        """Return a copy of the field with each code's guidance and examples from `advice` added.

        `columns` names the input columns that the examples were quoted from. The names are stored
        in the schema, as the source of those examples.
        """
        fields = copy.deepcopy(self.preset.expected_json)
        spec = self._spec_in(fields)
        for code, (guidance, examples) in advice.items():
            name, old = value_name(code), self.part("examples", code, [])
            if guidance:
                spec.setdefault("guidance", {})[name] = guidance
            if new := [text for text in examples if text not in old][:_NEW_EXAMPLES]:
                spec.setdefault("examples", {})[name] = [*old, *new]
            if guidance or new:
                sources = spec.setdefault("sources", {}).setdefault(name, {})
                sources["examples"] = list(dict.fromkeys([*sources.get("examples", ()), *columns]))
        return Field(replace(self.preset, expected_json=fields), self.name)

    def tuned_on(self, marks: Iterable[str]) -> "Field":
        fields = copy.deepcopy(self.preset.expected_json)
        self._spec_in(fields)["tuned_on"] = " ".join(sorted(marks))
        return Field(replace(self.preset, expected_json=fields), self.name)

    def _spec_in(self, fields: dict[str, Any]) -> dict[str, Any]:
        field = next(spec for path, spec in leaves(fields) if ".".join(path) == self.name)
        layout = Layout.of(self.name, field)
        spec: dict[str, Any] = field.get("items", field)
        if layout and layout.keys:
            spec = spec["properties"][layout.keys["code"]]
        return spec


class Proposer:
    """Proposes better prompts for one field, by showing the model its mistakes in `lessons`."""

    def __init__(self, field: Field, lessons: list[Lesson], chunker: Chunker) -> None:
        self._field, self._lessons, self._chunker = field, lessons, chunker
        mistakes = Counter(code for lesson in lessons for code in lesson.given ^ lesson.right)
        codes = (code for code in values_of(field.spec) if mistakes[code])
        self.codes = sorted(codes, key=lambda code: -mistakes[code])
        self.job = ListJob(
            "read the mistakes",
            self.codes,
            self._evidence,
            self._query,
            _CODES_IN_A_REQUEST,
            _MOST_REQUESTS,
        )

    async def candidates(self, columns: Sequence[str]) -> list[Field]:
        """Return up to two new versions of the field to try out.

        One has the model's new guidance and examples, and the other has only the examples.

        The second is for models that learn from examples, but write poor guidance.
        """
        advice: dict[Any, Advice] = {}
        for codes, answer in await self._chunker.ask(self.job):
            said = {entry["code"]: entry for entry in reversed(answer["codes"])}
            advice |= {code: self._advice(code, said.get(value_name(code), {})) for code in codes}
        examples_only = {code: each._replace(guidance="") for code, each in advice.items()}
        fields = [self._field]
        for each in (advice, examples_only):
            if (field := self._field.with_advice(each, columns)) not in fields:
                fields.append(field)
        return fields[1:]

    def _advice(self, code: Any, said: dict[str, Any]) -> Advice:
        """Turn the model's suggestion `said` for one code into guidance and real examples.

        Suggested examples that are in no checked row are dropped. Short checked rows are added as
        further examples, starting with those in which the model missed the code.
        """
        having = [lesson for lesson in self._lessons if code in lesson.right]
        having.sort(key=lambda lesson: code in lesson.given)
        cells = [{"text": lesson.text} for lesson in having]
        found = (find_quote(quote, cells) for quote in said.get("examples", ()))
        quotes = [quote for _, quote in filter(None, found)]
        rows = [lesson.text for lesson in having if len(lesson.right) == 1]
        # A passage that was cut from a short row teaches less than the row itself.
        rows = [text for text in rows if size_of(text) in _EXAMPLE_BYTES]
        quotes = [next((row for row in rows if quote in row), quote) for quote in quotes]
        examples = [
            text for text in dict.fromkeys(quotes + rows) if size_of(text) in _EXAMPLE_BYTES
        ]
        return Advice(redact(" ".join(said.get("guidance", "").split())), examples)

    def _query(self, codes: list[Any]) -> Query:
        field = self._field
        question = [
            field.preset.prompt.replace("{row_json}", ""),
            field.spec.get("description", ""),
        ]
        data = {
            "question": shortened(" ".join(" ".join(question).split()), self._chunker.room // 6),
            "field": field.name,
            "codebook": self._overview(),
            "to_improve": [self._evidence(code) for code in codes],
        }
        return Query(_INSTRUCTIONS, _advice_fields([*map(value_name, codes)]), data)

    def _overview(self) -> object:
        """List all the codes for the request, with their definitions if there is room for them."""
        codes = values_of(self._field.spec)
        in_full = {value_name(code): self._field.part("definitions", code) for code in codes}
        forms = [in_full] * any(in_full.values()) + [list(in_full)]
        return next((form for form in forms if size_of(form) <= self._chunker.room // 4), [])

    def _evidence(self, code: Any) -> dict[str, Any]:
        """Build the part of the request about one code: its definition and some checked rows.

        Missed, wrongly coded and correctly coded rows are added in turn, for as long as they fit.
        """
        entry: dict[str, Any] = {"code": value_name(code)}
        for title, key in {"definition": "definitions", "guidance_so_far": "guidance"}.items():
            if text := self._field.part(key, code):
                entry[title] = text
        for count, (kind, row) in enumerate(self._rows_about(code)):
            if count and size_of(entry) + size_of(row) > self._chunker.room // 3:
                break
            entry.setdefault(kind, []).append(row)
        return entry

    def _rows_about(self, code: Any) -> Iterator[tuple[str, object]]:
        missed, wrongly_given, confirmed = [], [], list[tuple[str, object]]()
        for lesson in self._lessons:
            text = shortened(lesson.text, self._chunker.room // 16)
            if code in lesson.right - lesson.given:
                missed.append(("missed", {"text": text, "coder_gave": _names(lesson.given)}))
            elif code in lesson.given - lesson.right:
                row = {"text": text, "expert_gave": _names(lesson.right)}
                wrongly_given.append(("wrongly_given", row))
            elif code in lesson.right:
                confirmed.append(("confirmed", text))
        in_turn = zip_longest(missed, wrongly_given, confirmed[:_MOST_CONFIRMED])
        return filter(None, chain.from_iterable(in_turn))


def _advice_fields(names: list[str]) -> dict[str, Any]:
    entry = {
        "code": {"type": "enum", "values": names},
        "guidance": {
            "type": "string",
            "max_length": 800,
            "description": "One to three short sentences: which texts get this code, and which "
            "similar texts get another code instead.",
        },
        "examples": {
            "type": "array",
            "items": {"type": "string", "max_length": 600},
            "max_items": 2,
            "description": "Short passages that show the code, copied exactly from its missed or "
            "confirmed texts. Prefer missed ones.",
        },
    }
    items = {"type": "object", "properties": entry}
    size = {"min_items": (len(names) + 1) // 2, "max_items": len(names)}
    return {"codes": {"type": "array", "items": items, **size}}


def _names(codes: Codes) -> list[str]:
    return sorted(map(value_name, codes))
