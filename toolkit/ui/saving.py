"""Saves the workbench's settings as the user changes them, in the store's folder `workbench`."""

import json
import secrets
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import pydantic

from toolkit.config import read_config, validated
from toolkit.errors import ToolkitError
from toolkit.files import project, write_text
from toolkit.store import user_store
from toolkit.ui.pane import Choices

_MOST_SAVED = 20


class SavedChoices(pydantic.BaseModel):
    """The contents of one file. `steps` has the choices of each step, by the step's name."""

    format: Literal[1]
    project: str
    saved: datetime
    steps: dict[str, Choices]

    @property
    def holds_work(self) -> bool:
        """Whether these saved settings hold real work: chosen columns, an edited prompt, or codes.

        When old settings are deleted, those that hold work are the last to go.
        """
        question = self.steps["question"]
        return bool(
            self.steps["columns"]["send"] or question["drafts"] or question["codes"]["codes"]
        )


class ChoiceSaver:
    """Saves one workbench's settings to a file, and lists earlier settings that can be restored.

    Attributes:
        written: The choices as last saved, or as they were when the panel opened.
        offers: The project's other saved settings, which the user can restore, each with its file.
    """

    def __init__(self) -> None:
        self.written: Choices = {}
        self.offers = _saved_here()
        self._file = _new_file()

    def save(self, steps: Choices) -> None:
        if steps != self.written:
            saved = {"format": 1, "project": project(), "saved": datetime.now(), "steps": steps}
            write_text(self._file, json.dumps(saved, default=str))
            self.written = steps

    def move_to(self, file: Path | None) -> bool:
        """Save the settings to `file` from now on, or to a new file if it is None.

        Returns whether the previous file held any work. If so, it is kept, and comes first in
        `offers`, the list of settings that can be restored.
        """
        left, self._file, self.written = self._file, file or _new_file(), {}
        others = {path: saved for path, saved in _saved_here() if path != self._file}
        work = others.pop(left, None)
        if work and work.holds_work:
            self.offers = [(left, work), *others.items()]
            return True
        left.unlink(missing_ok=True)
        self.offers = list(others.items())
        return False


def _new_file() -> Path:
    return user_store().workbench / f"{secrets.token_hex(8)}.json"


def _saved_here() -> list[tuple[Path, SavedChoices]]:
    """Return this project's saved workbench settings, each with the path of its file.

    Those with chosen columns come first, and recent ones before older ones. Only a fixed number are
    kept: the files of the rest are deleted.
    """
    found = []
    for file in user_store().workbench.glob("*.json"):
        # A file that is damaged or from a later version is skipped, and left untouched.
        with suppress(ToolkitError):
            found.append((file, validated(SavedChoices, read_config(file), file.name)))
    here = [pair for pair in found if pair[1].project == str(project())]
    here.sort(key=lambda pair: (pair[1].holds_work, pair[1].saved), reverse=True)
    for file, _ in here[_MOST_SAVED:]:
        file.unlink(missing_ok=True)
    return sorted(here[:_MOST_SAVED], key=lambda pair: not pair[1].steps["columns"]["send"])
