"""Helpers that drive the widgets from Python, and read what they show."""

import html
import re
import time

import ipywidgets as widgets

from tests.echo import until
from toolkit.ui.controls import Screen


def words(widget):
    """The text that a widget shows."""
    if widget.layout.display == "none" or "rs-hidden" in widget._dom_classes:
        return ""
    if isinstance(widget, widgets.HTML | Screen):
        markup = widget.html if isinstance(widget, Screen) else widget.value
        return html.unescape(re.sub("<[^>]*>", "", markup))
    return "\n".join(map(words, getattr(widget, "children", ())))


def sees(widget, text):
    deadline = time.monotonic() + 120
    while text not in (shown := words(widget)):
        assert time.monotonic() < deadline, f"{text!r} is not in: {' '.join(shown.split())}"
        time.sleep(0.1)  # reading a whole panel takes long enough to hold up its threads


def idle(notice):
    """Wait until a notice's background work is done, and its result is on screen."""
    until(lambda: not notice.background.wanted)
    with notice.acting():
        pass


def enter(bench, title):
    bench.tabs.selected_index = bench.tabs.titles.index(title)


def tick(picker, column, role="send", ticked=True):
    picker.lines.act("tick", column, role, ticked)


def finish(bench, *action):
    before = bench.result
    bench.run.refresh()
    bench.run.buttons.act(*action)
    until(lambda: bench.result is not before)
    return bench.result


def code_of(bench):
    """The Python and the papermill command."""
    enter(bench, "Show as code")
    blocks = re.findall("rs-copy [^>]*>(.*?)</", bench.code.notice.value, re.S)
    return [*map(html.unescape, blocks)]


def only_where(report, column, value):
    report.controls.only.value = column
    until(lambda: value in dict(report.controls.only_value.options).values())
    idle(report._counting)
    report.controls.only_value.value = value
