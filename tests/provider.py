"""A scripted OpenAI-compatible provider on loopback.

Set `provider.script` to a function of a `Request`. It returns the answer as a dict, the reply's
text, a whole `Reply`, or None for a valid answer made up from the request's own schema.
"""

import json
import re
import socket
import struct
import threading
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import toolkit

KEY = "sk-test-0123456789abcdef"


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    content: bytes

    @cached_property
    def body(self):
        return json.loads(self.content)

    @property
    def messages(self):
        """Each with its content as one string, even if it was sent in parts."""
        return [
            message | {"content": "".join(part["text"] for part in message["content"])}
            if isinstance(message["content"], list)
            else message
            for message in self.body["messages"]
        ]

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.messages)

    @property
    def data(self):
        """The row, or the group's rows, that the request is about. A connection test has none."""
        question = next(message for message in self.messages if message["role"] == "user")
        found = re.search("<data>(.*?)</data>", question["content"], re.DOTALL)
        return json.loads(found[1]) if found else defaultdict(str)


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)


RESET = Reply()


def completion(content, *, finish="stop", usage=(100, 20), **message):
    message = {"role": "assistant", "content": content, **message}
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Reply(body)


def error(status, message, *, headers=None, **details):
    return Reply({"error": {"message": message, **details}}, status, headers or {})


def example(schema, seed):
    """A value that fits a JSON Schema, the same for the same seed."""
    if "anyOf" in schema:
        return example(schema["anyOf"][0], seed)
    if "enum" in schema:
        values = [value for value in schema["enum"] if value is not None]
        return values[seed % len(values)]
    kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
    low = schema.get("minimum", min(0, schema.get("maximum", 0)))
    high = schema.get("maximum", low + 3)
    moments = {"date": "2026-10-05", "date-time": "2026-10-05T09:30:00Z"}
    makers = {
        "object": lambda: {name: example(of, seed) for name, of in schema["properties"].items()},
        "array": lambda: [example(schema["items"], seed)] * max(1, schema.get("minItems", 1)),
        "string": lambda: moments.get(schema.get("format"), f"Answer {seed % 1000}"),
        "boolean": lambda: seed % 2 == 0,
        "integer": lambda: int(low + seed % (high - low + 1)),
        "number": lambda: low + (high - low) * (seed % 5) / 4,
    }
    return makers[kind]()


class Provider:
    """`requests` lists the chat requests. `routes` maps a path's start to another handler."""

    def __init__(self, tls=None):
        self.script = lambda request: None
        self.latency = 0
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.routes = {
            "/v1/chat/completions": self._chat,
            "/v1/models": lambda request: Reply({"data": [{"id": "gpt-4.1-mini"}, {"id": "mock"}]}),
        }
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def model(self, name="mock", **settings):
        return toolkit.Model(name, **{"base_url": self.url, "api_key": KEY} | settings)

    def reply_to(self, request):
        reply = self.script(request)
        if reply is None:
            schema = request.body.get("response_format", {}).get("json_schema", {}).get("schema")
            seed = zlib.crc32(json.dumps(request.messages[:2]).encode())
            reply = example(schema, seed) if schema else "A reply."
        if isinstance(reply, Reply):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(reply)
        return completion(text, usage=(len(request.prompt) // 3, len(text) // 3))

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _chat(self, request):
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            time.sleep(self.latency)
            return self.reply_to(request)
        finally:
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the client hung up
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = self.path[max(0, self.path.find("/v1")) :]  # as a proxy, it is sent whole addresses
        routes = (to for start, to in self.server.provider.routes.items() if path.startswith(start))
        route = next(routes, lambda request: error(404, "Not found"))
        self._send(route(Request(self.command, self.path, headers, content)))

    do_GET = do_DELETE = do_POST

    def _send(self, reply):
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr("toolkit.models.client.BACKOFF", 0.01)
    monkeypatch.setattr("toolkit.models.connection.FIRST_WAIT", 0.01)
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def proxy(monkeypatch):
    """A second provider, set as the proxy for every address. `seen` lists what it was asked for."""
    proxy = Provider()
    proxy.seen = []
    proxy.routes = {"": lambda request: proxy.seen.append(request.path) or proxy.reply_to(request)}
    for case in (str.lower, str.upper):
        monkeypatch.setenv(case("http_proxy"), proxy.url.removesuffix("/v1"))
        monkeypatch.setenv(case("no_proxy"), "")
    yield proxy
    proxy.close()


@pytest.fixture
def ambient(provider, monkeypatch):
    """The provider, at the address that a bare model name goes to, in child processes too."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return provider
