"""Improving a language model's prompt from a person's checks."""

from toolkit.improving.improvement import Improvement
from toolkit.improving.search import estimate_improvement, improve

__all__ = ["Improvement", "estimate_improvement", "improve"]
