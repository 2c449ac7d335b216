"""The workbench's widgets, driven from Python."""

import html
import json
import re
import subprocess
from pathlib import Path

import ipywidgets as widgets
import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.provider import KEY, error
from tests.ui.lab import sheet
from toolkit.messages import Message, Option
from toolkit.models import Meter
from toolkit.results import run_of
from toolkit.ui import ColumnPicker, QuestionEditor, Report, Reviewer
from toolkit.ui.controls import Screen
from toolkit.ui.rendering import in_panel_words

pytestmark = pytest.mark.usefixtures("project")


def words(widget):
    """The text that a widget shows."""
    if widget.layout.display == "none" or "rs-hidden" in widget._dom_classes:
        return ""
    if isinstance(widget, widgets.HTML | Screen):
        markup = widget.html if isinstance(widget, Screen) else widget.value
        return html.unescape(re.sub("<[^>]*>", "", markup))
    return "\n".join(map(words, getattr(widget, "children", ())))


def sees(widget, text):
    until(lambda: text in words(widget))


def idle(notice):
    """Wait until a notice's background work is done, and its result is on screen."""
    until(lambda: not notice.background.wanted)
    with notice.acting():
        pass


def enter(bench, title):
    bench.tabs.selected_index = bench.tabs.titles.index(title)


def tick(picker, column, role="send", ticked=True):
    picker.lines.act("tick", column, role, ticked)


@pytest.fixture
def bench_of(ambient):
    def make(table="data/reviews.xlsx"):
        bench = toolkit.workbench(table)
        sees(bench.data, "distinct")
        tick(bench.columns, "text")
        bench.question.load("sentiment")
        bench.model.place.value, bench.model.name.value = "endpoint", "gpt-4.1-mini"
        return bench

    return make


def finish(bench, *action):
    before = bench.result
    bench.run.refresh()
    bench.run.buttons.act(*action)
    until(lambda: bench.result is not before)
    return bench.result


def code_of(bench):
    """The Python and the papermill command."""
    enter(bench, "Show as code")
    blocks = re.findall("rs-copy [^>]*>(.*?)</", bench.code.notice.value, re.S)
    return [*map(html.unescape, blocks)]


def only_where(report, column, value):
    report.controls.only.value = column
    until(lambda: value in dict(report.controls.only_value.options).values())
    idle(report._counting)
    report.controls.only_value.value = value


def test_a_trial_is_not_paid_for_again(bench_of, ambient):
    bench = bench_of()
    assert len(finish(bench, "trial").frame) == 5
    sees(bench.run, "5 are in the cache")
    assert finish(bench, "start").usage.cache_hits == 5
    assert bench.analysis == toolkit.Analysis("sentiment", "text", "text", model=bench.model.model)


def test_failures_are_shown_and_the_choices_kept(bench_of, ambient):
    bench = bench_of()
    bench.run.limit.value = "lots"
    bench.run.buttons.act("start")
    sees(bench.run, "“Budget, in US dollars” must be a number")
    bench.run.limit.value = "1"
    ambient.script = lambda request: error(401, f"Incorrect key {KEY}")
    finish(bench, "start")
    sees(bench.run, "The API key was refused")
    assert KEY not in words(bench)
    bench.data.path.value = "absent.csv"
    sees(bench.data, "Cannot read")
    bench.data.sample.click()
    until(lambda: bench.columns.columns == ["text"])
    for index in (1, 0):
        bench.run.scope.set_state({"index": index})
    assert (bench.run.scope.index, bench.run.scope.label) == (0, "all")


def test_the_header_row_can_be_changed(project):
    (project / "t.csv").write_text("Export\nid;text\n1;good\n2;bad\n")
    bench = toolkit.workbench("t.csv")
    sees(bench.data, "2 distinct")
    assert bench.data.header.placeholder == "found: 2"
    bench.data.header.value = "3"
    until(lambda: bench.table is not None and list(bench.table) == ["1", "good"])


def test_the_code_shown_repeats_the_run(bench_of, ambient, project):
    (project / "t.csv").write_text("Export\nid;text\n1;good\n2;it's bad\nSource: the shop\n")
    bench = bench_of("t.csv")
    bench.question.form.act("edit", "prompt", 'Say "how" it\'s felt.\n\n{row_json}')
    result = finish(bench, "start")
    python, shell = code_of(bench)
    with pytest.warns(toolkit.ToolkitWarning, match="Left out"):
        exec(python, variables := {})
    pd.testing.assert_frame_equal(variables["result"].frame, result.frame)
    subprocess.run(shell, shell=True, cwd=Path.home(), check=True, capture_output=True)
    assert len(json.loads(Path("output/answers.raw.json").read_bytes())["rows"]) == 2
    assert len(ambient.requests) == 2


def test_the_code_for_a_frame_in_hand_reads_no_file_and_keeps_the_budget(bench_of):
    table = toolkit.read_table("data/reviews.xlsx")
    table["text"] = "edited"
    bench = bench_of(table)
    bench.run.limit.value = "1"
    bench.report.load(toolkit.open_run(finish(bench, "start").run_id))
    enter(bench, "Show as code")
    assert "reviews.xlsx" not in words(bench.code)
    assert "max_usd=1" in words(bench.code)
    bench.report.controls.min_base.value = "5"
    bench.code.refresh()
    assert "min_base=5" in words(bench.code)
    assert "-p min_base 5" in words(bench.code)


def test_the_footer_tells_of_the_run_under_way_and_changes_do_not_resume(bench_of, ambient):
    bench, ambient.latency = bench_of(), 0.3
    tick(bench.columns, "store")
    bench.run.buttons.act("start")
    until(lambda: bench.run.state == "running")
    bench.run.buttons.act("signal", "pause")
    tick(bench.columns, "store", ticked=False)
    sees(bench, "Sends “store”, “text”")
    bench.run.buttons.act("signal", "resume")
    sees(bench.run, "The choices have changed")
    assert bench.run.job.progress.state == "paused"
    finish(bench, "signal", "cancel")
    sees(bench, "Sends “text” to")


def test_a_cascade_and_a_semantic_cache_can_be_chosen(bench_of):
    bench = bench_of()
    bench.run.saving.value = "a cascade"
    sees(bench.run, "fields that are all enums")
    bench.question.load("sentiment_only")
    bench.run.level.value = "90"
    assert "answered_by" in finish(bench, "start").frame
    assert bench.result.analysis.cascade == toolkit.Cascade(agreement=0.9)
    bench.run.saving.value = "similar rows"
    assert bench.analysis.semantic_cache == toolkit.SemanticCache(threshold=0.9)


def test_a_key_does_not_follow_to_another_address(bench_of):
    model = bench_of().model
    model.key._handle(None, {"key": "typed-key"}, [])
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
    editor.form.act("switch")
    editor.form.act("switch")
    assert editor.preset == toolkit.load_preset(name)


def test_fields_are_edited_checked_at_once_and_saved():
    editor = QuestionEditor("sentiment_only")
    editor.form.act("add")
    sees(editor, "Give every answer field a name")
    for edit in {"name": "stars", "spec": "integer", "low": "5", "high": "1"}.items():
        editor.form.act("edit_field", 1, *edit)
    sees(editor, "min (5) is above max (1)")
    editor.form.act("edit_field", 1, "high", "9")
    editor.form.act("remove", 0)
    editor.form.act("name", "mine")
    editor.form.act("save", False)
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
    report.controls.by.value = "date:month"
    report.view.act("choose", "breakdown")
    sees(report, "September 2026")
    report.view.act("choose", "rows")
    report.rows.answer.value = ("sentiment_label", "negative")
    sees(report, f"of {result.shares('sentiment_label').loc['negative', 'count']}")


def test_a_correction_is_scored_and_two_runs_are_compared(result):
    other = toolkit.Analysis("sentiment", "text", model="mock").run("data/reviews.xlsx")
    reviewer = Reviewer(result, size=5)
    reviewer.answer.value = "sentiment_label"
    until(lambda: not reviewer.notice.background.wanted)
    sees(reviewer, "0 of 5 checked")
    review = reviewer.review
    reviewer.card.act("record", 0, next(v for v in review.values if v != review.item(0).answer))
    sees(reviewer, ": 0.0% right")
    until(lambda: len(reviewer.rival.options) == 2)
    reviewer.rival.value = other.run_id
    sees(reviewer, "the two agree on")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (Message("Raise ", Option("max_usd"), "."), "Raise “Budget”."),
        (Message("Use ", Option("model", "local:large"), "."), "Use the larger model."),
        (Message("In max_usd=3, use ", Option("sheet"), "."), "In max_usd=3, use “Sheet”."),
    ],
)
def test_messages_name_controls(message, shown):
    assert in_panel_words(message) == shown


def test_choices_of_format_1_are_restored_and_others_left_alone(project):
    folder = toolkit.files.home() / "workbench"
    folder.mkdir(parents=True)
    saved = Path(__file__).with_name("choices_format_1.json").read_text(encoding="utf-8")
    (folder / "ours.json").write_text(saved.replace("PROJECT", json.dumps(str(project))[1:-1]))
    others = {"damaged": saved[:99], "later": '{"format": 2}', "elsewhere": saved}
    for name, text in others.items():
        (folder / f"{name}.json").write_text(text)
    bench = toolkit.workbench()
    assert words(bench.offer).count("reviews.xlsx") == 1
    bench.offer.act("restore", 0)
    sees(bench.data, "distinct")
    preset = toolkit.Codebook({"late": "Slow parcels", "rude": ""}).preset(several=True)
    model = toolkit.Model("mock", "http://localhost:1/v1", timeout=9, prices=(1, 2))
    settings = {"model": model, "redact": "text", "pack": toolkit.Packing(agreement=0.9)}
    assert bench.analysis == toolkit.Analysis(preset, "text", ["store", "text"], **settings)
    assert bench.run.order.options == {"sample": 20}
    assert Meter(model, bench.run.budget.for_model(model)).max_usd == 1.5
    bench.question.way.act("choose", "preset")
    assert "Half done" in words(bench.question)
    assert {name: (folder / f"{name}.json").read_text() for name in others} == others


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


@pytest.fixture
def shops(bench_of, ambient, project):
    """A finished run of shops.csv, in which the heavy rows of the north are the negative ones."""
    rows = ["text,shop,town,w", "bad,north,a,3", "good,north,b,1", "well done,south,a,1"]
    (project / "shops.csv").write_text("\n".join(rows))
    moods = {"bad": "negative", "good": "positive", "well done": "positive"}
    ambient.script = lambda request: {"sentiment_label": moods[request.data["text"]]}
    bench = bench_of("shops.csv")
    bench.question.load("sentiment_only")
    bench.columns.keep_all.click()
    finish(bench, "start")
    sees(bench.report, "3 of 3 rows done")
    return bench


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


def test_the_code_keeps_a_budget_of_nothing(bench_of):
    bench = bench_of()
    bench.run.limit.value = "0"
    python, shell = code_of(bench)
    assert "max_usd=0" in python
    assert "-p max_usd 0" in shell


def test_the_rows_behind_a_figure_are_those_that_it_counted(ambient):
    codes = {"1": ["late"], "2": ["late", "rude"], "3": ["rude"], "4": ["rude"]}
    ambient.script = lambda request: {"codes": codes[request.data["text"]]}
    preset = toolkit.Codebook(["late", "rude"]).preset(several=True)
    table = pd.DataFrame({"text": [*codes]})
    report = Report(toolkit.Analysis(preset, "text", model="mock").run(table))
    sees(report, "4 of 4")
    only_where(report, "codes", "late")
    sees(report, "“rude” comes up in 50%")
    clicks = [*map(json.loads, re.findall("data-act='(.*?)'", report.findings.html))]
    sentence, bar = (click for click in clicks if "rude" in click[1])
    for click in (sentence, bar):
        report.findings.act(*click)
        sees(report, f"1 row behind: {click[1]}")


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


@pytest.mark.parametrize("added", ["", "\ngood,south,b,1"], ids=["as it was", "grown"])
def test_a_restored_report_says_if_its_file_has_changed(shops, project, added):
    only_where(shops.report, "shop", "north")
    with (project / "shops.csv").open("a") as file:
        file.write(added)
    bench = toolkit.ui.Workbench()
    bench.offer.act("restore", 0)
    sees(bench.data, "distinct")
    enter(bench, "Report")
    sees(bench.report, "comes up in 50%")
    assert ("report of earlier choices" in words(bench.report)) == bool(added)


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


def test_looking_at_files_pushes_out_no_saved_question(monkeypatch):
    monkeypatch.setattr("toolkit.ui.saving._MOST_SAVED", 2)
    bench = toolkit.ui.Workbench()
    bench.question.way.act("choose", "preset")
    bench.question.form.act("edit", "prompt", "Half done")
    for _ in range(3):
        toolkit.ui.Workbench().data.load("data/reviews.xlsx")
    later = toolkit.ui.Workbench()
    later.offer.act("restore", 0)
    assert later.question.preset.prompt == "Half done"


def test_the_naming_of_themes_draws_on_the_budget_even_if_it_stops(bench_of, ambient):
    ambient.script = lambda request: error(401, "No key") if ambient.requests[1:] else None
    bench = bench_of("data/synthetic_reviews.csv")
    bench.model.calls.value = "1"
    bench.question.codes.namer.value = True
    bench.question.codes.find.click()
    sees(bench.question.codes.notice, "The API key was refused")
    assert bench.run.budget.spent > 0
