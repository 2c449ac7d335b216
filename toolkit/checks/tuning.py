"""Records which checked rows `improve` used to write or choose a prompt.

A prompt does better on those rows than on others, so they cannot measure it. The record is part of
the field's schema, as `tuned_on`. It thus goes wherever the prompt goes: into a saved codebook, a
saved analysis, a study, or another computer.
"""

from typing import Any, SupportsInt

from toolkit.presets import closed_parts


def mark_of(row_key: SupportsInt) -> str:
    """Return the six-digit hex code that stands for a row in a field's `tuned_on` list.

    Two rows rarely share a code. If they do, one more check is left out when accuracy is measured.
    """
    return f"{int(row_key) & 0xFFFFFF:06x}"


def tuned_on(spec: dict[str, Any]) -> set[str]:
    """Return short hashes of the rows that `Result.improve` used to tune this field's prompt.

    They are read from the field's schema, `spec`. `mark_of` gives the hash for a row.
    """
    return {mark for part in closed_parts([spec]) for mark in part.get("tuned_on", "").split()}
