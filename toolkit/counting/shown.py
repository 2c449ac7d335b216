"""How a share is written wherever a reader sees one."""

import math
from collections.abc import Mapping
from typing import Any


def percent(share: float, beside: float = math.nan) -> str:
    """A share as a whole percentage. It gets one decimal where rounding would mislead.

    That is under 9.5%, just under 100%, and where it would look equal to the share `beside` it.
    """
    needs_decimal = 0 < share < 0.095 or 0.995 <= share < 1 or f"{share:.0%}" == f"{beside:.0%}"
    return f"{share:.{int(needs_decimal)}%}"


def share_caption(line: Mapping[Any, Any]) -> str:
    """One line of a table of shares in words: with its interval if it has one, else its count."""
    if math.isnan(line.get("low", math.nan)):
        return f"{line['share']:.0%} ({line['count']:,})"
    return f"{line['share']:.0%} ({line['low']:.0%} to {line['high']:.0%})"
