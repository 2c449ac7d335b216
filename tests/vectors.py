"""Embed each sentence once in a test session, though every test has an empty store."""

from collections import defaultdict
from functools import wraps

import numpy as np
import pytest

from toolkit.embeddings.encoders import Encoder


@pytest.fixture(scope="session", autouse=True)
def remembered_vectors():
    encode, by_encoder = Encoder.encode, defaultdict(dict)

    @wraps(encode)
    def encode_once(encoder, texts):
        known = by_encoder[encoder.version]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, encode(encoder, new), strict=True))
        return np.array([known[text] for text in texts])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Encoder, "encode", encode_once)
        yield
