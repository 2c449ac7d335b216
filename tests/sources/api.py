"""A scripted API on loopback, and the documented paging of two public services."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


@dataclass
class Reply:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    sent: float | None = 1  # The share of the body that arrives. None: not even the headers.


DROPPED = Reply(sent=None)
CUT_SHORT = Reply(b"x" * 100_000, sent=0.5)


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.time = time.monotonic()
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.requests.append(self)
        reply = self.server.faults.get(len(self.server.requests)) or self.server.answer(self)
        self.send(reply if isinstance(reply, Reply) else Reply(reply))

    def send(self, reply):
        if reply.sent is None:
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(memoryview(body)[: int(len(body) * reply.sent)])

    def link(self, **changes):
        return f"{self.server.url}{urlsplit(self.path).path}?{urlencode(self.query | changes)}"

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Answers `answer(request)`, but `faults[n]` to its nth request."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults = [], {}
        self.always([])
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def always(self, reply):
        self.answer = lambda _: reply

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def numbered(start, stop, total):
    return [{"id": number} for number in range(start, min(stop, total))]


def melodi(total):
    def answer(request):
        size, page = int(request.query.get("maxResult", 10)), int(request.query.get("page", 1))
        paging = {"first": request.link(page=1)}
        if "page" in request.query:
            paging["isLast"] = page * size >= total
            if not paging["isLast"]:
                paging["next"] = request.link(page=page + 1)
        return {"observations": numbered((page - 1) * size, page * size, total), "paging": paging}

    return answer


def opendatasoft(total):
    def answer(request):
        limit, offset = int(request.query.get("limit", 10)), int(request.query.get("offset", 0))
        grouped = "group_by" in request.query
        largest, window = (20_000, 20_000) if grouped else (100, 10_000)
        if limit > largest or offset + limit > window:
            return Reply({"error_code": "InvalidRESTParameterError"}, 400)
        rows = numbered(offset, offset + limit, total)
        return {"total_count": len(rows) if grouped else total, "results": rows}

    return answer
