"""Finding themes with no key. The synthetic reviews have nine known themes."""

import re

import pandas as pd
import pytest

import toolkit
from tests.conftest import ROOT
from toolkit import Codebook, ToolkitError, ToolkitWarning
from toolkit.themes.terms import terms_in
from toolkit.themes.thesaurus import topic_of

MATCHER = "local:match"
THEMES = {"Staff", "Price", "Queues", "Delivery", "Faults", "Refunds", "Website", "Parking"}
THEMES |= {"Packaging"}

pytestmark = pytest.mark.filterwarnings("ignore:Sentences that many rows repeat")


@pytest.fixture(scope="module")
def reviews():
    return toolkit.read_table(ROOT / "data/synthetic_reviews.csv")[["text"]].head(300)


@pytest.fixture(scope="module")
def book(reviews):
    return toolkit.discover(reviews, "text", MATCHER)


def first_words(book):
    return {name.split()[0] for name in book.names}


def counts(book, table):
    result = toolkit.Analysis(book.preset(several=True), "text", model=MATCHER).run(table)
    return result.frame["codes"].explode().value_counts().reindex(book.names).to_dict()


@pytest.mark.slow
def test_the_themes_have_plain_names_definitions_and_real_examples(reviews, book):
    assert first_words(book) >= THEMES
    assert len(book) <= len(THEMES) + 2
    assert book.frame["size"].is_monotonic_decreasing
    for code in book:
        assert len(code.name.split()) <= 4
        assert len(code.definition.split()) > len(code.name.split()) + 3
        assert all(reviews["text"].str.contains(text, regex=False).any() for text in code.examples)
    assert toolkit.discover(reviews[::-1], "text", MATCHER) == book


@pytest.mark.slow
def test_sizes_are_the_counts_and_dropping_a_theme_moves_no_other(reviews, book):
    before = counts(book, reviews)
    assert before == {code.name: code.size for code in book}
    largest, *others = book
    assert counts(Codebook(others), reviews) | {largest.name: largest.size} == before


@pytest.mark.slow
def test_only_what_a_known_book_lacks_is_returned(reviews, book):
    known = Codebook(code for code in book if not re.match("Parking|Refunds", code.name))
    assert first_words(toolkit.discover(reviews, "text", MATCHER, known=known)) == {
        "Parking",
        "Refunds",
    }


@pytest.mark.slow
def test_markup_letters_masks_and_non_answers_make_no_theme(reviews):
    letter = (
        '<div style="color: rgb(0, 0, 0)">Hello,<br><br>{} Order XXXX XXXX, ann@example.com.<br>'
        "<br>Kind regards,<br>Ann</div>"
    )
    texts = [*map(letter.format, reviews["text"].dropna()), *["n/a", "Nothing", "idk"] * 30]
    book = toolkit.discover(pd.DataFrame({"text": texts}), "text", MATCHER, size=6)
    assert len(book) == 6
    assert first_words(book) <= THEMES
    assert not re.search("example.com|rgb|xxxx|hello|regards", book.frame.to_csv().lower())


@pytest.mark.slow
def test_examples_are_masked_and_withheld_when_their_column_is_not_sent(reviews, provider):
    is_private = reviews["text"].str.contains("[Pp]ark", na=False)
    table = pd.DataFrame(
        {
            "open": reviews["text"].mask(is_private),
            "private": reviews["text"].where(is_private).str.replace(".", " (ann@example.com)."),
        }
    )
    book = toolkit.discover(table, ["open", "private"], MATCHER)
    parking = book["Parking"]
    assert parking.examples_from == parking.definition_from == ("private",)
    assert "example.com" not in book.frame.to_csv()
    provider.script = lambda request: {"code": "Parking"}
    with pytest.warns(ToolkitWarning, match="taken from 'private'"):
        toolkit.Analysis(book, "open", model=provider.model()).run(table.dropna(subset="open")[:1])
    sent = provider.requests[-1].prompt
    assert not any(text in sent for text in [*parking.examples, parking.definition])


@pytest.mark.slow
def test_a_table_in_another_language():
    text = """Доставка опоздала на неделю. Доставку жду до сих пор. Доставку переносили два раза.
    Доставка посылки заняла вечность. Посылка пришла через десять дней. Цена слишком высокая.
    Цена не оправдана, очень дорого. В других местах цена ниже. Это просто дорого. Цена выросла.
    Персонал был очень вежливым. Персонал в магазине мне помог. Продавщица была милой и терпеливой.
    Персонал хорошо консультирует. Спасибо приветливому персоналу"""
    book = toolkit.discover(pd.DataFrame({"text": text.split(".")}), "text", MATCHER)
    assert set(book.names) == {"Доставка", "Персонал", "Цена"}


@pytest.mark.parametrize(
    ("language", "text", "word"),
    [
        ("es", "El personal es amable y servicial", "servicial"),
        ("ru", "Персонал вежливый и отзывчивый", "отзывчивый"),
        ("fr", "J'ai aimé l'emplacement", "emplacement"),
        ("ja", "スタッフは親切で、朝食も良かったです", "朝食"),
        ("th", "พนักงานบริการดีและห้องสะอาด", "พนักงาน"),
        ("zh", "早餐很好吃，房间很干净", "房间"),
    ],
)
def test_terms_are_whole_words(language, text, word):
    assert word in [term.text for term in terms_in([text], [language])]


def test_the_thesaurus_knows_forms_phrases_and_themes():
    assert topic_of("Dirty").name == "cleanliness"
    assert topic_of("outer packaging").name == "packaging"
    assert topic_of("refund").name == "refunds"
    assert topic_of("internet").theme == topic_of("wi-fi").theme
    assert topic_of("return") is topic_of("services") is topic_of("flight") is None


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["red", "blue"] * 20, {}, "2 different texts"),
        ([None] * 20, {}, "0 different texts"),
        (list("abcdefghijkl"), {"size": 0}, "size"),
        (list("abcdefghijkl"), {"known": ["price"]}, "known"),
        (list("abcdefghijkl"), {"seed": "x"}, "seed"),
        (list("abcdefghijkl"), {"model": None}, "model"),
    ],
)
def test_bad_input_is_refused(texts, options, message):
    with pytest.raises(ToolkitError, match=message):
        toolkit.discover(
            pd.DataFrame({"text": texts}), "text", **{"model": "local:match"} | options
        )


def test_a_column_of_numbers_has_no_themes():
    with pytest.warns(ToolkitWarning, match="No theme"):
        book = toolkit.discover(pd.DataFrame({"id": range(50)}), "id", model="local:match")
    with pytest.raises(ToolkitError, match="at least one code"):
        book.preset()
    assert Codebook(["price", *book]).names == ["price"]


@pytest.mark.slow
def test_no_topic_is_in_two_names_and_an_ordinal_is_no_theme(book):
    topics = [topic_of(part) for name in book.names for part in name.split(" and ")]
    assert len({*filter(None, topics)}) == len([*filter(None, topics)])
    assert "Second" not in book.names
