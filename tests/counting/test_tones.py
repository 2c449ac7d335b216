"""Complaints and praise: the codes of the negative and of the positive mentions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.counting.finding import CODE, mentioning, toned
from toolkit import counting
from toolkit.counting import Answers, Checks, Scope, Search
from toolkit.errors import ToolkitError

ROWS = [mentioning(x) for x in ("-late +rude", "-late -price", "+late", "=price", "~rude", "")]


def shares(answers, field, **how):
    return counting.shares(answers, field, **how)["count"].to_dict()


def test_complaints_and_praise_are_counted_like_any_list():
    answers = toned(ROWS, shop=[*"aabbbb"])
    assert shares(answers, "complaints") == {"late": 2, "rude": 1, "price": 1, "hours": 0}
    assert shares(answers, "praise") == {"late": 1, "rude": 2, "price": 0, "hours": 0}
    assert shares(answers, "complaints:net") == {"service": 3, "price": 1, "hours": 0}
    assert shares(answers, "complaints", by="shop")["a", "late"] == 2
    assert shares(answers, "praise", by="complaints")["late", "rude"] == 1
    assert answers.rows({"complaints": "late", "praise": "rude"}).tolist() == [0]
    assert shares(answers, "mentions")["late"] == 3


def test_a_kept_column_or_an_answer_of_that_name_keeps_its_meaning():
    answers = toned(ROWS, complaints=[0, 0, 0, 1, 1, 1])
    assert answers.rows({"complaints": 1}).tolist() == [3, 4, 5]
    answers = replace(answers, fields={**answers.fields, "complaints": {"type": "integer"}})
    assert shares(answers, "complaints") == {0: 3, 1: 3}
    assert shares(answers, "mentions:complaints")["late"] == 2


def test_answers_without_tones_say_how_to_get_complaints(answers):
    with pytest.raises(ToolkitError, match="tone=True"):
        counting.shares(answers(codes=[["late"]]), "complaints")


def test_checks_of_tones_correct_the_complaints_unless_they_were_made_without_tones():
    said, truth = mentioning("+late"), mentioning("-late")
    checks = Checks({row: truth if row % 2 else said for row in range(100)}, range(100))
    corrected = counting.shares(toned([said] * 1000, checks), "complaints").loc["late"]
    assert corrected["share"] == pytest.approx(0.5, abs=0.03)
    before_tones = replace(checks, unjudged_parts={"tone": range(100)})
    assert not counting.shares(toned([said] * 1000, before_tones), "complaints").attrs["corrected"]


def searched(odds, **scope):
    """Two shops of 600 rows. `odds` gives each mention's chance in the first and in the second."""
    random, shop = np.random.default_rng(0), np.arange(1200) % 2
    rows = [" ".join(x for x, p in odds.items() if random.random() < p[at]) for at in shop]
    search = Search(toned([*map(mentioning, rows)], shop=shop), Scope(["shop"], **scope))
    gaps = [x for x in search.findings if x.kind == "segment"]
    return search, {(x.field, x.value, x.segment if x.is_higher else 1 - x.segment) for x in gaps}


def test_findings_are_about_complaints_and_praise_and_about_mentions_of_neutral_topics():
    search, found = searched({"-late": (0.4, 0.1), "+price": (0.1, 0.4), "=hours": (0.1, 0.3)})
    assert search.topics == ["hours"]
    assert found == {
        ("complaints", "late", 0),
        ("praise", "price", 1),
        ("mentions.code", "hours", 1),
    }


def test_more_complaints_are_not_wordiness_unless_there_is_more_praise_too():
    complaints = dict.fromkeys(["-late", "-rude", "-price"], (0.3, 0.15))
    praise = ["+late", "+rude", "+price"]
    assert ("complaints", "late", 0) in searched(complaints | dict.fromkeys(praise, (0.15, 0.3)))[1]
    search, found = searched(complaints | dict.fromkeys(praise, (0.3, 0.15)))
    assert not found
    assert {each.reason for each in search.withheld} == {"wordiness"}


def test_focus_names_themes_in_any_case():
    assert searched({"-late": (0.2, 0.2)}, focus=["LATE", "price"])[0].focus == ["late", "price"]
    with pytest.raises(ToolkitError, match="Did you mean 'late'"):
        searched({"-late": (0.2, 0.2)}, focus="lat")


def test_renamed_segments_are_merged_and_a_row_is_in_each_once():
    answers = toned(ROWS, used=["App", "App, Web", "Web", "Phone", "Phone, App", None])
    renamed = answers.with_names({"used": {"app": "Online", "Web": "Online"}})
    sizes = counting.sizes(renamed, "used", None, None).set_index("value")["count"]
    assert sizes.to_dict() == {"Online": 4, "Phone": 2, "(blank)": 1}
    assert renamed.rows({"used": "Online"}).tolist() == [0, 1, 2, 4]
    with pytest.raises(ToolkitError, match="Did you mean 'Web'"):
        answers.with_names({"used": {"Webb": "Online"}})


def test_one_category_and_the_tone_of_the_row_make_complaints_too():
    tones = {"type": "enum", "values": ["positive", "neutral", "negative"]}
    frame = pd.DataFrame({"status": "done", "category": ["late", "rude"] * 200})
    frame["mood"] = ["negative", "negative", "positive", "neutral"] * 100
    answers = Answers(frame, {"category": CODE, "mood": tones}, np.arange(400))
    assert shares(answers, "complaints") == {"late": 100, "rude": 100, "price": 0, "hours": 0}
    assert answers.rows({"praise": "late"}).tolist() == list(range(2, 400, 4))
    checks = {"category": Checks(frame["category"][:100].to_dict(), range(100))}
    assert not counting.shares(replace(answers, checks=checks), "complaints").attrs["corrected"]
    checks["mood"] = Checks(dict.fromkeys(range(100), "negative"), range(100))
    corrected = counting.shares(replace(answers, checks=checks), "complaints")
    assert corrected["share"]["late"] == pytest.approx(0.5, abs=0.03)


def test_a_null_list_of_mentions_is_no_topic():
    assert Search(toned([*ROWS, None, mentioning("=hours")]), Scope()).topics == ["hours"]


def test_a_null_category_is_no_complaint():
    tones = {"type": "enum", "values": ["positive", "negative"]}
    frame = pd.DataFrame({"status": "done", "category": ["late", None] * 200})
    frame["shop"], frame["mood"] = np.repeat([[*"ab"], ["negative", "positive"]], 200, axis=1)
    answers = Answers(frame, {"category": CODE, "mood": tones}, np.arange(400))
    found = Search(answers, Scope(["shop"])).findings
    assert {x.value for x in found if (x.kind, x.field) == ("segment", "complaints")} == {"late"}
