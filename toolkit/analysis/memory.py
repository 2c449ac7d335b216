"""The cache as one analysis sees it: its keys, and its answers validated again on reading."""

import hashlib
import json
from contextlib import suppress
from typing import Any, NamedTuple

from toolkit.errors import ToolkitError
from toolkit.models import Model
from toolkit.presets import Checked, Schema
from toolkit.store import Answers


class Outcome(NamedTuple):
    """A question's valid answer, or the true cause of there being none.

    `by` names who answered, and `similarity` is that of the row whose answer is reused.
    """

    answer: dict[str, Any] | None
    warnings: tuple[str, ...] = ()
    error: str = ""
    by: str = "model"
    similarity: float | None = None


class Memory:
    """Without `expected_json`, any text is an answer, kept as `{"reply": text}`."""

    def __init__(
        self, model: Model, expected_json: dict[str, Any] | None, *, enabled: bool = True
    ) -> None:
        self.schema = None if expected_json is None else Schema(expected_json)
        self._checker = self.schema or Schema({"reply": {"type": "string"}})
        self._settings = json.dumps([model.identity(), expected_json])
        self.enabled = enabled
        self._answers = Answers() if enabled else None

    def key(self, messages: list[dict[str, str]]) -> str:
        return hashlib.sha256((self._settings + json.dumps(messages)).encode()).hexdigest()

    def read(self, reply: str) -> Checked:
        return self.schema.read(reply) if self.schema else self._checker.check({"reply": reply})

    def recall(self, key: str) -> Outcome | None:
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

    def keep(self, key: str, outcome: Outcome) -> None:
        self._put(key, {"answer": outcome.answer, "warnings": outcome.warnings})

    def is_too_long(self, key: str) -> bool:
        return "split" in self._entry(key)

    def mark_too_long(self, key: str) -> None:
        self._put(key, {"split": True})

    def close(self) -> None:
        """Close this thread's connection. Any later use opens another."""
        if self._answers is not None:
            self._answers.close()

    def _entry(self, key: str) -> dict[str, Any]:
        return {} if self._answers is None else self._answers.get(key) or {}

    def _put(self, key: str, entry: dict[str, Any]) -> None:
        if self._answers is not None:
            self._answers.put(key, entry)
