"""Which model to ask, where, and with which settings."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import field, fields
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, JsonValue

from toolkit.config import Number, Whole, must_match, settings_class
from toolkit.errors import ToolkitError
from toolkit.messages import Option, bare
from toolkit.models import local

OPENAI = "https://api.openai.com/v1"
AZURE = re.compile(r"\.(azure\.(com|us|cn)|azure-api\.net)(/|$)|/openai/deployments/|api-version=")

_OURS = {"model", "messages", "response_format", "stream", "max_tokens", "max_completion_tokens"}
_Amount = Annotated[Number, Field(ge=0)]
_Count = Annotated[Whole, Field(ge=1)]


@settings_class
class Model:
    """A model at an OpenAI-compatible endpoint, or one that runs on this machine.

    Args:
        name: The provider's name for the model, or "local" for the small built-in one.
        base_url: The provider's address. By default OPENAI_BASE_URL, or else OpenAI.
        api_key: The key, or a function that gives a fresh token. It is never shown or saved.
        temperature: How much answers may vary. None leaves it to the provider.
        max_tokens: The most tokens in each answer, hidden reasoning included.
        timeout: How many seconds to wait for one call.
        concurrency: The most calls to have in flight at once.
        prices: USD per million (input, output) tokens, in place of the listed ones.
        extra: More settings for the body of each request. They are saved with the run.

    Example:
        toolkit.Model("gpt-5-mini", extra={"reasoning_effort": "low"})
    """

    name: Annotated[str, must_match(r"\s*\S", 'is empty. Name a model: "gpt-4.1-mini", or "local"')]
    base_url: str | None = None
    api_key: str | Callable[[], str] | None = field(default=None, repr=False, compare=False)
    temperature: _Amount | None = 0.0
    max_tokens: _Count | None = None
    timeout: Annotated[Number, Field(gt=0)] | None = None
    concurrency: _Count | None = None
    prices: tuple[_Amount, _Amount] | None = None
    extra: dict[str, JsonValue] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "base_url", self.base_url and _checked_url(self.base_url))
        for key in _OURS.intersection(self.extra or ()):
            raise ToolkitError(
                bare("extra"),
                f" may not set {key!r}, because Rowsight sets it. ",
                "To limit the length of answers, use ",
                Option("max_tokens", python="Model(max_tokens=...)"),
                ".",
            )

    @property
    def is_local(self) -> bool:
        """Whether the model runs inside this process."""
        return not self.base_url and self.name.partition(":")[0] == "local"

    @property
    def address(self) -> str:
        """The address to which rows are sent, or "local"."""
        return "local" if self.is_local else self.base_url or _ambient_address()

    @property
    def is_ambient(self) -> bool:
        """Whether the model is at the default address: OPENAI_BASE_URL, or else OpenAI.

        Environment variables such as OPENAI_API_KEY are sent only to that address.
        """
        return not self.is_local and self.address == _ambient_address()

    def key(self) -> str | None:
        """The key to send, if the endpoint needs one."""
        ambient = os.environ.get("OPENAI_API_KEY") if self.is_ambient else None
        key = _token_from(self.api_key) if callable(self.api_key) else self.api_key
        key = (key or ambient or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ToolkitError("The API key contains invalid characters. Copy it again.")
        if not key and self.address == OPENAI:
            raise ToolkitError(
                f"The model {self.name!r} needs a key: set OPENAI_API_KEY, or use ",
                Option("api_key", python="toolkit.Model(api_key=...)"),
                ". The models that run on this machine need none.",
            )
        return key or None

    def identity(self) -> list[Any]:
        """The settings that can change an answer. They are part of every cache key."""
        where = [local.identity(self.name)] if self.is_local else [self.address, self.name]
        temperature = None if self.temperature is None else float(self.temperature)
        extra = [json.dumps(self.extra, sort_keys=True)] if self.extra else []
        return [*where, temperature, None, *extra]  # None is where old keys had the output cap

    def to_dict(self) -> dict[str, Any]:
        """The settings as plain data, without the key."""
        hidden = ("api_key",) if self.extra else ("api_key", "extra")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in hidden}


def key_from_env(variable: str) -> str:
    """The key in this environment variable."""
    if not os.environ.get(variable):
        # The message leaves the name out, since people paste the key itself here by mistake.
        raise ToolkitError(
            "The environment variable given for the API key is not set. "
            "Give the variable's name, not the key, and set it first."
        )
    return os.environ[variable]


def _token_from(function: Callable[[], object]) -> str:
    try:
        token = function()
    except Exception as error:  # its message may hold a secret
        token = error
    if isinstance(token, str) and token.strip():
        return token
    gave = type(token).__name__
    raise ToolkitError(f"The api_key function gave no token ({gave}). Call it yourself to see why.")


def _ambient_address() -> str:
    return _checked_url(os.environ.get("OPENAI_BASE_URL") or OPENAI)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(str(url).strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ToolkitError(
            bare("base_url"), " must be a web address, such as http://localhost:11434/v1."
        )
    # The address is saved with every run, so it may hold nothing secret.
    if parts.username or parts.password or set(parse_qs(parts.query)) - {"api-version"}:
        raise ToolkitError(
            bare("base_url"),
            " may not contain a user, a password or any parameter but api-version. "
            "Give the key with ",
            bare("api_key"),
            ".",
        )
    path = re.sub(r"/(chat/completions|responses)$", "", parts.path.rstrip("/"))
    if AZURE.search(url) and "azure-api" not in parts.netloc and path in ("", "/openai"):
        path, parts = "/openai/v1", parts._replace(query="")  # no deployment is in the address
    return parts._replace(path=path, fragment="").geturl()
