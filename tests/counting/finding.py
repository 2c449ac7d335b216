"""Helpers for the tests of findings."""

import numpy as np
import pandas as pd

from toolkit.counting import Answers, Baseline, Scope, Search
from toolkit.reporting import Findings

USUAL, WORSE = {"late": 2, "rude": 4, "price": 4}, {"late": 6, "rude": 2, "price": 2}
SIGNS = {"-": "negative", "+": "positive", "=": "neutral", "~": "mixed"}
CODE = {"type": "enum", "values": ["late", "rude", "price", "hours"]}
CODE["nets"] = {"late": "service", "rude": "service"}
PARTS = {"code": CODE, "tone": {"type": "enum", "values": list(SIGNS.values())}}
MENTIONS = {"type": "array", "items": {"type": "object", "properties": PARTS}}


def mentioning(text):
    """The mentions of a row, from codes with signs, as in "-late +price"."""
    return [{"code": word[1:], "tone": SIGNS[word[0]]} for word in text.split()]


def toned(mentions, checks=None, **columns):
    """`Answers` with these mentions and kept columns."""
    frame = pd.DataFrame({"status": "done", "mentions": mentions, **columns})
    checks = {"mentions": checks} if checks else {}
    return Answers(frame, {"mentions": MENTIONS}, np.arange(len(frame)) + 2, checks)


def mix(size, **parts):
    """So many codes, evenly mixed in these proportions."""
    codes = [code for code, tenths in parts.items() for _ in range(tenths)]
    return (codes * size)[:size]


def late_in(size, share):
    """So many codes, of which this share is "late"."""
    late = round(size * share)
    return ["late"] * late + mix(size - late, rude=1, price=1)


def find(answers, by=(), over=None, score=None, since=None, **scope):
    scope = Scope([by] if isinstance(by, str) else by, over, score, **scope)
    return Findings(Search(answers, scope, since and Baseline(since)))


def of_kind(found, kind):
    return found.frame[found.frame["kind"] == kind]


def sentences(found, kind):
    return of_kind(found, kind)["sentence"].tolist()


def remarks(found):
    return " ".join(map(str, found.overview.remarks))
