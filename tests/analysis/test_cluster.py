import os
import pickle
import threading
import time
from collections import Counter

import dask.dataframe as dd
import distributed
import pandas as pd
import psutil
import pytest

import toolkit
from tests.echo import until
from tests.provider import KEY, Reply, completion, error

VARIABLE = "WORKER_KEY"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes, which alone know the key and do not share our store."""
    env = {VARIABLE: KEY, "ROWSIGHT_HOME": str(tmp_path_factory.mktemp("workers"))}
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "env": env}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def on_dask(client, out):
    def run(analysis, table, parts=4, **options):
        data = dd.from_pandas(table, parts) if isinstance(table, pd.DataFrame) else table
        return analysis.run_on_dask(data, out, client, api_key_env=VARIABLE, **options)

    return run


def forget_answers(client):
    client.run(lambda: toolkit.store.prune(max_mb=0) and None)


def same(written, result):
    expected = result.numbered()
    written = written.sort_values(expected.columns[0])
    assert list(written) == list(expected)
    for name in expected:
        cells = [frame[name].astype(object).fillna("").tolist() for frame in (written, expected)]
        assert cells[0] == cells[1]


def test_rows_are_those_of_a_plain_run(on_dask, echo, rows, provider, out, tmp_path):
    table = rows(450).assign(id=range(10**17, 10**17 + 450), secret="never sent")
    table.loc[7, "text"] = None
    table.to_parquet(source := tmp_path / "in.parquet")
    analysis = echo(passthrough="id")
    totals = on_dask(analysis, source)
    assert (totals.counts["done"], totals.counts["skipped"], totals.usage.requests) == (449, 1, 449)
    assert len([*out.iterdir()]) == 5
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {KEY}"}
    same(pd.read_parquet(out), analysis.run(source))


def test_a_folder_with_row_groups_and_partition_keys_is_read(on_dask, echo, rows, out, tmp_path):
    table = rows(300).assign(shop=["a"] * 250 + ["b"] * 50)
    table.to_parquet(tmp_path / "in", partition_cols=["shop"], row_group_size=120)
    on_dask(echo(passthrough="shop"), tmp_path / "in")
    written = pd.read_parquet(out)
    assert written[["echo", "shop"]].to_numpy().tolist() == table.to_numpy().tolist()


def test_groups_are_whole_and_numbered_across_partitions(on_dask, echo, rows, provider, out):
    dates = pd.date_range("2026-01-20", periods=90).strftime("%d/%m/%Y")
    table = rows(90).assign(shop=["b", "a ", None, "a", "c"] * 18, date=dates)
    analysis = echo(group_by=["shop", "date:month"])
    provider.script = lambda request: {"echo": " ".join(row["text"] for row in request.data)}
    on_dask(analysis, table, parts=3)
    with pytest.warns(toolkit.ToolkitWarning, match="blank group key"):
        same(pd.read_parquet(out), analysis.run(table))


def test_a_rerun_skips_only_unchanged_partitions(on_dask, client, echo, rows, provider, out):
    table = rows(40)
    on_dask(echo(), table)
    forget_answers(client)
    assert on_dask(echo(), table).usage.requests == 0
    table.loc[35, "text"] = "changed"
    assert on_dask(echo(), table).usage.requests == 10
    assert on_dask(echo(language="German"), table[:20], parts=2).usage.requests == 20
    assert len(pd.read_parquet(out)) == 20


def test_a_rerun_asks_for_just_the_failed_rows(on_dask, client, echo, rows, provider, out):
    analysis, working = echo(), provider.script
    provider.script = lambda r: error(400, "No") if r.data["text"] == "row 3" else working(r)
    with pytest.warns(toolkit.ToolkitWarning, match="1 failed"):
        on_dask(analysis, rows(20))
    forget_answers(client)
    provider.script = working
    assert on_dask(analysis, rows(20)).usage.requests == 1
    assert pd.read_parquet(out)["echo"].tolist() == rows(20)["text"].tolist()


def test_failed_rows_are_replaced_even_if_row_numbers_repeat(on_dask, echo, rows, provider, out):
    table = rows(8).set_axis(pd.Index([5, 4, 3, 2] * 2, name="row_number"))
    analysis, working = echo(), provider.script
    provider.script = lambda r: error(400, "No") if r.data["text"] == "row 1" else working(r)
    with pytest.warns(toolkit.ToolkitWarning, match="1 failed"):
        on_dask(analysis, dd.from_pandas(table, 1, sort=False))
    provider.script = working
    on_dask(analysis, dd.from_pandas(table, 1, sort=False))
    assert pd.read_parquet(out)["echo"].tolist() == table["text"].tolist()


def test_old_parts_stay_until_all_their_replacements_are_whole(on_dask, echo, rows, provider, out):
    on_dask(echo(), rows(20))
    before, changed = pd.read_parquet(out), echo(language="German")
    missing = error(404, "The model does not exist", code="model_not_found")
    provider.script = lambda r: missing if r.data["text"] == "row 19" else {"echo": "neu"}
    with pytest.raises(toolkit.RunStopped, match="still holds the earlier"):
        on_dask(changed, rows(20), parts=2)
    assert pd.read_parquet(out).equals(before)
    provider.script = lambda request: {"echo": "neu"}
    on_dask(changed, rows(20), parts=2)
    assert pd.read_parquet(out)["echo"].tolist() == ["neu"] * 20
    assert len([*out.iterdir()]) == 2


def test_a_budget_that_suffices_in_total_does_not_stop(on_dask, echo, rows, provider, out):
    def script(request):
        dear = int(request.data["text"].split()[1]) < 10
        return completion('{"echo": "x"}', usage=(400 if dear else 1, 1))

    analysis = echo(model=provider.model(prices=(100, 1)))
    provider.script = script
    totals = on_dask(analysis, rows(40), max_usd=0.55)
    assert totals.counts["done"] == len(pd.read_parquet(out)) == len(provider.requests) == 40
    assert totals.usage.cost_usd <= 0.55


def test_dates_are_read_by_the_whole_table(on_dask, echo, rows, provider, out):
    table = rows(4).assign(date=["01/02/2026", "03/04/2026", "25/04/2026", "05/02/2026"])
    analysis = echo(group_by="date:month")
    provider.script = lambda request: {"echo": str(len(request.data))}
    on_dask(analysis, table, parts=2)
    same(pd.read_parquet(out), analysis.run(table))


def test_a_workers_checks_add_no_column(on_dask, client, analysis_of, rows, out, monkeypatch):
    stores = client.run(lambda: os.environ["ROWSIGHT_HOME"])
    monkeypatch.setenv("ROWSIGHT_HOME", next(iter(stores.values())))
    result = analysis_of().run(rows(8))
    result.review("mood", size=1).record(0, "bad")
    on_dask(analysis_of(), rows(8))
    columns = {tuple(pd.read_parquet(part)) for part in out.iterdir()}
    assert columns == {("row_number", *result.frame)}


def test_the_budget_holds_for_the_whole_cluster(on_dask, echo, rows, provider):
    analysis = echo(model=provider.model(prices=(100, 1)))
    provider.script = lambda request: completion('{"echo": "x"}', usage=(400, 10))
    with pytest.raises(toolkit.RunStopped, match="max_usd"):
        on_dask(analysis, rows(80), max_usd=1)
    assert 0 < len(provider.requests) * 0.04001 <= 1


def test_each_partition_keeps_to_its_part_of_the_rate_limit(on_dask, echo, rows, provider):
    arrivals = []

    def script(request):
        arrivals.append(time.monotonic())
        return Reply(completion('{"echo": "x"}').body, headers={"x-ratelimit-limit-requests": 2400})

    analysis = echo()
    provider.script = script
    on_dask(analysis, rows(100), parts=2)
    before_any_header = 8
    assert len(arrivals) - before_any_header <= 40 * (max(arrivals) - min(arrivals))


def test_no_key_is_in_what_travels(client, on_dask, echo, rows, out, monkeypatch):
    graphs, compute = [], client.compute

    def spy(work, **options):
        graphs.append(pickle.dumps([dict(part.dask) for part in work] if type(work) is list else 0))
        return compute(work, **options)

    monkeypatch.setattr(client, "compute", spy)
    on_dask(echo(), rows(4))
    assert b"Repeat the text" in graphs[-1]
    assert not any(KEY.encode() in graph for graph in graphs)
    with pytest.raises(toolkit.ToolkitError, match="api_key_env"):
        echo().run_on_dask(dd.from_pandas(rows(4), 1), out, client)


def test_other_peoples_files_are_left_alone(on_dask, echo, rows, out):
    out.mkdir()
    rows(3).to_parquet(out / "part-000000.parquet")
    with pytest.raises(toolkit.ToolkitError, match="not a Rowsight result"):
        on_dask(echo(), rows(4))
    assert len(pd.read_parquet(out)) == 3


@pytest.mark.long
def test_a_killed_worker_loses_no_row(on_dask, client, echo, rows, provider, out):
    worker = psutil.Process(next(iter(client.run(os.getpid).values())))
    provider.latency = 0.02

    def kill():
        until(lambda: len(provider.requests) > 90)
        worker.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    on_dask(echo(model=provider.model(concurrency=4)), rows(240), parts=8)
    killer.join()
    assert pd.read_parquet(out)["echo"].tolist() == rows(240)["text"].tolist()
    times = Counter(request.data["text"] for request in provider.requests)
    assert len({int(text.split()[1]) // 30 for text in times if times[text] > 1}) <= 1


def test_non_answers_are_counted_and_never_asked_about(on_dask, provider, out):
    table = pd.DataFrame({"text": ["Came late", "n/a", "Too dear", "idk"]})
    analysis = toolkit.Analysis(toolkit.Codebook(["late", "price"]), "text", model=provider.model())
    for _ in range(2):
        assert "2 of 4 rows done, 2 non-answers" in on_dask(analysis, table, parts=2).headline()
    assert pd.read_parquet(out)["status"].tolist() == ["done", "non-answer"] * 2
    assert len(provider.requests) == 2
