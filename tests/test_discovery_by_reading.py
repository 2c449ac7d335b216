"""Discovery with a language model, which is scripted."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import toolkit
from tests.provider import completion, error
from tests.reader import THEMES, Reader, step_of
from tests.store.test_erasing import holding
from toolkit import Codebook, RunStopped, ToolkitError, ToolkitWarning
from toolkit.discovery import estimate_discovery

WORDS = ["parcel"] * 4 + ["price"] * 3 + ["clerk"] * 2 + ["lift"]


def remarks(size=40, more=""):
    texts = [f"The {WORDS[number % 10]} upset visitor {number}{more}" for number in range(size)]
    return pd.DataFrame({"text": texts})


def texts_in(provider, step):
    chosen = (request for request in provider.requests if step_of(request) == step)
    return [[row["text"] for row in request.data["texts"]] for request in chosen]


@pytest.fixture
def reader(provider, monkeypatch):
    monkeypatch.delattr("toolkit.embeddings.Embedder.embed")  # no encoder is needed
    return Reader(provider)


@pytest.fixture
def discover(provider, reader):
    model = provider.model(prices=(1, 2))
    return lambda table, columns="text", **options: toolkit.discover(
        table, columns, model, **options
    )


def test_themes_come_with_counted_sizes_and_real_examples_and_are_paid_once(discover, provider):
    table = remarks()
    book = discover(table)
    assert [(code.name, code.size) for code in book] == [
        ("Delivery", 16),
        ("Price", 12),
        ("Staff", 8),
        ("Lifts", 4),  # found only by the second look
    ]
    assert book["Price"].definition == "All talk of Price. Not the rest."
    for word, name in THEMES.items():
        assert len(book[name].examples) == 3 and book[name].net == "Shop"
        assert all(word in text and text in set(table["text"]) for text in book[name].examples)
    assert discover(table[::-1]) == book and book.usage.requests == len(provider.requests)
    assert discover(table, size=2).names == ["Delivery", "Price"]


@pytest.mark.slow
def test_a_large_table_takes_at_most_60_calls_and_is_counted_in_fresh_rows(discover, provider):
    table = pd.concat([remarks(3000), pd.DataFrame({"text": ["The clerk was rude"] * 3000})])
    estimate = estimate_discovery(table, "text", provider.model(prices=(1, 2)))
    book = discover(table)
    assert book.usage.requests <= estimate.requests <= 60
    assert book.usage.cost_usd < estimate.cost_usd[1]
    assert book["Staff"].size == pytest.approx(3600, abs=300)
    first_reading = {text for texts in texts_in(provider, "propose")[:10] for text in texts}
    counted = {text for texts in texts_in(provider, "code") for text in texts}
    assert first_reading & counted <= {"The clerk was rude"}


@pytest.mark.slow
def test_long_rows_fit_a_small_window_and_only_real_passages_are_examples(discover, reader):
    reader.longest, table = 5000, remarks(160, ". And so it went on" * 60)
    book = discover(table)
    assert set(book.names) == set(THEMES.values()) and book.usage.requests <= 60
    for code in book:
        assert code.examples
        assert all(table["text"].str.startswith(text).any() for text in code.examples)
    assert discover(table).usage.requests == 0
    reader.longest = 500
    with pytest.raises(RunStopped, match="Even a short request is too long"):
        discover(remarks())


def test_bad_names_and_a_failed_chunk_do_no_harm(discover, reader):
    def with_bad_names(request, answer):
        first = answer["themes"][0]
        names = ["", " - ", "Other", first["name"].upper(), "Never mentioned"]
        return {
            "themes": [first, *(first | {"name": name} for name in names), *answer["themes"][1:]]
        }

    def refuse_one(request, answer):
        return completion(None, refusal="No.") if len(answer["texts"]) == 10 else answer

    reader.changes = {"propose": with_bad_names, "code": refuse_one}
    with pytest.warns(ToolkitWarning, match="1 of 3 requests to count the themes failed"):
        book = discover(remarks(60))
    assert sorted(book.names) == sorted(THEMES.values())
    assert book.frame["size"].sum() == pytest.approx(60, abs=2)


@pytest.mark.parametrize(
    ("step", "warning"), [("merge", "were not merged"), ("code", "have no sizes or examples")]
)
def test_a_later_step_that_fails_still_gives_a_book(discover, reader, step, warning):
    reader.changes[step] = lambda request, answer: completion(None, refusal="No.")
    with pytest.warns(ToolkitWarning, match=warning):
        assert {"Delivery", "Price", "Staff"} <= set(discover(remarks()).names)
        assert discover(remarks(), size=2).names == ["Delivery", "Price"]


@pytest.mark.parametrize(
    ("definition", "excludes", "expected"),
    [
        ("price", "Not Price", "On the price."),
        ("Cost, " + "fair price, " * 20, "", "On the price."),
        ("What things cost", "Staff", "What things cost."),
        ("What things cost", "Not Staff", "What things cost. Not Staff."),
    ],
)
def test_a_definition_that_says_nothing_is_replaced(
    discover, reader, definition, excludes, expected
):
    written = {"definition": definition, "excludes": excludes}
    reader.changes["merge"] = lambda request, answer: {
        "themes": [theme | written for theme in answer["themes"]]
    }
    assert discover(remarks())["Price"].definition == expected


def test_a_large_theme_that_the_merge_forgets_is_asked_about_again(discover, reader, provider):
    def forget_price(request, answer):
        kept = [theme for theme in answer["themes"] if theme["name"] != "Price"]
        return answer if "covered" in request.data else {"themes": kept}

    reader.changes["merge"] = forget_price
    assert discover(remarks())["Price"].size == 12
    steps = [step_of(request) for request in provider.requests]
    assert steps[:4] == ["propose", "merge", "merge", "code"]
    assert [proposal["name"] for proposal in provider.requests[2].data["proposals"]] == ["Price"]


def test_many_proposals_are_sorted_into_groups(discover, reader, provider):
    def with_synonyms(request, answer):
        synonym = {"definition": "On money", "ids": [1]}
        names = (f"Cost {len(request.data['texts'])}.{number}" for number in range(12))
        return {"themes": [*answer["themes"], *(synonym | {"name": name} for name in names)]}

    def in_one_group(request, answer):
        assert '"group"' in request.prompt
        parts = {"group": ["Price", "Delivery", "Staff"], "name": "Shopping", "definition": ""}
        return {"themes": [answer["themes"][0] | parts]}

    reader.changes = {"propose": with_synonyms, "merge": in_one_group}
    reader.changes["code"] = lambda request, answer: {
        "texts": [entry | {"themes": ["Shopping"]} for entry in answer["texts"]]
    }
    book = discover(remarks(60))
    assert [code.definition for code in book] == ["On the price. Not the rest."]
    assert [*map(step_of, provider.requests)].count("merge") == 1


def test_a_model_that_copies_one_list_from_row_to_row_gives_no_sizes(discover, reader):
    themes = ["Delivery", "Price", "Staff", "other"]
    reader.changes["code"] = lambda request, answer: {
        "texts": [entry | {"themes": themes} for entry in answer["texts"]]
    }
    with pytest.warns(ToolkitWarning, match="39 of 40 rows the same themes as the row before"):
        book = discover(remarks())
    assert [(code.name, code.size) for code in book] == [(name, None) for name in themes[:3]]


def test_a_discovery_that_stops_tells_what_it_spent(discover, reader, provider):
    with pytest.raises(RunStopped, match="budget"):
        discover(remarks(), max_usd=0.001)
    assert not provider.requests
    reader.changes["merge"] = lambda request, answer: error(401, "No.")
    with pytest.raises(RunStopped, match="key was refused") as stop:
        discover(remarks())
    assert stop.value.result.usage.cost_usd > 0
    reader.changes["propose"] = lambda request, answer: "I think that it is about shops."
    with pytest.raises(RunStopped, match=r"to read the rows failed\. No valid answer"):
        discover(remarks(20))


def test_about_known_and_language_steer_it(discover, provider):
    known = Codebook(pd.DataFrame({"code": ["Delivery"], "definition": ["Ask jo@example.org"]}))
    private = toolkit.codebook.Code("Pay", "Low wages", definition_from=("private",))
    book = discover(remarks(), about="faults", known=Codebook([*known, private]), language="Dutch")
    assert sorted(book.names) == ["Lifts", "Price", "Staff"]
    for request in provider.requests:
        assert request.data["interest"] == "faults"
        assert request.data["covered"].items() >= {"Delivery": "Ask [email]", "Pay": ""}.items()
        assert ("free text in Dutch" in request.prompt) == (step_of(request) != "code")


def test_a_model_that_cannot_write_the_language_says_so():
    with pytest.raises(ToolkitError, match="'local' cannot write German"):
        toolkit.discover(remarks(), "text", "local", language="German")
    table = pd.DataFrame({"id": range(12)})
    with pytest.warns(ToolkitWarning) as heard:
        toolkit.discover(table, "id", "local:match", language="German")
    assert "The matcher cannot translate" in str(heard[0].message)


def test_examples_are_masked_carry_their_column_and_are_erased(discover, provider):
    table = pd.DataFrame(
        {
            "bad": [f"The parcel {n} for jo@example.org left zanzibar" for n in range(12)],
            "good": [f"The clerk {n} was <b>kind</b> in zanzibar" for n in range(12)],
        }
    )
    book = discover(table, ["bad", "good"])
    assert "example.org" not in str([r.content for r in provider.requests]) + book.frame.to_csv()
    assert (book["Delivery"].examples_from, book["Staff"].examples_from) == (("bad",), ("good",))
    assert book["Staff"].definition_from == ("bad", "good")
    provider.script = lambda request: None
    result = (
        toolkit.Analysis(book, ["bad", "good"], model=provider.model()).start(table, 2).result()
    )
    assert holding("ZANZIBAR")
    toolkit.store.erase(result.run_id)
    assert holding("ZANZIBAR") == holding("zanzibar") == holding("All talk") == []
    assert toolkit.store.size().answers == 0


def test_a_schema_that_the_provider_refuses_is_tried_once_for_all_chunks(
    discover, reader, provider
):
    def like_gemini(request, answer):
        is_refused = "maxItems" in json.dumps(request.body["response_format"])
        return error(400, "Request contains an invalid argument.") if is_refused else answer

    reader.changes["code"] = like_gemini
    assert len(discover(remarks(75))) == 4
    assert [len(texts) for texts in texts_in(provider, "code")].count(25) == 4


def test_two_at_once_pay_for_no_call_twice(discover, provider):
    provider.latency = 0.1
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(discover, [remarks()] * 2)
    assert first == second
    asked = [json.dumps(request.messages) for request in provider.requests]
    assert len(asked) == len(set(asked))
