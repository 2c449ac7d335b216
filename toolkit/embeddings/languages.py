"""Decide whether a table needs the multilingual encoder."""

from collections.abc import Sequence

from toolkit.errors import warn
from toolkit.models import is_english

LANGUAGE_SAMPLE = 400  # rows

# The multilingual encoder is slower, and a few points less accurate on English. It pays from about
# this share of other languages, nearly all of which the English encoder would get wrong.
_SHARE_FOR_MULTILINGUAL = 0.04
_SHARE_FOR_WARNING = 0.01  # below this, a few names or typing errors may be all there is


def needs_multilingual_encoder(shuffled_rows: Sequence[str]) -> bool:
    """Return whether a table has enough non-English rows to need the multilingual encoder.

    It does if 4% or more of the first 400 rows are not in English. From 1% up to that share, this
    returns False, and warns that those rows may be coded wrongly.
    """
    sample = shuffled_rows[:LANGUAGE_SAMPLE]
    share = sum(not is_english([text]) for text in sample) / max(len(sample), 1)
    if share >= _SHARE_FOR_MULTILINGUAL or not is_english(sample):
        return True
    if share >= _SHARE_FOR_WARNING:
        warn(
            f"About {share:.0%} of the rows are not in English. The table is read as English, so "
            "their themes may be wrong. To code those rows well, run them as a table of their own."
        )
    return False
