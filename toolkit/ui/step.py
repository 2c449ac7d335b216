"""What all steps share: failures shown in words, and slow work kept off the kernel's thread."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

from toolkit.config import explain
from toolkit.errors import ToolkitWarning
from toolkit.ui import markup
from toolkit.waiting import in_thread

_STYLE = files("toolkit.ui").joinpath("style.css").read_text(encoding="utf-8")
# Clicks and finished tasks come on different threads, and take turns to change the widgets.
_turn = threading.RLock()
_thread = threading.local()


class Notice(widgets.HTML):
    """The place where a step says what it is doing, or what went wrong."""

    def say(self, text: str, kind: str = "info") -> None:
        self.value = markup.notice(text, kind)

    def clear(self) -> None:
        self.value = ""

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Change widgets without setting off their handlers. Jupyter would hide a failure."""
        with _turn:
            outer, _thread.acting = getattr(_thread, "acting", False), True
            try:
                yield
            except Exception as error:
                self.say(explain(error), "error")
            finally:
                _thread.acting = outer

    def on(self, widget: widgets.Widget, handler: Callable[[], object]) -> None:
        """Call `handler` when the user clicks or edits `widget`."""

        def handle(_: object) -> None:
            if not getattr(_thread, "acting", False):
                with self.acting():
                    self.clear()
                    handler()

        if isinstance(widget, widgets.Button):
            widget.on_click(handle)
        else:
            widget.observe(handle, "value")


class Task:
    """Runs one piece of work at a time on a thread. Only the newest request's outcome counts."""

    def __init__(self, notice: Notice) -> None:
        self._notice = notice
        self._wanted: tuple[Callable[[], Any], Callable[[Any], object]] | None = None
        self._working = False

    def start(self, work: Callable[[], Any], then: Callable[[Any], object], busy: str = "") -> None:
        with _turn:
            _route_warnings()
            self._wanted = (work, then)
            if busy:
                self._notice.say(busy, "busy")
            if not self._working:
                self._working = True
                in_thread(self._work_through)

    def drop(self) -> None:
        self._wanted = None

    def _work_through(self) -> None:
        while True:
            with _turn:
                request = self._wanted
                if request is None:
                    self._working = False
                    return
            outcome, warned = _attempt(request[0])
            with self._notice.acting():
                if self._wanted is request:
                    self._wanted = None
                    self._notice.say("\n".join(dict.fromkeys(warned)), "warning")
                    request[1](outcome.result())


class Step(widgets.VBox):
    """One part of the workbench, which can also be shown alone."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=["rs", "mathjax_ignore", "tex2jax_ignore"])
        self.notice = Notice()
        self.on = self.notice.on
        self._style = widgets.HTML(f"<style>{_STYLE}</style>", _dom_classes=["rs-hidden"])
        self._listeners: list[Callable[[], object]] = []

    def on_change(self, listener: Callable[[], object]) -> None:
        """Call `listener` whenever what this step gives has changed."""
        self._listeners.append(listener)

    def _changed(self) -> None:
        for listener in self._listeners:
            listener()

    def _lay_out(self, *parts: widgets.Widget) -> None:
        self.children = [self._style, *parts]

    def __repr__(self) -> str:
        return f"<Rowsight {type(self).__name__}: run this cell to use it>"


def _attempt(work: Callable[[], Any]) -> tuple[Future[Any], list[str]]:
    outcome: Future[Any] = Future()
    _thread.warned = []
    try:
        outcome.set_result(work())
    except Exception as error:
        outcome.set_exception(error)
    return outcome, _thread.warned


def _route_warnings() -> None:
    """A task's warnings go to its panel. `catch_warnings` would take other threads' too."""
    if getattr(warnings.showwarning, "__module__", None) == __name__:
        return
    elsewhere = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is ToolkitWarning and hasattr(_thread, "warned"):
            _thread.warned.append(str(message))
        else:
            elsewhere(message, category, *rest, **more)

    warnings.showwarning = show
