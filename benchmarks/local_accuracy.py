"""How often the embedded model, with the `sentiment` preset as shipped, agrees with people.

The rows are 200 random sentences of the UCI Sentiment Labelled Sentences (Kotzias et al., 2015).
Its authors labelled each positive or negative, so a neutral answer counts as wrong, as does a
failed row.

    python -m benchmarks.local_accuracy [MODEL]
"""

import sys
import time

import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data

ROWS = 200
SEED = 0


def sample() -> pd.DataFrame:
    file = public_data("uci_sentiment.csv")
    return pd.read_csv(file, encoding="utf-8").sample(ROWS, random_state=SEED)


def main(model: str = "local") -> None:
    analysis = toolkit.Analysis("sentiment", ["text"], passthrough=["label"], model=model)
    started = time.perf_counter()
    result = analysis.run(sample(), cache=False)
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
    heading(*figures)
    line(*figures.values())


if __name__ == "__main__":
    main(*sys.argv[1:])
