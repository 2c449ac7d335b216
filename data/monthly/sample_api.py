"""A stand-in for a shop's API: `/reviews?month=YYYYMM&page=N` gives synthetic reviews."""

import csv
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

PAGE_SIZE = 10
REVIEWS = Path(__file__).with_name("sample_reviews.csv")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        month, start = query["month"], (int(query["page"]) - 1) * PAGE_SIZE
        with REVIEWS.open(encoding="utf-8-sig", newline="") as file:
            ending = f"/{month[4:]}/{month[:4]}"
            found = [row for row in csv.DictReader(file) if row["posted"].endswith(ending)]
        page = {"total": len(found), "reviews": found[start : start + PAGE_SIZE]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode("utf-8"))

    def log_message(self, *arguments: object) -> None:
        pass


def start() -> ThreadingHTTPServer:
    """Serve on a free port of this computer until Python ends. The address is in SAMPLE_API_URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    os.environ["SAMPLE_API_URL"] = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    return server


@contextmanager
def serving() -> Iterator[None]:
    """Serve for as long as the block lasts."""
    with start() as server:
        try:
            yield
        finally:
            server.shutdown()
