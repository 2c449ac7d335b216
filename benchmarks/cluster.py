"""Memory on a Dask cluster of two worker processes, from 100,000 to 1,000,000 rows.

Each text stands in ten rows running, which spares nine requests in ten.
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import distributed

from benchmarks.harness import heading, line, peak_memory, provider, reviews


def write(rows: int, path: Path) -> None:
    table = reviews(rows, columns=10)
    table.assign(text=table["text"].iloc[table.index // 10].array).to_parquet(path)


def measure(rows: int, path: Path) -> tuple[float, float, float]:
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with provider() as server, distributed.Client(**settings) as client:
        analysis = server.analysis(passthrough=["text", *(f"column_{n}" for n in range(1, 10))])
        start = time.perf_counter()
        with peak_memory([os.getpid(), *client.run(os.getpid).values()]) as peaks:
            totals = analysis.run_on_dask(path, path.parent / "out", client)
    assert 10 * totals.usage.requests == totals.counts["done"] == rows
    return time.perf_counter() - start, peaks.pop(os.getpid()), max(peaks.values())


if __name__ == "__main__":
    heading("rows", "seconds", "peak MB, client and scheduler", "peak MB, largest worker")
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            for work in (write, measure):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    figures = fresh.submit(work, rows, Path(folder, "in.parquet")).result()
        line(f"{rows:,}", *(f"{figure:,.0f}" for figure in figures))
