"""Answers rows with the matcher (`local:match`), which assigns codes without a language model.

A row's codes depend on the rest of the table, and on which rows a person has reviewed. So they are
never stored in the cache of answers.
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
        lessons: For each answer field, what a person has taught the matcher: the right codes of
            reviewed rows, and yes-or-no answers about single sentences.
        background: The rows from which the matcher learns the table's language, boilerplate and
            overall subject. By default, the run's own rows. With the same `background` and
            `lessons`, a row always gets the same answer.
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
    """Assign codes to a table's rows by text similarity, without saving a run.

    Returns the result for each distinct row in `plan.payloads`, or None for a row that was left
    out, such as "n/a". `lessons` and `background` are as in `by_matcher`.
    """
    outcomes: dict[int, Outcome] = {}

    async def collect() -> None:
        async for batch in _outcomes(plan, lessons, store.vectors, background=background):
            outcomes.update(batch)

    in_thread(asyncio.run, collect()).result()
    return [outcomes.get(slot) for slot in range(len(plan.payloads))]


def fields_to_match(recipe: Recipe) -> dict[str, Column]:
    """Return the answer fields of an analysis (`recipe`) by name, for the matcher to fill.

    The matcher assigns codes by text similarity. An error is raised if a field needs anything else,
    such as free text or a number.
    """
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
    """Prepare a table's texts for the matcher, which assigns codes by text similarity.

    Returns a `Space`: an object that holds an embedded sample of `texts`, and can split and embed
    the other rows in the same way. `vectors` is the cache of embeddings.
    """
    shuffled, model = in_own_order(texts), recipe.model
    embedder = Embedder(AUTO, shuffled, model, Meter(model), cache=vectors, say=on_progress)
    columns = fields_to_match(recipe).values()
    return await Space.of(shuffled, embedder, split=any(c.reads_sentences for c in columns))


def needs_other_encoder(plan: Plan, background: Plan) -> bool:
    """Whether the rows of `plan` need the multilingual encoder, while `background`'s do not."""
    ours, theirs = (in_own_order(_slots_by_text(each)) for each in (background, plan))
    return bool(theirs) and needs_multilingual_encoder(theirs) > needs_multilingual_encoder(ours)


def seconds_for(plan: Plan) -> tuple[float, float]:
    """Estimate how long the matcher takes to code the rows of `plan`, as (low, high) seconds."""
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
