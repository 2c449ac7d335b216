"""How stored-0.1.0.zip was made: `python -m tests.release.make`, with Rowsight 0.1.0.

The archive stands for what users have on their disks, so it is never made again. A later release
that adds a format adds an archive of its own.
"""

import json
import os
import shutil
import sys
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

import toolkit
from tests.models.batch_api import BatchApi
from tests.provider import Provider, Reply, error
from tests.release import examples
from toolkit.models.local import Server

FOLDER = Path("/tmp/example")
FILES = {
    "weights.gguf": "Only the digest of this file matters.",
    "counts/indicators.yaml": """
connections: {dw: {schema: staging}, ind: {schema: marts}}
origins:
  reviews: {table: fct_reviews, connection: dw, periods_required: 2}
  shops: {table: lkp_shops, connection: dw, max_days_since_update: 30}
output: ind
indicators: {volume: {sql: volume.sql}}
""",
    "counts/volume.sql": "SELECT region, count(*) AS n FROM pre_stage.reviews\n"
    "JOIN pre_stage.shops USING (shop) WHERE period = :period GROUP BY 1 ORDER BY 1\n",
    "library/shops.csv": "shop,region\nnorth,hills\nsouth,coast\n",
    "library/sources/files.yaml": "format: 1\ntype: file\nroot: .\n",
    "library/steps/read.yaml": "format: 1\nsource: files\nsource_function: read\n"
    "input_parameters: {}\nquery: {path: shops.csv}\n",
    "library/scenarios/shops.yaml": "format: 1\n"
    "steps: [{step_name: read, data_name: shops, show: true}]\n",
}


def answer(request):
    if "Count." in request.prompt:
        if len(request.data) > 4:
            return error(400, "Too long for the context length.", code="context_length_exceeded")
        return {"rows": len(request.data), "note": "seen"}
    if "Read the ticket" in request.prompt and request.data["stars"] is None:
        fields = {"order": {"number": None}, "items": [], "refund": None, "urgent": False}
        return fields | {"итог": "Größe", "unasked": 1}
    if "refused number 1" in request.prompt:
        return error(400, "This row is refused.")
    if "Judge the" in request.prompt:
        return {"mood": "bad" if "bad" in request.data["text"] else "good"}
    return None


def embeddings(request):
    vectors = [[1, len(text) / 1000, 0.5] for text in request.body["input"]]
    return Reply({"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)]})


def described(result):
    about = {"run_id": result.run_id, "counts": result.counts, "requests": result.usage.requests}
    return about | {"frame": examples.plain(result.frame)}


def review(result):
    drawn = result.review("mood", size=50, seed=3)
    for number in range(45):
        drawn.record(number, drawn.item(number).cells["text"].split()[0])
    items = [drawn.item(number) for number in range(50)]
    return {
        "items": [[item.row_number, item.checked] for item in items],
        "accuracy": result.evaluate("mood").accuracy,
    }


def submit_batch(provider):
    """Leave a batch at the provider, as a killed kernel does, and note how it will end."""
    api = BatchApi(provider)
    api.held = True
    examples.mood().start(examples.table(4, "batch"), batch=True)
    time.sleep(5)
    (batch,) = api.batches.values()
    return {"batch": batch | api._ending(api._lines(batch)), "files": api.files}


def publish():
    project = toolkit.indicators.load("counts/indicators.yaml")
    loaded_at = datetime(2026, 3, 1, 9)
    project.publish(pd.read_csv("library/shops.csv"), "shops", loaded_at=loaded_at)
    project.publish(examples.table(8), "reviews", period_from="date", loaded_at=loaded_at)
    project.run("202602", today=loaded_at.date())
    return examples.plain(project.quality())


def store_everything(provider):
    results = {name: examples.run(name) for name in examples.RUNS}
    results["failed_row"] = examples.mood().run(examples.table(3, "refused"))
    expected = {"runs": {name: described(result) for name, result in results.items()}}
    expected["review"] = review(results["reviewed"])
    results["nested"].to_json("raw.json")
    examples.nested().save("analysis.json")
    examples.mood(cascade=toolkit.Cascade(agreement=0.9)).save("cascade.json")
    examples.reusing("ngrams").save("semantic.json")
    toolkit.Analysis("survey_coding", ["text"], model=examples.model()).save("survey.json")
    expected["survey"] = described(toolkit.Analysis.load("survey.json").run(examples.table(2)))
    examples.preset(examples.MOOD).save("presets/mood.yaml")
    examples.nested().preset.save("presets/nested.json")
    examples.run_on_dask("parts")
    expected["parts"] = examples.plain(pd.read_parquet("parts"))
    expected["quality"] = publish()
    toolkit.store.cap(500)
    return expected | submit_batch(provider)


def main(version, store):
    archive = Path(__file__).with_name(f"stored-{version}.zip").resolve()
    if toolkit.__version__ != version or archive.exists():
        sys.exit(f"{archive.name} is made once, by Rowsight {version}.")
    FOLDER.mkdir()
    provider, patch = Provider(), pytest.MonkeyPatch()
    provider.script, provider.routes["/v1/embeddings"] = answer, embeddings
    examples.divert(patch, urlsplit(provider.url).port)
    patch.chdir(FOLDER)
    patch.setenv("ROWSIGHT_HOME", str(FOLDER / "home"))
    patch.setattr("platformdirs.user_cache_path", lambda *_, **__: FOLDER / "cache")
    patch.setattr("toolkit.models.local.serve", lambda name: Server(provider.url, "none"))
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    expected = store(provider)
    Path("expected.json").write_text(json.dumps(expected, indent=1), encoding="utf-8")
    shutil.make_archive(archive.with_suffix(""), "zip", FOLDER)
    os._exit(0)  # without ending the batch's job


if __name__ == "__main__":
    main("0.1.0", store_everything)
