"""The base of every workbench step: it shows errors as messages, and runs slow work in threads."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from uuid import uuid4

import anywidget
import ipywidgets as widgets
import traitlets

from toolkit.errors import listening
from toolkit.ui.rendering import error_text, in_panel_words, render
from toolkit.waiting import in_thread

Message = dict[str, Any]
Choices = dict[str, Any]
Listener = Callable[[], object]
Taker = Callable[[Any], object]

# Clicks and background work arrive on different threads, and take turns to change the widgets.
_widget_lock = threading.RLock()
_thread = threading.local()


def ignore(*_: object) -> None:
    """Do nothing. This is the default callback."""


class Notice(widgets.HTML):
    """The area where a step shows its progress, its results or an error."""

    def __init__(self) -> None:
        super().__init__()
        self.background = BackgroundWork(self)
        self._was_drawn = False

    def draw(self, macro: str, *arguments: Any) -> None:
        self.value, self._was_drawn = render(macro, *arguments), True

    def say(self, text: str, kind: str = "info") -> None:
        self.draw("parts.notice", text, kind)

    def clear(self) -> None:
        self.value = ""

    def fill(self, html: Callable[[], str], busy: str = "", failed: Taker = ignore) -> None:
        """Call the function `html` on a background thread, and show the HTML that it returns.

        The text `busy` is shown meanwhile. Any warnings appear above the HTML. On an error,
        `failed` is called.
        """
        self.background.start(
            html, lambda drawn: setattr(self, "value", self.value + drawn), busy, failed
        )

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Change widgets inside this block without triggering their handlers.

        Warnings and errors from the block are shown in this notice, since Jupyter would hide them.
        """
        with _widget_lock, listening() as heard:
            outer = getattr(_thread, "acting", False)
            _thread.acting = True
            self._was_drawn = False
            try:
                yield
                if heard:  # a warning must not hide what the block has just put here
                    drawn = self.value if self._was_drawn else ""
                    self.value = render("parts.notice", in_panel_words(*heard), "warning") + drawn
            except Exception as error:
                self.say(error_text(error), "error")
            finally:
                _thread.acting = outer

    def on(self, widget: widgets.Widget, handler: Listener) -> Any:
        """Call `handler` when the user clicks or edits `widget`, and return the widget."""

        def handle(_: object) -> None:
            if not getattr(_thread, "acting", False):
                with self.acting():
                    self.clear()
                    handler()

        if isinstance(widget, widgets.Button):
            widget.on_click(handle)
        else:
            widget.observe(handle, "value")
        return widget


class BackgroundWork:
    """Runs slow work on a thread, one task at a time. Only the latest task's result is used."""

    def __init__(self, notice: Notice) -> None:
        self._notice, self._working = notice, False
        self.wanted: tuple[Listener, Taker, Taker] | None = None

    def start(self, work: Listener, then: Taker, busy: str = "", failed: Taker = ignore) -> None:
        """Run `work`, and pass its result to `then`. An error is shown, then passed to `failed`."""
        with _widget_lock:
            self.wanted = (work, then, failed)
            if busy:
                self._notice.say(busy, "busy")
            if not self._working:
                self._working = True
                in_thread(self._work_through)

    def drop(self) -> None:
        self.wanted = None
        self._notice.clear()

    def _work_through(self) -> None:
        while request := self._next():
            work, then, failed = request
            with listening() as heard:
                try:
                    outcome = work()
                    take = then
                    remark = (in_panel_words(*heard), "warning")
                except Exception as error:
                    outcome = error
                    take = failed
                    remark = (error_text(error), "error")
            with _widget_lock, self._notice.hold_sync(), self._notice.acting():
                if self.wanted is request:
                    self.wanted = None
                    self._notice.say(*remark)
                    take(outcome)

    def _next(self) -> tuple[Listener, Taker, Taker] | None:
        with _widget_lock:
            self._working = bool(self.wanted)
            return self.wanted


class Scripted(widgets.Box):
    """A widget that JavaScript draws in the browser, and that passes its messages to `receive`.

    `kind` names the function in browser.js that draws it. To Jupyter it is an ordinary box, which
    the script loaded by `AssetLoader` takes over. It is not built on anywidget, because an
    anywidget that takes two seconds to load, as on a busy laptop, stops receiving the kernel's
    messages.
    """

    kind = traitlets.Unicode().tag(sync=True)
    description = traitlets.Unicode().tag(sync=True)

    def __init__(self, kind: str, notice: Notice, receive: Taker, description: str = "") -> None:
        name = uuid4().hex
        classes = ["rs-scripted", f"rs-model-{name}"]
        super().__init__(model_id=name, kind=kind, description=description, _dom_classes=classes)
        self._notice = notice
        self._receive = receive
        self.on_msg(self._handle)

    def _handle(self, _: object, message: Message, buffers: list[bytes]) -> None:
        with self._notice.acting():
            self._receive(message | {"piece": b"".join(buffers)})


class AssetLoader(anywidget.AnyWidget):
    """Loads the scripts and styles, and reports when the user returns to the panel."""

    _esm = files("toolkit.ui").joinpath("browser.js").read_text(encoding="utf-8")
    _css = files("toolkit.ui").joinpath("style.css").read_text(encoding="utf-8")


class Pane(widgets.VBox):
    """One step of the workbench, which can also be shown alone."""

    # The names of the controls whose values are saved, and restored after a restart.
    _SAVED: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__(_dom_classes=["rs", "mathjax_ignore", "tex2jax_ignore"])
        self.notice = Notice()
        self._on = self.notice.on
        self._background = self.notice.background
        self._listeners: list[Listener] = []

    def on_change(self, listener: Listener) -> None:
        """Call a function whenever the user changes something in this step.

        Args:
            listener: The function to call. It gets no arguments.

        Example:
            picker = toolkit.ui.ColumnPicker(table)
            picker.on_change(lambda: print(picker.columns))
        """
        self._listeners.append(listener)

    def choices(self) -> Choices:
        """Return the user's choices in this step, exactly as typed, as data that JSON can hold."""
        return {name: getattr(*self._setting(name)) for name in self._SAVED}

    def restore(self, choices: Mapping[str, Any]) -> None:
        """Set the controls to values that `choices()` returned earlier."""
        for name in choices.keys() & self._SAVED:
            setattr(*self._setting(name), choices[name])

    def catch_up(self) -> None:
        """Read again any file that has changed on disk."""

    def _setting(self, name: str) -> tuple[widgets.Widget, str]:
        control = getattr(self, name)
        return control, "wanted" if hasattr(control, "wanted") else "value"

    def _changed(self) -> None:
        for listener in self._listeners:
            listener()

    def _lay_out(self, *parts: widgets.Widget) -> None:
        gone = widgets.HTML(render("parts.disconnected"), _dom_classes=["rs-gone"])
        loader = AssetLoader()
        loader.on_msg(self._look)
        self.children = [loader, gone, *parts]

    def _look(self, *_: object) -> None:
        with self.notice.acting():
            self.catch_up()

    def __repr__(self) -> str:
        return f"<Rowsight {type(self).__name__}: run this cell to use it>"
