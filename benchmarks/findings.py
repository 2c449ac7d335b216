"""How often findings are false, how often a true one is found, and how long they take.

`python -m benchmarks.findings` runs every part. Name some of `chance`, `tones`, `traps`, `time` and
`speed` to run only those. A number among the arguments sets how many tables each line simulates.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import cpu_seconds, heading, line
from toolkit.counting import Answers, Checks, Scope, Search
from toolkit.reporting import Findings

CODES = [f"code {number}" for number in range(50)]
SIX = np.array(CODES[:6])
EVEN = (0.15, 0.17, 0.17, 0.17, 0.17, 0.17)
RAISED = (0.4, 0.12, 0.12, 0.12, 0.12, 0.12)
SKEWED = (0.15, 0.5, 0.25, 0.06, 0.03, 0.01)
NULLS = {
    "200 rows a segment": {},
    "with weights": {"spread": 0.5},
    "with very uneven weights, and rare codes": {"spread": 1.2, "chances": SKEWED},
    "40 rows a segment, and rare codes": {"size": 40, "chances": SKEWED},
    "lists, with months and a score": {"several": True, "more": True},
    "150 checks of a model that is 80% right": {"checks": 150, "more": True},
    "a sample of a tenth": {"size": 50, "sampled": True},
    "a weighted sample, with 150 checks": {"sampled": True, "spread": 0.5, "checks": 150},
}


def answers_of(frame: pd.DataFrame, codes: list[str], checks=None, population=None) -> Answers:
    """A column `text`, if there is one, numbers the texts. All of them are long."""
    spec = {"type": "enum", "values": codes}
    if isinstance(frame["codes"].iloc[0], list):
        spec = {"type": "array", "items": spec}
    frame, numbers = frame.assign(status=frame.get("status", "done")), np.arange(len(frame))
    return Answers(
        frame,
        {"codes": spec},
        numbers,
        {"codes": checks} if checks else {},
        population=population,
        keys=frame["text"].to_numpy() if "text" in frame else numbers,
        text_lengths=np.full(len(frame), 200),
    )


def one_code(random, odds) -> np.ndarray:
    return SIX[(random.random((len(odds), 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)]


def some_codes(random, odds) -> list[list[str]]:
    return [SIX[has].tolist() for has in random.random(odds.shape) < odds]


def gaps_in(answers: Answers, **scope) -> list:
    """Every finding but the commonest values: those about codes, and then those about the score."""
    search = Search(answers, Scope(**scope))
    return [found for found in search.findings + search.measured.findings if found.kind != "top"]


def table_findings(
    random,
    *,
    planted=False,
    size=200,
    chances=EVEN,
    spread=0,
    several=False,
    checks=0,
    more=False,
    sampled=False,
) -> list:
    """24 segments and 6 codes. If `planted`, the first code is at 40% in segment 0, not at 15%."""
    rows = 24 * size
    frame = pd.DataFrame({"shop": np.arange(rows) // size, "w": random.lognormal(0, spread, rows)})
    odds = np.tile(chances, (rows, 1))
    if planted:
        odds[:size] = [0.4, *np.array(chances[1:]) * 0.6 / 0.85]
    truth = one_code(random, odds)
    frame["codes"], sample = some_codes(random, odds) if several else truth, None
    if checks:
        frame["codes"] = np.where(random.random(rows) < 0.76, truth, random.choice(SIX, rows))
        drawn = random.choice(rows, checks, replace=False).tolist()
        sample = Checks({row: str(truth[row]) for row in drawn}, drawn)
    frame["month"], frame["stars"] = random.integers(1, 13, rows), random.integers(1, 6, rows)
    asked = {"over": "month", "score": "stars"} if more else {}
    frame["shop"] = "shop " + frame["shop"].astype(str)
    answers = answers_of(frame, CODES[:6], sample, 10 * rows if sampled else None)
    return gaps_in(answers, by=["shop"], weight="w" if spread else None, **asked)


def false_alarms(tables: int, **design) -> float:
    random = np.random.default_rng(0)
    return np.mean([len(table_findings(random, **design)) > 0 for _ in range(tables)])


def power(tables: int, **design) -> tuple[float, float]:
    """How often the planted effect comes first, and how often nothing else is reported."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(tables):
        found = table_findings(random, planted=True, **design)
        first = [(each.value, each.segment) for each in found[:1]] == [("code 0", "shop 0")]
        outcomes.append([first, first and len(found) == 1])
    return tuple(np.mean(outcomes, axis=0))


TONES = ("negative", "positive", "neutral")
WITH_TONES = {
    "several codes a row": {},
    "one code a row": {"several": False},
    "uneven weights, and Net Promoter Score": {"spread": 0.8, "nps": True},
    "600 rows": {"rows": 600},
    "100 checks of a model that is 80% right": {"checks": 100},
}


def mentions_of(tones: np.ndarray) -> list[list[dict]]:
    """Each row's mentions, from its tone for each code: a position in `TONES`, or -1 for none."""
    return [
        [{"code": CODES[code], "tone": TONES[tone]} for code, tone in enumerate(row) if tone >= 0]
        for row in tones.tolist()
    ]


def toned_answers(frame: pd.DataFrame, codes: list[str], checks=None) -> Answers:
    spec = toolkit.Codebook(codes).preset(several=True, tone=True, other=False).expected_json
    numbers, checks = np.arange(len(frame)), {"mentions": checks} if checks else {}
    return Answers(frame.assign(status="done"), spec, numbers, checks)


def toned_findings(
    random, *, planted=False, rows=3000, several=True, spread=0, checks=0, nps=False
):
    """12 shops, 2 plans, 12 months, a score and 10 codes, the last of them a neutral topic.

    If `planted`, a complaint of the first code costs a point, and is raised in shop 0.
    """
    shop, odds = random.integers(0, 12, rows), np.linspace(0.3, 0.05, 10)
    has = random.random((rows, 10)) < odds
    if not several:
        has = np.eye(10, dtype=bool)[random.choice(10, rows, p=odds / odds.sum())]
    tones = np.where(has, random.choice(3, (rows, 10), p=[0.45, 0.45, 0.1]), -1)
    tones[has[:, 9], 9] = 2
    if planted:
        raised = (shop == 0) & (random.random(rows) < 0.3)
        tones[raised, : 1 if several else 10] = -1
        tones[raised, 0] = 0
    score = (random.normal(7.5, 2, rows) - planted * (tones[:, 0] == 0)).round().clip(0, 10)
    truth = said = mentions_of(tones)
    if checks:
        is_wrong = random.random(rows) < 0.2
        said = mentions_of(np.where(is_wrong[:, None], random.permutation(tones), tones))
    frame = pd.DataFrame({"mentions": said, "shop": shop, "score": score})
    frame["plan"], frame["month"] = random.integers(0, 2, rows), random.integers(1, 13, rows)
    frame["w"] = random.lognormal(0, spread, rows)
    sample = checks and Checks(dict(enumerate(truth[:checks])), range(checks))
    scope = {"by": ["shop", "plan"], "over": "month", "score": "score", "nps": nps}
    return gaps_in(
        toned_answers(frame, CODES[:10], sample), weight="w" if spread else None, **scope
    )


def toned_power(tables: int, **design) -> np.ndarray:
    """How often the planted complaint is found in its shop, and how often as the first driver."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(tables):
        found = toned_findings(random, planted=True, **design)
        told = [(x.kind, x.field, x.value, x.segment) for x in found]
        drivers = [each[1:3] for each in told if each[0] == "driver"]
        in_shop = ("segment", "complaints", "code 0", 0) in told
        outcomes.append([in_shop, drivers[:1] == [("complaints", "code 0")]])
    return np.mean(outcomes, axis=0)


# Each trap makes a table that differs by region, or over time, for some other reason than the
# region or the time. It returns the table and the scope to search. If `planted`, the last code is
# also truly higher, by 25 points, in region 0 or in the last month.

ROWS, REGIONS = 2000, 8


def regions(random, planted, region=None) -> tuple[pd.DataFrame, np.ndarray]:
    region = random.integers(0, REGIONS, ROWS) if region is None else region
    odds = np.tile(EVEN, (len(region), 1))
    frame = pd.DataFrame({"region": region, "text": np.arange(len(region))})
    return frame, plant(odds, planted & (region == 0))


def plant(odds, rows) -> np.ndarray:
    odds[rows, :-1] *= 1 - 0.25 / odds[rows, :-1].sum(axis=1, keepdims=True)
    odds[rows, -1] += 0.25
    return odds


def no_trap(random, planted):
    frame, odds = regions(random, planted)
    return frame.assign(codes=one_code(random, odds)), {"by": ["region"]}


def pasted_text(random, planted):
    frame, scope = no_trap(random, planted)
    pasted = frame[frame["region"] == 1].iloc[[0] * 24]
    return pd.concat([frame, pasted], ignore_index=True), scope


def exported_twice(random, planted):
    frame, scope = no_trap(random, planted)
    return pd.concat([frame, frame], ignore_index=True), scope


def repeat_authors(random, planted):
    """An author writes five rows on average, and returns to a pet theme in 70% of them."""
    author = np.arange(ROWS // 2).repeat(random.geometric(1 / 5, ROWS // 2))
    frame, odds = regions(random, planted, author % REGIONS)
    pet = one_code(random, odds)[np.searchsorted(author, author)]
    codes = np.where(random.random(len(author)) < 0.7, pet, one_code(random, odds))
    return frame.assign(author=author, codes=codes), {"by": ["region"], "respondent": "author"}


def region_goes_with_plan(random, planted):
    frame, _ = regions(random, False)
    is_pro = random.random(ROWS) < np.where(frame["region"] < 2, 0.8, 0.2)
    odds = plant(np.where(is_pro[:, None], RAISED, EVEN), planted & (frame["region"] == 0))
    return frame.assign(plan=is_pro, codes=one_code(random, odds)), {"by": ["region", "plan"]}


def mix_of_plans_shifts(random, planted):
    month = random.integers(1, 7, ROWS)
    is_pro = random.random(ROWS) < np.array([0.1, 0.1, 0.1, 0.3, 0.3, 0.9])[month - 1]
    odds = plant(np.where(is_pro[:, None], RAISED, EVEN), planted & (month == 6))
    frame = pd.DataFrame({"month": month, "plan": is_pro, "codes": one_code(random, odds)})
    return frame, {"by": ["plan"], "over": "month"}


def wordy_region(random, planted):
    frame, odds = regions(random, False)
    odds[frame["region"] == 1] *= 1.6
    odds[planted & (frame["region"] == 0), -1] += 0.25
    return frame.assign(codes=some_codes(random, odds)), {"by": ["region"]}


def more_non_answers(random, planted):
    """A run skips a row such as "n/a", as it does a blank one."""
    frame, scope = no_trap(random, planted)
    skipped = random.random(ROWS) < np.where(frame["region"] == 1, 0.4, 0.05)
    return frame.assign(status=np.where(skipped, "skipped", "done")), scope


TRAPS = {
    "none: pure chance": no_trap,
    "one text pasted 25 times": pasted_text,
    "every row exported twice": exported_twice,
    "authors write several rows, and respondent names them": repeat_authors,
    "region goes with plan, and only plan matters": region_goes_with_plan,
    "only the mix of plans shifts over time": mix_of_plans_shifts,
    "one region writes more": wordy_region,
    "one region gives more non-answers": more_non_answers,
}


def trapped(trap, tables: int, *, planted: bool = False) -> float:
    """The share of tables with any finding by region or month; if `planted`, with the true one."""
    random, outcomes = np.random.default_rng(1), []
    for _ in range(tables):
        frame, scope = trap(random, planted)
        found = [x for x in gaps_in(answers_of(frame, CODES[:6]), **scope) if x.by != "plan"]
        true = [x for x in found if x.value == "code 5" and x.is_higher and x.segment in (0, 6)]
        outcomes.append(bool(true if planted else found))
    return np.mean(outcomes)


# The first code's share in each month, and the findings over time that would be right.
HISTORIES = {
    "flat at 20%": ([0.2] * 12, set()),
    "10%, then 30% since July": ([0.1] * 6 + [0.3] * 6, {"trend"}),
    "a drift from 10% to 35%": (np.linspace(0.1, 0.35, 12), {"trend"}),
    "10%, then 35% in the last month": ([0.1] * 11 + [0.35], {"change"}),
    "10%, with 40% in May and June": ([0.1] * 4 + [0.4] * 2 + [0.1] * 6, set()),
    "10%, with 40% every November and December": (([0.1] * 10 + [0.4] * 2) * 2, set()),
}


def history(random, shares, size=200) -> pd.DataFrame:
    """`size` rows for each month, ending with December 2024."""
    months = pd.period_range(end="2024-12", periods=len(shares), freq="M").repeat(size)
    days = pd.to_timedelta(random.integers(0, months.days_in_month), "D")
    first = np.repeat(shares, size)[:, None]
    codes = one_code(random, np.hstack([first, np.tile((1 - first) / 5, 5)]))
    return pd.DataFrame({"date": months.start_time + days, "codes": codes})


def told_right(shares, kinds, tables: int) -> float:
    """The share of tables in which the findings over time are just those that are right."""
    random, wanted = np.random.default_rng(2), {(kind, "code 0") for kind in kinds}
    searches = (
        gaps_in(answers_of(history(random, shares), CODES[:6]), over="date:month")
        for _ in range(tables)
    )
    return np.mean([{(x.kind, x.value) for x in found} == wanted for found in searches])


def large_table(rows: int) -> pd.DataFrame:
    """50 codes with tones in 200 shops. One shop scores lower, and one complaint costs a point."""
    random, odds = np.random.default_rng(0), 1 / np.arange(1, 51)
    picks = np.array(CODES, object)[random.choice(50, (rows, 3), p=odds / odds.sum())].tolist()
    sizes = random.integers(1, 4, rows)
    codes = [list(dict.fromkeys(some[:n])) for some, n in zip(picks, sizes, strict=True)]
    tones = iter(random.choice(TONES, 3 * rows, p=[0.45, 0.45, 0.1]).tolist())
    mentions = [[{"code": code, "tone": next(tones)} for code in some] for some in codes]
    shops = np.array([f"shop {number}" for number in range(200)])[random.integers(0, 200, rows)]
    complains = np.array([{"code": CODES[0], "tone": "negative"} in some for some in mentions])
    frame = pd.DataFrame({"shop": shops, "codes": codes, "mentions": mentions})
    frame["plan"] = random.integers(0, 3, rows)
    frame["stars"] = (random.integers(1, 6, rows) - complains - (shops == "shop 0")).clip(1)
    frame["date"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 731, rows), "D")
    return frame


def whole_brief(frame: pd.DataFrame) -> str:
    scope = Scope(["shop", "plan"], over="date:month", score="stars")
    return Findings(Search(toned_answers(frame, CODES), scope))._repr_html_()


def counts_by_pandas(frame: pd.DataFrame) -> list[pd.Series]:
    """The counts behind that brief: each code and tone, by shop, by plan and by month."""
    lines = frame.drop(columns="codes").assign(month=frame["date"].dt.to_period("M"))
    lines = lines.explode("mentions")
    lines = lines.assign(code=lines["mentions"].str["code"], tone=lines["mentions"].str["tone"])
    return [lines.groupby([by, "code", "tone"]).size() for by in ("shop", "plan", "month")]


def report_chance(tables: int = 200) -> None:
    heading(f"{tables:,} tables of pure chance", "with any finding (target: at most 6%)")
    for name, design in NULLS.items():
        line(name, f"{false_alarms(tables, **design):.1%}")
    heading(f"{tables // 4} with 40% in one segment, against 15%", "it comes first", "and alone")
    for name, design in NULLS.items():
        if not design.keys() & {"size", "chances", "sampled"}:
            line(name, *(f"{rate:.1%}" for rate in power(tables // 4, **design)))


def report_tones(tables: int = 200) -> None:
    few = tables // 10
    titles = "any finding by chance", f"of {few}: a raised complaint is found", "and the driver"
    heading(f"{tables:,} tables with tones", *titles)
    for name, design in WITH_TONES.items():
        random = np.random.default_rng(0)
        false = np.mean([bool(toned_findings(random, **design)) for _ in range(tables)])
        line(name, *(f"{rate:.1%}" for rate in (false, *toned_power(few, **design))))


def report_traps(tables: int = 60) -> None:
    heading(
        f"{tables:,} tables with a trap", "a false finding (about 5%)", "a true effect is found"
    )
    for name, trap in TRAPS.items():
        line(name, *(f"{trapped(trap, tables, planted=each):.1%}" for each in (False, True)))


def report_time(tables: int = 60) -> None:
    heading(f"{tables:,} tables of 200 rows a month", "just the right findings")
    for name, (shares, kinds) in HISTORIES.items():
        line(name, f"{told_right(shares, kinds, tables):.1%}")


def report_speed(rows: int = 100_000) -> None:
    """The first brief of a process also pays for importing scipy, so run this part by itself."""
    frame = large_table(rows)
    jobs = partial(whole_brief, frame), partial(counts_by_pandas, frame)
    rounds = [[cpu_seconds(job) for job in jobs] for _ in range(3)]
    first, (later, theirs) = rounds[0][0], np.min(rounds, axis=0)
    heading("rows", "first brief", "later briefs", "pandas", "limit: 5 times pandas, plus 2 s")
    line(f"{rows:,}", *(f"{each:.2f} s" for each in (first, later, theirs, 5 * theirs + 2)))


if __name__ == "__main__":
    parts = {"chance": report_chance, "traps": report_traps, "time": report_time}
    parts |= {"tones": report_tones, "speed": report_speed}
    tables = [int(word) for word in sys.argv[1:] if word.isdigit()]
    for part in [word for word in sys.argv[1:] if not word.isdigit()] or parts:
        parts[part](*tables)
