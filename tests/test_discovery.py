"""Discovery with the real encoders, on the synthetic reviews, whose nine themes are known."""

import re

import pandas as pd
import pytest

import toolkit
from tests.conftest import ROOT
from toolkit import Codebook, ToolkitError, ToolkitWarning

FILE = ROOT / "data/synthetic_reviews.csv"
THEMES = "staff price queue delivery working refund website parking packaging".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def reviews():
    return toolkit.read_table(FILE)


def themes_in(book):
    return {theme for theme in THEMES if any(theme in name.lower() for name in book.names)}


def test_it_finds_the_themes_whatever_the_order_of_the_rows(reviews):
    book = toolkit.discover(FILE, "text", model="local:match")
    assert themes_in(book) == set(THEMES)
    assert len(book) <= len(THEMES) + 2
    assert book.frame["size"].is_monotonic_decreasing
    for code in book:
        assert code.definition
        assert all(reviews["text"].str.contains(text, regex=False).any() for text in code.examples)
    assert toolkit.discover(reviews[::-1], "text", model="local:match") == book
    for size in (4, 20):
        assert size / 2 < len(toolkit.discover(reviews, "text", "local:match", size=size)) <= size


def test_with_a_known_book_only_new_themes_come(reviews):
    book = toolkit.discover(reviews, "text", model="local:match")
    book.drop(name for name in book.names if re.search("Parking|Refund", name))
    new = toolkit.discover(reviews, "text", model="local:match", known=book)
    assert themes_in(new) == {"parking", "refund"}
    assert len(new) <= 3


GERMAN = """Die Lieferung kam eine Woche zu spät. Auf die Lieferung warte ich immer noch.
Leider wurde die Lieferung zweimal verschoben. Die Lieferung des Pakets dauerte ewig.
Das Paket kam erst nach zehn Tagen. Der Preis ist viel zu hoch. Für den Preis erwarte ich mehr.
Woanders ist der Preis niedriger. Das ist einfach zu teuer. Der Preis wurde schon wieder erhöht.
Das Personal war sehr freundlich. Im Laden hat mir das Personal gut geholfen.
Die Verkäuferin war nett und geduldig. Das Personal berät sehr gut. Danke an das nette Personal."""
RUSSIAN = """Доставка опоздала на неделю. Доставку жду до сих пор. Доставку переносили два раза.
Доставка посылки заняла вечность. Посылка пришла через десять дней. Цена слишком высокая.
Цена не оправдана, очень дорого. В других местах цена ниже. Это просто дорого. Цена опять выросла.
Персонал был очень вежливым. Персонал в магазине мне помог. Продавщица была милой и терпеливой.
Персонал хорошо консультирует. Спасибо приветливому персоналу."""


@pytest.mark.parametrize(
    ("text", "stems"),
    [(GERMAN, ["Liefer", "Person", "Preis"]), (RUSSIAN, ["Достав", "Персон", "Цена"])],
    ids=["German", "Russian"],
)
def test_other_languages(text, stems):
    book = toolkit.discover(pd.DataFrame({"text": text.split(".")}), "text", model="local:match")
    heads = {name.split(",")[0][:6] for name in book.names}
    assert set(stems) <= heads <= {*stems, "Посылк"}


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["yes", "no"] * 20, {}, "2 different texts"),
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
