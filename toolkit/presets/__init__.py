"""What to ask: presets, the schema of their answers, and the prompts built from them."""

from toolkit.presets.answers import Checked, find_quote, parse
from toolkit.presets.fields import (
    CODEBOOK_KEYS,
    MAX_CODES,
    closed_parts,
    held_by,
    items_of,
    leaves,
    means_other,
    value_name,
    values_of,
)
from toolkit.presets.preset import (
    Messages,
    Preset,
    Prompt,
    list_presets,
    load_preset,
    with_feedback,
)
from toolkit.presets.schema import Schema
