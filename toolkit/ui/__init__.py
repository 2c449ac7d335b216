"""The workbench, and its steps, each of which also works alone in a notebook."""

from toolkit.ui.bench import Workbench, workbench
from toolkit.ui.columns import ColumnPicker
from toolkit.ui.data import DataPicker
from toolkit.ui.model import ModelPicker
from toolkit.ui.question import QuestionEditor
from toolkit.ui.report import Report
from toolkit.ui.review import Reviewer
from toolkit.ui.scenario import ScenarioForm

__all__ = [
    "ColumnPicker",
    "DataPicker",
    "ModelPicker",
    "QuestionEditor",
    "Report",
    "Reviewer",
    "ScenarioForm",
    "Workbench",
    "workbench",
]
