"""Running waves: their order, what is paid for, and what a stop leaves behind."""

import threading

import openpyxl
import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.provider import error
from tests.study.conftest import TOPICS, by_its_words, everything_in, survey
from toolkit import RunStopped, ToolkitError, ToolkitWarning


def waves_of(result):
    return result.frame["wave"].value_counts(sort=False).to_dict()


def test_a_question_is_an_ordinary_result_of_all_waves(study, provider):
    study.run(survey("spring"), wave="Spring").run(survey("autumn", 6), wave="Autumn")
    result = study["ideas"]
    assert isinstance(result, toolkit.Result) and len(provider.requests) == 36
    assert waves_of(result) == {"Spring": 12, "Autumn": 6}
    assert result.frame["code"].tolist() == ["roads", "parks"] * 9
    assert result.frame.index.tolist() == [*range(1, 13), *range(100_001, 100_007)]
    shares = result.shares("code", by="district")["share"]  # a column that another question keeps
    assert shares["North", "roads"] == shares["South", "parks"] == 1
    assert result.usage.requests == 18 and toolkit.history().empty


def test_a_wave_is_replaced_in_its_place_and_only_new_rows_are_asked(study, provider):
    study.run(survey("spring"), wave="Spring").run(survey("autumn"), wave="Autumn")
    study.run(survey("spring", 14), wave="spring ").run(survey("autumn", 13))
    assert waves_of(study["issues"]) == {"Spring": 14, "Autumn": 13}
    assert len(provider.requests) == 2 * (14 + 13)
    assert len(list((study.folder / "waves").iterdir())) == 2


def test_replacing_the_last_wave_with_other_rows_is_pointed_out(coded):
    with pytest.warns(ToolkitWarning, match="replaces the wave 'Spring', though most"):
        coded.estimate(survey("autumn", 3))


def test_a_first_wave_without_a_name_can_be_given_one(study):
    assert study.run(survey("spring")).waves == ["Unnamed"]
    assert study.run(survey("spring"), wave="Spring").waves == ["Spring"]
    with pytest.warns(ToolkitWarning, match="same rows as 'Spring'"):
        study.run(survey("spring"), wave="Autumn")


@pytest.mark.parametrize("column", ["idea", "wt"])
def test_a_wave_that_lacks_a_column_is_refused_before_anything_is_sent(study, provider, column):
    with pytest.raises(ToolkitError, match=f"'Spring' cannot be run.*question.*'{column}'"):
        study.run(survey("spring").drop(columns=column), wave="Spring")
    assert provider.requests == [] and study.waves == []


def test_a_question_can_be_skipped_in_a_wave_or_added_later(study, ask):
    study.run(survey("spring").drop(columns="idea"), wave="Spring", skip="ideas")
    study.add("names", ask("name")).run(survey("autumn", 6), wave="Autumn")
    for name in ("ideas", "names"):
        assert study[name].counts == {"done": 6, "error": 0, "skipped": 12, "pending": 0}
        assert "no text for this question in 'Spring'" in repr(study[name])


def test_headings_and_types_may_differ_between_waves(study, provider):
    study.run(survey("spring").assign(wt=1), wave="Spring")
    later = survey("spring", 13).rename(columns=str.upper)
    study.run(later, wave="Autumn")
    assert len(provider.requests) == 26
    assert study["issues"].frame["wt"].tolist() == [1] * 12 + later["WT"].tolist()


def test_two_columns_whose_names_differ_only_in_case_stay_apart(study, ask):
    study.add("ideas", ask("ISSUE", ["Wt"]))
    for season in ("spring", "autumn"):
        study.run(survey(season, 3).assign(Wt=9).rename(columns={"idea": "ISSUE"}), wave=season)
    assert study["ideas"].frame["code"].tolist() == ["roads", "parks", "roads"] * 2
    assert study["ideas"].frame[["wt", "Wt"]].iloc[4].tolist() == [1.5, 9]


def test_the_users_own_column_wave_is_kept_beside_ours(study, ask):
    study.add("ideas", ask("idea", ["wave"])).run(survey("spring").assign(wave=7), wave="Spring")
    assert study["ideas"].frame[["wave", "source.wave"]].iloc[0].tolist() == ["Spring", 7]


def test_a_codebook_edited_in_a_spreadsheet_recodes_every_wave_after_saying_so(study, provider):
    topics = (*TOPICS, "rent")
    study.run(survey("spring", 8, topics), wave="Spring")
    study["issues"].correct("code", {1: "crime"})
    book = openpyxl.load_workbook(study.codebook_path("issues"))
    book.active["A4"] = "safety"
    book.active.append(["rent"])
    book.save(study.codebook_path("issues"))
    with pytest.warns(ToolkitWarning, match="have changed since its rows were coded"):
        assert "rent" not in study["issues"].frame["code"].tolist()
    estimate = study.estimate(survey("autumn", 4, topics), wave="Autumn")
    assert str(estimate).startswith("The codebook or settings of 'issues' have changed")
    assert estimate.recoded == {"issues": ["Spring"]} and len(provider.requests) == 16
    assert [part.requests for part in estimate.questions.values()] == [12, 4]
    study.run(survey("autumn", 4, topics), wave="Autumn")
    assert len(provider.requests) == 16 + estimate.requests and study.notes == []
    assert study["issues"].final["code"].tolist().count("rent") == 3
    assert study["issues"].final["code"][1] == "safety"


def test_a_new_net_costs_nothing(coded, provider):
    coded.save_codebook("issues", coded.codebook("issues").edit("roads", net="Streets")).run()
    assert provider.requests == []
    assert "Streets" in coded["issues"].shares("code:net").index


def test_adding_a_question_again_keeps_a_codebook_that_was_edited(study, ask):
    study.add("ideas", ask("idea", book=["taxes"]))
    assert len(list(study.codebook_path("ideas").parent.glob("*.xlsx"))) == 2
    toolkit.Codebook(["my own"]).save(study.codebook_path("ideas"))
    with pytest.warns(ToolkitWarning, match="edited codebook of 'ideas' is replaced"):
        study.add("ideas", ask("idea"))
    (kept,) = study.folder.glob("codebooks/ideas.old-1.xlsx")
    assert toolkit.Codebook.read(kept).names == ["my own"]
    for added in ("rent", "noise"):
        study.save_codebook("ideas", study.codebook("ideas").add(added))
    with pytest.warns(ToolkitWarning, match=r"kept as .*ideas\.old-2"):
        study.add("ideas", ask("idea"))


def test_a_broken_codebook_is_named_and_the_figures_stay_readable(coded, provider):
    coded.codebook_path("ideas").write_bytes(coded.codebook_path("ideas").read_bytes()[:900])
    with pytest.raises(ToolkitError, match=r"ideas\.xlsx"):
        coded.run(survey("autumn"), wave="Autumn")
    with pytest.warns(ToolkitWarning, match=r"ideas\.xlsx"):
        assert coded["ideas"].counts["done"] == 12
    assert provider.requests == []


@pytest.mark.parametrize("options", [{}, {"several": True, "other": False}, {"tone": True}])
def test_a_question_comes_back_from_the_folder_as_it_was_given(study, ask, options):
    book = toolkit.Codebook({"01": "=Leading zero", "TRUE": "A word", "1/2": "", "Straße": "Wege"})
    book.edit("01", examples=["- one", "two"], net="2024").rename("TRUE", "True story")
    given = ask("idea", book=book.preset(question="What next?", **options), language="German")
    assert study.add("Q13: ideas?", given).analysis("Q13: ideas?") == given


def test_one_budget_covers_all_questions_and_a_stop_loses_nothing(study, provider, hand_over):
    study.run(survey("spring", 6), wave="Spring")
    each = study["issues"].usage.cost_usd / 6
    job = study.start(survey("autumn", 40), wave="Autumn", max_usd=60 * each)
    with pytest.raises(RunStopped, match=r"In 'ideas': The budget.*as it was") as stop:
        job.result()
    assert 40 * each < job.usage.cost_usd <= 60 * each
    assert stop.value.result.counts["pending"] == 80 + 12 - len(provider.requests)
    assert study.waves == ["Spring"] and "autumn" not in everything_in(study.folder)
    theirs = hand_over(study).run(survey("autumn", 40), wave="Autumn")
    assert len(provider.requests) == 92 and theirs["ideas"].usage.requests == 46


def test_a_question_that_cannot_run_stops_the_others_from_being_paid(study, ask, provider):
    study.add("ideas", ask("idea", model=toolkit.Model("unpriced")))
    with pytest.raises(ToolkitError, match="cannot be enforced"):
        study.run(survey("spring"), wave="Spring", max_usd=1)
    assert provider.requests == []


def test_a_recoding_that_stops_never_mixes_two_books(coded, provider):
    coded.run(survey("autumn"), wave="Autumn")
    before, cost = coded["issues"].frame, coded["issues"].usage.cost_usd
    coded.save_codebook("issues", coded.codebook("issues").drop("roads"))
    with pytest.raises(RunStopped, match="earlier answers"):
        coded.run(max_usd=0.9 * cost)
    with pytest.warns(ToolkitWarning, match="still the earlier ones"):
        pd.testing.assert_frame_equal(coded["issues"].frame, before)
    assert "roads" not in coded.run()["issues"].frame["code"].tolist()
    assert len(provider.requests) == 48


def test_a_cancelled_wave_does_not_replace_the_one_of_its_name(coded, provider):
    release = threading.Event()
    provider.script = lambda request: release.wait(30) and by_its_words(request)
    job = coded.start(survey("wrong"), wave="Spring")
    until(lambda: provider.in_flight)
    job.cancel()
    with pytest.raises(RunStopped, match="cancelled"):
        job.result()
    release.set()
    toolkit.analysis.wait_for_calls(str)
    assert coded["issues"].review("code").item(0).cells["issue"].startswith("spring")


def test_failed_rows_are_asked_again_and_a_wholly_failed_wave_is_not_added(study, provider):
    refusal = error(400, "The content was filtered.", code="content_filter")
    provider.script = lambda r: refusal if "spring 3:" in r.prompt else by_its_words(r)
    with pytest.warns(ToolkitWarning, match="1 of its rows failed"):
        study.run(survey("spring"), wave="Spring")
    assert study.frame["failed"].tolist() == [1, 1] and "have no answer" in study.notes[0]
    provider.script = by_its_words
    assert study.run().frame["done"].tolist() == [12, 12] and len(provider.requests) == 26
    provider.script = lambda request: refusal
    with pytest.raises(RunStopped):
        study.run(survey("autumn", 3), wave="Autumn")
    assert study.waves == ["Spring"]


def test_removing_leaves_nothing_of_a_wave_or_a_question(coded, provider):
    coded.run(survey("autumn"), wave="Autumn")
    coded.remove_wave("Spring").remove("ideas")
    content = everything_in(coded.folder)
    assert "spring" not in content and "spend less" not in content and "autumn 1:" in content
    assert coded.run()["issues"].counts["done"] == 12 and len(provider.requests) == 24


def test_the_findings_forget_a_column_that_went_with_its_question(coded, ask):
    coded.findings("district", weight="wt", where={"district": "North"}, title="Ours")
    with pytest.warns(ToolkitWarning, match="No question keeps 'district', 'wt'"):
        coded.remove("issues")
    assert coded.report == {"by": [], "where": {}, "title": "Ours"}
    assert [*coded.findings().questions] == ["ideas"]
    coded.remove_wave("Spring").remove("ideas").add("ideas", ask("idea"))
    assert coded.run(survey("autumn"), wave="Autumn")["ideas"].counts["done"] == 12


def test_a_column_that_is_no_longer_kept_stays_until_it_is_pruned(coded, ask):
    coded.add("issues", ask("issue", ["wt"]))
    assert "No question uses 'district'" in coded.notes[0]
    assert "North" not in everything_in(coded.prune().folder)
    assert coded["issues"].counts["done"] == 12 and coded.notes == []


def test_groups_are_refused(study, ask):
    with pytest.raises(ToolkitError, match="cannot have group_by"):
        study.add("summary", ask("idea", group_by="district"))
