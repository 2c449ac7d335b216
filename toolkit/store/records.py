"""What a store of runs and a store of checks must offer, and the records that they hold.

The user's store keeps checks in SQLite. Anything with these few methods can take its place.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import pandas as pd

from toolkit.digests import Keys, key_of

Description = dict[str, Any]
Tables = dict[str, pd.DataFrame]


class Passage(NamedTuple):
    """The span `start` to `end` of a row's text, and the code that it was judged against."""

    code: Any
    start: int
    end: int


class Entry(NamedTuple):
    """One stored check: a person's value for a row, or their yes or no about a passage.

    Checks form a log, in which the last entry for a row or passage is the one that counts.

    Attributes:
        row: The digest of the row's sent cells.
        value: The person's value. None withdraws an earlier one.
        made_for: The `Question.text` of the prompt and field that the person was checking.
        export: Identifies the exported file that the value was typed into, if any.
        passage: Set if `value` is a yes or no about one passage and one code, not the whole row.
        made: When it was saved, in Unix time. The store fills this in.
    """

    row: int
    value: Any
    made_for: str
    export: str = ""
    passage: Passage | None = None
    made: float = 0.0


class Draw(NamedTuple):
    """A list of rows (the pool) in random order, from which a review takes its sample.

    Attributes:
        seed: The seed of the order.
        pool: Identifies the draw's rows, and stays the same if more are appended.
        rows: The ids of the rows, in the random order.
        reach: How many of those rows, from the start, the reviewer has checked or skipped.
        population: If the pool was itself a random sample of a table, the size of that table.
    """

    seed: str
    pool: int
    rows: Keys
    reach: int
    population: int | None

    @classmethod
    def of(cls, seed: str, rows: Keys, reach: int = 0, population: int | None = None) -> "Draw":
        return cls(seed, key_of(rows.tobytes().hex(), str(population)), rows, reach, population)


class RunStore(Protocol):
    """Saved runs. A run is a description, which is quick to read, and some tables."""

    def save(
        self, run_id: str, description: Description, tables: Mapping[str, pd.DataFrame]
    ) -> None: ...

    def load(self, run_id: str) -> tuple[Description, Tables]: ...

    def describe(self) -> Iterator[Description]:
        """The description of each readable run, newest first."""


class CheckStore(Protocol):
    """The interface of a log of people's checks, grouped by prompt and field (the question)."""

    def questions(self) -> dict[str, str]:
        """Each question that has checks, newest first, with the id of the run last checked."""

    def entries(
        self, questions: Collection[str], rows: Collection[int] | None = None
    ) -> list[Entry]:
        """Return the stored checks for these questions, oldest first.

        If `rows` is given, only the checks of the rows with those keys are returned.
        """

    def draws(self, questions: Collection[str]) -> list[Draw]:
        """Return the random orders of rows that reviews of these questions used, oldest first.

        Each one's `reach` is the furthest that any review has got through it.
        """

    def add(
        self, question: str, run_id: str, entries: Iterable[Entry], draws: Iterable[Draw] = ()
    ) -> None:
        """Save checks and random samples for a question, in one transaction."""
