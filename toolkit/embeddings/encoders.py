"""The small models that read text on this machine, and character n-grams, which need none."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.errors import needs_extra
from toolkit.models import hub_for

Vectors = NDArray[np.float32]

_ENGLISH = "Xenova/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_TONE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_TOKENS_AT_ONCE, _HEADS = 1024, 12
# The weights of a layer: query, key, value, their sum and its norm; two steps and their norm.
_BERT = (
    "encoder.layer.{}.",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_DISTILBERT = (
    "transformer.layer.{}.",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
)
_PLACES, _SHORTEST, _LONGEST = 1024, 2, 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def unit(vectors: Any) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def centred(vectors: Vectors) -> Vectors:
    """Unit vectors without what all the rows have in common."""
    return unit(vectors - vectors.mean(axis=0))


def english(texts: Sequence[str]) -> Vectors:
    def mean_token(ids: Any) -> Any:
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        return _session().run(None, feed)[0].mean(axis=1)

    return _by_length(texts, _tokenizer(_ENGLISH, 256), mean_token)


def multilingual(texts: Sequence[str]) -> Vectors:
    bert = _Transformer(_weights(_MULTILINGUAL), *_BERT, layers=12)
    return _by_length(texts, _tokenizer(_MULTILINGUAL, 128), lambda ids: bert(ids).mean(axis=1))


def tone(texts: Sequence[str]) -> Vectors:
    """Vectors whose slope is the log of the odds that an English text is positive."""
    bert = _Transformer(_weights(_TONE), *_DISTILBERT, layers=6)

    def odds(ids: Any) -> Any:
        hidden = np.maximum(bert.dense("pre_classifier", bert(ids)[:, 0]), 0)
        return np.insert(np.diff(bert.dense("classifier", hidden)), 0, 1, axis=1)

    return _by_length(texts, _tokenizer(_ENGLISH, 256), odds)  # the two share their vocabulary


def ngrams(texts: Sequence[str]) -> Vectors:
    vectors = np.zeros((len(texts), _PLACES), dtype=np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        hashes = _hashes(text) >> np.uint64(40)
        # With random signs, the n-grams that share a place cancel out on average.
        np.add.at(vector, hashes % _PLACES, np.where(hashes & _PLACES, 1, -1).astype(np.float32))
    return vectors


def _hashes(text: str) -> NDArray[np.uint64]:
    """One number for each different n-gram."""
    words = re.findall(r"\w+|\S", unicodedata.normalize("NFKC", text).casefold())
    letters = np.array([*map(ord, f" {' '.join(words)} ")], dtype=np.uint64)
    grams = [letters * _MIXER]
    for length in range(1, _LONGEST):
        shorter = grams[-1][:-1]
        grams.append((shorter ^ (shorter >> np.uint64(29)) ^ letters[length:]) * _MIXER)
    return np.unique(np.concatenate(grams[_SHORTEST - 1 :]))


def _by_length(texts: Sequence[str], tokenizer: Any, run: Callable[[Any], Any]) -> Vectors:
    """Texts of one length need no padding, so no vector depends on the others in its batch."""
    by_length: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
    for number, text in enumerate(texts):
        ids = tokenizer.encode(text.encode(errors="replace").decode(), padding=None).ids
        by_length[len(ids)][number] = ids
    found: dict[int, Any] = {}
    for length, alike in by_length.items():
        for batch in np.array_split([*alike], 1 + len(alike) * length // _TOKENS_AT_ONCE):
            found |= zip(batch, run(np.array([alike[n] for n in batch], np.int64)), strict=True)
    return np.array([found[number] for number in range(len(texts))], dtype=np.float32)


class _Transformer:
    """BERT's forward pass, for models that are published only as weights."""

    def __init__(self, weights: dict[str, Any], prefix: str, parts: str, *, layers: int) -> None:
        self._weights = weights
        self._layers = [[prefix.format(n) + part for part in parts.split()] for n in range(layers)]

    def __call__(self, ids: Any) -> Any:
        x = self._weights["embeddings.word_embeddings.weight"][ids]
        x += self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x += self._weights.get("embeddings.token_type_embeddings.weight", [0])[0]
        x = self._norm("embeddings.LayerNorm", x)
        for *heads, joined, first_norm, wide, narrow, last_norm in self._layers:
            x = self._norm(first_norm, x + self.dense(joined, self._attend(heads, x)))
            y = self.dense(wide, x)
            y *= 0.5 + 0.5 * np.tanh(y * (0.7978846 + 0.0356774 * y * y))  # GELU
            x = self._norm(last_norm, x + self.dense(narrow, y))
        return x

    def dense(self, name: str, x: Any) -> Any:
        flat = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        return flat.reshape(*x.shape[:-1], -1) + self._weights[f"{name}.bias"]

    def _attend(self, names: list[str], x: Any) -> Any:
        split = (self.dense(name, x).reshape(*x.shape[:2], _HEADS, -1) for name in names)
        query, key, value = (part.swapaxes(1, 2) for part in split)
        scores = query @ key.swapaxes(2, 3) / key.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return (shares / shares.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2).reshape(x.shape)

    def _norm(self, name: str, x: Any) -> Any:
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-12)
        return x * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]


@cache
def _tokenizer(repository: str, most_tokens: int) -> Any:
    with needs_extra("trust"):
        from tokenizers import Tokenizer, Truncation
    tokenizer = Tokenizer.from_file(_fetch(repository, "tokenizer.json"))
    tokenizer.truncation = Truncation(max_length=most_tokens)
    return tokenizer.compile()


@cache
def _session() -> Any:
    with needs_extra("trust"):
        import onnxruntime
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    weights = _fetch(_ENGLISH, "onnx/model.onnx")
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


@cache
def _weights(repository: str) -> dict[str, Any]:
    with needs_extra("trust"):
        from safetensors.numpy import load_file
    weights = load_file(_fetch(repository, "model.safetensors"))
    return {name.removeprefix("distilbert."): numbers for name, numbers in weights.items()}


def _fetch(repository: str, file: str) -> str:
    otherwise = 'Off line, a cascade or a semantic cache can use embeddings="ngrams".'
    with hub_for(repository, extra="trust", otherwise=otherwise) as hub:
        cached = hub.try_to_load_from_cache(repository, file)
        return cached if isinstance(cached, str) else str(hub.hf_hub_download(repository, file))
