"""The body of a request, and how it gives way to what a provider refuses."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlsplit

from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind

Messages = list[dict[str, str]]

_LARGEST_OWN_CAP = 16_384


class AnswerShape(Protocol):
    """What a request needs to know of the answer's schema."""

    longest_answer: int

    def wire(self, dialect: str) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Quirks:
    """`format` is a schema dialect or "json_object". `may_cut`: long prompts, in silence."""

    format: str = "strict"
    may_cut: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)


_QUIRKS = {
    "api.openai.com": Quirks(extra={"store": False}),
    "azure.com": Quirks(format="basic"),
    "api.anthropic.com": Quirks(),
    "api.deepseek.com": Quirks(format="json_object"),
    "googleapis.com": Quirks(),
    "openrouter.ai": Quirks(extra={"plugins": [{"id": "context-compression", "enabled": False}]}),
}


def quirks_of(model: Model) -> Quirks:
    if model.is_local:
        return Quirks(format="grammar")
    host = f".{urlsplit(model.address).hostname}"
    known = (quirks for name, quirks in _QUIRKS.items() if host.endswith(f".{name}"))
    return next(known, Quirks(may_cut=True))


class Requests:
    """Builds each request of one run. `version` counts the changes made along the way."""

    def __init__(self, model: Model, shape: AnswerShape | None, *, capped: bool) -> None:
        self.quirks = quirks_of(model)
        self.version = 0
        self._shape = shape
        self._own_cap = capped and model.max_tokens is None
        self._cap_needed = capped
        self.cap = self._first_cap() if self._own_cap else model.max_tokens
        # The old name goes first: who dislikes it says so, while the new one may be ignored.
        self._cap_names = ["max_tokens", "max_completion_tokens"]
        self._settings: dict[str, Any] = {"model": model.name, **self.quirks.extra}
        if model.temperature is not None:
            self._settings["temperature"] = model.temperature
        self._use_format(self.quirks.format if shape else None)

    def body(self, messages: Messages, cap: int | None = None) -> dict[str, Any]:
        body = {**self._settings, "messages": messages}
        if (cap := cap or self.cap) and self._cap_names:
            body[self._cap_names[0]] = cap
        return body

    def most_input_tokens(self, messages: Messages) -> int:
        """A bound, not a guess: no token is shorter than a byte."""
        text = "".join(message["content"] for message in messages)
        return len(text.encode("utf-8", "replace")) + self.schema_size + 16 * len(messages) + 64

    def make_room(self, output_tokens: int) -> None:
        """Keep our own cap well above what answers take, their hidden reasoning included."""
        if self._own_cap and self.cap and 2 * output_tokens > self.cap:
            self.cap = max(self.cap, min(4 * output_tokens, _LARGEST_OWN_CAP))

    def step_down(self, fault: Fault) -> bool:
        """Stop sending what this fault complains of. False if it names nothing of ours."""
        said = f"{fault.param} {fault}".lower()
        steps: dict[str, Callable[[str], bool]] = {
            r"max_(completion_)?tokens": self._rename_cap,
            r"response.format|json.(schema|object|mode)|schema|structured": self._loosen_format,
            r"temperature|store|plugins": self._drop_setting,
        }
        changed = any(re.search(words, said) and step(said) for words, step in steps.items())
        self.version += changed
        return changed

    def _first_cap(self) -> int:
        return min(max(256, self._shape.longest_answer) if self._shape else 2048, 4096)

    def _use_format(self, name: str | None) -> None:
        self._format = name
        self._settings.pop("response_format", None)
        if name == "json_object":
            self._settings["response_format"] = {"type": name}
        elif name and self._shape:
            schema = {"name": "answer", "strict": True, "schema": self._shape.wire(name)}
            self._settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        self.schema_size = len(json.dumps(self._settings.get("response_format", "")))

    def _loosen_format(self, said: str) -> bool:
        if self._format is None or "json_validate_failed" in said:  # that one is about an answer
            return False
        if self._format == "strict" and "invalid schema" in said:
            self._use_format("basic")
        else:
            self._use_format(None if self._format == "json_object" else "json_object")
        return True

    def _rename_cap(self, said: str) -> bool:
        if not (self.cap and self._cap_names):
            return False
        if self._cap_needed and len(self._cap_names) == 1:
            raise Fault(Kind.FATAL, f"The provider takes no output cap, which we need: {said}")
        del self._cap_names[0]
        return True

    def _drop_setting(self, said: str) -> bool:
        optional = self._settings.keys() - {"model", "response_format"}
        named = [name for name in optional if re.search(rf"\b{name}\b", said)]
        for name in named:
            del self._settings[name]
        return bool(named)
