"""Erasing and pruning leave none of a run's words in any file, and spare other runs."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from tests.results.conftest import answered, reviews
from toolkit.files import home
from toolkit.results import run_of

RELEASES = Path(__file__).parent.parent / "release"


def holding(word):
    """The files of the store whose bytes hold a word."""
    files = [path for path in home().rglob("*") if path.is_file()]
    contents = {
        p: gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files
    }
    return sorted(path.name for path, content in contents.items() if word.encode() in content)


def count(file, table):
    with closing(sqlite3.connect(home() / file)) as db:
        return db.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]


@pytest.fixture
def run(provider):
    """Code and review some rows with a codebook. All their words contain `secret`."""
    provider.script = lambda request: {
        "mentions": [{"code": "late", "quote": request.data["text"]}]
    }

    def run(secret, rows=range(30), **settings):
        book = toolkit.Codebook(["lost"]).add(
            "late", f"Parcels late in {secret}", examples=[f"My parcel is in {secret}"]
        )
        table = pd.DataFrame({"text": [f"{secret} parcel {number}" for number in rows]})
        preset = book.preset(quotes=True, question=f"What of the {secret.upper()} depot?")
        analysis = toolkit.Analysis(preset, ["text"], ["text"], model=provider.model(), **settings)
        result = analysis.run(table)
        review = result.review("mentions", size=5)
        for number in range(len(review)):
            review.record(number, "late")
        return result

    return run


def test_erasing_leaves_no_trace_and_spares_other_runs(run):
    other, secret = run("timbuktu"), run("zanzibar")
    choices = {"steps": {"question": secret.analysis.preset.expected_json}}
    toolkit.files.write_text(run_of(secret).store.workbench / "a.json", json.dumps(choices))
    shutil.copytree(home() / "answers", home() / "answers-damaged-20270101-abcd")
    with closing(
        run_of(secret).store.answers()
    ) as open_elsewhere:  # which keeps the write-ahead log
        open_elsewhere.get("anything")
        run("zanzibar", range(30, 32))
        for run_id in toolkit.history()["run_id"][:2]:
            toolkit.store.erase(run_id)
        assert holding("zanzibar") == holding("ZANZIBAR") == holding(secret.run_id) == []
    assert toolkit.history()["run_id"].tolist() == [other.run_id]
    assert toolkit.store.size().answers == 30
    assert toolkit.open_run(other.run_id).evaluate("mentions").checked == 5
    assert run("timbuktu").usage.requests == 0


def test_what_another_run_uses_is_kept(run):
    first, second = run("zanzibar", range(40)), run("zanzibar", range(20))
    checked = second.evaluate("mentions").checked
    toolkit.store.erase(first.run_id)
    assert holding("zanzibar parcel 39") == []
    assert toolkit.store.size().answers == 20
    assert second.evaluate("mentions").checked == checked
    toolkit.store.erase(second.run_id)
    assert [count("reviews.sqlite", table) for table in ("entries", "questions", "pools")] == [
        0
    ] * 3


def test_vectors_go_with_the_last_run_that_used_them():
    store = toolkit.store.user_store()
    ids = []
    for keys in ([1, 2], [2, 3]):
        recording = store.for_one_run()
        recording.vectors.put(dict.fromkeys(keys, b"vector"))
        recording.pack_sizes.put(keys, 8)
        result = answered(reviews(10))
        recording.save_run(result.run_id, *run_of(result).stored())
        ids.append(result.run_id)
    store.vectors.put({4: b"left by finding themes"})
    toolkit.store.erase(ids[0])
    assert store.vectors.get([1, 2, 3, 4]).keys() == {2, 3}
    assert store.pack_sizes.get([1, 2, 3]) == [0, 8, 8]
    assert holding("finding themes") == []


@pytest.mark.parametrize("nothing", [{"max_mb": 0}, {"older_than_days": 0}])
def test_pruning_to_nothing_leaves_only_the_checks(run, nothing):
    toolkit.store.delete_run(run("zanzibar").run_id)
    toolkit.store.prune(**nothing)
    assert holding("zanzibar") == []
    assert count("reviews.sqlite", "entries") == 5


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_runs_of_earlier_releases_are_erased_one_by_one(release, tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASES / f"stored-{release}.zip", tmp_path)
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "home"))
    for run_id in toolkit.history()["run_id"]:
        toolkit.store.erase(run_id)
    assert [count("reviews.sqlite", table) for table in ("entries", "questions", "pools")] == [
        0
    ] * 3
    assert count("embeddings.sqlite", "vectors") == count("embeddings.sqlite", "sources") == 0
    # Chats and the naming of themes belong to no run.
    with closing(toolkit.store.user_store().answers()) as answers:
        left = {field for _, entry, _ in answers.entries() for field in entry.get("answer", ())}
    assert left <= {"reply", "name", "definition", "useful"}


def test_an_unknown_run_is_refused(run):
    run("zanzibar")
    with pytest.raises(toolkit.ToolkitError, match="Unknown run"):
        toolkit.store.erase("../settings")
    assert toolkit.store.size().answers == 30
