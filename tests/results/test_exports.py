import datetime
import gzip
import json
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

import toolkit
from tests.provider import KEY, completion
from tests.results.conftest import answered, read
from toolkit.asking import Outcome
from toolkit.files import home
from toolkit.results import run_of

FIELDS = {
    "label": {"type": "enum", "values": ["good", "bad", "odd"], "nullable": True},
    "score": {"type": "number"},
    "tags": {"type": "array", "items": {"type": "enum", "values": ["x", "y"]}},
    "day": {"type": "date"},
    "note": {"type": "string"},
}
ANSWERS = {
    "sent-1": {"label": "good", "score": 1, "tags": ["x", "y", "x"]},
    "sent-2": {"label": "bad", "score": 2, "tags": ["x"]},
    "sent-3": {"label": None, "score": 6, "tags": []},
}


@pytest.fixture
def result(provider):
    def script(request):
        answer = ANSWERS.get(request.data["text"])
        rest = {"day": "2026-03-04", "note": "=1+1 <b>bold</b>"}
        return answer | rest if answer else completion(None, refusal="No.")

    provider.script = script
    table = pd.DataFrame(
        {
            "text": ["sent-1", "sent-1", "sent-2", "sent-3", "sent-4", None],
            "shop": ["a", "a ", "a", None, "c", "a"],
            "date": pd.to_datetime(["2026-01-01"] * 2 + ["2026-02-01"] * 4),
        }
    )
    preset = toolkit.Preset("Judge {row_json}", FIELDS)
    with pytest.warns(toolkit.ToolkitWarning):
        return toolkit.Analysis(preset, "text", ["shop", "date"], model=provider.model()).run(table)


def cells(sheet):
    return [[value for value in row if value is not None] for row in sheet.values]


def test_shares_count_the_done_rows(result):
    shares = result.shares("label")
    assert shares["count"].to_dict() == {"good": 2, "bad": 1, "odd": 0, "(unknown)": 1}
    assert shares.loc["good", ["share", "failed", "skipped"]].tolist() == [0.5, 1, 1]
    assert result.shares("tags")["share"].to_dict() == {"x": 0.75, "y": 0.5}


def test_shares_by_segment_lose_no_segment(result):
    shares = result.shares("label", by=["shop", "date:month"])
    assert shares.loc[("a", "2026-01", "good"), "share"] == 1
    assert shares.loc[("a", "2026-02", "bad"), ["share", "skipped"]].tolist() == [1, 1]
    assert shares.loc[("(blank)", "2026-02", "(unknown)"), "count"] == 1
    assert shares.loc[("c", "2026-02", "good"), "failed"] == 1
    assert pd.isna(shares.loc[("c", "2026-02", "good"), "share"])


def test_shares_name_what_is_unknown(result):
    with pytest.raises(toolkit.ToolkitError, match=r"answer field 'lable'\. Did you mean 'label'"):
        result.shares("lable")
    with pytest.raises(toolkit.ToolkitError, match="add it to passthrough"):
        result.shares("label", by="text")


def test_the_workbook_has_results_summary_and_run(result, tmp_path):
    book = openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx"))
    assert book.sheetnames == ["results", "summary", "run", "choices"]
    header, first, *_ = book["results"].values
    assert list(header) == ["row_number", *result.frame.columns]
    assert first[3:8] == ("good", 1, "x; y; x", datetime.datetime(2026, 3, 4), "=1+1 <b>bold</b>")
    assert book["results"]["H2"].data_type == "s"
    for line in (["Done", 4], ["Failed", 1], ["good", 2, 0.5], ["score", 4, 1, 2.5, 6]):
        assert line in cells(book["summary"])
    assert len(book["summary"]._charts) == 2
    run = dict(line for line in cells(book["run"]) if len(line) == 2)
    assert "Judge <data>{row_json}</data>" in run["Prompt"]
    assert (run["Model"], json.loads(run["EXPECTED_JSON"])) == ("mock", FIELDS)


def test_a_breakdown_has_shares_and_means(result, tmp_path):
    book = openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx", by="shop"))
    assert ["a", "label", "good", 2, 2 / 3, 0, 1, 0] in cells(book["breakdown"])
    assert ["a", "score", "(mean)", 3, 1.3333, 0, 1, 0] in cells(book["breakdown"])
    assert ["c", "score", "(mean)", 0, 1, 0, 0] in cells(book["breakdown"])


def test_the_raw_json_has_every_row(result, tmp_path):
    raw = json.loads(result.to_json(tmp_path / "raw.json").read_bytes())
    assert list(raw) == ["metadata", "rows"]
    assert [row["status"] for row in raw["rows"]] == ["done"] * 4 + ["error", "skipped"]
    assert raw["rows"][0]["tags"] == ["x", "y", "x"]
    assert (raw["rows"][0]["date"], raw["rows"][5]["score"]) == ("2026-01-01", None)


def test_no_export_or_saved_run_holds_a_key_or_unkept_text(result, tmp_path):
    book = openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx"))
    (saved,) = (home() / "runs").iterdir()
    raw = result.to_json(tmp_path / "raw.json").read_bytes()
    for text in map(
        str, ([cells(sheet) for sheet in book], raw, gzip.decompress(saved.read_bytes()))
    ):
        assert KEY not in text
        assert "sent-" not in text


def test_a_sorted_frame_is_exported_with_its_own_row_numbers(result, tmp_path):
    result.frame = result.frame.sort_values("score", ascending=False)
    first = json.loads(result.to_json(tmp_path / "raw.json").read_bytes())["rows"][0]
    assert (first["row_number"], first["score"]) == (4, 6)


def test_the_input_is_never_overwritten(echo, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows(2).to_excel("in.xlsx", index=False, engine="openpyxl")
    result = echo().run("in.xlsx")
    monkeypatch.chdir(tmp_path.parent)
    for export in (result.to_excel, toolkit.open_run(result.run_id).to_json):
        with pytest.raises(toolkit.ToolkitError, match="is the input file"):
            export(tmp_path / "in.xlsx")


def test_a_result_shows_itself_with_text_as_text(result):
    html = result._repr_html_()
    assert "4 of 6 rows done, 1 failed, 1 skipped as blank" in html
    assert "The model refused" in html
    assert "&lt;b&gt;bold" in html
    assert "<b>" not in html


@pytest.mark.parametrize("index", [range(6), range(100, 106)])
def test_a_frame_that_lost_its_index_is_not_exported_wrongly(result, tmp_path, index):
    result.frame = result.frame[::-1].set_axis(index)
    with pytest.raises(toolkit.ToolkitError, match="cannot be matched"):
        result.to_excel(tmp_path / "out.xlsx")


def test_each_code_can_have_a_column_of_ones(result, tmp_path):
    result.correct("tags", {4: "Y"})
    rows = read(result.to_excel(tmp_path / "out.xlsx", indicators=True))
    assert rows["tags=y"].fillna(-1).tolist() == [1, 1, 0, 1, -1, -1]
    assert rows["label=bad"].sum() == 1


def test_chosen_rows_are_exported_alone(result, tmp_path):
    rows = read(result.to_excel(tmp_path / "out.xlsx", rows=[3, 5]))
    assert rows["status"].tolist() == ["done", "error"]


@pytest.mark.parametrize("kind", ["excel", "csv", "json"])
def test_only_an_unchanged_export_is_replaced_and_only_by_a_finished_run(result, tmp_path, kind):
    def export(result):
        return getattr(result, f"to_{kind}")(tmp_path / f"out.{kind.replace('excel', 'xlsx')}")

    export(result)
    good = export(result).read_bytes()
    assert len([*tmp_path.iterdir()]) == 1
    stopped = replace(run_of(result), about=replace(result.about, stopped="Out of budget."))
    with pytest.warns(toolkit.ToolkitWarning, match=r"out\.old-1"):
        path = export(toolkit.Result(stopped))
    path.write_bytes(b"mine")
    with pytest.warns(toolkit.ToolkitWarning, match=r"out\.old-2"):
        export(result)
    assert [old.read_bytes() for old in sorted(tmp_path.glob("*.old-*"))] == [good, b"mine"]


def test_what_a_reader_must_know_is_in_every_report(table, tmp_path):
    book = openpyxl.Workbook()
    header = [["V1", "text", "shop"], ["ResponseID", "Why that score?", "Which shop?"]]
    for row in [*header, *([f"R_{n}", *r] for n, r in enumerate(table[["text", "shop"]].values))]:
        book.active.append(row)
    book.active.row_dimensions[5].hidden = book.active.row_dimensions[6].hidden = True
    book.save(path := tmp_path / "in.xlsx")
    with pytest.warns(toolkit.ToolkitWarning):
        result = answered(path, notes=["Packing had only free text."])
    run_of(result).usage = replace(result.usage, cost_usd=1.5, assumed_prices=True)
    sheets = [*map(cells, openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx")))]
    for report in (str(sheets), result._repr_html_(), result.findings("shop")._repr_html_()):
        for words in ("2 hidden rows", "only free text", "at assumed prices", "Why that score?"):
            assert words in report
    assert "Which shop?" in result.crosstab("mood", "shop")._repr_html_()


def test_final_answers_are_added_to_the_users_own_rows(table, tmp_path):
    table.to_excel(path := tmp_path / "in.xlsx", index=False, startrow=2)
    result = answered(path)
    result.correct("mood", {12: "mixed"})
    copy = read(result.add_to(path, tmp_path / "out.xlsx", prefix="q1 "), header=2)
    assert copy["q1 mood"].tolist() == result.final["mood"].tolist()
    assert copy["q1 mood"][8] == "mixed"
    table[::-1].replace("good review 0", "new").to_excel(path, index=False)
    with pytest.warns(toolkit.ToolkitWarning, match="are left blank: 1"):
        moved = read(result.add_to(path, tmp_path / "moved.xlsx"))
    assert moved["mood"].fillna("").tolist() == [*copy["q1 mood"][:0:-1], ""]
    table.assign(text=table["text"] + "!").to_excel(path, index=False)
    with pytest.raises(toolkit.ToolkitError, match="does not hold the rows"):
        result.add_to(path, tmp_path / "other.xlsx")


def test_a_failed_run_keeps_last_nights_copy_of_the_users_file(table, tmp_path):
    table.to_csv(path := tmp_path / "in.csv", index=False)
    good = answered(path).add_to(path, tmp_path / "out.csv").read_bytes()
    with pytest.warns(toolkit.ToolkitWarning, match=r"out\.old-1"):
        answered(path, lambda text: Outcome(None, error="No.")).add_to(path, tmp_path / "out.csv")
    assert (tmp_path / "out.old-1.csv").read_bytes() == good


def test_weights_reach_the_summary_and_the_breakdown(result, tmp_path):
    result.frame["w"] = [1, 1, 6, 2, 1, 1]
    book = openpyxl.load_workbook(result.to_excel(tmp_path / "out.xlsx", by="shop", weight="w"))
    assert ["bad", 1, pytest.approx(0.6)] in cells(book["summary"])
    assert ["score", 4, 1, 2.6, 6] in cells(book["summary"])
    assert ["a", "score", "(mean)", 3, 1.75, 0, 1, 0] in cells(book["breakdown"])


def test_where_narrows_the_figures_and_leaves_every_row(result, tmp_path):
    path = result.to_excel(tmp_path / "out.xlsx", by="shop", where={"shop": "a"})
    book = openpyxl.load_workbook(path)
    assert ["score", 3, 1, 1.3333, 2] in cells(book["summary"])
    assert ["Shares and means count", "only where shop is a"] in cells(book["summary"])
    assert {line[0] for line in cells(book["breakdown"])[1:]} == {"a"}
    assert book["results"].max_row == len(result.frame) + 1
