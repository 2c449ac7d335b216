"""Records a second through a chain of five simple transformers, by CPU time."""

from functools import partial
from typing import Any

import pandas as pd

from benchmarks.harness import cpu_seconds
from toolkit.transforms import apply

SIZES = (10_000, 100_000, 1_000_000)
REPEATS = 7
CHAIN = [
    {"type": "replace", "stage": "after_parser", "key": "text", "old": "<br>", "new": " "},
    {"type": "split", "key": "tags", "sep": ";", "new": "tag_list"},
    {"type": "rename", "key": "stars", "new": "rating"},
    {"type": "label", "key": "channel", "value": "web"},
    {"type": "discard", "key": "session"},
]


def reviews(count: int) -> list[dict[str, Any]]:
    return [
        {
            "id": number,
            "text": f"Order {number} came late.<br>The kettle itself is fine.",
            "tags": f"kitchen;delivery;batch {number % 97}",
            "stars": number % 5 + 1,
            "store": f"Store {number % 12}",
            "session": f"{number:032x}",
        }
        for number in range(count)
    ]


def on_records(records: list[dict[str, Any]]) -> None:
    assert all(stats.success == len(records) for stats in apply(records, CHAIN).stats)


def on_frame(frame: pd.DataFrame) -> None:
    assert len(apply(frame, CHAIN).frame) == len(frame)


def main() -> None:
    print(f"Best of {REPEATS}. Target: 100,000 records/s, at an even cost a record.\n")
    print(f"| data | records | CPU s | records/s | cost a record, against {SIZES[0]:,} |")
    print("|---|---:|---:|---:|---:|")
    for name, prepare, work in [("records", list, on_records), ("frame", pd.DataFrame, on_frame)]:
        rates = []
        for size in SIZES:
            job = partial(work, prepare(reviews(size)))
            seconds = min(cpu_seconds(job) for _ in range(REPEATS))
            rates.append(rate := size / seconds)
            print(f"| {name} | {size:,} | {seconds:.2f} | {rate:,.0f} | {rates[0] / rate:.2f} |")


if __name__ == "__main__":
    main()
