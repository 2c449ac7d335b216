"""A study's folder and its settings file.

The folder may be on a shared or synced drive, so each file is written under a temporary name and
then renamed, and the settings file is written last.

The folder may also come from someone else, so no path is ever taken from the settings. They hold
only names and ids, from which this module builds paths inside the folder.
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
        questions: Each question's analysis settings as plain data, by the question's name. A
            question's codes are left out if they are kept in a codebook file.
        waves: The waves, oldest first.
        runs: For each question, the id of the run whose answers the study shows.
        report: The arguments that earlier calls of `Study.findings` saved as defaults.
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
        """Join `parts` to the study's folder, and return the path.

        Raises an error if the path leads outside the folder, as a symbolic link can.
        """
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
        """Read and validate the study's settings file.

        The file is read on every call, because a colleague may have changed it.
        """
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
        """Return the paths of any duplicates of study.json, such as "study (conflicted copy).json".

        A file-sync tool makes such a duplicate when two people change the file at the same time.
        """
        return self.files(pattern="study?*.json")

    def _write(self, settings: StudySettings) -> None:
        content = {"format": FORMAT} | settings.model_dump()
        text = json.dumps(content, ensure_ascii=False, indent=2)
        write_text(self.path(SETTINGS_FILE), f"{text}\n")


def file_stem(name: str) -> str:
    """Convert a name to a file name, without extension, that is valid on every operating system.

    A simple lower-case name is returned unchanged. Any other is simplified and gets a short hash,
    so that different names do not share a file.
    """
    if _PLAIN_NAME.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40]
    return f"{readable}~{digest_of(name)[:6]}".removeprefix("~")


def digest_of(*parts: object) -> str:
    """Return a hash of the JSON form of `parts`, as 16 hexadecimal digits."""
    return f"{key_of(json.dumps(parts, default=str)) % 2**64:016x}"


def checked_name(kind: str, name: object) -> str:
    """Validate the name of a question or wave, and return it with its whitespace tidied.

    `kind`, such as "wave", is used in the error that a blank or invalid name raises.
    """
    if isinstance(name, bool) or not isinstance(name, str | int) or not str(name).strip():
        raise ToolkitError(f"The name of a {kind} must be some text, not {name!r}.")
    return " ".join(str(name).split())
