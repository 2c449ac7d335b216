import json

import pandas as pd
import pytest

import toolkit
from tests.provider import completion, error

COUNT = toolkit.Preset(
    "Count.", {"rows": {"type": "integer", "merge": "sum"}, "note": {"type": "string"}}
)
TOO_LONG = error(400, "Too many tokens", code="context_length_exceeded")


@pytest.fixture
def counting(provider):
    provider.script = lambda request: {"rows": len(request.data), "note": "seen"}
    return lambda **settings: toolkit.Analysis(
        **{"preset": COUNT, "columns": "text", "group_by": "shop", "model": provider.model()}
        | settings
    )


def test_one_row_a_group_in_order_of_first_appearance(provider, counting, tmp_path):
    table = pd.DataFrame(
        {
            "id": range(7),
            "shop": [7, "b", " b ", None, "7", 7.0, "empty"],
            "text": ["a", "b", "c", "d", " ", "e", None],
        }
    )
    with pytest.warns(toolkit.ToolkitWarning, match="blank group key"):
        result = counting(passthrough=["id", "shop"]).run(table)
    frame = result.frame
    assert list(frame.columns[:4]) == ["group_number", "shop", "group_size", "rows"]
    assert frame.iloc[:, :3].to_numpy().tolist() == [
        [1, 7, 3],
        [2, "b", 2],
        [3, None, 1],
        [4, "empty", 1],
    ]
    assert frame["rows"].tolist() == [2, 2, 1, pd.NA]
    assert frame["status"][3] == "skipped"
    assert "no 'shop'" in frame["warnings"][2]
    raw = json.loads(result.to_json(tmp_path / "raw.json").read_bytes())["rows"]
    assert [(row["id"], row["group_number"], row["rows"]) for row in raw] == [
        *[(0, 1, 2), (1, 2, 2), (2, 2, 2), (3, 3, 1), (4, 1, 2), (5, 1, 2), (6, 4, None)]
    ]


def test_limit_counts_whole_groups_and_dates_are_bucketed(counting):
    dates = ["2026-01-05", "2026-02-01", "2026-03-01", "2026-01-31"]
    table = pd.DataFrame({"date": dates, "text": list("abcd")})
    frame = counting(group_by="date:month").run(table, limit=2).frame
    assert frame[["date:month", "rows"]].to_numpy().tolist() == [["2026-01", 2], ["2026-02", 1]]


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_too_large_a_group_is_not_sent(provider, counting):
    table = pd.DataFrame({"shop": list("aaab"), "text": list("wxyz")})
    frame = counting(max_group_rows=2).run(table).frame
    assert frame["status"].tolist() == ["error", "done"]
    assert "max_group_rows" in frame["error"][0]
    assert len(provider.requests) == 1


def test_an_overflowing_group_is_split_summed_by_us_and_cached(provider, counting, rows):
    analysis, seen = counting(), []

    def at_most_four(request):
        if len(request.data) > 4:
            return TOO_LONG
        seen.extend(row["text"] for row in request.data if "text" in row)
        return {"rows": len(request.data), "note": "seen"}  # wrong for a merge

    provider.script = at_most_four
    table = rows(50).assign(shop="a")
    row = analysis.run(table).frame.iloc[0]
    assert row["rows"] == 50
    assert "16 parts" in row["warnings"]
    assert sorted(seen) == sorted(table["text"])
    paid = len(provider.requests)
    assert analysis.run(table).frame.iloc[0].equals(row)
    assert analysis.estimate(table).requests == 0
    assert len(provider.requests) == paid


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_a_failed_part_fails_the_group_and_only_it_is_asked_again(provider, counting, rows):
    analysis, refusing = counting(), True

    def script(request):
        if len(request.data) > 2 and "text" in request.data[0]:
            return TOO_LONG
        if refusing and "row 7" in request.prompt:
            return completion(None, refusal="No.")
        return {"rows": len(request.data), "note": "seen"}

    provider.script = script
    table = rows(8).assign(shop="a")
    assert "refused" in analysis.run(table).frame["error"][0]
    refusing, provider.requests = False, []
    assert analysis.run(table).frame["rows"][0] == 8
    assert len(provider.requests) == 2


@pytest.mark.parametrize("context", [2048, 3000])
def test_a_prompt_cut_in_silence_is_split(provider, counting, context):
    analysis, seen = counting(), set()

    def ollama(request):
        tokens = len(request.prompt) // 4
        if tokens <= context:
            seen.update(row["text"] for row in request.data if "text" in row)
        answer = {"rows": len(request.data) if tokens <= context else 0, "note": "seen"}
        return completion(json.dumps(answer), usage=(min(tokens, context), 9))

    provider.script = ollama
    table = pd.DataFrame({"shop": "a", "text": [f"{n} " + "some words " * 20 for n in range(240)]})
    assert analysis.run(table).frame["rows"][0] == 240
    assert seen == set(table["text"])


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_a_sum_beyond_the_fields_range_is_an_error(provider, counting, rows):
    preset = toolkit.Preset("?", {"n": {"type": "integer", "max": 3, "merge": "sum"}})
    analysis = counting(preset=preset)
    provider.script = lambda request: TOO_LONG if len(request.data) > 2 else {"n": 2}
    assert "Adding up the parts" in analysis.run(rows(4).assign(shop="a")).frame["error"][0]
