"""BERTopic on the sentences of English texts. Prints each text's topics, under two settings.

A text gets the topics of its sentences. The first setting is BERTopic's default. The second asks
for topics of at least 1% of the sentences, which gives about as many as a codebook has.
"""

import json
import re
import sys

from bertopic import BERTopic
from sentence_transformers import SentenceTransformer
from umap import UMAP


def topics_of(texts: list[str]) -> list[list[list[str]]]:
    cut = [re.split(r"(?<=[.!?])\s+", text.strip()) for text in texts]
    sentences = [sentence for text in cut for sentence in text]
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(sentences)
    runs = []
    for smallest in (10, max(10, len(sentences) // 100)):
        # BERTopic's own settings for UMAP, with a seed.
        umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
        model = BERTopic(umap_model=umap, min_topic_size=smallest)
        topics = iter(model.fit_transform(sentences, vectors)[0])
        rows = [{next(topics) for _ in text} - {-1} for text in cut]
        runs.append([[str(topic) for topic in row] for row in rows])
    return runs


if __name__ == "__main__":
    print(json.dumps(topics_of(json.load(sys.stdin)["texts"])))
