"""Quotes fit their theme and tone, are whole sentences, and differ."""

import pytest

from tests.reporting.cafes import NOUNS, VERDICTS, blocks_of, cafes, findings_in, has
from toolkit.reporting.brief import Quotes


@pytest.fixture(scope="module")
def table():
    return cafes(600)


def quotes_in(found):
    return [
        (section.topic, block.tone, quote)
        for section in found.brief.sections
        for block in blocks_of(section, Quotes)
        for quote in block.quotes
    ]


def test_each_is_one_sentence_of_its_row_about_its_theme_and_in_its_tone(table):
    quotes = quotes_in(findings_in(table))
    assert len(quotes) >= 10
    assert {tone for _, tone, _ in quotes} == {"negative", "positive"}
    for theme, tone, quote in quotes:
        assert quote.text[:-1] in table["text"][quote.row - 2].split(". ")
        assert any(noun in quote.text for noun in NOUNS[theme])
        assert any(verdict in quote.text for verdict in VERDICTS[tone])
    assert len({quote.text for *_, quote in quotes}) == len(quotes)


def test_sentences_that_are_nearly_the_same_are_quoted_once(table):
    table = table.assign(text=[f"The wifi was down for {n} minutes today." for n in table.index])
    assert len(quotes_in(findings_in(table))) == 1


def test_a_sentence_with_contact_details_is_not_quoted(table):
    table = table.assign(text=table["text"].str.replace(" was ", ", says jo@example.org, was "))
    quotes = quotes_in(findings_in(table))
    assert quotes
    assert not [quote for *_, quote in quotes if "@" in quote.text]


def test_only_the_quotes_that_are_shown_are_translated(table):
    asked = []

    def translate(texts):
        asked.append(texts)
        return [text.upper() for text in texts]

    found = findings_in(table, about={"translate": translate})
    quotes = [quote for *_, quote in quotes_in(found)]
    assert found._repr_html_().count("Machine translation:") == len(quotes)
    assert asked == [[quote.text for quote in quotes]]
    assert all(quote.translation == quote.text.upper() for quote in quotes)


def test_what_many_say_is_quoted_before_an_oddity(table):
    odd = "The wifi password was awful, like a limerick about Bolivian zeppelins."
    texts = table["text"].mask(has(table, "Wifi") & (table.index % 10 == 0), odd)
    quotes = quotes_in(findings_in(table.assign(text=texts)))
    assert next(quote.text for theme, _, quote in quotes if theme == "Wifi") != odd
