"""What a provider's reply means: the text of an answer, or the true cause of there being none."""

import json
import re
from enum import Enum, auto
from typing import Any, NamedTuple

import httpx2

from toolkit.errors import ToolkitError


class Kind(Enum):
    FATAL = auto()  # no other row would fare better
    BUDGET = auto()
    UNREACHABLE = auto()
    RATE_LIMIT = auto()
    SERVER = auto()
    TIMEOUT = auto()
    GARBLED = auto()
    REJECTED = auto()  # the request, perhaps for one parameter
    DECLINED = auto()  # the content, by the model or a filter
    TOO_LONG = auto()
    CUT_OFF = auto()
    INVALID = auto()  # a whole answer, but not of the shape asked for


class Fault(ToolkitError):
    """Why a call brought no answer.

    `billed` is whether the provider may charge for it, and `wait` the seconds that it asked for.
    """

    wait = 0.0

    def __init__(self, kind: Kind, message: str, *, billed: bool = True, param: str = "") -> None:
        super().__init__(message)
        self.kind, self.param = kind, param
        self.billed = billed and not self.stops_run

    @property
    def stops_run(self) -> bool:
        """Whether the run is to blame, and not the row."""
        return self.kind in (Kind.FATAL, Kind.BUDGET)


class Tokens(NamedTuple):
    """A call's billed tokens. `cached` and `written` are parts of `input`."""

    input: int
    output: int
    cached: int = 0
    written: int = 0


_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded"
    r"|insufficient (balance|credits)|credit balance is too low"
)
_BAD_KEY = re.compile(r"invalid_api_key|api_key_invalid|api key not valid|pass a valid api key")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|model not exist|not a valid model|invalid model"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|maximum context|(prompt|input) is too long|request too large"
    r"|string_above_max_length|exceeds the maximum number of tokens"
)
_FILTERED = re.compile(r"content.filter|content.policy|moderation|flagged")


def body_of(response: httpx2.Response) -> Any:
    """The reply's JSON, or else its text."""
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text.strip()


def tokens_of(body: Any) -> Tokens | None:
    """The usage that a reply reports, if it does."""
    usage = _member(body, "usage")
    prompt = _count(usage, "prompt_tokens")
    if not prompt:
        return None
    # Some providers count hidden reasoning in the total alone.
    output = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - prompt)
    details = _member(usage, "prompt_tokens_details")
    cached = min(prompt, _count(details, "cached_tokens"))
    written = min(prompt - cached, _count(details, "cache_write_tokens"))
    return Tokens(prompt, output, cached, written)


def text_of(status: int, body: Any) -> str:
    """The model's whole answer. Anything less raises its `Fault`."""
    if status != 200:
        raise error_fault(status, body)
    choice = _first(_member(body, "choices"))
    for holder in (_first(body), choice):
        if error := _member(holder, "error"):
            code = str(_member(error, "code"))
            raise error_fault(int(code) if re.fullmatch(r"[45]\d\d", code) else 200, holder)
    if not isinstance(choice, dict):
        raise Fault(Kind.GARBLED, f"The server sent {_described(body)} in place of an answer.")
    return _content(choice)


def error_fault(status: int, body: Any) -> Fault:
    """The fault that an error reply describes."""
    error = _member(_first(body), "error") or _first(body)
    said = _member(error, "message") or _member(error, "detail") or error
    labels = [str(label) for name in ("code", "type") if (label := _member(error, name))]
    kind, meaning = _meaning(status, f"{said} {' '.join(labels)}".lower())
    origin = ", ".join([f"HTTP {status}", *(label for label in labels[:1] if not label.isdigit())])
    return Fault(
        kind,
        f"{meaning} ({origin}): {_described(said)}",
        billed=status == 200 or (status >= 500 and status != 503),
        param=str(_member(error, "param") or ""),
    )


def without_key(message: str, key: str) -> str:
    """Providers quote a rejected key back. Placeholders such as "x" are too short to be one."""
    message = message.replace(key, "[key]") if len(key) > 6 else message
    return message if len(message) <= 600 else f"{message[:600]}..."


def _meaning(status: int, text: str) -> tuple[Kind, str]:
    meanings = (
        (status == 402 or _NO_CREDIT.search(text), Kind.FATAL, "The account has no credit left"),
        (status == 401 or _BAD_KEY.search(text), Kind.FATAL, "The API key was refused; check it"),
        (status == 413 or _TOO_LONG.search(text), Kind.TOO_LONG, "Too long for the model"),
        (status == 429 or "rate_limit" in text, Kind.RATE_LIMIT, "The provider's rate limit"),
        (status < 500 and _FILTERED.search(text), Kind.DECLINED, "Blocked by a content filter"),
        (status == 404 or _NO_MODEL.search(text), Kind.FATAL, "Unknown model or address"),
        (status in (403, 405, 407), Kind.FATAL, "Access was refused"),
        (300 <= status < 400, Kind.FATAL, "The address redirects; give the final one"),
        (status in (200, 408, 409) or status >= 500, Kind.SERVER, "The server failed"),
    )
    found = ((kind, meaning) for applies, kind, meaning in meanings if applies)
    return next(found, (Kind.REJECTED, "The provider rejected the request"))


def _content(choice: dict[str, Any]) -> str:
    message, finish = choice.get("message"), choice.get("finish_reason")
    if refusal := _member(message, "refusal"):
        raise Fault(Kind.DECLINED, f"The model refused: {refusal}")
    if finish == "content_filter":
        raise Fault(Kind.DECLINED, "The answer was blocked by a content filter.")
    if finish == "length":
        advice = "Raise Model(max_tokens=...), or ask for a shorter answer."
        raise Fault(Kind.CUT_OFF, f"The answer was cut off at the length limit. {advice}")
    if finish == "error":
        raise Fault(Kind.SERVER, "The server failed in the middle of the answer.")
    content = _member(message, "content")
    if isinstance(content, list):
        content = "".join(str(_member(part, "text") or "") for part in content)
    if not isinstance(content, str) or not content.strip():
        raise Fault(Kind.GARBLED, "The model's answer was empty.")
    return content


def _described(said: Any) -> str:
    text = " ".join(str(said or "").split())
    if text.startswith("<"):
        return "an HTML page"
    if isinstance(said, dict) and "choices" in said:
        return "an empty list of choices"
    return repr(text) if text else "an empty body"


def _member(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else None


def _first(value: Any) -> Any:
    """Choices come in a list, and so do Gemini's errors."""
    return (value[0] if value else None) if isinstance(value, list) else value


def _count(holder: Any, name: str) -> int:
    value = _member(holder, name)
    return value if isinstance(value, int) and value > 0 else 0
