"""Reads a provider's reply: the text of the answer, or the reason why there is none."""

import json
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import httpx2

from toolkit.errors import ToolkitError
from toolkit.waiting import retry_after


class Kind(Enum):
    """The reasons why a call can bring no answer."""

    FATAL = auto()  # every other row would fail too, so the run stops
    BUDGET = auto()
    UNREACHABLE = auto()
    RATE_LIMIT = auto()
    SERVER = auto()
    TIMEOUT = auto()
    GARBLED = auto()  # the reply is not a chat completion, or is empty
    DENIED = auto()  # access was refused, for this row or for all
    REJECTED = auto()  # the request is not accepted, perhaps because of one parameter
    DECLINED = auto()  # the model or a content filter refused to answer
    TOO_LONG = auto()
    CUT_OFF = auto()  # the answer reached the cap on output tokens
    INVALID = auto()  # a whole answer, but not of the shape asked for
    COLLECTED = auto()  # another run collected this batch, so the answer may be in the cache


class Fault(ToolkitError):
    """Why a call brought no answer.

    Attributes:
        billed: Whether the provider may charge for the call.
        wait: The seconds that the provider asked us to wait.
        status: The HTTP status, or 0 if there was no reply.
    """

    wait, status = 0.0, 0

    def __init__(self, kind: Kind, *message: object, billed: bool = True) -> None:
        super().__init__(*message)
        self.kind = kind
        self.billed = billed and not self.stops_run

    @property
    def stops_run(self) -> bool:
        """Whether this ends the whole run, and not only one row."""
        return self.kind in (Kind.FATAL, Kind.BUDGET)


class Tokens(NamedTuple):
    """The tokens that a call is billed for.

    Attributes:
        cached: The part of `input` that was read from the provider's prompt cache.
        written: The part of `input` that was written to that cache.
        tier: The service tier that served the call, if the reply names one.
    """

    input: int
    output: int
    cached: int = 0
    written: int = 0
    tier: str | None = None


_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|_spend_limit_exceeded"
    r"|insufficient (balance|credits)|credit balance is too low"
)
_NO_QUOTA = re.compile(r"limit: 0(?![.\d]\d|\d)")
_BAD_KEY = re.compile(
    r"invalid_api_key|api_key_invalid|api key not valid|pass a valid api key"
    r"|no connected db\."  # how LiteLLM refuses a wrong key when it has no database
)
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|model not exist|not a valid model|invalid model"
    r"|model \S+ not found"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|maximum context|(prompt|input) is too long|request too large"
    r"|string_above_max_length|exceeds the maximum number of tokens"
)
_CUT_OFF = re.compile(r"model output limit was reached|max completion tokens reached")
_WAIT = re.compile(r"(?:retrydelay\W+|retry in |try again in )((?:\d+(?:\.\d+)?(?:ms|[smh]))+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_WAS_CUT_OFF = "The answer was cut off. Raise the model's max_tokens, or ask for a shorter one."
_FILTERED = re.compile(r"content.filter|content.policy|moderation|flagged")


def body_of(response: httpx2.Response) -> Any:
    """The reply's JSON, or else its text."""
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text.strip()


def tokens_of(body: Any) -> Tokens | None:
    """The tokens that a reply says were used, or None if it does not say."""
    usage = _member(body, "usage")
    prompt = _count(usage, "prompt_tokens")
    if not prompt:
        return None
    # Some providers count hidden reasoning in the total alone.
    output = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - prompt)
    details = _member(usage, "prompt_tokens_details")
    cached = min(prompt, _count(details, "cached_tokens"))
    written = min(prompt - cached, _count(details, "cache_write_tokens"))
    tier = _member(body, "service_tier")
    return Tokens(prompt, output, cached, written, tier if isinstance(tier, str) else None)


def text_of(response: httpx2.Response, body: Any, *, wants_json: bool) -> str:
    """The text of the model's complete answer. Any other reply raises a `Fault`."""
    choice = _first(_member(body, "choices"))
    error = _member(_first(body), "error") or _member(choice, "error")
    if response.status_code == 200 and not error:
        if isinstance(choice, dict):
            return _content(choice, wants_json)
        raise Fault(Kind.GARBLED, f"The server sent {_described(body)} in place of an answer.")
    fault = error_fault(response, {"error": error} if error else body)
    if _member(error, "code") == "json_validate_failed" and fault.kind is not Kind.CUT_OFF:
        return str(error.get("failed_generation") or "")  # Groq's invalid JSON, to validate
    raise fault


def error_fault(response: httpx2.Response, body: Any) -> Fault:
    """The fault that an error reply describes."""
    error = _member(_first(body), "error") or _first(body)
    said = _member(error, "message") or _member(error, "detail") or error
    if upstream := _member(_member(error, "metadata"), "raw"):  # OpenRouter
        said = f"{said}: {upstream}"
    code, status = str(_member(error, "code") or _member(error, "type") or ""), response.status_code
    if status == 200 and re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    whole = str(error).lower()
    if code == "json_validate_failed":  # the rest is the model's own text
        whole = "".join(_CUT_OFF.findall(whole))
    kind, meaning = _meaning(status, f"{said} {code} {_member(error, 'type')}".lower(), whole)
    labels = (f"HTTP {status}", code, str(_member(error, "param") or ""))
    origin = ", ".join(label for label in labels if label and not label.isdigit())
    # The model may have done the work, if a gateway timed out or the answer broke off.
    served = status in (200, 504, 524) or (response.status_code == 200 and status >= 500)
    billed = served or kind is Kind.CUT_OFF
    fault = Fault(kind, f"{meaning} ({origin}): {_described(said)}", billed=billed)
    fault.status, fault.wait = status, advised_wait(response.headers, whole)
    return fault


def advised_wait(headers: Mapping[str, str], said: str = "") -> float:
    """The seconds that a refusal asks us to wait, in any of the ways that providers say it."""
    if (seconds := retry_after(headers)) > 0:
        return seconds
    if found := _WAIT.search(said):
        return _seconds(found[1])
    for unit in ("requests", "tokens"):
        if headers.get(f"x-ratelimit-remaining-{unit}") == "0":
            # This is the time to a full allowance; some of it comes back much sooner.
            return min(60, _seconds(headers.get(f"x-ratelimit-reset-{unit}", "")))
    return 0


def _seconds(duration: str) -> float:
    parts = re.findall(r"(\d+(?:\.\d+)?)(ms|[smhd])", duration)
    return sum(float(count) * _SECONDS[unit] for count, unit in parts)


def _meaning(status: int, text: str, whole: str) -> tuple[Kind, str]:
    """Classify an error. `text` is its message and code, and `whole` is the entire error object."""
    meanings = (
        (_CUT_OFF.search(whole), Kind.CUT_OFF, _WAS_CUT_OFF.rstrip(".")),
        ("in_flight_budget_exhausted" in whole, Kind.RATE_LIMIT, "Other calls reserve the credit"),
        ("can only afford" in text, Kind.REJECTED, "The account has too little credit"),
        (status == 402 or _NO_CREDIT.search(text), Kind.FATAL, "The account has no credit left"),
        (status == 401 or _BAD_KEY.search(text), Kind.FATAL, "The API key was refused; check it"),
        (status == 429 and _NO_QUOTA.search(text), Kind.FATAL, "You have no quota for this model"),
        (status == 429 and "perday" in whole, Kind.FATAL, "The quota for today is used up"),
        (status == 413 or _TOO_LONG.search(text), Kind.TOO_LONG, "Too long for the model"),
        (status == 429 or "rate_limit" in text, Kind.RATE_LIMIT, "The rate limit was reached"),
        (status < 500 and _FILTERED.search(text), Kind.DECLINED, "Blocked by a content filter"),
        (_NO_MODEL.search(text), Kind.FATAL, "Unknown model"),
        (status in (404, 405), Kind.FATAL, "Unknown model or address; most addresses end in /v1"),
        (status in (403, 451), Kind.DENIED, "Access was refused"),
        (status == 407, Kind.FATAL, "The proxy refused access"),
        (300 <= status < 400, Kind.FATAL, "The address redirects; use the new address"),
        (status in (200, 408, 409) or status >= 500, Kind.SERVER, "The server failed"),
    )
    found = ((kind, meaning) for applies, kind, meaning in meanings if applies)
    return next(found, (Kind.REJECTED, "The provider rejected the request"))


def _content(choice: dict[str, Any], wants_json: bool) -> str:
    message, finish = choice.get("message"), choice.get("finish_reason")
    if refusal := _member(message, "refusal"):
        raise Fault(Kind.DECLINED, f"The model refused: {refusal}")
    if finish == "content_filter":
        raise Fault(Kind.DECLINED, "The answer was blocked by a content filter.")
    if finish == "length":
        raise Fault(Kind.CUT_OFF, _WAS_CUT_OFF)
    if finish == "error":
        raise Fault(Kind.SERVER, "The server failed in the middle of the answer.")
    content = _member(message, "content")
    if isinstance(content, list):
        content = "".join(str(_member(part, "text") or "") for part in content)
    if isinstance(content, str) and content.strip():
        return content
    # LM Studio may put the JSON in the reasoning. If that starts with prose, it is only a draft.
    thought = str(_member(message, "reasoning_content") or _member(message, "reasoning")).strip()
    if wants_json and finish == "stop" and thought.startswith("{"):
        return thought
    raise Fault(Kind.GARBLED, "The model's answer was empty.")


def _described(said: Any) -> str:
    text = " ".join(str(said or "").split())
    if text.startswith("<"):
        return "an HTML page"
    if isinstance(said, dict) and "choices" in said:
        return "an empty list of choices"
    return repr(text[:500]) if text else "an empty body"


def _member(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else None


def _first(value: Any) -> Any:
    """The first item of a list, or any other value as it is. Gemini puts errors in a list."""
    return (value[0] if value else None) if isinstance(value, list) else value


def _count(holder: Any, name: str) -> int:
    value = _member(holder, name)
    return value if isinstance(value, int) and value > 0 else 0
