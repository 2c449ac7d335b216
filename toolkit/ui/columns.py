"""Step 2: which columns are sent, masked, kept and grouped by."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from statistics import median_low

import ipywidgets as widgets
import pandas as pd

from toolkit.tables import describe_columns, segment
from toolkit.ui import markup
from toolkit.ui.controls import Pager, Segments, button, label, row, show, stack, styled, tick
from toolkit.ui.step import Notice, Step, Task

_PAGE = 10
_ROLES = {"send": "Send to model", "redact": "Redact", "keep": "Keep in report"}
_REDACTION = (
    "Redact masks e-mail addresses, phone numbers, card numbers and IBANs before sending. "
    "It does not catch names or postal addresses."
)


class _Line(widgets.HBox):
    """One column's row. A page of them is reused, as Jupyter drops a flood of new widgets."""

    def __init__(self) -> None:
        self.column: Hashable = None
        self.name, self.sample = widgets.HTML(), widgets.HTML()
        self.ticks = {role: styled(tick(title), role) for role, title in _ROLES.items()}
        super().__init__([self.name, self.sample, *self.ticks.values()])
        styled(self, "line column")


class ColumnPicker(Step):
    """Gives `columns`, `redact`, `passthrough` and `group_by`, as `Analysis` takes them."""

    def __init__(self, table: pd.DataFrame | None = None) -> None:
        super().__init__()
        self._table = pd.DataFrame()
        self._samples: dict[Hashable, str] = {}
        self._ticked: dict[str, set[Hashable]] = {role: set() for role in _ROLES}
        self.search = styled(widgets.Text(placeholder="Find a column"), "search")
        self.keep_all, self.keep_none = button("Keep all"), button("Keep only those sent")
        self.lines = [_Line() for _ in range(_PAGE)]
        self.groups = Segments(self.notice, "One answer for each group of", self._regroup)
        self._pager = Pager(self.notice, _PAGE, self._draw)
        self._sizes = Notice()
        self._sizing = Task(self._sizes)
        titles = (label(title, "label") for title in ("Column", "Sample", *_ROLES.values()))
        self._view = stack(
            row(self.search, self.keep_all, self.keep_none, self._pager),
            widgets.VBox([styled(widgets.HBox([*titles]), "line column head"), *self.lines]),
            label(_REDACTION),
            self.groups,
            self._sizes,
        )
        self._lay_out(self.notice, self._view)
        for line in self.lines:
            for role, box in line.ticks.items():
                self.on(box, partial(self._tick, line, role))
        self.on(self.search, self._draw)
        self.on(self.keep_all, lambda: self._keep(set(self._samples)))
        self.on(self.keep_none, lambda: self._keep(set(self.columns)))
        self.load(table)

    @property
    def columns(self) -> list[Hashable]:
        return self._having("send")

    @property
    def redact(self) -> list[Hashable]:
        return [name for name in self._having("redact") if name in self._ticked["send"]]

    @property
    def passthrough(self) -> list[Hashable]:
        return self._having("keep")

    @property
    def group_by(self) -> list[Hashable]:
        return self.groups.by if self._samples else []

    def load(self, table: pd.DataFrame | None) -> None:
        """Offer this table's columns. Those ticked before stay ticked, by name."""
        with self.notice.acting():
            self._samples = {}
            show(self._view, table is not None)
            self.notice.say("Choose a table first." if table is None else "", "empty")
            if table is not None:
                self._table = table
                self._samples = describe_columns(table.head(200))["sample"].to_dict()
                self.groups.offer_columns(table)
                self.search.value = ""
                self._pager.rewind()
                self._draw()
            self._regroup()

    def _having(self, role: str) -> list[Hashable]:
        return [name for name in self._samples if name in self._ticked[role]]

    def _tick(self, line: _Line, role: str) -> None:
        if line.ticks[role].value:
            self._ticked[role].add(line.column)
            if role == "send":
                self._ticked["keep"].add(line.column)
        else:
            self._ticked[role].discard(line.column)
        self._draw_ticks(line)
        self._changed()

    def _keep(self, names: set[Hashable]) -> None:
        self._ticked["keep"] = names
        self._draw()
        self._changed()

    def _draw(self) -> None:
        wanted = self.search.value.strip().casefold()
        found = [name for name in self._samples if wanted in str(name).casefold()]
        page = found[self._pager.page(len(found))]
        for line, name in zip(self.lines, page, strict=False):
            line.column = name
            line.name.value = markup.text(name, "name", longest=120)
            line.sample.value = markup.text(self._samples[name], "muted clipped", longest=120)
            self._draw_ticks(line)
        for position, line in enumerate(self.lines):
            show(line, position < len(page))

    def _draw_ticks(self, line: _Line) -> None:
        for role, box in line.ticks.items():
            box.value = line.column in self._ticked[role]
        line.ticks["redact"].disabled = not line.ticks["send"].value

    def _regroup(self) -> None:
        self._sizing.drop()
        self._sizes.clear()
        if self.group_by:
            work = partial(_group_sizes, self._table, self.group_by)
            self._sizing.start(work, self._sizes.say, "Counting the groups…")
        self._changed()


def _group_sizes(table: pd.DataFrame, by: list[Hashable]) -> str:
    sizes = Counter(zip(*(segment(table, spec) for spec in by), strict=True))
    least, most = min(sizes.values(), default=0), max(sizes.values(), default=0)
    spread = f"{markup.count(most, 'row')} each"
    if least < most:
        spread = f"{least:,} to {most:,} rows (median {median_low(sizes.values()):,})"
    blank = sum(size for key, size in sizes.items() if None in key)
    remark = f" A blank key, in {markup.count(blank, 'row')}, is a key of its own." if blank else ""
    return f"{markup.count(len(sizes), 'group')} of {spread}. The model reads each whole.{remark}"
