"""What are people talking about? Passages are clustered, and the clusters named as a codebook."""

import asyncio
import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking import Asker, Table, code_vectors, converse, make_plan
from toolkit.codebook import Code, Codebook
from toolkit.embeddings import (
    AUTO,
    MINILM,
    WORD,
    Embedder,
    Space,
    Vectors,
    in_own_order,
    unit,
)
from toolkit.errors import RunStopped, ToolkitError, check_number, needs_extra, warn
from toolkit.messages import Message, Option
from toolkit.models import Fault, Meter, Model
from toolkit.presets import MAX_CODES, Preset, Prompt
from toolkit.question import OTHER
from toolkit.recipe import Columns, Recipe
from toolkit.redact import redact as redact_text
from toolkit.store import user_store
from toolkit.waiting import off_loop

_SAMPLE, _FEWEST_ROWS = 6000, 10
_ALIKE = 0.47  # the likeness from which clusters are one theme
_TWINS = 0.35  # and from which a language model is believed that they are
_SAME_WORD = 0.92
_COVERED = 0.55  # the likeness from which a known code covers a passage
_FILLER = 0.07  # the score of a theme's best phrase, under which it has nothing of its own to say
_RARE = 0.03  # of the rows
_SCENIC = 0.28  # the share of passages with a proper name, from which they may be mere setting
_PARTICLES = {"up", "out", "off"}
_NAME = re.compile(r"[a-z,] [A-Z][A-Za-z]")
_BEFORE_A_NOUN = {"the", "a", "an", "my", "our", "your", "their", "no", "of", "for", "with"}
_EMPTY_WORDS = (
    "good great nice excellent fine ok okay bad poor terrible awful best worst better worse bit "
    "lot lots plenty just really quite like need needs want did does got thing things way time "
    "experience place little used using "
    "disappointing disappointed pleasant overall extremely available took came went say "
    "help problem issue long soon ago"
)
_TOPICS = {
    "cleanliness": "clean dirty filthy",
    "comfort": "comfortable uncomfortable",
    "crowding": "crowded overcrowded busy",
    "noise": "noisy loud quiet quieter",
    "price": "expensive cheap overpriced",
    "size": "small large tiny spacious cramped",
    "speed": "slow fast quick",
}
_TOPIC_OF = {word: topic for topic, words in _TOPICS.items() for word in words.split()}
_NAMING = Preset(
    "You are writing a codebook for a study of what people wrote. The data has typical passages "
    "of one cluster, and its key phrases. Name the topic that the passages share, in their own "
    "language. If the data has an `interest`, the study is about that.\n\n{row_json}",
    {
        "name": {"type": "string", "min_length": 2, "max_length": 60, "description": "1-4 words."},
        "definition": {"type": "string", "description": "One sentence on what belongs under it."},
        "useful": {
            "type": "boolean",
            "description": "False only for filler, a mere company or place, or of no interest.",
        },
    },
)
_GROUPING = (
    "The data is a draft codebook. For each code, give its `net`: a broader heading of one or two "
    "words in the same language, which related codes share. If another code means the same, name "
    "that one in `same_as`; else give null.\n\n{row_json}"
)


def discover(
    table: Table,
    columns: Columns,
    model: str | Model | None = None,
    *,
    size: int | None = None,
    about: str | None = None,
    known: Codebook | None = None,
    max_usd: float | None = None,
    seed: int = 0,
    redact: Columns = None,
    on_progress: Callable[[str], object] = str,
    cancel: threading.Event | None = None,
) -> Codebook:
    """Find the themes in a table's text, as a codebook, the largest first.

    Args:
        table: A DataFrame, or the path of a file. Of many rows, a random sample is read.
        columns: The column with the text, or several.
        model: Who names the themes: "local:match" by key phrases, or a language model, which also
            groups them into nets. It is sent a few passages of each; `book.usage` has the cost.
        size: The most themes. By default the texts decide.
        about: What to look for, such as "complaints". It needs a language model.
        known: A codebook. Only themes that it lacks are returned, which may be none.
        max_usd: The most to spend.
        seed: Of the sample. The same seed gives the same book.
        redact: Columns in which emails and phone, card and account numbers are masked first.
        on_progress: Called with a few words at each stage.
        cancel: Stops the work when it is set.

    Example:
        >>> book = toolkit.discover(table, "text", model="local:match")
    """
    size = check_number("size", size, least=1, whole=True)
    if (size or 0) > MAX_CODES or not isinstance(about, str | None):
        raise ToolkitError(f'size may be up to {MAX_CODES}, and about is text such as "faults".')
    if not isinstance(known, Codebook | None):
        raise ToolkitError('known must be a codebook, such as Codebook.read("codes.xlsx").')
    check_number("seed", seed, least=0, whole=True)
    recipe = Recipe(Codebook(["theme"]).preset(), columns, model=model, redact=redact)
    plan, meter = make_plan(recipe, table), Meter(recipe.model, max_usd)
    texts = [redact_text(payload.text()) for payload in plan.payloads]
    rows = Counter(texts[slot] for slot in plan.slots if slot >= 0 and slot not in plan.non_answers)
    if len(rows) < _FEWEST_ROWS:
        raise ToolkitError(
            f"There are {len(rows)} different texts, and finding themes takes {_FEWEST_ROWS}. "
            'Choose a column of free text, or list the codes yourself: Codebook(["a", "b"]).'
        )
    if about and recipe.uses_matcher:
        warn(
            Option("about"),
            " steers only a language model, so ",
            Option("model", "local:match", python="local:match"),
            " gives all the themes.",
        )

    async def work(asker: Asker) -> list[Code]:
        on_progress("Reading the rows")
        embedder = Embedder(
            AUTO, texts, recipe.model, meter, cache=user_store().vectors, say=on_progress
        )
        space = await Space.of(in_own_order(rows, seed), embedder, split=True, size=_SAMPLE)
        study = await off_loop(_Study, space, rows)
        on_progress("Finding the themes")
        themes = await study.themes(size, known)
        if themes and not recipe.uses_matcher:
            on_progress("Naming the themes")
            themes = await _grouped(await _named(themes, study, asker, about), asker)
        return sorted(map(study.code, themes), key=lambda code: (-(code.size or 0), code.name))

    try:
        codes = converse(recipe.model, user_store(), work, meter, cancel)
    except ToolkitError as error:
        if meter.usage.requests:  # an empty book tells what was spent all the same
            raise RunStopped(Message(error), Codebook._discovered([], meter.usage)) from None
        raise
    read = tuple(map(str, recipe.columns))
    codes = [replace(code, examples_from=read, definition_from=read) for code in codes]
    codes = [code for code in codes if code.name not in (known or ())]
    if not codes:
        warn(f"No {'new ' if known else ''}theme was found, so the codebook is empty.")
    return Codebook._discovered(codes, meter.usage)


@dataclass(frozen=True, eq=False)
class _Theme:
    """`members` are passages, the most typical first. `phrases` are its own, the best first."""

    members: Any
    centre: Vectors
    phrases: list["_Phrase"]
    name: str = ""
    definition: str = ""
    net: str = ""

    @property
    def head(self) -> str:
        return self.phrases[0].text if self.phrases else ""

    @property
    def strength(self) -> float:
        return max((phrase.score for phrase in self.phrases), default=0)


class _Study:
    """A sample of a table's distinct passages, and the themes that can be made of them."""

    def __init__(self, space: Space, rows: Counter[str]) -> None:
        read = space.sample
        self._texts, first, self._passage_at = np.unique(
            np.array(read.texts, dtype=object), return_index=True, return_inverse=True
        )
        self._vectors, self._placed = read.vectors[first], read.placed[first]
        self._middle = self._vectors.mean(axis=0)
        counts = np.array([rows[text] for text in read.wholes])
        self._rows, self._weights = read.rows, counts * rows.total() / counts.sum()
        self._space, self._english = space, space.embedder.name == MINILM
        self._phrases = _Phrases(self._texts, space.subject, english=self._english)

    async def themes(self, size: int | None, known: Codebook | None) -> list[_Theme]:
        """Many small clusters, of which the alike are joined, and those of filler left out."""
        if not self._english:
            self._empty = await self._space.embed(sorted(self._phrases.empty))
        members, old = await self._beyond(known)
        clusters = await off_loop(_clusters, self._placed[members], size or 0)
        parts = [await self._theme(members[cluster]) for cluster in clusters]
        parts = [part for part in parts if not self._sets_the_scene(part)]
        # The centres of small clusters are noisy, which makes them look less alike than they are.
        natural = _ALIKE - min(2 * len(clusters) / (len(members) + 1), 0.15)
        for bar in np.arange(0.9, 0.2, -0.05) if size else [natural]:
            themes = [await self._theme(group) for group in self._groups(parts, bar)]
            themes = [t for t in themes if self._stands(t) and self._is_new(t, old, natural)]
            if len(themes) <= (size or 0):
                break
        themes.sort(key=lambda theme: -self._size(theme.members))
        themes = themes[:size] if size else self._sizeable(themes, old)
        heads = Counter(theme.head for theme in themes)
        return _distinct([self._with_name(theme, heads[theme.head] > 1) for theme in themes])

    def code(self, theme: _Theme) -> Code:
        size = self._size(theme.members)
        return Code(theme.name, theme.definition, tuple(self.examples(theme, 3)), theme.net, size)

    def examples(self, theme: _Theme, count: int) -> list[str]:
        """Typical passages, each as unlike those before it as the typical ones allow."""
        pool = theme.members[: max(len(theme.members) // 3, count)]
        vectors, chosen = self._vectors[pool], [0]
        for _ in range(count - 1):
            likeness = (vectors @ vectors[chosen].T).max(axis=1)
            chosen.append((likeness - 0.9 * vectors @ theme.centre).argmin())
        return list(dict.fromkeys(self._texts[member] for member in pool[chosen]))

    async def _theme(self, members: Any) -> _Theme:
        centre = unit([self._vectors[members].mean(axis=0)])[0]
        members = members[np.argsort(-(self._vectors[members] @ centre), kind="stable")]
        found = self._phrases.telling(members)
        vectors = await self._space.embed([phrase.text for phrase in found] or [""])
        fits = vectors @ unit([centre - self._middle / 2])[0]
        if not self._english:  # the encoder knows which words mean "the" or "very" in any language
            fits *= (vectors @ self._empty.T).max(axis=1) < _SAME_WORD
        found = [p._replace(score=p.score * fit) for p, fit in zip(found, fits, strict=False)]
        return _Theme(members, centre, _unalike(found))

    def _size(self, members: Any) -> int:
        rows = np.unique(self._rows[np.isin(self._passage_at, members)])
        return round(float(self._weights[rows].sum()))

    def _sizeable(self, themes: list[_Theme], old: list[Any]) -> list[_Theme]:
        """Beside the usual theme, a small one stays only if it is clear, and not rare as well."""
        sizes = np.array([*(self._size(theme.members) for theme in themes), *map(self._size, old)])
        is_large = sizes >= (sizes @ sizes) / max(sizes.sum(), 1) / 2.5
        is_common = sizes >= (_RARE / 2 if old else _RARE) * self._weights.sum()
        return [
            theme
            for number, theme in enumerate(themes)
            if is_large[number] or (is_common[number] and theme.strength > 2 * _FILLER)
        ]

    async def _beyond(self, known: Codebook | None) -> tuple[Any, list[Any]]:
        """The passages that no known code covers, and those of each code that covers some."""
        if not known:
            return np.arange(len(self._texts)), []
        enum = known.preset(other=False).expected_json["code"]
        likeness = self._placed @ (await code_vectors(enum, self._space)).T
        codes = np.where(likeness.max(axis=1) < _COVERED, -1, likeness.argmax(axis=1))
        return np.flatnonzero(codes < 0), [np.flatnonzero(codes == n) for n in {*codes} - {-1}]

    def _is_new(self, theme: _Theme, old: list[Any], bar: float) -> bool:
        """If not, it is the fringe of a larger known code."""
        larger = [members for members in old if len(members) > len(theme.members)]
        own, *others = self._directions([theme.members, *larger])
        return all(own @ other < bar for other in others)

    def _directions(self, groups: list[Any]) -> Vectors:
        """What each group of passages has beyond what the whole table shares."""
        return unit([self._vectors[group].mean(axis=0) - 0.8 * self._middle for group in groups])

    def _sets_the_scene(self, part: _Theme) -> bool:
        """Talk of many different companies and places tells where people were, not how it was."""
        named = self._phrases.has_name[part.members].mean()
        return bool(named > _SCENIC and part.strength < named)

    def _stands(self, theme: _Theme) -> bool:
        return theme.strength > _FILLER and not self._sets_the_scene(theme)

    def _groups(self, parts: list[_Theme], bar: float) -> list[Any]:
        """The members of the parts, with those joined that are more alike than `bar`."""
        from sklearn.cluster import AgglomerativeClustering

        if len(parts) < 2:
            return [part.members for part in parts]
        centres = self._directions([part.members for part in parts])
        heads = np.array([part.head for part in parts])
        likeness = centres @ centres.T + 0.15 * (heads == heads[:, None])
        joiner = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=1 - bar
        )
        groups: defaultdict[int, list[int]] = defaultdict(list)
        for part, label in zip(parts, joiner.fit_predict((1 - likeness).clip(0)), strict=True):
            groups[label] += part.members.tolist()
        return [np.array(members) for members in groups.values()]

    def _with_name(self, theme: _Theme, has_namesake: bool) -> _Theme:
        first, *others = theme.phrases
        name, second = first.text, max(others, key=lambda phrase: phrase.score, default=None)
        if second and (has_namesake or _adds_to(first, second)):
            joint = " and " if second.noun > 0.6 else ": "
            name += (joint if self._english else ", ") + second.text
        phrases = ", ".join(phrase.text for phrase in theme.phrases)
        return replace(theme, name=name.capitalize(), definition=phrases)


def _clusters(vectors: Vectors, size: int) -> list[Any]:
    """More than there are themes."""
    with needs_extra("trust"):
        from sklearn.cluster import AgglomerativeClustering, KMeans
        from sklearn.decomposition import PCA
    count = min(max(round(1.2 * len(vectors) ** 0.5), 2 * size), len(vectors) // 3)
    if count < 2:
        return [np.arange(len(vectors))] if len(vectors) else []
    points = unit(PCA(min(40, len(vectors) - 1), random_state=0).fit_transform(vectors))
    labels = AgglomerativeClustering(count).fit_predict(points)
    centres = np.array([points[labels == label].mean(axis=0) for label in range(count)])
    labels = KMeans(count, init=centres, n_init=1).fit_predict(points)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


class _Phrase(NamedTuple):
    """`own` is the share of its uses that are in this theme; `noun` is 1 if it reads as one."""

    text: str
    score: float
    own: float
    noun: float

    @property
    def as_topic(self) -> float:
        return self.score * self.noun


class _Phrases:
    """The runs of up to three words in each passage, and how each is used."""

    def __init__(self, texts: Iterable[str], subject: str, *, english: bool) -> None:
        with needs_extra("trust"):
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
        kept = {"top", "bill", "interest", "amount", "call", "system", "name", "fire"}
        self._english = english
        self.empty = ENGLISH_STOP_WORDS - kept | {*_EMPTY_WORDS.split()}
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._subject, self._as_noun = subject, Counter[str]()
        self._of = [self._read(text) for text in texts]
        self._counts = Counter(key for keys in self._of for key in keys)
        self.has_name = np.array([english and bool(_NAME.search(text)) for text in texts])

    def _read(self, text: str) -> list[str]:
        words = ["", *re.findall(rf"{WORD}|\S", text.lower()), ""]
        keys: dict[str, None] = {}
        for start, end in self._runs(words):
            said = (" " if self._english else "").join(words[start:end])
            phrase = _TOPIC_OF.get(said, said)
            key = re.sub("[- ]", "", phrase).removesuffix("s") if self._english else phrase[:6]
            keys[key] = None
            self._spellings[key][phrase] += 1
            is_noun = words[start - 1] in _BEFORE_A_NOUN and not self._is_full(words[end])
            self._as_noun[key] += is_noun or phrase in _TOPICS or not self._english
        return [*keys]

    def _runs(self, words: list[str]) -> Iterator[tuple[int, int]]:
        """Only English has a list of empty words to end a phrase. An ideograph is part of one."""
        full = list(map(self._is_full, words))
        for start in compress(range(len(words)), full):
            longest = 3 if self._english or len(words[start]) == 1 else 1
            for end in range(start + 1, start + longest + 1):
                is_verb = end == start + 2 and words[end - 1] in _PARTICLES  # "top up"
                if (full[end - 1] or is_verb) and len("".join(words[start:end])) > 1:
                    yield start, end
                if not full[end - 1]:
                    break

    def _is_full(self, word: str) -> bool:
        is_empty = word in self.empty or word.removesuffix("s") == self._subject
        return word[:1].isalpha() and not is_empty and not re.search("['’]", word)

    def telling(self, members: Any) -> list[_Phrase]:
        """The phrases that many of these passages have, and few others."""
        found = []
        for key, count in Counter(key for member in members for key in self._of[member]).items():
            if count > 1:
                spelling = self._spellings[key].most_common(1)[0][0]
                own = count / (self._counts[key] + 1)
                longer = 1 + 0.6 * len(re.findall("[- ]", spelling)) * (count > 3)
                score = ((count - 0.5) / len(members)) ** 0.75 * own**0.5 * longer
                noun = min(1, 0.3 + 4 * self._as_noun[key] / self._counts[key])
                found.append(_Phrase(spelling, score, own, noun))
        return sorted(found, key=lambda phrase: -phrase.score)[:20]


def _adds_to(first: _Phrase, second: _Phrase) -> bool:
    """Whether a name needs its second phrase too."""
    fits = second.noun > 0.6 or " " not in first.text
    return fits and second.score > 0.45 * first.score and second.own > 0.3


def _unalike(phrases: list[_Phrase]) -> list[_Phrase]:
    """Without those that repeat a word of a better one."""
    kept, seen = [], set[str]()
    for phrase in sorted(phrases, key=lambda phrase: -phrase.as_topic):
        if seen.isdisjoint(
            stems := {word.removesuffix("s")[:4] for word in re.split("[ -]", phrase.text)}
        ):
            kept.append(phrase)
            seen |= stems
    return [phrase for phrase in kept[:6] if phrase.score > max(kept[0].score / 12, 0)]


async def _ask(asker: Asker, preset: Preset, data: object) -> dict[str, Any] | Fault:
    """The answer, or the fault of this one question, which a rerun might not mend."""
    messages = Prompt(preset).messages(json.dumps(data, ensure_ascii=False))
    try:
        return (await asker.ask(messages, preset.schema)).answer or {}
    except Fault as fault:
        return fault


async def _named(
    themes: list[_Theme], study: _Study, asker: Asker, about: str | None
) -> list[_Theme]:
    interest = {"interest": about} if about else {}
    shown = [
        {**interest, "phrases": t.definition, "passages": study.examples(t, 8)} for t in themes
    ]
    answers = await asyncio.gather(*(_ask(asker, _NAMING, data) for data in shown))
    faults = [answer for answer in answers if isinstance(answer, Fault)]
    if 2 * len(faults) > len(themes):  # then the settings are to blame, and not the texts
        raise ToolkitError(f"{len(faults)} of {len(themes)} themes got no name. {faults[0]}")
    if faults:
        warn(f"{len(faults)} of {len(themes)} themes are named by their key phrases. {faults[0]}")
    return [theme for theme in map(_as_named, themes, answers) if theme]


def _as_named(theme: _Theme, said: dict[str, Any] | Fault) -> _Theme | None:
    """None for a theme that the model finds of no use."""
    if isinstance(said, Fault):
        return theme
    name = " ".join(said["name"].split())
    is_useful = said["useful"] and name.lower() not in ("", OTHER)
    return replace(theme, name=name, definition=said["definition"]) if is_useful else None


async def _grouped(themes: list[_Theme], asker: Asker) -> list[_Theme]:
    """With nets, and with twins merged: those of one name, and those that the model points out."""
    if len(book := {theme.name: theme for theme in _distinct(themes)}) < 2:
        return [*book.values()]
    name_field = {"type": "enum", "values": [*book]}
    net_field = {"type": "string", "max_length": 60}
    parts = {"code": name_field, "net": net_field, "same_as": name_field | {"nullable": True}}
    fields = {"codes": {"type": "array", "items": {"type": "object", "properties": parts}}}
    draft = {name: theme.definition for name, theme in book.items()}
    if isinstance(answer := await _ask(asker, Preset(_GROUPING, fields), draft), Fault):
        warn(f"The codes have no nets. {answer}")
        return [*book.values()]
    for said in reversed(answer["codes"]):
        name, host = said["code"], said["same_as"]
        if name not in book:
            continue
        book[name] = replace(book[name], net=said["net"])
        if host != name and host in book and book[host].centre @ book[name].centre > _TWINS:
            book[host] = _joined(book[host], book.pop(name))
    return [*book.values()]


def _distinct(themes: list[_Theme]) -> list[_Theme]:
    by_name: dict[str, _Theme] = {}
    for theme in themes:
        twin = by_name.get(key := theme.name.casefold())
        by_name[key] = _joined(twin, theme) if twin else theme
    return [*by_name.values()]


def _joined(host: _Theme, twin: _Theme) -> _Theme:
    return replace(host, members=np.concatenate([host.members, twin.members]))
