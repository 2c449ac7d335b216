"""Reuse the answer of a similar row, for as long as a random audit bears that out."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolkit.embeddings import Vectors
from toolkit.errors import warn
from toolkit.recipe import SemanticCache
from toolkit.waiting import off_loop

Answer = list[Any]  # one value for each field
Ask = Callable[[list[int]], Awaitable[Sequence[Answer | None]]]

FEWEST_AUDITS = 20
_ROWS_AT_ONCE = 500
_PROSE_WORDS = 4


class Reuse(NamedTuple):
    source: int
    similarity: float


async def find_reuses(
    vectors: Vectors,
    known: Sequence[Answer],
    ask: Ask,
    settings: SemanticCache,
    fields: Sequence[dict[str, Any]],
) -> dict[int, Reuse]:
    """Which questions may take another's answer; all others were asked.

    The first vectors are those of the `known` answers. `ask` gives the model's answer for the
    number of a later one, or None where the model failed.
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
    agreed = sum(_agree(answers[n], answers[reuses.pop(n).source], fields) for n in audited)
    if reuses and agreed < settings.agreement * len(audited) - 1e-9:
        await learn([*reuses])
        warn(
            f"Only {agreed:,} of {len(audited):,} audited rows had the answer of their similar "
            "row, so no answer was reused and the model was asked instead."
        )
        return {}
    return reuses


def _match(vectors: Vectors, known: int, settings: SemanticCache) -> dict[int, Reuse]:
    """Each question that is near enough to a source follows it; the others become sources."""
    sources, reuses = list(range(known)), {}
    for start in range(known, len(vectors), _ROWS_AT_ONCE):
        part = vectors[start : start + _ROWS_AT_ONCE]
        numbers = np.array([*sources, *range(start, start + len(part))])
        is_source = numbers < start
        for at, likeness in enumerate(part @ vectors[numbers].T):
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
