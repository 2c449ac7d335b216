"""The ways to pay less for a run."""

from collections.abc import Callable
from dataclasses import replace

import ipywidgets as widgets

from toolkit.analysis import Analysis
from toolkit.errors import ToolkitError
from toolkit.recipe import Cascade, SemanticCache
from toolkit.ui import markup
from toolkit.ui.controls import field, number, show
from toolkit.ui.step import Notice

_WAYS = {
    "nothing": ("", ""),
    "a cascade": (
        "Agreement, %",
        "A local classifier learns from the model and answers what it can. A random audit makes "
        "sure, at 95% confidence, that this share of all rows agrees with the model. The estimate "
        "is for every row; a table of thousands often needs under half.",
    ),
    "similar rows": (
        "Similarity, %",
        "A row takes the answer of one that is at least this similar. Similar is not the same, so "
        "reuses are marked, a sample is asked anyway, and if that disagrees, all are.",
    ),
    "provider batches": ("", "Half the price at OpenAI, with the answers within a day."),
}


class Savings:
    """`fields` go in a row of a form, and `about` under it."""

    def __init__(self, notice: Notice, changed: Callable[[], object]) -> None:
        self.way, self.level = widgets.Dropdown(options=list(_WAYS)), widgets.Text("95")
        self.about, self._level_field = widgets.HTML(), field("", self.level, "narrow")
        self.fields = (field("Pay less with", self.way), self._level_field)
        notice.on(self.way, self._draw)
        notice.on(self.way, changed)
        notice.on(self.level, changed)
        self._draw()

    @property
    def batch(self) -> bool:
        return bool(self.way.value == "provider batches")

    def applied_to(self, analysis: Analysis) -> Analysis:
        if self.way.value == "a cascade":
            return replace(analysis, cascade=Cascade(agreement=self._share()))
        if self.way.value == "similar rows":
            return replace(analysis, semantic_cache=SemanticCache(threshold=self._share()))
        return analysis

    def _share(self) -> float:
        percent = number(self.level, "The percentage") or 0
        if not 50 <= percent < 100:
            raise ToolkitError("The percentage must be at least 50 and below 100, such as 95.")
        return float(percent / 100)

    def _draw(self) -> None:
        title, about = _WAYS[self.way.value]
        self._level_field.children[0].value = markup.text(title, "label")
        self.about.value = about and markup.text(about, "muted")
        show(self._level_field, title)
