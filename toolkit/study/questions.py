"""Stores a study's questions: their settings in study.json, and their codes in Excel files."""

import copy
import shutil
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from toolkit.analysis import Analysis
from toolkit.codebook import Codebook
from toolkit.config import validated
from toolkit.errors import ToolkitError, listening, unknown, warn, within
from toolkit.files import atomic_write, write_text
from toolkit.mentions import layouts
from toolkit.messages import bare
from toolkit.models import Model
from toolkit.presets import CODEBOOK_KEYS, Preset
from toolkit.recipe import FORMAT as RECIPE_FORMAT
from toolkit.recipe import Recipe, column_list
from toolkit.study.endpoints import Endpoints, portable
from toolkit.study.folder import (
    CODEBOOKS,
    SETTINGS_FILE,
    StudyFolder,
    StudySettings,
    digest_of,
    file_stem,
)
from toolkit.tables import matching_names

Entry = dict[str, Any]
_FROM_CODEBOOK = "codebook"  # stands in an entry's fields where the list of codes would
_EDITED_IN_FILE = "edited in the file"
_Recipe = TypeVar("_Recipe", bound=Recipe)


class Change(StrEnum):
    """The reason for writing a question's codebook file."""

    ADDED = "added"  # it came with the question
    EDITED = "edited"
    WITHHELD = "withheld"  # private examples are taken out, so no copy may be kept


class Questions:
    """Reads and writes a study's questions."""

    def __init__(self, folder: StudyFolder, endpoints: Endpoints) -> None:
        self._folder, self._endpoints = folder, endpoints
        self._books: dict[Path, tuple[bytes, Codebook]] = {}

    def analysis(self, settings: StudySettings, name: str) -> Analysis:
        """Build the `Analysis` of the question `name`, reading its codes from its codebook file."""
        entry = copy.deepcopy(entry_of(settings, name))
        if place := _place_of_codes(entry):
            book = self.codebook(name)
            place |= _enum_of(book, other=bool(place.pop("other", False)))
        return self.from_dict({"format": RECIPE_FORMAT} | entry, name)

    def model(self, settings: StudySettings, name: str) -> Model:
        """Return the model that the question `name` uses. The codebook file is not read."""
        saved = entry_of(settings, name).get("model")
        saved = {"name": saved} if isinstance(saved, str) else saved
        named = validated(Model, saved, f"The model of {name!r}")
        return self._endpoints.resolve(named)

    def from_dict(self, saved: Entry, name: str) -> Analysis:
        """Build a question's analysis from its saved settings, with this user's key for its model.

        The settings may come from someone else, so they may not refer to a file or supply an API
        key.
        """
        with within(f"In the question {name!r} of {self._folder.root / SETTINGS_FILE}"):
            if not isinstance(saved.get("preset"), dict):
                raise ToolkitError(
                    "The preset must be written out, with its prompt and fields. A study cannot "
                    "refer to a preset by name or file. Add the question again with study.add."
                )
            analysis = Analysis.from_dict(saved)
            check_fits_a_study(analysis)
        return replace(analysis, model=self._endpoints.resolve(analysis.model))

    def codebook_path(self, name: str) -> Path:
        return self._folder.path(CODEBOOKS, f"{file_stem(name)}.xlsx")

    def codebook(self, name: str) -> Codebook:
        """A question's codebook. Its file is parsed again only if it has changed."""
        path = self.codebook_path(name)
        with suppress(OSError):  # reading it as a table will say what is wrong
            content = path.read_bytes()
            if path not in self._books or self._books[path][0] != content:
                self._books[path] = content, Codebook.read(path)
            return Codebook(self._books[path][1])
        return Codebook.read(path)

    def save(self, name: str, recipe: Recipe, change: Change) -> Entry:
        """Write a question's codebook file, and return its other settings for study.json."""
        entry = stored_form(recipe)
        del entry["format"]
        if found := _book_in(entry):
            enum, book, adds_other = found
            self.save_codebook(name, book, change)
            for key in CODEBOOK_KEYS:
                enum.pop(key, None)
            enum |= {"values": _FROM_CODEBOOK, "other": adds_other}
        entry["preset"], entry["model"] = _given(entry["preset"]), _given(entry["model"])
        return _given(entry)

    def save_codebook(self, name: str, book: Codebook, change: Change) -> None:
        """Write a question's codebook to its Excel file.

        `change` says why it is being written. If the file holds edits that would be lost, it is
        first copied to a backup, unless the change removes private examples.
        """
        path, record, content = self.codebook_path(name), self._record_path(name), _content(book)
        there = self._content_of_file(name)
        written, _, last_change = _text_of(record).partition(" ")
        if written != there:
            last_change = _EDITED_IN_FILE
        if change is Change.WITHHELD:
            change = Change.ADDED if last_change == Change.ADDED else Change.EDITED
        elif path.exists() and there != content and last_change not in (Change.ADDED, change):
            self._set_aside(name)
        if there != content:
            # Saving in place would rename the old file first, and a kill could leave no codebook.
            with TemporaryDirectory() as scratch, atomic_write(path) as draft:
                shutil.copyfile(book.save(Path(scratch, path.name)), draft)
        if (written, last_change) != (content, change):
            write_text(record, f"{content} {change}")

    def delete_codebook(self, name: str) -> None:
        for path in (self.codebook_path(name), self._record_path(name), *self.other_copies(name)):
            path.unlink(missing_ok=True)

    def other_copies(self, name: str) -> list[Path]:
        """Return the paths of the backups and sync-tool duplicates of a question's codebook."""
        ours = {self.codebook_path(each) for each in self._folder.settings().questions}
        found = self._folder.files(CODEBOOKS, pattern=f"{file_stem(name)}[ .(-]*.xlsx")
        longer = [path.stem for path in ours if len(path.stem) > len(file_stem(name))]
        return [path for path in found if not path.name.startswith(tuple(longer))]

    def _content_of_file(self, name: str) -> str | None:
        with suppress(ToolkitError), listening():
            return _content(self.codebook(name))
        return None

    def _set_aside(self, name: str) -> None:
        path = self.codebook_path(name)
        copies = (path.with_stem(f"{path.stem}.old-{number}") for number in count(1))
        kept = next(each for each in copies if not (each.exists() or each.is_symlink()))
        with atomic_write(kept) as draft:
            shutil.copyfile(path, draft)
        warn(f"The edited codebook of {name!r} is replaced. It is kept as {kept}.")

    def _record_path(self, name: str) -> Path:
        """The path of the hidden file that records a codebook's hash and why it was written."""
        return self._folder.path(CODEBOOKS, f".{file_stem(name)}.digest")


def entry_of(settings: StudySettings, name: str) -> Entry:
    if name not in settings.questions:
        raise unknown("question", name, settings.questions)
    return settings.questions[name]


def has_codebook(entry: Entry) -> bool:
    return bool(_place_of_codes(entry))


def columns_of(settings: StudySettings, *kinds: str) -> list[Hashable]:
    """Return the column names that the study's questions list under the given settings.

    For example, `columns_of(settings, "redact")` gives every column that some question redacts.
    """
    entries = settings.questions.values()
    names = (name for e in entries for kind in kinds for name in column_list(kind, e.get(kind)))
    return list(dict.fromkeys(names))


def with_masks_of(settings: StudySettings, analysis: _Recipe) -> _Recipe:
    """Return a copy of the analysis that redacts each column which any study question redacts.

    To redact is to replace contact details, such as email addresses, with placeholders. The study
    stores only the redacted text of such a column, so no question can read the original.
    """
    masked = columns_of(settings, "redact")
    return replace(analysis, redact=[n for n in analysis.columns if matching_names(n, masked)])


def stored_form(recipe: Recipe) -> Entry:
    """Convert an analysis's settings to a dict that is safe to save in a shared study.

    The dict has no API key, and a local model file is named without its folder.
    """
    return recipe.to_dict() | {"model": portable(recipe.model).to_dict()}


def check_fits_a_study(recipe: Recipe) -> None:
    if recipe.group_by:
        raise ToolkitError(
            "A study has one answer for each respondent, so its questions cannot have ",
            bare("group_by"),
            ". Run that analysis on its own.",
        )


def _given(settings: Entry) -> Entry:
    """Return the settings without those that are None or empty.

    `temperature` is always kept, because for it None differs from the default.
    """
    return {
        name: value
        for name, value in settings.items()
        if value not in (None, "", []) or name == "temperature"
    }


def _book_in(entry: Entry) -> tuple[Entry, Codebook, bool] | None:
    """Extract the codebook from a question's saved settings.

    Returns a tuple: the enum field that lists the codes, the `Codebook`, and whether the catch-all
    code "other" was added to the enum. Returns None unless exactly one field came from a codebook.
    """
    preset = Preset.from_dict(entry["preset"])
    made = [
        (name, layout)
        for name, layout in layouts(preset.expected_json).items()
        if "origins" in layout.spec_of("code")
    ]
    if len(made) != 1:
        return None
    name, layout = made[0]
    enum = entry["preset"]["expected_json"][name]
    enum = enum.get("items", enum)
    enum = enum["properties"][layout.keys["code"]] if layout.keys else enum
    book = Codebook._from_enum(enum)
    return enum, book, _enum_of(book, other=True)["values"] == enum["values"]


def _place_of_codes(value: Any) -> Entry | None:
    """Find the enum field, in nested settings, whose values are to come from the codebook file."""
    if not isinstance(value, dict):
        return None
    if value.get("type") == "enum" and value.get("values") == _FROM_CODEBOOK:
        return value
    return next(filter(None, map(_place_of_codes, value.values())), None)


def _enum_of(book: Codebook, *, other: bool) -> Entry:
    return dict(book.preset(other=other).expected_json["code"])


def _content(book: Codebook) -> str:
    return digest_of([replace(code, size=None) for code in book])


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
