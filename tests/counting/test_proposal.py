"""The columns that are proposed for a first brief."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.counting.proposal import Proposal, asks_for_topics, propose_columns

ROWS = 240
SHOPS = np.resize(["North Road", "South Bank", "West End"], ROWS)


def feedback(**more):
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(ROWS), "D")
    usual = {
        "comment": [f"The parcel number {number} came late" for number in range(ROWS)],
        "shop": SHOPS,
        "date": days,
        "rating": np.resize([1, 2, 3, 4, 5], ROWS),
    }
    return pd.DataFrame(more | usual)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("RespondentID", range(ROWS)),
        ("customer_id", np.resize(["ann", "bob", "cat", "dan"], ROWS)),
        ("ticket", [f"TICKET-2026-{number:08}-{number * 7919:x}" for number in range(ROWS)]),
        ("page", [f"https://example.org/reviews/{number % 4}" for number in range(ROWS)]),
        ("path", [f"/reviews/kind-{'ab'[number % 2]}" for number in range(ROWS)]),
        ("from", [f"person{number}@example.org" for number in range(ROWS)]),
        ("store", np.resize([7, 8, 9], ROWS)),
        ("stars in words", np.resize(["one", "two", "three", "four", "five"], ROWS)),
        ("month", feedback()["date"].dt.month_name()),
        ("weight", np.linspace(5, 40, ROWS)),
        ("age", np.resize(range(20, 27), ROWS)),
        ("date of birth", pd.date_range("1970-01-01", periods=ROWS, freq="20D")),
        ("country", ["Peru"] * ROWS),
        ("empty", [None] * ROWS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ids_links_copies_and_other_numbers_get_no_role(name, cells):
    proposal = propose_columns(feedback(**{name: cells}))
    assert proposal == Proposal(["comment"], ["shop"], "date:month", "rating", None)


def test_the_main_text_comes_before_a_title_and_a_copy_is_left_out():
    table = feedback(title=[f"Parcel no. {number}" for number in range(ROWS)])
    table = table.assign(again=table["comment"], branch=table["shop"].str.upper())
    proposal = propose_columns(table)
    assert (proposal.texts, proposal.segments) == (["comment", "title"], ["shop"])


@pytest.mark.parametrize(("days", "period"), [(40, "week"), (1200, "quarter"), (4000, "year")])
def test_the_period_suits_the_span_of_the_dates(days, period):
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta(np.linspace(0, days, ROWS).round(), "D")
    assert propose_columns(feedback().assign(date=dates)).over == f"date:{period}"


def test_short_answers_are_a_text_and_a_table_of_numbers_has_none():
    answers = np.resize(["price", "staff", "queues", "parking", "too far", "none"], ROWS)
    table = pd.DataFrame({"sex": np.resize(["f", "m"], ROWS), "why": answers})
    assert propose_columns(table) == Proposal(["why"], ["sex"], None, None, None)
    assert propose_columns(pd.DataFrame({"a": range(9)})).texts == []
    assert propose_columns(table.head(0)).texts == []


def test_a_question_for_ideas_is_told_from_one_for_an_opinion():
    ideas = ["q7_suggestions", "What should we change?", "TopPriorities", "How can we improve?"]
    opinions = ["review", "Any other comments?", "Why did you give that score?", "tissues"]
    assert [*filter(asks_for_topics, ideas + opinions)] == ideas


def test_the_public_survey_and_reviews(shared):
    city, lounges = (
        propose_columns(toolkit.read_table(shared / "data" / name))
        for name in ("city_survey.csv", "lounge_reviews.csv")
    )
    segments = ["district", "age_group", "gender"]
    assert city == Proposal(["q4_issues", "q13_ideas"], segments, None, "q2_place", "wt")
    segments = ["airline_name", "lounge_type"]
    assert lounges == Proposal(["content"], segments, "date:year", "overall_rating", None)
