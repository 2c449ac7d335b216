"""Unattended runs, which read an input file, analyse it and write output files.

The `rowsight` command and the batch notebook both use this package.
"""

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
