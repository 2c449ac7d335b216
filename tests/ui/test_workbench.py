"""The workbench's widgets, driven from Python."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.provider import KEY, error
from tests.ui.panel import code_of, enter, finish, idle, sees, tick, words
from toolkit.messages import Message, Option
from toolkit.ui import ColumnPicker, QuestionEditor
from toolkit.ui.rendering import in_panel_words

pytestmark = pytest.mark.usefixtures("project")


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


@pytest.mark.slow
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


def test_the_code_keeps_a_budget_of_nothing(bench_of):
    bench = bench_of()
    bench.run.limit.value = "0"
    python, shell = code_of(bench)
    assert "max_usd=0" in python
    assert "-p max_usd 0" in shell


def test_finding_themes_draws_on_the_budget_even_if_it_stops(bench_of, ambient):
    ambient.script = lambda request: error(401, "No key") if ambient.requests[1:] else None
    bench = bench_of("data/synthetic_reviews.csv")
    bench.model.calls.value = "1"
    codes = bench.question.codes
    codes.namer.value = True
    codes.find.click()
    sees(codes.cost, "Go ahead")
    codes.cost.act("accept", False)
    sees(codes.notice, "The API key was refused")
    assert bench.run.budget.spent > 0


def test_a_preset_file_with_a_mistake_stops_the_run_until_it_is_mended(bench_of, ambient, project):
    path = toolkit.load_preset("sentiment_only").save(project / "presets/mine.yaml")
    bench, good = bench_of(), path.read_text(encoding="utf-8")
    bench.question.load(path)
    path.write_text(good.replace("enum", "enumm"), encoding="utf-8")
    bench.run.buttons.act("start")
    sees(bench.run, "Correct the file")
    assert not ambient.requests
    path.write_text(good, encoding="utf-8")
    assert finish(bench, "trial").counts["done"] == 5


def test_a_changed_data_file_withdraws_the_estimate(shops, ambient, project):
    enter(shops, "Run")
    sees(shops.run, "3 are in the cache")
    (project / "shops.csv").write_text("text\nnew\nnewer\n")
    shops.run.buttons.act("start")
    sees(shops.data, "2 rows")
    shops.run.buttons.act("trial")
    sees(shops.run, "A file has changed since the estimate")
    sees(shops, "This table has no columns “shop”, “town”, “w”")
    assert len(ambient.requests) == 3


def test_kept_edits_of_a_codebook_are_asked_about_only_when_its_file_changes_again(project):
    editor, path = QuestionEditor(), project / "codes.csv"
    codes = editor.codes
    path.write_text("code\nlate\n")
    editor.way.act("choose", "book")
    codes.read(path)
    idle(codes.notice)
    codes.themes.tools.act("add", "rude")
    for saved in ("code\nprice\n", "code\nprices\n"):
        path.write_text(saved)
        editor.catch_up()
        with pytest.raises(toolkit.ToolkitError, match="differ from the list"):
            _ = editor.preset
        codes.decision.act("keep")
        editor.catch_up()
        assert editor.preset == codes.book.preset(several=True, tone=True)
        assert codes.book.names == ["late", "rude"]


def test_a_new_file_in_the_folder_disturbs_no_choice_that_python_reads(bench_of, project):
    bench, path = bench_of(), project / "codes.csv"
    path.write_text("code\nlate\nrude\n")
    bench.question.way.act("choose", "book")
    bench.question.codes.read(path)
    idle(bench.question.codes.notice)
    analysis, table = bench.analysis, bench.table
    (project / "a new export.csv").write_text("text\nhello\n")
    assert bench.analysis == analysis
    idle(bench.data.notice)
    assert bench.table is table
    assert not bench.question.codes.version.is_edited
