"""Discovery with the real encoders, on the synthetic reviews, whose nine themes are known."""

import re

import pandas as pd
import pytest

import toolkit
from tests.conftest import ROOT
from tests.provider import completion, error
from toolkit import Codebook, RunStopped, ToolkitError, ToolkitWarning

FILE = ROOT / "data/synthetic_reviews.csv"
THEMES = "staff price queue delivery working refund website parking packaging".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def reviews():
    return toolkit.read_table(FILE)


def themes_in(book):
    return {theme for theme in THEMES if any(theme in name.lower() for name in book.names)}


def name_by_first_phrase(request):
    data = request.data
    if "phrases" in data:
        name = data["phrases"].split(",")[0]
        is_wanted = name != "staff" or "interest" not in data
        return {"name": f"On {name}", "definition": f"Talk of {name}.", "useful": is_wanted}
    twins = {"On packaging": "On delivery", "On parking": "On refund"}
    return {"codes": [{"code": c, "net": "Shop", "same_as": twins.get(c)} for c in data]}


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


def test_a_language_model_names_them_and_is_paid_once(reviews, provider):
    provider.script = name_by_first_phrase
    model = provider.model(prices=(1, 2))
    book = toolkit.discover(reviews, "text", model, about="complaints")
    assert "On staff" not in book
    assert {"On parking", "On refund"} <= set(book.names)  # too unlike to be twins
    assert book["On queue"].definition == "Talk of queue."
    assert {code.net for code in book} == {"Shop"}
    assert book.usage.requests == len(provider.requests) < 15
    assert toolkit.discover(reviews, "text", model, about="complaints") == book
    assert book.usage.requests == len(provider.requests)


def test_the_budget_holds(reviews, provider):
    provider.script = name_by_first_phrase
    with pytest.raises(RunStopped, match="budget"):
        toolkit.discover(reviews, "text", provider.model(prices=(100, 200)), max_usd=0.01)
    assert not provider.requests


def test_a_discovery_that_stops_tells_what_it_spent(reviews, provider):
    provider.script = lambda r: (
        name_by_first_phrase(r) if "phrases" in r.data else error(401, "No.")
    )
    with pytest.raises(RunStopped, match="key was refused") as stop:
        toolkit.discover(reviews, "text", provider.model(prices=(1, 2)))
    assert stop.value.result.usage.cost_usd > 0
    assert not stop.value.result.names


def test_a_model_that_names_nothing_gives_no_book(reviews, provider):
    provider.script = lambda request: "I think that it is about shops."
    with pytest.raises(RunStopped, match=r"themes got no name\. No valid answer"):
        toolkit.discover(reviews, "text", provider.model())


def test_a_theme_that_the_model_will_not_name_keeps_its_phrases(reviews, provider):
    def script(request):
        is_refused = "parking" in request.data.get("phrases", "parking")
        return completion(None, refusal="No.") if is_refused else name_by_first_phrase(request)

    provider.script = script
    with pytest.warns(ToolkitWarning) as heard:
        book = toolkit.discover(reviews, "text", provider.model())
    said = " ".join(str(warning.message) for warning in heard)
    assert "named by their key phrases. The model refused" in said
    assert "The codes have no nets." in said
    assert {"parking", "staff"} <= themes_in(book)


def test_masked_details_reach_neither_the_model_nor_the_book(reviews, provider):
    provider.script = name_by_first_phrase
    table = pd.DataFrame({"text": reviews["text"].head(120).str.replace(".", " ann@example.com.")})
    book = toolkit.discover(table, "text", provider.model(), redact="text")
    assert provider.requests
    assert "example.com" not in str([r.prompt for r in provider.requests]) + book.frame.to_csv()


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
