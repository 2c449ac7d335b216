"""A made-up table of café reviews with known effects, and helpers to read its brief."""

import numpy as np
import pandas as pd

from toolkit import Codebook
from toolkit.counting import Answers, Scope, Search
from toolkit.reporting import Background, Findings

# For each theme: the chance of a complaint and of praise, and what each does to the rating.
THEMES = {
    "Food": (0.40, 0.20, -0.2, 0.3),
    "Crowding": (0.25, 0.05, -1.3, 0.0),
    "Staff": (0.15, 0.45, -0.8, 0.5),
    "Wifi": (0.10, 0.10, 0.0, 0.0),
}
NOUNS = {
    "Food": ["soup", "sandwich", "cake"],
    "Crowding": ["crowd", "queue", "noise level"],
    "Staff": ["waiter", "barista", "manager"],
    "Wifi": ["wifi", "signal", "internet"],
}
VERDICTS = {
    "negative": ["was awful", "was not good", "left us annoyed", "spoiled everything"],
    "positive": ["was lovely", "was really good", "made us happy", "could hardly improve"],
}
OCCASIONS = ["on Monday morning", "during our lunch", "after the concert", "at closing time"]
SHOPS = ["Northgate", "Harbour", "Station", "Riverside"]


def cafes(size=1600, seed=0):
    """Crowding is twice as common at Northgate, and complaints about staff triple in June."""
    random = np.random.default_rng(seed)
    shops, months = random.choice(SHOPS, size), random.integers(1, 7, size)
    rows = []
    for shop, month in zip(shops, months, strict=True):
        times = {"Crowding": 2 if shop == "Northgate" else 0.7, "Staff": 3 if month == 6 else 1}
        mentions, rating = [], 3.9 + random.normal(0, 0.4)
        for theme, (bad, good, cost, gain) in THEMES.items():
            if (luck := random.random()) < bad * times.get(theme, 1):
                mentions, rating = [*mentions, {"code": theme, "tone": "negative"}], rating + cost
            elif luck > 1 - good:
                mentions, rating = [*mentions, {"code": theme, "tone": "positive"}], rating + gain
        sentences = [
            f"The {random.choice(NOUNS[each['code']])} {random.choice(VERDICTS[each['tone']])} "
            f"{random.choice(OCCASIONS)}."
            for each in mentions
        ]
        text = " ".join([*sentences, f"We paid with voucher {len(rows)} and went home."])
        rows.append((text, mentions, int(np.clip(round(rating), 1, 5))))
    frame = pd.DataFrame(rows, columns=["text", "mentions", "rating"])
    days = random.integers(0, 30, size)
    dates = pd.to_datetime([f"2024-{month}-01" for month in months]) + pd.to_timedelta(days, "D")
    frame["codes"] = [[each["code"] for each in some] for some in frame["mentions"]]
    return frame.assign(shop=shops, date=dates, status="done")


def findings_in(frame, by=(), *, tone=True, checks=None, by_matcher=False, about=None, **scope):
    fields = Codebook(list(THEMES)).preset(several=True, tone=tone).schema.columns
    checks = {next(iter(fields)): checks} if checks else {}
    answers = Answers(frame, fields, np.arange(len(frame)) + 2, checks, by_matcher=by_matcher)
    background = Background("Our cafés", "review", texts=["text"], **about or {})
    return Findings(Search(answers, Scope(by, **scope)), background)


def answers_of(found):
    """The first screen's answers, by question."""
    return {x.question: f"{x.lead} {x.detail}".strip() for x in found.overview.headlines}


def section_of(found, topic):
    (section,) = [section for section in found.brief.sections if section.topic == topic]
    return section


def blocks_of(brief_or_section, kind):
    sections = getattr(brief_or_section, "sections", [brief_or_section])
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def has(frame, theme, tone="negative"):
    return frame["mentions"].map(lambda some: {"code": theme, "tone": tone} in some)
