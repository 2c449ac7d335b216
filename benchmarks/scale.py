"""How time and memory grow from 100,000 to 1,000,000 rows of 10 columns, all asked and cached."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from benchmarks.harness import heading, line, misplaced, peak_memory, provider, reviews


def measure(rows: int) -> tuple[float, float]:
    table = reviews(rows, columns=10)
    with provider() as server:
        analysis = server.analysis(passthrough=list(table))
        loaded, start = psutil.Process().memory_info().rss / 1e6, time.perf_counter()
        with peak_memory([os.getpid()]) as peaks:
            result = analysis.start(table).result()
        taken = time.perf_counter() - start
    assert result.usage.requests == result.counts["done"] == rows and not misplaced(result.frame)
    return taken, max(peaks.values()) - loaded


if __name__ == "__main__":
    heading("rows", "seconds", "times the first (at most 12)", "MB above the table (at most 2,000)")
    times = []
    for rows in (100_000, 1_000_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            taken, megabytes = fresh.submit(measure, rows).result()
        times.append(taken)
        line(f"{rows:,}", f"{taken:.0f}", f"{taken / times[0]:.1f}", f"{megabytes:,.0f}")
