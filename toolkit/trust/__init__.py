"""How far to trust a model's answers, and how to get them for fewer calls."""

from toolkit.trust.comparison import Comparison
from toolkit.trust.evaluation import Evaluation
from toolkit.trust.review import Review
from toolkit.trust.settings import Cascade, SemanticCache

__all__ = ["Cascade", "Comparison", "Evaluation", "Review", "SemanticCache"]
