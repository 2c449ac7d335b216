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
    unit,
    words_of,
)
from toolkit.errors import ToolkitError, needs_extra
from toolkit.presets import held_by
from toolkit.waiting import off_loop

_Checks = Mapping[str, Mapping[str, Any]]
_ROWS_AT_ONCE, _MOST_CHECKS = 1000, 4000

# Likenesses are cosines between vectors.
_STRAY = 0.2  # a passage that is this unlike every code is about something else
_STRAY_IN_LIST = 0.28  # higher, since there a single passage is enough to give a wrong code
_FITS = 0.3  # a passage that is less like its best code than this gets none
_PULLS = 0.35  # from here on, a passage draws its code's vector toward itself
_HEAD_START = 0.1  # of the codes over the vectors of stray passages
_NEARLY = 0.03  # a code that is this close to a passage's best one is mentioned too
_OF_USUAL = 0.7  # unless it fits less than this share of what its passages usually do

_ROUNDS, _STRAYS_A_VECTOR, _MOST_STRAY_VECTORS = 5, 15, 100
_ANCHOR = 0.25  # the weight that a code's own words keep against its passages
_FEW = 3  # the number of passages that pull with half their weight
_SHARP, _PLAIN, _ADAPTED, _TONED = 0.01, 0.05, 0.08, 2.0  # temperatures, from likeness to share

# Scores run from 0 to 1, as checks do.
_UNCHECKED = 0.8  # the highest without a check
_LISTED = 0.38  # from here on a code is in a list: leading earns that, and so does a firm cue
_FOR_LEAD, _FOR_CUE, _FOR_LIKENESS = 0.45, 0.36, 0.15
_TELLING = 0.7  # a word is a cue for the code that leads in this share of its passages
_GLUE = {"and", "or", "of", "in", "the", "to", "for", "with", "not", "on", "a"}

_TONES = {"positive", "negative", "neutral", "mixed"}
_NEUTRAL = 2.0  # log odds, within which a tone leans too little either way


class _Learning(NamedTuple):
    """How checks count: how fast likeness fades, the part of spelling in it, and their noise."""

    fading: float
    spelling: float
    noise: float


# One code goes by a text's whole meaning. A list goes more by the words that are in it.
_FOR_ONE, _FOR_LISTS = _Learning(3, 0.25, 0.05), _Learning(1, 0.6, 0.07)
_WORD = 1.7  # the weight of a word or a pair of them, beside a run of letters


class _Field(NamedTuple):
    """One field that the matcher can answer. `parts` gives the role of each part of a mention."""

    name: str
    spec: dict[str, Any]
    enum: dict[str, Any]
    parts: dict[str, str]

    @property
    def several(self) -> bool:
        return self.spec["type"] == "array" and self.spec.get("max_items") != 1

    @property
    def other(self) -> Any:
        """The value for what fits no code, even if renamed or merged; or None."""
        origins = self.enum.get("origins", {})
        for value in self.enum["values"]:
            if str(value).lower() == "other" or "other" in origins.get(value, ()):
                return value
        return None

    @property
    def codes(self) -> list[Any]:
        other = self.other
        return [value for value in self.enum["values"] if value != other] or [other]

    @property
    def may_be_none(self) -> bool:
        may_be_empty = self.spec["type"] == "array" and not self.spec.get("min_items")
        return bool(self.other or self.enum.get("nullable") or may_be_empty)


def fields_to_match(plan: Plan) -> list[_Field]:
    """Refuses, by name, any field that is no enum of words, list of them or list of mentions."""
    fields, refused = [], []
    for column, spec in plan.recipe.preset.schema.columns.items():
        item = held_by(spec)
        parts = {name: _role(part) for name, part in item.get("properties", {}).items()}
        codes = [item["properties"][name] for name, role in parts.items() if role == "code"]
        if _role(item) in ("code", "tone") or (len(codes) == 1 and all(parts.values())):
            fields.append(_Field(column, spec, codes[0] if parts else item, parts))
        else:
            refused += [f"{column}.{name}" for name, role in parts.items() if not role] or [column]
    if refused:
        raise ToolkitError(
            f"The matcher, local:match, cannot answer {', '.join(map(repr, refused))}: it only "
            "chooses among codes that have words. Take those fields out, or use a language model."
        )
    return fields


def seconds_for(plan: Plan) -> tuple[float, float]:
    """From texts whose vectors are stored, to new ones on a slow laptop."""
    letters = sum(len(payload.data) for payload in plan.payloads)
    return 1 + letters / 400_000, 5 + letters / (4_000 if _toned(fields_to_match(plan)) else 15_000)


async def by_matcher(engine: Engine, checks: _Checks) -> None:
    """`checks` has the right values by column, then text. Nothing goes to the answer cache."""
    asker, fields, slots = engine.asker, fields_to_match(engine.plan), defaultdict(list)
    for slot in engine.plan.sendable():
        slots[engine.plan.payloads[slot].text()].append(slot)
    if not (texts := in_own_order(slots)):
        return
    embedder = Embedder(AUTO, texts, asker.model, asker.meter, cache=asker.vectors, say=engine.say)
    space = await Space.of(texts, embedder, split=any(f.several or f.parts for f in fields))
    if _toned(fields) and space.embedder.name != MINILM:
        raise ToolkitError("The matcher tells tone only in English. Use a language model for it.")
    coders = [await _coder(field, space, checks) for field in fields]
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        read = await space.read(texts[start : start + _ROWS_AT_ONCE])
        columns = [await off_loop(coder.answer, read) for coder in coders]
        engine.say("")
        while not asker.is_open:
            await asyncio.sleep(0.1)
        for text, *found in zip(read.wholes, *columns, strict=True):
            values, sure = zip(*found, strict=True)
            outcome = Outcome(engine.schema.nest(values), by="matcher", score=min(1.0, *sure))
            for slot in slots[text]:
                engine.tally.settle(slot, outcome)


async def _coder(field: _Field, space: Space, checks: _Checks) -> "_Coder":
    own = await code_vectors(field.enum | {"values": field.codes}, space)
    coder = await off_loop(_Coder, field, own, space)
    if right := checks.get(field.name):
        await off_loop(coder.learn, await space.read(in_own_order(right)[:_MOST_CHECKS]), right)
    return coder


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
        if definition and not any(map(str.isalpha, name)):  # a number says nothing of its code
            name, definition = definition, None
        wordings.append([f"{name}: {definition}" if definition else name, name, *examples])
    return wordings


async def code_vectors(enum: dict[str, Any], space: Space) -> Vectors:
    wordings = _wordings(enum)
    vectors = await space.embed([text for texts in wordings for text in texts])
    return unit(np.add.reduceat(vectors, np.cumsum([0, *map(len, wordings)])[:-1]))


class _Scores(NamedTuple):
    """Each has a column for each code, and a last one for "none"."""

    texts: Vectors
    unadapted: Vectors
    passages: Vectors


class _Topics:
    """Scores texts from the codes' own words and the table's, with no check."""

    def __init__(self, field: _Field, own: Vectors, space: Space) -> None:
        self._several, self._may_be_none, self._own = field.several, field.may_be_none, own
        self._adapt(space.sample.placed)
        self._cues = (
            self._find_cues(space.sample, field.codes, space.subject) if self._several else {}
        )

    def score(self, read: Passages) -> _Scores:
        fits = self._fits(read)
        if self._several:
            signs = _FOR_LEAD * self._leads(fits) + _FOR_CUE * self._cued(read.texts)
            fits[:, :-1] = signs + _FOR_LIKENESS * fits[:, :-1]
            best = np.maximum.reduceat(fits, read.starts)
            return _Scores(best, best, fits)
        plain = np.hstack([read.vectors @ self._own.T, fits[:, -1:].clip(max=_FITS)])
        return _Scores(_as_one(fits, read, _ADAPTED), _as_one(plain, read, _PLAIN), fits)

    def _adapt(self, passages: Vectors) -> None:
        """Move each code's vector toward the passages that are nearest to it.

        Stray passages get vectors of their own, lest the codes drift toward them.
        """
        bar = _STRAY_IN_LIST if self._several else _STRAY
        strays = passages[(passages @ self._own.T).max(axis=1) < bar]
        step = max(_STRAYS_A_VECTOR, len(strays) // _MOST_STRAY_VECTORS)
        anchors = np.vstack([self._own, strays[step::step]]) if self._may_be_none else self._own
        self._centres = anchors
        for _ in range(_ROUNDS):
            likeness = passages @ self._centres.T
            members = _shares(likeness, _SHARP) * (likeness > _PULLS)
            pull = members.T @ passages / (members.sum(axis=0)[:, None] + _FEW)
            self._centres = unit(_ANCHOR * anchors + pull)
        # One passage that half fits is added, for the codes that have none.
        usual = ((members * likeness).sum(axis=0) + 0.5) / (members.sum(axis=0) + 1)
        self._usual = usual[: len(self._own)]

    def _fits(self, read: Passages) -> Vectors:
        likeness, strays = np.hsplit(read.placed @ self._centres.T, [len(self._own)])
        none = (strays - _HEAD_START).max(axis=1, initial=_FITS, keepdims=True)
        return np.hstack([likeness, none if self._may_be_none else -np.ones_like(none)])

    def _leads(self, fits: Vectors) -> Any:
        """A soft step from 0 to 1, where a code comes to be among a passage's best."""
        bar = np.maximum(fits.max(axis=1, keepdims=True) - _NEARLY, _OF_USUAL * self._usual)
        return 0.5 + 0.5 * np.tanh(12 * (fits[:, :-1] - bar.clip(_FITS)) + 1)

    def _find_cues(
        self, sample: Passages, codes: list[Any], subject: str
    ) -> dict[str, tuple[int, float]]:
        """Words that point to one code, and how firmly: a sentence may list many topics."""
        leads, places = self._leads(self._fits(sample)), defaultdict(list)
        ignored = _GLUE | _stems(subject)
        for number, text in enumerate(sample.texts):
            for stem in _stems(text) - ignored:
                places[stem].append(number)
        names = [_stems(str(code)) for code in codes]
        uses = Counter(stem for stems in names for stem in stems)
        owners = {stem: n for n, stems in enumerate(names) for stem in stems if uses[stem] == 1}
        cues = {}
        for stem, numbers in places.items():
            shares = leads[numbers].sum(axis=0) / (len(numbers) + 2)
            if stem in owners:  # a word of the code's name needs little support from the table
                cues[stem] = owners[stem], min(0.6 + 1.3 * shares[owners[stem]], 1)
            elif shares.max() > _TELLING:
                cues[stem] = shares.argmax(), 0.9
        return cues

    def _cued(self, texts: list[str]) -> Vectors:
        firmness = np.zeros((len(texts), len(self._own)), dtype=np.float32)
        for line, text in zip(firmness, texts, strict=True):
            for stem in _stems(text) & self._cues.keys():
                code, weight = self._cues[stem]
                line[code] = max(line[code], weight)
        return firmness


class _Lessons:
    """What checks add to the first scores. Texts that differ only in case or marks are one."""

    def __init__(self, read: Passages, first: Any, truth: Any, middle: Any, several: bool) -> None:
        alike = defaultdict(list)
        for number, text in enumerate(read.wholes):
            alike[_gist(text)].append(number)
        self._places = {gist: place for place, gist in enumerate(alike)}
        self._middle, self._several = middle, several
        self._learning = _FOR_LISTS if several else _FOR_ONE
        # In a list, the first scores' weight falls to about half as the checks come.
        self._trust = 0.55 + 0.45 / (1 + len(alike) / 40) if several else 1
        missed = truth - self._trust * first
        chosen = [numbers[0] for numbers in alike.values()]
        self._taught = [part[chosen] for part in self._features(read)]
        noise = self._learning.noise * np.eye(len(alike))
        self._inverse = np.linalg.inv(self._kernel(self._taught) + noise)
        self._weights = self._inverse @ [missed[numbers].mean(axis=0) for numbers in alike.values()]

    def corrected(self, read: Passages, first: Any) -> Any:
        """A text that is itself a lesson gets what the other lessons would give it."""
        kernel = self._kernel(self._features(read))
        scores = self._trust * first + kernel @ self._weights
        for row, text in enumerate(read.wholes):
            if (own := self._places.get(_gist(text))) is not None:
                sway = kernel[row] @ self._inverse[own] / self._inverse[own, own]
                scores[row] -= sway * self._weights[own]
        return scores

    def _features(self, read: Passages) -> list[Any]:
        with needs_extra("trust"):
            from scipy.sparse import hstack
            from sklearn.feature_extraction.text import HashingVectorizer
            from sklearn.preprocessing import normalize
        letters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True, norm=None)
        words = HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), binary=True, norm=None)
        gists = [_gist(text) for text in read.wholes]
        spellings = hstack([letters.transform(gists), _WORD * words.transform(gists)], "csr")
        if self._several:  # in a list, a telling word counts the same however much else is said
            return [unit(read.means(read.vectors) - self._middle), spellings]
        return [unit(read.means(read.placed) - self._middle), normalize(spellings)]

    def _kernel(self, features: list[Any]) -> Any:
        meaning, letters = (a @ b.T for a, b in zip(features, self._taught, strict=True))
        letters = letters.toarray() / self._taught[1].power(2).sum(axis=1).mean()
        fading, spelling, _ = self._learning
        return (1 - spelling) * np.exp(fading * (meaning - 1.0)) + spelling * letters


class _Coder:
    """Answers one field."""

    def __init__(self, field: _Field, own: Vectors, space: Space) -> None:
        self._field, self._codes, self._may_be_none = field, field.codes, field.may_be_none
        self._values = [*self._codes, field.other]
        self._middle, self._embedder = space.sample.placed.mean(axis=0), space.embedder
        is_tone = _role(field.enum) == "tone"
        self._score = self._tones if is_tone else _Topics(field, own, space).score
        self._lessons: _Lessons | None = None

    def learn(self, read: Passages, checks: Mapping[str, Any]) -> None:
        first, truth = self._score(read).texts, [self._marks(checks[text]) for text in read.wholes]
        self._lessons = _Lessons(read, first, np.array(truth), self._middle, self._field.several)

    def answer(self, read: Passages) -> list[tuple[Any, float]]:
        """For each text, its value and how sure that is."""
        first = self._score(read)
        scores = self._lessons.corrected(read, first.texts) if self._lessons else first.texts
        values = self._as_values(self._mentions(read, scores, first.passages))
        return list(zip(values, self._confidence(scores, first).tolist(), strict=True))

    def _odds(self, texts: list[str]) -> Any:
        """A coder works off the run's loop, so it may have one of its own."""
        return asyncio.run(self._embedder.tone_odds(texts)) if texts else []

    def _tones(self, read: Passages) -> _Scores:
        fits = _tone_scores(self._odds(read.texts), self._values)
        scores = _UNCHECKED * _shares(read.means(fits), _TONED)
        return _Scores(scores, scores, fits)

    def _mentions(self, read: Passages, scores: Any, fits: Any) -> list[dict[Any, str]]:
        """Each text's codes, with the passage that shows each one best."""
        mentions = []
        for line, (start, end) in zip(scores, pairwise([*read.starts, len(fits)]), strict=True):
            best = start + fits[start:end].argmax(axis=0)
            chosen = [code for code in self._choose(line) if self._values[code] is not None]
            mentions.append({self._values[code]: read.quotes[best[code]] for code in chosen})
        return mentions

    def _as_values(self, mentions: list[dict[Any, str]]) -> list[Any]:
        odds = {}
        if "tone" in self._field.parts.values():
            quotes = list({quote for row in mentions for quote in row.values()})
            odds = dict(zip(quotes, self._odds(quotes), strict=True))
        rows = [[self._item(code, quote, odds) for code, quote in row.items()] for row in mentions]
        if self._field.spec["type"] == "array":
            return rows
        return [row[0] if row else None for row in rows]

    def _confidence(self, scores: Any, first: _Scores) -> Any:
        """How far each answer is from going another way."""
        if self._field.several:
            return abs(scores[:, :-1] - _LISTED).min(axis=1) / _LISTED
        # Where adapting changed the answer, it is in doubt, and a check teaches most.
        ranked = np.sort(scores + (first.unadapted - first.texts) / 2)
        return (ranked[:, -1] - ranked[:, -2]) / _UNCHECKED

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
            return [scores.argmax() if self._may_be_none else scores[:none].argmax()]
        count, fewest = (scores[:none] > _LISTED).sum(), spec.get("min_items", 0)
        if not count and self._may_be_none and fewest <= 1:
            return [none]
        return [*np.argsort(-scores[:none])[: max(count, fewest)][: spec.get("max_items")]]

    def _item(self, value: Any, quote: str, odds: dict[str, Any]) -> Any:
        mention = {}
        for name, role in self._field.parts.items():
            part = self._field.spec["items"]["properties"][name]
            if role == "tone":
                mention[name] = part["values"][
                    _tone_scores(odds[quote][None], part["values"]).argmax()
                ]
            else:
                mention[name] = value if role == "code" else quote[: part.get("max_length")]
        return mention or value


def _as_one(fits: Any, read: Passages, temperature: float) -> Any:
    """A text goes by its best passage and by all of them, and is "none" only if each one is."""
    best = np.maximum.reduceat(fits, read.starts)
    whole = (best + read.means(fits)) / 2
    lead = np.maximum.reduceat(fits[:, :-1].max(axis=1) - fits[:, -1], read.starts)
    whole[:, -1] = whole[:, :-1].max(axis=1) - lead
    return _UNCHECKED * _shares(whole, temperature)


def _shares(scores: Any, temperature: float) -> Any:
    shares = np.exp(((scores - scores.max(axis=1, keepdims=True)) / temperature).clip(-30))
    return shares / shares.sum(axis=1, keepdims=True)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in words_of(text)}


def _gist(text: str) -> str:
    return " ".join(words_of(text)) or text


def _tone_scores(odds: Vectors, values: Sequence[Any]) -> Any:
    scores = {"positive": odds, "negative": -odds, "neutral": odds * 0 + _NEUTRAL}
    scores["mixed"] = scores["neutral"] - 0.5
    return np.stack([scores.get(str(value).lower(), odds * 0 - 9) for value in values], axis=1)
