"""Predicts a run's requests, cost and duration, from its prompts and from recent runs."""

import json
import math
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from toolkit.asking import matcher, packing
from toolkit.asking.memory import Memory
from toolkit.asking.plan import Plan
from toolkit.messages import Message, Option
from toolkit.models import Client, Model, Prices, Tokens, Usage, prices_of
from toolkit.progress import duration, money
from toolkit.recipe import Packing
from toolkit.store import Store

_BYTES_A_TOKEN = 4
_SHORTEST_CACHED_PROMPT = 1024  # tokens
_FEWEST_CALLS = 3
_BATCH_WINDOW = 86_400.0
_AROUND_A_ROW = Tokens(6, 9)  # the id and the brackets that packing adds


@dataclass(frozen=True)
class Estimate:
    """What a run is expected to take. Made by `Analysis.estimate`.

    Attributes:
        skipped: The number of blank rows, which are not sent.
        non_answers: The number of rows such as "n/a", which are not sent either.
        cached: The number of distinct rows whose answers are already in the cache.
        cost_usd: The cost in US dollars as (low, high), or None if the model's prices are unknown.
        seconds: The duration as (low, high). It is None until an earlier run has shown how fast the
            model is.
        margin: If the run is on a random sample, the margin of error of its percentages at 95%
            confidence. 0.05 means 5 points either way.
        packing_saves: The share of the cost that would be saved by sending several rows in each
            request. It is 0 if the run already does that.
    """

    rows: int
    skipped: int
    cached: int
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: tuple[float, float] | None
    seconds: tuple[float, float] | None
    assumed_prices: bool = False
    margin: float | None = None
    packing_saves: float = 0.0
    non_answers: int = 0

    def cost_text(self) -> str:
        cost = _range(money, self.cost_usd) or "unknown, because the model's prices are not listed"
        return f"{cost}, at assumed prices" if self.assumed_prices else cost

    def saving_against(self, plain: "Estimate") -> float:
        """Return the share of the cost that this run saves, compared with the estimate `plain`.

        For example, 0.6 means that it is 60% cheaper. If prices are unknown, tokens are compared
        instead. Returns 0 if either run needs no requests, or if this one has more cached answers,
        which would make the comparison unfair.
        """
        if not (self.requests and plain.requests) or self.cached > plain.cached:
            return 0.0
        if self.cost_usd and plain.cost_usd and plain.cost_usd[1]:
            return 1 - self.cost_usd[1] / plain.cost_usd[1]
        tokens = [each.input_tokens + each.output_tokens for each in (self, plain)]
        return 1 - tokens[0] / tokens[1]

    def __repr__(self) -> str:
        return str(self.message())

    def message(self) -> Message:
        """The estimate in a few sentences."""
        sentences = [
            f"{self.requests:,} requests ({self.cached:,} more are answered by the cache), with "
            f"about {self.input_tokens:,} tokens in and {self.output_tokens:,} out.",
            f"Cost: {self.cost_text()}.",
            f"Time: {_range(duration, self.seconds) or 'known once a few rows have run'}.",
        ]
        if not self.requests:
            cached = f": {self.cached:,} answers are in the cache" if self.cached else ""
            local_work = sentences[2:] if self.seconds and self.seconds[1] else []
            sentences = [f"No requests are needed{cached}.", *local_work]
        if self.non_answers:
            sentences.append(f"Non-answers, such as “n/a”, are not sent: {self.non_answers:,}.")
        if self.margin:
            points = f"{100 * self.margin:.1f} points"
            sentences.append(f"This sample gives shares to within {points}, at 95% confidence.")
        if self.packing_saves > 0.5:
            saved = f"{self.packing_saves:.0%}"
            pack = Option("pack", python="pack=toolkit.Packing()")
            saving = f"Packing rows would save about {saved}, by sending several in each request"
            sentences.append(Message(f"{saving}: use ", pack, "."))
        return Message.joined(" ", sentences)


class _Load(NamedTuple):
    """The requests of a run, and their total input and output tokens."""

    requests: int
    input: float
    output: float


def estimate(plan: Plan, store: Store, *, batch: bool = False) -> Estimate:
    """Predict the requests, tokens, cost and duration of answering the rows in `plan`.

    Answers that are already cached in `store` count as free. If `batch`, the prices of the
    provider's Batch API are used.
    """
    no_requests = Estimate(
        rows=len(plan.slots),
        skipped=int((plan.slots < 0).sum()),
        cached=0,
        requests=0,
        input_tokens=0,
        output_tokens=0,
        cost_usd=(0.0, 0.0),
        seconds=(0.0, 0.0),
        margin=_margin(plan),
        non_answers=int(np.isin(plan.slots, list(plan.non_answers)).sum()),
    )
    if plan.recipe.uses_matcher:
        return replace(no_requests, seconds=matcher.seconds_for(plan))
    return _with_requests(no_requests, plan, store, batch=batch)


def _with_requests(counts: Estimate, plan: Plan, store: Store, *, batch: bool) -> Estimate:
    """Return a copy of `counts` with the requests, tokens, cost and duration filled in.

    `counts` is an estimate that holds only the numbers of rows so far.
    """
    recipe, past = plan.recipe, _past_runs(plan, store)
    cached, sizes = _survey(plan, store)
    alone = _alone(plan, sizes, past)
    load = _packed(plan, recipe.pack, sizes, alone) if recipe.pack else alone
    prices, cost, seconds = prices_of(recipe.model, batch=batch), None, None
    if not load.requests:
        cost = seconds = (0.0, 0.0)
    elif batch:
        seconds = (0.0, _BATCH_WINDOW)
    elif past:
        fastest, slowest = past[0]["about"]["pace"]
        # A pack takes between one row's time and that of all its rows.
        seconds = (load.requests * fastest, alone.requests * slowest)
    if load.requests and prices:
        cost = _cost_range(load, prices, plan.prompt.template)
    return replace(
        counts,
        cached=cached,
        requests=load.requests,
        input_tokens=round(load.input),
        output_tokens=round(load.output),
        cost_usd=cost,
        seconds=seconds,
        assumed_prices=bool(load.requests and prices and prices.assumed),
        packing_saves=0.0 if batch else _packing_saves(plan, sizes, alone),
    )


def estimate_calls(
    model: Model, rows: int, requests: int, bytes_in: float, bytes_out: float
) -> Estimate:
    """Estimate the tokens and cost of some requests, from their total size in bytes.

    This is for work other than a run on a table, such as finding themes.
    """
    load = _Load(requests, bytes_in / _BYTES_A_TOKEN, bytes_out / _BYTES_A_TOKEN)
    prices, cost = prices_of(model), None if requests else (0.0, 0.0)
    if requests and prices:
        cost = _cost_range(load, prices)
    tokens, seconds = (round(load.input), round(load.output)), None if requests else (0.0, 0.0)
    return Estimate(rows, 0, 0, requests, *tokens, cost, seconds, bool(prices and prices.assumed))


def pace_of(client: Client, usage: Usage, calls: int, seconds: float) -> list[float] | None:
    """Estimate from a finished run the least and most seconds per request in a longer run.

    Returns None if the run made too few calls to tell.
    """
    window = client.window
    if calls < _FEWEST_CALLS or not window.latency:
        return None
    # A short trial ends before the window has opened as far as the server allows.
    width = window.ceiling if window.size > 2 * calls else window.size
    spacing = client.throttle.spacing(usage.input_tokens / usage.requests)
    return sorted([max(spacing, window.latency / width), max(spacing, seconds / calls)])


def _cost_range(load: _Load, prices: Prices, shared_prompt: str = "") -> tuple[float, float]:
    """Return a low and a high estimate of the cost of these requests, in US dollars.

    The low one assumes fewer tokens, and that the provider caches a long `shared_prompt`.
    """
    tokens_in, tokens_out = load.input / load.requests, load.output / load.requests
    shared = min(tokens_in, _bytes(shared_prompt) / _BYTES_A_TOKEN)
    cached = shared * (1 - 1 / load.requests) if shared >= _SHORTEST_CACHED_PROMPT else 0
    low = Tokens(round(0.7 * tokens_in), round(0.6 * tokens_out), int(0.7 * cached))
    high = Tokens(round(1.4 * tokens_in), round(2 * tokens_out))
    return load.requests * prices.cost(low), load.requests * prices.cost(high)


def _survey(plan: Plan, store: Store) -> tuple[int, list[int]]:
    """Count the distinct rows whose answers are cached, and list the others' sizes in bytes."""
    recipe = plan.recipe
    payloads = [payload for slot, payload in enumerate(plan.payloads) if plan.is_sendable(slot)]
    with closing(store.answers(read_only=True)) as answers:
        memory = Memory(recipe.model, recipe.preset.schema, store, answers)
        unknown = [payload for payload in payloads if not memory.recall(plan.messages(payload))]
        if recipe.pack:
            packed = packing.recall_packed(memory, recipe.pack, [*map(plan.messages, unknown)])
            unknown = [payload for payload, hit in zip(unknown, packed, strict=True) if not hit]
    return len(payloads) - len(unknown), [_bytes("".join(payload.rows)) for payload in unknown]


def _alone(plan: Plan, sizes: list[int], past: list[dict[str, Any]]) -> _Load:
    schema = plan.recipe.preset.schema
    # A schema is mostly punctuation, which takes few tokens.
    shared = _bytes(plan.prompt.template) + len(json.dumps(schema.wire("strict"))) // 2
    # A model that reasons bills far more than its answer; only a trial shows how much.
    seen = next((_output_seen(run) for run in past if _same_question(run, plan)), None)
    tokens_in = (sum(sizes) + len(sizes) * shared) / _BYTES_A_TOKEN
    return _Load(len(sizes), tokens_in, len(sizes) * (seen or schema.typical_answer / 3))


def _packed(plan: Plan, settings: Packing, sizes: list[int], alone: _Load) -> _Load:
    """Estimate the requests and tokens that are needed if several rows are sent in each request.

    `sizes` has each row's size in bytes, and `alone` is the estimate for one request per row. The
    result includes the rows that are also sent alone to test the packs, and assumes that this test
    passes at the first try.
    """
    if not (rows := len(sizes)):
        return alone
    audited = packing.closed_fields(plan.recipe.preset.schema)
    audits = packing.fewest_audits(settings, rows) if audited else 0
    packs = math.ceil(rows / packing.rows_in_a_pack(plan, settings, sum(sizes) / rows))
    if audits + packs >= rows:
        return alone
    data, twice = sum(sizes) / _BYTES_A_TOKEN, audits / rows
    shared = (alone.input - data) / rows + len(packing.RULE) / _BYTES_A_TOKEN
    tokens_in = packs * shared + data + rows * _AROUND_A_ROW.input + twice * alone.input
    return _Load(
        audits + packs, tokens_in, (1 + twice) * alone.output + rows * _AROUND_A_ROW.output
    )


def _packing_saves(plan: Plan, sizes: list[int], alone: _Load) -> float:
    if plan.recipe.shortcut or plan.groups or plan.prompt.numbered or not sizes:
        return 0.0
    prices = prices_of(plan.recipe.model)
    rates = [prices.cost(Tokens(*ones)) for ones in ((1000, 0), (0, 1000))] if prices else [0, 0]
    rates = rates if any(rates) else [1, 1]
    loads = (alone, _packed(plan, Packing(), sizes, alone))
    before, after = (rates[0] * load.input + rates[1] * load.output for load in loads)
    return max(0.0, 1 - after / before)


def _margin(plan: Plan) -> float | None:
    """Return the 95% margin of error of a run on a random sample, or None if it is on all rows.

    It is the margin for a result of 50%, which is the widest.
    """
    size, population = plan.source.get("sample"), plan.source.get("population", 0)
    if not size:
        return None
    answers = max(1, size - int(np.isin(plan.slots, list(plan.non_answers)).sum()))
    return 1.96 * math.sqrt(0.25 / answers * (population - size) / (population - 1))


def _past_runs(plan: Plan, store: Store) -> list[dict[str, Any]]:
    """List the descriptions of recent runs that measured this model's speed, one row per request.

    Runs that had the same prompt as `plan` come first.
    """
    model = plan.recipe.model
    past = [
        run
        for run in islice(store.runs.describe(), 100)
        if run["about"]["pace"]
        and "pack" not in run["analysis"]
        and (run["about"]["address"], run["analysis"]["model"]["name"])
        == (model.address, model.name)
    ]
    return sorted(past, key=lambda run: not _same_question(run, plan))


def _same_question(run: dict[str, Any], plan: Plan) -> bool:
    return bool(run["about"]["prompt"] == plan.prompt.template)


def _output_seen(run: dict[str, Any]) -> float:
    usage = Usage(**run["usage"])
    return usage.output_tokens / max(1, usage.requests - usage.unreported)


def _bytes(text: str) -> int:
    return len(text.encode("utf-8", "replace"))


def _range(show: Any, ends: tuple[float, float] | None) -> str:
    if ends and ends[1] > ends[0] == 0:
        return f"up to {show(ends[1])}"
    return " to ".join(dict.fromkeys(map(show, ends or ())))
