"""Proposes which columns of a table are its text, its segments, its date, score and weight."""

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from toolkit.counting.scores import is_rating
from toolkit.tables import DateError, as_text, holds_dates, numbers_in, plain_values, segment

MOST_SEGMENTS = 3
_SAMPLE = 2000  # rows
MOST_PERIODS = 24  # with more, each period has too few rows to test
_LEAST_BASE = 30
_SHORTEST_TEXT = 12  # characters, on average

_LINK = re.compile(r"(?i)(https?://|www\.|/)\S+|\S+@\S+\.\w+|\d+(\.\d+){3}")
_HAS_DIGIT_AND_NO_SPACE = re.compile(r"\S*\d\S*")
# Names are matched as lower-case words, so that "RespondentID" reads "respondent id".
_ID_NAME = re.compile(r"\b(id|uuid|guid|url|link|e ?mail|phone|token)$|^id\b|^(row|index)$")
_SCORE_NAME = re.compile(r"\b(rating|rate|score|stars?|nps|csat|satisf\w+|recommend)\b")
_WEIGHT_NAME = re.compile(r"\b(wt|wgt|weights?)\b")
_NUMBERED_SEGMENT_NAME = re.compile(r"\b(region|district|store|branch|site|team|group)$")
_WAVE_NAME = re.compile(r"^(survey )?(wave|round)$")
_ASKS_FOR_TOPICS = re.compile(
    r"\b(issues|ideas?|suggest\w*|priorit\w+|improve\w*|should|wish\w*|problems|concerns)\b"
)
_BIRTH_NAME = re.compile(r"birth|\bdob\b")


@dataclass(frozen=True)
class Proposal:
    """The likely role of a table's columns. A role that no column fits is None.

    Attributes:
        texts: The columns of free text. The first is the one to analyse.
        segments: The columns to break the answers down by, in the table's order.
        over: A column of waves, or a date with a period that suits its span, such as "date:month".
        score: A column of ratings.
        weight: A column of survey weights.
    """

    texts: list[Hashable]
    segments: list[Hashable]
    over: Hashable
    score: Hashable
    weight: Hashable


def propose_columns(table: pd.DataFrame, *, with_text: bool = True) -> Proposal:
    """Guess which columns of a table are its free text, segments, date, score and survey weight.

    Columns of links or ids, and duplicates of another column, are never proposed. If `with_text` is
    False, no column is proposed as the free text.
    """
    sample = table.sample(min(len(table), _SAMPLE), random_state=0).sort_index()
    named_once = sample.loc[:, ~sample.columns.duplicated(keep=False)]
    every = [_Column(cells, len(table)) for _, cells in named_once.items()]
    columns = [column for column in every if column.distinct > 1 and not column.is_identifier]
    dates = [column for column in columns if column.holds_dates]
    others = [column for column in columns if not column.holds_dates]
    texts = _without_copies(_texts_among(others)) if with_text else []
    ratings = [column for column in others if column not in texts and column.is_rating]
    segments = [c for c in others if c not in texts and c not in ratings and c.is_segment]
    score = max(ratings, key=lambda c: ("overall" in c.words, c.distinct > 2), default=None)
    waves = (c.name for c in others if _WAVE_NAME.search(c.words) and c.distinct <= MOST_PERIODS)
    over = next(chain(waves, _periods(table, dates)), None)
    taken = [score] if score else []
    if over is not None:
        taken.append(_Column(segment(sample, over if over in table else f"{over}?"), len(table)))
    segments.sort(key=lambda column: column.is_numeric)  # of a name and its number, keep the name
    kept = _without_copies(segments, taken)
    return Proposal(
        texts=[column.name for column in texts],
        segments=[column.name for column in columns if column in kept][:MOST_SEGMENTS],
        over=over,
        score=score.name if score else None,
        weight=next((column.name for column in others if column.is_weight), None),
    )


def asks_for_topics(heading: object) -> bool:
    """Whether a column heading or survey question asks for issues or ideas, and not an opinion.

    Sentiment is not worth counting in the answers to such a question. For example, "safer streets"
    sounds positive, but is a request and not praise.
    """
    return bool(_ASKS_FOR_TOPICS.search(_words_of(heading)))


def _words_of(name: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower().strip()


class _Column:
    """A sample of one column's cells, from a table of `table_rows` rows."""

    def __init__(self, cells: "pd.Series[Any]", table_rows: int) -> None:
        self.name, self.cells, self._table_rows = cells.name, cells, table_rows
        self.words = _words_of(cells.name)
        texts = [None if cell is None else as_text(cell).strip() for cell in plain_values(cells)]
        self.texts = pd.Series(texts, dtype=object).replace("", None)
        self.filled = self.texts.dropna()
        self.counts = self.filled.value_counts()
        self.distinct = len(self.counts)
        self.characters = sum(map(len, self.filled))

    @cached_property
    def is_numeric(self) -> bool:
        return bool(2 * np.isfinite(numbers_in(self.cells)).sum() > len(self.filled))

    @cached_property
    def holds_dates(self) -> bool:
        return holds_dates(self.cells.dropna())

    @property
    def is_identifier(self) -> bool:
        """Whether it holds links, addresses or ids, by its name or by the look of its cells."""
        is_short_name = len(self.words.split()) <= 3  # a survey question may end in any word
        if (is_short_name and _ID_NAME.search(self.words)) or self._mostly(_LINK):
            return True
        is_code = self._mostly(_HAS_DIGIT_AND_NO_SPACE) and self._is_varied
        return is_code and not self.holds_dates and not self.is_numeric

    @property
    def is_text(self) -> bool:
        is_long = self.characters >= _SHORTEST_TEXT * len(self.filled)
        return not self.is_numeric and self._is_varied and is_long

    @property
    def is_rating(self) -> bool:
        """Whether the column holds ratings.

        It does if its cells are words of a known scale, such as "Very satisfied". It also does if
        they are numbers, and its name has a word such as "rating" or "score".
        """
        is_named = bool(_SCORE_NAME.search(self.words))
        return (is_named or not self.is_numeric) and is_rating(self.cells)

    @property
    def is_segment(self) -> bool:
        """Whether the column suits a breakdown: it has few values, and at least two are common."""
        if self.is_numeric and not _NUMBERED_SEGMENT_NAME.search(self.words):
            return False
        rows = self.counts * self._table_rows / len(self.cells)
        large = (rows >= min(_LEAST_BASE, self._table_rows / 10)).sum()
        return bool(large >= 2 and 4 * self.distinct <= len(self.filled))

    @property
    def is_weight(self) -> bool:
        """Whether the column holds survey weights: it is named like one, and averages about 1."""
        if not _WEIGHT_NAME.search(self.words):
            return False
        weights = numbers_in(self.cells)
        return bool((weights >= 0).all() and 0.5 <= weights.mean() <= 2)

    def is_copy_of(self, other: "_Column") -> bool:
        """Whether the two columns sort the rows into the same groups, whatever they call them."""
        if self.is_text:
            return self.texts.equals(other.texts)
        return np.array_equal(self.texts.factorize()[0], other.texts.factorize()[0])

    @property
    def _is_varied(self) -> bool:
        return 4 * self.distinct > len(self.filled)

    def _mostly(self, pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(text)) for text in self.filled) > len(self.filled)


def _texts_among(columns: list[_Column]) -> list[_Column]:
    """Return the columns that hold free text.

    Those with under half as much text as the fullest, such as a title or a name, come last.
    """
    texts = [column for column in columns if column.is_text]
    if not texts:  # the answers may be short, or often the same
        worded = [c for c in columns if not c.is_numeric and not c.is_rating]
        return sorted(worded, key=lambda column: -column.characters * column.distinct)[:1]
    most = max(column.characters for column in texts)
    return sorted(texts, key=lambda column: 2 * column.characters < most)


def _without_copies(columns: list[_Column], taken: list[_Column] | None = None) -> list[_Column]:
    kept: list[_Column] = []
    for column in columns:
        if not any(map(column.is_copy_of, [*(taken or []), *kept])):
            kept.append(column)
    return kept


def _periods(table: pd.DataFrame, dates: list[_Column]) -> Iterator[str]:
    """Yield a spec such as "date:month" for each date column, with a period that suits its span."""
    for column in dates:
        if _BIRTH_NAME.search(column.words):
            continue
        with suppress(DateError):
            specs = [f"{column.name}:{period}" for period in ("month", "week", "quarter", "year")]
            counts = {spec: segment(table, f"{spec}?").nunique() for spec in specs}
            if fitting := [spec for spec in specs if 1 < counts[spec] <= MOST_PERIODS]:
                yield next((spec for spec in fitting if counts[spec] > 2), fitting[0])
