"""One free-standing question, cached and validated like any row's."""

import asyncio
from typing import Any

from toolkit.analysis.asker import Asker
from toolkit.analysis.memory import Memory
from toolkit.errors import ToolkitError
from toolkit.models import Meter, Model
from toolkit.presets import Messages
from toolkit.waiting import in_thread


def chat(model: Model, prompt: str, expected_json: dict[str, Any] | None = None) -> Any:
    """The model's text or, with `expected_json`, its valid answer."""
    model.key()
    answer = in_thread(asyncio.run, _chat(model, prompt, expected_json)).result()
    return answer["reply"] if expected_json is None else answer


async def _chat(model: Model, prompt: str, expected_json: dict[str, Any] | None) -> Any:
    memory = Memory(model, expected_json)
    messages: Messages = [{"role": "user", "content": prompt}]
    if memory.schema:
        messages.insert(0, {"role": "system", "content": memory.schema.describe()})
    asker = Asker(model, memory, Meter(model))
    outcome = await asker.until_stopped(asker.ask(messages))
    if outcome is None:
        raise ToolkitError(asker.reason)
    return outcome.answer
