"""Whom to ask: one client for every OpenAI-compatible endpoint, with its pacing and prices."""

from toolkit.models.batch import BatchClient
from toolkit.models.client import Client
from toolkit.models.connection import list_models
from toolkit.models.meter import Meter, Usage
from toolkit.models.model import Model
from toolkit.models.replies import Fault, Kind

__all__ = ["BatchClient", "Client", "Fault", "Kind", "Meter", "Model", "Usage", "list_models"]
