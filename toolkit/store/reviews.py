"""A person's checks, which no pruning removes."""

from toolkit.store.databases import Database

REVIEWS = Database(
    "reviews",
    [
        "CREATE TABLE checks (field TEXT, cells INTEGER, value TEXT, PRIMARY KEY (field, cells))",
        "CREATE TABLE draws (field TEXT, of_table INTEGER, seed TEXT, size INTEGER,"
        " PRIMARY KEY (field, of_table, seed, size))",
    ],
)
