"""A review: rows for a person to confirm or correct, one after another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from toolkit.checks.carrying import Check, complete
from toolkit.checks.passages import Quotes, passages_behind
from toolkit.checks.sampling import NO_STRATUM, PlacedDraw, place_draws
from toolkit.checks.storage import ColumnChecks, shuffled
from toolkit.embeddings import Vectors, unit
from toolkit.embeddings.ngrams import ngram_vectors
from toolkit.errors import ToolkitError, check_number
from toolkit.mentions import UNKNOWN
from toolkit.run import Places, Run
from toolkit.store.records import Draw, Entry
from toolkit.tables import listed

_MOST_VARIED = 2000  # the least sure rows, among which similar ones are moved apart
_REPEAT_PENALTY = 0.2  # added to the confidence of a row that is spelled like an earlier one


@dataclass(frozen=True)
class Item:
    """One row of a review.

    Attributes:
        row_number: The row's number in the table.
        cells: What was sent to the model.
        answer: The model's answer.
        checked: Your value, or None if the row still needs a check.
        ask_about: The codes that were added or redefined after you checked this row. To update the
            check, you need only say whether each of them applies.
        earlier: If your earlier check of this row needs updating, its value. The model's answer
            fills in what you did not judge, such as new codes.
    """

    row_number: int
    cells: dict[str, Any]
    answer: Any
    checked: Any
    ask_about: tuple[Any, ...] = ()
    earlier: Any = None


class Review:
    """A list of rows whose answers you confirm or correct. It is made by `Result.review`.

    `len(review)` is the number of rows.

    Attributes:
        field: The answer column that is being checked.
        values: The values that a row can have.
    """

    def __init__(self, run: Run, field: str, size: int, seed: int, least_sure: bool) -> None:
        check_number("size", size or 0, least=1, whole=True)
        check_number("seed", -1 if seed is None else seed, least=0, whole=True)
        if not run.done.any():
            raise ToolkitError("No row has an answer yet, so there is nothing to review.")
        self._checks = checks = ColumnChecks(run, field)
        self.field, self.values = checks.column, checks.question.values
        layout = checks.question.layout
        self._needs_tones = bool(layout and field == layout.field_name("tone"))
        self._draws = [] if least_sure else _draws_with_seed(checks, str(seed))
        self._rows = (self._least_sure_rows() if least_sure else _interleaved(self._draws))[:size]
        self._numbers = run.numbers[self._rows]
        self._cells = run.sent(self._rows)
        if not all(self._cells):
            raise ToolkitError(
                "This saved run does not hold the cells to review, and its file has changed or "
                "gone. Run the analysis on the table again: cached answers cost nothing."
            )
        # If every drawn row was checked in some other way, drawing them makes them a sample.
        if all(self._current_checks()) and (draws := list(self._advanced_draws(len(self)))):
            checks.save([], draws)

    def item(self, number: int) -> Item:
        """One row, with its `row_number`, `cells`, the model's `answer` and your `checked` value.

        Args:
            number: The row's place in the review, counted from 0.

        Example:
            review.item(0).cells
        """
        row = self._row(number)
        self._checks.reload(self._rows[[number]])
        answer, check = self._checks.answers[row], self._checks.check(row)
        shown = int(self._numbers[number]), self._cells[number]
        answer = UNKNOWN if answer is None else answer
        if check is None or self._is_finished(check):
            return Item(*shown, answer, check.value if check else None)
        lacks_tones = self._needs_tones and not check.tones_judged
        return Item(*shown, answer, None, () if lacks_tones else check.changed_codes, check.value)

    def passages(self, number: int) -> Quotes:
        """Return the passages of a row's text that support its codes, as a list for each code.

        They are the quotes in the model's answer. If the answer has no quotes and came from the
        matcher, they are the passages that fit each code best. If it came from a language model,
        the result is then empty.

        Args:
            number: The row's place in the review, counted from 0.

        Example:
            review.passages(0)
        """
        self._row(number)
        return self._passages[number]

    def record(self, number: int, value: object) -> None:
        """Save the right value of a row. To confirm the model's answer, record that answer.

        Args:
            number: The row's place in the review, counted from 0.
            value: A value, a list of values, "can't tell", or None to withdraw your check. If the
                item has one code in `ask_about`, True or False says whether that code applies.
                For several such codes, give a dict of True or False by code.

        Example:
            review.record(0, ["delivery", "price"])
        """
        checks, row = self._checks, self._row(number)
        entry = self._completed_entry(number, value) or checks.entry(row, value)
        pairs = zip(checks.keys[self._rows].tolist(), self._current_checks(), strict=True)
        is_last = all(check or key == entry.row for key, check in pairs)
        draws = self._advanced_draws(len(self) if is_last else number + 1)
        checks.save([entry], () if value is None else draws)

    def next_unchecked(self) -> int | None:
        """Return the number of the first item that still needs a check, or None if all are done.

        Items are numbered from 0, as `item` and `record` expect.

        Example:
            number = review.next_unchecked()
        """
        finished = map(self._is_finished, self._current_checks())
        return next((number for number, done in enumerate(finished) if not done), None)

    @property
    def checked(self) -> int:
        """How many of the rows are checked."""
        return sum(map(self._is_finished, self._current_checks()))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Review of {self.field}: {self.checked:,} of {len(self):,} checked>"

    @cached_property
    def _passages(self) -> list[Quotes]:
        return passages_behind(self._checks.run, self.field, self._rows)

    def _row(self, number: int) -> int:
        if not isinstance(number, int | np.integer) or not 0 <= number < len(self):
            raise ToolkitError(f"This review has items 0 to {len(self) - 1}, not {number!r}.")
        return int(self._rows[number])

    def _current_checks(self) -> list[Check | None]:
        self._checks.reload(self._rows)
        return [self._checks.check(row) for row in self._rows.tolist()]

    def _is_finished(self, check: Check | None) -> bool:
        return bool(check and check.is_current and (check.tones_judged or not self._needs_tones))

    def _completed_entry(self, number: int, value: object) -> Entry | None:
        """Build the check to store when `value` says whether newly added or changed codes apply.

        Returns None if `value` is not such a yes-or-no answer.
        """
        checks, row = self._checks, self._row(number)
        if not isinstance(value, bool | np.bool_ | Mapping) or not checks.question.layout:
            return None
        codes, check = self.item(number).ask_about, checks.check(row)
        if not codes or not check:
            return None
        applies: dict[Any, Any] = dict(value) if isinstance(value, Mapping) else {codes[0]: value}
        if applies.keys() != set(codes) or not all(yes in (0, 1) for yes in applies.values()):
            raise ToolkitError(
                f"Give True or False for each of {listed(codes)}, as in "
                f"{dict.fromkeys(codes, False)}; or give the row's whole value."
            )
        earlier = checks.entries[int(checks.keys[row])]
        whole = complete(earlier, checks.question, checks.answers[row], applies)
        asked = checks.question if check.tones_judged else checks.question.without_tones()
        return Entry(earlier.row, whole, asked.text)

    def _least_sure_rows(self) -> Places:
        checks, run = self._checks, self._checks.run
        if not run.analysis.uses_matcher:
            raise ToolkitError(
                "least_sure works only with local:match, because other models give no confidence "
                "score to sort the rows by. Review without least_sure."
            )
        wanted = run.done & ~pd.Index(checks.keys).duplicated()
        wanted[[row for row, check in checks.by_row().items() if self._is_finished(check)]] = False
        rows = np.flatnonzero(wanted)
        confidence = run.frame["confidence"].to_numpy()
        rows = rows[np.lexsort((checks.keys[rows], confidence[rows]))]
        first, rest = np.split(rows, [_MOST_VARIED])
        texts = [" ".join(map(str, cells.values())) for cells in run.sent(first)]
        order = _varied_order(confidence[first], unit(ngram_vectors(texts)))
        return np.concatenate([first[order], rest])

    def _advanced_draws(self, count: int) -> Iterator[Draw]:
        """Yield updated records of the reviewer's progress, once the first `count` rows were seen.

        A `Draw` is a stored random order of rows, and its `reach` is how far into that order the
        reviewer has got. Only the draws whose `reach` has grown are yielded.
        """
        for draw, _, rows, ranks in self._draws:
            seen = ranks[:count][np.isin(rows[:count], self._rows[:count])]
            if len(seen) and seen[-1] >= draw.reach:
                yield draw._replace(reach=int(seen[-1]) + 1)


def _varied_order(confidence: Any, vectors: Vectors) -> Places:
    """Order rows from the least sure, but put off those that resemble an earlier one.

    Rows that are alike are often unsure for the same reason, and one check teaches them all.
    """
    similarities, waiting = vectors @ vectors.T, np.array(confidence, float)
    nearest_earlier = np.zeros(len(waiting))
    order = np.empty(len(waiting), np.intp)
    for place in range(len(order)):
        order[place] = row = np.argmin(waiting + _REPEAT_PENALTY * nearest_earlier)
        waiting[row] = np.inf
        nearest_earlier = np.maximum(nearest_earlier, similarities[row])
    return order


def _draws_with_seed(checks: ColumnChecks, seed: str) -> list[PlacedDraw]:
    """Return the random orders of rows, for this `seed`, from which a review takes its rows.

    Rows that were added to the table later are sampled separately from the older ones. So there is
    one order for each set of rows that was sampled before, and one for any rows that no review has
    covered yet.
    """
    strata, placed = place_draws(checks, checks.draws)
    begun = {each.stratum for each in placed if each.draw.seed == seed}
    others = {each.stratum: each.draw for each in placed if each.stratum not in begun}
    new = [Draw.of(seed, shuffled(d.rows, seed), 0, d.population) for d in others.values()]
    uncovered = checks.ids[checks.run.done & (strata == NO_STRATUM)].to_numpy()
    if len(uncovered):
        is_whole_run = not placed and len(strata) == len(checks.run.units)
        population = checks.run.about.source.get("population") if is_whole_run else None
        new.append(Draw.of(seed, shuffled(uncovered, seed), 0, population))
    chosen: dict[int, PlacedDraw] = {}
    for each in place_draws(checks, [*checks.draws, *new])[1]:
        if each.draw.seed == seed:
            chosen.setdefault(each.stratum, each)
    return list(chosen.values())


def _interleaved(placed: list[PlacedDraw]) -> Places:
    """Merge several random orders of rows into one order for a review.

    However early the reviewer stops, each order has contributed in proportion to its size.
    """
    progress = np.concatenate([(np.arange(len(p.rows)) + 0.5) / len(p.rows) for p in placed])
    return np.concatenate([each.rows for each in placed])[np.argsort(progress, kind="stable")]
