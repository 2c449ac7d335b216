"""Chooses quotes for a report: whole sentences that fit a theme and tone, without repeats."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from toolkit.counting import FieldCounter
from toolkit.redact import redact
from toolkit.reporting.vocabulary import LEAST_FIT, Vocabulary, longer_stems
from toolkit.text.markup import without_markup
from toolkit.text.masks import without_masks
from toolkit.text.reader import CELL_BREAK, Reader

_ROWS_TO_LEARN_FROM, _ROWS_FOR_TEMPLATE, _ROWS_PER_QUOTE = 2000, 100, 50
_READ_OF_A_ROW = 2000  # characters
# In characters. A quote is best between the middle two, and is never longer than the last.
_SHORT, _LONG, _TOO_LONG = 45, 120, 280
# A sentence is no more about a theme beyond this fit.
_FULL_FIT = 5.0
_CLEAR_TONE = 1.5
# A word is typical of a theme if this many of the candidate quotes have it.
_TYPICAL_USES, _TYPICALITY_WEIGHT = 4, 3
# Two quotes are alike if they share this part of the shorter one's longer words.
_ALIKE = 0.6
_ENDS_WELL = re.compile(r"(?<!\.)[.!?。！？।][\"”’)]?$")
_LEANS_ON_CONTEXT = re.compile(
    r"(?i)(and|but|also|so|however|then|or|plus|otherwise|though|yet|which|that|this|these|it|"
    r"they|he|she|as a result|other than|apart from|on the other hand)\b"
)
_TURNS = re.compile(r"(?i)\b(but|although|though|however|except|whereas|despite|otherwise)\b")


class Passage(NamedTuple):
    """A candidate quote: an excerpt of one row's text, and that row's position in the table."""

    text: str
    row: int


class Quoter:
    """Picks quotes that illustrate the themes of one table. It never picks two that are alike.

    Args:
        themes: The counter of the answer field that holds each row's themes, of any tone.
        texts: The names of the text columns to quote from.
        complaints: The counter of the themes that each row complains about, if tone was recorded.
        praise: The counter of the themes that each row praises, if tone was recorded.
    """

    def __init__(
        self,
        themes: FieldCounter,
        texts: Sequence[Hashable],
        complaints: FieldCounter | None = None,
        praise: FieldCounter | None = None,
    ) -> None:
        self._themes, self._answers = themes, themes.answers
        self._complaints, self._praise = complaints, praise
        self._quote_fields = [x for x in self._answers.paths.values() if x.spec.get("quote")]
        frame = self._answers.frame
        self._columns = [frame[name].to_numpy() for name in texts if _is_prose(frame[name])]
        # The matcher's quotes are only its best guesses.
        self._trusts_quotes = bool(self._quote_fields) and not self._answers.by_matcher
        self._picked: list[set[str]] = []
        self._rows_quoted: set[int] = set()
        self._sentences: dict[int, list[str]] = {}

    @property
    def has_text(self) -> bool:
        return bool(self._columns or self._quote_fields)

    def pick(self, counter: FieldCounter, value: Any, most: int) -> list[Passage]:
        """Return up to `most` passages that best illustrate the theme `value`, at most one per row.

        They come from the rows in which `counter`, such as the counter of complaints, finds the
        theme.
        """
        if not self.has_text:
            return []
        sign = 1 if counter is self._praise else -1 if counter is self._complaints else 0
        rated = [
            (merit - 0.5 * (row in self._rows_quoted), Passage(text, row))
            for row in self._rows_to_read(counter, value, sign, most * _ROWS_PER_QUOTE)
            for text, merit in self._rated_passages(row, value, sign)
        ]
        typicality = _typicality([passage.text for _, passage in rated])
        rated = [(merit + _TYPICALITY_WEIGHT * typicality[x.text], x) for merit, x in rated]
        ranked = [passage for _, passage in sorted(rated, key=lambda pair: (-pair[0], pair[1]))]
        theme = self._themes.labels.index(value)
        if not self._trusts_quotes:  # fewer quotes are better than doubtful ones
            sure = [x for x in ranked if self._vocabulary.is_surely_about(x.text, theme)]
            ranked = sure or ranked
        chosen: dict[int, Passage] = {}
        # Among the best, those that start with another word get the first turn.
        for passage in [*_with_different_openings(ranked[: 3 * most]), *ranked]:
            if len(chosen) < most and passage.row not in chosen and self._take(passage.text):
                chosen[passage.row] = passage
        self._rows_quoted.update(chosen)
        return list(chosen.values())

    def openings(self, rows: Sequence[int], most: int) -> list[Passage]:
        """Return the opening sentences of up to `most` of these rows, skipping near-duplicates."""
        chosen: list[Passage] = []
        for row in rows[: most * _ROWS_PER_QUOTE]:
            texts = accumulate(self._sentences_of(row), "{} {}".format)
            text = max((x for x in texts if len(x) <= _TOO_LONG), key=len, default="")
            if len(chosen) < most and text and self._take(text):
                chosen.append(Passage(text, row))
        return chosen

    def _take(self, text: str) -> bool:
        """Try to accept a passage as a quote, and return whether it was accepted.

        It is refused if it contains contact details, or closely resembles a passage accepted
        earlier.
        """
        if redact(text) != text:
            return False
        words = longer_stems(text) or {text}
        if any(len(words & x) >= _ALIKE * min(len(words), len(x)) for x in self._picked):
            return False
        self._picked.append(words)
        return True

    def _rows_to_read(self, counter: FieldCounter, value: Any, sign: int, most: int) -> list[int]:
        """Return the positions of up to `most` rows with the theme `value`, to quote from.

        Rows that are not too short come first. Among those, a `sign` of 1 prefers rows that mostly
        praise, -1 prefers rows that mostly complain, and 0 prefers rows with few other themes.
        """
        rows = _spread(counter.rows_with(counter.labels.index(value)), 6 * most)
        is_short = [len(self._text(row)) < _SHORT for row in rows.tolist()]
        lack = -sign * self._balance[rows] if sign else self._mentions_in[rows]
        order = np.lexsort((lack, is_short))
        return list(rows[order[:most]].tolist())

    def _rated_passages(self, row: int, value: Any, sign: int) -> Iterator[tuple[str, float]]:
        """Yield (text, score) for each passage of a row that could be quoted for the theme `value`.

        A higher score means a better quote. `sign` is 1 to look for praise, -1 for complaints, and
        0 for either.
        """
        sentences, verified = self._sentences_of(row), list(self._verified(row, value, sign))
        theme = self._themes.labels.index(value)
        if verified:
            passages = [_whole_sentence(quote, sentences) for quote in verified]
        else:
            passages = [text for text in sentences if self._vocabulary.is_about(text, theme)]
        if not passages and self._mentions_in[row] == 1 and len(sentences) == 1:
            passages = sentences
        agreement = sign * self._balance[row]
        # Unless the answer shows which sentence has the tone, the words must show it.
        is_known = bool(verified) or (len(sentences) == 1 and agreement == 1)
        least_tone = 0 if not sign or (is_known and not self._answers.by_matcher) else _CLEAR_TONE
        for text in passages:
            tone = sign * self._vocabulary.tone(text)
            if len(text) > _TOO_LONG or tone < least_tone:
                continue
            fits = self._vocabulary.fits(text)
            other_themes = int((fits > max(0.7 * fits[theme], 2 * LEAST_FIT)).sum()) - 1
            about_theme = 2.5 * min(fits[theme] / _FULL_FIT, 1) - 0.6 * min(max(other_themes, 0), 3)
            about_theme += 0.5 * self._vocabulary.is_about(text[: len(text) // 2], theme)
            turns = bool(sign and _TURNS.search(text))
            in_tone = 1.5 * math.tanh(tone / 6) + 0.5 * agreement - 0.6 * turns
            is_all_it_says = 0.4 / max(len(sentences), 1) + 0.7 / max(self._mentions_in[row], 1)
            yield text, about_theme + in_tone + is_all_it_says - _faults(text)

    def _verified(self, row: int, value: Any, sign: int) -> Iterator[str]:
        """Yield the quotes that the model gave in a row's answer to support the theme `value`.

        `sign` limits them to praise (1) or complaints (-1), unless it is 0. A quote that the model
        gave for the row as a whole, and not for one theme, is used only if the row has at most one
        theme.
        """
        field = self._themes.field
        for quoted in self._quote_fields:
            items = [self._answers.final[quoted.column].iloc[row]]
            if quoted.pairs_with(field):
                items = [x for x in items[0] or () if value in [*field.items([x])[1]]]
                items = [x for x in items if not sign or _has_tone(x, sign)]
            elif quoted.keys or self._mentions_in[row] > 1:
                continue
            texts = (text for text in quoted.items(items)[1] if isinstance(text, str))
            yield from filter(None, (" ".join(without_markup(x).text.split()) for x in texts))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        themes = self._themes
        rows = _spread(np.flatnonzero(themes.inside), _ROWS_TO_LEARN_FROM)
        texts = [self._text(row)[:_READ_OF_A_ROW] for row in rows.tolist()]
        definitions = themes.field.spec.get("definitions", {})
        descriptions = [(str(label), definitions.get(label, "")) for label in themes.labels]
        return Vocabulary(texts, themes.final[rows], descriptions, self._balance[rows])

    @cached_property
    def _balance(self) -> np.ndarray:
        """An array of each row's tone, from -1 (only complaints) to 1 (only praise)."""
        if not (self._complaints and self._praise):
            return np.zeros(self._themes.size)
        bad, good = (np.diff(each.final.indptr) for each in (self._complaints, self._praise))
        return np.asarray((good - bad) / np.maximum(good + bad, 1))

    @cached_property
    def _mentions_in(self) -> np.ndarray:
        return np.asarray(np.diff(self._themes.final.indptr))

    @cached_property
    def _reader(self) -> Reader:
        rows = _spread(np.flatnonzero(self._themes.inside), _ROWS_FOR_TEMPLATE)
        return Reader(list(dict.fromkeys(map(self._text, rows.tolist()))))

    def _sentences_of(self, row: int) -> list[str]:
        if row not in self._sentences:
            found = self._reader.sentences(self._text(row))
            self._sentences[row] = [" ".join(sentence.split()) for sentence in found]
        return self._sentences[row]

    def _text(self, row: int) -> str:
        cells = (column[row] for column in self._columns)
        return CELL_BREAK.join(cell for cell in cells if isinstance(cell, str))


def _is_prose(column: Any) -> bool:
    """Whether a column holds free text, and not a few short labels such as shop names."""
    cells = column.dropna().head(2000).astype(str)
    return bool(cells.nunique() * 10 > len(cells) or cells.str.len().max() > 20)


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of the rows, evenly spaced."""
    return rows.take(np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp))


def _typicality(texts: Sequence[str]) -> dict[str, float]:
    """For each text, from 0 to 1, how much its words recur in the others.

    A quote should say what many people say, and an odd one is more often coded wrongly. Copies of
    a text count once, since one person may have pasted it.
    """
    stems = {text: longer_stems(text) or {text} for text in texts}
    uses = Counter(stem for own in stems.values() for stem in own)
    return {
        text: fmean(min(uses[stem] / _TYPICAL_USES, 1) for stem in own)
        for text, own in stems.items()
    }


def _with_different_openings(passages: Sequence[Passage]) -> Iterable[Passage]:
    first: dict[str, Passage] = {}
    for passage in passages:
        first.setdefault(passage.text.casefold()[:6], passage)
    return first.values()


def _faults(text: str) -> float:
    """A penalty for how badly a passage reads as a quote. It is 0 for a well-formed sentence."""
    length = max(_SHORT - len(text), 0) / 30 + max(len(text) - _LONG, 0) / 80
    is_fragment = text[0].islower() or not text[0].isalpha()
    is_shouted = sum(word.isupper() and len(word) > 3 for word in text.split()) > 1
    return (
        length
        + 0.5 * is_fragment
        + 0.4 * (not _ENDS_WELL.search(text))
        + 0.5 * bool(_LEANS_ON_CONTEXT.match(text))
        + 0.5 * is_shouted
        + 0.8 * (without_masks(text) != text)
    )


def _whole_sentence(quote: str, sentences: Sequence[str]) -> str:
    """Expand a quote to the first of `sentences` that contains it and is short enough to show.

    If there is none, the quote is returned unchanged.
    """
    return next((text for text in sentences if quote in text and len(text) <= _TOO_LONG), quote)


def _has_tone(mention: dict[str, Any], sign: int) -> bool:
    wanted = {"positive" if sign > 0 else "negative", "mixed"}
    return any(str(part).lower() in wanted for part in mention.values())
