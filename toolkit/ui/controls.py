"""The controls and layouts that several steps use.

Widget state can be saved into the notebook, so API keys and files are sent as messages instead.
Jupyter silently closes its websocket on a message above 10 MiB, so files are sent in pieces.
"""

import filecmp
import json
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import ipywidgets as widgets
import traitlets

from toolkit.config import explain
from toolkit.errors import ToolkitError
from toolkit.files import atomic_write, project, shown
from toolkit.tables import DateError, limits
from toolkit.ui.pane import BackgroundWork, Listener, Message, Notice, Scripted, Taker
from toolkit.ui.rendering import render

Export = Callable[[], Callable[[], Path]]


class Screen(Scripted):
    """A widget that shows HTML from a template, whose buttons and boxes call Python functions.

    `actions` holds those functions by name. In the template, the macro `act` gives a control the
    name of its function and the arguments to pass. A text box also passes its text. This is used
    for long lists, since Jupyter loses messages when many real widgets are created at once.
    """

    html = traitlets.Unicode().tag(sync=True)
    seen = traitlets.Unicode().tag(sync=True)

    def __init__(self, notice: Notice, **actions: Callable[..., object]) -> None:
        super().__init__("Screen", notice, self._used)
        self._actions = actions

    def draw(self, macro: str, *arguments: Any) -> None:
        self.html = render(macro, *arguments)

    def act(self, action: str, *arguments: Any) -> None:
        with self._notice.acting():
            self._notice.clear()
            self._actions[action](*arguments)

    def _used(self, message: Message) -> None:
        with self.hold_sync(), self._notice.hold_sync():
            self.seen = message["id"]
            self.act(*json.loads(message["act"]), *message["value"])


class Upload(Scripted):
    """Uploads a file from the user's computer to `uploads`, and passes its path to `arrived`."""

    def __init__(self, notice: Notice, description: str, arrived: Taker) -> None:
        super().__init__("Upload", notice, self._take, description)
        self._arrived = arrived

    def _take(self, message: Message) -> None:
        self._notice.clear()
        name = PureWindowsPath(message["name"]).name
        size = message["size"]
        offset = message["at"]
        try:
            if not offset:
                limits.check_file_size(size)
                self._scratch = tempfile.TemporaryDirectory(prefix="rowsight-")
            with (draft := Path(self._scratch.name, "upload")).open("ab") as file:
                if file.tell() != offset:
                    raise ToolkitError("part of the file did not arrive. Upload it again.")
                received = offset + file.write(message["piece"])
            path = _store_upload(draft, name) if received >= size else None
        except (ToolkitError, OSError) as error:
            self.send({"id": message["id"], "received": None})
            raise ToolkitError(f"Cannot upload {name}: {explain(error)}") from error
        self.send({"id": message["id"], "received": received})
        if path:
            self._arrived(path)


def _store_upload(upload: Path, name: str) -> Path:
    """Move an upload into `uploads`. An older file of that name is kept, since a run may use it."""
    path = first = project() / "uploads" / name
    numbers = count(2)
    while path.exists() and not filecmp.cmp(path, upload, shallow=False):
        path = first.with_stem(f"{first.stem} ({next(numbers)})")
    with atomic_write(path) as draft:
        shutil.move(upload, draft)
    return path


class Download(Scripted):
    """A button that downloads a file. It uses no link, so it works behind any JupyterHub.

    `export` is called on a click. It returns a function that writes the file, which is then run in
    the background.
    """

    def __init__(self, notice: Notice, description: str, export: Export) -> None:
        super().__init__("Download", notice, self._clicked, description)
        self._export = export
        self._background = BackgroundWork(notice)

    def _clicked(self, message: Message) -> None:
        write = self._export()

        def deliver() -> Path:
            path = write()
            for piece in limits.chunks(path):
                self.send({"id": message["id"]}, [piece])
            self.send({"id": message["id"], "name": path.name})
            return path

        self._background.start(deliver, self._delivered, "Writing the file…")

    def _delivered(self, path: Path) -> None:
        done = f"Downloaded. A copy is in {shown(path)}."
        self._notice.value += render("parts.notice", done, "success")


class Cards(Screen):
    """A single-choice control of cards side by side. `options` maps values to titles and text."""

    value = traitlets.Unicode()

    def __init__(self, notice: Notice, options: Mapping[str, Any], chosen: Listener) -> None:
        super().__init__(notice, choose=self._choose)
        self._chosen = chosen
        self.observe(lambda _: self.draw("parts.cards", options, self.value), "value")
        self.draw("parts.cards", options, self.value)

    def _choose(self, value: str) -> None:
        self.value = value
        self._chosen()


class Fold(widgets.VBox):
    """Settings that few people need, hidden behind a button until `is_open` is set.

    A `remark` beside the button says which of them are in use.
    """

    is_open = traitlets.Bool()
    remark = traitlets.Unicode()

    def __init__(self, title: str, *parts: widgets.Widget) -> None:
        self._title, self._body = title, stack(*parts)
        self._toggle = Screen(Notice(), toggle=lambda: self.set_trait("is_open", not self.is_open))
        super().__init__([self._toggle, self._body], _dom_classes=["rs-fold"])
        self._draw()

    @traitlets.observe("is_open", "remark")
    def _draw(self, _: object = None) -> None:
        self._toggle.draw("parts.fold", self._title, self.is_open, self.remark)
        show(self.is_open, self._body)


class Pager(Screen):
    """Says which rows of a long list are shown, and calls `turned` when a page is turned."""

    def __init__(self, notice: Notice, size: int, turned: Listener) -> None:
        super().__init__(notice, turn=self._turn)
        self._size = size
        self._turned = turned
        self._first = 0
        styled(self, "pager")

    def rewind(self, first: int = 0) -> None:
        self._first = first - first % self._size

    def page(self, total: int) -> slice:
        self.rewind(max(0, min(self._first, total - 1)))
        last = min(self._first + self._size, total)
        self.draw("parts.pager", self._first + 1, last, total)
        return slice(self._first, last)

    def _turn(self, pages: int) -> None:
        self._first += pages * self._size
        self._turned()


class BadDates(Screen):
    """Lists the rows whose dates cannot be read, and offers to count them as blank."""

    value = traitlets.List(traitlets.Unicode())

    def __init__(self, notice: Notice, changed: Listener) -> None:
        super().__init__(notice, forgive=lambda name: self.set_trait("value", [*self.value, name]))
        self.observe(lambda _: changed(), "value")

    def spec(self, menu: widgets.Dropdown) -> Hashable:
        """Return the column chosen in `menu`, such as "date:month".

        If the user has agreed to treat that column's unreadable dates as blank, "?" is appended.
        """
        forgiven = str(menu.value).rpartition(":")[0] in self.value
        return f"{menu.value}?" if forgiven else menu.value

    def tell(self, error: Exception) -> None:
        if isinstance(error, DateError):
            self._notice.clear()
            self.draw("parts.bad_dates", error)


def styled(widget: Any, style: str) -> Any:
    widget._dom_classes += tuple(f"rs-{name}" for name in style.split())
    return widget


def row(*parts: widgets.Widget, style: str = "") -> widgets.HBox:
    return styled(widgets.HBox(parts), f"row {style}")


def stack(*parts: widgets.Widget, style: str = "") -> widgets.VBox:
    return styled(widgets.VBox(parts), f"stack {style}")


def label(words: str, style: str = "muted") -> widgets.HTML:
    return widgets.HTML(render("parts.text", words, style))


def box(title: str, hint: str = "", style: str = "", *, live: bool = True) -> widgets.Text:
    """Make a text box. With `live=False`, its value changes only on Enter or when focus leaves."""
    text = widgets.Text(description=title, placeholder=hint, continuous_update=live)
    return styled(text, f"field {style}")


def button(words: str, icon: str = "", style: str = "") -> widgets.Button:
    return styled(widgets.Button(description=words, icon=icon), style)


def tick(words: str) -> widgets.Checkbox:
    return widgets.Checkbox(description=words, indent=False)


def show(visible: object, *parts: widgets.Widget) -> None:
    for part in parts:
        part.layout.display = None if visible else "none"


def number(typed: widgets.Text, *, least: float = 0, whole: bool = False) -> Any:
    """Read the number in a text box, or None if the box is blank."""
    return parse_number(typed.value, f"“{typed.description}”", least=least, whole=whole)


def parse_number(typed: str, what: str, *, least: float = -math.inf, whole: bool = False) -> Any:
    """Read a number that the user typed. A blank gives None."""
    if not (text := typed.strip().removeprefix("$")):
        return None
    for kind in (int,) if whole else (int, float):
        with suppress(ValueError):
            if least <= kind(text) < math.inf:
                return kind(text)
    wanted = f"a {'whole ' * whole}number" + f" of at least {least:g}" * (least > -math.inf)
    raise ToolkitError(f"{what} must be {wanted}, in plain digits, not {text!r}.")


def typed_path(typed: str) -> Path | None:
    """Turn typed text into a path. A relative one that does not exist is taken from the project."""
    path = Path(typed.strip().strip("\"'")).expanduser()  # Windows copies a path with quotes
    if not path.name:
        return None
    return path.absolute() if path.exists() else project() / path


def output_path(stem: str, ending: str) -> Path:
    return project() / "output" / (re.sub(r"\W+", "-", stem) + ending)
