"""The codebook editor: find themes in the rows or read them from a file, then edit them."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.codebook import Code, Codebook
from toolkit.errors import ToolkitError
from toolkit.presets import Preset
from toolkit.ui.controls import (
    Download,
    Menu,
    Pager,
    Screen,
    Upload,
    box,
    button,
    number,
    output_path,
    row,
    show,
    stack,
    tick,
)
from toolkit.ui.data import nearby_files, stamp
from toolkit.ui.pane import Choices, Pane
from toolkit.ui.wording import render

# Returns `discover`, set up for the chosen table and columns. Its argument says whether the chosen
# language model names the themes.
Finder = Callable[[bool], Callable[..., Codebook]]

_NAMERS = [("key phrases: no key needed", False), ("the model chosen under Model", True)]


class CodebookEditor(Pane):
    """Lets the user edit a codebook, with undo. The results are in `book` and `preset`."""

    _SAVED = ("about", "size", "namer", "question", "several", "tone", "quotes")

    def __init__(self, finder: Finder | None) -> None:
        super().__init__()
        self.book: Codebook | None = None
        self.found_with: dict[str, Any] | None = None
        self._finder = finder
        self._stopping = threading.Event()
        self._earlier: list[Codebook | None] = []
        self._ticked: list[str] = []
        self._file: tuple[Path, object] | None = None
        self._sizes: Mapping[Any, int] = {}
        on = self._on
        self.about = box("Themes about", "optional, for a language model: complaints", "wide")
        self.size = box("How many", "any", "narrow")
        self.namer = Menu("Named by", _NAMERS, "broad")
        self.find = on(button("Find the themes", "search", "primary"), lambda: self._find(None))
        self.more = on(button("Find new ones", "plus"), lambda: self._find(self.book))
        self.stop = on(button("Cancel", "stop"), self._cancel)
        self.files = Menu("Codebook file, with a column “code”", style="wide")
        on(self.files, lambda: self._read(self.files.value) if self.files.value else None)
        self.upload = Upload(self.notice, "Upload", self._read)
        actions: dict[str, Any] = {
            "tick": self._tick,
            "edit": self._edit,
            "describe": self._describe,
        }
        self.lines = Screen(self.notice, add=self._add, undo=self._undo, **actions)
        self.question = box("What the rows answer", "optional, such as: What went wrong?", "wide")
        self.several = tick("Several codes a row")
        self.tone = tick("The tone of each")
        self.quotes = tick("A quote for each")
        self.download = Download(self.notice, "Download", self._export)
        self._pager = Pager(self.notice, 8, self._draw)
        self._finding = row(self.about, self.size, self.namer, self.find, self.more, self.stop)
        self._reading = row(self.files, self.upload)
        self._asking = row(self.question, self.several, self.tone, self.quotes, self.download)
        codes = stack(self._pager, self.lines, style="paged")
        self._lay_out(self._finding, self._reading, self.notice, self._asking, codes)
        for name in self._SAVED:
            on(getattr(self, name), self._changed)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments for `Codebook.preset`, as chosen."""
        return {name: value for name in self._SAVED[3:] if (value := getattr(self, name).value)}

    @property
    def preset(self) -> Preset:
        if self.book is None:
            raise ToolkitError("Find the themes or give a codebook first, under Question.")
        return self.book.preset(**self.options)

    def enter(self, *, finding: bool) -> None:
        show(finding, self._finding)
        show(not finding, self._reading)
        self.catch_up()
        self._draw()

    def take_sizes(self, sizes: Mapping[Any, int]) -> None:
        """Show how many rows each code got in a run of this codebook."""
        self._sizes = sizes
        self._draw()

    def choices(self) -> Choices:
        codes = [asdict(code) for code in self.book or ()]
        return super().choices() | {"codes": codes, "found_with": self.found_with}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self.found_with = choices["found_with"]
        if choices["codes"]:
            self._take(Codebook(Code(**code) for code in choices["codes"]))

    def catch_up(self) -> None:
        self.files.offer(nearby_files())
        if self._file and stamp(self._file[0]) not in (self._file[1], None):
            self._read(self._file[0])

    def _read(self, path: Path) -> None:
        self._file = (path, stamp(path))
        self.files.wanted = path
        self.files.offer(nearby_files())
        self.found_with = None
        self._background.start(partial(Codebook.read, path), self._take, f"Reading {path.name}…")

    def _find(self, known: Codebook | None) -> None:
        assert self._finder
        size = number(self.size, least=2, whole=True)
        settings = {"about": self.about.value.strip() or None, "size": size}
        discover = self._finder(self.namer.value)
        by_model = self.namer.value
        stopping = self._stopping = threading.Event()

        def hear(stage: str) -> None:
            if not stopping.is_set():
                self.notice.say(f"{stage}…", "busy")

        def found(book: Codebook) -> None:
            if len(book):
                self._file = None
                kept = self._sized() if known else []
                self.found_with = self.found_with if known else settings | {"by_model": by_model}
                self._take(Codebook([*kept, *book]))
                self.notice.value += render("setup.found", len(book))
            self._draw()

        work = partial(discover, known=known, on_progress=hear, cancel=stopping, **settings)
        self._background.start(work, found, "Reading the rows…", lambda _: self._draw())
        self._draw()

    def _cancel(self) -> None:
        self._stopping.set()
        self._background.drop()
        self._draw()

    def _add(self, name: str) -> None:
        self._pager.rewind(len(self.book or ()))
        self._take(Codebook([*self._sized(), name]))

    def _describe(self, name: str, part: str, text: Any) -> None:
        self._take(Codebook(self._sized()).edit(name, **{part: text}))

    def _edit(self, how: str, *arguments: Any) -> None:
        self._take(getattr(Codebook(self._sized()), how)(*arguments))

    def _take(self, book: Codebook | None) -> None:
        self._earlier.append(self.book)
        self.book = book
        self._sizes = {}
        self._ticked = []
        self._draw()
        self._changed()

    def _undo(self) -> None:
        self._take(self._earlier.pop())
        self._earlier.pop()
        self._draw()

    def _tick(self, name: str, ticked: bool) -> None:
        self._ticked = [other for other in self._ticked if other != name] + [name] * ticked
        self._draw()

    def _sized(self) -> list[Code]:
        return [replace(c, size=self._sizes.get(c.name, c.size)) for c in self.book or ()]

    def _draw(self) -> None:
        codes = self._sized()
        busy = self._background.wanted
        page = codes[self._pager.page(len(codes))]
        self.lines.draw("setup.codes", codes, page, self._ticked, bool(self._earlier))
        show(codes or self._finding.layout.display, self.lines)
        show(codes, self._asking)
        show(not busy, self.find)
        show(codes and not busy, self.more)
        show(busy, self.stop)

    def _export(self) -> Callable[[], Path]:
        return partial(Codebook(self._sized()).save, output_path("codebook", ".xlsx"))
