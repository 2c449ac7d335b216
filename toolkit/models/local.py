"""The embedded model: llama.cpp's server, inside this process and on the loopback address."""

import atexit
import re
import secrets
import threading
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolkit.errors import ToolkitError, needs_extra
from toolkit.models import weights

SLOTS = 4  # requests at once
CONTEXT_TOKENS = 4096  # for each, with its answer

_LATIN = re.compile("[A-Za-zÀ-ÖØ-öø-\u024f\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")
_IDEOGRAPH = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_OTHER_SCRIPT = (
    "The model 'local' reads only English, and {} is mostly in another script, so its answers "
    "would look valid and be wrong. Use a multilingual GGUF (model='local:<hub id or file>'), "
    "Ollama or a hosted model."
)


@dataclass(frozen=True)
class Server:
    base_url: str
    api_key: str = field(repr=False)


_starting = threading.Lock()
_servers: dict[str, Server] = {}
# An engine has no stop method: it stops when its last reference goes.
_engines: list[Any] = []
atexit.register(_engines.clear)


def identity(name: str) -> str:
    """What tells these weights from any others. Loads no model and downloads none."""
    return weights.find(name).identity()


def serve(name: str) -> Server:
    """The server for this model, which the first call downloads, converts and starts."""
    source = weights.find(name)
    key = source.identity()
    with _starting:
        if key not in _servers:
            with needs_extra("local"):
                import xllamacpp
            _servers[key] = _start(xllamacpp, source.fetch())
        return _servers[key]


def _start(xllamacpp: Any, path: Path) -> Server:
    api_key = secrets.token_urlsafe(24)
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {"local"}
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [api_key]
    params.ui = params.endpoint_slots = False
    params.n_parallel, params.n_ctx = SLOTS, SLOTS * CONTEXT_TOKENS
    params.ctx_shift = False  # a prompt that does not fit is refused, not cut
    params.cache_ram_mib = 0  # or up to 8 GB would fill with prompts that never come again
    params.verbosity = -1
    try:
        engine = xllamacpp.Server(params)
    except RuntimeError as error:
        raise ToolkitError(
            f"llama.cpp could not load {path}. The file may be damaged (delete it and fetch it "
            "again), too large for the free memory, or of a kind that needs a newer xllamacpp."
        ) from error
    _engines.append(engine)
    return Server(f"{engine.listening_address}/v1", api_key)


def check_language(name: str, texts: Iterable[str]) -> None:
    """Refuse a whole run if the default model could read only the lesser part of `texts`."""
    if name == "local" and sum(map(foreign_excess, texts)) > 0:
        raise ToolkitError(_OTHER_SCRIPT.format("the prompt or the table"))


def unreadable(name: str, text: str) -> str | None:
    """Why one row must fail, in a table that `check_language` let through."""
    if name == "local" and foreign_excess(text) > 0:
        return _OTHER_SCRIPT.format("this text")
    return None


def foreign_excess(text: str) -> int:
    """Letters of other scripts, less Latin ones. An ideograph says as much as three letters."""
    text = unicodedata.normalize("NFKC", text)
    letters = len(_LETTER.findall(text)) + 2 * len(_IDEOGRAPH.findall(text))
    return letters - 2 * len(_LATIN.findall(text))
