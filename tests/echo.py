"""The simplest analysis, and tables for it."""

import time

import pandas as pd
import pytest

import toolkit

ECHO = toolkit.Preset("Repeat the text.", {"echo": {"type": "string"}})


@pytest.fixture
def echo(provider):
    """Makes an analysis whose answer is the row's own text, so that a misplaced one shows."""
    provider.script = lambda request: {"echo": str(request.data["text"])}

    def make(**settings):
        defaults = {"preset": ECHO, "columns": ["text"], "model": provider.model()}
        return toolkit.Analysis(**defaults | settings)

    return make


@pytest.fixture
def rows():
    return lambda count: pd.DataFrame({"text": [f"row {number}" for number in range(count)]})


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def until_no_call_is_due(job):
    """Wait until none of a job's rows is in a call or in line for one: it is paused, or done."""
    until(lambda: not job._engine.asker._calls)
