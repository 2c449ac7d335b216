"""Stored checks in the form that the matcher learns from: by answer field, then by row text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from toolkit.asking import Plan
from toolkit.checks.carrying import Check, carry
from toolkit.checks.storage import last_entries, passage_answers, read_log
from toolkit.mentions import UNKNOWN
from toolkit.question import CANNOT_TELL, Question
from toolkit.store import Store


def checks_of(plan: Plan, store: Store) -> dict[str, dict[str, Any]]:
    """The checked value of each row that has one. A tone that was not checked is None."""
    return {
        question.field: {
            text: None if check.value == UNKNOWN else check.value
            for text, check in _usable_checks(plan, store, question)
        }
        for question in _questions(plan)
    }


def unjudged_of(plan: Plan, store: Store) -> dict[str, dict[str, frozenset[Any]]]:
    """The codes that a row's check is neither an example nor a counterexample of."""
    return {
        question.field: {
            text: frozenset(check.unjudged)
            for text, check in _usable_checks(plan, store, question)
            if check.unjudged
        }
        for question in _questions(plan)
    }


def passage_answers_of(plan: Plan, store: Store) -> dict[str, list[tuple[Any, ...]]]:
    """The answers about passages of the plan's rows, each as (text, code, start, end, answer)."""
    payloads = dict(zip(plan.keys.tolist(), plan.payloads, strict=True))
    return {
        question.field: [
            (payloads[row].text(), *rest)
            for row, *rest in passage_answers(store.checks, question)
            if row in payloads
        ]
        for question in _questions(plan)
    }


def _questions(plan: Plan) -> list[Question]:
    preset = plan.recipe.preset
    return [Question.of(preset, field) for field in preset.schema.columns]


def _usable_checks(plan: Plan, store: Store, question: Question) -> Iterator[tuple[str, Check]]:
    entries = last_entries(read_log(store.checks, question))
    checked = [key for key, entry in entries.items() if entry.value is not None]
    for slot in np.flatnonzero(np.isin(plan.keys, checked)):
        check = carry(entries[int(plan.keys[slot])], question)
        if check.value not in (None, CANNOT_TELL):
            yield plan.payloads[slot].text(), check
