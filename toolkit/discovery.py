"""What are people talking about? Passages are clustered, and the clusters named as a codebook."""

import asyncio
import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, takewhile
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking import Asker, Table, code_vectors, converse, make_plan
from toolkit.codebook import MAX_CODES, OTHER, Code, Codebook
from toolkit.embeddings import (
    AUTO,
    MINILM,
    WORD,
    Embedder,
    Passages,
    Space,
    Vectors,
    in_own_order,
    unit,
)
from toolkit.errors import ToolkitError, check_number, needs_extra, warn
from toolkit.models import Meter, Model
from toolkit.presets import Preset, Prompt
from toolkit.recipe import Columns, Recipe
from toolkit.waiting import off_loop

_SAMPLE, _FEWEST_ROWS = 6000, 10
_TWINS, _COVERED, _SCENE = 0.8, 0.55, 0.22  # cosine similarities
_STANDS = 0.06
_BEFORE_A_NOUN = {"the", "a", "an", "my", "our", "your", "their", "no", "of", "for", "with"}
_EMPTY_WORDS = (
    "good great nice excellent fine ok okay bad poor terrible awful best worst better worse bit "
    "lot lots plenty just really quite like need needs want did does got thing things way time "
    "experience place little used using "
    "disappointing disappointed pleasant overall extremely available"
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
    recipe = Recipe(Codebook(["theme"]).preset(), columns, model=model, redact=redact)
    plan, meter = make_plan(recipe, table), Meter(recipe.model, max_usd)
    texts = [question.text() for question in plan.questions]
    rows = Counter(texts[slot] for slot in plan.slots if slot >= 0)
    if len(rows) < _FEWEST_ROWS:
        raise ToolkitError(
            f"There are {len(rows)} different texts, and finding themes takes {_FEWEST_ROWS}. "
            'Choose a column of free text, or list the codes yourself: Codebook(["a", "b"]).'
        )
    if about and recipe.uses_matcher:
        warn("about= steers only a language model, so local:match gives all the themes.")

    async def work(asker: Asker) -> list[Code]:
        on_progress("Reading the rows")
        study = await _Study.of(
            rows, Embedder(AUTO, texts, recipe.model, meter, say=on_progress), seed
        )
        on_progress("Finding the themes")
        themes = await study.themes(size, known)
        if themes and not recipe.uses_matcher:
            on_progress("Naming the themes")
            themes = await _grouped(await _named(themes, study, asker, about), study, asker)
        return sorted(map(study.code, themes), key=lambda code: (-(code.size or 0), code.name))

    codes = converse(recipe.model, work, meter, cancel)
    codes = [code for code in codes if code.name not in (known or ())]
    if not codes:
        warn(f"No {'new ' if known else ''}theme was found, so the codebook is empty.")
    return Codebook._found(codes, meter.usage)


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


class _Study:
    """A sample of a table's passages, and the themes that can be made of them."""

    def __init__(self, read: Passages, weights: Any, space: Space) -> None:
        self._texts, self._rows, self._weights = read.texts, read.rows, weights
        self._space, self._vectors = space, read.vectors
        self._english, self._long = (
            space.embedder.name == MINILM,
            len(read.texts) > 2 * len(weights),
        )
        self._phrases = _Phrases(read.texts, space.subject, english=self._english)
        # Where many companies and places are named, the talk of them sets the scene: no theme.
        named = self._phrases.named()
        self._scene = unit([(named - named.mean()) @ self._vectors])[0]

    @classmethod
    async def of(cls, rows: Counter[str], embedder: Embedder, seed: int) -> "_Study":
        space = await Space.of(in_own_order(rows, seed), embedder, size=_SAMPLE)
        weights = np.array([rows[text] for text in space.texts])
        read = await space.read(space.texts, place=False)
        return await off_loop(cls, read, weights * rows.total() / weights.sum(), space)

    async def themes(self, size: int | None, known: Codebook | None) -> list[_Theme]:
        covered = self._vectors[:1] * 0
        if known:
            enum = known.preset(other=False).expected_json["code"]
            covered = await code_vectors(enum, self._space)
        members = np.flatnonzero((self._vectors @ covered.T).max(axis=1) < _COVERED)
        # Long texts touch on more topics than short ones.
        fewest = round(len(members) / (len(set(self._rows[members])) + 1) ** 0.5 / 3)
        groups = await off_loop(_clusters, self._vectors[members], max(fewest, 2 * (size or 1)))
        themes = [await self._theme(members[group]) for group in groups]
        if len(self._phrases.counts) > 1:  # filler has no phrase of its own
            themes = [t for t in themes if t.phrases and t.phrases[0].as_topic > _STANDS]
        themes = [t for t in themes if t.centre @ self._scene < _SCENE]
        themes = await self._merged([t for t in themes if max(covered @ t.centre) < _COVERED], size)
        heads = Counter(theme.head for theme in themes)
        return _distinct([self._with_name(theme, heads[theme.head] > 1) for theme in themes])

    def code(self, theme: _Theme) -> Code:
        size = round(self._weights[np.unique(self._rows[theme.members])].sum())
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
        fits = vectors @ unit([centre - self._vectors.mean(axis=0) / 2])[0]
        fits *= vectors @ self._scene < _SCENE
        found = [p._replace(score=p.score * fit) for p, fit in zip(found, fits, strict=False)]
        return _Theme(members, centre, _unalike(found))

    async def _merged(self, themes: list[_Theme], size: int | None) -> list[_Theme]:
        """The largest, without twins. A wish for fewer or more moves the bar for being twins."""
        while len(themes) > 1:
            pair = max(combinations(themes, 2), key=self._kinship)
            if self._kinship(pair) < (_TWINS if not size else 0.68 if len(themes) > size else 1):
                break
            joined = await self._theme(np.concatenate([theme.members for theme in pair]))
            themes = [*(theme for theme in themes if theme not in pair), joined]
        return sorted(themes, key=lambda theme: -len(theme.members))[: size or MAX_CODES]

    def _kinship(self, pair: tuple[_Theme, _Theme]) -> float:
        """In reviews, one noun is one topic. In short requests, much is asked of the same noun."""
        first, second = sorted((set(theme.head.split()) for theme in pair), key=len)
        shared = (first <= second) + 2 * (first == second)
        return float(pair[0].centre @ pair[1].centre) + shared * (0.1 if self._long else 0.02)

    def _with_name(self, theme: _Theme, has_namesake: bool) -> _Theme:
        name = theme.head or self._texts[theme.members[0]][:40]
        if name == self._space.subject:
            name += " in general" * self._english
        elif second := max(theme.phrases[1:], key=lambda phrase: phrase.score, default=None):
            is_noun, share = second.noun > 0.6, second.score / theme.phrases[0].score
            if has_namesake or (share > 0.5 if is_noun else share > 0.3 and second.own > 0.55):
                name += (", " if not self._english else " and " if is_noun else ": ") + second.text
        phrases = ", ".join(phrase.text for phrase in theme.phrases)
        return replace(theme, name=name.capitalize(), definition=phrases)


def _clusters(vectors: Vectors, fewest: int) -> list[Any]:
    """Ward's tree, cut where its clusters stand apart best. Too many is mended by merging."""
    with needs_extra("trust"):
        from scipy.cluster.hierarchy import fcluster, linkage
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA
        from sklearn.metrics import pairwise_distances, silhouette_score
    if len(vectors) < _FEWEST_ROWS:
        return [np.arange(len(vectors))] if len(vectors) else []
    points = unit(PCA(min(30, len(vectors) // 3), random_state=0).fit_transform(vectors))
    tree, step = linkage(points, "ward"), len(points) // 1500 + 1
    counts = range(min(fewest, len(points) // 3), min(max(fewest, 40), len(points) // 3) + 1)
    cuts = [fcluster(tree, count, "maxclust") for count in counts]
    distances = pairwise_distances(points[::step], metric="cosine")
    marks = [silhouette_score(distances, cut[::step], metric="precomputed") for cut in cuts]
    best = next(cut for cut, mark in zip(cuts, marks, strict=True) if mark >= max(marks) - 0.02)
    centres = [points[best == label].mean(axis=0) for label in np.unique(best)]
    best = KMeans(len(centres), init=np.array(centres), n_init=1).fit_predict(points)
    return [np.flatnonzero(best == label) for label in np.unique(best)]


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

    def __init__(self, texts: list[str], subject: str, *, english: bool) -> None:
        with needs_extra("trust"):
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
        kept = {"top", "bill", "interest", "amount", "call", "system", "name", "fire"}
        self._english, self._empty = english, ENGLISH_STOP_WORDS - kept | {*_EMPTY_WORDS.split()}
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._subject, self._as_noun, self._as_name = subject, Counter[str](), Counter[str]()
        self._of = [self._read(text) for text in texts]
        self.counts = Counter(key for keys in self._of for key in keys)
        self._names = {key for key, lead in self._as_name.items() if lead > 0 and english}

    def named(self) -> Any:
        """Which passages have a name. None, unless there are many names."""
        many = len(self._names) > len(self._of) / 10
        return np.array([many and not self._names.isdisjoint(keys) for keys in self._of])

    def _read(self, text: str) -> list[str]:
        tokens = ["", *re.findall(rf"{WORD}|\S", text), ""]
        words = [token.lower() for token in tokens]
        full = [
            w[:1].isalpha() and not re.search("['’]", w) and w not in self._empty for w in words
        ]
        keys = {}
        for start, word in enumerate(words):
            # Only English has a list of empty words to end a phrase. An ideograph is part of one.
            longest = 3 if self._english or len(word) == 1 else 1
            for end in takewhile(lambda end: full[end - 1], range(start + 1, start + longest + 1)):
                said = (" " if self._english else "").join(words[start:end])
                if len(said) > 1 and (end == start + 1 or self._subject not in words[start:end]):
                    phrase = _TOPIC_OF.get(said, said)
                    keys[key := phrase.replace("-", "").removesuffix("s")] = None
                    self._spellings[key][phrase] += 1
                    is_noun = words[start - 1] in _BEFORE_A_NOUN and not full[end]
                    self._as_noun[key] += is_noun or phrase in _TOPICS or not self._english
                    is_name = start > 1 and tokens[start].istitle() and not text.istitle()
                    self._as_name[key] += is_name - tokens[start].islower()
        return [*keys]

    def telling(self, members: Any) -> list[_Phrase]:
        """The phrases that many of these passages have, and few others."""
        found = []
        for key, count in Counter(key for member in members for key in self._of[member]).items():
            if count > 1 and key not in self._names:
                own, longer = count / (self.counts[key] + 1), 0.6 * key.count(" ") * (count > 3)
                score = ((count - 0.5) / len(members)) ** 0.75 * own**0.5 * (1 + longer)
                noun = min(1, 0.3 + 4 * self._as_noun[key] / self.counts[key])
                found.append(_Phrase(self._spellings[key].most_common(1)[0][0], score, own, noun))
        return sorted(found, key=lambda phrase: -phrase.score)[:15]


def _unalike(phrases: list[_Phrase]) -> list[_Phrase]:
    """Without those that repeat a word of a better one."""
    kept, seen = [], set[str]()
    for phrase in sorted(phrases, key=lambda phrase: -phrase.as_topic):
        if seen.isdisjoint(stems := {word[:4] for word in re.split("[ -]", phrase.text)}):
            kept.append(phrase)
            seen |= stems
    return [phrase for phrase in kept[:6] if phrase.score > max(kept[0].score / 12, 0)]


async def _ask(asker: Asker, preset: Preset, data: object) -> dict[str, Any]:
    messages = Prompt(preset).messages(json.dumps(data, ensure_ascii=False))
    return (await asker.ask(messages, preset.schema)).answer or {}


async def _named(
    themes: list[_Theme], study: _Study, asker: Asker, about: str | None
) -> list[_Theme]:
    interest = {"interest": about} if about else {}
    shown = [
        {**interest, "phrases": t.definition, "passages": study.examples(t, 8)} for t in themes
    ]
    answers = await asyncio.gather(*(_ask(asker, _NAMING, data) for data in shown))
    return [
        replace(theme, name=" ".join(answer["name"].split()), definition=answer["definition"])
        for theme, answer in zip(themes, answers, strict=True)
        if answer["useful"] and answer["name"].strip().lower() not in ("", OTHER)
    ]


async def _grouped(themes: list[_Theme], study: _Study, asker: Asker) -> list[_Theme]:
    """With nets, and with twins merged: those of one name, and those that the model points out."""
    if len(book := {theme.name: theme for theme in _distinct(themes)}) < 2:
        return [*book.values()]
    twin_field = {"type": "enum", "values": [*book], "nullable": True}
    parts = {"net": {"type": "string", "max_length": 60}, "same_as": twin_field}
    fields = {name: {"type": "object", "properties": parts} for name in book}
    draft = {name: theme.definition for name, theme in book.items()}
    answers = await _ask(asker, Preset(_GROUPING, fields), draft)
    for name in reversed([*book]):
        book[name] = replace(book[name], net=answers[name]["net"])
        host = answers[name]["same_as"]
        if host != name and host in book and book[host].centre @ book[name].centre > 0.5:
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
