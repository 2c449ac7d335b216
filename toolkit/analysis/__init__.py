"""Rows to questions, questions to answers, and answers back to rows."""

from toolkit.analysis.chat import chat
from toolkit.analysis.estimate import Estimate
from toolkit.analysis.history import history, open_run
from toolkit.analysis.job import Job, Progress
from toolkit.analysis.recipe import Analysis
from toolkit.analysis.result import Result

__all__ = ["Analysis", "Estimate", "Job", "Progress", "Result", "chat", "history", "open_run"]
