"""The formats that 0.2.0 added open whole: codebooks, checks of codes, packs, exports, choices."""

import json
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from tests.echo import until
from tests.release import coded, examples
from tests.release.archives import assert_holds

pytestmark = pytest.mark.usefixtures("stored", "no_call")


@pytest.fixture
def release():
    return "0.2.0"


def reopen(stored, name):
    return toolkit.open_run(stored["coded"][name]["run_id"])


@pytest.mark.parametrize("name", [*coded.LAYOUTS, "packed"])
def test_a_rerun_is_free_and_the_same(name, stored):
    assert_holds(coded.run(name).frame, stored["coded"][name]["frame"])


def test_a_rerun_of_a_cascade_is_free_and_gives_the_same_answers(stored):
    answers = coded.run("cascade").frame["mood"]
    assert answers.tolist() == [*stored["coded"]["cascade"]["frame"]["mood"].values()]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("name", ["own", "found"])
def test_codebook_files_are_read_whole(name, suffix, stored):
    book = toolkit.Codebook.read(f"books/{name}.{suffix}")
    assert coded.described(book) == stored["books"][name]


@pytest.mark.parametrize("field", coded.LAYOUTS)
def test_a_codebook_file_asks_the_same_question_and_finds_its_checks(field, stored):
    result = coded.analysis(field, toolkit.Codebook.read("books/own.xlsx")).run(f"{field}.csv")
    assert_holds(result.final, stored["checks"][field]["final"])


@pytest.mark.parametrize("field", coded.LAYOUTS)
def test_checks_keep_their_values_and_their_draw(field, stored):
    result, expected = reopen(stored, field), stored["checks"][field]
    assert_holds(result.final, expected["final"])
    review = result.review(field, size=40, seed=1)
    assert [review.item(number).row_number for number in range(40)] == expected["drawn"]
    assert review.item(35).checked == "(can't tell)"
    assert result.evaluate(field).accuracy == pytest.approx(expected["accuracy"], abs=0.02)


def test_checks_of_lists_still_correct_the_shares(stored):
    """The model gave `staff` to a sixth of the rows, and it is true of 25 in 60."""
    staff = reopen(stored, "codes").shares("codes").loc["staff"]
    assert staff["uncorrected"] == pytest.approx(1 / 6)
    assert staff["low"] < 25 / 60 < staff["high"]


def test_saved_analyses_ask_the_same_questions(stored):
    mentions = toolkit.Analysis.load("mentions.json").run("mentions.csv")
    assert_holds(mentions.final, stored["checks"]["mentions"]["final"])
    packed = toolkit.Analysis.load("packed.json").run(examples.table(600, "pack"))
    assert_holds(packed.frame, stored["coded"]["packed"]["frame"])


@pytest.mark.parametrize("name", ["edited.xlsx", "edited.csv"])
def test_an_edited_export_is_imported(name, stored):
    result = reopen(stored, "code")
    before = result.final["code"]
    result.import_checks(f"exports/{name}")
    after = result.final["code"]
    assert after[after != before].to_dict() == {stored["edits"][name]: "other"}


def test_an_unedited_export_changes_no_check(stored):
    result = reopen(stored, "code")
    result.import_checks("exports/unedited.xlsx")
    assert_holds(result.final, stored["checks"]["code"]["final"])


def test_receipts_tell_an_edited_export_from_an_unedited_one(stored):
    result = reopen(stored, "code")
    result.to_excel("exports/unedited.xlsx")
    with pytest.warns(toolkit.ToolkitWarning, match="old-1"):
        result.to_excel("exports/edited.xlsx")
    assert [path.name for path in Path("exports").glob("*old*")] == ["edited.old-1.xlsx"]


def test_the_json_and_the_coded_copy_keep_their_rows(stored):
    result = reopen(stored, "code")
    files = ("exports/code.json", result.to_json("new.json"))
    old, new = (json.loads(Path(file).read_bytes()) for file in files)
    assert old["metadata"].keys() <= new["metadata"].keys()
    for before, now in zip(old["rows"], new["rows"], strict=True):
        assert before.items() <= now.items()
    copy = pd.read_csv(result.add_to("code.csv", "copy.csv"))
    assert_holds(copy, examples.plain(pd.read_csv("exports/copy.csv")))


def test_the_workbench_restores_its_choices():
    (file,) = Path("home/workbench").glob("*.json")
    saved = json.loads(file.read_bytes()) | {"project": str(Path.cwd())}
    saved["steps"]["data"]["file"] = "codes.csv"
    file.write_text(json.dumps(saved), encoding="utf-8")
    bench = toolkit.ui.Workbench()
    bench.offer.act("restore", 0)
    until(lambda: bench.columns.columns)
    assert bench.analysis == coded.analysis("codes", model=examples.model(concurrency=8))
