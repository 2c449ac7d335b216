"""Converts SmolLM weights from safetensors, as published, to GGUF, which llama.cpp loads.

This module imports the extra `local`, so import it only when there is something to convert.
"""

import json
from contextlib import closing
from math import prod
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from toolkit.errors import ToolkitError
from toolkit.files import atomic_write
from toolkit.progress import progress_bar

_Quant = gguf.GGMLQuantizationType
_FLOATS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# For each architecture: the steps of its published pre-tokenizer, and llama.cpp's name for them.
_STEPS = {"llama": ["Digits", "ByteLevel"], "smollm3": ["Split", "ByteLevel"]}
_PRE_TOKENIZER = {"llama": "smollm", "smollm3": "smaug-bpe"}
# SmolLM3's own template holds today's date, which no cache key covers, and starts thinking
# wherever a prompt holds "/think". This one has the layout that it was trained on, without either.
_WITHOUT_THINKING = (
    "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
    "{% for message in messages %}"
    "{% if message.role == 'system' %}{{ message.content + '\n\n' }}"
    "{% else %}<|im_start|>{{ message.role + '\n' }}"
    "{% if message.role == 'assistant' %}<think>\n\n</think>\n{% endif %}"
    "{{ message.content + '<|im_end|>\n' }}{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n{% endif %}"
)


def check_supported(folder: Path, repository: str) -> None:
    """Raise an error if `convert` does not support this model. Reads only its small files."""
    config, tokenizer = _read(folder / "config.json"), _read(folder / "tokenizer.json")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if (architecture := config.get("model_type")) not in _STEPS:
        cause = f"its architecture is {architecture!r}"
    elif any(config.get(key) for key in ("rope_scaling", "attention_bias", "quantization_config")):
        cause = "it is another variant of the Llama architecture"
    elif [step["type"] for step in steps] != _STEPS[architecture] or "rope_theta" not in config:
        cause = "its tokenizer or settings are of another kind"
    else:
        return
    raise ToolkitError(
        f"Cannot run {repository}: Rowsight converts only models built like SmolLM2 or SmolLM3, "
        f"and {cause}. Use a GGUF build of it instead, by giving the model's name as "
        "local:<hub id> or local:<file.gguf>."
    )


def convert(folder: Path, target: Path, bits: int = 8) -> None:
    """Write the model in `folder` to `target`, holding one tensor in memory at a time."""
    config = _read(folder / "config.json")
    tensors = _tensors(folder, config["num_hidden_layers"])
    rounded = {4: _Quant.Q4_0, 8: _Quant.Q8_0}[bits]
    quants = {name: rounded if len(t.shape) > 1 else _Quant.F32 for name, t in tensors.items()}
    quants["token_embd.weight"] = _Quant.Q8_0  # also the output layer, so keep it precise
    architecture = config["model_type"]
    with atomic_write(target) as draft, closing(gguf.GGUFWriter(draft, architecture)) as writer:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_Q{bits}_0"])
        _add_settings(writer, config)
        _add_tokenizer(writer, folder, config)
        for name, tensor in tensors.items():
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, quants[name])
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), prod(shape), quants[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with progress_bar("Converting the model (once)", total=len(tensors), unit="tensor") as bar:
            for name, tensor in tensors.items():
                weights = _in_llama_order(name, _as_floats(tensor), config)
                writer.write_tensor_data(gguf.quantize(weights, quants[name]))
                bar.update()


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}


def _tensors(folder: Path, layers: int) -> dict[str, LocalTensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    tensors = {}
    for file in sorted(folder.glob("model*.safetensors")):
        for name, tensor in SafetensorsLocal(file).tensors.items():
            ours = names.get_name(name, try_suffixes=[".weight"])
            if ours is None or tensor.dtype not in _FLOATS:
                raise ToolkitError(
                    f"Cannot convert {name} in {file}. Use a GGUF build of this model instead, "
                    "by giving the model's name as local:<hub id> or local:<file.gguf>."
                )
            tensors[ours] = tensor
    return tensors


def _add_settings(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer, size = _read(folder / "tokenizer.json"), config["vocab_size"]
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for token, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZER[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    if config["model_type"] == "smollm3":
        special.chat_template = _WITHOUT_THINKING
    special.add_to_gguf(writer, quiet=True)


def _as_floats(tensor: LocalTensor) -> NDArray[np.float32]:
    values = np.asarray(tensor.mmap_bytes()).view(_FLOATS[tensor.dtype]).reshape(tensor.shape)
    if tensor.dtype == "BF16":  # the upper half of a float32
        values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
    return values.astype(np.float32, copy=False)


def _in_llama_order(
    name: str, weights: NDArray[np.float32], config: dict[str, Any]
) -> NDArray[np.float32]:
    """Reorder the rows of query and key weights to the layout that llama.cpp expects.

    For rotary embeddings, the published weights pair the two halves of an attention head, while
    llama.cpp pairs adjacent values. Other tensors are returned unchanged.
    """
    if name.endswith("attn_q.weight"):
        heads = config["num_attention_heads"]
    elif name.endswith("attn_k.weight"):
        heads = config["num_key_value_heads"]
    else:
        return weights
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
