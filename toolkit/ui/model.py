"""Step 4: the model, and the way to reach it."""

import os
import secrets
import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import ipywidgets as widgets

from toolkit.analysis import chat
from toolkit.errors import ToolkitError
from toolkit.models import Model, list_models
from toolkit.ui.browser import Secret
from toolkit.ui.controls import button, field, label, number, row, show, stack, styled
from toolkit.ui.step import Step, Task

_PLACES = [("The embedded model, on this machine", "local"), ("An endpoint", "endpoint")]
_EMBEDDED = (
    "Free and private, but small and slow: a few seconds a row, in English only. "
    "The first run downloads 3.4 GB."
)
_ENDPOINT = (
    "OpenAI, Azure, Ollama, vLLM or any other OpenAI-compatible server. "
    "The key stays in the kernel's memory, and is never saved."
)


class ModelPicker(Step):
    """Gives `model`. Nothing is chosen for the user: nobody should be billed by accident."""

    def __init__(self) -> None:
        super().__init__()
        self._task, self._key_host = Task(self.notice), ""
        self.place = styled(widgets.ToggleButtons(options=_PLACES, value=None), "choices")
        self.weights = widgets.Text(placeholder="optional: a Hugging Face name or a .gguf file")
        self.address = widgets.Text(placeholder="https://api.openai.com/v1")
        self.key = Secret(self.notice, "", self._key_typed)
        self.name = widgets.Text(placeholder="gpt-4.1-mini")
        self.names, self.list = widgets.Dropdown(), button("List models", "list")
        self.price_in, self.price_out = (widgets.Text(placeholder="as listed") for _ in range(2))
        self.concurrency = widgets.Text(placeholder="automatic")
        self.test = button("Test the connection", "plug")
        self._offered = field("On offer", self.names, "wide")
        self._local = stack(label(_EMBEDDED), field("Other weights", self.weights, "wide"))
        self._remote = stack(
            label(_ENDPOINT),
            row(field("Address", self.address, "wide"), field("API key", self.key, "wide")),
            row(field("Model", self.name, "wide"), self._offered, self.list),
            row(
                field("$ per million tokens in", self.price_in),
                field("$ per million tokens out", self.price_out),
                field("Most calls at once", self.concurrency),
            ),
        )
        self._lay_out(self.place, self._local, self._remote, row(self.test), self.notice)
        for box in (self.weights, self.name, self.price_in, self.price_out, self.concurrency):
            self.on(box, self._refresh)
        self.on(self.place, self._refresh)
        self.on(self.address, self._move)
        self.on(self.names, self._pick)
        self.on(self.list, self._list)
        self.on(self.test, self._test)
        with self.notice.acting():
            self._move()
            self.address.value = Model("any").address
            self._refresh()

    @property
    def model(self) -> Model:
        """The model as chosen. An incomplete choice raises `ToolkitError`."""
        if self.place.value is None:
            raise ToolkitError("Choose a model first.")
        if self.place.value == "local":
            weights = self.weights.value.strip().removeprefix("local:")
            return Model(f"local:{weights}" if weights else "local")
        if not self.name.value.strip():
            raise ToolkitError("Name the endpoint's model, or pick it from the list.")
        return self._at_endpoint(self.name.value.strip())

    @property
    def destination(self) -> str | None:
        """The host that rows would go to, "local" for the embedded model, or None if unchosen."""
        return (self._host or None) if self.place.value == "endpoint" else self.place.value

    @property
    def _host(self) -> str:
        with suppress(ToolkitError):
            return urlsplit(Model("any", self.address.value.strip() or "-").address).netloc
        return ""

    def _at_endpoint(self, name: str) -> Model:
        prices = tuple(number(box, "A price") for box in (self.price_in, self.price_out))
        if not self.address.value.strip():
            raise ToolkitError("Give the endpoint's address, such as http://localhost:11434/v1.")
        return Model(
            name,
            base_url=self.address.value.strip(),
            api_key=self.key.key or None,
            concurrency=number(self.concurrency, "The most calls at once"),
            prices=None if prices == (None, None) else prices,
        )

    def _key_typed(self) -> None:
        self._key_host = self._host
        self._refresh()

    def _move(self) -> None:
        if self.key.key and self._key_host != self._host:
            self.key.forget()
            self.notice.say("The key was for another address, so it is cleared.")
        show(self._offered, False)
        self._refresh()

    def _refresh(self) -> None:
        self._task.drop()
        show(self._local, self.place.value == "local")
        show(self._remote, self.place.value == "endpoint")
        show(self.test, self.place.value)
        self._changed()
        ambient = self._host and Model("any", self.address.value).is_ambient
        from_environment = ambient and os.environ.get("OPENAI_API_KEY")
        self.key.description = "Using OPENAI_API_KEY" if from_environment else "if it needs one"

    def _list(self) -> None:
        self._task.start(partial(list_models, self._at_endpoint("any")), self._listed, "Asking…")

    def _listed(self, names: list[str]) -> None:
        self.names.options = names
        self.names.value = self.name.value if self.name.value in names else None
        show(self._offered, names)
        self.notice.say(f"Connected. Models on offer: {len(names):,}.", "success")

    def _pick(self) -> None:
        self.name.value = self.names.value
        self._refresh()

    def _test(self) -> None:
        model = self.model
        busy = "Loading the model…" if model.is_local else "Asking a short question…"
        self._task.start(partial(_ping, model), lambda said: self.notice.say(said, "success"), busy)


def _ping(model: Model) -> str:
    started = time.monotonic()
    # The number keeps the cache from answering in the model's place.
    chat(model, f"Test {secrets.token_hex(4)}. Is 2 even?", {"even": {"type": "boolean"}})
    return f"{model.name} gave a valid answer in {time.monotonic() - started:.1f} s."
