"""Reuse the answer of a similar row, for as long as a random audit bears that out."""

import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking.engine import Engine
from toolkit.embeddings import Embedder, Vectors
from toolkit.errors import warn
from toolkit.recipe import SemanticCache
from toolkit.store import EMBEDDINGS, key_of
from toolkit.waiting import off_loop

Answer = list[Any]  # one value for each field
Ask = Callable[[list[int]], Awaitable[Sequence[Answer | None]]]

SIMILAR_ROW = "similar row"
FEWEST_AUDITS = 20
_ROWS_AT_ONCE = 500
_PROSE_WORDS = 4


class Reuse(NamedTuple):
    source: int
    similarity: float


async def by_similar_rows(engine: Engine, settings: SemanticCache) -> None:
    plan, tally, asker = engine.plan, engine.tally, engine.asker
    if not asker.cache:
        return
    texts = {slot: plan.payloads[slot].texts() for slot in await off_loop(plan.sendable)}
    cells = [text for row in texts.values() for text in row]
    embedder = Embedder(settings.embeddings, cells, asker.model, asker.meter)
    keys = {s: engine.key(s) for s, row in texts.items() if all(map(embedder.reads_all_of, row))}
    columns = [*map(str, plan.recipe.columns)]
    scope = [engine.memory.key([]), plan.prompt.template, *embedder.identity, *columns]
    remembered = _Remembered(scope if len(columns) == 1 else [*scope, "by column"], settings)

    await engine.settle_known(tally.pending())
    _borrow(engine, keys, remembered.reuses())
    if keys:
        stack = await embedder.embed([text for slot in keys for text in texts[slot]])
        vectors = dict(zip(keys, stack.reshape(len(keys), -1), strict=True))
        remembered.remember({keys[s]: vectors[s] for s in keys if _is_asked(engine, s)})
        fresh = {slot: keys[slot] for slot in keys if tally.outcomes[slot] is None}
        reuses = await _reuses_for(engine, fresh, vectors, remembered.sources(), settings)
        _borrow(engine, fresh, reuses)
        remembered.note_reuses(reuses)
        remembered.remember({keys[s]: vectors[s] for s in fresh if _is_asked(engine, s)})
    if any(outcome and outcome.by == SIMILAR_ROW for outcome in tally.outcomes):
        tally.note("Some rows took the answer of a similar row, and were not asked themselves.")


async def _reuses_for(
    engine: Engine,
    fresh: dict[int, str],
    vectors: dict[int, Vectors],
    sources: dict[str, Vectors],
    settings: SemanticCache,
) -> dict[str, tuple[str, float]]:
    """By a fresh payload's key: the key of its source, and how alike they are."""
    if not fresh:
        return {}
    schema, slots = engine.schema, list(fresh)
    known = {key: o.answer for key in sources if (o := engine.memory.at(key)) and o.answer}

    async def ask(numbers: list[int]) -> Sequence[Answer | None]:
        return await engine.answers([slots[number - len(known)] for number in numbers])

    stack = np.array([*map(sources.get, known), *map(vectors.get, fresh)])
    by_column = stack.reshape(len(stack), len(engine.plan.payloads[slots[0]].texts()), -1)
    answers, names = [*map(schema.flatten, known.values())], [*known, *fresh.values()]
    reuses = await _find_reuses(engine, by_column, answers, ask, settings)
    return {names[number]: (names[source], alike) for number, (source, alike) in reuses.items()}


def _borrow(engine: Engine, keys: dict[int, str], reuses: Mapping[str, tuple[str, float]]) -> None:
    """Recalling an answer validates it. If it is gone, the row is left to the model."""
    for slot, key in keys.items():
        if key in reuses and engine.tally.outcomes[slot] is None:
            source, alike = reuses[key]
            outcome = engine.memory.at(source)
            cells = engine.plan.cells(engine.plan.payloads[slot])
            if outcome and (not cells or engine.schema.check(outcome.answer, cells).answer):
                engine.tally.settle(slot, outcome._replace(by=SIMILAR_ROW, score=alike))


def _is_asked(engine: Engine, slot: int) -> bool:
    outcome = engine.tally.outcomes[slot]
    return bool(outcome and outcome.answer and outcome.by != SIMILAR_ROW)


async def _find_reuses(
    engine: Engine, vectors: Vectors, known: Sequence[Answer], ask: Ask, settings: SemanticCache
) -> dict[int, Reuse]:
    """Which payloads may take another's answer; all others were asked.

    A payload has a vector for each column, and is as alike as its least alike column. The first
    are those of the `known` answers. `ask` gives the model's answer for the number of a later
    one, or None where the model failed.
    """
    answers: dict[int, Answer | None] = dict(enumerate(known))

    async def learn(numbers: list[int]) -> None:
        answers.update(zip(numbers, await ask(numbers), strict=True))

    reuses = await off_loop(_match, vectors, len(known), settings)
    await learn([number for number in range(len(known), len(vectors)) if number not in reuses])
    orphans = [number for number, reuse in reuses.items() if answers[reuse.source] is None]
    await learn(orphans)
    reuses = {number: reuse for number, reuse in reuses.items() if number not in answers}

    size = max(FEWEST_AUDITS, math.ceil(settings.audit * len(reuses))) if settings.audit else 0
    audited = np.random.default_rng(settings.seed).permutation([*reuses])[:size].tolist()
    await learn(audited)
    fields = [*engine.schema.columns.values()]
    agreed = sum(_agree(answers[n], answers[reuses.pop(n).source], fields) for n in audited)
    found = f"{agreed:,} of {len(audited):,} audited rows had the answer of their similar row"
    if audited:
        engine.tally.note(f"{found}.")
    if reuses and agreed < settings.agreement * len(audited) - 1e-9:
        await learn([*reuses])
        warn(f"Only {found}, so no answer was reused and the model was asked instead.")
        return {}
    return reuses


def _match(vectors: Vectors, known: int, settings: SemanticCache) -> dict[int, Reuse]:
    """Each payload that is near enough to a source follows it; the others become sources."""
    sources, reuses = list(range(known)), {}
    for start in range(known, len(vectors), _ROWS_AT_ONCE):
        part = vectors[start : start + _ROWS_AT_ONCE]
        numbers = np.array([*sources, *range(start, start + len(part))])
        is_source = numbers < start
        by_column = part.transpose(1, 0, 2) @ vectors[numbers].transpose(1, 2, 0)
        for at, likeness in enumerate(by_column.min(axis=0)):
            best = (likeness * is_source).argmax()
            if is_source[best] and likeness[best] >= settings.threshold:
                reuses[start + at] = Reuse(int(numbers[best]), min(float(likeness[best]), 1.0))
            else:
                is_source[at - len(part)] = True
        sources = numbers[is_source][-settings.max_entries :].tolist()
    return reuses


def _agree(fresh: Answer | None, reused: Answer | None, fields: Sequence[dict[str, Any]]) -> bool:
    """Prose is never worded alike twice, so it is compared only where there is nothing else."""
    if fresh is None or reused is None:
        return False
    verdicts = [
        _same(one, other, spec)
        for one, other, spec in zip(fresh, reused, fields, strict=True)
        if not (spec["type"] == "string" and _is_prose(one) and _is_prose(other))
    ]
    return all(verdicts) if verdicts else fresh == reused


def _same(one: Any, other: Any, spec: dict[str, Any]) -> bool:
    if spec["type"] == "number" and {"min", "max"} <= {*spec} and None not in (one, other):
        return bool(abs(one - other) <= (spec["max"] - spec["min"]) / 10 + 1e-9)
    if isinstance(one, list) and isinstance(other, list):
        return sorted(map(str, one)) == sorted(map(str, other))
    return bool(one == other)


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and len(value.split()) >= _PROSE_WORDS


class _Remembered:
    """Rows by their keys in the cache. `scope` is all that must be the same for a reuse."""

    def __init__(self, scope: list[str], settings: SemanticCache) -> None:
        self._scope, self._most = key_of(*scope), settings.max_entries
        self._audited_scope = key_of(*scope, json.dumps(astuple(settings), default=str))

    def sources(self) -> dict[str, Vectors]:
        """The vectors of rows that the model itself answered, oldest first."""
        with EMBEDDINGS.open() as db:
            query = "SELECT key, vector FROM sources WHERE scope = ? ORDER BY rowid"
            return {
                key: np.frombuffer(blob, "<f4") for key, blob in db.execute(query, [self._scope])
            }

    def remember(self, vectors: Mapping[str, Vectors]) -> None:
        newest = list(vectors.items())[-self._most :]
        rows = [(self._scope, key, bytes(v.astype("<f4")), time.time()) for key, v in newest]
        with EMBEDDINGS.open() as db:
            db.executemany("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", rows)
            db.execute(
                "DELETE FROM sources WHERE rowid IN (SELECT rowid FROM sources"
                " WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (self._scope, int(self._most)),
            )

    def reuses(self) -> dict[str, tuple[str, float]]:
        """Each certified reuse's source and similarity, so that a rerun is free."""
        with EMBEDDINGS.open() as db:
            query = "SELECT key, source, similarity FROM reuses WHERE scope = ?"
            found = db.execute(query, [self._audited_scope])
            return {key: (source, similarity) for key, source, similarity in found}

    def note_reuses(self, reuses: Mapping[str, tuple[str, float]]) -> None:
        rows = [(self._audited_scope, key, *reuse, time.time()) for key, reuse in reuses.items()]
        with EMBEDDINGS.open() as db:
            db.executemany("INSERT OR REPLACE INTO reuses VALUES (?, ?, ?, ?, ?)", rows)
