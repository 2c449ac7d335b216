import pandas as pd
import pytest


@pytest.fixture
def table():
    """Half of the rows are good, three in ten bad, and the rest mixed."""
    truth = (["good"] * 5 + ["bad"] * 3 + ["mixed"] * 2) * 20
    texts = [f"{mood} review {number}" for number, mood in enumerate(truth)]
    return pd.DataFrame({"text": texts, "truth": truth, "shop": ["north"] * 100 + ["south"] * 100})


@pytest.fixture
def biased(provider):
    """The model takes every mixed review for a good one."""
    provider.script = lambda request: {"mood": "bad" if "bad" in request.data["text"] else "good"}


@pytest.fixture
def result(analysis_of, table, biased):
    return analysis_of(passthrough=["shop"]).run(table)
