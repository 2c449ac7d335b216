"""The body of a request, and how it gives way to what a provider refuses."""

import json
import re
from math import inf
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from toolkit.models.model import AZURE, Model
from toolkit.models.replies import Fault, Kind
from toolkit.presets import Messages, Schema

_SMALLEST_OWN_CAP, _LARGEST_OWN_CAP = 256, 16_384
_ABOUT_FORMAT = r"response.format|json.(object|mode)|schema|structured|grammar"
# Hosts that refuse a long prompt and never cut it, each with the settings that it needs.
_HOSTED: dict[str, dict[str, Any]] = {
    "api.openai.com": {"store": False},
    "api.anthropic.com": {},
    "api.deepseek.com": {},
    "api.groq.com": {},
    "azure.com": {},
    "googleapis.com": {},
    "openrouter.ai": {"plugins": [{"id": "context-compression", "enabled": False}]},
}


class Request(NamedTuple):
    """One question. `retry_of` holds the first try's messages, on a try with feedback."""

    messages: Messages
    shape: Schema | None = None
    retry_of: Messages | None = None

    @property
    def text(self) -> str:
        return "\n".join(message["content"] for message in self.messages)


class Requests:
    """Builds each request of one run. `version` counts the changes made along the way."""

    def __init__(self, model: Model, *, capped: bool) -> None:
        host = f".{urlsplit(model.address).hostname}"
        known = next((name for name in _HOSTED if host.endswith(f".{name}")), "")
        self.may_be_cut, self.version = not (known or model.is_local), 0
        self._model, self._cap_needed, self._affordable = model, capped, inf
        self._own_caps: dict[int, int] = {}
        # The old name goes first: who dislikes it says so, while the new one may be ignored.
        self._cap_names = ["max_tokens", "max_completion_tokens"]
        self._optional = dict(_HOSTED.get(known, {}))
        if model.temperature is not None:
            self._optional["temperature"] = model.temperature
        dialect = "grammar" if model.is_local else "basic" if AZURE.search(host) else "strict"
        self._format: str | None = "json_object" if known == "api.deepseek.com" else dialect

    def cap(self, shape: Schema | None) -> int | None:
        """The user's cap on the output, or ours where one is needed."""
        if self._model.max_tokens or not self._cap_needed:
            return self._model.max_tokens
        first = _first_cap(shape)
        return int(min(self._own_caps.get(first, first), self._affordable))

    def make_room(self, shape: Schema | None, output_tokens: int) -> None:
        """Keep our own cap well above what answers take, their hidden reasoning included."""
        if (cap := self.cap(shape)) and 2 * output_tokens > cap:
            self._own_caps[_first_cap(shape)] = max(cap, min(4 * output_tokens, _LARGEST_OWN_CAP))

    def body(self, request: Request, cap: int | None = None) -> dict[str, Any]:
        body = {"model": self._model.name, **self._optional, **(self._model.extra or {})}
        if request.shape and self._format == "json_object":
            body["response_format"] = {"type": "json_object"}
        elif request.shape and self._format:
            schema = {"name": "answer", "strict": True, "schema": request.shape.wire(self._format)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if cap and self._cap_names:
            body[self._cap_names[0]] = cap
        return body | {"messages": request.messages}

    def input_bytes(self, request: Request) -> int:
        schema = json.dumps(self.body(request).get("response_format", ""))
        return len(request.text.encode("utf-8", "replace")) + len(schema)

    def step_down(self, fault: Fault, sent: dict[str, Any]) -> bool:
        """Stop sending what this fault complains of. False if it names nothing of ours."""
        said = str(fault).lower()
        if affordable := re.search(r"can only afford (\d+)", said):
            self._afford(int(affordable[1]), fault)
        elif re.search("max_(completion_)?tokens", said) and sent.keys() & self._cap_names:
            if self._cap_needed and len(self._cap_names) == 1:
                raise Fault(Kind.FATAL, f"The provider takes no output cap of ours. {fault}")
            del self._cap_names[0]
        elif "response_format" in sent and re.search(_ABOUT_FORMAT, said):
            simpler = self._format == "strict" and re.search("invalid schema|too large", said)
            looser = None if self._format == "json_object" else "json_object"
            self._format = "basic" if simpler else looser
        elif named := [name for name in self._optional if re.search(rf"\b{name}\b", said)]:
            self._optional = {k: v for k, v in self._optional.items() if k not in named}
        else:
            return False
        self.version += 1
        return True

    def _afford(self, tokens: int, fault: Fault) -> None:
        """OpenRouter wants credit for the longest answer that the request allows."""
        if self._model.max_tokens or not _SMALLEST_OWN_CAP <= tokens < self._affordable:
            raise Fault(Kind.FATAL, str(fault))
        self._cap_needed, self._affordable = True, tokens


def _first_cap(shape: Schema | None) -> int:
    return min(max(_SMALLEST_OWN_CAP, shape.longest_answer), 4096) if shape else 2048
