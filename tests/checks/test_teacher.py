"""Teaching the matcher with yes-or-no answers, with the real encoder."""

from itertools import product

import pandas as pd
import pytest

import toolkit
from toolkit import Codebook, ToolkitError

SUBJECTS = {
    "delivery": ["The parcel", "The courier", "My delivery"],
    "code 7": ["The queue", "The line at the till", "The wait at the checkout"],
    "staff": ["The staff", "The manager", "The shop assistant"],
}
ENDINGS = ["was awful.", "was fine today.", "surprised me.", "could be better."]
TABLE = pd.DataFrame(
    [
        (f"{subject} {ending}", code)
        for code, subjects in SUBJECTS.items()
        for subject, ending in product(subjects, ENDINGS)
    ],
    columns=["text", "truth"],
    index=pd.RangeIndex(1, 37, name="row_number"),
)


def run(table=TABLE, book=None, **options):
    preset = (book or Codebook(list(SUBJECTS))).preset(**{"several": True} | options)
    return toolkit.Analysis(preset, "text", "text", model="local:match").run(table)


def answer(teacher, code=None):
    item = teacher.next(code)
    return item and teacher.record(TABLE["truth"][item.row_number] == item.code)


def rows_with(code, result):
    return {row for row, cell in result.frame.iloc[:, 1].items() if code in str(cell)}


@pytest.mark.parametrize("options", [{}, {"several": False}, {"tone": True}])
def test_answers_teach_a_code_whose_name_says_nothing(options):
    right = set(TABLE.index[TABLE["truth"] == "code 7"])
    before = run(**options)
    teacher = before.teach()
    for _ in range(15):
        answer(teacher, "code 7")
    assert len(rows_with("code 7", before) ^ right) > 6
    assert len(rows_with("code 7", run(**options)) ^ right) <= 3


def test_a_question_stays_until_it_is_answered_and_can_be_undone():
    teacher = run().teach()
    item = teacher.next()
    assert item.passage == TABLE["text"][item.row_number]
    assert teacher.next() == item
    assert teacher.record(None) == (item.code, 1, False)
    assert teacher.next() != item
    assert teacher.undo() == item == teacher.next()
    assert teacher.undo() is None
    assert run().teach().progress["answers"].sum() == 0


def test_every_code_settles_and_a_reopened_run_knows_it():
    result = run()
    teacher = result.teach()
    while answer(teacher):
        pass
    assert set(teacher.settled) == set(SUBJECTS)
    reopened = toolkit.open_run(result.run_id).teach()
    pd.testing.assert_frame_equal(reopened.progress, teacher.progress)
    assert reopened.next() is None


def test_answers_are_no_random_sample():
    teacher = run().teach()
    for _ in range(35):
        answer(teacher)
    result = run()
    with pytest.raises(ToolkitError, match="check"):
        result.evaluate("codes")
    pd.testing.assert_frame_equal(result.final, result.frame)


def test_answers_follow_a_renamed_code_but_not_a_redefined_one():
    teacher = run().teach()
    answer(teacher, "code 7"), answer(teacher, "staff")
    book = Codebook(list(SUBJECTS)).rename("code 7", "queues").edit("staff", definition="Bosses")
    progress = run(book=book).teach().progress.set_index("code")["answers"]
    assert progress.to_dict() == {"queues": 1, "staff": 0, "delivery": 0}


def test_mistakes_get_a_message(analysis_of):
    teacher = run().teach()
    with pytest.raises(ToolkitError, match="no question to answer"):
        teacher.record(True)
    with pytest.raises(ToolkitError, match="staff"):
        teacher.next("staf")
    teacher.next()
    with pytest.raises(ToolkitError, match="Answer True, False"):
        teacher.record("no")
    with pytest.raises(ToolkitError, match="Only the matcher can be taught"):
        analysis_of().run(TABLE.head(1)).teach()


@pytest.mark.parametrize("quotes", [False, True])
def test_a_review_gives_the_passage_behind_each_code(quotes):
    table = pd.DataFrame({"text": ["The staff were kind, but my delivery was <b>very</b> late."]})
    result = run(table, Codebook(["delivery", "staff"]), quotes=quotes)
    assert result.review("mentions" if quotes else "codes").passages(0) == {
        "staff": ["The staff were kind"],
        "delivery": ["my delivery was <b>very</b> late."],
    }
