import time

import pytest

import toolkit
from toolkit import store
from toolkit.files import home


def fill(count):
    answers = store.user_store().answers()
    for number in range(count):
        answers.put(str(number), {"answer": "x" * 1000})
    return answers


def test_size_counts_answers_and_runs(echo, rows):
    echo().run(rows(3))
    size = store.size()
    assert (size.answers, size.runs, size.cap_mb) == (3, 1, None)
    assert size.megabytes > 0


def test_pruning_to_a_size_drops_the_oldest():
    answers = fill(2000)
    assert store.prune(max_mb=1).megabytes <= 1
    assert answers.get("0") is None
    assert answers.get("1999") is not None


def test_pruning_by_age_spares_what_is_newer(echo, rows, monkeypatch):
    echo().run(rows(3))
    assert store.prune(older_than_days=1).answers == 3
    later = time.time() + 2 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    size = store.prune(older_than_days=1)
    assert (size.answers, size.runs) == (0, 0)


def test_a_cap_is_kept_after_every_run(echo, rows):
    store.cap(1)
    fill(2000).close()
    echo().run(rows(1))
    assert store.size().megabytes <= 1
    assert echo().estimate(rows(1)).requests == 0


def test_deleting_a_run_keeps_its_answers(echo, rows):
    run_id = echo().run(rows(2)).run_id
    store.delete_run(run_id)
    assert (len(toolkit.history()), store.size().answers) == (0, 2)
    with pytest.raises(toolkit.ToolkitError, match="Unknown run"):
        toolkit.open_run(run_id)


def test_a_damaged_run_is_named_and_hides_no_other(echo, rows):
    damaged, whole = (echo().run(rows(count)).run_id for count in (1, 2))
    (home() / "runs" / f"{damaged}.jsonl.gz").write_bytes(b"not gzip")
    assert toolkit.history()["run_id"].tolist() == [whole]
    with pytest.raises(toolkit.ToolkitError, match="is damaged"):
        toolkit.open_run(damaged)


def test_a_newer_cache_is_refused():
    store.user_store().answers().put("format", {"format": 2})
    with pytest.raises(toolkit.ToolkitError, match="Upgrade Rowsight"):
        store.user_store().answers()
