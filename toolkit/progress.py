"""Creates progress bars, and formats durations and amounts of money for display."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, *, total: int | None, unit: str, **options: Any) -> "tqdm[Any]":
    """Create a progress bar made of plain text.

    Unlike a widget, it shows in a terminal, in a notebook and in papermill's log.
    """
    # Notebooks paint stderr red, as if something had failed.
    stream = sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr
    return tqdm(desc=label, total=total, unit=unit, file=stream, mininterval=0.5, **options)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def money(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"
