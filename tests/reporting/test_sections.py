"""The charts and sections below the first screen."""

import pytest

from tests.reporting.cafes import answers_of, blocks_of, cafes, findings_in, has, section_of
from toolkit.reporting import combined
from toolkit.reporting.brief import BarChart, HeatMap, LineCharts, OpposedBars, Scatter


@pytest.fixture(scope="module")
def table():
    return cafes()


@pytest.fixture(scope="module")
def found(table):
    return findings_in(table, ["shop"], over="date:month", score="rating")


def test_complaints_and_praise_are_opposed(found, table):
    section = section_of(found, "Complaints and praise")
    assert section.title == "“Food” draws the most complaints, and “Staff” the most praise"
    (chart,) = blocks_of(section, OpposedBars)
    assert [bar.label for bar in chart.bars] == ["Food", "Crowding", "Staff", "Wifi"]
    for bar in chart.bars:
        assert bar.complaints == pytest.approx(has(table, bar.label).mean())
        assert bar.praise == pytest.approx(has(table, bar.label, "positive").mean())


def test_how_common_is_set_against_how_costly(found, table):
    (chart,) = blocks_of(found.brief, Scatter)
    dots = {dot.label: dot for dot in chart.dots}
    assert dots["Crowding"].x == pytest.approx(has(table, "Crowding").mean())
    assert dots["Crowding"].y == pytest.approx(1.3, abs=0.1)
    assert (dots["Crowding"].is_finding, dots["Wifi"].is_finding) == (True, False)


def test_segments_are_ranked_by_their_score(found, table):
    (chart,) = blocks_of(section_of(found, "Average rating by shop"), BarChart)
    means = table.groupby("shop")["rating"].mean().sort_values()
    assert [bar.label for bar in chart.bars] == list(means.index)
    assert [bar.value for bar in chart.bars] == pytest.approx(list(means))
    assert chart.bars[0].remark == "More complaints about “Crowding”"


def test_focus_ranks_the_segments_on_each_theme(table):
    found = findings_in(table, ["shop"], focus=["Wifi", "Food"])
    for theme in ("Wifi", "Food"):
        (chart,) = blocks_of(section_of(found, f"Complaints about “{theme}” by shop"), BarChart)
        shares = has(table, theme).groupby(table["shop"]).mean().sort_values(ascending=False)
        assert [bar.value for bar in chart.bars] == pytest.approx(list(shares))


def test_a_tiny_segment_has_no_figure_and_is_not_named_beside_a_quote(table):
    table = table.copy()
    table.loc[:19, "shop"] = "Kiosk"
    page = findings_in(table, ["shop"], score="rating")._repr_html_()
    assert page.count("Kiosk") == page.count("Too small to show (under 30 reviews): Kiosk.") > 0


def test_segments_can_be_renamed_and_merged(table):
    rename = {"shop": {"Harbour": "Waterside", "Riverside": "Waterside"}}
    chart, *_ = blocks_of(findings_in(table, ["shop"], rename=rename).brief, HeatMap)
    bases = {row.label: row.base for row in chart.rows}
    assert bases.keys() == {"All", "Northgate", "Station", "Waterside"}
    assert bases["Waterside"] == str(table["shop"].isin(["Harbour", "Riverside"]).sum())


def test_a_line_ends_at_the_figure_that_the_sentence_gives(found):
    section = section_of(found, "Over time")
    (lines,) = blocks_of(section, LineCharts)
    assert lines.charts[0].title == "Complaints about “Staff”"
    assert f"{lines.charts[0].points[-1].text} of reviews" in str(
        section.blocks[1].items[0].sentence
    )


def test_the_themes_come_in_the_order_of_their_cost(found):
    themes = [section.topic for section in found.brief.sections if section.role == "theme"]
    assert themes == ["Crowding", "Staff", "Food", "Wifi"]


def test_a_complaint_that_goes_with_a_higher_score_is_a_doubt_and_no_advice(table):
    found = findings_in(table.assign(rating=table["rating"] + has(table, "Wifi")), score="rating")
    assert any(caveat.startswith("For “Wifi”, complaints go with a") for caveat in found.caveats)
    assert "go with a higher rating" not in found._repr_html_()


def test_several_questions_make_one_brief(found, table):
    draft = findings_in(table, tone=False, by_matcher=True)
    brief = combined("Our survey", {"Visit": found.brief, "Ideas": draft.brief})
    assert brief.overview.title == "Draft: Our survey"
    questions = [each.question for each in brief.overview.headlines]
    assert questions == ["Visit", "Ideas", "Visit: what changed?"]
    assert "for or against (Ideas)." in brief.overview.warning
    assert [each.title for each in brief.sections if each.role == "question"] == ["Visit", "Ideas"]
    is_appendix = [section.role == "appendix" for section in brief.sections]
    assert is_appendix == sorted(is_appendix)


def test_without_a_score_the_segments_are_ranked_by_any_complaint(table):
    section = section_of(findings_in(table, ["shop"]), "Reviews with a complaint, by shop")
    unhappy = table["mentions"].map(lambda some: any(x["tone"] == "negative" for x in some))
    shares = unhappy.groupby(table["shop"]).mean().sort_values(ascending=False)
    (chart,) = blocks_of(section, BarChart)
    assert {bar.label: bar.value for bar in chart.bars} == pytest.approx(shares.to_dict())
    assert section.title == "Complaints are most common at Northgate"


def test_that_a_segment_talks_about_its_own_name_makes_a_title_only_if_nothing_else_does(table):
    shops = table["shop"].replace("Northgate", "Crowding")
    alone = findings_in(table.assign(shop=shops), ["shop"])
    assert "“Crowding”" in answers_of(alone)["Where is it worst?"]
    beside_another = table.assign(shop=shops.mask(table["date"].dt.month == 6, "Kiosk"))
    assert (
        "“Staff”" in section_of(findings_in(beside_another, ["shop"]), "Complaints by shop").title
    )


def test_a_title_leaves_out_a_side_that_hardly_anybody_takes(found):
    assert "praise" in section_of(found, "Food").title
    assert "praise" not in section_of(found, "Crowding").title


@pytest.mark.parametrize(("question", "said"), [("Why?", " to “Why?”"), ("Our cafés", "")])
def test_the_survey_question_is_under_the_title_unless_it_is_the_title(table, question, said):
    found = findings_in(table, about={"question": question})
    assert found.overview.subtitle == f"1,600 reviews{said}"
