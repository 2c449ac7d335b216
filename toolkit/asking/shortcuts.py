"""The two ways for a run to answer rows without asking: the cascade and the semantic cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.asking.cascade import FIRST_BATCH, run_cascade
from toolkit.asking.classifier import Label
from toolkit.asking.engine import Engine
from toolkit.asking.memory import Outcome
from toolkit.asking.semantic import Answer, find_reuses
from toolkit.asking.similar import SimilarRows
from toolkit.embeddings import Embedder
from toolkit.presets import leaves
from toolkit.recipe import Cascade, SemanticCache
from toolkit.waiting import off_loop

CLASSIFIER, SIMILAR_ROW = "classifier", "similar row"


async def by_shortcut(engine: Engine) -> None:
    await Shortcuts(engine).take()


class Shortcuts:
    """Settles what it can of an engine's questions. The engine then asks about the rest."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._plan, self._tally = engine, engine.plan, engine.tally
        self._memory, self._analysis = engine.memory, engine.plan.recipe
        self._schema = self._analysis.preset.schema

    async def take(self) -> None:
        if self._analysis.cascade:
            await self._cascade(self._analysis.cascade)
        elif self._analysis.semantic_cache and self._engine.asker.cache:
            await self._reuse(self._analysis.semantic_cache)

    async def _cascade(self, settings: Cascade) -> None:
        """A retry goes the same way again, for nothing, unless the classifier has answered."""
        certified = any(outcome and outcome.by == CLASSIFIER for outcome in self._tally.outcomes)
        slots = await off_loop(self._sendable)
        if certified or len(slots) <= FIRST_BATCH:
            return

        async def ask(numbers: list[int]) -> list[Label | None]:
            answers = await self._answers([slots[number] for number in numbers])
            return [None if answer is None else tuple(answer) for answer in answers]

        texts = [self._plan.questions[slot].text() for slot in slots]
        vectors = await self._embedder(settings, texts).embed(texts)
        weights = [self._tally.weights[slot] for slot in slots]
        for number, label in (await run_cascade(vectors, weights, ask, settings)).items():
            if self._tally.outcomes[slots[number]] is None:
                self._tally.settle(slots[number], Outcome(self._nested(label), by=CLASSIFIER))

    async def _reuse(self, settings: SemanticCache) -> None:
        questions, slots = self._plan.questions, await off_loop(self._sendable)
        texts = {slot: questions[slot].text() for slot in slots}
        embedder = self._embedder(settings, [*texts.values()])
        keys = {s: self._engine.key(s) for s in slots if embedder.reads_all_of(texts[s])}
        scope = [self._memory.key([]), self._plan.prompt.template, *embedder.identity]
        similar = SimilarRows([*scope, *map(str, self._analysis.columns)], settings)

        await self._engine.settle_known(self._tally.pending())
        earlier = similar.reuses()
        for slot in self._tally.pending():
            if slot in keys and keys[slot] in earlier:
                self._borrow(slot, *earlier[keys[slot]])
        if not keys:
            return
        vectors = dict(zip(keys, await embedder.embed([texts[s] for s in keys]), strict=True))
        similar.remember({keys[slot]: vectors[slot] for slot in keys if self._is_asked(slot)})
        known = {
            key: (vector, self._schema.flatten(outcome.answer))
            for key, vector in similar.sources().items()
            if (outcome := self._memory.at(key)) and outcome.answer
        }
        fresh = [slot for slot in keys if self._tally.outcomes[slot] is None]
        if not fresh:
            return

        async def ask(numbers: list[int]) -> Sequence[Answer | None]:
            return await self._answers([fresh[number - len(known)] for number in numbers])

        stack = np.array([*(vector for vector, _ in known.values()), *map(vectors.get, fresh)])
        answers, fields = [answer for _, answer in known.values()], [*self._schema.columns.values()]
        reuses = await find_reuses(stack, answers, ask, settings, fields)
        names = [*known, *(keys[slot] for slot in fresh)]
        notes = {names[n]: (names[source], likeness) for n, (source, likeness) in reuses.items()}
        for number in reuses:
            self._borrow(fresh[number - len(known)], *notes[names[number]])
        similar.note_reuses(notes)
        similar.remember({keys[slot]: vectors[slot] for slot in fresh if self._is_asked(slot)})

    def _borrow(self, slot: int, source: str, similarity: float) -> None:
        """Recalling an answer validates it. If it is gone, the row is left to the model."""
        if outcome := self._memory.at(source):
            self._tally.settle(slot, outcome._replace(by=SIMILAR_ROW, score=similarity))

    def _is_asked(self, slot: int) -> bool:
        outcome = self._tally.outcomes[slot]
        return bool(outcome and outcome.answer and outcome.by != SIMILAR_ROW)

    async def _answers(self, slots: list[int]) -> list[Answer | None]:
        outcomes = self._tally.outcomes
        await self._engine.ask([slot for slot in slots if outcomes[slot] is None])
        found = (outcomes[slot] for slot in slots)
        return [self._schema.flatten(o.answer) if o and o.answer else None for o in found]

    def _sendable(self) -> list[int]:
        """In an order of their own, so that a re-sorted table goes the same way."""
        order = np.argsort(self._plan.keys, kind="stable").tolist()
        return [slot for slot in order if not self._plan.refusal(self._plan.questions[slot])]

    def _embedder(self, settings: Cascade | SemanticCache, texts: list[str]) -> Embedder:
        model, meter = self._analysis.model, self._engine.asker.meter
        return Embedder(settings.embeddings, texts, model, meter, cache=self._engine.asker.cache)

    def _nested(self, label: Label) -> dict[str, Any]:
        answer: dict[str, Any] = {}
        for (path, _), value in zip(
            leaves(self._analysis.preset.expected_json), label, strict=True
        ):
            parent = answer
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[path[-1]] = value
        return answer
