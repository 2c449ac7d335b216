"""Finds and downloads the weights that a local model's name refers to."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from toolkit.errors import ToolkitError, needs_extra, unknown
from toolkit.files import write_text
from toolkit.messages import Option
from toolkit.models.hub import download, hub_client

_LARGE = "HuggingFaceTB/SmolLM3-3B"
_REPOSITORIES = {"local": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "local:large": _LARGE}
_SMALL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_PREFERRED_BUILDS = ("q4_k_m", "q8_0")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_USE_A_FILE = "Without a connection, name a model file instead: local:path/to/model.gguf."


@dataclass(frozen=True)
class OnDisk:
    """A GGUF file that the user named."""

    path: Path

    def identity(self) -> str:
        folder, whole = self.path.parent, _PART.sub("", self.path.name)
        parts = [file for file in folder.iterdir() if _PART.sub("", file.name) == whole]
        return "sha256:" + "+".join(map(_digest, sorted(parts or [self.path])))

    def fetch(self) -> Path:
        return self.path


@dataclass(frozen=True)
class OnHub:
    """Files of one commit of a hub repository: GGUF, or safetensors that we convert."""

    repository: str
    commit: str
    files: list[str]

    def identity(self) -> str:
        return f"{self.repository}@{self.commit}/{self._file}"

    def fetch(self) -> Path:
        if self._ready:
            return self._download(self.files)[0]
        target = _folder() / f"{self.repository.replace('/', '--')}-{self.commit[:12]}-{self._file}"
        if not target.exists():
            self._convert_to(target)
        return target

    @property
    def _ready(self) -> bool:
        return self.files[0].endswith(".gguf")

    @property
    def _bits(self) -> int:
        return 4 if self.repository == _LARGE else 8

    @property
    def _file(self) -> str:
        # This name is in the cache keys. Raise its version if the conversion changes.
        return self.files[0] if self._ready else f"converted-q{self._bits}-v1.gguf"

    def _convert_to(self, target: Path) -> None:
        with needs_extra("local"):
            from toolkit.models import convert
        snapshot = self._download([file for file in self.files if file in _SMALL_FILES])[0].parent
        convert.check_supported(snapshot, self.repository)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another kernel may have made it while we waited
                self._download(self.files)
                convert.convert(snapshot, target, self._bits)

    def _download(self, files: list[str]) -> list[Path]:
        return download(self.repository, self.commit, files)


def find(name: str) -> OnDisk | OnHub:
    """The weights for "local" or "local:...". Nothing large is downloaded."""
    if name == "local:match":
        raise ToolkitError(
            "This needs a language model, and ",
            Option("model", "local:match"),
            " only matches rows to a list of codes. Use ",
            Option("model", "local"),
            ", ",
            Option("model", "local:large"),
            " or a hosted model.",
        )
    choice = _REPOSITORIES.get(name) or name.removeprefix("local:").strip()
    on_hub = _HUB_NAME.fullmatch(choice)
    if on_hub and not on_hub[1].lower().endswith(".gguf"):
        return _pinned(on_hub[1], on_hub[2])
    path = Path(choice).expanduser()
    if path.suffix.lower() != ".gguf":
        raise ToolkitError(
            f"Unknown local model {name!r}. Use local, local:large or local:match, a Hugging Face "
            "repository (local:owner/name), or a file (local:path/to/model.gguf)."
        )
    if not path.is_file():
        raise ToolkitError(f"There is no model file {path.absolute()}. Check the path.")
    return OnDisk(path.absolute())


def _pinned(repository: str, build: str | None) -> OnHub:
    """Choose a repository's files, at the commit that was current when it was first used.

    The choice is saved, so that later runs use the same weights and work offline.
    """
    pin = _note(f"{repository}:{build}", "pin")
    if not pin.exists():
        commit, files = _listing(repository)
        chosen = OnHub(repository, commit, _choose(repository, sorted(files), build))
        write_text(pin, json.dumps(asdict(chosen)))
    try:
        return OnHub(**json.loads(pin.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise ToolkitError(f"Cannot read {pin}. Delete it and run again.") from error


def _listing(repository: str) -> tuple[str, list[str]]:
    with hub_client(repository, offline_advice=_USE_A_FILE) as hub:
        try:
            info = hub.model_info(repository, timeout=10)
        except Exception:
            # Off line, weights that were copied into the hub's cache are enough.
            config = hub.try_to_load_from_cache(repository, "config.json")
            if not isinstance(config, str) or not any(Path(config).parent.glob("*.safetensors")):
                raise
            return Path(config).parent.name, [file.name for file in Path(config).parent.iterdir()]
    return info.sha, [file.rfilename for file in info.siblings]


def _choose(repository: str, files: list[str], build: str | None) -> list[str]:
    builds: dict[str, list[str]] = {}
    for file in files:
        if file.endswith(".gguf") and "mmproj" not in file:
            builds.setdefault(_PART.sub("", file), []).append(file)
    if builds or build:
        return builds[_choose_build(repository, list(builds), build)]
    tensors = [file for file in files if re.fullmatch(r"model[-\w]*\.safetensors", file)]
    if not tensors or "config.json" not in files:
        raise ToolkitError(f"{repository} holds no GGUF or safetensors model. Choose another.")
    return [file for file in files if file in _SMALL_FILES] + tensors


def _choose_build(repository: str, builds: list[str], wanted: str | None) -> str:
    for ending in [wanted] if wanted else _PREFERRED_BUILDS:
        pattern = rf"(^|[-._/]){re.escape(ending.removesuffix('.gguf'))}\.gguf$"
        if matches := [build for build in builds if re.search(pattern, build, re.IGNORECASE)]:
            return matches[0]
    if wanted:
        raise unknown(f"GGUF file of {repository}", wanted, builds)
    if len(builds) > 1:
        raise ToolkitError(
            f"{repository} has several GGUF files. Choose a file with the model name "
            f"local:{repository}:FILE, from: {', '.join(builds)}."
        )
    return builds[0]


def _digest(file: Path) -> str:
    """A file's SHA-256, remembered for as long as its size and time stay the same."""
    status = file.stat()
    note = _note(f"{file}:{status.st_size}:{status.st_mtime_ns}", "sha256")
    if not note.exists():
        with file.open("rb") as stream:
            write_text(note, hashlib.file_digest(stream, "sha256").hexdigest())
    return note.read_text(encoding="utf-8")


def _note(subject: str, kind: str) -> Path:
    return _folder() / f"{hashlib.sha256(subject.encode('utf-8')).hexdigest()[:20]}.{kind}"


def _folder() -> Path:
    return platformdirs.user_cache_path("rowsight", appauthor=False) / "models-v1"
