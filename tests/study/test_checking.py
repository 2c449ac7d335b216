"""A study's checks: whose they are, how two people's merge, and what the matcher learns."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

import toolkit
from tests.improving.test_improve import BOOK, Model, check, parcels
from tests.study.conftest import TOPICS, survey
from toolkit import ToolkitError
from toolkit.checks import ColumnChecks
from toolkit.results import run_of
from toolkit.store import Store


def checked(study, name="issues"):
    rows = study[name].numbered().set_index("row_number")
    return rows["code.checked"].dropna().to_dict() if "code.checked" in rows else {}


def test_checks_belong_to_the_question_and_survive_a_new_prompt(coded, ask, tmp_path):
    coded["issues"].correct("code", {1: "crime"})
    reworded = toolkit.Codebook(TOPICS).preset(question="What should the city do first?")
    coded.add("issues", ask("issue", book=reworded)).add("again", ask("issue")).run()
    other = toolkit.Study(tmp_path / "other").add("issues", ask("issue")).run(survey("spring"))
    assert checked(coded) == {1: "crime"} and checked(coded, "again") == checked(other) == {}
    assert ask("issue").run(survey("spring")).final["code"][0] == "roads"


def test_a_study_starts_from_results_with_their_rows_answers_and_checks(
    ask, provider, tmp_path, hand_over
):
    survey("spring", 40).to_csv(tmp_path / "spring.csv", index=False)
    issues = ask("issue", ["wt"]).run(tmp_path / "spring.csv")
    ideas = ask("idea").run(tmp_path / "spring.csv")
    review = issues.review("code", size=31)
    for number in range(31):
        review.record(number, "crime" if number < 5 else review.item(number).answer)
    ask("issue").run(survey("another client")).correct("code", {1: "other"})
    study = toolkit.Study(tmp_path / "city").add("issues", issues)
    study = hand_over(study.add("ideas", toolkit.open_run(ideas.run_id)))
    assert study.waves == ["Unnamed"] and study.notes == []
    pd.testing.assert_frame_equal(study["issues"].shares("code"), issues.shares("code"))
    assert study["ideas"].frame["code"].tolist() == ideas.frame["code"].tolist()
    assert study.run(tmp_path / "spring.csv", "Spring").waves == ["Spring"]
    assert len(provider.requests) == 92
    assert len(ColumnChecks(run_of(study["issues"]), "code").log) == 31  # none of another table
    with pytest.raises(ToolkitError, match="not those of 'Spring'"):
        study.add("ideas", ask("idea").run(survey("autumn", 2)), wave="Spring")


def test_two_people_check_at_once_each_in_a_file_of_their_own(coded, tmp_path):
    other = toolkit.Study(coded.folder, checker="B", store=Store(tmp_path / "other"))

    def check(study, places):
        review = study["issues"].review("code", size=12)
        for place in places:
            review.record(place, review.item(place).answer)

    with ThreadPoolExecutor() as people:
        list(people.map(check, (coded, other), (range(0, 12, 2), range(1, 12, 2))))
    assert coded["issues"].review("code", size=12).checked == 12
    assert [file.name[0] for file in sorted(coded.folder.glob("checks/issues/*"))] == ["A", "B"]


def test_synced_checks_merge_and_disagreements_are_shown(coded, hand_over):
    other = hand_over(coded)
    coded["issues"].correct("code", {1: "roads", 2: "parks", 3: "crime", 4: "roads", 5: "other"})
    other["issues"].correct("code", {1: "roads", 2: "parks", 3: "crime", 4: "parks", 6: "other"})
    shutil.copytree(other.folder / "checks", coded.folder / "checks", dirs_exist_ok=True)
    assert checked(coded) == {
        1: "roads",
        2: "parks",
        3: "crime",
        4: "parks",
        5: "other",
        6: "other",
    }
    (pair,) = coded.agreement().to_dict("records")
    assert [pair[name] for name in ("person", "other_person", "rows")] == ["A", "B", 4]
    assert (pair["agreement"], pair["kappa"]) == (0.75, pytest.approx((12 - 5) / (16 - 5)))
    assert coded.disagreements().iloc[:, 3:].to_numpy().tolist() == [
        [4, "spring 3: fix the roads", "A", "roads", False],
        [4, "spring 3: fix the roads", "B", "parks", True],
    ]
    assert "disagree on 1 of the 4 rows" in repr(coded["issues"])


def test_withdrawing_ones_own_check_leaves_a_colleagues(coded, tmp_path, monkeypatch):
    other = toolkit.Study(coded.folder, checker="B", store=Store(tmp_path / "other"))
    coded["issues"].correct("code", {1: "parks", 2: "crime"})
    an_hour_ago = time.time() - 3600
    with monkeypatch.context() as slow_clock:
        slow_clock.setattr("toolkit.study.checks.time.time", lambda: an_hour_ago)
        other["issues"].correct("code", {1: "crime"})
    assert checked(coded)[1] == "crime"
    other["issues"].correct("code", {1: None, 2: None})
    assert checked(coded) == {1: "parks"} and coded.disagreements().empty


def test_a_conflict_copy_and_a_line_cut_short_lose_no_other_check(coded):
    result = coded["issues"]
    result.correct("code", {1: "parks"})
    (file,) = coded.folder.glob("checks/issues/*")
    first = file.read_bytes()
    result.correct("code", {1: None, 2: "crime"})
    file.rename(file.with_stem(f"{file.stem}.sync-conflict-20270105"))
    file.write_bytes(first + first[:-20])
    result.correct("code", {3: "roads"})
    assert checked(coded) == checked(toolkit.Study(coded.folder)) == {2: "crime", 3: "roads"}


def test_an_export_can_be_imported_after_more_waves_and_a_handover(coded, hand_over, tmp_path):
    path = coded["issues"].to_excel(tmp_path / "edit.xlsx")
    book = openpyxl.load_workbook(path)
    column = [cell.value for cell in book["results"][1]].index("code") + 1
    book["results"].cell(3, column, "crime")
    book.save(path)
    coded.save_codebook("issues", coded.codebook("issues").drop("roads"))
    theirs = hand_over(coded.run(survey("autumn"), wave="Autumn"))
    assert len(theirs["issues"].import_checks(path)) == 1
    assert checked(theirs) == {2: "crime"}


def test_a_question_that_has_not_run_says_so(study):
    with pytest.raises(ToolkitError, match="no answers yet"):
        study["issues"]
    with pytest.raises(ToolkitError, match="Did you mean 'issues'"):
        study["issue"]


@pytest.mark.slow
def test_one_matcher_codes_every_wave_with_the_lessons_of_all(tmp_path, hand_over, monkeypatch):
    monkeypatch.setattr("toolkit.study.coding._BACKGROUND_ROWS", 10)
    texts = ["The streets are full of potholes", "Too many burglaries", "The playground is closed"]

    def wave(season):
        return pd.DataFrame({"text": [f"{t} in {season} {n}" for t in texts for n in range(5)]})

    analysis = toolkit.Analysis(toolkit.Codebook(TOPICS), ["text"], model="local:match")
    study = toolkit.Study(tmp_path / "city").add("issues", analysis).run(wave("May"), "May")
    assert study.estimate(wave("June"), "June").recoded == {}
    assert study.estimate(wave("June"), "June").rows == 15
    assert set(study["issues"].frame["code"][:5]) == {"roads"}
    study["issues"].correct("code", dict.fromkeys(range(1, 6), "parks"))
    teacher = study["issues"].teach()
    teacher.next("crime")
    teacher.record(None)
    assert study.estimate(wave("June"), "June").recoded == {"issues": ["May"]}
    theirs = hand_over(study).run(wave("June"), "June")
    assert set(theirs["issues"].frame["code"].iloc[15:20]) == {"parks"}
    # A row's answer does not depend on which waves were coded along with it.
    study.run().run(wave("June"), "June")
    pd.testing.assert_frame_equal(study["issues"].frame, theirs["issues"].frame, atol=2e-3)


@pytest.mark.slow
def test_an_improved_question_keeps_its_checks_and_its_record_of_tuning(provider, tmp_path):
    model = Model(provider).provider.model(prices=(1, 2))
    analysis = toolkit.Analysis(toolkit.Codebook(BOOK), "text", model=model)
    study = toolkit.Study(tmp_path / "parcels").add("cause", analysis).run(parcels(100))
    check(study["cause"], 100)
    better = study["cause"].improve()
    assert (
        better.improved and study.add("cause", better.analysis).analysis("cause") == better.analysis
    )
    with pytest.warns(toolkit.ToolkitWarning, match="shaped or chose this prompt"):
        score = study.run()["cause"].evaluate("code")
    assert (score.accuracy, score.checked) == (1, 30)
