"""Fill a preset's answer columns with the matcher: codes, their tones and their quotes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from toolkit.embeddings import Passages, Space, unit
from toolkit.errors import ToolkitError
from toolkit.mentions import Layout, Mention, Spec, is_tone_scale, layouts, part_played_by
from toolkit.presets import held_by
from toolkit.themes.coder import Coder, Field, Rows
from toolkit.themes.matcher import BEST_FIRST_SCORE, KERNEL_FOR_ONE_VALUE, Lessons, Matcher, Matches
from toolkit.themes.scoring import Description, Flags
from toolkit.themes.tone import CheckedTone, TonedMention, ToneModel
from toolkit.waiting import off_loop


class Answer(NamedTuple):
    """The matcher's answer (`cell`) for one row and column, with its `confidence` from 0 to 1."""

    cell: Any
    confidence: float


class Column:
    """An answer column that the matcher can fill, by choosing codes that resemble a row's text.

    Attributes:
        layout: Says whether a cell holds one code, a list of codes, or codes with tones and quotes.
        other: The catch-all value for a row that fits no code, or None if there is none. It is
            called "other", unless the user renamed it.
        codes: The values that rows are compared with, which are all except the catch-all.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self._enum = layout, layout.spec_of("code")
        self.other = next(filter(self._is_other, layout.codes), None)
        self.codes = [code for code in layout.codes if code != self.other] or [self.other]

    @property
    def is_tone(self) -> bool:
        """Whether the column's values are tones, such as positive and negative, and not themes."""
        return not self.layout.keys and is_tone_scale(self._enum)

    @property
    def reads_sentences(self) -> bool:
        """Whether even a short row must be cut into sentences, to find several codes or a quote."""
        return self.layout.several or bool(self.layout.keys)

    async def matcher(self, space: Space, lessons: Lessons) -> Matcher:
        """Create the `Matcher` that picks this column's codes, trained on a person's reviews."""
        may_be_empty = self.layout.is_list and not self.layout.spec.get("min_items")
        return await Matcher.fit(
            self._enum | {"values": self.codes},
            space,
            several=self.layout.several,
            may_be_none=bool(self.other is not None or self._enum.get("nullable") or may_be_empty),
            lessons=lessons,
        )

    def _is_other(self, code: Any) -> bool:
        return str(code).lower() == "other" or "other" in self._enum.get("origins", {}).get(
            code, ()
        )


class ThemeAnswerer:
    """Fills a column of codes, with a tone and a quote for each if the column has those."""

    def __init__(self, column: Column, matcher: Matcher, tones: ToneModel | None) -> None:
        self._layout, self._other = column.layout, column.other
        self._matcher, self._tones = matcher, tones
        self._values = [*column.codes, column.other]

    @classmethod
    async def fit(cls, column: Column, space: Space, lessons: Lessons) -> Self:
        layout = column.layout
        tones = ToneModel(space.embedder.name, layout.tones) if layout.tones else None
        answerer = cls(column, await column.matcher(space, lessons), tones)
        if tones and lessons.checks:
            await answerer._learn_tones(tones, await space.read(lessons.checked_texts), lessons)
        return answerer

    async def answer(self, passages: Passages) -> list[Answer]:
        matches = await self._matcher.predict(passages)
        cells = await off_loop(self._cells, passages, matches)
        return list(map(Answer, cells, matches.confidence.tolist()))

    async def _learn_tones(self, tones: ToneModel, passages: Passages, lessons: Lessons) -> None:
        columns = {value: column for column, value in enumerate(self._values)}
        checks = [
            CheckedTone(row, columns[mention.code], mention.tone)
            for row, text in enumerate(passages.wholes)
            for mention in lessons.checks[text]
        ]
        scores = _with_other(await self._matcher.passage_scores(passages))
        await off_loop(tones.fit, passages, scores, checks)

    def _cells(self, passages: Passages, matches: Matches) -> list[Any]:
        chosen, scores = self._within_limits(matches), _with_other(matches.passage_scores)
        if self._tones:
            certainty = chosen * self._certainty(matches)
            found = self._tones.mentions(passages, scores, certainty, both=self._layout.several)
        else:
            found = _best_passages(passages, scores, chosen)
        row_scores = _with_other(matches.scores)
        return [self._cell(*row, passages) for row in zip(found, row_scores, strict=True)]

    def _certainty(self, matches: Matches) -> Any:
        """Return, for each row and code, the probability that the code is right if it was assigned.

        The catch-all code `other`, in the last column, gets 1. If rows get only one code, the
        result is just the number 1.
        """
        if not self._layout.several:  # the scores then only rank the codes
            return 1.0
        chances = (matches.scores / BEST_FIRST_SCORE).clip(0.5, 1)
        return np.pad(chances, [(0, 0), (0, 1)], constant_values=1)

    def _within_limits(self, matches: Matches) -> Flags:
        """Return a boolean array of the codes that each row gets, with `other` as the last column.

        A row with no code gets the catch-all `other`, if there is one. If the schema's `min_items`
        demands more codes, the row's next best codes are added.
        """
        fewest = self._layout.spec.get("min_items") or 0
        has_none = matches.chosen.sum(axis=1) == 0
        is_other = np.asarray(has_none & (self._other is not None and fewest <= 1))
        ranks = np.argsort(np.argsort(-matches.scores, axis=1), axis=1)
        chosen = matches.chosen | ((ranks < fewest) & ~is_other[:, None])
        return np.column_stack([chosen, is_other])

    def _cell(self, found: list[TonedMention], scores: Any, passages: Passages) -> Any:
        """Build one row's answer from the codes `found` in it, the highest scoring first."""
        best = sorted(found, key=lambda mention: -scores[mention.code])
        longest = self._layout.spec_of("quote").get("max_length")
        return self._layout.write(
            Mention(self._values[code], tone, passages.quotes[passage][:longest])
            for code, tone, passage in best[: self._layout.spec.get("max_items")]
        )


class ToneAnswerer:
    """Fills a column that holds the tone of the whole row."""

    def __init__(self, column: Column, space: Space) -> None:
        self._layout, self._values = column.layout, column.layout.codes
        self._tones = ToneModel(space.embedder.name, self._values)
        self._mean = space.sample.vectors.mean(axis=0)
        self._coder = Coder([Field(len(self._values))], KERNEL_FOR_ONE_VALUE)

    @classmethod
    async def fit(cls, column: Column, space: Space, lessons: Lessons) -> Self:
        answerer = cls(column, space)
        if lessons.checks:
            await off_loop(answerer._learn, await space.read(lessons.checked_texts), lessons)
        return answerer

    async def answer(self, passages: Passages) -> list[Answer]:
        _, chosen, margins = await off_loop(self._coder.predict, self._rows(passages))
        cells = (self._layout.write([Mention(self._values[at])]) for at in chosen.argmax(axis=1))
        return list(map(Answer, cells, margins.clip(max=1).tolist()))

    def _learn(self, passages: Passages, lessons: Lessons) -> None:
        right = [{mention.code for mention in lessons.checks[text]} for text in passages.wholes]
        targets = [[value in own for value in self._values] for own in right]
        self._coder.fit(self._rows(passages), np.array(targets, dtype=float))

    def _rows(self, passages: Passages) -> Rows:
        first_scores = BEST_FIRST_SCORE * self._tones.row_scores(passages, self._values)
        vectors = unit(passages.means(passages.vectors) - self._mean)
        return Rows(vectors, passages.row_texts, first_scores)


async def answerer_for(
    column: Column, space: Space, lessons: Lessons
) -> ThemeAnswerer | ToneAnswerer:
    """Create and train the object that predicts this answer column's value for each row.

    It is a `ToneAnswerer` if the column holds the tone of the whole row, and a `ThemeAnswerer` if
    it holds codes. `space` holds an embedded sample of the table, and `lessons` a person's reviews.
    """
    if column.is_tone:
        return await ToneAnswerer.fit(column, space, lessons)
    return await ThemeAnswerer.fit(column, space, lessons)


def columns_to_match(fields: Mapping[str, Spec]) -> dict[str, Column]:
    """A preset's answer columns by name. Raises an error if the matcher cannot fill them all."""
    if refused := [name for field, spec in fields.items() for name in _unanswerable(field, spec)]:
        raise ToolkitError(
            f"The matcher, local:match, cannot answer {', '.join(map(repr, refused))}. It can only "
            "choose among values that are described in words. Remove those fields from the preset, "
            "or use a language model."
        )
    return {name: Column(layout) for name, layout in layouts(fields).items()}


def _unanswerable(field: str, spec: Spec) -> list[str]:
    """List the names of whatever the matcher cannot fill in an answer field, such as free text.

    That is the field's own name, or names such as "mentions.reason" for properties of its objects.
    The list is empty if the matcher can fill the whole field.
    """
    item = held_by(spec)
    parts = item.get("properties", {})
    if refused := [f"{field}.{key}" for key, part in parts.items() if not _can_answer(key, part)]:
        return refused
    return [] if Layout.of(field, spec) and (parts or _has_words(item)) else [field]


def _can_answer(key: str, spec: Spec) -> bool:
    part = part_played_by(key, spec)
    if part == "tone":
        return is_tone_scale(spec)
    return part == "quote" or (part == "code" and _has_words(spec))


def _has_words(enum: Spec) -> bool:
    """Whether every value has a name or a definition with letters in it."""
    names = (Description.of(value, enum).name for value in enum["values"])
    return all(any(map(str.isalpha, name)) for name in names)


def _with_other(scores: Any) -> Any:
    """Append a column of zeros to the scores, for the catch-all code `other`."""
    return np.pad(scores, [(0, 0), (0, 1)])


def _best_passages(passages: Passages, scores: Any, chosen: Flags) -> list[list[TonedMention]]:
    """List the `chosen` codes of each row, each with the row's sentence that scores highest for it.

    The mentions that are returned have no tone.
    """
    return [
        [
            TonedMention(code, None, own.start + int(scores[own, code].argmax()))
            for code in np.flatnonzero(codes).tolist()
        ]
        for own, codes in zip(passages.bounds, chosen, strict=True)
    ]
