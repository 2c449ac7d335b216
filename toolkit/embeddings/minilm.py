"""A small English sentence encoder, run on this machine."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from toolkit.embeddings.vectors import Vectors
from toolkit.errors import needs_extra
from toolkit.models.hub import hub_for

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LONGEST_TEXT = 800  # characters that can be trusted to fit in its tokens
_SIZE = 384
_MOST_TOKENS = 256
_TOKENS_AT_ONCE = 1024


def encode(texts: Sequence[str]) -> Vectors:
    tokenizer, session = _load()
    tokens = [
        tokenizer.encode(t.encode(errors="replace").decode(), padding=None).ids for t in texts
    ]
    # Texts of one length need no padding, so no vector depends on the others in its batch.
    by_length = defaultdict(list)
    for number, ids in enumerate(tokens):
        by_length[len(ids)].append(number)
    vectors = np.zeros((len(texts), _SIZE), dtype=np.float32)
    for length, alike in by_length.items():
        for batch in np.array_split(alike, 1 + len(alike) * length // _TOKENS_AT_ONCE):
            vectors[batch] = _mean_token(session, np.array([tokens[n] for n in batch], np.int64))
    return vectors


def _mean_token(session: Any, ids: Any) -> Vectors:
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    return np.asarray(session.run(None, feed)[0].mean(axis=1), dtype=np.float32)


@cache
def _load() -> tuple[Any, Any]:
    with needs_extra("trust"):
        import onnxruntime
        from tokenizers import Tokenizer, Truncation
    tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
    tokenizer.truncation = Truncation(max_length=_MOST_TOKENS)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    weights = _fetch("onnx/model.onnx")
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    return tokenizer.compile(), session


def _fetch(file: str) -> str:
    with hub_for(REPOSITORY, extra="trust", otherwise='Off line, use embeddings="ngrams".') as hub:
        cached = hub.try_to_load_from_cache(REPOSITORY, file)
        return cached if isinstance(cached, str) else str(hub.hf_hub_download(REPOSITORY, file))
