"""A person's checks of a run's rows: which are its own, and which of those are a random sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.asking import Plan, random_order
from toolkit.counting import ENOUGH_CHECKS, UNKNOWN, Checks
from toolkit.errors import ToolkitError, check_number
from toolkit.results.run import Keys, Places, Run, answer_values, row_ids, saved_runs
from toolkit.results.wording import CANNOT_TELL, Wording
from toolkit.store import reviews
from toolkit.store.reviews import Draw, Entry
from toolkit.tables import scalar

UNNAMED = "0.1.0"  # the source of the checks that name no question
_LEAST_COVERED = 1 / 3  # checks of a smaller part of a table do not speak for the rest


class Offer(NamedTuple):
    """So many `rows` were checked under another `prompt`. `import_checks` takes the `source`."""

    field: str
    rows: int
    prompt: str
    source: str


class _Placed(NamedTuple):
    """The positions of a draw's `rows` in its order, and their `ranks` in its whole pool."""

    draw: Draw
    stratum: int
    rows: Places
    ranks: Places


class Book:
    """The checks of one answer column, as the store had them at the Unix time `until`.

    Each draw is of a pool of rows. Rows that come later form a new pool, which is a new stratum.
    """

    def __init__(self, run: Run, field: str, until: float = np.inf) -> None:
        self.run = run
        self.column = run.column(field)
        self.wording = run.wording(field)
        self.entries = reviews.entries(family(self.wording), until)

    @cached_property
    def keys(self) -> Keys:
        return self.run.keys

    @cached_property
    def ids(self) -> pd.Index:
        return row_ids(self.run.row_keys)[self.run.places()]

    @cached_property
    def answers(self) -> list[Any]:
        return answer_values(self.run.frame[self.column])

    @cached_property
    def draws(self) -> list[Draw]:
        return [self._widened(draw) for draw in reviews.draws(family(self.wording))]

    def value(self, row: int) -> Any:
        """A row's check, in today's values; None if it has none that can stand."""
        if not (entry := self.entries.get(int(self.keys[row]))):
            return None
        return self.wording.carried(entry.value, Wording.read(entry.made_for), self.answers[row])

    def values(self) -> dict[int, Any]:
        """The check of each row that has one, by position. None goes back for review."""
        live = _checked_keys(self.entries)
        rows = np.flatnonzero(np.isin(self.keys, live)).tolist() if live else []
        return {row: self.value(row) for row in rows}

    def entry(self, row: int, given: object) -> Entry:
        """A value as a person typed it for a row; None withdraws the row's check."""
        if not self.keys[row]:
            raise ToolkitError("The row is blank, so it has no answer to check.")
        value = None if scalar(given) is None else self.wording.parse(given, self.answers[row])
        return Entry(value, self.wording.text)

    def save(self, entries: Mapping[int, Entry], draws: Iterable[Draw] = ()) -> None:
        reviews.add(self.wording.field, self.wording.text, self.run.run_id, entries, draws)
        self.entries |= entries

    def checks(self) -> tuple[Checks | None, list[str]]:
        """The checks as counting takes them, and what a person should know of them."""
        values = self.values()
        if not values:
            return None, []
        strata, sample, notes = self._sample(list(values))
        if stale := sum(value is None for value in values.values()):
            notes.append(
                f"{stale:,} checks of {self.column} go back for review, as its values have "
                "changed since."
            )
        told = {row: value for row, value in values.items() if value not in (None, CANNOT_TELL)}
        drawn = [row for row in sample if row in told]
        unsure = [row for row in sample if row not in told]
        return _with_sound_strata(Checks(told, drawn, unsure, strata), self.run.done), notes

    def offers(self) -> Iterator[Offer]:
        """The checks that rows without one of ours have under other wording."""
        for prompt, source, found in self._other_questions():
            new = [key for key in found if key not in self.entries]
            if new and (rows := int(np.isin(self.keys, new).sum())):
                yield Offer(self.column, rows, prompt, source)

    def placed(self, draws: Iterable[Draw]) -> tuple[Places, list[_Placed]]:
        """Each answered row's stratum, the first pool that has it, or -1; and the draws."""
        done = self.run.done
        strata = np.full(len(done), -1)
        pools: dict[int, int] = {}
        found = []
        for draw in draws:
            # Draws with other seeds have the same rows in another order, and so the same sum.
            stratum = pools.setdefault(int(draw.rows.sum()), len(pools))
            rows = self.ids.get_indexer(pd.Index(draw.rows))
            here = rows >= 0
            strata[rows[here & done[rows] & (strata[rows] < 0)]] = stratum
            ranks = np.flatnonzero(here & (strata[rows] == stratum))
            if len(ranks):
                found.append(_Placed(draw, stratum, rows[ranks], ranks))
        return strata, found

    def _other_questions(self) -> Iterator[tuple[str, str, Iterable[int]]]:
        """The prompt, the source and the checked rows of each one about a field of this name."""
        yield "", UNNAMED, reviews.old_checks(self.wording.field)
        seen = set(family(self.wording))
        for text, run_id in reviews.wordings(self.wording.field).items():
            other = Wording.read(text)
            if run_id and text not in seen and other.spec["type"] == self.wording.spec["type"]:
                kin = family(other)
                seen.update(kin)
                prompt = other.prompt.replace("{row_json}", "").strip()
                yield prompt, run_id, _checked_keys(reviews.entries(kin))

    def _sample(self, checked_rows: list[int]) -> tuple[Places, list[int], list[str]]:
        """Each draw's rows up to its first gap. Beyond that, a person chose them, not chance."""
        done = self.run.done
        checked = np.isin(np.arange(len(done)), checked_rows)
        if checked[done].all():
            return np.where(done, 0, -1), np.flatnonzero(done).tolist(), []
        strata, placed = self.placed(self.draws)
        sample = set()
        notes = []
        for draw, _, rows, ranks in placed:
            rows = rows[ranks < draw.reach]
            gap = int(np.logical_and.accumulate(checked[rows]).sum())
            sample.update(rows[:gap].tolist())
            if checked[rows[gap:]].any():
                notes = [
                    f"Some checks of {self.column} do not count yet, as row "
                    f"{self.run.numbers[rows[gap]]} was drawn before them and has none. Check it "
                    "in the review: a sample with gaps is not random."
                ]
        return strata, sorted(sample), notes

    def _widened(self, draw: Draw) -> Draw:
        """A draw from a random sample is one from its whole table, once that is answered."""
        size = self.run.about.source.get("population") or np.count_nonzero(self.run.row_keys)
        if draw.population == size and np.isin(draw.rows, self.ids).all():
            rest = np.setdiff1d(self.ids[self.run.done], draw.rows)
            if len(rest) and len(self.ids) == len(self.run.units):
                draw = draw._replace(rows=np.append(draw.rows, _shuffled(rest, draw.seed)))
                self.save({}, [draw])
        return draw


@dataclass(frozen=True)
class Item:
    """A drawn row: what was sent, the model's answer, and the checked value or None."""

    row_number: int
    cells: dict[str, Any]
    answer: Any
    checked: Any


class Review:
    """Made by `Result.review`. `values` are what a row can have, and `len` is how many rows."""

    def __init__(self, book: Book, size: int, seed: int, least_sure: bool) -> None:
        check_number("size", size or 0, least=1, whole=True)
        check_number("seed", -1 if seed is None else seed, least=0, whole=True)
        self.field = book.column
        self.values = book.wording.values
        self._book = book
        if not book.run.done.any():
            raise ToolkitError("No row has an answer yet, so there is nothing to review.")
        self._draws = [] if least_sure else self._drawn(str(seed))
        self._rows = (self._least_sure() if least_sure else _interleaved(self._draws))[:size]
        self._numbers = book.run.numbers[self._rows]
        self._cells = book.run.sent(self._rows)
        if not all(self._cells):
            raise ToolkitError(
                "This saved run does not hold the cells to review, and its file has changed or "
                "gone. Run result.analysis on the table again: cached answers cost nothing."
            )
        if self.next_unchecked() is None:  # every drawn row was checked in some other way
            book.save({}, self._reached(len(self)))

    def item(self, number: int) -> Item:
        """One drawn row, with its `row_number`, `cells`, `answer` and `checked` value.

        Args:
            number: The row's place in the review, from 0.

        Example:
            review.item(0).cells
        """
        given = self._book.answers[self._row(number)]
        answer = UNKNOWN if given is None else given
        return Item(int(self._numbers[number]), self._cells[number], answer, self._checks()[number])

    def record(self, number: int, value: object) -> None:
        """Save the right value of a row, be it the model's or another.

        Args:
            number: The row's place in the review, from 0.
            value: A value, a list of them, "can't tell", or None to withdraw the check.

        Example:
            review.record(0, "negative")
        """
        book = self._book
        row = self._row(number)
        key = int(book.keys[row])
        pairs = zip(book.keys[self._rows].tolist(), self._checks(), strict=True)
        completes = all(check is not None or other == key for other, check in pairs)
        reached = self._reached(len(self) if completes else number + 1)
        book.save({key: book.entry(row, value)}, () if value is None else reached)

    def next_unchecked(self) -> int | None:
        """The place of the first row without a check, or None when all have one.

        Example:
            review.item(review.next_unchecked())
        """
        return next((at for at, check in enumerate(self._checks()) if check is None), None)

    @property
    def checked(self) -> int:
        """How many of the rows have a check."""
        return sum(check is not None for check in self._checks())

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Review of {self.field}: {self.checked:,} of {len(self):,} checked>"

    def _checks(self) -> list[Any]:
        """Read afresh, as rows may have been corrected elsewhere."""
        book = self._book
        book.entries |= reviews.entries(family(book.wording), rows=book.keys[self._rows].tolist())
        return [book.value(row) for row in self._rows.tolist()]

    def _row(self, number: int) -> int:
        if not isinstance(number, int | np.integer) or not 0 <= number < len(self):
            raise ToolkitError(f"This review has items 0 to {len(self) - 1}, not {number!r}.")
        return int(self._rows[number])

    def _drawn(self, seed: str) -> list[_Placed]:
        """One draw with this seed for each stratum, and one of the rows that are in none."""
        book = self._book
        strata, placed = book.placed(book.draws)
        begun = {each.stratum for each in placed if each.draw.seed == seed}
        others = {each.stratum: each.draw for each in placed if each.stratum not in begun}
        new = [Draw.of(seed, _shuffled(d.rows, seed), 0, d.population) for d in others.values()]
        rest = book.ids[book.run.done & (strata < 0)].to_numpy()
        if len(rest):
            whole = not placed and len(strata) == len(book.run.units)
            population = book.run.about.source.get("population") if whole else None
            new.append(Draw.of(seed, _shuffled(rest, seed), 0, population))
        chosen: dict[int, _Placed] = {}
        for each in book.placed([*book.draws, *new])[1]:
            if each.draw.seed == seed:
                chosen.setdefault(each.stratum, each)
        return list(chosen.values())

    def _least_sure(self) -> Places:
        book = self._book
        if not book.run.analysis.uses_matcher:
            raise ToolkitError(
                "least_sure needs the confidence that local:match gives its answers."
            )
        wanted = book.run.done & ~pd.Index(book.keys).duplicated()
        wanted[[row for row, value in book.values().items() if value is not None]] = False
        rows = np.flatnonzero(wanted)
        return rows[np.lexsort((book.keys[rows], book.run.frame["confidence"].to_numpy()[rows]))]

    def _reached(self, count: int) -> Iterator[Draw]:
        """The draws that go further, now that a person has come through so many rows."""
        for draw, _, rows, ranks in self._draws:
            seen = ranks[:count][np.isin(rows[:count], self._rows[:count])]
            if len(seen) and seen[-1] >= draw.reach:
                yield draw._replace(reach=int(seen[-1]) + 1)


def checks_of(plan: Plan) -> dict[str, dict[str, Any]]:
    """For the matcher to learn from: by column and then by a row's text, a person's value."""
    preset = plan.recipe.preset
    return {name: dict(_lessons(plan, Wording.of(preset, name))) for name in preset.schema.columns}


def _lessons(plan: Plan, wording: Wording) -> Iterator[tuple[str, Any]]:
    entries = reviews.entries(family(wording))
    for slot in np.flatnonzero(np.isin(plan.keys, list(entries))):
        entry = entries[int(plan.keys[slot])]
        value = wording.carried(entry.value, Wording.read(entry.made_for))
        if value not in (None, CANNOT_TELL):
            yield plan.questions[slot].text(), None if value == UNKNOWN else value


def family(wording: Wording) -> list[str]:
    """The stored wordings that ask the same question."""
    if reviews.old_draws(unmigrated=True):
        _migrate()
    known = reviews.wordings(wording.field)
    return [text for text in known if wording.asks_the_same(Wording.read(text))]


def unnamed(run: Run, column: str) -> tuple[dict[int, Entry], list[Draw]]:
    """The checks that name no question, as if made for this one, and their draws of this table."""
    keys = run.keys[run.done]
    draws = [
        Draw.of(seed, row_ids(keys).to_numpy()[random_order(keys, seed)], size)
        for field, table, seed, size in reviews.old_draws()
        if field == column and table == run.row_keys.sum()
    ]
    checks = reviews.old_checks(column)
    ours = np.intersect1d(keys, np.fromiter(checks, np.int64)).tolist()
    text = run.wording(column).text
    return {key: Entry(checks[key], text) for key in ours}, draws


def _migrate() -> None:
    """Give each check of format 1 to the saved run that drew its row, if only one question did."""
    claims = list(_claims())
    claimed = {(wording, key) for wording, _, entries, _ in claims for key in entries}
    questions = Counter((wording.field, key) for wording, key in claimed)
    for wording, run_id, entries, draws in claims:
        own = {key: entry for key, entry in entries.items() if questions[wording.field, key] == 1}
        reviews.add(wording.field, wording.text, run_id, own, draws)
    reviews.end_migration(check for check, count in questions.items() if count == 1)


def _claims() -> Iterator[tuple[Wording, str, dict[int, Entry], list[Draw]]]:
    """For each question that a draw fits: a run of it, the drawn rows' checks, and the draws."""
    fields = {field for field, *_ in reviews.old_draws()}
    met: list[Wording] = []
    for run in saved_runs(lambda saved: "notes" not in saved["about"]):  # only 0.1.0 wrote none
        for column in fields & run.fields.keys():
            entries, draws = unnamed(run, column)
            offered = [row for draw in draws for row in draw.rows[: draw.reach].tolist()]
            keys = set(run.keys[row_ids(run.keys).isin(offered)].tolist())
            entries = {key: entry for key, entry in entries.items() if key in keys}
            wording = run.wording(column)
            if draws and all(entry.value in wording.values for entry in entries.values()):
                met.append(wording)
                yield next(filter(wording.asks_the_same, met)), run.run_id, entries, draws


def _with_sound_strata(checks: Checks, done: Any) -> Checks:
    """One check must not stand for a month of new rows: a stratum needs its part of the 30.

    Those that lack it count as not covered. If too little is left, nothing is corrected yet.
    """
    strata = checks.draw_of_each(len(done))
    sizes = np.bincount(strata[done] + 1, minlength=1)  # rows in no stratum come first
    counts = np.bincount(strata[list(checks.drawn)] + 1, minlength=len(sizes))
    fair = np.round(ENOUGH_CHECKS * sizes / max(sizes.sum(), 1)).clip(max=sizes)
    sound = counts >= fair.clip(1)
    if counts[sound].sum() < ENOUGH_CHECKS or sizes[sound].sum() < _LEAST_COVERED * sizes.sum():
        missing = max(int((fair - counts).clip(0).sum()), 1)
        return replace(checks, least=max(ENOUGH_CHECKS, len(checks.drawn) + missing))
    covered = sound[strata + 1]
    drawn = [row for row in checks.drawn if covered[row]]
    unsure = [row for row in checks.unsure if covered[row]]
    return Checks(checks.values, drawn, unsure, np.where(covered, strata, -1))


def _checked_keys(entries: Mapping[int, Entry]) -> list[int]:
    return [key for key, entry in entries.items() if entry.value is not None]


def _shuffled(ids: Keys, seed: str) -> Keys:
    return ids[random_order(ids, seed)]


def _interleaved(placed: list[_Placed]) -> Places:
    """The strata's rows in one order, of which any beginning holds each stratum's fair part."""
    shares = np.concatenate([(np.arange(len(p.rows)) + 0.5) / len(p.rows) for p in placed])
    return np.concatenate([each.rows for each in placed])[np.argsort(shares, kind="stable")]
