"""The workbench's one budget, checked against what the provider bills."""

import threading
from itertools import count

import pytest

import toolkit
from tests.echo import until
from tests.provider import Reply
from tests.ui.panel import finish, sees, tick

pytestmark = pytest.mark.usefixtures("project")
PRICE = 20  # USD for a million tokens, in or out


@pytest.fixture
def billing(ambient):
    """Bills every call up to its cap, and holds all but the first few until `release` is set."""
    ambient.bills, ambient.release, answer = [], threading.Event(), ambient.reply_to

    # Beside so long a wait, a busy machine's delays are too small to lower the concurrency.
    ambient.latency, calls = 0.3, count(1)

    def bill(request):
        if next(calls) > 3:
            ambient.release.wait()
        usage = {"prompt_tokens": 300, "completion_tokens": request.body.get("max_tokens", 500)}
        ambient.bills.append(sum(usage.values()) * PRICE / 1e6)
        return Reply(answer(request).body | {"usage": usage})

    ambient.reply_to = bill
    yield ambient
    ambient.release.set()


def start_and_cancel(bench, billing):
    bench.model.price_in.value = bench.model.price_out.value = str(PRICE)
    bench.run.refresh()
    bench.run.buttons.act("start")
    until(lambda: len(billing.bills) >= 3 and billing.in_flight >= 4)
    until(lambda: bench.run.state == "running")
    finish(bench, "signal", "cancel")


@pytest.mark.parametrize("limit_at_first", ["0.30", ""])
def test_calls_in_flight_at_a_cancel_count_against_the_next_run(bench_of, billing, limit_at_first):
    bench = bench_of()
    bench.run.limit.value = limit_at_first
    start_and_cancel(bench, billing)
    cancelled = bench.run.job
    bench.run.limit.value = "0.30"
    tick(bench.columns, "store")
    bench.run.refresh()
    bench.run.buttons.act("start")
    until(lambda: bench.run.job is not cancelled)
    billing.release.set()
    cancelled.settled()
    sees(bench.run, "less than the next call could cost")
    assert 0.2 < sum(billing.bills) <= 0.30
    assert bench.run.budget.spent == pytest.approx(sum(billing.bills))


def test_late_calls_and_connection_tests_are_shown_and_saved(bench_of, billing):
    bench = bench_of()
    start_and_cancel(bench, billing)
    billing.release.set()
    bench.run.job.settled()
    bench.model.test.click()
    sees(bench.model, "gave a valid answer")
    sees(bench.run, f"{toolkit.progress.money(sum(billing.bills))} spent")
    until(lambda: bench.saver.written["run"]["spent"] == pytest.approx(sum(billing.bills)))
