"""Which model to ask, where, and with which settings."""

import json
import os
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import parse_qs, urlsplit

from toolkit.errors import ToolkitError, check_number
from toolkit.models import local

OPENAI = "https://api.openai.com/v1"
_LEAST = {"temperature": 0, "max_tokens": 1, "timeout": 0.001, "concurrency": 1}


@dataclass(frozen=True)
class Model:
    """A model at an OpenAI-compatible endpoint, or the embedded one (`"local"`).

    `timeout` is in seconds a call, `concurrency` is a ceiling on calls in flight, and `prices`
    are USD per million input and output tokens. The key is never shown or saved.
    """

    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False, compare=False)
    temperature: float | None = 0
    max_tokens: int | None = None
    timeout: float | None = None
    concurrency: int | None = None
    prices: tuple[float, float] | None = None
    extra: dict[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ToolkitError('Name a model, such as "gpt-4.1-mini", or "local" for ours.')
        for name, least in _LEAST.items():
            number = check_number(name, getattr(self, name), least=least, whole=least == 1)
            object.__setattr__(self, name, number)
        object.__setattr__(self, "prices", _checked_prices(self.prices))
        object.__setattr__(self, "base_url", self.base_url and _checked_url(self.base_url))

    @property
    def is_local(self) -> bool:
        return not self.base_url and self.name.partition(":")[0] == "local"

    @property
    def address(self) -> str:
        """Where the rows go."""
        return "local" if self.is_local else self.base_url or _ambient_address()

    @property
    def is_ambient(self) -> bool:
        """Whether this is the one address that the OPENAI_* variables are meant for."""
        return not self.is_local and self.address == _ambient_address()

    def key(self) -> str | None:
        """The key to send, if the endpoint needs one."""
        ambient = os.environ.get("OPENAI_API_KEY") if self.is_ambient else None
        key = (self.api_key or ambient or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ToolkitError("The API key holds characters that no key has. Copy it again.")
        if not key and self.address == OPENAI:
            raise ToolkitError(
                f"The model {self.name!r} needs a key: set OPENAI_API_KEY, or give "
                'toolkit.Model(api_key=...). The model "local" needs none.'
            )
        return key or None

    def identity(self) -> list[Any]:
        """All of this model that can change an answer."""
        where = [local.identity(self.name)] if self.is_local else [self.address, self.name]
        temperature = None if self.temperature is None else float(self.temperature)
        extra = [json.dumps(self.extra, sort_keys=True)] if self.extra else []
        return [*where, temperature, None, *extra]  # stored keys have a place for the output cap

    def to_dict(self) -> dict[str, Any]:
        hidden = ("api_key",) if self.extra else ("api_key", "extra")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in hidden}


def key_from_env(variable: str) -> str:
    """The key in this environment variable."""
    if not os.environ.get(variable):
        # Not named: people paste the key itself here by mistake.
        raise ToolkitError(
            "The environment variable given for the API key is not set. "
            "Give the variable's name, not the key, and set it first."
        )
    return os.environ[variable]


def _ambient_address() -> str:
    return _checked_url(os.environ.get("OPENAI_BASE_URL") or OPENAI)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(str(url).strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ToolkitError("base_url must be a web address, such as http://localhost:11434/v1.")
    # The address is saved with every run, so it may hold nothing secret.
    if parts.username or parts.password or set(parse_qs(parts.query)) - {"api-version"}:
        raise ToolkitError(
            "base_url may hold no user, password or parameter other than api-version. "
            "Give the key as api_key."
        )
    return parts._replace(path=parts.path.rstrip("/"), fragment="").geturl()


def _checked_prices(prices: Any) -> tuple[float, float] | None:
    if prices is None:
        return None
    if not isinstance(prices, tuple | list) or len(prices) != 2 or None in prices:
        raise ToolkitError("prices must be (input, output), in USD per million tokens.")
    for price in prices:
        check_number("A price", price, least=0)
    return float(prices[0]), float(prices[1])
