"""Step 7: check a random sample of the answers, and see how far to trust the rest."""

from collections.abc import Callable, Hashable
from functools import partial

import ipywidgets as widgets

from toolkit.analysis import Result, open_run
from toolkit.recipe import CLOSED
from toolkit.results import Review
from toolkit.results.display import share_chart
from toolkit.results.review import Item
from toolkit.ui import markup
from toolkit.ui.controls import Pager, button, field, number, offer, row, show, stack
from toolkit.ui.overview import in_order
from toolkit.ui.report import past_runs
from toolkit.ui.step import Notice, Step, Task

_MOST_BUTTONS = 12
_NOTHING_YET = (
    "Check a few rows, and the model's accuracy appears here, with each value's true share. "
    "Checks are saved at once, and reach the report and the workbook."
)


class _Card(widgets.VBox):
    """One drawn row at a time. A click on a value records it and goes on."""

    review: Review

    def __init__(self, step: Step, recorded: Callable[[], object]) -> None:
        self._recorded, self._number = recorded, 0
        self._offered: list[Hashable] = []
        self._count, self._row, self._says = (widgets.HTML() for _ in range(3))
        self.choices = [button("") for _ in range(_MOST_BUTTONS)]
        self.other, self.clear = widgets.Dropdown(), button("Withdraw my check", "undo", "plain")
        self._pager = Pager(step.notice, 1, self._draw)
        self._other_field = field("or the right one is", self.other, "wide")
        actions = row(*self.choices, self._other_field, self.clear)
        top = row(self._count, self._pager, style="middle")
        super().__init__([stack(top, self._row, self._says, actions)])
        for position, choice in enumerate(self.choices):
            step.on(choice, partial(self._choose, position))
        step.on(self.other, lambda: self._record(self.other.value))
        step.on(self.clear, partial(self._record, None))

    def load(self, review: Review) -> None:
        self.review = review
        self.other.options = [(str(value), value) for value in review.values]
        self._pager.rewind(review.next_unchecked() or 0)
        self._draw()

    def _draw(self) -> None:
        review = self.review
        self._number = self._pager.page(len(review)).start
        item = review.item(self._number)
        few = len(review.values) <= _MOST_BUTTONS
        self._offered = review.values if few else [item.answer]
        for position, choice in enumerate(self.choices):
            show(choice, position < len(self._offered))
        for choice, value in zip(self.choices, self._offered, strict=False):
            choice.description = str(value)
            marks = {"rs-suggested": item.answer, "rs-primary": item.checked}
            for style, marked in marks.items():
                (choice.add_class if value == marked else choice.remove_class)(style)
        self._says.value = markup.text(f"The model says “{item.answer}”. Click the right answer.")
        self.other.value = None if few or item.checked == item.answer else item.checked
        show(self._other_field, not few)
        show(self.clear, item.checked is not None)
        self._count.value = markup.text(f"{review.checked:,} of {len(review):,} checked", "title")
        self._row.value = _row_html(item)

    def _choose(self, position: int) -> None:
        self._record(self._offered[position])

    def _record(self, value: object) -> None:
        self.review.record(self._number, value)
        if value is not None and (following := self.review.next_unchecked()) is not None:
            self._pager.rewind(following)
        self._draw()
        self._recorded()


class Reviewer(Step):
    """Confirm or correct a seeded random sample of a result, and compare it with other runs."""

    def __init__(self, result: Result | None = None, *, size: int = 100, seed: int = 0) -> None:
        super().__init__()
        self.result: Result | None = None
        self._seed = seed
        self.answer, self.rival = widgets.Dropdown(), widgets.Dropdown()
        self.size = widgets.Text(str(size), continuous_update=False)
        self.card = _Card(self, self._score)
        self._scores, self._comparison = widgets.HTML(), widgets.HTML()
        self._scoring, self._comparing = Notice(), Notice()
        self._drawing, self._listing = Task(self.notice), Task(Notice())
        self._scorer, self._comparer = Task(self._scoring), Task(self._comparing)
        self._top = row(field("Answer field", self.answer), field("Rows", self.size, "narrow"))
        rival = field("Compare with another run of the same table", self.rival)
        self._view = stack(
            self.card,
            stack(self._scoring, self._scores, style="section"),
            stack(rival, self._comparing, self._comparison, style="section"),
        )
        self._lay_out(self._top, self.notice, self._view)
        self.on(self.answer, self._draw_sample)
        self.on(self.size, self._draw_sample)
        self._comparing.on(self.rival, self._draw_comparison)
        self.load(result)

    def load(self, result: Result | None) -> None:
        with self.notice.acting():
            self.result = result
            fields = _closed_fields(result) if result else []
            offer(self.answer, [(name, name) for name in fields])
            show(self._top, fields)
            show(self._view, fields)
            if fields:
                self._listing.start(past_runs, self._listed)
                self._draw_sample()
            elif result:
                self.notice.say("Only a one-of-a-list or yes-or-no field can be checked.", "empty")
            else:
                self.notice.say("After a run, check a sample of its answers here.", "empty")

    def _listed(self, runs: dict[str, str]) -> None:
        own = self.result and self.result.run_id
        offer(
            self.rival, [("", None), *((title, run) for run, title in runs.items() if run != own)]
        )

    def _draw_sample(self) -> None:
        assert self.result
        show(self.card, False)
        size = number(self.size, "The number of rows")
        draw = partial(self.result.review, self.answer.value, size, self._seed)
        self._drawing.start(draw, self._drawn, "Drawing the sample…")
        self._score()

    def _drawn(self, review: Review) -> None:
        self.card.load(review)
        show(self.card, True)

    def _score(self) -> None:
        assert self.result
        work = partial(_scores_html, self.result, self.answer.value)
        self._scorer.start(work, partial(setattr, self._scores, "value"))
        self._draw_comparison()

    def _draw_comparison(self) -> None:
        self._comparer.drop()
        self._comparison.value = ""
        if self.result and self.rival.value:
            work = partial(_comparison_html, self.result, self.rival.value, self.answer.value)
            self._comparer.start(work, partial(setattr, self._comparison, "value"))


def _closed_fields(result: Result) -> list[str]:
    return [name for name in in_order(result) if result.fields[name]["type"] in CLOSED]


def _row_html(item: Item) -> str:
    parts = [markup.text("row", "label"), markup.text(item.row_number, "muted")]
    for name, cell in item.cells.items():
        cells = cell if isinstance(cell, list) else [cell]
        text = "\n".join("" if value is None else str(value) for value in cells)
        parts += [markup.text(name, "label"), markup.text(text, "passage", longest=20_000)]
    return markup.box("messages card", *parts)


def _scores_html(result: Result, name: str) -> str:
    if "low" not in result.shares(name):
        return markup.text(_NOTHING_YET, "muted")
    evaluation = markup.box("table", result.evaluate(name)._repr_html_())
    return markup.box("stack", share_chart(result, name), evaluation)


def _comparison_html(result: Result, run_id: str, name: str) -> str:
    legend = markup.text("First is the run in the report, and second the one chosen here.", "muted")
    return legend + markup.box("table", result.compare(open_run(run_id), name)._repr_html_())
