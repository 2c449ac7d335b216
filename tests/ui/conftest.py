import pytest

import toolkit
from tests.ui.panel import finish, sees, tick


@pytest.fixture
def bench_of(ambient):
    def make(table="data/reviews.xlsx"):
        bench = toolkit.workbench(table)
        sees(bench.data, "distinct")
        tick(bench.columns, "text")
        bench.question.load("sentiment")
        bench.model.place.value, bench.model.name.value = "endpoint", "gpt-4.1-mini"
        return bench

    return make


@pytest.fixture
def shops(bench_of, ambient, project):
    """A finished run of shops.csv, in which the heavy rows of the north are the negative ones."""
    rows = ["text,shop,town,w", "bad,north,a,3", "good,north,b,1", "well done,south,a,1"]
    (project / "shops.csv").write_text("\n".join(rows))
    moods = {"bad": "negative", "good": "positive", "well done": "positive"}
    ambient.script = lambda request: {"sentiment_label": moods[request.data["text"]]}
    bench = bench_of("shops.csv")
    bench.question.load("sentiment_only")
    bench.columns.keep_all.click()
    finish(bench, "start")
    sees(bench.report, "3 of 3 rows done")
    return bench
