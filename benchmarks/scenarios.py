"""Eight independent steps of a second each, against one."""

import json
import tempfile
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import heading, line, seconds
from toolkit import scenarios


class SlowApi(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'[{"n": 1}]')

    def log_message(self, *arguments: object) -> None:
        pass


def library(folder: Path, url: str) -> scenarios.Library:
    source = {"API": "Slow", "endpoint": "/", "type": "JsonExtractor", "description": "One row"}
    step = {"source": "api", "source_function": "read", "input_parameters": {}}
    entries = [{"step_name": "fetch", "data_name": f"d{n}", "show": True} for n in range(8)]
    files = {
        "catalog": {
            "APIs": {"Slow": {"name": "Slow", "base_url": url, "throttle": 60_000}},
            "domains": {"slow": {"row": source}},
        },
        "sources/api": {"type": "api", "config": "catalog.json"},
        "steps/fetch": step | {"query": {"source": "slow.row"}},
        "scenarios/1": {"steps": entries[:1]},
        "scenarios/8": {"steps": entries},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")
    return scenarios.load(folder)


def run(steps: scenarios.Library, name: str) -> None:
    steps.run(name, on_change=lambda run: None).raise_for_status()


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowApi) as api, tempfile.TemporaryDirectory() as at:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        steps = library(Path(at), f"http://127.0.0.1:{api.server_port}")
        _, one, eight = (seconds(partial(run, steps, name)) for name in "118")
    heading("one step, s", "eight steps, s", "ratio")
    line(f"{one:.2f}", f"{eight:.2f}", f"{eight / one:.2f}")
