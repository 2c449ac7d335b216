"""The cache as one model and schema see it: its keys, and its answers validated on reading."""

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
    """A question's valid answer, or the true cause of there being none.

    `by` names who answered. `score` is how alike the row is whose answer was reused, or how sure
    the matcher is. `guess` is what a shortcut would have answered, on a row of its random audit.
    """

    answer: dict[str, Any] | None
    warnings: tuple[str, ...] = ()
    error: str = ""
    by: str = "model"
    score: float | None = None
    guess: dict[str, Any] | None = None


class Memory:
    """Without a `schema`, any text is an answer, kept as `{"reply": text}`.

    Without `answers`, nothing is recalled or kept.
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
        entry = self._entry(key)
        if "answer" not in entry:
            return None
        answer, warnings = self._checker.check(entry["answer"]).answer, entry.get("warnings")
        if answer is not None and isinstance(warnings, list):
            return Outcome(answer, tuple(map(str, warnings)))
        if self._answers is not None:
            with suppress(ToolkitError):  # the write of its new answer will report the disk
                self._answers.drop(key)
        return None

    def keep(self, messages: Messages, outcome: Outcome) -> None:
        self._put(messages, {"answer": outcome.answer, "warnings": outcome.warnings})

    def is_too_long(self, messages: Messages) -> bool:
        return any("split" in self._entry(key) for key in self._keys(messages))

    def mark_too_long(self, messages: Messages) -> None:
        self._put(messages, {"split": True})

    def ledger(self) -> Batches:
        """Where the submitted batches of these questions are noted."""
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
        """A key holds the settings as they were written: the output cap, a field's order of keys.

        Neither changes a whole answer. So the store notes how these settings were spelled when it
        first met them, and every other spelling that means the same uses those keys.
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
    """A model's identity as stored keys and fingerprints may hold it."""
    identity = model.identity()
    return identity if model.extra else [*identity[:-1], max_tokens]


def _spelling(model: Model, max_tokens: int | None, expected_json: object) -> str:
    return json.dumps([identity_with_cap(model, max_tokens), expected_json])


def _digest(spelling: str, messages: Messages) -> str:
    return hashlib.sha256((spelling + json.dumps(messages)).encode()).hexdigest()
