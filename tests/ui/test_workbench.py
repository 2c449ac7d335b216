"""The workbench's widgets, driven from Python."""

import html
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.provider import KEY, error
from toolkit.ui import ColumnPicker, QuestionEditor, Report, Reviewer

pytestmark = pytest.mark.usefixtures("project")


def words(widget):
    """The text that a widget shows."""
    if widget.layout.display == "none" or "rs-hidden" in widget._dom_classes:
        return ""
    if isinstance(widget, widgets.HTML):
        return html.unescape(re.sub("<[^>]*>", "", widget.value))
    return "\n".join(map(words, getattr(widget, "children", ())))


def sees(widget, text):
    until(lambda: text in words(widget))


def enter(bench, title):
    bench.tabs.selected_index = bench.tabs.titles.index(title)


def tick(picker, column, role="send"):
    next(line for line in picker.lines if line.column == column).ticks[role].value = True


@pytest.fixture
def bench_of(ambient):
    def make(table="data/reviews.xlsx"):
        bench = toolkit.workbench(table)
        sees(bench.data, "distinct")
        tick(bench.columns, "text")
        bench.model.place.value, bench.model.name.value = "endpoint", "gpt-4.1-mini"
        return bench

    return make


def finish(bench, control):
    before = bench.result
    control.click()
    until(lambda: bench.result is not before)
    return bench.result


def test_a_trial_is_not_paid_for_again(bench_of, ambient):
    bench = bench_of()
    assert len(finish(bench, bench.run.trial).frame) == 5
    sees(bench.run, "5 are in the cache")
    assert finish(bench, bench.run.start).usage.cache_hits == 5
    assert bench.analysis == toolkit.Analysis("sentiment", "text", "text", model=bench.model.model)


def test_failures_are_shown_and_the_choices_kept(bench_of, ambient):
    bench = bench_of()
    bench.run.budget.value = "lots"
    bench.run.start.click()
    sees(bench.run, "The budget must be a number")
    bench.run.budget.value = "1"
    ambient.script = lambda request: error(401, f"Incorrect key {KEY}")
    finish(bench, bench.run.start)
    sees(bench.run, "The API key was refused")
    assert KEY not in words(bench)
    bench.data.path.value = "absent.csv"
    sees(bench.data, "Cannot read")
    bench.data.sample.click()
    until(lambda: bench.columns.columns == ["text"])


def test_the_header_row_can_be_changed(project):
    (project / "t.csv").write_text("Export\nid;text\n1;good\n2;bad\n")
    bench = toolkit.workbench("t.csv")
    sees(bench.data, "2 distinct")
    assert bench.data.header.value == "2"
    bench.data.header.value = "3"
    until(lambda: bench.table is not None and list(bench.table) == ["1", "good"])


def test_the_code_shown_repeats_the_run(bench_of, ambient, project):
    (project / "t.csv").write_text("Export\nid;text\n1;good\n2;it's bad\nSource: the shop\n")
    bench = bench_of("t.csv")
    bench.question.prompt.value = 'Say "how" it\'s felt.\n\n{row_json}'
    result = finish(bench, bench.run.start)
    enter(bench, "Show as code")
    python, shell = map(
        html.unescape, re.findall("rs-copy [^>]*>(.*?)</", bench.code._code.value, re.S)
    )
    with pytest.warns(toolkit.ToolkitWarning, match="Left out"):
        exec(python, variables := {})
    pd.testing.assert_frame_equal(variables["result"].frame, result.frame)
    subprocess.run([sys.executable, "-m", *shlex.split(shell)], check=True, capture_output=True)
    assert len(json.loads(Path("output/answers.raw.json").read_bytes())["rows"]) == 2
    assert len(ambient.requests) == 2


def test_the_code_for_a_frame_in_hand_reads_no_file_and_keeps_the_budget(bench_of):
    table = toolkit.read_table("data/reviews.xlsx")
    table["text"] = "edited"
    bench = bench_of(table)
    bench.run.budget.value = "1"
    bench.report.load(toolkit.open_run(finish(bench, bench.run.start).run_id))
    enter(bench, "Show as code")
    assert "reviews.xlsx" not in words(bench.code)
    assert "max_usd=1" in words(bench.code)


def test_the_footer_tells_of_the_run_under_way_and_changes_do_not_resume(bench_of, ambient):
    bench, ambient.latency = bench_of(), 0.3
    tick(bench.columns, "store")
    bench.run.start.click()
    until(lambda: bench.run.active)
    bench.run.pause.click()
    next(line for line in bench.columns.lines if line.column == "store").ticks["send"].value = False
    sees(bench, "Sends “store”, “text”")
    bench.run.resume.click()
    sees(bench.run, "The choices have changed")
    assert bench.run.job.progress.state == "paused"
    finish(bench, bench.run.cancel)
    sees(bench, "Sends “text” to")


def test_the_encoding_can_be_given(project):
    (project / "t.csv").write_bytes("id;text\n1;ok\n2;Да\n".encode("cp1251"))
    bench = toolkit.workbench("t.csv")
    sees(bench.data, "2 distinct")
    bench.data.encoding.value = "cp1251"
    sees(bench.data, "Да")


def test_a_cascade_and_a_semantic_cache_can_be_chosen(bench_of):
    bench = bench_of()
    bench.run.savings.way.value = "a cascade"
    sees(bench.run, "all enums or booleans")
    bench.question.load("sentiment_only")
    bench.run.savings.level.value = "90"
    assert "answered_by" in finish(bench, bench.run.start).frame
    assert bench.result.analysis.cascade == toolkit.Cascade(agreement=0.9)
    bench.run.savings.way.value = "similar rows"
    assert bench.analysis.semantic_cache == toolkit.SemanticCache(threshold=0.9)


def test_a_key_does_not_follow_to_another_address(bench_of):
    model = bench_of().model
    with model.notice.acting():
        model.key.receive({"key": "typed-key"}, [])
    assert model.model.api_key == "typed-key"
    model.address.value = "http://localhost:1/v1"
    assert model.model.key() is None


def test_two_hundred_columns_are_paged_and_searched():
    picker = ColumnPicker(pd.DataFrame({f"question {number}": [1] for number in range(200)}))
    sees(picker, "1–10 of 200")
    tick(picker, "question 3", "keep")
    picker.search.value = "N 199"
    tick(picker, "question 199")
    assert (picker.columns, picker.passthrough) == (
        ["question 199"],
        ["question 3", "question 199"],
    )


@pytest.mark.parametrize("name", toolkit.list_presets())
def test_a_preset_comes_through_the_form_unchanged(name):
    editor = QuestionEditor(name)
    editor.fields.switch.click()
    editor.fields.switch.click()
    assert editor.preset == toolkit.load_preset(name)


def test_fields_are_edited_checked_at_once_and_saved():
    editor = QuestionEditor("sentiment_only")
    editor.fields.add.click()
    sees(editor, "Give every answer field a name")
    line = editor.fields.lines[-1]
    line.name.value, line.kind.value = "stars", "integer"
    line.low.value, line.high.value = "5", "1"
    sees(editor, "min (5) is above max (1)")
    line.high.value = "9"
    editor.fields.lines[0].remove.click()
    editor.name.value = "mine"
    editor.save.click()
    stars = {"type": "integer", "min": 5, "max": 9}
    assert toolkit.load_preset("mine").expected_json == {"stars": stars}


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
    report.segments.first.value = "date:month"
    sees(report, "Small: under 30 answers")
    report.rows.answer.value = ("sentiment_label", "negative")
    sees(report, f"of {result.shares('sentiment_label').loc['negative', 'count']}")


def test_a_correction_is_scored_and_two_runs_are_compared(result):
    other = toolkit.Analysis("sentiment", "text", model="mock").run("data/reviews.xlsx")
    reviewer = Reviewer(result, size=5)
    reviewer.answer.value = "sentiment_label"
    until(lambda: getattr(reviewer.card, "review", None) and len(reviewer.card.review.values) == 3)
    sees(reviewer, "0 of 5 checked")
    next(b for b in reviewer.card.choices if "rs-suggested" not in b._dom_classes).click()
    sees(reviewer, ": 0.0% right")
    until(lambda: len(reviewer.rival.options) == 2)
    reviewer.rival.value = other.run_id
    sees(reviewer, "the two agree on")
