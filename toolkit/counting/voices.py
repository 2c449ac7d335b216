"""Weights rows for tests, so that copies of one text, or one respondent's rows, count once."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers
from toolkit.counting.fields import Ints
from toolkit.counting.significance import Voices
from toolkit.counting.statistics import Flags
from toolkit.errors import ToolkitError
from toolkit.tables import segment_codes

# Two people seldom write the same text of this many characters, which is about nine words.
LONG_TEXT = 50

_FEWEST_TEXTS_TO_SEE_DOUBLING = 20


class Copies(NamedTuple):
    """Repeated texts: how many `rows` repeat an earlier one, and the `most` that share a text."""

    rows: int
    most: int


def count_copies(answers: Answers, rows: Flags) -> Copies:
    """Count how many of these rows repeat another row's text."""
    copies = _copies_of_each(answers, rows)[rows]
    return Copies(round(float((1 - 1 / copies).sum())), int(copies.max(initial=1)))


def voices_of(answers: Answers, weights: np.ndarray, respondent: Hashable = None) -> Voices:
    """Return test weights in which copies of a text, or one respondent's rows, count as one row.

    Args:
        answers: The run's answers, with a hash of each row's text by which to find copies.
        weights: Each row's survey weight. It is 0 for rows that are not counted.
        respondent: The kept column that says who wrote each row, if there is one.
    """
    counted = weights > 0
    copies = _copies_of_each(answers, counted)
    respondents = None
    if respondent is not None:
        respondents = respondents_in(answers, respondent)
        weights = weights / np.bincount(respondents, counted / copies).clip(1)[respondents]
    return Voices(weights / copies, weights**2 / copies, respondents)


def respondents_in(answers: Answers, column: Hashable) -> Ints:
    """A number for each row's respondent. A row with a blank cell is a respondent of its own."""
    if answers.as_field(column):
        raise ToolkitError(
            f"{column!r} is an answer field. The respondent must be a kept column that says who "
            "wrote each row, such as a customer number."
        )
    codes, known = segment_codes(answers.final, answers.kept(column)[0])
    return np.where(codes < 0, len(known) + (codes < 0).cumsum() - 1, codes)


def _copies_of_each(answers: Answers, rows: Flags) -> Ints:
    """For each row, how many of `rows` are copies of it, including itself."""
    copies = np.ones(len(rows), np.intp)
    if answers.keys is None:
        return copies
    texts, _ = pd.factorize(answers.keys[rows])
    counts = np.bincount(texts)
    is_long = False if answers.text_lengths is None else answers.text_lengths[rows] >= LONG_TEXT
    copies[rows] = np.where(is_long, counts[texts], np.minimum(counts, _doubling(counts))[texts])
    return copies


def _doubling(counts: Ints) -> int:
    """Detect whether the whole table was duplicated, as by pasting an export in twice.

    `counts` says how often each distinct text occurs. Returns 2 or 3 if nearly every text is
    repeated that many times, and otherwise 1.
    """
    if len(counts) < _FEWEST_TEXTS_TO_SEE_DOUBLING:
        return 1
    usual = int(np.bincount(counts).argmax())
    return usual if usual <= 3 and np.mean(counts % usual == 0) >= 0.95 else 1
