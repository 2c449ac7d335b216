"""Packing: saves money by sending several rows in one request, which is called a pack.

First, an audit sends random rows both in packs and alone, and compares the answers. The largest
pack size at which they agree often enough is then used for the other rows.
"""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from toolkit.asking.audit import MISSED, OFFSET, LimitedAudit, fewest_draws, random_order
from toolkit.asking.engine import Engine
from toolkit.asking.memory import Memory, Outcome
from toolkit.asking.plan import Payload, Plan
from toolkit.digests import key_of
from toolkit.models import Fault, Kind, Request
from toolkit.presets import Messages, Schema, items_of, parse, values_of
from toolkit.recipe import Packing
from toolkit.waiting import off_loop

PACK = "pack"
RULE = (
    "The data is a list of separate rows, each with an id. Answer each row by itself, as if it "
    'were the only one. Reply with {"answers": [{"id": 1, "answer": {...}}, ...]}, with one entry '
    "for each row, where each answer is the object described above."
)
_WRAPPING = 45  # characters of ids and brackets around a row and its answer
_LONGEST_SCALE = 10  # a whole number with a wider range than this is not a closed field
# Stored in place of a pack size:
_AUDIT_UNFINISHED, _NOT_AUDITED = -1, 0


async def by_packs(engine: Engine, settings: Packing) -> None:
    """Answer a run's rows by sending several in each request (a pack).

    Before that, a random sample of the rows is also sent one by one, to find the largest pack size
    that gives the same answers. Rows for which an earlier run chose a size skip this test.
    """
    slots = np.argsort(await off_loop(lambda: engine.plan.keys), kind="stable").tolist()
    slots = [slot for slot in slots if slot not in engine.plan.non_answers]
    asked = map(engine.messages, slots)
    stored = await off_loop(_stored_sizes, engine.memory, settings, asked, engine.asker.cache)
    sizes, packer = dict(zip(slots, stored, strict=True)), _Packer(engine, settings)
    unfinished = {slot for slot in slots if sizes[slot] == _AUDIT_UNFINISHED}
    await engine.settle_known([s for s in packer.unsettled(slots) if s not in unfinished])
    # A stopped audit starts again with the same rows. It then draws the same ones, from the cache.
    for slot in unfinished:
        engine.tally.settle(slot, None)

    unaudited = [slot for slot in packer.unsettled(slots) if sizes[slot] <= _NOT_AUDITED]
    if not all(engine.memory.recall(engine.messages(slot)) for slot in unaudited):
        sizes |= dict.fromkeys(unaudited, await packer.choose_size(unaudited))
    await engine.settle_known(packer.unsettled(unaudited))

    pending = packer.unsettled(slots)
    for size in sorted({sizes[slot] for slot in pending if sizes[slot] > 1}, reverse=True):
        await packer.settle([slot for slot in pending if sizes[slot] == size], size)


def closed_fields(schema: Schema) -> list[str]:
    """List the answer fields that have only a few possible values, such as enums and booleans.

    Only these fields are compared when a row's answers from two requests are tested for agreement.
    Free text would never match exactly.
    """
    return [name for name, spec in schema.columns.items() if _is_closed(spec)]


def rows_in_a_pack(plan: Plan, settings: Packing, row_size: float) -> int:
    """How many rows fit in one pack, if each has `row_size` characters."""
    model, answer = plan.recipe.model, plan.recipe.preset.schema.typical_answer + _WRAPPING
    # Answers get worse long before a prompt is full; the embedded models have little room at all.
    fitting = (6_000 if model.is_local else 16_000) // (row_size + answer)
    return max(1, int(min(settings.rows, fitting, 2 * (model.max_tokens or math.inf) / answer)))


def fewest_audits(settings: Packing, rows: int) -> int:
    """Return the smallest number of rows that must also be sent alone, to test a pack size.

    A pack is a request with several rows. This is the best case for a table of `rows` rows, in
    which every tested row gets the same answer alone as in its pack.
    """
    return fewest_draws(_confidence(settings, attempt=0), settings.agreement, rows)


def recall_packed(memory: Memory, settings: Packing, payloads: Sequence[Messages]) -> list[bool]:
    """For each row, say whether the cache has an answer for it from a request with several rows.

    `payloads` has the messages that would be sent for each row alone. A cached answer counts only
    if an earlier run tested and accepted that number of rows per request.
    """
    sizes = zip(payloads, _stored_sizes(memory, settings, iter(payloads), True), strict=True)
    return [bool(size > 0 and memory.recall(_marked(asked, PACK, size))) for asked, size in sizes]


@dataclass
class _Round:
    """One pass over some rows, which are sent in requests (packs) of up to `size` rows.

    If `final`, each answer is recorded as its row's result. Otherwise the answers are only kept,
    because this pack size is still being tested. `left_out` collects the rows that the model's
    replies omitted, to be sent again in the next pass.
    """

    size: int
    final: bool
    left_out: list[int] = field(default_factory=list)


class _Packer:
    """Sends one run's rows in packs (several rows per request), and chooses the size of the packs.

    It tests a size by also sending random rows alone, and comparing the answers.
    """

    def __init__(self, engine: Engine, settings: Packing) -> None:
        self.engine, self.settings = engine, settings
        self.tally, self.asker, self.schema = engine.tally, engine.asker, engine.schema
        self.random = np.random.default_rng(settings.seed)
        self.weights = np.array(engine.tally.weights)
        self.packed: dict[tuple[int, int], Outcome] = {}  # by pack size and slot
        self.rows_sent, self.rows_answered = Counter[int](), Counter[int]()  # by pack size
        self.largest = settings.rows  # lowered when a pack turns out too long
        self.is_inconsistent = False  # whether the model was seen to disagree with itself

    async def choose_size(self, slots: list[int]) -> int:
        """Return how many of these rows to send in each request.

        It starts with as many as fit, and halves that number until a random sample gets the same
        answers as when sent alone. Returns 1 if no larger size passes that test.
        """
        plan = self.engine.plan
        row_size = sum(len(plan.payloads[slot].data) for slot in slots) / len(slots)
        size, attempt = rows_in_a_pack(plan, self.settings, row_size), 0
        self.store_size(slots, _AUDIT_UNFINISHED)
        while size > 1 and closed_fields(self.schema):
            if await self.audit(slots, size, attempt):
                break
            size, attempt = size // 2, attempt + 1
        self.store_size(slots, size)
        if size == 1:
            self.tally.note(
                f"{len(slots):,} new rows were asked alone, because no pack size would both save "
                "requests and pass the audit."
            )
        return size

    def store_size(self, slots: list[int], size: int) -> None:
        """Save the number of rows per request that was chosen for the rows at positions `slots`.

        A later run can then use that size without testing it again.
        """
        if not self.asker.cache:
            return
        keys = [
            _verdict_key(self.engine.memory, self.settings, self.engine.messages(s)) for s in slots
        ]
        with self.asker.writing():
            self.engine.memory.store.pack_sizes.put(keys, size)

    async def audit(self, slots: list[int], size: int, attempt: int) -> bool:
        """Test whether rows get the same answers in requests of `size` rows as when sent alone.

        The test uses a random sample of the rows at positions `slots`, and returns whether they
        agreed often enough. `attempt` is the number of sizes that failed before, and makes the test
        stricter.
        """
        pending = np.array(self.unsettled(slots), dtype=np.intp)
        order = random_order(pending, self.weights, self.random)
        rows = int(self.weights[slots].sum())
        fewest = fewest_audits(self.settings, rows)
        if fewest + len(order) / size >= len(order):  # even a perfect audit would save nothing
            return False
        audit = LimitedAudit(
            order,
            self.weights,
            rows=rows,
            agreement=self.settings.agreement,
            confidence=_confidence(self.settings, attempt),
            most_draws=max(len(slots) / 4, 3 * fewest),
        )
        passed = await audit.run(
            lambda batch: self.compare(batch, audit.undrawn, size),
            lambda: 0 if self.omits_most(size) else audit.next_batch_size(),
        )
        self.tally.note(self.verdict(size, audit.results, passed))
        return passed

    def omits_most(self, size: int) -> bool:
        """Whether replies to packs of this size leave out so many rows that little is saved."""
        return self.rows_answered[size] < self.rows_sent[size] / 2

    async def compare(self, batch: list[int], undrawn: list[int], size: int) -> dict[int, int]:
        """Send each row of `batch` both in a request of `size` rows and alone, and compare.

        The requests are filled up with random rows from `undrawn`. For each row that could be
        compared, the result is `AGREED`, `MISSED` (the two answers differ), or `OFFSET` (they
        agree, but the model changed its answer when asked alone a second time).
        """
        fillers = [slot for slot in self.shuffled(undrawn) if (size, slot) not in self.packed]
        unpacked = [slot for slot in batch if (size, slot) not in self.packed]
        await self.ask(self.shuffled(unpacked + fillers[: len(unpacked) * (size - 1)]), size)
        await self.engine.ask(self.unsettled(batch))
        alone = {slot: self.closed_values(self.tally.outcomes[slot]) for slot in batch}
        # A row that no pack answered ends with the answer that it got alone, so it is no miss.
        missed = {
            slot: self.closed_values(self.packed.get((size, slot))) not in (None, alone[slot])
            for slot in batch
            if alone[slot] is not None
        }
        # Offsets count only if every drawn row is asked twice, which is decided before the draw.
        # Looking for them only among the misses would favour the packs.
        all_twice = self.is_inconsistent
        repeated = [slot for slot in missed if all_twice or missed[slot]]
        seconds = zip(repeated, await asyncio.gather(*map(self.ask_again, repeated)), strict=True)
        changed = {slot for slot, second in seconds if second not in (None, alone[slot])}
        self.is_inconsistent |= bool(changed)
        return {
            slot: MISSED * missed[slot] + OFFSET * (all_twice and slot in changed)
            for slot in missed
        }

    async def ask_again(self, slot: int) -> Hashable:
        """Ask about a row alone for a second time, to see if the model agrees with itself.

        Returns the answer's values apart from free text, or None if the request failed.
        """
        messages = self.engine.messages(slot)
        cells = self.engine.plan.cells(self.engine.plan.payloads[slot])
        with suppress(Fault):
            kept_as = _marked(messages, "again", 1)
            return self.closed_values(await self.asker.ask(messages, self.schema, cells, kept_as))
        return None

    async def settle(self, slots: list[int], size: int) -> None:
        """Get and record the final answers of the rows at `slots`, with `size` rows per request."""
        self.tally.note(self.guarantee())
        await self.ask(self.shuffled(slots), size, final=True)

    async def ask(self, slots: list[int], size: int, *, final: bool = False) -> None:
        """Get an answer for each of these rows from a pack of up to `size` rows.

        Rows that a reply leaves out are put into new packs and sent again.
        """
        this_round, unknown = _Round(size, final), []
        for count, slot in enumerate(slots):
            if count % 500 == 0:
                await asyncio.sleep(0)  # lets a pause or a cancel through
            if not self.recall(slot, this_round):
                unknown.append(slot)
        while unknown:
            work = partial(self.work_through, this_round=this_round)
            await self.engine.share(unknown, work, key=partial(self.key, size=size))
            left_out = set(this_round.left_out)
            unknown = [slot for slot in unknown if slot in left_out]
            this_round = _Round(size, final)

    async def work_through(self, queue: Iterator[int], this_round: _Round) -> None:
        """Take rows from the queue until they fill a pack, send it, and repeat."""
        plan, characters = self.engine.plan, 0
        pack: list[int] = []
        for slot in queue:
            if self.recall(slot, this_round):
                self.engine.finish(slot)
                continue
            pack.append(slot)
            characters += len(plan.payloads[slot].data)
            room = rows_in_a_pack(plan, self.settings, characters / len(pack))
            if len(pack) >= min(this_round.size, self.largest, room):
                await self.answer(pack, this_round)
                pack, characters = [], 0
        await self.answer(pack, this_round)

    async def answer(self, pack: list[int], this_round: _Round) -> None:
        """Send the rows at the positions `pack` to the model, in one request.

        If the reply answers only some of them, the others are noted in `this_round.left_out`. If it
        answers none, each half is sent in the same way, down to single rows.
        """
        if len(pack) == 1:
            await self.engine.answer_alone(pack[0])
        elif pack:
            missing = await self.send(pack, this_round)
            if len(missing) < len(pack):
                this_round.left_out += missing
            else:
                await self.answer(pack[: len(pack) // 2], this_round)
                await self.answer(pack[len(pack) // 2 :], this_round)

    async def send(self, pack: list[int], this_round: _Round) -> list[int]:
        """Make one request for a pack. Returns the rows that are still without an answer."""
        plan, size = self.engine.plan, this_round.size
        keys = [self.key(slot, size) for slot in pack]
        payloads = [plan.payloads[slot] for slot in pack]
        request = Request(pack_messages(plan, payloads), pack_schema(self.schema, len(pack)))
        try:
            while (reply := await self.asker.call(request, keys)) is None:
                # After a pause, another run may have paid for some.
                missing = [slot for slot in pack if not self.recall(slot, this_round)]
                if len(missing) < len(pack):
                    return missing
        except Fault as fault:
            if fault.kind in (Kind.TOO_LONG, Kind.CUT_OFF):
                self.largest = min(self.largest, max(2, len(pack) // 2))
            return pack
        for place, given in _answers_by_place(reply, len(pack)).items():
            answer, _, warnings = self.schema.check(given, plan.cells(payloads[place]))
            if answer is not None:
                outcome = Outcome(answer, tuple(warnings))
                self.asker.keep(self.messages(pack[place], size), self.schema, outcome)
                self.take(pack[place], outcome, this_round)
                self.engine.finish(pack[place])
                self.rows_answered[size] += 1
        self.rows_sent[size] += len(pack)
        return [slot for slot in pack if (size, slot) not in self.packed]

    def recall(self, slot: int, this_round: _Round) -> bool:
        """Look for an answer that this row already got in a pack of `this_round.size` rows.

        It looks among this run's answers, and then in the cache. If it finds one, it records it for
        the row and returns True.
        """
        size = this_round.size
        outcome = self.packed.get((size, slot))
        if outcome := outcome or self.asker.recall(self.messages(slot, size), self.schema):
            self.take(slot, outcome, this_round)
        return outcome is not None

    def take(self, slot: int, outcome: Outcome, this_round: _Round) -> None:
        self.packed[this_round.size, slot] = outcome
        if this_round.final:
            self.tally.settle(slot, outcome._replace(by=PACK))

    def messages(self, slot: int, size: int) -> Messages:
        return _marked(self.engine.messages(slot), PACK, size)

    def key(self, slot: int, size: int) -> str:
        return self.engine.memory.key(self.messages(slot, size))

    def unsettled(self, slots: list[int]) -> list[int]:
        return [slot for slot in slots if self.tally.outcomes[slot] is None]

    def shuffled(self, slots: list[int]) -> list[int]:
        """Return the rows in random order, since similar rows in a pack could sway the answers."""
        return [slots[place] for place in self.random.permutation(len(slots))]

    def closed_values(self, outcome: Outcome | None) -> Hashable:
        """Return an answer's values without any free text, so that two answers can be compared.

        Only fields with few possible values, such as enums, are kept. Returns None if `outcome`
        holds no answer.
        """
        if outcome is None or outcome.answer is None:
            return None
        values = zip(self.schema.flatten(outcome.answer), self.schema.columns.values(), strict=True)
        return tuple(_closed_part(value, spec) for value, spec in values)

    def verdict(self, size: int, results: Counter[int], passed: bool) -> str:
        if not passed and self.omits_most(size):
            return f"Packs of {size} failed the audit: the model left most of their rows out."
        own = " beyond the model's disagreement with itself" if self.is_inconsistent else ""
        differed = max(0, results[MISSED] - results[OFFSET])
        return (
            f"Packs of {size} {'passed' if passed else 'failed'} the audit: of "
            f"{results.total():,} random rows that were also asked alone, {differed:,} "
            f"differed{own}."
        )

    def guarantee(self) -> str:
        if not (fields := closed_fields(self.schema)):
            return "Rows were asked in packs without an audit, as free text cannot be compared."
        return (
            f"Rows were asked in packs. With {self.settings.confidence:.0%} confidence, at least "
            f"{self.settings.agreement:.0%} of rows have the same {', '.join(fields)} as they "
            "would get if asked alone."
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


def _answers_by_place(reply: str, rows: int) -> dict[int, Any]:
    """Parse the model's reply to a request that held `rows` rows, and return each row's answer.

    The keys are the rows' positions in the request, from 0. A row that the reply answers twice is
    left out. A reply that cannot be parsed gives an empty dict.
    """
    try:
        entries = [entry for entry in parse(reply)["answers"] if isinstance(entry, dict)]
    except (ValueError, LookupError, TypeError):
        return {}
    places = {str(place + 1): place for place in range(rows)}
    ids = [str(entry.get("id")) for entry in entries]
    found = zip(ids, entries, strict=True)
    return {places[id]: e.get("answer") for id, e in found if id in places and ids.count(id) == 1}


def _marked(messages: Messages, how: str, size: int) -> Messages:
    """Return `messages` with a marker appended, so that they get a different cache key.

    This keeps a row's ordinary answer apart from one that it got in a request with other rows, or
    when it was asked a second time. The marker is never sent to the model.
    """
    return [*messages, {how: str(size)}]


def _verdict_key(memory: Memory, settings: Packing, messages: Messages) -> int:
    terms = [settings.rows, settings.agreement, settings.confidence]
    return key_of(memory.key(messages), json.dumps(terms))


def _stored_sizes(
    memory: Memory, settings: Packing, asked: Iterator[Messages], cache: bool
) -> list[int]:
    """For each row in `asked`, look up how many rows per request an earlier run chose for it.

    A row is given by its messages. Its value is `_AUDIT_UNFINISHED` if that run stopped while it
    was still testing sizes, and `_NOT_AUDITED` if no run has tested any, or if `cache` is false.
    """
    if not cache:
        return [_NOT_AUDITED for _ in asked]
    return memory.store.pack_sizes.get([_verdict_key(memory, settings, each) for each in asked])


def _confidence(settings: Packing, attempt: int) -> float:
    """Return the confidence level at which to test a pack size, after `attempt` sizes have failed.

    The chance of error that the user allows is split among the attempts: half for the first, a
    quarter for the second, and so on. Together they then stay within it.
    """
    return float(1 - (1 - settings.confidence) / 2 ** (attempt + 1))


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
