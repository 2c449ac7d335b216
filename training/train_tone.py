"""Train the tone heads that ship in toolkit/themes/tone_heads.json.

Run it with `python -m training.train_tone` after a change to an encoder or to the sentences in
training/tone. It takes about two minutes, and prints the accuracy on held-out sentences.

The training data:

- The UCI Sentiment Labelled Sentences: Kotzias, Denil, de Freitas and Smyth, "From Group to
  Individual Labels using Deep Features", KDD 2015. CC BY 4.0.
- The training split of MAMS: "A Challenge Dataset and Effective Models for Aspect-Based Sentiment
  Analysis", EMNLP 2019. Apache-2.0.
- training/tone: sentences that a language model wrote and labelled for this project. They add plain
  statements, and kinds of feedback that the two public sets lack.
"""

import json
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from benchmarks.harness import heading, line, public_data
from toolkit.embeddings import ENCODERS, MULTILINGUAL, unit
from toolkit.themes.tone import HEADS_FILE, TONES

SENTENCES = Path(__file__).with_name("tone")

# The weights and the penalties were chosen on app and hotel reviews, which are not trained on.
WEIGHTS = {"own": 3, "other languages": 3, "patterns": 2, "subjects": 30, "uci": 0.7, "mams": 0.35}
NEUTRAL_WEIGHT = 2  # plain statements are a tenth of the sentences
INVERSE_PENALTIES = {"neutral": 3, "positive": 2}

Labelled = Iterator[tuple[str, str, str]]  # text, tone, source


def own_sentences() -> Labelled:
    for tone in TONES:
        lines = (SENTENCES / f"{tone}.txt").read_text(encoding="utf-8").splitlines()
        yield from ((text, tone, "own") for text in lines)
    for group, tone in product(read_yaml("patterns.yaml"), TONES):
        pairs = product(group["subjects"], group[tone])
        yield from ((f"{subject} {ending}", tone, "patterns") for subject, ending in pairs)
    # A bare subject is given both tones, so that "The staff" leans neither way.
    for group, tone in product(read_yaml("patterns.yaml"), ("positive", "negative")):
        yield from ((subject, tone, "subjects") for subject in group["subjects"])
    for tone, texts in read_yaml("other_languages.yaml").items():
        yield from ((text, tone, "other languages") for text in texts)


def public_sentences() -> Labelled:
    """Of MAMS, which labels aspects, only the sentences that praise or fault, and not both."""
    uci = pd.read_csv(public_data("uci_sentiment.csv"), encoding="utf-8")
    yield from ((row.text, row.label, "uci") for row in uci.itertuples())
    for row in pd.read_csv(public_data("coded/restaurants.csv"), encoding="utf-8").itertuples():
        if len(tones := set(re.findall(r"\((positive|negative)\)", row.gold))) == 1:
            yield row.text, tones.pop(), "mams"


def read_yaml(name: str) -> Any:
    return yaml.safe_load((SENTENCES / name).read_text(encoding="utf-8"))


def fit_heads(vectors: Any, sentences: pd.DataFrame) -> dict[str, LogisticRegression]:
    """One regression tells statements from opinions, and one tells praise from complaint."""
    is_neutral = (sentences["tone"] == "neutral").to_numpy()
    weights = sentences["source"].map(WEIGHTS).to_numpy() * np.where(is_neutral, NEUTRAL_WEIGHT, 1)
    used = {"neutral": (sentences["source"] != "subjects").to_numpy(), "positive": ~is_neutral}
    return {
        tone: LogisticRegression(C=INVERSE_PENALTIES[tone], max_iter=1000).fit(
            vectors[rows], sentences["tone"][rows] == tone, weights[rows]
        )
        for tone, rows in used.items()
    }


def report_held_out(name: str, vectors: Any, sentences: pd.DataFrame) -> None:
    is_neutral, is_positive = np.zeros((2, len(sentences)), bool)
    for train, test in KFold(5, shuffle=True, random_state=0).split(vectors):
        heads = fit_heads(vectors[train], sentences.iloc[train])
        is_neutral[test] = heads["neutral"].predict(vectors[test])
        is_positive[test] = heads["positive"].predict(vectors[test])
    found = np.where(is_neutral, "neutral", np.where(is_positive, "positive", "negative"))
    right, own = sentences["tone"] == found, sentences["source"] == "own"
    plain = sentences["tone"] == "neutral"
    groups = (sentences["source"] == "uci", own & ~plain, own & plain)
    line(name, *(f"{right[group].mean():.1%}" for group in groups))


def main() -> None:
    every = pd.DataFrame(
        [*own_sentences(), *public_sentences()], columns=["text", "tone", "source"]
    )
    heading("right, in five folds", "UCI", "own opinions", "own plain statements")
    shipped: dict[str, Any] = {"format": 1, "encoders": {}}
    for name, encoder in ENCODERS.items():
        sentences = every if name == MULTILINGUAL else every[every["source"] != "other languages"]
        vectors = unit(encoder.encode(list(sentences["text"])))
        report_held_out(name, vectors, sentences)
        shipped["encoders"][encoder.version] = {
            tone: [round(float(weight), 3) for weight in (*head.coef_[0], *head.intercept_)]
            for tone, head in fit_heads(vectors, sentences).items()
        }
    HEADS_FILE.write_text(json.dumps(shipped) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
