"""`local:match`: codes from sentence embeddings, with no language model.

First scores come from the codes' own words, adapted to the table. Checks correct them by kernel
ridge regression, whose prediction without any one check has a closed form.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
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
    tone_odds,
    unit,
    words_of,
)
from toolkit.errors import ToolkitError, needs_extra
from toolkit.presets import items_of, leaves
from toolkit.waiting import off_loop

_ROWS_AT_ONCE, _MOST_CHECKS, _ROUNDS = 1000, 4000, 5
_FITS = 0.3  # the likeness under which a passage has nothing to do with a code
_LISTED = 0.38  # the score from which a code goes in a list
_TONES, _NEUTRAL = {"positive", "negative", "neutral", "mixed"}, 2.0
_GLUE = {"and", "or", "of", "in", "the", "to", "for", "with", "not", "on", "a"}


class _Field(NamedTuple):
    """One field that the matcher can answer. `parts` gives the role of each part of a mention."""

    path: tuple[str, ...]
    spec: dict[str, Any]
    enum: dict[str, Any]
    parts: dict[str, str]

    @property
    def several(self) -> bool:
        return self.spec["type"] == "array" and self.spec.get("max_items") != 1


def fields_to_match(plan: Plan) -> list[_Field]:
    """Refuses, by name, any field that is no enum of words, list of them or list of mentions."""
    fields, refused = [], []
    for path, spec in leaves(plan.recipe.preset.expected_json):
        item = items_of(spec) if spec["type"] == "array" else spec
        parts = {name: _role(part) for name, part in item.get("properties", {}).items()}
        codes = [item["properties"][name] for name, role in parts.items() if role == "code"]
        if _role(item) in ("code", "tone") or (len(codes) == 1 and all(parts.values())):
            fields.append(_Field(path, spec, codes[0] if parts else item, parts))
        else:
            unfit = [".".join([*path, name]) for name, role in parts.items() if not role]
            refused += unfit or [".".join(path)]
    if refused:
        raise ToolkitError(
            f"The matcher, local:match, cannot answer {', '.join(map(repr, refused))}: it only "
            "chooses among codes that have words. Take those fields out, or use a language model."
        )
    return fields


def seconds_for(plan: Plan) -> tuple[float, float]:
    """From texts whose vectors are stored, to new ones on a slow laptop."""
    letters = sum(len(question.data) for question in plan.questions)
    return 1 + letters / 400_000, 5 + letters / (4_000 if _toned(fields_to_match(plan)) else 15_000)


async def by_matcher(engine: Engine, checks: Mapping[str, Mapping[str, Any]]) -> None:
    """`checks` has the right values by column, then text. Nothing goes to the answer cache."""
    asker, fields, slots = engine.asker, fields_to_match(engine.plan), defaultdict(list)
    for slot, question in enumerate(engine.plan.questions):
        slots[question.text()].append(slot)
    if not (texts := in_own_order(slots)):
        return
    embedder = Embedder(AUTO, texts, asker.model, asker.meter, cache=asker.cache, say=engine.say)
    if _toned(fields) and embedder.name != MINILM:
        raise ToolkitError("The matcher tells tone only in English. Use a language model for it.")
    space = await Space.of(texts, embedder, split=any(f.several or f.parts for f in fields))
    sample, coders = await space.read(space.texts), [_Coder(field) for field in fields]
    for field, coder in zip(fields, coders, strict=True):
        await coder.adapt(space, sample)
        lessons = checks.get(".".join(field.path), {})
        if checked := in_own_order(lessons)[:_MOST_CHECKS]:
            await off_loop(coder.learn, await space.read(checked), lessons)
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        read = await space.read(texts[start : start + _ROWS_AT_ONCE])
        columns = [await off_loop(coder.answer, read) for coder in coders]
        engine.say("")
        while not asker.is_open:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        for text, *found in zip(read.wholes, *columns, strict=True):
            for slot in slots[text]:
                engine.tally.settle(slot, _outcome(fields, found))


def _outcome(fields: list[_Field], found: list[tuple[Any, float]]) -> Outcome:
    answer: dict[str, Any] = {}
    for field, (value, _) in zip(fields, found, strict=True):
        parent = answer
        for name in field.path[:-1]:
            parent = parent.setdefault(name, {})
        parent[field.path[-1]] = value
    return Outcome(answer, by="matcher", score=min(1.0, *(float(sure) for _, sure in found)))


def _toned(fields: list[_Field]) -> bool:
    return any("tone" in (_role(field.enum), *field.parts.values()) for field in fields)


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


async def code_vectors(enum: dict[str, Any], space: Space) -> Vectors:
    wordings = _wordings(enum)
    vectors = await space.embed([text for texts in wordings for text in texts])
    return unit(np.add.reduceat(vectors, np.cumsum([0, *map(len, wordings)])[:-1]))


class _Coder:
    """Answers one field. Its scores have a column for each code, and a last one for "none"."""

    def __init__(self, field: _Field) -> None:
        values, origins = field.enum["values"], field.enum.get("origins", {})
        others = [v for v in values if str(v).lower() == "other" or origins.get(v) == ["other"]]
        self._field, self._codes = field, [v for v in values if v not in others] or others
        self._values = [*self._codes, others[0] if others else None]
        self._may_be_none = bool(others or field.enum.get("nullable"))
        self._may_be_none |= field.spec["type"] == "array" and not field.spec.get("min_items")
        self._lessons: dict[str, int] = {}
        self._trust = 1.0  # in the first scores

    async def adapt(self, space: Space, sample: Passages) -> None:
        """Move each code's vector toward the passages that are nearest to it.

        Passages that fit no code get vectors of their own, lest the codes drift toward them.
        """
        enum, placed = self._field.enum | {"values": self._codes}, sample.placed
        self._own, self._middle = await code_vectors(enum, space), placed.mean(axis=0)
        strays = placed[(placed @ self._own.T).max(axis=1) < 0.2]
        strays = strays[:: max(30, len(strays) // 100)][1:] * self._may_be_none
        self._centres = anchors = np.vstack([self._own, strays])
        for _ in range(_ROUNDS):
            likeness = placed @ self._centres.T
            members = _soft(likeness, 0.01) * (likeness > _FITS + 0.05)
            pull = members.T @ placed / (members.sum(axis=0)[:, None] + 3)
            self._centres = unit(anchors / 4 + pull)
        usual = ((members * likeness).sum(axis=0) + 0.5) / (members.sum(axis=0) + 1)
        self._usual = usual[: len(self._codes)]
        if self._field.several:
            self._cues = await off_loop(self._find_cues, sample, _wordings(enum), space.subject)

    def _find_cues(self, sample: Passages, wordings: list[list[str]], subject: str) -> Any:
        """Words that point to one code, and how firmly. A sentence may list many topics."""
        leads, places = self._leads(self._fits(sample)), defaultdict(list)
        for number, text in enumerate(sample.texts):
            for stem in _stems(text) - _GLUE - _stems(subject):
                places[stem].append(number)
        names = [_stems(texts[1]) for texts in wordings]
        uses = Counter(stem for stems in names for stem in stems)
        owners = {stem: n for n, stems in enumerate(names) for stem in stems if uses[stem] == 1}
        cues = {}
        for stem, numbers in places.items():
            shares = leads[numbers].sum(axis=0) / (len(numbers) + 2)
            if stem in owners:
                cues[stem] = owners[stem], min(0.6 + shares[owners[stem]] * 1.3, 1)
            elif shares.max() > 0.7:
                cues[stem] = shares.argmax(), 0.9
        return cues

    def learn(self, read: Passages, checks: Mapping[str, Any]) -> None:
        """Texts that differ only in case, spaces or marks are one lesson."""
        alike = defaultdict(list)
        for number, text in enumerate(read.wholes):
            alike[_gist(text)].append(number)
        self._lessons = {gist: number for number, gist in enumerate(alike)}
        marks = np.array([self._marks(checks[text]) for text in read.wholes])
        truth = [marks[numbers].mean(axis=0) for numbers in alike.values()]
        firsts = [numbers[0] for numbers in alike.values()]
        if self._field.several:  # there, a few hundred checks know better than the codes' words
            self._trust = 0.55 + 0.45 / (1 + len(firsts) / 40)
        self._taught = [part[firsts] for part in self._features(read)]
        ridge = (0.1 if self._field.several else 0.05) * np.eye(len(firsts))
        self._inverse = np.linalg.inv(self._kernel(self._taught) + ridge)
        self._weights = self._inverse @ (truth - self._trust * self._first_scores(read)[0][firsts])

    def answer(self, read: Passages) -> list[tuple[Any, float]]:
        """For each text, its value and how sure that is."""
        first, unadapted, fits = self._first_scores(read)
        scores = self._trust * first + (self._correction(read) if self._lessons else 0)
        mentions = [
            [(self._values[c], read.texts[start + fits[start:end, c].argmax()]) for c in codes]
            for codes, (start, end) in zip(
                map(self._choose, scores), pairwise([*read.starts, len(fits)]), strict=True
            )
        ]
        quotes = list(dict.fromkeys(quote for row in mentions for _, quote in row))
        toned = "tone" in self._field.parts.values()
        odds = dict(zip(quotes, tone_odds(quotes), strict=True)) if toned else {}
        rows = [[self._item(v, said, odds) for v, said in row if v is not None] for row in mentions]
        values = rows if self._field.spec["type"] == "array" else [[*row, None][0] for row in rows]
        if self._field.several:
            sure = abs(scores[:, :-1] - _LISTED).min(axis=1) / _LISTED
        else:  # where adapting changed the answer, a check teaches most
            sure = np.diff(np.sort(scores + (unadapted - first) / 2)[:, -2:])[:, 0] / 0.8
        return list(zip(values, sure, strict=True))

    def _first_scores(self, read: Passages) -> tuple[Any, Any, Any]:
        """Of each text, before any check; the same before adapting; and of each passage."""
        if _role(self._field.enum) == "tone":
            fits = _tone_scores(tone_odds(read.texts), self._values)
            return (scores := 0.8 * _soft(read.means(fits), 2)), scores, fits
        fits = self._fits(read)
        if not self._field.several:
            plain = np.hstack([read.vectors @ self._own.T, fits[:, -1:].clip(max=_FITS)])
            return _as_one(fits, read, 0.08), _as_one(plain, read, 0.05), fits
        named = np.zeros_like(fits[:, :-1])
        for marks, text in zip(named, read.texts, strict=True):
            for code, weight in map(self._cues.get, _stems(text) & self._cues.keys()):
                marks[code] = max(marks[code], weight)
        fits[:, :-1] = 0.45 * self._leads(fits) + 0.36 * named + 0.15 * fits[:, :-1]
        return (scores := np.maximum.reduceat(fits, read.starts)), scores, fits

    def _fits(self, read: Passages) -> Any:
        likeness, strays = np.hsplit(read.placed @ self._centres.T, [len(self._codes)])
        nothing = (strays - 0.1).max(axis=1, initial=_FITS, keepdims=True)
        return np.hstack([likeness, nothing - 2 * (not self._may_be_none)])

    def _leads(self, fits: Any) -> Any:
        """Near 1 where a passage fits a code about as well as any, and as others do."""
        bar = np.maximum(fits.max(axis=1, keepdims=True) - 0.03, 0.7 * self._usual).clip(_FITS)
        return 0.5 + 0.5 * np.tanh((fits[:, :-1] - bar) * 12 + 1)

    def _correction(self, read: Passages) -> Any:
        """What the checks add. A text that is itself a lesson gets what the others would give."""
        kernel = self._kernel(self._features(read))
        correction = kernel @ self._weights
        for row, text in enumerate(read.wholes):
            if (own := self._lessons.get(_gist(text))) is not None:
                sway = kernel[row] @ self._inverse[own] / self._inverse[own, own]
                correction[row] -= sway * self._weights[own]
        return correction

    def _features(self, read: Passages) -> list[Any]:
        with needs_extra("trust"):
            from sklearn.feature_extraction.text import HashingVectorizer
        # In a list, a telling word counts the same however much else is said.
        norm = None if self._field.several else "l2"
        grams = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True, norm=norm)
        meanings = unit(
            read.means(read.vectors if self._field.several else read.placed) - self._middle
        )
        return [meanings, grams.transform(map(_gist, read.wholes))]

    def _kernel(self, features: list[Any]) -> Any:
        meaning, letters = (a @ b.T for a, b in zip(features, self._taught, strict=True))
        letters = letters.toarray() / self._taught[1].power(2).sum(axis=1).mean()
        reach, spelling = (1, 0.6) if self._field.several else (3, 0.25)
        return (1 - spelling) * np.exp(reach * (meaning - 1.0)) + spelling * letters

    def _marks(self, check: Any) -> list[bool]:
        given = check if isinstance(check, list | tuple) else [check]
        if key := next((name for name, role in self._field.parts.items() if role == "code"), ""):
            given = [mention[key] for mention in given if mention]
        marks = [code in given for code in self._codes]
        return [*marks, not any(marks)]

    def _choose(self, scores: Any) -> list[int]:
        """The columns that a text gets, the best first."""
        spec, none = self._field.spec, len(self._codes)
        if not self._field.several:
            return [scores[: none + self._may_be_none].argmax()]
        count, fewest = (scores[:none] > _LISTED).sum(), spec.get("min_items", 0)
        if not count and self._may_be_none and fewest <= 1:
            return [none]
        return [*np.argsort(-scores[:none])[: max(count, fewest)][: spec.get("max_items")]]

    def _item(self, value: Any, quote: str, odds: dict[str, Any]) -> Any:
        mention = {}
        for name, role in self._field.parts.items():
            mention[name] = value if role == "code" else quote
            if role == "tone":
                tones = self._field.spec["items"]["properties"][name]["values"]
                mention[name] = tones[_tone_scores(odds[quote][None], tones).argmax()]
        return mention or value


def _as_one(fits: Any, read: Passages, temperature: float) -> Any:
    """A text goes by its best passage and by all of them, and is "none" only if each one is."""
    best = np.maximum.reduceat(fits, read.starts)
    whole = (best + read.means(fits)) / 2
    lead = np.maximum.reduceat(fits[:, :-1].max(axis=1) - fits[:, -1], read.starts)
    whole[:, -1] = whole[:, :-1].max(axis=1) - lead
    return 0.8 * _soft(whole, temperature)


def _soft(scores: Any, temperature: float) -> Any:
    shares = np.exp(((scores - scores.max(axis=1, keepdims=True)) / temperature).clip(-30))
    return shares / shares.sum(axis=1, keepdims=True)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in words_of(text)}


def _gist(text: str) -> str:
    return " ".join(words_of(text)) or text


def _tone_scores(odds: Vectors, values: Sequence[Any]) -> Any:
    """A tone that leans little either way is neutral."""
    scores = {"positive": odds, "negative": -odds, "neutral": odds * 0 + _NEUTRAL}
    scores["mixed"] = scores["neutral"] - 0.5
    return np.stack([scores.get(str(value).lower(), odds * 0 - 9) for value in values], axis=1)
