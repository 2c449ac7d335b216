import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.presets import Schema, load_preset

QUOTE = {"type": "string", "quote": True}
CELLS = [
    {"id": 7, "note": None, "text": "Unhelpful staff.  I can\u2019t\nlog in \u2014 «Straße» café…"},
    {"text": "Очень ДОРОГО, 15 euros. 服务很好但是太贵"},
]


@pytest.mark.parametrize(
    ("said", "own"),
    [
        ('i can\'t log in - "STRASSE"', "I can\u2019t\nlog in \u2014 «Straße»"),
        ("cafe\u0301...", "café…"),
        ('"очень дорого."', "Очень ДОРОГО"),
        ("很好", "很好"),
        ("helpful staff", None),
        ("I can", None),
        ("5 euros", None),
        ("Unhelpful ... log in", None),
        ("café… Очень", None),
        ("text", None),
        ("None", None),
        (" ", None),
        (None, None),
    ],
)
def test_a_quote_is_the_rows_own_words_or_an_error(said, own):
    answer, errors, _ = Schema({"q": QUOTE}).check({"q": said}, CELLS)
    assert answer == (own and {"q": own})
    assert bool(errors) == (own is None)


def test_on_the_last_try_only_the_false_quote_is_lost():
    mention = {"type": "object", "properties": {"code": {"type": "string"}, "quote": QUOTE}}
    schema = Schema({"mentions": {"type": "array", "items": mention}})
    said = {"mentions": [{"code": "a", "quote": "15 EUROS"}, {"code": "b", "quote": "made up"}]}
    assert "not in the data" in schema.check(said, CELLS).errors[0]
    answer, _, (warning,) = schema.check(said, CELLS, last_try=True)
    assert [mention["quote"] for mention in answer["mentions"]] == ["15 euros", None]
    assert "mentions[].quote is left empty" in warning
    assert schema.check(answer) == (answer, [], [])
    assert "null" not in str(schema.wire("strict"))


def test_a_quote_that_a_grammar_ended_in_mid_word_is_real():
    schema = Schema({"q": QUOTE | {"max_length": 13}})
    answer = schema.check({"q": "unhelpful sta"}, CELLS).answer
    assert answer == {"q": "Unhelpful sta"}
    assert schema.quoted_rows(answer, CELLS) == [0]


@given(st.text(), st.integers(0, 9), st.integers(0, 30))
def test_what_is_accepted_is_in_the_row_and_valid_from_the_cache(text, start, end):
    schema = Schema({"q": QUOTE | {"max_length": 12}})
    answer = schema.check({"q": text[start:end].upper()}, [{"a": text}], last_try=True).answer
    assert (answer["q"] or "") in text
    assert schema.check(answer).answer == answer


def test_a_groups_quotes_name_their_rows():
    schema = load_preset("group_summary").schema
    said = {"themes": ["Dear"], "overall_sentiment": "mixed", "suggested_action": "None."}
    answer = schema.check(said | {"quotes": ["дорого", "unhelpful staff"]}, CELLS).answer
    assert schema.quotes(answer) == ["ДОРОГО", "Unhelpful staff"]
    assert schema.quoted_rows(answer, CELLS) == [1, 0]
    assert load_preset("survey_coding").schema.has_quotes
    assert not load_preset("sentiment").schema.has_quotes
