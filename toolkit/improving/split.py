"""Splits checked rows into three sets: to improve a prompt, to choose one, and to test it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from toolkit.checks import ColumnChecks
from toolkit.counting import ENOUGH_CHECKS, Checks
from toolkit.digests import random_order
from toolkit.errors import ToolkitError
from toolkit.messages import Option

_FEWEST_TO_LEARN, _MOST_TO_LEARN = 20, 200
_FEWEST_TO_CHOOSE, _MOST_TO_CHOOSE = 30, 200
_SHARE_TO_LEARN = 0.4  # of the random checks that are not kept aside


class Split(NamedTuple):
    """The positions of the checked rows, split into sets for writing and testing a new prompt.

    Duplicate rows are included only once.

    Attributes:
        learning: The rows that the model is shown, with their right values, to write a new prompt.
        choosing: Randomly sampled rows that it is not shown, on which the new prompts are scored.
        aside: More randomly sampled rows, held back to measure the winning prompt's accuracy later.
            They are used for scoring too if `choosing` does not show whether it is better.
        values: The right value of each row.
    """

    learning: list[int]
    choosing: list[int]
    aside: list[int]
    values: dict[int, Any]

    @property
    def rounds(self) -> tuple[list[int], list[int]]:
        """The two sets of rows on which new prompts are scored.

        The second, larger set is used only if the first does not show whether a prompt is better.
        """
        return self.choosing, [*self.choosing, *self.aside]


def split_checks(column: ColumnChecks, checks: Checks) -> Split:
    """Split a column's checked rows into sets for learning, for choosing a prompt, and held back.

    The split ignores the checked values, so the sets used for scoring remain random samples. Rows
    that a person chose to correct go only into the learning set: they are mostly mistakes, so any
    change would look good on them. So do rows that were used to improve the prompt before.
    """
    outdated = {row for rows in checks.unjudged.values() for row in rows}
    usable = {row for row in checks.values if column.run.done[row]} - outdated
    drawn = _distinct_in_random_order(column, usable.intersection(checks.drawn))
    drawn_keys = set(column.keys[drawn].tolist())
    picked = _distinct_in_random_order(
        column, (row for row in usable if column.keys[row] not in drawn_keys)
    )
    _check_enough(column, len(drawn), len(picked), len(outdated))
    available = len(drawn) - max(ENOUGH_CHECKS, len(drawn) // 4)
    to_learn = max(min(round(_SHARE_TO_LEARN * available), _MOST_TO_LEARN) - len(picked), 0)
    to_learn = min(to_learn, available - _FEWEST_TO_CHOOSE)
    end = min(available, to_learn + _MOST_TO_CHOOSE)
    return Split(
        learning=[*picked, *drawn[:to_learn]][:_MOST_TO_LEARN],
        choosing=drawn[to_learn:end],
        aside=drawn[end:][:_MOST_TO_CHOOSE],
        values=dict(checks.values),
    )


def _distinct_in_random_order(column: ColumnChecks, rows: Iterable[int]) -> list[int]:
    by_key = {int(column.keys[row]): row for row in sorted(rows, reverse=True)}
    keys = np.array(list(by_key), np.int64)
    return [by_key[key] for key in keys[random_order(keys, "improve")].tolist()]


def _check_enough(column: ColumnChecks, drawn: int, picked: int, outdated: int) -> None:
    needed = ENOUGH_CHECKS + _FEWEST_TO_CHOOSE + max(_FEWEST_TO_LEARN - picked, 0)
    if drawn >= needed:
        return
    name, missing = column.column, needed - drawn
    opening = f"Improving {name} needs {needed} random checks of different rows, and has {drawn}. "
    unchecked = len(set(column.keys[column.run.done].tolist())) - drawn - picked
    if unchecked < missing:
        raise ToolkitError(opening, "Too few rows are left to check. Run a larger table first.")
    if outdated:
        opening += f"{outdated} checks do not count, as some codes have changed since. "
    size = 10 * int(np.ceil((drawn + picked + missing) / 10))
    review = Option("review", python=f"result.review({name!r}, size={size})")
    raise ToolkitError(opening, f"Check {missing} more, with ", review, ".")
