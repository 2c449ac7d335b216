"""Studies, which keep a survey's questions and the data of all its rounds in one folder."""

from toolkit.study.coding import StudyEstimate, StudyJob
from toolkit.study.findings import StudyFindings
from toolkit.study.study import Study

__all__ = ["Study", "StudyEstimate", "StudyFindings", "StudyJob"]
