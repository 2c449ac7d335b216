"""What to ask: presets, the schema of their answers, and the prompts built from them."""

from toolkit.presets.answers import Checked
from toolkit.presets.fields import items_of, leaves, means_other
from toolkit.presets.preset import (
    Messages,
    Preset,
    Prompt,
    list_presets,
    load_preset,
    with_feedback,
)
from toolkit.presets.schema import Schema

__all__ = [
    "Checked",
    "Messages",
    "Preset",
    "Prompt",
    "Schema",
    "items_of",
    "leaves",
    "list_presets",
    "load_preset",
    "means_other",
    "with_feedback",
]
