"""The study step, and new themes, driven from Python."""

import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.provider import KEY
from tests.results.test_new_topics import BOOK, coded_by_words, month
from tests.study.conftest import TOPICS, by_its_words, survey
from tests.ui.panel import enter, finish, idle, sees, words
from toolkit.store import Store

pytestmark = pytest.mark.usefixtures("project")


def opened(bench, study):
    enter(bench, "Study")
    bench.study.studies.value = study.folder
    sees(bench.study, study.questions[0])
    return bench.study


@pytest.mark.slow
def test_a_new_topic_in_a_report_becomes_a_theme(bench_of, ambient):
    ambient.script = coded_by_words
    table = pd.concat([month(1), month(2, "new")], ignore_index=True)
    bench = bench_of(table.rename(columns={"month": "wave"}))
    bench.columns.keep_all.click()
    bench.question.way.act("choose", "book")
    codes = bench.question.codes
    codes.several.value = codes.tone.value = False
    codes.edit(toolkit.Codebook(BOOK))
    finish(bench, "start")
    sees(bench.report, "Add it as a theme")
    bench.report.findings.act("accept", 0)
    assert codes.book.names[-1].startswith("Voucher")


@pytest.mark.slow
def test_a_colleagues_study_sends_nothing_unasked_or_on_a_stale_estimate(provider, tmp_path):
    provider.script = by_its_words
    analysis = toolkit.Analysis(toolkit.Codebook(TOPICS), "issue", model=provider.model())
    study = toolkit.Study("city", store=Store(tmp_path / "theirs")).add("issues", analysis)
    study.run(survey("Spring"), "Spring")
    bench = toolkit.ui.Workbench(survey("Summer", size=3))
    pane = opened(bench, study)
    sees(pane, "which you have not chosen")
    sees(bench, "sends its questions' text to 127.0.0.1")
    pane.contents.act("trust", provider.url)
    until(lambda: "which you have not chosen" not in words(pane))
    bench.model.place.value, bench.model.name.value = "endpoint", "mock"
    bench.model.address.value = provider.url
    bench.model.key._handle(None, {"key": KEY}, [])

    pane.wave.value = "Summer"
    pane.add_wave.click()
    sees(pane, "3 requests")
    study.save_codebook("issues", study.codebook("issues").add("taxes"))
    pane.running.act("run")
    sees(pane, "has changed since the estimate")
    assert len(provider.requests) == 12

    pane.contents.act("themes", "issues")
    pane.themes.lines.act("rename", "taxes", "money")
    pane.add_wave.click()
    sees(pane, "15 requests")
    pane.running.act("run")
    sees(pane, "3 of 3 rows")
    idle(pane.notice)
    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert toolkit.Study("city").codebook("issues").names == [*TOPICS, "money"]
    pane.themes.lines.act("open", "roads")
    sees(pane, "of the 5 rows")
    pane.contents.act("themes", "issues")
    pane.contents.act("report", "issues")
    sees(bench.report, "15 of 15 rows done")
    bench.report.findings.act("go", "Question")
    assert bench.tabs.titles[bench.tabs.selected_index] == "Study" and "Undo" in words(pane)


def test_a_wave_can_leave_out_a_question_that_it_did_not_ask(ambient):
    ambient.script = by_its_words
    study = toolkit.Study("city")
    for column in ("issue", "idea"):
        study.add(f"{column}s", toolkit.Analysis(toolkit.Codebook(TOPICS), column, model="mock"))
    summer = survey("Summer", size=3).drop(columns="idea")
    summer.loc[0, "issue"] = None
    pane = opened(toolkit.ui.Workbench(summer), study.run(survey("Spring", size=2), "Spring"))
    pane.wave.value = "Summer"
    pane.add_wave.click()
    sees(pane._working, "If it did not ask that question, say so with “It asked”")
    pane.next_wave.act("asks", "ideas", False)
    pane.add_wave.click()
    sees(pane.running, "2 requests")
    pane.running.act("run")
    sees(pane.contents, "not asked")
    assert "2 of 3 rows 1 blank or no answer" in " ".join(words(pane.contents).split())
