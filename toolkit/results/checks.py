"""A person's checks of a run's rows: which are its own, and which of those are a random sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.asking import Plan, random_order
from toolkit.counting import ENOUGH_CHECKS, UNKNOWN, Checks
from toolkit.errors import ToolkitError, check_number
from toolkit.results.run import Keys, Places, Run, answer_values, row_ids
from toolkit.results.wording import CANNOT_TELL, Wording
from toolkit.store import reviews, runs
from toolkit.store.reviews import Draw, Entry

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
        self.run, self.column, self.wording = run, run.column(field), run.wording(field)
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
        live = [key for key, entry in self.entries.items() if entry.value is not None]
        rows = np.flatnonzero(np.isin(self.keys, live)).tolist() if live else []
        return {row: self.value(row) for row in rows}

    def entry(self, row: int, given: object) -> Entry:
        """A value as a person typed it for a row; None withdraws the row's check."""
        if not self.keys[row]:
            raise ToolkitError("The row is blank, so it has no answer to check.")
        value = None if given is None else self.wording.parse(given, self.answers[row])
        return Entry(value, self.wording.text)

    def save(self, entries: Mapping[int, Entry], draws: Iterable[Draw] = ()) -> None:
        reviews.add(self.wording.field, self.wording.text, self.run.run_id, entries, draws)
        self.entries |= entries

    def checks(self) -> tuple[Checks | None, list[str]]:
        """The checks as counting takes them, and what a person should know of them."""
        if not (values := self.values()):
            return None, []
        done, told = (
            self.run.done,
            {r: v for r, v in values.items() if v not in (None, CANNOT_TELL)},
        )
        strata, sample, notes = self._sample(np.isin(np.arange(len(done)), [*values]))
        sizes = np.bincount(strata[done] + 1, minlength=1)
        counts = np.bincount(strata[[r for r in sample if r in told]] + 1, minlength=len(sizes))
        # One check must not stand for a whole month of new rows: a stratum needs its part of 30.
        fair = np.round(ENOUGH_CHECKS * sizes / max(sizes.sum(), 1)).clip(max=sizes)
        sound, least = counts >= fair.clip(1), ENOUGH_CHECKS
        if counts[sound].sum() >= least and sizes[sound].sum() >= _LEAST_COVERED * sizes.sum():
            strata = np.where(sound[(strata + 1) * done], strata, -1)
            sample = [row for row in sample if strata[row] >= 0]
        else:
            least = max(least, int(counts.sum() + max((fair - counts).clip(0).sum(), 1)))
        if stale := sum(value is None for value in values.values()):
            notes.append(
                f"{stale:,} checks of {self.column} go back for review, as its values have "
                "changed since."
            )
        drawn, unsure = [r for r in sample if r in told], [r for r in sample if r not in told]
        return Checks(told, drawn, unsure, strata, least), notes

    def offers(self) -> Iterator[Offer]:
        """The checks that rows without one of ours have under other wording."""
        name, seen = self.wording.field, {*family(self.wording)}
        others = [("", UNNAMED, reviews.old_checks(name))]
        for text, run_id in reviews.wordings(name).items():
            other = Wording.read(text)
            if run_id and text not in seen and other.spec["type"] == self.wording.spec["type"]:
                seen.update(kin := family(other))
                found = {key: entry.value for key, entry in reviews.entries(kin).items()}
                others.append((other.prompt.replace("{row_json}", "").strip(), run_id, found))
        for prompt, source, found in others:
            new = [k for k, value in found.items() if value is not None and k not in self.entries]
            if new and (rows := int(np.isin(self.keys, new).sum())):
                yield Offer(self.column, rows, prompt, source)

    def placed(self, draws: Iterable[Draw]) -> tuple[Places, list[_Placed]]:
        """Each answered row's stratum, the first pool that has it, or -1; and the draws."""
        done, found = self.run.done, []
        strata, pools = np.full(len(done), -1), dict[int, int]()
        for draw in draws:
            stratum = pools.setdefault(int(draw.rows.sum()), len(pools))
            rows = self.ids.get_indexer(pd.Index(draw.rows))
            strata[rows[(rows >= 0) & done[rows] & (strata[rows] < 0)]] = stratum
            if len(ranks := np.flatnonzero((rows >= 0) & (strata[rows] == stratum))):
                found.append(_Placed(draw, stratum, rows[ranks], ranks))
        return strata, found

    def _sample(self, checked: Any) -> tuple[Places, list[int], list[str]]:
        """Each draw's rows up to its first gap. Beyond that, a person chose them, not chance."""
        if checked[done := self.run.done].all():
            return np.where(done, 0, -1), np.flatnonzero(done).tolist(), []
        strata, placed = self.placed(self.draws)
        sample, notes = set(), []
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
        self.field, self.values, self._book = book.column, book.wording.values, book
        if not book.run.done.any():
            raise ToolkitError("No row has an answer yet, so there is nothing to review.")
        self._draws = [] if least_sure else self._drawn(str(seed))
        self._rows = (self._least_sure() if least_sure else _interleaved(self._draws))[:size]
        self._numbers, self._cells = book.run.numbers[self._rows], book.run.sent(self._rows)
        if not all(self._cells):
            raise ToolkitError(
                "This saved run does not hold the cells to review, and its file has changed or "
                "gone. Run result.analysis on the table again: cached answers cost nothing."
            )
        if self.next_unchecked() is None:
            book.save({}, self._reached(len(self)))

    def item(self, number: int) -> Item:
        """One drawn row, with its `row_number`, `cells`, `answer` and `checked` value.

        Args:
            number: The row's place in the review, from 0.

        Example:
            review.item(0).cells
        """
        row, checked = self._row(number), self._checks()[number]
        answer = UNKNOWN if (given := self._book.answers[row]) is None else given
        return Item(int(self._numbers[number]), self._cells[number], answer, checked)

    def record(self, number: int, value: object) -> None:
        """Save the right value of a row, be it the model's or another.

        Args:
            number: The row's place in the review, from 0.
            value: A value, a list of them, "can't tell", or None to withdraw the check.

        Example:
            review.record(0, "negative")
        """
        book, row = self._book, self._row(number)
        key, entry = int(book.keys[row]), book.entry(row, value)
        pairs = zip(book.keys[self._rows].tolist(), self._checks(), strict=True)
        last = all(check is not None or other == key for other, check in pairs)
        book.save(
            {key: entry}, () if value is None else self._reached(len(self) if last else number + 1)
        )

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
        pools = {each.stratum: each.draw for each in placed}
        for stratum in {each.stratum for each in placed if each.draw.seed == seed}:
            del pools[stratum]
        new = [Draw.of(seed, _shuffled(d.rows, seed), 0, d.population) for d in pools.values()]
        if len(rest := book.ids[book.run.done & (strata < 0)].to_numpy()):
            whole = not placed and len(strata) == len(book.run.units)
            population = book.run.about.source.get("population") if whole else None
            new.append(Draw.of(seed, _shuffled(rest, seed), 0, population))
        ours = [each for each in book.placed([*book.draws, *new])[1] if each.draw.seed == seed]
        return list({each.stratum: each for each in reversed(ours)}.values())[::-1]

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
    found: dict[str, dict[str, Any]] = {}
    for name in plan.recipe.preset.schema.columns:
        wording = Wording.of(plan.recipe.preset, name)
        entries, found[name] = reviews.entries(family(wording)), {}
        for slot in np.flatnonzero(np.isin(plan.keys, [*entries])) if entries else ():
            value, made_for = entries[int(plan.keys[slot])]
            value = wording.carried(value, Wording.read(made_for))
            if value not in (None, CANNOT_TELL):
                found[name][plan.questions[slot].text()] = None if value == UNKNOWN else value
    return found


def family(wording: Wording) -> list[str]:
    """The stored wordings that ask the same question."""
    if reviews.old_draws(unmigrated=True):
        _migrate()
    known = reviews.wordings(wording.field)
    return [text for text in known if wording.asks_the_same(Wording.read(text))]


def unnamed(run: Run, column: str) -> tuple[dict[int, Entry], list[Draw]]:
    """The checks that name no question, as if made for this one, and their draws of this table."""
    keys, wording = run.keys[run.done], run.wording(column)
    draws = [
        Draw.of(seed, row_ids(keys).to_numpy()[random_order(keys, seed)], size)
        for field, table, seed, size in reviews.old_draws()
        if (field, table) == (column, run.row_keys.sum())
    ]
    checks = reviews.old_checks(column)
    ours = np.intersect1d(keys, np.fromiter(checks, np.int64)).tolist()
    return {key: Entry(checks[key], wording.text) for key in ours}, draws


def _migrate() -> None:
    """Give each check of format 1 to the saved run that drew its row, if only one question did."""
    claims: list[tuple[Wording, str, dict[int, Entry], list[Draw]]] = []
    fields = {field for field, *_ in reviews.old_draws()}
    for run in _runs_of_format_1():
        for column in fields & run.fields.keys():
            (entries, draws), wording = unnamed(run, column), run.wording(column)
            drawn = {key for draw in draws for key in draw.rows[: draw.reach].tolist()}
            drawn = {*run.keys[row_ids(run.keys).isin(drawn)].tolist()}
            entries = {key: entry for key, entry in entries.items() if key in drawn}
            if draws and all(entry.value in wording.values for entry in entries.values()):
                first = next((w for w, *_ in claims if w.asks_the_same(wording)), wording)
                claims.append((first, run.run_id, entries, draws))
    pairs = {(wording, key) for wording, _, entries, _ in claims for key in entries}
    askers = Counter((wording.field, key) for wording, key in pairs)
    for wording, run_id, entries, draws in claims:
        own = {key: entry for key, entry in entries.items() if askers[wording.field, key] == 1}
        reviews.add(wording.field, wording.text, run_id, own, draws)
    reviews.end_migration(check for check, count in askers.items() if count == 1)


def _runs_of_format_1() -> Iterator[Run]:
    for saved in runs.describe_runs():
        if "notes" not in saved["about"]:
            with suppress(ToolkitError):
                yield Run.saved(saved["about"]["run_id"])


def _shuffled(ids: Keys, seed: str) -> Keys:
    return ids[random_order(ids, seed)]


def _interleaved(placed: list[_Placed]) -> Places:
    """The strata's rows in one order, of which any beginning holds each stratum's fair part."""
    shares = np.concatenate([(np.arange(len(p.rows)) + 0.5) / len(p.rows) for p in placed])
    return np.concatenate([each.rows for each in placed])[np.argsort(shares, kind="stable")]
