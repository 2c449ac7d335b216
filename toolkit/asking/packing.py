"""Several rows in one request, at the largest size that a random audit certifies."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from toolkit.asking.audit import Odds, Purse, draw, tolerated
from toolkit.asking.engine import Engine
from toolkit.asking.memory import Memory, Outcome
from toolkit.asking.plan import Payload, Plan
from toolkit.models import Fault, Kind, Request
from toolkit.presets import Messages, Schema, items_of, parse, values_of
from toolkit.recipe import Packing
from toolkit.store import PACKS, key_of
from toolkit.waiting import off_loop

PACK = "pack"
RULE = (
    "The data is a list of separate rows, each with an id. Answer each row by itself, as if it "
    'were the only one. Reply with {"answers": [{"id": 1, "answer": {...}}, ...]}, with one entry '
    "for each row, where each answer is the object described above."
)
_WRAPPING = 45  # characters of ids and brackets around a row and its answer
_LONGEST_SCALE = 10
_BEGUN = -1  # stored in place of a size, while the audit is under way


async def by_packs(engine: Engine, settings: Packing) -> None:
    """An audit that was stopped keeps its rows, so it draws the same ones again, for nothing."""
    slots = np.argsort(await off_loop(lambda: engine.plan.keys), kind="stable").tolist()
    asked = map(engine.messages, slots)
    cleared = await off_loop(_cleared, engine.memory, settings, asked, engine.asker.cache)
    sizes, packer = dict(zip(slots, cleared, strict=True)), _Packer(engine, settings)
    await engine.settle_known([slot for slot in packer.unsettled(slots) if sizes[slot] >= 0])
    for slot in (slot for slot in slots if sizes[slot] < 0):
        engine.tally.settle(slot, None)
    fresh = [slot for slot in packer.unsettled(slots) if sizes[slot] <= 0]
    if not all(engine.memory.recall(engine.messages(slot)) for slot in fresh):
        sizes |= dict.fromkeys(fresh, await packer.largest_size(fresh))
    await engine.settle_known(packer.unsettled(fresh))
    due = packer.unsettled(slots)
    for size in sorted({sizes[slot] for slot in due if sizes[slot] > 1}, reverse=True):
        await packer.settle([slot for slot in due if sizes[slot] == size], size)


def closed_fields(schema: Schema) -> list[str]:
    """Those of which an audit can tell whether two answers are the same."""
    return [name for name, spec in schema.columns.items() if _is_closed(spec)]


def rows_in_a_pack(plan: Plan, settings: Packing, row_size: float) -> int:
    """For rows of this many characters."""
    model, answer = plan.recipe.model, plan.recipe.preset.schema.typical_answer + _WRAPPING
    # Answers get worse long before a prompt is full; the embedded models have little room at all.
    fitting = (6_000 if model.is_local else 16_000) // (row_size + answer)
    return max(1, int(min(settings.rows, fitting, 2 * (model.max_tokens or math.inf) / answer)))


def fewest_audits(settings: Packing, rows: int) -> int:
    """How many rows the first audit asks alone, if all of them agree."""
    purse = _purse(settings, 0)
    for drawn in range(rows):
        if purse.certifies:
            return drawn
        purse.bet(0, _odds(Counter({0: drawn}), tolerated(settings.agreement, rows, rows - drawn)))
    return rows


def recall_packed(memory: Memory, settings: Packing, payloads: Sequence[Messages]) -> list[bool]:
    """Which of these payloads have a packed answer that an audit has cleared."""
    sizes = zip(payloads, _cleared(memory, settings, iter(payloads), True), strict=True)
    return [bool(size > 0 and memory.recall(_marked(asked, PACK, size))) for asked, size in sizes]


class _Packer:
    """`packed` holds the answers that came in packs, by size and slot."""

    def __init__(self, engine: Engine, settings: Packing) -> None:
        self.engine, self.settings = engine, settings
        self.tally, self.asker, self.schema = engine.tally, engine.asker, engine.schema
        self.random = np.random.default_rng(settings.seed)
        self.weights = np.array(engine.tally.weights)
        self.packed: dict[tuple[int, int], Outcome] = {}
        self.most = settings.rows  # lowered when a pack turns out too long
        self.wavers = False  # whether the model was seen to disagree with itself

    async def largest_size(self, slots: list[int]) -> int:
        """That an audit certifies for these payloads; or 1."""
        plan = self.engine.plan
        row_size = sum(len(plan.payloads[slot].data) for slot in slots) / len(slots)
        size, attempt = rows_in_a_pack(plan, self.settings, row_size), 0
        self.record(slots, _BEGUN)
        while size > 1 and closed_fields(self.schema):
            if await self.audit(slots, size, _purse(self.settings, attempt)):
                break
            size, attempt = size // 2, attempt + 1
        self.record(slots, size)
        if size == 1:
            self.tally.note(
                f"{len(slots):,} new rows were asked alone: no pack was worth certifying."
            )
        return size

    def record(self, slots: list[int], verdict: int) -> None:
        """So that a run that goes on after a stop pays for no finished audit again."""
        if not self.asker.cache:
            return
        keys = [
            _clearance(self.engine.memory, self.settings, self.engine.messages(s)) for s in slots
        ]
        with self.asker.writing(), PACKS.open() as db:
            db.executemany(
                "INSERT INTO cleared VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE"
                " SET size = ?2, stored = ?3 WHERE size < 0",
                [(key, verdict, time.time()) for key in keys],
            )

    async def audit(self, slots: list[int], size: int, purse: Purse) -> bool:
        """Ask random rows both ways, for as long as that may end in a certificate worth having."""
        order = draw(np.array(self.unsettled(slots), dtype=np.intp), self.weights, self.random)
        rows, left = int(self.weights[slots].sum()), int(self.weights[order].sum())
        fewest, counts = fewest_audits(self.settings, rows), Counter[int]()
        if fewest + len(order) / size >= len(order):
            return False
        while order:
            limit = tolerated(self.settings.agreement, rows, left)
            hoped = purse.draws_needed(_odds(counts, limit, hopeful=True))
            if counts.total() + hoped > max(len(slots) / 4, 3 * fewest):
                break
            step = 10 if counts.total() < 20 else max(10, min(50, int(hoped)))
            batch, order = order[:step], order[step:]
            for slot, count in await self.compare(batch, order, size):
                purse.bet(count, _odds(counts, tolerated(self.settings.agreement, rows, left)))
                counts[count] += 1
                left -= int(self.weights[slot])
                if purse.certifies:
                    self.note(size, counts, "passed")
                    return True
        self.note(size, counts, "failed")
        return False

    async def compare(self, batch: list[int], rest: list[int], size: int) -> list[tuple[int, int]]:
        """What each drawn row counts. It is packed among random others, like any row."""
        fillers = [slot for slot in self.shuffled(rest) if (size, slot) not in self.packed]
        unpacked = [slot for slot in batch if (size, slot) not in self.packed]
        await self.ask(self.shuffled(unpacked + fillers[: len(unpacked) * (size - 1)]), size)
        await self.engine.ask(self.unsettled(batch))
        alone = {slot: self.closed(self.tally.outcomes[slot]) for slot in batch}
        missed = {
            slot: self.closed(self.packed.get((size, slot))) != alone[slot]
            for slot in batch
            if alone[slot] is not None
        }
        # Who is asked twice is fixed before the draw, or excuses would be sought only for misses.
        twice, self_missed = self.wavers, dict.fromkeys(missed, False)
        asked = [slot for slot in missed if twice or missed[slot]]
        for slot, again in zip(asked, await asyncio.gather(*map(self.again, asked)), strict=True):
            self_missed[slot] = again is not None and again != alone[slot]
        self.wavers |= any(self_missed.values())
        return [(slot, missed[slot] - (twice and self_missed[slot])) for slot in missed]

    async def again(self, slot: int) -> Hashable:
        """The closed fields of a second answer to the row alone, if it gets one."""
        messages = self.engine.messages(slot)
        cells = self.engine.plan.cells(self.engine.plan.payloads[slot])
        with suppress(Fault):
            kept_as = _marked(messages, "again", 1)
            return self.closed(await self.asker.ask(messages, self.schema, cells, kept_as))
        return None

    async def settle(self, slots: list[int], size: int) -> None:
        self.tally.note(self.promise())
        await self.ask(self.shuffled(slots), size, final=True)

    async def ask(self, slots: list[int], size: int, *, final: bool = False) -> None:
        """Only `final` answers reach their rows: the others wait for the audit's verdict."""
        unknown = []
        for count, slot in enumerate(slots):
            if count % 500 == 0:
                await asyncio.sleep(0)  # lets a pause or a cancel through
            if not self.recall(slot, size, final):
                unknown.append(slot)
        work = partial(self.work_through, size=size, final=final)
        await self.engine.share(unknown, work, key=partial(self.key, size=size))

    async def work_through(self, queue: Iterator[int], size: int, final: bool) -> None:
        plan, letters = self.engine.plan, 0
        pack: list[int] = []
        for slot in queue:
            if self.recall(slot, size, final):
                self.engine.finish(slot)
                continue
            pack.append(slot)
            letters += len(plan.payloads[slot].data)
            room = rows_in_a_pack(plan, self.settings, letters / len(pack))
            if len(pack) >= min(size, self.most, room):
                await self.answer(pack, size, final)
                pack, letters = [], 0
        await self.answer(pack, size, final)

    async def answer(self, pack: list[int], size: int, final: bool) -> None:
        """What is missing is asked again; a pack that brings nothing is halved, down to one row."""
        if len(pack) == 1:
            await self.engine.answer_alone(pack[0])
        elif pack:
            missing = await self.send(pack, size, final)
            middle = len(pack) // 2
            for part in [missing] if len(missing) < len(pack) else [pack[:middle], pack[middle:]]:
                await self.answer(part, size, final)

    async def send(self, pack: list[int], size: int, final: bool) -> list[int]:
        """Returns the slots that are still without an answer."""
        plan, keys = self.engine.plan, [self.key(slot, size) for slot in pack]
        payloads = [plan.payloads[slot] for slot in pack]
        request = Request(pack_messages(plan, payloads), pack_schema(self.schema, len(pack)))
        try:
            while (reply := await self.asker.call(request, keys)) is None:
                # After a pause, another run may have paid for some.
                missing = [slot for slot in pack if not self.recall(slot, size, final)]
                if len(missing) < len(pack):
                    return missing
        except Fault as fault:
            if fault.kind in (Kind.TOO_LONG, Kind.CUT_OFF):
                self.most = min(self.most, max(2, len(pack) // 2))
            return pack
        for place, given in _by_place(reply, len(pack)).items():
            answer, _, warnings = self.schema.check(given, plan.cells(payloads[place]))
            if answer is not None:
                outcome = Outcome(answer, tuple(warnings))
                self.asker.keep(self.messages(pack[place], size), self.schema, outcome)
                self.take(pack[place], size, outcome, final)
                self.engine.finish(pack[place])
        return [slot for slot in pack if (size, slot) not in self.packed]

    def recall(self, slot: int, size: int, final: bool) -> bool:
        outcome = self.packed.get((size, slot))
        if outcome := outcome or self.asker.recall(self.messages(slot, size), self.schema):
            self.take(slot, size, outcome, final)
        return outcome is not None

    def take(self, slot: int, size: int, outcome: Outcome, final: bool) -> None:
        self.packed[size, slot] = outcome
        if final:
            self.tally.settle(slot, outcome._replace(by=PACK))

    def messages(self, slot: int, size: int) -> Messages:
        return _marked(self.engine.messages(slot), PACK, size)

    def key(self, slot: int, size: int) -> str:
        return self.engine.memory.key(self.messages(slot, size))

    def unsettled(self, slots: list[int]) -> list[int]:
        return [slot for slot in slots if self.tally.outcomes[slot] is None]

    def shuffled(self, slots: list[int]) -> list[int]:
        """Sorted neighbours would sway each other."""
        return [slots[place] for place in self.random.permutation(len(slots))]

    def closed(self, outcome: Outcome | None) -> Hashable:
        if outcome is None or outcome.answer is None:
            return None
        values = zip(self.schema.flatten(outcome.answer), self.schema.columns.values(), strict=True)
        return tuple(_closed_part(value, spec) for value, spec in values)

    def note(self, size: int, counts: Counter[int], verdict: str) -> None:
        own = " beyond the model's disagreement with itself" if self.wavers else ""
        differed = max(0, counts[1] - counts[-1])
        self.tally.note(
            f"Packs of {size} {verdict} the audit: of {counts.total():,} random rows that were "
            f"also asked alone, {differed:,} differed{own}."
        )

    def promise(self) -> str:
        if not (fields := closed_fields(self.schema)):
            return "Rows were asked in packs without an audit, as free text cannot be compared."
        return (
            f"Rows were asked in packs. With {self.settings.confidence:.0%} confidence, at least "
            f"{self.settings.agreement:.0%} have the {', '.join(fields)} that they would get alone."
        )


def pack_messages(plan: Plan, payloads: Sequence[Payload]) -> Messages:
    rows = (f'{{"id": {id}, "row": {payload.data}}}' for id, payload in enumerate(payloads, 1))
    system, user = plan.prompt.messages(f"[{', '.join(rows)}]")
    return [system | {"content": f"{system['content']}\n\n{RULE}"}, user]


@lru_cache(maxsize=256)
def pack_schema(schema: Schema, rows: int) -> Schema:
    answer = {"type": "object", "properties": schema.expected_json}
    entry = {"type": "object", "properties": {"id": {"type": "integer"}, "answer": answer}}
    answers = {"type": "array", "items": entry, "min_items": rows, "max_items": rows}
    return Schema({"answers": answers})


def _by_place(reply: str, rows: int) -> dict[int, Any]:
    """Each row's answer, by its id alone. An id that comes twice has none."""
    try:
        entries = [entry for entry in parse(reply)["answers"] if isinstance(entry, dict)]
    except (ValueError, LookupError, TypeError):
        return {}
    places = {str(place + 1): place for place in range(rows)}
    ids = [str(entry.get("id")) for entry in entries]
    found = zip(ids, entries, strict=True)
    return {places[id]: e.get("answer") for id, e in found if id in places and ids.count(id) == 1}


def _marked(messages: Messages, how: str, size: int) -> Messages:
    """Never sent: it gives an answer that was not simply asked alone a key of its own."""
    return [*messages, {how: str(size)}]


def _clearance(memory: Memory, settings: Packing, messages: Messages) -> int:
    terms = [settings.rows, settings.agreement, settings.confidence]
    return key_of(memory.key(messages), json.dumps(terms))


def _cleared(
    memory: Memory, settings: Packing, asked: Iterator[Messages], cache: bool
) -> list[int]:
    """For each payload, the size that an audit certified; negative if one has begun; or 0."""
    if not cache:
        return [0 for _ in asked]
    with PACKS.open() as db:
        keys = ([_clearance(memory, settings, messages)] for messages in asked)
        found = (db.execute("SELECT size FROM cleared WHERE key = ?", k).fetchone() for k in keys)
        return [row[0] if row else 0 for row in found]


def _purse(settings: Packing, attempt: int) -> Purse:
    """Each size has half of the allowance that those before it left."""
    return Purse(1 - (1 - settings.confidence) / 2 ** (attempt + 1))


def _odds(counts: Counter[int], limit: float, *, hopeful: bool = False) -> Odds:
    """By the draws so far; if `hopeful`, with a standard error in the packs' favour."""
    draws = counts.total() + 10
    misses = max(0.0, counts[1] - hopeful * math.sqrt(counts[1] + counts[-1])) + limit
    return Odds(misses / draws, limit, min(counts[-1], misses) / draws)


def _is_closed(spec: dict[str, Any]) -> bool:
    match spec["type"]:
        case "array":
            return _is_closed(items_of(spec))
        case "object":
            return any(map(_is_closed, spec["properties"].values()))
        case "integer":
            return bool(spec.get("max", math.inf) - spec.get("min", -math.inf) <= _LONGEST_SCALE)
    return bool(values_of(spec))


def _closed_part(value: Any, spec: dict[str, Any]) -> Hashable:
    if value is None or not _is_closed(spec):
        return None
    if spec["type"] == "array":
        return frozenset(_closed_part(item, items_of(spec)) for item in value)
    if spec["type"] == "object":
        return tuple(_closed_part(value.get(name), s) for name, s in spec["properties"].items())
    return (value,)
