"""The main job, and the usual mistakes, through real servers.

The model is too small to be right, so these judge what becomes of its answers.
"""

import json
from dataclasses import replace

import httpx2
import pandas as pd
import pytest

import toolkit
from tests.provider import Reply

pytestmark = pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")

TEXTS = ["Wonderful kettle, I love it!", "It broke on the first day.", None, "Café was «fine» 🙂"]
MOODS = ["positive", "negative", "neutral"]
MOOD = {"mood": {"type": "enum", "values": MOODS}}


def ask(model, texts=TEXTS[:1], fields=MOOD):
    analysis = toolkit.Analysis(toolkit.Preset("Judge the review.", fields), ["text"], model=model)
    return analysis.run(pd.DataFrame({"text": texts}))


def test_a_file_becomes_a_workbook_and_a_rerun_is_free(model, tmp_path):
    table = pd.DataFrame({"id": range(5), "text": [*TEXTS, TEXTS[0]]})
    table.to_excel(source := tmp_path / "reviews.xlsx", index=False, engine="openpyxl")
    analysis = toolkit.Analysis("sentiment_only", ["text"], passthrough=["id"], model=model)
    first = analysis.run(source)
    rows = pd.read_excel(first.to_excel(tmp_path / "answers.xlsx"), "results", engine="openpyxl")
    assert rows["id"].tolist() == [0, 1, 2, 3, 4]
    assert rows["status"].tolist() == ["done", "done", "skipped", "done", "done"]
    assert rows["sentiment_label"].isin(MOODS).sum() == 4
    assert first.usage.requests == 3
    assert first.usage.input_tokens > first.usage.output_tokens > 0
    again = analysis.run(source)
    assert again.usage.requests == 0
    pd.testing.assert_frame_equal(again.frame, first.frame)


def test_nested_and_nullable_fields_are_answered_at_the_first_try(model):
    stars = {"type": "integer", "min": 1, "max": 5, "nullable": True}
    fields = {
        "review": {"type": "object", "properties": MOOD | {"stars": stars}},
        "moods": {"type": "array", "items": MOOD["mood"], "max_items": 2},
        "bought": {"type": "date", "nullable": True},
        "urgent": {"type": "boolean"},
    }
    result = ask(model, fields=fields)
    assert result.counts["done"] == 1, result.frame["error"][0]
    assert result.usage.requests == 1


def test_the_model_is_listed(model):
    names = toolkit.models.list_models(model)
    assert model.name in names or f"{model.name}:latest" in names


def test_a_wrong_model_name_stops_the_run(model, direct):
    misnamed = replace(model, name="smoll")
    if model is direct and model.name == "llama.cpp":  # it serves its one model under any name
        assert ask(misnamed).counts["done"] == 1
    else:
        with pytest.raises(toolkit.RunStopped, match=r"Unknown model.*smoll"):
            ask(misnamed)


def test_a_wrong_key_stops_the_run_and_is_not_shown(model, direct):
    mistyped = replace(model, api_key="sk-wrong-0123456789")
    if model is direct and model.name == "ollama":  # it has no keys
        assert ask(mistyped).counts["done"] == 1
    else:
        with pytest.raises(toolkit.RunStopped, match="key was refused") as stopped:
            ask(mistyped)
        assert "sk-wrong-0123456789" not in str(stopped.value)


def test_an_address_without_v1_works_or_gets_that_advice(model, direct):
    bare = replace(model, base_url=model.base_url.removesuffix("/v1"))
    if model is direct and model.name == "ollama":
        with pytest.raises(toolkit.RunStopped, match="end in /v1"):
            ask(bare)
    else:
        assert ask(bare).counts["done"] == 1


def test_a_pasted_whole_address_works(direct):
    assert ask(replace(direct, base_url=f"{direct.base_url}/chat/completions")).counts["done"] == 1


def test_a_row_beyond_the_context_fails_alone(model):
    frame = ask(model, [TEXTS[0], "The lid leaks. " * 300]).frame
    assert frame["status"].tolist() == ["done", "error"]
    assert "Too long" in frame["error"][1]


def test_a_cut_off_answer_fails_its_row(model):
    frame = ask(replace(model, max_tokens=2)).frame
    assert frame["status"][0] == "error"
    assert "max_tokens" in frame["error"][0]


@pytest.mark.parametrize("direct", ["ollama"], indirect=True)
@pytest.mark.parametrize(("row_size", "reply_size"), [(215, 40), (90, 150)])
def test_no_answer_counts_for_which_ollama_dropped_the_row(direct, provider, row_size, reply_size):
    """A relay spoils the first reply, so that the retry with its feedback no longer fits.

    Ollama has dropped the row if the prompt is as long without it. Its answer is then marked.
    """
    dropped = []

    def forward(body):
        address = f"{direct.base_url}/chat/completions"
        return httpx2.post(address, json=body, trust_env=False, timeout=200).json()

    def relay(request):
        reply = forward(request.body)
        mood = "positive"
        if len(provider.requests) == 1:
            mood = "It is hard to say. " * reply_size
        elif len(request.messages) > 2:
            system, _, *later = request.messages
            bare = forward(request.body | {"messages": [system, *later], "max_tokens": 1})
            if bare["usage"]["prompt_tokens"] >= reply["usage"]["prompt_tokens"]:
                dropped.append(mood := "neutral")
        reply["choices"][0]["message"]["content"] = json.dumps({"mood": mood})
        return Reply(reply)

    provider.script = relay
    frame = ask(provider.model(direct.name), ["The lid leaks. " * row_size]).frame
    assert dropped
    assert frame["status"][0] == "error"
    assert "Too long" in frame["error"][0]
