"""An unattended run from a file to files, as the command and the batch notebook make it."""

from toolkit.task.options import AnalysisOptions, Declaration, TaskOptions, declarations
from toolkit.task.task import Task

__all__ = ["AnalysisOptions", "Declaration", "Task", "TaskOptions", "declarations"]
