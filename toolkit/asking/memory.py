"""The cached answers of one model and schema: how their keys are made, and how they are read."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from toolkit.digests import key_of
from toolkit.errors import ToolkitError
from toolkit.models import Model
from toolkit.presets import Checked, Messages, Schema
from toolkit.store import AnswerCache, Batches, Store, migrations

_ANY_TEXT = {"reply": {"type": "string"}}


class Outcome(NamedTuple):
    """The result for one distinct row or group: a valid answer, or why there is none.

    Attributes:
        by: What gave the answer: "model", "pack" (a request with several rows), "classifier",
            "similar row" or "matcher".
        score: The matcher's confidence, or the similarity of the row whose answer was reused.
        guess: The answer that a cheaper method (a classifier, or reuse of a similar row's answer)
            would have given. It is set only on the random rows that were sent to the model to test
            that method.
    """

    answer: dict[str, Any] | None
    warnings: tuple[str, ...] = ()
    error: str = ""
    by: str = "model"
    score: float | None = None
    guess: dict[str, Any] | None = None


NON_ANSWER = Outcome(None, by="non-answer")  # for a row such as "n/a", which nobody is asked about


class Memory:
    """Reads and writes the cached answers of one model and schema. It validates them on reading.

    Args:
        schema: If None, any text is a valid answer, and is stored as `{"reply": text}`.
        answers: The cache. If None, nothing is read or written.
    """

    def __init__(
        self,
        model: Model,
        schema: Schema | None,
        store: Store,
        answers: AnswerCache | None,
    ) -> None:
        self.store = store
        self._model, self._schema, self._answers = model, schema, answers
        self._checker = schema or Schema(_ANY_TEXT)

    def key(self, messages: Messages) -> str:
        """The key under which the answer to these messages is kept."""
        return _digest(self._spellings[0], messages)

    def read(self, reply: str, cells: list[dict[str, Any]] | None, *, last_try: bool) -> Checked:
        if self._schema is None:
            return self._checker.check({"reply": reply})
        return self._schema.read(reply, cells, last_try)

    def recall(self, messages: Messages) -> Outcome | None:
        return next(filter(None, map(self.at, self._keys(messages))), None)

    def at(self, key: str) -> Outcome | None:
        """Return the answer that is cached under `key`, or None if there is none.

        A cached answer that no longer fits the schema is deleted, and None is returned.
        """
        entry = self._entry(key)
        if "answer" not in entry:
            return None
        answer, warnings = self._checker.check(entry["answer"]).answer, entry.get("warnings")
        if answer is not None and isinstance(warnings, list):
            return Outcome(answer, tuple(map(str, warnings)))
        if self._answers is not None:
            with suppress(ToolkitError):  # a disk error is reported when an answer is saved
                self._answers.drop(key)
        return None

    def keep(self, messages: Messages, outcome: Outcome) -> None:
        self._put(messages, {"answer": outcome.answer, "warnings": outcome.warnings})

    def is_too_long(self, messages: Messages) -> bool:
        return any("split" in self._entry(key) for key in self._keys(messages))

    def mark_too_long(self, messages: Messages) -> None:
        self._put(messages, {"split": True})

    def batch_records(self) -> Batches:
        """The records of the provider batches that were submitted for this model and schema."""
        ledgers = [self.store.batches(key) for key in self._keys([])]
        return next((ledger for ledger in ledgers if ledger.load()), ledgers[0])

    def _keys(self, messages: Messages) -> Iterator[str]:
        return (_digest(spelling, messages) for spelling in self._spellings)

    def _entry(self, key: str) -> dict[str, Any]:
        return {} if self._answers is None else self._answers.get(key) or {}

    def _put(self, messages: Messages, entry: dict[str, Any]) -> None:
        if self._answers is not None:
            self._answers.put(self.key(messages), entry)

    @cached_property
    def _spellings(self) -> list[str]:
        """List the JSON texts of the model's settings and schema from which cache keys are made.

        Equivalent settings can give different JSON, for example with another `max_tokens`, or with
        a field's keys in another order. The store remembers the first JSON text that it saw, so
        that equivalent settings share its cached answers. New answers are stored under the first
        text in the list, and lookups try all of them.
        """
        model, schema = self._model, self._schema
        own = _spelling(model, model.max_tokens, schema and schema.expected_json)
        meaning = key_of(_spelling(model, None, schema and schema.canonical))
        spellings: list[str] = []
        with suppress(ToolkitError):  # a disk error is reported when an answer is saved
            spellings = self.store.spellings.get(meaning)
            if not spellings:
                spellings = [*self._in_past_runs(), own]
                if self._answers is not None and not self._answers.read_only:
                    self.store.spellings.add(meaning, spellings)
                    spellings = self.store.spellings.get(meaning)  # another run may have been first
        return list(dict.fromkeys([*spellings, own]))

    def _in_past_runs(self) -> Iterator[str]:
        model, runs = self._model, self.store.runs
        if self._schema:
            for past in migrations.spellings_in_runs(runs, model.address, model.name, self._schema):
                yield _spelling(model, *past)


def identity_with_cap(model: Model, max_tokens: int | None) -> list[Any]:
    """Return `model.identity()` with `max_tokens` included, as older cache keys have it."""
    identity = model.identity()
    return identity if model.extra else [*identity[:-1], max_tokens]


def _spelling(model: Model, max_tokens: int | None, expected_json: object) -> str:
    return json.dumps([identity_with_cap(model, max_tokens), expected_json])


def _digest(spelling: str, messages: Messages) -> str:
    return hashlib.sha256((spelling + json.dumps(messages)).encode()).hexdigest()
