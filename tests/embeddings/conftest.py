import asyncio

import pytest

from toolkit.embeddings import AUTO, Embedder, Space
from toolkit.models import Meter, Model


@pytest.fixture
def space_of():
    def make(texts):
        model = Model("local:match")
        embedder = Embedder(AUTO, texts, model, Meter(model), cache=None)
        return asyncio.run(Space.of(texts, embedder, split=True))

    return make
