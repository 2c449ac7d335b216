"""Train the tone heads that ship in toolkit/themes/tone_heads.json.

Run it with `python -m training.train_tone` after a change to an encoder or to the sentences in
training/tone. It takes a few minutes, and prints the accuracy on held-out sentences.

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
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.sparse import csr_matrix, hstack
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from benchmarks.harness import heading, line, public_data
from toolkit.embeddings import ENCODERS, MULTILINGUAL, unit
from toolkit.themes.tone import HEADS_FILE, NEGATIVE, NEUTRAL, POSITIVE, TONES
from toolkit.themes.tone_cues import cues_in

SENTENCES = Path(__file__).with_name("tone")

# These were chosen on app and hotel reviews, which are not trained on.
NEUTRAL_WEIGHT = 2  # plain statements are an eighth of the sentences
INVERSE_PENALTY = 2
CUE_SCALE = 1.5  # the length of a sentence's cues, against 1 for its vector
FEWEST_CUE_USES = 3
SMALLEST_CUE_WEIGHT = 0.4  # leaving out weaker cues costs no accuracy

Labelled = Iterator[tuple[str, str, str]]  # text, tone, source


def own_sentences() -> Labelled:
    for tone in TONES:
        lines = (SENTENCES / f"{tone}.txt").read_text(encoding="utf-8").splitlines()
        yield from ((text, tone, "own") for text in lines)
    for group, tone in product(read_yaml("patterns.yaml"), TONES):
        pairs = product(group["subjects"], group[tone])
        yield from ((f"{subject} {ending}", tone, "patterns") for subject, ending in pairs)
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


def common_cues(texts: pd.Series) -> tuple[list[str], Any]:
    """The cues that several texts have, and a sparse matrix of their values in each text."""
    cues = cues_in(texts)
    uses = Counter(cue for own in cues for cue in own)
    vectorizer = DictVectorizer().fit([{cue: 1 for cue in uses if uses[cue] >= FEWEST_CUE_USES}])
    return vectorizer.feature_names_, vectorizer.transform(cues)


def fit_heads(features: Any, tones: pd.Series) -> list[LogisticRegression]:
    """One regression tells statements from opinions, and one tells praise from complaint."""
    is_neutral, is_positive = (tones == NEUTRAL).to_numpy(), (tones == POSITIVE).to_numpy()
    neutral, positive = (
        LogisticRegression(C=INVERSE_PENALTY, solver="liblinear", dual=True, random_state=0)
        for _ in range(2)
    )
    return [
        neutral.fit(features, is_neutral, np.where(is_neutral, NEUTRAL_WEIGHT, 1)),
        positive.fit(features[~is_neutral], is_positive[~is_neutral]),
    ]


def report_held_out(name: str, features: Any, sentences: pd.DataFrame) -> None:
    is_neutral, is_positive = np.zeros((2, len(sentences)), bool)
    for train, test in KFold(5, shuffle=True, random_state=0).split(sentences):
        heads = fit_heads(features[train], sentences["tone"].iloc[train])
        is_neutral[test], is_positive[test] = (head.predict(features[test]) for head in heads)
    found = np.where(is_neutral, NEUTRAL, np.where(is_positive, POSITIVE, NEGATIVE))
    right, own = sentences["tone"] == found, sentences["source"] == "own"
    plain = sentences["tone"] == NEUTRAL
    groups = (sentences["source"] == "uci", own & ~plain, own & plain)
    line(name, *(f"{right[group].mean():.1%}" for group in groups))


def as_shipped(heads: list[LogisticRegression], cues: list[str]) -> dict[str, Any]:
    """Each entry has a weight for each head. The features are a vector and then the `cues`."""
    weights = np.vstack([head.coef_ for head in heads]).T
    of_vector, of_cues = np.split(weights, [len(weights) - len(cues)])
    scaled = zip(cues, (CUE_SCALE * of_cues).round(1).tolist(), strict=True)
    return {
        "intercepts": [round(float(head.intercept_[0]), 3) for head in heads],
        "vector": of_vector.round(3).tolist(),
        "cues": {cue: pair for cue, pair in scaled if max(map(abs, pair)) > SMALLEST_CUE_WEIGHT},
    }


def train(name: str, sentences: pd.DataFrame) -> dict[str, Any]:
    """Train the heads of one encoder. Cues are English, so only the English encoder gets them."""
    features, cues = csr_matrix(unit(ENCODERS[name].encode(list(sentences["text"])))), []
    if name != MULTILINGUAL:
        cues, values = common_cues(sentences["text"])
        features = hstack([features, CUE_SCALE * values], "csr")
    report_held_out(name, features, sentences)
    return as_shipped(fit_heads(features, sentences["tone"]), cues)


def main() -> None:
    labelled = [*own_sentences(), *public_sentences()]
    every = pd.DataFrame(labelled, columns=["text", "tone", "source"])
    english = every[every["source"] != "other languages"]
    heading("right, in five folds", "UCI", "own opinions", "own plain statements")
    heads = {
        encoder.version: train(name, every if name == MULTILINGUAL else english)
        for name, encoder in ENCODERS.items()
    }
    HEADS_FILE.write_text(json.dumps(heads, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
