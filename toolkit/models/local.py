"""The embedded model: llama.cpp's server, inside this process and on the loopback address."""

import atexit
import heapq
import os
import re
import secrets
import threading
import unicodedata
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from toolkit.errors import ToolkitError, needs_extra
from toolkit.messages import Message, Option
from toolkit.models import weights

SLOTS = 4  # requests that the server works on at once
CONTEXT_TOKENS = 4096  # for each request, its answer included
EMBEDDED_MODELS = {
    "local": "Small and slow: a few seconds a row. English only; good at sentiment, weak at longer "
    "lists of codes. Downloads 3.4 GB once.",
    "local:large": "More often right, and slower. English, French, German, Italian, Portuguese "
    "and Spanish. Downloads 6.2 GB once.",
}

_LATIN = re.compile("[A-Za-zÀ-ÖØ-öø-\u024f\u1e00-\u1eff]")
_LETTER = re.compile(r"[^\W\d_]")
_IDEOGRAPH = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_WORD = re.compile(r"[^\W\d_]+")
_SAMPLE = 300  # how many texts are read to judge a table's language
_DOUBTFUL, _SURE = 3, 400  # odds against English, for one text and for many together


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
    """A string that identifies this model's weights. No weights are loaded or downloaded."""
    return weights.find(name).identity()


def serve(name: str) -> Server:
    """The running server for this model. The first call downloads the model and starts it."""
    source = weights.find(name)
    key = source.identity()
    with _starting:
        if key not in _servers:
            _servers[key] = _start(_runtime(), source.fetch())
        return _servers[key]


def _runtime() -> Any:
    """Import llama.cpp, with threads that sleep while they wait for each other.

    Threads that spin make it several times slower when other programs need the cores. OpenMP reads
    this setting once, as it loads, so the environment variable is removed again afterwards.
    """
    chosen = "OMP_WAIT_POLICY" in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        with needs_extra("local"):
            import xllamacpp
    finally:
        if not chosen:
            del os.environ["OMP_WAIT_POLICY"]
    return xllamacpp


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
    """Raise an error if the model is "local" and `texts` are mostly not in English."""
    if name == "local" and not is_english(texts):
        raise ToolkitError(_not_english("the prompt or the table"))


def unreadable(name: str, text: str) -> str | None:
    """An error message for one row, if the model is "local" and its text is not in English."""
    return _not_english("this text") if name == "local" and not is_english([text]) else None


def _not_english(subject: str) -> Message:
    return Message(
        f"The model 'local' reads only English, and {subject} is mostly in another language, so "
        "its answers would look valid and be wrong. For French, German, Italian, Portuguese or "
        "Spanish, use ",
        Option("model", "local:large"),
        ". For other languages, use a multilingual GGUF file (",
        Option("model", "local:<hub id or file>"),
        "), Ollama or a hosted model.",
    )


def is_english(texts: Iterable[str]) -> bool:
    """False if most of `texts` are clearly in other languages, whatever their order."""
    texts = list(texts)
    if sum(map(foreign_excess, texts)) > 0:
        return False
    sample = heapq.nsmallest(
        _SAMPLE, texts, lambda text: zlib.crc32(text.encode("utf-8", "replace"))
    )
    proses = [prose for prose in map(_prose, sample) if prose]
    doubtful = [prose for prose in proses if _odds_against_english(prose) > _DOUBTFUL]
    # Short answers do not show their language one by one, but they do when joined.
    return len(doubtful) <= len(proses) / 2 or _odds_against_english(" ".join(doubtful)) < _SURE


def _odds_against_english(prose: str) -> float:
    chances: dict[str, float] = dict(_detector().rank(prose))
    del chances["zxx"]  # codes and markup
    return max(chances.values()) / max(chances["en"], 1e-30)


def _prose(text: str) -> str:
    """Return the start of a text for language detection, without lines that are just a name.

    A name such as "Banco de España" says nothing about the language of the row.
    """
    lines = (line for line in text[:2000].splitlines() if not _is_name(_WORD.findall(line)))
    return " ".join(lines)


def _is_name(words: list[str]) -> bool:
    """Whether these are up to four capitalised words. Short middle words may be lower case."""
    telling = words[:1] + words[-1:] + [word for word in words if len(word) > 3]
    return len(words) <= 4 and all(word[0].isupper() for word in telling)


@cache
def _detector() -> Any:
    with needs_extra("local"):
        from py3langid import langid
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def foreign_excess(text: str) -> int:
    """How many more non-Latin letters than Latin ones a text has. An ideograph counts as three."""
    text = unicodedata.normalize("NFKC", text)
    letters = len(_LETTER.findall(text)) + 2 * len(_IDEOGRAPH.findall(text))
    return letters - 2 * len(_LATIN.findall(text))
