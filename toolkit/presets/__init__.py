"""What to ask: presets, the schema of their answers, and the prompts built from them."""

from toolkit.presets.answers import Checked
from toolkit.presets.preset import Preset, list_presets, load_preset
from toolkit.presets.prompt import Prompt, with_feedback
from toolkit.presets.schema import Schema

__all__ = ["Checked", "Preset", "Prompt", "Schema", "list_presets", "load_preset", "with_feedback"]
