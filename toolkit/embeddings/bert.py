"""Runs a MiniLM sentence encoder in onnxruntime, with 8-bit integer matrix products.

The ONNX graph is built from the model's safetensors file when it is loaded. The published 8-bit
graphs are not used, because they round a whole batch of texts with one scale factor, which makes a
text's vector depend on the other texts in its batch. This graph has a scale factor for each token.
"""

import os
from pathlib import Path
from typing import Any

# Official builds of onnxruntime send usage data to Microsoft, unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from toolkit.embeddings.vectors import Vectors

_ATTENTION_HEADS = 12
_CONTRIB = "com.microsoft"  # the domain of onnxruntime's own operators
# Weights use 7 bits: with 8, sums overflow on x86 processors that lack the VNNI instructions.
_LARGEST_WEIGHT = 63
_INPUT_SCALE, _INPUT_ZERO = np.float32(1 / 127), np.uint8(128)


class Bert:
    """A BERT sentence encoder, loaded from its weights, that turns token ids into embeddings.

    Each call to `encode` runs on one thread, and several threads may call it at once.
    """

    def __init__(self, safetensors_file: Path) -> None:
        weights = load_file(safetensors_file)
        # The vocabulary is most of the file, and looking up its rows needs no graph.
        self._words = weights["embeddings.word_embeddings.weight"]
        self._positions = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._session = _start_session(_Graph(weights).serialize())

    def encode(self, token_ids: NDArray[np.int64]) -> Vectors:
        """Return the mean token vector of each text. All texts must have equally many tokens."""
        tokens = self._words[token_ids] + self._positions[: token_ids.shape[1]]
        return np.asarray(self._session.run(None, {"tokens": tokens})[0].mean(axis=1))


def _start_session(model: bytes) -> Any:
    onnxruntime.disable_telemetry_events()  # in case the user's code imported onnxruntime first
    options = onnxruntime.SessionOptions()
    # Left to itself, onnxruntime starts a thread for every core of the host, even in a container.
    options.intra_op_num_threads = 1
    # Higher levels fuse Add and LayerNormalization into an operator that is several times slower.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_mem_pattern = False  # it plans for one input shape, and ours keep changing
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class _Graph:
    """Builds the ONNX graph of BERT's forward pass from the model's weights.

    Each private method adds nodes to the graph, and returns the name of their output.
    """

    def __init__(self, weights: dict[str, Any]) -> None:
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialize(self) -> bytes:
        hidden = self._layer_norm("embeddings.LayerNorm", "tokens")
        for number in range(sum(name.endswith(".query.weight") for name in self._weights)):
            hidden = self._attention(f"encoder.layer.{number}.attention", hidden)
            hidden = self._feed_forward(f"encoder.layer.{number}", hidden)

        width = len(self._weights["embeddings.LayerNorm.bias"])
        tokens = helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [None, None, width])
        output = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, [None, None, width])
        graph = helper.make_graph(self._nodes, "bert", [tokens], [output], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        return bytes(model.SerializeToString())

    def _attention(self, name: str, hidden: str) -> str:
        quantized = self._quantize(hidden)
        parts = [self._linear(f"{name}.self.{p}", *quantized) for p in ("query", "key", "value")]
        heads = self._node(
            "MultiHeadAttention", *parts, domain=_CONTRIB, num_heads=_ATTENTION_HEADS
        )
        return self._add_and_norm(f"{name}.output", heads, hidden)

    def _feed_forward(self, name: str, hidden: str) -> str:
        wide = self._linear(f"{name}.intermediate.dense", *self._quantize(hidden))
        activated = self._node("FastGelu", wide, domain=_CONTRIB)
        return self._add_and_norm(f"{name}.output", activated, hidden)

    def _add_and_norm(self, name: str, values: str, residual: str) -> str:
        projected = self._linear(f"{name}.dense", *self._quantize(values))
        return self._layer_norm(f"{name}.LayerNorm", self._node("Add", projected, residual))

    def _layer_norm(self, name: str, values: str) -> str:
        scale, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self._node("LayerNormalization", values, scale, bias, epsilon=1e-12)

    def _quantize(self, values: str) -> tuple[str, str]:
        """Add ONNX nodes that round each token's values to 8-bit integers.

        Returns the names of two outputs: the integers, and each token's scale factor.
        """
        largest = self._node("ReduceMax", self._node("Abs", values), axes=[-1])
        scaled = self._node("Mul", values, self._node("Reciprocal", largest))
        return self._node("QuantizeLinear", scaled, _INPUT_SCALE, _INPUT_ZERO), largest

    def _linear(self, name: str, integers: str, token_scales: str) -> str:
        matrix = self._weights[f"{name}.weight"].T
        column_scales = np.abs(matrix).max(axis=0) / _LARGEST_WEIGHT
        rounded = np.round(matrix / column_scales).astype(np.int8)
        inputs = (integers, rounded, _INPUT_SCALE, column_scales, _INPUT_ZERO)
        product = self._node("MatMulIntegerToFloat", *inputs, domain=_CONTRIB)
        rescaled = self._node("Mul", product, token_scales)
        return self._node("Add", rescaled, self._weights[f"{name}.bias"])

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add one node. An input is the name of an earlier output, or a NumPy constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"output_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
