"""Whom to ask: one client for every OpenAI-compatible endpoint, with its pacing and prices."""

from toolkit.models.batch import DISCOUNT, BatchClient, cancel_batches, holding
from toolkit.models.client import Client, Gate
from toolkit.models.connection import embed, list_models
from toolkit.models.hub import download
from toolkit.models.local import EMBEDDED_MODELS, foreign_excess, is_english
from toolkit.models.meter import Meter, Usage, prices_of
from toolkit.models.model import Model, key_from_env
from toolkit.models.pace import MOST_IN_FLIGHT
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request

__all__ = [
    "DISCOUNT",
    "EMBEDDED_MODELS",
    "MOST_IN_FLIGHT",
    "BatchClient",
    "Client",
    "Fault",
    "Gate",
    "Kind",
    "Meter",
    "Model",
    "Request",
    "Tokens",
    "Usage",
    "cancel_batches",
    "download",
    "embed",
    "foreign_excess",
    "holding",
    "is_english",
    "key_from_env",
    "list_models",
    "prices_of",
]
