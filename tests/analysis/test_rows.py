import asyncio
import datetime

import pandas as pd
import pytest

import toolkit
from tests.provider import error


def test_the_frame_keeps_the_index_and_order_and_sends_duplicates_once(provider, echo):
    table = pd.DataFrame({"id": [1, 2, 3, 4], "text": ["b", "a", "b", "c"]}, index=[9, 9, 2, 5])
    frame = echo(passthrough=["id"]).run(table).frame
    assert list(frame.columns) == ["id", "echo", "status", "warnings", "error"]
    assert frame.index.tolist() == [9, 9, 2, 5]
    assert frame["echo"].tolist() == ["b", "a", "b", "c"]
    assert len(provider.requests) == 3


def test_blank_rows_are_skipped_and_lookalikes_are_text(provider, echo):
    table = pd.DataFrame({"text": [None, " \n", float("nan"), "None", "NA", "-", 0, False]})
    assert echo().run(table).frame["status"].tolist() == ["skipped"] * 3 + ["done"] * 5
    assert len(provider.requests) == 5


def test_only_the_chosen_cells_are_sent_as_typed(provider, echo):
    table = pd.DataFrame(
        {"text": ["Привет {row_number}", "x"], "stars": [5, None], "secret": ["s3cret", "s3cret"]}
    )
    echo(columns=["TEXT ", "stars"], passthrough="secret").run(table)
    prompts = "".join(request.prompt for request in provider.requests)
    assert '{"text": "Привет {row_number}", "stars": 5}' in prompts
    assert '{"text": "x", "stars": null}' in prompts
    assert "s3cret" not in prompts


@pytest.mark.parametrize(("name", "numbers"), [("row_number", [7, 12]), (None, [1, 2])])
def test_the_row_number_is_the_sheets_or_else_the_position(provider, name, numbers):
    preset = toolkit.Preset("#{row_number}# {row_json}", {"n": {"type": "integer"}})
    provider.script = lambda request: {"n": int(request.prompt.split("#")[1])}
    table = pd.DataFrame({"text": ["same", "same"]}, pd.Index([7, 12], name=name))
    result = toolkit.Analysis(preset, "text", model=provider.model()).run(table)
    assert result.frame["n"].tolist() == numbers
    assert result.numbered()["row_number"].tolist() == numbers


def test_clashing_names_give_way(provider):
    preset = toolkit.Preset("?", {"status": {"type": "boolean"}, "id": {"type": "boolean"}})
    table = pd.DataFrame({"status": ["open"], "id": [1], "source.id": [2], "row_number": [3]})
    result = toolkit.Analysis(preset, "id", list(table), model=provider.model()).run(table)
    assert list(result.frame.columns) == [
        *["source.status", "source.source.id", "source.id", "source.row_number"],
        *["answer.status", "id", "status", "warnings", "error"],
    ]
    assert result.frame.iloc[0, :4].tolist() == ["open", 1, 2, 3]
    assert result.shares("status", by="status").index[0] == ("open", True)


def test_answers_keep_their_types_beside_missing_ones(provider):
    fields = {
        "count": {"type": "integer"},
        "huge": {"type": "integer"},
        "flag": {"type": "boolean"},
        "tags": {"type": "array"},
        "who": {"type": "object", "properties": {"name": {"type": "string", "nullable": True}}},
    }
    answer = {"count": 2**62 + 1, "huge": 2**70, "flag": True, "tags": ["a"], "who": {"name": None}}
    provider.script = lambda request: answer
    analysis = toolkit.Analysis(toolkit.Preset("?", fields), "text", model=provider.model())
    frame = analysis.run(pd.DataFrame({"text": ["a", None]})).frame
    assert frame.iloc[0, :4].tolist() == [2**62 + 1, 2**70, True, ["a"]]
    assert frame["who.name"].isna().all()
    assert frame.iloc[1, :5].isna().all()


def test_passthrough_columns_come_back_unchanged(echo):
    table = pd.DataFrame(
        {
            "text": pd.Series(["a", "b"], dtype=object),
            "mixed": ["007", datetime.date(2026, 1, 2)],
            "when": pd.to_datetime(["2026-01-01", None], utc=True),
            "kind": pd.Categorical(["x", "y"]),
            "big": pd.array([10**18 + 1, None]),
            7: [1.5, 2.5],
        }
    )
    frame = echo(passthrough=table.columns).run(table).frame
    pd.testing.assert_frame_equal(frame[table.columns], table)


def test_an_invalid_answer_is_asked_again_with_its_errors(provider, echo, rows):
    analysis, replies = echo(), iter(['{"echo": 5}', "prose", '{"echo": "ok", "extra": 1}'])
    provider.script = lambda request: next(replies)
    row = analysis.run(rows(1)).frame.iloc[0]
    assert (row["echo"], row["warnings"]) == ("ok", 'Dropped the extra key "extra".')
    reply, feedback = provider.requests[1].messages[-2:]
    assert reply == {"role": "assistant", "content": '{"echo": 5}'}
    assert "echo must be" in feedback["content"]
    assert analysis.run(rows(1)).frame.iloc[0].equals(row)
    assert len(provider.requests) == 3


def test_three_invalid_answers_fail_the_row_and_warn(provider, echo, rows):
    analysis = echo()
    provider.script = lambda request: {"echo": 1 if request.data["text"] == "row 1" else "ok"}
    with pytest.warns(toolkit.ToolkitWarning, match="2 of 3 rows done, 1 failed"):
        frame = analysis.run(rows(3)).frame
    assert frame["status"].tolist() == ["done", "error", "done"]
    assert "3 attempts" in frame["error"][1]
    assert pd.isna(frame["echo"][1])
    assert len(provider.requests) == 5


def test_a_stopped_run_carries_what_was_finished(provider, echo, rows):
    analysis, answer = echo(model=provider.model(concurrency=1)), provider.script
    broke = error(429, "You exceeded your quota", code="insufficient_quota")
    provider.script = lambda request: answer(request) if len(provider.requests) < 4 else broke
    with pytest.raises(toolkit.RunStopped, match="no credit") as stop:
        analysis.run(rows(10))
    assert stop.value.result.frame["status"].tolist() == ["done"] * 3 + ["pending"] * 7
    assert len(provider.requests) == 4


def test_redaction_masks_what_is_sent_and_its_kept_copy(provider, echo):
    table = pd.DataFrame({"text": ["Write to a@example.com"], "card": [4111111111111111]})
    analysis = echo(columns=["text", "card"], passthrough="text", redact=["text", "card"])
    frame = analysis.run(table).frame
    assert analysis.preview(table) == provider.requests[0].messages
    assert "example.com" not in provider.requests[0].prompt
    assert "4111" not in provider.requests[0].prompt
    assert frame["text"][0] == "Write to [email]"


def test_limit_takes_the_first_rows(echo, rows):
    assert echo().run(rows(5), limit=2).frame["echo"].tolist() == ["row 0", "row 1"]


def test_an_empty_table_gives_an_empty_result(echo, rows, tmp_path):
    result = echo().run(rows(0))
    assert result.headline() == "0 of 0 rows done"
    assert result.to_excel(tmp_path / "out.xlsx").exists()


def test_it_runs_inside_a_running_event_loop(echo, rows):
    async def cell():
        return echo().run(rows(2))

    assert asyncio.run(cell()).counts["done"] == 2


def test_a_progress_bar_is_shown(echo, rows, capsys):
    echo().run(rows(3))
    assert "3/3" in "".join(capsys.readouterr())


def test_no_saved_run_holds_what_was_masked(provider, echo):
    table = pd.DataFrame({"Text": ["Write to a@example.com", "Fine"], "mail": "b@example.com"})
    sent = {"columns": ["text", "mail"], "redact": ["text", "mail"], "passthrough": "text"}
    for analysis in (echo(**sent), echo(**sent, group_by="mail")):
        provider.script = lambda request: {"echo": "x"}
        _, tables = toolkit.store.user_store().runs.load(analysis.run(table).run_id)
        assert not any("example.com" in saved.to_csv() for saved in tables.values())
