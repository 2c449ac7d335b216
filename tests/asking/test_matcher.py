"""The matcher, with the real encoders."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from tests.conftest import ROOT
from toolkit import Codebook, ToolkitError
from toolkit.themes.coder import Coder, Field, Rows
from toolkit.themes.matcher import KERNEL_FOR_ONE_VALUE

ROWS = {
    "The parcel came a week late.": "delivery",
    "The courier never showed up with my package.": "delivery",
    "I am still waiting for my money back.": "refund",
    "They refused to refund me.": "refund",
    "The employees were very friendly.": "staff",
    "Penguins huddle together in the Antarctic winter.": "other",
}


@pytest.fixture
def book():
    return Codebook({"delivery": "Late or lost parcels", "refund": "Money back", "staff": ""})


@pytest.fixture(scope="module")
def reviews():
    return toolkit.read_table(ROOT / "data/synthetic_reviews.csv").head(150)


def code(preset, table, **options):
    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame({"text": [*table]})
    return toolkit.Analysis(preset, "text", "text", model="local:match").run(table, **options)


def test_it_codes_for_nothing_and_says_that_nothing_was_checked(book):
    result = code(book.preset(), [*ROWS, None], max_usd=0.01)
    frame = result.frame.head(len(ROWS))
    assert frame["code"].tolist() == [*ROWS.values()]
    assert set(frame["answered_by"]) == {"matcher"}
    assert frame["confidence"].between(0, 1).all()
    assert result.counts["skipped"] == 1
    assert result.usage.requests == 0
    assert "Nothing has been checked" in repr(result)


def test_its_estimate_has_no_request_and_no_cached_answer(book, reviews):
    analysis = toolkit.Analysis(book.preset(), "text", model="local:match")
    analysis.run(reviews)
    estimate = analysis.estimate(reviews)
    assert (estimate.requests, estimate.cached, estimate.cost_usd) == (0, 0, (0, 0))
    assert "Time: " in repr(estimate)
    assert len(toolkit.store.user_store().answers()) == 0


def test_other_fields_are_refused_by_name_before_any_work():
    fields = {
        "topic": {"type": "enum", "values": ["food", "staff"]},
        "summary": {"type": "string"},
        "stars": {"type": "enum", "values": [1, 2, 3]},
    }
    analysis = toolkit.Analysis(toolkit.Preset("Read.", fields), "text", model="local:match")
    for verb in (analysis.start, analysis.estimate):
        with pytest.raises(ToolkitError, match="cannot answer 'summary', 'stars'"):
            verb(pd.DataFrame({"text": ["Fine."]}))


def test_without_other_every_row_gets_a_code(book):
    assert set(code(book.preset(other=False), ROWS).frame["code"]) == set(book.names)
    assert code(book.preset(several=True, other=False), ROWS).frame["codes"].iloc[-1] == []


def test_each_mention_has_its_own_sentence_and_tone(book):
    text = "The staff were wonderful, but the delivery was horribly late. It was raining."
    result = code(book.preset(several=True, tone=True, quotes=True), [text, *ROWS])
    assert sorted(result.frame["mentions"].iloc[0], key=str) == [
        {"code": "delivery", "tone": "negative", "quote": "the delivery was horribly late."},
        {"code": "staff", "tone": "positive", "quote": "The staff were wonderful"},
    ]


@pytest.mark.parametrize("options", [{}, {"several": True}, {"quotes": True}])
def test_odd_cells_get_valid_answers(book, options):
    preset = book.preset(**options)
    frame = code(preset, ["?!", "👍", 12, "x" * 5000, "late " * 3000, *ROWS]).frame
    (name,) = preset.expected_json
    assert set(frame["status"]) == {"done"}
    assert all(preset.schema.check({name: value}).answer for value in frame[name])


def test_the_order_of_the_rows_and_the_cache_change_nothing(book, reviews):
    first = code(book.preset(several=True), reviews).frame
    again = code(book.preset(several=True), reviews[::-1], cache=False).frame
    pd.testing.assert_frame_equal(first, again[::-1])


@pytest.mark.parametrize("options", [{}, {"several": True}, {"several": True, "quotes": True}])
def test_checks_teach_it_about_other_rows(options, reviews):
    preset = Codebook(["delivery", "refund", "the car problem"]).add("code 7").preset(**options)
    (name,) = preset.expected_json
    queues = reviews.drop_duplicates("text").query("text.str.contains('queue')").index
    queues = [row for row in queues if reviews["text"][row].count(".") == 1]
    taught, others = queues[::2], queues[1::2]
    value = {
        "code": "code 7",
        "codes": ["code 7"],
        "mentions": [{"code": "code 7", "quote": "queue"}],
    }

    def found(result):
        return sum("code 7" in str(cell) for cell in result.frame[name][others])

    before = code(preset, reviews)
    before.correct(name, dict.fromkeys(taught, value[name]))
    assert found(before) < found(code(preset, reviews))


def test_checks_show_that_one_code_is_given_in_place_of_another_even_in_unlike_rows():
    first_scores = np.tile([0.8, 0], (6, 1))
    rows = Rows(np.eye(6, dtype=np.float32), first_scores=first_scores)
    coder = Coder([Field(2)], KERNEL_FOR_ONE_VALUE)
    coder.fit(rows.take([0, 1, 2, 3]), np.tile([0.0, 1.0], (4, 1)))
    assert coder.predict(rows.take([4, 5])).chosen.tolist() == [[False, True]] * 2


@pytest.mark.parametrize("several", [False, True])
def test_no_answer_depends_on_the_check_of_its_own_row(book, several):
    texts = [*ROWS, "the parcel came a week late"]
    frames = []
    for value in ("delivery", "staff"):
        result = code(book.preset(several=several), texts)
        checks = {1: value, 3: "refund", 5: "staff"}
        name = "codes" if several else "code"
        result.correct(name, {row: [v] if several else v for row, v in checks.items()})
        frames.append(code(book.preset(several=several), texts).frame)
    pd.testing.assert_frame_equal(frames[0].iloc[[0, -1]], frames[1].iloc[[0, -1]], atol=1e-3)
    assert not frames[0]["confidence"].equals(frames[1]["confidence"])


@pytest.mark.parametrize("several", [False, True])
def test_checks_outlive_the_edits_of_a_book(book, several, tmp_path):
    name = "codes" if several else "code"
    checks = {1: "delivery", 2: "staff", 3: "refund"}
    code(book.add("parking").preset(several=several), ROWS).correct(
        name, {row: [value] if several else value for row, value in checks.items()}
    )
    book.rename("delivery", "shipping").merge(["staff", "refund"], "service").drop("parking")
    book = Codebook.read(book.save(tmp_path / "codes.xlsx"))
    final = code(book.preset(several=several), ROWS).final[name].explode()
    assert final.head(3).tolist() == ["shipping", "service", "service"]


def test_other_languages_are_coded_by_an_english_book_and_get_a_tone(book):
    texts = ["Посылка пришла на неделю позже.", "Верните мне деньги!", "工作人员非常友好。"]
    assert code(book.preset(), texts).frame["code"].tolist() == book.names
    opinions = ["Доставка была ужасной.", "工作人员非常友好。"]
    assert code(book.preset(tone=True), opinions).frame["mentions"].tolist() == [
        [{"code": "delivery", "tone": "negative"}],
        [{"code": "staff", "tone": "positive"}],
    ]


def test_numbered_codes_go_by_their_definitions_and_a_merged_other_takes_the_rest():
    book = Codebook({1: "late delivery", 2: "price", 98: "No comment", 99: "Other"})
    rows = ["The parcel came late", "Far too expensive", "Penguins huddle in the winter"]
    assert code(book.merge(["99", "98"]).preset(), rows).frame["code"].tolist() == ["1", "2", "99"]


def test_what_a_definition_excludes_does_not_attract_rows():
    book = Codebook({"staff": "How employees behave. Not couriers, parcels or delivery."})
    codes = code(book.preset(several=True, other=False), ROWS).frame["codes"]
    assert [row for row, cell in zip(ROWS, codes, strict=True) if cell] == [[*ROWS][4]]


def test_with_one_code_a_row_a_subject_that_the_book_lacks_is_other(book):
    pets = [
        f"My {pet} {deed} this {time}."
        for pet in ("puppy", "kitten", "parrot", "rabbit")
        for deed in ("slept for hours", "came home muddy", "would not eat")
        for time in ("morning", "weekend", "winter")
    ]
    codes = code(book.preset(), [*ROWS, *pets]).frame["code"].tolist()
    assert codes == [*ROWS.values(), *["other"] * len(pets)]
