"""The record of which checked rows shaped or chose a prompt.

A prompt does better on those rows than on others, so they cannot measure it. The record is part of
the field's schema, as `tuned_on`. It thus goes wherever the prompt goes: into a saved codebook, a
saved analysis, a study, or another computer.
"""

from typing import Any, SupportsInt

from toolkit.presets import closed_parts


def mark_of(row_key: SupportsInt) -> str:
    """A row's entry in `tuned_on`. It is short: a rare clash only leaves out one more check."""
    return f"{int(row_key) & 0xFFFFFF:06x}"


def tuned_on(spec: dict[str, Any]) -> set[str]:
    """The marks of the rows on which an answer field was tuned."""
    return {mark for part in closed_parts([spec]) for mark in part.get("tuned_on", "").split()}
