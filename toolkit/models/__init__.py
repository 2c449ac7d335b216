"""Language models: one client for every OpenAI-compatible endpoint, with pacing and prices."""

from toolkit.models.batch import BatchClient, batches_with, cancel_batches
from toolkit.models.client import Client, Gate
from toolkit.models.connection import embed, list_models
from toolkit.models.hub import download
from toolkit.models.local import EMBEDDED_MODELS, foreign_excess, is_english
from toolkit.models.meter import Account, Budget, Meter, Usage
from toolkit.models.model import Model, key_from_env
from toolkit.models.pace import MOST_IN_FLIGHT
from toolkit.models.prices import Prices, prices_of
from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request

__all__ = [
    "EMBEDDED_MODELS",
    "MOST_IN_FLIGHT",
    "Account",
    "BatchClient",
    "Budget",
    "Client",
    "Fault",
    "Gate",
    "Kind",
    "Meter",
    "Model",
    "Prices",
    "Request",
    "Tokens",
    "Usage",
    "batches_with",
    "cancel_batches",
    "download",
    "embed",
    "foreign_excess",
    "is_english",
    "key_from_env",
    "list_models",
    "prices_of",
]
