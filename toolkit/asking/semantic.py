"""The semantic cache: saves requests by giving a row the answer of a very similar row.

Answers are reused only after an audit: the model is asked about a random sample of those rows
anyway, and its answers must agree often enough with the reused ones.
"""

import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking.audit import AGREED, MISSED, LimitedAudit, random_order
from toolkit.asking.engine import Engine
from toolkit.digests import key_of
from toolkit.embeddings import Embedder, Vectors
from toolkit.errors import warn
from toolkit.recipe import SemanticCache
from toolkit.store import Store
from toolkit.waiting import off_loop

Answer = list[Any]  # one value for each field

SIMILAR_ROW = "similar row"
FEWEST_AUDITS = 20
CONFIDENCE = 0.95
_ROWS_AT_ONCE = 500
_PROSE_WORDS = 4


class Match(NamedTuple):
    """Points to a similar row whose answer another row can reuse.

    `source` is the cache key of that answer, and `similarity` is the cosine similarity of the two
    rows' embeddings.
    """

    source: str
    similarity: float


async def by_similar_rows(engine: Engine, settings: SemanticCache) -> None:
    """Answer a run's rows by reusing the answers of very similar rows, where there are any.

    Rows that are unlike every answered row are sent to the model.
    """
    plan, tally, asker = engine.plan, engine.tally, engine.asker
    if not asker.cache:
        return
    texts = {slot: plan.payloads[slot].texts() for slot in await off_loop(plan.sendable)}
    cells = [text for row in texts.values() for text in row]
    embedder = Embedder(settings.embeddings, cells, asker.model, asker.meter, cache=asker.vectors)
    keys = {s: engine.key(s) for s, row in texts.items() if all(map(embedder.reads_all_of, row))}
    columns = [*map(str, plan.recipe.columns)]
    scope = [engine.memory.key([]), plan.prompt.template, *embedder.identity, *columns]
    stored = _StoredRows(
        asker.store, scope if len(columns) == 1 else [*scope, "by column"], settings
    )

    await engine.settle_known(tally.pending())
    _reuse_answers(engine, keys, stored.matches(audited=False))
    if keys:
        stack = await embedder.embed([text for slot in keys for text in texts[slot]])
        vectors = dict(zip(keys, stack.reshape(len(keys), -1), strict=True))
        stored.add_sources({keys[s]: vectors[s] for s in keys if _model_answered(engine, s)})
        new = {slot: keys[slot] for slot in keys if tally.outcomes[slot] is None}
        matches = await _match_new_rows(engine, new, vectors, stored.sources(), settings)
        audited, reused = await _audit(engine, matches, settings)
        stored.add_matches({keys[slot]: matches[slot] for slot in audited}, audited=True)
        stored.add_matches({keys[slot]: matches[slot] for slot in reused}, audited=False)
        _reuse_answers(engine, new, {keys[slot]: matches[slot] for slot in reused})
        stored.add_sources({keys[s]: vectors[s] for s in new if _model_answered(engine, s)})
    if any(outcome and outcome.by == SIMILAR_ROW for outcome in tally.outcomes):
        _mark_audited_rows(engine, keys, stored.matches(audited=True))
        tally.note("Some rows took the answer of a similar row, and were not asked themselves.")


async def _match_new_rows(
    engine: Engine,
    new: dict[int, str],
    vectors: dict[int, Vectors],
    sources: dict[str, Vectors],
    settings: SemanticCache,
) -> dict[int, Match]:
    """Match each unanswered row with a similar row that has an answer, and return the matches.

    Rows that have no match are sent to the model, and later rows may then match them. `new` maps
    the position of each unanswered row to its cache key, and `vectors` to its embedding. `sources`
    maps the cache key of each row that was answered earlier to its embedding.
    """
    if not new:
        return {}
    slots, known = list(new), [key for key in sources if engine.memory.at(key)]
    stack = np.array([*map(sources.get, known), *map(vectors.get, new)])
    by_column = stack.reshape(len(stack), len(engine.plan.payloads[slots[0]].texts()), -1)
    keys, nearest = [*known, *new.values()], await off_loop(_match, by_column, len(known), settings)
    matches = {
        slots[number - len(known)]: Match(keys[source], similarity)
        for number, (source, similarity) in nearest.items()
    }
    await engine.ask([slot for slot in slots if slot not in matches])
    # If the model failed on a row, the rows that are like it have no answer to take.
    answered = {
        key for key in {match.source for match in matches.values()} if engine.memory.at(key)
    }
    await engine.ask([slot for slot, match in matches.items() if match.source not in answered])
    return {slot: match for slot, match in matches.items() if match.source in answered}


async def _audit(
    engine: Engine, matches: dict[int, Match], settings: SemanticCache
) -> tuple[list[int], list[int]]:
    """Test whether rows may reuse the answers of the similar rows that they were matched with.

    The model is asked about a random sample of the matched rows, and its answers are compared with
    those that would be reused. Returns the positions of the sampled rows, and those of the other
    rows, which may now reuse an answer. If too many answers differ, the model is asked about all
    the rows, and both lists are empty.
    """
    if not (matches and settings.audit):
        return [], list(matches)
    weights, slots = np.array(engine.tally.weights), np.array(list(matches), dtype=np.intp)
    audit = LimitedAudit(
        random_order(slots, weights, np.random.default_rng(settings.seed)),
        weights,
        rows=int(weights[slots].sum()),
        agreement=settings.agreement,
        confidence=CONFIDENCE,
        most_draws=len(slots),  # an audited row is not wasted: without reuse, it is asked anyway
    )
    results: dict[int, int] = {}

    async def compare(batch: list[int]) -> dict[int, int]:
        fields = [*engine.schema.columns.values()]
        for slot, own in zip(batch, await engine.answers(batch), strict=True):
            source = engine.memory.at(matches[slot].source)
            offered = engine.schema.flatten(source.answer) if source and source.answer else None
            results[slot] = AGREED if _agree(own, offered, fields) else MISSED
        return {slot: results[slot] for slot in batch}

    if passed := await audit.run(compare, audit.next_batch_size):
        fewest = max(FEWEST_AUDITS, math.ceil(settings.audit * len(slots)))
        await compare(audit.undrawn[: max(0, fewest - len(results))])
    rest = [slot for slot in matches if slot not in results]
    agreed = list(results.values()).count(AGREED)
    finding = f"{agreed:,} of {len(results):,} audited rows had the answer of their similar row"
    if results:
        engine.tally.note(f"{finding}.")
    if passed:
        return list(results), rest
    await engine.ask(rest)
    if rest and agreed < len(results):
        warn(f"Only {finding}, so no answer was reused and the model was asked instead.")
    return [], []


def _reuse_answers(engine: Engine, keys: dict[int, str], matches: Mapping[str, Match]) -> None:
    """Give each matched row the answer of the similar row that it was matched with.

    A row is skipped if that answer is no longer cached, or has a quote that is not in this row.
    """
    for slot, key in keys.items():
        if key in matches and engine.tally.outcomes[slot] is None:
            outcome = engine.memory.at(matches[key].source)
            cells = engine.plan.cells(engine.plan.payloads[slot])
            if outcome and (not cells or engine.schema.check(outcome.answer, cells).answer):
                similarity = matches[key].similarity
                engine.tally.settle(slot, outcome._replace(by=SIMILAR_ROW, score=similarity))


def _mark_audited_rows(engine: Engine, keys: dict[int, str], audited: Mapping[str, Match]) -> None:
    """On each row that was sent to the model as a test, record the answer it would have reused.

    That answer, from a similar row, is stored as the outcome's `guess`. Comparing it with the
    model's own answer shows how often reuse is wrong, and reported percentages are adjusted for
    that.
    """
    for slot, key in keys.items():
        outcome = engine.tally.outcomes[slot]
        if key in audited and outcome and _model_answered(engine, slot):
            source = engine.memory.at(audited[key].source)
            engine.tally.settle(slot, outcome._replace(guess=source and source.answer))


def _model_answered(engine: Engine, slot: int) -> bool:
    outcome = engine.tally.outcomes[slot]
    return bool(outcome and outcome.answer and outcome.by != SIMILAR_ROW)


def _match(vectors: Vectors, known: int, settings: SemanticCache) -> dict[int, tuple[int, float]]:
    """Find, for each row, an earlier row that is similar enough to lend it an answer.

    The first `known` rows have answers already, and so are "sources". Each later row is matched
    with its most similar source, if their similarity reaches `settings.threshold`. Otherwise it
    becomes a source itself (leader clustering). A row has a vector for each column, and two rows
    are as similar as their least similar column.

    Returns a dict from each matched row's position to its source's position and their similarity.
    """
    sources, nearest = list(range(known)), {}
    for start in range(known, len(vectors), _ROWS_AT_ONCE):
        part = vectors[start : start + _ROWS_AT_ONCE]
        numbers = np.array([*sources, *range(start, start + len(part))])
        is_source = numbers < start
        by_column = part.transpose(1, 0, 2) @ vectors[numbers].transpose(1, 2, 0)
        for at, similarities in enumerate(by_column.min(axis=0)):
            best = (similarities * is_source).argmax()
            if is_source[best] and similarities[best] >= settings.threshold:
                nearest[start + at] = (int(numbers[best]), min(float(similarities[best]), 1.0))
            else:
                is_source[at - len(part)] = True
        sources = numbers[is_source][-settings.max_entries :].tolist()
    return nearest


def _agree(fresh: Answer | None, reused: Answer | None, fields: Sequence[dict[str, Any]]) -> bool:
    """Whether two answers are the same. Free text is compared only if there is no other field."""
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


class _StoredRows:
    """The semantic cache's database: the embeddings of answered rows, and which rows reused which.

    Rows are identified by their cache keys. `scope` lists everything that must be the same for one
    row to reuse another's answer, such as the model, the prompt and the columns.
    """

    def __init__(self, store: Store, scope: list[str], settings: SemanticCache) -> None:
        self._database = store.embeddings
        self._scope, self._most = key_of(*scope), settings.max_entries
        terms = [*scope, json.dumps(astuple(settings), default=str)]
        self._match_scopes = {False: key_of(*terms), True: key_of(*terms, "audited")}

    def sources(self) -> dict[str, Vectors]:
        """The vectors of rows that the model itself answered, oldest first."""
        with self._database.read() as db:
            query = "SELECT key, vector FROM sources WHERE scope = ? ORDER BY rowid"
            return {
                key: np.frombuffer(blob, "<f4") for key, blob in db.execute(query, [self._scope])
            }

    def add_sources(self, vectors: Mapping[str, Vectors]) -> None:
        newest = list(vectors.items())[-self._most :]
        rows = [(self._scope, key, bytes(v.astype("<f4")), time.time()) for key, v in newest]
        with self._database.open() as db:
            db.executemany("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", rows)
            db.execute(
                "DELETE FROM sources WHERE rowid IN (SELECT rowid FROM sources"
                " WHERE scope = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (self._scope, int(self._most)),
            )

    def matches(self, *, audited: bool) -> dict[str, Match]:
        """Return the similar row that each row was matched with, by the row's cache key.

        If `audited`, these are the rows that were sent to the model anyway, to test the matching.
        Otherwise they are the rows that reused the similar row's answer.
        """
        with self._database.read() as db:
            query = "SELECT key, source, similarity FROM reuses WHERE scope = ?"
            found = db.execute(query, [self._match_scopes[audited]])
            return {key: Match(source, similarity) for key, source, similarity in found}

    def add_matches(self, matches: Mapping[str, Match], *, audited: bool) -> None:
        scope = self._match_scopes[audited]
        rows = [(scope, key, *match, time.time()) for key, match in matches.items()]
        with self._database.open() as db:
            db.executemany("INSERT OR REPLACE INTO reuses VALUES (?, ?, ?, ?, ?)", rows)
