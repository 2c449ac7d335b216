"""What a run would take, from its prompts and from how the same model did lately."""

import json
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from toolkit.asking.memory import Memory
from toolkit.asking.plan import Plan
from toolkit.models import DISCOUNT, Client, Tokens, Usage, prices_of
from toolkit.progress import duration, money
from toolkit.store import Answers, runs

_BYTES_A_TOKEN = 4
_FEWEST_CALLS = 3
_BATCH_WINDOW = 86_400.0


@dataclass(frozen=True)
class Estimate:
    """`cost_usd` and `seconds` are (low, high), or None while prices or the pace are unknown."""

    rows: int
    skipped: int
    cached: int
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: tuple[float, float] | None
    seconds: tuple[float, float] | None

    def __repr__(self) -> str:
        if not self.requests:
            return f"No requests are needed: {self.cached:,} answers are in the cache."
        cost = _range(money, self.cost_usd) or "unknown, as the model's prices are"
        time = _range(duration, self.seconds) or "known once a few rows have run"
        return (
            f"{self.requests:,} requests ({self.cached:,} more are answered by the cache), with "
            f"about {self.input_tokens:,} tokens in and {self.output_tokens:,} out. "
            f"Cost: {cost}. Time: {time}."
        )


def estimate(plan: Plan, *, batch: bool = False) -> Estimate:
    cached, sizes = _survey(plan)
    schema, requests = plan.recipe.preset.schema, len(sizes)
    schema_size = len(json.dumps(schema.wire("strict"))) // 2  # its punctuation is cheap
    tokens_in = (sum(sizes) + requests * schema_size) // _BYTES_A_TOKEN
    past = _past_runs(plan)
    # A model that reasons bills far more than its answer; only a trial shows how much.
    seen = next((_output_seen(run) for run in past if _same_question(run, plan)), None)
    tokens_out = round(requests * (seen or schema.typical_answer / 3))
    cost = seconds = None
    if requests and (prices := prices_of(plan.recipe.model)):
        low = Tokens(round(0.7 * tokens_in / requests), round(0.6 * tokens_out / requests))
        high = Tokens(round(1.4 * tokens_in / requests), round(2 * tokens_out / requests))
        billed = requests * (DISCOUNT if batch else 1)
        cost = (billed * prices.cost(low), billed * prices.cost(high))
    if batch:
        seconds = (0.0, _BATCH_WINDOW)
    elif past:
        fastest, slowest = past[0]["about"]["pace"]
        seconds = (requests * fastest, requests * slowest)
    if not requests:
        cost = seconds = (0.0, 0.0)
    skipped = int((plan.slots < 0).sum())
    return Estimate(
        len(plan.slots), skipped, cached, requests, tokens_in, tokens_out, cost, seconds
    )


def pace_of(client: Client, usage: Usage, calls: int, seconds: float) -> list[float] | None:
    """The least and most seconds that a request may add to a longer run of the same kind."""
    window = client.window
    if calls < _FEWEST_CALLS or not window.latency:
        return None
    # A short trial ends before the window has opened as far as the server allows.
    width = window.ceiling if window.size > 2 * calls else window.size
    spacing = client.throttle.spacing(usage.input_tokens / usage.requests)
    return sorted([max(spacing, window.latency / width), max(spacing, seconds / calls)])


def _survey(plan: Plan) -> tuple[int, list[int]]:
    """How many questions the cache answers, and the size in bytes of each of the others."""
    cached, sizes = 0, []
    with closing(Answers()) as answers:
        memory = Memory(plan.recipe.model, plan.recipe.preset.schema, answers)
        for question in plan.questions:
            if plan.refusal(question):
                continue
            messages = plan.messages(question)
            if memory.recall(messages):
                cached += 1
            else:
                sizes.append(sum(len(m["content"].encode("utf-8", "replace")) for m in messages))
    return cached, sizes


def _past_runs(plan: Plan) -> list[dict[str, Any]]:
    """Recent runs that called this model, those with the same question first."""
    model = plan.recipe.model
    past = [
        run
        for run in islice(runs.describe_runs(), 100)
        if run["about"]["pace"]
        and (run["about"]["address"], run["analysis"]["model"]["name"])
        == (model.address, model.name)
    ]
    return sorted(past, key=lambda run: not _same_question(run, plan))


def _same_question(run: dict[str, Any], plan: Plan) -> bool:
    return bool(run["about"]["prompt"] == plan.prompt.template)


def _output_seen(run: dict[str, Any]) -> float:
    usage = Usage(**run["usage"])
    return usage.output_tokens / max(1, usage.requests - usage.unreported)


def _range(show: Any, ends: tuple[float, float] | None) -> str:
    if ends and ends[1] > ends[0] == 0:
        return f"up to {show(ends[1])}"
    return " to ".join(dict.fromkeys(map(show, ends or ())))
