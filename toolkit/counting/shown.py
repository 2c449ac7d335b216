"""How a share is written wherever a reader sees one."""

import math
from collections.abc import Mapping
from typing import Any


def percent(share: float, beside: float = math.nan) -> str:
    """Format a share as a percentage, such as "42%", with one decimal where that is needed.

    The decimal is shown under 9.5%, just under 100%, and when the share would otherwise look equal
    to `beside`, another share that is printed next to it.
    """
    needs_decimal = 0 < share < 0.095 or 0.995 <= share < 1 or f"{share:.0%}" == f"{beside:.0%}"
    return f"{share:.{int(needs_decimal)}%}"


def share_caption(line: Mapping[Any, Any]) -> str:
    """Format one row of a table of shares, as "42% (38% to 46%)".

    If the row has no confidence interval, its count is shown instead, as in "42% (210)".
    """
    if math.isnan(line.get("low", math.nan)):
        return f"{line['share']:.0%} ({line['count']:,})"
    return f"{line['share']:.0%} ({line['low']:.0%} to {line['high']:.0%})"
