"""Answers rows with the matcher (`local:match`), which assigns codes without a language model.

Its answers depend on the whole table and on the checks, so they never enter the answer cache.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping

from toolkit.asking.engine import Engine
from toolkit.asking.memory import Outcome
from toolkit.asking.plan import Plan
from toolkit.embeddings import AUTO, Embedder, Space, in_own_order
from toolkit.embeddings.languages import needs_multilingual_encoder
from toolkit.models import Meter
from toolkit.recipe import Recipe
from toolkit.store import Store, VectorCache
from toolkit.themes.columns import Column, answerer_for, columns_to_match
from toolkit.themes.matcher import Lessons
from toolkit.waiting import in_thread, off_loop

_ROWS_AT_ONCE = 1000
# Characters a second: with every vector stored, and with none on a slow laptop.
_FASTEST, _SLOWEST = 200_000, 20_000


async def by_matcher(
    engine: Engine, lessons: Mapping[str, Lessons], background: Plan | None = None
) -> None:
    """Answer a run's rows with the matcher, which assigns codes by text similarity.

    Args:
        lessons: For each answer field, the checks and yes-or-no answers to learn from.
        background: The rows from which the matcher learns what the table is like; by default, the
            run's own. With the same background and lessons, a row always gets the same answer.
    """
    batches = _outcomes(engine.plan, lessons, engine.asker.vectors, engine.say, background)
    async for outcomes in batches:
        engine.say("")
        while not engine.asker.is_open:  # the run is paused
            await asyncio.sleep(0.1)
        for slot, outcome in outcomes.items():
            engine.tally.settle(slot, outcome)


def match_plan(
    plan: Plan, lessons: Mapping[str, Lessons], store: Store, background: Plan | None = None
) -> list[Outcome | None]:
    """Run the matcher on a plan, and return each distinct row's outcome. No run is saved."""
    outcomes: dict[int, Outcome] = {}

    async def collect() -> None:
        async for batch in _outcomes(plan, lessons, store.vectors, background=background):
            outcomes.update(batch)

    in_thread(asyncio.run, collect()).result()
    return [outcomes.get(slot) for slot in range(len(plan.payloads))]


def fields_to_match(recipe: Recipe) -> dict[str, Column]:
    """The recipe's answer fields by name. Raises an error if the matcher cannot answer them all."""
    return columns_to_match(recipe.preset.schema.columns)


def _slots_by_text(plan: Plan) -> dict[str, list[int]]:
    """Map each text to be coded to the positions in `plan.payloads` that have that text."""
    slots: dict[str, list[int]] = {}
    for slot in plan.sendable():
        slots.setdefault(plan.payloads[slot].text(), []).append(slot)
    return slots


async def space_for(
    recipe: Recipe,
    texts: Iterable[str],
    vectors: VectorCache | None,
    on_progress: Callable[[str], object] = str,
) -> Space:
    """Embed a sample of a table's texts, and return the `Space` that the matcher works in."""
    shuffled, model = in_own_order(texts), recipe.model
    embedder = Embedder(AUTO, shuffled, model, Meter(model), cache=vectors, say=on_progress)
    columns = fields_to_match(recipe).values()
    return await Space.of(shuffled, embedder, split=any(c.reads_sentences for c in columns))


def needs_other_encoder(plan: Plan, background: Plan) -> bool:
    """Whether `plan` needs the multilingual text encoder, while `background` does not."""
    ours, theirs = (in_own_order(_slots_by_text(each)) for each in (background, plan))
    return bool(theirs) and needs_multilingual_encoder(theirs) > needs_multilingual_encoder(ours)


def seconds_for(plan: Plan) -> tuple[float, float]:
    """The least and the most time that the matcher is likely to need."""
    fields_to_match(plan.recipe)  # refuses what a run would refuse
    characters = sum(len(payload.data) for payload in plan.payloads)
    return 1 + characters / _FASTEST, 5 + characters / _SLOWEST


async def _outcomes(
    plan: Plan,
    lessons: Mapping[str, Lessons],
    vectors: VectorCache | None,
    on_progress: Callable[[str], object] = str,
    background: Plan | None = None,
) -> AsyncIterator[dict[int, Outcome]]:
    """Code the rows with the matcher, and yield their outcomes a batch at a time.

    Each batch maps a position in `plan.payloads` to its outcome.
    """
    schema, slots = plan.recipe.preset.schema, await off_loop(_slots_by_text, plan)
    if not (texts := in_own_order(slots)):
        return
    typical = await off_loop(_slots_by_text, background) if background else None
    space = await space_for(plan.recipe, typical or texts, vectors, on_progress)
    answerers = [
        await answerer_for(column, space, lessons.get(name, Lessons()))
        for name, column in fields_to_match(plan.recipe).items()
    ]
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        passages = await space.read(texts[start : start + _ROWS_AT_ONCE])
        columns = [await answerer.answer(passages) for answerer in answerers]
        outcomes: dict[int, Outcome] = {}
        for text, *answers in zip(passages.wholes, *columns, strict=True):
            cells, confidences = zip(*answers, strict=True)
            outcome = Outcome(schema.nest(cells), by="matcher", score=min(confidences))
            outcomes |= dict.fromkeys(slots[text], outcome)
        yield outcomes
