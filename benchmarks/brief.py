"""The speed of the path with no key, side by side with release 0.2.0.

`brief` goes from lounge_reviews.csv to a brief, and `encoder` runs the multilingual encoder alone.
Every measurement is a new process with an empty store, after the models have been downloaded.
The times of `brief` are medians of three rounds, in which the versions take turns.
The release is taken from this repository's history, and runs in the current environment.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.harness import HERE, heading, line, public_data, seconds

RELEASE = "c1d974d"
ROUNDS = 3
COMMAND = "from toolkit.cli import app; app()"
OPTIONS = (
    "--column content --discover codes.xlsx --several --model local:match --keep-all "
    "--by airline_name --over date:year --score overall_rating --out coded.xlsx --brief brief.html"
)
# Each side embeds in the steps that its Embedder uses.
ENCODE = """
import sys, time, pandas
from toolkit.embeddings import encoders
is_release = hasattr(encoders, "multilingual")
encode, step = (encoders.multilingual, 256) if is_release else (encoders.ANY_LANGUAGE.encode, 1024)
texts = sorted(set(pandas.read_csv(sys.argv[1])["text"].dropna()), key=len)
encode(["Load the model."])
start = time.perf_counter()
for first in range(0, len(texts), step):
    encode(texts[first : first + step])
print(len(texts) / (time.perf_counter() - start))
"""


def python(source: Path, *arguments: object) -> str:
    """Run `python -c` with the toolkit in `source`, in an empty folder with an empty store."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "ROWSIGHT_HOME": folder,
            "PYTHONPATH": str(source),
            "ORT_DISABLE_TELEMETRY": "1",
        }
        command = [sys.executable, "-W", "ignore", "-c", *map(str, arguments)]
        return subprocess.check_output(
            command, cwd=folder, env=os.environ | variables, encoding="utf-8"
        )


def brief(release: Path) -> None:
    def to_brief(source: Path, file: Path, *options: str) -> float:
        return seconds(partial(python, source, COMMAND, "run", file, *OPTIONS.split(), *options))

    file, few = public_data("lounge_reviews.csv").resolve(), release / "few.csv"
    pd.read_csv(file, encoding="utf-8").head(15).to_csv(few, index=False)
    for source in (release, HERE.parent):  # downloads the models, and compiles the modules
        to_brief(source, few, "--tone")
    cases = [(HERE.parent, file), (HERE.parent, file, "--tone"), (release, file, "--tone")]
    rounds = [[to_brief(*case) for case in cases] for _ in range(ROUNDS)]
    plain, toned, before = map(median, zip(*rounds, strict=True))
    heading("to a brief with tone, s", "0.2.0, s", "ratio (0.25)", "tone adds (25%)")
    line(f"{toned:.1f}", f"{before:.1f}", f"{toned / before:.2f}", f"{toned / plain - 1:.0%}")


def encoder(release: Path) -> None:
    file = public_data("coded/hotels_languages.csv").resolve()
    now, before = (float(python(source, ENCODE, file)) for source in (HERE.parent, release))
    heading("multilingual passages a second", "0.2.0", "ratio (3)")
    line(round(now), round(before), f"{now / before:.2f}")


if __name__ == "__main__":
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(fileobj=io.BytesIO(archive)) as files,
    ):
        files.extractall(folder, filter="data")
        parts = {part.__name__: part for part in (brief, encoder)}
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
