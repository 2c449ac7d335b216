"""Kills and races, between real processes."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from toolkit import ToolkitError, ToolkitWarning, indicators
from toolkit.indicators import running, warehouse

if "forkserver" in multiprocessing.get_all_start_methods():
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["toolkit.indicators", "pytest"])
else:
    processes = multiprocessing.get_context("spawn")

COPY = {"copy": "SELECT n FROM pre_stage.reviews WHERE period = :period"}
OLD, NEW = pd.DataFrame({"n": range(500)}), pd.DataFrame({"n": [0.5] * 700})


def publish(project):
    project.publish(NEW, "reviews", "202611")


def run(project):
    project.run("202611")


def halt_after(statement, act, config, halted):
    """Act, but stand still for good once that statement has run."""
    for backend in warehouse.Transaction.__subclasses__():

        def halting(self, sql, real=backend.run):
            rows = real(self, sql)
            if sql.startswith(statement):
                halted.set()
                threading.Event().wait()
            return rows

        backend.run = halting
    act(indicators.load(config))


@pytest.fixture
def halted(site):
    started = []

    def start(act, statement):
        event = processes.Event()
        arguments = [site.filled(statement), act, site.config, event]
        started.append(processes.Process(target=halt_after, args=arguments))
        started[-1].start()
        assert event.wait(120)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()


@pytest.mark.parametrize("statement", ["DELETE FROM", "DROP TABLE rowsight_incoming"])
def test_a_kill_leaves_the_old_rows(site, halted, statement):
    project = site.project(COPY)
    project.publish(OLD, "reviews", "202611")
    run(project)

    halted(publish, statement).kill()
    assert list(project.read("reviews")["n"]) == list(OLD["n"])
    assert project.run("202611")["status"].item() == "already_done"

    publish(project)
    halted(run, statement).kill()
    assert list(project.read("copy")["n"]) == list(OLD["n"])
    assert project.run("202611")["status"].item() == "done"
    assert list(project.read("copy")["n"]) == list(NEW["n"])
    assert site.sql("SELECT row_count FROM {ind}.rowsight_ledger") == [(700,)]


def race(config, barrier, statuses):
    project = indicators.load(config)
    barrier.wait(120)
    publish(project)
    barrier.wait(120)
    statuses.put(project.run("202611")["status"].item())


def test_of_processes_that_start_together_one_does_the_work(site):
    project = site.project(COPY)
    barrier, statuses = processes.Barrier(3), processes.Queue()
    arguments = [site.config, barrier, statuses]
    racers = [processes.Process(target=race, args=arguments) for _ in range(3)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0, 0, 0]
    assert sorted(statuses.get() for _ in racers) == ["already_done", "already_done", "done"]
    assert len(project.read("reviews")) == len(project.read("copy")) == 700
    assert len(project.quality()) == 1


def test_a_run_waits_for_one_in_progress_and_takes_over_when_it_dies(site, halted):
    project = site.project(COPY)
    publish(project)
    first = halted(run, "DROP TABLE rowsight_incoming")
    with ThreadPoolExecutor() as pool:
        second = pool.submit(project.run, "202611")
        try:
            with pytest.raises(TimeoutError):
                second.result(timeout=0.3)
        finally:
            first.kill()
        assert second.result()["status"].item() == "done"
    assert len(project.read("copy")) == 700


def test_threads_may_publish_and_run_different_periods_at_once(site):
    project = site.project(COPY)

    def month(period):
        project.publish(OLD, "reviews", period)
        return project.run(period)["status"].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(month, range(202601, 202605))) == ["done"] * 4
    assert len(project.read("copy")) == 4 * 500


def test_indicators_run_in_parallel(site, monkeypatch):
    project = site.project({f"q{n}": f"SELECT {n} AS n" for n in range(8)})
    everyone, compute = threading.Barrier(8), running.Computation._compute
    monkeypatch.setattr(
        running.Computation, "_compute", lambda task: (compute(task), everyone.wait(60))[0]
    )
    assert list(project.run()["status"]) == ["done"] * 8


@pytest.mark.parametrize("site", ["duckdb"], indirect=True)
def test_the_wait_for_a_file_is_announced_and_ends(site, halted, monkeypatch):
    project = site.project(COPY)
    halted(publish, "DELETE")
    monkeypatch.setattr(warehouse, "QUIET_WAIT", 0)
    monkeypatch.setattr(warehouse, "LONGEST_WAIT", 1)
    with (
        pytest.warns(ToolkitWarning, match="Waiting"),
        pytest.raises(ToolkitError, match="Close it"),
    ):
        project.plan()
