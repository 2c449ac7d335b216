"""BERTopic on sets of passages whose vectors are given. Prints each passage's topic, or -1.

There are two settings. The first is BERTopic's default. The second asks for topics of at least 1%
of the passages, which gives about as many as a codebook has codes.
"""

import json
import sys

import numpy as np
from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction
from umap import UMAP


def topics_of(passages: list[str], vectors_file: str) -> dict[str, list[int]]:
    vectors, topics = np.load(vectors_file), {}
    # BERTopic's own settings for UMAP, with a seed. Both settings share the one reduction.
    umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    reduced = umap.fit_transform(vectors)
    for setting, smallest in (("defaults", 10), ("large topics", max(10, len(passages) // 100))):
        model = BERTopic(umap_model=BaseDimensionalityReduction(), min_topic_size=smallest)
        topics[setting] = [int(topic) for topic in model.fit_transform(passages, reduced)[0]]
    return topics


if __name__ == "__main__":
    print(json.dumps({name: topics_of(*job) for name, job in json.load(sys.stdin).items()}))
