"""Rebuilding a SQLite file while others do the same."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from toolkit.store.databases import rewrite


def test_two_may_rewrite_one_file_at_once(tmp_path):
    path = tmp_path / "data.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode=WAL")
        db.execute("CREATE TABLE kept AS SELECT randomblob(300000) AS data")
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(rewrite, [path] * 60))
        assert db.execute("SELECT length(data) FROM kept").fetchall() == [(300000,)]
