"""Whom to ask: one client for every OpenAI-compatible endpoint, with its pacing and prices."""

from toolkit.models.batch import DISCOUNT, BatchClient
from toolkit.models.client import Client, Gate
from toolkit.models.connection import briefly, list_models
from toolkit.models.ledger import cancel_batches, holding
from toolkit.models.meter import Meter, Usage
from toolkit.models.model import Model, key_from_env
from toolkit.models.prices import prices_of
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request
from toolkit.models.window import MOST_IN_FLIGHT

__all__ = [
    "DISCOUNT",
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
    "briefly",
    "cancel_batches",
    "holding",
    "key_from_env",
    "list_models",
    "prices_of",
]
