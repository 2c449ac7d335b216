"""The one estimate behind every figure, and its two tables: shares and crosstabs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from toolkit.counting import correction
from toolkit.counting.answers import UNKNOWN, Answers, Checks, Coded, Ints, Where
from toolkit.counting.correction import Corrected, Evidence, Flags, Floats, Z, ratio
from toolkit.errors import ToolkitError, check_number
from toolkit.recipe import column_list

FALSE_DISCOVERIES = 0.05
_MOST_CELLS = 10_000_000
_UNANSWERED = {"failed": "error", "skipped": "skipped", "pending": "pending"}


@dataclass(frozen=True)
class Figures:
    """Arrays of segments by values. `size` is a segment's weight, and `base` its Kish's base.

    `share` has `low` and `high`, which for plain counts of a whole table are Wilson's. Tests take
    the weights in `tested`, and their `squares`. `fix` is there if checks corrected the shares,
    and then `disjoint` says that each row is in just one segment.
    """

    share: Floats
    low: Floats
    high: Floats
    count: Floats
    uncorrected: Floats
    size: Floats
    base: Floats
    tested: Floats
    squares: Floats
    fix: Corrected | None
    disjoint: bool = False

    @property
    def sums(self) -> Floats:
        """All that a test needs, in a form that can be added and taken away."""
        parts = (self.tested, self.squares, self.size, ratio(self.size**2, self.base))
        return np.array(np.broadcast_arrays(*parts))


class FieldCounter:
    """One field, counted over the rows that meet `where`, in any segments."""

    def __init__(
        self,
        answers: Answers,
        field: object,
        weight: Hashable = None,
        where: Where = None,
        among: Flags | bool = True,
    ) -> None:
        self.weight, self.where = weight, where
        self.meets = answers.meeting(where) & among
        self.field = answers.find(field)
        self.size = len(answers.frame)
        self.answers = answers = answers.paired(self.field, (), where)
        self.sampled = (answers.population or 0) > self.size
        self.inside = self.meets & answers.done
        self.weights = answers.weights(weight, self.inside)
        self.checks, guesses, self.open = _evidence(answers, self.field.column)
        final = self._coded(answers.cells(self.field.column), ())
        changed = guesses or self.checks.values
        model = final
        if changed:
            model = self._coded(answers.cells(self.field.column, guesses), final.labels)
        self.labels = model.labels or [UNKNOWN]
        self.final = final._replace(labels=self.labels).matrix(self.size)
        self.model = model._replace(labels=self.labels).matrix(self.size) if changed else self.final
        self.drawn, self.unsure = self.checks.sample(answers.done)
        self.stands_for = self.checks.stands_for(answers.done)
        self.corrected = len(self.drawn) >= max(self.checks.least, 1)

    @cached_property
    def whole(self) -> Figures:
        """The estimate for all rows that meet `where`."""
        members = Coded.of_all(self.size).matrix(self.size)
        if not self.corrected:
            return self._estimate(members, None)
        fix = correction.correct(
            self.evidence, self.evidence, exclusive=not self.field.several, target=None
        )
        if (self.inside != self.answers.done).any():
            sides = Coded(np.arange(self.size), 1 - self.meets, ["in", "out"]).matrix(self.size)
            both = self._correct(sides, fix.totals[0, 0], self.answers.done)
            fix = Corrected._make(part[..., :1, :] for part in both)
        return self._estimate(members, fix)

    def by(self, segments: Coded, *, apart: bool = False) -> Figures:
        """Each segment's estimate. They add up to `whole`, unless they overlap or are `apart`."""
        if len(segments.labels) * len(self.labels) > _MOST_CELLS:
            raise ToolkitError(
                f"{len(self.labels):,} values of {self.field.name} in {len(segments.labels):,} "
                "segments are too many to count. Choose a column with fewer values."
            )
        members = segments.matrix(self.size)
        if self.whole.fix is None:
            return self._estimate(members, None)
        once = bool((np.diff(members.indptr)[self.inside] == 1).all())
        target = self.whole.fix.totals[0, 0] if once else None
        fix = self._correct(members, target, self.inside, apart)
        return replace(self._estimate(members, fix), disjoint=once)

    @cached_property
    def basis(self) -> dict[str, Any]:
        """What the figures rest on, with a `note` that says so."""
        answers, checks, used = self.answers, self.checks, len(self.drawn)
        audited = not self.open.all()
        left = int(answers.done.sum() - answers.done[[*checks.values, *self.unsure]].sum())
        missing = 0 if self.corrected else min(checks.least - used, left)
        uncovered = int((self.inside & self.open & (self.stands_for == 0)).sum()) * self.corrected
        notes = ["plain counts, unchecked"]
        if self.corrected:
            notes = [f"corrected by {used:,} {'audited rows' if audited else 'checks'}"]
            notes += [f"{len(self.unsure):,} could not be told"] * bool(len(self.unsure))
            notes += [f"no draw covers {uncovered:,} of the rows"] * bool(uncovered)
        elif checks.values:
            notes = ["counts of the final values"]
            notes += [f"{missing} more random checks would correct them"] * bool(missing)
        notes += [f"sampled from {answers.population or 0:,} rows"] * self.sampled
        return {
            "corrected": self.corrected,
            "checks": 0 if audited else used,
            "missing": missing,
            "unsure": len(self.unsure),
            "uncovered": uncovered,
            "note": "; ".join(notes),
        }

    def is_cut_by(self, spec: Hashable) -> bool:
        """Whether these segments are made of the very answers that are counted."""
        part = self.answers.as_field(spec)
        return bool(part and part.column == self.field.column)

    def rows_with(self, value: int) -> Ints:
        """The positions of the counted rows that finally have a value."""
        rows = self._by_value.indices[slice(*self._by_value.indptr[value : value + 2])]
        return np.asarray(rows[self.inside[rows]])

    @cached_property
    def _by_value(self) -> Any:
        return self.final.tocsc()

    def _coded(self, cells: Any, labels: Sequence[Any]) -> Coded:
        done = np.flatnonzero(self.answers.done)
        coded = self.field.coded(cells[done] if len(done) < self.size else cells, labels)
        return coded._replace(rows=done[coded.rows])

    def _estimate(self, members: Any, fix: Corrected | None) -> Figures:
        weights = self.weights * self.inside
        count = _sums(members, self.inside, self.final)
        plain = bool((weights == self.inside).all())
        final = count if plain else _sums(members, weights, self.final)
        model = final if self.model is self.final else _sums(members, weights, self.model)
        size = _sums(members, weights)
        base = ratio(size**2, _sums(members, weights**2))
        unseen = 1 - self.size / (self.answers.population or 1) if self.sampled else 1
        share = ratio(final, size, np.nan).clip(0, 1)
        low, high = correction.wilson(share, base / unseen)
        if fix:
            settled = _sums(members, weights * ~self.open, self.final)
            share, low, high = ratio(fix.totals + settled, size, np.nan).round(10).clip(0, 1)
            fix = fix._replace(alone=ratio(fix.alone + settled, size))
            if self.sampled:
                below, above = correction.wilson(share, base / unseen)
                low = (share - np.hypot(share - low, share - below)).clip(0)
                high = (share + np.hypot(high - share, above - share)).clip(0, 1)
        # Corrections made in some segments only would pass for differences between them.
        raw = fix is not None and self.open.all() and len(self.checks.values) < self.inside.sum()
        tested, matrix = (model, self.model) if raw else (final, self.final)
        squares = tested if plain else _sums(members, weights**2, matrix)
        uncorrected = ratio(model if self.open.all() else final, size, np.nan)
        return Figures(share, low, high, count, uncorrected, size, base, tested, squares, fix)

    def _correct(
        self, members: Any, target: Floats | None, rows: Flags, apart: bool = False
    ) -> Corrected:
        parts, exclusive = self._tally(members, rows), not self.field.several
        return correction.correct(
            self.evidence, parts, exclusive=exclusive, target=target, apart=apart
        )

    @cached_property
    def evidence(self) -> Evidence:
        """What the checks say of all answered rows, whatever `where` is."""
        return self._tally(Coded.of_all(self.size).matrix(self.size), self.answers.done)

    def _tally(self, members: Any, rows: Flags) -> Evidence:
        """Only checked rows can be wrong, so all sums but the first two go over them alone."""
        checked = np.union1d(np.fromiter(self.checks.values, np.intp), self.unsure)
        some, model, final = members[checked], self.model[checked], self.final[checked]
        both = model.multiply(final)
        mistakes = model - both, final - both

        def sides(weights: Any, among: Any = some, said: Any = model) -> Floats:
            given = _sums(among, weights, said)
            return np.array([given, _sums(among, weights) - given])

        def errors(weights: Any) -> Floats:
            return np.array([_sums(some, weights, each) for each in mistakes])

        every = self.weights * (rows & self.open)
        weights, stands_for = every[checked], (every * self.stands_for)[checked]
        known, drawn, unsure = (
            np.isin(checked, at) for at in ([*self.checks.values], self.drawn, self.unsure)
        )
        sums = (
            sides(every, members, self.model),
            sides(every * (self.stands_for > 0), members, self.model),
            sides(weights * known),
            errors(weights * known),
            sides((weights > 0) & drawn),
            errors((weights > 0) & drawn),
            sides(stands_for * drawn),
            errors(stands_for * drawn),
            sides(stands_for**2 * (drawn | unsure)),
            sides(stands_for * unsure),
        )
        return Evidence(*np.round(sums, 9).clip(0))


def shares(
    answers: Answers, field: object, by: Any = None, weight: Hashable = None, where: Where = None
) -> pd.DataFrame:
    """How often the `done` rows have each value, overall or for each segment of `by`."""
    counter, segments, names, found = _counted(answers, field, by, weight, where, bands=False)
    bars = {"share": found.share, "low": found.low, "high": found.high, "count": found.count}
    columns = {"count": found.count, "share": found.share}
    if counter.corrected or counter.sampled:
        columns = bars | ({"uncorrected": found.uncorrected} if counter.corrected else {})
    if weight is not None:
        columns["base"] = found.base
    members, status = segments.matrix(counter.size), counter.answers.frame["status"]
    for name, state in _UNANSWERED.items():
        columns[name] = _sums(members, counter.meets & (status == state).to_numpy())
    table = _laid_out(counter, segments, names, columns, found.count)
    return table.astype(dict.fromkeys(["count", *_UNANSWERED], "int64"))


def means(shares: pd.DataFrame) -> pd.DataFrame:
    """From a number field's shares or crosstab: each segment's `count`, `min`, `mean` and `max`."""
    table = shares.filter(["count", "share", *_UNANSWERED])
    values = pd.to_numeric(table.index.get_level_values(-1).to_numpy(), errors="coerce")
    table[["count", "share"]] *= pd.notna(values)[:, None]
    table["min"] = table["max"] = np.where(table["count"] > 0, values, np.nan)
    table["mean"] = table["share"] * values
    how = {"count": "sum", "share": "sum", "min": "min", "mean": "sum", "max": "max"}
    segments = [table.index.get_level_values(at) for at in range(table.index.nlevels - 1)]
    lines = table.groupby(segments or [pd.Index([0] * len(table))], sort=False)
    found = lines.agg({name: how.get(name, "first") for name in table.columns})
    found["mean"] /= found.pop("share")
    return found


def sizes(answers: Answers, by: Hashable, weight: Hashable, where: Where) -> pd.DataFrame:
    """The `count` and `share` of answered rows with each `value` of `by`; numbers come in bands."""
    inside, cut = answers.meeting(where) & answers.done, answers.cut(by, bands=True)
    weights, members = answers.weights(weight, inside) * inside, cut.matrix(len(inside))
    count, weighed = (_sums(members, each)[:, 0] for each in (inside, weights))
    table = pd.DataFrame({"value": cut.labels, "count": count, "share": weighed / weights.sum()})
    return table[count > 0].astype({"count": int})


def crosstab(
    answers: Answers,
    field: object,
    by: Any,
    weight: Hashable = None,
    where: Where = None,
    min_base: float = 30,
) -> pd.DataFrame:
    """Each segment's shares beside those of all other rows, marked where they differ."""
    counter, segments, names, found = _counted(answers, field, by, weight, where, bands=True)
    if not names:
        raise ToolkitError('Name a column to compare by, as in crosstab("codes", "region").')
    rest, chance = contrast(found, counter.whole, check_number("min_base", min_base, least=0) or 0)
    (q,) = discoveries([chance])
    mark = np.where(q <= FALSE_DISCOVERIES, np.where(found.share > rest, "higher", "lower"), "")
    columns = {name: getattr(found, name) for name in ("share", "low", "high", "count", "base")}
    columns |= {"rest": rest, "q": q, "mark": mark}
    table = _laid_out(counter, segments, names, columns, found.count, bool(counter.field.listed))
    table.attrs["all"] = dict(zip(counter.labels, counter.whole.share[0].tolist(), strict=True))
    table.attrs["base"] = counter.whole.base.item()
    table = table[table["base"] > 0]
    return table.astype({"count": "int64", "base": "int64" if weight is None else float})


def contrast(found: Figures, whole: Figures, min_base: float) -> tuple[Floats, Floats]:
    """The share among all other rows, and the p-value of the gap; NaN where a base is too small."""
    from scipy.stats import norm

    others, other_size = (whole.sums - found.sums).clip(0), whole.size - found.size
    other_base = ratio(others[2] ** 2, others[3]) * (other_size > 1e-9 * whole.size)
    hits = found.share * found.size
    every = np.nansum(hits, axis=0) if found.disjoint else whole.share * whole.size
    rest = (every - hits).clip(0, other_size)
    rest = ratio(rest, other_size * (other_base > 0), np.nan)
    chance = gap_chance(found.sums, others)
    if fix := found.fix:
        raw_gap = ratio(found.tested, found.size) - ratio(others[0], others[2])
        share, low, high = np.where(fix.doubted, fix.alone, (found.share, found.low, found.high))
        luck = whole.share * (1 - whole.share) * (ratio(1, found.base) + ratio(1, other_base))
        beside = ((whole.high - whole.low) / 2) ** 2 * ratio(whole.size, other_size)
        reach = np.where(share > rest, share - low, high - share) ** 2 + beside
        gap = (share - rest) * np.sign(found.share - rest)
        checked = (2 * norm.sf(ratio(gap, np.sqrt(luck + reach / Z**2)))).clip(0, 1)
        chance = np.where(raw_gap * (found.share - rest) > 0, chance, 1)
        chance = np.where(fix.doubted, np.maximum(chance, checked), chance)
        chance = np.where(fix.own.any(axis=0), checked, chance)
    enough = np.minimum(found.base, other_base).round(6) >= max(min_base, 1)
    return rest, np.where(enough & (whole.count > 0), chance, np.nan)


def gap_chance(one: Floats, other: Floats) -> Floats:
    """Fisher's test between two `Figures.sums`, on effective counts."""
    counts = []
    for hits, hit_squares, size, squares in (one, other):
        share, kish = ratio(hits, size), ratio(size**2, squares)
        # A few heavy rows with the value say less than Kish's base would have it.
        scatter = ratio(hit_squares * (1 - 2 * share) + share**2 * squares, size**2)
        base = np.minimum(kish, ratio(share * (1 - share), scatter * 1e6, np.inf) * 1e6)
        base = np.where((share > 0) & (share < 1), base, kish)
        counts += [share * base, base]
    return correction.fisher(*counts)


def discoveries(chances: Sequence[Floats]) -> list[Floats]:
    """Benjamini and Hochberg's q-values over all these p-values at once, in the same shapes."""
    from scipy.stats import false_discovery_control

    flat = np.concatenate([np.empty(0), *(chance.ravel() for chance in chances)])
    if (tested := ~np.isnan(flat)).any():
        flat[tested] = false_discovery_control(flat[tested])
    parts = np.split(flat, np.cumsum([chance.size for chance in chances], dtype=int))
    return [part.reshape(chance.shape) for part, chance in zip(parts, chances, strict=False)]


def _evidence(answers: Answers, column: str) -> tuple[Checks, dict[int, Any], Flags]:
    """The sample to correct by, the guesses that it scored, and the rows that it speaks for."""
    checks, everywhere = answers.checks.get(column, Checks({})), np.ones(len(answers.frame), bool)
    guesses = dict(answers.audit.guesses.get(column, {})) if answers.audit else {}
    # A person's sample measures the classifier's errors along with the model's.
    if not answers.audit or not guesses or len(checks.sample(answers.done)[0]) >= checks.least:
        return checks, {}, everywhere
    pool = ~everywhere
    pool[[*answers.audit.rows, *guesses]] = True
    known = dict.fromkeys([*guesses, *checks.values])
    return Checks(known, list(guesses), draws=np.where(pool, 0, -1), least=1), guesses, pool


def _sums(members: Any, weights: Any, values: Any = None) -> Floats:
    """For each segment, the weight of its rows; or of those that have each value."""
    segments, times = members.shape[1], np.diff(members.indptr)
    weights = weights.astype(float).repeat(times)
    if values is None:
        return np.bincount(members.indices, weights, segments).astype(float)[:, None]
    if (times == 1).all():  # the usual case, and much quicker than a sparse product
        width, each = values.shape[1], np.diff(values.indptr)
        cells = (members.indices * width).repeat(each) + values.indices
        sums = np.bincount(cells, weights.repeat(each) * values.data, segments * width)
        return sums.astype(float).reshape(segments, width)
    weighed = type(members)((weights, members.indices, members.indptr), members.shape)
    return np.asarray((weighed.T @ values).toarray())


def _counted(
    answers: Answers, field: object, by: Any, weight: Hashable, where: Where, *, bands: bool
) -> tuple[FieldCounter, Coded, list[Hashable], Figures]:
    specs = column_list("by", by)
    paired = answers.paired(answers.find(field), specs, None)
    cuts = [paired.cut(spec, bands=bands) for spec in specs]
    segments = reduce(Coded.crossed, cuts, Coded.of_all(len(paired.frame)))
    counter = FieldCounter(paired, field, weight, where)
    # The tones of each code divide its mentions, and have no headline to add up to.
    found = counter.by(segments, apart=paired is not answers) if specs else counter.whole
    return counter, segments, [paired.name_of(spec) for spec in specs], found


def _laid_out(
    counter: FieldCounter,
    segments: Coded,
    names: list[Hashable],
    columns: dict[str, Any],
    count: Floats,
    every_value: bool = False,
) -> pd.DataFrame:
    """Listed values come in their order, even at zero; then the rest, the commonest first."""
    listed = np.arange(len(counter.labels)) < len(counter.field.listed)
    # Corrected segments add up only if each has a line for every value.
    shown = every_value | listed | (count > 0) | (counter.corrected & (count.sum(axis=0) > 0))
    shown[:, 0] |= ~shown.any(axis=1)
    if names:
        shown[np.setdiff1d(range(len(shown)), segments.codes[counter.meets[segments.rows]])] = False
    lines, values = np.nonzero(shown)
    order = np.lexsort((np.where(listed[values], -np.inf, -count[lines, values]), lines))
    lines, values = lines[order], values[order]
    labels = [counter.labels[value] for value in values]
    index = pd.Index(labels, name=counter.field.name, dtype=object)
    if names:
        keys = [(*segments.labels[line], label) for line, label in zip(lines, labels, strict=True)]
        index = pd.MultiIndex.from_tuples(keys, names=[*names, counter.field.name])
    cells = {name: np.broadcast_to(c, shown.shape)[lines, values] for name, c in columns.items()}
    table = pd.DataFrame(cells, index).rename_axis(columns=counter.basis["note"])
    table.attrs.update(counter.basis)
    return table
