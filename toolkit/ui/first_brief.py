"""The workbench's shortcut to a draft report (a brief).

It proposes which columns to use, and the user approves them.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd

from toolkit.counting.proposal import MOST_SEGMENTS, Proposal, asks_for_topics, propose_columns
from toolkit.errors import ToolkitError
from toolkit.tables import segment_column
from toolkit.ui.controls import Screen, button, label, row, show, stack
from toolkit.ui.data import questions_of
from toolkit.ui.menus import NOTHING, SEGMENT_TITLES, Menu, column_options, time_options
from toolkit.ui.pane import Listener, Notice

_COUNTS = [("complaints and praise", True), ("mentions, for issues or ideas", False)]


class Approved(NamedTuple):
    """The choices that the user approved for a first draft report (a brief).

    Attributes:
        keep: The input columns to copy into the result, because the report uses them.
        settings: The arguments for `Result.findings`.
        finds_themes: True to find new themes, or False to use the codebook that the user has.
        with_tone: Whether to count each theme's complaints and praise, and not just its mentions.
    """

    text: Hashable
    keep: list[Hashable]
    settings: dict[str, Any]
    finds_themes: bool
    with_tone: bool


class FirstBrief(widgets.VBox):
    """The "Make a first brief" control: a button, then the proposed columns, then progress."""

    def __init__(
        self,
        make: Callable[[Approved], object],
        cancel: Listener,
        themes_in_hand: Callable[[], tuple[int, bool]],
    ) -> None:
        """Build the control. `make` is called with the choices that the user approves.

        `cancel` is called to stop the work. `themes_in_hand` returns the number of themes that
        exist already, and whether the user made them.
        """
        self.notice = Notice()
        self._make, self._cancel, self._themes_in_hand = make, cancel, themes_in_hand
        self._table: pd.DataFrame | None = None
        self._state = "inviting"
        self.invitation = Screen(self.notice, propose=self._propose)
        self.invitation.draw("setup.invitation")
        self.text = self.notice.on(Menu("The text", style="wide"), self._propose_tone)
        self.tone = Menu("Count", _COUNTS, "broad")
        self.themes = Menu("Themes", style="broad")
        self.segments = [Menu(title) for title in SEGMENT_TITLES[:MOST_SEGMENTS]]
        self.menus = {"over": Menu("Over time"), "score": Menu("Score"), "weight": Menu("Weight")}
        self.approve = button("Make the brief", "check", "primary first")
        self.notice.on(self.approve, self._approve)
        self.back = button("Cancel", style="plain")
        self.notice.on(self.back, lambda: self.load(self._table))
        self._form = stack(
            label("Are these the right columns?", "title"),
            row(self.text, self.tone, self.themes),
            row(*self.segments, style="even"),
            row(*self.menus.values(), style="even"),
            label("The matcher codes every row on this machine. You can change all this later."),
        )
        self._card = stack(self._form, row(self.approve, self.back), style="proposal")
        super().__init__([stack(self.invitation, self._card, self.notice)])
        self.load(None)

    def load(self, table: pd.DataFrame | None) -> None:
        if self._state == "working":
            self._cancel()
        self._table = table
        self.notice.background.drop()
        show(table is not None and len(table), self)
        self._enter("inviting")

    def say(self, stage: str) -> None:
        self.notice.say(f"{stage}…", "busy")

    def stopped(self, reason: str) -> None:
        self._enter("asking")
        self.notice.say(reason, "error")

    def finished(self) -> None:
        self._state = "inviting"
        self.load(self._table)

    def _enter(self, state: str) -> None:
        self._state = state
        show(state == "inviting", self.invitation)
        show(state != "inviting", self._card)
        menus = (self.text, self.tone, self.themes, *self.segments, *self.menus.values())
        for control in (self.approve, *menus):
            control.disabled = state == "working"

    def _propose(self) -> None:
        assert self._table is not None
        work = partial(propose_columns, self._table)
        self.notice.background.start(work, self._proposed, "Looking at the columns…")

    def _proposed(self, proposal: Proposal) -> None:
        table = self._table
        assert table is not None
        options = column_options(table, questions_of(table))
        columns = [(title, spec) for title, spec in options if spec in table]
        self.text.show([("Choose…", None), *columns], next(iter(proposal.texts), None))
        for at, menu in enumerate(self.segments):
            menu.show(NOTHING + columns, next(iter(proposal.segments[at:]), None))
        for name, menu in self.menus.items():
            offered = time_options(table, options) if name == "over" else columns
            menu.show(NOTHING + offered, getattr(proposal, name))
        count, are_own = self._themes_in_hand()
        themes = [("find them in the text", True), (f"use the {count} under Question", False)]
        self.themes.show(themes, not (count and are_own))
        show(count, self.themes)
        self._propose_tone()
        self._enter("asking")

    def _propose_tone(self) -> None:
        self.tone.value = not asks_for_topics(self.text.label)

    def _approve(self) -> None:
        if self._state != "asking" or self._table is None:  # a double click must not start twice
            return
        if self.text.value is None:
            raise ToolkitError("Choose the column that holds what people wrote, under “The text”.")
        by = list(dict.fromkeys(menu.value for menu in self.segments if menu.index))
        others = {name: menu.value for name, menu in self.menus.items()}
        specs = [self.text.value, *by, *(spec for spec in others.values() if spec is not None)]
        keep = [segment_column(self._table, spec) for spec in specs]
        settings = others | {"by": by}
        self._make(Approved(self.text.value, keep, settings, self.themes.value, self.tone.value))
        self._enter("working" if self.themes.value else "inviting")
