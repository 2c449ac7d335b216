"""Send one source's requests, with throttling and retries. Secrets go only to the API's host."""

import json
import logging
import os
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import IO, Any
from urllib.parse import quote, unquote

import httpx2

from toolkit.config import conceal, expand_env, scrub, variables
from toolkit.errors import ToolkitError, warn
from toolkit.network import NO_PROXY_FOR_LOOPBACK
from toolkit.sources.settings import Api, Source
from toolkit.waiting import retry_after

FIRST_PAUSE = 1.0
LONGEST_WAIT = 300
LONGEST_WAIT_FOR_RESET = 3660  # GitHub counts by the hour.
TIMEOUT = 1200
_DROPPED = (httpx2.NetworkError, httpx2.TimeoutException, httpx2.RemoteProtocolError)


class Throttle:
    """Keeps requests `interval` seconds apart, whichever threads send them."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._next_turn = 0.0
        self._lock = threading.RLock()

    def wait(self) -> None:
        while True:
            with self._lock:
                if (left := self._next_turn - time.monotonic()) <= 0:
                    return self.hold()
            time.sleep(left)

    def hold(self, seconds: float = 0) -> None:
        """Delay the next request by `seconds`, or by one interval if that is longer."""
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + max(seconds, self._interval))


# Throttles are shared within the process, so that loading a catalogue twice does not double the
# request rate.
_throttles: dict[tuple[str, str, float], Throttle] = {}


class ApiClient:
    """The HTTP client of one source.

    `url` is the address of the first request. `params` override the source's own parameters, and
    `${NAME}` in them is not replaced by an environment variable.
    """

    def __init__(
        self, api: Api, source: Source, params: Mapping[str, Any], on_bytes: Callable[[int], object]
    ) -> None:
        headers = {"accept": "application/json"}
        for name, value in [*api.default_headers.items(), *source.headers.items()]:
            headers[name.lower()] = json.dumps(value) if isinstance(value, bool) else value
        self.secret_names = variables(f"{headers} {source.endpoint} {source.extract_params}")
        self.url = _first_url(api, source, params)
        self._headers = {name: expand_env(value).strip() for name, value in headers.items()}
        self._throttle = _throttles.setdefault(
            (source.API, api.base_url, api.throttle), Throttle(60 / api.throttle)
        )
        self._on_bytes = on_bytes
        self.http = httpx2.Client(
            timeout=TIMEOUT,
            verify=_tls(os.environ.get("SSL_CERT_FILE")),
            follow_redirects=True,
            mounts=NO_PROXY_FOR_LOOPBACK,
            event_hooks={"request": [self._prepare]},
        )

    def download(self, url: httpx2.URL, file: IO[bytes]) -> httpx2.Response:
        """Request `url` and write the response body to `file`, trying up to three times."""
        for pause in (0, FIRST_PAUSE, 2 * FIRST_PAUSE):
            time.sleep(pause)
            try:
                with self.http.stream("GET", url, extensions={"trace": self._trace}) as response:
                    if response.is_success:
                        file.seek(0)
                        file.truncate()
                        for chunk in response.iter_bytes():
                            self._on_bytes(file.write(chunk))
                        return response
                    fault, asked = _retryable_failure(response)
                    self._throttle.hold(asked)
            except _DROPPED as error:
                fault = f"The connection to {_shown(url)} failed ({error or type(error).__name__})"
            except httpx2.TooManyRedirects:
                raise ToolkitError(
                    f"{_shown(url)} redirects too many times. Check the address."
                ) from None
        raise ToolkitError(f"{fault}. Gave up after 3 attempts; try again later.")

    def _prepare(self, request: httpx2.Request) -> None:
        """Prepare an outgoing request: apply the rate limit, and add the configured headers.

        The headers may hold secrets, so they are added only if the request goes to the API's own
        host. This also runs for each redirect, which would otherwise carry them to another host.
        """
        url, home = request.url, self.url
        if (url.host, url.port) == (home.host, home.port) and url.scheme in (home.scheme, "https"):
            request.headers.update(self._headers)
        elif conceal(str(url), self.secret_names) != str(url):
            raise ToolkitError(
                f"The API points to another host, {_shown(url)}, with a secret in the link, which "
                "was not followed. If you trust that host, make it the API's base_url."
            )
        else:
            request.headers = self.http.build_request("GET", url).headers
        self._throttle.wait()

    def _trace(self, event: str, _: object) -> None:
        # Restart the interval once the request is sent, since connecting can take a while.
        if event.endswith("send_request_headers.complete"):
            self._throttle.hold()


@cache
def _tls(ca_file: str | None) -> ssl.SSLContext:
    """Make the TLS context once, since loading certificates takes longer than most requests."""
    return httpx2.create_ssl_context()


def _first_url(api: Api, source: Source, params: Mapping[str, Any]) -> httpx2.URL:
    endpoint = expand_env(source.endpoint, lambda value: quote(value, safe=""))
    url = httpx2.URL(expand_env(api.base_url).rstrip("/") + endpoint)
    written = json.dumps(source.extract_params, ensure_ascii=False)
    own = json.loads(expand_env(written, lambda value: json.dumps(value)[1:-1]))
    query = {name: value for name, value in (own | dict(params)).items() if value is not None}
    if empty := [name for name, value in query.items() if value == []]:
        raise ToolkitError(
            f"The parameter {empty[0]!r} is an empty list, so it would not filter the API's rows. "
            "Give it at least one value, or leave it out."
        )
    # Keep the endpoint's own query as written, except for parameters that the caller sets.
    kept = [p for p in url.query.decode().split("&") if unquote(p.partition("=")[0]) not in params]
    joined = "&".join(filter(None, [*kept, str(httpx2.QueryParams(query))]))
    return url.copy_with(query=joined.encode() or None)


def _shown(url: httpx2.URL) -> str:
    return str(url.copy_with(userinfo=b"", query=None))


def _retryable_failure(response: httpx2.Response) -> tuple[str, float]:
    """Describe a failed response, and return the seconds to wait before trying again.

    Raises `ToolkitError` if trying again would not help.
    """
    status, headers = response.status_code, response.headers
    body = next(response.iter_text(chunk_size=10_000), "")
    # Hide secrets before shortening the text, or part of a secret could be left in it.
    excerpt = " ".join(scrub(body).split())[:300] or response.reason_phrase
    fault = f"{_shown(response.url)} answered HTTP {status} ({excerpt})"
    is_spent = headers.get("x-ratelimit-remaining") == "0"
    says_limit = is_spent or "retry-after" in headers or "rate limit" in body.casefold()
    if status != 429 and status < 500 and not (status == 403 and says_limit):
        advice = "key and headers" if status in (401, 403) else "endpoint and parameters"
        raise ToolkitError(f"{fault}. Check the source's {advice}.")
    with suppress(ValueError, KeyError, TypeError):
        quota = json.loads(body)
        if quota["limit_time_unit"] in ("day", "week", "month", "year"):
            reset = quota.get("reset_time", "it is renewed")
            raise ToolkitError(f"{fault}. The quota is used up; try again after {reset}.")
    seconds, longest = retry_after(headers), LONGEST_WAIT
    if not seconds and is_spent and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        # Most APIs give the Unix time of the reset. Some give the seconds until it.
        seconds = int(reset) + 1 - (time.time() if int(reset) > 10**9 else 0)
        longest = LONGEST_WAIT_FOR_RESET
    elif status == 403 and "retry-after" not in headers:
        # GitHub asks clients to wait a minute when it gives no time.
        seconds = 60 * FIRST_PAUSE
    if seconds > longest:
        raise ToolkitError(f"{fault}. The API asks you to wait {seconds:,.0f} s. Try again then.")
    if seconds >= 60:
        warn(f"{fault}. Waiting for {seconds:,.0f} s.")
    return fault, seconds


def _scrub_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrub(record.getMessage()), ()
    return True


# With logging turned on, these libraries log every URL and response header, secrets included.
for _logger in ("httpx2", "httpcore2.http11"):
    logging.getLogger(_logger).addFilter(_scrub_record)
