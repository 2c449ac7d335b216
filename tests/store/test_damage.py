from contextlib import closing

import pytest

import toolkit
from toolkit import store
from toolkit.files import home
from toolkit.store.databases import Database

PAGE = 4096


def spoil(path, holding):
    """Overwrite the last page that holds these bytes."""
    content = bytearray(path.read_bytes())
    start = content.rindex(holding) // PAGE * PAGE
    content[start : start + PAGE] = b"\xde" * PAGE
    path.write_bytes(content)


@pytest.mark.parametrize(("holding", "most_lost"), [(b'"row 150"', 40), (b"SQLite format", 300)])
def test_a_damaged_cache_is_set_aside_and_the_run_goes_on(echo, rows, holding, most_lost):
    echo().run(rows(300))
    spoil(home() / "answers" / "cache.db", holding)
    with pytest.warns(toolkit.ToolkitWarning, match="cache was damaged"):
        result = echo().run(rows(300))
    assert result.frame["echo"].equals(rows(300)["text"])
    assert 0 < result.usage.requests <= most_lost
    assert len([*home().glob("answers-damaged-*")]) == 1
    assert echo().run(rows(300)).usage.requests == 0


@pytest.fixture
def notes():
    database = Database(home() / "notes.sqlite", [["CREATE TABLE notes (text TEXT UNIQUE)"]])
    with database.open() as db:
        db.executemany("INSERT INTO notes VALUES (?)", [[f"note {n}."] for n in range(3000)])
    return database


@pytest.mark.parametrize(
    ("damage", "least_kept"),
    [
        (lambda path: spoil(path, b"note 1500."), 2700),
        (lambda path: path.write_bytes(path.read_bytes()[: -3 * PAGE]), 2000),
        (lambda path: path.write_bytes(b"no database at all" * 100), 0),
    ],
)
def test_what_can_be_read_of_a_damaged_database_is_kept(notes, damage, least_kept):
    damage(notes.path)
    damaged = notes.path.read_bytes()
    with pytest.warns(toolkit.ToolkitWarning, match="was damaged"), notes.read() as db:
        assert db.execute("SELECT COUNT(*) FROM notes").fetchone()[0] >= least_kept
    assert notes.path.read_bytes() == damaged
    with pytest.warns(toolkit.ToolkitWarning, match="set aside"), notes.open() as db:
        assert db.execute("SELECT COUNT(*) FROM notes").fetchone()[0] >= least_kept
    assert len([*home().glob("notes-damaged-*.sqlite")]) == 1


def test_a_database_is_migrated_and_a_later_one_refused(notes):
    later = Database(notes.path, [[], ["ALTER TABLE notes ADD COLUMN author TEXT"]])
    with later.open() as db:
        assert db.execute("SELECT COUNT(*), MAX(author) FROM notes").fetchone() == (3000, None)
    with pytest.raises(toolkit.ToolkitError, match="Upgrade Rowsight"), notes.open():
        pass


def test_damaged_claims_cost_a_run_nothing(echo, rows):
    (home() / "claims-1.sqlite").write_bytes(b"no database at all" * 100)
    assert echo().run(rows(3)).counts["done"] == 3


def test_answers_without_a_date_are_never_pruned_early():
    with closing(store.user_store().answers()) as answers:
        answers._cache.set("undated", "{}")
    assert store.prune(older_than_days=1).answers == 1
    assert store.prune(older_than_days=0).answers == 0
