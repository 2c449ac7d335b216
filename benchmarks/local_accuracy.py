"""How often the embedded model, with the `sentiment` preset as shipped, agrees with people.

The rows are 200 random sentences of the UCI Sentiment Labelled Sentences (Kotzias et al., 2015).
Its authors labelled each positive or negative, so a neutral answer counts as wrong, as does a
failed row. Answers are cached, so an interrupted run resumes.

    python -m benchmarks.local_accuracy [MODEL]
"""

import os
import sys
import time
from pathlib import Path

import pandas as pd

import toolkit

ROWS = 200
SEED = 0


def sample() -> pd.DataFrame:
    file = Path(os.environ.get("ROWSIGHT_TEST_DATA", "../shared"), "data", "uci_sentiment.csv")
    if not file.is_file():
        sys.exit(f"Skipped: there is no {file}; set ROWSIGHT_TEST_DATA.")
    return pd.read_csv(file, encoding="utf-8").sample(ROWS, random_state=SEED)


def main(model: str = "local") -> None:
    analysis = toolkit.Analysis("sentiment", ["text"], passthrough=["label"], model=model)
    started = time.perf_counter()
    result = analysis.run(sample())
    seconds = time.perf_counter() - started
    answers = result.frame["sentiment_label"]
    figures = {
        "model": model,
        "rows": ROWS,
        "valid": result.counts["done"],
        "right": f"{(answers == result.frame['label']).sum() / ROWS:.1%}",
        "neutral": (answers == "neutral").sum(),
        "requests": result.usage.requests,
        "requests/s, with start-up": f"{result.usage.requests / seconds:.2f}",
    }
    for cells in (figures, ["---"] * len(figures), figures.values()):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
