"""The first screen answers four questions, and each answer is true of the rows."""

import re

import pytest

from tests.reporting.cafes import answers_of, cafes, findings_in, has
from toolkit.counting import Checks

EVERYTHING = {"by": ["shop"], "over": "date:month", "score": "rating"}
DOING, FIX, WHERE, CHANGED = QUESTIONS = [
    "How are we doing?",
    "What should we fix first?",
    "Where is it worst?",
    "What changed?",
]


@pytest.fixture(scope="module")
def table():
    return cafes()


@pytest.fixture(scope="module")
def found(table):
    return findings_in(table, **EVERYTHING)


def test_it_answers_four_questions_in_150_words(found):
    assert list(answers_of(found)) == QUESTIONS
    assert 100 < len(repr(found).split()) <= 150
    assert not re.search(r"interval|effective|rows?\b|significan", repr(found))


def test_how_we_are_doing_is_the_score_and_the_balance(found, table):
    unhappy = table["mentions"].map(lambda some: any(x["tone"] == "negative" for x in some))
    assert answers_of(found)[DOING].startswith(
        f"The average rating is {table['rating'].mean():.1f} out of 5. "
        f"{unhappy.mean():.0%} of reviews have a complaint"
    )


def test_the_costliest_complaint_comes_before_the_commonest(found, table):
    assert has(table, "Food").mean() > has(table, "Crowding").mean()
    assert answers_of(found)[FIX].startswith(
        "In rating points, the costliest complaint is “Crowding”. "
        f"{has(table, 'Crowding').mean():.0%} of reviews "
        "raise it, and they rate 1.3 points lower than otherwise similar reviews."
    )


def test_a_complaint_that_may_cost_as_much_is_named_too(table):
    # Food is 1.5 times as common as crowding, so 0.85 points for it cost as much as 1.3 for that.
    table = table.assign(rating=table["rating"] - 0.65 * has(table, "Food"))
    answer = answers_of(findings_in(table, score="rating"))[FIX]
    assert re.match(
        r".* the costliest complaint is “(Food|Crowding)”.* “(Food|Crowding)” may cost as", answer
    )


def test_the_worst_segment_has_its_score_and_its_complaints(found, table):
    means = table.groupby(table["shop"] == "Northgate")["rating"].mean()
    assert answers_of(found)[WHERE].startswith(
        f"The average rating is lowest at Northgate: {means[True]:.1f}, against "
        f"{means[False]:.1f} elsewhere. Reviews there complain more about “Crowding”."
    )


def test_a_change_names_both_periods(table):
    shares = has(table, "Staff").groupby(table["date"].dt.month).mean()
    assert answers_of(findings_in(table, over="date:month"))[CHANGED].startswith(
        f"Complaints about “Staff” rose to {shares[6]:.0%} of reviews in June 2024, from "
        f"{shares[5]:.0%} in May 2024."
    )


def test_questions_that_the_table_cannot_answer_are_left_out(table):
    answers = answers_of(findings_in(table))
    assert list(answers) == [DOING, FIX]
    assert answers[FIX].startswith("The most common complaint is “Food”.")


def test_a_quiet_table_is_said_to_be_quiet(table):
    quiet = table[(table["shop"] != "Northgate") & (table["date"] < "2024-06")]
    answers = answers_of(findings_in(quiet, **EVERYTHING))
    assert answers[WHERE] == "There is no clear difference by shop."
    assert answers[CHANGED].startswith("Nothing clearly rose or fell in May 2024")


def test_a_run_that_the_chart_shows_is_told_though_it_is_no_finding(table):
    levels = table["date"].dt.month.map({1: 2.9, 2: 2.9, 3: 3.2, 4: 3.1, 5: 3.0, 6: 2.9})
    table = table.assign(rating=levels + table.groupby("date").cumcount() % 2 * 2.0 - 0.9)
    found = findings_in(table.assign(mentions=table["mentions"].to_numpy()[::-1]), **EVERYTHING)
    assert re.search(
        r"fell from 3\.\d in March 2024 to \d\.\d in June 2024, but that does not yet prove",
        answers_of(found)[CHANGED],
    )


def test_a_topic_that_is_only_mentioned_more_is_not_where_it_is_worst(table):
    assert "Mentions" not in answers_of(findings_in(table, **EVERYTHING, tone=False))[WHERE]


def test_the_segment_with_most_complaints_is_compared_with_the_rest(table):
    unhappy = table["mentions"].map(lambda some: any(x["tone"] == "negative" for x in some))
    rest = unhappy[table["shop"] != "Northgate"].mean()
    assert f"against {rest:.0%} of the rest." in answers_of(findings_in(table, ["shop"]))[WHERE]


def test_a_segment_is_not_called_the_worst_if_a_tiny_one_is_worse(table):
    table = table.copy()
    table.loc[:4, ["shop", "rating"]] = "Kiosk", 1
    assert answers_of(findings_in(table, **EVERYTHING))[WHERE].startswith("Of the 4 shops compared")


def test_focus_leads_the_answer_to_where(table):
    answer = answers_of(findings_in(table, **EVERYTHING, focus="crowding"))[WHERE]
    assert answer.startswith("Complaints about “Crowding” are most common at Northgate")
    answer = answers_of(findings_in(table, **EVERYTHING, focus="Wifi"))[WHERE]
    assert answer.startswith("No group clearly stands out for complaints about “Wifi”.")


def test_a_draft_says_about_but_not_of_the_score(table):
    found = findings_in(table, **EVERYTHING, by_matcher=True)
    assert found.overview.title == "Draft: Our cafés"
    assert len(repr(found).split()) <= 150
    assert "About" in answers_of(found)[FIX]
    assert "about" not in str(found.overview.headlines[0].lead)


def test_without_tone_nothing_is_called_a_complaint(table):
    found = findings_in(table, **EVERYTHING, tone=False)
    assert "A mention may be for or against." in found.overview.warning
    assert "complain" not in found._repr_html_().partition("</style>")[2].lower()


def test_a_tiny_table_gets_counts_and_no_percentages(table):
    found = findings_in(few := table.head(12), **EVERYTHING)
    assert f"{has(few, 'Crowding').sum()} of 12 reviews raise it" in answers_of(found)[FIX]
    assert "%" not in repr(found)
    assert answers_of(found)[WHERE] == "There are too few reviews to compare by shop."


def test_no_theme_is_called_the_commonest_while_an_unreliable_one_may_be(table):
    def without_food(mentions):
        return [each for each in mentions if each["code"] != "Food"]

    checks = Checks(dict(table["mentions"].head(100).map(without_food)), range(100))
    found = findings_in(table, checks=checks)
    assert "“Food” is often misidentified, and left out of the findings." in found.overview.warning
    assert "Food" not in answers_of(found)[FIX]
    (chart,) = found.brief.sections[0].blocks
    assert [bar.label for bar in chart.bars if "†" in bar.label] == ["Food\u00a0†"]
    assert "† Often misidentified" in chart.note


def test_a_net_promoter_score_has_its_margin(table):
    table = table.assign(rating=table["rating"] * 2)
    nps = 100 * ((table["rating"] > 8).mean() - (table["rating"] < 7).mean())
    answer = answers_of(findings_in(table, score="rating", nps=True))[DOING]
    assert answer.startswith(f"The Net Promoter Score is {nps:+.0f} (±3).".replace("-", "−"))


def test_a_worded_scale_is_named_by_its_ends(table):
    words = dict(enumerate(["Very poor", "Poor", "Fair", "Good", "Very good"], 1))
    table = table.assign(q2=table["rating"].map(words))
    found = findings_in(table, score="q2", about={"labels": {"q2": "The café overall"}})
    assert answers_of(found)[DOING].startswith(
        f"The average score for “The café overall” is {table['rating'].mean():.1f}, on a scale "
        "from 1 (Very poor) to 5 (Very good)."
    )
