from functools import partial

import pandas as pd
import pytest

import toolkit
from toolkit.asking import FileTable, Outcome, Selection, make_plan
from toolkit.models import Usage
from toolkit.results import About, result_of, run_of
from toolkit.store import runs, user_store

MOOD = {"mood": {"type": "enum", "values": ["good", "bad", "mixed"]}}
read = partial(pd.read_excel, engine="openpyxl")


def reviews(size=200):
    """Half of the rows are good, three in ten bad, and the rest mixed."""
    truth = (["good"] * 5 + ["bad"] * 3 + ["mixed"] * 2) * (size // 10)
    texts = [f"{mood} review {number}" for number, mood in enumerate(truth)]
    shops = ["north" if number % 200 < 100 else "south" for number in range(size)]
    return pd.DataFrame({"text": texts, "truth": truth, "shop": shops})


def mistaken(text):
    """The model takes every mixed review for a good one."""
    return {"mood": "bad" if "bad" in text else "good"}


def truthful(text):
    return {"mood": text.split()[0]}


def answered(table, answer=mistaken, preset=None, *, rows=None, notes=(), **settings):
    """A saved run in which `answer` gives each text its answer or its outcome."""
    settings = {"columns": ["text"], "passthrough": ["shop"], "model": "any"} | settings
    analysis = toolkit.Analysis(preset or toolkit.Preset("Judge the review.", MOOD), **settings)
    table = table if isinstance(table, pd.DataFrame) else FileTable.read(table)
    plan = make_plan(analysis, table, Selection(**rows or {}))
    given = [answer(payload.cells()[0]["text"]) for payload in plan.payloads]
    outcomes = [each if isinstance(each, Outcome) else Outcome(each) for each in given]
    about = About(
        runs.new_run_id(), "2026-06-01T09:00:00", plan.source, "", "", None, False, notes=[*notes]
    )
    result = result_of(plan, outcomes, about, Usage(), user_store())
    run_of(result).store.runs.save(result.run_id, *run_of(result).stored())
    return result


def check(review, numbers=None, truth=lambda text: text.split()[0]):
    for number in range(len(review)) if numbers is None else numbers:
        if (item := review.item(number)).checked is None:
            review.record(number, truth(item.cells["text"]))
    return review


@pytest.fixture
def table():
    return reviews()


@pytest.fixture
def biased(provider):
    provider.script = lambda request: mistaken(request.data["text"])


@pytest.fixture
def result(table):
    return answered(table)
