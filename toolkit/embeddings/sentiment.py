"""The DistilBERT sentiment classifier."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from toolkit.embeddings.encoders import ENGLISH
from toolkit.embeddings.vectors import Vectors

_HEADS = 12
_DISTILBERT = (
    "transformer.layer.{}.",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
)


def tone(texts: Sequence[str]) -> Vectors:
    """Vectors whose slope is the log of the odds that an English text is positive."""
    bert = _Transformer(_weights(), *_DISTILBERT, layers=6)

    def odds(ids: Any) -> Any:
        hidden = np.maximum(bert.dense("pre_classifier", bert(ids)[:, 0]), 0)
        return np.insert(np.diff(bert.dense("classifier", hidden)), 0, 1, axis=1)

    return np.vstack([odds(np.array([ids])) for ids in ENGLISH.tokenize(texts)])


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
def _weights() -> dict[str, Any]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    return {name.removeprefix("distilbert."): numbers for name, numbers in weights.items()}
