"""From lounge_reviews.csv to a brief with no key, against only embedding its sentences.

Each side is a new process with an empty store. The encoder is downloaded beforehand.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import heading, line, public_data, seconds
from toolkit.embeddings.encoders import english

TARGET = 2
# With no imports or file reading on its clock, and sorted by length, which is quickest.
EMBED = r"""
import re, sys, time, pandas
from toolkit.embeddings.encoders import english
texts = pandas.read_csv(sys.argv[1])["content"].dropna()
sentences = sorted({s for text in texts for s in re.split(r"(?<=[.!?])\s+", text)}, key=len)
start = time.perf_counter()
for first in range(0, len(sentences), 256):
    english(sentences[first : first + 256])
print(len(sentences), time.perf_counter() - start)
"""
OPTIONS = (
    "--column content --discover {0}/codes.xlsx --several --model local:match --keep-all "
    "--by airline_name --over date:year --score overall_rating "
    "--out {0}/answers.xlsx --brief {0}/brief.html"
)


def python(home: str, *words: object) -> str:
    command = [sys.executable, "-c", *map(str, words)]
    environment = os.environ | {"ROWSIGHT_HOME": home}
    return subprocess.check_output(command, env=environment, text=True)


def main() -> None:
    file = public_data("lounge_reviews.csv")
    english(["Download the encoder."])
    with tempfile.TemporaryDirectory() as home:
        count, embedding = map(float, python(home, EMBED, file).split())
        options = [word.format(home) for word in OPTIONS.split()]
        run = partial(python, home, "from toolkit.cli import app; app()", "run", file, *options)
        first, again = seconds(run), seconds(run)
    heading("Sentences", "Embedding, s", "To a brief, s", "Ratio", "Target", "Again, s")
    times = (f"{figure:.2f}" for figure in (embedding, first, first / embedding))
    line(f"{count:,.0f}", *times, TARGET, f"{again:.2f}")


if __name__ == "__main__":
    main()
