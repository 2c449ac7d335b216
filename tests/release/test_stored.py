"""What users stored with any release opens whole, and is not paid for again."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pyarrow.parquet as pq
import pytest

import toolkit
from tests.provider import Reply, error
from tests.release import examples
from tests.release.archives import DIGESTS, archive_of, assert_holds

pytestmark = pytest.mark.usefixtures("stored")


@pytest.fixture(params=DIGESTS)
def release(request):
    return request.param


def exported(result):
    return pd.read_excel(result.to_excel(f"{result.run_id}.xlsx"), "results", engine="openpyxl")


def empty_the_cache():
    shutil.rmtree("home/answers")


def fingerprints(folder):
    parts = sorted(Path(folder).glob("part-*.parquet"))
    return [json.loads(pq.read_metadata(p).metadata[b"rowsight"])["fingerprint"] for p in parts]


def test_the_archive_is_the_one_that_the_release_made(release):
    assert hashlib.sha256(archive_of(release).read_bytes()).hexdigest()[:16] == DIGESTS[release]


@pytest.mark.parametrize("name", examples.RUNS)
def test_a_rerun_is_free_and_the_same(name, stored, no_call):
    assert_holds(examples.run(name).frame, stored["runs"][name]["frame"])


def test_a_new_answer_is_stored_under_the_same_key(provider):
    empty_the_cache()
    examples.mood().run(examples.table(1))
    with closing(sqlite3.connect("home/answers/cache.db")) as cache:
        keys = [key for (key,) in cache.execute("SELECT key FROM Cache")]
    assert "2efb488c096c2adf67858b83c80336cd57d7d1c047ed49e49105a7bcf29b3a82" in keys


def test_other_weights_do_not_get_the_embedded_models_answers(no_call):
    analysis, rows = examples.RUNS["local_file"]()
    assert analysis.estimate(rows).requests == 0
    Path("weights.gguf").write_text("Other weights.", encoding="utf-8")
    assert analysis.estimate(rows).requests == 2


def test_stored_vectors_are_not_bought_again(provider):
    embedded = []
    provider.script = lambda request: {"mood": "good"}
    provider.routes["/v1/embeddings"] = lambda request: embedded.append(request) or error(401, "No")
    empty_the_cache()
    assert examples.run("endpoint_embeddings").counts["done"] == 30
    assert not embedded


def test_every_run_is_listed_opens_and_exports(stored, no_call):
    runs = [*stored["runs"].values(), stored["survey"], *stored.get("coded", {}).values()]
    assert set(toolkit.history()["run_id"]) == {run["run_id"] for run in runs}
    for run in runs:
        result = toolkit.open_run(run["run_id"])
        assert_holds(result.frame, run["frame"])
        assert run["counts"].items() <= result.counts.items()
        assert result.usage.requests == run["requests"]
        assert len(exported(result)) == len(result.frame)


def test_the_draw_and_its_checks_are_kept(stored, no_call):
    review = examples.run("reviewed").review("mood", size=50, seed=3)
    items = [review.item(number) for number in range(50)]
    assert [[item.row_number, item.checked] for item in items] == stored["review"]["items"]


@pytest.mark.parametrize("reopened", [True, False])
def test_the_checks_still_count_as_a_random_sample(reopened, stored, no_call):
    run_id = stored["runs"]["reviewed"]["run_id"]
    result = toolkit.open_run(run_id) if reopened else examples.run("reviewed")
    assert result.evaluate("mood").accuracy == pytest.approx(stored["review"]["accuracy"])
    shares = result.shares("mood")  # the model never said "mixed", which a third of the rows are
    assert ((shares["low"] < 1 / 3) & (shares["high"] > 1 / 3)).tolist() == [True] * 3
    checks = exported(result).set_index("row_number")["mood.checked"]
    assert checks.dropna().to_dict() == dict(stored["review"]["items"][:45])


def test_a_submitted_batch_is_collected_and_not_sent_again(provider, stored):
    sent = []

    def finished(request):
        path = urlsplit(request.path).path.split("/")
        if request.method == "POST":
            sent.append(request.path)
            return error(401, "This was paid for already.")
        if path[-1] == "content":
            return Reply(stored["files"][path[-2]])
        return Reply(stored["batch"] if path[-1] != "batches" else {"data": [stored["batch"]]})

    provider.routes = {"": finished}
    rows = examples.table(4, "batch")
    for batch in (True, False):
        answers = examples.mood().run(rows, batch=batch).frame["mood"]
        assert answers.tolist() == ["bad", "good", "good", "bad"]
    assert not sent


def test_saved_analyses_ask_the_same_questions(stored, no_call):
    for file, rows, run in [
        ("analysis.json", examples.awkward(), stored["runs"]["nested"]),
        ("semantic.json", examples.lookalikes(), stored["runs"]["ngram_embeddings"]),
        ("survey.json", examples.table(2), stored["survey"]),
    ]:
        assert_holds(toolkit.Analysis.load(file).run(rows).frame, run["frame"])
    assert toolkit.Analysis.load("cascade.json").cascade == toolkit.Cascade(agreement=0.9)


def test_saved_presets_ask_the_same_questions(no_call):
    analysis = toolkit.Analysis("mood", ["text"], model=examples.model())
    assert analysis.run(examples.table(60)).counts["done"] == 60
    loaded = toolkit.Analysis("presets/nested.json", ["text"], model=examples.model())
    written = toolkit.Analysis(examples.nested().preset, ["text"], model=examples.model())
    assert str(loaded.preview(examples.table(1))) == str(written.preview(examples.table(1)))


def test_the_raw_json_keeps_its_rows(stored):
    result = toolkit.open_run(stored["runs"]["nested"]["run_id"])
    old, new = (json.loads(Path(f).read_bytes()) for f in ("raw.json", result.to_json("new.json")))
    assert old["metadata"].keys() <= new["metadata"].keys()
    for before, now in zip(old["rows"], new["rows"], strict=True):
        assert before.items() <= now.items()


def test_dask_parts_are_kept_without_the_cache(stored, no_call):
    empty_the_cache()
    assert examples.run_on_dask("parts").counts["done"] == 6
    assert_holds(pd.read_parquet("parts"), stored["parts"])


def test_new_dask_parts_have_the_same_fingerprints(no_call):
    examples.run_on_dask("again")
    assert fingerprints("again") == fingerprints("parts")
    assert fingerprints("again")[0][:16] == "77c29ebc1f8cc624"


def test_the_ledger_and_the_quality_log_are_read(stored):
    project = toolkit.indicators.load("counts/indicators.yaml")
    assert_holds(project.quality(), stored["quality"])
    assert not project.publish(examples.table(8), "reviews", period_from="date")["changed"].any()
    assert project.run("202602", today=date(2026, 3, 1))["status"].tolist() == ["already_done"]
    assert project.read("volume")["n"].tolist() == [3, 2]


def test_scenario_files_run():
    run = toolkit.scenarios.load("library").run("shops", {})
    assert run.frames["shops"]["region"].tolist() == ["hills", "coast"]


def test_the_cap_is_kept():
    assert "500 MB" in str(toolkit.store.size())
