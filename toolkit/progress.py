"""The one progress bar."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, *, total: int | None, unit: str, **options: Any) -> "tqdm[Any]":
    """A text bar: unlike a widget, it shows in a terminal, a notebook and papermill's log alike."""
    # Notebooks paint stderr red, as if something had failed.
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    return tqdm(desc=label, total=total, unit=unit, file=stream, mininterval=0.5, **options)
