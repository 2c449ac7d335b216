"""Run an analysis directly, in the background or on Dask, and reopen past runs."""

from toolkit.analysis.job import Job, Progress, running_jobs, wait_for_calls
from toolkit.analysis.verbs import Analysis, chat, history, open_run
from toolkit.asking import Estimate, FileTable, Stop
from toolkit.results import Result

__all__ = [
    "Analysis",
    "Estimate",
    "FileTable",
    "Job",
    "Progress",
    "Result",
    "Stop",
    "chat",
    "history",
    "open_run",
    "running_jobs",
    "wait_for_calls",
]
