"""An unattended run from a file to files, as the command and the batch notebook make it."""

from toolkit.task.options import AnalysisOptions, Declaration, TaskOptions, declarations
from toolkit.task.studies import STUDY_OPTIONS, StudyTask
from toolkit.task.task import Task

__all__ = [
    "STUDY_OPTIONS",
    "AnalysisOptions",
    "Declaration",
    "StudyTask",
    "Task",
    "TaskOptions",
    "declarations",
]
