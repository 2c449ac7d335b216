"""Findings for people to read: the brief as plain data, and the layouts that show it."""

from toolkit.reporting.compose import Background
from toolkit.reporting.crosstab import Crosstab
from toolkit.reporting.findings import Findings
from toolkit.reporting.names import period_name, scope_of, words

__all__ = ["Background", "Crosstab", "Findings", "period_name", "scope_of", "words"]
