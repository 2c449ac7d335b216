"""A model hub on loopback, with a tiny model of random weights that is built like SmolLM."""

import hashlib
import json
import struct
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

COMMIT = "c0ffee" * 6 + "abcd"
WIDTH, VOCABULARY, CONTEXT = 64, 260, 2048
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10_000,
    "vocab_size": VOCABULARY,
    "bos_token_id": 0,
    "eos_token_id": 1,
}


def tiny_model(architecture="llama"):
    first_step = {"llama": "Digits"}.get(architecture, "Split")
    return {
        "config.json": json.dumps(CONFIG | {"model_type": architecture}).encode(),
        "tokenizer.json": json.dumps(_tokenizer(first_step)).encode(),
        "model.safetensors": _safetensors(),
    }


def _tokenizer(first_step):
    from gguf.vocab import bytes_to_unicode

    special = ["<|im_start|>", "<|im_end|>"]
    tokens = [*special, *bytes_to_unicode().values(), "ab"]
    return {
        "pre_tokenizer": {"pretokenizers": [{"type": first_step}, {"type": "ByteLevel"}]},
        "added_tokens": [{"id": n, "content": t, "special": True} for n, t in enumerate(special)],
        "model": {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": ["a b"]},
    }


def _safetensors():
    layer = "model.layers.0"
    shapes = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {f"{layer}.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"{layer}.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"{layer}.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    random, index, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        start = len(data)
        data += random.normal(0, 0.1, shape).astype("<f2").tobytes()
        place = [start, len(data)]
        index[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": place}
    # White space takes the file past the size at which a download shows a bar.
    header = json.dumps(index).encode().ljust(10_000_000)
    return struct.pack("<Q", len(header)) + header + data


class Hub(ThreadingHTTPServer):
    """Serves `files` as the repository acme/tiny, and notes the `requests` for them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = tiny_model(), []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests.append(self.path)
        files = self.server.files
        listing = {"id": "acme/tiny", "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}
        pages = {f"/acme/tiny/resolve/{COMMIT}/{name}": body for name, body in files.items()}
        pages["/api/models/acme/tiny"] = json.dumps(listing).encode()
        body = pages.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass
