"""Builds the body of each chat request, and simplifies it when a provider refuses a part of it."""

import hashlib
import json
import re
from collections import Counter
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from toolkit.models.model import AZURE, Model
from toolkit.models.replies import Fault, Kind
from toolkit.presets import Messages, Schema

_SMALLEST_OWN_CAP, _LARGEST_OWN_CAP = 256, 16_384

# The ways to ask for JSON, from the most exact down. All but the last two are schema dialects.
JSON_OBJECT, NO_FORMAT = "json_object", "none"
_FORMATS = ("strict", "basic", "types", JSON_OBJECT, NO_FORMAT)
_ABOUT_FORMAT = re.compile(r"response.format|json.(object|mode)|schema|structured|grammar")
_ABOUT_KEYWORDS = re.compile(
    r"invalid schema|too (large|many|complex)|m(in|ax)(imum|.?items)|\b(enum|pattern|propert)"
)
_MOST_FUTILE_SEARCHES = 2

_GPT_VERSION = re.compile(r"\bgpt-(\d)(?:\.(\d+))?(?![\d.])")
_FIRST_WITH_BREAKPOINTS = (5, 6)


class _Host(NamedTuple):
    """The JSON formats and extra settings to use with one known hosted provider.

    These providers refuse a prompt that is too long, and never shorten it silently.
    """

    formats: tuple[str, ...] = _FORMATS
    settings: dict[str, Any] | None = None


_HOSTS = {
    "api.openai.com": _Host(settings={"store": False}),
    "api.anthropic.com": _Host(formats=("basic", "types", NO_FORMAT)),
    "api.deepseek.com": _Host(formats=(JSON_OBJECT, NO_FORMAT)),
    "api.groq.com": _Host(),
    "azure.com": _Host(),
    "googleapis.com": _Host(),
    "openrouter.ai": _Host(settings={"plugins": [{"id": "context-compression", "enabled": False}]}),
}


class Request(NamedTuple):
    """What to ask in one call.

    Attributes:
        messages: The conversation.
        shape: The schema of the answer, or None for free text.
        retry_of: If this call gives feedback on an invalid answer, the first call's messages.
    """

    messages: Messages
    shape: Schema | None = None
    retry_of: Messages | None = None

    @property
    def text(self) -> str:
        return "\n".join(message["content"] for message in self.messages)


class RequestBuilder:
    """Builds the requests of one run, and remembers what the provider has refused.

    Args:
        model: The model to ask.
        capped: Whether every request needs a cap on its output, as it does under a budget.

    Attributes:
        version: Grows whenever later requests will differ from earlier ones.
        may_be_cut: Whether the server might drop part of a long prompt without saying so.
    """

    def __init__(self, model: Model, *, capped: bool) -> None:
        hostname = f".{urlsplit(model.address).hostname}"
        host = next((_HOSTS[name] for name in _HOSTS if hostname.endswith(f".{name}")), None)
        self.may_be_cut, self.version = host is None and not model.is_local, 0
        host = host or _Host()
        self._model, self._cap_needed, self._affordable = model, capped, inf
        self._own_caps: dict[int, int] = {}
        # The old name goes first: a provider that dislikes it says so, but may ignore the new one.
        self._cap_names = ["max_tokens", "max_completion_tokens"]
        self._optional = dict(host.settings or {})
        if model.temperature is not None:
            self._optional["temperature"] = model.temperature
        self._formats = list(host.formats)
        if model.is_local:
            self._formats = ["grammar", JSON_OBJECT, NO_FORMAT]
        elif AZURE.search(hostname):
            self._formats.remove("strict")
        self._search = _FormatSearch()
        self._breakpoint = _BreakpointSupport(model.name)

    def cap(self, shape: Schema | None) -> int | None:
        """Return the limit on output tokens to send with a request, or None to send no limit.

        This is the user's `max_tokens` if it is set. Otherwise, if a limit is required, as under a
        budget, one is chosen to suit the answer schema `shape`.
        """
        if self._model.max_tokens or not self._cap_needed:
            return self._model.max_tokens
        first = _first_cap(shape)
        return int(min(self._own_caps.get(first, first), self._affordable))

    def raise_cap(self, shape: Schema | None, output_tokens: int) -> None:
        """Raise our automatic limit on output tokens, if an answer used more than half of it.

        `output_tokens` is what that answer used, hidden reasoning included.
        """
        if (cap := self.cap(shape)) and 2 * output_tokens > cap:
            self._own_caps[_first_cap(shape)] = max(cap, min(4 * output_tokens, _LARGEST_OWN_CAP))

    def format_for(self, shape: Schema | None) -> str:
        """Return how the next request will ask for JSON, such as "strict" or "json_object"."""
        if shape is None:
            return NO_FORMAT
        return self._formats[min(self._search.steps[shape], len(self._formats) - 1)]

    def body(self, request: Request, cap: int | None = None) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model.name, **self._optional}
        body |= _with_cache_breakpoint(request) if self._breakpoint.is_sent else {}
        body |= self._model.extra or {}
        if response_format := self._response_format(request.shape):
            body["response_format"] = response_format
        if cap and self._cap_names:
            body[self._cap_names[0]] = cap
        body.setdefault("messages", request.messages)
        return body

    def input_bytes(self, request: Request) -> int:
        schema = json.dumps(self._response_format(request.shape) or "")
        return len(request.text.encode("utf-8", "replace")) + len(schema)

    def note_answer(
        self, sent: dict[str, Any], shape: Schema | None, format_used: str, model_name: object
    ) -> None:
        """Remember which JSON format and prompt-caching settings the provider has accepted.

        `model_name` comes from the reply, and reveals which model an Azure deployment runs.
        """
        if shape and format_used in self._formats:
            self._search.finish(shape, self._formats.index(format_used))
        self._breakpoint.note_answer(_has_breakpoint(sent), str(model_name))

    def step_down(self, fault: Fault, sent: dict[str, Any], shape: Schema | None) -> bool:
        """Adjust later requests to avoid the error `fault`, with which the provider refused `sent`.

        For example, an unsupported setting is dropped, or JSON is requested in a simpler way.
        Returns True if something was changed, and False if there is nothing left to try.
        """
        said = str(fault).lower()
        if affordable := re.search(r"can only afford (\d+)", said):
            self._afford(int(affordable[1]), fault)
        elif re.search("max_(completion_)?tokens", said) and sent.keys() & self._cap_names:
            if self._cap_needed and len(self._cap_names) == 1:
                raise Fault(Kind.FATAL, f"The provider accepts no limit on output tokens. {fault}")
            del self._cap_names[0]
        elif self._breakpoint.is_sent and "prompt_cache" in said:
            self._breakpoint.support = _Support.REFUSED
        elif "response_format" in sent and _ABOUT_FORMAT.search(said):
            self._drop_format(self.format_for(shape), said)
        elif named := _named_in(said, self._optional):
            self._optional = {k: v for k, v in self._optional.items() if k not in named}
        elif not self._guess_the_cause(fault, shape):
            return False
        self.version += 1
        return True

    def _response_format(self, shape: Schema | None) -> dict[str, Any] | None:
        chosen = self.format_for(shape)
        if shape is None or chosen == NO_FORMAT:
            return None
        if chosen == JSON_OBJECT:
            return {"type": JSON_OBJECT}
        schema = {"name": "answer", "strict": True, "schema": shape.wire(chosen)}
        return {"type": "json_schema", "json_schema": schema}

    def _drop_format(self, refused: str, said: str) -> None:
        """Stop using a JSON format that the provider refused with the message `said`.

        If the message is about a schema keyword, simpler schemas are tried next. Otherwise no
        schema is sent from now on.
        """
        simpler = self._formats[self._formats.index(refused) + 1 :] or [NO_FORMAT]
        if not _ABOUT_KEYWORDS.search(said):
            simpler = [name for name in simpler if name in (JSON_OBJECT, NO_FORMAT)]
        self._formats = simpler
        self._search = _FormatSearch()

    def _guess_the_cause(self, fault: Fault, shape: Schema | None) -> bool:
        """Simplify later requests, after the provider refused one without saying why.

        Gemini, for example, refuses a large schema with a bare HTTP 400. The marker for prompt
        caching is left out first, and then simpler ways to ask for JSON are tried. Returns False if
        nothing is left to try.
        """
        if fault.status not in (400, 422) or _named_in(str(fault).lower(), self._model.extra or {}):
            return False
        if self._breakpoint.support is _Support.EXPECTED:
            self._breakpoint.support = _Support.DOUBTED
            return True
        if shape and fault.status == 400 and self._search.advance(shape, len(self._formats)):
            return True
        if self._breakpoint.support is _Support.DOUBTED:  # leaving it out did not help
            self._breakpoint.support = _Support.EXPECTED
        return False

    def _afford(self, tokens: int, fault: Fault) -> None:
        """Limit answers to the `tokens` that the account's credit covers, or stop the run.

        OpenRouter refuses a request unless the credit covers the longest answer that it allows.
        """
        if self._model.max_tokens or not _SMALLEST_OWN_CAP <= tokens < self._affordable:
            raise Fault(Kind.FATAL, str(fault))
        self._cap_needed, self._affordable = True, tokens


class _FormatSearch:
    """Tracks which way of asking for JSON to try next, when a provider refuses without a reason.

    The formats are ordered from strictest to simplest, and `steps` holds each schema's current
    position in that order. If even the simplest is refused, the cause was probably the row and not
    the format, so the schema returns to the strictest.
    """

    def __init__(self) -> None:
        self.steps = Counter[Schema]()
        self._answered: set[Schema] = set()
        self._futile = 0

    def advance(self, shape: Schema, formats: int) -> bool:
        """Move the schema `shape` on to the next simpler way of asking for JSON, and return True.

        `formats` is the number of ways that exist. Returns False if all have been tried, if one has
        already worked for this schema, or if too many such searches have failed.
        """
        if shape in self._answered or self._futile >= _MOST_FUTILE_SEARCHES:
            return False
        self.steps[shape] = (self.steps[shape] + 1) % formats
        self._futile += self.steps[shape] == 0
        return self.steps[shape] > 0

    def finish(self, shape: Schema, steps: int) -> None:
        """Record that the format at position `steps` in the list worked for this schema.

        If several formats have worked, the strictest is kept.
        """
        self.steps[shape] = min(steps, self.steps[shape]) if shape in self._answered else steps
        self._answered.add(shape)


class _Support(Enum):
    UNKNOWN = auto()  # the model's name does not say, as with an Azure deployment
    EXPECTED = auto()
    PROVEN = auto()
    DOUBTED = auto()  # a request with a breakpoint was refused, with no reason given
    REFUSED = auto()


class _BreakpointSupport:
    """Tracks whether the endpoint accepts a marker that says where prompt caching should end."""

    def __init__(self, model_name: str) -> None:
        self.support = _Support.UNKNOWN
        self.note_answer(False, model_name)

    @property
    def is_sent(self) -> bool:
        return self.support in (_Support.EXPECTED, _Support.PROVEN)

    def note_answer(self, had_breakpoint: bool, model_name: str) -> None:
        if had_breakpoint:
            self.support = _Support.PROVEN
        elif self.support is _Support.UNKNOWN and _takes_cache_breakpoints(model_name):
            self.support = _Support.EXPECTED


def _has_breakpoint(sent: dict[str, Any]) -> bool:
    return any(isinstance(message["content"], list) for message in sent["messages"])


def _takes_cache_breakpoints(model_name: str) -> bool:
    version = _GPT_VERSION.search(model_name.lower())
    return bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS)


def _with_cache_breakpoint(request: Request) -> dict[str, Any]:
    """Settings that make GPT-5.6 and later cache the system message, and nothing after it.

    By default these models cache the whole prompt, at 1.25 times the price. No other row can
    reuse that, since the prompt ends with the row.
    """
    settings: dict[str, Any] = {"prompt_cache_options": {"mode": "explicit"}}
    if request.messages and request.messages[0]["role"] == "system":
        shared, others = request.messages[0]["content"], request.messages[1:]
        part = {"type": "text", "text": shared, "prompt_cache_breakpoint": {"mode": "explicit"}}
        settings["messages"] = [{"role": "system", "content": [part]}, *others]
        digest = hashlib.sha256(shared.encode("utf-8", "replace")).hexdigest()
        settings["prompt_cache_key"] = digest[:32]  # sends these calls to the same cache
    return settings


def _named_in(said: str, settings: dict[str, Any]) -> list[str]:
    return [name for name in settings if re.search(rf"\b{re.escape(name.lower())}\b", said)]


def _first_cap(shape: Schema | None) -> int:
    return min(max(_SMALLEST_OWN_CAP, shape.longest_answer), 4096) if shape else 2048
