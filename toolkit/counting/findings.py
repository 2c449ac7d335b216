"""What stands out: the commonest values, where they gather, what changed, what moves a score."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import BLANK, Answers, Checks, is_vague
from toolkit.counting.contrast import FALSE_DISCOVERIES, contrast, discoveries
from toolkit.counting.drivers import driver_means
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded, Ints
from toolkit.counting.statistics import Flags, Floats, ratio
from toolkit.errors import ToolkitError
from toolkit.tables import segment_period, to_dates

# For a field's value that is higher, or lower: each column and the rows where that was told.
Told = dict[tuple[FieldCounter, int, bool], list[tuple[Hashable, Ints]]]

_KINDS = ("top", "segment", "change", "driver")
_TOP = 10
# An effect that keeps this much of its strength without another is no image of that one.
_MOST_OF = 0.85


class Period(NamedTuple):
    """The rows that came `last`, beside those `before`. `until` is set if more are to come.

    `meets` marks the rows that are counted. `begun` is a later period, still too small to judge.
    """

    answers: Answers
    by: Hashable
    label: Any
    last: Flags
    before: Flags
    meets: Flags
    until: date | None = None
    begun: Any = None


class Finding(NamedTuple):
    """`effect` is a segment's excess in rows, or a driver's part of the overall mean."""

    kind: str
    field: str
    value: Any
    figure: float
    base: float
    rows: Any
    by: Hashable = None
    segment: Any = None
    against: float = np.nan
    q: float = np.nan
    effect: float = 0.0


class _Contrast:
    """Each segment against the rest; for a change, only the first."""

    def __init__(
        self, kind: str, counter: FieldCounter, by: Hashable, cut: Coded, least: float
    ) -> None:
        self.kind, self.counter, self.by, self.cut = kind, counter, by, cut
        self.found = counter.by(cut, apart=by is None)
        self.whole = counter.whole
        self.rest, self.chance = contrast(self.found, self.whole, least)
        if kind == "change":
            self.chance[1:] = np.nan

    def told(self, q: Floats, needed: float, earlier: Told) -> Iterator[Finding]:
        """The cells whose `q` passes. Beside others, each must keep the z that is `needed`."""
        counter, found = self.counter, self.found
        members = self.cut.matrix(counter.size).tocsc()
        rows_a_weight = ratio(np.count_nonzero(counter.weights[counter.inside]), self.whole.size)
        excess = (found.share - self.rest) * found.size * rows_a_weight
        for line, value in self._without_mirrors(q, needed):
            among = members.indices[members.indptr[line] : members.indptr[line + 1]]
            if self.kind == "segment":
                alike = earlier.setdefault((counter, value, excess[line, value] > 0), [])
                apart = [rows for by, rows in alike if by != self.by]
                if apart and self._lies_in(apart, among, value, needed):
                    continue
                alike.append((self.by, among))
            yield Finding(
                self.kind,
                counter.field.name,
                counter.labels[value],
                figure=found.share[line, value],
                base=found.base[line, 0],
                rows=np.intersect1d(counter.rows_with(value), among, assume_unique=True),
                by=self.by,
                segment=self.cut.labels[line],
                against=self.rest[line, value],
                q=q[line, value],
                effect=excess[line, value],
            )

    def _lies_in(self, apart: list[Ints], among: Ints, value: int, needed: float) -> bool:
        """A region is not told if all its excess lies in a shop that was, nor the reverse."""
        has = self.counter.final[:, [value]].toarray().ravel()
        weights = self.counter.weights * self.counter.inside

        def strength() -> float:
            hits, size = weights[among] @ has[among], weights[among].sum()
            return float(_z(hits, size, weights @ has - hits, weights.sum() - size))

        own = strength()
        weights[np.concatenate(apart)] = 0
        return bool(strength() * np.sign(own) < min(needed, _MOST_OF * abs(own)))

    def _without_mirrors(self, q: Floats, needed: float) -> Iterator[tuple[int, int]]:
        """A cell is told only if it still stands out once stronger, opposite ones are set aside."""
        hits, size = np.nan_to_num(self.found.uncorrected) * self.found.size, self.found.size[:, 0]
        every, total = (self.whole.uncorrected * self.whole.size)[0], self.whole.size.item()
        way = np.sign(np.nan_to_num(self.found.share - self.rest))
        usual = self.whole.share
        strength = ratio(abs(self.found.share - usual), np.sqrt(usual * (1 - usual))).round(6)
        lines, values = np.nonzero(q <= FALSE_DISCOVERIES)
        order = np.lexsort((-way[lines, values], every[values], -strength[lines, values]))
        own = abs(_z(hits, size[:, None], every - hits, total - size[:, None]))
        # In lists, values crowd each other out of the mentions rather than the rows.
        mentions = np.maximum(size, hits.sum(axis=1)), max(total, every.sum())
        seen, told = np.zeros(hits.shape), np.zeros(len(hits), bool)
        for line, value in zip(lines[order].tolist(), values[order].tolist(), strict=True):
            sign = seen[line, value] = way[line, value]
            rivals, apart = seen[line] == -sign, (seen[:, value] == -sign) & told
            if rivals.any() or apart.any():
                apart[line] = True
                bases, whole = mentions if rivals.any() else (size, total)
                others = every - hits[apart].sum(axis=0)
                base = bases[line] - hits[line, rivals].sum()
                other_base = whole - bases[apart].sum() - others[rivals].sum()
                left = _z(hits[line, value], base, others[value], other_base) * sign
                if left < min(needed, _MOST_OF * own[line, value]):
                    continue
            told[line] = True
            yield line, value


class _ScoreGap:
    """The mean score with and without each value."""

    kind = "driver"

    def __init__(self, counter: FieldCounter, score: Hashable, min_base: float) -> None:
        scores = counter.answers.numbers_in(score)
        if np.isnan(scores).all():
            raise ToolkitError(f"The score {score!r} holds no numbers. Name a column of ratings.")
        self.counter, self.score = counter, score
        self.scores = np.nan_to_num(scores)
        self.means = driver_means(counter, scores)
        self.scored = counter.inside & ~np.isnan(scores)
        self.gap, self.base, self.chance = self._welch(self.scored, max(min_base, 2))

    def told(self, q: Floats, needed: float, _: object) -> Iterator[Finding]:
        from scipy.stats import norm

        counter, share = self.counter, self.counter.whole.share[0]
        left = {sign: self.scored.copy() for sign in (-1, 1)}
        for value in np.lexsort((share, -abs(self.gap * np.sqrt(share * (1 - share))).round(9))):
            if not q[value] <= FALSE_DISCOVERIES:
                continue
            sign = int(np.sign(self.gap[value]))
            if not np.array_equal(left[sign], self.scored):
                gap, _base, chance = self._welch(left[sign], 2)
                if not (gap[value] * sign > 0 and chance[value] <= 2 * norm.sf(needed)):
                    continue
            left[-sign][counter.rows_with(value)] = False
            yield self._told(value, q[value])

    def _told(self, value: int, q: float) -> Finding:
        counter, mean = self.counter, self.means.mean
        rows = counter.rows_with(value)
        given, without = self.means.having.estimate[value], self.means.lacking.estimate[value]
        return Finding(
            self.kind,
            counter.field.name,
            counter.labels[value],
            figure=given,
            base=self.base[value],
            rows=rows[self.scored[rows]],
            by=self.score,
            against=without,
            q=q,
            effect=mean - without,
        )

    def _welch(self, rows: Flags, least: float) -> tuple[Floats, Floats, Floats]:
        from scipy.stats import ttest_ind_from_stats

        weights = self.counter.weights * rows
        scores = self.scores - ratio(weights @ self.scores, weights.sum())
        terms = np.column_stack([weights, weights**2, weights * scores, weights * scores**2])
        having = (self.counter.final.T @ terms).T
        size, squares, total, power = np.stack([having, terms.sum(axis=0)[:, None] - having], 1)
        base, mean = ratio(size**2, squares).round(6), ratio(total, size)
        spread = np.sqrt((ratio(power, size) - mean**2).clip(1e-12) * ratio(base, base - 1, 1))
        groups = [part[side] for side in (0, 1) for part in (mean, spread, base.clip(2))]
        # Welch's test alone trusts a small group that happens to agree with itself.
        chance = np.max([ttest_ind_from_stats(*groups, equal_var=x)[1] for x in (0, 1)], axis=0)
        return mean[0] - mean[1], base[0], np.where(base.min(axis=0) >= least, chance, np.nan)


def findings(
    counters: Sequence[FieldCounter],
    by: Sequence[Hashable] = (),
    period: Period | None = None,
    score: Hashable = None,
    min_base: float = 30,
) -> pd.DataFrame:
    """The findings of these fields, the most important of each kind first.

    `attrs["tests"]` is the number of tests, over all of which false discoveries are held to 5%.
    `attrs["tested"]` has the kinds that had enough rows for one.
    """
    from scipy.stats import norm

    answers = counters[0].answers
    tests = list(_tests(counters, by, period, score, min_base))
    qs = discoveries([_without_noes(test) for test in tests])
    made = sum(int((q <= 1).sum()) for q in qs)
    passed = sum(int((q <= FALSE_DISCOVERIES).sum()) for q in qs)
    needed = norm.isf(FALSE_DISCOVERIES * max(passed, 1) / max(made, 1) / 2)
    found = [each for counter in counters for each in _top(counter)]
    earlier: Told = {}
    for test, q in sorted(zip(tests, qs, strict=True), key=lambda x: np.nanmin(x[1], initial=1)):
        found += test.told(q, needed, earlier)
    found.sort(key=lambda each: (_KINDS.index(each.kind), _is_last(each), -abs(each.effect)))
    frame = pd.DataFrame(found, columns=Finding._fields, dtype=object)
    frame = frame.astype(dict.fromkeys(["figure", "base", "against", "q", "effect"], float))
    frame["rows"] = pd.Series([answers.numbers[each.rows].tolist() for each in found], dtype=object)
    frame["vague"] = np.array([*map(_is_last, found)], bool)
    frame.attrs = {"tests": made, "tested": {t.kind for t in tests if (t.chance <= 1).any()}}
    return frame


def last_period(counter: FieldCounter, over: Hashable, min_base: float) -> Period:
    """The last period of `over`; or the one before it, if it has only begun and is still small."""
    answers = counter.answers
    if (field := answers.as_field(over)) and field.several:
        raise ToolkitError(f'{over!r} is a list. over takes one period a row, as in "date:month".')
    cut = answers.cut(over)
    spec, column = answers.kept(over)
    unit = segment_period(answers.frame, spec)
    dated = cut.codes < len(cut.labels) - 1
    present = np.unique(cut.codes[dated & counter.inside])
    if not len(present):
        raise ToolkitError(f"No answered row has a value for {over!r}, so there are no periods.")
    if not unit and not getattr(column.dtype, "ordered", False):
        _check_order(over, cut.labels[:-1])
    last, begun = present[-1], None
    until = _running(to_dates(column[dated & (cut.codes <= last)]), unit) if unit else None
    if until and len(present) > 2 and (counter.inside & (cut.codes == last)).sum() < min_base:
        last, until, begun = present[-2], None, cut.labels[last]
    sides = (cut.codes == last, cut.codes < last, counter.meets)
    return Period(answers, answers.name_of(over), cut.labels[last], *sides, until, begun)


def period_since(counter: FieldCounter, now: Answers, earlier: Answers) -> Period:
    """The rows added to a table that grew; else all of today's rows, beside the earlier ones."""
    if (seen := seen_before(now, earlier)) is not None:
        return Period(now, "", "new rows", ~seen, seen, counter.meets)
    try:
        earlier.weights(counter.weight, met := earlier.meeting(counter.where))
    except ToolkitError as error:
        raise ToolkitError("The earlier run cannot be counted like this one. ", error) from None
    return _side_by_side(now, earlier, np.append(counter.meets, met))


def _side_by_side(now: Answers, earlier: Answers, meets: Flags) -> Period:
    """Two runs as one table, in which each keeps its own checks and its own spellings."""
    size, checks = len(now.frame), {}
    for column in {*now.checks, *earlier.checks}:
        one, two = (each.checks.get(column, Checks({})) for each in (now, earlier))
        draws = one.draw_of_each(size), two.draw_of_each(len(earlier.frame))
        checks[column] = Checks(
            {**one.values, **{row + size: value for row, value in two.values.items()}},
            [*one.drawn, *(row + size for row in two.drawn)],
            [*one.unsure, *(row + size for row in two.unsure)],
            np.append(draws[0], np.where(draws[1] < 0, -1, draws[1] + size)),
        )
    frame = pd.concat([now.frame, earlier.frame], ignore_index=True)
    numbers, last = np.append(now.numbers, earlier.numbers), np.arange(len(frame)) < size
    both = replace(now, frame=frame, numbers=numbers, checks=checks, audit=None, population=None)
    return Period(both, None, "this run", last, ~last, meets)


def _tests(
    counters: Sequence[FieldCounter],
    by: Sequence[Hashable],
    period: Period | None,
    score: Hashable,
    min_base: float,
) -> Iterator[_Contrast | _ScoreGap]:
    answers = counters[0].answers
    cuts = {spec: answers.cut(spec, bands=True) for spec in by}
    for counter in counters:
        for spec, cut in cuts.items():
            if not counter.is_cut_by(spec):
                yield _Contrast("segment", counter, answers.name_of(spec), cut, min_base)
        if period:
            dated = (period.last | period.before) & period.meets
            where = {k: v for k, v in (counter.where or {}).items() if answers.as_field(k)}
            both = FieldCounter(period.answers, counter.field.name, counter.weight, where, dated)
            sides = Coded(np.arange(len(dated)), 1 - period.last, [period.label, "before"])
            yield _Contrast("change", both, period.by, sides, min_base)
        if score is not None:
            yield _ScoreGap(counter, score, min_base)


def _without_noes(test: _Contrast | _ScoreGap) -> Floats:
    """Its p-values, less those of a boolean's no, which only mirror those of its yes."""
    return np.where([label is False for label in test.counter.labels], np.nan, test.chance)


def seen_before(now: Answers, then: Answers) -> Flags | None:
    """The rows that the earlier table had, if this is that table with more rows."""
    keys, earlier = now.keys, then.keys
    if keys is None or earlier is None or then.population:
        return None
    times = pd.Series(earlier).value_counts()
    # Two waves of stock answers share their texts, and are two tables all the same.
    if 2 * len(times) < len(earlier) and not np.array_equal(keys[: len(earlier)], earlier):
        return None
    turn = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    seen: Flags = turn < times.reindex(keys, fill_value=0).to_numpy()
    return seen if seen.sum() >= 0.95 * len(earlier) else None


def _is_last(finding: Finding) -> bool:
    return is_vague(finding.value) or finding.segment == BLANK


def _top(counter: FieldCounter) -> Iterator[Finding]:
    share, count = counter.whole.share[0], counter.whole.count[0]
    base = counter.whole.base.item()
    for at in np.argsort(-share, kind="stable")[:_TOP]:
        if count[at] and (label := counter.labels[at]) is not False:
            yield Finding("top", counter.field.name, label, share[at], base, counter.rows_with(at))


def _z(hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
    share = ratio(hits + other_hits, size + other_size).clip(0, 1)
    spread = np.sqrt(share * (1 - share) * (size * other_size * (size + other_size)).clip(0))
    some = np.minimum(size, other_size) > 0.5
    return ratio(hits * other_size - other_hits * size, spread * some)


def _check_order(over: Hashable, labels: list[Any]) -> None:
    """Sorting must not pass February off as earlier than January."""
    texts = [label for label in labels if isinstance(label, str)]
    shapes = {re.sub(r"\d+", "0", re.sub(r"^\d{4}\b", "year", text)) for text in texts}
    if texts and not (len(shapes) == 1 and re.fullmatch(r"\D*0\D*|year.*", shapes.pop())):
        raise ToolkitError(
            f"The values of {over!r}, such as {texts[0]!r}, have no sure order in time. Give dates "
            f'with a period, as in "{over}:month", or numbers, or an ordered Categorical.'
        )


def _running(dates: "pd.Series[Any]", unit: str) -> date | None:
    """The last day with rows, if its period goes on for longer than the usual gaps between them."""
    days = pd.DatetimeIndex(dates.dropna().unique()).tz_localize(None).normalize().unique()
    days = days.sort_values()
    end = days[-1].to_period(unit[0].upper()).end_time.normalize()
    gaps = days[-60:].to_series().diff()
    gap = gaps[gaps <= 7 * gaps.median()].max()  # a weekend is usual, and a closure is not
    return days[-1].date() if end.date() >= date.today() or end - days[-1] >= gap else None
