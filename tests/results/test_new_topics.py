"""New topics are pointed out, and the code that swallowed their rows is not said to rise."""

from itertools import product

import pandas as pd
import pytest

import toolkit
from toolkit import Codebook, ToolkitError, ToolkitWarning
from toolkit.embeddings.encoders import Encoder
from toolkit.results import new_topics

BOOK = {"Delivery": "Parcels and couriers", "Payments": "Paying at the till", "Staff": "The staff"}
SAYINGS = {
    "Delivery": (
        ["My parcel", "The delivery", "Our package", "The courier", "The shipment"],
        ["came late", "never arrived", "was left outside", "got lost", "took a week", "was early"],
    ),
    "Payments": (
        ["My card payment", "The payment", "Paying by card", "The till", "Contactless payment"],
        ["was declined", "failed twice", "was slow", "did not work", "went through", "timed out"],
    ),
    "Staff": (
        ["The assistant", "Your staff", "The manager", "An employee", "The cashier"],
        ["was rude", "ignored me", "was kind", "smiled at us", "knew nothing", "helped a lot"],
    ),
    "new": (
        [
            "My gift voucher",
            "The voucher",
            "Our voucher code",
            "A birthday voucher",
            "That voucher",
        ],
        ["expired", "is invalid", "expired early", "was void", "has expired", "cannot be redeemed"],
    ),
}


def said(topic):
    return [" ".join(parts) for parts in product(*SAYINGS[topic])]


def month(number, *extra):
    ending = {1: ".", 2: "!"}[number]
    texts = [text + ending for topic in (*BOOK, *extra) for text in said(topic)]
    return pd.DataFrame({"text": texts, "month": number, "who": range(len(texts))})


def coded_by_words(request):
    text = request.data["text"]
    topic = next((name for name in BOOK if text[:-1] in said(name)), "Payments")
    return {"code": "Vouchers" if "oucher" in text and "Vouchers" in request.prompt else topic}


@pytest.fixture
def hosted(provider, monkeypatch):
    """An analysis by a hosted model, on a machine where using an encoder is an error."""
    monkeypatch.setattr(Encoder, "encode", lambda *_: pytest.fail("An encoder was used."))
    provider.script = coded_by_words

    def analysis(book=BOOK):
        return toolkit.Analysis(Codebook(book), "text", ["month", "who"], model=provider.model())

    return analysis


def kinds(found):
    return set(found.frame["kind"]) - {"top"}


@pytest.mark.parametrize("rows_at_once", [2000, 20], ids=["few rows", "many rows"])
def test_a_new_topic_is_reported_in_place_of_a_rise(hosted, monkeypatch, rows_at_once):
    monkeypatch.setattr(new_topics, "_ROWS_AT_ONCE", rows_at_once)
    table = pd.concat([month(1), month(2, "new")], ignore_index=True)
    result = hosted().run(table)
    found = result.findings(over="month")
    [new] = found.frame[found.frame["kind"] == "new"].itertuples()
    [code] = found.new_codes
    assert kinds(found) == {"new"}
    assert (new.value, new.figure, new.against) == (code.name, 0.25, 0)
    assert code.name.startswith("Voucher")
    assert (code.size, code.examples_from) == (30, ("text",))
    assert len(code.examples) == 3
    assert all("voucher" in example for example in code.examples)
    assert "A new topic, “Voucher" in str(found)


def test_the_code_seems_to_rise_if_new_topics_are_not_looked_for(hosted):
    more = pd.DataFrame({"text": [f"{text}?" for text in said("new")], "month": 2, "who": 0})
    table = pd.concat([month(1), month(2, "new"), more], ignore_index=True)
    result = hosted().run(table)
    assert kinds(result.findings(over="month")) == {"new"}
    changes = result.findings(over="month", new_topics=False).frame.query("kind == 'change'")
    assert changes.query("figure > against")["value"].tolist() == ["Payments"]


@pytest.mark.parametrize("has_grown", [False, True])
def test_since_an_earlier_run(hosted, has_grown):
    earlier = hosted().run(month(1))
    table = pd.concat([month(1)] * has_grown + [month(2, "new")], ignore_index=True)
    [code] = hosted().run(table).findings(since=earlier).new_codes
    assert code.size == 30


def test_a_topic_that_has_its_code_is_not_new(hosted):
    table = pd.concat([month(1), month(2, "new")], ignore_index=True)
    found = hosted(BOOK | {"Vouchers": ""}).run(table).findings(over="month")
    assert not found.new_codes
    assert "Vouchers" in found.frame.query("kind == 'change'")["value"].tolist()


def test_nothing_is_new_in_like_months_or_from_one_person(hosted):
    table = pd.concat([month(1), month(2, "new")], ignore_index=True)
    table.loc[table["text"].str.contains("voucher"), "who"] = 999
    result = hosted().run(table)
    assert not result.findings(over="month", respondent="who").new_codes
    assert not result.findings(over="month", where={"who": list(range(90))}).new_codes


def test_order_numbers_make_no_topic(hosted):
    numbers = [*range(118800, 118840), *range(995500, 995540)]
    texts = [f"Parcel {number} is late" for number in numbers]
    table = pd.DataFrame({"text": texts, "month": [1] * 40 + [2] * 40, "who": numbers})
    assert not hosted().run(table).findings(over="month").new_codes


def test_a_reopened_run_without_its_text_says_so_if_asked(hosted):
    result = hosted().run(pd.concat([month(1), month(2, "new")], ignore_index=True))
    reopened = toolkit.open_run(result.run_id)
    assert not reopened.findings(over="month").new_codes
    with pytest.warns(ToolkitWarning, match="needs the texts"):
        reopened.findings(over="month", new_topics=True)
    with pytest.raises(ToolkitError, match="True, False or None"):
        reopened.findings(over="month", new_topics="yes")


@pytest.mark.slow
def test_with_the_matcher_an_accepted_topic_is_counted_and_is_new_no_more():
    table = pd.concat([month(1), month(2, "new")], ignore_index=True)
    table["text"] = table["text"].str.replace("voucher", "voucher for ann@example.com")

    def findings(book):
        result = toolkit.Analysis(book, "text", ["month"], model="local:match").run(table)
        return result.findings(over="month")

    [code] = findings(Codebook(BOOK)).new_codes
    assert "example.com" not in repr(code)
    after = findings(Codebook([*Codebook(BOOK), code]))
    assert not after.new_codes
    assert code.name in after.frame.query("kind == 'change'")["value"].tolist()
