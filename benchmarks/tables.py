"""CPU time of reading and writing a 100,000 x 10 workbook, against pandas with openpyxl."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import cpu_seconds
from toolkit.files import bundled
from toolkit.tables import Sheet, read_table, write_workbook

ROWS = 100_000
Work = Callable[[], object]


def reviews(rows: int) -> pd.DataFrame:
    """Ten columns of the kinds that real tables have; no two texts are the same."""
    sample = read_table(bundled("data") / "reviews.xlsx").sample(rows, replace=True, random_state=0)
    rng = np.random.default_rng(0)
    return sample.reset_index(drop=True).assign(
        id=range(rows),
        text=lambda frame: frame["text"] + " Order " + frame["id"].astype(str),
        price=rng.uniform(5, 500, rows).round(2),
        postcode=[f"{code:05}" for code in rng.integers(0, 99_999, rows)],
        verified=rng.random(rows) < 0.5,
        channel=rng.choice(["web", "app", "till"], rows),
    )


def compare(job: str, target: float, ours: Work, theirs: Work) -> None:
    mine, baseline = cpu_seconds(ours), cpu_seconds(theirs)
    print(f"| {job} | {mine:.2f} | {baseline:.2f} | {mine / baseline:.2f} | {target} |")


def against_pandas(frame: pd.DataFrame, folder: Path) -> None:
    print(f"| {ROWS:,} x 10 | Rowsight, CPU s | pandas with openpyxl, CPU s | ratio | target |")
    print("|---|---|---|---|---|")
    ours, theirs = folder / "ours.xlsx", folder / "theirs.xlsx"
    compare(
        "write xlsx",
        0.75,
        partial(write_workbook, ours, [Sheet("results", frame)]),
        partial(frame.to_excel, theirs, index=False, engine="openpyxl"),
    )
    read_excel = partial(pd.read_excel, theirs, engine="openpyxl")
    compare("read xlsx", 0.25, partial(read_table, theirs), read_excel)
    for path in (ours, theirs):
        pd.testing.assert_frame_equal(read_table(path).reset_index(drop=True), frame)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        against_pandas(reviews(ROWS), Path(folder))


if __name__ == "__main__":
    main()
