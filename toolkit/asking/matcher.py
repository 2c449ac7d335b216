"""`local:match`: codes from sentence embeddings, with no language model.

First scores come from the codes' own words, adapted to the table. Checks correct them by kernel
ridge regression, whose prediction without any one check has a closed form.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking.engine import Engine
from toolkit.asking.memory import Outcome
from toolkit.asking.plan import Plan
from toolkit.embeddings import (
    AUTO,
    MINILM,
    Embedder,
    Passages,
    Space,
    Vectors,
    in_own_order,
    read_passages,
    tone_odds,
    unit,
    words_of,
)
from toolkit.errors import ToolkitError, needs_extra
from toolkit.presets import items_of, leaves
from toolkit.waiting import off_loop

MATCHER = "matcher"
_SAMPLE, _MOST_CHECKS, _ROUNDS = 4000, 4000, 5
_FITS = 0.3  # the likeness under which a passage has nothing to do with a code
_LISTED, _RIDGE = 0.38, 0.1
_TONES, _NEUTRAL = {"positive", "negative", "neutral", "mixed"}, 2.0


class Field(NamedTuple):
    """One field that the matcher can answer. `parts` gives the role of each part of a mention."""

    path: tuple[str, ...]
    spec: dict[str, Any]
    enum: dict[str, Any]
    parts: dict[str, str]

    @property
    def column(self) -> str:
        return ".".join(self.path)

    @property
    def several(self) -> bool:
        return self.spec["type"] == "array" and self.spec.get("max_items") != 1


def fields_to_match(expected_json: dict[str, Any]) -> list[Field]:
    """Refuses, by name, any field that is no enum of words, list of them or list of mentions."""
    fields, refused = [], []
    for path, spec in leaves(expected_json):
        item = items_of(spec) if spec["type"] == "array" else spec
        parts = {name: _role(part) for name, part in item.get("properties", {}).items()}
        codes = [item["properties"][name] for name, role in parts.items() if role == "code"]
        if _role(item) in ("code", "tone") or (len(codes) == 1 and all(parts.values())):
            fields.append(Field(path, spec, codes[0] if parts else item, parts))
        else:
            unfit = [".".join([*path, name]) for name, role in parts.items() if not role]
            refused += unfit or [".".join(path)]
    if refused:
        raise ToolkitError(
            f"The matcher, local:match, cannot answer {', '.join(map(repr, refused))}: it only "
            "chooses among codes that have words. Take those fields out, or use a language model."
        )
    return fields


def _role(spec: dict[str, Any]) -> str:
    if spec["type"] != "enum":
        return "quote" if spec.get("quote") else ""
    if {"positive", "negative"} <= {str(v).lower() for v in spec["values"]} - {"other"} <= _TONES:
        return "tone"
    return "code" if all(any(map(str.isalpha, said[0])) for said in _wordings(spec)) else ""


def _wordings(enum: dict[str, Any]) -> list[list[str]]:
    """For each value: its name with its definition, its name alone, and its examples."""
    wordings = []
    for value in enum["values"]:
        name = str(value).replace("_", " ")
        definition = enum.get("definitions", {}).get(str(value))
        examples = enum.get("examples", {}).get(str(value), [])
        wordings.append([f"{name}: {definition}" if definition else name, name, *examples])
    return wordings


async def code_vectors(enum: dict[str, Any], space: Space, embedder: Embedder) -> Vectors:
    wordings = _wordings(enum)
    vectors = space.muted(await embedder.embed([text for texts in wordings for text in texts]))
    return unit(np.add.reduceat(vectors, np.cumsum([0, *map(len, wordings)])[:-1]))


def _soft(scores: Any, temperature: float) -> Any:
    shares = np.exp((scores - scores.max(axis=1, keepdims=True)) / temperature)
    return shares / shares.sum(axis=1, keepdims=True)


def _step(lead: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(lead)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in words_of(text)}


class _Coder:
    """Answers one field. Its scores have a column for each code, and a last one for "none"."""

    def __init__(self, field: Field, space: Space, sample: Passages) -> None:
        self._field, self._space, self._sample = field, space, sample
        values, origins = field.enum["values"], field.enum.get("origins", {})
        others = [v for v in values if str(v).lower() == "other" or origins.get(v) == ["other"]]
        self._codes = [value for value in values if value not in others] or others
        self._values = [*self._codes, others[0] if others else None]
        self._may_be_none = bool(others or field.enum.get("nullable"))
        self._may_be_none |= field.spec["type"] == "array" and not field.spec.get("min_items")
        self._lessons: dict[str, int] = {}

    async def adapt(self, embedder: Embedder) -> None:
        """Move each code's vector toward the passages that are nearest to it."""
        enum = self._field.enum | {"values": self._codes}
        self._centres = own = await code_vectors(enum, self._space, embedder)
        for _ in range(_ROUNDS):
            likeness = self._sample.vectors @ self._centres.T
            members = _soft(likeness, 0.01) * (likeness > _FITS + 0.05)
            pull = members.T @ self._sample.vectors / (members.sum(axis=0)[:, None] + 3)
            self._centres = unit(own / 4 + pull)
        self._usual = ((members * likeness).sum(axis=0) + 0.5) / (members.sum(axis=0) + 1)
        names = [
            _stems(texts[1]) - {"and", "or", "of", "in", "the", "to"} for texts in _wordings(enum)
        ]
        uses = Counter(stem for stems in names for stem in stems)
        self._cues = {stem: n for n, stems in enumerate(names) for stem in stems if uses[stem] == 1}

    def learn(self, texts: list[str], read: Passages, checks: Mapping[str, Any]) -> None:
        """Texts that differ only in case, spaces or marks are one lesson."""
        with needs_extra("trust"):
            from sklearn.feature_extraction.text import TfidfVectorizer
        alike = defaultdict(list)
        for number, text in enumerate(texts):
            if text in checks:
                alike[_gist(text)].append(number)
        self._lessons = {gist: number for number, gist in enumerate(alike)}
        if not alike:
            return
        firsts = [numbers[0] for numbers in alike.values()]
        truth = [np.mean([self._marks(checks[texts[n]]) for n in ns], 0) for ns in alike.values()]
        self._grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True)
        self._grams.fit([*self._sample.texts, "any"])
        self._taught = [part[firsts] for part in self._features(texts, read)]
        self._inverse = np.linalg.inv(self._kernel(self._taught) + _RIDGE * np.eye(len(firsts)))
        self._weights = self._inverse @ (truth - self._first_scores(read)[0][firsts])

    def answer(self, texts: list[str], read: Passages) -> list[tuple[Any, float]]:
        scores, fits = self._first_scores(read)
        if self._lessons:
            scores = scores + self._correction(texts, read)
        chosen, field = list(map(self._choose, scores)), self._field
        spans = pairwise([*read.starts, len(read.texts)])
        mentions = [
            [(self._values[c], read.texts[start + fits[start:end, c].argmax()]) for c in codes]
            for (codes, _), (start, end) in zip(chosen, spans, strict=True)
        ]
        quotes = list(dict.fromkeys(quote for row in mentions for _, quote in row))
        toned = "tone" in field.parts.values()
        odds = dict(zip(quotes, tone_odds(quotes), strict=True)) if toned else {}
        rows = [
            [self._item(v, quote, odds) for v, quote in row if v is not None] for row in mentions
        ]
        values = rows if field.spec["type"] == "array" else [next(iter(r), None) for r in rows]
        return [(value, sure) for value, (_, sure) in zip(values, chosen, strict=True)]

    def _first_scores(self, read: Passages) -> tuple[Any, Any]:
        """Of each text, from the codes' words alone; and how well each passage fits each code."""
        if _role(self._field.enum) == "tone":
            fits = _tone_scores(tone_odds(read.texts), self._values)
            return 0.8 * _soft(_mean_by_text(fits, read), 1), fits
        likeness = read.vectors @ self._centres.T
        fits = np.pad(
            likeness, [(0, 0), (0, 1)], constant_values=_FITS if self._may_be_none else -1
        )
        if not self._field.several:
            whole = (np.maximum.reduceat(fits, read.starts) + _mean_by_text(fits, read)) / 2
            whole[:, :-1] += (np.maximum.reduceat(likeness, read.starts) - whole[:, :-1]).max(
                1, keepdims=True
            )
            return 0.8 * _soft(whole, 0.08), fits
        named = np.zeros_like(likeness)
        for number, text in enumerate(read.texts):
            named[number, [self._cues[stem] for stem in _stems(text) & self._cues.keys()]] = 1
        bar = np.maximum(likeness.max(axis=1, keepdims=True) - 0.03, 0.7 * self._usual).clip(_FITS)
        fits[:, :-1] = 0.45 * _step((likeness - bar) * 12 + 1) + 0.3 * named + 0.15 * likeness
        return np.maximum.reduceat(fits, read.starts), fits

    def _correction(self, texts: list[str], read: Passages) -> Any:
        """What the checks add. A text that is itself a lesson gets what the others would give."""
        kernel = self._kernel(self._features(texts, read))
        correction = kernel @ self._weights
        for row, text in enumerate(texts):
            if (own := self._lessons.get(_gist(text))) is not None:
                sway = kernel[row] @ self._inverse[own] / self._inverse[own, own]
                correction[row] -= sway * self._weights[own]
        return correction

    def _features(self, texts: list[str], read: Passages) -> list[Any]:
        meanings = _mean_by_text(read.vectors, read) - self._sample.vectors.mean(axis=0)
        return [unit(meanings), self._grams.transform(texts)]

    def _kernel(self, features: list[Any]) -> Any:
        meaning, letters = (a @ b.T for a, b in zip(features, self._taught, strict=True))
        reach, spelling = (1, 0.55) if self._field.several else (2, 0.35)
        return (1 - spelling) * np.exp(reach * (meaning - 1.0)) + spelling * letters.toarray()

    def _marks(self, check: Any) -> list[bool]:
        given = check if isinstance(check, list | tuple | set | frozenset) else [check]
        if key := next((name for name, role in self._field.parts.items() if role == "code"), ""):
            given = [mention[key] for mention in given if mention]
        marks = [code in given for code in self._codes]
        return [*marks, not any(marks)]

    def _choose(self, scores: Any) -> tuple[list[int], float]:
        """The columns that a text gets, and how far that choice is from going another way."""
        spec, none = self._field.spec, len(self._codes)
        if not self._field.several:
            first, second = np.argsort(-scores, kind="stable")[:2]
            best = second if first == none and not self._may_be_none else first
            return [best], abs(scores[first] - scores[second]) / 0.8
        order = np.argsort(-scores[:none], kind="stable").tolist()
        count, sure = int((scores[:none] > _LISTED).sum()), abs(scores[:none] - _LISTED).min()
        if not count and self._may_be_none and spec.get("min_items", 0) <= 1:
            return [none], sure / _LISTED
        return order[: max(count, spec.get("min_items", 0))][
            : spec.get("max_items")
        ], sure / _LISTED

    def _item(self, value: Any, quote: str, odds: dict[str, Any]) -> Any:
        mention = {}
        for name, role in self._field.parts.items():
            mention[name] = value if role == "code" else quote
            if role == "tone":
                tones = self._field.spec["items"]["properties"][name]["values"]
                mention[name] = tones[_tone_scores(odds[quote][None], tones).argmax()]
        return mention or value


def _gist(text: str) -> str:
    return " ".join(words_of(text))


def _mean_by_text(numbers: Any, read: Passages) -> Any:
    return np.add.reduceat(numbers, read.starts) / np.bincount(read.rows)[:, None]


def _tone_scores(odds: Vectors, values: Sequence[Any]) -> Any:
    """A tone that leans little either way is neutral."""
    scores = {"positive": odds, "negative": -odds, "neutral": odds * 0 + _NEUTRAL}
    scores["mixed"] = scores["neutral"] - 0.5
    return np.stack([scores.get(str(value).lower(), odds * 0 - 9) for value in values], axis=1)


async def match(
    texts: Sequence[str],
    expected_json: dict[str, Any],
    checks: Mapping[str, Mapping[str, Any]],
    embedder: Embedder,
) -> AsyncIterator[tuple[str, Outcome]]:
    """Each distinct text with its outcome. `checks` has the right values by column, then text."""
    fields, texts = fields_to_match(expected_json), in_own_order(texts)
    roles = {role for field in fields for role in (_role(field.enum), *field.parts.values())}
    if "tone" in roles and embedder.name != MINILM:
        raise ToolkitError("The matcher tells tone only in English. Use a language model for it.")
    always = any(field.several or field.parts for field in fields)
    sample = await read_passages(texts[:_SAMPLE], embedder, always=always)
    space = await Space.of(sample, embedder)

    async def placed(read: Passages) -> Passages:
        return read._replace(vectors=await off_loop(space.placed, read.vectors))

    sample = await placed(sample)
    coders = [_Coder(field, space, sample) for field in fields]
    for field, coder in zip(fields, coders, strict=True):
        await coder.adapt(embedder)
        if checked := in_own_order(checks.get(field.column, ()))[:_MOST_CHECKS]:
            read = await placed(await read_passages(checked, embedder, always=always))
            await off_loop(coder.learn, checked, read, checks[field.column])
    for start in range(0, len(texts), _SAMPLE):
        part = texts[start : start + _SAMPLE]
        read = await placed(await read_passages(part, embedder, always=always)) if start else sample
        columns = [await off_loop(coder.answer, part, read) for coder in coders]
        for text, *found in zip(part, *columns, strict=True):
            answer: dict[str, Any] = {}
            for field, (value, _) in zip(fields, found, strict=True):
                parent = answer
                for name in field.path[:-1]:
                    parent = parent.setdefault(name, {})
                parent[field.path[-1]] = value
            yield (
                text,
                Outcome(answer, by=MATCHER, score=round(min(1, *(float(s) for _, s in found)), 3)),
            )


def seconds_for(plan: Plan) -> tuple[float, float]:
    """From texts whose vectors are stored, to new ones on a slow laptop."""
    fields_to_match(plan.recipe.preset.expected_json)
    letters = sum(len(row) for question in plan.questions for row in question.rows)
    return 1 + letters / 400_000, 5 + letters / 15_000


async def by_matcher(engine: Engine, checks: Mapping[str, Mapping[str, Any]]) -> None:
    """`checks` has the right values by column, then text. Nothing goes to the answer cache."""
    asker, texts = engine.asker, [question.text() for question in engine.plan.questions]
    if not engine.tally.pending():
        return
    slots = defaultdict(list)
    for slot, text in enumerate(texts):
        slots[text].append(slot)
    embedder = Embedder(AUTO, texts, asker.model, asker.meter, cache=asker.cache)
    async for text, outcome in match(texts, engine.schema.expected_json, checks, embedder):
        for slot in slots[text]:
            engine.tally.settle(slot, outcome)
