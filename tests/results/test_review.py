import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import toolkit
from tests.results.conftest import answered, check
from toolkit import ToolkitError, ToolkitWarning
from toolkit.results import run_of


def texts(review):
    return [review.item(number).cells["text"] for number in range(len(review))]


def test_the_sample_is_seeded_and_grows_in_place(result, table):
    drawn = texts(result.review("mood", size=20))
    assert len(set(drawn)) == 20
    assert drawn == texts(result.review("mood", size=30))[:20]
    assert drawn != texts(result.review("mood", size=20, seed=1))
    assert sorted(texts(result.review("mood", size=999))) == sorted(table["text"])


def test_every_row_is_as_likely_to_be_drawn_even_among_duplicates(analysis_of, biased):
    result = analysis_of().run(pd.DataFrame({"text": ["good"] * 15 + [*"abcde"]}))
    drawn = [result.review("mood", size=1, seed=seed).item(0) for seed in range(200)]
    assert len({item.row_number for item in drawn}) == 20
    assert 130 < sum(item.cells["text"] == "good" for item in drawn) < 170


def test_checks_are_recorded_changed_and_withdrawn(result, table):
    review = result.review("mood", size=2)
    item = review.item(0)
    assert item.cells == {"text": table["text"][item.row_number - 1]}
    assert (item.answer, item.checked) == (result.frame["mood"][item.row_number - 1], None)
    review.record(0, "good")
    review.record(0, " Mixed")
    with pytest.raises(ToolkitError, match="Did you mean 'good'"):
        review.record(0, "god")
    assert (review.item(0).checked, review.next_unchecked(), review.checked) == ("mixed", 1, 1)
    review.record(1, "bad")
    assert review.next_unchecked() is None
    review.record(0, None)
    assert review.next_unchecked() == 0


def test_checks_survive_a_rerun_on_a_resorted_file_and_a_reopening(analysis_of, table, biased):
    first = analysis_of(columns=["text", "shop"]).run(table)
    drawn = texts(check(first.review("mood", size=30)))
    resorted = table.sort_values("text", ignore_index=True)
    again = analysis_of(columns=["shop", "text"]).run(resorted)
    for result in (again, toolkit.open_run(first.run_id)):
        pd.testing.assert_frame_equal(result.shares("mood"), first.shares("mood"))
        assert result.evaluate("mood").checked == 30
    assert texts(again.review("mood", size=30)) == drawn
    with pytest.raises(ToolkitError, match="does not hold the cells"):
        toolkit.open_run(first.run_id).review("mood")


def test_exports_mark_checks_beside_the_models_answer(result, table, tmp_path):
    drawn = texts(check(result.review("mood", size=60)))
    book = pd.read_excel(result.to_excel(tmp_path / "out.xlsx"), sheet_name=None, engine="openpyxl")
    rows = book["results"]
    assert list(rows)[2:6] == ["mood", "mood.checked", "mood.review", "mood.final"]
    assert rows["mood"].tolist() == result.frame["mood"].tolist()
    seen = table["text"].isin(drawn)
    assert rows["mood.checked"].dropna().to_dict() == table["truth"][seen].to_dict()
    assert (rows["mood.review"] == "corrected").equals(seen & (table["truth"] == "mixed"))
    mixed = next(row for row in book["summary"].to_numpy().tolist() if row[0] == "mixed")
    assert mixed[3:6] == pytest.approx(result.shares("mood").iloc[2, :3].tolist())
    raw = json.loads(result.to_json(tmp_path / "raw.json").read_text(encoding="utf-8"))
    assert sum(row["mood.review"] is not None for row in raw["rows"]) == 60
    scores = result.evaluate("mood")
    figures = [60, scores.accuracy, scores.low, scores.high, scores.kappa, scores.f1]
    figures += [scores.f1_low, scores.f1_high]
    assert list(raw["metadata"]["accuracy"]["mood"].values()) == figures
    line = next(row for row in book["summary"].to_numpy().tolist() if row[:2] == ["mood", 60])
    assert line[1:7] == pytest.approx(figures[:6], abs=1e-4)
    assert "corrected by 60 checks" in result._repr_html_()


def test_picked_rows_do_not_count_as_a_random_sample(result):
    review = check(result.review("mood", size=30), [0, 1, 2, 7, 9])
    with pytest.warns(ToolkitWarning, match=f"row {review.item(3).row_number} was drawn before"):
        assert result.evaluate("mood").checked == 3


def test_a_reopened_run_is_reviewed_from_its_kept_columns_or_its_file(table, tmp_path):
    table.to_csv(path := tmp_path / "in.csv", index=False)
    kept, unkept = answered(table, passthrough=["text"]), answered(path)
    for result in (kept, unkept):
        assert texts(toolkit.open_run(result.run_id).review("mood")) == texts(kept.review("mood"))
    table.assign(text=table["text"] + "!").to_csv(path, index=False)
    with pytest.raises(ToolkitError, match="its file has changed"):
        toolkit.open_run(unkept.run_id).review("mood")


def test_booleans_nulls_and_groups_can_be_reviewed(analysis_of, table, provider):
    provider.script = lambda request: {"late": False}
    fields = {"late": {"type": "boolean", "nullable": True}}
    result = analysis_of(fields, group_by="shop").run(table)
    review = result.review("late")
    assert review.values == [True, False, "(unknown)"]
    assert len(review.item(0).cells["text"]) == 100
    review.record(0, False)
    review.record(1, "(unknown)")
    assert result.shares("late")["share"].tolist() == [0, 0.5, 0.5]


def test_reviews_outlive_pruning_and_carry_a_format(result):
    check(result.review("mood", size=5))
    toolkit.store.prune(max_mb=0)
    assert result.evaluate("mood").checked == 5
    with closing(sqlite3.connect(run_of(result).store.folder / "reviews.sqlite")) as db:
        db.execute("PRAGMA user_version = 5")
    with pytest.raises(ToolkitError, match="Upgrade Rowsight"):
        result.review("mood")


def test_bad_requests_are_explained(result, analysis_of, table, provider):
    with pytest.raises(ToolkitError, match="size must be"):
        result.review("mood", size=0)
    with pytest.raises(ToolkitError, match="items 0 to 4"):
        result.review("mood", size=5).item(5)
    provider.script = lambda request: None
    with pytest.raises(ToolkitError, match="Only enum and boolean"):
        analysis_of({"gist": {"type": "string"}}).run(table, limit=1).review("gist")
