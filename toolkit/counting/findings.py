"""What stands out: the commonest values, where they gather, what changed, what moves a score."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import BLANK, UNKNOWN, Answers, Checks, Coded, Where, segment_period
from toolkit.counting.correction import Flags, Floats, ratio
from toolkit.counting.estimates import FALSE_DISCOVERIES, Counter, contrast, discoveries
from toolkit.errors import ToolkitError
from toolkit.tables import segment_column, to_dates

KINDS = ("top", "segment", "change", "driver")
_TOP = 10
_FIGURES = ["figure", "against", "low", "high", "base", "q", "effect"]
_COLUMNS = ["kind", "field", "value", "by", "segment", *_FIGURES, "vague", "rows"]

Finding = dict[str, Any]


class Period(NamedTuple):
    """The rows that came `last`, beside those `before`. `until` is set if more are to come.

    `begun` is a later period that is still too small to judge.
    """

    answers: Answers
    by: Hashable
    label: Any
    last: Flags
    before: Flags
    until: date | None = None
    begun: Any = None


class _Contrast:
    """Each segment against the rest. `effect` is the excess, in rows."""

    def __init__(self, counter: Counter, by: Hashable, segments: Coded, min_base: float) -> None:
        self.counter, self.by, self.segments = counter, by, segments
        self.found, self.whole = counter.by(segments), counter.whole
        self.rest, chance = contrast(self.found, self.whole, min_base)
        self.chance = np.where([label is False for label in counter.labels], np.nan, chance)

    def told(self, q: Floats, needed: float) -> Iterator[Finding]:
        counter, found = self.counter, self.found
        members = self.segments.matrix(counter.size).tocsc()
        rows_a_weight = ratio(counter.inside.sum(), self.whole.size.item())
        for line, value in self._without_mirrors(q, needed):
            share, rest = found.share[line, value], self.rest[line, value]
            among = members.indices[slice(*members.indptr[line : line + 2])]
            yield _finding(counter, value, among) | {
                "among": among,
                "kind": "segment",
                "by": self.by,
                "segment": self.segments.labels[line],
                "figure": share,
                "against": rest,
                "base": found.base[line, 0],
                "q": q[line, value],
                "effect": (share - rest) * found.size[line, 0] * rows_a_weight,
            }

    def _without_mirrors(self, q: Floats, needed: float) -> Iterator[tuple[int, int]]:
        """A cell is told only if it still stands out once stronger, opposite ones are set aside."""
        hits, size = self.found.tested, self.found.size[:, 0]
        every, total = self.whole.tested[0], self.whole.size.item()
        way = np.sign(np.nan_to_num(self.found.share - self.rest))
        strength = _z(hits, size[:, None], every - hits, total - size[:, None]).round(6) * way
        lines, values = np.nonzero(q <= FALSE_DISCOVERIES)
        order = np.lexsort((-way[lines, values], every[values], -strength[lines, values]))
        # In lists, values crowd each other out of the mentions rather than the rows.
        size, total = np.maximum(size, hits.sum(axis=1)), max(total, every.sum())
        seen, told = np.zeros(hits.shape), np.zeros(hits.shape)
        for line, value in zip(lines[order].tolist(), values[order].tolist(), strict=True):
            sign = seen[line, value] = way[line, value]
            rivals, apart = seen[line] == -sign, told[:, value] == -sign
            if rivals.any() or apart.any():
                apart[line] = True
                others = every - hits[apart].sum(axis=0)
                bases = size[line] - hits[line, rivals].sum()
                other_base = total - size[apart].sum() - others[rivals].sum()
                if _z(hits[line, value], bases, others[value], other_base) * sign < needed:
                    continue
            told[line, value] = sign
            yield line, value


class _Change(_Contrast):
    def __init__(self, period: Period, field: str, weight: Hashable, where: Where, least: float):
        counter = Counter(period.answers, field, weight, where)
        codes = np.select([period.last, period.before], [0, 1], 2)
        self.counter, self.by = counter, period.by
        self.segments = Coded(np.arange(len(codes)), codes, [period.label, "before", BLANK])
        three = counter.by(self.segments, apart=period.by is None)
        self.found, self.whole = three, three.of_the_first(2)
        self.rest, self.chance = contrast(three, self.whole, least)
        self.chance[1:] = self.chance[:, [label is False for label in counter.labels]] = np.nan

    def told(self, q: Floats, needed: float) -> Iterator[Finding]:
        return (finding | {"kind": "change"} for finding in super().told(q, needed))


class _Driver:
    """The mean score with and without each value. `effect` is its part of the overall mean."""

    def __init__(self, counter: Counter, score: Hashable, min_base: float) -> None:
        scores = counter.answers.numbers_in(score)
        if np.isnan(scores).all():
            raise ToolkitError(f"The score {score!r} holds no numbers. Name a column of ratings.")
        self.counter, self.score, self.scores = counter, score, np.nan_to_num(scores)
        self.scored = counter.inside & ~np.isnan(scores)
        self.gap, self.base, chance = self._welch(self.scored, max(min_base, 2))
        self.chance = np.where([label is False for label in counter.labels], np.nan, chance)

    def told(self, q: Floats, needed: float) -> Iterator[Finding]:
        from scipy.stats import norm

        counter, share = self.counter, self.counter.whole.share[0]
        left = {sign: self.scored.copy() for sign in (-1, 1)}
        for value in np.lexsort((share, -abs(self.gap * np.sqrt(share * (1 - share))).round(9))):
            if not q[value] <= FALSE_DISCOVERIES:
                continue
            sign = int(np.sign(self.gap[value]))
            if not np.array_equal(left[sign], self.scored):
                gap, _, chance = self._welch(left[sign], 2)
                if not (gap[value] * sign > 0 and chance[value] <= 2 * norm.sf(needed)):
                    continue
            left[-sign][counter.rows_with(value)] = False
            yield self._told(value) | {"q": q[value]}

    def _told(self, value: int) -> Finding:
        counter, scores = self.counter, self.scores[self.scored]
        weights = counter.weights * self.scored
        mean, part = np.average(self.scores, weights=weights), weights[counter.rows_with(value)]
        share = part.sum() / weights.sum()
        if counter.corrected:
            share = counter.whole.share[0, value]
        # Wrong answers blur the two groups, and so narrow the gap between them.
        gap = self.gap[value] / counter.sharpness[value]
        means = np.clip([mean + (1 - share) * gap, mean - share * gap], scores.min(), scores.max())
        return _finding(counter, value, np.flatnonzero(self.scored)) | {
            "kind": "driver",
            "by": counter.answers.name_of(self.score),
            "figure": means[0],
            "against": means[1],
            "base": self.base[value],
            "effect": mean - means[1],
        }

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


def counters(answers: Answers, weight: Hashable = None, where: Where = None) -> list[Counter]:
    """The closed fields. Nets would tell their codes' effects again, and `where` fixes a field."""
    fixed = [answers.as_field(spec) for spec in where or ()]
    names = [name for name, each in answers.paths.items() if each.listed and not each.nets]
    if not names:
        raise ToolkitError(
            "Findings need a field with a closed list of values: an enum, a boolean or a list of "
            "them. toolkit.discover finds such a list for free text."
        )
    free = [
        name for name in names if answers.paths[name].several or answers.paths[name] not in fixed
    ]
    found = [Counter(answers, name, weight, where) for name in free or names]
    if not found[0].whole.size.item():
        raise ToolkitError(f"No answered row {'meets where' if where else 'is there to count'}.")
    return found


def findings(
    counters: Sequence[Counter],
    by: Sequence[Hashable] = (),
    period: Period | None = None,
    score: Hashable = None,
    min_base: float = 30,
) -> pd.DataFrame:
    """The findings of these fields, the most important of each kind first.

    `attrs["tests"]` is the number of tests, over all of which false discoveries are held to 5%.
    """
    from scipy.stats import norm

    answers = counters[0].answers
    cuts = {spec: answers.cut(spec, bands=True) for spec in by}
    tests: list[_Contrast | _Driver] = []
    for counter in counters:
        for spec, cut in cuts.items():
            if not counter.is_cut_by(spec):
                tests.append(_Contrast(counter, answers.name_of(spec), cut, min_base))
        if period:
            tests.append(
                _Change(period, counter.field.name, counter.weight, counter.where, min_base)
            )
        if score is not None:
            tests.append(_Driver(counter, score, min_base))
    qs = discoveries([test.chance for test in tests])
    made = sum(int((q <= 1).sum()) for q in qs)
    passed = sum(int((q <= FALSE_DISCOVERIES).sum()) for q in qs)
    needed = norm.isf(FALSE_DISCOVERIES * max(passed, 1) / max(made, 1) / 2)
    found = [each for counter in counters for each in _top(counter)]
    found += [each for test, q in zip(tests, qs, strict=True) for each in test.told(q, needed)]
    found = _without_echoes(found, counters, needed) if len(cuts) > 1 else found
    for each in found:
        each["vague"] = is_vague(each["value"]) or each["segment"] == BLANK
    found.sort(
        key=lambda each: (KINDS.index(each["kind"]), each["vague"], -abs(each.get("effect", 0)))
    )
    frame = pd.DataFrame(found, columns=_COLUMNS, dtype=object)
    frame = frame.astype(dict.fromkeys(_FIGURES, float) | {"vague": bool})
    frame.attrs["tests"] = made
    return frame


def last_period(counter: Counter, over: Hashable, min_base: float) -> Period:
    """The last period of `over`; or the one before it, if it has only begun and is still small."""
    answers = counter.answers
    cut, spec = answers.cut(over), answers.kept(over)
    column, unit = (
        answers.frame[segment_column(answers.frame, spec)],
        segment_period(answers.frame, spec),
    )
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
    sides = cut.codes == last, cut.codes < last
    return Period(answers, answers.name_of(over), cut.labels[last], *sides, until, begun)


def period_since(now: Answers, earlier: Answers) -> Period:
    """The rows added to a table that grew; else all of today's rows, beside the earlier ones."""
    if now.keys is not None and earlier.keys is not None:
        times = pd.Series(earlier.keys).value_counts().reindex(now.keys, fill_value=0).to_numpy()
        seen = pd.Series(now.keys).groupby(now.keys).cumcount().to_numpy() < times
        if seen.sum() >= 0.95 * len(earlier.keys):
            return Period(now, "", "new rows", ~seen, seen)
    size, checks = len(now.frame), {}
    for column in {*now.checks, *earlier.checks}:
        one, two = (each.checks.get(column, Checks({})) for each in (now, earlier))
        draws = [
            np.zeros(len(each.frame), np.intp) if some.draws is None else some.draws
            for each, some in ((now, one), (earlier, two))
        ]
        checks[column] = Checks(
            {**one.values, **{row + size: value for row, value in two.values.items()}},
            [*one.drawn, *(row + size for row in two.drawn)],
            [*one.unsure, *(row + size for row in two.unsure)],
            np.append(draws[0], np.where(draws[1] < 0, -1, draws[1] + size)),
        )
    frame = pd.concat([now.frame, earlier.frame], ignore_index=True)
    numbers, last = np.append(now.numbers, earlier.numbers), np.arange(len(frame)) < size
    both = replace(now, frame=frame, numbers=numbers, checks=checks, audit=None, population=None)
    return Period(both, None, "this run", last, ~last)


def is_vague(label: object) -> bool:
    """Whether a value or a segment is a remainder, which must not lead a brief."""
    return str(label).casefold() in ("other", UNKNOWN, BLANK)


def _without_echoes(
    found: list[Finding], counters: Sequence[Counter], needed: float
) -> list[Finding]:
    """A region is not told if all its excess lies in a shop that is, nor the other way round."""
    named, echoes = {counter.field.name: counter for counter in counters}, set()
    told: dict[tuple[Any, ...], list[Finding]] = {}
    for each in sorted((f for f in found if f["kind"] == "segment"), key=lambda f: f["q"]):
        alike = told.setdefault((each["field"], each["value"], each["effect"] > 0), [])
        if others := [f["among"] for f in alike if f["by"] != each["by"]]:
            counter = named[each["field"]]
            left, having = counter.weights * counter.inside, np.zeros(counter.size)
            left[np.concatenate(others)] = 0
            having[counter.rows_with(counter.labels.index(each["value"]))] = 1
            hits, size = left[each["among"]] @ having[each["among"]], left[each["among"]].sum()
            z = _z(hits, size, left @ having - hits, left.sum() - size)
            if z * np.sign(each["effect"]) < needed:
                echoes.add(id(each))
                continue
        alike.append(each)
    return [each for each in found if id(each) not in echoes]


def _top(counter: Counter) -> Iterator[Finding]:
    whole = counter.whole
    told = [at for at in np.argsort(-whole.share[0], kind="stable") if whole.count[0, at]]
    for value in [at for at in told if counter.labels[at] is not False][:_TOP]:
        share, low, high = (part[0, value] for part in (whole.share, whole.low, whole.high))
        figures = {"figure": share, "low": low, "high": high}
        yield _finding(counter, value) | figures | {"kind": "top", "base": whole.base.item()}


def _finding(counter: Counter, value: int, among: Any = None) -> Finding:
    rows, label = counter.rows_with(value), counter.labels[value]
    if among is not None:
        rows = np.intersect1d(rows, among, assume_unique=True)
    return {
        "field": counter.field.name,
        "value": label,
        "by": None,
        "segment": None,
        "rows": counter.answers.numbers[rows].tolist(),
    }


def _z(hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
    share = ratio(hits + other_hits, size + other_size).clip(0, 1)
    spread = np.sqrt(share * (1 - share) * (size * other_size * (size + other_size)).clip(0))
    return ratio(
        hits * other_size - other_hits * size, spread * (np.minimum(size, other_size) > 0.5)
    )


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
    gap = days[-60:].to_series().diff().max()
    return days[-1].date() if end.date() >= date.today() or end - days[-1] >= gap else None
