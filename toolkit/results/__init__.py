"""`Result`, the object that a user gets from a run, and the code that compares results."""

from toolkit.counting import percent
from toolkit.reporting import Crosstab, Findings, words
from toolkit.reporting.summary import Summary, headline
from toolkit.results.result import Result, result_of, run_of, summary_of
from toolkit.run import STATUSES, About, answer_values, assemble
