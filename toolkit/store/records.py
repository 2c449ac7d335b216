"""The interfaces for storing runs and checks, and the record types that they use.

A check is a person's confirmation or correction of an answer. The user's store keeps checks in
SQLite, but any object with the methods of `CheckStore` can be used instead.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import pandas as pd

from toolkit.digests import Keys, key_of

Description = dict[str, Any]
Tables = dict[str, pd.DataFrame]


class Passage(NamedTuple):
    """A span of a row's text, from `start` to `end`, and a code (theme) that it may be about."""

    code: Any
    start: int
    end: int


class Entry(NamedTuple):
    """One stored check: a person's value for a row, or their yes or no about a passage.

    Checks form a log, in which the last entry for a row or passage is the one that counts.

    Attributes:
        row: A hash of the row's cells that were sent to the model, which identifies the row.
        value: The answer that the person gave. None withdraws their earlier answer.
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
    """A shuffled list of rows. A review samples answers by showing these rows in order.

    Attributes:
        seed: The random seed with which the rows were shuffled.
        pool: An id for this set of rows. It stays the same if more rows are appended.
        rows: The ids of the rows, in the random order.
        reach: How many of those rows, from the start, the reviewer has checked or skipped.
        population: If these rows are themselves a random sample of a table, that table's row count.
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
    """The interface of a log of checks: people's confirmations and corrections of answers.

    Checks are grouped by question, which here means a prompt together with one answer field.
    """

    def questions(self) -> dict[str, str]:
        """Map each question (a prompt and answer field) that people have checked to a run's id.

        The run is the one in which it was last checked. The newest question comes first.
        """

    def entries(
        self, questions: Collection[str], rows: Collection[int] | None = None
    ) -> list[Entry]:
        """Return people's stored checks of the answers to these questions, oldest first.

        A question is a prompt together with one answer field. If `rows` is given, only the checks
        of the rows with those keys are returned.
        """

    def draws(self, questions: Collection[str]) -> list[Draw]:
        """Return the shuffled row lists from which reviews took their samples, oldest first.

        Only those for `questions` (each a prompt and answer field) are returned. The `reach` of
        each list is the number of its rows that the furthest review has got through.
        """

    def add(
        self, question: str, run_id: str, entries: Iterable[Entry], draws: Iterable[Draw] = ()
    ) -> None:
        """Save people's checks (`entries`) and review samples (`draws`) in one transaction.

        `question` is the prompt and answer field that were checked, in the run `run_id`.
        """
