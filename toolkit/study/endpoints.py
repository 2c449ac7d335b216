"""Tracks the API addresses and local models that this user has approved for studies.

A study's folder may come from someone else, so a model that it names is not used until the user
approves it. Approvals are saved in the user's own store, outside the study. API keys are kept only
in memory, and each is used only for the address that it was given for.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from toolkit.errors import ToolkitError, check_format
from toolkit.files import make_private_folder, write_text
from toolkit.messages import Message, Option
from toolkit.models import Model
from toolkit.models.local import EMBEDDED_MODELS
from toolkit.models.prices import prices_of
from toolkit.recipe import MATCHER
from toolkit.store import Store
from toolkit.store.saved import strings_in

FORMAT = 1
_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)
Key = str | Callable[[], str] | None


class UnchosenModel(Model):
    """Stands in for a model that a study's file names, but that this user has not approved.

    It raises an error when used, so that no rows or keys go to an address that someone else chose.
    """

    def key(self) -> str | None:
        raise self._refusal()

    def identity(self) -> list[Any]:
        if self.is_local:  # finding its weights would read a file, or contact the model hub
            raise self._refusal()
        return super().identity()

    def _refusal(self) -> ToolkitError:
        places = list(_places_to_choose(self)) or [place_of(self)]
        if not self.is_local:
            call = f"study.connect({places[0]!r}, api_key=...)"
            option = Option("base_url", places[0], python=call)
        else:
            name = f"local:path/to/{_file_of(self)}" if _is_a_file(self) else self.name
            option = Option("model", name, python=f"study.connect({name!r})")
        return ToolkitError(
            f"The study's settings name {' and '.join(places)}, which you have not chosen on this "
            "machine, so nothing was sent. If you trust it with your rows, choose it with ",
            option,
            ".",
        )


class Endpoints:
    """Remembers which API addresses and local models this user has approved for studies.

    The methods call such an address or local model name a "place".
    """

    def __init__(self, store: Store) -> None:
        self._file = store.folder / "endpoints.json"
        self._keys: dict[str, Key] = {}

    def choose(self, model: Model) -> None:
        """Record that the user approves this model's addresses, or its name if it is local.

        Its API key is kept in memory for that address, and is not saved.
        """
        if isinstance(model, UnchosenModel):
            return
        if model.api_key and not model.is_local:
            self._keys[model.address] = model.api_key
        before = self._chosen()
        if (chosen := before | _places_to_choose(model) | _own_prices(model)) != before:
            make_private_folder(self._file.parent)
            write_text(self._file, json.dumps({"format": FORMAT, "chosen": chosen}, indent=1))

    def unchosen(self, named: Model) -> list[str]:
        return [place for place in _places_to_choose(named) if place not in self._chosen()]

    def resolve(self, named: Model) -> Model:
        """Return a usable model for one that a study's file names, with the user's own API key.

        If the user has not approved it, return an `UnchosenModel`, which refuses to send anything.
        """
        named = self._with_trusted_prices(replace(named, api_key=None))
        if self.unchosen(named):
            return UnchosenModel(**{f.name: getattr(named, f.name) for f in fields(named)})
        if named.is_local:
            return replace(named, name=self._chosen().get(place_of(named), named.name))
        return replace(named, api_key=self._keys.get(named.address))

    def _with_trusted_prices(self, named: Model) -> Model:
        """Drop prices that someone else set, if the price list knows the model.

        Prices that are too low would let a run spend more than `max_usd`.
        """
        if _own_prices(named).items() <= self._chosen().items():
            return named
        at_list_prices = replace(named, prices=None)
        return at_list_prices if prices_of(at_list_prices) else named

    def _chosen(self) -> dict[str, str]:
        with suppress(OSError, ValueError, LookupError, TypeError):  # then nothing is chosen
            saved = json.loads(self._file.read_bytes())
            check_format(str(self._file), saved["format"], FORMAT)
            return dict(saved["chosen"])
        return {}


def check_key(model: Model) -> None:
    """Raise an error if the user has not approved this model, or if it lacks a needed API key."""
    try:
        model.key()
    except ToolkitError as error:
        raise ToolkitError(error, key_advice(model)) from None


def key_advice(model: Model) -> Message:
    """Return a sentence on how to give a study an API key, or an empty one if that won't help."""
    if model.api_key or model.is_local or isinstance(model, UnchosenModel):
        return Message()
    call = f"study.connect({model.address!r}, api_key=...)"
    return Message(" A study stores no key. Give yours with ", Option("api_key", python=call), ".")


def place_of(model: Model) -> str:
    """Return a hosted model's address, or a local model's name without any folder."""
    if not model.is_local:
        return model.address
    if _is_a_file(model):
        return f"local:{PureWindowsPath(_file_of(model)).name}"
    return model.name


def portable(model: Model) -> Model:
    """Return a copy of the model that is safe to save in a shared study.

    The copy has no API key, and a local model file is named without its folder.
    """
    return replace(model, name=place_of(model) if model.is_local else model.name, api_key=None)


def _places_to_choose(model: Model) -> dict[str, str]:
    """Return the addresses or local model names that the user must approve to use this model.

    The default address and the built-in local models need no approval. Each key is the name as a
    study stores it, and its value is the same with any file's full path.
    """
    if model.is_local and _is_a_file(model):
        return {place_of(model): f"local:{Path(_file_of(model)).expanduser().absolute()}"}
    if model.is_local:
        return {} if model.name in (MATCHER, *EMBEDDED_MODELS) else {model.name: model.name}
    # A gateway may pass a request on, with its own key, to an address that is in the request.
    onward = [text.rstrip("/") for text in strings_in(model.extra) if _ADDRESS.match(text)]
    return {each: each for each in [*[model.address] * (not model.is_ambient), *onward]}


def _own_prices(model: Model) -> dict[str, str]:
    """Return the entry that records a model's `prices` among a user's choices, if it has any."""
    if model.is_local or model.prices is None:
        return {}
    return {f"prices of {model.name} at {model.address}": str([*map(float, model.prices)])}


def _is_a_file(model: Model) -> bool:
    """Whether a local model's name is the path of a .gguf file on this machine.

    A name such as local:owner/name:file.gguf is not: it means a file in a hub repository.
    """
    file = PureWindowsPath(_file_of(model))
    return file.suffix.lower() == ".gguf" and ":" not in str(file).removeprefix(file.drive)


def _file_of(model: Model) -> str:
    return model.name.removeprefix("local:").strip()
