"""A run's CPU, speed and losses, with default settings, beside a bare SDK loop and Curator."""

import asyncio
import os
import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import openai
import pandas as pd

import toolkit
from benchmarks.harness import (
    Provider,
    cpu_seconds,
    heading,
    line,
    misplaced,
    provider,
    reviews,
    run_peer,
    seconds,
)
from toolkit.models import MOST_IN_FLIGHT

ROWS, REPEATS, LIMIT = 5000, 7, 1200
TABLE = reviews(ROWS)
QUIET = {"TELEMETRY_ENABLED": "false", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
QUIET |= {"HF_HUB_OFFLINE": "1", "CURATOR_DISABLE_RICH_DISPLAY": "1"}


def ours(server: Provider, table: pd.DataFrame = TABLE) -> toolkit.Result:
    result = server.analysis().start(table).result()
    assert result.counts["done"] == len(table) and not misplaced(result.frame)
    return result


def questions(server: Provider) -> list[Any]:
    plan = server.analysis()._plan(TABLE, None)
    return [plan.messages(payload) for payload in plan.payloads]


def bare(server: Provider, asked: list[Any]) -> None:
    """The same requests, 64 at a time, with no validation and no cache."""
    schema = {"name": "answer", "schema": server.analysis().preset.schema.wire("strict")}
    settings = {"model": "mock", "response_format": {"type": "json_schema", "json_schema": schema}}
    queue = iter(asked)

    async def work(client: openai.AsyncOpenAI) -> None:
        for messages in queue:
            await client.chat.completions.create(messages=messages, **settings)

    async def run() -> None:
        async with openai.AsyncOpenAI(base_url=server.url, api_key="none") as client:
            await asyncio.gather(*(work(client) for _ in range(64)))

    asyncio.run(run())


def cpu_once() -> tuple[float, float, float]:
    with provider() as server:
        asked = questions(server)
        mine = cpu_seconds(partial(ours, server))
        loop = cpu_seconds(partial(bare, server, asked))
        job, cache = {"url": server.url, "questions": asked}, os.environ["ROWSIGHT_HOME"]
        requirement = "bespokelabs-curator==0.1.31"
        return mine, loop, run_peer("curator", requirement, job, CURATOR_CACHE_DIR=cache, **QUIET)


def cpu() -> None:
    mine, loop, curator = np.array([cpu_once() for _ in range(REPEATS)]).T * 1000 / ROWS
    for name, theirs, target in [("the bare loop", loop, 0.8), ("Curator", curator, 0.5)]:
        low, ratio, high = np.quantile(mine / theirs, [0, 0.5, 1])
        found = f"{ratio:.2f} ({low:.2f} to {high:.2f}) of {name}'s {np.median(theirs):.2f} ms"
        line(f"CPU a row, {ROWS:,} rows: {np.median(mine):.2f} ms", found, f"at most {target}")


def latency() -> None:
    with provider(latency=0.2) as server:
        mine = ROWS / seconds(partial(ours, server))
        loop = ROWS / seconds(partial(bare, server, questions(server)))
    found = f"{mine / loop:.2f} times the bare loop's {loop:.0f} at concurrency 64"
    line(f"200 ms latency: {mine:.0f} rows/s", found, "at least 1")


def limited(headers: bool) -> None:
    with provider(latency=0.2, per_minute=LIMIT, headers=headers) as server:
        rate = 60 * LIMIT / seconds(partial(ours, server, TABLE[:LIMIT]))
        stats = server.stats()
    found = f"{rate / LIMIT:.1%} of the limit, {stats['refused'] / stats['requests']:.1%} refused"
    target = "at least 95%, at most 2%" if headers else "at least 85%, at most 10%"
    line(f"{LIMIT:,} requests/min, {'with' if headers else 'no'} headers", found, target)


def killed() -> None:
    with provider(latency=0.2) as server:
        code = f"from benchmarks.runs import *; ours(Provider({server.url!r}))"
        with subprocess.Popen([sys.executable, "-c", code]) as process:
            while server.stats()["paid"] < ROWS / 2:
                time.sleep(0.01)
            process.kill()
        ours(server)
        twice = server.stats()["paid_twice"]
    target = f"at most the {MOST_IN_FLIGHT} in flight"
    line(f"kill -9 half-way through {ROWS:,} rows", f"{twice} paid twice", target)


def cached() -> None:
    table = reviews(10 * ROWS)
    with provider() as server:
        ours(server, table)
        rate = len(table) / seconds(partial(ours, server, table))
        requests = server.stats()["requests"] - len(table)
    found = f"{requests} requests, {rate:,.0f} rows/s"
    line(f"cached rerun of {len(table):,} rows", found, "none, at least 10,000")


def faulty() -> None:
    with provider(latency=0.02, faulty=0.2) as server:
        model = toolkit.Model("mock", server.url, timeout=1)  # or each stall takes two minutes
        frame = server.analysis(model=model).start(TABLE[:2000]).wait().frame
        stats = server.stats()
    causes = frame["error"][frame["status"] != "done"].str[:30].value_counts().to_dict()
    found = (
        f"{(frame['status'] == 'done').sum():,} of {len(frame):,} done, {misplaced(frame)} "
        f"misplaced, {stats['paid_twice']} doubled; the others: {causes or 'none'}"
    )
    line(f"{stats['faults'] / stats['requests']:.0%} of replies faulty", found, "none lost")


CASES = {
    "cpu": cpu,
    "latency": latency,
    "headers": partial(limited, True),
    "no-headers": partial(limited, False),
    "killed": killed,
    "cached": cached,
    "faulty": faulty,
}

if __name__ == "__main__":
    heading("case", "found", "target")
    for case in sys.argv[1:] or CASES:
        CASES[case]()
