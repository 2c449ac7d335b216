"""The statistics: intervals, an exact test, and totals corrected by a checked random sample.

Arrays have a line for each segment and a column for each value. Each value is a yes-or-no matter.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Z = 1.959964
ENOUGH_CHECKS = 30
_FEW = 5


class Evidence(NamedTuple):
    """Sums over rows. Side 0 of each is where the model gave the value, side 1 where it did not."""

    rows: Floats  # by weight, as are all but `checks` and `errors`
    covered: Floats  # rows that a draw could have reached
    known: Floats  # rows with a person's value, drawn or not
    mended: Floats  # those of them where the model was wrong
    checks: Floats
    errors: Floats
    trials: Floats  # the checks, each weighing as the rows that it stands for
    wrong: Floats
    squares: Floats
    unsure: Floats


class Corrected(NamedTuple):
    """Weights of rows that truly have each value: `totals` stacks the estimate, low and high.

    `own` marks cells whose checks show that the model errs otherwise there, and `doubted` those
    whose checks hint at it. `alone` is like `totals`, by each segment's own checks.
    """

    totals: Floats
    own: Flags
    doubted: Flags
    alone: Floats


def ratio(top: Any, bottom: Any, otherwise: Any = 0.0) -> Floats:
    some = np.asarray(bottom) > 1e-12
    return np.asarray(np.where(some, top / np.where(some, bottom, 1), otherwise))


def wilson(share: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Wilson's 95% interval for a share of so many rows."""
    centre = (share * base + Z**2 / 2) / (base + Z**2)
    reach = Z * np.sqrt((share * (1 - share)).clip(0) * base + Z**2 / 4) / (base + Z**2)
    return (centre - reach).clip(0, share), (centre + reach).clip(share, 1)


def agresti_coull(hits: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """A 95% interval for a rate, which stays wide when hits are few."""
    hits, trials = np.asarray(hits), np.asarray(trials)
    centre = (hits + Z**2 / 2) / (trials + Z**2)
    reach = Z * np.sqrt(centre * (1 - centre) / (trials + Z**2))
    # Left alone, it would read too much into a single hit or miss.
    low = np.where(hits > 1.001, centre - reach, 0)
    high = np.where(trials - hits > 1.001, centre + reach, 1)
    return low.clip(0, 1), high.clip(0, 1)


def fisher(hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
    """The p-value of Fisher's exact test, as twice the nearer tail. Counts are rounded."""
    from scipy.stats import hypergeom, norm

    parts = np.broadcast_arrays(hits, size - hits, other_hits, other_size - other_hits)
    yes, no, other_yes, other_no = np.rint(parts).clip(0)
    size, every, total = yes + no, yes + other_yes, yes + no + other_yes + other_no
    excess = yes - ratio(size * every, total)
    variance = ratio(size * every * (total - size) * (total - every), total**2 * (total - 1))
    chance = 2 * norm.sf(ratio((abs(excess) - 0.5).clip(0), np.sqrt(variance)))
    # The exact tail is slow, so large tables spend it only where it could matter.
    exact = (variance > 0) & (chance < (0.2 if chance.size > 2000 else 2))
    fewer, kind = np.where(excess < 0, (yes, every), (no, total - every))
    chance[exact] = 2 * hypergeom.cdf(fewer[exact], total[exact], kind[exact], size[exact])
    return np.asarray(chance.clip(0, 1))


def correct(
    whole: Evidence, parts: Evidence, *, exclusive: bool, target: Floats | None, apart: bool = False
) -> Corrected:
    """Correct each of the `parts` of the `whole`, and make them add up to `target`, if given.

    `exclusive` values add up to a part's rows. Parts that are `apart` were checked each by itself.
    """
    checks = parts.checks.sum(axis=0)
    own = doubted = np.zeros(checks.shape, dtype=bool)
    if len(checks) > 1:
        chance = _chance_of_erring_alike(whole, parts)
        tried = checks >= 2 * _FEW
        own = tried & (chance * tried.sum(axis=0) < 0.1) | apart & (checks >= ENOUGH_CHECKS)
        doubted = own | (chance < 0.1)
    mine, every = np.array(parts), np.array(whole)
    others = every - (mine * own).sum(axis=2, keepdims=True)
    usable = (Evidence(*others).checks.sum(axis=0) >= ENOUGH_CHECKS) & (target is not None)
    lender = Evidence(*np.where(own, mine, np.where(usable, others.clip(0), every)))
    point = _fitted(_point(lender, parts), parts, exclusive, None if apart else target)
    alone = _with_bounds(_point(parts, parts), parts, parts)
    return Corrected(_with_bounds(point, lender, parts), own, doubted, alone)


def _chance_of_erring_alike(whole: Evidence, parts: Evidence) -> Floats:
    """Whether true values are missed, or false ones raised, as often in a part as elsewhere."""
    sizes = [tally.errors + (tally.checks - tally.errors)[::-1] for tally in (whole, parts)]
    chances = fisher(parts.errors, sizes[1], whole.errors - parts.errors, sizes[0] - sizes[1])
    # A model with little skill errs alike everywhere, and yet misses what a part's checks show.
    found = ratio(parts.trials[0] - parts.wrong[0] + parts.wrong[1], parts.trials.sum(axis=0))
    lent = ratio(_point(whole, parts), parts.rows.sum(axis=0))
    mine, every = parts.checks.sum(axis=0), whole.checks.sum(axis=0)
    as_lent = fisher(found * mine, mine, lent * every, every)
    return np.asarray(np.minimum(chances.min(axis=0), as_lent))


def _given(weights: Floats) -> Floats:
    return ratio(weights[0], weights.sum(axis=0))


def _error_rates(lender: Evidence, errs: Floats) -> tuple[Floats, Floats, Floats]:
    """From how often each side `errs`: the true share, and the rates of misses and false alarms."""
    given = _given(lender.covered)
    raised, missed = given * errs[0], (1 - given) * errs[1]
    true = given - raised + missed
    return true, ratio(missed, true), ratio(raised, 1 - true)


def _borrowed(lender: Evidence, parts: Evidence, errs: Floats, least_skill: float) -> Floats:
    """Rogan and Gladen's correction, written as a step from the lender's own true share."""
    true, misses, alarms = _error_rates(lender, errs)
    skill = np.maximum(1 - misses - alarms, least_skill)
    added = (parts.rows - parts.covered).clip(0)
    old, new = (true + (_given(x) - _given(lender.covered)) / skill for x in (parts.covered, added))
    # However unlike the others they are, rows that no draw covers weigh only as themselves.
    part = ratio(added.sum(axis=0), parts.rows.sum(axis=0))
    return np.asarray(old + part * (new.clip(0, 1) - old))


def sharpness(whole: Evidence) -> Floats:
    """The share of final values that are true, less that of the other rows; at least a quarter."""
    unchecked, net = whole.rows - whole.known, whole.mended[1] - whole.mended[0]
    wrong = (_errs(whole) * whole.rows - whole.mended).clip(0, unchecked.clip(0))
    sizes = whole.rows + np.array([net, -net])
    return np.asarray(1 - ratio(wrong, sizes).sum(axis=0)).clip(0.25)


def _errs(lender: Evidence) -> Floats:
    """No check stands for more than its fair part of the rows, and a lone error for no other."""
    given = _given(lender.covered)
    fair = np.minimum(lender.checks.sum(axis=0) * np.array([given, 1 - given]), _FEW)
    trust = ((lender.errors.sum(axis=0) - 1) / (_FEW - 1)).clip(0, 1)
    enough = ratio(lender.checks, fair, 1).clip(0, 1)
    return np.asarray(ratio(lender.wrong, lender.trials) * trust * enough)


def _point(lender: Evidence, parts: Evidence) -> Floats:
    errs = _errs(lender)
    _, misses, alarms = _error_rates(lender, errs)
    size, true = parts.rows.sum(axis=0), _borrowed(lender, parts, errs, 0.25).clip(0, 1)
    # The sample already allows for errors that were mended by hand, unless they outnumber its own.
    beyond = (parts.mended - size * np.array([(1 - true) * alarms, true * misses])).clip(0)
    return np.asarray(size * true - beyond[0] + beyond[1])


def _limits(parts: Evidence) -> tuple[Floats, Floats]:
    """What is known to have the value, and what is left open."""
    least = parts.known[0] - parts.mended[0] + parts.mended[1]
    return least, (parts.rows - parts.known).sum(axis=0).clip(0)


def _fitted(point: Floats, parts: Evidence, exclusive: bool, target: Floats | None) -> Floats:
    """Share out the unchecked rows by raking, until lines and columns add up."""
    least, unchecked = _limits(parts)
    free = (point - least).clip(unchecked * 1e-12, unchecked * (1 - 1e-12))
    others = unchecked - free
    for _ in range(500):
        before = free
        if target is not None:
            wanted = (target - least.sum(axis=0)).clip(0, unchecked.sum(axis=0))
            free = free * ratio(wanted, free.sum(axis=0))
            others = others * ratio(unchecked.sum(axis=0) - wanted, others.sum(axis=0))
        scale = ratio(unchecked, free.sum(axis=1, keepdims=True) if exclusive else free + others)
        free, others = free * scale, others * scale
        if np.allclose(free, before, rtol=1e-10, atol=0):
            break
    return np.asarray(least + free)


def _with_bounds(point: Floats, lender: Evidence, parts: Evidence) -> Floats:
    """Each side's rate gets an interval, and the two are joined by Zou and Donner's MOVER."""
    to_kish = ratio(lender.trials + lender.unsure, lender.squares)
    wrong, trials = lender.wrong * to_kish, (lender.trials + lender.unsure) * to_kish
    size, ends = parts.rows.sum(axis=0), []
    noise = _noise(lender, parts, ratio(point, size), (wrong + 0.5) / (trials + 1))
    # Rows that nobody could tell, and sides without a check, go first one way and then the other.
    for way, against in ((-1, [1, 0]), (1, [0, 1])):
        worst = np.reshape(against, (2, 1, 1))
        errors = wrong + worst * lender.unsure * to_kish
        errs = ratio(errors, trials, worst)
        centre = _borrowed(lender, parts, errs, 0.05)
        reach = noise**2
        for side in (worst == 0, worst == 1):
            moved = [np.where(side, end, errs) for end in agresti_coull(errors, trials)]
            steps = [way * (_borrowed(lender, parts, each, 0.05) - centre) for each in moved]
            reach = reach + np.max(steps, axis=0).clip(0) ** 2
        # A step that overshoots 0 or 1 must not use up the interval's reach.
        start = np.minimum(centre, 1) if way < 0 else np.maximum(centre, 0)
        ends.append(size * (start + way * np.sqrt(reach)))
    # Rows that no draw covers may need none of the correction, or twice as much.
    doubt = ratio((parts.rows - parts.covered).sum(axis=0), size) * abs(point - parts.rows[0])
    least, unchecked = _limits(parts)
    point = point.clip(least, least + unchecked)
    low, high = np.minimum(*ends) - doubt, np.maximum(*ends) + doubt
    return np.array([point, low.clip(least, point), high.clip(point, least + unchecked)])


def _noise(lender: Evidence, parts: Evidence, true: Floats, errs: Floats) -> Floats:
    """Even at known rates, a small part has more or fewer errors by luck."""
    _, misses, alarms = _error_rates(lender, errs)
    variance = true * misses * (1 - misses) + (1 - true) * alarms * (1 - alarms)
    size = parts.rows.sum(axis=0)
    outside = abs(1 - ratio(size, lender.covered.sum(axis=0), 1))
    reach = Z * np.sqrt(ratio(variance.clip(0) * outside, size))
    return reach / np.maximum(1 - misses - alarms, 0.25)
