"""The SDK's client, set up so that a key and its companions go to one address only."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
import httpx2
import openai

from toolkit.errors import ToolkitError
from toolkit.models import local, replies
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind
from toolkit.version import __version__
from toolkit.waiting import in_thread

# The SDK lets some of aiohttp's errors through unwrapped.
NETWORK_ERRORS = (openai.APIConnectionError, aiohttp.ClientError)


class _WithoutAmbientHeaders(openai.AsyncOpenAI):
    """Left alone, the SDK sends the OPENAI_* organisation, project and headers to any address."""

    @property
    def default_headers(self) -> dict[str, Any]:
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"rowsight/{__version__}",
        }


def connect(model: Model) -> openai.AsyncOpenAI:
    """A client with no retries or time-out of its own. It starts the embedded model, if asked."""
    if model.is_local:
        server = local.serve(model.name)
        address, key = server.base_url, server.api_key
    else:
        address, key = model.address, model.key() or "no-key"
    base_url, _, query = address.partition("?")
    return (openai.AsyncOpenAI if model.is_ambient else _WithoutAmbientHeaders)(
        base_url=base_url,
        default_query=dict(parse_qsl(query)),
        api_key=key,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=10),
        # A redirect would carry the rows to an address that the user never named.
        http_client=openai.DefaultAioHttpClient(
            trust_env=not model.is_local, follow_redirects=False
        ),
    )


def network_fault(error: BaseException, address: str) -> Fault:
    """The true cause of a call that got no reply; the SDK calls a reset a time-out."""
    while not isinstance(error, aiohttp.ClientError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, aiohttp.ClientSSLError):
        advice = "If your company has its own certificates, set SSL_CERT_FILE to its CA file."
        return Fault(Kind.FATAL, f"No secure connection to {address}: {error}. {advice}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY and NO_PROXY"
    elif isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        cause = f"{error}. Check the address, and that the server is running"
    else:
        cause = str(error) or type(error).__name__
        return Fault(Kind.SERVER, f"The connection was lost before a whole reply came: {cause}")
    return Fault(Kind.UNREACHABLE, f"Cannot reach {address}: {cause}.", billed=False)


@asynccontextmanager
async def briefly(model: Model, *, garbled: str) -> AsyncIterator[openai.AsyncOpenAI]:
    """A client for one plain request. `garbled` is the error for a reply of the wrong shape."""
    async with connect(model) as sdk:
        try:
            yield sdk
        except openai.APIStatusError as error:
            cause = str(replies.error_fault(error.status_code, replies.body_of(error.response)))
        except NETWORK_ERRORS as error:
            cause = str(network_fault(error, model.address))
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = garbled
        else:
            return
        raise ToolkitError(replies.without_key(cause, sdk.api_key)) from None


def list_models(model: Model) -> list[str]:
    """The names of the models that this model's endpoint offers."""
    # A notebook's own thread already runs a loop.
    return list(in_thread(asyncio.run, _list_models(model)).result())


async def _list_models(model: Model) -> list[str]:
    garbled = f"{model.address} sent no list of models. Most addresses end in /v1."
    async with briefly(model, garbled=garbled) as sdk:
        response = await sdk.get("/models", cast_to=httpx2.Response, options={"timeout": 15})
        return sorted(str(entry["id"]) for entry in response.json()["data"])
