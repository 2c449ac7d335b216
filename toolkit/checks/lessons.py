"""Turns people's stored checks into training data for the local matcher."""

from collections.abc import Iterator

import numpy as np

from toolkit.asking import Plan
from toolkit.checks.carrying import Check, carry
from toolkit.checks.storage import last_entries, passage_answers, read_log
from toolkit.mentions import UNKNOWN, Layout, layouts
from toolkit.question import CANNOT_TELL, Question
from toolkit.store import Store
from toolkit.themes.matcher import Lessons, YesOrNo


def lessons_of(plan: Plan, store: Store, until: float = np.inf) -> dict[str, Lessons]:
    """Collect people's checks of the rows in `plan`, as training data for the matcher.

    A plan holds the rows that a run is about to code, and the settings of its analysis.

    The result has an item for each field of codes. Checks made after the Unix time `until` are
    ignored.
    """
    preset = plan.recipe.preset
    return {
        field: _lessons(plan, store, Question.of(preset, field), layout, until)
        for field, layout in layouts(preset.schema.columns).items()
    }


def _lessons(plan: Plan, store: Store, question: Question, layout: Layout, until: float) -> Lessons:
    checks = dict(_usable_checks(plan, store, question, until))
    return Lessons(
        checks={
            text: [] if check.value == UNKNOWN else layout.read(check.value)
            for text, check in checks.items()
        },
        unjudged={text: check.unjudged for text, check in checks.items() if check.unjudged},
        answers=list(_usable_answers(plan, store, question, until)),
    )


def _usable_checks(
    plan: Plan, store: Store, question: Question, until: float
) -> Iterator[tuple[str, Check]]:
    entries = last_entries(e for e in read_log(store.checks, question) if e.made <= until)
    checked = [key for key, entry in entries.items() if entry.value is not None]
    for slot in np.flatnonzero(np.isin(plan.keys, checked)):
        check = carry(entries[int(plan.keys[slot])], question)
        if check.value not in (None, CANNOT_TELL):
            yield plan.payloads[slot].text(), check


def _usable_answers(
    plan: Plan, store: Store, question: Question, until: float
) -> Iterator[YesOrNo]:
    payloads = dict(zip(plan.keys.tolist(), plan.payloads, strict=True))
    for row, code, start, end, answer in passage_answers(store.checks, question, until):
        if row in payloads and answer != CANNOT_TELL:
            yield YesOrNo(payloads[row].text(), code, start, end, answer)
