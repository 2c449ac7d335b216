"""The HTTP connection to one provider. The key is sent only there, and hidden in every reply."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx2
import numpy as np

from toolkit.config import scrub
from toolkit.errors import ToolkitError, within
from toolkit.models import local, replies
from toolkit.models.meter import Meter
from toolkit.models.model import AZURE, Model
from toolkit.models.prices import embedding_prices
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.network import NO_PROXY_FOR_LOOPBACK
from toolkit.version import __version__
from toolkit.waiting import in_thread, off_loop

FIRST_WAIT = 1.0  # seconds between two looks at a batch, or two tries; it grows to a minute
EMBEDDED_BYTES = 8000  # no token is shorter than a byte, and an input may have 8,192 tokens

_DEPLOYMENT = re.compile("(?<=/openai)/deployments/.*")
_Value = TypeVar("_Value")


def _usual_headers(model: Model, http: httpx2.AsyncClient) -> dict[str, str]:
    """The default headers. Those set by OPENAI_* variables go only to the default address."""
    if not model.is_ambient:
        return {"Accept": "application/json", "User-Agent": f"rowsight/{__version__}"}
    import openai

    headers = openai.AsyncOpenAI(api_key="unused", http_client=http).default_headers
    return {k: v for k, v in headers.items() if isinstance(v, str) and k != "Content-Type"}


class Connection:
    """A connection to a model's endpoint. For the embedded model, making one starts its server.

    It uses the openai SDK's HTTP client directly. The rest of the SDK would retry and parse errors,
    which we do ourselves, and would take a quarter of the CPU time of each row.

    Attributes:
        reached: Whether any reply has come.
    """

    def __init__(self, model: Model) -> None:
        import openai  # slow to import, and not needed by the matcher

        self.model = model
        self.reached = False
        server = local.serve(model.name) if model.is_local else None
        self._keys = deque([server.api_key if server else model.key() or "no-key"], maxlen=512)
        self._base, _, self._query = (server.base_url if server else model.address).partition("?")
        try:
            self._http = openai.DefaultAioHttpClient(
                trust_env=not server,
                mounts=NO_PROXY_FOR_LOOPBACK,
                follow_redirects=False,  # or rows would go to an address that the user never named
                timeout=httpx2.Timeout(None, connect=10),
            )
            self._http.headers.update(_usual_headers(model, self._http))
        except Exception as error:  # a bad address, SSL_CERT_FILE or proxy variable
            raise self._network_fault(error) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *ending: object) -> None:
        await self._http.aclose()

    async def send(self, method: str, path: str, **settings: Any) -> httpx2.Response:
        """Return the reply, whatever its status, with keys hidden. Raise `Fault` if none comes."""
        headers = await self._key_headers()
        if "content" in settings:
            headers["Content-Type"] = "application/json"
        # At Azure, only chats belong to the deployment in the address.
        base = self._base if "chat/" in path else _DEPLOYMENT.sub("", self._base)
        url = f"{base}/{path}"
        if self._query:
            url += ("&" if "?" in path else "?") + self._query
        try:
            response = await self._http.request(method, url, headers=headers, **settings)
        except Exception as error:  # httpx2 and aiohttp share no base class
            raise self._network_fault(error) from None
        self.reached = True
        text = response.content.decode(errors="replace")
        # A short placeholder, such as "lm-studio", may well be a word of an answer.
        is_answer = response.is_success and '"error"' not in text
        hidden = self._without_keys(text, shortest=20 if is_answer else 7)
        return response if hidden == text else httpx2.Response(response.status_code, text=hidden)

    async def fetch(
        self,
        method: str,
        path: str,
        read: Callable[[Any], _Value],
        *,
        tries: int,
        seconds: float,
        **settings: Any,
    ) -> _Value:
        """Make a request other than a chat, with retries, and return `read` of its reply."""
        for attempt in count(1):
            try:
                async with asyncio.timeout(seconds):  # in Python 3.11, wait_for can lose a cancel
                    response = await self.send(method, path, **settings)
                if response.is_success:
                    return read(response)
                fault = replies.error_fault(response, replies.body_of(response))
            except Fault as failure:
                fault = failure
            except TimeoutError:
                fault = Fault(Kind.TIMEOUT, f"Timed out: no reply in {seconds:g} s.")
            except (ValueError, LookupError, TypeError, AttributeError):
                advice = "Most addresses end in /v1."
                fault = Fault(Kind.GARBLED, f"The reply to /{path} could not be read. {advice}")
            lost = fault.kind is Kind.UNREACHABLE and self.reached
            passing = lost or fault.kind in (Kind.SERVER, Kind.RATE_LIMIT, Kind.TIMEOUT)
            if attempt == tries or not passing:
                break
            await asyncio.sleep(max(retry_delay(attempt), min(fault.wait, 60)))
        raise fault

    async def _key_headers(self) -> dict[str, str]:
        key, address = self._keys[-1], self.model.address
        if renewed := callable(self.model.api_key) and not self.model.is_local:
            try:
                key = str(await off_loop(self.model.key))
            except ToolkitError as error:
                raise Fault(Kind.FATAL, str(error)) from None
            if key not in self._keys:
                self._keys.append(key)
        headers = {"Authorization": f"Bearer {key}"}
        if AZURE.search(address) and not renewed and not key.startswith("eyJ"):  # no Entra token
            headers["api-key"] = key
        if urlsplit(address).hostname == "api.anthropic.com":
            headers |= {"x-api-key": key, "anthropic-version": "2023-06-01"}
        return headers

    def _without_keys(self, text: str, shortest: int = 7) -> str:
        for key in (key for key in self._keys if len(key) >= shortest):
            text = text.replace(key, "[key]").replace(key.replace("/", r"\/"), "[key]")
        return text

    def _network_fault(self, error: BaseException) -> Fault:
        """Convert a network error into a `Fault` whose message gives the cause and the remedy."""
        import aiohttp

        lost = isinstance(error, httpx2.HTTPError | ConnectionError | TimeoutError)
        address = self.model.address
        while not isinstance(error, aiohttp.ClientError) and error.__cause__:
            error = error.__cause__
        cause = self._without_keys(scrub(error)) or type(error).__name__
        if isinstance(error, aiohttp.ClientSSLError):
            advice = "If your company has its own certificates, set SSL_CERT_FILE to its CA file."
            return Fault(Kind.FATAL, f"No secure connection to {address}: {cause}. {advice}")
        if isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY and NO_PROXY"
        elif isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            cause += ". Check the address, and that the server is running"
        elif lost or isinstance(error, aiohttp.ClientError):
            return Fault(Kind.SERVER, f"The connection was lost before a whole reply came: {cause}")
        else:
            advice = "Check the address, SSL_CERT_FILE and the proxy variables."
            return Fault(Kind.FATAL, f"Cannot call {address}: {cause}. {advice}")
        return Fault(Kind.UNREACHABLE, f"Cannot reach {address}: {cause}.", billed=False)


def retry_delay(number: int) -> float:
    """Return the seconds to wait after `number` failed tries, or polls of a batch's status."""
    return min(60, FIRST_WAIT * 1.5 ** min(number - 1, 50))


def list_models(model: Model) -> list[str]:
    """The names of the models that an endpoint offers.

    Args:
        model: Any model at that endpoint. Its name does not matter.

    Example:
        print(toolkit.models.list_models(toolkit.Model("any")))
    """

    def names(reply: httpx2.Response) -> list[str]:
        return sorted(entry["id"].removeprefix("models/") for entry in reply.json()["data"])

    async def ask() -> list[str]:
        async with Connection(model) as connection:
            return await connection.fetch("get", "models", names, tries=1, seconds=15)

    return list(in_thread(asyncio.run, ask()).result())  # a notebook's thread already has a loop


async def embed(texts: list[str], name: str, model: Model, meter: Meter) -> Any:
    """Embed texts with the model `name` at `model`'s endpoint, in one request, within budget."""
    sent = [text.encode(errors="replace")[:EMBEDDED_BYTES] or b" " for text in texts]
    size = sum(map(len, sent))
    prices = embedding_prices(name, model)
    inputs = [text.decode(errors="ignore") for text in sent]
    body = {"model": name, "input": inputs, "encoding_format": "float"}
    path = f"deployments/{name}/embeddings" if _DEPLOYMENT.search(model.address) else "embeddings"

    def vectors(reply: httpx2.Response) -> Any:
        content = reply.json()
        meter.charge(replies.tokens_of(content) or Tokens(size // 4, 0), prices)
        entries = sorted(content["data"], key=lambda entry: entry.get("index", 0))
        found = np.array([entry["embedding"] for entry in entries], dtype=np.float32)
        one_each = found.ndim == 2 and len(found) == len(texts)
        if not (one_each and found.size and np.isfinite(found).all()):
            raise ValueError
        return found

    seconds = model.timeout or 120
    reserved = await meter.reserve(prices.highest_cost(size, 0) if prices else 0.0)
    meter.usage.requests += 1
    try:
        with within(f"No embeddings from {name!r} at {model.address}"):
            async with Connection(model) as line:
                return await line.fetch("post", path, vectors, tries=5, seconds=seconds, json=body)
    except (asyncio.CancelledError, Fault) as error:
        if not isinstance(error, Fault) or error.kind is Kind.TIMEOUT:  # it may have been served
            meter.charge_unreported(reserved, Tokens(size // 4, 0), prices)
        raise
    finally:
        meter.release(reserved)
