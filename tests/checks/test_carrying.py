"""Checks after the codebook, or the layout of its field, has changed."""

from itertools import permutations

import pytest

from tests.results.conftest import answered, check, read, reviews
from toolkit import Codebook, ToolkitError
from toolkit.checks import ColumnChecks, lessons_of
from toolkit.results import run_of, summary_of

LAYOUTS = [{}, {"tone": True}, {"quotes": True}, {"tone": True, "quotes": True}]


@pytest.fixture
def book():
    return Codebook({"good": "Praise", "bad": "Complaints", "mixed": "Both"})


def true_codes(text):
    return [text.split()[0], *["late"] * text.endswith(("0", "1", "7"))]


def coded(book, several=True, **options):
    """A run whose model takes mixed reviews for good ones, and is right about the rest."""
    preset = book.preset(several=several, **options)
    (field,) = preset.expected_json

    def answer(text):
        codes = [code.replace("mixed", "good") for code in true_codes(text) if code in book]
        codes = (codes if several else codes[-1:]) or ["other"]
        extra = {"tone": "neutral"} if options.get("tone") else {}
        extra |= {"quote": "review"} if options.get("quotes") else {}
        mentions = [{"code": code} | extra for code in codes]
        return {field: {"code": codes[0], "codes": codes, "mentions": mentions}[field]}

    return answered(reviews(), answer, preset)


def field_of(result):
    return run_of(result).checkable[0]


def reviewed(result, size=60):
    check(result.review(field_of(result), size=size))
    return result


def shares(result):
    return result.shares(field_of(result))["share"].to_dict()


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(("before", "after"), [*permutations(LAYOUTS[::3], 2), LAYOUTS[1:3]])
def test_checks_stay_when_tone_or_quotes_are_turned_on_or_off(book, several, before, after):
    old = reviewed(coded(book, several, **before))
    new = coded(book, several, **after)
    assert shares(new) == pytest.approx(shares(old), abs=0.01)
    assert shares(new)["mixed"] > 0.1
    assert new.review(field_of(new), size=60).checked == 60
    assert not summary_of(new).offers


def test_checks_without_tones_are_no_evidence_for_tones(book):
    reviewed(coded(book))
    toned = coded(book, tone=True)
    assert 'review("mentions.tone")' in repr(toned)
    assert len(summary_of(toned).answers.checks["mentions"].unjudged_parts["tone"]) == 60
    review = toned.review("mentions.tone", size=60)
    assert review.checked == 0
    check(review, truth=lambda text: f"{text.split()[0]} (negative)")
    assert toned.shares("mentions.tone").loc["negative", "share"] > 0.8
    assert "mentions.tone" not in repr(toned)


def test_checks_of_one_code_are_only_offered_for_several(book):
    one = reviewed(coded(book, several=False))
    several = coded(book)
    assert several.final.equals(several.frame)
    assert "60 of these rows have checks of codes that give only one code" in repr(several)
    assert len(several.import_checks(one.run_id)) == 60
    assert several.evaluate("codes").checked == 60


def test_a_list_of_one_code_is_a_check_of_the_main_code(book):
    book.add("late")
    several = coded(book)
    review = check(several.review("codes", size=60), truth=true_codes)
    longer = sum(len(review.item(number).checked) > 1 for number in range(60))
    one = coded(book, several=False)
    assert one.review("code", size=60).checked == 60 - longer
    assert f"{longer} checks of code no longer fit" in repr(one)


@pytest.mark.parametrize("several", [False, True])
def test_old_checks_do_not_correct_a_new_code(book, several):
    reviewed(coded(book, several))
    result = coded(book.add("late"), several)
    assert shares(result)["late"] == pytest.approx(0.3, abs=0.005)
    assert shares(result)["mixed"] > 0.1
    assert "say nothing about 'late'" in repr(result)
    field = field_of(result)
    review = result.review(field, size=60)
    while (number := review.next_unchecked()) is not None:
        item = review.item(number)
        assert item.ask_about == ("late",)
        review.record(number, "late" in true_codes(item.cells["text"]))
        truth = true_codes(item.cells["text"])
        assert review.item(number).checked == (truth if several else truth[-1])
    assert "say nothing" not in repr(result)
    assert result.evaluate(field).by_value.loc["late", "f1"] == 1


def test_old_checks_do_not_correct_a_redefined_code(book):
    book.add("late", "Late parcels")
    old = reviewed(coded(book))  # the person finds nothing late
    assert shares(old)["late"] < 0.15
    assert shares(coded(book.edit("late", definition="late  parcels.", examples=["x"]))) == shares(
        old
    )
    widened = coded(book.edit("late", definition="Anything slow"))
    assert shares(widened)["late"] == pytest.approx(0.3, abs=0.005)
    assert shares(widened)["mixed"] == pytest.approx(shares(old)["mixed"])
    lessons = lessons_of(run_of(widened).plan, run_of(widened).store)["codes"]
    assert set(lessons.unjudged.values()) == {("late", "other")}
    assert lessons.unjudged.keys() == lessons.checks.keys()


def test_several_changed_codes_are_answered_by_name(book):
    reviewed(coded(book))
    review = coded(book.add("late").add("lost")).review("codes", size=60)
    with pytest.raises(ToolkitError, match="True or False for each of 'late'"):
        review.record(0, True)
    review.record(0, {"late": False, "lost": True})
    assert review.item(0).checked == [review.item(0).cells["text"].split()[0], "lost"]


def test_merging_and_dropping_codes_asks_nothing_again(book):
    before = shares(reviewed(coded(book.add("late", "Late parcels"))))
    merged = answered(
        reviews(),
        lambda _: {"codes": ["bad"]},
        Codebook(book).merge(["bad", "mixed"]).preset(several=True),
    )
    assert merged.review("codes", size=60).checked == 60
    dropped = coded(book.drop("mixed"))
    assert dropped.review("codes", size=60).checked == 60
    assert shares(dropped)["bad"] == pytest.approx(before["bad"])


def test_an_export_with_checks_to_repeat_has_no_edits(book, tmp_path):
    reviewed(coded(book))
    result = coded(book.add("late"))
    path = result.to_excel(tmp_path / "out.xlsx", indicators=True)
    assert (read(path)["codes.review"] == "check again").sum() == 60
    assert len(result.import_checks(path)) == 0


def test_answers_about_passages_follow_their_code_and_are_no_checks(book):
    result = coded(book)
    checks, key = ColumnChecks(run_of(result), "codes"), int(run_of(result).keys[0])
    for code, answer in [("good", False), ("bad", False), ("mixed", True), ("good", True)]:
        checks.add_passage_answer(key, code, 0, 4, answer)
    checks.add_passage_answer(key, "bad", 5, 11, True)
    checks.add_passage_answer(key, "bad", 5, 11, None)
    assert [each[1:] for each in checks.passage_answers()] == [
        ("bad", 0, 4, False),
        ("mixed", 0, 4, True),
        ("good", 0, 4, True),
    ]
    assert result.final.equals(result.frame)
    book.rename("good", "fine").edit("mixed", definition="Neither")
    later = answered(reviews(), lambda _: {"code": "fine"}, book.preset())
    assert lessons_of(run_of(later).plan, run_of(later).store)["code"].answers == [
        ("good review 0", "bad", 0, 4, False),
        ("good review 0", "fine", 0, 4, True),
    ]
