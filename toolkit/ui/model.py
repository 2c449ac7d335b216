"""Step 4: choose the model, and say how to connect to it."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from toolkit.analysis import chat
from toolkit.config import json_object
from toolkit.errors import ToolkitError
from toolkit.models import EMBEDDED_MODELS, Budget, Model, list_models
from toolkit.recipe import MATCHER
from toolkit.ui.controls import Cards, Fold, box, button, label, number, row, show, stack, styled
from toolkit.ui.menus import Menu
from toolkit.ui.pane import BackgroundWork, Choices, Listener, Message, Pane, Scripted, Taker
from toolkit.ui.rendering import part


class ModelPicker(Pane):
    """Lets the user choose a model, which is then in `model`.

    No model is chosen at first, so that nobody is billed by accident.

    Example:
        picker = toolkit.ui.ModelPicker()
    """

    _SAVED = (
        "place",
        "weights",
        "name",
        "price_in",
        "price_out",
        "calls",
        "timeout",
        "cap",
        "extra",
    )

    def __init__(self) -> None:
        super().__init__()
        self._key = ""
        self._key_host = ""
        self._cancelling = threading.Event()
        self.budget_for: Callable[[Model], Budget | None] = lambda model: None
        on = self._on
        places = part("setup.PLACES").items()
        about = {
            place: (title, EMBEDDED_MODELS.get(place, line)) for place, (title, line) in places
        }
        self.place = Cards(self.notice, about, self._refresh)
        self.weights = box("Other weights", "optional: a Hugging Face name or a .gguf file", "wide")
        self.address = on(box("Address", "https://api.openai.com/v1", "wide"), self._move)
        self.key = styled(Scripted("Secret", self.notice, self._key_typed), "field wide")
        self.name = box("Model", "gpt-4.1-mini", "wide")
        self.names = on(Menu("On offer", style="wide"), self._pick)
        self.list = on(button("List models", "list"), self._list)
        self.price_in = box("Price in, $ a million tokens", "as listed")
        self.price_out = box("Price out, $ a million tokens", "as listed")
        self.calls = box("Most calls at once", "automatic")
        self.timeout = box("Time-out, seconds", "automatic")
        self.cap = box("Longest answer, tokens", "automatic")
        self.extra = box("Extra settings, as JSON", '{"reasoning_effort": "low"}', "wide")
        self.test = on(button("Test the connection", "plug"), self._try)
        self.cancel = on(button("Cancel", "stop"), self._refresh)
        self._remote = stack(
            row(self.address, self.key),
            row(self.name, self.names, self.list),
            label("The key stays in the kernel's memory, and is never saved."),
        )
        self._remote_limits = row(self.price_in, self.price_out, self.calls, self.extra)
        limits = row(self.weights, self.timeout, self.cap)
        self.more = Fold("Prices and limits", self._remote_limits, limits)
        self._any_model = stack(self.more, row(self.test, self.cancel))
        self._lay_out(self.place, self._remote, self._any_model, self.notice)
        for name in self._SAVED[1:]:
            on(getattr(self, name), self._refresh)
        with self.notice.acting():
            self._move()
            self.address.value = Model("any").address
            self._refresh()

    @property
    def model(self) -> Model:
        """The model as chosen. An incomplete choice raises `ToolkitError`."""
        place = self.place.value
        weights = self.weights.value.strip().removeprefix("local:")
        if not place:
            raise ToolkitError("Choose a model first, under Model.")
        if place != "endpoint":
            name = f"local:{weights}" if weights and place == "local" else place
            return Model(name, **({} if place == MATCHER else self._limits_typed()))
        if not self.name.value.strip():
            raise ToolkitError(
                "No model is named. Name the endpoint's model, or pick it from the list, in the "
                "Model step."
            )
        return self._at_endpoint(self.name.value.strip())

    @property
    def destination(self) -> str:
        """The host that rows would be sent to: "local" for this machine, "" if none is chosen."""
        return self._host if self.place.value == "endpoint" else self.place.value and "local"

    def choices(self) -> Choices:
        # An invalid address is not saved, since it may contain an API key.
        return super().choices() | {"address": self.address.value if self._host else ""}

    def restore(self, choices: Mapping[str, Any]) -> None:
        super().restore(choices)
        self.address.value = choices["address"]
        self.more.is_open = any(choices.get(name) for name in (*self._SAVED[3:], "weights"))
        self._move()

    @property
    def _host(self) -> str:
        with suppress(ToolkitError):
            return urlsplit(Model("any", self.address.value.strip() or "-").address).netloc
        return ""

    def _limits_typed(self) -> dict[str, Any]:
        cap = number(self.cap, least=1, whole=True)
        return {"timeout": number(self.timeout, least=0.1), "max_tokens": cap}

    def _at_endpoint(self, name: str) -> Model:
        prices = (number(self.price_in), number(self.price_out))
        if prices.count(None) == 1:
            raise ToolkitError("Give both “Price in” and “Price out”, under Model, or neither.")
        if not (address := self.address.value.strip()):
            raise ToolkitError("Give the endpoint's “Address”, such as http://localhost:11434/v1.")
        more = {"prices": None if None in prices else prices, **self._limits_typed()}
        more["concurrency"] = number(self.calls, least=1, whole=True)
        more["extra"] = json_object(self.extra.value.strip() or "{}", "“Extra settings”") or None
        return Model(name, address, self._key or None, **more)

    def _key_typed(self, message: Message) -> None:
        self._key = message["key"]
        self._key_host = self._host
        self._refresh()

    def _move(self) -> None:
        astray = self._key and self._key_host != self._host
        self._key = "" if astray else self._key
        show(False, self.names)
        self._refresh()
        if astray:
            self.key.send({"forget": True})
            self.notice.say("The key was for another address, so it is cleared.")

    def _refresh(self) -> None:
        """Update the controls after an edit, and cancel any connection test of the old settings."""
        self._background.drop()
        self._cancelling.set()
        self._background = BackgroundWork(self.notice)
        self._cancelling = threading.Event()
        show(self.place.value == "endpoint", self._remote, self._remote_limits)
        show(self.place.value not in ("", MATCHER), self._any_model)
        show(self.place.value == "local", self.weights)
        ambient = self._host and Model("any", self.address.value.strip()).is_ambient
        hint = "Using OPENAI_API_KEY" if ambient and os.getenv("OPENAI_API_KEY") else "if needed"
        self.key.description = "Held in memory" if self._key else hint
        self._show_waiting()
        self._changed()

    def _show_waiting(self, _: object = None) -> None:
        show(not self._background.wanted, self.test)
        show(self._background.wanted, self.cancel)

    def _ask(self, work: Listener, then: Taker, busy: str) -> None:
        self._background.start(work, then, busy, self._show_waiting)
        self._show_waiting()

    def _list(self) -> None:
        self._refresh()
        self._ask(partial(list_models, self._at_endpoint("any")), self._listed, "Asking…")

    def _listed(self, names: list[str]) -> None:
        self.names.wanted = self.name.value
        self.names.offer([("", None), *((name, name) for name in names)])
        show(names, self.names)
        self._connected(f"Connected. Models on offer: {len(names):,}.")

    def _pick(self) -> None:
        self.name.value = self.names.value or self.name.value
        self._refresh()

    def _try(self) -> None:
        busy = "Loading the model…" if self.model.is_local else "Asking a short question…"
        ping = partial(_ping, self.model, self.budget_for(self.model), self._cancelling)
        self._ask(ping, self._connected, busy)

    def _connected(self, outcome: str) -> None:
        self._show_waiting()
        self.notice.say(outcome, "success")


def _ping(model: Model, budget: Budget | None, cancel: threading.Event) -> str:
    started = time.monotonic()
    # The random number makes sure that the model answers, and not the cache.
    prompt = f"Test {secrets.token_hex(4)}. Is 2 even?"
    chat(model, prompt, {"even": {"type": "boolean"}}, max_usd=budget, cancel=cancel)
    return f"{model.name} gave a valid answer in {time.monotonic() - started:.1f} s."
