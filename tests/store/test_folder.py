"""The store as an object: it is the only place written to, and reading leaves it as it is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import toolkit
from toolkit.files import home, write_text

RELEASES = Path(__file__).parent.parent / "release"


def contents(folder):
    """All but SQLite's shared memory, in which even readers leave their marks."""
    paths = [path for path in folder.rglob("*") if not path.name.endswith("-shm")]
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_a_store_that_is_passed_gets_everything(analysis_of, rows, tmp_path):
    store, analysis = toolkit.store.Store(tmp_path / "own"), analysis_of()
    result = analysis.run(rows(5), store=store)
    result.review("mood").record(0, "bad")
    assert analysis.estimate(rows(5), store=store).requests == 0
    assert toolkit.history(store=store)["run_id"].tolist() == [result.run_id]
    assert toolkit.open_run(result.run_id, store=store).evaluate("mood").checked == 1
    assert contents(home()) == {}


def test_reading_an_empty_store_creates_nothing(analysis_of, rows):
    assert (len(toolkit.history()), toolkit.store.size().answers) == (0, 0)
    assert analysis_of().estimate(rows(3)).requests == 3
    assert contents(home()) == {}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_reading_an_older_store_changes_no_byte(release, analysis_of, rows, tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASES / f"stored-{release}.zip", tmp_path)
    monkeypatch.setenv("ROWSIGHT_HOME", str(tmp_path / "home"))
    before = contents(home())
    results = [toolkit.open_run(run_id) for run_id in toolkit.history()["run_id"]]
    finals = [result.final for result in results]
    assert any(
        not final.equals(result.frame) for final, result in zip(finals, results, strict=True)
    )
    assert toolkit.store.size().answers
    analysis_of().estimate(rows(3))
    assert contents(home()) == before
    toolkit.store.user_store().check_database.upgrade()
    assert contents(home()) != before
    assert all(result.final.equals(final) for final, result in zip(finals, results, strict=True))


def test_history_keeps_its_order_in_a_copied_store(echo, rows):
    ids = [echo().run(rows(1)).run_id for _ in range(4)]
    for age, run_id in enumerate(ids):
        os.utime(home() / "runs" / f"{run_id}.jsonl.gz", (1e9 - age, 1e9 - age))
    assert toolkit.history()["run_id"].tolist() == ids[::-1]
    assert toolkit.store.prune(older_than_days=1).runs == 4


def test_the_draft_of_a_killed_export_goes_with_the_next_one(tmp_path):
    script = (
        "import os, sys; from toolkit.files import atomic_write\n"
        "with atomic_write(sys.argv[1]) as draft: draft.touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.txt"], check=False)
    assert len([*tmp_path.glob("*.draft")]) == 1
    (tmp_path / ".mine.draft").touch()
    with toolkit.files.atomic_write(tmp_path / "b.txt") as still_writing:
        still_writing.touch()
        write_text(tmp_path / "a.txt", "done")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.draft", "a.txt", "b.txt"]
