"""The report and the checks, driven from Python."""

import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.reporting.cafes import THEMES, cafes
from tests.ui.lab import sheet
from tests.ui.panel import code_of, enter, finish, only_where, sees, words
from toolkit.results import run_of
from toolkit.ui import Report, Reviewer
from toolkit.ui.rendering import marked, value_words

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def result(ambient):
    analysis = toolkit.Analysis("feedback_topics", "text", ["date", "store"], model="mock")
    return analysis.run("data/reviews.xlsx")


def test_a_past_run_is_reopened_broken_down_and_filtered(result):
    report = Report()
    until(lambda: len(report.runs.options) == 2)
    report.runs.index = 1
    sees(report, f"{result.counts['done']} of 40")
    until(lambda: len(report.rows.answer.options) > 1)
    report.controls.by.value = "date:month"
    report.view.act("choose", "breakdown")
    sees(report, "September 2026")
    report.view.act("choose", "rows")
    report.rows.answer.value = ("sentiment_label", "negative")
    sees(report, f"of {result.shares('sentiment_label').loc['negative', 'count']}")


def test_a_correction_is_scored_and_two_runs_are_compared(result):
    other = toolkit.Analysis("sentiment", "text", model="mock").run("data/reviews.xlsx")
    for other_question in ("support_triage", "sentiment"):
        toolkit.Analysis(other_question, "text", model="mock").run("data/reviews.xlsx", limit=9)
    toolkit.Analysis("sentiment", "store", model="mock").run("data/reviews.xlsx")
    reviewer = Reviewer(result, size=5)
    reviewer.answer.value = "sentiment_label"
    until(lambda: not reviewer.notice.background.wanted)
    sees(reviewer, "0 of 5 checked")
    review = reviewer.review
    reviewer.card.act("record", 0, next(v for v in review.values if v != review.item(0).answer))
    sees(reviewer, ": 0.0% right")
    until(lambda: other.run_id in dict(reviewer.rival.options).values())
    assert len(reviewer.rival.options) == 2
    reviewer.rival.value = other.run_id
    sees(reviewer, "the two agree on")


@pytest.mark.parametrize("name", toolkit.list_presets())
def test_every_presets_answers_can_be_reported_corrected_and_checked(ambient, name):
    groups = "store" if toolkit.load_preset(name).for_groups else None
    analysis = toolkit.Analysis(name, "text", ["date", "store"], groups, model="mock")
    result = analysis.run("data/reviews.xlsx", limit=4)
    report, reviewer = Report(result), Reviewer(result)
    sees(report, "4 of 4")
    report.controls.by.value = "store"
    report.view.act("choose", "breakdown")
    until(lambda: report.breakdown.cells.html or 'role="alert"' in report._counting.value)
    report.view.act("choose", "rows")
    sees(report, "Correct")
    report.rows.lines.act("open", 0)
    sees(report, "Done")
    sees(reviewer, "0 of 4 checked" if run_of(result).checkable else "Only answers from a list")
    assert "Error" not in words(report) + words(reviewer)
    assert report.breakdown.cells.html


@pytest.mark.long
def test_every_workbook_has_the_figures_on_screen(shops):
    report = shops.report
    report.controls.weight.value = "w"
    only_where(report, "shop", "north")
    sees(report, "75%")
    python, shell = code_of(shops)
    exec(python, {})
    subprocess.run(shell, shell=True, cwd=Path.home(), check=True, capture_output=True)
    for path in (report._export("xlsx")(), "answers.xlsx", "output/answers.xlsx"):
        summary = sheet(path, "summary")
        assert [*summary[summary.iloc[:, 0] == "negative"].iloc[0, 1:3]] == [1, 0.75]
        assert len(sheet(path)) == 3


def test_the_rows_behind_a_figure_are_those_that_it_counted(ambient):
    codes = {"1": ["late"], "2": ["late", "rude"], "3": ["rude"], "4": ["rude"]}
    ambient.script = lambda request: {"codes": codes[request.data["text"]]}
    preset = toolkit.Codebook(["late", "rude"]).preset(several=True)
    table = pd.DataFrame({"text": [*codes]})
    report = Report(toolkit.Analysis(preset, "text", model="mock").run(table))
    sees(report, "4 of 4")
    only_where(report, "codes", "late")
    sees(report, "50% 1")
    clicks = [*map(json.loads, re.findall("data-act='(.*?)'", report.findings.html))]
    click = next(click for click in clicks if click[1] == "Codes: rude")
    report.findings.act(*click)
    sees(report, "1 row behind: Codes: rude")


def test_a_filters_value_does_not_follow_to_another_column(shops):
    report = shops.report
    only_where(report, "shop", "(blank)")
    report.controls.only.value = "town"
    until(lambda: "a" in dict(report.controls.only_value.options))
    assert "where" not in report.settings


def test_a_search_of_the_rows_passes_over_their_status(shops):
    shops.report.view.act("choose", "rows")
    sees(shops.report, "Row 2")
    shops.report.rows.search.value = "done"
    until(lambda: "Row 2" not in words(shops.report))
    assert "well done" in words(shops.report)


def test_a_breakdown_stays_sorted_by_its_value_when_the_figures_change(shops):
    report = shops.report
    report.controls.by.value = "town"
    report.view.act("choose", "breakdown")
    sees(report, "67%")
    click = re.search("data-act='([^']*)' title=\"Sort by negative", report.breakdown.cells.html)
    report.breakdown.cells.act(*json.loads(click[1]))
    report.controls.weight.value = "w"
    sees(report, "60%")
    assert "negative ↓" in words(report)


def test_only_whole_runs_of_other_data_are_offered_as_the_earlier_run(shops, project):
    first = shops.result
    finish(shops, "start")
    (project / "shops.csv").write_text("text,shop,town,w\nbad,north,a,1\ngood,south,b,1\n")
    enter(shops, "Run")
    sees(shops.data, "2 rows")
    finish(shops, "start")
    sees(shops.report, "2 of 2 rows done")
    assert len(shops.report.controls.since.options) == 3
    shops.report.controls.since.value = first.run_id
    sees(shops.report, "Changes are since")


def test_a_rejected_quote_is_left_out_of_its_list():
    assert value_words([None, "too slow", None]) == "too slow"
    assert value_words([None]) == ""


def test_quotes_that_overlap_are_marked_and_lose_no_text():
    text = "Cold food and rude staff."
    pieces = marked(text, {"food": ["Cold food and"], "staff": ["and rude staff", "absent"]})
    assert "".join(piece.text for piece in pieces) == text
    assert [(p.text, p.labels) for p in pieces if p.is_quoted] == [
        ("Cold food ", []),
        ("and", ["food"]),
        (" rude staff", ["staff"]),
    ]


def test_the_chart_of_drivers_has_only_those_that_are_findings(ambient):
    table = cafes(300)
    mentions = dict(zip(table["text"], table["mentions"], strict=True))
    ambient.script = lambda request: {"mentions": mentions[request.data["text"]]}
    preset = toolkit.Codebook(list(THEMES)).preset(several=True, tone=True, other=False)
    result = toolkit.Analysis(preset, "text", "rating", model="mock").run(table)
    report = Report(result)
    sees(report, "Crowding, complaints")
    drivers = result.findings(score="rating").frame.query("kind == 'driver'")
    assert report.findings.html.count("rs-driver-bar") == len(drivers) < 2 * len(THEMES)


def test_without_tones_the_chart_of_themes_comes_before_that_of_drivers(ambient):
    ambient.script = lambda request: {"code": request.data["text"].split()[0]}
    rows = [(f"late {n}", 1 + n % 2) if n % 3 else (f"kind {n}", 4 + n % 2) for n in range(90)]
    analysis = toolkit.Analysis(toolkit.Codebook(["late", "kind"]), "text", "rating", model="mock")
    report = Report(analysis.run(pd.DataFrame(rows, columns=["text", "rating"])))
    sees(report, "90 of 90")
    assert words(report).index("67% 60") < words(report).index("Drivers")
