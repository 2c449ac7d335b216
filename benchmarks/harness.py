"""What the benchmarks share: their provider, their peers, their data and their clocks."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import venv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import psutil

import toolkit

HERE = Path(__file__).parent
_WORDS = "the kettle came late but works well and staff were kind though box was torn".split()  # noqa: SIM905


@dataclass(frozen=True)
class Provider:
    url: str

    def stats(self) -> dict[str, Any]:
        with build_opener(ProxyHandler({})).open(f"{self.url}/stats") as reply:
            return json.load(reply)

    def analysis(self, **settings: Any) -> toolkit.Analysis:
        usual = {"preset": "sentiment", "columns": "text"}
        return toolkit.Analysis(**usual | {"model": toolkit.Model("mock", self.url)} | settings)


@contextmanager
def provider(**settings: Any) -> Iterator[Provider]:
    """A provider in its own process, and an empty store. See provider.py for the settings."""
    command = [sys.executable, HERE / "provider.py", json.dumps(settings)]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        os.environ["ROWSIGHT_HOME"] = home
        try:
            yield Provider(server.stdout.readline().strip())
        finally:
            server.kill()


def run_peer(name: str, requirement: str, job: dict[str, Any], **environment: str) -> Any:
    """Run peers/with_NAME.py in an environment of its own; its last line is its result."""
    folder = HERE / ".peers" / name
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / requirement).exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        (folder / requirement).touch()
    command = [python, HERE / "peers" / f"with_{name}.py"]
    options = {"input": json.dumps(job), "capture_output": True, "text": True}
    ended = subprocess.run(command, env=os.environ | environment, **options)
    if ended.returncode:
        sys.exit(f"{name} failed:\n{ended.stderr[-2000:]}")
    return json.loads(ended.stdout.splitlines()[-1])


def public_data(name: str) -> Path:
    file = Path(os.environ.get("ROWSIGHT_TEST_DATA", HERE.parent.parent / "shared"), "data", name)
    if not file.is_file():
        print(f"Skipped: there is no {file}; set ROWSIGHT_TEST_DATA.")
        sys.exit()
    return file


def reviews(count: int, columns: int = 1) -> pd.DataFrame:
    """Distinct texts of 200 characters that start with their position, and other columns."""
    random = np.random.default_rng(0)
    bodies = [" ".join(random.choice(_WORDS, 60)) for _ in range(1000)]
    table = pd.DataFrame({"text": [f"#{n} {bodies[n % 1000]}"[:200] for n in range(count)]})
    for number in range(1, columns):
        values = pd.Series(random.integers(0, 10**6, count))
        table[f"column_{number}"] = [values, values / 100, "code " + values.astype(str)][number % 3]
    return table


def misplaced(frame: pd.DataFrame) -> int:
    """The provider's summary is the position in the row's own text."""
    summaries = frame["summary"].fillna("").tolist()
    return sum(summary not in ("", f"#{n}") for n, summary in enumerate(summaries))


def cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    work()
    return time.process_time() - start


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def peak_memory(pids: Iterable[int]) -> Iterator[dict[int, float]]:
    """Each process's largest resident size in MB while the block runs."""
    peaks, ended = dict.fromkeys(pids, 0.0), threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            for pid in peaks:
                with suppress(psutil.Error):
                    peaks[pid] = max(peaks[pid], psutil.Process(pid).memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    yield peaks
    ended.set()


def heading(*titles: str) -> None:
    print()
    line(*titles)
    print("|---" * len(titles) + "|")


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
