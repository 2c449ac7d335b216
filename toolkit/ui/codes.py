"""The codebook editor: find themes in the rows or read them from a file, then edit them."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.analysis import Estimate
from toolkit.codebook import Code, Codebook
from toolkit.errors import ToolkitError, listening
from toolkit.presets import Preset
from toolkit.tables import list_sheets
from toolkit.ui.controls import (
    Download,
    Fold,
    Screen,
    Upload,
    box,
    button,
    number,
    output_path,
    row,
    show,
    tick,
)
from toolkit.ui.data import nearby_files, stamp
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Choices, Listener, Notice, Pane, ignore
from toolkit.ui.rendering import error_text, in_panel_words, render
from toolkit.ui.themes import RowFinder, ThemeList

_FINDERS = [("the matcher: no key needed", False), ("the model chosen under Model", True)]
# The controls that steer the search for themes, and those that are arguments of `Codebook.preset`.
_STEERING = ("about", "size", "namer")
_PRESET_OPTIONS = ("question", "several", "tone", "quotes")


class ThemeFinder(NamedTuple):
    """`discover` and `estimate_discovery`, with the chosen table, columns and model filled in.

    `estimate` is None for the matcher, which makes no requests.
    """

    discover: Callable[..., Codebook]
    estimate: Callable[..., Estimate] | None


class ThemeSource(NamedTuple):
    """The callbacks with which the codebook editor finds themes, and their rows, in the table.

    Attributes:
        finder: Its argument says whether to use the model chosen under Model, or the matcher.
        rows: Finds the rows of the table that belong to each theme.
    """

    finder: Callable[[bool], ThemeFinder]
    rows: RowFinder


class BookFile(NamedTuple):
    """A codebook's file. `stamp` tells whether it has changed since it was read."""

    path: Path
    sheet: str | None
    stamp: tuple[int, int] | None


@dataclass(frozen=True)
class Version:
    """A codebook in the editor, and where it came from.

    It was either read from `file`, or found by `discover` with the settings in `found_with`.
    """

    book: Codebook | None = None
    file: BookFile | None = None
    found_with: dict[str, Any] | None = None
    is_edited: bool = False


class _Contents(NamedTuple):
    """The outcome of reading a codebook's file. If `book` is None, `message` says why."""

    file: BookFile
    sheets: list[str]
    book: Codebook | None
    message: str


class _Decision(NamedTuple):
    """A conflict or error in the codebook editor, shown until the user resolves it.

    For example, the file has changed on disk while the editor holds unsaved edits. `words` is the
    message to show.

    Attributes:
        replace: A callback that discards the user's edits in favour of the new codebook. It is None
            if the problem is an invalid file.
        blocks: Whether runs are refused until the user has resolved the problem.
    """

    words: str
    replace: Listener | None
    blocks: bool = True


class CodebookEditor(Pane):
    """Lets the user edit a codebook, with undo. The results are in `book` and `preset`."""

    _SAVED = (*_STEERING, *_PRESET_OPTIONS)

    def __init__(self, themes: ThemeSource | None) -> None:
        super().__init__()
        self.version = Version()
        self._themes = themes
        self._stopping = threading.Event()
        self._finding_failed: Callable[[str], object] = ignore
        self._earlier: list[Version] = []
        # The file as it was last looked at, even if its book was not taken.
        self._seen: BookFile | None = None
        self._decision: _Decision | None = None
        self._estimating = Notice()
        on = self._on
        self.about = box("Themes about", "optional, for a language model: complaints", "wide")
        self.size = box("How many", "any", "narrow")
        self.namer = Menu("Found by", _FINDERS, "broad")
        self.find = on(button("Find the themes", "search", "primary"), self._ask_to_find)
        self.more = on(button("Find new ones", "plus"), partial(self._show_cost, adds=True))
        self.cost = Screen(self.notice, accept=self._accept_cost, decline=self.withdraw_estimate)
        self.stop = on(button("Cancel", "stop"), self.cancel)
        self.files = on(Menu("Codebook file, with a column “code”", style="wide"), self._pick)
        self.sheet = on(Menu("Sheet"), lambda: self.read(self.files.value, self.sheet.value))
        self.upload = Upload(self.notice, "Upload", self.read)
        self.decision = Screen(self.notice, replace=self._replace_edits, keep=self._keep_edits)
        self.themes = ThemeList(self.notice, self.edit, self._undo, themes and themes.rows)
        self.question = box("What the rows answer", "optional, such as: What went wrong?", "wide")
        self.several = tick("Several codes a row")
        self.tone = tick("The tone of each")
        self.quotes = tick("A quote for each")
        self.several.value = self.tone.value = True
        self.download = Download(self.notice, "Download", self._export)
        self.steering = Fold("Steer the search", row(self.about, self.size, self.namer))
        self._finding = row(self.find, self.more, self.stop)
        self._reading = row(self.files, self.sheet, self.upload)
        self._asking = row(self.question, self.several, self.tone, self.quotes, self.download)
        sources = (self._finding, self._estimating, self.cost, self.steering, self._reading)
        self._lay_out(*sources, self.notice, self.decision, self.themes, self._asking)
        for name in self._SAVED:
            on(getattr(self, name), self._changed)
        on(self.several, self.themes.recount)
        self.on_change(self.withdraw_estimate)
        show(False, self.sheet)
        self.themes.load(None, can_undo=False)

    @property
    def book(self) -> Codebook | None:
        return self.version.book

    @property
    def options(self) -> dict[str, Any]:
        """The arguments for `Codebook.preset`, as chosen."""
        return {name: value for name in _PRESET_OPTIONS if (value := getattr(self, name).value)}

    @property
    def preset(self) -> Preset:
        """The preset made from this codebook.

        Raises `ToolkitError` if the book is missing, is still loading, or has a problem that the
        user must resolve.
        """
        if self._decision and self._decision.blocks:
            raise ToolkitError(f"{self._decision.words} See the codebook, under Question.")
        if self._seen != self.version.file and self._background.wanted:
            raise ToolkitError("The codebook is still being read. Try again in a moment.")
        if self.book is None:
            raise ToolkitError("Find the themes or give a codebook first, under Question.")
        return self.book.preset(**self.options)

    def enter(self, *, finding: bool) -> None:
        show(finding, self._finding, self.steering)
        show(not finding, self._reading)
        self.catch_up()
        self.withdraw_estimate()

    def choices(self) -> Choices:
        version = self.version
        file = version.file and version.file._asdict() | {"path": str(version.file.path)}
        origin = {"found_with": version.found_with, "file": file, "edited": version.is_edited}
        return super().choices() | origin | {"codes": [asdict(code) for code in self.book or ()]}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self.cancel()
        book = Codebook(Code(**code) for code in choices["codes"]) if choices["codes"] else None
        if file := choices.get("file"):
            file = BookFile(Path(file["path"]), file["sheet"], file["stamp"] and (*file["stamp"],))
        self.steering.is_open = any(choices[name] for name in _STEERING)
        self._take(Version(book, file, choices["found_with"], choices.get("edited", bool(book))))
        if file:
            self._offer_sheets(_contents_of(file))

    def catch_up(self) -> None:
        self._list_files()
        if (seen := self._seen) and (now := stamp(seen.path)) not in (seen.stamp, None):
            # It is read at once, so that nothing can start with the old book in the meantime.
            self._seen = seen._replace(stamp=now)
            self._was_read(_contents_of(self._seen))

    def read(self, path: Path, sheet: str | None = None) -> None:
        """Read a codebook in the background, and from then on whenever its file changes."""
        self.cancel()
        self._finding_failed = ignore
        self._seen = BookFile(path, sheet, stamp(path))
        self._list_files()
        read = partial(_contents_of, self._seen)
        self._background.start(read, self._was_read, f"Reading {path.name}…")

    def edit(self, book: Codebook) -> None:
        """Replace the codebook with the edited copy `book`. The user can undo this.

        If a message is showing that the codebook's file has changed on disk, it stays on screen.
        """
        self._earlier.append(self.version)
        self._show(replace(self.version, book=book, is_edited=True))

    def find_themes(
        self,
        known: Codebook | None = None,
        then: Listener = ignore,
        on_progress: Callable[[str], object] = ignore,
        failed: Callable[[str], object] = ignore,
    ) -> None:
        """Find themes in the table's rows, on a background thread.

        If a `known` codebook is given, the new themes are added to the current ones. Otherwise they
        replace them. On success, `then` is called. On failure, `failed` is called with the reason,
        which is "" if the user cancelled.
        """
        assert self._themes
        settings = {"about": self.about.value.strip() or None, "size": self._most_themes}
        found_with = settings | {"by_model": self.namer.value}
        discover, before = self._themes.finder(self.namer.value).discover, self.version
        stopping = self._stopping = threading.Event()
        self._finding_failed = failed

        def hear(stage: str) -> None:
            if not stopping.is_set():
                self.notice.say(f"{stage}…", "busy")
                on_progress(stage)

        def take(book: Codebook) -> None:
            self.themes.may_match |= not found_with["by_model"]
            if known:
                self.edit(Codebook([*self.themes.codes, *book]))
            else:
                self._take(Version(book, found_with=found_with))
            self.notice.value += render("themes.found", len(book))
            then()

        def found(book: Codebook) -> None:
            if not len(book):
                failed("No themes were found.")
            elif known or self.version is before:
                take(book)
            else:
                words = "You edited the list while the new themes were being found."
                self._decision = _Decision(words, partial(take, book))
                failed(words)
            self._draw()

        def stopped(error: Exception) -> None:
            self._draw()
            failed(error_text(error))

        work = partial(discover, known=known, on_progress=hear, cancel=stopping, **settings)
        self._background.start(work, found, "Reading the rows…", stopped)
        self._draw()

    def cancel(self) -> None:
        """Stop finding themes, or reading a file."""
        self._stopping.set()
        if self._background.wanted:
            self._finding_failed("")
        self._background.drop()
        self._draw()

    def withdraw_estimate(self) -> None:
        """Take the cost of finding themes off the screen, as what it was made for may change."""
        self._estimating.background.drop()
        self.cost.html = ""
        self._draw()

    @property
    def _most_themes(self) -> Any:
        return number(self.size, least=2, whole=True)

    def _ask_to_find(self) -> None:
        if not self.version.is_edited:
            return self._show_cost()
        words = "You have edited these themes, and new ones would replace them."
        self._decision = _Decision(words, self._show_cost, blocks=False)
        return self._draw()

    def _show_cost(self, *, adds: bool = False) -> None:
        """Estimate a search for themes, and wait for approval. The matcher starts at once.

        If `adds`, the themes that are found will join the list, and not replace it.
        """
        assert self._themes
        if not (estimate := self._themes.finder(self.namer.value).estimate):
            return self.find_themes(self.book if adds else None)

        def estimated(cost: Estimate) -> None:
            self.cost.draw("themes.cost", cost, adds)
            self._draw()

        work = partial(estimate, size=self._most_themes)
        return self._estimating.background.start(work, estimated, "Estimating…")

    def _accept_cost(self, adds: bool) -> None:
        if self.cost.html:  # a double click must not pay twice
            self.withdraw_estimate()
            self.find_themes(self.book if adds else None)

    def _pick(self) -> None:
        if self.files.value:
            self.read(self.files.value)
        else:
            self.version = replace(self.version, file=None, is_edited=bool(self.book))
            self._keep_edits()

    def _list_files(self) -> None:
        path, options = self._seen and self._seen.path, nearby_files()
        if path not in dict(options).values():
            options.append((str(path), path))
        self.files.wanted = path
        self.files.offer(options)

    def _offer_sheets(self, contents: _Contents) -> None:
        self.sheet.wanted = contents.file.sheet
        self.sheet.offer((name, name) for name in contents.sheets)
        show(contents.sheets[1:], self.sheet)

    def _was_read(self, contents: _Contents) -> None:
        self._offer_sheets(contents)
        version, name = Version(contents.book, contents.file), contents.file.path.name
        if contents.book is None:
            advice = " If the codes are on another sheet, choose it." if contents.sheets[1:] else ""
            self._decision = _Decision(contents.message + advice, None)
        elif self.version.is_edited and contents.book != self.book:
            words = f"The codes in {name} differ from the list that you have edited here."
            self._decision = _Decision(words, partial(self._take, version))
        else:
            self._take(version)
        self.notice.say(contents.message if contents.book else "", "warning")
        self._draw()
        self._changed()

    def _replace_edits(self) -> None:
        decision, self._decision = self._decision, None
        self._draw()
        if decision and decision.replace:
            decision.replace()

    def _keep_edits(self) -> None:
        self._follow(_as_it_is_now(self.version))
        self._draw()
        self._changed()

    def _take(self, version: Version) -> None:
        if self.book or version.book:
            self._earlier.append(self.version)
        self._follow(version)
        self._show(version)

    def _undo(self) -> None:
        if self._earlier:
            self._follow(_as_it_is_now(self._earlier.pop()))
            self._show(self.version)

    def _follow(self, version: Version) -> None:
        """Make `version` the current codebook, and watch its file for changes.

        Any message about an earlier change to the file is dismissed.
        """
        if (self._seen and self._seen[:2]) != (version.file and version.file[:2]):
            show(False, self.sheet)
        self.version, self._seen, self._decision = version, version.file, None
        self._list_files()

    def _show(self, version: Version) -> None:
        self.version = version
        self.themes.load(version.book, can_undo=bool(self._earlier))
        self._draw()
        self._changed()
        self.themes.recount()

    def _draw(self) -> None:
        busy = self._background.wanted
        self.decision.draw("themes.decision", self._decision, bool(self.book))
        show(self.book or self._earlier or self._finding.layout.display, self.themes)
        show(self.book, self._asking)
        may_find = not (busy or self.cost.html)
        show(may_find, self.find)
        show(may_find and self.book, self.more)
        show(busy, self.stop)

    def _export(self) -> Callable[[], Path]:
        return partial(Codebook(self.themes.codes).save, output_path("codebook", ".xlsx"))


def _contents_of(file: BookFile) -> _Contents:
    sheets = []
    with listening() as warnings:
        try:
            sheets = list_sheets(file.path)
            book = Codebook.read(file.path, file.sheet)
        except ToolkitError as error:
            return _Contents(file, sheets, None, error_text(error))
    return _Contents(file, sheets, book, in_panel_words(*warnings))


def _as_it_is_now(version: Version) -> Version:
    """Return `version` updated with its file's current modification time and size.

    This keeps the codebook in the editor although the file has changed on disk. The user is asked
    again only if the file changes once more.
    """
    file = version.file
    if not file or file.stamp == (now := stamp(file.path)):
        return version
    return replace(version, file=file._replace(stamp=now), is_edited=True)
