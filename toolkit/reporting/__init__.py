"""Turns findings into a report for people to read (the "brief"), as HTML, slides or a workbook."""

from toolkit.reporting.background import Background
from toolkit.reporting.combining import combined
from toolkit.reporting.crosstab import Crosstab
from toolkit.reporting.findings import Findings
from toolkit.reporting.names import period_name, scope_of, words

__all__ = ["Background", "Crosstab", "Findings", "combined", "period_name", "scope_of", "words"]
