"""With a codebook, rows such as "n/a" get no code, cost no call and leave the base."""

import json

import openpyxl
import pandas as pd
import pytest

import toolkit
from tests.echo import until

BOOK = toolkit.Codebook({"delivery": "Late or lost parcels", "price": "Too expensive"})
ANSWERS = ["The parcel came late", "Nothing arrived", "Far too expensive", "The parcel was lost"]
TABLE = pd.DataFrame(
    {"text": [*ANSWERS, "n/a", "Nothing.", "n/a", "Keine Ahnung", None], "shop": [*"ababbbbbb"]}
)


@pytest.fixture
def coding(provider):
    provider.script = lambda r: {"code": "price" if "expensive" in r.data["text"] else "delivery"}

    def make(preset=BOOK, columns="text", **settings):
        settings = {"model": provider.model(prices=(1, 1))} | settings
        return toolkit.Analysis(preset, columns, ["text", "shop"], **settings)

    return make


def test_they_get_no_code_cost_no_call_and_leave_the_base(coding, provider):
    estimate, job = coding().estimate(TABLE), coding().start(TABLE)
    result = job.result()
    assert (estimate.requests, estimate.non_answers, len(provider.requests)) == (4, 4, 4)
    assert (job.progress.non_answers, job.progress.pending, job.progress.failed) == (4, 0, 0)
    assert result.frame["status"].tolist() == [*["done"] * 4, *["non-answer"] * 4, "skipped"]
    assert result.frame["code"][4:].isna().all()
    assert result.shares("code").loc["delivery", ["share", "non_answers"]].tolist() == [0.75, 4]
    assert "4 of 9 rows done, 4 non-answers, 1 skipped" in repr(result)
    assert coding().preview(TABLE, 4) == []
    assert toolkit.open_run(result.run_id).counts == result.counts


def test_the_matcher_leaves_them_out_too(coding):
    frame = coding(model="local:match").run(TABLE).frame
    assert frame["status"].tolist()[:8] == ["done"] * 4 + ["non-answer"] * 4


@pytest.mark.parametrize(
    "shortcut",
    [
        {"pack": toolkit.Packing()},
        {"cascade": toolkit.Cascade(embeddings="ngrams")},
        {"semantic_cache": toolkit.SemanticCache(embeddings="ngrams")},
    ],
)
def test_no_shortcut_sends_or_codes_them(coding, provider, rows, shortcut):
    def script(request):
        if isinstance(request.data, dict):
            return {"code": "price"}
        return {"answers": [{"id": e["id"], "answer": {"code": "price"}} for e in request.data]}

    provider.script = script
    table = pd.concat([rows(150).assign(shop="a"), TABLE], ignore_index=True)
    counts = coding(**shortcut).run(table).counts
    assert (counts["done"], counts["non-answer"]) == (154, 4)
    assert not any("Keine Ahnung" in request.prompt for request in provider.requests)


def test_they_have_a_line_in_every_export(coding, tmp_path):
    result = coding().run(TABLE)
    workbook = openpyxl.load_workbook(result.to_excel(tmp_path / "a.xlsx", by="shop"))
    lines = [row[:2] for row in workbook["summary"].values]
    assert ("Non-answers (left out of shares)", 4) in lines
    assert "non_answers" in next(workbook["breakdown"].values)
    exported = json.loads(result.to_json(tmp_path / "a.json").read_bytes())
    assert exported["metadata"]["counts"]["non-answer"] == 4
    brief = result.findings().to_html(tmp_path / "a.html").read_text(encoding="utf-8")
    assert "4 rows are non-answers" in brief


def test_a_corrected_one_counts_as_an_answer_in_later_runs_too(coding):
    coding().run(TABLE).correct("code", {6: "price"})
    result = coding().run(TABLE)
    assert result.shares("code").loc["price", ["share", "non_answers"]].tolist() == [0.4, 3]
    assert "5 of 9 rows done, 3 non-answers" in repr(result)
    result.correct("code", {6: None})
    assert result.shares("code")["share"]["price"] == 0.25


def test_a_row_with_an_answer_in_any_sent_column_is_coded(coding):
    table = pd.DataFrame(
        {"text": "n/a", "more": ["Came late", "none", None], "stars": 5, "shop": "a"}
    )
    frame = coding(columns=["text", "more", "stars"]).run(table).frame
    assert frame["status"].tolist() == ["done", "non-answer", "non-answer"]


@pytest.mark.parametrize("preset", ["sentiment_only", toolkit.Codebook(["price", "Don't know"])])
def test_other_presets_and_books_with_a_code_for_them_ask_about_them(coding, provider, preset):
    provider.script = lambda request: None
    assert coding(preset).run(TABLE).counts == {"done": 8, "error": 0, "skipped": 1, "pending": 0}


def test_a_segment_that_answers_less_often_does_not_differ(coding):
    answers = [f"{text}, order {number}" for number in range(50) for text in ANSWERS]
    table = pd.DataFrame({"text": answers * 2 + ["n/a"] * 200, "shop": ["a"] * 200 + ["b"] * 400})
    shares = coding().run(table).shares("code", by="shop")["share"]
    assert shares["a"].tolist() == shares["b"].tolist()


@pytest.mark.parametrize("layout", [{}, {"several": True}, {"tone": True, "quotes": True}])
def test_the_workbench_lists_them_and_corrects_one(coding, provider, layout):
    provider.script = lambda request: None
    result = coding(BOOK.preset(**layout)).run(TABLE)
    (field,), rows = result.analysis.preset.schema.columns, toolkit.ui.Report(result).rows
    until(lambda: "non-answer (4)" in dict(rows.status.options))
    rows.status.value = "non-answer"
    until(lambda: "Keine Ahnung" in rows.lines.html and "parcel" not in rows.lines.html)
    rows.lines.act("open", 5)
    action = "toggle" if layout else "correct"
    assert f'"{action}", 5' in rows.lines.html
    rows.lines.act(action, 5, field, "price")
    rows.lines.act("open", 5)
    assert "corrected; it was nothing" in rows.lines.html
    assert "5 of 9 rows done, 3 non-answers" in repr(result)
