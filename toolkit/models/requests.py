"""The body of a request, and how it gives way to what a provider refuses."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind

Messages = list[dict[str, str]]

_LARGEST_OWN_CAP = 16_384


class AnswerShape(Protocol):
    """What a request needs to know of the answer's schema."""

    longest_answer: int

    def wire(self, dialect: str) -> dict[str, Any]: ...


class Request(NamedTuple):
    """One question. `retry_of` holds the first try's messages, on a try with feedback."""

    messages: Messages
    shape: AnswerShape | None = None
    retry_of: Messages | None = None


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

    def __init__(self, model: Model, *, capped: bool) -> None:
        self.quirks = quirks_of(model)
        self.version = 0
        self._users_cap, self._cap_needed = model.max_tokens, capped
        self._own_caps: dict[int, int] = {}
        # The old name goes first: who dislikes it says so, while the new one may be ignored.
        self._cap_names = ["max_tokens", "max_completion_tokens"]
        self._settings: dict[str, Any] = {"model": model.name, **self.quirks.extra}
        if model.temperature is not None:
            self._settings["temperature"] = model.temperature
        self._settings |= model.extra or {}
        self._format: str | None = self.quirks.format

    def cap(self, shape: AnswerShape | None) -> int | None:
        if self._users_cap or not self._cap_needed:
            return self._users_cap
        size = shape.longest_answer if shape else 2048
        return self._own_caps.get(size) or min(max(256, size), 4096)

    def body(self, request: Request, cap: int | None = None) -> dict[str, Any]:
        body = {**self._settings, "messages": request.messages}
        if wanted := self._response_format(request.shape):
            body["response_format"] = wanted
        if cap and self._cap_names:
            body[self._cap_names[0]] = cap
        return body

    def schema_size(self, shape: AnswerShape | None) -> int:
        return len(json.dumps(self._response_format(shape)))

    def most_input_tokens(self, request: Request) -> int:
        """A bound, not a guess: no token is shorter than a byte."""
        text = "".join(message["content"] for message in request.messages)
        size = len(text.encode("utf-8", "replace")) + self.schema_size(request.shape)
        return size + 16 * len(request.messages) + 64

    def make_room(self, shape: AnswerShape | None, output_tokens: int) -> None:
        """Keep our own cap well above what answers take, their hidden reasoning included."""
        if (cap := self.cap(shape)) and 2 * output_tokens > cap:
            size = shape.longest_answer if shape else 2048
            self._own_caps[size] = max(cap, min(4 * output_tokens, _LARGEST_OWN_CAP))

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

    def _response_format(self, shape: AnswerShape | None) -> dict[str, Any] | None:
        if shape is None or self._format is None:
            return None
        if self._format == "json_object":
            return {"type": "json_object"}
        schema = {"name": "answer", "strict": True, "schema": shape.wire(self._format)}
        return {"type": "json_schema", "json_schema": schema}

    def _loosen_format(self, said: str) -> bool:
        if self._format is None or "json_validate_failed" in said:  # that one is about an answer
            return False
        if self._format == "strict" and "invalid schema" in said:
            self._format = "basic"
        else:
            self._format = None if self._format == "json_object" else "json_object"
        return True

    def _rename_cap(self, said: str) -> bool:
        if not (self.cap(None) and self._cap_names):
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
