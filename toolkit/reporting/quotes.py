"""Choosing what to quote: short passages, in the rows' own words, that speak of a theme."""

import re
from collections.abc import Hashable, Iterator, Sequence

from toolkit.counting import FieldCounter
from toolkit.reporting.earlier_brief import Quote
from toolkit.text.markup import without_markup

_QUOTES_PER_THEME, _ROWS_TO_READ = 3, 200
# In characters: a passage is too short below the first, and best at the second.
_TOO_SHORT, _BEST_LENGTH, _LONGEST = 25, 100, 260
_END_OF_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


class Quoter:
    """Picks quotes for the values of one field, and never picks the same passage twice.

    If the answers hold verified quotes, it picks among those. Otherwise it picks sentences.

    Args:
        counter: The field.
        texts: The kept columns that were sent to the model.
    """

    def __init__(self, counter: FieldCounter, texts: Sequence[Hashable]) -> None:
        self._counter, self._frame = counter, counter.answers.frame
        self._quote_fields = [x for x in counter.answers.paths.values() if x.spec.get("quote")]
        self._texts = [name for name in texts if self._is_prose(name)]
        self._used: set[str] = set()

    def quotes(self, value: object) -> list[Quote]:
        """The best passages of different rows that have this value."""
        counter, terms = self._counter, self._terms(value)
        rows = counter.rows_with(counter.labels.index(value))
        row_of: dict[str, int] = {}
        for row in rows[:: len(rows) // _ROWS_TO_READ + 1].tolist():
            found = (
                self._verified(row, value) if self._quote_fields else self._sentences(row, terms)
            )
            for passage in found:
                row_of.setdefault(passage, row)
        best: dict[int, str] = {}
        for passage in sorted(row_of, key=lambda text: _rank(text, terms)):
            if passage not in self._used and len(best) < _QUOTES_PER_THEME:
                best.setdefault(row_of[passage], passage)
        self._used.update(best.values())
        numbers = counter.answers.numbers
        return [Quote(_shortened(text), int(numbers[row])) for row, text in best.items()]

    def _terms(self, value: object) -> list[str]:
        """The stems of a code's words. Those of its name count twice."""
        spec = self._counter.field.spec
        about = [spec.get(key, {}).get(value) for key in ("definitions", "examples")]
        return [*_stems(value)] * 2 + [*_stems([part for part in about if part])]

    def _verified(self, row: int, value: object) -> Iterator[str]:
        """A row's quotes: those of its mentions of the value, and those of the whole answer."""
        field = self._counter.field
        for quoted in self._quote_fields:
            items = [self._frame[quoted.column].iloc[row]]
            if quoted.pairs_with(field):
                items = [item for item in items[0] or () if value in [*field.items([item])[1]]]
            if quoted.pairs_with(field) or not quoted.keys:
                texts = (text for text in quoted.items(items)[1] if isinstance(text, str))
                yield from (without_markup(text).text.strip() for text in texts)

    def _sentences(self, row: int, terms: list[str]) -> Iterator[str]:
        for name in self._texts:
            if isinstance(text := self._frame[name].iloc[row], str):
                text = without_markup(text).text
                sentences = _END_OF_SENTENCE.split(text)
                fitting = [each for each in sentences if _fit(each, terms)]
                others = sentences if len(text) > 200 else [text]
                yield from filter(None, map(str.strip, fitting or others))

    def _is_prose(self, name: Hashable) -> bool:
        """A column of a few short labels, such as shop names, may have been sent with the text."""
        cells = self._frame[name].dropna().head(2000).astype(str)
        return bool(cells.nunique() * 10 > len(cells) or cells.str.len().max() > 20)


def _rank(passage: str, terms: list[str]) -> tuple[bool, int, int]:
    fit = min(_fit(passage, terms), 5)
    return len(passage) < _TOO_SHORT, -fit, abs(len(passage) - _BEST_LENGTH)


def _fit(passage: str, terms: list[str]) -> int:
    return sum(term in passage.casefold() for term in terms)


def _stems(text: object) -> set[str]:
    """The first letters of each word of four letters or more."""
    return set(re.findall(r"(?<!\w)\w{4,5}", str(text).casefold()))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST].rsplit(' ', 1)[0]} …"
