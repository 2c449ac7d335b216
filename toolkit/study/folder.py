"""A study's folder and its settings file.

The folder may be on a shared or synced drive, and may come from someone else. So every file is
written whole under a temporary name, the settings last, and no path is ever taken from the
settings: they hold only names and ids, from which this module makes paths inside the folder.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import StringConstraints

from toolkit.config import Settings, read_config, validated
from toolkit.digests import key_of
from toolkit.errors import ToolkitError, check_format
from toolkit.files import StrPath, write_text

FORMAT = 1
SETTINGS_FILE = "study.json"
WAVES, ANSWERS, CHECKS, CODEBOOKS = "waves", "answers", "checks", "codebooks"

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f][0-9a-f-]{0,40}$")]
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}")


class WaveEntry(Settings):
    """A wave's name, and the id of the file that holds its rows."""

    name: str
    rows: Id


class StudySettings(Settings):
    """The content of the settings file.

    Attributes:
        questions: Each question's analysis as plain data, without its codes if it has a codebook.
        waves: The waves, oldest first.
        runs: For each question, the id of the run whose answers count.
        report: The remembered arguments of `findings`.
    """

    questions: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    waves: list[WaveEntry] = []  # noqa: RUF012
    runs: dict[str, Id] = {}  # noqa: RUF012
    report: dict[str, Any] = {}  # noqa: RUF012


class StudyFolder:
    """Finds a study's files, and reads and writes its settings."""

    def __init__(self, folder: StrPath) -> None:
        self.root = Path(folder).expanduser().absolute()

    def exists(self) -> bool:
        return (self.root / SETTINGS_FILE).is_file()

    def create(self) -> None:
        if self.root.is_file():
            raise ToolkitError(f"{self.root} is a file. A study is a folder.")
        if any(self.root.glob(f"{WAVES}/*.jsonl.gz")):
            raise ToolkitError(
                f"{self.root} holds a study's waves, but not its {SETTINGS_FILE}. If the folder is "
                "still being copied or synced, wait for that to finish."
            )
        self._write(StudySettings())

    def path(self, *parts: str) -> Path:
        """A path in the folder. A link that leads out of the folder is refused."""
        path = self.root.joinpath(*parts)
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise ToolkitError(
                f"{path} is a link to a place outside the study, and is not followed. Replace it "
                "with a copy of what it points to."
            )
        return path

    def files(self, *parts: str, pattern: str) -> list[Path]:
        """The files in a subfolder whose names fit `pattern`, sorted by name."""
        found = sorted(self.path(*parts).glob(pattern))
        return [self.path(*parts, file.name) for file in found if file.is_file()]

    def settings(self) -> StudySettings:
        """The settings as they are now. Someone else may have changed them since the last call."""
        path = self.path(SETTINGS_FILE)
        try:
            content = read_config(path)
        except ToolkitError as error:
            advice = "If the folder is still being copied or synced, wait for that to finish."
            raise ToolkitError(error, " ", advice) from None
        check_format(f"The study {self.root}", content.pop("format", None), FORMAT)
        settings = validated(StudySettings, content, f"In {path}")
        if len({wave.name for wave in settings.waves}) < len(settings.waves):
            raise ToolkitError(f"In {path}, two waves have the same name. Rename one.")
        return settings

    @contextmanager
    def changing(self) -> Iterator[StudySettings]:
        """Yield the latest settings, and save them if the block changes them."""
        settings = self.settings()
        before = settings.model_dump()
        yield settings
        if settings.model_dump() != before:
            self._write(settings)

    def conflict_copies(self) -> list[Path]:
        """The copies that a sync tool makes of the settings if two people change them at once."""
        return self.files(pattern="study?*.json")

    def _write(self, settings: StudySettings) -> None:
        content = {"format": FORMAT} | settings.model_dump()
        text = json.dumps(content, ensure_ascii=False, indent=2)
        write_text(self.path(SETTINGS_FILE), f"{text}\n")


def file_stem(name: str) -> str:
    """A name as part of a file name that is valid everywhere, and differs for every name."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40]
    return f"{readable}~{digest_of(name)[:6]}".removeprefix("~")


def digest_of(*parts: object) -> str:
    """An id for some plain data, as 16 hexadecimal digits."""
    return f"{key_of(json.dumps(parts, default=str)) % 2**64:016x}"


def checked_name(kind: str, name: object) -> str:
    """The name of a question or a wave, as text without stray spaces."""
    if isinstance(name, bool) or not isinstance(name, str | int) or not str(name).strip():
        raise ToolkitError(f"The name of a {kind} must be some text, not {name!r}.")
    return " ".join(str(name).split())
