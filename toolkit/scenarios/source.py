"""A source: where a step's rows come from, and how many calls may use it at once."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from toolkit.config import expand_env
from toolkit.errors import check_number
from toolkit.scenarios.call import Function
from toolkit.scenarios.functions import TYPES
from toolkit.scenarios.shapes import Shape, choose

MAX_THREADS = 8
_COMMON = {"type": str, "description": str, "max_threads": int}
# Held by the process, so that two runs at once share a source's limit.
_turns: dict[tuple[Path, int, int], threading.Semaphore] = {}


@dataclass(frozen=True)
class Source:
    file: Path
    type: str
    max_threads: int
    settings: Mapping[str, Any]

    @classmethod
    def parse(cls, file: Path, content: dict[str, Any]) -> Self:
        own = choose("type", content.get("type"), TYPES).settings
        content = Shape(own.required, {**own.optional, **_COMMON}).check(content)
        max_threads = content.get("max_threads", MAX_THREADS)
        check_number("max_threads", max_threads, least=1)
        settings = {
            key: expand_env(value) if isinstance(value, str) else value
            for key, value in content.items()
            if key not in _COMMON
        }
        return cls(file, content["type"], max_threads, settings)

    def __repr__(self) -> str:
        return f"<{self.type} source {self.file.stem!r}>"

    @property
    def functions(self) -> Mapping[str, Function]:
        return TYPES[self.type].functions

    def turn(self, depth: int) -> threading.Semaphore:
        """A scenario holds its turn while the ones inside it run, so each depth has its own."""
        key = self.file, self.max_threads, depth if self.type == "scenario" else 0
        return _turns.setdefault(key, threading.Semaphore(self.max_threads))
