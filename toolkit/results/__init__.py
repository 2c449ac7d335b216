"""What the user holds after a run: its rows, a person's checks of them, and its exports."""

from toolkit.counting import percent
from toolkit.reporting import Crosstab, Findings, words
from toolkit.results.result import Result, result_of, run_of, summary_of
from toolkit.results.summary import Summary, headline
from toolkit.run import STATUSES, About, answer_values, assemble
