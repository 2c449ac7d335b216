"""What a study's eleventh wave costs beside its first, in CPU time and in requests.

The matcher's rows are made of a few hundred sentences, so embedding takes almost no time. That is
the hardest case: with real text, embedding adds the same large amount to both waves.
"""

import sys
import tempfile
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import cpu_seconds, heading, line, provider

ROWS, WAVES, CHECKS = int(sys.argv[1]) if sys.argv[1:] else 10_000, 11, 100
TOPICS = ("roads", "parks", "schools", "police", "buses", "rents", "libraries", "taxes")
OPINIONS = ("need more money", "have got worse", "are fine", "matter most", "worry me")
PLACES = ("here", "downtown", "in the east", "near us", "in the hills")
SENTENCES = [
    f"The {topic} {place} {says}." for topic, place, says in product(TOPICS, PLACES, OPINIONS)
]


def wave(seed: int) -> pd.DataFrame:
    """Rows of three sentences each. Hardly any is in another wave."""
    random = np.random.default_rng(seed)
    texts = [" ".join(three) for three in random.choice(SENTENCES, (ROWS, 3))]
    return pd.DataFrame({"text": texts, "district": random.integers(1, 8, ROWS)})


def run(study: toolkit.Study, table: pd.DataFrame, name: str, requests: list[int]) -> None:
    job = study.start(table, wave=name)
    job.result()
    requests.append(job.usage.requests)


def check_some_rows(study: toolkit.Study) -> None:
    review = study["comments"].review("codes", size=CHECKS)
    for number in range(len(review)):
        text = review.item(number).cells["text"]
        review.record(number, [topic for topic in TOPICS if topic in text])


def measure(label: str, analysis: toolkit.Analysis) -> None:
    analysis.start(wave(0), limit=200).result()  # so that the first wave does not pay for loading
    with tempfile.TemporaryDirectory() as folder:
        study, requests = toolkit.Study(folder).add("comments", analysis), []
        first = cpu_seconds(partial(run, study, wave(1), "1", requests))
        # The waves between repeat the first in another order. They take as long to read as any.
        for number in range(2, WAVES):
            rows = wave(1).sample(frac=1, random_state=number, ignore_index=True)
            run(study, rows, str(number), [])
        if analysis.uses_matcher:
            check_some_rows(study)
            study.start().result()
        last = cpu_seconds(partial(run, study, wave(WAVES), str(WAVES), requests))
        assert study.frame["done"].tolist() == [ROWS] * WAVES
    line(label, f"{first:.1f}", f"{last:.1f}", f"{last / first:.2f}", *(f"{n:,}" for n in requests))


if __name__ == "__main__":
    warnings.simplefilter("ignore", toolkit.ToolkitWarning)
    heading("Coder", "First wave, s", "Eleventh, s", "Ratio", "Requests, first", "Eleventh")
    with provider() as server:
        measure("A language model", server.analysis(passthrough="district"))
        codes = toolkit.Codebook(TOPICS).preset(several=True)
        matching = toolkit.Analysis(codes, "text", "district", model="local:match")
        measure(f"The matcher, with {CHECKS} checks", matching)
