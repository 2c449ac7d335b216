import os
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import toolkit
from tests.echo import ECHO, until
from tests.provider import KEY
from toolkit.files import home
from toolkit.results import run_of

RUN = """
import pandas as pd, toolkit
preset = toolkit.Preset("Repeat the text.", {"echo": {"type": "string"}})
model = toolkit.Model("mock", concurrency=4)
table = pd.DataFrame({"text": [f"row {number}" for number in range(200)]})
assert toolkit.Analysis(preset, "text", model=model).run(table).counts["done"] == 200
"""


def rewrite_entries(statement, *values):
    with closing(sqlite3.connect(home() / "answers" / "cache.db")) as db, db:
        db.execute(f"UPDATE Cache SET {statement} WHERE key != 'format'", values)


@pytest.mark.parametrize(
    ("change", "paid_again"),
    [
        ({"api_key": "sk-another-key", "timeout": 5, "concurrency": 2, "prices": (1, 1)}, False),
        ({"name": "other"}, True),
        ({"temperature": 0.5}, True),
        ({"max_tokens": 99}, False),
    ],
)
def test_the_key_holds_just_what_can_change_an_answer(provider, echo, rows, change, paid_again):
    echo().run(rows(1))
    usage = echo(model=provider.model(**change)).run(rows(1)).usage
    assert (usage.requests, usage.cache_hits) == (paid_again, not paid_again)


def test_another_prompt_schema_or_language_is_another_question(echo, rows):
    shorter = toolkit.Preset(ECHO.prompt, {"echo": {"type": "string", "max_length": 50}})
    reworded = toolkit.Preset("Say it again.", ECHO.expected_json)
    for change in ({}, {"preset": shorter}, {"preset": reworded}, {"language": "German"}):
        assert echo(**change).run(rows(1)).usage.requests == 1


def test_without_the_cache_nothing_is_read_or_kept(echo, rows):
    echo().run(rows(1))
    assert echo().run(rows(2), cache=False).usage.requests == 2
    assert toolkit.store.size().answers == 1


@pytest.mark.parametrize(
    "entry", ['{"answer": {"echo": 5}, "warnings": []}', "{", "[]", b"\xff", 7]
)
def test_a_damaged_or_invalid_entry_is_a_miss(echo, rows, entry):
    echo().run(rows(1))
    rewrite_entries("value = ?", entry)
    result = echo().run(rows(1))
    assert (result.usage.requests, result.frame["echo"][0]) == (1, "row 0")


def test_a_pickled_entry_is_never_unpickled(echo, rows, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    echo().run(rows(1))
    rewrite_entries("mode = 4, value = ?", pickle.dumps(Trap()))
    assert echo().run(rows(1)).usage.requests == 1
    assert not (tmp_path / "sprung").exists()


def test_the_store_is_private_and_holds_no_key(echo, rows, monkeypatch, tmp_path):
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "new"))
    result = echo().run(rows(2))
    assert os.name == "nt" or home().stat().st_mode & 0o777 == 0o700
    assert KEY not in str(run_of(result).stored()[0])
    assert not any(KEY.encode() in path.read_bytes() for path in home().rglob("*.*"))


def test_a_full_disk_stops_the_run_with_the_answers_in_hand(provider, echo, rows):
    echo().run(rows(1))
    with closing(sqlite3.connect(home() / "answers" / "cache.db")) as db, db:
        db.execute("INSERT INTO Settings VALUES ('sqlite_max_page_count', 1)")
    with pytest.raises(toolkit.RunStopped, match="disk is full") as stop:
        echo(model=provider.model(concurrency=1)).run(rows(500))
    assert 1 < stop.value.result.counts["done"] == len(provider.requests) < 500


def test_after_a_kill_only_calls_in_flight_are_paid_again(ambient, echo, rows):
    ambient.latency = 0.02
    with subprocess.Popen([sys.executable, "-c", RUN]) as process:
        until(lambda: len(ambient.requests) >= 100)
        process.kill()
    ambient.latency = 0
    assert echo().run(rows(200)).frame["echo"].equals(rows(200)["text"])
    assert len(ambient.requests) <= 200 + 4
