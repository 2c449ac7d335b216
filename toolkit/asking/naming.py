"""Ask a language model to name and define discovered themes, and to group them into nets."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import Any

from toolkit.asking.asker import Asker
from toolkit.errors import ToolkitError, warn
from toolkit.models import Fault
from toolkit.presets import Messages, Preset, Prompt
from toolkit.question import OTHER
from toolkit.themes.describing import Theme, without_duplicates

_DUPLICATES = 0.35  # the cosine below which we do not believe that two themes mean the same
_CLAIM_INTERVAL = 0.25  # seconds

_NAMING = Preset(
    "You are writing a codebook for a study of what people wrote. The data has typical passages "
    "of one cluster, and its key phrases. Name the topic that the passages share, in their own "
    "language. If the data has an `interest`, the study is about that.\n\n{row_json}",
    {
        "name": {"type": "string", "min_length": 2, "max_length": 60, "description": "1-4 words."},
        "definition": {"type": "string", "description": "One sentence on what belongs under it."},
        "useful": {
            "type": "boolean",
            "description": "False only for filler, a mere company or place, or of no interest.",
        },
    },
)
_GROUPING = (
    "The data is a draft codebook. For each code, give its `net`: a broader heading of one or two "
    "words in the same language, which related codes share. If another code means the same, name "
    "that one in `same_as`; else give null.\n\n{row_json}"
)


async def name_themes(themes: list[Theme], asker: Asker, about: str | None) -> list[Theme]:
    """Return the themes with the model's names, definitions and nets.

    Themes that the model calls useless or duplicates are left out. It takes one request for each
    theme, and one more. `about` tells the model what the study is about.
    """
    interest = {"interest": about} if about else {}
    requests = [
        _messages(_NAMING, {**interest, "phrases": ", ".join(t.keywords), "passages": t.passages})
        for t in themes
    ]
    async with _one_run_at_a_time(asker, requests):
        answers = await asyncio.gather(*(_ask(asker, _NAMING, request) for request in requests))
        _report_failures(answers)
        named = [theme for theme in map(_renamed, themes, answers) if theme]
        return await _with_nets(without_duplicates(named), asker)


@asynccontextmanager
async def _one_run_at_a_time(asker: Asker, requests: list[Messages]) -> AsyncIterator[None]:
    """Wait for any other run that is naming the same themes. Its answers are then in the cache."""
    claim = [f"naming {asker.memory(_NAMING.schema).key(requests[0])}"]
    with closing(asker.store.claims()) as claims:

        async def renew() -> None:
            while True:
                await asyncio.sleep(_CLAIM_INTERVAL)
                claims.keep(claim)

        while claims.take(claim):
            await asyncio.sleep(_CLAIM_INTERVAL)
        renewal = asyncio.create_task(renew())
        try:
            yield
        finally:
            renewal.cancel()
            claims.keep(())


def _messages(preset: Preset, data: object) -> Messages:
    return Prompt(preset).messages(json.dumps(data, ensure_ascii=False))


async def _ask(asker: Asker, preset: Preset, messages: Messages) -> dict[str, Any] | Fault:
    """Return the answer, or the error if this one request failed, as when the model refuses it."""
    try:
        return (await asker.ask(messages, preset.schema)).answer or {}
    except Fault as fault:
        return fault


def _report_failures(answers: list[dict[str, Any] | Fault]) -> None:
    faults = [answer for answer in answers if isinstance(answer, Fault)]
    share = f"{len(faults)} of {len(answers)} themes"
    if 2 * len(faults) > len(answers):  # then the model or its settings are at fault
        raise ToolkitError(f"{share} got no name. ", faults[0])
    if faults:
        warn(f"{share} are named by their key phrases. ", faults[0])


def _renamed(theme: Theme, answer: dict[str, Any] | Fault) -> Theme | None:
    """Apply the model's answer to a theme. Returns None if the model calls the theme useless."""
    if isinstance(answer, Fault):
        return theme
    name = " ".join(answer["name"].split())
    is_useful = answer["useful"] and name.lower() not in ("", OTHER)
    return replace(theme, name=name, definition=answer["definition"]) if is_useful else None


async def _with_nets(themes: list[Theme], asker: Asker) -> list[Theme]:
    """Ask for each theme's net, and drop the themes that mean the same as another."""
    if len(themes) < 2:
        return themes
    book = {theme.name: theme for theme in themes}
    preset = _grouping_preset(list(book))
    draft = {name: theme.definition for name, theme in book.items()}
    if isinstance(answer := await _ask(asker, preset, _messages(preset, draft)), Fault):
        warn("The codes have no nets. ", answer)
        return themes
    for entry in reversed(answer["codes"]):  # of two duplicates, the larger is kept
        name, other = entry["code"], entry["same_as"]
        if name not in book:
            continue
        book[name] = replace(book[name], net=entry["net"])
        if other != name and other in book and book[other].centre @ book[name].centre > _DUPLICATES:
            book[other] = book[other].absorbing(book.pop(name))
    return list(book.values())


def _grouping_preset(names: list[str]) -> Preset:
    name = {"type": "enum", "values": names}
    net = {"type": "string", "max_length": 60}
    entry = {"code": name, "net": net, "same_as": name | {"nullable": True}}
    fields = {"codes": {"type": "array", "items": {"type": "object", "properties": entry}}}
    return Preset(_GROUPING, fields)
