"""Step 2 of the workbench: choosing what to do with each column of the table.

A column can be sent to the model, have its contact details hidden, be copied into the result, or be
used to group rows.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from toolkit.tables import describe_columns, segment
from toolkit.ui.controls import BadDates, Pager, Screen, box, button, row, show, stack
from toolkit.ui.data import questions_of
from toolkit.ui.menus import NOTHING, Menu, Options, column_options
from toolkit.ui.pane import Choices, Notice, Pane
from toolkit.ui.rendering import render


class ColumnPicker(Pane):
    """Lets the user choose which columns to send to the model, redact, keep and group by.

    The choices are in `columns`, `redact`, `passthrough` and `group_by`, ready for `Analysis`.

    Args:
        table: The DataFrame whose columns are offered.

    Example:
        picker = toolkit.ui.ColumnPicker(toolkit.read_table("data/reviews.xlsx"))
    """

    _SAVED = ("group", "subgroup", "bad_dates")

    def __init__(self, table: pd.DataFrame | None = None) -> None:
        super().__init__()
        self._table = pd.DataFrame()
        self._samples: dict[Hashable, str] = {}
        self._ticked: dict[str, set[str]] = {"send": set(), "redact": set(), "keep": set()}
        self._lost_groups: set[str] = set()
        on = self._on
        self.search = on(box("Find a column", "its name or its question"), self._draw)
        self.keep_all = on(button("Keep all"), lambda: self._keep(self._samples))
        self.keep_sent = on(button("Keep only those sent"), lambda: self._keep(self.columns))
        self.lines = Screen(self.notice, tick=self._tick)
        self._pager = Pager(self.notice, 10, self._draw)
        self.group = on(Menu("One answer for each group of", style="broad"), self._regroup)
        self.subgroup = on(Menu("and by"), self._regroup)
        self.lacking = Screen(self.notice, forget=self._forget_missing)
        self._sizes, self._keeps = Notice(), Notice()
        self.bad_dates = BadDates(self._sizes, self._regroup)
        top = row(self.search, self.keep_all, self.keep_sent, self._pager)
        groups = (row(self.group, self.subgroup), self.bad_dates, self._sizes, self._keeps)
        self._view = stack(top, self.lines, *groups)
        self._lay_out(self.notice, self.lacking, self._view)
        self.load(table)

    @property
    def columns(self) -> list[Hashable]:
        """The columns to send."""
        return self._having(self._ticked["send"])

    @property
    def redact(self) -> list[Hashable]:
        """The columns in which contact details are masked before they are sent."""
        return self._having(self._ticked["send"] & self._ticked["redact"])

    @property
    def passthrough(self) -> list[Hashable]:
        """The columns to keep beside the answers."""
        return self._having(self._ticked["keep"])

    @property
    def group_by(self) -> list[Hashable]:
        """The columns or periods to group by. The model gives one answer for each group."""
        menus = (self.group, self.subgroup) if self._samples and self.group.index else ()
        return list(dict.fromkeys(self.bad_dates.spec(menu) for menu in menus if menu.index))

    @property
    def missing(self) -> list[str]:
        """The columns that were chosen for an earlier table, and that this one lacks."""
        chosen = self._ticked["send"] | self._ticked["keep"] | self._lost_groups
        return sorted(chosen - set(map(str, self._samples))) if self._samples else []

    def load(self, table: pd.DataFrame | None) -> None:
        """Show another table's columns. A ticked column stays ticked if the new table has it too.

        Args:
            table: The DataFrame whose columns to show.

        Example:
            picker = toolkit.ui.ColumnPicker()
            picker.load(table)
        """
        with self.notice.acting():
            self._samples, self.search.value = {}, ""
            show(table is not None, self._view)
            self.notice.say("Choose a table first, under Data." if table is None else "", "empty")
            if table is not None:
                self._table = table
                self._samples = describe_columns(table.head(200))["sample"].to_dict()
                self._offer_groups(NOTHING + column_options(table, questions_of(table)))
            self._pager.rewind()
            self._regroup()

    def choose(self, send: Iterable[Hashable], keep: Iterable[Hashable]) -> None:
        """Tick these columns to send and to keep, in place of the present ones, with no groups.

        Args:
            send: The columns to send to the model.
            keep: The columns to keep beside the answers.

        Example:
            picker = toolkit.ui.ColumnPicker(table)
            picker.choose(["text"], ["text", "store"])
        """
        with self.notice.acting():
            self._ticked |= {"send": set(map(str, send)), "keep": set(map(str, keep))}
            self.group.wanted = None
            self._regroup()

    def choices(self) -> Choices:
        return super().choices() | {role: sorted(names) for role, names in self._ticked.items()}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self._ticked = {role: set(choices[role]) for role in self._ticked}
        self.load(self._table if self._samples else None)

    def _offer_groups(self, options: Options) -> None:
        menus = (self.group, self.subgroup)
        wanted = (
            {menu.wanted for menu in menus} - {None} if self.group.wanted is not None else set()
        )
        for menu in menus:
            menu.offer(options)
        self._lost_groups |= set(map(str, wanted - {menu.value for menu in menus}))

    def _forget_missing(self) -> None:
        missing = set(self.missing)
        self._lost_groups = set()
        self._ticked = {role: names - missing for role, names in self._ticked.items()}
        self._regroup()

    def _having(self, names: set[str]) -> list[Hashable]:
        return [name for name in self._samples if str(name) in names]

    def _tick(self, name: str, role: str, ticked: bool) -> None:
        self._ticked[role] -= {name}
        if ticked:
            self._ticked[role].add(name)
        self._keep(self._ticked["keep"] | ({name} if ticked and role == "send" else set()))

    def _keep(self, names: Iterable[Hashable]) -> None:
        self._ticked["keep"] = set(map(str, names))
        self._draw()
        self._changed()

    def _draw(self) -> None:
        wanted = self.search.value.casefold().split()
        questions = questions_of(self._table)
        found = [
            (str(name), questions.get(name), sample)
            for name, sample in self._samples.items()
            if all(word in f"{name} {questions.get(name, '')}".casefold() for word in wanted)
        ]
        self.lines.draw("setup.columns", found[self._pager.page(len(found))], self._ticked)
        self.lacking.draw("setup.missing", self.missing)
        self._keeps.draw("setup.kept_by_groups", self.group_by, self.passthrough)

    def _regroup(self) -> None:
        self._sizes.background.drop()
        self.bad_dates.html = ""
        show(self.group_by, self.subgroup)
        if self.group_by:
            sizes = partial(_sizes_html, self._table, self.group_by)
            self._sizes.fill(sizes, "Counting the groups…", self.bad_dates.tell)
        self._draw()
        self._changed()


def _sizes_html(table: pd.DataFrame, by: list[Hashable]) -> str:
    sizes = Counter(zip(*(segment(table, spec) for spec in by), strict=True))
    blank = sum(size for key, size in sizes.items() if None in key)
    return render("setup.groups", sorted(sizes.values()), blank)
