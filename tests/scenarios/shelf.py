"""Small libraries, written to disk for a test."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from toolkit import scenarios

TEXT = {"type": "string", "max_length": 500, "required": True}
INTEGER = {"type": "integer", "required": True}
LIST = {"type": "list", "required": True}
AWKWARD = [
    "O'Brien",
    "' OR '1'='1",
    "ends in \\",
    "\\'; SELECT 1; --",
    '"quoted" `ticks`',
    "50% %s %% %(v)s %(v)x ? :v $1 ${HOME} {v}",
    "$$ $tag$ */ /* --",
    "line\nbreak\r\ttab, no\u00a0break, Ёж 🙂",
    "",
]


class Shelf:
    """Writes a library. It starts with the DuckDB source `memory`."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "steps").mkdir(exist_ok=True)
        self.library = scenarios.load(folder)
        self.source("memory", "duckdb")

    def write(self, path, content):
        file = self.folder / path
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content), encoding="utf-8")

    def source(self, name, type, **settings):
        self.write(f"sources/{name}.json", {"type": type, **settings})

    def step(self, name, source, function, query, parameters=None, **more):
        required = {"source": source, "source_function": function, "query": query}
        self.write(f"steps/{name}.json", {**required, "input_parameters": parameters or {}, **more})

    def sql(self, name, sql, parameters=None, *, first=(), source="memory", **more):
        query = {"preparatory_queries": list(first), "final_query": sql}
        self.step(name, source, "query", query, parameters, **more)

    def api(self, url, **settings):
        """The source `web`, whose one API source is `test.echo`."""
        api = {"name": "Test", "base_url": url, "throttle": 6_000_000}
        echo = {"API": "T", "endpoint": "/echo", "type": "JsonExtractor", "description": "Echo"}
        self.write("apis.json", {"APIs": {"T": api}, "domains": {"test": {"echo": echo}}})
        self.source("web", "api", config="apis.json", **settings)

    def fetch(self, name, params, parameters=None, **more):
        self.step(
            name, "web", "read", {"source": "test.echo", "params": params}, parameters, **more
        )

    def scenario(self, name, *steps, **more):
        """A step given by name alone is shown, under that name."""
        entries = [{"step_name": step} if isinstance(step, str) else step for step in steps]
        entries = [{"data_name": entry["step_name"], "show": True} | entry for entry in entries]
        self.write(f"scenarios/{name}.json", {"steps": entries, **more})

    def rows(self, step, parameters=None, **data):
        frame = self.library.run_step(step, {**(parameters or {}), "__outervision__": data})
        return records(frame)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def applying(data, column, name, **entry):
    return {
        "target_data": data,
        "target_parameters": [{"column_name": column, "as": name, **entry}],
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.params = parse_qs(urlsplit(self.path).query, keep_blank_values=True)
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "null")
        self.server.requests.append(self)
        answer = self.server.answer(self)
        status, content = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(tls=None):
    """A loopback server. `answer(request)` gives JSON, or a status and JSON; by default an echo."""
    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.requests = []
        server.answer = lambda request: [{key: value[0] for key, value in request.params.items()}]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
