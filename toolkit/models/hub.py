"""Hugging Face, with its failures in our words."""

from toolkit.models.weights import hub_for

__all__ = ["hub_for"]
