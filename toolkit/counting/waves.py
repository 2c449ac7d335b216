"""Works out which rows of a run are new since an earlier run, so that the two can be compared."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers, Checks, Where
from toolkit.counting.statistics import Flags
from toolkit.counting.voices import LONG_TEXT
from toolkit.errors import ToolkitError

# A table has grown from another if it holds this part of the other's rows. The rest were edited.
_NEARLY_ALL = 0.95
# Two tables share rows if they share this part of the texts that identify a row.
_SHARED_TEXTS = 0.1
_FEWEST_TEXTS_TO_IDENTIFY = 10
_BOOKKEEPING = ("status", "error", "warnings", "answered_by", "confidence", "similarity")


class Baseline(NamedTuple):
    """An earlier run to compare with.

    Attributes:
        answers: The earlier run's answers.
        name: The words by which a report refers to the earlier run.
        recoded: The current run's answers, if the matcher coded both runs again to make them
            comparable. They are then used in place of the current run's saved answers.
    """

    answers: Answers
    name: str = "an earlier run"
    recoded: Answers | None = None


class Overlap(NamedTuple):
    """How a table relates to an earlier one.

    Attributes:
        seen: A mask of this table's rows that match a row of the earlier table. Each earlier row
            matches at most one.
        contains_earlier: Whether this table holds nearly all the earlier table's rows.
        shares_rows: Whether the tables really have rows in common. Common short answers, such as
            "Nothing", are not enough to show that.
    """

    seen: Flags
    contains_earlier: bool
    shares_rows: bool


@dataclass(frozen=True, eq=False)
class Waves:
    """The `new` rows of `answers`, and the `old` rows that they are compared with.

    Attributes:
        label: What the new rows are: "new rows", or "this run" if all of its rows are new.
        stacked: Whether `answers` holds this run's rows followed by the earlier run's. If not, the
            old rows are part of this run's own table.
        meets: A mask of the rows that pass the user's filter `where`.
    """

    answers: Answers
    new: Flags
    old: Flags
    meets: Flags
    label: str
    stacked: bool


def waves_of(now: Answers, baseline: Baseline, weight: Hashable, where: Where) -> Waves:
    """Decide which rows are new since an earlier run, and which old rows to compare them with."""
    now, earlier = (
        replace(each, renamed=now.renamed) for each in (baseline.recoded or now, baseline.answers)
    )
    overlap, meets = overlap_of(now, earlier), now.meeting(where)
    if overlap.shares_rows and (now.population or earlier.population):
        raise ToolkitError(
            "The two runs share rows and at least one is a sample, so there is no telling which "
            "rows are new. Run both on the whole table, or find changes over a date column."
        )
    if overlap.contains_earlier:
        return Waves(now, ~overlap.seen, overlap.seen, meets, "new rows", stacked=False)
    try:
        earlier_meets = earlier.meeting(where)
        earlier.weights(weight, earlier_meets)
    except ToolkitError as error:
        raise ToolkitError(
            f"The earlier run cannot be counted with this run's weight and filter. {error}"
        ) from None
    new = ~_same_rows(now, earlier) if overlap.shares_rows else np.ones(len(meets), bool)
    old = np.arange(len(new) + len(earlier_meets)) >= len(new)
    new = np.append(new, np.zeros(len(earlier_meets), bool))
    label = "new rows" if overlap.shares_rows else "this run"
    meets = np.append(meets, earlier_meets) & (new | old)
    return Waves(_stacked(now, earlier), new, old, meets, label, stacked=True)


def overlap_of(now: Answers, earlier: Answers) -> Overlap:
    """Work out which rows of `now` were already in `earlier`, and how the two tables relate.

    Rows are matched by the text sent to the model, and by the input columns that both runs kept.
    """
    if now.keys is None or earlier.keys is None:
        return Overlap(np.zeros(len(now.frame), bool), False, False)
    ours, theirs = now.keys, earlier.keys
    block = _as_a_block(ours, theirs)
    if block.any():
        return Overlap(block, True, True)
    seen = _paired(now, earlier)
    filled = _is_filled(earlier)
    once = filled & ~pd.Index(theirs).duplicated(keep=False)
    found = np.isin(theirs, ours)
    holds_all = seen[_is_filled(now)].sum() >= _NEARLY_ALL * filled.sum()
    if once.sum() < min(_FEWEST_TEXTS_TO_IDENTIFY, filled.sum() / 2):
        # Stock answers recur in every wave, so only the kept columns can tell rows apart.
        same, known = _by_kept_columns(now, earlier)
        return Overlap(seen, holds_all and same >= _NEARLY_ALL * known > 0, same > known / 2)
    contains = holds_all and found[once].mean() >= _NEARLY_ALL
    long = once & (False if earlier.text_lengths is None else earlier.text_lengths >= LONG_TEXT)
    if long.sum() >= _FEWEST_TEXTS_TO_IDENTIFY:
        least = 0 if now.population or earlier.population else _SHARED_TEXTS
        return Overlap(seen, contains, contains or found[long].mean() > least)
    same, known = _by_kept_columns(now, earlier)
    return Overlap(seen, contains, found[once].mean() > 0.5 or same > _SHARED_TEXTS * known)


def _as_a_block(ours: np.ndarray, theirs: np.ndarray) -> Flags:
    """Return a mask of where `theirs` occurs whole at the start or the end of `ours`.

    Both are arrays of row hashes. The mask is all False if it occurs at neither.
    """
    block = np.zeros(len(ours), bool)
    for part in (slice(len(theirs)), slice(max(len(ours) - len(theirs), 0), None)):
        if np.array_equal(ours[part], theirs):
            block[part] = True
            break
    return block


def _paired(now: Answers, earlier: Answers) -> Flags:
    """Return a mask of the rows that are also in the earlier table.

    Rows are matched on every shared column first, and the rest on their text alone.
    """
    ours, theirs = _identities(now, earlier)
    seen, taken = _matched(ours, theirs), _matched(theirs, ours)
    seen[~seen] = _matched(np.asarray(now.keys)[~seen], np.asarray(earlier.keys)[~taken])
    return seen


def _matched(ours: np.ndarray, theirs: np.ndarray) -> Flags:
    """Return a mask of the items of `ours` that are also in `theirs`, counting repeats.

    If an item occurs three times in `ours` and twice in `theirs`, its first two are True.
    """
    turn = pd.Series(ours).groupby(ours).cumcount().to_numpy()
    return turn < pd.Series(theirs).value_counts().reindex(ours, fill_value=0).to_numpy()


def _identities(now: Answers, earlier: Answers) -> tuple[np.ndarray, np.ndarray]:
    """For both tables, a digest of each row's text and of the kept columns that both have."""
    answers = {*now.fields, *_BOOKKEEPING}
    shared = [name for name in now.frame if name in earlier.frame and name not in answers]
    ours, theirs = (
        pd.util.hash_pandas_object(each.frame[shared].astype(str).assign(_=each.keys), index=False)
        for each in (now, earlier)
    )
    return ours.to_numpy(), theirs.to_numpy()


def _by_kept_columns(now: Answers, earlier: Answers) -> tuple[int, int]:
    """Count how many identifiable rows of the earlier table are also in the current one.

    A row is identifiable if no other earlier row has the same text and kept columns. Returns the
    number found again and the number identifiable, or (0, 0) if most are not identifiable.
    """
    ours, theirs = _identities(now, earlier)
    filled = _is_filled(earlier)
    distinct = filled & ~pd.Index(theirs).duplicated(keep=False)
    if distinct.sum() < filled.sum() / 2:
        return 0, 0
    return int(np.isin(theirs[distinct], ours).sum()), int(distinct.sum())


def _same_rows(now: Answers, earlier: Answers) -> Flags:
    """Return a mask of the rows that are also in the earlier table.

    Raises `ToolkitError` if too many rows look alike to tell.
    """
    seen, filled = _paired(now, earlier), _is_filled(now)
    ambiguous = pd.Index(_identities(now, earlier)[0]).duplicated(keep=False) & seen & filled
    if ambiguous.sum() > _SHARED_TEXTS * filled.sum():
        raise ToolkitError(
            "The two tables share some of their rows, and too many rows look alike to tell which. "
            "Keep a column that identifies each row in both runs, or find changes over a date "
            "column."
        )
    return seen


def _is_filled(answers: Answers) -> Flags:
    return np.asarray(answers.frame["status"] != "skipped")


def _stacked(now: Answers, earlier: Answers) -> Answers:
    """Join two runs' answers into one table, with the rows of `now` first.

    Each run's checks are kept, and remain a random sample of that run's rows only.
    """
    size, checks = len(now.frame), {}
    for column in {*now.checks, *earlier.checks}:
        one, two = (each.checks.get(column, Checks({})) for each in (now, earlier))
        draws = one.draw_of_each(size), two.draw_of_each(len(earlier.frame))
        checks[column] = Checks(
            {**one.values, **{row + size: value for row, value in two.values.items()}},
            [*one.drawn, *(row + size for row in two.drawn)],
            [*one.unsure, *(row + size for row in two.unsure)],
            np.append(draws[0], np.where(draws[1] < 0, -1, draws[1] + size)),
            unjudged=_joined(one.unjudged, two.unjudged, size),
            unjudged_parts=_joined(one.unjudged_parts, two.unjudged_parts, size),
        )
    joined: dict[str, Any] = {}
    for name in ("numbers", "keys", "text_lengths"):
        parts = getattr(now, name), getattr(earlier, name)
        joined[name] = None if any(part is None for part in parts) else np.concatenate(parts)
    frame = pd.concat([now.frame, earlier.frame], ignore_index=True)
    return replace(now, frame=frame, checks=checks, audit=None, population=None, **joined)


def _joined(
    ours: Mapping[Any, Collection[int]], theirs: Mapping[Any, Collection[int]], offset: int
) -> dict[Any, list[int]]:
    return {
        key: [*ours.get(key, ()), *(row + offset for row in theirs.get(key, ()))]
        for key in {*ours, *theirs}
    }
